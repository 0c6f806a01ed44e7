"""An exact sort of rows by group and falling score, as a sort of one UInt64 per row.

From its highest bit down, a row's word holds its group, as many leading bits of its score as there
is room for, its row number and its label. Rows that agree in group and leading bits are few, and
are sorted again by the bits that were left out. Where the whole score fits and nothing else is
read from the rows, the row number is left out instead.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._arrays import Array
from polars_eval._tables.kernel.sorting import sort_words
from polars_eval._tables.kernel.threads import (
    WORTH_A_THREAD,
    as_array,
    block_of,
    in_blocks,
    in_threads,
)

_SIGN = np.iinfo(np.int64).min
_FEW_TIED = 100  # under 1 row in so many are not worth a copy of the scores for the threads


@dataclass(frozen=True)
class Layout:
    """Where the parts of a word lie. A score is held as its ordinal's distance below `top`.

    Attributes:
        row_bits: How many bits the row number and the label take.
        group_shift: How many bits lie below the group.
        dropped: How many of the score's last bits are left out.
    """

    top: int
    row_bits: int
    group_shift: int
    dropped: int

    @classmethod
    def of(cls, top: int, bottom: int, rows: int, groups: int, *, numbered: bool) -> "Layout":
        score_bits, group_shift = (top - bottom).bit_length(), 64 - (groups - 1).bit_length()
        row_bits = (rows - 1).bit_length() + 1 if numbered or score_bits >= group_shift else 1
        return cls(top, row_bits, group_shift, max(0, score_bits + row_bits - group_shift))


@dataclass(frozen=True, eq=False)
class Order:
    """Rows in sorted order.

    Attributes:
        words: Each position's word.
        is_positive: Each position's label.
        starts: Whether a position is the first of its group and score. One more marks the end.
        groups: The ids of the groups that have rows.
        bounds: The first position of each of them, then the end.
    """

    layout: Layout
    words: NDArray[np.uint64]
    is_positive: NDArray[np.bool_]
    starts: NDArray[np.bool_]
    groups: NDArray[np.intp]
    bounds: NDArray[np.intp]

    def rows(self, positions: slice | Array) -> NDArray[np.int64]:
        return (self.words[positions].view(np.int64) & ((1 << self.layout.row_bits) - 1)) >> 1

    def arrange(self, values: Array) -> Array:
        """A value per row, in sorted order. The rows must be numbered."""
        arranged = np.empty_like(values)
        in_blocks(lambda b: values.take(self.rows(b), out=arranged[b], mode="clip"), len(values))
        return arranged

    def stretches(self) -> Iterator[slice]:
        """All positions, in parts that are worth a thread and split no tie."""
        start, size = 0, len(self.words)
        while start < size:
            stop = min(start + WORTH_A_THREAD, size)
            stop += int(self.starts[stop:].argmax())
            yield slice(start, stop)
            start = stop

    def scores_at(self, scores: pl.Series) -> Callable[[slice | Array], Array]:
        """From positions to their scores."""
        layout, dtype = self.layout, scores.head(1).to_numpy().dtype
        if layout.dropped:
            values = as_array(scores)
            return lambda positions: values.take(self.rows(positions))

        def from_words(positions: slice | Array) -> Array:
            below_top = (self.words[positions] & (2**layout.group_shift - 1)) >> layout.row_bits
            return _to_scores(layout.top - below_top.view(np.int64), dtype)

        return from_words


def order_rows(
    scores: pl.Series, is_positive: Array, groups: Array | None, bound: int, *, numbered: bool
) -> Order:
    """Sort one row or more. `groups` are below `bound`; None is a single group."""
    size = len(scores)
    words = np.empty(size, np.uint64)

    def convert(block: slice) -> tuple[int, int]:
        words.view(np.int64)[block] = ordinals = to_ordinals(block_of(scores, block))
        return int(ordinals.max()), int(ordinals.min())

    highs, lows = zip(*in_blocks(convert, size), strict=True)
    layout = Layout.of(max(highs), min(lows), size, bound, numbered=numbered)

    def pack(block: slice) -> None:
        word = words[block]
        np.subtract(layout.top % 2**64, word, out=word)
        if layout.dropped:
            word >>= layout.dropped
        word <<= layout.row_bits
        if layout.row_bits > 1:
            word |= np.arange(2 * block.start, 2 * block.stop, 2, dtype=np.uint64)
        word |= is_positive[block]
        if groups is not None:
            word |= groups[block].astype(np.uint64) << layout.group_shift

    in_blocks(pack, size)
    sort_words(words)
    order = _unpack(layout, words)
    if layout.dropped and size - np.count_nonzero(order.starts) < size // _FEW_TIED:
        _break_ties(order, lambda rows: scores.gather(rows).to_numpy(), slice(0, size))
    elif layout.dropped:
        in_threads(partial(_break_ties, order, as_array(scores).take), [*order.stretches()], size)
    return order


def _unpack(layout: Layout, words: NDArray[np.uint64]) -> Order:
    size = len(words)
    is_positive, starts = np.empty(size, bool), np.ones(size + 1, bool)

    def read(block: slice) -> Array:
        word, following = words[block], words[1:][block]
        np.bitwise_and(word.astype(np.uint8), 1, out=is_positive[block].view(np.uint8))
        change = word[: len(following)] ^ following
        np.greater_equal(change, 2**layout.row_bits, out=starts[1:-1][block])
        if layout.group_shift == 64:
            return np.zeros(0, np.intp)
        return np.flatnonzero(change >= 2**layout.group_shift) + int(block.start + 1)

    bounds = np.concatenate([[0], *in_blocks(read, size), [size]])
    groups = (words[bounds[:-1]] >> layout.group_shift).astype(np.intp)
    return Order(layout, words, is_positive, starts, groups, bounds)


def _break_ties(order: Order, scores_of: Callable[[Array], Array], stretch: slice) -> None:
    """Sort each run of equal leading bits as a group of its own."""
    tied = stretch.start + np.flatnonzero(~(order.starts[stretch] & order.starts[1:][stretch]))
    ordinals, starts = to_ordinals(scores_of(order.rows(tied))), order.starts[tied]
    rest = (ordinals + ~order.layout.top) & (2**order.layout.dropped - 1)
    if (starts[1:] | (rest[1:] == rest[:-1])).all():
        return
    runs = starts.cumsum() - 1
    bound = int(runs[-1]) + 1
    inner = order_rows(pl.Series(rest), order.is_positive[tied], runs, bound, numbered=True)
    order.words[tied] = inner.arrange(order.words[tied])
    order.is_positive[tied] = inner.is_positive
    order.starts[tied] = inner.starts[:-1]


def to_ordinals(scores: Array) -> NDArray[np.int64]:
    """Int64 in the same order. The two zeros of a float get the same."""
    if scores.dtype == np.uint64:
        return scores.view(np.int64) ^ _SIGN
    if scores.dtype.kind != "f":
        return scores.astype(np.int64, copy=False)
    bits = scores.view(f"i{scores.itemsize}")
    if bits.min(initial=0) < 0:
        bits = np.abs(scores).view(bits.dtype) * np.sign(bits)
    return bits.astype(np.int64, copy=False)


def _to_scores(ordinals: NDArray[np.int64], dtype: np.dtype[Any]) -> Array:
    if dtype == np.uint64:
        return (ordinals ^ _SIGN).view(dtype)
    if dtype.kind != "f":
        return ordinals.astype(dtype, copy=False)
    bits = ordinals.astype(f"i{dtype.itemsize}", copy=False)
    if bits.min(initial=0) < 0:
        bits = np.where(bits < 0, np.iinfo(bits.dtype).min - bits, bits)
    return bits.view(dtype)
