"""The difference and the ratio of two independent estimates, from the interval of each.

Each interval's arms stand for the standard error on their side (Zou and Donner's MOVER). From two
of Wilson's intervals that gives Newcombe's. Undefined values are NaN throughout.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtr

from polars_eval._arrays import Array
from polars_eval._statistics import normal_quantile
from polars_eval._uncertainty.unpaired import independent_difference

# Where a cell of the 2 × 2 table expects fewer rows than this, the score test's tail is too thin.
_FEWEST_EXPECTED = 10
_LOG_RATIO_REACH = 60.0


@dataclass(frozen=True, eq=False)
class Estimates:
    value: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, table: pl.DataFrame) -> "Estimates":
        return cls(*(table[name].to_numpy() for name in ("estimate", "lower", "upper")))


@dataclass(frozen=True, eq=False)
class Trials:
    hits: Array
    size: Array

    @classmethod
    def behind(cls, wilson: Estimates, level: float) -> "Trials":
        """An end of Wilson's interval lies z of its own standard errors from the estimate."""
        end = np.where(wilson.value > 0.5, wilson.lower, wilson.upper)
        size = np.round(normal_quantile(level) ** 2 * end * (1 - end) / (wilson.value - end) ** 2)
        return cls(np.round(wilson.value * size), size)


def contrast(own: pl.DataFrame, base: pl.DataFrame, level: float) -> pl.DataFrame:
    """`diff`, `ratio`, their ends, `p_value` and `method`, from rows of `Intervals.table`."""
    is_counted = ((own["method"] == "wilson") & (base["method"] == "wilson")).fill_null(False)
    with np.errstate(all="ignore"):
        found = {c.name: c.to_numpy(writable=True) for c in independent_difference(own, base)}
        found |= _ratio(Estimates.of(own), Estimates.of(base))
        if len(counted := np.flatnonzero(is_counted.to_numpy() & ~np.isnan(found["lower"]))):
            x, y = (Trials.behind(Estimates.of(side[counted]), level) for side in (own, base))
            found["p_value"][counted] = _p_value(x, y)
            found["ratio_lower"][counted] = _lowest_ratio(x, y, level)
            found["ratio_upper"][counted] = 1 / _lowest_ratio(y, x, level)
    for end in ("ratio_lower", "ratio_upper"):
        found[end][np.isnan(found["ratio"])] = np.nan
    method = pl.when(is_counted).then(pl.lit("newcombe")).otherwise(pl.lit("mover"))
    return pl.DataFrame(found, nan_to_null=True).with_columns(method=method)


def _ratio(a: Estimates, b: Estimates) -> dict[str, Array]:
    """A ratio says nothing of values that may be negative."""
    is_positive = (np.fmin(a.value, a.lower) >= 0) & (np.fmin(b.value, b.lower) >= 0)
    return {
        "ratio": np.where(is_positive & (b.value > 0), a.value / b.value, np.nan),
        "ratio_lower": _lowest_quotient(a, b),
        "ratio_upper": 1 / _lowest_quotient(b, a),
    }


def _lowest_quotient(a: Estimates, b: Estimates) -> Array:
    """The r at which the interval of a - r × b begins at 0."""
    product, own = a.value * b.value, a.lower * (2 * a.value - a.lower)
    root = np.sqrt(np.maximum(product**2 - own * b.upper * (2 * b.value - b.upper), 0))
    return np.asarray(own / np.maximum(product + root, 1e-300))


def _score(x: Trials, y: Trials, ratio: Array | float) -> Array:
    """Miettinen and Nurminen's statistic, against the likeliest proportions in this ratio."""
    size, hits = x.size + y.size, x.hits + y.hits
    linear = x.size * ratio + x.hits + y.size + y.hits * ratio
    base = 2 * hits / (linear + np.sqrt(np.maximum(linear**2 - 4 * size * ratio * hits, 0)))
    own = base * ratio
    variance = own * (1 - own) / x.size + ratio**2 * base * (1 - base) / y.size
    excess = x.hits / x.size - ratio * y.hits / y.size
    return np.asarray(excess / np.sqrt(np.maximum(variance * size / (size - 1), 1e-300)))


def _lowest_ratio(x: Trials, y: Trials, level: float) -> Array:
    from scipy.optimize.elementwise import find_root

    def excess(log_ratio: Array, *counts: Array) -> Array:
        score = _score(Trials(*counts[:2]), Trials(*counts[2:]), np.exp(log_ratio))
        return np.asarray(np.arcsinh(score) - np.arcsinh(normal_quantile(level)))

    bracket = -_LOG_RATIO_REACH, _LOG_RATIO_REACH
    found = find_root(excess, bracket, args=(x.hits, x.size, y.hits, y.size))
    return np.where(x.hits > 0, np.exp(found.x), 0)


def _p_value(x: Trials, y: Trials) -> Array:
    """The score test, or for few rows Fisher's."""
    found = np.asarray(2 * ndtr(-np.abs(_score(x, y, 1.0))))
    pooled = (x.hits + y.hits) / (x.size + y.size)
    is_small = np.minimum(x.size, y.size) * np.minimum(pooled, 1 - pooled) < _FEWEST_EXPECTED
    if is_small.any():
        from scipy.stats import fisher_exact

        cells = np.column_stack([x.hits, x.size - x.hits, y.hits, y.size - y.hits])[is_small]
        tables, place = np.unique(cells.astype(np.int64), axis=0, return_inverse=True)
        found[is_small] = np.array([fisher_exact(t.reshape(2, 2)).pvalue for t in tables])[place]
    return found
