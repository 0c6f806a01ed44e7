"""Weak segments and the rules of a release check: a line in words, a mark and figures for each."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from math import copysign
from typing import Any, Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._results import WEAK_SEGMENTS
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._dots import figures
from polars_eval.charts._figure import Figure
from polars_eval.charts._options import Options, asked, check_options, read_for
from polars_eval.charts._table import Table, check_room
from polars_eval.charts._text import in_sentence, readable, shortened
from polars_eval.charts._theme import (
    GRID,
    GUIDE,
    INK,
    MUTED,
    PALETTE,
    PAPER,
    Chart,
    alt,
    guide_line,
    heading,
    value_axis,
)

_MOST_LINES = 100
_WRAP, _LINE = 52, 14
_STATUSES = {"pass": PALETTE[2], "fail": PALETTE[1], "undecided": GUIDE}
_NO_PROOF = "This is no proof of health: a small or mild weakness takes many rows to confirm."


class Listing(Figure):
    """A line for each row, with words on its left and two lines of figures on its right."""

    def __init__(self, table: Table, options: Options, words: Iterable[str]) -> None:
        panels = asked(table, options, "facet") or []
        named = [key for key in table.keys if key not in panels]
        color = asked(table, options, "color")
        few = [key for key in named if len(key.values) <= len(PALETTE)]
        super().__init__(table, options, few[:1] if color is None else color, panels)
        check_room(len(self.rows), _MOST_LINES, "labelled rows")
        self.has_legend = False
        self.label("owner", named, named=True)
        texts = [
            [*[owner] * bool(owner), *textwrap.wrap(text, _WRAP, max_lines=3, placeholder=" …")]
            for owner, text in zip(self.rows["owner"], words, strict=True)
        ]
        self.rows = self.rows.with_columns(
            words=pl.Series(["\n".join(lines) for lines in texts]),
            rise=pl.Series([(len(lines) - 1) * _LINE / 2 for lines in texts]),
            line=pl.int_range(pl.len()).over("panel"),
        )
        self._step = max(2, *map(len, texts)) * _LINE + 12
        self.width, self.height = self.size(280, self._step * self.rows["line"].n_unique())
        if panels:
            self.options = options | {"columns": options.get("columns") or 1}

    def layer(self, mark: str, **style: Any) -> alt.Chart:
        lines = alt.Axis(
            title=None, labels=False, ticks=False, domain=False, grid=True, gridColor=GRID
        )
        lines.tickBand = "extent"
        y = alt.Y("line:O", axis=lines, scale=alt.Scale(type="band", padding=0))
        marks: alt.Chart = getattr(alt.Chart(), f"mark_{mark}")(**style).encode(y=y)
        return marks

    def draw(self, marks: Sequence[alt.Chart], title: str, **headline: Any) -> Chart:
        """The right margin shows the fields `headline` and `detail`."""
        text = {"fontSize": 11, "aria": False, "align": "left", "x": self.width + 10}
        rise = alt.ExprRef("-datum.rise")
        left = text | {"align": "right", "x": -10, "lineBreak": "\n", "lineHeight": _LINE}
        margins = [
            self.layer("text", **left, dy=rise, color=INK).encode(text="words:N"),
            self.layer("text", **text, dy=-7, color=INK, **headline).encode(text="headline:N"),
            self.layer("text", **text, dy=7, color=MUTED).encode(text="detail:N"),
        ]
        return self.finish([*marks, *margins], title, (self.width, self.height))


def weak_segments(result: Frame, **options: Unpack[Options]) -> Chart:
    """Each segment's metric with its interval, against that of all other rows.

    Args:
        result: From `weak_segments`. If it is empty, the chart says what that means.
    """
    frame = to_lazy(result).collect()
    if frame.is_empty() and not WEAK_SEGMENTS.lacks(frame.columns):
        check_options("weak_segments", options)
        return _notice(options.get("title") or "No weak segment was confirmed", _NO_PROOF)
    table = read_for(frame, "weak_segments", options)
    table = table.with_rows(table.rows.rename({"estimate": "value"}))
    measured = table.rows["metric"].unique().to_list()
    name, _, less = measured[0].partition(" − ")
    words = table.rows["segment"]
    if len(measured) > 1:
        words = table.rows["metric"] + ": " + words
    figure, sign = Listing(table, options, words), "+" * bool(less)
    rows = figure.rows
    # To as many decimals as the segment's own figures.
    rests = figures(rows.with_columns(value="rest"), sign).str.split(" [").list.first()
    sizes = (f"{n:,.0f} rows, {share:.1%} of all" for n, share in rows["n", "share"].iter_rows())
    figure.rows = rows.with_columns(
        headline=figures(rows, sign) + " against " + rests, detail=pl.Series(sizes)
    )

    what, title = readable(name), f"Where {in_sentence(readable(name))} is worse than elsewhere"
    if less:
        other = "the scores predict" if less == "expected" else f"for {shortened(less)}"
        what += " less " + ("the expected one" if less == "expected" else f"that {other}")
        title = title.replace("elsewhere", other)
    if len(measured) > 1:
        what, title = "Value", "Weak segments"
    figure.notes += [
        "Filled: the segment, with its confidence interval. Hollow: all other rows.",
        "Each was confirmed on rows that the search did not see. There may be others.",
    ]
    tips = {"segment": "Segment", "filter": "Filter", "headline": "Value", "detail": "Size"}
    tooltip, color = figure.tooltip(tips | {"p_adjusted": "Adjusted p-value"}), figure.color()
    scale = alt.Scale(zero=bool(less), padding=10, nice=False)
    axis = value_axis(what, max(3, figure.width // 55), grid=True)
    x = alt.X("value:Q", scale=scale, axis=axis)
    hollow = figure.layer("point", size=55, fill=PAPER, stroke=MUTED, opacity=1, aria=False)
    marks = [
        *[guide_line(x=alt.datum(0))] * bool(less),
        figure.layer("rule", color=GUIDE, aria=False).encode(x="rest:Q", x2="value:Q"),
        hollow.encode(x="rest:Q", tooltip=tooltip),
        *_estimates(figure, x, ("lower", "upper"), color, tooltip),
    ]
    return figure.draw(marks, title)


def check(result: Frame, **options: Unpack[Options]) -> Chart:
    """Each rule's verdict, and where its interval lies against the limit.

    Args:
        result: From `check`.
    """
    table = read_for(result, "check", options)
    if asked(table, options, "color"):
        raise EvalError("A check is coloured by its verdicts. Use facet= for a key.")
    table = table.with_rows(table.rows.rename({"estimate": "value"}))
    rules = table.rows["metric", "rule", "limit"].iter_rows()
    figure = Listing(table, options, [_rule_text(*rule) for rule in rules])
    rows, is_relative = figure.rows, pl.col("rule") == "no_worse_than"
    values = pl.when(is_relative).then(figures(rows, "+")).otherwise(figures(rows))
    sizes = pl.Series(f" on {n:,.0f} rows" for n in rows["n"])
    figure.rows = _against_the_limit(rows).with_columns(
        headline=pl.col("status").str.to_titlecase(),
        detail=pl.when(pl.col("n") > 0).then(values + sizes).otherwise(pl.lit("no rows")),
    )
    figure.notes += [
        "A rule passes only if the whole confidence interval meets it.",
        "An interval across the limit, or none, is undecided, which does not pass.",
    ]
    sides = "datum.value < 0 ? 'Breaks the rule' : datum.value ? 'Meets the rule' : 'Limit'"
    axis = value_axis(None, 3, values=[-0.6, 0, 0.6], grid=False, orient="top")
    axis.labelExpr = sides
    x = alt.X("place:Q", scale=alt.Scale(domain=[-1.1, 1.1], nice=False), axis=axis)
    shades = alt.Scale(domain=list(_STATUSES), range=list(_STATUSES.values()))
    color = alt.Color("status:N", scale=shades, legend=None)
    tooltip = figure.tooltip({"headline": "Verdict", "detail": "Value", "limit": "Limit"})
    marks = [
        guide_line(x=alt.datum(0)),
        *_estimates(figure, x, ("lower_place", "upper_place"), color, tooltip),
    ]
    return figure.draw(marks, _verdict(rows["status"]), fontWeight="bold")


def _estimates(
    figure: Listing, x: alt.X, ends: tuple[str, str], color: Any, tooltip: list[alt.Tooltip]
) -> list[alt.Chart]:
    bars = figure.layer("rule", strokeWidth=3, strokeCap="round", aria=False)
    dots = figure.layer("circle", size=80, opacity=1)
    return [
        bars.encode(x=f"{ends[0]}:Q", x2=f"{ends[1]}:Q", color=color, tooltip=tooltip),
        dots.encode(x=x, color=color, tooltip=tooltip),
    ]


def _against_the_limit(rows: pl.DataFrame) -> pl.DataFrame:
    """Add each value's place from -1 to 1, on one scale for each rule, with 0 at the limit."""
    # A margin's sign tells the metric's direction, and a margin of 0 has one too.
    signs = (
        -copysign(1, limit) if kind == "no_worse_than" else 1.0 if kind == "at_least" else -1.0
        for kind, limit in rows["rule", "limit"].iter_rows()
    )
    rows, sign = rows.with_columns(sign=pl.Series(signs)), pl.col("sign")
    rule = ["metric", "rule", "limit"]
    names = {"place": "value", "lower_place": "lower", "upper_place": "upper"}
    gaps = {place: sign * (pl.col(name) - pl.col("limit")) for place, name in names.items()}
    finite = (pl.when(gap.is_finite()).then(gap.abs()) for gap in gaps.values())
    reach = pl.max_horizontal(finite).max().over(rule).clip(lower_bound=1e-300)
    return rows.with_columns(
        **{place: (gap / reach).clip(-1.1, 1.1) for place, gap in gaps.items()}
    )


def _rule_text(metric: str, rule: str, limit: float) -> str:
    name = shortened(readable(metric))
    if rule != "no_worse_than":
        return f"{name} {rule.replace('_', ' ')} {limit:,.10g}"
    margin = f"at most {abs(limit):,.10g}" if limit else "no"
    return f"{name} {margin} worse than the baseline's"


def _verdict(status: pl.Series) -> str:
    if (status == "pass").all():
        return "Passed: every rule is met"
    words = {"fail": "failed", "undecided": "undecided", "pass": "met"}
    counts = ((int((status == name).sum()), word) for name, word in words.items())
    return "Not passed: " + ", ".join(f"{count} {word}" for count, word in counts if count)


def _notice(title: str, text: str) -> Chart:
    words = alt.Chart().mark_text(align="left", x=0, y=4, color=INK, fontSize=12)
    chart: Chart = alt.layer(words.encode(text="text:N"), data=pl.DataFrame({"text": [text]}))
    return chart.properties(
        width=440, height=16, view=alt.ViewBackground(stroke=None), title=heading(title)
    )
