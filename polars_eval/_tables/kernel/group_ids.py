"""Keys of any dtype as one small integer per row."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._plans import join
from polars_eval._tables.kernel import is_discrete
from polars_eval._tables.kernel.threads import BLOCK, WORTH_A_THREAD, in_blocks, in_threads

Ids = NDArray[np.uint32]


def group_ids(keys: pl.DataFrame) -> tuple[Ids, pl.DataFrame]:
    """Each row's id, and each id's keys. Ids rise with the keys, nulls last; some may go unused."""
    ids, values = _codes(keys.to_series())
    table = values.to_frame()
    for key in keys.get_columns()[1:]:
        codes, values = _codes(key)
        size = len(values)
        if size == 1:
            pairs = pl.int_range(len(table), eager=True)
        elif len(table) * size <= len(keys):
            ids *= size
            ids += codes
            pairs = pl.int_range(len(table) * size, eager=True)
        else:
            ids, pairs = _codes(pl.Series(ids.astype(np.int64) * size + codes))
        table = table[pairs // size].hstack([values[pairs % size]])
    return ids, table


def group_sums(
    keys: Sequence[str], amounts: Mapping[str, pl.Expr | None], rows: pl.DataFrame
) -> pl.DataFrame:
    """The keys of each group and the sum of each amount. None counts the rows."""
    ids, table = group_ids(rows.select(keys))
    sizes = _add_up(ids, None, len(table))
    sums = {
        name: sizes
        if amount is None
        else _add_up(ids, rows.select(amount.fill_null(0)).to_series().to_numpy(), len(table))
        for name, amount in amounts.items()
    }
    return table.with_columns(**sums).filter(sizes > 0)


def _add_up(ids: Ids, amounts: NDArray[Any] | None, bound: int) -> NDArray[Any]:
    step = max(WORTH_A_THREAD, 4 * bound)  # each part needs an array of `bound` sums

    def of_part(start: int) -> NDArray[Any]:
        part = slice(start, start + step)
        return np.bincount(ids[part], None if amounts is None else amounts[part], bound)

    return reduce(np.add, in_threads(of_part, range(0, len(ids) or 1, step), len(ids)))


def _codes(key: pl.Series) -> tuple[Ids, pl.Series]:
    """Each row's position among some sorted values that include its own, and those values."""
    first = 0
    if key.dtype in (pl.String, pl.Categorical):
        values = key.unique().drop_nulls().cast(pl.String).sort()
        codes = key.cast(pl.Enum(values)).to_physical()
    elif dense := _dense_range(key):
        values = pl.int_range(dense.start, dense.stop, eager=True)
        if isinstance(key.dtype, pl.Enum):
            values = key.dtype.categories[values]
        codes, first = key.to_physical(), dense.start
    else:
        values = key.drop_nulls().unique().sort()
        distinct = values.to_frame("key").lazy().with_row_index()
        coded = join(key.to_frame("key").lazy(), distinct, ["key"])
        codes = coded.collect(engine="in-memory")["index"]
    if codes.has_nulls() or codes.dtype in (pl.Int128, pl.UInt128):
        codes = codes.cast(pl.Int64).fill_null(first + len(values))
    values = values.cast(key.dtype).extend_constant(None, key.has_nulls()).alias(key.name)
    ids = np.zeros(len(key), np.uint32)

    def count_from_first(block: slice) -> None:
        part = codes.slice(block.start, BLOCK).to_numpy()
        ids[block] = part.astype(np.int64) - first if first else part

    if len(values) > 1:
        in_blocks(count_from_first, len(key))
    return ids, values


def _dense_range(key: pl.Series) -> range | None:
    """The integers that stand for the key, where they are no more than its rows."""
    if not is_discrete(key.dtype):
        return None
    extremes = key.to_physical().to_frame().select(low=pl.first().min(), high=pl.first().max())
    low, high = extremes.row(0)
    if low is None or high - low >= len(key) or not -(2**63) <= low <= high < 2**63 - 1:
        return None
    return range(low, high + 1)
