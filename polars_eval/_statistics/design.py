"""From influences to a variance, under weights, counts and clusters. Nothing else makes one."""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polars_eval._arrays import Array
from polars_eval._tables.kernel.group_ids import group_ids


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
        n = (
            None
            if rows["n"].min() == rows["n"].max() == 1
            else rows["n"].cast(pl.Float64).to_numpy()
        )
        importance = (
            rows["importance"].cast(pl.Float64).to_numpy() if "importance" in rows else None
        )
        if clusters is None and "cluster" in rows:
            clusters = Clusters.of(rows, n_groups)
        return cls(rows["group"].to_numpy(), n_groups, n, importance, clusters)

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
        slots = part if self.n_groups == 1 else self.group.astype(np.intp) * n_parts + part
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
        slots, cluster = self.group.astype(np.int64) * n_parts + part, self.clusters.of_row
        size = len(self.clusters.group)
        cells = csr_array((self._weights, (slots, cluster)), (self.n_groups * n_parts, size))
        sizes: Array = np.nan_to_num(cells.sum(axis=1) ** 2 / (cells**2).sum(axis=1))
        return sizes.reshape(-1, n_parts)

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
        if self.clusters is None:
            return np.asarray(slopes * self._row_factors)
        sums = add_up(self._slots, self._inflation.size, slopes, self.weight)
        return np.asarray(
            np.einsum("ij,ij->i", sums.reshape(self._inflation.shape), self._inflation)
        )

    def influence_of_parts(self, part: Array, n_parts: int) -> Array:
        """For clusters: a line for each part, of the influence on its weight."""
        assert self.clusters is not None
        size = len(self.clusters.group)
        slots = self.clusters.of_row + size * part.astype(np.intp)
        inflation = self._inflation.take(self._slots)
        return add_up(slots, size * n_parts, self.weight, inflation).reshape(n_parts, -1)

    def spread(self, influence: Array) -> Spread:
        squares = influence * influence
        sums = self.over_units(squares), self.over_units(squares, squares)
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

    @property
    def _weights(self) -> Array:
        return np.ones(len(self.group)) if self.weight is None else self.weight

    @cached_property
    def _cluster_weights(self) -> Array:
        assert self.clusters is not None
        return add_up(self.clusters.of_row, len(self.clusters.group), self.weight)

    @cached_property
    def _slots(self) -> Array:
        assert self.clusters is not None
        own = self.clusters.of_row
        return own if self.is_positive is None else 2 * own + self.is_positive

    # A unit pulls the estimate towards itself by its share h, and so seems less far off. For rows,
    # 1 / √(1 − h) turns n into n − 1. Clusters, few and unequal, get the jackknife's 1 / (1 − h).

    @cached_property
    def _row_factors(self) -> Array:
        weight = 1 if self.importance is None else self.importance
        if self.is_positive is None:
            total = self.by_row(self.total)
        else:
            totals = self.sums_by(self.is_positive, 2)
            total = np.where(self.is_positive, self.by_row(totals[:, 1]), self.by_row(totals[:, 0]))
        return np.asarray(weight / np.sqrt(np.maximum(1 - weight / total, 1e-12)))

    @cached_property
    def _inflation(self) -> Array:
        """For each cluster and stratum."""
        assert self.clusters is not None
        own, totals = self._cluster_weights[:, None], self.total[:, None]
        if self.is_positive is not None:
            own = add_up(self._slots, 2 * len(own), self.weight).reshape(-1, 2)
            totals = self.sums_by(self.is_positive, 2)
        share = np.nan_to_num(own / self.by_unit(totals))
        return np.asarray(1 / np.maximum(1 - share, 1e-12))


def add_up(slots: Array, n_slots: int, *factors: Array | None) -> Array:
    """The sum of the factors' product in each slot. None is 1."""
    given = [factor for factor in factors if factor is not None]
    if n_slots == 1 and not given:
        return np.array([len(slots)], float)
    if n_slots == 1:  # not BLAS, whose sums depend on its thread count
        return np.array([np.einsum(",".join("i" * len(given)) + "->", *given, dtype=float)])
    product = reduce(np.multiply, given) if given else None
    return np.bincount(slots, product, n_slots).astype(float, copy=False)
