"""How rows meet their windows in one read, before the span of the log is known.

The starts and ends of all windows cut time into *slots*, each of which lies wholly inside or
outside any window. Rows are reduced by the start of their slot, and slots then join their windows.
"""

from dataclasses import replace
from datetime import timedelta
from functools import partial
from typing import cast

import polars as pl

from polars_eval._errors import check_size
from polars_eval._inputs.columns import Column
from polars_eval._plans import in_order, join, run
from polars_eval._tables.reading import Reading
from polars_eval._verbs.measure.windows import Windows

_MOST_ON_GRID = 100_000
_NO_WINDOW = 2**32 - 1


def slot_column(clock: Column, windows: Windows) -> Column:
    slots = _Slots(windows, clock)
    expr = clock.expr.map_batches(slots, clock.dtype, is_elementwise=True)
    return Column("time", f"slot of {clock.name}", expr, clock.dtype)


def windows_of(times: pl.Series, windows: Windows, clock: Column, groups: int) -> pl.DataFrame:
    """The bounds of the windows over these times, unless they are too many for so many groups."""
    if not times.count():
        return pl.DataFrame(schema=dict.fromkeys(("start", "end", "previous"), windows.dtype))
    span = _span(times)
    first, last = span.cast(windows.instant).dt.epoch("us")
    every = windows.every
    check_size(
        ((last - first) // (every.length // timedelta(microseconds=1)) + 1) * groups,
        f"The {clock} runs from {' to '.join(span.cast(pl.String))}, so every={every.text!r}",
        "Use a longer every= or fewer keys, or filter out stray times.",
    )
    return windows.covering(span)


def in_windows(bounds: pl.DataFrame, key: str, table: pl.LazyFrame) -> pl.LazyFrame:
    """Each row once for every window that holds its slot, with the window's number in `key`."""
    slot, window = pl.col(key), pl.col("window")
    starts, ends = bounds["start"].to_physical(), bounds["end"].to_physical()
    if (starts[1:] >= ends[:-1]).all():  # then a slot has one window at most
        edges = pl.concat([starts, ends]).sort()
        place = pl.int_range(len(edges) + 1, dtype=pl.UInt32, eager=True)
        numbers = (place // 2).set(place % 2 == 0, _NO_WINDOW)
        window = slot.map_batches(_Steps(edges, numbers), pl.UInt32, is_elementwise=True)
        return table.with_columns(window).filter(slot.ne_missing(_NO_WINDOW))
    # A month back from the 31st is the 28th again, so a later window may start earlier.
    earliest = starts.reverse().cum_min().reverse()
    counts = pl.int_range(len(ends) + 1, dtype=pl.UInt32, eager=True)
    reach = partial(_reach, _Steps(ends, counts), _Steps(earliest, counts))
    windows = slot.map_batches(reach, pl.List(pl.UInt32), is_elementwise=True)
    spread = table.with_columns(window=windows).explode("window", empty_as_null=False)
    is_inside = pl.lit(starts).gather(window) <= slot.to_physical()
    return spread.filter(is_inside | slot.is_null()).with_columns(window.alias(key)).drop("window")


def with_every_window(reading: Reading, count: int, known: pl.DataFrame | None = None) -> Reading:
    """Each group with all `count` windows, which are the last key, and its rows without a time.

    The groups are those of `known`, if some may have no row in any window.
    """
    *keys, last = reading.keys

    def filled(groups: pl.DataFrame) -> pl.DataFrame:
        grid = pl.LazyFrame({last: pl.int_range(count, dtype=pl.UInt32, eager=True)})
        found = groups.lazy()
        every = found if known is None else known.lazy()
        grid = join(every.select(keys).unique(), grid, []) if keys else grid
        timed = join(grid, found, reading.keys).with_columns(pl.exclude(reading.keys).fill_null(0))
        return run(in_order(pl.concat([timed, found.filter(pl.col(last).is_null())]), reading.keys))

    parts = {flag: with_every_window(part, count, known) for flag, part in reading.parts.items()}
    return replace(reading, groups=filled(reading.groups), parts=parts)


class _Steps:
    """From a time to the value at the number of the rising cuts that it has reached."""

    def __init__(self, cuts: pl.Series, values: pl.Series) -> None:
        import numpy as np

        self._edges, self._dtype = cuts.to_physical().to_numpy(), values.dtype
        self._values = values.to_physical().to_numpy()
        # Cuts on a coarse grid, such as days, are found by dividing, at a tenth of a search's cost.
        edges, step = self._edges, int(np.gcd.reduce(np.diff(self._edges)))
        size = (int(edges[-1]) - int(edges[0])) // step if step else _MOST_ON_GRID
        self._step = step if size < _MOST_ON_GRID else None
        if self._step:
            reached = edges.searchsorted(edges[0] + step * np.arange(size + 1), "right")
            self._values = self._values[np.append(0, reached)]

    def __call__(self, times: pl.Series) -> pl.Series:
        if times.has_nulls():
            return self(times.to_physical().fill_null(0)).set(times.is_null(), None)
        instants = times.to_physical().to_numpy()
        if self._step:
            first, offset = divmod(int(self._edges[0]), self._step)
            places = (instants - offset) // self._step - (first - 1)
        else:
            places = self._edges.searchsorted(instants, "right")
        return pl.Series(self._values.take(places, mode="clip")).cast(self._dtype)


def _reach(first: _Steps, beyond: _Steps, slots: pl.Series) -> pl.Series:
    return pl.int_ranges(first(slots), beyond(slots), dtype=pl.UInt32, eager=True)


class _Slots:
    """Gives each time of a batch the start of its slot. Batches may come on several threads."""

    def __init__(self, windows: Windows, clock: Column) -> None:
        self._windows, self._clock = windows, clock
        self._known: tuple[int, int, _Steps] | None = None  # from where to where, and the slots

    def __call__(self, times: pl.Series) -> pl.Series:
        if not times.count():
            return times
        first, last = _extremes(times)
        if known := self._known:
            low, high, slots = known
            if low <= first and last < high:
                return slots(times)
            # The batches of an unsorted log all span nearly the same time, so one layout serves.
            if max(high, last) - min(low, first) < 2 * (last - first):
                first, last = min(low, first), max(high - 1, last)
        windows, span = self._windows, pl.Series([first, last]).cast(times.dtype)
        bounds = windows_of(span, windows, self._clock, groups=1)
        cuts = pl.concat([bounds["previous"], bounds["end"][-1:]])
        if windows.period != windows.every:
            cuts = pl.concat([cuts, windows.starts_between(_span(cuts))]).unique().sort()
        self._known = *_extremes(cuts), (slots := _Steps(cuts[1:], cuts))
        return slots(times)


def _extremes(times: pl.Series) -> tuple[int, int]:
    instants = times.to_physical()
    return cast("tuple[int, int]", (instants.min(), instants.max()))


def _span(times: pl.Series) -> pl.Series:
    return pl.Series(_extremes(times)).cast(times.dtype)
