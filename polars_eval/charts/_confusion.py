"""The confusion matrix as a heatmap."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._verb import Frame
from polars_eval.charts._figure import Figure
from polars_eval.charts._mistakes import error_bars, label_key
from polars_eval.charts._options import MOST_PANELS, Options, all_in_panels, asked, read_for
from polars_eval.charts._table import MOST_ROWS, check_room, class_text
from polars_eval.charts._text import distinct, shortened
from polars_eval.charts._theme import DARK_INK, PAPER, Chart, alt, axis, categories, legend

_MOST_CLASSES = 120
_SHADES = ["#f4f8fc", "#9ecae1", "#2b7bba", "#08306b"]
_UNDEFINED = "#e4e4e4"
_WHOLES = {"Share of actual": ["truth"], "Share of predicted": ["pred"], "Share of all": []}
_RATE = pl.col("rate")


def confusion(result: Frame, *, annotate: bool = True, **options: Unpack[Options]) -> Chart:
    """A heatmap of actual against predicted class, shaded by `rate`. Keys become panels.

    Errors alone, as from `top=` or a filter, are drawn as bars.

    Args:
        result: From `confusion`.
        annotate: Write the count and the rate in each cell, as far as there is room.
    """
    table = read_for(result, "confusion", options)
    table.check_one_row_per("truth", "pred")
    if asked(table, options, "color"):
        raise EvalError("A confusion matrix is coloured by its rate. Use facet= for a key.")
    if table.rows["truth"].ne_missing(table.rows["pred"]).all():
        return error_bars(table, options)
    if label := label_key(table):
        advice = "Pass top= to confusion for the commonest errors, or filter the result on 'label'"
        check_room(len(label.values), MOST_PANELS, "labels", advice)
    panels = all_in_panels(table, options)
    rows, actual, predicted = _named_classes(table.rows)
    share = _share_title(rows)
    if len(rows) > MOST_ROWS:  # empty cells look the same undrawn
        rows = rows.filter((_RATE > 0) | pl.col("group").is_first_distinct())
    figure = Figure(table.with_rows(rows), options, [], panels)

    classes = max(len(actual), len(predicted))
    side = max(34 if classes <= 20 else 12, min(80, (240 if panels else 320) // classes))
    width, height = figure.size(side * len(predicted), side * len(actual))
    cell = min(width / len(predicted), height / len(actual))
    weighted = "n" in rows and "weight" in rows and not rows["n"].equals(rows["weight"])
    tips = {"truth": "Actual", "pred": "Predicted", "n": "Rows"}
    tips |= {"weight": "Weight", "rate": share} if weighted else {"rate": share}
    base = _grid(actual, predicted, cell).encode(tooltip=figure.tooltip(tips))

    has_text = annotate and cell >= 24
    highest = figure.rows.select(_RATE.max()).item() or 1
    darkest = 1 if _WHOLES.get(share) else highest
    length = min(max(height - 20, 80), 200)
    shade = alt.Color(
        "rate:Q",
        # Without numbers to read, a square-root scale keeps the small errors in sight.
        scale=alt.Scale(domain=[0, darkest], range=_SHADES, type="linear" if has_text else "sqrt"),
        legend=legend(share, format=".3~p", gradientLength=length, labelOffset=4, tickCount=4),
    )
    cells = base.mark_rect(stroke=PAPER, strokeWidth=min(2, cell / 20), invalid=None)
    undefined = alt.when("!isValid(datum.rate)").then(alt.value(_UNDEFINED))
    layers = [cells.encode(color=undefined.otherwise(shade))]
    if has_text:
        ink = alt.when(f"datum.rate > {0.55 * darkest}").then(alt.value("white"))
        text = base.encode(color=ink.otherwise(alt.value(DARK_INK)))
        layers += _annotations(figure, text, cell, "weight" if weighted else "n")
    if weighted:
        figure.notes.append("Weighted counts")
    columns = max(1, min(4, 900 // width))
    return figure.finish(layers, "Confusion matrix", (width, height), columns=columns)


def _grid(actual: list[str], predicted: list[str], cell: float) -> alt.Chart:
    upright = max(map(len, predicted)) * 6.5 <= cell
    angle = 0 if upright else -45 if cell > 20 else -90
    font = {"labelFontSize": 11 if cell >= 14 else 10, "grid": False}
    return alt.Chart().encode(
        x=alt.X(
            "column:N",
            scale=categories(predicted),
            axis=axis("Predicted", labelAngle=angle, **font),
        ),
        y=alt.Y("row:N", scale=categories(actual), axis=axis("Actual", **font)),
    )


def _named_classes(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The rows with their classes as text, and the classes on each axis, in one order."""
    classes = pl.concat([rows["truth"], rows["pred"]]).unique(maintain_order=True)
    check_room(
        len(classes),
        _MOST_CLASSES,
        "classes",
        "Pass top= to confusion, filter on truth and pred, or draw "
        'group_metrics(average="none") for the worst classes',
    )
    full = distinct(map(class_text, classes))
    short = distinct(shortened(text, 28) for text in full)
    for name, field in (("truth", "row"), ("pred", "column")):
        names = pl.DataFrame({name: classes, "full": full, field: short})
        rows = rows.join(names, on=name, nulls_equal=True, maintain_order="left")
        rows = rows.drop(name).rename({"full": name})
    actual, predicted = set(rows["row"]), set(rows["column"])
    if not (actual <= predicted or predicted <= actual):  # or errors would lie on the diagonal
        return rows, short, short
    return rows, [c for c in short if c in actual], [c for c in short if c in predicted]


def _share_title(rows: pl.DataFrame) -> str:
    """What the rates add up to 1 over. A filter on the cells can hide that."""
    for title, whole in _WHOLES.items():
        sums = rows.drop_nulls("rate").group_by("group", *whole).agg(_RATE.sum())["rate"]
        if ((sums - 1).abs() < 1e-6).all():
            return title
    return "Rate"


def _annotations(figure: Figure, base: alt.Chart, cell: float, amount: str) -> list[alt.Chart]:
    """The count over the rate. A small cell has room for one, and leaves out zeros."""
    percent = base.transform_calculate(percent=_percent(1 if cell >= 48 else 0))
    percent = percent.encode(text="percent:N")
    if amount not in figure.rows:
        return [percent.mark_text(fontSize=10).transform_filter("datum.rate")]
    value, room = f"datum.{amount}", 1e7 if cell >= 76 else 1e5 if cell >= 48 else 1e4
    style = f"{value} >= {room:.0f} ? '.3~s' : {value} >= 100 ? ',.0f' : '.3~r'"
    count = base.transform_calculate(count=f"format({value}, {style})").encode(text="count:N")
    if cell < 48:
        return [count.mark_text(fontSize=11).transform_filter(f"{value} > 0")]
    return [
        count.mark_text(fontSize=15 if cell >= 76 else 13, fontWeight="bold", dy=-7),
        percent.mark_text(fontSize=11, dy=10).transform_filter("isValid(datum.rate)"),
    ]


def _percent(places: int) -> str:
    """The Vega expression of a rate, which never rounds rare errors away to 0% or 100%."""
    step, style = 10 ** -(places + 2), f".{places}%"
    return (
        f"datum.rate > 0 && datum.rate < {step / 2} ? '<{step:{style}}' : "
        f"datum.rate < 1 - 1e-12 && datum.rate >= {1 - step / 2} ? '>{1 - step:{style}}' : "
        f"format(datum.rate, '{style}')"
    )
