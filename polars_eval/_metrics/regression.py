"""The regression family: formulas over the rows' actual and predicted numbers."""

from functools import partial
from math import inf, isfinite
from numbers import Real

import polars as pl

from polars_eval._errors import EvalError, as_number, check_share
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column
from polars_eval._metrics.kinds.regression import RegressionMetric
from polars_eval._metrics.kinds.row_mean import RowMetric
from polars_eval._plans import ratio
from polars_eval._tables.row_sums import Rows

_ROUNDING = 1e-14


def _any_numbers(truth: Column, pred: Column) -> list[Check]:
    return []


def _above(name: str, column: Column, least: int, *, or_equal: bool = False) -> Check:
    outside = column.expr < least if or_equal else column.expr <= least
    problem = f"The {column} is {'negative' if or_equal else f'{least} or less'}"
    fix = f'But {name} is not defined there. Filter those rows out, or use a metric like "mae".'
    if column.argument == "pred":
        fix = (
            f"But {name} is not defined there. If the model predicts a logarithm, pass "
            f"pred={column.code}.exp(); else bound it, as with "
            f"{column.code}.clip({0 if least else '1e-6'})."
        )
    return Check(outside, "sum", 0, problem, fix)


def _tweedie_domain(name: str, power: float, truth: Column, pred: Column) -> list[Check]:
    of_truth = [_above(name, truth, 0, or_equal=power < 2)] if power >= 1 else []
    return [*of_truth, _above(name, pred, 0)] if power else []


def _tweedie_loss(power: float, truth: pl.Expr, pred: pl.Expr) -> pl.Expr:
    if power == 0:
        return (pred - truth) ** 2
    if power == 1:
        half = pl.when(truth > 0).then(truth * (truth / pred).log()).otherwise(0.0) + (pred - truth)
    elif power == 2:
        half = (pred / truth).log() + (truth / pred - 1)
    else:
        a, b = 1 - power, 2 - power
        half = truth.clip(0) ** b / (a * b) - truth * pred**a / a + pred**b / b
    return 2 * half.clip(0)  # rounding can take a perfect prediction below 0


def _deviance(name: str, power: float, **about: str) -> RowMetric:
    return RowMetric(
        name,
        partial(_tweedie_loss, power),
        domain=partial(_tweedie_domain, name, power),
        range=(0, inf),
        **about,  # type: ignore[arg-type]
    )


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
    family="maximum",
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
rmsle = RegressionMetric(
    "rmsle",
    lambda r: r.mean((r.pred.log1p() - r.truth.log1p()) ** 2).sqrt(),
    domain=lambda truth, pred: [_above("rmsle", column, -1) for column in (truth, pred)],
    higher_is_better=False,
    title="RMSLE",
    range=(0, inf),
    doc="Root mean squared error of the logarithms.",
    definition="√(mean of (ln(1 + pred) − ln(1 + truth))²)",
)
wape = RegressionMetric(
    "wape",
    lambda r: ratio(r.sum(r.error.abs()), r.sum(r.truth.abs())),
    higher_is_better=False,
    title="WAPE",
    range=(0, inf),
    doc="Total error relative to the total truth, as a fraction.",
    definition="Σ abs(pred − truth) / Σ abs(truth)",
    undefined="every truth is 0",
)
poisson_deviance = _deviance(
    "poisson_deviance",
    1,
    doc="Mean deviance for counts.",
    definition="mean of 2 (truth ln(truth / pred) − truth + pred)",
)
gamma_deviance = _deviance(
    "gamma_deviance",
    2,
    doc="Mean deviance for positive amounts, which judges relative errors.",
    definition="mean of 2 (ln(pred / truth) + truth / pred − 1)",
)


def tweedie_deviance(power: float) -> RowMetric:
    """Mean deviance of a Tweedie distribution, named like `tweedie_deviance_1.5`.

    A power of 0 gives `mse`, 1 `poisson_deviance` and 2 `gamma_deviance`. Between 1 and 2 it suits
    amounts that are often exactly 0, such as insurance claims.
    """
    if not isinstance(power, Real) or not isfinite(as_number(power)) or 0 < float(power) < 1:
        raise EvalError(
            f"tweedie_deviance takes a power of at least 1 or at most 0, as in "
            f"tweedie_deviance(1.5), not {power!r}."
        )
    return _deviance(
        f"tweedie_deviance_{float(power):g}",
        float(power),
        doc="Mean deviance for a variance that grows as the mean to a power p.",
        definition="mean of 2 (truth^(2−p) / ((1−p)(2−p)) − truth pred^(1−p) / (1−p) + "
        "pred^(2−p) / (2−p))",
    )


def pinball(quantile: float) -> RowMetric:
    """The loss of a predicted quantile, named like `pinball_0.9`. At 0.5 it is half of `mae`."""
    check_share("quantile", quantile, example=0.9)
    q = float(quantile)
    return RowMetric(
        f"pinball_{q:g}",
        lambda truth, pred: q * (truth - pred).clip(0) + (1 - q) * (pred - truth).clip(0),
        domain=_any_numbers,
        range=(0, inf),
        doc="Mean loss of a predicted quantile q.",
        definition="mean of q (truth − pred) where the truth is higher, else (1 − q)(pred − truth)",
    )
