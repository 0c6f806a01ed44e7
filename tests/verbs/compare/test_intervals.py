"""The shape of the result, laziness and bad input."""

import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.inference.logs import CLASSES, binary, numbers, three_classes

SCHEMA = {
    "average": pl.String,
    "metric": pl.String,
    **dict.fromkeys(("estimate", "std_error", "lower", "upper"), pl.Float64),
    "method": pl.String,
    **dict.fromkeys(("n", "n_missing"), pl.Int64),
}


def test_default_metrics_and_methods():
    result = binary().eval.intervals()
    assert result.schema == pl.Schema(SCHEMA)
    assert dict(result.select("metric", "method").rows()) == {
        **dict.fromkeys(("accuracy", "precision", "recall", "specificity"), "wilson"),
        **dict.fromkeys(("f1", "mcc"), "cells"),
        "roc_auc": "influence",
        "average_precision": "influence",
    }
    point = pe.group_metrics(binary()).select(result["metric"].to_list())
    assert result["estimate"].to_list() == pytest.approx(point.row(0))
    assert ((result["lower"] < result["estimate"]) & (result["estimate"] < result["upper"])).all()


def test_a_closed_form_narrows_the_default_metrics():
    assert pe.intervals(binary(), method="delong")["metric"].to_list() == ["roc_auc"]
    proportions = ["accuracy", "precision", "recall", "specificity"]
    assert pe.intervals(binary(), method="wald")["metric"].to_list() == proportions
    assert pe.intervals(three_classes(), method="wald")["metric"].item() == "accuracy"


def test_rows_come_by_model_key_average_and_metric():
    log = binary().with_columns(pl.col("site").replace("east", None))
    options = {"by": "site", "metrics": ["recall", "brier"], "average": ["macro", "binary"]}
    result = pe.intervals(log, score=["y_score", "other"], **options)
    assert result.select("model", "site", "average", "metric").rows() == [
        (model, site, average, metric)
        for model in ("y_score", "other")
        for site in ("west", None)
        for average in ("macro", "binary")
        for metric in ("recall", "brier")
    ]
    assert_frame_equal(result.tail(8).drop("model"), pe.intervals(log, score="other", **options))


def test_missing_rows_are_counted_and_left_out():
    log = binary().with_columns(
        y_score=pl.when(pl.col("row") >= 10).then("y_score"),
        user=pl.when(pl.col("row") < 295).then("user"),
    )
    result = pe.intervals(log, cluster="user")
    assert set(result.select("n", "n_missing").rows()) == {(285, 15)}
    clean = pe.intervals(log.drop_nulls(), cluster="user")
    assert_frame_equal(result.drop("n_missing"), clean.drop("n_missing"))


def test_the_spelling_of_classes_and_clusters_does_not_matter():
    log = binary()
    words = log.with_columns(
        pl.col("y_true").replace_strict({0: "ok", 1: "spam"}).cast(pl.Categorical),
        user=pl.struct(a=pl.col("user") // 10, b=pl.col("user") % 10),
    )
    assert_frame_equal(
        pe.intervals(words, positive="spam", cluster="user"), pe.intervals(log, cluster="user")
    )


def test_one_class_picked_from_a_score_per_class():
    log = three_classes()
    picked = pe.intervals(log, score=CLASSES, positive="mid", metrics=["f1", "roc_auc"])
    asked = pe.intervals(log, pl.col("y_true") == "mid", score="p_mid", metrics=["f1", "roc_auc"])
    assert_frame_equal(picked, asked)


def test_any_names():
    log, names = binary(), {"site": "group", "user": "n", "w": "weight", "y_score": "a.b"}
    own = pe.ConfusionMetric("estimate", pe.f1.formula)
    found = pe.intervals(
        log.rename(names), score="a.b", by="group", cluster="n", weight="weight", metrics=own
    )
    wanted = pe.intervals(log, by="site", cluster="user", weight="w", metrics="f1")
    assert_frame_equal(found.drop("group", "metric"), wanted.drop("site", "metric"))


CALLS = [
    (binary(), {}),
    (binary(), {"by": "site", "weight": "w"}),
    (binary(), {"cluster": "user", "method": "bca"}),
    (binary(), {"method": "clopper_pearson", "weight": pl.lit(2)}),
    (three_classes(), {"score": CLASSES, "average": ["none", "micro"]}),
    (three_classes(), {}),
    (numbers(), {"metrics": "regression"}),
]


@pytest.mark.parametrize(("log", "options"), CALLS)
def test_lazy_with_one_schema_whatever_the_rows(log, options):
    def fail(_):
        raise AssertionError("read before collect")

    options = {"n_resamples": 40, **options}
    schema = pe.intervals(log.lazy().map_batches(fail), **options).collect_schema()
    assert pe.intervals(log, **options).schema == schema
    for nothing in (log.clear(), log.clear(3)):
        result = pe.intervals(nothing, **options)
        assert result.schema == schema
        assert result.select("estimate", "lower", "upper").count().row(0) == (0, 0, 0)


def test_the_plan_can_be_serialised():
    plan = pe.intervals(binary().lazy(), weight="w", n_resamples=50)
    assert_frame_equal(
        pl.LazyFrame.deserialize(io.BytesIO(plan.serialize())).collect(), plan.collect()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "wilsen"}, "Did you mean 'wilson'"),
        ({"level": 95}, "between 0 and 1"),
        ({"n_resamples": 0}, "whole number"),
        ({"n_resamples": 100.5}, "whole number"),
        ({"seed": None}, "seed=None must be a whole number"),
        ({"cluster": "usr"}, "Did you mean 'user'"),
        ({"cluster": []}, "cluster= is empty"),
        ({"cluster": "user", "method": "wilson"}, "cannot use cluster="),
        ({"metrics": "f1", "method": "wilson"}, "for proportions.*not for f1"),
        ({"metrics": "recall", "method": "delong"}, "for roc_auc, not for recall"),
        ({"metrics": "recall", "method": "wald", "average": "macro"}, "macro average of recall"),
        ({"pred": "y_true", "method": "delong"}, "needs a score"),
        ({"by": pl.col("site").alias("lower")}, "name of a result column"),
    ],
)
def test_refused_at_the_call(options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.intervals(binary().lazy(), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight": "w", "method": "clopper_pearson"}, "equal weight"),
        ({"weight": "w", "method": "delong"}, "equal weight"),
        ({"weight": "w", "method": "delong_newcombe"}, "equal weight"),
        ({"weight": -pl.col("w")}, "negative"),
        ({"count": "w"}, "fractions"),
        ({"id": "user", "method": "wilson"}, "`row` that repeats"),
        ({"cluster": pl.col("user") / pl.col("user")}, "cluster column 'user' holds NaN"),
        ({"score": pl.col("y_true") / pl.col("y_true")}, "holds NaN"),
        ({"n_resamples": 38, "method": "bca"}, "n_resamples=39 or more"),
        ({"level": 0.9999, "metrics": "break_even"}, "n_resamples=19999 or more"),
        ({"truth": "user", "pred": "user", "metrics": "recall", "method": "wald"}, "macro average"),
    ],
)
def test_refused_when_computed(options, message):
    plan = pe.intervals(binary().lazy(), **options)
    with pytest.raises(pe.EvalError, match=message):
        plan.select("metric").head(1).collect()
