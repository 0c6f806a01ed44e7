"""table, on results whose text can be read off."""

import polars as pl
import pytest

import polars_eval as pe

RESULT = pl.DataFrame(
    [
        ("b", "binary", "f1", 0.8123, 0.79, 0.8331),
        ("b", "binary", "mae", 1234.56, 1100.2, 1390.7),
        ("a", "binary", "f1", -0.0001, None, None),
        ("a", "binary", "mae", None, None, None),
        ("c", "binary", "mae", 12.0, 12.0, None),
    ],
    ["model", "average", "metric", "estimate", "lower", "upper"],
    orient="row",
)
LOG = pl.read_csv(pe.__path__[0] + "/../examples/data/breast_cancer_cv.csv")


def test_the_digits_follow_the_width_and_the_order_stays():
    found = RESULT.lazy().eval.table()
    assert found.columns == ["model", "f1", "mae"]
    assert found.rows() == [
        ("b", "0.812 [0.790, 0.833]", "1235 [1100, 1391]"),
        ("a", "0.000", "–"),
        ("c", "–", "12 [12, –]"),
    ]
    assert pe.table(RESULT, digits=1).row(0) == ("b", "0.8 [0.8, 0.8]", "1234.6 [1100.2, 1390.7]")


def test_small_and_infinite_values_keep_their_meaning():
    values = {"estimate": [2.345e-6, float("inf")], "lower": None, "upper": None}
    result = pl.DataFrame({"metric": ["tiny", "mape"], **values})
    assert pe.table(result).rows() == [("0.00000234", "inf")]


def test_text_stays_text():
    names = ["007", "1e5", "<b>a|b</b>", "$x_1$ & 5%", "{0}"]
    for metric in ("^.*$", "*", "{x}"):
        result = RESULT.with_columns(model=pl.Series(names), metric=pl.lit(metric))
        found = pe.table(result.rename({"model": "^m$"}))
        assert found.schema == {"^m$": pl.String, metric: pl.String}
        assert found.to_series().to_list() == names


def test_an_average_over_classes_is_named():
    found = pe.intervals(LOG, metrics="recall", average=["micro", "none"]).eval.table()
    assert found.columns == ["model", "average", "label", "recall"]
    assert found["average", "label"].rows()[:3] == [("micro", None), ("none", "0"), ("none", "1")]


def test_folds_and_leaderboards():
    folds = pe.cv_metrics(LOG, metrics="f1")
    cell = "{:.2f} [{:.2f}, {:.2f}]".format(*folds["mean", "lower", "upper"].row(0))
    assert pe.table(folds, 2)["f1"][0] == cell
    boards = [pe.leaderboard(LOG, metric=metric) for metric in ("log_loss", "f1")]
    assert pe.table(boards[0])["rank"].to_list() == ["1 [1, 1]", "2 [2, 2]"]
    both = pe.table(pl.concat(boards))
    assert both.columns == ["model", "log_loss rank", "log_loss", "f1 rank", "f1"]
    assert pe.table(boards[0].clear()).is_empty()


@pytest.mark.parametrize(
    ("result", "digits", "message"),
    [
        (LOG, None, "takes a result of intervals"),
        (pe.check(LOG, at_least={"f1": 0.5}), None, "takes a result of intervals"),
        (RESULT.drop("model"), None, "share a cell"),
        (RESULT.rename({"model": "f1"}), None, "name of a metric's column"),
        (RESULT, -1, "whole number"),
        (RESULT, 10**9, "limit"),
    ],
)
def test_refusals(result, digits, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.table(result, digits)
