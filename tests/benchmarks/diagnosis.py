"""Simulate the false alerts and the power of `monitor`, and the coverage of `gaps`.

`python -m tests.benchmarks.diagnosis [alerts] [power] [flights] [gaps]` prints the tables of
docs/reference/monitoring.md and docs/reference/gaps.md. Each simulated year or sample is a group
of one call.
"""

import sys
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtr

import polars_eval as pe
from tests.benchmarks.timing import markdown

MONDAY = date(2024, 1, 1)
LOGITS = np.linspace(-4, 4, 21)


@dataclass(frozen=True)
class Years:
    """Weekly windows: the reference, and then those that are judged.

    Attributes:
        rows: The median size of a window.
        unequal: The standard deviation of the sizes' logarithm.
        wobble: That of a week's own shift, in logits or on the log scale.
        carried: The correlation of one week's shift with the next's.
        growth: How many times as large the judged windows are.
    """

    rows: int = 5000
    unequal: float = 0
    wobble: float = 0
    carried: float = 0
    growth: float = 1
    reference: int = 20
    judged: int = 52

    def weeks(self, count, rng):
        """Each window's `year`, `week`, `size` and `shift`."""
        year, week = np.indices((count, self.reference + self.judged)).reshape(2, -1)
        size = self.rows * np.exp(self.unequal * rng.normal(size=len(week)))
        size = np.ceil(size * np.where(week < self.reference, 1, self.growth)).astype(int)
        shifts = self.wobble * rng.normal(size=(self.reference + self.judged, count))
        for before, shift in pairwise(shifts):
            shift[:] = self.carried * before + (1 - self.carried**2) ** 0.5 * shift
        shift = shifts.T.ravel()
        return pl.DataFrame({"year": year, "week": week, "size": size, "shift": shift})

    def alerts(self, log, metrics, **options):
        """For each metric, the share of the years with an alert."""
        result = pe.monitor(
            log,
            time=pl.lit(MONDAY) + pl.duration(weeks="week"),
            every="1w",
            reference=pl.col("week") < self.reference,
            by="year",
            metrics=metrics,
            progress=False,
            **options,
        )
        years = result.group_by("metric", "year", maintain_order=True).agg(pl.col("alert").any())
        return dict(years.group_by("metric", maintain_order=True).agg(pl.mean("alert")).rows())


def _counted(weeks, cells, chances, rng):
    """A compact log: each window's rows fall in the `cells` with these chances."""
    counts = rng.multinomial(weeks["size"].to_numpy(), chances / chances.sum(1, keepdims=True))
    return weeks.join(cells, how="cross", maintain_order="left_right").with_columns(
        y_count=counts.ravel()
    )


def label_log(years, count, rng, accuracy=0.9, later=None, prevalence=0.3):
    weeks = years.weeks(count, rng)
    usual = np.where(weeks["week"] < years.reference, accuracy, later or accuracy)
    right = expit(logit(usual) + weeks["shift"].to_numpy())[:, None]
    cells = pl.DataFrame({"y_true": [1, 1, 0, 0], "y_pred": [1, 0, 0, 1]})
    chances = np.hstack([right, 1 - right] * 2) * np.repeat([prevalence, 1 - prevalence], 2)
    return _counted(weeks, cells, chances, rng)


def score_log(years, count, rng, later=0, labelled=True):
    """Calibrated scores, whose distribution shifts from week to week, and by `later` for good."""
    weeks = years.weeks(count, rng)
    is_judged = pl.col("week") >= years.reference
    centre = weeks.select(pl.col("shift") - 1 + later * is_judged).to_numpy()
    density, score = np.exp(-((LOGITS - centre) ** 2) / 4), expit(LOGITS)
    cells = pl.DataFrame({"y_true": np.repeat([1, 0], len(score)), "y_score": np.tile(score, 2)})
    log = _counted(weeks, cells, np.hstack([density * score, density * (1 - score)]), rng)
    return log if labelled else log.with_columns(pl.when(~is_judged).then("y_true"))


def unanswered_log(years, count, rng):
    """About 2% of the rows have no prediction."""
    log = label_log(years, count, rng)
    lost = pl.Series(rng.binomial(log["y_count"].to_numpy(), 0.02))
    return pl.concat(
        [log.with_columns(pl.col("y_count") - lost), log.with_columns(y_pred=None, y_count=lost)],
        how="vertical_relaxed",
    )


def _single_rows(years, count, rng):
    weeks = years.weeks(count, rng)
    return weeks[np.repeat(np.arange(len(weeks)), weeks["size"])]


def error_log(years, count, rng):
    """Lognormal errors."""
    rows = _single_rows(years, count, rng)
    errors = np.exp(rng.normal(rows["shift"].to_numpy()))
    return rows.with_columns(y_true=0.0, y_pred=errors)


