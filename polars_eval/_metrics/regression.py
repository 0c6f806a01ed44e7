"""The regression family: formulas over the rows' actual and predicted numbers."""

from math import inf

import polars as pl

from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column
from polars_eval._kinds.regression import RegressionMetric
from polars_eval._kinds.row_mean import RowMetric
from polars_eval._plans import ratio
from polars_eval._tables.row_sums import Rows


def _any_numbers(truth: Column, pred: Column) -> list[Check]:
    return []


_ROUNDING = 1e-14


def _median_absolute_error(r: Rows) -> pl.Expr:
    size = r.error.abs()
    if r.weight is None:
        return size.median()
    # Summed from either end, equal weights meet exactly. Others may, but for their rounding.
    ordered, weight = size.sort(), r.weight.sort_by(size)
    balance = weight.cum_sum() / weight.cum_sum(reverse=True).shift(-1, fill_value=0)
    low, high = (ordered.filter(balance > 1 + side * _ROUNDING).first() for side in (-1, 1))
    return (low + high) / 2


mse = RowMetric(
    "mse",
    lambda truth, pred: (pred - truth) ** 2,
    domain=_any_numbers,
    title="MSE",
    range=(0, inf),
    doc="Mean squared error.",
    definition="mean of (pred − truth)²",
)
rmse = RegressionMetric(
    "rmse",
    lambda r: r.mean(r.error**2).sqrt(),
    higher_is_better=False,
    title="RMSE",
    range=(0, inf),
    doc="Root mean squared error.",
    definition="√mse",
)
mae = RowMetric(
    "mae",
    lambda truth, pred: (pred - truth).abs(),
    domain=_any_numbers,
    title="MAE",
    range=(0, inf),
    doc="Mean absolute error.",
    definition="mean of abs(pred − truth)",
)
r2 = RegressionMetric(
    "r2",
    lambda r: 1 - ratio(r.sum(r.error**2), r.spread_of_truth()),
    title="R²",
    range=(-inf, 1),
    doc="Share of the truth's variance that the prediction explains.",
    definition="1 − mse / variance of the truth",
    undefined="the truth is constant",
)
mape = RowMetric(
    "mape",
    lambda truth, pred: pl.when(pred == truth).then(0.0).otherwise(((pred - truth) / truth).abs()),
    domain=_any_numbers,
    title="MAPE",
    range=(0, inf),
    doc="Mean absolute error relative to the truth, as a fraction.",
    definition="mean of abs((pred − truth) / truth); infinite if a truth of 0 is missed",
)
max_error = RegressionMetric(
    "max_error",
    lambda r: r.max(r.error.abs()),
    higher_is_better=False,
    range=(0, inf),
    doc="The largest error.",
    definition="max abs(pred − truth)",
)
mean_error = RowMetric(
    "mean_error",
    lambda truth, pred: pred - truth,
    domain=_any_numbers,
    higher_is_better=None,
    range=(-inf, inf),
    doc="Bias: above 0 when predictions run high.",
    definition="mean of (pred − truth)",
)
median_absolute_error = RegressionMetric(
    "median_absolute_error",
    _median_absolute_error,
    higher_is_better=False,
    range=(0, inf),
    holds_rows=True,
    doc="The typical error.",
    definition="median of abs(pred − truth)",
)
