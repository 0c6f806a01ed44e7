"""What each threshold gives: metrics and cost, net benefit, and the errors among the scores."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf, isfinite
from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError, as_number, check_option
from polars_eval._metrics.registry import IntoMetric, IntoMetrics
from polars_eval._results import COUNTS
from polars_eval._verb import Frame
from polars_eval._verbs.curves.costs import COST_COLUMNS
from polars_eval.charts._figure import Figure
from polars_eval.charts._lines import (
    BOUNDS,
    Lines,
    X,
    Y,
    in_line_order,
    in_pieces,
    panel_per_metric,
    points_per_line,
    thinned,
)
from polars_eval.charts._marks import Chart, Layer, Spec, datum, expr, mark, numbers
from polars_eval.charts._options import Options, all_in_panels, arrange, read_for, refuse_color
from polars_eval.charts._table import (
    Key,
    Table,
    class_text,
    direction,
    is_metric,
    is_rate,
    mixed_up,
)
from polars_eval.charts._text import in_sentence, number, readable, span_text
from polars_eval.charts._theme import GUIDE, INK, MUTED, PALETTE, axis, guide_line, value_axis

_GROUP, _SHARE = pl.col("group"), pl.col("share")
_BELOW_ZERO = 0.2  # how far the axis of net benefit reaches down, as a share of its reach up
_TOWERING = 0.25  # a bin with this share of its class would flatten the others on a linear axis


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
        metrics: Which of the result's metrics to draw. Default: all but the counts and
            `total_cost`.
        best: The metric whose best value is marked, or False. Default: `cost`, else `f1`, else the
            first metric that has a better direction.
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
    x = numbers("x", value_axis("Threshold", 5), nice=True, padding=0)
    # A table of every score starts at infinity, and each of its rows holds down to the next.
    # Between thresholds that the user chose, nothing is known.
    between = "step-after" if (rows["x"] == inf).any() else "linear"
    tips = {"threshold": "Threshold", "y": "Value"}
    layers = figure.marks(x, figure.metric_axis(), tips, interpolate=between)
    if aim is not None and len(winners):
        figure.notes.append(_verdict(winners, table.metrics[aim], aim))
        shade: Spec = {"color": INK}
        if any(key.field != "metric" for key in figure.color_keys):
            shade = {"color": figure.color(), "opacity": figure.opacity()}
        rule = [] if figure.unnamed else [guide_line(where="datum.best", x=x, **shade)]
        layers = [*rule, *layers, figure.rings("datum.best", x, 70, 2)]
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
    """A metric of one's own is taken to be a score."""
    return direction(name) if is_metric(name) else True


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
    best = rows.filter(value == top.over("group"))
    return best.unique("group", keep="first", maintain_order=True)


def _verdict(winners: pl.DataFrame, field: str, aim: str) -> str:
    goal = f"{'highest' if _direction(aim) else 'lowest'} {in_sentence(readable(aim))}"
    unmarked = winners["x"].is_infinite().sum()
    if len(winners) > 1:
        rest = f"; {unmarked:,} of {len(winners):,} reach it by flagging nothing"
        return f"Marked: the {goal}{rest if unmarked else ''}"
    where = "by flagging nothing" if unmarked else f"at threshold {winners['x'][0]:.6g}"
    return f"The {goal} is {number(winners[field][0])}, {where}"


def decision_curve(
    result: Frame, *, show: str = "net_benefit", max_points: int = 200, **options: Unpack[Options]
) -> Chart:
    """Net benefit against the threshold, with its band, over treating all and treating no one.

    A model is worth using at the thresholds where it lies above both. The axis ends a little
    below 0, since the net benefit falls without bound.

    Args:
        show: "net_benefit", or "diff" for the lead over treating all.
    """
    check_option("show", show, ("net_benefit", "diff"))
    table = read_for(result, "decision_curve", options, per=["threshold"])
    rows = table.rows.rename({"threshold": "x", "net_benefit": "y"})
    if show == "diff":
        rows = rows.drop("lower", "upper", strict=False).with_columns(Y - pl.col("treat_all"))
        rows = rows.rename({"diff_lower": "lower", "diff_upper": "upper"}, strict=False)
    rows = rows.drop("diff", "diff_lower", "diff_upper", strict=False)
    table = table.with_rows(thinned(in_line_order(rows, X), points_per_line(table, max_points)))
    figure = Lines(table, options)

    top = rows.select(pl.max_horizontal(pl.col("^(y|upper|treat_all)$").max())).item()
    top = 1.05 * top if top and top > 0 else 0.01
    title = "Net benefit" if show == "net_benefit" else "Net benefit over treating all"
    x = numbers("x", value_axis("Threshold probability", 5), padding=6)
    y = numbers("y", value_axis(title, 5), domain=[-_BELOW_ZERO * top, top], padding=0)
    layers = [guide_line(y=datum(0), strokeDash=[]), *figure.interval_band(x, clip=True)]
    if show == "net_benefit":
        figure.notes.append("Dashed: treating all. Treating no one has 0.")
        dashed: Spec = {"x": x, "y": "treat_all:Q", "strokeDash": [4, 4], "strokeWidth": 1}
        # Grey where the lines of a panel share it, as models do.
        if figure.holds((pl.col("treat_all").round(9).n_unique() == 1).over("panel", "x")):
            layers.append(mark("line", color=GUIDE, clip=True, **dashed))
        else:
            layers.append(figure.colored("line", detail="line:N", opacity=0.7, clip=True, **dashed))
    is_short = len(figure.rows) <= 12 * figure.rows["line"].n_unique()
    tips = {"x": "Threshold", "y": title, **BOUNDS, "treat_all": "Treating all"}
    layers += figure.marks(x, y, tips, dots=is_short, clip=True)
    return figure.finish(layers, "Decision curve", figure.wide())


