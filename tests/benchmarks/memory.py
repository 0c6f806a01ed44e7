"""Peak memory on a log in Parquet files. Each job runs in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl

import polars_eval as pe
from tests.benchmarks.logs import generate

ROWS = 100_000_000
_FILES = 20


@dataclass(frozen=True)
class Job:
    title: str
    query: Callable[[pl.LazyFrame], pl.LazyFrame]
    budget_mb: int | None = None


def _metrics(metrics, **arguments):
    return partial(pe.group_metrics, metrics=metrics, **arguments)


def _of_lists(log):
    user = pl.col("user")
    lists = log.select(
        y_true=pl.concat_list(user, user // 2), y_pred=pl.concat_list(user, user // 3)
    )
    return pe.group_metrics(lists, metrics="f1")


JOBS = {
    "scan": Job("a bare scan", lambda log: log.select(pl.all().max())),
    "confusion": Job("label metrics", _metrics("confusion")),
    "many_groups": Job("F1 in 100,000 groups", _metrics("f1", by="user")),
    "many_labels": Job("F1, lists of 100,000 possible labels", _of_lists),
    "compact": Job("`compact`", pe.compact),
    "calibration": Job(
        "`calibration`, text truth", partial(pe.calibration, truth="text", positive="yes")
    ),
    "over_time": Job(
        "`over_time` of F1 and Brier",
        partial(pe.over_time, truth="integer", time="day", every="1w", metrics=["f1", "brier"]),
    ),
    "auc_rare": Job(
        "AUC, `low_memory`, 1% positive", _metrics("roc_auc", truth="rare", low_memory=True)
    ),
    "auc_low_memory": Job(
        "AUC, `low_memory`, 500 MB budget", _metrics("roc_auc", low_memory=True), 500
    ),
    "auc": Job("AUC", _metrics("roc_auc")),
}


def with_every_column(log, day):
    """The same truth in other dtypes, and one that is rare."""
    truth = pl.col("y_true")
    return log.with_columns(
        day=date(2026, 1, day),
        user=pl.col("y_score").hash() % 100_000,
        integer=truth.cast(pl.Int64),
        text=pl.when(truth).then(pl.lit("yes")).otherwise(pl.lit("no")),
        rare=truth & (pl.int_range(pl.len()) % 20 == 0),
    )


def run(jobs, rows):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.parquet") for index in range(_FILES)]
        for index, file in enumerate(files):
            part = generate(rows // _FILES, seed=index)
            with_every_column(part, 1 + index).write_parquet(file)
        for name, job in jobs.items():
            (small, _), (peak, seconds) = (
                _in_a_process(name, part, folder) for part in (files[: _FILES // 10], files)
            )
            yield {
                "job": job.title,
                f"MB, {rows // 10:,} rows": f"{small:,.0f}",
                f"MB, {rows:,} rows": f"{peak:,.0f}",
                "seconds": f"{seconds:.1f}",
            }


def _in_a_process(name, files, folder):
    command = [sys.executable, "-m", "tests.benchmarks.memory", name, *files]
    environment = os.environ | {"POLARS_OOC_SPILL_DIR": folder}
    if budget := JOBS[name].budget_mb:
        environment["POLARS_OOC_MEMORY_BUDGET_MB"] = str(budget)
    root = Path(__file__).parents[2]
    output = subprocess.check_output(command, env=environment, cwd=root, text=True)
    return tuple(map(float, output.split()))


def peak_mb():
    # getrusage would report the parent's peak where that is higher.
    lines = Path("/proc/self/status").read_text().splitlines()
    [kibibytes] = (line.split()[1] for line in lines if line.startswith("VmHWM"))
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    start = time.perf_counter()
    JOBS[sys.argv[1]].query(pl.scan_parquet(sys.argv[2:])).collect()
    print(peak_mb(), time.perf_counter() - start)
