"""Metrics and cost against the threshold."""

from __future__ import annotations

from dataclasses import replace
from math import inf
from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._metrics.registry import IntoMetric, IntoMetrics, metric_named
from polars_eval._results import COUNTS
from polars_eval._verb import Frame
from polars_eval._verbs.curves.costs import COST_COLUMNS
from polars_eval.charts._lines import (
    Lines,
    X,
    in_line_order,
    in_pieces,
    panel_per_metric,
    points_per_line,
    thinned,
)
from polars_eval.charts._options import Options, arrange, read_for
from polars_eval.charts._table import Key, Table, is_rate, mixed_up
from polars_eval.charts._text import in_sentence, number, readable
from polars_eval.charts._theme import INK, PAPER, Chart, alt, value_axis

_GROUP = pl.col("group")


def thresholds(
    result: Frame,
    *,
    metrics: IntoMetrics = None,
    best: IntoMetric | bool = True,
    max_points: int = 400,
    **options: Unpack[Options],
) -> Chart:
    """Metrics and cost against the threshold, with the best threshold marked.

    Without keys, the rates share a panel. With keys, each metric has its own.

    Args:
        result: From `thresholds`.
        metrics: Which of the result's metrics to draw. Default: all but the counts and
            `total_cost`.
        best: The metric whose best value is marked, or False. Default: `cost`, else `f1`, else the
            first metric that has a better direction.
        max_points: The most points to draw of one line. Many lines get fewer each.
    """
    table = read_for(result, "thresholds", options)
    hidden = (*COUNTS, "total_cost") if "cost" in table.metrics else COUNTS
    names = table.choose(metrics, [name for name in table.metrics if name not in hidden])
    rows = in_line_order(table.rows.with_columns(x="threshold"), -X).with_row_index("step")
    if rows.select((X.is_finite() & (X.shift() == X) & (_GROUP.shift() == _GROUP)).any()).item():
        raise mixed_up()
    aim = _aim(table, names, best)
    winners = rows.clear() if aim is None else _winners(rows, table.metrics[aim], aim)
    points = points_per_line(table, max_points, len(names))
    long = pl.concat(_line(table, rows, winners, name, points) for name in names)
    figure = _figure(table.with_rows(long).with_metric_key(), options)
    x = alt.X("x:Q", scale=alt.Scale(zero=False), axis=value_axis("Threshold", 5))
    # A table of every score starts at infinity, and each of its rows holds down to the next.
    # Between thresholds that the user chose, nothing is known.
    between = "step-after" if (rows["x"] == inf).any() else "linear"
    tips = {"threshold": "Threshold", "y": "Value"}
    layers = figure.marks(x, figure.metric_axis(), tips, interpolate=between)
    if aim is not None and len(winners):
        figure.notes.append(_verdict(winners, table.metrics[aim], aim))
        layers = _marked(figure, x, layers)
    return figure.finish(layers, "Metrics by threshold", figure.wide(), own_scale="y")


def _line(
    table: Table, rows: pl.DataFrame, winners: pl.DataFrame, name: str, points: int
) -> pl.DataFrame:
    """One metric's points, with the best thresholds among them whatever thinning leaves out."""
    keys = [key.field for key in (*table.keys, *table.fixed)]
    kept = ["group", "step", "threshold", "x", "^n(_missing)?$", *keys]
    line = in_pieces(rows.select(*kept, y=table.metrics[name]))
    best = pl.col("step").is_in(winners["step"].implode())
    return (
        pl.concat([thinned(line.filter(best), points), thinned(line, points)])
        .unique("step", keep="first")
        .sort("step")
        .with_columns(
            best=best,
            metric=pl.lit(name),
            scale=pl.lit("Metrics" if is_rate(name, line["y"]) else readable(name)),
        )
        .drop("step")
    )


def _figure(table: Table, options: Options) -> Lines:
    """Where colour tells the metrics apart, those in other units still need their own panels."""
    color, panels = arrange(table, options)
    by_metric = [key.field for key in color] == ["metric"]
    if not by_metric or (len(table.keys) > 1 and options.get("color") is None):
        return panel_per_metric(table, options)
    scales = table.rows["scale"].unique(maintain_order=True).to_list()
    if len(scales) > 1:
        table = replace(table, rows=table.rows.cast({"scale": pl.Enum(scales)}))
        panels = [*panels, Key("metric", "scale", tuple(scales))]
    return Lines(table, options, color, panels)


def _direction(name: str) -> bool | None:
    metric = metric_named(name)
    return False if name in COST_COLUMNS else metric.higher_is_better if metric else True


def _aim(table: Table, names: list[str], best: IntoMetric | bool) -> str | None:
    if best is False:
        return None
    if best is True:
        usual = [name for name in (*COST_COLUMNS, "f1", *names) if name in names]
        return next((name for name in usual if _direction(name) is not None), None)
    [name] = table.choose([best])
    if _direction(name) is None:
        raise EvalError(f"best={name!r} has no better direction. Name another metric, or False.")
    return name


def _winners(rows: pl.DataFrame, field: str, aim: str) -> pl.DataFrame:
    """Each group's best row. Thresholds fall, so the first of equals is the highest."""
    value = pl.col(field).round_sig_figs(12)
    top = value.max() if _direction(aim) else value.min()
    return rows.filter(value == top.over("group")).unique(
        "group", keep="first", maintain_order=True
    )


def _verdict(winners: pl.DataFrame, field: str, aim: str) -> str:
    goal = f"{'highest' if _direction(aim) else 'lowest'} {in_sentence(readable(aim))}"
    unmarked = winners["x"].is_infinite().sum()
    if len(winners) > 1:
        rest = f"; {unmarked:,} of {len(winners):,} reach it by flagging nothing"
        return f"Marked: the {goal}{rest if unmarked else ''}"
    where = "by flagging nothing" if unmarked else f"at threshold {winners['x'][0]:.6g}"
    return f"The {goal} is {number(winners[field][0])}, {where}"


def _marked(figure: Lines, x: alt.X, lines: list[alt.Chart]) -> list[alt.Chart]:
    """A dashed line at each best threshold, and a ring where it meets each metric."""
    best = alt.Chart().encode(x=x).transform_filter("datum.best")
    rings = best.mark_point(size=70, fill=PAPER, strokeWidth=2).encode(
        y="y:Q", color=figure.color(), opacity=figure.opacity()
    )
    rule = best.mark_rule(strokeDash=[4, 4], color=INK, aria=False)
    if any(key.field != "metric" for key in figure.color_keys):
        rule = rule.encode(color=figure.color(), opacity=figure.opacity())
    return [*([] if figure.unnamed else [rule]), *lines, rings]
