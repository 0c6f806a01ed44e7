"""The sweep where positives are rare: sort only those, and look each negative up among them.

No negative is moved or kept, so weights cost little, and the negatives can stream.
"""

from collections.abc import Sequence
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._plans import deferred
from polars_eval._tables.kernel.ordinals import to_ordinals
from polars_eval._tables.kernel.threads import BLOCK, WORTH_A_THREAD, in_threads

MOST_HELD = 3_000_000
_RARE_SHARE = 0.05
_STEPS = 2  # rungs that a score climbs one by one, before the few left are searched for

_IS_POSITIVE = pl.col("is_positive")


def is_rare(rows: pl.DataFrame) -> bool:
    return len(rows) > BLOCK and 0 < rows["is_positive"].sum() <= _RARE_SHARE * len(rows)


def summary(rows: pl.DataFrame, values: Sequence[pl.Expr]) -> pl.DataFrame:
    ladder = _Ladder(rows.filter(rows["is_positive"]))
    pieces = list(rows.iter_slices(WORTH_A_THREAD))
    in_threads(ladder.add_negatives, pieces, len(rows))
    return ladder.entries().select(values)


def streamed_summary(rows: pl.LazyFrame, values: Sequence[pl.Expr]) -> pl.DataFrame | None:
    """In two passes. None where there are no positives, or too many to hold."""
    positives = rows.filter(_IS_POSITIVE).head(MOST_HELD + 1).collect(engine="streaming")
    if not 0 < len(positives) <= MOST_HELD:
        return None
    ladder = _Ladder(positives)
    added = deferred(ladder.add_negatives, rows, schema=positives.schema, in_batches=True)
    added.collect(engine="streaming")
    return ladder.entries().select(values)


class _Ladder:
    """The positives' distinct scores, rising, and the weight of negatives below and at each."""

    def __init__(self, positives: pl.DataFrame) -> None:
        rungs, rung_of_row = np.unique(
            to_ordinals(positives["score"].to_numpy()), return_inverse=True
        )
        self._positives = np.bincount(rung_of_row, _weights(positives)).astype(np.float64)
        self._negatives = np.zeros(2 * len(rungs) + 3)  # the last takes the positives, unread
        self._lock = Lock()
        # A last rung that no score passes spares every step a test of its bounds.
        self._rungs = np.append(rungs, np.iinfo(np.int64).max)
        self._lowest, self._highest = rungs[0], rungs[-1]
        # A score's leading bits index the first rung that it can reach.
        span_bits = (int(self._highest) - int(self._lowest)).bit_length()
        self._shift = max(0, span_bits - (4 * len(rungs)).bit_length())
        per_slot = np.bincount(self._slots(rungs))
        self._first = (per_slot.cumsum() - per_slot).astype(np.int32)

    def add_negatives(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Take in a batch of rows, on any thread, and give none back."""
        for block in rows.iter_slices(2 * BLOCK):
            places, weights = self._places(to_ordinals(block["score"].to_numpy())), _weights(block)
            places[block["is_positive"].to_numpy()] = -1
            with self._lock:
                np.add.at(self._negatives, places, 1.0 if weights is None else weights)
        return rows.clear()

    def entries(self) -> pl.DataFrame:
        """What a `Sweep` reads, by falling score."""
        weight = self._positives[::-1]
        tp = np.concatenate([[0], weight.cumsum()])
        fp = self._negatives[-2::-1].cumsum()
        columns = {"weight": weight, "tp": tp[1:], "tp_above": tp[:-1]}
        table = pl.DataFrame(columns | {"fp": fp[2::2], "fp_above": fp[1:-1:2]})
        return table.with_columns(positives=tp[-1], negatives=fp[-1])

    def _slots(self, ordinals: NDArray[np.int64]) -> NDArray[np.int64]:
        above_lowest = ordinals.clip(self._lowest, self._highest)
        above_lowest -= self._lowest
        above_lowest.view(np.uint64)[:] >>= self._shift
        return above_lowest

    def _places(self, ordinals: NDArray[np.int64]) -> NDArray[np.intp]:
        """2i for a score just below rung i, and 2i + 1 for one on it."""
        rung = np.array(self._first.take(self._slots(ordinals), mode="clip"), np.intp)
        higher = np.flatnonzero(self._rungs.take(rung, mode="clip") <= ordinals)
        climbed = self._climb(rung[higher], ordinals[higher])
        rung += rung
        rung[higher] = climbed
        return rung

    def _climb(self, rung: NDArray[np.intp], ordinals: NDArray[np.int64]) -> NDArray[np.intp]:
        """The places of the few scores that reach the first rung of their slot."""
        for _ in range(_STEPS):
            rung += self._rungs.take(rung, mode="clip") < ordinals
        crowded = np.flatnonzero(self._rungs.take(rung, mode="clip") < ordinals)
        rung[crowded] = self._rungs.searchsorted(ordinals[crowded])
        places: NDArray[np.intp] = 2 * rung + (self._rungs.take(rung, mode="clip") == ordinals)
        return places


def _weights(rows: pl.DataFrame) -> NDArray[Any] | None:
    return rows["weight"].to_numpy() if "weight" in rows else None
