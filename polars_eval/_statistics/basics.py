"""What needs no NumPy: ranges, the normal quantile, and Wilson's interval as an expression."""

from collections.abc import Callable
from functools import wraps
from math import ceil, log2, pi, sqrt
from statistics import NormalDist
from typing import ParamSpec, TypeAlias, TypeVar

import polars as pl

from polars_eval._plans import ratio

P = ParamSpec("P")
T = TypeVar("T")
Range: TypeAlias = tuple[float, float]

SHARE: Range = (0, 1)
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


def fewest_units(level: float) -> int:
    """The fewest independent units that can support this level: 6 for 0.95.

    With fewer, they all fall on one side of the truth more often than the level allows, and no
    method that learns the spread from them can notice.
    """
    return ceil(1 - log2(1 - level) - 1e-9)


def quietly(function: Callable[P, T]) -> Callable[P, T]:
    """What is undefined is NaN throughout, so NumPy need not warn of it."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        import numpy as np

        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return call
