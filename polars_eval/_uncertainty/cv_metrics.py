"""Metrics summarised over the folds of a cross-validation."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._engine.measures import Measures, resolve_measures
from polars_eval._errors import check_fraction
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Unanswered
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import Column, IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import aggregate, join, ratio, run
from polars_eval._results import CV_METRICS
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._uncertainty.folds import (
    BACKTEST,
    check_test_train_ratio,
    corrected_error,
    fold_columns,
    serial_ratio,
    t_quantile,
    warn_of_hidden_repeats,
)
from polars_eval._verb import verb

_ROW = pl.col("row")
_ROW_IDS = Sums(
    {
        "first": Total("min", _ROW),
        "last": Total("max", _ROW),
        "ids": Total("sum", _ROW.is_not_null().cast(pl.Int64)),
    }
)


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
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Summarise each metric over the folds, with Nadeau and Bengio's interval for its mean.

    When every fold has one row, only metrics that are means over rows have a `mean`. In a log with
    `backtest_start` the folds are periods, and the interval allows for the likeness of neighbouring
    periods instead. Memory is as for `group_metrics`.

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
    serial = BACKTEST in schema and test_train_ratio is None
    ids = _row_ids(schema) if test_train_ratio is None and len(within) == 1 and not serial else {}
    log = resolve_log(schema, inputs, measures.needs(inputs), within=within, extra=ids)
    keys = log.keys.without_last(len(within))
    measures.columns(log)  # for its check on the metrics' names
    columns = keys.schema | measures.leading(log) | CV_METRICS.schema()
    wanted = measures.wanted(log) | Wanted(sums=dict.fromkeys(ids, _ROW_IDS))
    step = partial(_summarise, measures, level, test_train_ratio, serial)
    return keys.restore(read(frame, log, step, wanted, schema=columns))


def _row_ids(schema: pl.Schema) -> dict[str, Column]:
    if "row" not in schema or not schema["row"].is_integer():
        return {}
    ids = _ROW.cast(pl.Int64, strict=False).fill_null(0)  # a null would make the row missing
    return {"row": Column("row", "row", ids, pl.Int64())}


def _rows_recur(reading: Reading) -> bool:
    """Whether the folds hold more ids than their range has, though no fold does by itself.

    This takes no memory for the ids. Training rows are meant to recur.
    """
    if "row" not in reading.sums:
        return False
    *keys, fold = reading.keys
    ids = reading.sums["row"].drop_nulls(fold)
    if "split" in (names := reading.log.keys.names):
        ids = ids.filter(pl.col(reading.keys[names.index("split")]).cast(pl.String) != "train")
    first, last, count = pl.col("first").min(), pl.col("last").max(), pl.col("ids")
    room = last.cast(pl.Int128) - first + 1
    per_fold = ids.group_by(reading.keys).agg(first, last, count.sum())
    recur = aggregate(per_fold, keys, [((count.sum() > room) & (count.max() <= room)).alias("ids")])
    return bool(run(recur)["ids"].any())


def _summarise(
    measures: Measures, level: float, test_train_ratio: float | None, serial: bool, reading: Reading
) -> pl.DataFrame:
    if test_train_ratio is None and not serial:
        names = reading.groups[reading.keys[-1]]
        warn_of_hidden_repeats(reading.log.within, names, rows_recur=_rows_recur(reading))
    return measures.long(partial(_over_folds, level, test_train_ratio, serial), reading)


def _over_folds(
    level: float, test_train_ratio: float | None, serial: bool, measures: Measures, reading: Reading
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
            held_out=serial_ratio(value) if serial else held_out,
        )
        whole = pooled.lazy().select(
            *leading,
            "n",
            "n_missing",
            order=pl.int_range(pl.len()),
            metric=pl.lit(metric.name),
            pooled=named(metric.name),
        )
        # Without groups, Polars loses the dtype of a conditional aggregate.
        numbers = pl.col("mean", "std", "held_out").cast(pl.Float64)
        spread = spread.collect(engine="in-memory").with_columns(numbers).lazy()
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