def user_log(years, count, rng):
    """Ten rows for each user, who has an accuracy of their own, and lognormal weights."""
    users = _single_rows(years, count, rng).with_row_index("user")
    right = expit(rng.normal(2 + users["shift"].to_numpy(), 1.5))
    wrong = rng.random((len(users), 10)) > right[:, None]
    rows = users[np.repeat(np.arange(len(users)), 10)]
    return rows.with_columns(
        y_true=False, y_pred=wrong.ravel(), y_weight=rng.lognormal(0, 0.5, len(rows))
    )


_SCORED = ["accuracy", "roc_auc", "psi"]
_PROPORTIONS = ["accuracy", "recall"]
_ROUGH = Years(unequal=0.7, wobble=0.1)
# Title: the windows, the log, its options, the metrics, and the number of years.
HEALTHY = {
    "steady": (Years(), label_log, {}, _PROPORTIONS, 2000),
    "weeks vary": (Years(wobble=0.1), label_log, {}, _PROPORTIONS, 2000),
    "weeks vary, and correlate by 0.5": (
        *(Years(wobble=0.1, carried=0.5), label_log, {}, _PROPORTIONS, 2000),
    ),
    "weeks vary, unequal windows": (_ROUGH, label_log, {}, _PROPORTIONS, 2000),
    "weeks vary widely": (Years(unequal=0.7, wobble=0.3), label_log, {}, _PROPORTIONS, 2000),
    "very unequal windows": (Years(unequal=2, wobble=0.1), label_log, {}, _PROPORTIONS, 2000),
    "8 reference windows": (
        Years(unequal=0.7, wobble=0.1, reference=8),
        *(label_log, {}, _PROPORTIONS, 2000),
    ),
    "100 reference windows": (
        Years(unequal=0.7, wobble=0.1, reference=100),
        *(label_log, {}, _PROPORTIONS, 1000),
    ),
    "traffic grows tenfold": (
        Years(rows=1000, unequal=0.3, wobble=0.1, growth=10),
        *(label_log, {}, _PROPORTIONS, 2000),
    ),
    "100 rows a window, 99% right": (
        Years(rows=100, unequal=0.7, wobble=0.1),
        *(label_log, {"accuracy": 0.99}, _PROPORTIONS, 2000),
    ),
    "2% without an answer": (_ROUGH, unanswered_log, {}, _PROPORTIONS, 2000),
    "scores, steady": (Years(), score_log, {}, _SCORED, 500),
    "scores": (_ROUGH, score_log, {}, _SCORED, 500),
    "scores, no labels after the reference": (
        *(_ROUGH, score_log, {"labelled": False}),
        *(["accuracy", "roc_auc"], 500),
    ),
    "lognormal errors, 100 rows a window": (
        Years(rows=100, unequal=0.5, wobble=0.1),
        *(error_log, {}, ["mae"], 200),
    ),
    "50 users a window, weighted, `cluster=`": (
        Years(rows=50, unequal=0.5, wobble=0.1),
        *(user_log, {}, ["accuracy"], 200),
    ),
}


def false_alerts(title, count=None, seed=0):
    years, make, settings, metrics, published = HEALTHY[title]
    log = make(years, count or published, np.random.default_rng(seed), **settings)
    options = {"cluster": "user"} if "user" in log else {}
    return years.alerts(log, metrics, n_resamples=100, **options)


def power(later, count=2000, seed=0, judged=1, **windows):
    """How often a fall in accuracy from 0.90 gives an alert within so many windows."""
    years = Years(judged=judged, **windows)
    log = label_log(years, count, np.random.default_rng(seed), later=later)
    return years.alerts(log, "accuracy")["accuracy"]


