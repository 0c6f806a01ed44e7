"""How rows meet their windows in one read, before the span of the log is known.

The starts and ends of all windows cut time into *slots*, each of which lies wholly inside or
outside any window. Rows are reduced by the start of their slot, and slots then join their windows.
"""

from dataclasses import replace
from datetime import timedelta
from functools import partial

import polars as pl

from polars_eval._errors import check_size
from polars_eval._inputs.columns import Column
from polars_eval._plans import in_order, join, run
from polars_eval._tables.reading import Reading
from polars_eval._verbs.measure.windows import Windows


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
    # A month back from the 31st is the 28th again, so a later window may start earlier.
    earliest = starts.reverse().cum_min().reverse()
    reach = partial(_reach, ends, earliest)
    windows = slot.to_physical().map_batches(reach, pl.List(pl.UInt32), is_elementwise=True)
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


def _reach(ends: pl.Series, starts: pl.Series, slots: pl.Series) -> pl.Series:
    first, beyond = (bounds.search_sorted(slots, "right") for bounds in (ends, starts))
    windows = pl.int_ranges(first, beyond, dtype=pl.UInt32)
    return pl.select(pl.when(slots.is_not_null()).then(windows)).to_series()


class _Slots:
    """Gives each time of a batch the start of its slot. Batches may come on several threads."""

    def __init__(self, windows: Windows, clock: Column) -> None:
        self._windows, self._clock = windows, clock
        self._known = pl.Series(dtype=windows.dtype)

    def __call__(self, times: pl.Series) -> pl.Series:
        if not times.count():
            return times
        cuts = self._cuts(_span(times))
        place = cuts.search_sorted(times, "right").cast(pl.Int64) - 1
        return cuts.gather(place.set(times.is_null(), None))

    def _cuts(self, span: pl.Series) -> pl.Series:
        """Every start of a slot around the span, and then the end of the last."""
        known, (first, last) = self._known, span.to_physical()
        if len(known):
            low, high = known.gather([0, -1]).to_physical()
            if low <= first and last < high:
                return known
            # The batches of an unsorted log all span nearly the same time, so one layout serves.
            if max(high, last) - min(low, first) < 2 * (last - first):
                span = pl.concat([span, known[:-1]])
        windows = self._windows
        bounds = windows_of(span, windows, self._clock, groups=1)
        cuts = pl.concat([bounds["previous"], bounds["end"][-1:]])
        if windows.period != windows.every:
            cuts = pl.concat([cuts, windows.starts_between(_span(cuts))]).unique().sort()
        self._known = cuts
        return cuts


def _span(times: pl.Series) -> pl.Series:
    return times.gather([times.arg_min() or 0, times.arg_max() or 0])
