"""The textbook intervals of a proportion and of the AUC of two classes."""

import numpy as np
import polars as pl
from scipy.optimize.elementwise import find_root
from scipy.special import betaincinv

from polars_eval._arrays import Array
from polars_eval._kinds.metric import Metric
from polars_eval._tables.counts import COUNT_COLUMNS
from polars_eval._uncertainty.closed_forms import FOR_AUC, PLACEMENT_SPREADS, delong_variance
from polars_eval._uncertainty.ends import reach, wilson_ends
from polars_eval._uncertainty.sizes import Sizes

# How many misranked rows it takes for DeLong's variance to count as much as Newcombe's, where it is
# the smaller of the two. Chosen by simulation.
_MISRANKED_FOR_TRUST = 2


def closed_ends(
    metric: Metric, method: str, values: pl.DataFrame, sizes: Sizes, tails: Array
) -> Array:
    """For a table of metrics, which for the AUC has the `PLACEMENT_SPREADS`."""
    estimate, z, c = values[metric.name].to_numpy(), reach(tails), COUNT_COLUMNS
    if method in FOR_AUC:
        positives, negatives = sizes.effective(c.tp + c.fn), sizes.effective(c.fp + c.tn)
        spreads = values.select(spread.name for spread in PLACEMENT_SPREADS)
        spreads = spreads.with_columns(positives=positives, negatives=negatives)
        variance = spreads.select(delong_variance()).to_series().to_numpy()
        if method == "delong":
            return _normal_ends(estimate, variance, z)
        return newcombe_ends(estimate, variance, positives, negatives, z)
    denominator = metric.denominator(sizes.average)
    assert denominator is not None
    trials = sizes.effective(denominator)
    if method == "wilson":
        return wilson_ends(estimate, trials, z)
    if method == "wald":
        return _normal_ends(estimate, (estimate * (1 - estimate)).clip(0) / trials, z)
    hits, misses = (estimate * trials).round(), ((1 - estimate) * trials).round()
    lower, from_top = (
        np.where(own == 0, 0, betaincinv(own, others + 1, tails[:, None]))
        for own, others in ((hits, misses), (misses, hits))
    )
    return np.array([lower, 1 - from_top])


def _normal_ends(estimate: Array, variance: Array, z: Array) -> Array:
    margin = z * np.sqrt(variance)
    return np.array([estimate - margin, estimate + margin]).clip(0, 1)


def newcombe_ends(
    auc: Array, variance: Array, positives: Array, negatives: Array, reaches: Array
) -> Array:
    """Each AUC that the estimate lies within so many standard errors of.

    Newcombe's model says how the variance changes with the AUC, and the estimated `variance` sets
    its size. With few misranked rows that runs low, so there it only lowers the size in part.
    """
    auc = auc.clip(0, 1)
    observed = variance / (auc * (1 - auc) * _factor(auc, positives, negatives)).clip(1e-300)
    misranked = np.minimum(positives, negatives) * np.minimum(auc, 1 - auc)
    trust = np.where(observed > 1, 1, misranked / (misranked + _MISRANKED_FOR_TRUST))
    squared = reaches**2 * (1 + trust * (observed - 1))
    sides = np.array([auc, 1 - auc])[:, None]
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
