"""The rules that every verb keeps, and the arguments that these verbs refuse."""

from datetime import date
from functools import partial
from math import inf, nan

import numpy as np
import polars as pl
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.logs import random_log

BINARY, MULTICLASS = (
    random_log(5, classes=classes)
    .rename({"y": "y_true", "s": "y_score"})
    .with_columns(t=pl.date(2024, 1, pl.int_range(pl.len()) % 3 + 1))
    for classes in (2, 3)
)
ONE_CLASS_AT_A_TIME = {
    "thresholds": partial(pe.thresholds, cost_fn="w", cost_fp=1),
    "thresholds at": partial(pe.thresholds, at=[0.25, 0.5], cost_tn="w"),
    "best_threshold": partial(pe.best_threshold, cost_fn="w", at_most={"fpr": 0.5}),
    "lift": pe.lift,
    "deciles": partial(pe.lift, bins=10),
    "det": partial(pe.det, max_points=5),
    "uniform": pe.calibration,
    "quantile": partial(pe.calibration, bins=3, strategy="quantile"),
}
CALLS = ONE_CLASS_AT_A_TIME | {
    "over_time": partial(pe.over_time, time="t", every="1d", period="2d")
}
DTYPES = {
    **dict.fromkeys(["g", "label", "n", "n_missing"], pl.Int64),
    **dict.fromkeys(["start", "end"], pl.Date),
    "average": pl.String,
    "feasible": pl.Boolean,
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@every_call
def test_nothing_is_read_before_collect(call):
    reads = []

    def source(columns, predicate, n_rows, batch_size):
        reads.append(columns)
        yield BINARY.filter(True if predicate is None else predicate).select(columns or pl.all())

    plan = call(register_io_source(source, schema=BINARY.schema), by="g")
    assert "g" in plan.collect_schema()
    assert not reads
    assert_frame_equal(plan.collect(), call(BINARY, by="g"))


@every_call
@pytest.mark.parametrize(
    ("log", "arguments"),
    [(BINARY, {}), (BINARY, {"by": "g", "weight": "w"}), (MULTICLASS, {"low_memory": True})],
)
def test_schema_does_not_depend_on_the_rows(call, log, arguments):
    schema = call(log.lazy(), **arguments).collect_schema()
    assert schema == {name: DTYPES.get(name, pl.Float64) for name in schema}
    for rows in (log, log.clear(), log.clear(2)):
        assert call(rows, **arguments).schema == schema


@every_call
def test_plan_survives_serialising_and_either_engine(call, tmp_path):
    call(BINARY.lazy(), by="g").serialize(tmp_path / "plan")
    for engine in ("in-memory", "streaming"):
        found = pl.LazyFrame.deserialize(tmp_path / "plan").collect(engine=engine)
        assert_frame_equal(found, call(BINARY, by="g"))


@every_call
def test_models_as_columns_or_rows_equal_each_alone(call):
    log = BINARY.with_columns(z_first=pl.col("y_score").reverse())
    models = ["z_first", "y_score"]
    alone = [call(log, score=m, by="g").select(pl.lit(m).alias("model"), pl.all()) for m in models]
    assert_frame_equal(call(log, score=models, by="g"), pl.concat(alone))
    long = pl.concat(log.with_columns(model=pl.lit(m), y_score=m) for m in models)
    assert_frame_equal(call(long, by="g"), pl.concat(alone[::-1]))


@pytest.mark.parametrize("call", ONE_CLASS_AT_A_TIME.values(), ids=ONE_CLASS_AT_A_TIME)
def test_a_score_per_class_asks_each_against_the_rest(call):
    table = call(MULTICLASS, by="g")
    assert table.columns[:2] == ["g", "label"]
    assert_frame_equal(table, table.sort("g", "label", nulls_last=True, maintain_order=True))
    for label in range(3):
        score = pl.col("y_score").struct[label]
        wanted = call(MULTICLASS, pl.col("y_true") == label, score, by="g")
        assert_frame_equal(table.filter(label=label).drop("label"), wanted)
        assert_frame_equal(call(MULTICLASS, by="g", positive=label), wanted)


@every_call
def test_a_count_is_so_many_rows(call):
    counted = BINARY.with_columns(y_count=pl.int_range(pl.len()) % 4 + 1)
    repeated = counted.select(
        pl.exclude("y_count").repeat_by("y_count").explode(empty_as_null=False)
    )
    assert_frame_equal(call(counted, by="g"), call(repeated, by="g"))


@every_call
def test_text_labels_and_late_labels(call):
    text = BINARY.with_columns(y_true=pl.col("y_true").replace_strict({0: "ok", 1: "fraud"}))
    late = pl.concat([text, text.head(5).with_columns(y_true=pl.lit(None, pl.String))])
    found = call(late, positive="fraud").drop("n_missing", strict=False)
    assert_frame_equal(found, call(BINARY).drop("n_missing", strict=False))


@every_call
@pytest.mark.parametrize("name", ["bucket", "time", "*"])
def test_a_key_may_have_any_name(call, name):
    found = call(BINARY.rename({"g": name}), by=name)
    assert found.columns[0] == name
    assert found.rows() == [pytest.approx(row) for row in call(BINARY, by="g").rows()]


@every_call
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"y_score": [nan, 0.6, 0.4]}, "'y_score' holds NaN"),
        ({"y_score": ["0,9", "0,6", "0,4"]}, "decimal_comma"),
        ({"y_weight": [2, -1, 1]}, "negative"),
        ({"y_weight": [2.0, inf, 1.0]}, "infinite"),
        ({"y_weight": [2.0, nan, 1.0]}, "NaN"),
        ({"y_count": [1.0, 0.5, 1.0]}, "fractions"),
        ({"y_true": [0, 1, 2]}, "3 classes"),
        ({"y_true": [2, 1, 2]}, "positive class is not known"),
        ({"y_true": ["fraud", "ok", "ok"]}, "positive class is not known"),
        ({"in_bag": [0, 1, 0]}, "bootstrap_632"),
    ],
)
def test_a_bad_log_is_refused_whatever_is_selected(call, columns, message):
    good = {"y_true": [1, 0, 1], "y_score": [0.9, 0.6, 0.4], "w": 1.0, "t": date(2024, 1, 1)}
    with pytest.raises(pe.EvalError, match=message):
        call(pl.LazyFrame(good | columns)).select(pl.last()).head(1).collect()


