"""Where the relevant items of each query stand, and the sums that its metrics are made of.

Items of equal score take their places in any order with equal chance, and each sum is the
expected value (McSherry and Najork, 2008).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.group_ids import Ids
from polars_eval._tables.kernel.ordering import order_rows

Floats = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]


@dataclass(frozen=True, eq=False)
class Ranks:
    """An entry for each relevant item, by query and then from the top.

    Attributes:
        query: Its query's id, which is below `n_queries`.
        above: How many items score higher.
        tied: How many score the same, itself included.
    """

    n_queries: int
    query: Integers
    gain: Floats
    above: Integers
    tied: Integers

    @classmethod
    def of(cls, query: Ids, n_queries: int, score: pl.Series, gain: Floats, depth: int) -> "Ranks":
        """From every item. Those that cannot reach `depth` are left out."""
        if not len(gain):
            nothing = np.zeros(0, np.intp)
            return cls(n_queries, nothing, gain, nothing, nothing)
        order = order_rows(score, gain > 0, query, n_queries, numbered=True)
        at = np.flatnonzero(order.is_positive)
        sizes = np.diff(at.searchsorted(order.bounds))
        if order.starts.all():
            first, end = at, at + 1
        else:
            starts, tie = np.flatnonzero(order.starts), order.starts.cumsum(dtype=np.uint32)[at]
            first, end = starts[tie - 1], starts[tie]
        above = first - order.bounds[:-1].repeat(sizes)
        kept = np.flatnonzero(above < depth) if depth < len(gain) else slice(None)
        query_of = order.groups.repeat(sizes)[kept]
        own = gain[order.rows(at[kept])]
        return cls(n_queries, query_of, own, above[kept], end[kept] - first[kept])

    def discounted_gain(self, depth: int) -> Floats:
        discounts = 1 / np.log2(self._places + 1)
        return self._by_query(self.gain * self._over_places(discounts, depth) / self.tied)

    def hits(self, depth: int) -> Floats:
        return self._by_query(self._reached(depth) / self.tied)

    def precisions(self, depth: int) -> Floats:
        """The sum of the precision at each relevant item."""
        first, size = self._ties
        in_query = np.arange(len(self.query)) - self.query.searchsorted(self.query)
        ahead, peers = in_query[first].repeat(size), (size - 1).repeat(size)
        # At the place p of its tie, it has ahead + 1 + (p - above - 1) * chance hits to its name.
        chance = peers / np.maximum(self.tied - 1, 1)
        inverses = self._over_places(1 / self._places, depth)
        total = (ahead + 1 - chance * (self.above + 1)) * inverses + chance * self._reached(depth)
        return self._by_query(total / self.tied)

    def first_hit(self, depth: int) -> pl.DataFrame:
        """By query: the expected `reciprocal_rank`, and the chance of a `hit`."""
        first, relevant = self._ties
        leads = np.diff(self.query[first], prepend=-1) > 0
        first, relevant = first[leads], relevant[leads]
        tied = self.tied[first]
        ties = {"query": self.query[first], "above": self.above[first], "tied": tied}
        tries = np.minimum(tied - relevant + 1, self._reached(depth)[first])
        step, query = pl.col("step"), pl.col("query")
        chance = pl.col("relevant") / (pl.col("tied") - step)  # of a hit here, given none so far
        found = (
            pl.DataFrame(ties | {"relevant": relevant, "tries": tries})
            .with_columns(step=pl.int_ranges("tries"))
            .explode("step", empty_as_null=False)
            .with_columns(chance=chance, none=(1 - chance).cum_prod().over(query))
        )
        before = pl.when(step == 0).then(1.0).otherwise(pl.col("none").shift())
        inverses = found.select(before * pl.col("chance") / (pl.col("above") + step + 1))
        ids, hit = found["query"].to_numpy(), np.zeros(self.n_queries)
        np.maximum.at(hit, ids, 1 - found["none"].to_numpy())
        ranks = np.bincount(ids, inverses.to_series().to_numpy(), self.n_queries)
        return pl.DataFrame({"reciprocal_rank": ranks, "hit": hit})

    @cached_property
    def _places(self) -> Floats:
        return np.arange(1.0, (self.above + self.tied).max(initial=0) + 1)

    @cached_property
    def _ties(self) -> tuple[Integers, Integers]:
        """The first entry of each tie, and how many it has."""
        changes = (np.diff(values, prepend=-1) != 0 for values in (self.query, self.above))
        first = np.flatnonzero(np.logical_or(*changes))
        return first, np.diff(first, append=len(self.query))

    def _reached(self, depth: int) -> Integers:
        """How many places of its tie lie within the depth."""
        return np.clip(depth - self.above, 0, self.tied)

    def _over_places(self, values: Floats, depth: int) -> Floats:
        """The sum of a value per place over those places."""
        running = np.concatenate([[0], values.cumsum()])
        reached = self._reached(depth)
        summed = running[self.above + reached] - running[self.above]
        return np.where(reached == 1, values[self.above], summed)  # exact where nothing ties

    def _by_query(self, values: NDArray[Any]) -> Floats:
        return np.bincount(self.query, values, self.n_queries).astype(float)
