"""The look. It is set on each mark and guide, because a chart with a `config` cannot be nested."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from polars_eval.charts._text import inert, verbatim

if TYPE_CHECKING:
    import altair as alt
else:

    class _ImportedOnUse:
        def __getattr__(self, name):
            return getattr(import_module("altair"), name)

    alt = _ImportedOnUse()

__all__ = ["alt"]

Chart: TypeAlias = "alt.LayerChart | alt.FacetChart"


def _adaptive(on_light: str, on_dark: str) -> Any:
    """A colour that Vega picks as it draws, since a theme may be applied only then."""
    return {"expr": f"luminance(background) < 0.2 ? '{on_dark}' : '{on_light}'"}


# Okabe and Ito's colours but for yellow, which is faint on white, then three of Paul Tol's.
PALETTE: tuple[Any, ...] = (
    _adaptive("#0072b2", "#2f9be0"),
    *("#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    _adaptive("#56b4e9", "#a8dcf8"),
    _adaptive("#333333", "#dddddd"),
    _adaptive("#882255", "#ee6677"),
    "#999933",
    _adaptive("#332288", "#9b8cf0"),
)
DARK_INK = "#1f2933"
INK, MUTED = _adaptive(DARK_INK, "#f2f4f7"), _adaptive("#52606d", "#c3cbd4")
GUIDE, GRID = "#9aa5b1", _adaptive("#e9edf1", "#4a5058")
PAPER: Any = {"expr": "luminance(background) < 0.2 ? background : 'white'"}

# Labels are shortened in the middle beforehand. Vega would cut the end, where names differ.
_TYPE: dict[str, Any] = {
    "labelColor": MUTED,
    "labelFontSize": 11,
    "labelLimit": 0,
    "titleColor": INK,
    "titleFontSize": 12,
    "titleFontWeight": "normal",
}


_AXIS: dict[str, Any] = {
    "domain": False,
    "ticks": False,
    "gridColor": GRID,
    "labelPadding": 6,
    "titlePadding": 8,
    "maxExtent": 1000,  # by default the title stands 200 pixels out at most, over longer labels
}


def axis(title: str | None, **changes: Any) -> alt.Axis:
    return alt.Axis(title=title and inert(title), **(_TYPE | _AXIS | changes))


def value_axis(title: str | None, ticks: int, **changes: Any) -> alt.Axis:
    """For a range that the data set. Vega would label a range of one value, 0.7, as "1"."""
    rounded = "datum.value % 1 && !test(regexp('[.e]'), datum.label)"
    label = f"{rounded} ? format(datum.value, ',.4~r') : datum.label"
    return axis(
        title, tickCount=ticks, labelExpr=label, labelFlush=False, labelSeparation=4, **changes
    )


def legend(title: str | None, **changes: Any) -> alt.Legend:
    return alt.Legend(title=title and inert(title), **(_TYPE | changes))


def header() -> alt.Header:
    return alt.Header(
        title=None,
        labelColor=INK,
        labelFontSize=12,
        labelFontWeight="bold",
        labelLimit=0,
        labelPadding=6,
    )


def heading(text: str, notes: Sequence[str] = (), size: int = 15) -> alt.TitleParams:
    return alt.TitleParams(
        verbatim(text),
        subtitle=[inert(note) for note in notes] or alt.Undefined,
        anchor="start",
        color=INK,
        fontSize=size,
        offset=12,
        subtitleColor=MUTED,
        subtitleFontSize=11,
        subtitleLineHeight=15,
        subtitlePadding=5,
    )


def categories(values: Sequence[str], **settings: Any) -> alt.Scale:
    """A scale of these texts in this order, whether or not each has a mark."""
    return alt.Scale(domain=[verbatim(value) for value in values], **settings)


def unit_axes(x_title: str, y_title: str, end: float = 1) -> tuple[alt.X, alt.Y]:
    """The fields `x` and `y`, from 0 to `end`, with a margin so that a curve on an edge shows."""
    scale = alt.Scale(domain=[0, end], padding=6, nice=False)
    values = [end * step / 5 for step in range(6)]
    ticks = {"values": values, "tickCount": 6, "format": ".1f" if end == 1 else ".3~r"}
    return (
        alt.X("x:Q", scale=scale, axis=axis(x_title, **ticks)),
        alt.Y("y:Q", scale=scale, axis=axis(y_title, **ticks)),
    )


def guide_line(**channels: Any) -> alt.Chart:
    """A dashed line to read the marks against, once in each panel."""
    rule = alt.Chart().mark_rule(color=GUIDE, strokeDash=[4, 4], aria=False)
    line: alt.Chart = rule.encode(**channels).transform_filter("datum.opens_panel")
    return line


def diagonal(end: float = 1) -> alt.Chart:
    return guide_line(x=alt.datum(0), y=alt.datum(0), x2=alt.datum(end), y2=alt.datum(end))
