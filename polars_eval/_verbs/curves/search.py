"""From a sweep to the row that serves an aim within limits, and what it achieves on new rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric
from polars_eval._plans import aggregate, join, over, run
from polars_eval._statistics.basics import quietly
from polars_eval._tables.counts import COUNT_COLUMNS, Counts
from polars_eval._tables.sweep import SQUARES
from polars_eval._verbs.curves.costs import Costs
from polars_eval._verbs.curves.thresholds import resolve_value, with_nothing_flagged, with_totals

Limits: TypeAlias = Mapping[Any, float] | None

# 0.6 - 0.2 and 0.5 - 0.1 are a tie, and nine weights in ten are 90%, whatever their last bits say.
TIE = 1e-13
_SWEPT = ("tp", "fp", "positives", "negatives")
_TP, _FP, _POSITIVES, _NEGATIVES = map(pl.col, _SWEPT)
# The folds of `held_out` choose among so many steps of the recall and of the false positive rate.
_RECALL_STEPS, _FPR_STEPS = 192, 64
# With a level, so many candidates are tested for each e-fold of rows from either end.
_STEPS_PER_FOLD = 256


@dataclass(frozen=True)
class Goal:
    """A value that is wanted high, or else low, and for a limit the bound that it must reach."""

    value: Metric | str
    high: bool
    bound: float = 0.0

    def of(self, values: Mapping[str, pl.Expr]) -> pl.Expr:
        """The value, turned so that higher is better."""
        value = values[self.name]
        return value if self.high else -value

    @property
    def name(self) -> str:
        return self.value if isinstance(self.value, str) else self.value.name

    def is_met(self, values: Mapping[str, pl.Expr]) -> pl.Expr:
        bound = self.bound if self.high else -self.bound
        return self.of(values) >= bound - TIE * abs(bound)

    def trials(self, counts: Counts) -> pl.Expr | None:
        """What it is a share of, if it is a proportion."""
        return None if isinstance(self.value, str) else self.value.denominator(counts)


def resolve_aim(maximize: IntoMetric | None, minimize: IntoMetric | None, costs: Costs) -> Goal:
    if maximize is not None and minimize is not None:
        raise EvalError(
            "There can be one aim: pass maximize= or minimize=, and make the other a limit with "
            "at_least= or at_most=."
        )
    if maximize is None and (minimize is not None or costs):
        return Goal(resolve_value("cost" if minimize is None else minimize, costs), high=False)
    return Goal(resolve_value("f1" if maximize is None else maximize, costs), high=True)


def resolve_limits(argument: str, limits: Limits, costs: Costs) -> list[Goal]:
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
        Goal(resolve_value(metric, costs), argument == "at_least", float(bound))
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


@dataclass(frozen=True, eq=False)
class ThresholdSearch:
    """What `best_threshold` was asked.

    Attributes:
        values: The result's columns, over a costed sweep.
        sums: The sweep's running columns, with whether each is of positives.
        split: The key of that name.
    """

    aim: Goal
    limits: Sequence[Goal]
    level: float | None
    costs: Costs
    values: Mapping[str, pl.Expr]
    sums: Mapping[str, bool]
    split: str | None

    def build(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """Each sweep's best row, if it has one."""
        from polars_eval._verbs.curves.held_out import cross_validated

        short = run(self._shortlist(table, keys))
        best = self._best(short.lazy(), keys)
        pooled = with_totals(cross_validated(short, keys, self.sums, self._best), keys, self.costs)
        pooled = aggregate(pooled, keys, [self.values[self.aim.name].first().alias("held_out")])
        if self.split is not None:
            whole = with_nothing_flagged(with_totals(table, keys, self.costs), keys, self.costs)
            best = _at_the_chosen(whole, best, keys, self.split)
        chose = pl.lit(True) if self.split is None else pl.col("chose")
        return join(best, pooled, keys).select(
            *keys,
            "threshold",
            *(value.alias(name) for name, value in self.values.items()),
            held_out=pl.when(chose).then("held_out").otherwise(self.values[self.aim.name]),
        )

    def _shortlist(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """The best rows and a grid, which spares the copies of a long sweep."""
        if self.level is None:
            rates = (_TP, _POSITIVES, _RECALL_STEPS), (_FP, _NEGATIVES, _FPR_STEPS)
            up, more = (
                (part * (steps / whole)).cast(pl.Int16, strict=False)
                for part, whole, steps in rates
            )
            step, is_best = up.fill_null(0) + more.fill_null(0), over(_is_best(), keys)
        else:  # the tests hold only for candidates that the labels had no say in
            ends = pl.int_range(pl.len()), pl.int_range(pl.len(), 0, -1)
            up, down = ((end.log1p() * _STEPS_PER_FOLD).floor() for end in ends)
            step, is_best = over(up - down, keys), pl.lit(False)
        is_kept = step.ne_missing(step.shift()) | ((_TP >= _POSITIVES) & (_FP >= _NEGATIVES))
        columns = [name for name in table.collect_schema() if name not in _SWEPT]
        table = table.with_columns(pl.col(_SWEPT).name.prefix("swept_"), is_kept=is_kept)
        table = with_totals(table, keys, self.costs).with_columns(merit=self._merit)
        kept = table.filter(pl.col("is_kept") | is_best)
        return kept.select(*columns, **{name: f"swept_{name}" for name in _SWEPT})

    @property
    def _merit(self) -> pl.Expr:
        merit = self.aim.of(self.values)
        met = [limit.is_met(self.values) for limit in self.limits]
        return pl.when(met).then(merit) if met else merit

    def _best(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        table = with_nothing_flagged(with_totals(table, keys, self.costs), keys, self.costs)
        table = table.with_columns(merit=self._merit)
        if self.level is not None:
            table = self._assured(run(table), keys, 1 - self.level).lazy()
        best = table.filter(over(_is_best(), keys))
        return best.unique(keys, keep="first") if keys else best.head(1)

    @quietly
    def _assured(self, table: pl.DataFrame, keys: Sequence[str], alpha: float) -> pl.DataFrame:
        """The rows at which the limits on proportions hold, all with that one risk."""
        import numpy as np

        from polars_eval._statistics.learn_then_test import holds

        limits = [limit for limit in self.limits if limit.trials(COUNT_COLUMNS) is not None]
        starts = table.select(over(pl.int_range(pl.len()), keys) == 0).to_series().arg_true()
        is_assured = np.ones(len(table), bool)
        for limit in limits if len(table) else ():
            share, bound = limit.of(self.values) + (not limit.high), limit.bound
            columns = table.select(
                share=share, trials=_trials(limit, table, keys), flagged=_TP + _FP
            ).to_numpy()
            each = (own.T for own in np.split(columns, starts[1:].to_list()))
            test = partial(
                holds, bound=bound if limit.high else 1 - bound, alpha=alpha / len(limits)
            )
            is_assured &= np.concatenate([test(*own) for own in each])
        return table.filter(is_assured)


def _trials(limit: Goal, table: pl.DataFrame, keys: Sequence[str]) -> pl.Expr:
    """With weights, their effective number."""
    trials = limit.trials(COUNT_COLUMNS)
    assert trials is not None
    if SQUARES[0] not in table:
        return trials
    tp, fp = (pl.when(_TP + _FP > 0).then(name).otherwise(0.0) for name in SQUARES)
    squares = limit.trials(Counts(tp, fp, over(tp.last(), keys) - tp, over(fp.last(), keys) - fp))
    assert squares is not None
    return (trials * (trials / squares)).fill_nan(0)


def _at_the_chosen(
    table: pl.LazyFrame, best: pl.LazyFrame, keys: Sequence[str], split: str
) -> pl.LazyFrame:
    """Each split's row at the threshold that is best for the rows which may choose."""
    others, part = [key for key in keys if key != split], pl.col(split).cast(pl.String)
    splits = table.select(keys).unique().filter(part != "test")
    choosers = splits.filter(part == over(part.max(), others))  # "validation" sorts after "train"
    chosen = join(choosers, best, keys, "inner").select(*others, chosen="threshold", chooser=split)
    flagged = join(table, chosen, others, "inner").filter(pl.col("threshold") >= pl.col("chosen"))
    return flagged.unique(keys, keep="last").with_columns(
        threshold="chosen", chose=pl.col(split) == pl.col("chooser")
    )


def _is_best() -> pl.Expr:
    merit = pl.col("merit")
    best = merit.max()
    # A best value of 0 may be the difference of larger ones, and carry their rounding.
    scale = best.abs() + merit.min().abs().clip(upper_bound=1)
    return merit >= pl.when(best.is_finite()).then(best - TIE * scale).otherwise(best)
