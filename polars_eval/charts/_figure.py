"""The frame around every chart's marks: colours, panels, tooltips and titles."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from polars_eval._errors import listing
from polars_eval.charts import _text
from polars_eval.charts._options import MOST_PANELS, Options
from polars_eval.charts._table import MOST_ROWS, NULL, Key, Table, check_room
from polars_eval.charts._theme import (
    PALETTE,
    Chart,
    alt,
    categories,
    guide_line,
    header,
    heading,
    legend,
)

SIZES = {"n": "Rows", "n_missing": "Rows left out"}
_MOST_COLORS = 30
_SPEAK_FOR_THEMSELVES = ("model", "metric", "split", "pair")


class Figure:
    """A chart's rows, with the fields `color` and `panel`, and the channels that read them."""

    def __init__(
        self, table: Table, options: Options, color: Sequence[Key], panels: Sequence[Key]
    ) -> None:
        self.table, self.options, self.rows = table, options, table.rows
        self.color_keys, self.panel_keys = color, panels
        self.notes: list[str] = []
        self.colors = self.label("color", color)
        self.panels = self.label("panel", panels, named=True)
        for count, most, what, keys in (
            (len(self.colors), _MOST_COLORS, "colours", color),
            (len(self.panels), MOST_PANELS, "panels", panels),
        ):
            advice = f"Filter the result on {listing(key.name for key in keys)} first"
            check_room(count, most, what, advice)
        self.has_legend = bool(color)
        self.legend: dict[str, Any] = {}
        # In a compound chart, selections share their names, and a click on one legend reaches
        # every selection on a field of the same name.
        self.id = f"{zlib.crc32(self.rows.write_json().encode()):08x}"

    def label(self, field: str, keys: Sequence[Key], *, named: bool = False) -> list[str]:
        """Add a field that names each row's values of these keys, and return its texts in order."""
        if not keys:
            self.rows = self.rows.with_columns(pl.lit("", pl.Enum([""])).alias(field))
            return [""]
        fields = [key.field for key in keys]
        found = self.rows.select(fields).unique().sort(fields)
        texts = _text.distinct(
            _name(dict(zip(keys, row, strict=True)), named) for row in found.iter_rows()
        )
        found = found.with_columns(pl.Series(field, texts, pl.Enum(texts)))
        self.rows = self.rows.join(found, on=fields, maintain_order="left")
        return texts

    @property
    def has_intervals(self) -> bool:
        return "lower" in self.rows and "upper" in self.rows

    def size(self, width: int, height: int) -> tuple[int, int]:
        return self.options.get("width") or width, self.options.get("height") or height

    def color(self) -> Any:
        if not self.color_keys and not self.has_legend:
            return alt.value(PALETTE[0])
        shades: dict[str, Any] = {"range": list(PALETTE)}
        if len(self.colors) > len(PALETTE):
            shades = {"scheme": "viridis"}
        title = " · ".join(_text.shortened(key.title) for key in self.color_keys) or None
        return alt.Color(
            f"color_{self.id}:N",
            scale=categories(self.colors, **shades),
            legend=legend(title, symbolOpacity=1, symbolType="circle", **self.legend)
            if self.has_legend
            else None,
        )

    def highlight(self) -> list[alt.Parameter]:
        """What a click on the legend selects. The layer that has the selections adds it."""
        if not self.color_keys or not self.has_legend:
            return []
        return [
            alt.selection_point(f"legend_{self.id}", fields=[f"color_{self.id}"], bind="legend")
        ]

    def opacity(self, full: float = 1) -> Any:
        for chosen in self.highlight():
            return alt.when(chosen).then(alt.value(full)).otherwise(alt.value(full / 8))
        return alt.value(full)

    def tooltip(self, fields: Mapping[str, str]) -> list[alt.Tooltip]:
        """The keys, then those of `fields` that the rows have, each under its title."""
        titles = {key.field: key.title for key in self.table.keys}
        titles |= {field: title for field, title in fields.items() if field in self.rows}
        tips = []
        for field, title in zip(titles, _text.distinct(titles.values()), strict=True):
            # Vega-Lite puts the title in a string literal, and escapes only its quotes.
            title = _text.inert(_text.shortened(title, 60)).replace("\\", "\\\\")
            if self.rows[field].dtype.is_numeric():
                style = ",.2~f" if (self.rows[field].abs() >= 100).any() else ".4~r"
                tips.append(alt.Tooltip(f"{field}:Q", title=title, format=style))
            else:
                tips.append(alt.Tooltip(f"{field}:N", title=title))
        return tips

    def finish(
        self,
        layers: Iterable[alt.Chart],
        title: str,
        size: tuple[int, int],
        *,
        columns: int = 3,
        own_scale: Literal["x", "y"] | None = None,
    ) -> Chart:
        """Layer the marks, repeat them in each panel, and put a title on top."""
        check_room(len(self.rows), MOST_ROWS, "marks")
        if own_scale and any(key.name != "metric" for key in self.panel_keys):
            layers = [*layers, self._common_range(own_scale)]
        data, marked_up = self._data()
        # Altair keeps a selection working in a compound chart only if it is on the first layer.
        first, *rest = sorted(layers, key=lambda layer: layer.params is alt.Undefined)
        chart: Any = alt.layer(first, *rest, data=data).properties(
            width=size[0], height=size[1], view=alt.ViewBackground(stroke=None)
        )
        if self.panel_keys:
            inner = len(self.panel_keys[-1].values)
            if inner < columns:  # keep each of its values in the same columns
                columns -= columns % inner
            columns = self.options.get("columns") or columns
            order = alt.EncodingSortField("panel_order", op="min")
            chart = chart.facet(
                alt.Facet("panel:N", sort=order, header=header()),
                columns=columns,
                spacing=22,
            )
            if len(self.panels) > columns:  # shared, an axis would also stand under an empty place
                chart = chart.resolve_axis(x="independent")
            if own_scale:
                chart = chart.resolve_scale(**{own_scale: "independent"})
        for field in marked_up:
            chart = chart.transform_calculate(**{field: _text.restored(field)})
        chart = chart.transform_calculate(**{f"color_{self.id}": "datum.color"})
        notes = [*_subtitle(self.table.fixed), *self.notes, *_left_out(self.table.rows)]
        titled: Chart = chart.properties(title=heading(self.options.get("title") or title, notes))
        return titled

    def _data(self) -> tuple[pl.DataFrame, list[str]]:
        """The rows as JSON can hold them, and the fields whose text holds markup."""
        floats = pl.col(pl.Float64)
        rows = (
            self.rows.drop(key.field for key in self.table.fixed)
            .with_columns(
                pl.when(floats.is_finite()).then(floats),
                panel_order=pl.col("panel").to_physical(),
                opens_panel=pl.col("panel").is_first_distinct(),
            )
            .with_columns(pl.selectors.enum().cast(pl.String))
        )
        texts = rows.select(pl.col(pl.String))
        marked_up = [text.name for text in texts if text.str.contains(_text.MARKUP).any()]
        return rows.with_columns(map(_text.inert_column, marked_up)), marked_up

    def _common_range(self, channel: Literal["x", "y"]) -> alt.Chart:
        """An unseen mark that gives all the panels of a metric the same scale."""
        fields = (
            ("value", "lower", "upper")
            if channel == "x"
            else ("y", "low", "high", "lower", "upper")
        )
        values = [pl.when(pl.col(f).is_finite()).then(f) for f in fields if f in self.rows]
        metric = next((key.field for key in self.panel_keys if key.name == "metric"), "panel")
        self.rows = self.rows.with_columns(
            least=pl.min_horizontal(values).min().over(metric),
            most=pl.max_horizontal(values).max().over(metric),
        )
        return guide_line(**{channel: "least:Q", f"{channel}2": "most:Q"}, opacity=alt.value(0))


