"""The rules for confidence limits. A metric's declaration names the one that it gets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from math import inf

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from polars_eval._arrays import Array
from polars_eval._statistics.basics import SHARE, Range
from polars_eval._statistics.design import Spread
from polars_eval._statistics.estimate import Estimate, Rule, t_reach

ROUNDING = 1e-12  # a standard error below this share of its estimate is no variance
# The normal law stands in for a count's only where this many are expected: Cochran's rule.
FEWEST_EXPECTED = 5
# It takes about so many draws beyond a percentile to place it. Further out, it is extrapolated.
_FEWEST_BEYOND = 5
_STEPS = 16  # of a table of quantiles, on either side


def wilson_limits(share: Array, trials: Array, reach: Array) -> Array:
    """Wilson's score interval. `trials` may be a fraction."""
    spread, sides = reach**2 / 2 / trials, np.array([share, 1 - share]).clip(0, 1)
    # The textbook form subtracts, and leaves a rounding error where the limit is exactly 0.
    lower, from_top = sides**2 / (
        sides + spread + np.sqrt(spread * (2 * sides * (1 - sides) + spread))
    )
    return np.array([lower, 1 - from_top])


def proportion(value: Array, trials: Array) -> Estimate:
    """Of independent trials."""

    def rule(z: Array, at: Array) -> Array:
        return wilson_limits(value[at], trials[at], z)

    def tail_rule(z: Array, at: Array) -> Array:
        """One error in 20 rows is no proof against a rate of 1 in 1,000. Jeffreys' limit knows."""
        (lower, upper), size = rule(z, at), trials[at]
        counts, limits = np.array([value[at], 1 - value[at]]) * size, np.array([lower, 1 - upper])
        is_thin = (limits * size < FEWEST_EXPECTED) & (limits > 0)
        shapes = (
            x[is_thin] for x in np.broadcast_arrays(counts + 0.5, size - counts + 0.5, ndtr(-z))
        )
        limits[is_thin] = np.minimum(limits[is_thin], betaincinv(*shapes))
        return np.array([limits[0], 1 - limits[1]])

    return Estimate(value, value * (1 - value) / trials, rule, "wilson", trials, tail_rule)


def bounded(
    value: Array,
    spread: Spread,
    size: Array,
    degrees: Array,
    bounds: Range = SHARE,
    bias: Array | float = 0,
) -> Estimate:
    """Of a bounded value: Wilson's limits, for as many trials as give its variance.

    With few errors that variance runs low, so it is pooled with one degree of freedom of a plain
    proportion of `size` trials. A `bias` is known only roughly, so it moves only the limit that
    it moves outwards.
    """
    least, width = bounds[0], bounds[1] - bounds[0]
    centres = ((np.sort([value, value - bias], axis=0) - least) / width).clip(0, 1)
    observed = np.nan_to_num(spread.variance / width**2 / (centres * (1 - centres)), posinf=0)
    shown = np.where(spread.variance > ROUNDING**2, spread.degrees, 0)
    trials = (shown + 1) / (shown * observed + 1 / size) + 0 * spread.variance

    def rule(z: Array, at: Array) -> Array:
        lower, upper = wilson_limits(centres[:, at], trials[:, at], t_reach(z, degrees[at]))
        return np.asarray(least + width * np.array([lower[0], upper[1]]))

    return Estimate(value, spread.variance, rule, "influence", size)


def leaning(
    value: Array, spread: Spread, skewness: Array | float, bounds: Range | None
) -> Estimate:
    """A t interval that leans to the long tail, as Wilson's does: the variance grows that way.

    A small sample hides its skewness, so a loss leans away from 0 at least as on a log scale.
    """
    error, (least, most) = np.sqrt(spread.variance), bounds or (-inf, inf)
    error = np.where(error > ROUNDING * np.abs(value), error, np.nan)
    skew = np.broadcast_to(skewness, value.shape)
    if least == 0:
        skew = np.fmax(skew, error / value)
    elif least == -inf and most < inf:
        skew = np.fmin(skew, error / (value - most))

    def rule(z: Array, at: Array) -> Array:
        reach, sides = t_reach(z, spread.degrees[at]), np.c_[[-1, 1]]
        # Doubt about the variance lengthens the long side, and must not shorten the other.
        lean = sides * skew[at] / 2 * np.where(sides * skew[at] > 0, reach, z)
        return np.asarray(value[at] + sides * reach * error[at] * (lean + np.hypot(1, lean)))

    return Estimate(value, spread.variance, rule, "influence")


