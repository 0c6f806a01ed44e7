"""The test of a segment, and its interval, on rows that the search did not see."""

from dataclasses import dataclass
from math import inf, isfinite, nan, sqrt

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from polars_eval._arrays import Array
from polars_eval._diagnosis.segments.gauges import Gauge
from polars_eval._diagnosis.segments.halves import Sample
from polars_eval._kinds.metric import SHARE, Range
from polars_eval._resampling.units import fewest_units
from polars_eval._statistics import normal_quantile, wilson


@dataclass(frozen=True, eq=False)
class Estimate:
    """A metric of some rows.

    Attributes:
        variance: As if the rows were independent.
        size: How many rows of equal weight it rests on. Two strata count as in a t-test.
        units: How many rows or clusters of equal weight its scarcest stratum has.
        by_cluster: How much leaving each cluster out would change it.
    """

    value: float
    variance: float = nan
    size: float = 0
    units: float = 0
    by_cluster: Array | float = 0

    @classmethod
    def of(cls, gauge: Gauge, sample: Sample, n_clusters: int) -> "Estimate":
        stratum, lines = gauge.strata[sample.rows] + 1, gauge.n_strata + 1
        totals = np.bincount(stratum, sample.weight, lines)
        if not totals[1:].all():
            return cls(nan)
        value, slopes = gauge.measure(sample)
        squared = sample.squared
        sizes = (totals**2 / np.bincount(stratum, squared, lines))[1:]
        variance, size = np.einsum("i,i,i", squared, slopes, slopes), 1 / (1 / sizes).sum()
        if sample.cluster is None:
            return cls(value, variance, size, sizes.min())
        slots = stratum.astype(np.intp) * n_clusters + sample.cluster
        shares, pulls = (
            np.bincount(slots, values, lines * n_clusters).reshape(lines, -1)[1:]
            for values in (sample.weight / totals[stratum], sample.weight * slopes)
        )
        units = 1 / np.square(shares).sum(axis=1).max()
        return cls(value, variance, size, units, (pulls / (1 - shares)).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Contrast:
    """A segment against the other rows of a sample."""

    inside: Estimate
    outside: Estimate

    @classmethod
    def of(cls, gauge: Gauge, sample: Sample, is_inside: Array) -> "Contrast":
        count = 0 if sample.cluster is None else sample.cluster.max(initial=0) + 1
        sides = (sample[np.flatnonzero(side)] for side in (is_inside, ~is_inside))
        return cls(*(Estimate.of(gauge, side, count) for side in sides))

    def p_value(self, worse: int, level: float, *, also_against_zero: bool) -> float:
        """One-sided. It is 1 where there are too few rows or clusters to tell."""
        a, b = self.inside, self.outside
        units = min(a.units, b.units)
        if not units >= fewest_units(level) - 1e-9 or not isfinite(a.value - b.value):
            return 1
        # The larger variance stands for both: a skewed loss fools either one on its own.
        spread = max(a.variance * a.size, b.variance * b.size)
        tests = [(b.value, 1 / a.size + 1 / b.size, a.by_cluster - b.by_cluster)]
        tests += [(0, 1 / a.size, a.by_cluster)] * also_against_zero
        t = inf
        for against, scale, by_cluster in tests:
            gap = worse * (a.value - against)
            if gap <= 1e-12 * abs(a.value):  # no worse, but for rounding
                return 1
            t = np.minimum(t, gap / np.sqrt(max(spread * scale, np.square(by_cluster).sum())))
        return float(np.nan_to_num(stdtr(units - 1, -t), nan=1))

    def interval(self, limits: Range | None, level: float) -> tuple[float | None, float | None]:
        """Of the segment's value: Wilson's for a share, and on the log scale for a loss."""
        a, (least, most) = self.inside, limits or (-inf, inf)
        if not a.units >= fewest_units(level) - 1e-9:
            return None, None
        variance = max(a.variance, float(np.square(a.by_cluster).sum()))
        t = float(stdtrit(a.units - 1, (1 + level) / 2))
        if limits == SHARE:
            size = a.value * (1 - a.value) / variance if 0 < a.value < 1 and variance else a.units
            size *= (normal_quantile(level) / t) ** 2
            lower, upper = wilson(pl.lit(a.value), pl.lit(size), level)
            return pl.select(lower=lower, upper=upper).row(0)
        reach = t * sqrt(variance)
        if reach <= 1e-12 * abs(a.value):
            return None, None
        if least == 0 < a.value:
            factor = float(np.exp(reach / a.value))
            return a.value / factor, min(most, a.value * factor)
        return max(least, a.value - reach), min(most, a.value + reach)
