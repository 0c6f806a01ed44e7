"""Estimates as dots along a shared axis, with their intervals, and their figures in the margin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, Literal

import polars as pl

from polars_eval.charts._figure import Figure
from polars_eval.charts._options import Options, arrange, asked
from polars_eval.charts._table import Key, Table, check_room, is_overall, is_rate
from polars_eval.charts._text import interval_text, readable, shortened
from polars_eval.charts._theme import INK, PALETTE, PAPER, Chart, alt, axis, categories, value_axis

_MOST_LABELS = 150


class Dots(Figure):
    """A figure with a dot at the field `value`, on a labelled row for each group or metric."""

    def __init__(self, table: Table, options: Options, *, one_scale: bool = False) -> None:
        by_metric = table.rows.partition_by("metric", as_dict=True)
        one_scale |= all(is_rate(str(name), rows["value"]) for (name,), rows in by_metric.items())
        table = table.with_metric_key()
        metric = next(key for key in (*table.keys, *table.fixed) if key.field == "metric")
        color, panels, self.row_keys = _places(table, options, metric, one_scale)
        super().__init__(table, options, color, panels)
        self.metric = metric
        overall = [readable(str(name)) for (name,) in by_metric if is_overall(str(name))]
        if overall and any(key.name == "average" for key in table.keys):
            note = "with one class a row, each average is of all classes at once"
            self.notes.append(f"{', '.join(overall)}: {note}")
        # The margin on the right is taken.
        per_line = max(1, 70 // (4 + max(map(len, self.colors))))
        self.legend = {
            "orient": "top",
            "titleOrient": "left",
            "columns": min(per_line, len(self.colors)),
            "offset": 8,
        }
        self.has_legend &= self.row_keys != color
        self.labels = self.label("row", self.row_keys)
        advice = "Keep the rows that matter first, as with sort(...).head(50)"
        check_room(len(self.labels), _MOST_LABELS, "labelled rows", advice)
        self.dodged = any(key not in self.row_keys for key in color)
        self.y = alt.Y(
            "row:N",
            scale=categories(self.labels, padding=0, type="band"),
            axis=axis(
                self._row_title(),
                grid=True,
                tickBand="extent" if self.dodged else "center",
                labelColor=INK,
                labelPadding=10,
            ),
        )

    @property
    def groups(self) -> list[Key]:
        """What the rows stand for. Averages among classes need no mention."""
        unsaid = ("metric", "average") if len(self.row_keys) > 1 else ("metric",)
        return [key for key in self.row_keys if key.name not in unsaid]

    def _row_title(self) -> str | None:
        titles = [shortened(key.title) for key in self.groups if key.name not in ("model", "pair")]
        return " · ".join(titles) or None

    def layer(self, mark: str, **style: Any) -> alt.Chart:
        """Marks that lie on their rows."""
        # Not the yOffset channel: a compound chart would share its scale with all its parts.
        chart = getattr(alt.Chart(), f"mark_{mark}")(yOffset=alt.ExprRef("datum.offset"), **style)
        marks: alt.Chart = chart.encode(y=self.y, opacity=self.opacity())
        return marks

    def holes(self, p: str, alpha: float) -> alt.Chart:
        """Makes each dot hollow, unless its p-value in the field `p` is below `alpha`."""
        is_clear = f"isValid(datum.{p}) && datum.{p} < {float(alpha)}"
        shown = alt.when(is_clear).then(alt.value(0)).otherwise(alt.value(1))
        circles = self.layer("circle", color=PAPER, size=26, aria=False)
        holes: alt.Chart = circles.encode(x="value:Q", opacity=shown)
        return holes

    def draw(
        self,
        title: str,
        tips: Mapping[str, str],
        *,
        x_title: str | None = None,
        under: Sequence[alt.Chart] = (),
        over: Sequence[alt.Chart] = (),
        zero: bool = False,
    ) -> Chart:
        """The margin shows the field `figure`: by default the value and its interval."""
        if "figure" not in self.rows:
            self.rows = self.rows.with_columns(figure=figures(self.rows))
        if x_title is None and self.metric in self.table.fixed:
            x_title = shortened(self.metric.values[0], 48)
        width, height = self._spread()
        x = alt.X(
            "value:Q",
            scale=alt.Scale(zero=zero, padding=10, nice=False),
            axis=value_axis(x_title, max(3, width // 55)),
        )
        color, tooltip = self.color(), self.tooltip({"figure": "Value", **tips})
        layers = list(under)
        if self.has_intervals:
            bars = self.layer("rule", strokeWidth=2, strokeCap="round", aria=False)
            layers.append(bars.encode(x="lower:Q", x2="upper:Q", color=color, tooltip=tooltip))
        dots = self.layer("circle", size=70).encode(x=x, color=color, tooltip=tooltip)
        targets = dots.encode(opacity=alt.value(0), size=alt.value(250))
        margin = self.layer("text", align="left", x=width + 8, fontSize=11, color=INK, aria=False)
        margin = margin.encode(text="figure:N", tooltip=tooltip)
        layers += [dots, *over, targets.add_params(*self.highlight()), margin]
        own_scale: Literal["x"] | None = "x" if self.metric in self.panel_keys else None
        columns = self._columns(width)
        return self.finish(layers, title, (width, height), columns=columns, own_scale=own_scale)

    def _spread(self) -> tuple[int, int]:
        """Set each dot's offset within its row, and return the size of a panel."""
        slots = len(self.colors) if self.dodged else 1
        step = 15 * slots + 9 if self.dodged or len(self.labels) < 25 else 16
        width, height = self.size(320 if len(self.panels) == 1 else 170, step * len(self.labels))
        gap = min(15, height / len(self.labels) / slots) * self.dodged
        self.rows = self.rows.with_columns(
            offset=(pl.col("color").to_physical() - (slots - 1) / 2) * gap
        )
        return width, height

    def _columns(self, width: int) -> int:
        """As few rows of panels as fit a page, filled evenly; a metric stays in one column."""
        fitting = max(1, 1000 // (width + 6 * max(map(len, self.rows["figure"])) + 30))
        count = len(self.metric.values) if self.metric in self.panel_keys else len(self.panels)
        return ceil(count / ceil(count / fitting))


def figures(rows: pl.DataFrame, sign: str = "") -> pl.Series:
    """Each value as text, with its interval where it has one."""
    ends = [rows[end] if end in rows else [None] * len(rows) for end in ("lower", "upper")]
    return pl.Series(
        interval_text(value, low, high, sign)
        for value, low, high in zip(rows["value"], *ends, strict=True)
    )


def _places(
    table: Table, options: Options, metric: Key, one_scale: bool
) -> tuple[list[Key], list[Key], list[Key]]:
    """The keys for colour, panels and rows. Groups take the rows; without any, the metrics do."""
    chosen = [*(asked(table, options, "color") or ()), *(asked(table, options, "facet") or ())]
    free = [key for key in table.keys if key not in (*chosen, metric)]
    groups = [key for key in free if key.name not in ("model", "split")]
    rows = [key for key in groups if key.name in ("average", "label", "pair")] or groups[-1:]
    rows = [key for key in free if key in rows or len(key.values) > len(PALETTE)]
    if not rows and one_scale and metric in table.keys and metric not in chosen:
        rows = [metric]
    rest = Table(table.rows, tuple(k for k in table.keys if k not in rows), table.fixed, {})
    color, panels = arrange(rest, options, panels=[metric])
    rows = [key for key in table.keys if key not in (*color, *panels)]
    return color, panels, rows or color
