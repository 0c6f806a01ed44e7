"""The timed jobs for rankings by query, means over rows and windows of time."""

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
    return Job(f"NDCG at 10 of queries of {ITEMS} items", ours, peers, partial(np.sort, s.p))


def poisson_deviance(s):
    log = pl.DataFrame({"y_true": s.integers(4, seed=5).cast(pl.Float64), "y_pred": 3 * s.p})
    y, p = (column.to_numpy() for column in log)
    return Job(
        "Poisson deviance",
        lambda: pe.group_metrics(log, metrics="poisson_deviance")["poisson_deviance"],
        {"scikit-learn": lambda sk: sk.metrics.mean_poisson_deviance(y, p)},
        lambda: log.select(pl.all().max()),
    )


def over_time(s):
    log = s.log.with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=s.integers(364, seed=1)))
    by_week = partial(pe.group_metrics, log, by=pl.col("day").dt.truncate("1w"))
    return Job(
        "`over_time`, 52 weeks",
        lambda: pe.over_time(log, time="day", every="1w")["roc_auc"],
        {},
        partial(np.sort, s.p),
        own_rivals={"`group_metrics` by week": by_week},
    )


JOBS = (ndcg, poisson_deviance, over_time)
