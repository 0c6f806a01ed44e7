"""The bootstrap interval of metrics."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl

from polars_eval._inference.options import Options
from polars_eval._inference.recompute import Question
from polars_eval._inference.resampling import percentiles
from polars_eval._inference.resampling.draws import Array
from polars_eval._inference.resampling.evidence import evidence
from polars_eval._inference.resampling.replicates import in_chunks, progress_bar, replicate
from polars_eval._inference.resampling.sample import JACKKNIFE_PARTS, Sample, Units
from polars_eval._inference.resampling.statistics import Statistic, statistics_for
from polars_eval._metrics.metric import Metric


def bootstrap_bounds(
    question: Question,
    rows: pl.DataFrame,
    estimates: dict[Metric, pl.Series],
    options: Options,
    *,
    accelerated: Sequence[Metric],
) -> dict[Metric, pl.DataFrame]:
    """`lower` and `upper` for each estimate that is not null.

    They are percentiles, or BCa for the `accelerated` metrics. `rows` are as for `Sample`.
    """
    options.require_enough_resamples()
    sample = Sample(rows, len(question.cells.groups))
    statistics = statistics_for(question, list(estimates), sample.rows)
    metrics = [metric for statistic in statistics for metric in statistic.metrics]
    shape = (sample.n_groups, question.n_labels, len(metrics))
    estimate = np.stack([estimates[m].to_numpy() for m in metrics], axis=-1).reshape(shape)
    size = evidence(question, metrics, sample, sample.rows, options.level)
    groups = np.flatnonzero(~np.isnan(estimate + size).all(axis=(1, 2)))
    per_group = options.n_resamples + (JACKKNIFE_PARTS if accelerated else 0)
    ends = np.full((2, *shape), np.nan)
    with progress_bar(len(groups) * per_group, options) as bar, np.errstate(all="ignore"):
        for chunk in in_chunks(groups, per_group * shape[1] * shape[2]):
            values = resample(sample, statistics, chunk, options, bar.update)
            found = np.array(percentiles.percentile_bounds(values, size[chunk], options.tail))
            if accelerated:
                skew = _acceleration(sample, statistics, chunk, options, bar.update)
                bca = percentiles.bca_bounds(
                    values, size[chunk], options.tail, estimate[chunk], skew
                )
                found = np.where([metric in accelerated for metric in metrics], bca, found)
            ends[:, chunk] = np.where(
                percentiles.mostly_defined(values, options.tail), found, np.nan
            )
    # A biased metric, such as ece, can have nearly all its resamples on one side of the estimate.
    lower, upper = np.minimum(ends[0], estimate), np.maximum(ends[1], estimate)
    return {
        metric: pl.DataFrame(
            {"lower": lower[..., index].ravel(), "upper": upper[..., index].ravel()}
        ).fill_nan(None)
        for index, metric in enumerate(metrics)
    }


def resample(
    sample: Sample,
    statistics: Sequence[Statistic],
    groups: Array,
    options: Options,
    advance: Callable[[int], object],
    stream: int = 0,
) -> Array:
    """Bootstrap values, as from `replicate`. Samples drawn in different streams are independent."""
    scheme = partial(Units.bootstrap, n_resamples=options.n_resamples, seed=[options.seed, stream])
    return replicate(sample, statistics, groups, scheme, advance)


def _acceleration(
    sample: Sample,
    statistics: Sequence[Statistic],
    groups: Array,
    options: Options,
    advance: Callable[[int], object],
) -> Array:
    scheme = partial(Units.jackknife, seed=[options.seed, 1])
    values = replicate(sample, statistics, groups, scheme, advance)
    repeats = np.stack([sample.units(group).jackknife_repeats for group in groups])
    return percentiles.jackknife_acceleration(values, repeats[:, None, None, :])
