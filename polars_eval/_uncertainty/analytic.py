"""The default intervals that come from the rows in one pass or one sort, without resampling."""

from collections.abc import Sequence

import numpy as np

from polars_eval._arrays import Array
from polars_eval._inputs.averages import ONE_CLASS, Average
from polars_eval._kinds.metric import SHARE, Metric
from polars_eval._metrics.ranking import average_precision, gini, ks
from polars_eval._resampling.design import Design
from polars_eval._resampling.influence import (
    Influences,
    MeanOfClasses,
    is_plain_mean,
    ranked_slopes,
)
from polars_eval._resampling.ranked import Ranked
from polars_eval._uncertainty.closed_ends import newcombe_ends
from polars_eval._uncertainty.ends import difference_ends, reach, skewed_ends, wilson_ends

# With fewer rows of a class, a sample often lacks the errors that would show its variance.
_SCARCE = 15
_ERRORS_FOR_TRUST = 3
_ROUNDING = 1e-14
# In a sample, the widest gap overstates the true one by about this times (1/P + 1/N)^(2/3).
_KS_BIAS = 0.525
# The derivatives understate the variance of average precision by about this share over √P.
_SHORTFALL = 1.5


def influence_ends(metric: Metric, rows: Influences, estimate: Array, tails: Array) -> Array:
    """For a metric of cells or of sums."""
    design, slopes = rows.design, rows.of(metric)
    spread = design.spread(design.influence(slopes))
    is_flat = spread.variance <= (_ROUNDING * estimate) ** 2
    ends = np.where(is_flat, np.nan, skewed_ends(estimate, spread, tails, metric.range))
    if not is_plain_mean(metric, rows.evaluator.how.average):
        if not metric.is_rate or not metric.needs(["auto"]).labels:
            return ends
        return bounded_ends(metric, rows, estimate, 0 * estimate, spread.variance, tails)
    if metric.range not in (None, SHARE):
        return ends
    # A mean of zeros and ones is a proportion, which has an interval even where all rows agree.
    binomial = estimate * (1 - estimate)
    is_share = np.isclose(design.sum(slopes * slopes) * design.total, binomial, 1e-7, 1e-15)
    trials = np.fmin(binomial / spread.variance / (1 - 1 / design.size), _rows(design))
    trials = np.where(is_flat, design.size, trials)
    return np.where(is_share, wilson_ends(estimate, trials, reach(tails, _degrees(design))), ends)


def bounded_ends(
    metric: Metric, rows: Influences, estimate: Array, bias: Array, variance: Array, tails: Array
) -> Array:
    """Wilson's interval within the metric's range, for as many trials as give this variance.

    With few errors that variance runs low, so then it moves towards that of a plain proportion.
    """
    assert metric.range is not None
    least, most = metric.range
    # The bias is known only roughly: it may be anything from nothing to somewhat more.
    variance = variance + (bias / 4) ** 2
    centres = (np.sort([estimate, estimate - bias], axis=0) - least) / (most - least)
    share = centres.clip(0, 1)[:, None]
    trials, degrees = _evidence(metric, rows)
    trials = np.where(variance < _ROUNDING**1.5, np.minimum(trials, rows.design.size), trials)
    observed = np.nan_to_num(variance / (most - least) ** 2 / (share * (1 - share)), posinf=0)
    doubt = 1 / (1 + (trials * np.minimum(share, 1 - share) / _ERRORS_FOR_TRUST) ** 2)
    trials = 1 / np.maximum(observed, observed + doubt * (1 / trials - observed))
    reaches = reach(tails, np.minimum(degrees, _degrees(rows.design)))
    lower, upper = wilson_ends(share, trials, reaches)
    return np.asarray(least + (most - least) * np.array([lower[0], upper[1]]))


def _evidence(metric: Metric, rows: Influences) -> tuple[Array, Array | float]:
    """How many trials a metric of all classes rests on, and the degrees of freedom of those."""
    reading, design = rows.evaluator.reading, rows.design
    scarcity = metric.scarcity(rows.evaluator.how.average)
    if scarcity is None:
        return _rows(design), np.inf
    sizes = rows.class_sizes()
    if scarcity == "outside_the_largest_class":
        outside = (sizes.sum(axis=1) - sizes.max(axis=1)).clip(1)
        return outside, outside
    inverse = np.where(sizes > 0, 1 / sizes, 0)[:, reading.chosen]
    trials = (inverse > 0).sum(axis=1) ** 2 / inverse.sum(axis=1)
    return trials, inverse.sum(axis=1) ** 2 / (inverse**3).sum(axis=1)  # Welch's rule


def _rows(design: Design) -> Array:
    if not design.is_clustered:
        return design.size
    return design.rows_by(np.zeros(len(design.group), np.uint8), 1).ravel()


def _degrees(design: Design) -> Array | float:
    if not design.is_clustered:
        return np.inf
    return np.where(design.n_units > 1, (design.size - 1).clip(1), np.nan)


def ranking_ends(metrics: Sequence[Metric], rows: Influences, tails: Array) -> list[Array]:
    """For the AUC, Gini, average precision and KS, which share a sort for each class."""
    average = rows.evaluator.how.average
    parts = [(_OfEach if m is ks or average in ONE_CLASS else _OfMean)(m, rows) for m in metrics]
    for ranked in rows.ranked():
        for part in parts:
            part.add(ranked, tails)
    return [part.ends(tails) for part in parts]


