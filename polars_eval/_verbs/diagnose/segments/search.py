"""The search for the weakest segment of some rows.

A segment's merit is its z², less what the best of so many conditions would gain by chance. Each
feature is tried alone, and each pair on coarse bins. The best of those are then improved, one
condition at a time, on the fine bins.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from math import inf, log
from typing import Any

import numpy as np

from polars_eval._arrays import Array
from polars_eval._verbs.diagnose.segments.bins import Bins
from polars_eval._verbs.diagnose.segments.holdout import Subset
from polars_eval._verbs.diagnose.segments.scoring import Scorer

# Only the features that do best alone are paired up. Any other can still join a segment later.
_MOST_PAIRED = 16
_SINGLES_IMPROVED, _PAIRS_IMPROVED = 2, 3
_MOST_STEPS = 4


def _merit(z: Any, cost: Any, inflation: float) -> Any:
    # On a large log any condition gains more than chance, so it must also gain about 5%.
    return z * z * ((1 - np.minimum(cost, 50) / 250) / inflation) - cost


@dataclass(frozen=True, eq=False)
class Segment:
    """Conditions, by the position of their feature: which bins each holds, and what it costs."""

    held: Mapping[int, Array] = field(default_factory=dict)
    costs: Mapping[int, float] = field(default_factory=dict)
    z: float = 0

    @property
    def cost(self) -> float:
        return sum(self.costs.values())

    @property
    def key(self) -> Hashable:
        return frozenset((feature, held.tobytes()) for feature, held in self.held.items())

    def merit(self, inflation: float) -> float:
        return float(_merit(self.z, self.cost, inflation)) if self.z > 0 else -inf

    def without(self, feature: int) -> "Segment":
        held = {other: bins for other, bins in self.held.items() if other != feature}
        return Segment(held, {other: self.costs[other] for other in held})


class Search:
    """Rows are positions in the sample. Those that have been removed are in no segment.

    Attributes:
        least: The least weight of a segment.
    """

    def __init__(
        self, features: Sequence[Bins], sample: Subset, scorer: Scorer, depth: int
    ) -> None:
        self._features, self._sample, self._scorer, self._depth = features, sample, scorer, depth
        self._feature_cost = 2 * log(len(features))
        self._is_free = np.ones(len(sample), bool)
        # The sums of all free rows, by the bins of one feature or the coarse bins of two.
        self._tables: dict[tuple[int, ...], Array] = {}
        # The rows of each segment met since rows were last removed, and their sums by a feature.
        self._met: dict[Hashable, Array] = {}
        self.least = 0.0

    def best(self) -> tuple[Segment, float]:
        """The weakest segment, and its merit."""
        singles = [self._extended(Segment(), f, 1) for f in range(len(self._features))]
        seeds = self._leading(singles, _SINGLES_IMPROVED)
        if self._depth > 1:
            ranked = sorted(range(len(singles)), key=lambda feature: -singles[feature].merit(1))
            pairs = [self._pair(*two) for two in combinations(sorted(ranked[:_MOST_PAIRED]), 2)]
            seeds += self._leading(pairs, _PAIRS_IMPROVED)
        found = [self._improved(seed) for seed in seeds]
        merits = ((segment, segment.merit(self._inflation(segment))) for segment in found)
        return max(merits, key=lambda pair: pair[1], default=(Segment(), -inf))

    def rows_of(self, segment: Segment) -> Array:
        is_inside = self._is_free.copy()
        for feature, held in segment.held.items():
            is_inside &= held.take(self._features[feature].codes)
        return np.flatnonzero(is_inside)

    def remove(self, rows: Array) -> None:
        self._is_free[rows] = False
        self._met.clear()
        for features, table in self._tables.items():
            table -= self._tally(features, rows)

    def _tally(self, features: tuple[int, ...], rows: Array | slice) -> Array:
        if len(features) == 1:
            bins = self._features[features[0]]
            return self._scorer.tally(bins.codes[rows].astype(np.intp), bins.size, rows)
        a, b = (self._features[feature] for feature in features)
        cells = (a.coarse_codes[rows] * b.coarse_size + b.coarse_codes[rows]).astype(np.intp)
        table = self._scorer.tally(cells, a.coarse_size * b.coarse_size, rows)
        return table.reshape(-1, a.coarse_size, b.coarse_size)

    def _of_free_rows(self, *features: int) -> Array:
        if features not in self._tables:
            rows = slice(None) if self._is_free.all() else np.flatnonzero(self._is_free)
            self._tables[features] = self._tally(features, rows)
        return self._tables[features]

    def _within(self, segment: Segment, feature: int) -> Array:
        if not segment.held:
            return self._of_free_rows(feature)
        if (key := segment.key) not in self._met:
            self._met[key] = self.rows_of(segment)
        if (key, feature) not in self._met:
            self._met[key, feature] = self._tally((feature,), self._met[key])
        return self._met[key, feature]

    def _leading(self, segments: Sequence[Segment], count: int) -> list[Segment]:
        real = [segment for segment in segments if segment.z > 0]
        return sorted(real, key=lambda segment: -segment.merit(self._inflation(segment)))[:count]

    def _inflation(self, segment: Segment) -> float:
        """How many times its variance is that of independent rows."""
        if self._sample.cluster is None:
            return 1
        rows = self.rows_of(segment)
        influences = self._scorer.influences[rows]
        together = np.square(np.bincount(self._sample.cluster[rows], influences)).sum()
        return float(np.fmax(1, together / (influences**2 / self._sample.count[rows]).sum()))

    def _winner(self, sums: Array, cost: Array, inflation: float) -> tuple[int, float]:
        """The position and the z of the best of these conditions. A z of 0 is for none."""
        weight, z = self._scorer.judge(sums)
        allowed = (z > 0) & (weight >= self.least)
        best = int(np.where(allowed, _merit(z, cost, inflation), -inf).argmax())
        return best, float(z.flat[best]) if allowed.flat[best] else 0

    def _extended(
        self,
        segment: Segment,
        feature: int,
        inflation: float,
        current: Array | None = None,
    ) -> Segment:
        """With the best condition on one more feature."""
        bins = self._features[feature]
        table = self._within(segment, feature)
        choices = bins.choices(lambda: np.nan_to_num(self._scorer.judge(table)[1]), current)
        cost = choices.cost + self._feature_cost
        best, z = self._winner(choices.sums(table), cost + segment.cost, inflation)
        held = choices.bins(best, bins.size)
        return Segment({**segment.held, feature: held}, {**segment.costs, feature: cost[best]}, z)

    def _pair(self, *pair: int) -> Segment:
        a, b = (self._features[feature].coarse_choices for feature in pair)
        sums = b.sums(a.sums(self._of_free_rows(*pair).swapaxes(1, 2)).swapaxes(1, 2))
        best, z = self._winner(sums, a.cost[:, None] + (b.cost + 2 * self._feature_cost), 1)
        held, costs = {}, {}
        for feature, index in zip(pair, divmod(best, len(b.cost)), strict=True):
            bins = self._features[feature]
            held[feature] = bins.coarse_choices.bins(index, bins.coarse_size)[bins.coarse]
            costs[feature] = bins.coarse_choices.cost[index] + self._feature_cost
        return Segment(held, costs, z)

    def _improved(self, segment: Segment) -> Segment:
        inflation = self._inflation(segment)

        def best_of(*segments: Segment) -> Segment:
            return max(segments, key=lambda segment: segment.merit(inflation))

        for _ in range(_MOST_STEPS + min(self._depth, len(self._features))):
            before = segment.merit(inflation)
            for feature in list(segment.held):
                rest = segment.without(feature)
                moved = self._extended(rest, feature, inflation, segment.held[feature])
                segment = best_of(segment, self._judged(rest, feature), moved)
            if len(segment.held) < self._depth:
                others = (f for f in range(len(self._features)) if f not in segment.held)
                longer = [self._extended(segment, f, inflation) for f in others]
                segment = best_of(segment, *longer)
            if segment.merit(inflation) <= before + 1e-6:
                break
        return segment

    def _judged(self, segment: Segment, other: int) -> Segment:
        """With its z, from its sums by the bins of any other feature."""
        if not segment.held:
            return segment
        sums = self._within(segment, other).sum(axis=-1, keepdims=True)
        return replace(segment, z=self._winner(sums, np.zeros(1), 1)[1])
