"""Metrics as lines: over time, and against the size of the training set."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._verb import Frame
from polars_eval.charts._lines import (
    in_line_order,
    in_pieces,
    panel_per_metric,
    points_per_line,
    thinned,
)
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._theme import Chart, alt, axis

_GROUP = pl.col("group")
_MOST_DOTS = 60


def over_time(
    result: Frame, *, metrics: IntoMetrics = None, max_points: int = 800, **options: Unpack[Options]
) -> Chart:
    """A panel per metric, with a gap wherever a window is empty or its value undefined.

    A window is drawn at its start; one that overlaps the next, at its end. Times are shown in the
    result's own time zone, wherever the chart is opened.

    Args:
        result: From `over_time`.
        metrics: Which of the result's metrics to draw. Default: all.
        max_points: The most points to draw of one line. Many lines get fewer each.
    """
    table = read_for(result, "over_time", options)
    table.check_one_row_per("end")
    names = table.choose(metrics)
    dtype = table.rows["start"].dtype
    if not (dtype.is_numeric() or dtype in (pl.Date, pl.Datetime)):
        raise EvalError(
            f"The column 'start' must hold times, but is {dtype}. If it came from a CSV file, "
            "give read_csv try_parse_dates=True."
        )
    rows = in_line_order(table.rows.drop_nulls(["start", "end"]), pl.col("end"))
    if rows.is_empty():
        raise EvalError("No row of the result has a time, so there is no window to draw.")
    lead = pl.when(_GROUP.shift() == _GROUP).then(pl.col("end").shift())
    edge = "end" if rows.select((pl.col("start") < lead).any()).item() else "start"
    rows = rows.with_columns(
        x=_position(rows[edge]), skips=(pl.col("start") > lead).fill_null(False)
    )
    points = points_per_line(table, max_points, len(names))
    shared = rows.drop(table.metrics.values())
    long = pl.concat(
        thinned(in_pieces(shared.with_columns(y=rows[table.metrics[name]])), points).with_columns(
            pl.col("start", "end").cast(pl.String).str.replace(r"\.0+\b", ""), metric=pl.lit(name)
        )
        for name in names
    )
    figure = panel_per_metric(table.with_rows(long.drop("skips")).with_metric_key(), options)
    if rows["group"].unique_counts().gt(points).any():
        figure.notes.append(f"Thinned to the {points:,} windows that keep each line's shape")
    size = figure.size(*((600, 240) if len(figure.panels) == 1 else (400, 130)))
    x = _time_axis(rows, edge, size[0])
    if not dtype.is_numeric():  # the ticks may name neither the year nor the day
        days = rows.select(pl.col("start").min(), pl.col(edge).max().alias("last")).cast(pl.Date)
        figure.notes.append(" to ".join(dict.fromkeys(map(str, days.row(0)))))
    tips = {
        "start": "From",
        "end": "Until",
        "y": "Value",
        "n": "Rows",
        "n_missing": "Rows left out",
    }
    lines = figure.marks(x, figure.metric_axis(), tips, dots=rows["x"].n_unique() <= _MOST_DOTS)
    return figure.finish(lines, "Metrics over time", size, columns=2, own_scale=figure.own_y)


def _position(times: pl.Series) -> pl.Series:
    """The local clock, as if it were UTC."""
    if getattr(times.dtype, "time_zone", None):
        times = times.dt.replace_time_zone(None)
    return (times if times.dtype.is_numeric() else times.dt.epoch("ms")).cast(pl.Float64)


def _time_axis(rows: pl.DataFrame, edge: str, width: int) -> alt.X:
    dtype = rows[edge].dtype
    lone = rows["x"].n_unique() == 1  # an axis of no length has no ticks
    ends = _position(pl.concat([rows["start"], rows["end"]])) if lone else rows["x"]
    scale = alt.Scale(
        domain=[min(ends), max(ends)],
        type="linear" if dtype.is_numeric() else "utc",
        padding=8,
        nice=False,
    )
    zone = getattr(dtype, "time_zone", None)
    title = f"Window {edge}" + (f" ({zone})" if zone else "")
    return alt.X(
        "x:Q" if dtype.is_numeric() else "x:T",
        scale=scale,
        axis=axis(title, tickCount=width // 80, labelOverlap=True, labelSeparation=8),
    )


def learning_curve(result: Frame, **options: Unpack[Options]) -> Chart:
    """Training and validation results against the size of the training set, a panel per model.

    Args:
        result: From `learning_curve`.
    """
    table = read_for(result, "learning_curve", options)
    table.check_one_row_per("metric", "n_train")
    rows = table.rows.rename({"n_train": "x", "mean": "y"}).sort("group", "x", maintain_order=True)
    figure = panel_per_metric(table.with_rows(rows).with_metric_key(), options, color="split")
    scale = alt.Scale(zero=False, padding=8, nice=False)
    x = alt.X("x:Q", scale=scale, axis=axis("Training rows", tickCount=5, tickMinStep=1))
    band = []
    if "std" in rows:
        band.append(figure.band(x))
        figure.notes.append("Mean over folds ± one standard deviation")
    tips = {"x": "Training rows", "y": "Mean", "std": "Standard deviation"}
    lines = figure.marks(x, figure.metric_axis(), tips, dots=True)
    size = figure.size(*((420, 280) if len(figure.panels) == 1 else (260, 220)))
    return figure.finish([*band, *lines], "Learning curve", size, own_scale=figure.own_y)
