"""How often the default intervals hold the truth, and the default tests raise a false alarm.

    python -m tests.benchmarks.coverage [--trials 1000] [--write] [table ...]

It prints Markdown tables. `--write` also puts them in docs/reference/coverage.md.
"""

import argparse
import re
import time
import zlib
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks import label_coverage
from tests.benchmarks.coverage_worlds import (
    Binary,
    CrossValidation,
    DataSets,
    Grades,
    ManyClasses,
    Multiclass,
    Multilabel,
    Regression,
    Resampled,
)

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "reference" / "coverage.md"
POPULATION_ROWS = 2_000_000
N_RESAMPLES = 199  # fewer than the default, which would change little but the time
TRIALS_PER_CALL = 100


@cache
def flights(**columns):
    log = pl.read_parquet(ROOT / "examples" / "data" / "flights.parquet").filter(model="champion")
    return log.select(**columns).drop_nulls()


@cache
def tumours():
    log = pl.read_csv(ROOT / "examples" / "data" / "breast_cancer_cv.csv")
    return log.filter(model="logistic").select("y_true", "y_score")


@cache
def wines():
    log = pl.read_csv(ROOT / "examples" / "data" / "wine_cv.csv")
    truth = pl.col("y_true").rank("dense") - 1
    return log.select(truth, y_score=pl.concat_arr("p_A", "p_B", "p_C"))


