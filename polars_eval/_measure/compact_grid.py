"""The grids of a compact log. They are a stored format: changing one breaks users' files."""

import polars as pl

MANTISSA_BITS = 52


def score_on_grid(score: pl.Expr, bits: int) -> pl.Expr:
    """The highest grid point at or below the score.

    A grid point's distance from 0, or from 1 if it is 0.5 or more, has `bits` bits after the
    leading one. Rounding down keeps `score >= t` as it was for every t on the grid.
    """
    score = score.cast(pl.Float64)
    anchor = (score >= 0.5).cast(pl.Float64)
    pattern = (score - anchor).reinterpret(dtype=pl.Int64)
    dropped = (1 << (MANTISSA_BITS - bits)) - 1
    # The pattern holds a sign and a magnitude, so rounding a negative number down makes it larger.
    rounded = (pattern + (pattern < 0).cast(pl.Int64) * dropped) & ~dropped
    return anchor + rounded.reinterpret(dtype=pl.Float64)


def weight_band(weight: pl.Expr) -> pl.Expr:
    """The same number for weights between the same two powers of two, and another for 0."""
    return weight.cast(pl.Float64).abs().reinterpret(dtype=pl.Int64) // (1 << MANTISSA_BITS)
