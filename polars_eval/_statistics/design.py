"""From influences to a variance, under weights, counts and clusters. Nothing else makes one."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._statistics.blocks import add_up
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.kernel.threads import by_block


@dataclass(frozen=True, eq=False)
class Spread:
    """The variance of each group's estimate, and how well the units show it."""

    variance: Array
    degrees: Array

    @classmethod
    def of_sums(cls, squares: Array, fourths: Array, units: Array, size: Array) -> "Spread":
        """Where few units carry the variance, it is itself unsure: Satterthwaite's rule."""
        variance = np.where(units > 1, squares, np.nan)
        excess = fourths / variance**2 - 1 / units
        return cls(variance, np.fmin(size - 1, 2 / excess.clip(0)).clip(1))


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, and each cluster's group and name. Some may have no rows."""

    of_row: Array
    group: Array
    names: pl.Series

    @classmethod
    def of(cls, rows: pl.DataFrame, n_groups: int) -> "Clusters":
        ids, table = group_ids(rows.select(*["group"] * (n_groups > 1), "cluster"))
        groups = table["group"].to_numpy() if "group" in table else np.zeros(len(table), np.uint32)
        return cls(ids.astype(np.intp), groups, table["cluster"])


@dataclass(frozen=True, eq=False)
class Design:
    """Rows in any order, all with weight. A *unit* is a cluster or, without clusters, a row.

    Attributes:
        n: How many equal rows each stands for, or None for 1. It may be a fraction.
        importance: What each of those weighs, or None for 1.
        is_positive: Parts the rows into two strata, where an estimate rests on each by itself.
    """

    group: Array
    n_groups: int
    n: Array | None = None
    importance: Array | None = None
    clusters: Clusters | None = None
    is_positive: Array | None = None

    @classmethod
    def of(cls, rows: pl.DataFrame, n_groups: int, clusters: Clusters | None = None) -> "Design":
        """From `group`, `n`, and perhaps `importance` and `cluster`."""
        n, importance = (
            rows[name].cast(pl.Float64).to_numpy()
            if name in rows and not rows[name].min() == rows[name].max() == 1
            else None
            for name in ("n", "importance")
        )
        if clusters is None and "cluster" in rows:
            clusters = Clusters.of(rows, n_groups)
        group = rows["group"].to_numpy() if n_groups > 1 else np.zeros(len(rows), np.uint8)
        return cls(group, n_groups, n, importance, clusters)

    def stratified(self, is_positive: Array) -> "Design":
        return self if self.is_positive is not None else replace(self, is_positive=is_positive)

    @classmethod
    def of_sums(
        cls, group: Array, n_groups: int, weights: Array, squares: Array, **more: Any
    ) -> "Design":
        """Sets of rows with one influence, as equal rows with the same Σw and Σw²."""
        importance = np.where(weights > 0, squares / weights, 1)
        return cls(group, n_groups, weights / importance, importance, **more)

    @cached_property
    def weight(self) -> Array | None:
        given = [factor for factor in (self.n, self.importance) if factor is not None]
        return reduce(np.multiply, given) if given else None

    @cached_property
    def total(self) -> Array:
        return add_up(self.group, self.n_groups, self.weight)

    def sum(self, values: Array) -> Array:
        """Each group's weighted sum."""
        return add_up(self.group, self.n_groups, values, self.weight)

    def by_row(self, values: Array) -> Array:
        """From a value per group."""
        return values if self.n_groups == 1 else values.take(self.group, axis=0)

    def by_unit(self, values: Array) -> Array:
        if self.clusters is None or self.n_groups == 1:
            return self.by_row(values)
        return values.take(self.clusters.group, axis=0)

    def centred(self, values: Array) -> Array:
        return np.asarray(values - self.by_row(self.sum(values) / self.total))

    def sums_by(self, part: Array, n_parts: int, values: Array | None = None) -> Array:
        """The weight, or the weighted sum, of each group and part."""
        slots = part
        if self.n_groups > 1:
            slots = by_block(lambda own: self.group[own] * np.intp(n_parts) + part[own], len(part))
        return add_up(slots, self.n_groups * n_parts, values, self.weight).reshape(-1, n_parts)

    def rows_by(self, part: Array, n_parts: int) -> Array:
        """The effective number of rows, (Σw)² / Σw², of each group and part."""
        weights = self.sums_by(part, n_parts)
        if self.importance is None:
            return weights
        return np.nan_to_num(weights * (weights / self.sums_by(part, n_parts, self.importance)))

    def units_by(self, part: Array, n_parts: int) -> Array:
        """Likewise, of the clusters if there are any."""
        if self.clusters is None:
            return self.rows_by(part, n_parts)
        if part is self.is_positive:
            cells, weights = np.arange(self._strata.size), self._strata.ravel()
        else:
            ids, pairs = group_ids(pl.DataFrame({"cell": self.clusters.of_row * n_parts + part}))
            cells, weights = pairs["cell"].to_numpy(), add_up(ids, len(pairs), self.weight)
        slots = self.clusters.group.astype(np.intp)[cells // n_parts] * n_parts + cells % n_parts
        sums, squares = (
            add_up(slots, self.n_groups * n_parts, weights, x) for x in (None, weights)
        )
        return np.asarray(np.nan_to_num(sums**2 / squares).reshape(-1, n_parts))

    @cached_property
    def weights_differ(self) -> Array:
        """For each group. A compact log holds mean weights, so last digits do not count."""
        if self.importance is None:
            return np.zeros(self.n_groups, bool)
        typical = self.by_row(self.sum(self.importance) / self.total)
        is_odd = np.abs(self.importance / typical - 1) > 1e-9
        if self.n is not None:  # only rows of one weight merge into a whole number of them
            is_odd |= np.abs(self.n - self.n.round()) > 1e-9 * self.n
        return np.asarray(self.sum(is_odd) > 0)

    @property
    def is_plain(self) -> Array:
        """For each group, whether its rows are independent and of equal weight."""
        return ~self.weights_differ & (self.clusters is None)

    @cached_property
    def n_units(self) -> Array:
        if self.clusters is None:
            return add_up(self.group, self.n_groups, self.n)
        return self.over_units(self._cluster_weights > 0)

    @cached_property
    def size(self) -> Array:
        """The effective number of units."""
        if self.clusters is None:
            return self.rows
        return np.asarray(self.total**2 / self.over_units(*[self._cluster_weights] * 2))

    @cached_property
    def rows(self) -> Array:
        """The effective number of rows."""
        return self.total if self.importance is None else self.total**2 / self.sum(self.importance)

    @property
    def degrees(self) -> Array:
        """Of a variance that the metric's own form gives for rows, and only clusters leave open."""
        if self.clusters is None:
            return np.full(self.n_groups, np.inf)
        return np.where(self.n_units > 1, (self.size - 1).clip(1), np.nan)

    def influence(self, slopes: Array) -> Array:
        """What each unit adds to an estimate, from its derivative by each row's weight."""
        if self.clusters is not None:
            sums = add_up(self._slots, self._inflation.size, slopes, self.weight)
            return np.asarray(
                np.einsum("ij,ij->i", sums.reshape(self._inflation.shape), self._inflation)
            )

        def of_rows(block: slice) -> Array:
            slots = self._stratum(block, self.group[block].astype(np.intp))
            if self.importance is None:
                return np.asarray(slopes[block] * _inflation(1 / self._totals, 0.5).take(slots))
            weight = self.importance[block]
            return np.asarray(
                slopes[block] * weight * _inflation(weight / self._totals.take(slots), 0.5)
            )

        return by_block(of_rows, len(slopes))

    def influence_of_parts(self, part: Array, n_parts: int) -> Array:
        """For clusters: a line for each part, of the influence on its weight."""
        assert self.clusters is not None
        size, own = len(self.clusters.group), self.clusters.of_row
        slots = by_block(lambda block: own[block] * n_parts + part[block], len(own))
        inflation = by_block(lambda block: self._inflation.take(self._slots[block]), len(own))
        return add_up(slots, size * n_parts, self.weight, inflation).reshape(size, n_parts).T

    def spread(self, influence: Array) -> Spread:
        sums = self.over_units(*[influence] * 2), self.over_units(*[influence] * 4)
        return Spread.of_sums(*sums, self.n_units, self.size)

    def over_units(self, *factors: Array) -> Array:
        """Each group's sum of the product of values per unit. Of two influences, the covariance."""
        if self.clusters is None:
            return add_up(self.group, self.n_groups, *factors, self.n)
        return add_up(self.clusters.group, self.n_groups, *factors)

    def covariance(self, influences: Array) -> Array:
        """For each group, the matrix of the estimates whose influences are the lines."""
        if len(influences) ** 2 < self.n_groups or len(influences) <= 4:
            found = np.empty((self.n_groups, len(influences), len(influences)))
            for i, j in zip(*np.triu_indices(len(influences)), strict=True):
                found[:, i, j] = found[:, j, i] = self.over_units(influences[i], influences[j])
            return found
        group = self.group if self.clusters is None else self.clusters.group
        repeats = 1 if self.n is None or self.clusters else self.n
        sides = influences * repeats, influences
        return np.array(
            [sides[0][:, own] @ sides[1][:, own].T for own in group == np.c_[: self.n_groups]]
        )

    def _stratum(self, block: slice, slots: Array) -> Array:
        """The slots of some rows, each parted into the strata."""
        return slots if self.is_positive is None else 2 * slots + self.is_positive[block]

    @cached_property
    def _totals(self) -> Array:
        """The weight of each group and stratum."""
        return (
            self.total[:, None] if self.is_positive is None else self.sums_by(self.is_positive, 2)
        )

    @cached_property
    def _slots(self) -> Array:
        assert self.clusters is not None
        own = self.clusters.of_row
        return by_block(lambda block: self._stratum(block, own[block]), len(own))

    @cached_property
    def _strata(self) -> Array:
        """The weight of each cluster and stratum."""
        assert self.clusters is not None
        shape = len(self.clusters.group), self._totals.shape[1]
        return add_up(self._slots, shape[0] * shape[1], self.weight).reshape(shape)

    @cached_property
    def _cluster_weights(self) -> Array:
        return np.asarray(np.einsum("ij->i", self._strata))

    @cached_property
    def _inflation(self) -> Array:
        return _inflation(self._strata / self.by_unit(self._totals).clip(1e-300), 1)


def _inflation(share: Array, power: float) -> Array:
    """A unit pulls the estimate towards itself by its share, and so seems less far off.

    For rows, a power of ½ turns n into n − 1. Clusters, few and unequal, get the jackknife's 1.
    """
    return np.asarray(1 / np.maximum(1 - share, 1e-12) ** power)
