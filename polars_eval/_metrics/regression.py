"""The regression family: formulas over the rows' actual and predicted numbers."""

from functools import partial
from math import inf, isfinite
from numbers import Real

import polars as pl

from polars_eval._errors import EvalError, as_number, check_fraction, check_share
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, IntoColumn, named
from polars_eval._metrics.kinds.regression import RegressionMetric
from polars_eval._metrics.kinds.row_mean import RowMetric, any_numbers
from polars_eval._plans import ratio
from polars_eval._tables.row_sums import Rows

_ROUNDING = 1e-14


# Most are errors: never below 0, and defined for all numbers.
_loss = partial(RowMetric, range=(0, inf), domain=any_numbers)
_error = partial(RegressionMetric, range=(0, inf))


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


def _deviance(name: str, power: float, doc: str, definition: str) -> RowMetric:
    loss, domain = partial(_tweedie_loss, power), partial(_tweedie_domain, name, power)
    return _loss(name, loss, domain=domain, doc=doc, definition=definition)


def _relative(error: pl.Expr, scale: pl.Expr) -> pl.Expr:
    return pl.when(error == 0).then(0.0).otherwise((error / scale).abs())


def _median_absolute_error(r: Rows) -> pl.Expr:
    size = r.error.abs()
    if r.weight is None:
        return size.median()
    # Summed from either end, equal weights meet exactly. Others may, but for their rounding.
    ordered, weight = size.sort(), r.weight.sort_by(size)
    balance = weight.cum_sum() / weight.cum_sum(reverse=True).shift(-1, fill_value=0)
    low, high = (ordered.filter(balance > 1 + side * _ROUNDING).first() for side in (-1, 1))
    return (low + high) / 2


mse = _loss(
    "mse",
    lambda truth, pred: (pred - truth) ** 2,
    title="MSE",
    doc="Mean squared error.",
    definition="mean of (pred − truth)²",
)
rmse = _error(
    "rmse",
    lambda r: r.mean(r.error**2).sqrt(),
    title="RMSE",
    doc="Root mean squared error.",
    definition="√mse",
)
mae = _loss(
    "mae",
    lambda truth, pred: (pred - truth).abs(),
    title="MAE",
    doc="Mean absolute error.",
    definition="mean of abs(pred − truth)",
)
r2 = RegressionMetric(
    "r2",
    lambda r: 1 - ratio(r.sum(r.error**2), r.spread_of_truth()),
    higher_is_better=True,
    title="R²",
    range=(-inf, 1),
    doc="Share of the truth's variance that the prediction explains.",
    definition="1 − mse / variance of the truth",
    undefined="the truth is constant",
)
mape = _loss(
    "mape",
    lambda truth, pred: _relative(pred - truth, truth),
    title="MAPE",
    doc="Mean absolute error relative to the truth, as a fraction.",
    definition="mean of abs((pred − truth) / truth); infinite if a truth of 0 is missed",
)
smape = _loss(
    "smape",
    lambda truth, pred: _relative(pred - truth, truth.abs() / 2 + pred.abs() / 2),
    title="sMAPE",
    range=(0, 2),
    doc="Symmetric MAPE, as a fraction.",
    definition="mean of 2 abs(pred − truth) / (abs(truth) + abs(pred)), with 0/0 as 0",
)
max_error = _error(
    "max_error",
    lambda r: r.max(r.error.abs()),
    family="maximum",
    doc="The largest error.",
    definition="max abs(pred − truth)",
)
mean_error = _loss(
    "mean_error",
    lambda truth, pred: pred - truth,
    higher_is_better=None,
    range=(-inf, inf),
    doc="Bias: above 0 when predictions run high.",
    definition="mean of (pred − truth)",
)
median_absolute_error = _error(
    "median_absolute_error",
    _median_absolute_error,
    holds_rows=True,
    doc="The typical error.",
    definition="median of abs(pred − truth)",
)
rmsle = _error(
    "rmsle",
    lambda r: r.mean((r.pred.log1p() - r.truth.log1p()) ** 2).sqrt(),
    domain=lambda truth, pred: [_above("rmsle", column, -1) for column in (truth, pred)],
    title="RMSLE",
    doc="Root mean squared error of the logarithms.",
    definition="√(mean of (ln(1 + pred) − ln(1 + truth))²)",
)
wape = _error(
    "wape",
    lambda r: ratio(r.sum(r.error.abs()), r.sum(r.truth.abs())),
    title="WAPE",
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
    return _loss(
        f"pinball_{q:g}",
        lambda truth, pred: q * (truth - pred).clip(0) + (1 - q) * (pred - truth).clip(0),
        doc="Mean loss of a predicted quantile q.",
        definition="mean of q (truth − pred) where the truth is higher, else (1 − q)(pred − truth)",
    )


def mase(scale: IntoColumn, *, name: str = "mase") -> RowMetric:
    """Mean absolute scaled error. `scale` is a column, such as the series' mean seasonal change.

    Take it from the history that the model was fitted on. A row whose scale is 0 counts as missing.
    """
    scale = named(scale) if isinstance(scale, str) else scale
    return _loss(
        name,
        lambda truth, pred, scale: (pred - truth).abs() / scale,
        columns={"scale": scale.replace(0, None) if isinstance(scale, pl.Expr) else scale},
        domain=lambda truth, pred, scale: [_above(name, scale, 0, or_equal=True)],
        title="MASE" * (name == "mase"),
        doc="Mean absolute error relative to a scale.",
        definition="mean of abs(pred − truth) / scale",
    )


def coverage(lower: IntoColumn, upper: IntoColumn, *, name: str = "coverage") -> RowMetric:
    """Share of the truths within a predicted interval, ends included. It needs no `pred`."""
    return _of_interval(
        name,
        lambda truth, lower, upper: truth.is_between(lower, upper),
        columns={"lower": lower, "upper": upper},
        is_bounded=False,
        higher_is_better=None,
        range=None,
        doc="Share of truths within a predicted interval.",
        definition="mean of lower ≤ truth ≤ upper",
    )


def interval_score(
    lower: IntoColumn, upper: IntoColumn, level: float, *, name: str = "interval_score"
) -> RowMetric:
    """Winkler's loss of a central interval that should cover `level`. It needs no `pred`."""
    check_fraction("level", level, example=0.8)
    fine = 2 / (1 - float(level))
    return _of_interval(
        name,
        lambda truth, low, up: up - low + fine * ((low - truth).clip(0) + (truth - up).clip(0)),
        columns={"lower": lower, "upper": upper},
        doc="Width of a predicted interval, plus a fine for misses.",
        definition="mean of upper − lower + 2 / (1 − level) × the truth's distance outside",
    )


def _in_order(truth: Column, lower: Column, upper: Column) -> list[Check]:
    """Fitted quantiles cross now and then, but only swapped ones do so in most rows."""
    problem = f"The {lower} is above the {upper} on balance"
    return [Check((lower.expr - upper.expr).sign(), "sum", 0, problem, "Swap the two.")]


_of_interval = partial(_loss, needs_pred=False, domain=_in_order)
