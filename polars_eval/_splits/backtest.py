"""Validation in time order: fit on the past, and score what came next."""

from datetime import date
from functools import partial

import polars as pl

from polars_eval._inputs.columns import IntoColumn
from polars_eval._plans import made_once
from polars_eval._splits.constraints import require_unassigned
from polars_eval._verb import verb
from polars_eval._verbs.measure.windows import IntoDuration, resolve_time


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
    from polars_eval._splits.periods import resolve_calendar, with_periods

    schema = frame.collect_schema()
    clock = resolve_time(schema, time)
    added = {"fold": pl.Int64(), "split": pl.String(), "row": pl.Int64()}
    require_unassigned(schema, "backtest()", *added)
    step = partial(with_periods, resolve_calendar(clock, every, start, gap, window))
    return made_once(step, frame, schema={**schema, **added, "backtest_start": clock.dtype})
