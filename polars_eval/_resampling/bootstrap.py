"""The bootstrap interval of metrics."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from scipy.special import stdtrit

from polars_eval._arrays import Array
from polars_eval._engine.reweighting import Evaluator
from polars_eval._kinds.metric import Metric
from polars_eval._resampling import percentiles
from polars_eval._resampling.evidence import evidence
from polars_eval._resampling.replicates import Statistic, in_chunks, progress_bar, replicate
from polars_eval._resampling.sample import JACKKNIFE_PARTS, Sample, Units, unread_by
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.statistics import statistics_for


def bootstrap_ends(
    evaluator: Evaluator,
    rows: pl.DataFrame,
    estimates: dict[Metric, Array],
    settings: Settings,
    tails: Array,
    accelerated: Sequence[Metric],
) -> list[Array]:
    """For each metric, the lower and the upper end by tail and estimate.

    They are percentiles, or BCa for the `accelerated` metrics. `rows` are as for `Sample`.
    """
    settings.require_enough_resamples()
    sample = _sample(evaluator, rows, list(estimates))
    statistics = statistics_for(evaluator, list(estimates), sample.rows)
    metrics = [metric for statistic in statistics for metric in statistic.metrics]
    # Each array has a line per group, with the entries of the statistics' vectors.
    n_classes = len(evaluator.classes)
    estimate = np.hstack([estimates[m].reshape(-1, n_classes) for m in metrics])
    size = evidence(evaluator, metrics, sample, sample.rows, settings.level)
    is_accelerated = np.repeat([metric in accelerated for metric in metrics], n_classes)
    groups = np.flatnonzero(~np.isnan(estimate + size).all(axis=1))
    per_group = settings.n_resamples + (JACKKNIFE_PARTS if accelerated else 0)
    placed = tails.clip(min(settings.tail, percentiles.FEWEST_BEYOND / settings.n_resamples))
    ends = np.full((len(tails), 2, *estimate.shape), np.nan)
    with progress_bar(len(groups) * per_group, settings) as bar, np.errstate(all="ignore"):
        for chunk in in_chunks(groups, per_group * estimate.shape[1]):
            values = resample(sample, statistics, chunk, settings, bar.update)
            found = np.array(
                [percentiles.percentile_bounds(values, size[chunk], t) for t in placed]
            )
            if accelerated:
                skew = _acceleration(sample, statistics, chunk, settings, bar.update)
                bca = [
                    percentiles.bca_bounds(values, size[chunk], tail, estimate[chunk], skew)
                    for tail in placed
                ]
                found = np.where(is_accelerated, bca, found)
            is_defined = percentiles.mostly_defined(values, settings.tail)
            ends[:, :, chunk] = np.where(is_defined, found, np.nan)
        further = stdtrit(size - 1, tails[:, None, None]) / stdtrit(size - 1, placed[:, None, None])
        ends = ends.swapaxes(0, 1)
        ends = np.where(further > 1, estimate + (ends - estimate) * further, ends)
    # A biased metric, such as ece, can have nearly all its resamples on one side of the estimate.
    ends = np.array([np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)])
    by_metric = dict(zip(metrics, np.split(ends, len(metrics), axis=-1), strict=True))
    return [by_metric[metric].reshape(2, len(tails), -1) for metric in estimates]


def bootstrap_moments(
    evaluator: Evaluator,
    rows: pl.DataFrame,
    metrics: Sequence[Metric],
    groups: Array,
    settings: Settings,
) -> list[Array]:
    """For each metric of all classes, the mean and the variance of these groups' resamples."""
    settings.require_enough_resamples()
    sample = _sample(evaluator, rows, metrics)
    statistics = statistics_for(evaluator, metrics, sample.rows)
    order = [metric for statistic in statistics for metric in statistic.metrics]
    moments = np.full((2, sample.n_groups, len(order)), np.nan)
    with progress_bar(len(groups) * settings.n_resamples, settings) as bar:
        for chunk in in_chunks(groups, settings.n_resamples * len(order)):
            values = np.ma.masked_invalid(resample(sample, statistics, chunk, settings, bar.update))
            moments[:, chunk] = values.mean(-1).filled(np.nan), values.var(-1).filled(np.nan)
    return [moments[..., order.index(metric)] for metric in metrics]


def resample(
    sample: Sample,
    statistics: Sequence[Statistic],
    groups: Array,
    settings: Settings,
    advance: Callable[[int], object],
    stream: int = 0,
) -> Array:
    """Bootstrap values, as from `replicate`. Samples drawn in different streams are independent."""
    scheme = partial(
        Units.bootstrap, n_resamples=settings.n_resamples, seed=[settings.seed, stream]
    )
    return replicate(sample, statistics, groups, scheme, advance)


def _sample(evaluator: Evaluator, rows: pl.DataFrame, metrics: Sequence[Metric]) -> Sample:
    unread = frozenset.intersection(*(unread_by(metric, evaluator.log) for metric in metrics))
    return Sample(rows, len(evaluator.reading.groups), unread)


def _acceleration(
    sample: Sample,
    statistics: Sequence[Statistic],
    groups: Array,
    settings: Settings,
    advance: Callable[[int], object],
) -> Array:
    scheme = partial(Units.jackknife, seed=[settings.seed, 1])
    values = replicate(sample, statistics, groups, scheme, advance)
    repeats = np.stack([sample.units(group).jackknife_repeats for group in groups])
    return percentiles.jackknife_acceleration(values, repeats[:, None, :])
