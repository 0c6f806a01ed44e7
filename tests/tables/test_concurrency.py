"""The kernel has threads of its own, and runs inside those of Polars and of the user."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval._tables.kernel.threads import WORTH_A_THREAD


@pytest.fixture(scope="module")
def queries():
    rng, size = np.random.default_rng(0), WORTH_A_THREAD + 1
    columns = {name: rng.random(size) for name in ("a", "b", "w")}
    log = pl.LazyFrame(columns | {"y_true": rng.random(size) < columns["a"]})
    log = log.with_columns(group=pl.int_range(size) % 7)
    plans = [
        pe.group_metrics(log, score=["a", "b"], by="group"),
        pe.roc(log, score="a", weight="w", max_points=20),
        pe.best_threshold(log, score="b", by="group", cost_fp="w", cost_fn=1),
    ]
    return plans, [plan.collect() for plan in plans]


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_together_equals_one_by_one(queries, engine):
    plans, expected = queries
    with ThreadPoolExecutor(len(plans)) as pool:
        from_threads = list(pool.map(lambda plan: plan.collect(engine=engine), plans))
    for results in (from_threads, pl.collect_all(plans, engine=engine)):
        for found, alone in zip(results, expected, strict=True):
            assert_frame_equal(found, alone)
