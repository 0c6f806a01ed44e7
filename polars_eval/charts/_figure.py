"""Which keys become colours and panels, and the frame around every chart's marks."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any, Literal, TypedDict

import polars as pl

from polars_eval._errors import EvalError, check_whole, listing, suggestion
from polars_eval._verb import Frame
from polars_eval.charts import _text
from polars_eval.charts._table import MOST_ROWS, Key, Table, check_room, read
from polars_eval.charts._theme import PALETTE, Chart, alt, categories, header, heading, legend

MOST_PANELS = 48
_MOST_PANELS_UNASKED = 12
_MOST_COLORS = 30
_SPEAK_FOR_THEMSELVES = ("model", "metric", "split", "average")


class Options(TypedDict, total=False):
    """What every chart takes.

    Attributes:
        color: The key or keys to colour by. `[]` is for none.
        facet: The key or keys that get a panel for each value. `[]` is for none.
        title: Replaces the chart's own.
        width: Of one panel, in pixels.
        height: Likewise.
        columns: How many panels stand side by side.
    """

    color: str | Sequence[str] | None
    facet: str | Sequence[str] | None
    title: str | None
    width: int | None
    height: int | None
    columns: int | None


def read_for(result: Frame, verb: str, options: Options) -> Table:
    for name, value in options.items():
        if name not in Options.__annotations__:
            advice = suggestion(name, Options.__annotations__)
            raise EvalError(f"The chart of {verb} has no option {name}=. {advice}")
        if name in ("width", "height", "columns") and value is not None:
            check_whole(name, value, at_least=1)
    named = [*(_names(options, "color") or ()), *(_names(options, "facet") or ())]
    return read(result, verb, also_keys=named)


def _names(options: Options, option: Literal["color", "facet"]) -> list[str] | None:
    value = options.get(option)
    if value is None:
        return None
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise EvalError(f"{option}= takes the name of a key of the result, or a list of names.")
    return names  # type: ignore[return-value]


def asked(table: Table, options: Options, option: Literal["color", "facet"]) -> list[Key] | None:
    """The keys that the user chose, but for those with a single value. None is no choice."""
    if (names := _names(options, option)) is None:
        return None
    known = {key.name: key for key in (*table.fixed, *reversed(table.keys))}
    for name in names:
        if name not in known:
            advice = suggestion(name, known) if known else "It has none: pass by= to the verb."
            raise EvalError(f"{option}={name!r} is not a key of the result. {advice}")
    return [known[name] for name in dict.fromkeys(names) if known[name] in table.keys]


def arrange(
    table: Table, options: Options, *, color: Sequence[Key] = (), panels: Sequence[Key] = ()
) -> tuple[list[Key], list[Key]]:
    """The keys for colour and for panels: the user's choice, else the chart's, else by order.

    A key with too many values for either is left over, and gets a mark of its own for each.
    """
    colors, facets = asked(table, options, "color"), asked(table, options, "facet")
    free = [key for key in table.keys if key not in (*(colors or ()), *(facets or ()))]
    own = [key for key in panels if key in free]
    free = [key for key in free if key not in own]
    if colors is None:
        fitting = [
            key for key in (*color, *free) if key in free and len(key.values) <= len(PALETTE)
        ]
        together = facets is not None and combinations(table, free) <= len(PALETTE)
        colors = free if together else fitting[:1]
    if facets is None:
        facets = []
        for key in (key for key in free if key not in colors):
            panel_count = combinations(table, [*facets, key])
            if panel_count <= _MOST_PANELS_UNASKED and (
                panel_count * prod(len(k.values) for k in own) <= MOST_PANELS
            ):
                facets.append(key)
    return colors, [*facets, *own]


def combinations(table: Table, keys: Sequence[Key]) -> int:
    return table.rows.select(key.field for key in keys).n_unique() if keys else 1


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
        # Selections share one namespace in a compound chart.
        self.id = f"{zlib.crc32(self.rows.write_json().encode()):08x}"

    def label(self, field: str, keys: Sequence[Key], *, named: bool = False) -> list[str]:
        """Add a field that names each row's values of these keys, and return its texts in order."""
        if not keys:
            self.rows = self.rows.with_columns(pl.lit("", pl.Enum([""])).alias(field))
            return [""]
        fields = [key.field for key in keys]
        found = self.rows.select(fields).unique().sort(fields)
        texts = _text.distinct(
            " · ".join(_part(key, value, named) for key, value in zip(keys, row, strict=True))
            for row in found.iter_rows()
        )
        found = found.with_columns(pl.Series(field, texts, pl.Enum(texts)))
        self.rows = self.rows.join(found, on=fields, maintain_order="left")
        return texts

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
            "color:N",
            scale=categories(self.colors, **shades),
            legend=legend(title, symbolOpacity=1, symbolType="circle", **self.legend)
            if self.has_legend
            else None,
        )

    def highlight(self) -> list[alt.Parameter]:
        """What a click on the legend selects. The layer that has the selections adds it."""
        if not self.color_keys or not self.has_legend:
            return []
        return [alt.selection_point(f"legend_{self.id}", fields=["color"], bind="legend")]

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
                whole = (self.rows[field] % 1 == 0).all()
                tips.append(
                    alt.Tooltip(f"{field}:Q", title=title, format="," if whole else ",.4~f")
                )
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
        data, marked_up = self._data()
        # Altair keeps a selection working in a compound chart only if it is on the first layer.
        first, *rest = sorted(layers, key=lambda layer: layer.params is alt.Undefined)
        chart: Any = alt.layer(first, *rest, data=data).properties(
            width=size[0], height=size[1], view=alt.ViewBackground(stroke=None)
        )
        if self.panel_keys:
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
        notes = [*self._fixed_keys(), *self.notes]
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

    def _fixed_keys(self) -> list[str]:
        parts = [
            f"{key.values[0].capitalize()} average"
            if key.name == "average"
            else _part(key, key.values[0], True)
            for key in self.table.fixed
            if key.field != "metric"
            and not (key.name == "average" and key.values[0] in ("binary", "none", "(null)"))
        ]
        return [" · ".join(parts)] if parts else []


def _part(key: Key, value: str, named: bool) -> str:
    text = _text.shortened(value)
    if not named or (key.name in _SPEAK_FOR_THEMSELVES and value[0].isalpha()):
        return text
    return f"{_text.shortened(key.title, 24)}: {text}"
