"""Keys of any dtype as one small integer per row, and sums by those."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._arrays import Array
from polars_eval._plans import look_up, run
from polars_eval._tables.kernel import is_discrete
from polars_eval._tables.kernel.threads import WORTH_A_THREAD, block_of, in_blocks, in_threads

Ids = NDArray[np.uint32]


def group_ids(keys: pl.DataFrame) -> tuple[Ids, pl.DataFrame]:
    """Each row's id, and each id's keys. Ids rise with the keys, nulls last; some may go unused."""
    size, table = len(keys), None
    ids: Array = np.zeros(size, np.uint32)
    for key in keys:
        codes, first, values = _codes(key)
        count = len(values) * (1 if table is None else len(table))
        is_sparse = table is not None and len(values) > 1 and count > size
        ids = ids.astype(np.int64) if is_sparse else ids
        if len(values) > 1:
            in_blocks(partial(_append, ids, codes, first, len(values)), size)
        if table is None:
            table = values.to_frame()
            continue
        pairs = pl.int_range(0 if is_sparse else count, eager=True)
        if is_sparse:
            ids, used = group_ids(pl.DataFrame({"pair": ids}))
            pairs = used["pair"]
        table = table[pairs // len(values)].hstack([values[pairs % len(values)]])
    assert table is not None
    return ids, table


def group_sums(
    keys: Sequence[str], amounts: Mapping[str, str | None], rows: pl.DataFrame
) -> pl.DataFrame:
    """The keys of each group and the Float64 sum of each column. None counts the rows."""
    ids, table = group_ids(rows.select(keys))
    sizes = add_up(ids, None, len(table))
    sums = {
        name: sizes if column is None else add_up(ids, rows[column].fill_null(0), len(table))
        for name, column in amounts.items()
    }
    return table.with_columns(**sums).filter(sizes > 0)


def add_up(ids: Array, amounts: pl.Series | None, bound: int) -> Array:
    step = max(WORTH_A_THREAD, 2 * bound)  # each part needs an array of `bound` sums

    def of_part(start: int) -> Array:
        part = slice(start, start + step)
        return np.bincount(ids[part], None if amounts is None else block_of(amounts, part), bound)

    parts = in_threads(of_part, range(0, len(ids) or 1, step), len(ids))
    return reduce(np.ndarray.__iadd__, parts).astype(np.float64, copy=False)


def _append(ids: Array, codes: pl.Series, first: int, count: int, block: slice) -> None:
    """Make a key's codes the last digit of the ids."""
    own, digit = ids[block], block_of(codes, block)
    own *= count
    own += (digit.astype(np.int64) - first if first else digit).astype(own.dtype, copy=False)


def _codes(key: pl.Series) -> tuple[pl.Series, int, pl.Series]:
    """Each row's place among some sorted values, the place of the first, and those values."""
    rows, first = key.to_frame("key").lazy(), 0
    if dense := _dense_range(key):
        values = pl.int_range(dense.start, dense.stop, eager=True)
        if isinstance(key.dtype, pl.Enum):
            values = key.dtype.categories[values]
        codes, first = key.to_physical(), dense.start
    else:
        values = run(rows.select(pl.col("key").unique()), len(key))["key"].drop_nulls().sort()
        places = look_up(rows, values.to_frame().lazy().with_row_index(), ["key"], "left")
        codes = run(places.select("index"), len(key))["index"]
    if codes.has_nulls() or codes.dtype in (pl.Int128, pl.UInt128):
        codes = codes.cast(pl.Int64).fill_null(first + len(values))
    values = values.cast(key.dtype).extend_constant(None, key.has_nulls())
    return codes, first, values.alias(key.name)


def _dense_range(key: pl.Series) -> range | None:
    """The integers that stand for the key, where they are no more than its rows."""
    if not is_discrete(key.dtype):
        return None
    rows = key.to_physical().to_frame().lazy()
    low, high = run(rows.select(low=pl.first().min(), high=pl.first().max()), len(key)).row(0)
    if low is None or high - low >= len(key) or not -(2**63) <= low <= high < 2**63 - 1:
        return None
    return range(low, high + 1)
