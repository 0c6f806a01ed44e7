"""The difference and the ratio of two estimates, and the test that goes with an interval."""

from typing import TypeAlias

import numpy as np
import polars as pl
from scipy.optimize.elementwise import find_root
from scipy.special import betainc, betaincinv, ndtr, stdtr

from polars_eval._arrays import Array
from polars_eval._statistics.basics import normal_quantile
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.estimate import Estimate
from polars_eval._statistics.families import ROUNDING, normal

Test: TypeAlias = dict[str, Array]  # by column, a value for each case

_FARTHEST = 37.0  # the normal score whose tail Float64 can just hold


def difference_of(a: Array, b: Array) -> Array:
    """It is 0 where they differ only by rounding."""
    return np.where(np.isclose(a, b, rtol=ROUNDING, atol=0) & np.isfinite(a), 0, a - b)


def contrast(a: Estimate, b: Estimate, correlation: Array | float = 0) -> Estimate:
    """a − b, by Zou and Donner's MOVER: each arm of an interval is the standard error that way.

    So it leans as they do, and a small sample is judged by what it could have been, not by its own
    luck. From two of Wilson's intervals it is Newcombe's.
    """
    diff, shared = difference_of(a.value, b.value), np.broadcast_to(correlation, a.value.shape)

    def rule(z: Array, at: Array) -> Array:
        own, other = _arms(a, z, at), _arms(b, z, at)[::-1]
        margin = np.sqrt((own - other) ** 2 + 2 * (1 - shared[at]) * own * other)
        return np.asarray(diff[at] + np.c_[[-1, 1]] * margin)

    variance = a.variance + b.variance - 2 * shared * a.std_error * b.std_error
    return Estimate(diff, variance.clip(0), rule, "mover")


def ratio_of(a: Estimate, b: Estimate, correlation: Array | float, level: float) -> Array:
    """a / b and its limits: the r at which the interval of a − r × b ends at 0.

    A ratio says nothing of values that may be negative.
    """
    z = np.full(len(a.value), normal_quantile(level))
    arms = [_arms(side, z, side.cases) for side in (a, b)]

    def lowest(top: Array, down: Array, bottom: Array, up: Array) -> Array:
        middle, own = top * bottom - correlation * down * up, top**2 - down**2
        root = np.sqrt(np.maximum(middle**2 - own * (bottom**2 - up**2), 0))
        return np.asarray(own / np.maximum(middle + root, 1e-300))

    lower = lowest(a.value, arms[0][0], b.value, arms[1][1])
    upper = 1 / lowest(b.value, arms[1][0], a.value, arms[0][1])
    least = np.minimum(
        *(s.value - np.nan_to_num(own[0]) for s, own in zip((a, b), arms, strict=True))
    )
    return np.where((least >= 0) & (b.value > 0), [a.value / b.value, lower, upper], np.nan)


def correlation_of(estimate: Estimate, a: Array, b: Array) -> Array:
    """Between the cases `a` and `b`, which have other rows but may share clusters."""
    if estimate.influences is None:
        return np.zeros(len(a))
    units = estimate.influences().fill_nan(0).filter(pl.col("influence") != 0)
    units = units.with_columns(
        pl.col("influence") / (pl.col("influence") ** 2).sum().over("case").sqrt()
    )
    pairs = pl.DataFrame({"case": a, "b": b}).cast(pl.Int64).with_row_index("pair")
    both = pairs.join(units, on="case", maintain_order="left_right").join(
        units.rename({"case": "b", "influence": "other"}),
        on=["b", "cluster"],
        maintain_order="left",
    )
    pair, *sides = (both[name].to_numpy() for name in ("pair", "influence", "other"))
    return add_up(pair, len(a), *sides).clip(-1, 1)


