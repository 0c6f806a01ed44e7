"""The confusion matrix as a heatmap, and its errors alone as bars."""

from collections.abc import Callable
from functools import partial
from typing import Unpack

import polars as pl

from polars_eval._plans import join
from polars_eval._verb import Frame
from polars_eval.charts._figure import Figure
from polars_eval.charts._marks import Chart, Layer, Spec, categories, expr, field, mark, when
from polars_eval.charts._options import (
    MOST_PANELS,
    Options,
    all_in_panels,
    asked,
    read_for,
    refuse_color,
)
from polars_eval.charts._table import MOST_ROWS, Key, Table, check_room, class_text
from polars_eval.charts._text import distinct, shortened, span_text
from polars_eval.charts._theme import DARK_INK, INK, MUTED, PALETTE, PAPER, axis, legend, value_axis

_MOST_CLASSES, _MOST_BARS = 120, 100
_SHADES = ["#f4f8fc", "#9ecae1", "#2b7bba", "#08306b"]
_UNDEFINED = "#e4e4e4"
_WHOLES = {"Share of actual": ["truth"], "Share of predicted": ["pred"], "Share of all": []}
_AMOUNTS = {"n": "Rows", "weight": "Weight", "rate": "Rate"}
_RATE, _IS_RIGHT = pl.col("rate"), pl.col("truth").eq_missing(pl.col("pred"))
_NAMED_CELL = 96  # pixels; at three quarters of that, a cell's name still fits


