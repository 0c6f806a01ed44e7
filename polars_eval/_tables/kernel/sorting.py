"""A quicksort of words in place, whose first partitions all threads share.

It sorts with NumPy or with Polars, whichever is the faster on this processor. With AVX2 that is
NumPy. On AMD Zen 4 its AVX-512 code is slow, and Polars takes half as long.
"""

from collections.abc import Callable
from functools import cache
from timeit import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.threads import BLOCK, WORTH_A_THREAD, in_threads, thread_count

Words = NDArray[np.uint64]

_TRIAL = 2**15
_SAMPLED = 2**12  # words to choose a pivot from, which then splits within about 1% of its aim


def _with_polars(words: Words) -> None:
    words[:] = pl.Series(words).sort(multithreaded=False).to_numpy()


SORTS: dict[str, Callable[[Words], None]] = {"NumPy": np.ndarray.sort, "Polars": _with_polars}

# For tests and the benchmark. Both sorts give the same words.
forced: str | None = None


def chosen() -> str:
    return forced or _faster()


def sort_words(words: Words) -> None:
    """Sort in place. A short array is not worth the trial."""
    sort = SORTS[chosen() if forced or len(words) > _TRIAL else "NumPy"]
    _sort(sort, words, thread_count() if len(words) > WORTH_A_THREAD else 1)


def _sort(sort: Callable[[Words], None], words: Words, threads: int) -> None:
    if (threads := min(threads, len(words) // BLOCK)) < 2:
        sort(words)
        return
    sample, lower = np.sort(words[:: len(words) // _SAMPLED | 1]), threads // 2
    cut = _partition(words, sample[len(sample) * lower // threads], threads)
    sides = (words[:cut], lower), (words[cut:], threads - lower)
    in_threads(lambda side: _sort(sort, *side), sides, len(words))


def _partition(words: Words, pivot: np.uint64, threads: int) -> int:
    """Put the words below the pivot first, and count them. Each thread does so for its share."""

    def split(share: Words) -> list[Words]:
        below = int(np.count_nonzero(share < pivot))
        share.partition(min(below, len(share) - 1))
        return [share[:below], share[below:]]

    shares = in_threads(split, np.array_split(words, threads), len(words))
    cut, first, last, swaps = sum(len(low) for low, _ in shares), 0, threads - 1, []
    while first < last:  # the earliest high words trade places with the latest low ones
        high, low = shares[first][1], shares[last][0]
        size = min(len(high), len(low), 2 * BLOCK)
        swaps.append((high[:size], low[len(low) - size :]))
        shares[first][1], shares[last][0] = high[size:], low[: len(low) - size]
        first, last = first + (size == len(high)), last - (size == len(low))
    in_threads(lambda pair: _swap(*pair), swaps, len(words))
    return cut


def _swap(left: Words, right: Words) -> None:
    left[:], right[:] = right, left.copy()


@cache
def _faster() -> str:
    words = np.random.default_rng(0).bit_generator.random_raw(_TRIAL)

    def seconds(name: str) -> float:
        return min(repeat(lambda: SORTS[name](words.copy()), number=1, repeat=3))

    return min(SORTS, key=seconds)
