"""Counts, metrics and costs at each threshold, of which `best_threshold` picks one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import OUTPUTS, Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.checks import lost_beside_heavy_rows
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetrics, resolve_metric, resolve_metrics
from polars_eval._plans import join, over, share
from polars_eval._results import BEST_THRESHOLD, COUNTS, THRESHOLDS
from polars_eval._tables.counts import Counts
from polars_eval._tables.sweep import with_origin
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import Trace, along_sweep
from polars_eval._verbs.curves.buckets import every_bucket, in_buckets, resolve_at
from polars_eval._verbs.curves.costs import COST_COLUMNS, Costs, IntoCost, resolve_costs

_TP, _FP = pl.col("tp"), pl.col("fp")
_COUNTS = Counts(_TP, _FP, pl.col("fn"), pl.col("tn"))
_TOTAL = pl.col("positives") + pl.col("negatives")
# Where a metric needs no truth, the sweep is of all rows, and carries the labelled ones as sums.
_LABELLED = {"tp": "labelled_tp", "fp": "labelled_fp"}
_FLAGGED, _NONE = pl.col("flagged"), pl.lit(0.0)
_OF_ALL_ROWS = Counts(_FLAGGED, _NONE, _NONE, pl.col("all_rows") - _FLAGGED)
OF_POSITIVES = ("tp", "labelled_tp", "tp_rows", "tp_squares", "cost_tp", "cost_fn")
_RESERVED = {"label", *COST_COLUMNS, *BEST_THRESHOLD.names}.difference(COUNTS)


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
        and with any cost, `cost` (the mean per row) and `total_cost`. The group's `n` and
        `n_missing` come last.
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
    below = over(amounts.cum_sum(reverse=True).shift(-1, fill_value=0), keys).name.suffix("_below")
    return (
        join(every_bucket(buckets, keys, at, falling=True), buckets.lazy(), [*keys, "bucket"])
        .with_columns(over(amounts.cum_sum(), keys), below)
        .with_columns(positives=over(_TP.last(), keys), negatives=over(_FP.last(), keys))
        .filter(_TOTAL > 0)
        .pipe(with_totals, keys, costs)
        .filter(pl.col("bucket") > 0)
        .select(*keys, "threshold", *(value.alias(name) for name, value in values.items()))
    )


def resolve_costed_log(
    schema: pl.Schema,
    inputs: Inputs,
    costs: Costs,
    metrics: Sequence[Metric],
    verb: str,
    resolve: Callable[..., Log] = resolve_log,
) -> Log:
    all_need_truth = all(metric.needs_truth for metric in metrics)
    needs = Needs(scores=verb, without_truth=None if all_need_truth else "some")
    log = resolve(
        schema,
        inputs,
        needs,
        extra=costs.per_row,
        extra_checks=costs.checks,
        roles=dict.fromkeys(costs.sums, "truth"),
    )
    if log.low_memory and log.has("importance"):
        log = log.with_patterns(lost_beside_heavy_rows())
    return (
        log if log.positive is None else log.with_checks(*costs.lost_class_checks(log.is_positive))
    )


def swept_amounts(
    log: Log, costs: Costs, more: Mapping[str, pl.Expr] | None = None
) -> dict[str, pl.Expr]:
    """What the sweep is to accumulate besides its counts."""
    amounts = costs.amounts(log) | dict(more or {})
    if log.part(OUTPUTS) is log:
        return amounts
    sides = map(log.weighed, (pl.col("is_positive"), ~pl.col("is_positive")))
    amounts |= dict(zip(_LABELLED.values(), sides, strict=True))
    return {name: pl.when("incomplete").then(0.0).otherwise(x) for name, x in amounts.items()}


def with_totals(table: pl.LazyFrame, keys: Sequence[str], costs: Costs) -> pl.LazyFrame:
    """From a sweep of `swept_amounts` to the columns that `values_along` reads."""
    table = table.with_columns(costs.group_totals(keys))
    schema, sums = table.collect_schema(), ["tp", "fp"]
    if _LABELLED["tp"] in schema:
        sums = list(_LABELLED.values())
        positives, negatives = (over(pl.col(name).last(), keys) for name in sums)
        table = table.with_columns(
            **_LABELLED,
            positives=positives,
            negatives=negatives,
            flagged=_TP + _FP,
            all_rows=_TOTAL,
        )
    if "tp_below" in schema:
        return table.with_columns(fn=f"{sums[0]}_below", tn=f"{sums[1]}_below")
    return table.with_columns(fn=pl.col("positives") - _TP, tn=pl.col("negatives") - _FP)


def at_thresholds(values: Mapping[str, pl.Expr]) -> dict[str, pl.DataType]:
    """The columns of `thresholds`, given `values_along`."""
    return THRESHOLDS.schema() | dict.fromkeys(values, pl.Float64())


def with_nothing_flagged(table: pl.LazyFrame, keys: Sequence[str], costs: Costs) -> pl.LazyFrame:
    """Start each sweep at infinity, unless a score is infinite: then no threshold flags nothing."""
    is_infinite = pl.col("threshold") == inf
    has_unlabelled = "flagged" in table.collect_schema()
    table = with_origin(
        table, keys, [*costs.sums, *["flagged"] * has_unlabelled], fn="positives", tn="negatives"
    )
    is_origin = (_FLAGGED if has_unlabelled else _TP + _FP) == 0
    return table.filter(~(is_infinite & is_origin & (over(is_infinite.sum(), keys) > 1)))


def resolve_value(value: object, costs: Costs) -> Metric | str:
    """A metric, or the name of a cost column."""
    if not _is_cost(value):
        return resolve_metric(value)
    if not costs:
        raise EvalError(f'{value!r} needs costs. Give some, as in cost_fp=1, cost_fn="amount".')
    return str(value)


def resolve_shown(metrics: IntoMetrics, costs: Costs) -> list[Metric]:
    """`metrics=`, in which the cost columns may be named although they come unasked."""
    if metrics is None:
        return resolve_metrics(None, has_score=False)
    items = (
        [metrics] if isinstance(metrics, str) or not isinstance(metrics, Iterable) else [*metrics]
    )
    priced = [resolve_value(item, costs) for item in items if _is_cost(item)]
    others = [item for item in items if not _is_cost(item)]
    return [] if priced and not others else resolve_metrics(others, has_score=False)


def values_along(metrics: Sequence[Metric], costs: Costs, log: Log) -> dict[str, pl.Expr]:
    """The result's columns after `threshold`, as expressions over a costed sweep."""
    values: dict[str, pl.Expr] = {name: getattr(_COUNTS, name) for name in COUNTS}
    formulas = {name: _formula(resolve_metric(name), log) for name in COUNTS}
    for metric in metrics:
        formula = _formula(metric, log)
        # fbeta(2) as the aim and fbeta(2) in metrics= are two objects, and one metric.
        if not formulas.setdefault(metric.name, formula).meta.eq(formula):
            raise EvalError(f"Two metrics are named {metric.name!r}. Drop or rename one.")
        values.setdefault(metric.name, formula)
    if costs:
        values |= {"cost": share(costs.total(_COUNTS), _TOTAL), "total_cost": costs.total(_COUNTS)}
    return values


def _formula(metric: Metric, log: Log) -> pl.Expr:
    counts = _COUNTS if metric.needs_truth else _OF_ALL_ROWS
    value = metric.of(replace(counts, weighted=log.has("importance")))
    if metric.name in _RESERVED:
        raise EvalError(f"The metric {metric.name!r} has the name of a result column. Rename it.")
    return value


def _is_cost(value: object) -> bool:
    return isinstance(value, str) and value in COST_COLUMNS
