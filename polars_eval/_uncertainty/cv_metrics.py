"""Metrics summarised over the folds of a cross-validation."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._engine.measures import Measures, resolve_measures
from polars_eval._errors import check_fraction
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import join, ratio
from polars_eval._results import CV_METRICS
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.folds import (
    check_test_train_ratio,
    corrected_error,
    fold_columns,
    t_quantile,
)
from polars_eval._verb import verb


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
    labels: IntoClasses = None,
    level: float = 0.95,
    test_train_ratio: float | None = None,
    skip_undefined: bool = False,
    threshold: IntoThreshold = None,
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
    inputs = Inputs.among(locals())
    measures = resolve_measures(schema, inputs, metrics, average, skip_undefined)
    within = fold_columns(schema, fold=fold, repeat=repeat)
    log = resolve_log(schema, inputs, measures.needs(inputs), within=within)
    keys = log.keys.without_last(len(within))
    measures.columns(log)  # for its check on the metrics' names
    columns = keys.schema | measures.leading(log) | CV_METRICS.schema()
    step = partial(measures.long, partial(_summarise, level, test_train_ratio))
    return keys.restore(read(frame, log, step, measures.wanted(log), schema=columns))


def _summarise(
    level: float, test_train_ratio: float | None, measures: Measures, reading: Reading
) -> pl.DataFrame:
    within = [column.argument for column in reading.log.within]
    keys, ids = (
        reading.keys[: -len(within)],
        dict(zip(within, reading.keys[-len(within) :], strict=True)),
    )
    per_fold, pooled = measures.table(reading), measures.table(reading.regrouped(keys))
    leading = [*keys, *measures.leading(reading.log)]
    repeats = pl.col(ids["repeat"]).n_unique() if "repeat" in ids else pl.lit(1)
    from_folds = ratio(1, pl.len() / repeats - 1) if "fold" in ids else pl.lit(None, pl.Float64)
    held_out = from_folds if test_train_ratio is None else pl.lit(float(test_train_ratio))
    folds = per_fold.lazy().drop_nulls(list(ids.values())).group_by(leading)

    parts = []
    for metric in measures.metrics:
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
    return table.with_columns(lower=mean - margin, upper=mean + margin).select(
        *leading, *CV_METRICS.columns
    )
