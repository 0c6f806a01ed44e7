"""A regression's errors along its prediction, or along another column."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._lines import BOUNDS, Lines
from polars_eval.charts._options import Options, arrange, read_for
from polars_eval.charts._text import shortened
from polars_eval.charts._theme import Chart, alt, axis, guide_line, value_axis

_LOWER, _UPPER, _PRED = pl.col("bin_lower"), pl.col("bin_upper"), pl.col("mean_pred")
_TIPS = {
    "span": "Bin",
    "n": "Rows",
    "mean_pred": "Mean prediction",
    "mean_truth": "Mean truth",
    "y": "Mean error",
    **BOUNDS,
    "error_p10": "10th percentile",
    "error_p90": "90th percentile",
}


def residuals(result: Frame, *, along: str | None = None, **options: Unpack[Options]) -> Chart:
    """The mean error of each bin with its interval, in a band that holds 80% of the errors.

    A line that leaves 0 is bias. A band that widens is a model that is less sure there.

    Args:
        result: From `residuals`.
        along: The title of the horizontal axis, since the result does not name its column.
    """
    if along is not None and not isinstance(along, str):
        raise EvalError("The chart's along= is the title of an axis. Bin with residuals(along=).")
    frame = to_lazy(result).collect()
    is_time = frame.schema.get("bin_lower") in (pl.Date, pl.Datetime)
    table = read_for(
        frame.with_columns(_on_the_clock(frame) if is_time else []), "residuals", options
    )
    table.check_one_row_per("bin_lower", "bin_upper")
    rows = table.rows.rename({"mean_error": "y"}).with_columns(_spans(frame))
    slack = 1e-9 * _PRED.abs()
    of_pred = (
        "mean_pred" in rows
        and rows.select(_PRED.is_between(_LOWER - slack, _UPPER + slack).all()).item()
    )
    rows = rows.with_columns(x=_PRED if of_pred else (_LOWER + _UPPER) / 2).sort("group", "x")
    figure = Lines(table.with_rows(rows), options, *arrange(table, options))
    figure.rows = figure.rows.drop_nulls("x")
    if rows["x"].has_nulls():
        figure.notes.append("Not drawn: the rows that have no value to bin by")

    title = shortened(along or ("Mean prediction" if of_pred else "Middle of the bin"), 48)
    x = alt.X("x:Q", scale=alt.Scale(zero=False, padding=8, nice=False), axis=value_axis(title, 6))
    if is_time:
        x = alt.X("x:T", scale=alt.Scale(type="utc", padding=8), axis=axis(along, tickCount=6))
    y = alt.Y("y:Q", scale=alt.Scale(padding=8), axis=value_axis("Prediction − truth", 6))
    layers = [guide_line(y=alt.datum(0))]
    layers += [] if figure.unnamed else _spreads(figure, x)
    layers += figure.marks(x, y, _TIPS, dots=True)
    size = figure.size(440, 280) if len(figure.panels) == 1 else figure.size(250, 180)
    return figure.finish(layers, "Residuals", size)


def _spreads(figure: Lines, x: alt.X) -> list[alt.Chart]:
    """The percentiles of the errors, and the interval of their mean."""
    base = alt.Chart().encode(x=x, color=figure.color(), detail="line:N")
    if layers := figure.interval_bars(x, 0.6):
        figure.notes.append("Dots and bars: the mean error, with its interval")
    if "error_p10" not in figure.rows or "error_p90" not in figure.rows:
        return layers
    if len(figure.colors) == 1:
        figure.notes.append("Band: the middle 80% of the errors")
        band = base.mark_area(aria=False, opacity=0.14)
        return [band.encode(y="error_p10:Q", y2="error_p90:Q"), *layers]
    # Bands on top of each other would be one muddy colour.
    figure.notes.append("Between the dotted lines: the middle 80% of the errors")
    edge = base.mark_line(strokeWidth=1.5, strokeDash=[2, 2], aria=False)
    edges = (edge.encode(y=f"error_p{p}:Q", opacity=figure.opacity(0.8)) for p in (10, 90))
    return [*edges, *layers]


def _on_the_clock(frame: pl.DataFrame) -> list[pl.Expr]:
    """The bounds in milliseconds, as the clock of their time zone reads."""
    ends = (
        end.cast(pl.Datetime) if frame.schema["bin_lower"] == pl.Date else end
        for end in (_LOWER, _UPPER)
    )
    return [end.dt.replace_time_zone(None).dt.epoch("ms") for end in ends]


def _spans(frame: pl.DataFrame) -> pl.Series:
    def text(end: object) -> str:
        return f"{end:,.6g}" if isinstance(end, float) else str(end)

    ends = frame.select(_LOWER, _UPPER).iter_rows()
    return pl.Series("span", [f"{text(low)} to {text(high)}" for low, high in ends])
