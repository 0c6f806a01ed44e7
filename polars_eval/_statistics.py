"""Intervals that are plain Polars expressions."""

from math import pi, sqrt
from statistics import NormalDist

import polars as pl

from polars_eval._plans import ratio

CLEAR_GAP = 3  # standard errors, past which a gap's sign is sure and noise no longer inflates it
MEAN_NOISE = sqrt(2 / pi)  # the mean size of a standard normal variable


def normal_quantile(level: float) -> float:
    """How many standard errors a two-sided interval reaches on either side."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def wilson(proportion: pl.Expr, size: pl.Expr, level: float) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's score interval, as (lower, upper). It is null where `size` is 0.

    `size` may be fractional, as the effective size of weighted rows is.
    """
    return wilson_at(proportion, size, normal_quantile(level))


def wilson_at(
    proportion: pl.Expr, size: pl.Expr, reach: pl.Expr | float
) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's interval that reaches so many standard errors."""
    spread = ratio(reach**2 / 2, size.cast(pl.Float64))

    def lower(share: pl.Expr) -> pl.Expr:
        # The textbook form subtracts, and leaves a rounding error where the bound is exactly 0.
        root = (spread * (2 * share * (1 - share) + spread)).sqrt()
        return share * share / (share + spread + root)

    share = proportion.clip(0, 1)
    return lower(share), 1 - lower(1 - share)
