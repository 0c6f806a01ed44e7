"""The frame around every chart's marks: colours, panels, tooltips and titles."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import polars as pl

from polars_eval._errors import listing
from polars_eval.charts import _text
from polars_eval.charts._marks import Chart, Layer, Spec, alt, categories, field, mark, when
from polars_eval.charts._options import MOST_PANELS, Options
from polars_eval.charts._table import MOST_ROWS, NULL, Key, Table, check_room
from polars_eval.charts._theme import HEADER, PALETTE, guide_line, heading, legend

SIZES = {"n": "Rows", "n_missing": "Rows left out"}
_MOST_COLORS = 30
_SPEAK_FOR_THEMSELVES = ("model", "metric", "split", "pair")


class Figure:
    """A chart's rows, with the fields `color` and `panel`, and the channels that read them."""

    counted = "rows"  # what `n` and `n_missing` count
    palette = PALETTE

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

    def label(self, name: str, keys: Sequence[Key], *, named: bool = False) -> list[str]:
        """Add a field that names each row's values of these keys, and return its texts in order."""
        if not keys:
            self.add(pl.lit("", pl.Enum([""])).alias(name))
            return [""]
        fields = [key.field for key in keys]
        found = self.rows.select(fields).unique().sort(fields)
        texts = _text.distinct(
            _name(dict(zip(keys, row, strict=True)), named) for row in found.iter_rows()
        )
        found = found.with_columns(pl.Series(name, texts, pl.Enum(texts)))
        self.rows = self.rows.join(found, on=fields, maintain_order="left")
        return texts

    def add(self, *columns: Any, **named: Any) -> None:
        self.rows = self.rows.with_columns(*columns, **named)

    def holds(self, condition: pl.Expr) -> bool:
        """Whether it does for every row."""
        return bool(self.rows.select(condition.all()).item())

    @property
    def has_intervals(self) -> bool:
        return "lower" in self.rows and "upper" in self.rows

    def size(self, width: int, height: int) -> tuple[int, int]:
        return self.options.get("width") or width, self.options.get("height") or height

    def color(self) -> Spec:
        if not self.color_keys and not self.has_legend:
            return {"value": PALETTE[0]}
        is_many = len(self.colors) > len(PALETTE)
        shades: Spec = {"scheme": "viridis"} if is_many else {"range": self.palette}
        title = " · ".join(_text.shortened(key.title) for key in self.color_keys) or None
        guide = legend(title, symbolOpacity=1, symbolType="circle", **self.legend)
        shown = guide if self.has_legend else None
        return categories(f"color_{self.id}", self.colors, shades, legend=shown)

    def highlight(self) -> list["alt.Parameter"]:
        """What a click on the legend selects. The layer that has the selections adds it."""
        name, fields = f"legend_{self.id}", [f"color_{self.id}"]
        is_clickable = self.color_keys and self.has_legend
        return [alt.selection_point(name, fields=fields, bind="legend")] if is_clickable else []

    def opacity(self, full: float = 1) -> Spec:
        if self.color_keys and self.has_legend:
            return when({"param": f"legend_{self.id}"}, full, full / 8)
        return {"value": full}

    def colored(self, kind: str, where: str = "", *, opacity: float = 1, **settings: Any) -> Layer:
        """Marks in their row's colour, which fade when another is chosen in the legend."""
        usual = {"color": self.color(), "opacity": self.opacity(opacity)}
        return mark(kind, where, **usual | settings)

    def tooltip(self, fields: Mapping[str, str]) -> list[Spec]:
        """The keys, then those of `fields` that the rows have, each under its title."""
        titles = {key.field: key.title for key in self.table.keys}
        titles |= {name: title for name, title in fields.items() if name in self.rows}
        tips = []
        for name, title in zip(titles, _text.distinct(titles.values()), strict=True):
            # Vega-Lite puts the title in a string literal, and escapes only its quotes.
            title = _text.inert(_text.shortened(title, 60)).replace("\\", "\\\\")
            if self.rows[name].dtype.is_numeric():
                style = ",.2~f" if (self.rows[name].abs() >= 100).any() else ".4~r"
                tips.append(field(f"{name}:Q", title=title, format=style))
            else:
                tips.append(field(f"{name}:N", title=title))
        return tips

    def finish(
        self,
        layers: Iterable[Layer],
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
        data, steps = self._data()
        # Altair keeps a selection working in a compound chart only if it is on the first layer.
        layers = sorted(layers, key=lambda layer: layer.params is alt.Undefined)
        chart: Any = alt.layer(
            *layers, data=data, width=size[0], height=size[1], view={"stroke": None}
        )
        if self.panel_keys:
            inner = len(self.panel_keys[-1].values)
            if inner < columns:  # keep each of its values in the same columns
                columns -= columns % inner
            columns = self.options.get("columns") or columns
            order, header = {"field": "panel_order", "op": "min"}, HEADER | {"labelPadding": 6}
            panel: Any = field("panel:N", sort=order, header=header, title=None)
            chart = chart.facet(alt.Facet(**panel), columns=columns, spacing=22)
            # Shared, an axis would also stand under an empty place, or above a panel's name.
            chart = chart.resolve_axis(x="independent")
            if own_scale:
                chart = chart.resolve_scale(**{own_scale: "independent"})
        notes = [*_subtitle(self.table.fixed), *self.notes, *self._left_out()]
        titled: Chart = chart
        titled.transform, titled.title = steps, heading(self.options.get("title") or title, notes)
        return titled

    def _data(self) -> tuple[pl.DataFrame, list[Spec]]:
        """The rows as JSON can hold them, and the steps by which Vega completes them."""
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
        steps = [{"calculate": _text.restored(name), "as": name} for name in marked_up]
        steps.append({"calculate": "datum.color", "as": f"color_{self.id}"})
        return rows.with_columns(map(_text.inert_column, marked_up)), steps

    def _left_out(self) -> list[str]:
        """More than 1 in 100 is worth a line. Where `n` is a part's, `n_group` is its group's."""
        rows, missing = self.table.rows, pl.col("n_missing")
        if "n" not in rows or "n_missing" not in rows:
            return []
        n = pl.col("n_group" if "n_group" in rows else "n")
        shares = rows.filter(n > 0).select(missing / (n + missing)).to_series().drop_nulls()
        if not (shares > 0.01).any():
            return []
        share = f"{'Up to ' * (min(shares) < max(shares))}{max(shares):.1%}"
        return [f"{share} of the {self.counted} are left out for a missing value"]

    def _common_range(self, channel: Literal["x", "y"]) -> Layer:
        """An unseen mark that gives all the panels of a metric the same scale."""
        fields = ("lower", "upper", *(["value"] if channel == "x" else ["y", "low", "high"]))
        values = [pl.when(pl.col(f).is_finite()).then(f) for f in fields if f in self.rows]
        metric = next((key.field for key in self.panel_keys if key.name == "metric"), "panel")
        self.add(
            least=pl.min_horizontal(values).min().over(metric),
            most=pl.max_horizontal(values).max().over(metric),
        )
        return guide_line(**{channel: "least:Q", f"{channel}2": "most:Q"}, opacity=0)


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
