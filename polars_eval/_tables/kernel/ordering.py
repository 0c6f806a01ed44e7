"""An exact sort of rows by group and falling score, as a sort of one UInt64 per row.

From its highest bit down, a row's word holds its group, as many leading bits of its score as there
is room for, its row number and its label. Rows that agree in group and leading bits are few, and
are sorted again by the bits that were left out. Where the whole score fits and nothing else is
read from the rows, the row number is left out instead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.ordinals import to_ordinals, to_scores
from polars_eval._tables.kernel.sorting import sort_words
from polars_eval._tables.kernel.threads import BLOCK, in_blocks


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

    def rows(self, positions: slice | NDArray[np.intp]) -> NDArray[np.int64]:
        return (self.words[positions].view(np.int64) & ((1 << self.layout.row_bits) - 1)) >> 1

    def arrange(self, values: NDArray[Any]) -> NDArray[Any]:
        """A value per row, in sorted order. The rows must be numbered."""
        arranged = np.empty_like(values)

        def gather(block: slice) -> None:
            values.take(self.rows(block), out=arranged[block], mode="clip")

        in_blocks(gather, len(values))
        return arranged

    def sorted_scores(self, scores: pl.Series) -> NDArray[Any]:
        layout = self.layout
        if layout.dropped:
            return self.arrange(scores.to_numpy())
        found = np.empty(len(scores), scores.slice(0, 1).to_numpy().dtype)

        def read(block: slice) -> None:
            below_top = (self.words[block] & (2**layout.group_shift - 1)) >> layout.row_bits
            found[block] = to_scores(layout.top - below_top.view(np.int64), found.dtype)

        in_blocks(read, len(found))
        return found


def order_rows(
    scores: pl.Series,
    is_positive: NDArray[np.bool_],
    groups: NDArray[Any] | None,
    bound: int,
    *,
    numbered: bool,
) -> Order:
    """Sort one row or more. `groups` are below `bound`; None is a single group."""
    words, top, bottom = _as_words(scores)
    layout = Layout.of(top, bottom, len(words), bound, numbered=numbered)

    def pack(block: slice) -> None:
        word = words[block]
        np.subtract(top % 2**64, word, out=word)
        if layout.dropped:
            word >>= layout.dropped
        word <<= layout.row_bits
        if layout.row_bits > 1:
            word |= np.arange(2 * block.start, 2 * block.stop, 2, dtype=np.uint64)
        word |= is_positive[block]
        if groups is not None:
            word |= groups[block].astype(np.uint64) << layout.group_shift

    in_blocks(pack, len(words))
    sort_words(words)
    order = _unpack(layout, words)
    if layout.dropped:
        _break_ties(order, scores)
    return order


def _as_words(scores: pl.Series) -> tuple[NDArray[np.uint64], int, int]:
    """The bits of each score's ordinal, and the highest and the lowest ordinal."""
    ordinals = np.empty(len(scores), np.int64)

    def convert(block: slice) -> tuple[int, int]:
        ordinals[block] = part = to_ordinals(scores.slice(block.start, BLOCK).to_numpy())
        return int(part.max()), int(part.min())

    highs, lows = zip(*in_blocks(convert, len(scores)), strict=True)
    return ordinals.view(np.uint64), max(highs), min(lows)


def _unpack(layout: Layout, words: NDArray[np.uint64]) -> Order:
    size = len(words)
    is_positive, starts = np.empty(size, bool), np.ones(size + 1, bool)

    def read(block: slice) -> NDArray[np.intp]:
        word, following = words[block], words[1:][block]
        np.bitwise_and(word.astype(np.uint8), 1, out=is_positive[block].view(np.uint8))
        change = word[: len(following)] ^ following
        starts[1:-1][block] = change >= 2**layout.row_bits
        new_groups: NDArray[np.intp] = (
            block.start + 1 + np.flatnonzero(change >= 2**layout.group_shift)
        )
        return new_groups

    bounds = np.concatenate([[0], *in_blocks(read, size), [size]])
    groups = (words[bounds[:-1]] >> layout.group_shift).astype(np.intp)
    return Order(layout, words, is_positive, starts, groups, bounds)


def _break_ties(order: Order, scores: pl.Series) -> None:
    """Sort each run of equal leading bits as a group of its own."""
    tied = np.flatnonzero(~(order.starts[:-1] & order.starts[1:]))
    ordinals, starts = to_ordinals(scores.gather(order.rows(tied)).to_numpy()), order.starts[tied]
    rest = (ordinals + ~order.layout.top) & (2**order.layout.dropped - 1)
    if (starts[1:] | (rest[1:] == rest[:-1])).all():
        return
    runs = starts.cumsum() - 1
    bound = int(runs[-1]) + 1
    inner = order_rows(pl.Series(rest), order.is_positive[tied], runs, bound, numbered=True)
    order.words[tied] = inner.arrange(order.words[tied])
    order.is_positive[tied] = inner.is_positive
    order.starts[tied] = inner.starts[:-1]
