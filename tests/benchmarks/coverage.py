"""How often the default intervals hold the truth, and the default tests raise a false alarm.

    python -m tests.benchmarks.coverage [--trials 1000] [--write] [table ...]

It prints Markdown tables. `--write` also puts them in docs/uncertainty.md.
"""

import argparse
import re
import zlib
from pathlib import Path

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks.coverage_worlds import (
    Binary,
    CrossValidation,
    DataSets,
    Multiclass,
    Regression,
)

PAGE = Path(__file__).parents[2] / "docs" / "uncertainty.md"
POPULATION_ROWS = 2_000_000
N_RESAMPLES = 399  # fewer than the default, which would change little but the time
TRIALS_PER_CALL = 250

BINARY = {
    "50 rows": Binary(50),
    "200 rows": Binary(200),
    "1,000 rows": Binary(1000),
    "AUC 0.6": Binary(200, auc=0.6),
    "AUC 0.95": Binary(200, auc=0.95),
    "50% positive": Binary(200, 0.5),
    "10% positive": Binary(200, 0.1),
    "5% positive, 600 rows": Binary(600, 0.05),
    "10% positive, AUC 0.97": Binary(200, 0.1, 0.97),
    "positives' spread × 2": Binary(200, spread=2),
    "positives' spread × ½": Binary(200, spread=0.5),
    "tied scores": Binary(200, step=1),
    "random weights": Binary(200, weights="random"),
    "negatives weigh 10": Binary(200, weights="sampled"),
    "100 clusters of 4": Binary(400, cluster_size=4),
    "20 clusters of 10": Binary(200, cluster_size=10),
}
AUC = {
    f"{positives} of {rows:,} positive, AUC {auc}, spread × {spread}": Binary(
        rows, positives / rows, auc, spread
    )
    for positives, rows, auc, spread in [
        (10, 100, 0.8, 1),
        (20, 40, 0.97, 1),
        (20, 200, 0.97, 1),
        (20, 200, 0.97, 2),
        (20, 200, 0.97, 0.5),
        (20, 200, 0.8, 2),
        (100, 500, 0.8, 2),
        (100, 500, 0.8, 0.5),
        (100, 500, 0.97, 1),
        (100, 500, 0.97, 2),
    ]
}
MULTICLASS = {"200 rows": Multiclass(200)}
REGRESSION = {
    "50 rows": Regression(50),
    "300 rows": Regression(300),
    "300 rows, heavy tails": Regression(300, degrees=5),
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
    """The percentage of the trials with a result, in bold if outside the limits."""
    if not outcomes.count():
        return "–"
    percent, null = round(100 * outcomes.mean(), 1), 100 * outcomes.null_count() / len(outcomes)
    text = f"{percent:.1f}" if low <= percent <= high else f"**{percent:.1f}**"
    return f"{text} ({null:.0f})" if null >= 1 else text


def coverage(result, truth):
    return cell((result["lower"] <= truth) & (truth <= result["upper"]), 92.5, 97.5)


def false_alarms(result):
    return cell(result["p_value"] < 0.05, high=7)


def options(world):
    return {"by": "trial", "n_resamples": N_RESAMPLES, "progress": False, **world.arguments}


def interval_coverage(world, trials, metrics, method="auto"):
    population = world.draw(generator(world), POPULATION_ROWS // world.rows)
    inputs = {name: value for name, value in world.arguments.items() if name != "cluster"}
    truth = pe.group_metrics(population, metrics=metrics, **inputs)

    def measure(log, seed):
        return pe.intervals(log, metrics=metrics, method=method, seed=seed, **options(world))

    result = run(world, trials, measure)
    return {name: coverage(result.filter(metric=name), truth[name].item()) for name in metrics}


def binary_row(world, trials):
    metrics = ["accuracy", "precision", "recall", "specificity", "f1", "mcc"]
    return interval_coverage(world, trials, [*metrics, "roc_auc", "average_precision", "log_loss"])


def others_row(world, trials):
    metrics = ["balanced_accuracy", "kappa", "lr_plus", "dor", "ks", "break_even", "brier", "ece"]
    return interval_coverage(world, trials, metrics)


def auc_row(world, trials):
    return {
        method: interval_coverage(world, trials, ["roc_auc"], method)["roc_auc"]
        for method in ("delong_newcombe", "delong", "bootstrap")
    }


def multiclass_row(world, trials):
    metrics = ["accuracy", "precision", "recall", "specificity", "f1", "mcc"]
    return interval_coverage(world, trials, [*metrics, "roc_auc", "average_precision"])


def regression_row(world, trials):
    metrics = ["mae", "rmse", "r2", "mean_error", "median_absolute_error"]
    return interval_coverage(world, trials, metrics)


def compare_row(world, trials):
    def alarms(metric, paired):
        kind = "score" if metric == "roc_auc" else "pred"
        given = {"metric": metric, "paired": paired, **options(world)}

        def measure(log, seed):
            if paired:
                return pe.compare(log, **{kind: [f"y_{kind}", f"other_{kind}"]}, seed=seed, **given)
            # Two trials make one pair of independent holdouts.
            halves = log.with_columns(model=pl.col("trial") % 2, trial=pl.col("trial") // 2)
            return pe.compare(halves, seed=seed, **given)

        return false_alarms(run(world, trials if paired else 2 * trials, measure))

    return {
        metric if paired else f"{metric}, unpaired": alarms(metric, paired)
        for paired in (True, False)
        for metric in ("accuracy", "roc_auc", "f1")
    }


def folds_row(world, trials):
    metrics = ["accuracy", "f1", "roc_auc"]
    summary = run(world, trials, lambda log, _: pe.cv_metrics(log, by="trial", metrics=metrics))
    row = {}
    for name in metrics:
        # What the interval is for: the learner's mean result over all such samples.
        result = summary.filter(metric=name)
        row[f"{name} interval"] = coverage(result, result["mean"].mean())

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


TABLES = {
    "binary": (BINARY, binary_row),
    "others": ({"200 rows": Binary(200)}, others_row),
    "auc": (AUC, auc_row),
    "multiclass": (MULTICLASS, multiclass_row),
    "regression": (REGRESSION, regression_row),
    "compare": (BINARY, compare_row),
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
    parser.add_argument("--write", action="store_true", help="update docs/uncertainty.md")
    asked = parser.parse_args()
    if unknown := set(asked.tables) - set(TABLES):
        parser.error(f"no table {', '.join(sorted(unknown))}; choose from {', '.join(TABLES)}")
    for name in asked.tables or TABLES:
        print(f"\n{name}\n")
        lines = []
        for line in markdown_lines(name, asked.trials):
            print(line, flush=True)
            lines.append(line)
        if asked.write:
            place = rf"(<!-- coverage: {name} -->\n\n)(\|.*\n)*"
            table = "\n".join(lines)
            PAGE.write_text(re.sub(place, rf"\g<1>{table}\n", PAGE.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    main()
