"""The bootstrap test of the difference between two models."""

import numpy as np
import polars as pl
from scipy.special import stdtr

from polars_eval._arrays import Array
from polars_eval._kinds.metric import Metric
from polars_eval._resampling import percentiles
from polars_eval._resampling.bootstrap import resample
from polars_eval._resampling.evidence import evidence
from polars_eval._resampling.replicates import in_chunks, progress_bar
from polars_eval._resampling.sample import Sample, unread_by
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.statistics import MetricStatistic, statistics_for
from polars_eval._uncertainty.matching import own_name
from polars_eval._uncertainty.panel import Panel
from polars_eval._uncertainty.significance import VERDICT


def bootstrap_test(
    panel: Panel, metric: Metric, wanted: pl.Series, settings: Settings, *, beyond_draws: bool
) -> pl.DataFrame:
    """The columns of `VERDICT` for the `wanted` rows. Paired models share their resamples.

    With `beyond_draws`, a lead that no resample undoes gets the p-value of a t test, if lower.
    """
    settings.require_enough_resamples()
    samples: list[tuple[Sample, list[MetricStatistic]]] = []
    size, unread = np.full(panel.n_groups, np.inf), unread_by(metric, panel.evaluator.log)
    unread |= {own_name(model, name) for model in panel.models for name in unread}
    for models in [panel.models] if panel.paired else [[model] for model in panel.models]:
        sample = Sample(panel.rows_of(models), panel.n_groups, unread)
        views = [panel.view(sample.rows, model) for model in models]
        statistics = [s for v in views for s in statistics_for(panel.evaluator, [metric], v)]
        samples.append((sample, statistics))
        for view in views:
            units = evidence(panel.evaluator, [metric], sample, view, settings.level)
            size = np.minimum(size, units.ravel())

    diff = panel.estimates(metric)["diff"].to_numpy().reshape(len(panel.pairs), -1)
    is_wanted = wanted.to_numpy().reshape(diff.shape) & ~np.isnan(diff + size)
    groups = np.flatnonzero(is_wanted.any(axis=0))
    verdict = np.full((len(VERDICT), *diff.shape), np.nan)
    is_flat = np.zeros((len(panel.models), panel.n_groups), bool)
    total = len(groups) * len(samples) * settings.n_resamples
    with progress_bar(total, settings) as bar, np.errstate(all="ignore"):
        for chunk in in_chunks(groups, len(panel.models) * settings.n_resamples):
            found = [
                resample(sample, statistics, chunk, settings, bar.update, stream)
                for stream, (sample, statistics) in enumerate(samples)
            ]
            values = np.concatenate(found, axis=1).swapaxes(0, 1)
            for index, pair in enumerate(panel.pairs):
                a, b = (values[panel.models.index(model)] for model in pair)
                diffs = np.where(percentiles.nearly_equal(a, b) & np.isfinite(a), 0, a - b)
                own = _judge(diffs, diff[index, chunk], size[chunk], settings.tail)
                if beyond_draws:
                    is_clear = ~(diffs <= 0).any(axis=-1) | ~(diffs >= 0).any(axis=-1)
                    further = 2 * stdtr(size[chunk] - 1, -np.abs(own[2]))
                    own[3] = np.where(is_clear & (further < own[3]), further, own[3])
                verdict[:, index, chunk] = own
            is_flat[:, chunk] = percentiles.nearly_equal(
                np.fmin.reduce(values, axis=-1), np.fmax.reduce(values, axis=-1)
            )
    if not panel.paired:
        is_blind = panel.smaller_is_flat(*map(pl.Series, is_flat)).to_numpy()
        verdict[:, is_blind & (diff != 0)] = np.nan
    verdict[:, ~is_wanted] = np.nan
    columns = verdict.reshape(len(VERDICT), -1)
    return pl.DataFrame(dict(zip(VERDICT, columns, strict=True))).fill_nan(None)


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
