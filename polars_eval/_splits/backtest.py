"""Validation in time order: fit on the past, and score what came next."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import partial

import polars as pl

from polars_eval._errors import MOST_LISTED, EvalError, check_size
from polars_eval._inputs.columns import Column, IntoColumn
from polars_eval._inputs.roles import PARTS
from polars_eval._plans import made_once
from polars_eval._splits.constraints import column_values, require_single_rows, require_unassigned
from polars_eval._verb import verb
from polars_eval._verbs.measure.windows import (
    Duration,
    IntoDuration,
    Windows,
    resolve_duration,
    resolve_time,
)


@verb
def backtest(
    frame: pl.LazyFrame,
    *,
    time: IntoColumn,
    every: IntoDuration,
    start: date | str,
    gap: IntoDuration | None = None,
    window: IntoDuration | None = None,
) -> pl.LazyFrame:
    """Stack, for each period of time, its rows and the earlier rows that a fit may learn from.

    A period's cutoff is its start minus `gap`, and its training rows are those before the cutoff.
    A period without rows makes no fold. The frame is held in memory while it is assigned.

    Args:
        time: A Date or Datetime column, in any order and without nulls.
        every: The length of a period, such as "1w" or "1mo": how often the model is refitted.
        start: When the first period begins: a date, a datetime or ISO text. Without a time zone,
            it is in that of `time`.
        gap: Leave out this much before each period, such as the time that a label takes to arrive.
        window: Train on only this much time before the cutoff. Default: on all of it.

    Returns:
        The stacked frame, by fold and then by time, plus `fold` (from 0, in time order), `split`
        ("train" or "validation"), `row` (the position in the input) and `backtest_start` (when the
        fold's period begins).
    """
    schema = frame.collect_schema()
    clock = resolve_time(schema, time)
    added = {"fold": pl.Int64(), "split": pl.String(), "row": pl.Int64()}
    require_unassigned(schema, "backtest()", *added)
    length = resolve_duration(clock, "every", every)
    reach = None if window is None else resolve_duration(clock, "window", window)
    first = _resolve_start(clock, Windows(clock.dtype, length, length).instant, start)
    step = partial(_with_periods, clock, length, first, resolve_gap(clock, gap), reach)
    return made_once(step, frame, schema={**schema, **added, "backtest_start": clock.dtype})


class Timeline:
    """A frame's `rows` in time order, so that any stretch of time is a slice of them."""

    def __init__(self, table: pl.DataFrame, clock: Column) -> None:
        times = column_values(table, clock)
        if times.has_nulls():
            raise EvalError(
                f"The {clock} is null in {times.null_count():,} rows, which are neither past nor "
                f"future. Fill them, or leave them out with filter({clock.code}.is_not_null())."
            )
        ordered = times.to_frame("time").with_row_index().sort("time", maintain_order=True)
        self.clock, (self.rows, self.times) = clock, ordered
        first, last = self.times.gather([0, -1]).cast(pl.String)
        self.span = f"The {clock} runs from {first} to {last}"

    def rows_before(self, instants: pl.Series, less: Duration | None = None) -> pl.Series:
        """How many come before each instant. No such cut parts the rows of one time."""
        times, bounds = self.times, self.moved(instants, less)
        if bounds.dtype != times.dtype:
            times, bounds = times.dt.epoch("us"), bounds.dt.epoch("us")
        return times.search_sorted(bounds, "left").cast(pl.Int64)

    def moved(
        self, instants: pl.Series, by: Duration | None, times: pl.Series | int = -1
    ) -> pl.Series:
        if by is None:
            return instants
        windows = Windows(self.clock.dtype, by, by)
        steps = pl.zeros(len(instants), pl.Int64, eager=True) + times
        return windows.moved(instants.cast(windows.instant), by, steps)

    def bounds(self, start: pl.Series, every: Duration) -> pl.Series:
        """The start of each period, up to one that lies after the last row."""
        reach = self.times.dt.epoch("us")[-1] - start.dt.epoch("us")[0]
        # A month or a quarter may be a little shorter than its nominal length.
        count = int(1.01 * reach / (every.length / timedelta(microseconds=1))) + 3
        if reach < 0:
            raise EvalError(
                f"{self.span}, so no row is at or after start={self.shown(start)!r}. Start earlier."
            )
        if count > MOST_LISTED:
            raise EvalError(
                f"{self.span}, so every={every.text!r} makes more periods than the limit of "
                f"{MOST_LISTED:,}. Use a longer every=, or filter out stray times."
            )
        # Each is counted from the start, so that after February a 31st is a 31st again.
        return self.moved(start.new_from_index(0, count), every, pl.int_range(count, eager=True))

    def shown(self, instants: pl.Series) -> str:
        return str(instants.cast(pl.Date)[0] if self.clock.dtype == pl.Date else instants[0])


def _with_periods(
    clock: Column,
    every: Duration,
    start: pl.Series,
    gap: Duration | None,
    window: Duration | None,
    table: pl.DataFrame,
) -> pl.DataFrame:
    require_single_rows(table)
    if table.is_empty():
        raise EvalError("The frame has no rows, so there is nothing to backtest.")
    timeline = Timeline(table, clock)
    bounds = timeline.bounds(start, every)
    places = timeline.rows_before(bounds)
    filled = (places.shift(-1) > places).arg_true()
    starts, first, last = bounds[filled], places[filled], places[filled + 1]
    cutoffs = timeline.moved(starts, gap)
    known = timeline.rows_before(cutoffs)
    oldest = known * 0 if window is None else timeline.rows_before(cutoffs, window)
    if len(untrained := (oldest == known).arg_true()):
        fix = "Use a longer window=." if known[0] else "Use a later start=, or a shorter gap=."
        raise EvalError(
            f"{timeline.span}, and the period from {timeline.shown(starts[untrained])} has no "
            f"rows to train on before {timeline.shown(cutoffs[untrained])}. {fix}"
        )
    check_size(
        int((known - oldest + last - first).sum()),
        f"Stacking the rows of {len(starts):,} periods and their training rows",
        "Use a longer every=, a later start= or a window=.",
    )
    both = pl.concat_list(pl.int_ranges(oldest, known), pl.int_ranges(first, last))
    fold, place = pl.select(fold=pl.int_range(len(starts)), place=both).explode(
        "place", empty_as_null=False
    )
    split = pl.Series("split", PARTS).gather((place >= first[fold]).cast(pl.UInt8))
    row = timeline.rows[place].cast(pl.Int64).alias("row")
    return table[row].hstack(
        [fold, split, row, starts.cast(clock.dtype).alias("backtest_start")[fold]]
    )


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
