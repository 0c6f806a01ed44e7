"""The distinct pairs of a row and a label in Lists of actual and predicted labels, in NumPy.

One sort of integers drops the repeats and finds the hits, several times as fast as Polars'
set operations do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.kernel.threads import in_threads

OUTCOMES = ("fn", "fp", "tp")
_ROWS_AT_ONCE = 2**14


@dataclass(frozen=True, eq=False)
class Pairs:
    """An entry for each label that a row has or is given, by row.

    Attributes:
        code: The label's position in `labels`, which may have others too.
        outcome: A position in `OUTCOMES`.
    """

    labels: pl.Series
    row: Array
    code: Array
    outcome: Array

    @classmethod
    def of(cls, truth: pl.Series, pred: pl.Series | None) -> "Pairs":
        """Neither has null Lists. Without `pred`, every label is missed."""
        sides = [truth] if pred is None else [truth, pred]
        items = [side.explode(empty_as_null=False) for side in sides]
        codes, found = group_ids(pl.concat(items).to_frame())
        labels = found.to_series()
        shift = len(labels).bit_length() + 1
        lengths = [side.list.len().cast(pl.Int64).to_numpy() for side in sides]
        dtype: Any = np.uint32 if _ROWS_AT_ONCE << shift <= 2**32 else np.uint64
        firsts = range(0, len(truth) or 1, _ROWS_AT_ONCE)
        sizes = [own[first : first + _ROWS_AT_ONCE] for own in lengths for first in firsts]
        parts = np.split(codes, np.cumsum([own.sum() for own in sizes], dtype=np.intp))

        def of_rows(index: int) -> tuple[Array, Array, Array]:
            own = zip(sizes[index :: len(firsts)], parts[index :: len(firsts)], strict=False)
            starts = np.arange(len(sizes[index]), dtype=dtype) << shift
            words = np.concatenate([(starts | s).repeat(n) | c * 2 for s, (n, c) in enumerate(own)])
            words.sort()
            # Of a pair's run of words, the first says whether it is actual, and the last predicted.
            is_edge = np.ones(len(words) + 1, bool)
            np.greater(words[1:] ^ words[:-1], 1, out=is_edge[1:-1])
            edges = np.flatnonzero(is_edge)
            first, last = words.take(edges[:-1]), words.take(edges[1:] - 1)
            outcome = ((last & 1) << (~first & 1)).astype(np.uint8)
            return (first >> shift) + firsts[index], (first & (2**shift - 1)) >> 1, outcome

        found_by_part = in_threads(of_rows, range(len(firsts)), len(codes))
        return cls(labels, *map(np.concatenate, zip(*found_by_part, strict=True)))

    def among(self, chosen: pl.Series) -> "Pairs":
        kept = self.labels.is_in(chosen.implode()).fill_null(False).to_numpy()[self.code]
        return Pairs(self.labels, self.row[kept], self.code[kept], self.outcome[kept])

    def per_row(self, n_rows: int) -> dict[str, Array]:
        slots = self.row.astype(np.intp) * len(OUTCOMES) + self.outcome
        counts = np.bincount(slots, minlength=n_rows * len(OUTCOMES))
        return dict(zip(OUTCOMES, counts.reshape(-1, len(OUTCOMES)).T, strict=True))


def by_label(
    keys: Sequence[str], amounts: Mapping[str, str | None], rows: pl.DataFrame
) -> pl.DataFrame:
    """The keys, `label`, `outcome` and `amounts`: sums of a column, or for None of the rows.

    The table may have several rows for each.
    """
    pairs = Pairs.of(rows["truth"], rows.get_column("pred", default=None))
    ids, groups = group_ids(rows.select(keys)) if keys else (None, pl.DataFrame())
    shape = max(len(groups), 1), len(pairs.labels), len(OUTCOMES)
    slot = pairs.code.astype(np.intp) * len(OUTCOMES) + pairs.outcome
    if ids is not None:
        slot += ids.astype(np.intp)[pairs.row] * prod(shape[1:])
    weights = {
        name: None if column is None else rows[column].cast(pl.Float64).to_numpy()[pairs.row]
        for name, column in amounts.items()
    }
    if prod(shape) > len(slot):  # then there is little to merge
        sums = {name: np.ones(len(slot)) if w is None else w for name, w in weights.items()}
    else:
        counts = np.bincount(slot)
        sums = {name: counts if w is None else np.bincount(slot, w) for name, w in weights.items()}
        slot = np.flatnonzero(counts)
        sums = {name: values[slot].astype(float) for name, values in sums.items()}
    rest, outcome = np.divmod(slot, len(OUTCOMES))
    group, code = np.divmod(rest, max(len(pairs.labels), 1))
    return pl.DataFrame(
        [
            *(key.gather(group) for key in groups),
            pairs.labels.gather(code).alias("label"),
            pl.Series("outcome", outcome, pl.UInt8),
            *(pl.Series(name, values) for name, values in sums.items()),
        ]
    )


def by_row(chosen: pl.Series | None, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows with their own `tp`, `fp` and `fn` in place of `truth` and `pred`."""
    pairs = Pairs.of(rows["truth"], rows["pred"])
    pairs = pairs if chosen is None else pairs.among(chosen.cast(pairs.labels.dtype))
    counts = (pl.Series(n, values, pl.UInt32) for n, values in pairs.per_row(len(rows)).items())
    return pl.DataFrame([*rows.drop("truth", "pred"), *counts])


def marks_of(lists: pl.Series, positions: Array) -> Array:
    """Whether each List of positions holds each of these: a line per row."""
    items = lists.explode(empty_as_null=False, keep_nulls=False)
    rows = np.arange(len(lists)).repeat(lists.list.len().cast(pl.Int64).fill_null(0).to_numpy())
    # Any other position, and the null of a label that the checks will refuse, go to a spare column.
    beyond = int(positions.max(initial=0)) + 1
    columns = np.full(beyond + 1, len(positions))
    columns[positions] = np.arange(len(positions))
    marks = np.zeros((len(lists), len(positions) + 1), bool)
    marks[rows, columns[items.fill_null(beyond).clip(upper_bound=beyond).to_numpy()]] = True
    return marks[:, :-1]
