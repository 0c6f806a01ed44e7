"""How rows weigh and hang together, and from that, how much a sum over them varies."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._tables.kernel.group_ids import group_ids


@dataclass(frozen=True, eq=False)
class Spread:
    """An estimate's variance and skewness, and the degrees of freedom of that variance."""

    variance: Array
    skewness: Array
    degrees: Array


class Design:
    """Rows in any order. A *unit* is a cluster or, without clusters, a row.

    Args:
        rows: `group` (below `n_groups`), `n`, and perhaps `importance` and `cluster`. All have
            weight.
    """

    def __init__(self, rows: pl.DataFrame, n_groups: int) -> None:
        self.rows, self.n_groups = rows, n_groups
        self.is_clustered = "cluster" in rows
        self.group = rows["group"].to_numpy()
        self.n = None if rows["n"].max() == 1 else rows["n"].cast(pl.Float64).to_numpy()
        self.importance = (
            rows["importance"].cast(pl.Float64).to_numpy() if "importance" in rows else None
        )
        given = [factor for factor in (self.n, self.importance) if factor is not None]
        self.weight: Array | None = reduce(np.multiply, given) if given else None

    @cached_property
    def total(self) -> Array:
        return add_up(self.group, self.n_groups, self.weight)

    def sum(self, values: Array) -> Array:
        """Each group's weighted sum."""
        return add_up(self.group, self.n_groups, values, self.weight)

    def by_row(self, values: Array) -> Array:
        """From a value per group."""
        return values if self.n_groups == 1 else values.take(self.group, axis=0)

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
        shares = self.sums_by(part, n_parts, self.importance / self.by_row(self.total))
        return np.asarray(np.nan_to_num(weights / self.total[:, None] * weights / shares))

    # Units.

    @cached_property
    def _units(self) -> tuple[Array, Array]:
        """Each row's cluster, and each unit's group. Some clusters may have no rows."""
        if not self.is_clustered:
            return self.group[:0], self.group
        ids, table = group_ids(self.rows.select(*["group"] * (self.n_groups > 1), "cluster"))
        groups = table["group"].to_numpy() if "group" in table else np.zeros(len(table), np.uint32)
        return ids.astype(np.intp), groups

    @property
    def cluster(self) -> Array:
        return self._units[0]

    @property
    def n_clusters(self) -> int:
        return len(self._units[1])

    def per_unit(self, values: Array | None) -> Array:
        """Each unit's weighted sum, or its weight. A row that occurs `n` times is there once."""
        cluster, groups = self._units
        if self.is_clustered:
            return add_up(cluster, len(groups), values, self.weight)
        if values is None:
            return np.broadcast_to(1.0, len(groups)) if self.importance is None else self.importance
        return values if self.importance is None else values * self.importance

    def per_cluster(self, part: Array, n_parts: int) -> Array:
        """The weight of each cluster and part."""
        slots = self.cluster * n_parts
        slots += part
        return add_up(slots, self.n_clusters * n_parts, self.weight).reshape(-1, n_parts)

    def over_units(self, *factors: Array) -> Array:
        """Each group's sum of the product of values per unit."""
        repeats = None if self.is_clustered else self.n
        return add_up(self._units[1], self.n_groups, *factors, repeats)

    def by_unit(self, values: Array) -> Array:
        """From a value per group."""
        return values if self.n_groups == 1 else values.take(self._units[1], axis=0)

    @cached_property
    def _shares(self) -> Array:
        return np.asarray(self.per_unit(None) / self.by_unit(self.total))

    @cached_property
    def n_units(self) -> Array:
        return self.over_units(self._shares > 0) if self._varies else self.total

    @cached_property
    def size(self) -> Array:
        """The effective number of units."""
        return 1 / self.over_units(self._shares, self._shares) if self._varies else self.total

    @property
    def _varies(self) -> bool:
        return self.is_clustered or self.importance is not None

    @cached_property
    def _inflation(self) -> Array:
        return self.inflation(self._shares if self._varies else self.by_unit(1 / self.total))

    def inflation(self, share: Array) -> Array:
        """A unit pulls the estimate towards itself by its share, and so seems less far off.

        For rows, this turns n into n - 1 in a variance. Clusters, which are few and unequal, get
        the jackknife's larger correction.
        """
        rest = np.maximum(1 - share, 1e-12)
        return np.asarray(1 / (rest if self.is_clustered else np.sqrt(rest)))

    def influence(self, slopes: Array) -> Array:
        """What each unit adds to an estimate, from its derivative by each row's weight."""
        return np.asarray(self.per_unit(slopes) * self._inflation)

    def spread(self, influence: Array) -> Spread:
        """Where few units carry the variance, it is itself unsure: Satterthwaite's rule."""
        squares = influence * influence
        variance = np.where(self.n_units > 1, self.over_units(squares), np.nan)
        excess = self.over_units(squares, squares) / variance**2 - 1 / self.n_units
        degrees = np.fmin(self.size - 1, 2 / excess.clip(0)).clip(1)
        skewness = np.nan_to_num(self.over_units(squares, influence) / variance**1.5)
        return Spread(variance, skewness, degrees)


def add_up(slots: Array, n_slots: int, *factors: Array | None) -> Array:
    """The sum of the factors' product in each slot. None is 1."""
    given = [factor for factor in factors if factor is not None]
    if n_slots == 1 and not given:
        return np.array([len(slots)], float)
    if n_slots == 1:  # not BLAS, whose sums depend on its thread count
        return np.array([np.einsum(",".join("i" * len(given)) + "->", *given, dtype=float)])
    product = reduce(np.multiply, given) if given else None
    return np.bincount(slots, product, n_slots).astype(float, copy=False)
