"""The regression family: formulas over the rows' actual and predicted numbers."""

from math import inf

import polars as pl

from polars_eval._kinds.regression import RegressionMetric
from polars_eval._plans import ratio
from polars_eval._tables.row_sums import Rows


def _median_absolute_error(r: Rows) -> pl.Expr:
    size = r.error.abs()
    if r.weight is None:
        return size.median()
    ordered = size.sort()
    below = r.weight.sort_by(size).cum_sum()
    half = below.last() / 2
    return (ordered.filter(below >= half).first() + ordered.filter(below > half).first()) / 2


mse = RegressionMetric(
    "mse",
    lambda r: r.mean(r.error**2),
    higher_is_better=False,
    is_row_mean=True,
    title="MSE",
    range=(0, inf),
    doc="Mean squared error.",
    definition="mean of (pred − truth)²",
)
rmse = RegressionMetric(
    "rmse",
    lambda r: mse.formula(r).sqrt(),
    higher_is_better=False,
    title="RMSE",
    range=(0, inf),
    doc="Root mean squared error.",
    definition="√mse",
)
mae = RegressionMetric(
    "mae",
    lambda r: r.mean(r.error.abs()),
    higher_is_better=False,
    is_row_mean=True,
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
mape = RegressionMetric(
    "mape",
    lambda r: r.mean(pl.when(r.error == 0).then(0.0).otherwise((r.error / r.truth).abs())),
    higher_is_better=False,
    is_row_mean=True,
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
mean_error = RegressionMetric(
    "mean_error",
    lambda r: r.mean(r.error),
    higher_is_better=None,
    is_row_mean=True,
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
