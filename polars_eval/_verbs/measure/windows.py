"""Trailing windows of time: reading the arguments, and laying the windows over a span."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column, IntoColumn, is_text, resolve_column

IntoDuration: TypeAlias = str | timedelta

_DAY, _HOUR = timedelta(days=1), timedelta(hours=1)
_UNITS = {
    "us": timedelta(microseconds=1),
    "ms": timedelta(milliseconds=1),
    "mo": 30 * _DAY,
    "s": timedelta(seconds=1),
    "m": timedelta(minutes=1),
    "h": _HOUR,
    "d": _DAY,
    "w": 7 * _DAY,
    "q": 91 * _DAY,
    "y": 365 * _DAY,
}
_TERM = f"([0-9]{{1,18}})({'|'.join(_UNITS)})"
_CALENDAR_UNIT = re.compile(r"\d(d|w|mo|q|y)")
_LONGEST = 100 * _UNITS["y"]


@dataclass(frozen=True)
class Duration:
    """A duration in Polars' notation, and about how long it is."""

    text: str
    length: timedelta


@dataclass(frozen=True)
class Windows:
    """Windows of length `period` that end at each multiple of `every`, for times of `dtype`."""

    dtype: pl.DataType
    every: Duration
    period: Duration

    @property
    def instant(self) -> pl.Datetime:
        """The dtype in which to compute. In nanoseconds, long windows would overflow."""
        zone = self.dtype.time_zone if isinstance(self.dtype, pl.Datetime) else None
        return pl.Datetime("us", zone)

    def covering(self, span: pl.Series) -> pl.DataFrame:
        """Each window's `start`, its `end` and the `previous` one's end.

        They run from the first end after `span[0]` to the first after `span[1]`.
        """
        first, last = (pl.lit(span.cast(self.instant)).get(index) for index in (0, 1))
        end = pl.col("end")
        return (
            self._boundaries(first, last)
            .with_columns(previous=end.shift())
            .filter(end > first, pl.col("previous") <= last)
            .select(self._start().alias("start"), end, "previous")
            .cast(self.dtype)
        )

    def starts_between(self, span: pl.Series) -> pl.Series:
        """Every start of a window from `span[0]` to `span[1]`, wherever that window ends."""
        ends = span.cast(self.instant)
        if unit := _CALENDAR_UNIT.search(self.period.text):
            # Such periods differ in length, by a change of the clock or by a shorter month.
            slack = 2 * _HOUR if unit[1] in "dw" else 4 * _DAY
            wall = ends.dt.replace_time_zone(None).dt.offset_by(self.period.text)
            ends = pl.select(self._in_zone(pl.lit(wall + pl.Series([-slack, slack])))).to_series()
        else:
            ends = ends.dt.offset_by(self.period.text)
        starts = replace(self, dtype=self.instant).covering(ends)["start"]
        first, last = span.cast(self.instant).to_physical()
        return starts.filter(starts.to_physical().is_between(first, last)).cast(self.dtype)

    def moved(self, instants: pl.Series, by: Duration, times: pl.Series) -> pl.Series:
        """Each instant plus so many `times` a duration. Days and longer follow the wall clock."""
        terms = ((times.abs() * int(n)).cast(pl.String) + u for n, u in re.findall(_TERM, by.text))
        offset = pl.concat_str(pl.when(times < 0).then(pl.lit("-")).otherwise(pl.lit("")), *terms)
        start = pl.lit(instants)
        if not _CALENDAR_UNIT.search(by.text):
            return pl.select(start.dt.offset_by(offset)).to_series()
        moved = self._in_zone(start.dt.replace_time_zone(None).dt.offset_by(offset))
        return pl.select(pl.when(times != 0).then(moved).otherwise(start)).to_series()

    def _boundaries(self, first: pl.Expr, last: pl.Expr) -> pl.DataFrame:
        """Each one's instant, `end`, and its `wall` time, from before `first` to after `last`."""
        every = self.every.text
        # Longer windows follow the wall clock, so that they start at the same hours all year.
        by_wall = self.every.length > _HOUR
        if by_wall:
            first, last = first.dt.replace_time_zone(None), last.dt.replace_time_zone(None)
        start = first.dt.truncate(every).dt.offset_by(f"-{every}")
        stop = last.dt.offset_by(every).dt.offset_by(every)
        grid = pl.select(end=pl.datetime_range(start, stop, every)).cast(
            pl.Datetime("us", None if by_wall else self.instant.time_zone)
        )
        end = pl.col("end")
        if not by_wall:
            return grid.with_columns(wall=end.dt.replace_time_zone(None))
        return grid.select(end=self._in_zone(end), wall=end).unique(
            "end", keep="last", maintain_order=True
        )

    def _start(self) -> pl.Expr:
        if self.period == self.every:
            return pl.col("previous")
        back = f"-{self.period.text}"
        if _CALENDAR_UNIT.search(back):
            return self._in_zone(pl.col("wall").dt.offset_by(back))
        return pl.col("end").dt.offset_by(back)

    def _in_zone(self, wall: pl.Expr) -> pl.Expr:
        """The first time that the clock shows `wall`, or would have, had it not jumped."""

        def shown(wall: pl.Expr) -> pl.Expr:
            zone = self.instant.time_zone
            return wall.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")

        return shown(wall).fill_null(shown(wall.dt.offset_by("-1d")).dt.offset_by("24h"))


