"""How far a window may stray from the reference windows by chance.

A window's value varies because it has finitely many rows, and because windows differ by
themselves. That *excess* is the part of the reference windows' spread that their sampling leaves
unexplained. Every array has a line per group, and a column per window or a single one.
"""

from dataclasses import dataclass
from math import inf

import numpy as np
from scipy.special import expit, stdtrit

from polars_eval._arrays import Array
from polars_eval._statistics.basics import Range
from polars_eval._statistics.families import ROUNDING

LASTING = 4  # windows: a month of weeks
# A few wild rows raise their window's variance as much as its value, and must not hide so.
_MOST_WIDENING = 4
# What a variance that is known from the rows adds to the degrees of freedom. With more, a hidden
# excess gave too many false alerts in `tests.benchmarks.diagnosis`.
_KNOWN_DEGREES = 10
_MOST_CORRELATION = 0.8  # a short reference cannot tell more than that from a trend


@dataclass(frozen=True, eq=False)
class Series:
    """One quantity in each window. `trials` is how many equal rows it rests on, of the `n`."""

    value: Array
    variance: Array
    n: Array
    trials: Array
    bounds: Range | None


@dataclass(frozen=True, eq=False)
class _Scale:
    """The logit between two bounds, the log beside one, and else the value itself.

    An error rate doubles about as readily as it halves, so only there are its tails alike.
    """

    least: Array
    most: Array

    def of(self, value: Array) -> Array:
        low, high = np.log(value - self.least), np.log(self.most - value)
        return self._either(low - high, low, -high, value)

    def slope(self, value: Array) -> Array:
        low, high = 1 / (value - self.least), 1 / (self.most - value)
        return self._either(low + high, low, high, 1)

    def back(self, place: Array) -> Array:
        between = self.least + (self.most - self.least) * expit(place)
        return self._either(between, self.least + np.exp(place), self.most - np.exp(-place), place)

    def _either(self, both: Array, low: Array, high: Array, none: Array | float) -> Array:
        has_low, has_high = np.isfinite(self.least), np.isfinite(self.most)
        return np.where(has_low, np.where(has_high, both, low), np.where(has_high, high, none))


