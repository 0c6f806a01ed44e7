"""Weak segments and the rules of a release check: a line in words, a mark and figures for each."""

import textwrap
from collections.abc import Iterable, Sequence
from functools import partial
from math import copysign
from typing import Any, Unpack

import polars as pl

from polars_eval._results import WEAK_SEGMENTS
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._figure import Figure
from polars_eval.charts._marks import (
    Chart,
    Layer,
    Spec,
    categories,
    datum,
    expr,
    field,
    mark,
    numbers,
)
from polars_eval.charts._options import Options, asked, check_options, read_for, refuse_color
from polars_eval.charts._table import Table, check_room
from polars_eval.charts._text import figures, in_sentence, readable, shortened
from polars_eval.charts._theme import (
    GUIDE,
    INK,
    MUTED,
    PALETTE,
    PAPER,
    axis,
    guide_line,
    notice,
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
        self.add(
            words=pl.Series(["\n".join(lines) for lines in texts]),
            rise=pl.Series([(len(lines) - 1) * _LINE / 2 for lines in texts]),
            line=pl.int_range(pl.len()).over("panel"),
        )
        step = max(2, *map(len, texts)) * _LINE + 12
        self.width, self.height = self.size(280, step * self.rows["line"].n_unique())
        if panels:
            self.options = options | {"columns": options.get("columns") or 1}

    def layer(self, kind: str, **settings: Any) -> Layer:
        lines = axis(None, labels=False, grid=True, tickBand="extent")
        y = field("line:O", axis=lines, scale={"type": "band", "padding": 0})
        return mark(kind, y=y, **settings)

    def estimates(self, x: Spec, low: str, high: str, **settings: Any) -> list[Layer]:
        bar: Spec = {"x": f"{low}:Q", "x2": f"{high}:Q", "strokeWidth": 3, "strokeCap": "round"}
        dots = self.layer("circle", x=x, size=80, opacity=1, **settings)
        return [self.layer("rule", **bar, **settings), dots]

    def draw(self, marks: Sequence[Layer], title: str, **headline: Any) -> Chart:
        """The right margin shows the fields `headline` and `detail`."""
        text = partial(self.layer, "text", fontSize=11, align="left", x=self.width + 10, color=INK)
        lines = {"lineBreak": "\n", "lineHeight": _LINE, "dy": expr("-datum.rise")}
        margins = [
            text(text="words:N", align="right", x=-10, **lines),
            text(text="headline:N", dy=-7, **headline),
            text(text="detail:N", dy=7, color=MUTED),
        ]
        return self.finish([*marks, *margins], title, (self.width, self.height))


def weak_segments(result: Frame, **options: Unpack[Options]) -> Chart:
    """Each segment's metric with its interval, against that of all other rows.

    Of an empty result, it says what that means.
    """
    frame = to_lazy(result).collect()
    if frame.is_empty() and not WEAK_SEGMENTS.lacks(frame.columns):
        check_options("weak_segments", options)
        return notice(options.get("title") or "No weak segment was confirmed", _NO_PROOF)
    table = read_for(frame, "weak_segments", options).renamed(estimate="value")
    whole = (pl.col("n").sum() / pl.col("share").sum()).over("group")
    table = table.with_rows(table.rows.with_columns(n_group=whole))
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
    figure.add(headline=figures(rows, sign) + " against " + rests, detail=pl.Series(sizes))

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
    tooltip = figure.tooltip(tips | {"p_adjusted": "Adjusted p-value"})
    x = numbers("value", value_axis(what, max(3, figure.width // 55)), zero=bool(less), padding=10)
    hollow = {"size": 55, "fill": PAPER, "stroke": MUTED, "opacity": 1}
    marks = [
        *[guide_line(x=datum(0))] * bool(less),
        figure.layer("rule", x="rest:Q", x2="value:Q", color=GUIDE),
        figure.layer("point", x="rest:Q", tooltip=tooltip, **hollow),
        *figure.estimates(x, "lower", "upper", color=figure.color(), tooltip=tooltip),
    ]
    return figure.draw(marks, title)


def check(result: Frame, **options: Unpack[Options]) -> Chart:
    """Each rule's verdict, and where its interval lies against the limit."""
    table = read_for(result, "check", options).renamed(estimate="value")
    refuse_color(table, options, "A check is coloured by its verdicts")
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
    guide = value_axis(None, 3, values=[-0.6, 0, 0.6], grid=False, orient="top", labelExpr=sides)
    x = numbers("place", guide, domain=[-1.1, 1.1], padding=0)
    color = categories("status", [*_STATUSES], {"range": [*_STATUSES.values()]}, legend=None)
    tooltip = figure.tooltip({"headline": "Verdict", "detail": "Value", "limit": "Limit"})
    marks = figure.estimates(x, "lower_place", "upper_place", color=color, tooltip=tooltip)
    return figure.draw(
        [guide_line(x=datum(0)), *marks], _verdict(rows["status"]), fontWeight="bold"
    )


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
