"""The threshold that serves an aim best, within limits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any, TypeAlias

import polars as pl

from polars_eval._curves.along_sweep import Trace, label_column, swept_rows, traced
from polars_eval._curves.costs import Costs, IntoCost, resolve_costs
from polars_eval._curves.operating_points import (
    at_thresholds,
    resolve_costed_log,
    resolve_shown,
    resolve_value,
    swept_amounts,
    values_along,
    with_nothing_flagged,
    with_totals,
)
from polars_eval._errors import EvalError, as_number
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores
from polars_eval._inputs.columns import IntoColumn, named
from polars_eval._inputs.keys import IntoKeys, parts_of
from polars_eval._inputs.labels import Label
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.registry import IntoMetric, IntoMetrics
from polars_eval._plans import join, over, run
from polars_eval._results import BEST_THRESHOLD
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb

Limits: TypeAlias = Mapping[Any, float] | None

# 0.6 - 0.2 and 0.5 - 0.1 are a tie, and nine weights in ten are 90%, whatever their last bits say.
_ROUNDING = 1e-13


@verb
def best_threshold(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    maximize: IntoMetric | None = None,
    minimize: IntoMetric | None = None,
    at_least: Limits = None,
    at_most: Limits = None,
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
    """Find the row of `thresholds` that serves an aim best, within limits.

    The candidates are each distinct score and infinity, which flags nothing. One at which the aim
    or a limit is undefined does not qualify, and a tie goes to the highest threshold. It holds the
    scores in memory.

    In a log with `split`, it chooses on the validation rows, or lacking those on the training rows,
    and reports every split at that threshold.

    Args:
        metrics: Further metrics to report. Default: as for `thresholds`.
        maximize: The aim: a metric of the confusion family, or one's own. Default: "f1".
        minimize: The aim, if lower is better. Default with any cost: "cost".
        at_least: Lower limits by metric, such as `{"precision": 0.9}`.
        at_most: Upper limits, such as `{"fpr": 0.01}`. A limit on "selected" or "selection_rate"
            counts the rows whose truth is null too.
        cost_fp: What a false alarm costs: a number, a column or an expression. Default: 0.
        cost_fn: What a missed positive costs, likewise.
        cost_tp: What a found positive costs. A negative cost is a benefit.
        cost_tn: What a cleared negative costs.

    Returns:
        A row per group: the columns of `thresholds`, with the aim's and the limits' metrics, then
        `feasible`, `n` and `n_missing`. Where no candidate qualifies, `feasible` is false and the
        values are null. Any verb takes it as `threshold=`, and matches it on its keys.
    """
    inputs = Inputs.among(locals())
    costs = resolve_costs(
        frame.collect_schema(), cost_fp=cost_fp, cost_fn=cost_fn, cost_tp=cost_tp, cost_tn=cost_tn
    )
    aim = _resolve_aim(maximize, minimize, costs)
    limits = [
        *_resolve_limits("at_least", at_least, costs),
        *_resolve_limits("at_most", at_most, costs),
    ]
    asked = [goal.value for goal in (aim, *limits) if isinstance(goal.value, Metric)]
    shown = [*resolve_shown(metrics, costs), *asked]
    log = resolve_costed_log(frame.collect_schema(), inputs, costs, shown, "best_threshold")
    values = values_along(shown, costs, log)
    merit = aim.of(values)
    if limits:
        merit = pl.when(limit.is_met(values) for limit in limits).then(merit)
    search = partial(_search, costs, merit, values, log.keys.id_of("split"))
    trace = Trace(search, at_thresholds(values), swept_amounts(log, costs), from_below=True)
    schema = {**log.keys.schema, **label_column(log), **trace.columns, **BEST_THRESHOLD.schema()}
    step = partial(_for_every_group, trace)
    return log.keys.restore(read(frame, log, step, swept_rows, schema=schema))


@dataclass(frozen=True)
class _Goal:
    """A value that is wanted high, or else low, and for a limit the bound that it must reach."""

    value: Metric | str
    high: bool
    bound: float = 0.0

    def of(self, values: Mapping[str, pl.Expr]) -> pl.Expr:
        """The value, turned so that higher is better."""
        value = values[self.value if isinstance(self.value, str) else self.value.name]
        return value if self.high else -value

    def is_met(self, values: Mapping[str, pl.Expr]) -> pl.Expr:
        bound = self.bound if self.high else -self.bound
        return self.of(values) >= bound - _ROUNDING * abs(bound)


def _resolve_aim(maximize: IntoMetric | None, minimize: IntoMetric | None, costs: Costs) -> _Goal:
    if maximize is not None and minimize is not None:
        raise EvalError(
            "There can be one aim: pass maximize= or minimize=, and make the other a limit with "
            "at_least= or at_most=."
        )
    if maximize is None and (minimize is not None or costs):
        return _Goal(resolve_value("cost" if minimize is None else minimize, costs), high=False)
    return _Goal(resolve_value("f1" if maximize is None else maximize, costs), high=True)


def _resolve_limits(argument: str, limits: Limits, costs: Costs) -> list[_Goal]:
    if limits is None:
        return []
    if not isinstance(limits, Mapping) or not all(
        isfinite(as_number(bound)) for bound in limits.values()
    ):
        raise EvalError(
            f'{argument}= maps metrics to finite numbers, as in {{"precision": 0.9}}, and '
            f"{limits!r} does not."
        )
    goals = [
        _Goal(resolve_value(metric, costs), argument == "at_least", float(bound))
        for metric, bound in limits.items()
    ]
    for goal in goals:
        # A percentage would quietly rule out every threshold, or none.
        if goal.bound > 1 and isinstance(goal.value, Metric) and goal.value.is_rate:
            raise EvalError(
                f"{argument}= limits {goal.value.name} to {goal.bound:g}, but it is never above 1. "
                f"For {goal.bound:g}%, write {goal.bound / 100:g}."
            )
    return goals


def _search(
    costs: Costs,
    merit: pl.Expr,
    values: Mapping[str, pl.Expr],
    split: str | None,
    table: pl.LazyFrame,
    keys: Sequence[str],
) -> pl.LazyFrame:
    """Each sweep's best row, if it has one."""
    table = with_totals(table, keys, costs)
    # Flagging nothing joins a short list, which spares a copy of the sweep. It needs the top row.
    is_top = pl.int_range(pl.len()) == 0
    short = table.with_columns(merit=merit).filter(over(_is_best() | is_top, keys))
    short = with_nothing_flagged(short, keys, costs).with_columns(merit=merit)
    best = short.filter(over(_is_best(), keys))
    best = best.unique(keys, keep="first") if keys else best.head(1)
    if split is not None:
        best = _at_the_chosen(with_nothing_flagged(table, keys, costs), best, keys, split)
    return best.select(*keys, "threshold", *(value.alias(name) for name, value in values.items()))


