"""The timed jobs for rankings by query and for windows of time."""

from functools import partial

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks.speed import Job

ITEMS = 100


def ndcg(s):
    """A fifth of the items are relevant, with a grade of 1 to 3."""
    size = len(s) // ITEMS * ITEMS
    gain = (s.integers(3, seed=5) + 1) * s.log["y_true"]
    log = s.log.with_columns(y_true=gain, query=pl.int_range(pl.len()) // ITEMS).head(size)
    y, p = (log[name].to_numpy().reshape(-1, ITEMS) for name in ("y_true", "y_score"))

    def ours():
        # scikit-learn scores a query with nothing relevant as 0.
        return pe.query_metrics(log, metrics="ndcg_at_10")["ndcg_at_10"].fill_null(0).mean()

    peers = {"scikit-learn": lambda sk: sk.metrics.ndcg_score(y, p, k=10)}
    return Job(f"NDCG, {ITEMS} items a query", ours, peers, partial(np.sort, s.p))


def over_time(s):
    log = s.log.with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=s.integers(364, seed=1)))
    by_week = partial(pe.group_metrics, log, by=pl.col("day").dt.truncate("1w"))
    return Job(
        "`over_time`, 52 weeks",
        lambda: pe.over_time(log, time="day", every="1w")["roc_auc"],
        {},
        partial(np.sort, s.p),
        own_rivals={"`group_metrics`": by_week},
    )


JOBS = (ndcg, over_time)
