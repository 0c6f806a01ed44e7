"""The textbook intervals that are asked for by name."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from scipy.optimize.elementwise import find_root
from scipy.special import betaincinv, ndtr

from polars_eval._arrays import Array
from polars_eval._metrics.kinds.ranking import PLACEMENT_MOMENTS
from polars_eval._results import COUNTS
from polars_eval._statistics.basics import SHARE
from polars_eval._statistics.design import Spread
from polars_eval._statistics.estimate import Estimate
from polars_eval._statistics.families import normal, proportion

# How many misranked rows it takes for DeLong's variance to count as much as Newcombe's, where it is
# the smaller of the two. It is part of the definition of "delong_newcombe".
_MISRANKED_FOR_TRUST = 2


def named_proportion(method: str, value: Array, trials: Array) -> Estimate:
    found = replace(proportion(value, trials), method=method, tail_rule=None)
    if method == "wald":
        return normal(value, found.variance.clip(0), np.full(len(value), np.inf), method).within(
            SHARE
        )

    def clopper_pearson(z: Array, at: Array) -> Array:
        counts = (np.array([value, 1 - value]) * trials).round()[:, at]
        lower, from_top = np.where(counts == 0, 0, betaincinv(counts, counts[::-1] + 1, ndtr(-z)))
        return np.array([lower, 1 - from_top])

    return found if method == "wilson" else replace(found, rule=clopper_pearson)


def named_auc(method: str, auc: Array, variance: Array, sizes: Array) -> Estimate:
    """`sizes` has a line for the negatives and one for the positives."""
    variance = np.where(sizes.min(axis=0).round() > 1, variance, np.nan)
    found = normal(auc, variance, np.full(len(auc), np.inf), method).within(SHARE)
    found = replace(found, size=sizes.min(axis=0))
    return (
        found
        if method == "delong"
        else replace(found, rule=partial(_newcombe, auc, variance, sizes))
    )


def placement_spread(moments: pl.DataFrame, counts: pl.DataFrame) -> tuple[Spread, Array]:
    """From the `PLACEMENT_MOMENTS`: the AUC's spread, and the sizes of both classes."""
    tp, fp, fn, tn = counts.select(COUNTS).to_numpy().T
    sizes = np.array([fp + tn, tp + fn])
    seconds, fourths = (
        moments.select(m.name for m in PLACEMENT_MOMENTS).to_numpy().T.reshape(2, 2, -1)
    )
    seconds = np.where(seconds > 1e-14, seconds, 0)  # less than that is rounding
    squares = np.where(sizes > 1, seconds / (sizes - 1), np.nan).sum(axis=0)
    fourths = (fourths / sizes / (sizes - 1) ** 2).sum(axis=0)
    return Spread.of_sums(squares, fourths, sizes.sum(axis=0), sizes.sum(axis=0)), sizes


def _newcombe(auc: Array, variance: Array, sizes: Array, z: Array, at: Array) -> Array:
    """Each AUC that the estimate lies within so many standard errors of.

    Newcombe's model says how the variance changes with the AUC, and the estimated `variance` sets
    its size. With few misranked rows that runs low, so there it only lowers the size in part.
    """
    auc, (negatives, positives) = auc[at].clip(0, 1), sizes[:, at]
    observed = variance[at] / (auc * (1 - auc) * _factor(auc, positives, negatives)).clip(1e-300)
    misranked = np.minimum(positives, negatives) * np.minimum(auc, 1 - auc)
    trust = np.where(observed > 1, 1, misranked / (misranked + _MISRANKED_FOR_TRUST))
    squared = z**2 * (1 + trust * (observed - 1))
    sides = np.array([auc, 1 - auc])
    given = (sides, positives, negatives, squared)
    lower, from_top = find_root(_excess, (0.0, sides), args=given).x  # type: ignore[arg-type]
    return np.array([lower, 1 - from_top])


def _factor(auc: Array, positives: Array, negatives: Array) -> Array:
    """Newcombe's variance of an AUC, over auc × (1 − auc)."""
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return np.asarray((1 + ((positives + negatives) / 2 - 1) * shape) / (positives * negatives))


def _excess(end: Array, auc: Array, positives: Array, negatives: Array, squared: Array) -> Array:
    # Divided by √(1 - end), which removes the false root that an AUC of 1 has at 1. In standard
    # errors and not in variances, it is nearly a line, and takes a third of the steps to solve.
    distance = (auc - end) / np.sqrt(np.maximum(1 - end, 1e-300))
    return np.asarray(distance - np.sqrt(squared * end * _factor(end, positives, negatives)))
