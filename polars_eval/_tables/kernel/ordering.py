"""An exact sort of rows by group and falling score, as a sort of one UInt64 per row.

From its highest bit down, a row's word holds its group, as many leading bits of its score as there
is room for, its row number and its label. Rows that agree in group and leading bits are few, and
are sorted again by the bits that were left out.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.threads import BLOCK, WORTH_A_THREAD, in_blocks, in_threads


@dataclass(frozen=True, eq=False)
class Order:
    """Rows in sorted order.

    Attributes:
        words: Each position's word.
        row_mask: The bits of a word that hold the row number and the label.
        is_positive: Each position's label.
        starts: Whether a position is the first of its group and score. One more marks the end.
        groups: The ids of the groups that have rows.
        bounds: The first position of each of them, then the end.
    """

    words: NDArray[np.uint64]
    row_mask: int
    is_positive: NDArray[np.bool_]
    starts: NDArray[np.bool_]
    groups: NDArray[np.intp]
    bounds: NDArray[np.intp]

    def rows(self, positions: slice | NDArray[np.intp]) -> NDArray[np.int64]:
        return (self.words[positions] & self.row_mask).view(np.int64) >> 1

    def arrange(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value per row, in sorted order."""
        arranged = np.empty_like(values)

        def gather(block: slice) -> None:
            values.take(self.rows(block), out=arranged[block], mode="clip")

        in_blocks(gather, len(values))
        return arranged


def order_rows(
    scores: pl.Series, is_positive: NDArray[np.bool_], groups: NDArray[Any] | None, bound: int
) -> Order:
    """Sort one row or more. `groups` are below `bound`; None is a single group."""
    size = len(scores)
    row_bits, group_shift = (size - 1).bit_length() + 1, 64 - (bound - 1).bit_length()
    words, top, bottom = _as_words(scores)
    dropped = max(0, (top - bottom).bit_length() + row_bits - group_shift)
    row_numbers = np.arange(min(size, BLOCK), dtype=np.uint64) << 1

    def pack(block: slice) -> None:
        word = words[block]
        np.subtract(top % 2**64, word, out=word)
        word >>= dropped
        word <<= row_bits
        word += row_numbers[: len(word)]
        word += 2 * block.start
        word |= is_positive[block]
        if groups is not None:
            word |= groups[block].astype(np.uint64) << group_shift

    in_blocks(pack, size)
    _sort(words)
    order = _unpack(words, 2**row_bits - 1, np.arange(bound, dtype=np.uint64) << group_shift)
    if dropped:
        left_out = 2**dropped - 1
        _break_ties(order, lambda rows: (_ordinals(scores.gather(rows)) + ~top) & left_out)
    return order


def _as_words(scores: pl.Series) -> tuple[NDArray[np.uint64], int, int]:
    """The bits of each score's ordinal, and the highest and the lowest ordinal."""
    ordinals = np.empty(len(scores), np.int64)

    def convert(block: slice) -> tuple[int, int]:
        ordinals[block] = part = _ordinals(scores.slice(block.start, BLOCK))
        return int(part.max()), int(part.min())

    highs, lows = zip(*in_blocks(convert, len(scores)), strict=True)
    return ordinals.view(np.uint64), max(highs), min(lows)


def _unpack(words: NDArray[np.uint64], row_mask: int, first_words: NDArray[Any]) -> Order:
    size = len(words)
    is_positive, starts = np.empty(size, bool), np.ones(size + 1, bool)

    def read(block: slice) -> None:
        word, following = words[block], words[1:][block]
        np.bitwise_and(word.astype(np.uint8), 1, out=is_positive[block].view(np.uint8))
        np.greater(word[: len(following)] ^ following, row_mask, out=starts[1:-1][block])

    in_blocks(read, size)
    firsts = words.searchsorted(first_words)
    groups = np.flatnonzero(np.diff(firsts, append=size))
    return Order(words, row_mask, is_positive, starts, groups, np.append(firsts[groups], size))


def _break_ties(order: Order, last_bits: Callable[[NDArray[np.int64]], NDArray[np.int64]]) -> None:
    """Sort each run of equal leading bits as a group of its own."""
    tied = np.flatnonzero(~(order.starts[:-1] & order.starts[1:]))
    rest, starts = last_bits(order.rows(tied)), order.starts[tied]
    if (starts[1:] | (rest[1:] == rest[:-1])).all():
        return
    runs = starts.cumsum() - 1
    inner = order_rows(pl.Series(rest), order.is_positive[tied], runs, int(runs[-1]) + 1)
    order.words[tied] = inner.arrange(order.words[tied])
    order.is_positive[tied] = inner.is_positive
    order.starts[tied] = inner.starts[:-1]


def _ordinals(series: pl.Series) -> NDArray[np.int64]:
    """Integers in the order of the scores. The two zeros of a float get the same one."""
    scores = series.to_numpy()
    if scores.dtype == np.uint64:
        return scores.view(np.int64) ^ np.iinfo(np.int64).min
    if scores.dtype.kind == "f":
        bits = scores.view(f"i{scores.itemsize}")
        scores = (
            bits if bits.min(initial=0) == 0 else np.abs(scores).view(bits.dtype) * np.sign(bits)
        )
    return scores.astype(np.int64, copy=False)


def _sort(words: NDArray[np.uint64]) -> None:
    parts = [words]
    while 2 * len(parts) <= pl.thread_pool_size() and len(parts[0]) > WORTH_A_THREAD:
        in_threads(lambda part: part.partition(len(part) // 2), parts, len(words))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_threads(np.ndarray.sort, parts, len(words))
