"""Computes statistics on the replicates of many groups, in batches of bounded size."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Never, TypeAlias

import numpy as np
import polars as pl

from polars_eval._inference.options import Options
from polars_eval._inference.resampling.draws import Array
from polars_eval._inference.resampling.sample import Block, Sample, Units
from polars_eval._inference.resampling.statistics import Reducer, Statistic
from polars_eval._progress import bar, tqdm

_BATCH_SIZE = 2**21  # weights, or values, held at once by one thread
_MOST_THREADS = 8  # beyond that they wait for the formulas
_QUIET_SECONDS = 1

Scheme: TypeAlias = Callable[[Units], Iterable[Block]]
_Columns: TypeAlias = dict[str, Array]


@dataclass(frozen=True, eq=False)
class _Task:
    units: Units
    reducers: Sequence[Reducer]
    count: int
    counts: Callable[[], Array]


def in_chunks(groups: Array, values_per_group: int) -> Iterator[Array]:
    """So few groups at a time that the values of all their replicates are small."""
    step = max(1, _BATCH_SIZE // values_per_group)
    return (groups[first : first + step] for first in range(0, len(groups), step))


def progress_bar(total: int, options: Options) -> "tqdm[Never]":
    return bar(total, "Resampling", wanted=options.progress, delay=_QUIET_SECONDS)


def replicate(
    sample: Sample,
    statistics: Sequence[Statistic],
    groups: Array,
    scheme: Scheme,
    advance: Callable[[int], object],
) -> Array:
    """The values by group, label, metric and replicate. NaN is undefined.

    All statistics see the same replicates. Threads draw and reduce the coming batches in NumPy,
    while this one applies the formulas: a plan step must not wait for other threads to use Polars.
    """
    threads = min(pl.thread_pool_size(), _MOST_THREADS)
    coming: deque[Future[tuple[int, list[_Columns]]]] = deque()
    values = []

    def evaluate_next() -> None:
        count, tables = coming.popleft().result()
        pairs = zip(statistics, tables, strict=True)
        values.append(np.dstack([s.evaluate(pl.DataFrame(table), count) for s, table in pairs]))
        advance(count)

    with ThreadPoolExecutor(threads) as pool:
        for batch in _batches(sample, statistics, groups, scheme):
            coming.append(pool.submit(_reduce, batch))
            if len(coming) > threads:
                evaluate_next()
        while coming:
            evaluate_next()
    stacked = np.concatenate(values)
    return np.moveaxis(stacked.reshape(len(groups), -1, *stacked.shape[1:]), 1, -1)


def _batches(
    sample: Sample, statistics: Sequence[Statistic], groups: Array, scheme: Scheme
) -> Iterator[list[_Task]]:
    batch, size = [], 0
    for group in groups:
        units = sample.units(group)
        reducers = [statistic.reducer(units.span) for statistic in statistics]
        for count, counts in scheme(units):
            batch.append(_Task(units, reducers, count, counts))
            size += count * units.n_rows
            if size >= _BATCH_SIZE:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def _reduce(batch: Sequence[_Task]) -> tuple[int, list[_Columns]]:
    """How many replicates the batch has, and each statistic's table of them."""
    pieces = []
    for task in batch:
        weights = task.units.weights(task.counts())
        pieces.append([reducer(weights) for reducer in task.reducers])
    return sum(task.count for task in batch), list(map(_stack, zip(*pieces, strict=True)))


def _stack(pieces: Sequence[Mapping[str, Array]]) -> _Columns:
    table = {name: np.concatenate([piece[name].ravel() for piece in pieces]) for name in pieces[0]}
    counts, lengths = np.array([next(iter(piece.values())).shape for piece in pieces]).T
    ids = np.arange(counts.sum(), dtype=np.uint32)
    return table | {"replicate": np.repeat(ids, np.repeat(lengths, counts))}
