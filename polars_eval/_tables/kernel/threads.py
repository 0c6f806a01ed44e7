"""Work on large arrays in blocks, on as many threads as Polars has. NumPy releases the GIL.

The work must not run Polars queries: every thread of Polars' pool may be waiting for it.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")

# Several steps over a block that stays in the cache cost little more than one over the array.
BLOCK = 1 << 16
WORTH_A_THREAD = 8 * BLOCK


@cache
def thread_count() -> int:
    """The size of Polars' pool. A thread that runs a step of a streaming plan is told 1."""
    with ThreadPoolExecutor(1) as outside:
        return outside.submit(pl.thread_pool_size).result()


def in_threads(function: Callable[[T], R], items: Iterable[T], rows: int) -> list[R]:
    if rows <= WORTH_A_THREAD:
        return list(map(function, items))
    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))


def in_blocks(function: Callable[[slice], R], size: int) -> list[R]:
    def of_span(first: int) -> list[R]:
        starts = range(first, min(first + WORTH_A_THREAD, size), BLOCK)
        return [function(slice(start, min(start + BLOCK, size))) for start in starts]

    spans = in_threads(of_span, range(0, size, WORTH_A_THREAD), size)
    return [result for span in spans for result in span]
