"""How far the true ROC curve, or the recall within a limit, may lie from that of the sweep.

Both the recall at a threshold and that threshold's other rate are unsure. A point is plausible if
the two errors, each in its own standard errors, lie within one ellipse.
"""

from collections.abc import Sequence
from functools import partial
from math import cos, exp, inf, log, pi, sin, sqrt
from typing import Literal, TypeAlias

import polars as pl

from polars_eval._plans import aggregate, deferred, over, ratio, share
from polars_eval._statistics.basics import normal_quantile, wilson_at
from polars_eval._tables.sweep import SQUARES

Limited: TypeAlias = Literal["fpr", "precision"]

_JOINT_FROM = 0.01  # the joint band is for false positive rates from this to 1 minus this
_ANGLES = 8  # on a quarter of the ellipse: the band is too narrow by 0.5% at most
_STEPS_PER_ERROR = 32  # a long curve's band is held constant over so small a part of an error
_TP, _FP, _POSITIVES, _NEGATIVES = map(pl.col, ("tp", "fp", "positives", "negatives"))


def _joint_reach(level: float) -> float:
    """The standard errors that a whole curve stays within, by Miller and Siegmund's formula."""
    from scipy.optimize import brentq

    def excess(z: float) -> float:
        crossings = (z - 1 / z) * 2 * log(1 / _JOINT_FROM - 1) + 4 / z
        return exp(-z * z / 2) / sqrt(2 * pi) * crossings - (1 - level)

    return float(brentq(excess, 1.5, 10))


def with_roc_band(
    table: pl.LazyFrame, keys: Sequence[str], level: float, *, joint: bool
) -> pl.LazyFrame:
    """Add `lower` and `upper` for the recall, to a sweep that starts at its origin."""
    table = _with_sizes(table, keys)
    schema = table.collect_schema() | {"lower": pl.Float64(), "upper": pl.Float64()}
    # So far out, Wilson's interval is too sure of a count of 1 or 2. Half a row more mends that.
    reach, slack = (_joint_reach(level), 0.5) if joint else (normal_quantile(level), 0)
    return deferred(partial(_band, keys, reach, slack), table, schema=schema)


def recall_bounds(
    table: pl.LazyFrame, keys: Sequence[str], limited: Limited, limit: float, reach: float
) -> pl.LazyFrame:
    """The keys, `lower` and `upper` of the highest recall within the limit, from the same."""
    table = _with_sizes(table, keys)
    recall, positives = pl.col("tpr"), pl.col("of_positives")
    if limited == "fpr":
        breach, size, correlation = pl.col("fpr") - limit, pl.col("of_negatives"), pl.lit(0.0)
    else:
        found = _typical(table, "tp", keys)
        flagged = (1 - limit) * found + limit * _typical(table, "fp", keys)
        breach, size = limit - ratio(_TP, _TP + _FP), (_TP + _FP) / flagged
        # A true positive raises both rates.
        shared = (1 - recall) * (1 - limit) * (found / flagged) * (found * positives / _POSITIVES)
        correlation = shared.clip(0, 1).sqrt()
    errors = (breach.round(13) * (size / (limit * (1 - limit))).sqrt()).fill_nan(0).fill_null(0)
    # The best threshold meets the limit, and no lower one does. Each claim takes so many errors.
    table = table.with_columns(to_meet=errors, correlation=correlation).with_columns(
        to_be_last=-over(pl.col("to_meet").shift(-1).fill_null(inf).cum_min(reverse=True), keys)
    )
    table = table.filter(pl.col("to_meet") < reach, pl.col("to_be_last") < reach)
    table = table.with_columns(up=_left("to_meet", reach), down=_left("to_be_last", reach))
    lower, _ = wilson_at(recall, positives, pl.col("down"))
    _, upper = wilson_at(recall, positives, pl.col("up"))
    ends = [lower.min().alias("lower"), upper.max().alias("upper")]
    return aggregate(table.filter(_POSITIVES > 0), keys, ends)


