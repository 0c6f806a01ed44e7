"""Placing scores among fixed edges."""

from collections.abc import Sequence
from math import ceil

import polars as pl

_BEYOND_ANY_INTEGER = 2**65


def edges_reached(score: pl.Expr, dtype: pl.DataType, edges: Sequence[float]) -> pl.Expr:
    """How many of the rising `edges` have `score >= edge`, compared as a threshold would be."""
    if dtype.is_float():
        ladder = pl.Series(edges, dtype=pl.Float64).cast(dtype)
    else:
        bounded = (max(-_BEYOND_ANY_INTEGER, min(edge, _BEYOND_ANY_INTEGER)) for edge in edges)
        ladder = pl.Series([ceil(edge) for edge in bounded], dtype=pl.Int128)
    return pl.lit(ladder).search_sorted(score.cast(ladder.dtype), side="right").cast(pl.Int64)
