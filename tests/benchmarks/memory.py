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
from tests.benchmarks.timing import verdict

ROWS = 100_000_000
_FILES = 20
_BUDGET = {"POLARS_OOC_MEMORY_BUDGET_MB": "500"}


@dataclass(frozen=True)
class Job:
    title: str
    query: Callable[[pl.LazyFrame], pl.LazyFrame]
    target_mb: int | None = None


JOBS = {
    "scan": Job("a bare scan, the floor", lambda log: log.select(pl.all().max())),
    "labels_by_day": Job(
        "label metrics by day",
        lambda log: pe.group_metrics(log, by="day", metrics="confusion"),
        400,
    ),
    "compact": Job(
        "`compact`, then `group_metrics`", lambda log: pe.group_metrics(pe.compact(log)), 400
    ),
    "regression": Job(
        "the regression sums",
        lambda log: pe.group_metrics(
            log, pred="y_score", metrics=["rmse", "mae", "r2", "max_error", "mean_error"]
        ),
    ),
    "calibration": Job("`calibration`, uniform bins", lambda log: pe.calibration(log)),
    "auc_low_memory": Job(
        "exact AUC, `low_memory=True`",
        lambda log: pe.group_metrics(log, metrics="roc_auc", low_memory=True),
        1500,
    ),
    "auc": Job("exact AUC in memory", lambda log: pe.group_metrics(log, metrics="roc_auc")),
}


def run(jobs, rows):
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{index}.parquet") for index in range(_FILES)]
        for index, file in enumerate(files):
            part = generate(rows // _FILES, seed=index)
            part.with_columns(day=date(2026, 1, 1 + index)).write_parquet(file)
        for name, job in jobs.items():
            (small, _), (peak, seconds) = (
                _in_a_process(name, part, folder) for part in (files[: _FILES // 10], files)
            )
            target = job.target_mb
            yield {
                "job": f"`{name}`: {job.title}",
                f"MB, {rows // 10:,} rows": f"{small:,.0f}",
                f"MB, {rows:,} rows": f"{peak:,.0f}",
                "target": f"{target:,}{verdict(peak <= target)}" if target else "",
                "seconds": f"{seconds:.1f}",
            }


def _in_a_process(name, files, folder):
    command = [sys.executable, "-m", "tests.benchmarks.memory", name, *files]
    environment = os.environ | _BUDGET | {"POLARS_OOC_SPILL_DIR": folder}
    root = Path(__file__).parents[2]
    output = subprocess.check_output(command, env=environment, cwd=root, text=True)
    return tuple(map(float, output.split()))


def _peak_mb():
    # getrusage would report the parent's peak where that is higher.
    lines = Path("/proc/self/status").read_text().splitlines()
    [kibibytes] = (line.split()[1] for line in lines if line.startswith("VmHWM"))
    return int(kibibytes) * 1024 / 1e6


if __name__ == "__main__":
    start = time.perf_counter()
    JOBS[sys.argv[1]].query(pl.scan_parquet(sys.argv[2:])).collect()
    print(_peak_mb(), time.perf_counter() - start)
