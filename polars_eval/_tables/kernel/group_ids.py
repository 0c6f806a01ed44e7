"""Keys of any dtype as one small integer per row."""

from typing import Any

import polars as pl
from numpy.typing import NDArray


def group_ids(keys: pl.DataFrame) -> tuple[NDArray[Any], int]:
    """Ids that rise with the keys, nulls last, and a bound on them. Some ids may go unused."""
    ids, bound = _codes(keys.to_series())
    for key in keys.get_columns()[1:]:
        codes, size = _codes(key)
        ids, bound = ids.cast(pl.Int64) * size + codes.cast(pl.Int64), bound * size
        if bound > len(keys):
            ids, bound = _codes(ids)
    return ids.to_numpy(), bound


def _codes(key: pl.Series) -> tuple[pl.Series, int]:
    if key.dtype in (pl.String, pl.Categorical):
        key = key.cast(pl.Enum(key.unique().drop_nulls().cast(pl.String).sort()))
    if key.dtype.is_integer() or key.dtype in (pl.Boolean, pl.Date, pl.Enum):
        key = key.cast(pl.UInt8) if key.dtype == pl.Boolean else key.to_physical()
        low, high = key.to_frame().select(low=pl.first().min(), high=pl.first().max()).row(0)
        if low is not None and high - low < len(key) and -(2**63) <= low <= high < 2**63:
            size = high - low + 1
            if low == 0 and not key.has_nulls() and key.dtype not in (pl.Int128, pl.UInt128):
                return key, size
            return (key.cast(pl.Int64) - low).fill_null(size), size + key.has_nulls()
    rows = key.to_frame("key")
    distinct = rows.unique().sort("key", nulls_last=True).with_row_index()
    coded = rows.join(distinct, on="key", how="left", nulls_equal=True, maintain_order="left")
    return coded["index"], len(distinct)
