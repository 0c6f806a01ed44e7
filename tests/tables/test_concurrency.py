"""The kernel has threads of its own, and runs inside those of Polars and of the user."""

import os
import subprocess
import sys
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
        pe.group_metrics(log, score="a", by="group", metrics="f1"),
        pe.calibration(log, score="a", by="group"),
        pe.group_metrics(pe.compact(log, score="b", by="group"), by="group", metrics="f1"),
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


def in_a_process(threads, code):
    environment = os.environ | {"POLARS_MAX_THREADS": str(threads)}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=environment, text=True, timeout=60)


# Each thread waits for the others, so the sort ends only if all of them take part at once.
MEET_IN_THE_SORT = """
import threading, polars as pl, polars_eval as pe
from polars_eval._tables.kernel import sorting, threads
meeting = threading.Barrier(pl.thread_pool_size(), timeout=30)
def sort(words):
    if meeting.wait() == 0:
        print("met", end="")
    words.sort()
sorting.SORTS["NumPy"] = sort
sorting.forced, row = "NumPy", pl.int_range(6 * threads.WORTH_A_THREAD)
log = pl.select(y_true=row % 2, y_score=row.hash() // 8).lazy()
pe.group_metrics(log, metrics="roc_auc").collect(engine="streaming")
"""

DIGESTS = """
import numpy as np, polars as pl, polars_eval as pe
rng, size = np.random.default_rng(0), 1_400_000
log = pl.DataFrame({name: rng.random(size) for name in ("y_score", "y_weight", "u")})
log = log.with_columns(y_true=pl.col("u") < 0.3, rare=pl.col("u") < 0.01, g=pl.int_range(size) % 3)
metrics = ["roc_auc", "average_precision"]
for arguments in ({}, {"by": "g"}, {"truth": "rare"}):
    print(pe.group_metrics(log, metrics=metrics, **arguments).select(metrics).rows())
print(pe.roc(log, by="g").hash_rows().sum())
tags = pl.concat_list(pl.int_range(400_000).hash(seed).mod(50).cast(pl.String) for seed in (1, 2))
lists = pl.select(y_true=tags, y_pred=tags.reverse())
print(pe.group_metrics(lists, metrics="f1", average="micro")["f1"].item())
print(round(pe.group_metrics(lists, metrics="f1", average="samples")["f1"].item(), 10))
"""


def test_the_kernel_works_on_as_many_threads_as_polars_has():
    assert in_a_process(3, MEET_IN_THE_SORT) == "met"


def test_no_digit_depends_on_the_threads():
    assert in_a_process(1, DIGESTS) == in_a_process(5, DIGESTS)
