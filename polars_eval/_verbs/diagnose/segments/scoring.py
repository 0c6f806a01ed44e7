"""What the search adds up for each bin, and how weak such sums say that a segment is."""

from typing import Protocol

import numpy as np

from polars_eval._arrays import Array
from polars_eval._verbs.diagnose.segments.holdout import Subset
from polars_eval._verbs.diagnose.segments.subset_metrics import SubsetMetric

_SCORE_BINS = 12
_FEWEST_OF_A_CLASS = 5


class Scorer(Protocol):
    """A view of the searched rows.

    Attributes:
        influences: How much each row's weight makes the metric worse.
    """

    influences: Array

    def tally(self, bins: Array, size: int, rows: Array | slice) -> Array:
        """A line for each sum, with an entry for each bin. `bins` are those of the `rows`."""

    def judge(self, sums: Array) -> tuple[Array, Array]:
        """The weight, and how many standard errors worse than all the rows. NaN is unknown."""


def scorer_for(metric: SubsetMetric, sample: Subset, worse: int) -> Scorer:
    """`worse` is 1 if a higher value is worse, and else -1."""
    value, slopes = metric.measure(sample)
    # A model that beats its baseline on the whole must first use up that lead.
    lead = max(0, -worse * value) if metric.is_excess else 0
    # The slopes of the AUC compare a row with all others, not with those of its own segment.
    kind = _Rankings if metric.rankings else _Linear
    return kind(metric, sample, worse * slopes, lead)


class _Linear:
    def __init__(self, metric: SubsetMetric, sample: Subset, slopes: Array, lead: float) -> None:
        total, stratum = sample.weight.sum(), metric.strata[sample.rows] + 1
        self.influences = sample.weight * slopes
        squares, weight = slopes**2, sample.weight
        usual = np.bincount(stratum, weight * squares) / np.bincount(stratum, weight)
        # With the rows' own variance alone a strong effect is understated. With the usual one
        # alone, a few outliers pass for a segment.
        variances = sample.squared * (squares + usual[stratum]) / 2
        counted = weight * (stratum > 0)
        self._lines = [
            weight,
            self.influences - lead * counted / (counted.sum() or total),
            variances,
        ]

    def tally(self, bins: Array, size: int, rows: Array | slice) -> Array:
        return np.stack([np.bincount(bins, line[rows], size) for line in self._lines])

    def judge(self, sums: Array) -> tuple[Array, Array]:
        weight, influence, variance = sums
        # What is left of subtracting running sums is no variance.
        return weight, influence / np.sqrt(variance + 1e-12 * variance.max(initial=0))


class _Rankings:
    """The weight of each class in a few bins of the score, which give a segment's own AUC."""

    def __init__(self, metric: SubsetMetric, sample: Subset, slopes: Array, lead: float) -> None:
        self._weight, self._lead, self.influences = sample.weight, lead, sample.weight * slopes
        stratum = metric.strata[sample.rows]
        totals = np.bincount(stratum, sample.weight, 2)
        self._rows_per_weight = totals / np.bincount(stratum, sample.squared, 2)
        self._variances = totals * np.bincount(stratum, sample.weight * slopes**2, 2)
        balanced = sample.weight / totals[stratum] / 2
        self._slots = []
        for auc in metric.rankings:
            _, rank = np.unique(auc.rank[sample.rows], return_inverse=True)
            shares = np.bincount(rank, balanced)
            bins = ((shares.cumsum() - shares / 2) * _SCORE_BINS).astype(np.intp)
            self._slots.append(stratum * _SCORE_BINS + bins.clip(max=_SCORE_BINS - 1)[rank])
        self._overall, _ = self._aucs(self.tally(np.zeros(len(sample), np.intp), 1, slice(None)))

    def tally(self, bins: Array, size: int, rows: Array | slice) -> Array:
        length, weight = 2 * _SCORE_BINS * size, self._weight[rows]
        lines = (np.bincount(slots[rows] * size + bins, weight, length) for slots in self._slots)
        sums = np.stack(list(lines)).reshape(-1, 2, _SCORE_BINS, size)
        # The negatives as running sums, once here and not for each of the many conditions.
        sums[:, 0] = sums[:, 0].cumsum(axis=1)
        return sums.reshape(-1, size)

    def judge(self, sums: Array) -> tuple[Array, Array]:
        aucs, weights = self._aucs(sums.reshape(len(sums), -1))
        drops, sizes = self._overall - aucs, weights * self._rows_per_weight[:, None]
        drop = drops[0] - drops[1:].sum(axis=0) - self._lead
        # A lower AUC varies more, as a proportion does.
        own, usual = ((auc * (1 - auc)).sum(axis=0) for auc in (aucs, self._overall))
        variance = (self._variances[:, None] / sizes).sum(axis=0) * (1 + own / usual) / 2
        z = np.where(sizes.min(axis=0) >= _FEWEST_OF_A_CLASS, drop / np.sqrt(variance), np.nan)
        return weights.sum(axis=0).reshape(sums.shape[1:]), z.reshape(sums.shape[1:])

    @staticmethod
    def _aucs(sums: Array) -> tuple[Array, Array]:
        """Of each model, and the weight of each class."""
        below, positives = sums.reshape(-1, 2, _SCORE_BINS, sums.shape[-1]).swapaxes(0, 1)
        won = np.einsum("mbc,mbc->mc", positives, below)
        won += np.einsum("mbc,mbc->mc", positives[:, 1:], below[:, :-1])
        weights = np.stack([below[0, -1], positives[0].sum(axis=0)])
        return won / (2 * weights[0] * weights[1]), weights
