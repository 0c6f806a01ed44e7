"""Peak memory on a log in Parquet files. Each job runs in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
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


def by_user(log):
    return pe.group_metrics(log, by="user", metrics="f1")


JOBS = {
    "scan": Job("a bare scan, the floor", lambda log: log.select(pl.all().max())),
    "labels_by_day": Job(
        "label metrics by day",
        lambda log: pe.group_metrics(log, by="day", metrics="confusion"),
    ),
    "many_groups": Job("F1 in 100,000 groups", by_user),
    "many_groups_budget": Job("the same, with a budget of 300 MB", by_user, 300),
    "compact": Job(
        "`compact`, then `group_metrics`", lambda log: pe.group_metrics(pe.compact(log))
    ),
    "regression": Job(
        "the regression sums",
        lambda log: pe.group_metrics(
            log, pred="y_score", metrics=["rmse", "mae", "r2", "max_error", "mean_error"]
        ),
    ),
    "calibration": Job("`calibration`, uniform bins", lambda log: pe.calibration(log)),
    "integer_log_loss": Job(
        "log loss, Int64 truth", lambda log: pe.group_metrics(log, "integer", metrics="log_loss")
    ),
    "integer_calibration": Job(
        "`calibration`, Int64 truth", lambda log: pe.calibration(log, "integer")
    ),
    "integer_thresholds": Job(
        "`thresholds(at=)`, Int64 truth", lambda log: pe.thresholds(log, "integer", at=[0.2, 0.5])
    ),
    "text_cv_metrics": Job(
        "`cv_metrics` of F1 and Brier, text truth",
        lambda log: pe.cv_metrics(log, "text", positive="yes", fold="day", metrics=["f1", "brier"]),
    ),
    "over_time": Job(
        "`over_time` of F1 and Brier, by week",
        lambda log: pe.over_time(log, time="day", every="1w", metrics=["f1", "brier"]),
    ),
    "auc_rare": Job(
        "exact AUC, 1% positive, `low_memory=True`",
        lambda log: pe.group_metrics(log, "rare", metrics="roc_auc", low_memory=True),
    ),
    "auc_low_memory": Job(
        "exact AUC, `low_memory=True`, a budget of 500 MB",
        lambda log: pe.group_metrics(log, metrics="roc_auc", low_memory=True),
        500,
    ),
    "auc": Job("exact AUC in memory", lambda log: pe.group_metrics(log, metrics="roc_auc")),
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
                "job": f"`{name}`: {job.title}",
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