ORDINARY = {
    "50 rows": Binary(50),
    "200 rows": Binary(200),
    "1,000 rows": Binary(1000),
    "AUC 0.6": Binary(200, auc=0.6),
    "AUC 0.95": Binary(200, auc=0.95),
    "50% positive": Binary(200, 0.5),
    "10% positive": Binary(200, 0.1),
    "5% positive, 600 rows": Binary(600, 0.05),
    "positives' spread × 2": Binary(200, spread=2),
    "positives' spread × ½": Binary(200, spread=0.5),
    "skewed scores": Binary(200, skewed=True),
    "tied scores": Binary(200, step=1),
    "random weights": Binary(200, random_weights=True),
    "100 clusters of 4": Binary(400, cluster_size=4),
    "20 clusters of 10": Binary(200, cluster_size=10),
}
REAL = {
    "300 real flights": Resampled(300, partial(flights, y_true="y_true", y_score="y_score")),
    "200 real tumours": Resampled(200, tumours),
}
HARD = {
    "10 positives": Binary(100, 0.1),
    "20 positives, AUC 0.97": Binary(200, 0.1, 0.97),
    "the same, random weights": Binary(200, 0.1, 0.97, random_weights=True),
    "negatives weigh 10": Binary(200, negatives_weigh=10),
    "negatives weigh 100": Binary(200, negatives_weigh=100),
    "negatives weigh 100, AUC 0.97": Binary(200, auc=0.97, negatives_weigh=100),
    "20 clusters of 10, AUC 0.97": Binary(200, auc=0.97, cluster_size=10),
    "10 unequal clusters": Binary(500, cluster_size=50, unequal=True),
}
DIFFERENT = {
    **{name: ORDINARY[name] for name in ("50 rows", "200 rows", "AUC 0.95", "10% positive")},
    **{name: ORDINARY[name] for name in ("random weights", "20 clusters of 10")},
    **HARD,
}
OTHERS = {
    **{name: ORDINARY[name] for name in ("200 rows", "AUC 0.6", "skewed scores", "tied scores")},
    "AUC 0.5": Binary(200, auc=0.5),
    **REAL,
    **HARD,
}
AUC = {
    f"{positives} of {rows:,} positive, AUC {auc}, spread × {spread}": Binary(
        rows, positives / rows, auc, spread
    )
    for positives, rows, auc, spread in [
        (10, 100, 0.8, 1),
        (20, 40, 0.97, 1),
        (20, 200, 0.97, 2),
        (20, 200, 0.97, 0.5),
        (20, 200, 0.8, 2),
        (100, 500, 0.97, 1),
        (100, 500, 0.97, 2),
    ]
}
MULTICLASS = {
    "200 rows": Multiclass(200),
    "random weights": Multiclass(200, random_weights=True),
    "99% right": Multiclass(200, lead=4),
    "3 classes, one of 6 rows": Multiclass(200, (0.7, 0.27, 0.03), 2.5),
    "16 classes of 10 rows": Multiclass(160, (1 / 16,) * 16, 2.5),
    "150 real wines": Resampled(150, wines),
}
# Each with the share of the trials that it gets.
MANY = {
    "100 classes of 5 rows": (ManyClasses(500, 100), 0.4),
    "100 classes of 10 rows": (ManyClasses(1000, 100), 0.4),
    "100 classes of 50 rows": (ManyClasses(5000, 100), 0.2),
    "1,000 classes of 5 rows": (ManyClasses(5000, 1000), 0.1),
}
MULTILABEL = {
    "100 rows, 10 labels": Multilabel(100, 10),
    "300 rows, 20 labels": Multilabel(300, 20),
    "300 rows, 40 labels": Multilabel(300, 40),
}
MEANS = {
    "30 answers": Grades(30),
    "200 answers": Grades(200),
    "200 answers, 99% passed": Grades(200, 0.99),
    "20 questions of 10 answers": Grades(200, cluster_size=10),
}
REGRESSION = {
    "20 rows": Regression(20),
    "50 rows": Regression(50),
    "300 rows": Regression(300),
    "300 rows, t₅ errors": Regression(300, degrees=5),
    "300 rows, t₃ errors": Regression(300, degrees=3),
    "300 real flights": Resampled(300, partial(flights, y_true="arr_delay", y_pred="forecast")),
}
UNEVEN = {
    "20 rows against 1,000": Binary(20),
    "50 rows against 1,000": Binary(50),
    "the same, AUC 0.95": Binary(50, auc=0.95),
    "the same, random weights": Binary(50, auc=0.95, random_weights=True),
    "100 rows, 10% positive": Binary(100, 0.1),
}
FOLDS = {
    "100 rows, 5 folds": CrossValidation(100, 5),
    "300 rows, 5 folds": CrossValidation(300, 5),
    "300 rows, 10 folds": CrossValidation(300, 10),
    "100 rows, 5 × 5 folds": CrossValidation(100, 5, repeats=5),
    "200 rows, 5 × 2 folds": CrossValidation(200, 2, repeats=5),
    "100 rows, 10 folds, no signal": CrossValidation(100, 10, distance=0),
}
RANKS = {f"{n} data sets, {k} models": DataSets(n, k) for n, k in [(5, 3), (10, 5), (30, 8)]}


def generator(world):
    return np.random.default_rng(zlib.crc32(repr(world).encode()))


def run(world, trials, measure):
    """`measure(log, seed)` for the trials, a batch at a time, each with its own resampling seed."""
    rng = generator(world)
    sizes = np.diff([*range(0, trials, TRIALS_PER_CALL), trials])
    return pl.concat(measure(world.draw(rng, size), seed) for seed, size in enumerate(sizes))


def cell(outcomes, low=0.0, high=100.0):
    """A percentage, in bold if outside the limits. A null counts as false, and in the brackets."""
    if not len(outcomes):
        return "–"
    percent, null = (100 * n / len(outcomes) for n in (outcomes.sum(), outcomes.null_count()))
    text = f"{percent:.1f}" if low <= round(percent, 1) <= high else f"**{percent:.1f}**"
    return f"{text} ({null:.0f})" if null >= 1 else text


def coverage(result, truth):
    """The percentage that holds the truth, and then the mean width."""
    widths = result["upper"] - result["lower"]
    held = cell((result["lower"] <= truth) & (truth <= result["upper"]), 92.5, 97.5)
    return f"{held}/{widths.filter(widths.is_finite()).mean() or 0:.3g}"


