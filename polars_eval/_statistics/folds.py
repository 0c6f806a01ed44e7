"""The variance of a mean over folds, which are not independent."""

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._statistics.design import Spread

# Lazarus, Lewis, Stock and Watson's number of cosines is 0.4 n^⅔. With fewer than 3, t is useless.
_COSINES_PER_SIZE, _FEWEST_COSINES = 0.4, 3


def over_folds(deviations: pl.Series, test_train_ratio: pl.Series | None) -> Spread:
    """From a List of deviations from the mean, for each case.

    It is Nadeau and Bengio's variance for overlapping training sets or, without their ratio, that
    of periods in time order.
    """
    sizes = deviations.list.len().fill_null(0).to_numpy().astype(float)
    if test_train_ratio is not None:
        variance = deviations.list.var().to_numpy() * (1 / sizes + test_train_ratio.to_numpy())
        return Spread(variance, sizes - 1)
    variance, degrees = np.full((2, len(sizes)), np.nan)
    for size in np.unique(sizes[sizes > 1]):
        own = sizes == size
        series = deviations.filter(own).list.to_array(int(size)).to_numpy()
        variance[own], degrees[own] = _over_periods(series)
    return Spread(variance, degrees)


def _over_periods(series: Array) -> tuple[Array, int]:
    """The cosine estimator, rescaled to be unbiased for a first-order autoregression."""
    n = series.shape[1]
    count = min(n - 1, max(_FEWEST_COSINES, int(_COSINES_PER_SIZE * n ** (2 / 3))))
    waves = np.cos(np.pi / n * np.outer(np.arange(count + 1), np.arange(n) + 0.5))
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    r = (series[:, 1:] * series[:, :-1]).sum(axis=1) / (series**2).sum(axis=1)
    # A short series understates r by about (1 + 4r) / n. At the limit, all periods count as one.
    r = (r + (1 + 4 * r) / n).clip(0, (n - 1) / (n + 1))
    by_lag = np.fft.irfft(np.abs(np.fft.rfft(waves, 2 * n)) ** 2)[:, :n]
    expected = 2 * r[:, None] ** np.arange(n) @ by_lag.T - 1  # each wave's variance under that r
    powers = (series @ waves[1:].T) ** 2 * expected[:, :1] / expected[:, 1:]
    return powers.mean(axis=1) / n, count
