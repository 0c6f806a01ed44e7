"""The same log gives the same answers, whatever its dtypes, names and container."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import inf, nan

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.routes import close_to

LOG = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_score": [9, 2, 4, 6], "fold": [0, 0, 1, 1]})
LABELS = pl.DataFrame({"y_true": [1, 0, 1, 1], "y_pred": [1, 1, 0, 1]})
ANSWERS = [0.5, 0.75, 0.5, 0.75, 0.75, 1, 1]
NUMBERS = [pl.Int8, pl.UInt64, pl.Int128, pl.UInt128, pl.Float16, pl.Float32, pl.Decimal(9, 2)]
TEXTS = [pl.String, pl.Categorical, pl.Enum(["no", "yes"])]
ODD_NAMES = ["^y.*$", "*", "", "a.b", "key_0", "missing", "score", "actual", "value_0"]


def answers(log, **arguments):
    """A value from each verb."""
    labelled = {"threshold": 5, **arguments}
    return [
        *pe.group_metrics(log, **labelled).select("f1", "roc_auc").row(0),
        *pe.cv_metrics(log, metrics=["f1", "auc"], **labelled)["pooled"],
        pe.roc(log, **arguments)["roc_auc"][0],
        pe.pr(log, across="fold", **arguments)["precision"][0] / 0.75,
        pe.confusion(log, **labelled)["n"].max(),
    ]


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_any_numeric_dtype(dtype):
    log = LOG.with_columns(y_weight=2, y_count=1).cast(dtype)
    assert answers(log) == ANSWERS
    assert log.eval.confusion(threshold=5).schema["pred"] == dtype


@pytest.mark.parametrize("truth", [pl.Boolean, pl.UInt8, pl.Float64], ids=str)
@pytest.mark.parametrize("pred", [pl.Boolean, pl.Int64, pl.Float32, pl.Decimal(9, 2)], ids=str)
def test_numbers_mix(truth, pred):
    matrix = LABELS.cast({"y_true": truth, "y_pred": pred}).eval.confusion()
    assert matrix["n"].to_list() == [0, 1, 1, 2]
    assert matrix.dtypes[:2] == [truth, truth]


@pytest.mark.parametrize("truth", TEXTS, ids=str)
@pytest.mark.parametrize("pred", [*TEXTS, pl.Enum(["yes", "maybe", "no"])], ids=str)
def test_texts_mix(truth, pred):
    words = LABELS.select(pl.all().replace_strict({0: "no", 1: "yes"}))
    matrix = words.cast({"y_true": truth, "y_pred": pred}).eval.confusion()
    assert matrix["n"].to_list() == [0, 1, 1, 2]
    assert matrix.dtypes[:2] == [truth, truth]


@pytest.mark.parametrize(
    "key",
    [date(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC), timedelta(1), Decimal("1.5"), None],
    ids=repr,
)
def test_any_key_dtype(key):
    log = LOG.with_columns(pl.Series("key", [key] * 4))
    assert answers(log, by="key") == ANSWERS
    assert_frame_equal(log.eval.group_metrics(threshold=5, by="key")[:, :1], log[:1, -1:])


@pytest.mark.parametrize("key", [b"x", [1, 2], {"a": 1}, True], ids=repr)
def test_binary_and_nested_keys(key):
    assert answers(LOG.with_columns(pl.Series("key", [key] * 4)), by="key") == ANSWERS


def test_float_keys_group_as_in_polars():
    log = pl.concat(LOG.with_columns(key=pl.lit(k, pl.Float64)) for k in (None, nan, -0.0, 0.0))
    result = log.eval.group_metrics(metrics="auc", by="key")
    assert result.select("n", "roc_auc").rows() == [(8, 0.75), (4, 0.75), (4, 0.75)]
    assert answers(LOG.with_columns(key=nan), by="key") == ANSWERS
    ordered = pl.concat(LOG.with_columns(key=k) for k in (1.0, nan)).sort("key")
    for low_memory in (False, True):
        result = ordered.eval.group_metrics(metrics="ks", by="key", low_memory=low_memory)
        assert result["ks"].to_list() == [0.5] * 2
        assert set(ordered.eval.roc(by="key", low_memory=low_memory)["roc_auc"]) == {0.75}


@pytest.mark.parametrize(
    "verb", [pe.confusion, pe.roc, pe.lift, pe.best_threshold, pe.calibration, pe.cv_metrics]
)
def test_a_sorted_nan_key_is_a_group_like_any_other(verb):
    log = pl.concat(
        LOG.with_columns(pl.col("y_score").shift(key, fill_value=5) / 10, key=float(key))
        for key in (0, 1, 2)
    )
    result = verb(log.with_columns(pl.col("key").replace(2, nan)).sort("key"), by="key")
    expected = verb(log, by="key")
    assert_frame_equal(result.with_columns(pl.col("key").fill_nan(2)), expected)

    def rows_drawn(frame):
        chart = frame.sort("key", maintain_order=True).eval.plot().to_dict()
        return [len(rows) for rows in chart["datasets"].values()]

    assert rows_drawn(result) == rows_drawn(expected)


@pytest.mark.parametrize("name", ODD_NAMES)
def test_any_name(name):
    assert answers(LOG.rename({"y_true": name}), truth=name) == ANSWERS
    keyed = LOG.with_columns(pl.lit("a").alias(name))
    assert answers(keyed, by=name) == ANSWERS
    for by in (cs.string(), cs.string().str.to_uppercase()):
        assert keyed.eval.roc(by=by).columns[:2] == [name, "threshold"]


@pytest.mark.parametrize("name", ["^y.*$", "*", "weight", "class", "order", "value_1"])
def test_any_name_for_a_class_a_model_or_a_metric(name):
    log = pl.DataFrame(
        {"y_true": [name, "y"], "s": [{name: 0.9, "y": 0.1}, {name: 0.2, "y": 0.8}], "fold": 0}
    )
    hits = pe.ConfusionMetric(name, lambda c: c.tp)
    result = log.eval.cv_metrics(score=[pl.col("s").alias(name)], metrics=[hits, "auc"])
    assert result.select("model", "metric", "mean").rows() == [
        (name, name, 1),
        (name, "roc_auc", 1),
    ]


@pytest.mark.parametrize("column", ["y_true", "y_score", "y_weight", "y_count"])
@pytest.mark.parametrize("dtype", [pl.Null, pl.Float64], ids=str)
def test_column_of_nulls(column, dtype):
    log = LOG.with_columns(pl.lit(None, dtype).alias(column))
    result = log.eval.group_metrics(threshold=5, by="fold")
    assert result.select("n", "n_missing", "f1", "roc_auc").rows() == [(0, 2, None, None)] * 2
    assert log.eval.roc().is_empty()
    assert log.eval.confusion(threshold=5)["n"].to_list() == [0] * 4


@pytest.mark.parametrize(
    ("score", "labels"),
    [
        ({"cat": "y_score", "dog": "fold"}, ["cat", "dog"]),
        (pl.struct(cat="y_score", dog="fold"), ["cat", "dog"]),
        (pl.struct(**{"3": "y_score", "4": "fold"}), [3, 4]),
    ],
)
def test_a_truth_of_nulls_takes_the_classes_of_the_score(score, labels):
    result = LOG.with_columns(y_true=None).eval.group_metrics(score=score, average="none")
    assert result.select("label", "n_missing").rows() == [(label, 4) for label in labels]


@pytest.mark.parametrize(
    ("score", "threshold", "flagged"),
    [
        (pl.Series([0, 255], dtype=pl.UInt8), -1, 2),
        (pl.Series([0, 255], dtype=pl.UInt8), 300, 0),
        (pl.Series([1, 2]), 1.5, 1),
        (pl.Series([1, 2]), -inf, 2),
        (pl.Series([2**62, 2**62 + 1]), 2**62 + 1, 1),
        (pl.Series([inf, 1e308]), inf, 1),
        (pl.Series([-0.0, -1e-300]), 0, 1),
        (pl.Series([Decimal("0.70"), Decimal("0.69")]), 0.7, 1),
        (pl.Series([0.7, 0.1], dtype=pl.Float32), np.float64(0.7), 1),
        (pl.Series([True, False]), None, 1),
    ],
)
def test_threshold_is_exact(score, threshold, flagged):
    log = pl.DataFrame({"y_true": [1, 1], "y_score": score})
    assert log.eval.group_metrics(metrics="tp", threshold=threshold)["tp"].item() == flagged


def test_every_form_of_a_score_per_class():
    log = pl.DataFrame(
        {"y_true": list("cabb"), "c": [6, 2, 4, 1], "a": [3, 7, 4, 1], "b": [1, 1, 2, 8]}
    )
    order = ["c", "a", "b"]
    forms = [
        {"score": {name: name for name in order}},
        {"score": pl.struct(order)},
        {"score": pl.struct(sorted(order)), "classes": order},
        {"score": pl.concat_list(order), "classes": np.array(order)},
        {"score": pl.concat_arr(order), "classes": pl.Series(order)},
    ]
    for form in forms:
        result = log.eval.group_metrics(**form, average="none").select("label", "precision")
        assert result.rows() == [("c", 0.5), ("a", 1), ("b", 1)]  # the tie goes to the first
        one = log.eval.group_metrics(**form, positive="b", threshold=2)
        assert one.select("average", "support", "recall", "roc_auc").row(0) == ("binary", 2, 1, 1)


def test_inputs_computed_from_literals():
    result = LABELS.eval.group_metrics(
        pl.when(y_true=1).then(1).otherwise(0),
        score=(pl.col("y_pred") == 1) * 0.9,
        weight=pl.lit(2),
    )
    assert result.select("support", "recall", "roc_auc").row(0) == close_to((6, 2 / 3, 1 / 3))


def test_pandas_and_pyarrow():
    assert answers(LOG.to_pandas()) == answers(LOG.to_arrow()) == ANSWERS


def test_nan_in_pandas_is_missing():
    log = pd.DataFrame(
        {"y_true": pd.Categorical(["a", "b", None, "b"]), "y_score": [0.9, 0.2, 0.5, nan]},
        index=[7, 3, 3, 1],
    )
    result = pe.group_metrics(log, positive="a").select("n", "n_missing", "roc_auc")
    assert result.row(0) == close_to((2, 2, 1))
