"""Small logs, and what flagging their rows gives, in exact fractions."""

from fractions import Fraction
from math import inf

import polars as pl
from hypothesis import strategies as st

SCHEMA = {
    "g": pl.String,
    "y_true": pl.Int8,
    "y_score": pl.Float64,
    "y_weight": pl.Float64,
    "y_count": pl.Int64,
    "amount": pl.Float64,
}
_TENTHS = st.integers(0, 10).map(lambda tenths: tenths / 10)
_ROW = st.tuples(
    st.sampled_from(["a", "b", None]),
    st.integers(0, 1),
    _TENTHS,
    st.sampled_from([0.0, 0.1, 0.1, 0.3, 1.0, 7.0]),
    st.integers(0, 3),
    st.integers(-5, 40).map(lambda tenths: tenths / 10),
)
_PLAIN = {"y_weight": 1.0, "y_count": 1}


@st.composite
def logs(draw):
    """With ties, either float dtype, and perhaps weights and counts, some of them 0."""
    frame = pl.DataFrame(draw(st.lists(_ROW, min_size=8, max_size=40)), SCHEMA, orient="row")
    frame = frame.cast({"y_score": draw(st.sampled_from([pl.Float32, pl.Float64]))})
    return frame.drop(draw(st.sets(st.sampled_from(list(_PLAIN)))))


def groups(log):
    """Each key in order, with its rows. A row's `w` is weight × count."""
    for key in log["g"].unique().sort(nulls_last=True):
        rows = [_PLAIN | row for row in log.to_dicts() if row["g"] == key]
        yield key, [row | {"w": exact(row["y_weight"]) * row["y_count"]} for row in rows]


def exact(number):
    return Fraction(str(number))


def quotient(part, whole):
    return Fraction(part) / whole if whole else None


def candidates(rows):
    scores = sorted({row["y_score"] for row in rows if row["w"]}, reverse=True)
    return [inf, *scores] if scores else []


def outcome(rows, threshold, costs):
    """The counts, some metrics and the costs of flagging `score >= threshold`."""
    cells, total = dict.fromkeys(["tp", "fp", "fn", "tn"], 0), 0
    for row in rows:
        cell = [["tn", "fp"], ["fn", "tp"]][row["y_true"]][row["y_score"] >= threshold]
        price = costs.get(f"cost_{cell}", 0)
        cells[cell] += row["w"]
        total += row["w"] * exact(row.get(price, price))
    tp, fp, fn, tn = cells.values()
    recall, fpr = quotient(tp, tp + fn), quotient(fp, fp + tn)
    return {
        "threshold": threshold,
        **cells,
        "precision": quotient(tp, tp + fp),
        "recall": recall,
        "fpr": fpr,
        "f1": quotient(2 * tp, 2 * tp + fp + fn),
        "youden_j": None if None in (recall, fpr) else recall - fpr,
        "cost": quotient(total, tp + fp + fn + tn),
        "total_cost": total,
    }


def floats(row, names):
    return {name: None if row[name] is None else float(row[name]) for name in names}
