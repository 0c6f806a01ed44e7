"""A sample sort of words: each thread splits a share of them, and then sorts one range of values.

It sorts with NumPy or with Polars, whichever is the faster on this processor. With AVX2 that is
NumPy. On AMD Zen 4 its AVX-512 code is slow, and Polars takes half as long.
"""

from collections.abc import Callable
from functools import cache
from timeit import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.threads import WORTH_A_THREAD, in_threads, thread_count

Words = NDArray[np.uint64]

_TRIAL = 2**15
_SAMPLED = 2**12  # words for each range, whose sizes then differ by about 2%


def _with_polars(words: Words) -> None:
    words[:] = pl.Series(words).sort(multithreaded=False).to_numpy()


SORTS: dict[str, Callable[[Words], None]] = {"NumPy": np.ndarray.sort, "Polars": _with_polars}

# For tests and the benchmark. Both sorts give the same words.
forced: str | None = None


def chosen() -> str:
    return forced or _faster()


def sort_words(words: Words) -> None:
    """Sort in place. A short array is not worth the trial."""
    sort, size = SORTS[chosen() if forced or len(words) > _TRIAL else "NumPy"], len(words)
    count = min(thread_count(), size // WORTH_A_THREAD) if size > WORTH_A_THREAD else 1
    if count == 1:
        return sort(words)
    sample = np.sort(words[np.random.default_rng(0).integers(size, size=count * _SAMPLED)])
    pivots, shares = sample[_SAMPLED::_SAMPLED], np.array_split(words, count)
    ranges = list(zip(*in_threads(lambda s: _split(s.copy(), pivots), shares, size), strict=True))
    places = np.split(words, np.cumsum([sum(map(len, pieces)) for pieces in ranges]))
    in_threads(lambda at: sort(np.concatenate(ranges[at], out=places[at])), range(count), size)


def _split(words: Words, pivots: Words) -> list[Words]:
    """Reorder the words, and give those below, between and above the rising pivots."""
    if not len(pivots):
        return [words]
    middle = len(pivots) // 2
    below = np.count_nonzero(words < pivots[middle])
    if below < len(words):
        words.partition(below)
    return _split(words[:below], pivots[:middle]) + _split(words[below:], pivots[middle + 1 :])


@cache
def _faster() -> str:
    words = np.random.default_rng(0).bit_generator.random_raw(_TRIAL)

    def seconds(name: str) -> float:
        return min(repeat(lambda: SORTS[name](words.copy()), number=1, repeat=3))

    return min(SORTS, key=seconds)
