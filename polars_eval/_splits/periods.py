"""The periods of a backtest, and which rows each one learns from."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

from polars_eval._errors import MOST_LISTED, EvalError, check_size
from polars_eval._inputs.columns import Column
from polars_eval._inputs.roles import PARTS
from polars_eval._splits.constraints import column_values, require_single_rows
from polars_eval._splits.seeded_random import Indices
from polars_eval._verbs.measure.windows import Duration, IntoDuration, Windows, resolve_duration


@dataclass(frozen=True, eq=False)
class Timeline:
    """A frame's rows in time order, so that any stretch of time is a slice of them."""

    clock: Column
    rows: Indices
    times: pl.Series

    @classmethod
    def of(cls, table: pl.DataFrame, clock: Column) -> "Timeline":
        times = column_values(table, clock)
        if times.has_nulls():
            raise EvalError(
                f"The {clock} is null in {times.null_count():,} rows, which are neither past nor "
                f"future. Fill them, or leave them out with filter({clock.code}.is_not_null())."
            )
        rows = np.argsort(times.to_physical().to_numpy(), kind="stable")
        return cls(clock, rows, times.gather(rows))

    def rows_before(self, instants: pl.Series) -> Indices:
        times, bounds = (values.dt.epoch("us").to_numpy() for values in (self.times, instants))
        return np.searchsorted(times, bounds)

    def first_at(self, places: Indices) -> Indices:
        """The first place that has the time of each, so that no cut parts rows of one instant."""
        times = self.times.to_physical().to_numpy()
        return np.searchsorted(times, times[places])

    def earlier(self, instants: pl.Series, by: Duration | None) -> pl.Series:
        if by is None:
            return instants
        windows = Windows(self.clock.dtype, by, by)
        return windows.moved(instants.cast(windows.instant), by, pl.Series([-1] * len(instants)))

    @property
    def span(self) -> str:
        first, last = self.times.gather([0, -1]).cast(pl.String)
        return f"The {self.clock} runs from {first} to {last}"


@dataclass(frozen=True, eq=False)
class Calendar:
    """The checked arguments of `backtest`. `start` holds one instant."""

    clock: Column
    periods: Windows
    start: pl.Series
    gap: Duration | None
    window: Duration | None

    def bounds(self, timeline: Timeline) -> pl.Series:
        """The start of each period, up to one that lies after the last row."""
        every = self.periods.every
        reach = timeline.times.dt.epoch("us")[-1] - self.start.dt.epoch("us")[0]
        # A month or a quarter may be a little shorter than its nominal length.
        count = int(1.01 * reach / (every.length / timedelta(microseconds=1))) + 3
        if reach < 0:
            raise EvalError(
                f"{timeline.span}, so no row is at or after start={self._shown(self.start)!r}. "
                "Start earlier."
            )
        if count > MOST_LISTED:
            raise EvalError(
                f"{timeline.span}, so every={every.text!r} makes more periods than the limit of "
                f"{MOST_LISTED:,}. Use a longer every=, or filter out stray times."
            )
        # Each is counted from the start, so that after February a 31st is a 31st again.
        steps = pl.int_range(count, eager=True)
        return self.periods.moved(self.start.new_from_index(0, count), every, steps)

    def slices(self, timeline: Timeline) -> tuple[pl.Series, Indices]:
        """Each fold's start, and where in the timeline its two parts begin and end."""
        bounds = self.bounds(timeline)
        places = timeline.rows_before(bounds)
        filled = np.flatnonzero(np.diff(places))
        starts = bounds.gather(filled)
        cutoffs = timeline.earlier(starts, self.gap)
        known, oldest = timeline.rows_before(cutoffs), np.zeros_like(filled)
        if self.window is not None:
            oldest = timeline.rows_before(timeline.earlier(cutoffs, self.window))
        if len(untrained := np.flatnonzero(oldest == known)):
            fix = "Use a longer window=." if known[0] else "Use a later start=, or a shorter gap=."
            raise EvalError(
                f"{timeline.span}, and the period from {self._shown(starts[untrained])} has no "
                f"rows to train on before {self._shown(cutoffs[untrained])}. {fix}"
            )
        return starts, np.column_stack([oldest, known, places[filled], places[filled + 1]])

    def _shown(self, instants: pl.Series) -> str:
        return str(instants.cast(pl.Date)[0] if self.clock.dtype == pl.Date else instants[0])


def resolve_calendar(
    clock: Column,
    every: IntoDuration,
    start: date | str,
    gap: IntoDuration | None,
    window: IntoDuration | None,
) -> Calendar:
    length = resolve_duration(clock, "every", every)
    periods = Windows(clock.dtype, length, length)
    reach = None if window is None else resolve_duration(clock, "window", window)
    first = _resolve_start(clock, periods.instant, start)
    return Calendar(clock, periods, first, resolve_gap(clock, gap), reach)


def resolve_gap(clock: Column, gap: IntoDuration | None) -> Duration | None:
    if isinstance(gap, timedelta | None) and not gap:
        return None
    is_zero = isinstance(gap, str) and re.fullmatch("0+[a-z]*", gap)
    return None if is_zero else resolve_duration(clock, "gap", gap)


def _resolve_start(clock: Column, instant: pl.Datetime, given: date | str) -> pl.Series:
    start = given
    if isinstance(given, str):
        with suppress(ValueError):
            start = datetime.fromisoformat(given)
    if not isinstance(start, date):
        raise EvalError(f'start={given!r} must be a date, a datetime or text such as "2024-01-31".')
    if not isinstance(start, datetime):
        start = datetime(start.year, start.month, start.day)
    if start.tzinfo is not None and instant.time_zone is None:
        raise EvalError(
            f"start={given!r} has a time zone, and the {clock} has none. Give both one, or neither."
        )
    if clock.dtype == pl.Date and start.time() != datetime.min.time():
        raise EvalError(f"start={given!r} has a time of day, and the {clock} is a Date. Drop it.")
    if start.tzinfo is not None:
        return pl.Series([start], dtype=pl.Datetime("us", "UTC")).cast(instant)
    first = pl.Series([start], dtype=pl.Datetime("us")).dt.replace_time_zone(
        instant.time_zone, ambiguous="earliest", non_existent="null"
    )
    if first.has_nulls():
        raise EvalError(
            f"start={given!r} does not exist in {instant.time_zone}, whose clocks skip it. "
            "Start an hour later."
        )
    return first


def with_periods(calendar: Calendar, table: pl.DataFrame) -> pl.DataFrame:
    require_single_rows(table)
    if table.is_empty():
        raise EvalError("The frame has no rows, so there is nothing to backtest.")
    timeline = Timeline.of(table, calendar.clock)
    starts, slices = calendar.slices(timeline)
    parts = slices.reshape(-1, 2)
    sizes = parts[:, 1] - parts[:, 0]
    check_size(
        int(sizes.sum()),
        f"Stacking the rows of {len(starts):,} periods and their training rows",
        "Use a longer every=, a later start= or a window=.",
    )
    rows = np.concatenate([timeline.rows[first:last] for first, last in parts])
    fold, part = np.divmod(np.arange(len(parts)).repeat(sizes), 2)
    return table[rows].hstack(
        [
            pl.Series("fold", fold),
            pl.Series("split", PARTS).gather(part),
            pl.Series("row", rows),
            starts.cast(calendar.clock.dtype).alias("backtest_start").gather(fold),
        ]
    )
