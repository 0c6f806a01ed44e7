"""Arithmetic on long arrays, in blocks that stay in the cache and on all threads.

The blocks depend only on the arrays' lengths, so the results do not depend on the threads.
"""

from collections.abc import Callable
from functools import reduce

import numpy as np

from polars_eval._arrays import Array
from polars_eval._tables.kernel.threads import BLOCK, by_block, in_blocks, in_threads

_LONG_RUN = 32  # runs of one slot are summed several times as fast as single rows are placed


def add_up(slots: Array, n_slots: int, *factors: Array | None) -> Array:
    """The sum of the factors' product in each slot. None is 1."""
    given, step = [own for own in factors if own is not None], max(BLOCK, 4 * n_slots)
    if n_slots == 1 and not given:
        return np.array([len(slots)], float)

    def of_span(first: int) -> Array:
        span = slice(first, first + step)
        product = reduce(np.multiply, (factor[span] for factor in given)) if given else None
        own = slots[span]
        if product is not None and len(own) and (own[:_LONG_RUN] == own[0]).all():
            runs = np.flatnonzero(np.r_[True, own[1:] != own[:-1]])
            own, product = own[runs], np.add.reduceat(product, runs, dtype=float)
        return np.bincount(own, product, n_slots).astype(float, copy=False)

    return reduce(np.add, in_threads(of_span, range(0, max(len(slots), 1), step), len(slots)))


def running_sum(values: Callable[[slice], Array], size: int) -> Array:
    sums = by_block(lambda block: values(block).cumsum(), size)
    carried = np.append(0, sums[BLOCK - 1 :: BLOCK].cumsum())
    in_blocks(lambda block: sums[block].__iadd__(carried[block.start // BLOCK]), size)
    return sums
