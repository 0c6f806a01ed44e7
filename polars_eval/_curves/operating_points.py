"""What `thresholds` and `best_threshold` share: a sweep with costs, and the values along it."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf

import polars as pl

from polars_eval._curves.along_sweep import with_origin
from polars_eval._curves.costs import Costs
from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.registry import IntoMetrics, resolve_metric, resolve_metrics
from polars_eval._plans import over, share
from polars_eval._results import BEST_THRESHOLD, COUNTS, THRESHOLDS
from polars_eval._tables.counts import Counts

_COST_COLUMNS = ("cost", "total_cost")

_TP, _FP = pl.col("tp"), pl.col("fp")
_COUNTS = Counts(_TP, _FP, pl.col("positives") - _TP, pl.col("negatives") - _FP)
_TOTAL = pl.col("positives") + pl.col("negatives")
_RESERVED = {"label", *_COST_COLUMNS, *BEST_THRESHOLD.names}.difference(COUNTS)


def resolve_costed_log(schema: pl.Schema, inputs: Inputs, costs: Costs, verb: str) -> Log:
    needs = Needs(scores=verb)
    log = resolve_log(schema, inputs, needs, extra=costs.per_row, extra_checks=costs.checks)
    return (
        log if log.positive is None else log.with_checks(*costs.lost_class_checks(log.is_positive))
    )


def at_thresholds(values: Mapping[str, pl.Expr]) -> dict[str, pl.DataType]:
    """The columns of `thresholds`, given `values_along`."""
    return THRESHOLDS.schema() | dict.fromkeys(values, pl.Float64())


def with_nothing_flagged(table: pl.LazyFrame, keys: Sequence[str], costs: Costs) -> pl.LazyFrame:
    """Start each sweep at infinity, unless a score is infinite: then no threshold flags nothing."""
    is_infinite = pl.col("threshold") == inf
    table = with_origin(table, keys, costs.sums)
    return table.filter(~(is_infinite & (_TP + _FP == 0) & (over(is_infinite.sum(), keys) > 1)))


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


def values_along(metrics: Sequence[Metric], costs: Costs) -> dict[str, pl.Expr]:
    """The result's columns after `threshold`, as expressions over a costed sweep."""
    values: dict[str, pl.Expr] = {name: getattr(_COUNTS, name) for name in COUNTS}
    formulas = {name: _formula(resolve_metric(name)) for name in COUNTS}
    for metric in metrics:
        formula = _formula(metric)
        # fbeta(2) as the aim and fbeta(2) in metrics= are two objects, and one metric.
        if not formulas.setdefault(metric.name, formula).meta.eq(formula):
            raise EvalError(f"Two metrics are named {metric.name!r}. Drop or rename one.")
        values.setdefault(metric.name, formula)
    if costs:
        values |= {"cost": share(costs.total(_COUNTS), _TOTAL), "total_cost": costs.total(_COUNTS)}
    return values


def _formula(metric: Metric) -> pl.Expr:
    value = metric.of(_COUNTS)
    if metric.name in _RESERVED:
        raise EvalError(f"The metric {metric.name!r} has the name of a result column. Rename it.")
    return value


def _is_cost(value: object) -> bool:
    return isinstance(value, str) and value in _COST_COLUMNS
