"""The default intervals against the estimates alone, on a tenth of the rows and on all."""

from dataclasses import dataclass, field
from functools import partial

import polars_eval as pe
from tests.benchmarks.logs import Sample
from tests.benchmarks.timing import best_time, milliseconds

ROWS = 10_000_000


@dataclass(frozen=True)
class Design:
    """`arguments` go to both verbs, and `cluster` to `intervals` alone."""

    title: str
    arguments: dict = field(default_factory=dict)
    cluster: str | None = None


JOBS = {
    "plain": Design("the eight default metrics"),
    "weights": Design("with weights", {"weight": "w"}),
    "clusters": Design("with clusters of 10 rows", cluster="user"),
    "both": Design("with weights and clusters", {"weight": "w"}, "user"),
    "groups": Design("in 100 groups", {"by": "group"}),
}


def generate(rows):
    sample = Sample(rows)
    return sample.grouped(100).with_columns(w=sample.weights, user=sample.integers(rows // 10, 6))


def run(jobs, rows):
    logs = {size: generate(size) for size in (rows // 10, rows)}
    for name, design in jobs.items():
        line = {"job": f"`{name}`: {design.title}"}
        for size, log in logs.items():
            _, estimates = best_time(partial(pe.group_metrics, log, **design.arguments))
            call = partial(pe.intervals, log, cluster=design.cluster, **design.arguments)
            _, seconds = best_time(call)
            line[f"ms, {size:,} rows"] = milliseconds(seconds)
            line[f"times `group_metrics`, {size:,} rows"] = f"{seconds / estimates:.1f}"
        yield line
