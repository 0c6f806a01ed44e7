"""The test of a segment, and its interval, on rows that the search did not see."""

from dataclasses import dataclass, replace
from math import inf, isfinite, nan

import numpy as np
import polars as pl
from scipy.special import stdtr

from polars_eval._arrays import Array
from polars_eval._statistics.basics import SHARE, Range, fewest_units
from polars_eval._statistics.design import Clusters, Spread
from polars_eval._statistics.families import bounded, leaning
from polars_eval._verbs.diagnose.segments.holdout import Subset
from polars_eval._verbs.diagnose.segments.subset_metrics import SubsetMetric


@dataclass(frozen=True, eq=False)
class Part:
    """A metric of some rows.

    Attributes:
        variance: As if the rows were independent.
        size: How many rows of equal weight it rests on. Two strata count as in a t-test.
        units: How many rows or clusters of equal weight its scarcest stratum has.
        by_cluster: The influence of each cluster.
    """

    value: float
    variance: float = nan
    size: float = 0
    units: float = 0
    by_cluster: Array | float = 0

    @classmethod
    def of(cls, metric: SubsetMetric, sample: Subset, n_clusters: int) -> "Part":
        if not np.bincount(metric.strata[sample.rows] + 1, None, metric.n_strata + 1)[1:].all():
            return cls(nan)
        value, slopes = metric.measure(sample)
        counted = np.flatnonzero(metric.strata[sample.rows] >= 0)
        sample, slopes = sample[counted], slopes[counted]
        stratum = metric.strata[sample.rows]
        design = replace(sample.design, is_positive=stratum > 0 if metric.n_strata > 1 else None)
        variance = design.spread(design.influence(slopes)).variance[0]
        sizes = design.rows_by(stratum, metric.n_strata)
        if sample.cluster is None:
            return cls(value, variance, 1 / (1 / sizes).sum(), sizes.min())
        clusters = Clusters(sample.cluster, np.zeros(n_clusters, np.uint8), pl.Series())
        design = replace(design, clusters=clusters)
        units = design.units_by(stratum, metric.n_strata).min()
        return cls(value, variance, 1 / (1 / sizes).sum(), units, design.influence(slopes))


@dataclass(frozen=True, eq=False)
class Contrast:
    """A segment against the other rows of a sample."""

    inside: Part
    outside: Part

    @classmethod
    def of(cls, metric: SubsetMetric, sample: Subset, is_inside: Array) -> "Contrast":
        count = 0 if sample.cluster is None else sample.cluster.max(initial=0) + 1
        sides = (sample[np.flatnonzero(side)] for side in (is_inside, ~is_inside))
        return cls(*(Part.of(metric, side, count) for side in sides))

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

    def interval(self, bounds: Range | None, level: float) -> tuple[float | None, ...]:
        """Of the segment's value."""
        a = self.inside
        if not a.units >= fewest_units(level) - 1e-9:
            return None, None
        value, units = np.array([a.value]), np.array([a.units])
        spread = Spread(np.array([max(a.variance, np.square(a.by_cluster).sum())]), units - 1)
        if bounds == SHARE:
            found = bounded(value, spread, units, units - 1)
        else:
            found = leaning(value, spread, 0, bounds)
        return found.within(bounds).table(level).select("lower", "upper").row(0)
