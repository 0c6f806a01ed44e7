"""Names and numbers as people read them, and users' text kept as text."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from math import floor, isfinite, log10
from typing import Any

import polars as pl

# Altair writes a chart into a <script> element as it is, where "</script>" or "<!--" in a label
# would end the script. An invisible character after the "<" prevents that, however the chart is
# later combined or saved, and Vega takes it out again before drawing.
MARKUP = "<([/!])"
_JOINER = "\u2060"

_TITLES = {
    "label": "Class",
    "roc_auc": "ROC AUC",
    "roc_auc_ovo": "ROC AUC, one against one",
    "lr_plus": "LR+",
    "lr_minus": "LR−",
    "youden_j": "Youden's J",
    "r2": "R²",
    "tp": "True positives",
    "fp": "False positives",
    "fn": "False negatives",
    "tn": "True negatives",
    "fpr": "False positive rate",
    "fnr": "False negative rate",
    "fdr": "False discovery rate",
}
_ACRONYMS = {"auc", "dor", "ece", "id", "ks", "mae", "mape", "mcc", "mse", "npv", "ovr", "rmse"}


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
    if name in _TITLES or not re.fullmatch(r"[a-z][a-z0-9_]*(_\d+\.\d+)?", name):
        return _TITLES.get(name, name)
    text = " ".join(word.upper() if word in _ACRONYMS else word for word in name.split("_"))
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


def number(value: float | None, sign: str = "", size: float | None = None) -> str:
    """Three decimals for a rate, and about as many digits for a number of any other size."""
    if value is None or value != value:
        return "undefined"
    size = size or abs(value)
    if size == 0 or 0.01 <= size < 10:
        style = ".3f"
    elif 1000 <= size < 1e9:
        style = ",.0f"
    elif 1e-4 <= size < 1000:
        style = f".{(3 if size > 1 else 1) - floor(log10(size))}f"
    else:
        style = ".3g"
    return re.sub("^-", "−", format(value, sign + style)).replace("inf", "∞")


def interval_text(value: float | None, low: float, high: float, sign: str = "") -> str:
    """All three to the same decimal place."""
    size = max((abs(end) for end in (low, high) if isfinite(end)), default=None)
    return f"{number(value, sign, size)} [{number(low, '', size)}, {number(high, '', size)}]"


def threshold_text() -> pl.Expr:
    """With all its digits, since a rounded threshold flags other rows."""
    return pl.col("threshold").cast(pl.String).str.replace("inf", "∞")


def p_text(value: float | None) -> str:
    if value is None:
        return "no p-value"
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"
