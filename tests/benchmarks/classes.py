"""How time grows with the number of classes, and the memory that the most of them take."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import polars as pl

import polars_eval as pe
from tests.benchmarks.logs import generate_matrix
from tests.benchmarks.memory import peak_mb
from tests.benchmarks.timing import best_time

ROWS = 50_000


def _compare(log, metric):
    other = pl.col("y_score").reverse().alias("other")
    return pe.compare(log.with_columns(other), score=["y_score", "other"], metric=metric)


JOBS = {
    "top_5": ("top-5 accuracy", partial(pe.group_metrics, metrics="top_5_accuracy")),
    "defaults": ("the default `group_metrics`", pe.group_metrics),
    "intervals": (
        "`intervals` of accuracy and top-5",
        partial(pe.intervals, metrics=["accuracy", "top_5_accuracy"]),
    ),
    "compare": ("`compare` of two models' top-5", partial(_compare, metric="top_5_accuracy")),
}


def run(jobs, rows):
    sizes = [classes for classes in (10, 100, 1000) if classes <= rows // 20]
    logs = {classes: generate_matrix(rows, classes) for classes in sizes}
    for name, (title, job) in jobs.items():
        times = {
            f"s, {k:,} classes": f"{best_time(partial(job, log))[1]:.2f}" for k, log in logs.items()
        }
        command = [sys.executable, "-m", __name__, name, str(rows), str(sizes[-1])]
        peak = float(subprocess.check_output(command, cwd=Path(__file__).parents[2]))
        yield {"job": f"`{name}`: {title}", **times, "MB in all, at the most": f"{peak:,.0f}"}


if __name__ == "__main__":
    JOBS[sys.argv[1]][1](generate_matrix(*map(int, sys.argv[2:])))
    print(peak_mb())