def false_alarms(result):
    return cell(result["p_value"] < 0.05, high=7)


def options(world):
    return {"by": "trial", "n_resamples": N_RESAMPLES, "progress": False, **world.arguments}


def population(world):
    if isinstance(world, Resampled):
        return world.read()
    rows = POPULATION_ROWS // (1 + getattr(world, "labels", 0) // 4)
    return world.draw(generator(world), rows // world.rows)


def interval_coverage(world, trials, metrics, method="auto", average="auto"):
    asked = {"metrics": metrics, "average": average}
    truth = pe.group_metrics(population(world), **asked)

    def measure(log, seed):
        return pe.intervals(log, method=method, seed=seed, **asked, **options(world))

    result = run(world, trials, measure)
    names = result["metric"].unique(maintain_order=True)
    return {name: coverage(result.filter(metric=name), truth[name].item()) for name in names}


def of_metrics(names):
    return partial(interval_coverage, metrics=names.split())


def auc_row(world, trials):
    return {
        method: interval_coverage(world, trials, ["roc_auc"], method)["roc_auc"]
        for method in ("delong_newcombe", "delong", "bootstrap")
    }


def many_row(case, trials):
    world, trials = case[0], round(case[1] * trials)
    found = interval_coverage(world, trials, ["precision", "recall", "f1", "mcc"])
    return {"samples": str(trials), **found}


def multilabel_row(world, trials):
    return {
        f"{average} {name}": text
        for average, metrics in label_coverage.ASKED.items()
        for name, text in interval_coverage(world, trials, metrics, average=average).items()
    }


def means_row(world, trials):
    return interval_coverage(world, trials, [pe.mean(name) for name in ("passed", "mark", "cost")])


def alarms_by_metric(result):
    parts = result.partition_by("metric", maintain_order=True)
    return {part["metric"][0]: false_alarms(part) for part in parts}


TESTED = ["accuracy", "f1", "roc_auc", "average_precision", "log_loss"]


def paired_row(world, trials):
    def measure(log, _):
        models = {kind: [f"y_{kind}", f"other_{kind}"] for kind in ("pred", "score")}
        return pl.concat(
            pe.compare(log, metric=metrics, **{kind: models[kind]}, **options(world))
            for kind, metrics in (("pred", TESTED[:2]), ("score", TESTED[2:]))
        )

    return alarms_by_metric(run(world, trials, measure))


def difference_row(world, trials):
    """Against a model that misranks half as many pairs again."""
    world = replace(world, other_auc=1 - 1.5 * (1 - world.auc))
    models = {kind: [f"y_{kind}", f"other_{kind}"] for kind in ("pred", "score")}
    everyone, row = population(world), {}
    for kind, metrics in (("pred", ["recall", *TESTED[:2]]), ("score", TESTED[2:])):
        asked = {"metric": metrics, kind: models[kind], **options(world)}
        result = run(world, trials, lambda log, _, asked=asked: pe.compare(log, **asked))
        truth = pe.group_metrics(everyone, metrics=metrics, **{kind: models[kind]})
        row |= {m: coverage(result.filter(metric=m), truth[m][0] - truth[m][1]) for m in metrics}
    return row


def unpaired_row(world, trials, rows=None):
    """Against another sample of the same world: of as many rows, or of `rows`."""
    other = replace(world, rows=rows or world.rows)
    rng = np.random.default_rng(1)

    def measure(log, _):
        logs = log, other.draw(rng, log["trial"].n_unique())
        both = pl.concat(own.with_columns(model=index) for index, own in enumerate(logs))
        return pe.compare(both, metric=TESTED, paired=False, **options(world))

    return alarms_by_metric(run(world, trials, measure))


def compare_row(world, trials):
    unpaired = {f"{name}, unpaired": text for name, text in unpaired_row(world, trials).items()}
    return paired_row(world, trials) | unpaired


def folds_row(world, trials):
    metrics = ["accuracy", "f1", "roc_auc"]
    summary = run(world, trials, lambda log, _: pe.cv_metrics(log, by="trial", metrics=metrics))
    row = {
        f"{name} interval": coverage(summary.filter(metric=name), truth)
        for name, truth in world.population(generator(world)).items()
    }

    def tests(log, _):
        values = pe.group_metrics(log, by=["trial", "fold"], metrics="accuracy")
        methods = ["corrected_t", "paired_t", *(["5x2cv_t", "5x2cv_f"] if world.folds == 2 else [])]
        return pl.concat(
            pe.compare_folds(values, "accuracy", by="trial", method=m) for m in methods
        )

    result = run(world, trials, tests)
    for method in ("corrected_t", "paired_t", "5x2cv_t", "5x2cv_f"):
        row[method] = false_alarms(result.filter(method=method))
    return row


def ranks_row(world, trials):
    def measure(log, _):
        rank = pl.col("mean_rank")
        apart = rank.max() - rank.min() > pl.col("critical_difference").first()
        ranks = pe.rank_models(log, "accuracy", by="trial")
        return ranks.group_by("trial").agg(pl.col("p_value").first(), apart=apart)

    result = run(world, trials, measure)
    return {"Friedman": false_alarms(result), "Nemenyi, any pair": cell(result["apart"], high=7)}


DEFAULTS = "accuracy precision recall specificity f1 mcc roc_auc average_precision"
TABLES = {
    "binary": (ORDINARY | REAL, of_metrics(f"{DEFAULTS} log_loss")),
    "hard": (HARD, of_metrics(f"{DEFAULTS} log_loss")),
    "others": (OTHERS, of_metrics("balanced_accuracy kappa lr_plus lr_minus dor ks brier ece")),
    "resampled": (
        {"200 rows": Binary(200), "200 real tumours": REAL["200 real tumours"]},
        of_metrics("break_even partial_auc_0.2"),
    ),
    "auc": (AUC, auc_row),
    "multiclass": (MULTICLASS, of_metrics(DEFAULTS)),
    "many": (MANY, many_row),
    "multilabel": (MULTILABEL, multilabel_row),
    "means": (MEANS, means_row),
    "regression": (REGRESSION, of_metrics("mae rmse r2 mean_error")),
    "median": ({"50 rows": Regression(50)}, of_metrics("median_absolute_error")),
    "compare": (ORDINARY | HARD, compare_row),
    "differences": (DIFFERENT, difference_row),
    "uneven": (UNEVEN, partial(unpaired_row, rows=1000)),
    "folds": (FOLDS, folds_row),
    "ranks": (RANKS, ranks_row),
}


def markdown_lines(name, trials):
    worlds, measure = TABLES[name]
    for index, (title, world) in enumerate(worlds.items()):
        row = measure(world, trials)
        if index == 0:
            yield f"| | {' | '.join(row)} |"
            yield f"| --- |{' ---: |' * len(row)}"
        yield f"| {title} | {' | '.join(row.values())} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", metavar="table", help=f"any of {', '.join(TABLES)}")
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--write", action="store_true", help="update docs/reference/coverage.md")
    asked = parser.parse_args()
    if unknown := set(asked.tables) - set(TABLES):
        parser.error(f"no table {', '.join(sorted(unknown))}; choose from {', '.join(TABLES)}")
    for name in asked.tables or TABLES:
        print(f"\n{name}\n")
        lines, start = [], time.process_time()
        for line in markdown_lines(name, asked.trials):
            print(line, flush=True)
            lines.append(line)
        print(f"\n{time.process_time() - start:.0f} CPU seconds")
        if asked.write:
            place = rf"(<!-- coverage: {name} -->\n\n)(\|.*\n)*"
            table = "\n".join(lines)
            PAGE.write_text(re.sub(place, rf"\g<1>{table}\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
