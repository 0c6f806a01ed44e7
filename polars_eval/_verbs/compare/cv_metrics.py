"""Metrics summarised over the folds of a cross-validation."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._errors import check_fraction
from polars_eval._inputs.arguments import (
    TRUTH,
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn, named, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures, resolve_measures
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import join, ratio, run
from polars_eval._results import CV_METRICS
from polars_eval._statistics.basics import quietly
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._verb import verb
from polars_eval._verbs.compare.folds import (
    BACKTEST,
    check_test_train_ratio,
    deviations,
    fold_columns,
    mean_over_folds,
    refuse_hidden_repeats,
)

_ROW = pl.col("row")
_LOWEST_ID = Sums({"lowest": Total("min", pl.when(_ROW.is_not_null()).then(_ROW.hash()))})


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
    `backtest_start` the folds are periods, which weigh by their rows, and the interval allows for
    the likeness of neighbouring periods instead. If the model answered nothing in a fold that has
    truths, there is no `mean`. Memory is as for `group_metrics`.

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
    may_recur = "row" in schema and test_train_ratio is None and len(within) == 1 and not serial
    ids = {"row": resolve_column(schema, "row", "row")} if may_recur else {}
    labelled = Needs(parts=frozenset(metric.reads & TRUTH for metric in measures.metrics))
    needs = measures.needs(inputs) | labelled
    log = resolve_log(schema, inputs, needs, within=within, extra=ids, roles={"row": None})
    keys = log.keys.without_last(len(within))
    measures.columns(log)  # for its check on the metrics' names
    columns = keys.schema | measures.leading(log) | CV_METRICS.schema()
    wanted = measures.wanted(log) | Wanted(sums=dict.fromkeys(ids, _LOWEST_ID))
    step = partial(_summarise, measures, level, test_train_ratio, serial)
    return keys.restore(read(frame, log, step, wanted, schema=columns))


def _rows_recur(reading: Reading) -> bool:
    """The row with the lowest hash has it in every fold that holds it out. Training rows recur."""
    if "row" not in reading.sums:
        return False
    *keys, fold = reading.keys
    ids = reading.sums["row"].drop_nulls([fold, "lowest"])
    if split := reading.log.keys.id_of("split"):
        ids = ids.filter(pl.col(split).cast(pl.String) != "train")
    per_fold = run(ids.group_by(reading.keys).agg(pl.col("lowest").min()))
    return per_fold.select(*keys, "lowest").is_duplicated().any()


@quietly
def _summarise(
    measures: Measures, level: float, test_train_ratio: float | None, serial: bool, reading: Reading
) -> pl.DataFrame:
    from polars_eval._statistics.families import ROUNDING, normal
    from polars_eval._statistics.folds import over_folds

    if test_train_ratio is None and not serial:
        names = reading.groups[reading.keys[-1]]
        refuse_hidden_repeats(reading.log.within, names, rows_recur=_rows_recur(reading))
    parts = [
        _over_folds(test_train_ratio, serial, own, part, reading.part(own.metrics[0].reads & TRUTH))
        for own, part in measures.parts(reading)
    ]
    by_name = pl.col("metric").cast(pl.Enum([metric.name for metric in measures.metrics]))
    table = pl.concat(parts).sort("order", by_name)
    spread = over_folds(table["deviations"], None if serial else table["held_out"])
    limits = normal(table["mean"].to_numpy(), spread.variance, spread.degrees, "t").table(level)
    # Folds that agree up to rounding say nothing about how far the mean could be off.
    is_spread = table["std"] > ROUNDING * table["mean"].abs()
    limits = limits.select(pl.when(is_spread).then(pl.col("lower", "upper")))
    keys = reading.keys[: -len(reading.log.within)]
    return table.hstack(limits).select(*keys, *measures.leading(reading.log), *CV_METRICS.columns)


def _over_folds(
    test_train_ratio: float | None,
    serial: bool,
    measures: Measures,
    reading: Reading,
    labelled: Reading,
) -> pl.DataFrame:
    """For the metrics that count the rows of this reading. `labelled` has all with a truth."""
    within = [column.argument for column in reading.log.within]
    keys = reading.keys[: -len(within)]
    ids = dict(zip(within, reading.keys[len(keys) :], strict=True))
    sizes = labelled.groups.lazy().select(*reading.keys, labelled="n")
    per_fold = join(measures.table(reading).lazy(), sizes, reading.keys)
    pooled = measures.table(reading.regrouped(keys)).lazy()
    leading, n = [*keys, *measures.leading(reading.log)], pl.col("n")
    repeats = pl.col(ids["repeat"]).n_unique() if "repeat" in ids else pl.lit(1)
    from_folds = ratio(1, pl.len() / repeats - 1) if "fold" in ids else pl.lit(None, pl.Float64)
    folds = per_fold.drop_nulls(list(ids.values())).group_by(leading)
    # The folds that a model skips may be the hard ones.
    is_answered = ((n > 0) | (pl.col("labelled") == 0)).all()

    parts = []
    for metric in measures.metrics:
        # Averaging over classes makes even a mean over rows depend on which rows share a fold.
        unaveraged = pl.col("average").first().is_in(["binary", "none"]) | metric.overall
        is_defined = (n.max() > 1) | (unaveraged & metric.is_row_mean)
        value = pl.when(is_defined).then(named(metric.name))
        spread = folds.agg(
            mean=pl.when(is_answered).then(mean_over_folds(value, n if serial else None)),
            std=value.std(),
            n_folds=value.count(),
            n_undefined=value.null_count(),
            deviations=deviations(value, n if serial else None),
            held_out=from_folds if test_train_ratio is None else pl.lit(float(test_train_ratio)),
        )
        named_values = {"metric": pl.lit(metric.name), "pooled": named(metric.name)}
        own = pooled.select(*leading, "n", "n_missing", **named_values).with_row_index("order")
        # Without groups, Polars loses the dtype of a conditional aggregate.
        numbers = pl.col("mean", "std", "held_out").cast(pl.Float64)
        spread = run(spread).lazy().with_columns(numbers, pl.col("deviations").cast(list[float]))
        parts.append(join(own, spread, leading))
    counts = pl.col("n_folds", "n_undefined").fill_null(0).cast(pl.Int64)
    return run(pl.concat(parts).with_columns(counts, pl.col("mean", "std").fill_nan(None)))
