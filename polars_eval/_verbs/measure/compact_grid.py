"""The grids that a compact log is written on."""

import polars as pl

MANTISSA_BITS, DEFAULT_BITS = 52, 10
_DECIMALS, _DECIMAL_REACH = 3, 100


def score_on_grid(score: pl.Expr, bits: int) -> pl.Expr:
    """The highest grid point at or below the score, which keeps `score >= t` for every such t.

    A grid point's distance from 0, or from 1 if it is 0.5 or more, has `bits` bits after the
    leading one. People write thresholds in decimals, so unless the grid is to be coarse, a score of
    few decimals stays too. Near 0, where there are few such numbers, all of them are points.
    """
    wide = score.cast(pl.Float64)
    anchor = (wide >= 0.5).cast(pl.Float64)
    pattern = (wide - anchor).reinterpret(dtype=pl.Int64)
    dropped = (1 << (MANTISSA_BITS - bits)) - 1
    # The pattern holds a sign and a magnitude, so rounding a negative number down makes it larger.
    rounded = (pattern + (pattern < 0).cast(pl.Int64) * dropped) & ~dropped
    binary = anchor + rounded.reinterpret(dtype=pl.Float64)
    if bits < DEFAULT_BITS:
        return binary
    nearest = wide.round(_DECIMALS)
    as_held = nearest.cast(pl.dtype_of(score), strict=False)  # Float32's 0.7 is below 0.7
    below = (
        pl.when(as_held <= score)
        .then(nearest)
        .otherwise((nearest - 10**-_DECIMALS).round(_DECIMALS))
    )
    is_point = (as_held == score) | (wide.abs() < _DECIMAL_REACH)
    return pl.when(is_point & ((below > binary) | (as_held == score))).then(below).otherwise(binary)


def weight_band(weight: pl.Expr) -> pl.Expr:
    """The same number for weights between the same two powers of two, and another for 0."""
    return weight.cast(pl.Float64).abs().reinterpret(dtype=pl.Int64) // (1 << MANTISSA_BITS)
