"""Counts, metrics and costs at each threshold."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import polars as pl

from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import join, over
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import Trace, along_sweep
from polars_eval._verbs.curves.buckets import every_bucket, in_buckets, resolve_at
from polars_eval._verbs.curves.costs import Costs, IntoCost, resolve_costs
from polars_eval._verbs.curves.operating_points import (
    at_thresholds,
    resolve_costed_log,
    resolve_shown,
    swept_amounts,
    values_along,
    with_nothing_flagged,
    with_totals,
)


@verb
def thresholds(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    at: float | Iterable[float] | None = None,
    cost_fp: IntoCost = None,
    cost_fn: IntoCost = None,
    cost_tp: IntoCost = None,
    cost_tn: IntoCost = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Tabulate what happens when the rows with `score >= threshold` are flagged.

    It holds the scores and the result in memory. With `at`, it streams. A score per class
    gives a table for each `label`, against the rest.

    Args:
        metrics: Any confusion metrics. Default: accuracy, precision, recall, specificity, f1, mcc.
        at: The thresholds to try. Default: infinity, which flags nothing, and each distinct score.
        cost_fp: What a false alarm costs: a number, a column or an expression. Default: 0.
        cost_fn: What a missed positive costs, likewise.
        cost_tp: What a found positive costs. A negative cost is a benefit.
        cost_tn: What a cleared negative costs.

    Returns:
        A row per threshold, falling: the keys, `threshold`, `tp`, `fp`, `fn`, `tn`, the metrics,
        and with any cost, `cost` (the mean per row) and `total_cost`.
    """
    inputs = Inputs.among(locals())
    schema = frame.collect_schema()
    costs = resolve_costs(
        schema, cost_fp=cost_fp, cost_fn=cost_fn, cost_tp=cost_tp, cost_tn=cost_tn
    )
    shown = resolve_shown(metrics, costs)
    edges = None if at is None else resolve_at(at)
    log = resolve_costed_log(schema, inputs, costs, shown, "thresholds")
    values = values_along(shown, costs, log)
    columns, amounts = at_thresholds(values), swept_amounts(log, costs)
    if edges is None:
        trace = Trace(partial(_at_scores, costs, values), columns, amounts, from_below=True)
        return along_sweep(frame, log, trace)
    is_positive = pl.col("is_positive")
    amounts |= {"tp": log.weighed(is_positive), "fp": log.weighed(~is_positive)}
    return in_buckets(frame, log, edges, amounts, partial(_at_edges, costs, values, edges), columns)


def _at_scores(
    costs: Costs, values: Mapping[str, pl.Expr], table: pl.LazyFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    table = with_nothing_flagged(with_totals(table, keys, costs), keys, costs)
    return table.select(*keys, "threshold", *(value.alias(name) for name, value in values.items()))


def _at_edges(
    costs: Costs,
    values: Mapping[str, pl.Expr],
    at: Sequence[float],
    buckets: pl.DataFrame,
    keys: Sequence[str],
) -> pl.LazyFrame:
    """Sum each group's buckets from the top, empty ones too, down to that below every threshold."""
    amounts = pl.exclude(*keys, "bucket", "threshold").fill_null(0)
    below = amounts.cum_sum(reverse=True).shift(-1, fill_value=0)
    return (
        join(every_bucket(buckets, keys, at, falling=True), buckets.lazy(), [*keys, "bucket"])
        .with_columns(over(amounts.cum_sum(), keys), over(below, keys).name.suffix("_below"))
        .with_columns(
            positives=over(pl.col("tp").last(), keys),
            negatives=over(pl.col("fp").last(), keys),
        )
        .filter(pl.col("positives") + pl.col("negatives") > 0)
        .pipe(with_totals, keys, costs)
        .filter(pl.col("bucket") > 0)
        .select(*keys, "threshold", *(value.alias(name) for name, value in values.items()))
    )
