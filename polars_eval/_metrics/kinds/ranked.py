"""One class against the rest in the order of the scores, and each row's pull on its metrics."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._statistics.blocks import add_up, running_sum
from polars_eval._statistics.design import Design
from polars_eval._tables.kernel.ordering import order_rows
from polars_eval._tables.kernel.threads import by_block, in_blocks

_TINY = 1e-150
# From some steps, and their groups as an index into values per group, to a value for each.
_Formula: TypeAlias = Callable[[slice, Array | int], Any]


class Ranked:
    """Rows in *steps*: those of one score, or a run of negatives with no positive between them.

    Attributes:
        positives: Each group's weight of positives.
        negatives: Likewise.
    """

    def __init__(self, design: Design, is_positive: Array, score: pl.Series) -> None:
        self.design, self.is_positive = design.stratified(is_positive), is_positive
        groups = design.group if design.n_groups > 1 else None
        self._order = order = order_rows(score, is_positive, groups, design.n_groups, numbered=True)
        is_lone = ~order.is_positive & order.starts[:-1] & order.starts[1:]
        opens = order.starts[:-1].copy()
        opens[1:] &= ~(is_lone[1:] & is_lone[:-1])
        opens[order.bounds[:-1]] = True
        opens[0] = False
        self._steps = running_sum(opens.__getitem__, len(opens))
        self._firsts, self._size = self._steps[order.bounds[:-1]], int(self._steps[-1]) + 1
        lengths = np.diff(self._firsts, append=self._size)
        self._group = order.groups.astype(np.min_scalar_type(design.n_groups)).repeat(lengths)
        self._weights = None if design.weight is None else order.arrange(design.weight)
        self._f, self._t = self._sums = self._by_step(self._weights)
        self.negatives, self.positives = map(self._sum, self._sums)
        self._per_negative, self._per_positive = map(_inverse, (self.negatives, self.positives))

    def _by_step(self, weights: Array | None) -> Array:
        """The sums over the sorted rows, as a line for the negatives and one for the positives."""
        sums = np.zeros((2, self._size))

        def add(block: slice) -> tuple[int, Array]:
            first, last = self._steps[block][[0, -1]]
            size = last + 1 - first
            slots = self._steps[block] - first + size * self._order.is_positive[block]
            own = np.bincount(slots, None if weights is None else weights[block], 2 * size).reshape(
                2, -1
            )
            sums[:, first + 1 : last + 1] = own[:, 1:]
            return first, own[:, 0].copy()

        for first, own in in_blocks(add, len(self._steps)):  # a step may span several blocks
            sums[:, first] += own
        return sums

    @cached_property
    def _squares(self) -> Array:
        """Like `_sums`, of the rows' squared weights."""
        importance = self.design.importance
        if importance is None:
            return self._sums
        arranged = self._weights if self.design.n is None else self._order.arrange(importance)
        return self._by_step(np.multiply(self._weights, arranged))  # type: ignore[arg-type]

    @cached_property
    def sizes(self) -> Array:
        """The effective numbers of negative and of positive rows, as two lines."""
        totals = np.array([self.negatives, self.positives])
        if self.design.importance is None:
            return totals
        return np.asarray(np.nan_to_num(totals * (totals / list(map(self._sum, self._squares)))))

    @cached_property
    def units(self) -> Array:
        """As `sizes`, of the clusters if there are any."""
        design = self.design
        assert design.is_positive is not None
        return design.units_by(design.is_positive, 2).T if design.clusters else self.sizes

    def merged(self, slopes: Array) -> tuple[Design, Array]:
        """A design of as few rows as the units allow, and the derivatives by those."""
        if self.design.clusters:
            return self.design, self.by_row(slopes)
        return self._step_design, slopes.ravel()

    @cached_property
    def _step_design(self) -> Design:
        group, is_positive = np.tile(self._group, 2), np.repeat([False, True], self._size)
        steps = group, self.design.n_groups, self._sums.ravel()
        if self.design.importance is None:
            return Design(*steps, is_positive=is_positive)
        return Design.of_sums(*steps, self._squares.ravel(), is_positive=is_positive)

    def by_row(self, slopes: Array) -> Array:
        """From the derivatives by step to those by row, in the design's order."""
        found, order = np.empty(len(self._steps)), self._order

        def scatter(block: slice) -> None:
            found[order.rows(block)] = slopes.take(
                self._steps[block] + self._size * order.is_positive[block]
            )

        in_blocks(scatter, len(found))
        return found

    @cached_property
    def _fpr(self) -> Array:
        return self._running(lambda at, group: self._f[at] * self._per_negative[group])

    @cached_property
    def _tpr(self) -> Array:
        return self._running(lambda at, group: self._t[at] * self._per_positive[group])

    def auc(self) -> tuple[Array, Array]:
        """The value, and its derivative by the weight of each step's negatives and positives."""
        fpr, tpr = self._fpr, self._tpr

        def beaten(at: slice, group: Array | int) -> Array:
            return np.asarray(1 - fpr[at] + self._f[at] * (self._per_negative[group] / 2))

        value = self._sum(self._t, self._each(beaten)) * self._per_positive

        def slopes(at: slice, group: Array | int) -> list[Array]:
            above = tpr[at] - self._t[at] * (self._per_positive[group] / 2)
            return [
                (above - value[group]) * self._per_negative[group],
                (beaten(at, group) - value[group]) * self._per_positive[group],
            ]

        return self._of_both_classes(value), self._each(slopes)

    def average_precision(self) -> tuple[Array, Array]:
        """Likewise. A row moves the precision of every positive that scores no higher."""
        precision, flagged, scale = self._precision, self._flagged, self._per_positive
        pull = self._each(lambda at, group: self._t[at] * scale[group] / flagged[at])
        loss = self._each(lambda at, _: pull[at] * precision[at])
        # From each step to the last of its group, these are the whole less the running sum.
        pulled, lost = (self._running(lambda at, _, own=own: own[at]) for own in (pull, loss))  # type: ignore[misc]
        value, pulls, losses = self._average_precision, self._sum(pull), self._sum(loss)

        def slopes(at: slice, group: Array | int) -> list[Array]:
            of_negative = lost[at] - loss[at] - losses[group]
            gained = precision[at] + pull[at] - pulled[at] + (pulls - value)[group]
            return [of_negative * scale[group], (gained + of_negative) * scale[group]]

        return np.where(self.positives > 0, value, np.nan), self._each(slopes)

    def average_precision_bias(self) -> Array:
        """A positive counts itself among the hits above it, which flatters a small sample."""
        return self._precision_lost(-1 / self.sizes[1], 0 * self.positives)

    def average_precision_unseen(self) -> Array:
        """As a standard error: a heavy negative among the top scores, which a sample may lack.

        Negatives weigh more than positives where they were sampled. Wilson's interval allows for
        z² / 2 unseen events, which at 95% are two.
        """
        excess = np.nan_to_num(
            self.negatives / self.sizes[0] - self.positives / self.sizes[1]
        ).clip(0)
        return (
            self._precision_lost(0 * excess, 2 * excess * self._per_positive) / 2
            if excess.any()
            else excess
        )

    def _precision_lost(self, hits: Array, misses: Array) -> Array:
        """If each positive had more of either class above it, by these shares of the positives."""

        def precision(at: slice, group: Array | int) -> Array:
            found, flagged = (
                (self._tpr[at] + hits[group]).clip(0),
                self._flagged[at] + (hits + misses)[group],
            )
            return np.where(flagged > found + 1e-12, found / flagged.clip(_TINY), 1)

        return np.asarray(
            self._average_precision - self._sum(self._t, self._each(precision)) * self._per_positive
        )

    def widest_gap(self) -> tuple[Array, Array]:
        """As `auc`, of the gap between the two rates at the threshold where it is widest."""
        gap, groups = self._tpr - self._fpr, self._order.groups
        widest, place = np.zeros(self.design.n_groups), np.zeros(self.design.n_groups, np.intp)
        widest[groups] = np.maximum.reduceat(np.abs(gap), self._firsts)
        ties = np.flatnonzero(np.abs(gap) >= widest[self._group] - 1e-12)
        place[groups] = ties[ties.searchsorted(self._firsts)]
        sign, fpr, tpr = np.sign(gap[place]), self._fpr[place], self._tpr[place]

        def slopes(at: slice, group: Array | int) -> list[Array]:
            is_above = np.arange(at.start, at.stop) <= place[group]
            return [
                (fpr[group] - is_above) * (sign * self._per_negative)[group],
                (is_above - tpr[group]) * (sign * self._per_positive)[group],
            ]

        return self._of_both_classes(widest), self._each(slopes)

    @cached_property
    def _flagged(self) -> Array:
        """The weight at or above each step, over that of all positives."""
        fpr, tpr, odds = self._fpr, self._tpr, self.negatives * self._per_positive
        return self._each(lambda at, group: (tpr[at] + fpr[at] * odds[group]).clip(_TINY))

    @cached_property
    def _precision(self) -> Array:
        tpr, flagged = self._tpr, self._flagged
        return self._each(lambda at, _: tpr[at] / flagged[at])

    @cached_property
    def _average_precision(self) -> Array:
        return np.asarray(self._sum(self._t, self._precision) * self._per_positive)

    def _of_both_classes(self, value: Array) -> Array:
        return np.where((self.positives > 0) & (self.negatives > 0), value, np.nan)

    def _groups_at(self, steps: slice) -> Array | int:
        first, last = self._group[steps][[0, -1]]
        return int(first) if first == last else self._group[steps].astype(np.intp)

    def _each(self, formula: _Formula) -> Array:
        return by_block(lambda at: formula(at, self._groups_at(at)), self._size)

    def _sum(self, *factors: Array) -> Array:
        return add_up(self._group, self.design.n_groups, *factors)

    def _running(self, formula: _Formula) -> Array:
        """Within each group. Its terms are shares, so no group's rounding shows in another's."""
        sums = running_sum(lambda at: formula(at, self._groups_at(at)), self._size)
        if len(self._firsts) == 1:
            return sums
        before = np.zeros(self.design.n_groups)
        before[self._order.groups[1:]] = sums[self._firsts[1:] - 1]
        return self._each(lambda at, group: sums[at] - before[group])


def _inverse(values: Array) -> Array:
    return np.asarray(np.divide(1, values, out=np.zeros(len(values)), where=values > 0))
