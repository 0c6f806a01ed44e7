"""Windows of time along the x axis."""

import polars as pl

from polars_eval._errors import EvalError
from polars_eval.charts._lines import in_line_order
from polars_eval.charts._marks import Spec, field
from polars_eval.charts._text import span_text
from polars_eval.charts._theme import axis

MOST_DOTS = 60
_GROUP = pl.col("group")


def along_time(rows: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The windows in order, with `x` and whether each `skips` time; and the edge that `x` is."""
    dtype = rows["start"].dtype
    if not (dtype.is_numeric() or dtype in (pl.Date, pl.Datetime)):
        raise EvalError(
            f"The column 'start' must hold times, but is {dtype}. If it came from a CSV file, "
            "give read_csv try_parse_dates=True."
        )
    rows = in_line_order(rows.drop_nulls(["start", "end"]), pl.col("end"))
    if rows.is_empty():
        raise EvalError("No row of the result has a time, so there is no window to draw.")
    ends = pl.concat([rows["start"], rows["end"]]).unique().sort()
    if (position(ends).diff() <= 0).any():  # the clocks go back, and would take the line along
        rows = rows.with_columns(pl.col("start", "end").dt.convert_time_zone("UTC"))
    lead = pl.when(_GROUP.shift() == _GROUP).then(pl.col("end").shift())
    edge = "end" if rows.select((pl.col("start") < lead).any()).item() else "start"
    skips = (pl.col("start") > lead).fill_null(False)
    return rows.with_columns(x=position(rows[edge]), skips=skips), edge


def position(times: pl.Series) -> pl.Series:
    """The local clock, as if it were UTC."""
    if getattr(times.dtype, "time_zone", None):
        times = times.dt.replace_time_zone(None)
    return (times if times.dtype.is_numeric() else times.dt.epoch("ms")).cast(pl.Float64)


def time_axis(rows: pl.DataFrame, edge: str, width: int) -> Spec:
    dtype = rows[edge].dtype
    lone = rows["x"].n_unique() == 1  # an axis of no length has no ticks
    ends = position(pl.concat([rows["start"], rows["end"]])) if lone else rows["x"]
    kind, name = ("linear", "x:Q") if dtype.is_numeric() else ("utc", "x:T")
    scale = {"domain": [min(ends), max(ends)], "type": kind, "padding": 8, "nice": False}
    zone = getattr(dtype, "time_zone", None)
    title = f"Window {edge}" + (f" ({zone})" if zone else "")
    guide = axis(title, tickCount=width // 80, labelOverlap=True, labelSeparation=8)
    return field(name, scale=scale, axis=guide)


def span_note(rows: pl.DataFrame, edge: str) -> list[str]:
    """The first and the last day, since the ticks may name neither the year nor the day."""
    if rows[edge].dtype.is_numeric():
        return []
    days = rows.select(pl.col("start").min(), pl.col(edge).max().alias("last")).cast(pl.Date)
    return [span_text(days.row(0))]


def bounds_as_text() -> pl.Expr:
    return pl.col("start", "end").cast(pl.String).str.replace(r"\.0+\b", "")
