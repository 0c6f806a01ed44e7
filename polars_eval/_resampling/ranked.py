"""One class against the rest in the order of the scores, and each row's pull on its metrics."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._engine.reweighting import Evaluator
from polars_eval._plans import run
from polars_eval._resampling.design import Design, add_up
from polars_eval._tables.against_rest import each_against_rest, in_class_order
from polars_eval._tables.kernel.ordering import order_rows

_TINY = 1e-150


def against_rest(evaluator: Evaluator, rows: pl.DataFrame) -> Iterator[tuple[Array, pl.Series]]:
    """Which rows are positive, and their scores: for the positive class, or each chosen one."""
    log, reading = evaluator.log, evaluator.reading
    if evaluator.how.average == "binary":
        is_positive, score = rows.select(is_positive=log.is_positive, score=log.positive_score)
        yield is_positive.to_numpy(), score
        return
    classes = in_class_order(reading, pl.LazyFrame({"class": reading.chosen}))
    for position in run(classes)["class"]:
        scored = run(each_against_rest(log, rows.lazy(), [position], [], on_scale=False))
        yield scored["is_positive"].to_numpy(), scored["score"]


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
        """Likewise, of the clusters if there are any."""
        if not self.design.is_clustered:
            return self.sizes
        return np.array([1 / self.design.over_units(own, own) for own in self._clusters[1].T])

    @cached_property
    def _clusters(self) -> tuple[Array, Array]:
        """Each sorted row's cluster and class, and each cluster's share of either class."""
        design = self.design
        slots = self._order.arrange(design.cluster)
        slots *= 2
        slots += self._order.is_positive
        sums = add_up(slots, 2 * design.n_clusters, self._weights).reshape(-1, 2)
        return slots, sums / design.by_unit(np.c_[self.negatives, self.positives])

    def variance(self, slopes: Array) -> Array:
        """From the derivatives by step. A unit's share is taken within each class."""
        design = self.design
        if design.is_clustered:
            slots, shares = self._clusters
            sums = add_up(slots, shares.size, slopes.ravel().take(self._places), self._weights)
            pulls = np.einsum("ij,ij->i", sums.reshape(-1, 2), design.inflation(shares))
            variance = design.over_units(pulls, pulls)
        else:
            variance = np.zeros(design.n_groups)
            totals = self.negatives, self.positives
            for own, sums, squares, total in zip(
                slopes, self._sums, self._squares, totals, strict=True
            ):
                row = 1 if design.importance is None else squares / np.maximum(sums, _TINY)
                pulls = own * design.inflation(row / self.by_step(total))
                variance += self._sum(pulls * pulls, squares)
        return np.where(self.units.min(axis=0) > 1 + 1e-9, variance, np.nan)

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

    def average_precision_with(self, positives: Array, negatives: Array) -> Array:
        """If each positive had this much more weight of either class at or above its score."""
        hits, misses = (self.by_step(more / self.positives) for more in (positives, negatives))
        found, flagged = (self._tpr + hits).clip(0), self._flagged + (hits + misses)
        return self._sum(self._t, np.where(flagged > found + 1e-12, found / flagged, 1))

    def widest_gap(self) -> tuple[Array, Array]:
        """The true and the false positive rate where they are furthest apart."""
        gap = np.abs(self._tpr - self._fpr)
        widest = np.maximum.reduceat(gap, self._firsts).repeat(self._lengths)
        ties = np.flatnonzero(gap >= widest - 1e-12)
        at, rates = ties[ties.searchsorted(self._firsts)], np.full((2, len(self.positives)), np.nan)
        rates[:, self._groups] = self._tpr[at], self._fpr[at]
        return rates[0].clip(0, 1), rates[1].clip(0, 1)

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
