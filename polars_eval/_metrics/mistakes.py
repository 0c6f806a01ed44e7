"""Metrics for which it matters which class was mistaken for which: weighted kappa and costs."""

from collections.abc import Callable, Mapping
from math import inf, isfinite
from numbers import Real
from typing import Any

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._kinds.mistakes import MistakeMetric
from polars_eval._plans import ratio
from polars_eval._tables.counts import Mistakes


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


def cost(amounts: Mapping[tuple[Any, Any], float], *, name: str = "cost") -> MistakeMetric:
    """Mean cost per row, from `{(truth, pred): amount}`.

    A pair that is not listed costs 0, and a negative amount is a benefit.
    """
    total = _total(amounts)
    return MistakeMetric(
        name,
        lambda p: ratio(total(p), p.weight.sum()),
        labels=[label for pair in amounts for label in pair],
        higher_is_better=False,
        is_row_mean=True,
        range=(-inf, inf),
        doc="Mean cost per row.",
        definition="total_cost / n",
    )


def total_cost(
    amounts: Mapping[tuple[Any, Any], float], *, name: str = "total_cost"
) -> MistakeMetric:
    """The cost of all rows, from `{(truth, pred): amount}`, as for `cost`."""
    return MistakeMetric(
        name,
        _total(amounts),
        labels=[label for pair in amounts for label in pair],
        higher_is_better=False,
        range=(-inf, inf),
        doc="The cost of all rows.",
        definition="sum of the amount for each row's (truth, pred)",
    )


def _total(amounts: Mapping[tuple[Any, Any], float]) -> Callable[[Mistakes], pl.Expr]:
    if not isinstance(amounts, Mapping) or not amounts:
        raise EvalError('Costs are a mapping like {("fraud", "ok"): 50, ("ok", "fraud"): 1}.')
    for pair, amount in amounts.items():
        is_pair = isinstance(pair, tuple) and len(pair) == 2
        if not is_pair or not isinstance(amount, Real) or not isfinite(as_number(amount)):
            raise EvalError(
                f"The cost {pair!r}: {amount!r} must be (truth, pred): a finite number."
            )
    entries = [
        (truth, pred, pl.lit(amount, pl.Float64)) for (truth, pred), amount in amounts.items()
    ]
    return lambda p: (
        p.weight
        * pl.sum_horizontal(p.matches(truth, pred) * amount for truth, pred, amount in entries)
    ).sum()