def _left(spent: str, reach: float) -> pl.Expr:
    """How far the recall may be off, if the other rate is off by at least `spent` errors."""
    correlation = pl.col("correlation")
    errors = pl.max_horizontal(spent, correlation * reach)
    apart = ((1 - correlation**2) * (reach**2 - errors**2).clip(0)).sqrt()
    return correlation * errors + apart


def _typical(
    table: pl.LazyFrame, name: str, keys: Sequence[str], *, below: bool = False
) -> pl.Expr:
    """Σw² / Σw of one class's rows above the threshold or below it; lacking any, of them all."""
    if SQUARES[0] not in table.collect_schema():
        return pl.lit(1.0)
    weight, squares = pl.col(name), pl.col(f"{name}_squares")
    all_weight, all_squares = (over(amount.last(), keys) for amount in (weight, squares))
    if below:
        weight, squares = all_weight - weight, all_squares - squares
    is_some = (weight > 1e-9 * all_weight) & (squares > 0)
    return (
        pl.when(is_some)
        .then(squares / weight)
        .otherwise(ratio(all_squares, all_weight))
        .fill_null(1)
    )


def _with_sizes(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """Each rate, and how many equal rows would give it the variance that it has at a threshold."""
    sizes = {}
    for name, whole in (("tp", "positives"), ("fp", "negatives")):
        rate, size = pl.col(f"{name}r"), pl.col(whole)
        if SQUARES[0] in table.collect_schema():
            above, below = (_typical(table, name, keys, below=side) for side in (False, True))
            size /= above * (1 - rate) + below * rate
        sizes[f"of_{whole}"] = size
    rates = table.with_columns(tpr=share(_TP, _POSITIVES), fpr=share(_FP, _NEGATIVES))
    return rates.with_columns(**sizes)


def _band(keys: Sequence[str], reach: float, slack: float, table: pl.DataFrame) -> pl.DataFrame:
    import numpy as np

    fpr, size = pl.col("fpr").fill_null(0), pl.col("of_negatives")
    # The groups lie side by side on one axis, so that one search serves them all.
    group = pl.struct(keys).rle_id().cast(pl.Float64) * 2 if keys else pl.lit(0.0)
    stretch = (fpr.sqrt().arcsin() * over(size.max(), keys).sqrt() * 2 * _STEPS_PER_ERROR).floor()
    opens = stretch.ne_missing(stretch.shift()) | (pl.col("x").diff() >= 1).fill_null(True)
    curve = table.with_columns(x=group + fpr).with_columns(opens=opens)
    x, y, positives = (curve[name].to_numpy() for name in ("x", "tpr", "of_positives"))
    firsts = curve["opens"].arg_true().to_numpy().astype(np.int64)
    lasts = np.append(firsts[1:], len(curve))[: len(firsts)] - 1
    ends = []
    for sign, rows in ((-1, firsts), (1, lasts)):
        at, negatives = (curve[name].gather(rows).to_numpy() for name in ("fpr", "of_negatives"))
        error, candidates = np.sqrt(at * (1 - at) / negatives), []
        for angle in np.linspace(0, pi / 2, _ANGLES + 1):
            moved = np.nan_to_num(at + sign * reach * sin(angle) * error).clip(0, 1)
            moved += x[rows] // 2 * 2
            # The curve's highest point there, or its lowest. Across tied scores it is a line.
            near = x.searchsorted(moved, "right") - 1 if sign > 0 else x.searchsorted(moved)
            near = near.clip(max=len(x) - 1)
            far = (near + sign * (x[near] != moved)).clip(0, len(x) - 1)
            part = (moved - x[near]) / np.where(far == near, 1, x[far] - x[near])
            recall, size = y[near] + part * (y[far] - y[near]), pl.lit(pl.Series(positives[near]))
            bounds = wilson_at(
                ratio(sign * slack, size) + pl.Series(recall), size, reach * cos(angle)
            )
            candidates.append(bounds[sign > 0].alias(str(angle)))
        found = pl.select(candidates).to_numpy()
        end = np.where(np.isnan(at), np.nan, sign * (sign * found).max(axis=1))
        ends.append(pl.Series(end.repeat(lasts - firsts + 1), nan_to_null=True))
    return table.with_columns(lower=ends[0], upper=ends[1])
