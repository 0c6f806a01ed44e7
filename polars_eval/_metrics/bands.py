"""How far the true ROC curve, or the recall within a limit, may lie from that of the sweep.

Both the recall at a threshold and that threshold's other rate are unsure. A point is plausible if
the two errors, each in its own standard errors, lie within one ellipse.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import cos, exp, inf, log, pi, sin, sqrt
from typing import TYPE_CHECKING, Literal, TypeAlias

import polars as pl

from polars_eval._plans import aggregate, deferred, over, ratio, run, share
from polars_eval._statistics.basics import normal_quantile, quietly, wilson_at
from polars_eval._tables.sweep import SQUARES

if TYPE_CHECKING:
    from polars_eval._arrays import Array

Limited: TypeAlias = Literal["fpr", "precision"]

_JOINT_FROM = 0.01  # the joint band is for false positive rates from this to 1 minus this
_ANGLES = 8  # on a quarter of the ellipse: the band is too narrow by 0.5% at most
_STEPS_PER_ERROR = 16  # a long curve's band is held constant over so small a part of an error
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


@quietly
def _band(keys: Sequence[str], reach: float, slack: float, table: pl.DataFrame) -> pl.DataFrame:
    import numpy as np

    from polars_eval._statistics.families import wilson_limits
    from polars_eval._tables.kernel.threads import in_threads

    group, fpr = pl.struct(keys).rle_id() if keys else pl.lit(0), pl.col("fpr").fill_null(0)
    # The difference of the roots is near the arcsine's scale, on which all errors are equal.
    size = pl.col("of_negatives").fill_null(0).sqrt() * (2 * _STEPS_PER_ERROR)
    steps = ((fpr.sqrt() - (1 - fpr).sqrt()) * size).cast(pl.Int32, strict=False).fill_null(0)
    stretches = run(table.lazy().select(steps, *[group.alias("group")] * bool(keys)))
    opens = np.ones(len(table), bool)
    opens[1:] = np.any([own[1:] != own[:-1] for own in map(pl.Series.to_numpy, stretches)], axis=0)
    firsts = np.flatnonzero(opens)
    lengths = np.diff(firsts, append=len(table))
    # Both ends of each stretch. The groups lie side by side, so that one search serves them all.
    curve = table.select(*keys, "fpr", "tpr", "of_positives", "of_negatives")[
        np.c_[firsts, firsts + lengths - 1].ravel()
    ]
    curve = curve.with_columns(x=2.0 * group + fpr).drop(keys)
    rates, y, positives, negatives, x = (column.to_numpy() for column in curve)

    def end(sign: int, rows: slice) -> pl.Series:
        at = rates[rows]
        error, offset = np.sqrt(at * (1 - at) / negatives[rows]), x[rows] // 2 * 2

        @quietly
        def candidate(angle: float) -> Array:
            moved = np.nan_to_num(at + sign * reach * sin(angle) * error).clip(0, 1) + offset
            # The curve's highest point there, or its lowest. Across tied scores it is a line.
            near = x.searchsorted(moved, "right") - 1 if sign > 0 else x.searchsorted(moved)
            near = near.clip(max=len(x) - 1)
            far = (near + sign * (x[near] != moved)).clip(0, len(x) - 1)
            part = (moved - x[near]) / np.where(far == near, 1, x[far] - x[near])
            recall, size = y[near] + part * (y[far] - y[near]), positives[near]
            limits = wilson_limits(recall + sign * slack / size, size, np.array(reach * cos(angle)))
            return np.asarray(sign * limits[int(sign > 0)])

        found = in_threads(candidate, np.linspace(0, pi / 2, _ANGLES + 1), len(table))
        best = np.where(np.isnan(at), np.nan, sign * np.max(found, axis=0))
        return pl.Series(best.repeat(lengths), nan_to_null=bool(np.isnan(best).any()))

    return table.with_columns(lower=end(-1, slice(0, None, 2)), upper=end(1, slice(1, None, 2)))
