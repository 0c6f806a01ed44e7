"""What changed since the reference: the features that moved, and a waterfall of the metric."""

from typing import Unpack

import polars as pl

from polars_eval._errors import check_whole
from polars_eval._plans import with_nulls
from polars_eval._verb import Frame
from polars_eval.charts._findings import Listing
from polars_eval.charts._marks import Chart, categories, expr, field, numbers
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._table import Table
from polars_eval.charts._text import figures, in_sentence, readable
from polars_eval.charts._theme import GUIDE, INK, PALETTE, axis, value_axis

_PARTS = {"mix": PALETTE[0], "within": PALETTE[1], "total": GUIDE}
_ARROW = expr("datum.diff < 0 ? 'triangle-left' : 'triangle-right'")
_DIFF, _PART = pl.col("diff"), pl.col("part")


def explain_change(result: Frame, **options: Unpack[Options]) -> Chart:
    """A waterfall from the reference's value to that of the other rows, a step for each cause."""
    table = read_for(result, "explain_change", options)
    [metric, *others] = table.rows["metric"].unique().to_list()
    if others:
        table = table.with_metric_key()
    table = _as_steps(table)
    words = pl.format("{}: {}", _PART.str.to_titlecase(), pl.col("segment").fill_null("the rest"))
    words = pl.when(_PART == "total").then(pl.lit("The whole change")).otherwise(words)
    figure = Listing(table, options, table.rows.select(words).to_series())
    sizes = figure.rows.select("reference_share", "share").iter_rows()
    figure.add(
        headline=figures(figure.rows.with_columns(value="diff"), "+"),
        detail=pl.Series("" if b is None else f"{a:.1%} → {b:.1%} of the rows" for a, b in sizes),
    )
    figure.notes.append("Mix: other rows arrive. Within: the model does otherwise on like rows.")
    if not table.rows["segment"].count():
        figure.notes.append("No feature or segment was confirmed as a cause.")
    name = "Value" if others else readable(metric)
    x = numbers("begin", value_axis(name, max(3, figure.width // 55)), padding=10)
    color = categories("part", [*_PARTS], {"range": [*_PARTS.values()]}, legend=None)
    tooltip = figure.tooltip({"segment": "Segment", "filter": "Filter", "headline": "Explains"})
    marks = [
        figure.layer("bar", x=x, x2="reached:Q", color=color, height=16, tooltip=tooltip),
        figure.layer(
            "point", x="reached:Q", shape=_ARROW, size=70, fill=INK, stroke=INK, opacity=1
        ),
        figure.layer("rule", x="low:Q", x2="high:Q", color=INK),
    ]
    return figure.draw(marks, f"Why {in_sentence(name)} changed")


def _as_steps(table: Table) -> Table:
    """With where each step begins and ends, and after each group's steps one for their sum."""
    optional = ("reference_estimate", "reference_share", "share", "lower", "upper")
    rows = with_nulls(table.rows.lazy(), (n for n in optional if n not in table.rows)).collect()
    series = ["group", *(key.field for key in table.keys)]
    start = pl.col("reference_estimate").fill_null(0)
    steps = rows.with_columns(begin=start + (_DIFF.cum_sum() - _DIFF).over(series))
    total = pl.when(_DIFF.count() > 0).then(_DIFF.sum())
    sums = rows.group_by(series).agg(total, begin=start.first(), part=pl.lit("total"))
    rows = pl.concat([steps, sums], how="diagonal").sort(series, maintain_order=True)
    ends = {"reached": "diff", "low": "lower", "high": "upper"}
    rows = rows.with_columns(**{end: pl.col("begin") + pl.col(step) for end, step in ends.items()})
    is_idle = (_PART == "mix") & _DIFF.eq_missing(0)
    return table.with_rows(rows.filter(~is_idle))


def drift(result: Frame, *, top: int = 20, **options: Unpack[Options]) -> Chart:
    """A bar for each feature, with its share of missing values where it has any.

    Args:
        top: The most features to draw of each group.
    """
    check_whole("top", top, at_least=1)
    table = read_for(result, "drift", options)
    rows = table.rows.filter(pl.int_range(pl.len()).over("group") < top)
    figure = Listing(table.with_rows(rows), options, rows["feature"])
    gaps = (rows.get_column(n, default=[0] * len(rows)) for n in ("reference_missing", "missing"))
    figure.add(
        headline=pl.Series("" if share is None else f"{share:.1%}" for share in rows["drift"]),
        detail=pl.Series(
            f"missing: {a:.1%} → {b:.1%}" if None not in (a, b) and a + b else ""
            for a, b in zip(*gaps, strict=True)
        ),
    )
    figure.notes.append("A feature that moved need not matter to the model.")
    if len(rows) < len(table.rows):
        figure.notes.append(f"The {top} that moved most")
    x = field("drift:Q", axis=axis("Rows that changed bins", format=".1~%", tickCount=5, grid=True))
    tooltip = figure.tooltip({"feature": "Feature", "headline": "Drift"})
    bars = figure.layer("bar", height=16, x=x, color=figure.color(), tooltip=tooltip)
    return figure.draw([bars], "How far the features moved")
