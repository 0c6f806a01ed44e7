"""Colours, axes, legends and titles. Each is set in place: a chart with a `config` cannot nest."""

from collections.abc import Sequence
from textwrap import wrap
from typing import Any

import polars as pl

from polars_eval.charts._marks import Chart, Layer, Spec, alt, datum, expr, mark, numbers
from polars_eval.charts._text import inert, verbatim


def _adaptive(on_light: str, on_dark: str) -> Spec:
    """A colour that Vega picks as it draws, since a theme may be applied only then."""
    return expr(f"luminance(background) < 0.2 ? '{on_dark}' : '{on_light}'")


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
PAPER = expr("luminance(background) < 0.2 ? background : 'white'")

# Labels are shortened in the middle beforehand. Vega would cut the end, where names differ.
_TYPE: Spec = {"labelColor": MUTED, "labelFontSize": 11, "labelLimit": 0}
_TYPE |= {"titleColor": INK, "titleFontSize": 12, "titleFontWeight": "normal"}
# By default the title stands 200 pixels out at most, over longer labels.
_AXIS: Spec = {"maxExtent": 1000, "labelPadding": 6, "titlePadding": 8}
_AXIS |= {"domain": False, "ticks": False, "gridColor": GRID}
HEADER = _TYPE | {"labelColor": INK, "labelFontSize": 12, "labelFontWeight": "bold"}


def axis(title: str | None, **changes: Any) -> Spec:
    return _TYPE | _AXIS | {"title": title and inert(title)} | changes


def value_axis(title: str | None, ticks: int, **changes: Any) -> Spec:
    """For a range that the data set. Vega would label a range of one value, 0.7, as "1"."""
    rounded = "datum.value % 1 && !test(regexp('[.e]'), datum.label)"
    label = f"{rounded} ? format(datum.value, ',.4~r') : datum.label"
    usual = axis(title, tickCount=ticks, labelExpr=label, labelFlush=False, labelSeparation=4)
    return usual | changes


def legend(title: str | None, **changes: Any) -> Spec:
    return _TYPE | {"title": title and inert(title)} | changes


def heading(text: str, notes: Sequence[str] = (), size: int = 15) -> "alt.TitleParams":
    style: Spec = {"anchor": "start", "color": INK, "fontSize": size, "offset": 12}
    style |= {"subtitleColor": MUTED, "subtitleFontSize": 11, "subtitleLineHeight": 15}
    subtitle = [inert(note) for note in notes] or alt.Undefined
    return alt.TitleParams(verbatim(text), subtitle=subtitle, subtitlePadding=5, **style)


def notice(title: str, text: str, wrap_at: int = 90) -> Chart:
    """Words that stand in the place of a chart."""
    blank = alt.layer(mark("point", opacity=0), data=pl.DataFrame({"blank": [0]}))
    words = heading(title, wrap(text, wrap_at))
    chart: Chart = blank.properties(title=words, width=250, height=1, view={"stroke": None})
    return chart


def unit_axes(x_title: str, y_title: str, end: float = 1) -> tuple[Spec, Spec]:
    """The fields `x` and `y`, from 0 to `end`."""
    values = [end * step / 5 for step in range(6)]
    ticks = {"values": values, "tickCount": 6, "format": ".1f" if end == 1 else ".3~r"}
    x, y = axis(x_title, **ticks), axis(y_title, **ticks)
    return numbers("x", x, domain=[0, end], padding=6), numbers("y", y, domain=[0, end], padding=6)


def guide_line(**settings: Any) -> Layer:
    """A dashed line to read the marks against, once in each panel."""
    usual: Spec = {"where": "datum.opens_panel", "color": GUIDE, "strokeDash": [4, 4]}
    return mark("rule", **usual | settings)


def diagonal(end: float = 1) -> Layer:
    return guide_line(x=datum(0), y=datum(0), x2=datum(end), y2=datum(end))