def normal(
    value: Array, variance: Array, degrees: Array, method: str, noise: Array | float = 0
) -> Estimate:
    """A plain t interval. No sample's distance is 0, so its lower limit gives up `noise`."""
    below = np.broadcast_to(value - noise, value.shape)

    def rule(z: Array, at: Array) -> Array:
        margin = t_reach(z, degrees[at]) * np.sqrt(variance[at])
        return np.array([below[at] - margin, value[at] + margin])

    return Estimate(value, variance, rule, method)


def sharpened(
    value: Array,
    spread: Spread,
    skewness: Array,
    size: Array,
    unseen: Array | float,
    is_boolean: Array | bool,
) -> Estimate:
    """Of a mean that a proxy helps `size` known values to, with a standard error that none shows.

    Zeros and ones get Wilson's limits, and what is `unseen` costs them none of their own trials.
    """
    variance, per_trial = spread.variance + unseen**2, value * (1 - value)
    trials = np.fmax(per_trial / variance, np.fmin(size, per_trial / spread.variance))

    def rule(z: Array, at: Array) -> Array:
        return wilson_limits(value[at], trials[at] + 0 * variance[at], t_reach(z, size[at] - 2))

    found = leaning(value, Spread(variance, np.minimum(spread.degrees, size - 2)), skewness, None)
    found = found.where(np.asarray(is_boolean), replace(found, rule=rule))
    return replace(found, variance=spread.variance, method="proxy", size=size)


def maximum(value: Array) -> Estimate:
    """The population's is no less than the sample's, and may be any amount more."""
    return Estimate(
        value, value * np.nan, lambda z, at: np.array([value[at], z * np.nan]), "maximum"
    )


def unknown(value: Array, method: str) -> Estimate:
    """Without limits."""
    return normal(value, value * np.nan, value * np.nan, method)


@dataclass(frozen=True, eq=False)
class Quantiles:
    """A line for each case, of its draws at evenly spaced normal scores from -`last` to `last`."""

    table: Array
    last: float

    @classmethod
    def of(cls, draws: Array) -> "Quantiles":
        """NaN draws are left out."""
        ordered, count = np.sort(draws, axis=-1), (~np.isnan(draws)).sum(axis=-1, keepdims=True)
        last = cls.reach_of(draws.shape[-1])
        places = (count + 1) * ndtr(np.linspace(-last, last, 2 * _STEPS + 1))
        places = (places.round() - 1).clip(0, np.maximum(count - 1, 0)).astype(int)
        return cls(np.take_along_axis(ordered, places, axis=-1), last)

    @classmethod
    def empty(cls, n_cases: int, n_draws: int) -> "Quantiles":
        return cls(np.full((n_cases, 2 * _STEPS + 1), np.nan), cls.reach_of(n_draws))

    @staticmethod
    def reach_of(n_draws: int) -> float:
        return float(-ndtri(min(_FEWEST_BEYOND / (n_draws + 1), 0.025)))

    def at(self, scores: Array, cases: Array) -> Array:
        """`scores` has a line for either limit. Beyond the table, it goes on from the middle."""
        place = (np.nan_to_num(scores / self.last).clip(-1, 1) + 1) * _STEPS
        first = place.astype(int).clip(max=2 * _STEPS - 1)
        below, above, middle = (self.table[cases, column] for column in (first, first + 1, _STEPS))
        found = np.where(below == above, below, below + (above - below) * (place - first))
        further = np.abs(scores / self.last).clip(1)
        return np.asarray(
            np.where(
                further > 1,
                found + np.nan_to_num(found - middle) * (further - 1),
                found + 0 * scores,
            )
        )


def tabulated(limits: Callable[[float], Array]) -> Rule:
    """For limits that come for all cases at one level. Between levels, they are interpolated."""
    at_score, scores = cache(limits), np.array([0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5, 6])

    def rule(z: Array, at: Array) -> Array:
        if not len(z) or (z == z[0]).all():
            return at_score(float(z[0]))[:, at] if len(z) else np.empty((2, 0))
        table = np.array([at_score(max(float(score), 1e-3)) for score in scores])
        first = (scores.searchsorted(z) - 1).clip(0, len(scores) - 2)
        near, far = table[first, :, at].T, table[first + 1, :, at].T
        return np.asarray(near + (far - near) * (z - scores[first]) / np.diff(scores)[first])

    return rule
