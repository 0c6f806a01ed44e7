"""The critical-difference diagram (Demšar, 2006)."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil
from typing import Any, Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._verb import Frame
from polars_eval.charts._figure import Figure
from polars_eval.charts._options import Options, asked, read_for
from polars_eval.charts._table import check_room
from polars_eval.charts._text import p_text, shortened
from polars_eval.charts._theme import INK, MUTED, PALETTE, Chart, alt, axis

_MOST_MODELS = 60
_HIDDEN: dict[str, Any] = {
    "title": None,
    **dict.fromkeys(("domain", "grid", "labels", "ticks"), False),
}
_BAR_STEP, _NAME_STEP = 9, 20  # pixels


def rank_models(result: Frame, **options: Unpack[Options]) -> Chart:
    """Models on an axis of mean rank. A bar joins those closer than the critical difference.

    Args:
        result: From `rank_models`. Keys become panels.
    """
    table = read_for(result, "rank_models", options)
    table.check_one_row_per("model")
    if asked(table, options, "color"):
        raise EvalError("A critical-difference diagram has no colours. Use facet= for a key.")
    ranked = table.rows.drop_nulls("mean_rank").sort("group", "mean_rank", maintain_order=True)
    if ranked.is_empty():
        raise EvalError("No model has a mean rank: no data set has a value for every model.")
    groups = ranked.partition_by("group")
    most = max(map(len, groups))
    check_room(most, _MOST_MODELS, "models")
    last = max(most, ceil(max(ranked["mean_rank"])), 2)
    rows = pl.concat(_laid_out(group, last) for group in groups)
    figure = Figure(table.with_rows(rows), options, [], table.keys)
    figure.notes.append("A bar joins models that Nemenyi's test does not tell apart")
    size = figure.size(max(400, 14 * last), int(max(rows["foot"])) + 4)

    x = alt.X(
        "mean_rank:Q",
        scale=alt.Scale(domain=[1, last], nice=False, zero=False),
        axis=axis(
            "Mean rank (1 is best)",
            orient="top",
            grid=False,
            domain=True,
            domainColor=INK,
            ticks=True,
            tickMinStep=1,
            tickCount=min(last, 15),
            format="d",
            labelFlush=False,
        ),
    )
    pixels = alt.Scale(domain=[0, max(rows["foot"]) + 4], reverse=True, nice=False)
    y = alt.Y("depth:Q", scale=pixels, axis=alt.Axis(**_HIDDEN))
    base = alt.Chart().encode(y=y)
    tips = figure.tooltip(
        {"model": "Model", "mean_rank": "Mean rank", "critical_difference": "Critical difference"}
    )
    named = base.encode(tooltip=tips)
    sides: list[tuple[Any, int, int]] = [("right", -6, 1), ("left", 6, last)]
    layers = [
        named.mark_rule(color=MUTED).encode(x=x, y2=alt.datum(0)),
        named.mark_rule(color=MUTED).encode(x=x, x2="edge:Q"),
        named.mark_circle(color=INK, size=36, opacity=1).encode(x=x, y=alt.datum(0)),
        *(
            named.mark_text(align=align, dx=dx, color=INK, fontSize=12)
            .encode(x="edge:Q", text="name:N")
            .transform_filter(f"datum.edge == {edge}")
            for align, dx, edge in sides
        ),
        alt.Chart()
        .mark_rule(color=PALETTE[0], strokeWidth=4, strokeCap="round")
        .encode(x=x, x2="bar_end:Q", y="bar_depth:Q")
        .transform_filter("isValid(datum.bar_end)"),
        *_scale_bar(),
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


def _scale_bar() -> list[alt.Chart]:
    base = alt.Chart().encode(x="start:Q", y="foot:Q").transform_filter("datum.opens_panel")
    return [
        base.mark_rule(color=INK, strokeWidth=2).encode(x2="reach:Q"),
        base.mark_text(align="left", dy=-10, color=MUTED, fontSize=11).encode(text="verdict:N"),
    ]
