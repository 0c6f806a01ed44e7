"""Sorts words with NumPy or with Polars, whichever is the faster on this processor.

With AVX2 that is NumPy. On AMD Zen 4 its AVX-512 code is slow, and Polars takes half as long.
"""

from functools import cache
from timeit import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.threads import WORTH_A_THREAD, in_threads, thread_count

Words = NDArray[np.uint64]

_TRIAL = 2**15


def _with_numpy(words: Words) -> None:
    parts = [words]
    while 2 * len(parts) <= thread_count() and len(parts[0]) > WORTH_A_THREAD:
        in_threads(lambda part: part.partition(len(part) // 2), parts, len(words))
        parts = [half for part in parts for half in np.split(part, [len(part) // 2])]
    in_threads(np.ndarray.sort, parts, len(words))


def _with_polars(words: Words) -> None:
    words[:] = pl.Series(words).sort(multithreaded=len(words) > _TRIAL).to_numpy()


SORTS = {"NumPy": _with_numpy, "Polars": _with_polars}

# For tests and the benchmark. Both sorts give the same words.
forced: str | None = None


def chosen() -> str:
    return forced or _faster()


def sort_words(words: Words) -> None:
    """Sort in place. A short array is not worth the trial."""
    SORTS[chosen() if forced or len(words) > _TRIAL else "NumPy"](words)


@cache
def _faster() -> str:
    words = np.random.default_rng(0).bit_generator.random_raw(_TRIAL)

    def seconds(name: str) -> float:
        return min(repeat(lambda: SORTS[name](words.copy()), number=1, repeat=3))

    return min(SORTS, key=seconds)
