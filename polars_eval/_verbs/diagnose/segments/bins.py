"""A feature of the searched rows as a bin for each row, and the conditions open on those bins."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import lgamma, log

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import run
from polars_eval._statistics.blocks import add_up
from polars_eval._verbs.diagnose.segments.conditions import Condition, Subject
from polars_eval._verbs.diagnose.segments.edges import edges_of
from polars_eval._verbs.diagnose.segments.features import is_ordered

_COARSE_RANGES = 16
_COARSE_VALUES = 48
_MOST_VALUES = 1_000
_MOST_FOR_EDGES = 400_000  # rows, past which a sample places the edges


@dataclass(frozen=True, eq=False)
class Choices:
    """Conditions, each a run of the bins in `order` and perhaps the last bin too.

    Attributes:
        cost: Twice the log of how many conditions are as simple. The best of so many gains about
            that much z² by chance.
    """

    order: Array
    start: Array
    stop: Array
    with_last: Array
    cost: Array

    def __add__(self, other: "Choices") -> "Choices":
        """Both have the same `order`."""
        names = ("start", "stop", "with_last", "cost")
        both = (np.concatenate([getattr(self, name), getattr(other, name)]) for name in names)
        return Choices(self.order, *both)

    def sums(self, table: Array) -> Array:
        """From a table whose last axis is the bins to one whose last axis is the conditions."""
        running = np.zeros((*table.shape[:-1], len(self.order) + 1), table.dtype)
        np.cumsum(table.take(self.order, axis=-1), axis=-1, out=running[..., 1:])
        sums = running.take(self.stop, axis=-1)
        sums -= running.take(self.start, axis=-1)
        if self.with_last.any():
            sums += table[..., -1:] * self.with_last
        return sums

    def bins(self, index: int, size: int) -> Array:
        held = np.zeros(size, bool)
        held[self.order[self.start[index] : self.stop[index]]] = True
        held[-1] |= self.with_last[index]
        return held


class Bins:
    """The last bin holds the missing values. A condition is a Boolean for each bin.

    Attributes:
        codes: The bin of each searched row.
        coarse: The coarse bin of each bin. Pairs of features are searched on those.
    """

    subject: Subject
    codes: Array
    coarse: Array

    @property
    def size(self) -> int:
        return len(self.coarse)

    @property
    def coarse_size(self) -> int:
        return int(self.coarse[-1]) + 1

    @cached_property
    def coarse_codes(self) -> Array:
        return self.coarse.astype(np.uint16).take(self.codes)

    @cached_property
    def is_used(self) -> Array:
        return np.asarray(add_up(self.codes, self.size) > 0)

    @cached_property
    def coarse_choices(self) -> Choices:
        raise NotImplementedError

    def choices(self, weakness: Callable[[], Array], current: Array | None) -> Choices:
        """The conditions worth a try, given how weak each bin is, and the one now in place."""
        raise NotImplementedError

    def narrowed(self, held: Array, is_needed: Array, is_spare: Array) -> Array:
        """Without the spare bins, as far as a condition of this kind can leave them out."""
        return np.asarray(held & ~is_spare)

    def condition(self, held: Array) -> Condition:
        if not held[:-1].any():
            return self.subject.missing()
        if held[:-1].all():
            return self.subject.present()
        condition = self._condition(held[:-1])
        return self.subject.or_missing(condition) if held[-1] & self.is_used[-1] else condition

    def _condition(self, held: Array) -> Condition:
        raise NotImplementedError


class Ranges(Bins):
    def __init__(
        self, subject: Subject, values: pl.Series, rows: Array | slice, counts: Array
    ) -> None:
        self.subject, self._values = subject, values
        searched = values[rows]
        searched = searched.fill_nan(None) if subject.has_nan else searched
        some: Array | slice = slice(None)
        if len(searched) > _MOST_FOR_EDGES:
            some = np.sort(
                np.random.default_rng(0).integers(len(searched), size=_MOST_FOR_EDGES // 4)
            )
        self._edges = edges_of(searched[some], counts[some])
        self._end = len(self._edges) + 1
        value, place = pl.col("value"), partial(self._edges.search_sorted, side="right")
        found = value.to_physical().map_batches(place, pl.get_index_type(), is_elementwise=True)
        code = pl.when(value.is_null()).then(self._end).otherwise(found).cast(pl.UInt16)
        self.codes = (
            run(pl.LazyFrame({"value": searched}).select(code), len(searched))
            .to_series()
            .to_numpy()
        )
        self._cuts = np.arange(self._end + 1)
        if self._end > _COARSE_RANGES:
            reached = np.bincount(self.codes[some], counts[some], self._end)[: self._end].cumsum()
            marks = np.arange(1, _COARSE_RANGES) / _COARSE_RANGES * reached[-1]
            places = np.searchsorted(reached, marks)
            frequent = places[1:][places[1:] == places[:-1]]
            self._cuts = np.unique(np.r_[0, places + 1, frequent, self._end])
        self.coarse = np.searchsorted(self._cuts, np.arange(self._end + 1), side="right") - 1

    @cached_property
    def coarse_choices(self) -> Choices:
        start, stop = np.triu_indices(len(self._cuts), 1)
        return self._ranges(start, stop, len(self._cuts) - 1, or_missing=False)

    def choices(self, weakness: Callable[[], Array], current: Array | None) -> Choices:
        """The usual ranges, and all that keep one end of the current. Every one is too many."""
        held = np.flatnonzero([] if current is None else current[:-1])
        if not len(held):
            return self._usual
        return self._usual + self._from([held[0], held[-1] + 1])

    @cached_property
    def _usual(self) -> Choices:
        """The coarse ranges, each bin alone, and all that are open at one end."""
        start, stop = (self._cuts[ends] for ends in np.triu_indices(len(self._cuts), 1))
        single = np.arange(self._end)
        ends = np.r_[start, single], np.r_[stop, single + 1]
        return self._from([0, self._end]) + self._ranges(*ends, self._end, or_missing=True)

    def _from(self, ends: list[int]) -> Choices:
        one, other = np.repeat(ends, self._end + 1), np.tile(np.arange(self._end + 1), len(ends))
        start, stop = np.minimum(one, other)[one != other], np.maximum(one, other)[one != other]
        return self._ranges(start, stop, self._end, or_missing=True)

    def narrowed(self, held: Array, is_needed: Array, is_spare: Array) -> Array:
        needed, narrow = np.flatnonzero(is_needed[:-1]), held.copy()
        ends = [slice(needed[0]), slice(needed[-1] + 1, -1)] if len(needed) else [slice(-1)]
        for end in (*ends, slice(-1, None)):
            narrow[end] &= not is_spare[end].any()
        return narrow

    def _ranges(self, start: Array, stop: Array, end: int, *, or_missing: bool) -> Choices:
        ends = (start > 0).astype(int) + (stop < end)
        # Neighbouring edges select nearly the same rows, so more of them are no more choice.
        cost = 2 * log(2) + ends * 2 * log(min(self._end, _COARSE_RANGES) / 2 + 0.5)
        plain = Choices(np.arange(end), start, stop, np.zeros(len(start), bool), cost)
        if not self.is_used[-1]:
            return plain
        nothing = np.zeros(1, int)
        missing = Choices(plain.order, nothing, nothing, np.array([True]), np.array([2 * log(2)]))
        either = replace(plain, with_last=~plain.with_last, cost=cost + 2 * log(2))
        return plain + missing + either if or_missing else plain + missing

    def _condition(self, held: Array) -> Condition:
        first, last = np.flatnonzero(held)[[0, -1]].tolist()
        low = self._edges[first - 1] if first else None
        high = self._edges[last] if last < len(self._edges) else None
        condition = self.subject.between(low, high)
        name = self.subject.name
        inside = self._values.filter(condition.holds({name: self._values})).to_physical()
        if len(inside) and (only := inside[0]) == inside.min() == inside.max():
            return replace(condition, text=f"{name} = {self.subject.written(only)}")
        return condition


class Sets(Bins):
    """The commonest values come first, then one bin for all the others."""

    def __init__(self, subject: Subject, coded: "Coded", rows: Array | slice) -> None:
        self.subject, self._coded, self.codes = subject, coded, coded.codes[rows]
        listed = min(len(coded.values), _COARSE_VALUES)
        self.coarse = np.r_[np.arange(len(coded.values) + 1).clip(max=listed), listed + 1]

    @cached_property
    def coarse_choices(self) -> Choices:
        size = self.coarse_size
        start = np.r_[: size - 2, size - 1]
        cost = np.full(len(start), 2 * log(max(self.is_used.sum(), 1)))
        return Choices(np.arange(size), start, start + 1, np.zeros(len(start), bool), cost)

    def choices(self, weakness: Callable[[], Array], current: Array | None) -> Choices:
        """Each value alone, and the weakest two, three and so on."""
        used = np.flatnonzero(self.is_used)
        order, count = used[np.argsort(-weakness()[used], kind="stable")], len(used)
        start = np.r_[np.arange(count), np.zeros(count, int)]
        stop = np.tile(np.arange(count) + 1, 2)
        ways = self._log_factorials
        cost = 2 * (ways[count] - ways[stop - start] - ways[count - stop + start])
        return Choices(order, start, stop, np.zeros(len(start), bool), cost)

    @cached_property
    def _log_factorials(self) -> Array:
        return np.array([lgamma(count + 1) for count in range(self.size + 1)])

    def _condition(self, held: Array) -> Condition:
        values, listed = self._coded.values, held[:-1]
        if listed.all() and not self._coded.has_others:
            return self.subject.present()
        # The others have no names here, so they can only be taken in by leaving the rest out.
        negated = held[-1] if self._coded.has_others else listed.sum() > max(3, (~listed).sum())
        return self.subject.among(
            values.filter(listed != negated).sort().to_list(), negated=negated
        )


@dataclass(frozen=True, eq=False)
class Coded:
    """Text or Booleans as the bins of `Sets`, for all of a group's rows."""

    values: pl.Series
    has_others: bool
    codes: Array

    @classmethod
    def of(cls, feature: pl.Series, counts: Array) -> "Coded":
        feature = feature if feature.dtype == pl.Boolean else feature.cast(pl.String)
        table, value = pl.LazyFrame({"value": feature, "count": counts}), pl.col("value")
        totals = table.drop_nulls().group_by("value").agg(pl.col("count").sum())
        ranked = totals.sort("count", "value", descending=[True, False]).head(_MOST_VALUES + 1)
        found = ranked.collect()["value"]
        values = found.head(_MOST_VALUES)
        listed = value.cast(pl.String).cast(pl.Enum(values.cast(pl.String)), strict=False)
        code = listed.to_physical().cast(pl.UInt16).fill_null(len(values)) + value.is_null()
        codes = run(table.select(code), len(feature)).to_series().to_numpy()
        return cls(values, len(found) > len(values), codes)


@dataclass(frozen=True, eq=False)
class Feature:
    """One feature of all of a group's rows."""

    subject: Subject
    values: pl.Series
    counts: Array

    @cached_property
    def _coded(self) -> Coded:
        return Coded.of(self.values, self.counts)

    def identity(self) -> Array:
        """Numbers that are equal only for rows that no condition tells apart."""
        if not is_ordered(self.values.dtype):
            return self._coded.codes
        if self.values.dtype.is_float():
            return self.values.cast(pl.Float64).to_numpy()
        whole = self.values.to_physical().cast(pl.Int64, wrap_numerical=True)
        return whole.fill_null(-(2**63) + 12_345).to_numpy()

    def binned(self, rows: Array | slice = slice(None), counts: Array | None = None) -> Bins:
        if is_ordered(self.values.dtype):
            return Ranges(
                self.subject, self.values, rows, self.counts if counts is None else counts
            )
        return Sets(self.subject, self._coded, rows)
