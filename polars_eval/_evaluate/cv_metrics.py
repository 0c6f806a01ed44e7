"""Metrics summarised over the folds of a cross-validation."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from polars_eval._errors import check_fraction
from polars_eval._evaluate.folds import (
    check_test_train_ratio,
    corrected_error,
    fold_columns,
    t_quantile,
)
from polars_eval._evaluate.metric_table import metric_table, needs_of
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.averaging import resolve_averages
from polars_eval._metrics.metric import Average, Metric
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._plans import deferred, join, ratio
from polars_eval._verb import verb

_SUMMARY = {
    "metric": pl.String(),
    **dict.fromkeys(("mean", "std", "lower", "upper", "pooled"), pl.Float64()),
    **dict.fromkeys(("n_folds", "n_undefined", "n", "n_missing"), pl.Int64()),
}


@verb
def cv_metrics(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    fold: IntoColumn | None = "fold",
    repeat: IntoColumn | None = "repeat",
    metrics: IntoMetrics = None,
    average: Average | Sequence[Average] = "auto",
    level: float = 0.95,
    test_train_ratio: float | None = None,
    skip_undefined: bool = False,
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Summarise each metric over the folds, with Nadeau and Bengio's interval for its mean.

    When every fold has one row, only metrics that are means over rows have a `mean`. Memory is as
    for `group_metrics`.

    Args:
        fold: The fold that held each row out. Rows with a null fold count as missing.
        repeat: The repetition, where there are several. Without folds, each is one holdout.
        test_train_ratio: Held-out rows per training row. Default: 1 / (k - 1) for k folds. Repeated
            holdout has no interval without it.

    Returns:
        A row per group, average and metric: the keys, `average`, `label` (only with "none"),
        `metric`; `mean`, `std`, `lower` and `upper` over the `n_folds` folds where the metric is
        defined; `pooled`, its value on all rows at once; `n_undefined`, `n` and `n_missing`.
    """
    check_fraction("level", level, example=0.95)
    check_test_train_ratio(test_train_ratio)
    schema = frame.collect_schema()
    inputs = Inputs(
        truth=truth,
        pred=pred,
        score=score,
        by=by,
        threshold=threshold,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
        low_memory=low_memory,
    )
    chosen = resolve_metrics(metrics, has_score=inputs.has_score(schema))
    averages = resolve_averages(average)
    within = fold_columns(schema, fold=fold, repeat=repeat)
    log = resolve_log(frame, inputs, needs_of(chosen, averages), within=within)
    keys = log.keys.without_last(len(within))

    per_fold = metric_table(log, chosen, averages, skip_undefined=skip_undefined)
    pooled = metric_table(replace(log, keys=keys), chosen, averages, skip_undefined=skip_undefined)
    leading = {
        name: dtype
        for name, dtype in pooled.collect_schema().items()
        if name in (*keys.ids, "average", "label")
    }
    ids = dict(
        zip((column.argument for column in within), log.keys.ids[len(keys.ids) :], strict=True)
    )
    summary = partial(_summarise, list(leading), ids, chosen, level, test_train_ratio)
    return keys.restore(deferred(summary, per_fold, pooled, schema=leading | _SUMMARY))


def _summarise(
    leading: Sequence[str],
    ids: dict[str, str],
    metrics: Sequence[Metric],
    level: float,
    test_train_ratio: float | None,
    per_fold: pl.DataFrame,
    pooled: pl.DataFrame,
) -> pl.DataFrame:
    repeats = pl.col(ids["repeat"]).n_unique() if "repeat" in ids else pl.lit(1)
    from_folds = ratio(1, pl.len() / repeats - 1) if "fold" in ids else pl.lit(None, pl.Float64)
    held_out = from_folds if test_train_ratio is None else pl.lit(float(test_train_ratio))
    folds = per_fold.lazy().drop_nulls(list(ids.values())).group_by(leading)

    parts = []
    for metric in metrics:
        # Averaging over classes makes even a mean over rows depend on which rows share a fold.
        unaveraged = pl.col("average").first().is_in(["binary", "none"]) | metric.overall
        value = pl.when((pl.col("n").max() > 1) | (unaveraged & metric.is_row_mean)).then(
            named(metric.name)
        )
        spread = folds.agg(
            mean=value.mean(),
            std=value.std(),
            n_folds=value.count(),
            n_undefined=value.null_count(),
            held_out=held_out,
        )
        whole = pooled.lazy().select(
            *leading,
            "n",
            "n_missing",
            order=pl.int_range(pl.len()),
            metric=pl.lit(metric.name),
            pooled=named(metric.name),
        )
        parts.append(join(whole, spread, leading))
    table = (
        pl.concat(parts)
        .sort("order", maintain_order=True)
        .with_columns(
            pl.col("n_folds", "n_undefined").fill_null(0).cast(pl.Int64),
            pl.col("mean", "std").fill_nan(None),
        )
        .collect(engine="in-memory")
    )

    mean, std = pl.col("mean"), pl.col("std")
    error = corrected_error(std, pl.col("n_folds"), pl.col("held_out"))
    # Folds that agree up to rounding say nothing about how far the mean could be off.
    margin = pl.when(std > 1e-12 * mean.abs()).then(error * t_quantile(level, table["n_folds"] - 1))
    return table.with_columns(lower=mean - margin, upper=mean + margin).select(*leading, *_SUMMARY)
