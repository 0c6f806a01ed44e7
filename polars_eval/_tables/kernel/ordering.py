"""An exact sort of rows by group and falling score, as a sort of one UInt64 per row.

From its highest bit down, a row's word holds its group, as many leading bits of its score as there
is room for, its row number and its label. Rows that agree in group and leading bits are few, and
are sorted again by the bits that were left out.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

T = TypeVar("T")

# Several steps over a block that stays in the cache cost little more than one over the array.
_BLOCK = 1 << 15
_WORTH_A_THREAD = 1 << 19


@dataclass(frozen=True, eq=False)
class Order:
    """Rows in sorted order.

    Attributes:
        words: Each position's word.
        row_mask: The bits of a word that hold the row number and the label.
        is_positive: Each position's label.
        starts: Whether a position is the first of its group and score. One more marks the end.
        bounds: The first position of each group that has rows, then the end.
    """

    words: NDArray[np.uint64]
    row_mask: int
    is_positive: NDArray[np.bool_]
    starts: NDArray[np.bool_]
    bounds: NDArray[np.intp]

    def rows(self, positions: slice | NDArray[np.intp]) -> NDArray[np.int64]:
        return (self.words[positions] & self.row_mask).view(np.int64) >> 1

    def arrange(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value per row, in sorted order."""
        arranged = np.empty_like(values)

        def gather(block: slice) -> None:
            values.take(self.rows(block), out=arranged[block], mode="clip")

        _in_threads(gather, _blocks(len(values)), len(values))
        return arranged


def order_rows(
    scores: NDArray[Any], is_positive: NDArray[np.bool_], groups: NDArray[Any] | None, bound: int
) -> Order:
    """Sort one row or more. `groups` are below `bound`; None is a single group."""
    size = len(scores)
    row_bits, group_shift = (size - 1).bit_length() + 1, 64 - (bound - 1).bit_length()
    ordinals = np.empty(size, np.int64)
    for block in _blocks(size):
        ordinals[block] = _ordinals(scores[block])
    top, bottom = int(ordinals.max()), int(ordinals.min())
    dropped = max(0, (top - bottom).bit_length() + row_bits - group_shift)

    words, row_numbers = ordinals.view(np.uint64), np.arange(_BLOCK, dtype=np.uint64) << 1
    for block in _blocks(size):
        word = words[block]
        np.subtract(top % 2**64, word, out=word)
        word >>= dropped
        word <<= row_bits
        word |= row_numbers[: len(word)] + 2 * block.start
        word |= is_positive[block]
        if groups is not None:
            word |= groups[block].astype(np.uint64) << group_shift
    _sort(words)

    first_words = np.arange(bound, dtype=np.uint64) << group_shift
    bounds = np.append(words.searchsorted(first_words), size)
    bounds = bounds[np.diff(bounds, prepend=-1) > 0]
    order = Order(words, 2**row_bits - 1, np.empty(size, bool), np.ones(size + 1, bool), bounds)
    for block in _blocks(size):
        word, following = words[block], words[1:][block]
        order.is_positive[block] = word.astype(np.uint8) & 1
        order.starts[1:-1][block] = word[: len(following)] ^ following > order.row_mask
    if dropped:
        _break_ties(order, lambda rows: (_ordinals(scores[rows]) + ~top) & (2**dropped - 1))
    return order


def _break_ties(order: Order, last_bits: Callable[[NDArray[np.int64]], NDArray[np.int64]]) -> None:
    """Sort each run of equal leading bits as a group of its own."""
    tied = np.flatnonzero(~(order.starts[:-1] & order.starts[1:]))
    rest, starts = last_bits(order.rows(tied)), order.starts[tied]
    if (starts[1:] | (rest[1:] == rest[:-1])).all():
        return
    runs = starts.cumsum() - 1
    inner = order_rows(rest, order.is_positive[tied], runs, int(runs[-1]) + 1)
    order.words[tied] = inner.arrange(order.words[tied])
    order.is_positive[tied] = inner.is_positive
    order.starts[tied] = inner.starts[:-1]


def _ordinals(scores: NDArray[Any]) -> NDArray[np.int64]:
    """Integers in the order of the scores. The two zeros of a float get the same one."""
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
    while 2 * len(parts) <= pl.thread_pool_size() and len(parts[0]) > _WORTH_A_THREAD:
        _in_threads(lambda part: part.partition(len(part) // 2), parts, len(words))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    _in_threads(np.ndarray.sort, parts, len(words))


def _blocks(size: int) -> Iterator[slice]:
    return (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK))


def _in_threads(function: Callable[[T], object], items: Iterable[T], rows: int) -> None:
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list((pool.map if rows > _WORTH_A_THREAD else map)(function, items))