def _name(values: Mapping[Key, str], named: bool) -> str:
    """What to call one combination of the keys' values."""
    average = next((value for key, value in values.items() if key.name == "average"), "none")
    parts = []
    for key, value in values.items():
        text = value if key.field == "pair" else _text.shortened(value)
        if key.name == "average" and value in ("micro", "macro", "weighted", "samples"):
            text = f"{value.capitalize()} average"
        elif (key.name == "average" and len(values) > 1 and value == "none") or (
            key.name == "label" and value == NULL and average != "none"
        ):
            continue
        elif named and not (key.name in _SPEAK_FOR_THEMSELVES and value[0].isalpha()):
            text = f"{_text.shortened(key.title, 24)}: {text}"
        parts.append(text)
    return " · ".join(parts)


def _subtitle(fixed: Sequence[Key]) -> list[str]:
    """The keys that have one value, but for those that go without saying."""
    values = {
        key: key.values[0]
        for key in fixed
        if key.field != "metric"
        and not (key.name == "average" and key.values[0] in ("binary", "none", NULL))
    }
    return [_name(values, named=True)] if values else []


def _left_out(rows: pl.DataFrame) -> list[str]:
    """A figure says nothing of the rows that it lacks, so more than 1 in 100 is worth a line."""
    if "n" not in rows or "n_missing" not in rows:
        return []
    if ("bin_lower" in rows and "y" in rows) or "truth" in rows:  # `n` is that of a bin or a cell
        is_whole = "truth" not in rows or pl.col("truth").eq_missing(pl.col("pred")).any()
        rows = rows.with_columns((pl.sum("n") * is_whole).over("group"))
    shares = rows.filter(pl.col("n") > 0).select(
        pl.col("n_missing") / pl.sum_horizontal("n", "n_missing")
    )
    least, most = shares.select(least=pl.first().min(), most=pl.first().max()).row(0)
    if most is None or most <= 0.01:
        return []
    return [f"{'Up to ' * (least < most)}{most:.1%} of the rows are left out for a missing value"]
