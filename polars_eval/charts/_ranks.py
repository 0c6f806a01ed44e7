"""Models in order: the leaderboard, and the critical-difference diagram (Demšar, 2006)."""

from collections.abc import Sequence
from functools import partial
from math import ceil
from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._verb import Frame
from polars_eval.charts._dots import Dots
from polars_eval.charts._figure import SIZES, Figure
from polars_eval.charts._marks import Chart, Spec, datum, expr, mark, numbers
from polars_eval.charts._options import Options, read_for, refuse_color
from polars_eval.charts._table import check_room
from polars_eval.charts._text import p_text, shortened
from polars_eval.charts._theme import GRID, INK, MUTED, PALETTE, axis

_MOST_MODELS = 60
_BAR_STEP, _NAME_STEP, _RANK_TRACK = 9, 20, 140  # pixels


def leaderboard(result: Frame, **options: Unpack[Options]) -> Chart:
    """Each model's estimate with its interval, and beside it the ranks that it may have."""
    table = read_for(result, "leaderboard", options, per=["metric"]).renamed(estimate="value")
    if options.get("color") is None:  # a rank means something within its own group alone
        options["color"] = []
    options["columns"] = options.get("columns") or 1
    options["width"] = options.get("width") or 300
    figure = Dots(table, options, rows="model")
    ranks = figure.rows.select("rank", "rank_lower", "rank_upper")
    texts = (best and f"{rank:.0f} [{best:.0f}, {worst:.0f}]" for rank, best, worst in ranks.rows())
    last = ranks.select(pl.max_horizontal(pl.all()).max()).item() or 1
    start, step = figure.width + figure.margin + 12, min(20, _RANK_TRACK / last)
    figure.add(
        ranks=pl.Series(texts, dtype=pl.String),
        place=start + step * (pl.col("rank") - 0.5),
        first=start + step * (pl.col("rank_lower") - 1),
        last=start + step * pl.col("rank_upper"),
    )
    end, color = start + step * last, figure.color()
    track = partial(figure.layer, "rule", "datum.ranks", strokeWidth=8)
    text: Spec = {"align": "left", "fontSize": 11, "color": INK}
    over = [
        track(x=start, x2=end, color=GRID),
        track(x=expr("datum.first"), x2=expr("datum.last"), color=color, strokeOpacity=0.4),
        track(x=expr("datum.place - 1.5"), x2=expr("datum.place + 1.5"), color=color),
        figure.layer("text", "datum.ranks", text="ranks:N", x=end + 8, **text),
        mark("text", "datum.opens_panel", text="Rank [best, worst]", x=start, y=-8, **text),
    ]
    figure.notes.append(
        "Lines: confidence intervals. Bars: the ranks that paired tests leave open."
    )
    return figure.draw("Leaderboard", {"ranks": "Rank", **SIZES}, over=over)


def rank_models(result: Frame, **options: Unpack[Options]) -> Chart:
    """Models on an axis of mean rank. A bar joins those closer than the critical difference."""
    table = read_for(result, "rank_models", options, per=["model"])
    refuse_color(table, options, "A critical-difference diagram has no colours")
    ranked = table.rows.drop_nulls("mean_rank").sort("group", "mean_rank", maintain_order=True)
    if ranked.is_empty():
        raise EvalError("No model has a mean rank: no data set has a value for every model.")
    groups = ranked.partition_by("group")
    most = max(map(len, groups))
    check_room(most, _MOST_MODELS, "models")
    last = max(most, ceil(max(ranked["mean_rank"])), 2)
    rows = pl.concat(_laid_out(group, last) for group in groups)
    figure = Figure(table.with_rows(rows), options, [], table.keys)
    figure.counted = "data sets"
    figure.notes.append("A bar joins models that Nemenyi's test does not tell apart")
    size = figure.size(max(400, 14 * last), int(max(rows["foot"])) + 4)

    guide = axis("Mean rank (1 is best)", orient="top", grid=False, domain=True, domainColor=INK)
    guide |= {"ticks": True, "tickMinStep": 1, "tickCount": min(last, 15), "format": "d"}
    x = numbers("mean_rank", guide | {"labelFlush": False}, domain=[1, last], padding=0)
    hidden = axis(None, grid=False, labels=False)
    y = numbers("depth", hidden, domain=[0, max(rows["foot"]) + 4], reverse=True, padding=0)
    tips = {
        "model": "Model",
        "mean_rank": "Mean rank",
        "critical_difference": "Critical difference",
    }
    named = partial(mark, x=x, y=y, tooltip=figure.tooltip(tips), color=MUTED)
    name = partial(named, "text", x="edge:Q", text="name:N", color=INK, fontSize=12)
    bar: Spec = {"color": PALETTE[0], "strokeWidth": 4, "strokeCap": "round"}
    foot = partial(mark, where="datum.opens_panel", x="start:Q", y=y | {"field": "foot"})
    layers = [
        named("rule", y2=datum(0)),
        named("rule", x2="edge:Q"),
        named("circle", y=datum(0), color=INK, size=36, opacity=1),
        name("datum.edge == 1", align="right", dx=-6),
        name("datum.edge != 1", align="left", dx=6),
        mark("rule", "datum.bar_end", x=x, x2="bar_end:Q", y=y | {"field": "bar_depth"}, **bar),
        foot("rule", x2="reach:Q", color=INK, strokeWidth=2),
        foot("text", text="verdict:N", align="left", dy=-10, color=MUTED, fontSize=11, aria=True),
    ]
    return figure.finish(layers, "Critical difference", size, columns=1)


def _laid_out(models: pl.DataFrame, last: int) -> pl.DataFrame:
    """The better half is named on the left and the rest on the right, so no lines cross."""
    ranks, reach = models["mean_rank"].to_list(), models["critical_difference"][0]
    ends = _bar_ends(ranks, reach)
    position, half = pl.int_range(pl.len()), ceil(len(models) / 2)
    on_left = position < half
    first = 22 + _BAR_STEP * sum(end is not None for end in ends)
    verdict = "Too few data sets for a test"
    if reach is not None:
        verdict = f"Critical difference {reach:.2f}"
        verdict += f" · Friedman {p_text(models['p_value'][0])}" if "p_value" in models else ""
    names = (f"{shortened(str(m))} ({r:.2f})" for m, r in zip(models["model"], ranks, strict=True))
    return models.with_columns(
        name=pl.Series(names),
        edge=pl.when(on_left).then(1).otherwise(last),
        depth=first + _NAME_STEP * pl.when(on_left).then(position).otherwise(position.reverse()),
        bar_end=pl.Series(ends, dtype=pl.Float64),
        foot=first + _NAME_STEP * half + 20,
        start=1,
        reach=(1 + pl.col("critical_difference")).clip(upper_bound=last),
        verdict=pl.lit(verdict),
    ).with_columns(bar_depth=4 + _BAR_STEP * pl.col("bar_end").cum_count())


def _bar_ends(ranks: Sequence[float], reach: float | None) -> list[float | None]:
    """Where the bar that starts at each model ends. None where an earlier bar covers it."""
    ends: list[float | None] = []
    covered = 0
    for index, rank in enumerate(ranks):
        within = 0 if reach is None else sum(other - rank < reach for other in ranks) - 1
        ends.append(ranks[within] if within > max(index, covered) else None)
        covered = max(covered, within)
    return ends
