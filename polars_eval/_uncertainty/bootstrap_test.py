"""The bootstrap test of the difference between two models."""

import numpy as np
import polars as pl

from polars_eval._resampling import percentiles
from polars_eval._resampling.bootstrap import resample
from polars_eval._resampling.draws import Array
from polars_eval._resampling.evidence import evidence
from polars_eval._resampling.replicates import in_chunks, progress_bar
from polars_eval._resampling.sample import Sample
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.statistics import MetricStatistic, statistics_for
from polars_eval._uncertainty.significance import VERDICT
from polars_eval._uncertainty.two_models import TwoModels


def bootstrap_test(pair: TwoModels, wanted: pl.Series, settings: Settings) -> pl.DataFrame:
    """The columns of `VERDICT` for the `wanted` groups. Paired models share their resamples."""
    settings.require_enough_resamples()
    samples: list[tuple[Sample, list[MetricStatistic]]] = []
    size = np.full(pair.n_groups, np.inf)
    for models in [pair.models] if pair.paired else [[model] for model in pair.models]:
        sample = Sample(pair.rows_of(models), pair.n_groups)
        views = [pair.view(sample.rows, model) for model in models]
        statistics = [s for v in views for s in statistics_for(pair.evaluator, [pair.metric], v)]
        samples.append((sample, statistics))
        for view in views:
            units = evidence(pair.evaluator, [pair.metric], sample, view, settings.level)
            size = np.minimum(size, units.ravel())

    diff = pair.estimates["diff"].to_numpy()
    groups = np.flatnonzero(wanted.to_numpy() & ~np.isnan(diff + size))
    verdict = np.full((len(VERDICT), pair.n_groups), np.nan)
    is_flat = np.zeros((2, pair.n_groups), bool)
    total = len(groups) * len(samples) * settings.n_resamples
    with progress_bar(total, settings) as bar, np.errstate(all="ignore"):
        for chunk in in_chunks(groups, 2 * settings.n_resamples):
            values = [
                resample(sample, statistics, chunk, settings, bar.update, stream)
                for stream, (sample, statistics) in enumerate(samples)
            ]
            a, b = np.concatenate(values, axis=1).swapaxes(0, 1)
            diffs = np.where(percentiles.nearly_equal(a, b) & np.isfinite(a), 0, a - b)
            verdict[:, chunk] = _judge(diffs, diff[chunk], size[chunk], settings.tail)
            is_flat[:, chunk] = percentiles.nearly_equal(
                np.fmin.reduce([a, b], axis=-1), np.fmax.reduce([a, b], axis=-1)
            )
    if not pair.paired:
        is_blind = pair.smaller_is_flat(*map(pl.Series, is_flat)).to_numpy()
        verdict[:, is_blind & (diff != 0)] = np.nan
    return pl.DataFrame(dict(zip(VERDICT, verdict, strict=True))).fill_nan(None)


def _judge(diffs: Array, diff: Array, size: Array, tail: float) -> Array:
    lower, upper = percentiles.percentile_bounds(diffs, size, tail)
    has_width = ~np.isnan(lower)
    error = np.ma.masked_where(np.isnan(diffs), diffs).std(axis=-1, ddof=1).filled(np.nan)
    verdict = [
        np.minimum(lower, diff),
        np.maximum(upper, diff),
        np.where(has_width, diff / error, np.nan),
        # Resamples that all show the same lead say nothing about how far it could be off.
        np.where(has_width | (diff == 0), percentiles.p_value_of_zero(diffs, size), np.nan),
    ]
    return np.where(percentiles.mostly_defined(diffs, tail), verdict, np.nan)
