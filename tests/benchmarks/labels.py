"""Macro F1 of label lists: time against scikit-learn, and peak memory as the log grows."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import polars_eval as pe
from tests.benchmarks.memory import peak_mb
from tests.benchmarks.speed import Job, measure
from tests.benchmarks.timing import milliseconds

ROWS = 1_000_000
_COPIES = 10


@dataclass(frozen=True)
class Tags:
    title: str
    labels: int
    dtype: type[pl.DataType]


JOBS = {
    "integers": Tags("100 labels, Int64", 100, pl.Int64),
    "text": Tags("100 labels, String", 100, pl.String),
    "extreme": Tags("100,000 labels, Int64", 100_000, pl.Int64),
}


def generate(rows, labels):
    """Sparse truth and prediction with about three labels a row, of which 70% are found."""
    rng = np.random.default_rng(0)
    row = np.arange(rows).repeat(1 + rng.poisson(2, rows))
    actual, other = (rng.random((2, len(row))) ** 2 * labels).astype(np.int32)
    predicted = np.where(rng.random(len(row)) < 0.7, actual, other)
    marks = np.ones(len(row), bool)
    return [csr_array((marks, (row, side)), (rows, labels)) for side in (actual, predicted)]


def as_lists(matrix, dtype):
    row, label = matrix.nonzero()
    pairs = pl.DataFrame({"row": row, "label": pl.Series(label).cast(dtype)})
    return pairs.group_by("row", maintain_order=True).agg("label")["label"]


def macro_f1(log):
    return pe.group_metrics(log, metrics="f1").lazy().collect()["f1"].item()


def run(jobs, rows):
    for name, tags in jobs.items():
        truth, pred = generate(rows, tags.labels)
        log = pl.DataFrame(
            {"y_true": as_lists(truth, tags.dtype), "y_pred": as_lists(pred, tags.dtype)}
        )
        peer = partial(_by_scikit_learn, truth, pred)
        job = Job(tags.title, partial(macro_f1, log), {"scikit-learn": peer}, floor=None)
        ours, rivals = measure(job)
        with tempfile.TemporaryDirectory() as folder:
            log.write_parquet(file := Path(folder, "log.parquet"))
            peaks = {f"MB, {rows * n:,} rows": f"{_peak([file] * n):,.0f}" for n in (1, _COPIES)}
        yield {
            "job": f"`{name}`: {tags.title}",
            "ms": milliseconds(ours),
            "scikit-learn, ms": milliseconds(rivals["scikit-learn"]),
            "times as fast": f"{rivals['scikit-learn'] / ours:.1f}",
            **peaks,
        }


def _by_scikit_learn(truth, pred, sklearn):
    return sklearn.metrics.f1_score(truth, pred, average="macro", zero_division=np.nan)


def _peak(files):
    command = [sys.executable, "-m", __name__, *files]
    return float(subprocess.check_output(command, cwd=Path(__file__).parents[2]))


if __name__ == "__main__":
    macro_f1(pl.scan_parquet(sys.argv[1:]))
    print(peak_mb())
