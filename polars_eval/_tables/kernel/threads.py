"""Work on large arrays in blocks, on as many threads as Polars has. NumPy releases the GIL.

The blocks depend only on the arrays, so no result depends on the threads. The work must not run
Polars queries: every thread of Polars' pool may be waiting for it.
"""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from polars_eval._arrays import Array

T = TypeVar("T")
R = TypeVar("R")

# Several steps over a block that stays in the cache cost little more than one over the array.
BLOCK = 1 << 16
WORTH_A_THREAD = 4 * BLOCK

_ZERO, _ONE = (pl.Series([byte], dtype=pl.UInt8) for byte in (0, 1))


@cache
def thread_count() -> int:
    """The size of Polars' pool. A thread that runs a step of a streaming plan is told 1."""
    with ThreadPoolExecutor(1) as outside:
        return outside.submit(pl.thread_pool_size).result()


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "polars_eval")


def in_threads(function: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    """The caller takes part, and waits only for helpers that have begun. So calls may nest."""
    if rows <= WORTH_A_THREAD:
        return list(map(function, items))
    given, results = list(items), {}
    turns = iter(range(len(given)))

    def work() -> None:
        try:
            for index in turns:
                results[index] = function(given[index])
        finally:
            deque(turns, maxlen=0)  # after an error, nobody takes another

    count = min(len(given), thread_count()) - 1
    # The caller's context holds NumPy's error state.
    helpers = [_helpers().submit(copy_context().run, work) for _ in range(count)]
    work()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    return [results[index] for index in range(len(given))]


def in_blocks(function: Callable[[slice], R], size: int) -> list[R]:
    def of_span(first: int) -> list[R]:
        starts = range(first, min(first + WORTH_A_THREAD, size), BLOCK)
        return [function(slice(start, min(start + BLOCK, size))) for start in starts]

    spans = in_threads(of_span, range(0, size, WORTH_A_THREAD), size)
    return [result for span in spans for result in span]


def by_block(formula: Callable[[slice], ArrayLike], size: int) -> Array:
    """The formula's values for all positions, which run along the last axis."""
    formula = np.errstate(all="ignore")(formula)  # other threads do not share the caller's
    first = np.asarray(formula(slice(0, size if size <= BLOCK else 1)))
    if size <= BLOCK:
        return first
    found = np.empty((*first.shape[:-1], size), first.dtype)
    in_blocks(lambda block: found.__setitem__((..., block), formula(block)), size)
    return found


def block_of(column: pl.Series, block: slice) -> Array:
    """Of a column without nulls. `to_numpy` alone would hold the GIL while it copies."""
    part = column.slice(block.start, block.stop - block.start).rechunk()
    if part.dtype == pl.Boolean:  # many times as fast as a cast
        return _ONE.zip_with(part, _ZERO).to_numpy().view(bool)
    return part.to_numpy()


def as_array(column: pl.Series) -> Array:
    if len(column) <= WORTH_A_THREAD or (column.n_chunks() == 1 and column.dtype != pl.Boolean):
        return column.to_numpy()
    return by_block(lambda block: block_of(column, block), len(column))
