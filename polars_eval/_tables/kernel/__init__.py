"""The sweep in NumPy, whose sort of plain integers is several times as fast as any argsort."""

import polars as pl


def is_discrete(dtype: pl.DataType) -> bool:
    """Whether a key is stored as integers that can serve as positions in an array."""
    return dtype.is_integer() or dtype in (pl.Boolean, pl.Date, pl.Enum)
