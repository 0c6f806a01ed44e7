"""The timed jobs of `intervals` and `compare`, each against the estimates alone."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks.logs import Sample
from tests.benchmarks.speed import Job


@dataclass(frozen=True)
class Design:
    """`arguments` go to both verbs, and `cluster` to `intervals` alone."""

    title: str
    arguments: dict = field(default_factory=dict)
    cluster: str | None = None


JOBS = {
    "plain": Design("`intervals`"),
    "both": Design("`intervals`, weights and clusters", {"weight": "w"}, "user"),
    "groups": Design("`intervals`, 1,000 groups", {"by": "group"}),
}


def generate(rows):
    sample = Sample(rows)
    log = sample.grouped(min(1000, rows // 100))
    return log.with_columns(w=sample.weights, user=sample.integers(rows // 10, 6))


def _intervals(design, s):
    log = generate(len(s))
    return Job(
        design.title,
        lambda: pe.intervals(log, cluster=design.cluster, **design.arguments)["estimate"],
        {},
        partial(np.sort, s.p),
        own_rivals={"the estimates": partial(pe.group_metrics, log, **design.arguments)},
    )


def _compare(metric, title, s):
    noise = pl.Series(np.random.default_rng(7).random(len(s)))
    log, models = (
        s.log.with_columns(other=0.8 * pl.col("y_score") + 0.2 * noise),
        ["y_score", "other"],
    )
    return Job(
        f"paired `compare`, {title}",
        lambda: pe.compare(log, score=models, metric=metric)["diff"],
        {},
        partial(np.sort, s.p),
        own_rivals={"the estimates": partial(pe.group_metrics, log, score=models, metrics=metric)},
    )


SPEED_JOBS = {
    "compare_auc": partial(_compare, "roc_auc", "AUC"),
    "compare_average_precision": partial(_compare, "average_precision", "average precision"),
    **{f"intervals_{name}": partial(_intervals, design) for name, design in JOBS.items()},
}
