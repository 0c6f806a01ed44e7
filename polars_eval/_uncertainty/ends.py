"""From an estimate and its spread to the ends of its interval.

*Ends* are an array of the lower and the upper end, by tail and by estimate. NaN is no end.
"""

from math import inf

import numpy as np
import polars as pl
from scipy.special import stdtrit

from polars_eval._arrays import Array
from polars_eval._kinds.metric import Range
from polars_eval._resampling.design import Spread
from polars_eval._resampling.percentiles import FEWEST_BEYOND
from polars_eval._statistics import wilson_at

_WILSON = pl.concat_arr(wilson_at(pl.col("share"), pl.col("size"), 1))


def reach(tails: Array, degrees: Array | float = inf) -> Array:
    """How many standard errors each tail lies out, as a line per tail."""
    return np.asarray(-stdtrit(degrees, tails[:, None]))


def skewed_ends(estimate: Array, spread: Spread, tails: Array, within: Range | None) -> Array:
    """A t interval that leans to the long tail, as Wilson's does: the variance grows that way.

    A small sample hides its skewness, so a loss leans away from 0 at least as on a log scale.
    """
    reaches = reach(tails, spread.degrees)
    margin, (least, most) = reaches * np.sqrt(spread.variance), within or (-inf, inf)
    skewness = spread.skewness
    if least == 0:
        skewness = np.fmax(skewness, np.sqrt(spread.variance) / estimate)
    elif least == -inf and most < inf:
        skewness = np.fmin(skewness, np.sqrt(spread.variance) / (estimate - most))
    ends = []
    for side in (-1, 1):
        # Doubt about the variance lengthens the long side, and must not shorten the other.
        lean = side * skewness / 2 * np.where(side * skewness > 0, reaches, reach(tails))
        ends.append(estimate + side * margin * (lean + np.hypot(1, lean)))
    return np.array(ends)


def wilson_ends(estimate: Array, trials: Array, reaches: Array) -> Array:
    # Reaching further is the same as having fewer trials.
    share, size = np.broadcast_arrays(estimate, trials / reaches**2)
    table = pl.DataFrame({"share": share.ravel(), "size": size.ravel()}, nan_to_null=True)
    return table.select(_WILSON).to_series().to_numpy().T.reshape(2, *share.shape)


def percentile_ends(draws: Array, tails: Array, degrees: Array | float = inf) -> Array:
    """From a line of draws per estimate. Beyond the draws, the ends go on as those of t do."""
    ordered, count = np.sort(draws, axis=-1), (~np.isnan(draws)).sum(axis=-1)
    placed = tails.clip(FEWEST_BEYOND / draws.shape[-1])

    def at(share: Array) -> Array:
        places = (share[:, None] * count).astype(int).clip(0, np.maximum(count - 1, 0))
        return np.take_along_axis(ordered, places.T, axis=-1).T

    ends, middle = np.array([at(placed), at(1 - placed)]), at(np.array([0.5]))
    further = reach(tails, degrees) / reach(placed, degrees)
    return np.where(further > 1, middle + (ends - middle) * further, ends)


def difference_ends(a: Array, of_a: Array, b: Array, of_b: Array) -> Array:
    """For a - b from independent estimates: the method of variance estimates recovery (MOVER)."""
    down, up = np.hypot(a - of_a[0], of_b[1] - b), np.hypot(of_a[1] - a, b - of_b[0])
    return np.array([a - b - down, a - b + up])
