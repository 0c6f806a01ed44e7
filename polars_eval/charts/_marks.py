"""Marks and channels in plain Vega-Lite, since Altair's objects are slow to build and to copy."""

import re
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

from polars_eval.charts._text import verbatim

if TYPE_CHECKING:
    import altair as alt
else:

    class _ImportedOnUse:
        def __getattr__(self, name):
            return getattr(import_module("altair"), name)

    alt = _ImportedOnUse()

__all__ = ["alt"]

Chart: TypeAlias = "alt.LayerChart | alt.FacetChart"
Layer: TypeAlias = "alt.Chart"
Spec: TypeAlias = dict[str, Any]
_KINDS = {"Q": "quantitative", "N": "nominal", "O": "ordinal", "T": "temporal"}


def expr(code: str) -> Spec:
    return {"expr": code}


def mark(kind: str, where: str = "", **settings: Any) -> Layer:
    """A layer of the rows that meet the Vega expression `where`.

    A setting is a channel if it is one, or names a field as "x:Q" does. Any other is a style.
    """
    style, channels = {"type": kind, "aria": "tooltip" in settings}, alt.FacetedEncoding()
    for name, value in settings.items():
        if isinstance(value, str) and re.fullmatch(r"\w+:[QNOT]", value):
            channels[name] = {"field": value[:-2]} if name in ("x2", "y2") else field(value)
        elif name in ("tooltip", "detail") or (isinstance(value, dict) and "expr" not in value):
            channels[name] = value
        else:
            style[name] = value
    parts: Spec = {"transform": [{"filter": where}]} if where else {}
    parts |= {"mark": style, "encoding": channels}
    return alt.Chart(**parts)


def field(name: str, **settings: Any) -> Spec:
    """The channel of a field, which is named with its type, as in "x:Q"."""
    return {"field": name[:-2], "type": _KINDS[name[-1]], **settings}


def numbers(name: str, guide: Spec, **scale: Any) -> Spec:
    """A field on an axis that spans its values, with a margin so that a mark on an edge shows."""
    usual = {"zero": False, "nice": False, "padding": 8}
    return field(f"{name}:Q", axis=guide, scale=usual | scale)


def categories(name: str, values: Sequence[str], scale: Spec | None = None, **guide: Any) -> Spec:
    """A field of these texts in this order, whether or not each has a mark."""
    domain = [verbatim(value) for value in values]
    return field(f"{name}:N", scale={"domain": domain, **(scale or {})}, **guide)


def datum(value: float) -> Spec:
    return {"datum": value}


def when(test: str | Spec, then: Any, otherwise: Any) -> Spec:
    return {"condition": {"test": test, "value": then}, "value": otherwise}
