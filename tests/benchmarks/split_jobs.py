"""Timed jobs for assigning rows."""

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks.speed import Job


def grouped_folds(s):
    """A tenth of the rows, since scikit-learn loops over them in Python."""
    y = s.y[: max(len(s) // 10, min(len(s), 2000))]
    group = np.random.default_rng(0).integers(max(100, len(y) // 100), size=len(y))
    frame = pl.DataFrame({"y": y, "g": group})

    def with_scikit_learn(sk):
        fold = np.empty(len(y), np.int64)
        splits = sk.model_selection.StratifiedGroupKFold(5).split(y, y, group)
        for index, (_, held_out) in enumerate(splits):
            fold[held_out] = index
        return fold

    return Job(
        f"grouped folds, {len(y):,} rows",
        lambda: pe.folds(frame, stratify="y", group="g")["fold"],
        {"scikit-learn": with_scikit_learn},
        lambda: np.sort(group),
        lambda fold: np.bincount(np.asarray(fold)[y]) / y.sum(),
        tolerance=0.02,
    )


JOBS = (grouped_folds,)
