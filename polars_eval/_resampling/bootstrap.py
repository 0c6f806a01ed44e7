"""The bootstrap interval of metrics."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_eval._engine.reweighting import Evaluator
from polars_eval._kinds.metric import Metric
from polars_eval._resampling import percentiles
from polars_eval._resampling.draws import Array
from polars_eval._resampling.evidence import evidence
from polars_eval._resampling.replicates import Statistic, in_chunks, progress_bar, replicate
from polars_eval._resampling.sample import JACKKNIFE_PARTS, Sample, Units
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.statistics import statistics_for


def bootstrap_bounds(
    evaluator: Evaluator,
    rows: pl.DataFrame,
    estimates: dict[Metric, pl.Series],
    settings: Settings,
    *,
    accelerated: Sequence[Metric],
) -> dict[Metric, pl.DataFrame]:
    """`lower` and `upper` for each estimate that is not null.

    They are percentiles, or BCa for the `accelerated` metrics. `rows` are as for `Sample`.
    """
    settings.require_enough_resamples()
    sample = Sample(rows, len(evaluator.reading.groups))
    statistics = statistics_for(evaluator, list(estimates), sample.rows)
    metrics = [metric for statistic in statistics for metric in statistic.metrics]
    # Each array has a line per group, with the entries of the statistics' vectors.
    n_classes = len(evaluator.classes)
    estimate = np.hstack([estimates[m].to_numpy().reshape(-1, n_classes) for m in metrics])
    size = evidence(evaluator, metrics, sample, sample.rows, settings.level)
    is_accelerated = np.repeat([metric in accelerated for metric in metrics], n_classes)
    groups = np.flatnonzero(~np.isnan(estimate + size).all(axis=1))
    per_group = settings.n_resamples + (JACKKNIFE_PARTS if accelerated else 0)
    ends = np.full((2, *estimate.shape), np.nan)
    with progress_bar(len(groups) * per_group, settings) as bar, np.errstate(all="ignore"):
        for chunk in in_chunks(groups, per_group * estimate.shape[1]):
            values = resample(sample, statistics, chunk, settings, bar.update)
            found = np.array(percentiles.percentile_bounds(values, size[chunk], settings.tail))
            if accelerated:
                skew = _acceleration(sample, statistics, chunk, settings, bar.update)
                bca = percentiles.bca_bounds(
                    values, size[chunk], settings.tail, estimate[chunk], skew
                )
                found = np.where(is_accelerated, bca, found)
            ends[:, chunk] = np.where(
                percentiles.mostly_defined(values, settings.tail), found, np.nan
            )
    # A biased metric, such as ece, can have nearly all its resamples on one side of the estimate.
    lower, upper = np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
    by_metric = zip(metrics, *(np.hsplit(end, len(metrics)) for end in (lower, upper)), strict=True)
    return {
        metric: pl.DataFrame({"lower": low.ravel(), "upper": high.ravel()}).fill_nan(None)
        for metric, low, high in by_metric
    }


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
