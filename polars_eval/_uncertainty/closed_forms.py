"""Intervals that need no resampling: for a proportion, and for the AUC of two classes."""

from typing import Any

import polars as pl

from polars_eval._inputs.averages import ONE_CLASS, Average
from polars_eval._kinds.metric import Metric
from polars_eval._kinds.ranking import RankingMetric
from polars_eval._metrics.ranking import roc_auc
from polars_eval._plans import ratio
from polars_eval._statistics import normal_quantile, wilson
from polars_eval._tables.sweep import Sweep

FOR_PROPORTIONS = ("wilson", "wald", "clopper_pearson")
FOR_AUC = ("delong_newcombe", "delong")

# How many misranked rows it takes for DeLong's variance to count as much as Newcombe's, where it is
# the smaller of the two. Chosen by simulation.
_MISRANKED_FOR_TRUST = 2

_ESTIMATE, _SIZE = pl.col("estimate"), pl.col("size")


def closed_forms(metric: Metric, average: Average) -> tuple[str, ...]:
    """The methods that fit a metric under a settled average, the default one first."""
    if metric is roc_auc and average in ONE_CLASS:
        return FOR_AUC
    return () if metric.denominator(average) is None else FOR_PROPORTIONS


def proportion_bounds(table: pl.DataFrame, method: str, level: float) -> pl.DataFrame:
    """`lower` and `upper` from `estimate` and `size`, the effective number of trials."""
    if method == "wilson":
        lower, upper = wilson(_ESTIMATE, _SIZE, level)
        return table.select(lower=lower, upper=upper)
    if method == "wald":
        return _normal_bounds(table, binomial_variance(_ESTIMATE, _SIZE), level)
    from scipy.special import betaincinv

    hits, misses = table.select(hits=_ESTIMATE * _SIZE, misses=(1 - _ESTIMATE) * _SIZE)
    hits, misses = hits.round(), misses.round()

    def lower_end(successes: pl.Series, failures: pl.Series) -> pl.Series:
        end = betaincinv(successes.to_numpy(), failures.to_numpy() + 1, (1 - level) / 2)
        return pl.Series(end, nan_to_null=True).set((successes == 0).fill_null(False), 0)

    return pl.DataFrame({"lower": lower_end(hits, misses), "upper": 1 - lower_end(misses, hits)})


def binomial_variance(proportion: pl.Expr, size: pl.Expr) -> pl.Expr:
    return ratio((proportion * (1 - proportion)).clip(0), size)


def _normal_bounds(table: pl.DataFrame, variance: pl.Expr, level: float) -> pl.DataFrame:
    margin = normal_quantile(level) * variance.sqrt()
    return table.select(
        lower=(_ESTIMATE - margin).clip(0, 1), upper=(_ESTIMATE + margin).clip(0, 1)
    )


def _spread(mean_square: pl.Expr, s: Sweep) -> pl.Expr:
    spread = mean_square - roc_auc.formula(s) ** 2
    return spread * (spread > 1e-14)  # less than that is rounding


def _positive_spread(s: Sweep) -> pl.Expr:
    outranked = 1 - ratio(s.fp + s.fp_above, 2 * s.negatives)
    return _spread(ratio((s.weight * outranked**2).sum(), s.positives), s)


def _negative_spread(s: Sweep) -> pl.Expr:
    # The square of a negative's placement counts the pairs of positives that both outrank it. So
    # the sum can run over the lower positive of each pair, where the sweep has its entries.
    below, tied = s.negatives - s.fp, s.fp - s.fp_above
    pairs = 2 * s.tp_above * (below + tied / 2) + (s.tp - s.tp_above) * (below + tied / 4)
    return _spread(ratio((s.weight * pairs).sum(), s.positives**2 * s.negatives), s)


# A row's placement is the share of the other class that it is ranked rightly against. These are
# its variances within each class, declared as metrics so that they share the AUC's sort.
PLACEMENT_SPREADS = (
    RankingMetric("spread of positives", _positive_spread),
    RankingMetric("spread of negatives", _negative_spread),
)


def delong_variance() -> pl.Expr:
    """From the placement spreads and the row counts `positives` and `negatives`."""
    among_positives, among_negatives = (pl.col(spread.name) for spread in PLACEMENT_SPREADS)
    return ratio(among_positives, (pl.col("positives") - 1).round()) + ratio(
        among_negatives, (pl.col("negatives") - 1).round()
    )


def auc_bounds(table: pl.DataFrame, method: str, level: float) -> pl.DataFrame:
    """`lower` and `upper` from `estimate` and what `delong_variance` reads.

    "delong_newcombe" holds each AUC that the estimate lies within z standard errors of. Newcombe's
    model says how the variance changes with the AUC, and DeLong's estimate sets its size. With few
    misranked rows that estimate runs low, so there it only lowers the size in part.
    """
    if method == "delong":
        return _normal_bounds(table, delong_variance(), level)
    positives, negatives = pl.col("positives"), pl.col("negatives")
    modelled = _ESTIMATE * (1 - _ESTIMATE) * _newcombe_factor(_ESTIMATE, positives, negatives)
    observed = delong_variance() / modelled.clip(1e-300)
    misranked = pl.min_horizontal(positives, negatives) * (0.5 - (_ESTIMATE - 0.5).abs())
    trust = pl.when(observed > 1).then(1).otherwise(misranked / (misranked + _MISRANKED_FOR_TRUST))
    reach = normal_quantile(level) ** 2 * (1 + trust * (observed - 1))
    auc, *rest = table.select(_ESTIMATE.clip(0, 1), positives, negatives, reach=reach).to_numpy().T
    ends = {"lower": _lowest_auc(auc, *rest), "upper": 1 - _lowest_auc(1 - auc, *rest)}
    return pl.DataFrame(ends, nan_to_null=True)


def _newcombe_factor(auc: Any, positives: Any, negatives: Any) -> Any:
    """Newcombe's variance of an AUC, over auc × (1 − auc). For expressions and arrays alike."""
    shape = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return (1 + ((positives + negatives) / 2 - 1) * shape) / (positives * negatives)


def _lowest_auc(*arrays: Any) -> Any:
    import numpy as np
    from scipy.optimize.elementwise import find_root

    def excess(end: Any, auc: Any, positives: Any, negatives: Any, reach: Any) -> Any:
        # Divided by 1 - end, which removes the false root that an AUC of 1 has at 1.
        distance = (auc - end) ** 2 / np.maximum(1 - end, 1e-300)
        return distance - reach * end * _newcombe_factor(end, positives, negatives)

    with np.errstate(all="ignore"):  # an undefined AUC is NaN throughout
        return find_root(excess, (0.0, arrays[0]), args=arrays).x
