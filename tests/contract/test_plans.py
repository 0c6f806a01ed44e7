"""The core verbs as lazy plans: laziness, schema, order, size and concurrency."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.logs import random_log

NAMES = {"y": "y_true", "p": "y_pred", "s": "y_score", "w": "y_weight"}
BINARY, MULTICLASS = (
    random_log(5, classes=classes).rename(NAMES).with_columns(fold=pl.int_range(pl.len()) % 3)
    for classes in (2, 3)
)
COUNTS = ("n", "n_missing", "n_folds", "n_undefined", "n_curves")
CALLS = {
    "confusion": pe.confusion,
    "group_metrics": partial(pe.group_metrics, metrics=["f1", "auc", "brier", "kappa_linear"]),
    "per class": partial(pe.group_metrics, average=["none", "micro"]),
    "cv_metrics": pe.cv_metrics,
    "roc": pe.roc,
    "thinned pr": partial(pe.pr, max_points=4),
    "mean roc": partial(pe.roc, across="fold"),
    "mean pr": partial(pe.pr, across="fold"),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_nothing_is_read_before_collect(call):
    reads = []

    def source(columns, predicate, n_rows, batch_size):
        reads.append(columns)
        rows = BINARY if predicate is None else BINARY.filter(predicate)
        yield rows.select(columns or pl.all())

    plan = call(register_io_source(source, schema=BINARY.schema), by="g")
    plan.collect_schema()
    plan.explain()
    assert not reads
    assert_frame_equal(plan.collect(), call(BINARY, by="g"))
    assert reads


@every_call
@pytest.mark.parametrize("by", [None, "g"])
@pytest.mark.parametrize("log", [BINARY, MULTICLASS], ids=["binary", "multiclass"])
def test_declared_schema_is_the_collected_one(call, by, log):
    schema = call(log.lazy(), by=by).collect_schema()
    for rows in (log, log.clear(), log.clear(2)):
        assert call(rows, by=by).schema == schema
    for name, dtype in schema.items():
        whole = name in (*COUNTS, "g", "truth", "pred", "label")
        text = name in ("average", "metric")
        other = pl.Boolean if name == "is_positive" else pl.Float64
        assert dtype == (pl.Int64 if whole else pl.String if text else other), name


@every_call
def test_each_model_side_by_side_equals_that_model_alone(call):
    log = MULTICLASS.with_columns(other=pl.col("y_score").reverse())
    models = ["y_score", "other"]
    alone = [call(log, score=m, by="g").select(pl.lit(m).alias("model"), pl.all()) for m in models]
    assert_frame_equal(call(log, score=models, by="g"), pl.concat(alone))


@every_call
def test_plan_survives_serialising(call, tmp_path):
    call(BINARY.lazy(), by="g").serialize(tmp_path / "plan")
    assert_frame_equal(pl.LazyFrame.deserialize(tmp_path / "plan").collect(), call(BINARY, by="g"))


def test_threads_and_collect_all_agree():
    plans = [call(log.lazy(), by="g") for call in CALLS.values() for log in (BINARY, MULTICLASS)]
    expected = [plan.collect(engine="in-memory") for plan in plans]
    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(pl.LazyFrame.collect, plans * 2))
    for found, wanted in zip([*threaded, *pl.collect_all(plans)], expected * 3, strict=True):
        assert_frame_equal(found, wanted)


@pytest.fixture(scope="module")
def large():
    rng, rows = np.random.default_rng(0), 300_000
    columns = {
        "y_true": rng.random(rows) < 0.3,
        "y_score": rng.random(rows),
        "site": pl.Series(rng.integers(0, 1500, rows)).replace(7, None).cast(pl.String),
        "fold": rng.integers(0, 2, rows),
    }
    return pl.LazyFrame(columns)


@pytest.mark.parametrize(
    ("call", "order"),
    [
        (pe.confusion, [pl.col("truth"), pl.col("pred")]),
        (partial(pe.group_metrics, average="none"), [pl.col("label")]),
        (partial(pe.cv_metrics, metrics=["f1", "auc"]), [pl.col("metric")]),
        (pe.roc, [-pl.col("threshold")]),
        (partial(pe.pr, low_memory=True), [-pl.col("threshold")]),
        (partial(pe.pr, max_points=20), [-pl.col("threshold")]),
        (partial(pe.roc, across="fold"), [pl.col("fpr")]),
    ],
)
def test_order_holds_while_streaming(large, call, order):
    result = call(large, by="site").collect(engine="streaming")
    assert result["site"].n_unique() == 1500
    assert_frame_equal(result, result.sort("site", *order, nulls_last=True))


@pytest.mark.parametrize(
    ("call", "instead"),
    [
        (pe.confusion, "top="),
        (partial(pe.group_metrics, by="y_true", average="none"), "fewer keys"),
    ],
)
def test_dense_result_is_refused_before_it_is_built(call, instead):
    log = pl.select(y_true=pl.int_range(100_000), y_pred=pl.int_range(100_000))
    with pytest.raises(pe.EvalError, match=f"10,000,000,000 rows.*{instead}"):
        call(log)


def test_many_classes_need_no_dense_matrix():
    labels = pl.int_range(100_000)
    log = pl.select(y_true=labels, y_pred=labels - labels % 2)
    assert log.eval.group_metrics().select("recall", "precision").row(0) == (0.5, 0.25)
