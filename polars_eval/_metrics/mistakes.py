"""Metrics for which it matters which class was mistaken for which: weighted kappa and costs."""

from collections.abc import Mapping, Sequence
from functools import partial
from math import inf, isfinite
from numbers import Real
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._inputs.arguments import Price
from polars_eval._inputs.columns import IntoColumn
from polars_eval._metrics.kinds.mistakes import MistakeMetric, RowCost
from polars_eval._plans import ratio
from polars_eval._tables.counts import Mistakes

Amounts: TypeAlias = Mapping[tuple[Any, Any], float | IntoColumn]


def _mean(p: Mistakes, values: pl.Expr) -> pl.Expr:
    return ratio((p.weight * values).sum(), p.weight.sum())


def _kappa_linear(p: Mistakes) -> pl.Expr:
    # By chance, a step of the scale is crossed when one of the two is below it and the other not.
    places, share = p.truth.append(p.pred), p.weight / p.weight.sum()
    truth_below = share.append(share * 0).sort_by(places).cum_sum()
    pred_below = (share * 0).append(share).sort_by(places).cum_sum()
    crossing = truth_below * (1 - pred_below) + pred_below * (1 - truth_below)
    chance = (crossing * places.sort().diff().shift(-1)).sum()
    return 1 - ratio(_mean(p, (p.truth - p.pred).abs()), chance)


def _kappa_quadratic(p: Mistakes) -> pl.Expr:
    truth, pred = p.truth - p.truth.first(), p.pred - p.truth.first()
    chance = _mean(p, truth**2 + pred**2) - 2 * _mean(p, truth) * _mean(p, pred)
    return 1 - ratio(_mean(p, (truth - pred) ** 2), chance)


kappa_linear = MistakeMetric(
    "kappa_linear",
    _kappa_linear,
    ordered=True,
    range=(-1, 1),
    doc="Kappa for ordered classes, where a miss costs its distance.",
    definition="1 − mean distance / mean distance by chance",
    undefined="truth and prediction are one and the same class",
)
kappa_quadratic = MistakeMetric(
    "kappa_quadratic",
    _kappa_quadratic,
    ordered=True,
    range=(-1, 1),
    doc="Kappa for ordered classes, where a miss costs its squared distance.",
    definition="1 − mean squared distance / the same by chance",
    undefined="truth and prediction are one and the same class",
)


def cost(amounts: Amounts, *, name: str = "cost") -> MistakeMetric:
    """Mean cost per row, from `{(truth, pred): amount}`.

    An amount is a number, a column or an expression. A pair that is not listed costs 0, and a
    negative amount is a benefit. A row needs only the amounts that its truth can incur.

    Examples:
        >>> losses = cost({("fraud", "ok"): "amount", ("ok", "fraud"): 5})
    """
    about = {"doc": "Mean cost per row.", "definition": "total_cost / n"}
    return _priced(name, amounts, is_row_mean=True, **about)


def total_cost(amounts: Amounts, *, name: str = "total_cost") -> MistakeMetric:
    """The cost of all rows, from `{(truth, pred): amount}`, as for `cost`."""
    definition = "sum of the amount for each row's (truth, pred)"
    return _priced(
        name, amounts, is_row_mean=False, doc="The cost of all rows.", definition=definition
    )


def _priced(name: str, amounts: Amounts, *, is_row_mean: bool, **about: Any) -> MistakeMetric:
    if not isinstance(amounts, Mapping) or not amounts:
        raise EvalError('Costs are a mapping like {("fraud", "ok"): 50, ("ok", "fraud"): 1}.')
    prices = [_price(pair, amount) for pair, amount in amounts.items()]
    fixed = [price for price in prices if isinstance(price.amount, float)]
    formula = partial(_of_fixed, fixed, is_row_mean)
    about |= {
        "labels": [label for pair in amounts for label in pair],
        "higher_is_better": False,
        "is_row_mean": is_row_mean,
        "range": (-inf, inf),
    }
    if len(fixed) == len(prices):  # then the cells are enough
        return MistakeMetric(name, formula, **about)
    return RowCost(name, formula, prices=prices, **about)


def _price(pair: object, amount: object) -> Price:
    if isinstance(pair, tuple) and len(pair) == 2:
        if isinstance(amount, str | pl.Expr):
            return Price(pair[0], pair[1], amount)
        if isinstance(amount, Real) and isfinite(as_number(amount)):
            return Price(pair[0], pair[1], float(amount))
    raise EvalError(
        f"The cost {pair!r}: {amount!r} must be (truth, pred): a finite number, a column's name or "
        "an expression."
    )


def _of_fixed(prices: Sequence[Price], per_row: bool, p: Mistakes) -> pl.Expr:
    owed = (p.matches(x.truth, x.pred) * pl.lit(x.amount, pl.Float64) for x in prices)
    total = (p.weight * pl.sum_horizontal(0.0, *owed)).sum()
    return ratio(total, p.weight.sum()) if per_row else total
