"""Keys of any dtype as one small integer per row, and sums by those."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._arrays import Array
from polars_eval._plans import look_up, run
from polars_eval._tables.kernel import is_discrete
from polars_eval._tables.kernel.threads import BLOCK, block_of, by_block, in_threads

Ids = NDArray[np.uint32]
Numbers = Callable[[slice], Array]  # the Int64 of each row of a block


def group_ids(keys: pl.DataFrame) -> tuple[Ids, pl.DataFrame]:
    """Each row's id, and each id's keys. Ids rise with the keys, nulls last; some may go unused."""
    ids, table = _numbered(keys)
    return by_block(lambda block: ids(block).astype(np.uint32), len(keys)), table


def group_sums(
    keys: Sequence[str], amounts: Mapping[str, str | None], rows: pl.DataFrame
) -> pl.DataFrame:
    """The keys of each group and the Float64 sum of each column. None counts the rows."""
    ids, table = _numbered(rows.select(keys))
    named = {name: column for name, column in amounts.items() if column is not None}
    columns = [None, *(rows[column].fill_null(0) for column in named.values())]
    sizes, *sums = sums_by_id(ids, columns, len(rows), len(table))
    found = dict.fromkeys(amounts, sizes) | dict(zip(named, sums, strict=True))
    return table.with_columns(**found).filter(sizes > 0)


def sums_by_id(ids: Numbers, amounts: Sequence[pl.Series | None], size: int, bound: int) -> Array:
    """For each of the amounts, a line of its sums by id. None counts the rows."""
    step = max(2 * BLOCK, 2 * bound)  # each part needs an array of `bound` sums

    def of_part(start: int) -> Array:
        own = ids(part := slice(start, start + step))
        sums = [np.bincount(own, a if a is None else block_of(a, part), bound) for a in amounts]
        return np.array(sums, np.float64)

    return reduce(np.ndarray.__iadd__, in_threads(of_part, range(0, size or 1, step), size))


def _numbered(keys: pl.DataFrame) -> tuple[Numbers, pl.DataFrame]:
    ids, values = _codes(keys.to_series())
    table = values.to_frame()
    for key in keys.get_columns()[1:]:
        codes, values = _codes(key)
        size = len(values)
        ids = ids if size == 1 else partial(_paired, ids, codes, size)
        if size == 1 or len(table) * size <= len(keys):
            pairs = pl.int_range(len(table) * size, eager=True)
        else:
            ids, pairs = _codes(pl.Series(by_block(ids, len(keys))))
        table = table[pairs // size].hstack([values[pairs % size]])
    return ids, table


def _paired(ids: Numbers, codes: Numbers, size: int, block: slice) -> Array:
    pairs = ids(block) * size
    pairs += codes(block)
    return pairs


def _codes(key: pl.Series) -> tuple[Numbers, pl.Series]:
    """Each row's position among some sorted values that include its own, and those values."""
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

    def of_block(block: slice) -> Array:
        own = block_of(codes, block).astype(np.int64, copy=False)
        return own - first if first else own

    return of_block, values.cast(key.dtype).extend_constant(None, key.has_nulls()).alias(key.name)


def _dense_range(key: pl.Series) -> range | None:
    """The integers that stand for the key, where they are no more than its rows."""
    if not is_discrete(key.dtype):
        return None
    rows, size = key.to_physical().to_frame().lazy(), 0 if key.dtype == pl.Boolean else len(key)
    low, high = run(rows.select(low=pl.first().min(), high=pl.first().max()), size).row(0)
    if low is None or high - low >= len(key) or not -(2**63) <= low <= high < 2**63 - 1:
        return None
    return range(low, high + 1)
