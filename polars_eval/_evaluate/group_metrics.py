"""Metrics per group."""

from collections.abc import Sequence

import polars as pl

from polars_eval._evaluate.metric_table import metric_table, needs_of
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.averaging import resolve_averages
from polars_eval._metrics.metric import Average
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._verb import verb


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
    skip_undefined: bool = False,
    threshold: float | None = None,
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
    chosen = resolve_metrics(metrics, has_score=inputs.has_score(frame.collect_schema()))
    averages = resolve_averages(average)
    log = resolve_log(frame, inputs, needs_of(chosen, averages))
    return log.keys.restore(metric_table(log, chosen, averages, skip_undefined=skip_undefined))
