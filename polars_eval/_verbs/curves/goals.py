"""What a threshold is chosen for: an aim, and limits."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric
from polars_eval._tables.counts import Counts
from polars_eval._verbs.curves.costs import Costs
from polars_eval._verbs.curves.thresholds import resolve_value

Limits: TypeAlias = Mapping[Any, float] | None

# 0.6 - 0.2 and 0.5 - 0.1 are a tie, and nine weights in ten are 90%, whatever their last bits say.
TIE = 1e-13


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
