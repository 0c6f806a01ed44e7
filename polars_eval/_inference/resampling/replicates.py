"""Computes statistics on the replicates of many groups, in batches of bounded size."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Never, Protocol, TypeAlias

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inference.methods import Settings
from polars_eval._inference.resampling.units import Block, DistinctRows, Units
from polars_eval._progress import bar, tqdm
from polars_eval._tables.kernel.threads import thread_count

_BATCH_SIZE = 2**21  # weights, or values, held at once by one thread
_MOST_THREADS = 8  # beyond that they wait for the formulas
_QUIET_SECONDS = 1

Scheme: TypeAlias = Callable[[Units], Iterable[Block]]
# From weights, a line per replicate, to the columns of a table, each with a line per replicate.
Reducer: TypeAlias = Callable[[Array], Mapping[str, Array]]
_Columns: TypeAlias = dict[str, Array]


class Statistic(Protocol):
    """Any vector of numbers that follows from the weights of a group's rows."""

    def reducer(self, span: slice) -> Reducer:
        """For one group's rows. What it returns runs on any thread, so it uses NumPy alone."""

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        """From the stacked tables with their `replicate`, a vector for each of `count`."""


@dataclass(frozen=True, eq=False)
class _Draw:
    units: Units
    reducers: Sequence[Reducer]
    count: int
    counts: Callable[[], Array]


def in_chunks(groups: Array, values_per_group: int) -> Iterator[Array]:
    """So few groups at a time that the values of all their replicates are small."""
    step = max(1, _BATCH_SIZE // values_per_group)
    return (groups[first : first + step] for first in range(0, len(groups), step))


def progress_bar(total: int, settings: Settings) -> "tqdm[Never]":
    return bar(total, "Resampling", wanted=settings.progress, delay=_QUIET_SECONDS)


def replicate(
    sample: DistinctRows,
    statistics: Sequence[Statistic],
    groups: Array,
    scheme: Scheme,
    advance: Callable[[int], object],
) -> Array:
    """The statistics' vectors, end to end, by group, entry and replicate. NaN is undefined.

    All statistics see the same replicates. Threads draw and reduce the coming batches in NumPy,
    while this one applies the formulas: a plan step must not wait for other threads to use Polars.
    """
    threads = min(thread_count(), _MOST_THREADS)
    coming: deque[Future[tuple[int, list[_Columns]]]] = deque()
    values = []

    def evaluate_next() -> None:
        count, tables = coming.popleft().result()
        pairs = zip(statistics, tables, strict=True)
        values.append(np.hstack([s.evaluate(pl.DataFrame(table), count) for s, table in pairs]))
        advance(count)

    with ThreadPoolExecutor(threads) as pool:
        for batch in _batches(sample, statistics, groups, scheme):
            coming.append(pool.submit(_reduce, batch))
            if len(coming) > threads:
                evaluate_next()
        while coming:
            evaluate_next()
    stacked = np.concatenate(values)
    return stacked.reshape(len(groups), -1, stacked.shape[1]).swapaxes(1, 2)


def _batches(
    sample: DistinctRows, statistics: Sequence[Statistic], groups: Array, scheme: Scheme
) -> Iterator[list[_Draw]]:
    batch, size = [], 0
    for group in groups:
        units = sample.units(group)
        reducers = [statistic.reducer(units.span) for statistic in statistics]
        for count, counts in scheme(units):
            batch.append(_Draw(units, reducers, count, counts))
            size += count * units.n_rows
            if size >= _BATCH_SIZE:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _reduce(batch: Sequence[_Draw]) -> tuple[int, list[_Columns]]:
    """How many replicates the batch has, and each statistic's table of them."""
    pieces = []
    for draw in batch:
        weights = draw.units.weights(draw.counts())
        pieces.append([reducer(weights) for reducer in draw.reducers])
    return sum(draw.count for draw in batch), list(map(_stack, zip(*pieces, strict=True)))


def _stack(pieces: Sequence[Mapping[str, Array]]) -> _Columns:
    table = {name: np.concatenate([piece[name].ravel() for piece in pieces]) for name in pieces[0]}
    counts, lengths = np.array([next(iter(piece.values())).shape for piece in pieces]).T
    ids = np.arange(counts.sum(), dtype=np.uint32)
    return table | {"replicate": np.repeat(ids, np.repeat(lengths, counts))}
