"""residuals against NumPy, bin by bin."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.charts.drawing import MARKUP, drawn, in_proportion
from tests.routes import close_to


def forecasts(rows=400):
    """The predictions tie, and run high where they are high."""
    rng = np.random.default_rng(0)
    pred = rng.normal(size=rows).round(1)
    return pl.DataFrame(
        {
            "y_true": 0.7 * pred + rng.normal(size=rows),
            "y_pred": pred,
            "x": rng.integers(1000, size=rows),
            "w": rng.exponential(size=rows),
            "g": pl.Series(np.arange(rows) % 2).replace(1, None),
            "user": rng.integers(40, size=rows),
        }
    )


@pytest.mark.parametrize("along", [None, "x"])
@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"cluster": "user"}], ids=str)
def test_each_bin_is_that_of_its_rows(along, options):
    log, axis = forecasts(), pl.col(along or "y_pred")
    found = pe.residuals(log, along=along, by="g", bins=4, level=0.9, **options)
    assert (len(found), found["n"].sum()) == (8, len(log))
    for index, row in enumerate(found.iter_rows(named=True)):
        group = log.filter(pl.col("g").eq_missing(row["g"]))
        group = group if "weight" in options else group.with_columns(w=1.0)
        below = group.filter(axis < row["bin_lower"])["w"].sum() / group["w"].sum()
        assert index % 4 / 4 <= below < index % 4 / 4 + 0.07
        rows = group.filter(axis.is_between(row["bin_lower"], row["bin_upper"]))
        truth, pred, w = rows.select("y_true", "y_pred", "w").to_numpy().T
        interval = pe.intervals(rows, metrics="mean_error", level=0.9, **options)
        expected = [
            len(rows),
            *(np.average(values, weights=w) for values in (pred, truth, pred - truth)),
            *interval.select("lower", "upper").row(0),
            *np.quantile(pred - truth, [0.1, 0.9], weights=w, method="inverted_cdf"),
        ]
        assert list(row.values())[3:] == close_to([*expected, 0])


def test_row_order_counts_and_models():
    log = forecasts().with_columns(c=pl.col("x") % 3, other=pl.col("y_pred") * 0.7)
    repeated = log[np.repeat(np.arange(len(log)), log["c"])].reverse()
    found = pe.residuals(log, pred=["y_pred", "other"], count="c", bins=3)
    for model in ("y_pred", "other"):
        expected = pe.residuals(repeated, pred=model, bins=3)
        assert_frame_equal(found.filter(model=model).drop("model"), expected)


def test_dates_keep_their_dtype_and_nulls_get_a_bin():
    days = [date(2024, 1, 1), date(2024, 1, 2), date(2024, 1, 5), date(2024, 1, 9), None]
    log = pl.DataFrame({"y_true": 0, "y_pred": [1, 3, 5, 7, 9], "day": days})
    found = pe.residuals(log, along="day", bins=2)
    assert found.select("bin_lower", "bin_upper", "n", "mean_error").rows() == [
        (*days[:2], 2, 2),
        (*days[2:4], 2, 6),
        (None, None, 1, 9),
    ]
    picture = drawn(found)
    assert "Not drawn" in picture.subtitle
    assert len(picture.marks("symbol")) == 2
    assert pe.residuals(log[4:], along="day")["n"].to_list() == [1]


def test_along_the_truth_warns():
    with pytest.warns(pe.EvalWarning, match="along= reads the truth"):
        pe.residuals(forecasts(), along="y_true", bins=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"along": pl.col("x").cast(str)}, "is text.*by='x' and bins=1"),
        ({"along": pl.col("x") * np.nan}, "along column 'x' holds NaN"),
        ({"along": "z"}, "no column 'z' for along="),
        ({"bins": 0}, "whole number"),
        ({"bins": 10**9}, "limit"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.residuals(forecasts(), **arguments)


def test_the_chart_draws_the_mean_error_at_the_mean_prediction():
    found = pe.residuals(forecasts(), bins=5)
    picture = drawn(found)
    [line] = picture.lines
    assert in_proportion(line[:, 0], found["mean_pred"])
    assert in_proportion(line[:, 1], found["mean_error"])
    assert len(picture.marks("area")) == 1
    other = drawn(pe.residuals(forecasts(), along="x", bins=5), along=MARKUP)
    assert any(text.replace("\u2060", "") == MARKUP for text in other.texts("axis-title"))
