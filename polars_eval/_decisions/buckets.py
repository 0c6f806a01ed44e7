"""Placing scores among fixed edges."""

from collections.abc import Sequence
from math import ceil

import polars as pl

_BEYOND_ANY_INTEGER = 2**65


def with_bucket(rows: pl.LazyFrame, edges: Sequence[float]) -> pl.LazyFrame:
    """Add `bucket`: how many of the rising `edges` the `score` reaches, each read as a threshold.

    It is a binary search, a step at a time, because `search_sorted` would hold every score.
    """
    ladder = _in_dtype(edges, rows.collect_schema()["score"])
    bucket, score = pl.col("bucket"), pl.col("score").cast(ladder.dtype)
    rows = rows.with_columns(bucket=pl.lit(0, pl.UInt32))
    for power in reversed(range(len(edges).bit_length())):
        step = 2**power
        # Entry i is the edge that takes bucket i a step further, and null where none is left.
        ahead = ladder.shift(1 - step).extend_constant(None, 1)
        reached = (score >= pl.lit(ahead).gather(bucket)).fill_null(False)
        rows = rows.with_columns(bucket + reached.cast(pl.UInt32) * step)
    return rows


def _in_dtype(edges: Sequence[float], score: pl.DataType) -> pl.Series:
    if score.is_float():
        return pl.Series(edges, dtype=pl.Float64).cast(score)
    bounded = (max(-_BEYOND_ANY_INTEGER, min(edge, _BEYOND_ANY_INTEGER)) for edge in edges)
    return pl.Series([ceil(edge) for edge in bounded], dtype=pl.Int128)
