"""Multinomial counts: how often each unit is drawn when as many are drawn as there are."""

import numpy as np
from scipy.special import pdtr

from polars_eval._arrays import Array

# Where units occur more often than this on average, a binomial draw for each is the quicker way.
_MOST_REPEATS = 8

_RATE = 0.98  # a little under 1, so that the Poisson counts seldom overshoot their total
# A Poisson count for each value of 16 random bits.
_POISSON = np.searchsorted(pdtr(np.arange(12), _RATE), (np.arange(2**16) + 0.5) / 2**16).astype(
    np.int32
)


class Multinomial:
    """Units that each occur `sizes` times."""

    def __init__(self, sizes: Array) -> None:
        self._sizes, self._ends = sizes, np.cumsum(sizes)
        self._total = int(self._ends[-1])
        self._repeated = np.flatnonzero(sizes > 1)

    def draw(self, count: int, seed: list[int]) -> Array:
        """`count` lines of counts, each summing to the total of the sizes."""
        rng = np.random.default_rng(seed)
        if self._total > min(_MOST_REPEATS * len(self._sizes), np.iinfo(np.int32).max):
            return rng.multinomial(self._total, self._sizes / self._total, size=count)
        return self._topped_up(self._poisson_counts(count, rng), rng)

    def _poisson_counts(self, count: int, rng: np.random.Generator) -> Array:
        width, repeated = len(self._sizes), self._repeated
        bits = rng.bit_generator.random_raw((count, -(-width // 4))).view("<u2")[:, :width]
        counts = _POISSON.take(bits, mode="clip")
        counts[:, repeated] = rng.poisson(_RATE * self._sizes[repeated], (count, len(repeated)))
        return counts

    def _topped_up(self, counts: Array, rng: np.random.Generator) -> Array:
        """Given their sum, Poisson counts are multinomial. So only the shortfall is drawn singly.

        That takes a quarter of the time of drawing every row. A line that overshoots starts anew.
        """
        shortfall = self._total - counts.sum(axis=1, dtype=np.int32)
        counts[shortfall < 0] = 0
        shortfall[shortfall < 0] = self._total
        drawn = rng.integers(self._total, size=shortfall.sum())
        if len(self._repeated):
            drawn = np.searchsorted(self._ends, drawn, "right")
        drawn += np.repeat(np.arange(len(counts)) * counts.shape[1], shortfall)
        np.add.at(counts.reshape(-1), drawn, np.int32(1))
        return counts
