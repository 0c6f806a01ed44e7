"""The rows to search and the rows to confirm on, drawn whatever the order of the rows."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._statistics.design import Design

# Of each class, so that a rare one keeps half of its rows in a large log.
_MOST_SEARCHED = 150_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False)
class Subset:
    """Some of a group's rows.

    Attributes:
        rows: Their positions in the group.
        count: How many equal rows each stands for.
        weight: The weight of all those together.
        cluster: A number for each row's cluster, from 0.
    """

    rows: Array
    count: Array
    weight: Array
    cluster: Array | None

    @classmethod
    def of(cls, rows: pl.DataFrame) -> "Subset":
        """All of them, from `n`, and perhaps `importance` and `cluster`."""
        count = rows["n"].to_numpy()
        weight, cluster = count.astype(float), None
        if "importance" in rows:
            importance = rows["importance"].cast(pl.Float64).to_numpy()
            weight *= importance / importance.max()  # whose squares cannot overflow
        if "cluster" in rows:
            names = rows["cluster"]
            names = names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
            cluster = names.rank("dense").to_numpy().astype(np.intp) - 1
        return cls(np.arange(len(rows)), count, weight, cluster)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array) -> "Subset":
        cluster = None if self.cluster is None else self.cluster[chosen]
        return Subset(self.rows[chosen], self.count[chosen], self.weight[chosen], cluster)

    @property
    def design(self) -> Design:
        """As if the rows were independent."""
        return Design(np.zeros(len(self), np.uint8), 1, self.count, self.weight / self.count)

    @property
    def squared(self) -> Array:
        """The sum of the equal rows' squared weights."""
        return np.asarray(self.weight**2 / self.count)


def hold_out(
    whole: Subset, identity: Iterable[Array], strata: Array, seed: int
) -> tuple[Subset, Subset]:
    """The two samples, of which no row and no cluster is in both.

    Rows are put in the order of a hash of their `identity`, and equal ones are merged. Drawing by
    the hash itself would keep equal rows together, and so split the rows by their outcome.
    """
    rng = np.random.default_rng(seed)
    importance = whole.weight / whole.count
    rounded = importance.astype(np.float32)  # so that the scale of the weights does not matter
    own = [rounded] if whole.cluster is None else [rounded, whole.cluster]
    order, starts = _runs(_hashed(len(whole), identity, own))
    rows, count = order[starts], np.add.reduceat(whole.count[order], starts)
    stratum = strata[rows] + 1

    is_open = np.ones(len(rows), bool)
    if whole.cluster is not None:
        is_open = (rng.permutation(whole.cluster.max() + 1) % 2 == 0)[whole.cluster[rows]]
    sizes = np.bincount(stratum, count * is_open).clip(min=1)
    chance = np.minimum(0.5 if whole.cluster is None else 1, _MOST_SEARCHED / sizes)[stratum]
    drawn = rng.binomial(count * is_open, chance)

    def sample(rows: Array, count: Array, chance: Array | float) -> Subset:
        cluster = None if whole.cluster is None else whole.cluster[rows]
        return Subset(rows, count, importance[rows] * count / chance, cluster)

    left = np.zeros(len(whole))  # back in the order of the group, which is quicker to read
    left[rows] = count - drawn if whole.cluster is None else count * ~is_open
    held = np.flatnonzero(left)
    kept = 1 - np.minimum(0.5, _MOST_SEARCHED / sizes)[strata[held] + 1]
    searched = np.flatnonzero(drawn)
    return (
        sample(rows[searched], drawn[searched], chance[searched]),
        sample(held, left[held], kept if whole.cluster is None else 0.5),
    )


def _hashed(size: int, *columns: Iterable[Array]) -> Array:
    """Not Polars' hash, which changes between its versions."""
    hashes, shifted = np.zeros(size, np.uint64), np.empty(size, np.uint64)
    for column in (column for some in columns for column in some):
        if column.dtype.kind == "f":
            hashes += column.astype(np.float64, copy=False).view(np.uint64)
        else:
            np.add(hashes, column, out=hashes, casting="unsafe", dtype=np.uint64)
        for _ in range(2):
            hashes ^= np.right_shift(hashes, np.uint64(32), out=shifted)
            hashes *= _ODD
    return hashes


def _runs(hashes: Array) -> tuple[Array, Array]:
    """The rows in order, and where each run of equal hashes starts among them."""
    order = pl.Series(hashes).arg_sort().to_numpy()
    ordered = hashes[order]
    return order, np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]])