def confusion(result: Frame, *, annotate: bool = True, **options: Unpack[Options]) -> Chart:
    """A heatmap of actual against predicted class, shaded by `rate`. Keys become panels.

    With a positive class, the cells are named, and the margins give recall, specificity, precision
    and NPV. Errors alone, as from `top=` or a filter, are drawn as bars.

    Args:
        annotate: Write the count and the rate in each cell, as far as there is room.
    """
    table = read_for(result, "confusion", options, per=["truth", "pred"])
    refuse_color(table, options, "A confusion matrix is coloured by its rate")
    if not table.rows.select(_IS_RIGHT.any()).item():
        return _error_bars(table, options)
    if label := _label_key(table):
        advice = "Pass top= to confusion for the commonest errors, or filter the result on 'label'"
        check_room(len(label.values), MOST_PANELS, "labels", advice)
    panels = all_in_panels(table, options)
    rows, actual, predicted = _named_classes(table.rows)
    share, amount = _share_title(rows), _amount(rows)
    if len(rows) > MOST_ROWS:  # empty cells look the same undrawn
        rows = rows.filter((_RATE > 0) | pl.col("group").is_first_distinct())
    figure = Figure(table.with_rows(rows), options, [], panels)

    classes, is_binary = max(len(actual), len(predicted)), annotate and _is_binary(rows)
    side = max(34 if classes <= 20 else 12, min(80, (240 if panels else 320) // classes))
    side = _NAMED_CELL if is_binary else side
    width, height = figure.size(side * len(predicted), side * len(actual))
    cell = min(width / len(predicted), height / len(actual))
    has_text, has_margins = annotate and cell >= 24, is_binary and cell >= 0.75 * _NAMED_CELL
    angle = 0 if max(map(len, predicted)) * 6.5 <= cell else -45 if cell > 20 else -90
    font = {"labelFontSize": 11 if cell >= 14 else 10, "grid": False}
    guide = axis("Predicted", labelAngle=angle, orient="top" if has_margins else "bottom", **font)
    x = categories("column", predicted, axis=guide)
    y = categories("row", actual, axis=axis("Actual", **font))
    tips = {"truth": "Actual", "pred": "Predicted", "n": "Rows", amount: _AMOUNTS[amount]}
    in_cells = partial(mark, x=x, y=y, tooltip=figure.tooltip(tips | {"rate": share}))

    darkest = 1 if _WHOLES.get(share) else figure.rows.select(_RATE.max()).item() or 1
    # Without numbers to read, a square-root scale keeps the small errors in sight.
    scale = {"domain": [0, darkest], "range": _SHADES, "type": "linear" if has_text else "sqrt"}
    length = min(max(height - 20, 80), 200)
    guide = legend(share, format=".3~p", gradientLength=length, labelOffset=4, tickCount=4)
    undefined = {"test": "!isValid(datum.rate)", "value": _UNDEFINED}
    shade = field("rate:Q", scale=scale, legend=None if has_margins else guide, condition=undefined)
    gap = min(2, cell / 20)
    layers = [in_cells("rect", color=shade, stroke=PAPER, strokeWidth=gap, invalid=None)]
    ink = when(f"datum.rate > {0.55 * darkest}", "white", DARK_INK)
    text = partial(in_cells, "text", color=ink)
    layers += _annotations(partial(text, yOffset=8 * has_margins), cell, amount) if has_text else []
    if has_margins:
        figure.notes.append(f"Shade and percentage: the {share.lower()}")
        layers += _names_and_margins(figure, text, amount, (width, height))
    if amount == "weight":
        figure.notes.append("Weighted counts")
    columns = max(1, min(4, 900 // (width + 80 * has_margins)))
    return figure.finish(layers, "Confusion matrix", (width, height), columns=columns)


def _amount(rows: pl.DataFrame) -> str:
    """The column that measures a cell. The weight says no more than `n` where the two agree."""
    is_plain = "n" in rows and ("weight" not in rows or rows["n"].equals(rows["weight"]))
    return "n" if is_plain else "weight" if "weight" in rows else "rate"


def _is_binary(rows: pl.DataFrame) -> bool:
    """Whether the result names its positive class, and has all four counts of each group."""
    if "is_positive" not in rows or rows["is_positive"].has_nulls() or _amount(rows) == "rate":
        return False
    return bool((rows["group"].unique_counts() == 4).all())


def _names_and_margins(
    figure: Figure, text: Callable[..., Layer], amount: str, size: tuple[int, int]
) -> list[Layer]:
    """A right cell holds the rates of its row and its column, for the margins that it faces."""

    def by_class(positive: str, negative: str) -> pl.Expr:
        return pl.when(is_positive=1).then(pl.lit(positive)).otherwise(pl.lit(negative))

    right = by_class("True positive", "True negative")
    wrong = by_class("False negative", "False positive")
    figure.add(is_right=_IS_RIGHT, cell=pl.when(_IS_RIGHT).then(right).otherwise(wrong))
    layers = [text(text="cell:N", fontSize=10, dy=-19)]
    for side, names, place in (
        ("truth", ("Recall", "Specificity"), {"x": size[0] + 10, "align": "left"}),
        ("pred", ("Precision", "NPV"), {"y": size[1] + 20}),
    ):
        rate = pl.col(amount) / pl.col(amount).sum().over("group", side)
        figure.add(by_class(*names).alias(f"{side}_name"), rate.alias(f"{side}_rate"))
        margin = partial(text, "datum.is_right", **place)
        layers.append(margin(text=f"{side}_name:N", fontSize=11, color=MUTED, dy=-7))
        percent = _percent(f"{side}_rate", 1)
        layers.append(margin(text=percent, fontSize=13, fontWeight="bold", color=INK, dy=8))
    return layers


def _named_classes(rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str], list[str]]:
    """The rows with their classes as text, and the classes on each axis, in one order."""
    classes = pl.concat([rows["truth"], rows["pred"]]).unique(maintain_order=True)
    advice = "Pass top= to confusion, filter on truth and pred, or draw "
    advice += 'group_metrics(average="none") for the worst classes'
    check_room(len(classes), _MOST_CLASSES, "classes", advice)
    full = distinct(map(class_text, classes))
    short = distinct(shortened(text, 28) for text in full)
    for name, place in (("truth", "row"), ("pred", "column")):
        names = pl.DataFrame({name: classes, "full": full, place: short})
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


def _annotations(text: Callable[..., Layer], cell: float, amount: str) -> list[Layer]:
    """The count over the rate. A small cell has room for one, and leaves out zeros."""
    percent = _percent("rate", 1 if cell >= 48 else 0)
    if amount == "rate":
        return [text("datum.rate", text=percent, fontSize=10)]
    value, room = f"datum.{amount}", 1e7 if cell >= 76 else 1e5 if cell >= 48 else 1e4
    style = f"{value} >= {room:.0f} ? '.3~s' : {value} >= 100 ? ',.0f' : '.3~r'"
    count = expr(f"format({value}, {style})")
    if cell < 48:
        return [text(f"{value} > 0", text=count, fontSize=11)]
    return [
        text(text=count, fontSize=15 if cell >= 76 else 13, fontWeight="bold", dy=-7),
        text("isValid(datum.rate)", text=percent, fontSize=11, dy=10),
    ]


def _percent(name: str, places: int) -> Spec:
    """A rate as text, which never rounds rare errors away to 0% or 100%."""
    rate, step, style = f"datum.{name}", 10 ** -(places + 2), f".{places}%"
    return expr(
        f"!isValid({rate}) ? 'undefined' : {rate} > 0 && {rate} < {step / 2} ? '<{step:{style}}' : "
        f"{rate} < 1 - 1e-12 && {rate} >= {1 - step / 2} ? '>{1 - step:{style}}' : "
        f"format({rate}, '{style}')"
    )


def _error_bars(table: Table, options: Options) -> Chart:
    """A bar for each pair of an actual and a predicted class, the longest first."""
    amount, label = _amount(table.rows), _label_key(table)
    label = None if label in (asked(table, options, "facet") or ()) else label
    cell = ["truth", "pred", *([label.field] if label else [])]
    pairs = table.rows.group_by(cell, maintain_order=True).agg(total=pl.col(amount).sum())
    pairs = pairs.sort("total", descending=True, nulls_last=True, maintain_order=True).drop("total")
    advice = "Pass a smaller top= to confusion, or use fewer keys"
    check_room(len(pairs), _MOST_BARS, "bars", advice)
    names = distinct(_bar_name(*pair) for pair in pairs.rows())
    actual, predicted = (pl.Series(map(class_text, pairs[side])) for side in ("truth", "pred"))
    pairs = pairs.with_columns(pair=pl.Series(names), actual=actual, predicted=predicted)
    panels = [key for key in all_in_panels(table, options) if key != label]
    fields = [key.field for key in panels]
    grid = pairs.join(table.rows.select(fields).unique(), how="cross") if fields else pairs
    rows = join(grid.lazy(), table.rows.lazy(), [*cell, *fields]).collect()
    figure = Figure(table.with_rows(rows.drop("truth", "pred", "^n_missing$")), options, [], panels)
    # The errors do not tell how many rows there are in all, and so give no share.
    if {"n", "n_missing"} <= set(rows.columns) and (
        rows["n_missing"] > rows["n_group"] / 100
    ).any():
        missing = span_text([rows["n_missing"].min(), rows["n_missing"].max()], ",.0f")
        figure.notes.append(f"Rows left out for a missing value: {missing}")

    size, title = figure.size(200 if panels else 340, 19 * len(names)), _AMOUNTS[amount]
    of_rows = "Label" if label else "Actual → predicted"
    guide = axis(of_rows, grid=False, labelColor=INK, labelLimit=340)
    y = categories("pair", names, {"padding": 0.2, "type": "band"}, axis=guide)
    x = field(f"{amount}:Q", axis=value_axis(title, max(3, size[0] // 70)))
    tips = {"actual": "Actual", "predicted": "Predicted", amount: title, "rate": "Rate"}
    text = partial(mark, "text", y=y, align="left", dx=4)
    count = field(f"{amount}:Q", format=".1%" if amount == "rate" else ",.4~r")
    layers = [
        mark("bar", x=x, y=y, color=PALETTE[0], tooltip=figure.tooltip(tips)),
        text(x=x, text=count, fontSize=11, color=INK),
        # A pair outside one panel's top may well have occurred there.
        text("!isValid(datum.group)", x=0, text="not listed", fontStyle="italic", color=MUTED),
    ]
    return figure.finish(layers, "Commonest errors", size)


def _label_key(table: Table) -> Key | None:
    """The key `label`, where the cells are those of a multilabel log."""
    is_binary = table.rows["truth"].dtype == pl.Boolean
    return next((key for key in table.keys if key.name == "label" and is_binary), None)


def _bar_name(truth: object, pred: object, label: str | None = None) -> str:
    if label is not None:
        return f"{shortened(label, 36)}: {'missed' if truth else 'false alarm'}"
    return " → ".join(shortened(class_text(side), 24) for side in (truth, pred))
