"""The rules of a release gate, and the verdict of an interval on one."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from numbers import Real
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import resolve_metric

# From a metric, or its name, to a number.
IntoRules: TypeAlias = Mapping[Any, float] | None

_EXAMPLES = {
    "at_least": '{"recall": 0.8}',
    "at_most": '{"fpr": 0.05}',
    "no_worse_than": '{"roc_auc": 0.005}',
}


@dataclass(frozen=True, eq=False)
class GateRule:
    """`kind` is the argument that it came from. `is_floor` says that `limit` is a least value."""

    metric: Metric
    kind: str
    limit: float
    is_floor: bool

    @property
    def is_relative(self) -> bool:
        return self.kind == "no_worse_than"

    def status(self) -> pl.Expr:
        """From `lower` and `upper`, where the evidence `is_whole`. A null end decides nothing."""
        lower, upper = (pl.col(end).fill_nan(None) for end in ("lower", "upper"))
        meets, breaks = (
            (lower >= self.limit, upper < self.limit)
            if self.is_floor
            else (upper <= self.limit, lower > self.limit)
        )
        is_known = pl.col("estimate").is_not_null() & pl.col("is_whole")
        return (
            pl.when(is_known & meets)
            .then(pl.lit("pass"))
            .when(is_known & breaks)
            .then(pl.lit("fail"))
            .otherwise(pl.lit("undecided"))
        )


def resolve_rules(**given: IntoRules) -> list[GateRule]:
    """From the arguments `at_least`, `at_most` and `no_worse_than`."""
    rules = []
    for kind, limits in given.items():
        if limits is not None and not isinstance(limits, Mapping):
            raise EvalError(f"{kind}= maps metrics to numbers, as in {kind}={_EXAMPLES[kind]}.")
        rules += [_rule(kind, resolve_metric(m), limit) for m, limit in (limits or {}).items()]
    if not rules:
        examples = ", ".join(f"{kind}={example}" for kind, example in _EXAMPLES.items())
        raise EvalError(f"There is no rule to check. Pass one or more of {examples}.")
    return rules


def _rule(kind: str, metric: Metric, limit: object) -> GateRule:
    given = f"{kind}={{{metric.name!r}: {limit!r}}}"
    if isinstance(limit, bool) or not isinstance(limit, Real) or not isfinite(as_number(limit)):
        raise EvalError(f"{given} needs a finite number, as in {kind}={_EXAMPLES[kind]}.")
    number = float(limit)
    least, most = metric.range or (-float("inf"), float("inf"))
    if kind == "no_worse_than":
        metric.require_direction("no_worse_than=", "bound it with at_least= and at_most=")
        if number < 0:
            raise EvalError(
                f"{given} is negative. The margin is how much worse the model may be, whichever "
                f"way the metric runs: pass {-number!r}."
            )
        is_outside, is_floor = number >= most - least, bool(metric.higher_is_better)
        number = -abs(number) if is_floor else abs(number)
    else:
        is_outside, is_floor = not least <= number <= most, kind == "at_least"
    if is_outside:
        raise EvalError(
            f"{given} cannot tell models apart, since {metric.name} lies between {least:g} and "
            f"{most:g}. Give a rate as a fraction, not a percentage."
        )
    return GateRule(metric, kind, number, is_floor)
