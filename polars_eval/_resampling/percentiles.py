"""From the replicates' values, along the last axis, to intervals and p-values.

Resamples of n units spread less than fresh samples would. So the percentiles are Hesterberg's
expanded ones, which reach as far as a t interval does. That matters for a few dozen units or less.
"""

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from polars_eval._arrays import Array

_ROUNDING = 1e-12
# It takes so many draws beyond a percentile to place it. Further out, the tail is taken to be t's.
FEWEST_BEYOND = 5


def nearly_equal(a: Array, b: Array) -> Array:
    return np.isclose(a, b, rtol=_ROUNDING, atol=0)


def mostly_defined(values: Array, tail: float) -> Array:
    """False where the undefined replicates could fill a tail: the class is too rare."""
    return np.asarray(np.isnan(values).mean(axis=-1) <= tail)


def _reach(size: Array, tail: float) -> Array:
    return np.asarray(-stdtrit(size - 1, tail) * np.sqrt(size / (size - 1)))


def percentile_bounds(values: Array, size: Array, tail: float) -> tuple[Array, Array]:
    left_out = ndtr(-_reach(size, tail))
    return _ends(values, left_out, left_out)


def bca_bounds(
    values: Array, size: Array, tail: float, estimate: Array, acceleration: Array
) -> tuple[Array, Array]:
    """Efron's bias-corrected and accelerated interval. Ties with the estimate count half."""
    tied = nearly_equal(values, estimate[..., None])
    below = ((values < estimate[..., None]) & ~tied).sum(axis=-1) + tied.sum(axis=-1) / 2
    bias = ndtri(below / (~np.isnan(values)).sum(axis=-1))

    def shifted(reach: Array) -> Array:
        stretch = np.maximum(1 - acceleration * (bias + reach), _ROUNDING)
        return np.asarray(bias + (bias + reach) / stretch)

    reach = _reach(size, tail)
    return _ends(values, ndtr(shifted(-reach)), ndtr(-shifted(reach)))


def jackknife_acceleration(values: Array, repeats: Array) -> Array:
    """A sixth of the skewness of the units' influence. It is 0 where that cannot be told."""
    repeats = np.where(np.isfinite(values), repeats, 0)
    values = np.where(repeats > 0, values, 0)
    mean = (repeats * values).sum(axis=-1, keepdims=True) / repeats.sum(axis=-1, keepdims=True)
    influence = np.where(nearly_equal(mean, values), 0, mean - values)
    second, third = ((repeats * influence**power).sum(axis=-1) for power in (2, 3))
    return np.asarray(np.nan_to_num(third / second**1.5 / 6))


def _ends(values: Array, below: Array, above: Array) -> tuple[Array, Array]:
    """The replicates with at most these shares beyond them. Infinity rules out interpolation."""
    ordered, count = np.sort(values, axis=-1), (~np.isnan(values)).sum(axis=-1)

    def steps_in(share: Array) -> Array:
        steps = np.nan_to_num((count + 1) * share).round() - 1
        return np.asarray(steps.clip(0, np.maximum(count - 1, 0)).astype(int))

    places = np.stack([steps_in(below), count - 1 - steps_in(above)], axis=-1)
    ends = np.take_along_axis(ordered, places, axis=-1)
    ends[np.isnan(below + above) | nearly_equal(ends[..., 0], ends[..., 1])] = np.nan
    return ends[..., 0], ends[..., 1]


def p_value_of_zero(values: Array, size: Array) -> Array:
    """The lowest 1 - level at which the percentile interval leaves out 0."""
    far_side = np.minimum((values <= 0).sum(axis=-1), (values >= 0).sum(axis=-1))
    share = np.minimum((far_side + 1) / ((~np.isnan(values)).sum(axis=-1) + 1), 0.5)
    return np.asarray(2 * stdtr(size - 1, ndtri(share) * np.sqrt((size - 1) / size)))