def with_test(
    difference: Estimate,
    statistic: Array | None = None,
    p_value: Array | None = None,
    *,
    level: float,
) -> Test:
    """`diff`, `std_error`, `lower`, `upper`, `method`, `statistic` and `p_value`.

    The p-value is the level at which the interval reaches 0, so pass one only as a quicker way to
    that. By default, the statistic is that level's normal score.
    """
    diff = difference.value
    if p_value is None:
        score = _reaching_zero(difference, normal_quantile(level))
        p_value = 2 * ndtr(-score)
        statistic = np.sign(diff) * score if statistic is None else statistic
    assert statistic is not None
    lower, upper = difference.limits(level)
    return {
        "diff": diff,
        "std_error": difference.std_error,
        "lower": lower,
        "upper": upper,
        "method": np.broadcast_to(difference.method, diff.shape),
        "statistic": statistic,
        "p_value": np.where(diff == 0, 1.0, p_value),
    }


def tabled(*tests: Test) -> pl.DataFrame:
    """One frame of them all, since a frame each would take longer than the tests."""
    columns = {name: np.concatenate([test[name] for test in tests]) for name in tests[0]}
    return pl.DataFrame(columns, schema_overrides={"method": pl.String}, nan_to_null=True)


def t_test(
    diff: Array, variance: Array, degrees: Array, method: str
) -> tuple[Estimate, Array, Array]:
    """The difference, its statistic and its p-value."""
    statistic = diff / np.sqrt(variance)
    return (
        normal(diff, variance, degrees, method),
        statistic,
        2 * stdtr(degrees, -np.abs(statistic)),
    )


def mcnemar(only_a: Array, only_b: Array, size: Array) -> tuple[Estimate, Array, Array]:
    """Likewise: Bonett and Price's interval, the uncorrected chi-square, and the exact p-value."""
    lead, more, fewer = only_a - only_b, np.maximum(only_a, only_b), np.minimum(only_a, only_b)
    centre, side = np.abs(lead) / (size + 2), np.where(lead < 0, -1, 1)
    error = np.sqrt(((more + fewer + 2) / (size + 2) - centre**2) / (size + 2))

    def rule(z: Array, at: Array) -> Array:
        near, far = centre[at] + np.c_[[-1, 1]] * z * error[at]
        # Given the discordant rows, Clopper and Pearson's limit passes 0 just as the test rejects.
        exact = (2 * betaincinv(more[at], fewer[at] + 1, ndtr(-z)) - 1) * ((more + fewer) / size)[
            at
        ]
        ends = np.array([np.where((near > 0) == (exact > 0), near, exact), far]) * side[at]
        return np.sort(ends, axis=0)

    variance = (more + fewer - lead**2 / size) / size**2
    found = Estimate(lead / size, variance, rule, "mcnemar").within((-1, 1))
    statistic = lead**2 / (more + fewer).clip(1) + 0 * found.value
    return found, statistic, (2 * betainc(more, fewer + 1, 0.5)).clip(max=1)


def _arms(estimate: Estimate, z: Array, at: Array) -> Array:
    """How far its limits lie below and above it."""
    limits = (estimate.tail_rule or estimate.rule)(z, at)
    return np.where(limits[0] >= limits[1], np.nan, np.abs(limits - estimate.value[at]))


def _reaching_zero(difference: Estimate, z: float) -> Array:
    """The normal score at which the near limit is 0. It is past `z` where that level's is clear."""
    diff = difference.value

    def clearance(score: Array, at: Array) -> Array:
        own = at.astype(np.intp)
        lower, upper = difference.rule(score, own)
        near = np.where(diff[own] > 0, lower, -upper) / np.abs(diff[own])
        return np.asarray(np.where(near > 0, near, near.clip(-1) - ROUNDING))

    found = np.where(diff == 0, 0, np.nan)
    at = np.flatnonzero(np.isfinite(diff) & (diff != 0))
    at_level = clearance(np.full(len(at), z), at)
    at, is_clear = at[~np.isnan(at_level)], at_level[~np.isnan(at_level)] > 0
    bracket = np.where(is_clear, z, ROUNDING), np.where(is_clear, _FARTHEST, z)
    root = find_root(clearance, bracket, args=(at,), tolerances={"xatol": 1e-9}).x
    # Without a root, the limit is on one side of 0 throughout.
    found[at] = np.where(np.isnan(root), np.where(is_clear, _FARTHEST, 0), root)
    return found