@pytest.fixture(scope="module")
def large():
    rng, rows = np.random.default_rng(0), 150_000
    site = pl.Series(rng.integers(0, 1500, rows)).replace(7, None).cast(pl.String)
    columns = {"y_true": rng.random(rows) < 0.3, "y_score": rng.random(rows), "w": rng.random(rows)}
    return pl.LazyFrame(columns).with_columns(
        site=site, t=pl.lit(pl.Series(rng.integers(0, 9, rows))).cast(pl.Date)
    )


@pytest.mark.parametrize("name", CALLS)
def test_order_and_values_hold_while_streaming(large, name):
    result = CALLS[name](large, by="site", low_memory=True).collect(engine="streaming")
    within = (
        pl.col("^bin_lower|start$")
        if name in ("uniform", "quantile", "over_time")
        else -pl.col("threshold")
    )
    assert result["site"].n_unique() == 1500
    assert_frame_equal(result, result.sort("site", within, nulls_last=True, maintain_order=True))
    assert_frame_equal(result, CALLS[name](large, by="site").collect(engine="in-memory"))


@pytest.mark.parametrize(
    ("verb", "arguments", "message"),
    [
        (pe.thresholds, {"metrics": "roc_auc"}, "does not depend on a threshold"),
        (pe.thresholds, {"metrics": "regression"}, "does not depend on a threshold"),
        (pe.thresholds, {"metrics": pe.cost({(1, 0): 5})}, "cost_fp="),
        (pe.thresholds, {"metrics": "cost"}, "needs costs"),
        (pe.thresholds, {"metrics": []}, "empty"),
        (pe.thresholds, {"metrics": "recal"}, "Did you mean 'recall'"),
        (pe.thresholds, {"at": []}, "empty"),
        *((pe.thresholds, {"at": bad}, "at= takes") for bad in ("0.5", [0.5, None], nan, True)),
        (pe.thresholds, {"at": pl.col("w")}, "at= takes"),
        *((pe.thresholds, {"cost_fp": bad}, "cost_fp= takes") for bad in (nan, inf, [1, 2])),
        (pe.thresholds, {"cost_fn": "W"}, "no column 'W' for cost_fn="),
        (pe.thresholds, {"cost_fn": pl.col("w").cast(pl.String)}, "must hold numbers"),
        (pe.thresholds, {"by": pl.col("g").alias("tp")}, "name of a result column"),
        (pe.best_threshold, {"maximize": "f1", "minimize": "fpr"}, "one aim"),
        (pe.best_threshold, {"minimize": "cost"}, "needs costs"),
        (pe.best_threshold, {"maximize": "auc"}, "does not depend on a threshold"),
        (pe.best_threshold, {"maximize": "confusion"}, "is a family"),
        (pe.best_threshold, {"maximize": ["f1", "mcc"]}, "not as list"),
        (pe.best_threshold, {"at_least": 0.9}, "maps metrics"),
        (pe.best_threshold, {"at_least": {"precision": "90%"}}, "maps metrics"),
        (pe.best_threshold, {"at_most": {"fpr": nan}}, "maps metrics"),
        (pe.best_threshold, {"at_least": {"precison": 0.9}}, "Did you mean 'precision'"),
        (pe.best_threshold, {"by": pl.col("g").alias("feasible")}, "name of a result column"),
        *((pe.lift, {"bins": bad}, "whole number") for bad in (0, 2.5, True, "10")),
        (pe.lift, {"bins": 10**9}, "limit"),
        (pe.det, {"max_points": 1}, "2 or more"),
        *((pe.calibration, {"bins": bad}, "whole number") for bad in (0, 2.5, [0, 0.5, 1])),
        (pe.calibration, {"bins": 10**9}, "limit"),
        (pe.calibration, {"strategy": "quantiles"}, "Did you mean 'quantile'"),
        (pe.calibration, {"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(verb, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        verb(BINARY.lazy(), **arguments)


@pytest.mark.parametrize(
    ("verb", "arguments", "message"),
    [
        (pe.best_threshold, {"cost_fn": pl.col("w") * nan}, "cost_fn column 'w' holds NaN"),
        (pe.thresholds, {"cost_fp": pl.col("w") / 0}, "cost_fp column 'w' is infinite"),
        (pe.calibration, {"score": pl.col("y_score") * 100}, "calibration needs probabilities"),
        (pe.lift, {"bins": 1_000_000, "by": "w"}, "60,000,000 rows"),
        (pe.thresholds, {"at": range(500_000), "by": "w"}, "30,000,000 rows"),
    ],
)
def test_bad_values_are_refused_on_collecting(verb, arguments, message):
    plan = verb(BINARY.lazy(), **arguments)
    with pytest.raises(pe.EvalError, match=message):
        plan.collect()


@pytest.mark.parametrize(
    ("name", "message"), [("feasible", "result column"), ("fbeta_7", "Two metrics")]
)
def test_an_own_metric_needs_a_name_of_its_own(name, message):
    metrics = [pe.fbeta(7)]
    with pytest.raises(pe.EvalError, match=message):
        pe.best_threshold(
            BINARY, metrics=metrics, maximize=pe.ConfusionMetric(name, lambda c: c.tp)
        )