def _at_the_chosen(
    table: pl.LazyFrame, best: pl.LazyFrame, keys: Sequence[str], split: str
) -> pl.LazyFrame:
    """Each split's row at the threshold that is best for the rows which may choose."""
    others, part = [key for key in keys if key != split], pl.col(split).cast(pl.String)
    splits = table.select(keys).unique().filter(part != "test")
    choosers = splits.filter(part == over(part.max(), others))  # "validation" sorts after "train"
    chosen = join(choosers, best, keys, "inner").select(*others, chosen="threshold")
    flagged = join(table, chosen, others, "inner").filter(pl.col("threshold") >= pl.col("chosen"))
    return flagged.unique(keys, keep="last").with_columns(threshold="chosen")


def _require_rows_to_choose_on(reading: Reading) -> None:
    if (split := reading.log.keys.id_of("split")) is None:
        return
    if set(parts_of(reading.groups.select(split=split))) == {"test"}:
        raise EvalError(
            "Every row's `split` is 'test', and a threshold that is chosen on test rows flatters "
            "them. Add the validation or the training rows, or drop the column to choose on these."
        )


def _is_best() -> pl.Expr:
    merit = pl.col("merit")
    best = merit.max()
    # A best value of 0 may be the difference of larger ones, and carry their rounding.
    scale = best.abs() + merit.min().abs().clip(upper_bound=1)
    return merit >= pl.when(best.is_finite()).then(best - _ROUNDING * scale).otherwise(best)


def _for_every_group(trace: Trace, reading: Reading) -> pl.DataFrame:
    _require_rows_to_choose_on(reading)
    found, classes = traced(trace, reading), reading.log.classes
    keys, groups = list(reading.keys), reading.groups.lazy().drop("weight")
    if classes is not None and label_column(reading.log):
        labels = classes.series(reading.classes).to_frame("label")
        keys, groups = [*keys, "label"], join(groups, labels.lazy(), [])
    table = (
        join(groups, found.lazy(), keys)
        if keys
        else pl.concat([groups, found.lazy()], how="horizontal_extend")
    )
    feasible = pl.col("threshold").is_not_null().alias("feasible")
    return run(table.select(*map(named, found.columns), feasible, "n", "n_missing"))
