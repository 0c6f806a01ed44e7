"""The sweep where positives are rare: sort only those, and look each negative up among them.

No negative is moved or kept, so weights cost little, and the negatives can stream.
"""

from collections.abc import Sequence
from functools import partial
from threading import Lock

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import deferred
from polars_eval._tables.kernel.group_ids import sums_by_id
from polars_eval._tables.kernel.ordering import to_ordinals
from polars_eval._tables.kernel.threads import BLOCK, block_of

MOST_HELD = 3_000_000
_RARE_SHARE = 0.05
_SLOTS_A_RUNG = 8  # so that few scores share a slot with a rung


def is_rare(rows: pl.DataFrame) -> bool:
    return len(rows) > BLOCK and 0 < rows["is_positive"].sum() <= _RARE_SHARE * len(rows)


def summary(rows: pl.DataFrame, values: Sequence[pl.Expr]) -> pl.DataFrame:
    ladder = _Ladder(rows.filter(rows["is_positive"]))
    places = partial(ladder.places, rows["score"], rows["is_positive"])
    weights = rows.get_column("weight", default=None)
    [negatives] = sums_by_id(places, [weights], len(rows), ladder.n_places)
    return ladder.entries(negatives).select(values)


def streamed_summary(rows: pl.LazyFrame, values: Sequence[pl.Expr]) -> pl.DataFrame | None:
    """In two passes. None where there are no positives, or too many to hold."""
    positives = rows.filter("is_positive").head(MOST_HELD + 1).collect(engine="streaming")
    if not 0 < len(positives) <= MOST_HELD:
        return None
    ladder = _Ladder(positives)
    negatives, lock = np.zeros(ladder.n_places), Lock()

    def add(batch: pl.DataFrame) -> pl.DataFrame:
        places = ladder.places(batch["score"], batch["is_positive"], slice(0, len(batch)))
        with lock:
            np.add.at(negatives, places, batch["weight"].to_numpy() if "weight" in batch else 1.0)
        return batch.clear()

    deferred(add, rows, schema=positives.schema, in_batches=True).collect(engine="streaming")
    return ladder.entries(negatives).select(values)


class _Ladder:
    """The positives' distinct scores, rising. Place 2i is just below rung i, and 2i + 1 on it."""

    def __init__(self, positives: pl.DataFrame) -> None:
        rungs, rung = np.unique(to_ordinals(positives["score"].to_numpy()), return_inverse=True)
        self._positives = np.bincount(rung, positives.get_column("weight", default=None))
        # A last rung that no score passes spares every step a test of its bounds.
        self._rungs = np.append(rungs, np.iinfo(np.int64).max)
        self.n_places = 2 * len(self._rungs) + 1  # the last takes the positives, unread
        # A score's leading bits are its slot. The first and the last take all scores beyond.
        span_bits = (int(rungs[-1]) - int(rungs[0])).bit_length()
        self._shift = max(2, span_bits - (_SLOTS_A_RUNG * len(rungs)).bit_length())
        self._origin = (rungs[0] >> self._shift) - 1
        slots = self._slots(rungs)
        # The place below each slot's rungs, plus 1 if it has any.
        lengths = np.diff(slots, prepend=-1, append=slots[-1] + 1)
        self._table = np.arange(0, 2 * len(rungs) + 1, 2, dtype=np.uint32).repeat(lengths)
        self._table[slots] |= 1

    def entries(self, negatives: Array) -> pl.DataFrame:
        """What a `Sweep` reads, by falling score, from the negatives' weight in each place."""
        weight = self._positives[::-1].astype(np.float64)
        tp, fp = np.append(0, weight.cumsum()), negatives[-2::-1].cumsum()
        columns = {"weight": weight, "tp": tp[1:], "tp_above": tp[:-1]}
        table = pl.DataFrame(columns | {"fp": fp[2::2], "fp_above": fp[1:-1:2]})
        return table.with_columns(positives=tp[-1], negatives=fp[-1])

    def _slots(self, ordinals: Array) -> Array:
        slots: Array = ordinals >> self._shift
        slots -= self._origin
        return slots

    def places(self, scores: pl.Series, is_positive: pl.Series, block: slice) -> Array:
        ordinals = to_ordinals(block_of(scores, block))
        places: Array = self._table.take(self._slots(ordinals), mode="clip")
        near = np.flatnonzero((places & 1).astype(bool))
        ordinals, rung = ordinals.take(near), (places.take(near) >> 1).astype(np.intp)
        for _ in range(2):  # most slots have no more rungs than that
            rung += self._rungs.take(rung, mode="clip") < ordinals
        reached = self._rungs.take(rung, mode="clip")
        crowded = np.flatnonzero(reached < ordinals)
        rung[crowded] = self._rungs.searchsorted(ordinals[crowded])
        reached[crowded] = self._rungs[rung[crowded]]
        places[near] = 2 * rung + (reached == ordinals)
        places[block_of(is_positive, block)] = self.n_places - 1
        return places
