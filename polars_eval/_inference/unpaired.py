"""The difference between two estimates from other rows, such as of two groups."""

from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inference.intervals import Measured
from polars_eval._statistics.basics import fewest_units
from polars_eval._statistics.contrast import (
    contrast,
    correlation_of,
    difference_of,
    t_test,
    tabled,
    with_test,
)
from polars_eval._statistics.design import Spread
from polars_eval._statistics.estimate import Estimate
from polars_eval._statistics.families import FEWEST_EXPECTED


def unpaired_test(own: Measured, a: Array, b: Array, method: str, level: float) -> pl.DataFrame:
    """A row for each of the cases `a` against `b`, as from `with_test`."""
    first, second = own.estimate.take(a), own.estimate.take(b)
    if method in ("z", "delong"):
        rows = np.append(own.cases["n"].to_numpy(), 0)
        test = _z_test(first, second) if method == "z" else _delong(first, second, rows[a], rows[b])
        is_enough = np.minimum(first.size, second.size).round() >= fewest_units(level)
        variance = np.where(is_enough, test.variance, np.nan)
        found, *verdict = t_test(
            difference_of(first.value, second.value),
            np.where(variance > 0, variance, np.nan),
            test.degrees,
            method,
        )
        return tabled(with_test(found.within((-1, 1)), *verdict, level=level))
    found = contrast(first, second, correlation_of(own.estimate, a, b))
    found = found if method == "auto" else replace(found, method=method)
    return tabled(with_test(found, level=level))


def _z_test(a: Estimate, b: Estimate) -> Spread:
    """Two proportions, each with its own variance, under the textbook condition."""
    pooled = (a.value * a.size + b.value * b.size) / (a.size + b.size)
    expected = np.minimum(a.size, b.size) * np.minimum(pooled, 1 - pooled)
    variance = np.where(expected.round(6) >= FEWEST_EXPECTED, a.variance + b.variance, np.nan)
    return Spread(variance, np.full(len(variance), np.inf))


def _delong(a: Estimate, b: Estimate, rows_a: Array, rows_b: Array) -> Spread:
    """With Welch's degrees of freedom, as in pROC."""
    variance = a.variance + b.variance
    degrees = variance**2 / (a.variance**2 / (rows_a - 1) + b.variance**2 / (rows_b - 1))
    # A small sample is often perfect by luck, and the larger one's variance cannot stand in.
    is_blind = ((a.variance == 0) & (rows_a < rows_b)) | ((b.variance == 0) & (rows_b < rows_a))
    return Spread(np.where(is_blind, np.nan, variance), degrees)
