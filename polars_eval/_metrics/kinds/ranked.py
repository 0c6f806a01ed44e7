"""One class against the rest in the order of the scores, and each row's pull on its metrics."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._statistics.design import Design, add_up
from polars_eval._tables.kernel.ordering import order_rows

_TINY = 1e-150


class Ranked:
    """Rows in *steps*: those of one score, or a run of negatives with no positive between them.

    Attributes:
        positives: Each group's weight of positives.
        negatives: Likewise.
    """

    def __init__(self, design: Design, is_positive: Array, score: pl.Series) -> None:
        self.design, self.is_positive = design, is_positive
        n_groups = design.n_groups
        groups = design.group if n_groups > 1 else None
        order = order_rows(score, is_positive, groups, n_groups, numbered=True)
        is_lone = ~order.is_positive & order.starts[:-1] & order.starts[1:]
        opens = order.starts[:-1].copy()
        opens[1:] &= ~(is_lone[1:] & is_lone[:-1])
        opens[order.bounds[:-1]] = True
        opens[0] = False
        places = opens.cumsum()
        self._firsts, n_steps = places[order.bounds[:-1]], int(places[-1]) + 1
        self._groups, self._lengths = order.groups, np.diff(self._firsts, append=n_steps)
        places[np.flatnonzero(order.is_positive)] += n_steps
        self._order, self._places = order, places
        self._weights = None if design.weight is None else order.arrange(design.weight)
        self._sums = sums = add_up(places, 2 * n_steps, self._weights).reshape(2, n_steps)
        self.negatives, self.positives = map(self._sum, sums)
        # As shares of their class, so that no group's rounding shows in the running sum of another.
        self._f, self._t = (
            own * self.by_step(_inverse(total))
            for own, total in zip(sums, (self.negatives, self.positives), strict=True)
        )

    @cached_property
    def _squares(self) -> Array:
        """Like `_sums`, of the rows' squared weights."""
        importance = self.design.importance
        if importance is None:
            return self._sums
        arranged = self._weights if self.design.n is None else self._order.arrange(importance)
        return add_up(self._places, self._sums.size, self._weights, arranged).reshape(2, -1)

    @cached_property
    def sizes(self) -> Array:
        """The effective numbers of negative and of positive rows, as two lines."""
        totals = np.array([self.negatives, self.positives])
        return np.asarray(np.nan_to_num(totals * (totals / list(map(self._sum, self._squares)))))

    @property
    def heavier(self) -> Array:
        """How much more a negative weighs than a positive, as where negatives were sampled.

        Such rows are rarely drawn among the top scores, but weigh on them.
        """
        excess = self.negatives / self.sizes[0] - self.positives / self.sizes[1]
        return np.asarray(np.nan_to_num(excess).clip(0))

    @cached_property
    def units(self) -> Array:
        """As `sizes`, of the clusters if there are any."""
        return self.design.units_by(self.is_positive, 2).T if self.design.clusters else self.sizes

    @cached_property
    def row_design(self) -> Design:
        return replace(self.design, is_positive=self.is_positive)

    def merged(self, slopes: Array) -> tuple[Design, Array]:
        """A design of as few rows as the units allow, and the derivatives by those."""
        if self.design.clusters:
            return self.row_design, self.by_row(slopes)
        return self._step_design, slopes.ravel().take(self._filled)

    @cached_property
    def _filled(self) -> Array:
        return np.flatnonzero(self._sums)

    @cached_property
    def _step_design(self) -> Design:
        design, filled, n_steps = self.design, self._filled, self._sums.shape[1]
        is_positive, weights = filled >= n_steps, self._sums.take(filled)
        group: Array = np.zeros(len(filled), np.uint8)
        if design.n_groups > 1:
            group = np.tile(self._groups.repeat(self._lengths), 2).take(filled)
        if design.importance is None:
            return Design(group, design.n_groups, weights, is_positive=is_positive)
        squares = self._squares.take(filled)
        return Design.of_sums(group, design.n_groups, weights, squares, is_positive=is_positive)

    def by_row(self, slopes: Array) -> Array:
        """From the derivatives by step to those by row, in the design's order."""
        found = np.empty(len(self._places))
        found[self._order.rows(slice(None))] = slopes.ravel().take(self._places)
        return found

    @cached_property
    def _fpr(self) -> Array:
        return self._running(self._f)

    @cached_property
    def _tpr(self) -> Array:
        return self._running(self._t)

    def auc(self) -> tuple[Array, Array]:
        """The value, and its derivative by the weight of each step's negatives and positives."""
        of_positives, of_negatives = 1 - self._fpr + self._f / 2, self._tpr - self._t / 2
        value = self._sum(self._t, of_positives)
        slopes = [
            (placement - self.by_step(value)) * self.by_step(_inverse(total))
            for placement, total in ((of_negatives, self.negatives), (of_positives, self.positives))
        ]
        is_defined = (self.positives > 0) & (self.negatives > 0)
        return np.where(is_defined, value, np.nan), np.array(slopes)

    def average_precision(self) -> tuple[Array, Array]:
        """Likewise. A row moves the precision of every positive that scores no higher."""
        inverse = 1 / np.maximum(self._flagged, _TINY)
        precision = self._tpr * inverse
        value, pull = self._sum(self._t, precision), self._t * inverse
        lost, scale = self._remaining(pull * precision), self.by_step(_inverse(self.positives))
        gained = precision - self.by_step(value) + self._remaining(pull) - lost
        slopes = np.array([-lost, gained])
        slopes *= scale
        return np.where(self.positives > 0, value, np.nan), slopes

    def average_precision_bias(self) -> Array:
        """A positive counts itself among the hits above it, which flatters a small sample."""
        own = self.positives / self.sizes[1]
        return self._precision_lost(-own, 0 * own)

    def average_precision_unseen(self) -> Array:
        """As a standard error: a heavy negative among the top scores, which a sample may lack.

        Wilson's interval allows for z² / 2 unseen events, which at 95% are two.
        """
        if not self.heavier.any():
            return np.zeros(len(self.positives))
        return np.asarray(self._precision_lost(0 * self.heavier, 2 * self.heavier) / 2)

    def _precision_lost(self, positives: Array, negatives: Array) -> Array:
        """If each positive had this much more weight of either class at or above its score."""
        hits, misses = (self.by_step(more / self.positives) for more in (positives, negatives))
        found, flagged = (self._tpr + hits).clip(0), self._flagged + (hits + misses)
        precision = np.where(flagged > found + 1e-12, found / flagged, 1)
        return self._sum(self._t, self._tpr / np.maximum(self._flagged, _TINY) - precision)

    def widest_gap(self) -> tuple[Array, Array]:
        """As `auc`, of the gap between the two rates at the threshold where it is widest."""
        gap = self._tpr - self._fpr
        widest = np.maximum.reduceat(np.abs(gap), self._firsts).repeat(self._lengths)
        ties = np.flatnonzero(np.abs(gap) >= widest - 1e-12)
        at = ties[ties.searchsorted(self._firsts)].repeat(self._lengths)
        is_above, sign = np.arange(len(gap)) <= at, np.sign(gap[at])
        slopes = [
            side * sign * (is_above - rate[at]) * self.by_step(_inverse(total))
            for side, rate, total in (
                (-1, self._fpr, self.negatives),
                (1, self._tpr, self.positives),
            )
        ]
        value = self._sum(self._t, widest)
        return np.where((self.positives > 0) & (self.negatives > 0), value, np.nan), np.array(
            slopes
        )

    @cached_property
    def _flagged(self) -> Array:
        """The weight at or above each step, over that of all positives."""
        odds = self.negatives * _inverse(self.positives)
        return np.asarray(self._tpr + self._fpr * self.by_step(odds))

    def by_step(self, values: Array) -> Array:
        return values if len(values) == 1 else values[self._groups].repeat(self._lengths)

    def _sum(self, values: Array, factor: Array | None = None) -> Array:
        sums = np.zeros(self.design.n_groups)
        products = values if factor is None else values * factor
        sums[self._groups] = np.add.reduceat(products, self._firsts)
        return sums

    def _running(self, values: Array) -> Array:
        sums = values.cumsum()
        if len(self._firsts) > 1:
            sums -= np.append(0, sums[self._firsts[1:] - 1]).repeat(self._lengths)
        return sums

    def _remaining(self, values: Array) -> Array:
        """The sum from each step to the last of its group."""
        return np.asarray(self.by_step(self._sum(values)) - self._running(values) + values)


def _inverse(values: Array) -> Array:
    return np.asarray(np.divide(1, values, out=np.zeros(len(values)), where=values > 0))