@dataclass(frozen=True)
class Groups:
    """A group beside a large one and a baseline. Scores are normal, and 40% are positive.

    Attributes:
        apart: How far the group's classes lie apart. For the others, that is 2.
        per_user: The rows of a user, who shifts their scores alike.
    """

    rows: int
    apart: float = 2
    weighted: bool = False
    per_user: int = 1
    others: int = 1000

    def log(self, count, rng):
        group = np.tile(np.repeat([0, 1, 2], [self.others, self.others // 2, self.rows]), count)
        row = np.arange(len(group))
        truth, user = rng.random(len(row)) < 0.4, row // self.per_user
        noise = rng.normal(size=len(row))
        if self.per_user > 1:
            noise = (noise + rng.normal(size=user[-1] + 1)[user]) / 2**0.5
        log = pl.DataFrame(
            {
                "sample": row // (len(row) // count),
                "group": group,
                "user": user,
                "y_true": truth,
                "y_score": noise + (truth - 0.5) * np.where(group == 2, self.apart, 2),
            }
        )
        return log.with_columns(y_weight=rng.lognormal(0, 0.7, len(row))) if self.weighted else log


def true_values(apart):
    recall = ndtr(apart / 2)
    tp, fp = 0.4 * recall, 0.6 * (1 - recall)
    rates = {"selection_rate": tp + fp, "recall": recall, "fpr": 1 - recall}
    others = {"f1": 2 * tp / (tp + fp + 0.4), "roc_auc": ndtr(apart / 2**0.5)}
    return rates | {"precision": tp / (tp + fp)} | others


GROUPS = {
    "20 rows, no gap": Groups(20),
    "20 rows, a gap": Groups(20, apart=1),
    "200 rows, a gap": Groups(200, apart=1),
    "20 rows, weighted, a gap": Groups(20, apart=1, weighted=True),
    "200 rows, weighted, no gap": Groups(200, weighted=True),
    "20 users of 10 rows, `cluster=`, a gap": Groups(200, apart=1, per_user=10),
}


def gap_coverage(groups, count, metrics=None, seed=0):
    """By metric: how often the intervals hold the true `diff` and `ratio`, where there are any."""
    own, base = true_values(groups.apart), true_values(2)
    result = pe.gaps(
        groups.log(count, np.random.default_rng(seed)),
        across="group",
        by="sample",
        metrics=metrics or list(own),
        threshold=0,
        cluster="user" if groups.per_user > 1 else None,
        n_resamples=200,
        progress=False,
    )
    own, base = (pl.col("metric").replace_strict(values) for values in (own, base))
    return (
        result.filter(group=2)
        .group_by("metric", maintain_order=True)
        .agg(
            diff=(own - base).is_between("lower", "upper").mean(),
            ratio=(own / base).is_between("ratio_lower", "ratio_upper").mean(),
            given=pl.col("lower").is_not_null().mean(),
            significant=(pl.col("p_value") < 0.05).mean(),
        )
    )


def _alerts_table():
    for title, (*_, count) in HEALTHY.items():
        shares = ", ".join(f"`{name}` {share:.1%}" for name, share in false_alerts(title).items())
        yield {"nothing changes": title, "years": f"{count:,}", "with a false alert": shares}


def _power_table():
    for title, windows in {
        "20 steady": {},
        "10 steady": {"reference": 10},
        "20 that vary": {"wobble": 0.1},
    }.items():
        falls = {"to 0.89, in 8 weeks": (0.89, 8), "to 0.88, at once": (0.88, 1)}
        falls |= {"to 0.85, at once": (0.85, 1)}
        found = {k: power(later, judged=judged, **windows) for k, (later, judged) in falls.items()}
        yield {"reference windows": title, **{k: f"{share:.0%}" for k, share in found.items()}}


def flight_alerts(every, shuffled, count=100, seed=0):
    """Runs of 72 real days or weeks, of which the first 20 are the reference.

    Shuffled, they are drawn at random, so nothing changes. In order, each run has another start.
    """
    flights = pl.read_parquet(Path(__file__).parents[2] / "examples" / "data" / "flights.parquet")
    flights = flights.filter(pl.col("date") < date(2013, 11, 25), model="challenger")
    flights = flights.drop_nulls("y_true").with_columns(
        window=pl.col("date").dt.truncate(every).rank("dense").cast(pl.Int64) - 1
    )
    rng, windows = np.random.default_rng(seed), flights["window"].n_unique()
    length = min(72, windows)
    starts = np.linspace(0, windows - length, count).astype(int)
    runs = [
        rng.permutation(windows)[:length] if shuffled else s + np.arange(length) for s in starts
    ]
    year, week = np.indices((count, length)).reshape(2, -1)
    plan = pl.DataFrame({"year": year, "week": week, "window": np.ravel(runs)})
    log = plan.join(
        flights.select("window", "y_true", "y_score", "arr_delay", "forecast"), "window"
    )
    years, late = Years(), pl.when(pl.col("week") < 20).then("y_true")
    found = years.alerts(log, ["accuracy", "roc_auc"])
    found |= years.alerts(log, "mae", truth="arr_delay", pred="forecast")
    expected = years.alerts(log.with_columns(late), "accuracy")["accuracy"]
    return {f"`{name}`": share for name, share in found.items()} | {"expected `accuracy`": expected}


def _flights_table():
    for title, run in {
        "72 days, shuffled": ("1d", True),
        "72 days, in order": ("1d", False),
        "39 weeks, shuffled": ("1w", True, 50),
    }.items():
        yield {"windows": title, **{k: f"{share:.0%}" for k, share in flight_alerts(*run).items()}}


def _gaps_table():
    for title, groups in GROUPS.items():
        found = gap_coverage(groups, 3000).rows(named=True)
        cells = {
            f"`{r['metric']}`": f"{100 * r['diff']:.1f}, {100 * r['ratio']:.1f}" for r in found
        }
        yield {"the group": title, **cells}


TABLES = {
    "alerts": _alerts_table,
    "power": _power_table,
    "flights": _flights_table,
    "gaps": _gaps_table,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        for line in (*markdown(TABLES[name]()), ""):
            print(line, flush=True)