class Baseline:
    """What the reference windows say of a series.

    Attributes:
        count: How many of them have a value.
        centre: Their mean on the scale, weighted by precision.
    """

    def __init__(self, series: Series, is_reference: Array) -> None:
        self._series, (least, most) = series, series.bounds or (-inf, inf)
        value, is_known = series.value, is_reference & np.isfinite(series.value)
        self._is_logit, at_bound = most - least < inf, (value <= least) | (value >= most)
        has_no_log = (is_known & at_bound).any(axis=1, keepdims=True) & (not self._is_logit)
        self._scale = _Scale(np.where(has_no_log, -inf, least), np.where(has_no_log, inf, most))
        own = series.variance * self._scale.slope(value) ** 2
        if self._is_logit:  # a perfect window counts as half an error, whose log has variance 2
            half = (most - least) / (2 * series.trials + 2)
            value = np.where(at_bound, value.clip(least + half, most - half), value)
            own = np.where(at_bound, 2, own)
        self._place, self.count = self._scale.of(value), is_known.sum(axis=1, keepdims=True)
        self._fit(own, np.where(is_known, series.n, 0))

    def _fit(self, own: Array, size: Array) -> None:
        """DerSimonian and Kacker's two steps: weigh the windows by rows, and then by precision."""
        place, n, weight = self._place, self._series.n, size
        per_row = _mean(own * n, size * np.isfinite(own))
        is_measured = ~np.isnan(per_row)
        # Without any variance from the rows, all of the spread may be sampling just as well.
        spread = _mean((place - _mean(place, size)) ** 2 * n, size > 0)
        per_row = np.where(is_measured, per_row, spread * self.count / (self.count - 1))
        for _ in range(2):
            share = weight / weight.sum(axis=1, keepdims=True)
            self.centre = _mean(place, share)
            unexplained = _mean((place - self.centre) ** 2 - (1 - share) * per_row / n, share)
            self._excess = (unexplained / _mean(1 - share, share)).clip(0)
            variance = per_row / n + self._excess
            weight = np.where((variance > 0) & (size > 0), 1 / variance, size)
        typical, windows = _mean(per_row / n, share), 1 / _mean(share, share)
        # An excess too small for the reference windows to show could still swamp a larger window,
        # so none counts as more precise than they are.
        self._usual = usual = np.maximum(per_row / n, typical)
        most = np.where(usual > 0, _MOST_WIDENING * usual, inf)
        self._sampling = np.where(np.isfinite(own), own.clip(usual, most), usual)
        known = np.nan_to_num(typical / (typical + self._excess)) * is_measured
        self._degrees = np.where(self.count > 1, (windows - 1).clip(1), np.nan)
        self._degrees += _KNOWN_DEGREES * known
        self._of_centre = _mean(share * variance, share)
        scores = np.where(size > 0, (place - self.centre) * np.sqrt(share), 0)
        lagged = (scores[:, 1:] * scores[:, :-1]).sum(axis=1) / (scores**2).sum(axis=1)
        self._correlation = np.nan_to_num(lagged[:, None]).clip(0, _MOST_CORRELATION)

    @property
    def usual_value(self) -> Array:
        return self._scale.back(self.centre)

    @property
    def usual_error(self) -> Array:
        """The standard error of a reference window of each window's size."""
        return np.asarray(np.sqrt(self._usual) / self._scale.slope(self.usual_value))

    def limit(self, side: int, tail: float) -> Array:
        """What a healthy window passes with the chance `tail`: above if `side` is 1, else below."""
        found = self._scale.back(self.centre + side * self._margin(side, tail))
        found += side * ROUNDING * np.abs(found)
        return np.asarray(found.clip(*self._series.bounds or (-inf, inf)))

    def has_lasted(self, side: int, tail: float, is_judged: Array) -> Array:
        """Whether the mean of the last few windows is past its limit, and this one on that side."""
        variance, margin = self._sampling + self._excess, self._margin(side, tail)
        # One bad window is reported once, and must not take its healthy successors with it.
        gap = (side * (self._place - self.centre)).clip(-margin, margin)
        is_counted = is_judged & np.isfinite(gap) & (variance > 0)
        gaps, weights = (_trailing(np.where(is_counted, x, 0)) for x in (gap, 1 / variance))
        total, lags = weights.sum(axis=0), np.arange(LASTING)
        together = self._correlation[..., None] ** np.abs(lags - lags[:, None])
        errors = np.sqrt(weights) / total
        of_mean = np.einsum("agw,gab,bgw->gw", errors, together, errors)
        of_mean += self._of_centre * (1 + self._correlation) / (1 - self._correlation)
        is_past = (gaps * weights).sum(axis=0) / total > self._reach(tail) * np.sqrt(of_mean)
        is_worse = side * (self._series.value - self.usual_value) > 0
        return np.asarray(is_past & is_counted & is_worse & ((weights > 0).sum(axis=0) > 1))

    def _reach(self, tail: float) -> Array:
        return np.asarray(-stdtrit(self._degrees, tail))

    def _margin(self, side: int, tail: float) -> Array:
        reach = self._reach(tail)
        sampling = reach * np.sqrt(self._sampling)
        if self._is_logit:
            # A count of few errors is normal on the scale of its root, not of its log.
            behind, half = expit(side * self.centre), sampling / 2
            sampling = 2 * np.log((1 + half * (1 - behind)) / (1 - half * behind).clip(0))
        return np.asarray(np.hypot(sampling, reach * np.sqrt(self._excess + self._of_centre)))


def _mean(values: Array, weights: Array) -> Array:
    sums = np.where(weights > 0, values * weights, 0).sum(axis=1, keepdims=True)
    return np.asarray(sums / weights.sum(axis=1, keepdims=True))


def _trailing(values: Array) -> Array:
    """A layer for each window itself, and for each of those before it."""
    padded = np.pad(values, [(0, 0), (LASTING - 1, 0)])
    return np.stack([padded[:, first : first + values.shape[1]] for first in range(LASTING)])
