"""What the charts made of lines share: thinning, the marks, and a figure for each line."""

import json
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import polars as pl

from polars_eval._errors import check_whole, listing
from polars_eval._plans import ratio
from polars_eval._verbs.curves.ranking import thin
from polars_eval.charts._figure import Figure
from polars_eval.charts._marks import Layer, Spec, alt, expr, field, mark, numbers, when
from polars_eval.charts._options import Options, arrange
from polars_eval.charts._table import MOST_ROWS, Key, Table, check_room, mixed_up
from polars_eval.charts._text import distinct, number, shortened, threshold_text
from polars_eval.charts._theme import PAPER, value_axis

_MOST_BYTES = 1_300_000
_BYTES_PER_ROW = 380  # without its keys
_FEWEST_POINTS = 12
_MOST_IN_PANEL = 6
X, Y = pl.col("x"), pl.col("y")
BOUNDS = {"lower": "Lower bound", "upper": "Upper bound"}


def points_per_line(table: Table, max_points: int, lines_per_group: int = 1) -> int:
    """As many as keep the chart within Altair's row limit, and its file small."""
    check_whole("max_points", max_points, at_least=2)
    lines = table.rows["group"].n_unique() * lines_per_group
    labels = sum(
        max(len(json.dumps([value, shortened(value)])) for value in key.values)
        for key in table.keys
    )
    rows = min(MOST_ROWS, _MOST_BYTES // (_BYTES_PER_ROW + labels))
    on = f" on {listing(key.name for key in table.keys)}" if table.keys else ""
    advice = f"Filter the result{on}, or draw fewer metrics"
    check_room(lines, rows // _FEWEST_POINTS, "lines", advice)
    return min(max_points, rows // lines - 2)  # a chart may add a first and a best point


def in_line_order(rows: pl.DataFrame, position: pl.Expr) -> pl.DataFrame:
    """Group by group with `position` rising, as verbs give them unless the user has sorted."""
    steps = rows.select((position >= position.shift()) | (pl.col("group").diff() != 0))
    if steps.to_series().all() and rows["group"].is_sorted():
        return rows
    return rows.sort("group", position, maintain_order=True)


def traced(table: Table, x: str, y: str) -> pl.DataFrame:
    """The points of curves that a falling threshold traces from left to right, as `x` and `y`."""
    rows = table.rows.with_columns(x=x, y=y)
    rows = in_line_order(rows, -pl.col("threshold") if "threshold" in rows else X)
    same_curve = pl.col("group") == pl.col("group").shift()
    if rows.select((same_curve & (X.diff() < -1e-9)).any()).item():
        raise mixed_up()
    return rows


def thinned(rows: pl.DataFrame, points: int) -> pl.DataFrame:
    """The rows that keep each line's shape. A line with nothing to draw keeps one, for its name."""
    keys = ["group"] if rows["group"].min() != rows["group"].max() else []
    drawn = rows.select("group", "x", "y").with_row_index().filter(X.is_finite() & Y.is_finite())
    scaled = drawn.with_columns(ratio(axis, axis.max() - axis.min()) for axis in (X, Y))
    chosen = thin(scaled.lazy(), keys, "x", "y", points).select("index").collect(engine="in-memory")
    kept = rows[chosen["index"]]
    if len(drawn) < len(rows):
        blank = rows.filter(~pl.col("group").is_in(kept["group"].unique().implode()))
        kept = pl.concat([kept, blank.unique("group", keep="first", maintain_order=True)])
    kept = kept.sort("group", maintain_order=True)
    return kept.with_columns(threshold_text()) if "threshold" in kept else kept


def in_pieces(line: pl.DataFrame) -> pl.DataFrame:
    """Number the stretches between gaps, so that a gap outlasts thinning."""
    gap = ~Y.is_finite().fill_null(False)
    return line.with_columns(piece=(gap | pl.col("skips") if "skips" in line else gap).cum_sum())


class Lines(Figure):
    """A figure with a line through the fields `x` and `y` for each combination of the keys."""

    def __init__(self, table: Table, options: Options, *keys: Sequence[Key]) -> None:
        """`keys` are those for colour and for panels, where the chart chooses them."""
        super().__init__(table, options, *(keys or arrange(table, options)))
        line = pl.struct("group", *(key.field for key in self.table.keys))
        self.rows = self.rows.with_row_index("point")
        self.add(line=pl.col("point").min().over(line))
        self._stretch = [name for name in ("line", "piece") if name in self.rows]
        self._detail = [field(f"{name}:N") for name in self._stretch]
        shown = (*self.color_keys, *self.panel_keys)
        self.unnamed = [key for key in self.table.keys if key not in shown]
        if self.unnamed:
            names = " and ".join(shortened(key.title) for key in self.unnamed)
            self.notes.append(f"{names}: a line for each. Point at one to see which it is.")
        blank = self.rows.group_by("line").agg(blank=~(X.is_finite() & Y.is_finite()).any())
        if count := blank["blank"].sum():
            which = f"{count:,} of {len(blank):,} lines" if len(blank) > 1 else "this line"
            self.notes.append(f"No finite value to draw for {which}")

    def square(self) -> tuple[int, int]:
        side = 320 if len(self.panels) == 1 else 240 if len(self.panels) <= 3 else 190
        return self.size(side, side)

    def wide(self) -> tuple[int, int]:
        return self.size(*{1: (440, 280), 2: (320, 240)}.get(len(self.panels), (240, 160)))

    def metric_axis(self) -> Spec:
        """Titled where there is one metric. Otherwise the panels or the legend name them."""
        only = [shortened(key.values[0], 40) for key in self.table.fixed if key.field == "metric"]
        return numbers("y", value_axis(only[0] if only else None, 5))

    @property
    def own_y(self) -> Literal["y"] | None:
        return "y" if any(key.field == "metric" for key in self.panel_keys) else None

    def marks(
        self, x: Spec, y: Spec, tips: Mapping[str, str], *, dots: bool = False, **style: Any
    ) -> list[Layer]:
        """The lines, and their points: with `dots` all show, else those that stand alone."""
        self.add(dot=(pl.len().over(self._stretch) == 1) | dots)
        hover: Spec = {"on": "pointerover", "clear": "pointerout", "empty": False}
        pointed = [
            alt.selection_point(f"{f}_{self.id}", fields=[f], **hover) for f in ("line", "point")
        ]
        on_line, on_point = ({"param": chosen.name, "empty": False} for chosen in pointed)
        placed = partial(self.colored, x=x, y=y, clip=style.pop("clip", False))
        style |= {"strokeJoin": "round", "strokeWidth": when(on_line, 3, 1 if self.unnamed else 2)}
        style |= {"order": "point:Q", "detail": self._detail, "aria": True}
        size = expr("datum.size") if "size" in self.rows else 14 if self.unnamed else 30
        targets = placed("circle", size=90, tooltip=self.tooltip(tips), aria=False)
        targets.encoding["opacity"] = when(on_point, 1, 0)
        return [
            placed("line", opacity=0.45 if self.unnamed else 1, **style),
            placed("circle", "datum.dot", size=size),
            targets.add_params(*pointed, *self.highlight()),
        ]

    def band(
        self, x: Spec, low: float | None = None, high: float | None = None, **style: Any
    ) -> Layer:
        """One standard deviation to either side of `y`, within these bounds."""
        self.add(low=(Y - pl.col("std")).clip(low), high=(Y + pl.col("std")).clip(None, high))
        return self.area(x, "low", "high", **style)

    def interval_band(self, x: Spec, **style: Any) -> list[Layer]:
        """From `lower` to `upper`, if the rows have them and the lines are few enough to name."""
        if self.unnamed or not self.has_intervals:
            return []
        self.notes.append("Shaded: the confidence band")
        return [self.area(x, "lower", "upper", **style)]

    def interval_bars(self, x: Spec, opacity: float) -> list[Layer]:
        bar: Spec = {"y": "lower:Q", "y2": "upper:Q", "strokeWidth": 1.5, "opacity": opacity}
        return [self.colored("rule", x=x, **bar)] if self.has_intervals else []

    def area(self, x: Spec, low: str, high: str, **style: Any) -> Layer:
        style |= {"y": f"{low}:Q", "y2": f"{high}:Q", "detail": self._detail}
        return self.colored("area", x=x, opacity=0.16, **style)

    def rings(self, where: str, x: Spec, size: int, weight: float) -> Layer:
        return self.colored("point", where, x=x, y="y:Q", size=size, fill=PAPER, strokeWidth=weight)

    def _move_legend_inside(self, left: bool) -> None:
        """To a lower corner, if it fits there and hides no point."""
        width, height = self.square()
        across = (6 * max(map(len, self.colors)) + 44) / width
        up = (14 * len(self.colors) + 50) / height
        hidden = ((X if left else 1 - X) < across) & (up > Y)
        if across < 0.8 and up < 0.6 and self.rows.filter(hidden).is_empty():
            corner = "bottom-left" if left else "bottom-right"
            self.legend = {"orient": corner, "fillColor": PAPER, "padding": 4, "offset": 10}

    def summarise(self, column: str, name: str, *, left: bool = False) -> list[Layer]:
        """Give each line's figure in the legend, or at the foot of its panel. Call it first."""
        if column not in self.rows or self.unnamed:
            return []
        lines = self.rows.unique("line", keep="first").sort("color")
        texts = [f"{name} {number(value)}" for value in lines[column]]
        if not self.panel_keys:
            self.colors = distinct(
                f"{color} ({text})" if color else text
                for color, text in zip(lines["color"], texts, strict=True)
            )
            labels = pl.col("line").replace_strict(lines["line"], self.colors)
            self.rows, self.has_legend = self.rows.with_columns(color=labels), True
            self._move_legend_inside(left)
            return []
        if len(self.colors) > _MOST_IN_PANEL:
            return []
        width, height = self.square()
        from_foot = pl.int_range(pl.len()).reverse().over("panel")
        lines = lines.select("point", summary=pl.Series(texts), top=height - 16 - 14 * from_foot)
        self.rows = self.rows.join(lines, on="point", how="left", maintain_order="left")
        place = {"align": "left", "x": 14} if left else {"align": "right", "x": width - 12}
        style: Spec = {"y": expr("datum.top"), "fontSize": 11, "fontWeight": "bold", "aria": True}
        style |= {"text": "summary:N", "color": self.color()}
        return [mark("text", "datum.summary", **place | style)]


def panel_per_metric(table: Table, options: Options, color: str = "") -> Lines:
    metric, first = [key for key in table.keys if key.field == "metric"], table.keys_named(color)
    return Lines(table, options, *arrange(table, options, color=first, panels=metric))