def resolve_time(schema: pl.Schema, time: IntoColumn) -> Column:
    column = resolve_column(schema, "time", time)
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        return column
    fix = f"Convert it first, as in time={column.code}.cast(pl.Datetime)."
    if is_text(column.dtype):
        text = column.code if column.dtype == pl.String else f"{column.code}.cast(pl.String)"
        fix = f"Parse it with time={text}.str.to_datetime(), or give read_csv try_parse_dates=True."
    elif column.dtype.is_numeric():
        fix = f'For seconds since 1970, pass time=pl.from_epoch({column.name!r}, time_unit="s").'
    elif column.dtype == pl.Time:
        fix = f'Add the day, as in time=pl.col("date").dt.combine({column.code}).'
    raise EvalError(f"The {column} must be a Date or a Datetime, but is {column.dtype}. {fix}")


def resolve_windows(time: Column, every: IntoDuration, period: IntoDuration | None) -> Windows:
    step = resolve_duration(time, "every", every)
    try:
        pl.Series([datetime(2000, 1, 1)]).dt.truncate(step.text)
    except pl.exceptions.PolarsError as error:
        raise EvalError(f'every={every!r} mixes units. Use one, such as "36h" or "10d".') from error
    length = step if period is None else resolve_duration(time, "period", period)
    return Windows(time.dtype, step, length)


def resolve_duration(time: Column, argument: str, value: object) -> Duration:
    text = value
    if isinstance(value, timedelta):
        text = f"{value // timedelta(microseconds=1)}us" if value % _DAY else f"{value.days}d"
    length = _length(text) if isinstance(text, str) else None
    if length is None:
        raise EvalError(
            f"{argument}={value!r} must be a duration above zero and up to 100 years: a timedelta, "
            'or text such as "30m", "6h", "1d", "2w", "1mo", "1q" or "1y".'
        )
    if time.dtype == pl.Date and length % _DAY:
        raise EvalError(
            f"{argument}={value!r} is not whole days, and the {time} is a Date. "
            'Use days or more, such as "1d", or "1mo" for a month ("1m" is a minute).'
        )
    if (
        isinstance(time.dtype, pl.Datetime)
        and time.dtype.time_unit == "ms"
        and length % _UNITS["ms"]
    ):
        raise EvalError(f"{argument}={value!r} is finer than the {time}. Use whole milliseconds.")
    return Duration(str(text), length)


def _length(text: str) -> timedelta | None:
    """None unless it is a duration in range. Polars' own parser wraps around on a long one."""
    if not re.fullmatch(f"(?:{_TERM})+", text):
        return None
    seconds = sum(int(n) * _UNITS[unit].total_seconds() for n, unit in re.findall(_TERM, text))
    if not 0 < seconds <= _LONGEST.total_seconds():
        return None
    return sum((int(n) * _UNITS[unit] for n, unit in re.findall(_TERM, text)), timedelta())
