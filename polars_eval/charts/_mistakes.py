"""Cells off the diagonal of a confusion matrix, as bars."""

from __future__ import annotations

import polars as pl

from polars_eval.charts._figure import Figure
from polars_eval.charts._options import Options, all_in_panels, asked
from polars_eval.charts._table import Key, Table, check_room, class_text
from polars_eval.charts._text import distinct, shortened
from polars_eval.charts._theme import INK, PALETTE, Chart, alt, axis, categories, value_axis

_MOST_BARS = 100


def error_bars(table: Table, options: Options) -> Chart:
    """A bar for each pair of an actual and a predicted class, the longest first."""
    amount = next(name for name in ("weight", "n", "rate") if name in table.rows)
    weighted = amount == "weight" and not (
        "n" in table.rows and table.rows["n"].equals(table.rows[amount])
    )
    label = label_key(table)
    label = None if label in (asked(table, options, "facet") or ()) else label
    cell = ["truth", "pred", *([label.field] if label else [])]
    pairs = table.rows.group_by(cell, maintain_order=True).agg(total=pl.col(amount).sum())
    pairs = pairs.sort("total", descending=True, nulls_last=True, maintain_order=True).drop("total")
    check_room(
        len(pairs), _MOST_BARS, "bars", "Pass a smaller top= to confusion, or use fewer keys"
    )
    names = distinct(_bar_name(*pair) for pair in pairs.rows())
    actual, predicted = (pl.Series(map(class_text, pairs[side])) for side in ("truth", "pred"))
    pairs = pairs.with_columns(pair=pl.Series(names), actual=actual, predicted=predicted)
    panels = [key for key in all_in_panels(table, options) if key != label]
    fields = [key.field for key in panels]
    grid = pairs.join(table.rows.select(fields).unique(), how="cross") if fields else pairs
    rows = grid.join(
        table.rows, on=[*cell, *fields], how="left", nulls_equal=True, maintain_order="left"
    )
    # A pair outside one panel's top may well have occurred there.
    rows = rows.with_columns(unlisted=pl.col("group").is_null())
    figure = Figure(table.with_rows(rows.drop("truth", "pred")), options, [], panels)

    width, height = figure.size(200 if panels else 340, 19 * len(names))
    title = "Rate" if amount == "rate" else "Weight" if weighted else "Rows"
    tips = {"actual": "Actual", "predicted": "Predicted", amount: title, "rate": "Rate"}
    base = alt.Chart().encode(
        x=alt.X(f"{amount}:Q", axis=value_axis(title, max(3, width // 70))),
        y=alt.Y(
            "pair:N",
            scale=categories(names, padding=0.2, type="band"),
            axis=axis(
                "Label" if label else "Actual → predicted",
                grid=False,
                labelColor=INK,
                labelLimit=340,
            ),
        ),
        tooltip=figure.tooltip(tips),
    )
    style = ".1%" if amount == "rate" else ",.4~r"
    figures = base.mark_text(align="left", dx=4, fontSize=11, color=INK, aria=False)
    layers = [
        base.mark_bar(color=PALETTE[0]),
        figures.encode(text=alt.Text(f"{amount}:Q", format=style)),
    ]
    if rows["unlisted"].any():
        note = alt.Chart().mark_text(align="left", dx=4, fontSize=10, fontStyle="italic", color=INK)
        note = note.encode(x=alt.value(0), y=base.encoding.y, text=alt.value("not listed"))
        layers.append(note.transform_filter("datum.unlisted"))
    return figure.finish(layers, "Commonest errors", (width, height))


def label_key(table: Table) -> Key | None:
    """The key `label`, where the cells are those of a multilabel log."""
    is_binary = table.rows["truth"].dtype == pl.Boolean
    return next((key for key in table.keys if key.name == "label" and is_binary), None)


def _bar_name(truth: object, pred: object, label: str | None = None) -> str:
    if label is not None:
        return f"{shortened(label, 36)}: {'missed' if truth else 'false alarm'}"
    return " → ".join(shortened(class_text(side), 24) for side in (truth, pred))
