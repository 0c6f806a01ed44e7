"""Estimates from resamples: percentiles, BCa, and the mean and variance of the draws."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
from scipy.special import ndtri

from polars_eval._arrays import Array
from polars_eval._inference.methods import Settings
from polars_eval._inference.resampling.replicates import (
    Statistic,
    in_chunks,
    progress_bar,
    replicate,
)
from polars_eval._inference.resampling.statistics import statistics_for
from polars_eval._inference.resampling.units import JACKKNIFE_PARTS, DistinctRows, Units
from polars_eval._inference.sample import Sample
from polars_eval._inference.sample_columns import unread_by
from polars_eval._metrics.metric import Metric, Scarcity
from polars_eval._statistics.basics import fewest_units
from polars_eval._statistics.estimate import Estimate, t_reach
from polars_eval._statistics.families import Quantiles

_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Draws:
    """What is kept of the resamples of each case.

    Attributes:
        undefined: The share of them that has no value.
        below: The share below the estimate, with ties counting half.
    """

    quantiles: Quantiles
    mean: Array
    variance: Array
    undefined: Array
    below: Array

    @classmethod
    def empty(cls, n_cases: int, n_resamples: int) -> "Draws":
        return cls(Quantiles.empty(n_cases, n_resamples), *np.full((4, n_cases), np.nan))

    def keep(self, cases: Array, values: Array, estimate: Array) -> None:
        """`values` has a line of resamples for each of the cases."""
        finite, tied = np.ma.masked_invalid(values), nearly_equal(values, estimate[cases, None])
        defined = (~np.isnan(values)).sum(axis=1)
        self.quantiles.table[cases] = Quantiles.of(values).table
        self.mean[cases] = finite.mean(axis=1).filled(np.nan)
        self.variance[cases] = finite.var(axis=1, ddof=1).filled(np.nan)
        self.undefined[cases] = 1 - defined / values.shape[1]
        self.below[cases] = (
            ((values < estimate[cases, None]) & ~tied).sum(axis=1) + tied.sum(axis=1) / 2
        ) / defined

    def estimate(
        self, value: Array, size: Array, settings: Settings, acceleration: Array | None = None
    ) -> Estimate:
        """Percentiles, or with an `acceleration` Efron's BCa. A `size` of NaN gives no limits.

        Resamples of n units spread less than fresh samples would. So the percentiles are
        Hesterberg's expanded ones, which reach as far as a t interval does.
        """
        table = self.quantiles.table
        # Where the undefined resamples could fill a tail, the class is too rare.
        is_usable = (self.undefined <= settings.tail) & ~nearly_equal(table[:, 0], table[:, -1])
        size = np.where(is_usable, size, np.nan)

        def rule(z: Array, at: Array) -> Array:
            scores = np.c_[[-1, 1]] * t_reach(z, size[at] - 1) * np.sqrt(size / (size - 1))[at]
            if acceleration is not None:
                bias = ndtri(self.below[at])
                stretch = np.maximum(1 - acceleration[at] * (bias + scores), _ROUNDING)
                scores = (bias + (bias + scores) / stretch).clip(
                    -np.abs(scores).clip(self.quantiles.last),
                    np.abs(scores).clip(self.quantiles.last),
                )
            return self.quantiles.at(scores, at)

        method = "bootstrap" if acceleration is None else "bca"
        return Estimate(value, self.variance + 0 * size, rule, method, size)


def nearly_equal(a: Array, b: Array) -> Array:
    return np.isclose(a, b, rtol=_ROUNDING, atol=0)


def bootstrap(
    sample: Sample,
    values: Mapping[Metric, Array],
    settings: Settings,
    accelerated: Collection[Metric],
) -> dict[Metric, Estimate]:
    """For the cases that have a value. It is BCa for the `accelerated` metrics."""
    sizes = {metric: evidence(metric, sample, settings.level) for metric in values}
    wanted = {metric: value + 0 * sizes[metric] for metric, value in values.items()}
    draws, skews = resampled(sample, wanted, settings, jackknife=bool(accelerated))
    return {
        metric: draws[metric].estimate(
            value, sizes[metric], settings, skews[metric] if metric in accelerated else None
        )
        for metric, value in values.items()
    }


def resampled(
    sample: Sample, values: Mapping[Metric, Array], settings: Settings, *, jackknife: bool = False
) -> tuple[dict[Metric, Draws], dict[Metric, Array]]:
    """Each metric's draws for the groups where any has a value, and its acceleration."""
    settings.require_enough_resamples()
    evaluator, n_classes = sample.evaluator, len(sample.evaluator.classes)
    unread = frozenset.intersection(*(unread_by(metric, evaluator.log) for metric in values))
    rows = DistinctRows(sample.rows, sample.n_groups, unread)
    statistics = statistics_for(evaluator, list(values), rows.rows)
    metrics = [metric for statistic in statistics for metric in statistic.metrics]
    is_wanted = ~np.isnan([values[metric].reshape(-1, n_classes) for metric in metrics])
    groups = np.flatnonzero(is_wanted.any(axis=(0, 2)))
    draws = {m: Draws.empty(len(value), settings.n_resamples) for m, value in values.items()}
    skews = {metric: np.zeros(len(value)) for metric, value in values.items()}
    per_group = settings.n_resamples + JACKKNIFE_PARTS * jackknife
    with progress_bar(len(groups) * per_group, settings) as bar:
        for chunk in in_chunks(groups, per_group * len(metrics) * n_classes):
            cases = (chunk[:, None] * n_classes + np.arange(n_classes)).ravel()
            found = resample(rows, statistics, chunk, settings, bar.update)
            for metric, own in zip(metrics, np.split(found, len(metrics), axis=1), strict=True):
                draws[metric].keep(cases, own.reshape(len(cases), -1), values[metric])
            if jackknife:
                found = _acceleration(rows, statistics, chunk, settings, bar.update)
                for metric, own in zip(metrics, np.split(found, len(metrics), axis=1), strict=True):
                    skews[metric][cases] = own.ravel()
    return draws, skews


