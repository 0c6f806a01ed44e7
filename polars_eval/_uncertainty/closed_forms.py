"""Which metrics have a textbook interval, and the variances that those rest on."""

import polars as pl

from polars_eval._inputs.averages import ONE_CLASS, Average
from polars_eval._kinds.metric import Metric
from polars_eval._kinds.ranking import RankingMetric
from polars_eval._metrics.ranking import roc_auc
from polars_eval._plans import ratio
from polars_eval._tables.sweep import Sweep

FOR_PROPORTIONS = ("wilson", "wald", "clopper_pearson")
FOR_AUC = ("delong_newcombe", "delong")


def closed_forms(metric: Metric, average: Average) -> tuple[str, ...]:
    """The methods that fit a metric under a settled average, the default one first."""
    if metric is roc_auc and average in ONE_CLASS:
        return FOR_AUC
    return () if metric.denominator(average) is None else FOR_PROPORTIONS


def binomial_variance(proportion: pl.Expr, size: pl.Expr) -> pl.Expr:
    return ratio((proportion * (1 - proportion)).clip(0), size)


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
