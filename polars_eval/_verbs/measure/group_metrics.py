"""Metrics per group."""

from collections.abc import Sequence

import polars as pl

from polars_eval._inputs.arguments import (
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn, one_or_more
from polars_eval._inputs.keys import IntoKeys, resolve_keys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import resolve_measures
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._tables.read import read
from polars_eval._verb import is_small, verb


@verb
def group_metrics(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    average: Average | Sequence[Average] = "auto",
    labels: IntoClasses = None,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Compute metrics for the whole log, or for each group.

    The default metrics are accuracy, precision, recall, specificity, f1 and mcc, and with a score
    roc_auc and average_precision. Ranking metrics hold the scores in memory unless `low_memory` is
    set. Label and probability metrics stream.

    Returns:
        A row per group and average: the keys, `average`, `label` (only with "none"), `n`,
        `n_missing`, `support` and a column per metric. Undefined values are null.
    """
    schema = frame.collect_schema()
    by = _with_period(schema, by)
    inputs = Inputs.among(locals())
    measures = resolve_measures(schema, inputs, metrics, average, skip_undefined)
    log = resolve_log(schema, inputs, measures.needs(inputs))
    columns = log.keys.schema | measures.columns(log)
    if is_small(frame) and (row := measures.direct(log).of(frame)):
        return pl.LazyFrame([pl.Series(name, [row[name]], columns[name]) for name in columns])
    return log.keys.restore(read(frame, log, measures.table, measures.wanted(log), schema=columns))


def _with_period(schema: pl.Schema, by: IntoKeys) -> IntoKeys:
    """A backtest's fold takes its start along, or `compare_folds` would read k folds."""
    names = resolve_keys(schema, by).names if "backtest_start" in schema else []
    if "fold" not in names or "backtest_start" in names:
        return by
    return [*one_or_more(by), "backtest_start"]