def resample(
    rows: DistinctRows,
    statistics: Sequence[Statistic],
    groups: Array,
    settings: Settings,
    advance: Callable[[int], object],
) -> Array:
    """Bootstrap values, as from `replicate`."""
    scheme = partial(Units.bootstrap, n_resamples=settings.n_resamples, seed=[settings.seed, 0])
    return replicate(rows, statistics, groups, scheme, advance)


def evidence(metric: Metric, sample: Sample, level: float) -> Array:
    """The effective number of units that each case rests on. NaN where they are too few."""
    design, evaluator = sample.design, sample.evaluator

    def fewest(sets: Sequence[pl.Expr]) -> Array:
        members = (sample.rows.select(among).to_series().to_numpy() for among in sets)
        return np.asarray(
            np.min([design.size, *(design.units_by(own, 2)[:, 1] for own in members)], axis=0)
        )

    sizes = []
    for position in evaluator.classes:
        size = scarcest = design.size
        if position is not None:
            actual, flagged = evaluator.sides(position)
            size, scarcest = (
                fewest(metric.rests_on(actual, flagged)),
                fewest(metric.compares(actual)),
            )
        if scarcity := metric.scarcity(evaluator.how.average):
            scarcest = np.minimum(scarcest, scarce_rows(scarcity, sample.class_sizes())[1])
        sizes.append(
            np.where(np.minimum(size, scarcest).round() >= fewest_units(level), size, np.nan)
        )
    return np.stack(sizes, axis=1).ravel()


def scarce_rows(scarcity: Scarcity, sizes: Array) -> tuple[Array, Array]:
    """From each class's size: the trials that a metric of them all rests on, and their degrees."""
    if scarcity == "outside_the_largest_class":
        outside = sizes.sum(axis=1) - sizes.max(axis=1)
        return outside, outside
    inverse = np.where(sizes > 0, 1 / sizes, 0)
    trials = (inverse > 0).sum(axis=1) ** 2 / inverse.sum(axis=1)
    return trials, inverse.sum(axis=1) ** 2 / (inverse**3).sum(axis=1)  # Welch's rule


def _acceleration(
    rows: DistinctRows,
    statistics: Sequence[Statistic],
    groups: Array,
    settings: Settings,
    advance: Callable[[int], object],
) -> Array:
    """A sixth of the skewness of the units' influence. It is 0 where that cannot be told."""
    scheme = partial(Units.jackknife, seed=[settings.seed, 1])
    values = replicate(rows, statistics, groups, scheme, advance)
    repeats = np.stack([rows.units(group).jackknife_repeats for group in groups])[:, None, :]
    repeats = np.where(np.isfinite(values), repeats, 0)
    values = np.where(repeats > 0, values, 0)
    mean = (repeats * values).sum(axis=-1, keepdims=True) / repeats.sum(axis=-1, keepdims=True)
    influence = np.where(nearly_equal(mean, values), 0, mean - values)
    second, third = ((repeats * influence**power).sum(axis=-1) for power in (2, 3))
    return np.asarray(np.nan_to_num(third / second**1.5 / 6))