class _OfEach:
    """An interval for each class. Averaging their ends holds however the classes correlate."""

    def __init__(self, metric: Metric, rows: Influences) -> None:
        self.metric, self.rows = metric, rows
        self.found: list[Array] = []
        self.weights: list[Array] = []

    def add(self, ranked: Ranked, tails: Array) -> None:
        if self.metric is ks:
            ends = _ks_ends(ranked, tails)
        elif self.metric is average_precision:
            ends = _precision_ends(ranked, tails)
        else:
            ends = _auc_ends(ranked, tails)
        self.found.append(2 * ends - 1 if self.metric is gini else ends)
        self.weights.append(ranked.positives)

    def ends(self, tails: Array) -> Array:
        return over_classes(self.found, self.weights, self.rows.evaluator.how.average)


def over_classes(ends: Sequence[Array], support: Sequence[Array], average: Average) -> Array:
    """From each class's ends to those of the rows of the table of metrics."""
    stacked = np.stack(ends, axis=-1)
    if average in ONE_CLASS:
        return stacked.reshape(*stacked.shape[:2], -1)
    weights = np.stack(support, axis=-1)
    weights = (weights if average == "weighted" else weights > 0) * ~np.isnan(stacked)
    return np.asarray(np.nansum(stacked * weights, axis=-1) / weights.sum(axis=-1))


class _OfMean:
    """The interval of a mean over classes, from each row's pull on all of them."""

    def __init__(self, metric: Metric, rows: Influences) -> None:
        self.metric, self.rows = metric, rows
        self.mean = MeanOfClasses(rows.evaluator.how.average)
        self.biases: list[Array] = []

    def add(self, ranked: Ranked, tails: Array) -> None:
        value, slopes = ranked_slopes(self.metric, ranked)
        is_precision = self.metric is average_precision
        if is_precision:
            slopes *= ranked.by_step(np.sqrt(_allowance(ranked)))
        self.mean.add(ranked, value, slopes)
        self.biases.append(value - (_unbiased(ranked) if is_precision else value))

    def ends(self, tails: Array) -> Array:
        design = self.rows.design
        variance = design.spread(design.influence(self.mean.slopes(design))).variance
        estimate, bias = self.mean.of(self.mean.values), self.mean.of(self.biases)
        return bounded_ends(self.metric, self.rows, estimate, bias, variance, tails)


def _reach_of_classes(ranked: Ranked, tails: Array) -> Array:
    degrees = (ranked.units.min(axis=0) - 1).clip(1)
    return reach(tails, degrees if ranked.design.is_clustered else np.inf)


def _auc_ends(ranked: Ranked, tails: Array) -> Array:
    value, slopes = ranked.auc()
    variance, sizes = ranked.variance(slopes), ranked.units
    negatives, positives = np.where(variance > _ROUNDING**1.5, ranked.sizes, sizes)
    reaches = _reach_of_classes(ranked, tails)
    return newcombe_ends(value, variance, positives, negatives, reaches)


def _unbiased(ranked: Ranked) -> Array:
    """A positive counts itself among the hits above it, which flatters a small sample."""
    own = ranked.positives / ranked.sizes[1]
    return ranked.average_precision_with(-own, 0 * own)


def _allowance(ranked: Ranked) -> Array:
    return np.asarray(1 + _SHORTFALL / np.sqrt(ranked.sizes[1].clip(1)))


def _precision_ends(ranked: Ranked, tails: Array) -> Array:
    value, slopes = ranked.average_precision()
    variance, sizes = ranked.variance(slopes), ranked.units
    centre, reaches = _unbiased(ranked), _reach_of_classes(ranked, tails)
    trials = centre * (1 - centre) / variance / _allowance(ranked)
    trials = np.where(variance < _ROUNDING**1.5, sizes[1], trials)
    trials = np.where(ranked.sizes[1] < _SCARCE, np.minimum(trials, ranked.sizes[1]), trials)
    lower, upper = wilson_ends(centre, trials, reaches)
    heavier = ranked.heavier
    if (heavier > 0).any():
        unseen = [ranked.average_precision_with(0 * heavier, heavier * z**2 / 2) for z in reaches]
        lower = np.where(heavier > 0, centre - np.hypot(centre - lower, value - unseen), lower)
    return np.array([lower, upper])


def _ks_ends(ranked: Ranked, tails: Array) -> Array:
    """The interval of the gap where it is widest, less what picking that place adds."""
    sizes = np.where(ranked.units > 0, ranked.units, np.nan)
    (tpr, fpr), z = ranked.widest_gap(), reach(tails)
    ends = difference_ends(tpr, wilson_ends(tpr, sizes[1], z), fpr, wilson_ends(fpr, sizes[0], z))
    lower, upper = np.where(tpr >= fpr, ends, -ends[::-1])
    noise = (1 / sizes).sum(axis=0)
    differ = np.abs(tpr - fpr) > np.sqrt(-np.log(tails[:, None]) * noise / 2)  # the KS test
    return np.array([(lower - _KS_BIAS * noise ** (2 / 3)) * differ, upper])
