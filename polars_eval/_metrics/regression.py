"""The regression family: formulas over the rows' actual and predicted numbers."""

import polars as pl

from polars_eval._metrics.metric import RegressionMetric
from polars_eval._plans import ratio
from polars_eval._tables.views import Rows


def _counted(r: Rows, values: pl.Expr) -> pl.Expr:
    return values if r.weight is None else pl.when(r.weight > 0).then(values)


def centre(r: Rows) -> pl.Expr:
    """The mean truth. Clipped, so that a constant truth has a spread of exactly 0."""
    truth = _counted(r, r.truth)
    return pl.min_horizontal(pl.max_horizontal(r.mean(r.truth), truth.min()), truth.max())


def _r2(r: Rows) -> pl.Expr:
    if r.centre is None:
        offset = r.truth - _counted(r, r.truth).min()
        spread = r.sum((offset - r.mean(offset)) ** 2)
    else:  # plain sums, which stream; the second corrects the rounding of the centre
        offset = r.truth - r.centre
        spread = r.sum(offset**2) - r.sum(offset) * r.mean(offset)
    return 1 - ratio(r.sum(r.error**2), spread)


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
    doc="Mean squared error.",
    definition="mean of (pred − truth)²",
)
rmse = RegressionMetric(
    "rmse",
    lambda r: mse.formula(r).sqrt(),
    higher_is_better=False,
    doc="Root mean squared error.",
    definition="√mse",
)
mae = RegressionMetric(
    "mae",
    lambda r: r.mean(r.error.abs()),
    higher_is_better=False,
    is_row_mean=True,
    doc="Mean absolute error.",
    definition="mean of abs(pred − truth)",
)
r2 = RegressionMetric(
    "r2",
    _r2,
    doc="Share of the truth's variance that the prediction explains.",
    definition="1 − mse / variance of the truth",
    undefined="the truth is constant",
)
mape = RegressionMetric(
    "mape",
    lambda r: r.mean(pl.when(r.error == 0).then(0.0).otherwise((r.error / r.truth).abs())),
    higher_is_better=False,
    is_row_mean=True,
    doc="Mean absolute error relative to the truth, as a fraction.",
    definition="mean of abs((pred − truth) / truth); infinite if a truth of 0 is missed",
)
max_error = RegressionMetric(
    "max_error",
    lambda r: _counted(r, r.error.abs()).max(),
    higher_is_better=False,
    doc="The largest error.",
    definition="max abs(pred − truth)",
)
mean_error = RegressionMetric(
    "mean_error",
    lambda r: r.mean(r.error),
    higher_is_better=None,
    is_row_mean=True,
    doc="Bias: above 0 when predictions run high.",
    definition="mean of (pred − truth)",
)
median_absolute_error = RegressionMetric(
    "median_absolute_error",
    _median_absolute_error,
    higher_is_better=False,
    doc="The typical error.",
    definition="median of abs(pred − truth)",
)
