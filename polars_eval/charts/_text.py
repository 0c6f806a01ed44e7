"""Names and numbers as people read them, and users' text kept as text."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from math import floor, isfinite, log10
from typing import Any

import polars as pl

from polars_eval._metrics.registry import metric_named

# Altair writes a chart into a <script> element as it is, where "</script>" or "<!--" in a label
# would end the script. An invisible character after the "<" prevents that, however the chart is
# later combined or saved, and Vega takes it out again before drawing.
MARKUP = "<([/!])"
_JOINER = "\u2060"


def inert(text: str) -> str:
    return re.sub(MARKUP, rf"<{_JOINER}\1", text)


def inert_column(name: str) -> pl.Expr:
    return pl.col(name).str.replace_all(MARKUP, f"<{_JOINER}${{1}}")


def restored(field: str) -> str:
    """The Vega expression that undoes `inert_column`."""
    return f"replace(datum.{field}, regexp('<{_JOINER}', 'g'), '<')"


def verbatim(text: str) -> Any:
    """Text for a place that also takes a Vega expression, which can spell "<" as an escape."""
    return text if inert(text) == text else {"expr": json.dumps(text).replace("<", r"\u003c")}


def readable(name: str) -> str:
    """A snake_case name as a title. Any other name is somebody's own wording, and is kept."""
    metric = metric_named(name)
    if metric is not None and metric.title:
        return metric.title
    if not re.fullmatch(r"[a-z][a-z0-9_]*(_\d+\.\d+)?", name):
        return name
    text = "Class" if name == "label" else name.replace("_", " ")
    text = re.sub(r"\b(id|ndcg|psi)\b", lambda acronym: acronym[0].upper(), text)
    return text[0].upper() + text[1:]


def in_sentence(title: str) -> str:
    """A title without its capital, unless that belongs to an acronym or a name."""
    return shortened(title.lower() if re.fullmatch("[A-Z][a-z ]+", title) else title)


def shortened(text: str, most: int = 36) -> str:
    """One line, cut in the middle: long names tend to differ at one end or the other."""
    text = re.sub(r"[\r\n\t\u2028\u2029]+", " ", text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def distinct(texts: Iterable[str]) -> list[str]:
    """The texts, numbered where they would otherwise be drawn as one."""
    found: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for text in texts:
        unique = text
        while unique in found:
            repeats[text] += 1
            unique = f"{text} ({repeats[text] + 1})"
        found[unique] = None
    return list(found)


def number(value: float | None, sign: str = "") -> str:
    """Three decimals for a rate, and about as many digits for a number of any other size."""
    if value is None or value != value:
        return "undefined"
    return _written(value, sign + _style([value]))


def interval_text(
    value: float | None, low: float | None, high: float | None, sign: str = ""
) -> str:
    """All three to the same decimal place; or without an end, the value alone."""
    if low is None or high is None:
        return number(value, sign)
    style = _style([low, high], *([] if value is None else [value]))
    estimate = number(value) if value is None else _written(value, sign + style)
    return f"{estimate} [{_written(low, style)}, {_written(high, style)}]"


def figures(rows: pl.DataFrame, sign: str = "") -> pl.Series:
    """Each `value` as text, with its interval where it has one."""
    ends = [rows[end] if end in rows else [None] * len(rows) for end in ("lower", "upper")]
    return pl.Series(
        interval_text(v, a, b, sign) for v, a, b in zip(rows["value"], *ends, strict=True)
    )


def span_text(ends: Iterable[object], style: str = "") -> str:
    return " to ".join(dict.fromkeys(format(end, style) for end in ends))


def _style(ends: Sequence[float], *between: float) -> str:
    """With more decimals where a rate would pass for 1, or an interval for a point."""
    size = max((abs(end) for end in ends if isfinite(end)), default=0) or 1
    if not 1e-4 <= size < 1e9:
        return ".3g"
    usual = 3 if 0.01 <= size < 10 else max(0, (3 if size > 1 else 1) - floor(log10(size)))
    for places in range(usual, usual + 5):
        apart = len({round(end, places) for end in ends}) == len(set(ends))
        if apart and not any(x < 1 == round(x, places) for x in between or ends):
            return f",.{places}f"
    return f",.{usual}f"


def _written(value: float, style: str) -> str:
    return re.sub("^-", "−", format(value, style)).replace("inf", "∞")


def threshold_text() -> pl.Expr:
    """With all its digits, since a rounded threshold flags other rows."""
    return pl.col("threshold").cast(pl.String).str.replace("inf", "∞")


def p_text(value: float | None) -> str:
    if value is None:
        return "no p-value"
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"
