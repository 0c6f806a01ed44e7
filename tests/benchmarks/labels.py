"""The timed jobs of label lists. scikit-learn gets sparse matrices."""

from functools import partial

import numpy as np
import polars as pl
from scipy.sparse import csr_array

import polars_eval as pe
from tests.benchmarks.speed import Job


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


def _macro_f1(labels, dtype, kind, s):
    sides = generate(len(s) // 10, labels)
    log = pl.DataFrame(
        [as_lists(side, dtype).alias(name) for side, name in zip(sides, _NAMES, strict=True)]
    )
    return Job(
        f"macro F1, {labels:,} {kind} labels",
        lambda: pe.group_metrics(log, metrics="f1")["f1"],
        {
            "scikit-learn": lambda sk: sk.metrics.f1_score(
                *sides, average="macro", zero_division=np.nan
            )
        },
        lambda: log.select(pl.all().explode(empty_as_null=False).max()),
    )


_NAMES = "y_true", "y_pred"
JOBS = {
    "few_labels": partial(_macro_f1, 100, pl.String, "text"),
    "many_labels": partial(_macro_f1, 100_000, pl.Int64, "integer"),
}