def score_distribution(
    result: Frame, *, threshold: float | None = None, **options: Unpack[Options]
) -> Chart:
    """The histogram of each true class's scores, one over the other. Keys become panels.

    Args:
        threshold: Shade the misses and the false alarms that it gives, and write their shares.
            Where it falls inside a bin, each share is a range.
    """
    table = read_for(result, "score_distribution", options, per=["truth", "bin_lower"])
    refuse_color(table, options, "The scores are coloured by their true class")
    panels = all_in_panels(table, options)
    rows = table.rows.sort("^is_positive$", "truth")  # a positive class comes last
    classes = rows["truth"].unique(maintain_order=True).to_list()
    table = table.with_rows(rows).with_key("truth", classes, list(map(class_text, classes)))
    figure = Figure(table, options, table.keys_named("truth"), panels)
    if len(classes) == 2:  # not the colours that two models have beside it
        figure.palette = MUTED, PALETTE[7]
    size = figure.size(*((560, 240) if len(figure.panels) == 1 else (400, 180)))
    tallest = max(rows["share"])
    scale = "sqrt" if tallest > _TOWERING else "linear"
    title = "Share of the class" + " (square root)" * (scale == "sqrt")
    guide = axis(title, format=".1~%", tickCount=5)
    y = numbers("share", guide, type=scale, domain=[0, 1.05 * tallest], padding=0)
    x = numbers("bin_lower", value_axis("Score", size[0] // 70, grid=False))
    tips = {"bin_lower": "Scores from", "bin_upper": "Scores to", "n": "Rows", "share": "Share"}
    bars = partial(figure.colored, "rect", x=x, x2="bin_upper:Q", y=y, y2=datum(0))
    every = bars(opacity=0.5 if threshold is None else 0.28, tooltip=figure.tooltip(tips))
    layers = [every.add_params(*figure.highlight())]
    if threshold is not None:
        layers += _errors(figure, as_number(threshold), bars, size[0])
    return figure.finish(layers, "Scores by true class", size, columns=2)


def _errors(
    figure: Figure, threshold: float, bars: Callable[..., Layer], width: int
) -> list[Layer]:
    """The positives below the threshold and the negatives from it on, in full colour."""
    if not isfinite(threshold) or "is_positive" not in figure.rows:
        raise EvalError("threshold= takes a finite number, and needs the column 'is_positive'.")
    lower, upper, is_positive = pl.col("bin_lower"), pl.col("bin_upper"), pl.col("is_positive") == 1
    # The last bin includes its end.
    is_below = (upper < threshold) | ((upper == threshold) & (upper < upper.max()))
    is_above = lower >= threshold
    surely = pl.when(is_positive).then(is_below).otherwise(is_above)
    maybe = ~pl.when(is_positive).then(is_above).otherwise(is_below)
    sums = figure.rows.with_columns(least=_SHARE * surely, most=_SHARE * maybe)
    sums = sums.select(pl.col("least", "most").sum().over("panel", "color"))
    shares = pl.Series(span_text(ends, ".1%") for ends in sums.iter_rows())
    name = pl.when(is_positive).then(pl.lit("Misses")).otherwise(pl.lit("False alarms"))
    of_class = " in " + pl.col("color").cast(pl.String) if len(figure.colors) > 2 else ""
    is_first = pl.col("color").is_first_distinct().over("panel")
    figure.add(
        is_wrong=maybe,
        wrong_from=pl.when(is_positive).then(lower).otherwise(lower.clip(threshold)),
        wrong_to=pl.when(is_positive).then(upper.clip(None, threshold)).otherwise(upper),
        errors=pl.when(is_first).then(name + of_class + ": " + shares),
        depth=4 - 14 * pl.col("color").rank("dense").over("panel", "is_positive").cast(pl.Int64),
    )
    figure.notes.append(f"Dashed: the threshold, {threshold:.6g}. Solid: the errors of each class.")
    side = "datum.is_positive ? "
    place: Spec = {"x": expr(f"{side}6 : {width - 6}"), "align": expr(f"{side}'left' : 'right'")}
    text: Spec = {"text": "errors:N", "y": expr("datum.depth"), "fontWeight": "bold", "aria": True}
    return [
        bars("datum.is_wrong", x="wrong_from:Q", x2="wrong_to:Q", opacity=0.95),
        guide_line(x=datum(threshold), color=INK),
        figure.colored("text", "datum.errors", **text | place),
    ]
