"""Counts, metrics and costs at each threshold."""

from collections.abc import Iterable, Sequence
from functools import partial
from math import isnan
from numbers import Real

import polars as pl

from polars_eval._decisions.buckets import with_bucket
from polars_eval._decisions.costs import Costs, IntoCost, resolve_costs
from polars_eval._decisions.operating_points import (
    costed_sweep,
    resolve_costed_log,
    resolve_shown,
    values_along,
    with_nothing_flagged,
)
from polars_eval._errors import EvalError, check_size
from polars_eval._evaluate.per_class import per_class
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._plans import deferred, in_order, join, over, own_pass
from polars_eval._verb import verb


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
    inputs = Inputs(
        truth=truth,
        score=score,
        by=by,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
        low_memory=low_memory,
    )
    costs = resolve_costs(
        frame.collect_schema(), cost_fp=cost_fp, cost_fn=cost_fn, cost_tp=cost_tp, cost_tn=cost_tn
    )
    values = values_along(resolve_shown(metrics, costs), costs)
    chosen = None if at is None else _resolve_at(at)
    log = resolve_costed_log(frame, inputs, costs, "thresholds")

    def build(rows: pl.LazyFrame) -> pl.LazyFrame:
        if chosen is None:
            table = with_nothing_flagged(costed_sweep(rows, log, costs), log.row_keys, costs)
        else:
            table = _sweep_at(rows, log, costs, chosen)
        return table.select(*log.row_keys, "threshold", *(v.alias(n) for n, v in values.items()))

    return per_class(log, build)


def _resolve_at(at: float | Iterable[float]) -> list[float]:
    """The distinct thresholds, rising."""
    given = list(at) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    if not given:
        raise EvalError("at= is empty. Give a threshold, or leave it out to try every score.")
    for value in given:
        if isinstance(value, bool) or not isinstance(value, Real) or isnan(value):
            raise EvalError(f"at= takes a number or a list of numbers, and {value!r} is not one.")
    return sorted({float(value) for value in given})


def _sweep_at(rows: pl.LazyFrame, log: Log, costs: Costs, at: Sequence[float]) -> pl.LazyFrame:
    """The costed sweep at given thresholds, from the sums of the rows between each two."""
    keys, is_positive = log.row_keys, pl.col("is_positive")
    weight = pl.lit(1.0, pl.Float64) if log.weight is None else log.weight
    buckets = own_pass(
        with_bucket(rows, at)
        .with_columns(costs.amounts(log.weight))
        .with_columns(
            tp=is_positive.cast(pl.Float64) * weight, fp=(~is_positive).cast(pl.Float64) * weight
        )
        .group_by(*keys, "bucket")
        .agg(pl.col("tp", "fp", *costs.sums).sum())
    )
    schema = {**buckets.collect_schema(), "threshold": pl.Float64()}
    running = pl.col("tp", "fp", *costs.sums).fill_null(0).cum_sum()
    return (
        deferred(partial(_every_bucket, keys, at), buckets, schema=schema)
        .with_columns(over(running, keys))
        .with_columns(
            *costs.group_totals(keys),
            positives=over(pl.col("tp").last(), keys),
            negatives=over(pl.col("fp").last(), keys),
        )
        .filter(pl.col("bucket") > 0, pl.col("positives") + pl.col("negatives") > 0)
    )


def _every_bucket(keys: Sequence[str], at: Sequence[float], buckets: pl.DataFrame) -> pl.DataFrame:
    """Each group's buckets from the top, empty ones too, down to that below every threshold."""
    grid = pl.LazyFrame({"threshold": [None, *at]}, schema={"threshold": pl.Float64})
    grid = grid.with_columns(bucket=pl.int_range(pl.len(), dtype=pl.UInt32)).reverse()
    if keys:
        groups = buckets.select(keys).unique()
        check_size(
            len(groups) * len(at),
            f"{len(groups):,} groups at {len(at):,} thresholds",
            "Use fewer keys, or fewer thresholds in at=.",
        )
        grid = join(in_order(groups.lazy(), keys), grid, [])
    table = join(grid, buckets.lazy(), [*keys, "bucket"])
    return table.select(*buckets.columns, "threshold").collect(engine="in-memory")
