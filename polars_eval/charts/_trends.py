"""Metrics as lines: over time, and against the size of the training set."""

from dataclasses import replace
from typing import Unpack

import polars as pl

from polars_eval._errors import check_share
from polars_eval._metrics.registry import IntoMetrics, metric_named
from polars_eval._verb import Frame
from polars_eval.charts._figure import SIZES
from polars_eval.charts._lines import (
    BOUNDS,
    Lines,
    Y,
    in_pieces,
    panel_per_metric,
    points_per_line,
    thinned,
)
from polars_eval.charts._marks import Chart, Layer, Spec, numbers
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._table import Table
from polars_eval.charts._theme import axis
from polars_eval.charts._times import MOST_DOTS, along_time, bounds_as_text, span_note, time_axis


def over_time(
    result: Frame,
    *,
    metrics: IntoMetrics = None,
    max_points: int = 800,
    min_labelled: float = 0.9,
    **options: Unpack[Options],
) -> Chart:
    """A panel per metric, with a gap wherever a window is empty or its value undefined.

    A window is drawn at its start; one that overlaps the next, at its end. Times are shown in the
    result's own time zone, wherever the chart is opened. With `level`, the intervals are bands.

    Args:
        min_labelled: A point is hollow where its value counts less than this share of the window's
            rows, as when labels are late.
    """
    check_share("min_labelled", min_labelled, example=0.9)
    table = read_for(result, "over_time", options, per=["end"])
    table, ends = _without_ends(table)
    names = table.choose(metrics)
    rows, edge = along_time(table.rows)
    points = points_per_line(table, max_points, len(names))
    shared = rows.drop(*table.metrics.values(), *ends.values())

    def line(name: str) -> pl.DataFrame:
        band = {end: rows.get_column(ends.get(f"{name}_{end}", ""), default=None) for end in BOUNDS}
        own = shared.with_columns(y=rows[table.metrics[name]], **(band if ends else {}))
        return thinned(in_pieces(own), points).with_columns(
            bounds_as_text(), metric=pl.lit(name), needs_truth=_needs_truth(name)
        )

    long = pl.concat(map(line, names), how="vertical_relaxed")
    figure = panel_per_metric(table.with_rows(long.drop("skips")).with_metric_key(), options)
    if rows["group"].unique_counts().gt(points).any():
        figure.notes.append(f"Thinned to the {points:,} windows that keep each line's shape")
    size = figure.size(*((600, 240) if len(figure.panels) == 1 else (400, 130)))
    x, y = time_axis(rows, edge, size[0]), figure.metric_axis()
    figure.notes += span_note(rows, edge)
    tips = {"start": "From", "end": "Until", "y": "Value", **BOUNDS, **SIZES}
    lines = figure.interval_band(x)
    lines += figure.marks(x, y, tips, dots=rows["x"].n_unique() <= MOST_DOTS)
    lines += _incomplete(figure, x, min_labelled)
    return figure.finish(lines, "Metrics over time", size, columns=2, own_scale=figure.own_y)


def _without_ends(table: Table) -> tuple[Table, dict[str, str]]:
    """The columns `<metric>_lower` and `<metric>_upper` are no metrics. Also their fields."""
    names = {f"{metric}_{end}" for metric in table.metrics for end in BOUNDS}
    ends = {name: field for name, field in table.metrics.items() if name in names}
    metrics = {name: field for name, field in table.metrics.items() if name not in ends}
    return replace(table, metrics=metrics), ends


def _needs_truth(name: str) -> bool:
    metric = metric_named(name)
    return metric is None or metric.needs_truth


def _incomplete(figure: Lines, x: Spec, min_labelled: float) -> list[Layer]:
    """Rings at the windows whose value rests on too few of their rows."""
    if "n" not in figure.rows or "n_missing" not in figure.rows:
        return []
    is_partial = pl.col("n") / (pl.col("n") + pl.col("n_missing")) < min_labelled
    partial = is_partial & Y.is_finite() & pl.col("needs_truth")
    figure.rows = figure.rows.with_columns(partial=partial).drop("needs_truth")
    if not figure.rows["partial"].any():
        return []
    figure.notes.append(
        f"Hollow: over {100 * (1 - min_labelled):.3g}% of the rows are left out, as when labels "
        "have yet to arrive. The value may be far off."
    )
    return [figure.rings("datum.partial", x, 60, 1.5)]


def learning_curve(result: Frame, **options: Unpack[Options]) -> Chart:
    """Training and validation results against the size of the training set, a panel per model."""
    table = read_for(result, "learning_curve", options, per=["metric", "n_train"])
    rows = table.rows.rename({"n_train": "x", "mean": "y"}).sort("group", "x", maintain_order=True)
    figure = panel_per_metric(table.with_rows(rows).with_metric_key(), options, color="split")
    x = numbers("x", axis("Training rows", tickCount=5, tickMinStep=1))
    band = []
    if "std" in rows:
        band.append(figure.band(x))
        figure.notes.append("Mean over folds ± one standard deviation")
    tips = {"x": "Training rows", "y": "Mean", "std": "Standard deviation"}
    lines = figure.marks(x, figure.metric_axis(), tips, dots=True)
    size = figure.size(*((420, 280) if len(figure.panels) == 1 else (260, 220)))
    return figure.finish([*band, *lines], "Learning curve", size, own_scale=figure.own_y)
