"""Estimates as dots along a shared axis, with their intervals, and their figures in the margin."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Any, Literal

import polars as pl

from polars_eval.charts._figure import Figure
from polars_eval.charts._marks import Chart, Layer, Spec, categories, expr, mark, numbers, when
from polars_eval.charts._options import Options, arrange, asked
from polars_eval.charts._table import Key, Table, check_room, is_overall, is_rate
from polars_eval.charts._text import figures, readable, shortened, span_text
from polars_eval.charts._theme import INK, PALETTE, PAPER, axis, value_axis

_MOST_LABELS = 150


class Dots(Figure):
    """A figure with a dot at the field `value`, on a labelled row for each group or metric.

    The margin shows the field `figure`: by default the value and its interval.
    """

    def __init__(
        self, table: Table, options: Options, *, one_scale: bool = False, rows: str = ""
    ) -> None:
        """`rows` names the key that labels them, where the chart chooses it."""
        by_metric = table.rows.partition_by("metric", as_dict=True)
        one_scale |= all(is_rate(str(name), own["value"]) for (name,), own in by_metric.items())
        table = table.showing(table.keys_named(rows)).with_metric_key()
        metric = next(key for key in (*table.keys, *table.fixed) if key.field == "metric")
        color, panels, self.row_keys = _places(table, options, metric, one_scale, rows)
        super().__init__(table, options, color, panels)
        self.metric = metric
        overall = [readable(str(name)) for (name,) in by_metric if is_overall(str(name))]
        if overall and any(key.name == "average" for key in table.keys):
            note = "with one class a row, each average is of all classes at once"
            self.notes.append(f"{', '.join(overall)}: {note}")
        # The margin on the right is taken.
        per_line = min(len(self.colors), max(1, 70 // (4 + max(map(len, self.colors)))))
        self.legend = {"orient": "top", "titleOrient": "left", "columns": per_line, "offset": 8}
        self.has_legend &= self.row_keys != color
        self.labels = self.label("row", self.row_keys)
        advice = "Keep the rows that matter first, as with sort(...).head(50)"
        check_room(len(self.labels), _MOST_LABELS, "labelled rows", advice)
        self.dodged = self.rows.select("panel", "row").is_duplicated().any()
        slots = len(self.colors) if self.dodged else 1
        step = 15 * slots + 9 if self.dodged or len(self.labels) < 25 else 16
        width = 320 if len(self.panels) == 1 else 170
        self.width, self.height = self.size(width, step * len(self.labels))
        gap = min(15, self.height / len(self.labels) / slots) * self.dodged
        self.add(offset=(pl.col("color").to_physical() - (slots - 1) / 2) * gap)
        if "figure" not in self.rows:
            self.add(figure=figures(self.rows))

    @property
    def groups(self) -> list[Key]:
        """What the rows stand for. Averages among classes need no mention."""
        unsaid = ("metric", "average") if len(self.row_keys) > 1 else ("metric",)
        return [key for key in self.row_keys if key.name not in unsaid]

    def add_sizes(self) -> None:
        """Write in each label how many rows stand behind it."""
        sizes = self.rows.group_by("row").agg(least=pl.min("n"), most=pl.max("n")).sort("row")
        self.labels = [f"{row} (n = {span_text(n, ',.0f')})" for row, *n in sizes.iter_rows()]
        self.add(pl.col("row").replace_strict(sizes["row"], self.labels))

    def layer(self, kind: str, where: str = "", **settings: Any) -> Layer:
        """Marks that lie on their rows."""
        titles = [shortened(key.title) for key in self.groups if key.name not in ("model", "pair")]
        guide = axis(" · ".join(titles) or None, grid=True, labelColor=INK, labelPadding=10)
        guide["tickBand"] = "extent" if self.dodged else "center"
        y = categories("row", self.labels, {"padding": 0, "type": "band"}, axis=guide)
        # Not the yOffset channel: a compound chart would share its scale with all its parts.
        usual = {"y": y, "yOffset": expr("datum.offset"), "opacity": self.opacity()}
        return mark(kind, where, **usual | settings)

    def holes(self, p: str, alpha: float) -> Layer:
        """Makes each dot hollow, unless its p-value in the field `p` is below `alpha`."""
        shown = when(f"isValid(datum.{p}) && datum.{p} < {float(alpha)}", 0, 1)
        return self.layer("circle", x="value:Q", color=PAPER, size=26, opacity=shown)

    @property
    def margin(self) -> int:
        """How many pixels the figures take."""
        return 6 * max(map(len, self.rows["figure"])) + 8

    def draw(
        self,
        title: str,
        tips: Mapping[str, str],
        *,
        x_title: str | None = None,
        under: Sequence[Layer] = (),
        over: Sequence[Layer] = (),
        zero: bool = False,
    ) -> Chart:
        if x_title is None and self.metric in self.table.fixed:
            x_title = shortened(self.metric.values[0], 48)
        x = numbers("value", value_axis(x_title, max(3, self.width // 55)), zero=zero, padding=10)
        tooltip = self.tooltip({"figure": "Value", **tips})
        shown = partial(self.layer, color=self.color(), tooltip=tooltip, aria=False)
        layers = [*under, *(self._bars(shown) if self.has_intervals else ())]
        layers += [shown("circle", x=x, size=70, aria=True), *over]
        layers.append(shown("circle", x=x, size=250, opacity=0).add_params(*self.highlight()))
        margin: Spec = {"x": self.width + 8, "align": "left", "fontSize": 11, "color": INK}
        layers.append(shown("text", text="figure:N", **margin))
        # As few rows of panels as fit a page, filled evenly; a metric stays in one column.
        own_scale: Literal["x"] | None = "x" if self.metric in self.panel_keys else None
        count = len(self.metric.values) if own_scale else len(self.panels)
        columns = ceil(count / ceil(count / max(1, 1000 // (self.width + self.margin + 22))))
        size = self.width, self.height
        return self.finish(layers, title, size, columns=columns, own_scale=own_scale)

    def _bars(self, shown: Callable[..., Layer]) -> list[Layer]:
        """An interval without an end runs to the edge of the panel, as an arrow."""
        bar = partial(shown, "rule", strokeWidth=2, strokeCap="round")
        layers = [bar("isValid(datum.upper)", x="lower:Q", x2="upper:Q")]
        ends = ("lower", "upper", 4, "left"), ("upper", "lower", self.width - 4, "right")
        for end, start, edge, side in ends:
            if self.rows[end].is_infinite().any():
                self.add(pl.col(end).is_infinite().alias(f"no_{end}"))
                arrow: Spec = {"shape": f"triangle-{side}", "filled": True, "size": 60}
                layers.append(bar(f"datum.no_{end}", x=f"{start}:Q", x2={"value": edge}))
                layers.append(shown("point", f"datum.no_{end}", x=edge, **arrow))
        return layers


def _places(
    table: Table, options: Options, metric: Key, one_scale: bool, in_rows: str
) -> tuple[list[Key], list[Key], list[Key]]:
    """The keys for colour, panels and rows. Groups take the rows; without any, the metrics do."""
    chosen = [*(asked(table, options, "color") or ()), *(asked(table, options, "facet") or ())]
    free = [key for key in table.keys if key not in (*chosen, metric)]
    groups = [key for key in free if key.name not in ("model", "split")]
    rows = [key for key in groups if key.name in ("average", "label", "pair")] or groups[-1:]
    rows = [key for key in free if key in rows or len(key.values) > len(PALETTE)]
    rows = table.keys_named(in_rows) or rows
    if not rows and one_scale and metric in table.keys and metric not in chosen:
        rows = [metric]
    rest = Table(table.rows, tuple(k for k in table.keys if k not in rows), table.fixed, {})
    color, panels = arrange(rest, options, panels=[metric])
    rows = [key for key in table.keys if key not in (*color, *panels)]
    return color, panels, rows or color
