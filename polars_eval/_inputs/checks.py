"""Checks on the values in a column.

A check is one more aggregate of the reduction, judged on the small table. So it costs no pass of
its own and holds no rows.
"""

from dataclasses import dataclass, replace
from typing import Literal

import polars as pl

from polars_eval._errors import EvalError, warn
from polars_eval._inputs.columns import Column

_LARGEST = 1.7976931348623157e308
_EXACT = 2**53 - 1  # Float64 holds every integer up to here

# How far above 1 a row of probabilities may sum. Half-precision floats alone can add 0.4%.
SUM_TOLERANCE = 0.01
# And how far rounding can have raised a score that has so many decimals.
ROUNDINGS = {1: 0.05, 2: 0.005, 3: 0.0005, 4: 0.00005}


@dataclass(frozen=True, eq=False)
class Check:
    """Fails when the minimum of `values` is below `limit`, or their maximum or sum above it."""

    values: pl.Expr
    reduce: Literal["min", "max", "sum"]
    limit: float
    problem: str
    fix: str
    only_warns: bool = False

    def reduced(self, values: pl.Expr) -> pl.Expr:
        """Reduce the rows' values, or earlier reductions of them."""
        reduced: pl.Expr = getattr(values, self.reduce)()
        return reduced.cast(pl.Float64)

    def judge(self, found: float | None) -> None:
        if found is None or not (
            found < self.limit if self.reduce == "min" else found > self.limit
        ):
            return
        detail = f"in {found:,.0f} of its rows" if self.reduce == "sum" else f"such as {found!r}"
        message = f"{self.problem}, {detail}. {self.fix}"
        if not self.only_warns:
            raise EvalError(message)
        warn(message)


def no_nan(column: Column) -> list[Check]:
    if not column.dtype.is_float():
        return []
    fix = f"To leave those rows out, pass {column.code}.fill_nan(None) in its place."
    return [Check(column.expr.is_nan(), "sum", 0, f"The {column} holds NaN", fix)]


def no_nan_among(highest: Column) -> list[Check]:
    """For a score per class, whose highest is NaN if any is."""
    fix = (
        "To leave those rows out, apply fill_nan(None) to each score: in a list, with list.eval()."
    )
    return [replace(check, fix=fix) for check in no_nan(highest)]


def within(column: Column, low: float, high: float, problem: str, fix: str) -> list[Check]:
    problem = f"The {column} {problem}"
    return [
        Check(column.expr, "min", low, problem, fix),
        Check(column.expr, "max", high, problem, fix),
    ]


def finite(column: Column) -> list[Check]:
    if not column.dtype.is_float():
        return []
    fix = f"Correct those rows, or drop them with filter({column.code}.is_finite())."
    infinite = Check(column.expr.is_infinite(), "sum", 0, f"The {column} is infinite", fix)
    return [*no_nan(column), infinite]


def valid_weight(column: Column) -> list[Check]:
    fix = f"A {column.argument} is finite and at least 0: correct those rows, or filter them out."
    return [*no_nan(column), *within(column, 0, _LARGEST, "has negative or infinite values", fix)]


def valid_count(column: Column) -> list[Check]:
    checks = valid_weight(column)
    too_large = f"The {column} is too large for a count of rows"
    checks.append(Check(column.expr, "max", _EXACT, too_large, "Pass it as weight=."))
    if column.dtype.is_float():
        fix = "A count is a whole number of rows. Pass fractions as weight=."
        checks.append(Check(column.expr % 1 > 0, "sum", 0, f"The {column} has fractions", fix))
    return checks


def valid_score(column: Column) -> list[Check]:
    if not column.narrowed:
        return no_nan(column)
    fix = f"Pass {column.code}.cast(pl.Int64), or .rank() if they do not fit."
    return within(column, -_EXACT, _EXACT, "has 128-bit integers too large to tell apart", fix)


def probabilities(column: Column, needed_by: str) -> list[Check]:
    fix = (
        f"But {needed_by} needs probabilities. Convert logits with "
        f"pe.softmax({column.name!r}), and percentages with {column.code} / 100."
    )
    return within(column, 0, 1, "has values outside [0, 1]", fix)


def fit_default_threshold(column: Column) -> list[Check]:
    fix = "The default threshold, 0.5, is for probabilities. Pass threshold=, such as 0 for logits."
    return within(column, 0, 1, "has values outside [0, 1]", fix)


def unit_sum(excessive: pl.Expr, score: Column, needed_by: str, *, only_warns: bool) -> Check:
    problem = f"The {score} sums to more than 1 over the classes"
    fix = (
        f"But {needed_by} takes the classes as exclusive. Turn each row of logits into "
        "probabilities with pe.softmax(), not with a sigmoid for each class."
    )
    return Check(excessive, "sum", 0, problem, fix, only_warns)
