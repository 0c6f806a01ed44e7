"""Checks on the values in a column.

A check is one more aggregate of the reduction, judged on the small table. So it costs no pass of
its own and holds no rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from sys import float_info
from typing import Literal

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column

MANY_ROWS = 30  # with fewer, a pattern that sound logs can show too may well be chance
_EXACT = 2**53 - 1  # Float64 holds every integer up to here
_MOST_ROWS = 9e18  # what an Int64 holds, less room for the rounding of a sum
_LEAST_SHARE = 1e-13  # of a Float64 sum, which leaves three digits
_OF_PREDICTED_CLASS = (
    "It looks like the confidence in the predicted class, as PyCaret writes it, but is read as the "
    "score of the positive class. Where the prediction is negative, pass 1 - {score.code}."
)

# How far above 1 a row of probabilities may sum. Half-precision floats alone can add 0.4%.
SUM_TOLERANCE = 0.01
# And how far rounding can have raised a score that has so many decimals.
ROUNDINGS = {1: 0.05, 2: 0.005, 3: 0.0005, 4: 0.00005}


@dataclass(frozen=True, eq=False)
class Aggregate:
    """One number of all the rows, which the reduction gathers on its way."""

    values: pl.Expr
    reduce: Literal["min", "max", "sum"]

    def reduced(self, values: pl.Expr) -> pl.Expr:
        """Reduce the rows' values, or earlier reductions of them."""
        reduced: pl.Expr = getattr(values, self.reduce)()
        return reduced.cast(pl.Float64)


@dataclass(frozen=True, eq=False)
class Check(Aggregate):
    """Fails when the minimum of `values` is below `limit`, or their maximum or sum above it.

    Attributes:
        detail: How a message shows what was found. By default a sum is a number of rows.
    """

    limit: float
    problem: str
    fix: str
    detail: str | None = None

    def judge(self, found: float | None) -> None:
        if found is None or not (
            found < self.limit if self.reduce == "min" else found > self.limit
        ):
            return
        usual = "in {:,.0f} of its rows" if self.reduce == "sum" else "such as {!r}"
        raise EvalError(f"{self.problem}, {(self.detail or usual).format(found)}. {self.fix}")


@dataclass(frozen=True, eq=False)
class Pattern:
    """A check on several aggregates. `judge` gets the row count and them, if none is null."""

    aggregates: Sequence[Aggregate]
    judge: Callable[[int, list[float]], None]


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


def exact_in_float(column: Column) -> list[Check]:
    """Whole numbers that Float64 would round, so that their differences are lost."""
    fix = (
        "Subtract one offset from truth and prediction while they are whole numbers, or accept the "
        f"rounding with {column.code}.cast(pl.Float64)."
    )
    return within(column, -_EXACT, _EXACT, "has numbers too large for Float64 to hold exactly", fix)


def digits_apart(column: Column, exact: pl.Expr) -> Check:
    """Decimal scores that Float64 would tie. Only all the rows at once can show that."""
    scores = pl.concat_arr(exact).explode(empty_as_null=False)
    lost = scores.n_unique() - scores.cast(pl.Float64).n_unique()
    problem = f"The {column} has values that differ only past the digits of a Float64"
    fix = f"Pass {column.code}.rank() to keep them apart, or .cast(pl.Float64) to let them tie."
    return Check(lost, "sum", 0, problem, fix)


def finite(column: Column) -> list[Check]:
    if column.exact is not None:
        return exact_in_float(column)
    if not column.dtype.is_float():
        return []
    fix = f"Correct those rows, or drop them with filter({column.code}.is_finite())."
    is_infinite = (column.expr == inf) | (column.expr == -inf)  # faster than is_infinite()
    return [*no_nan(column), Check(is_infinite, "sum", 0, f"The {column} is infinite", fix)]


def valid_weight(column: Column) -> list[Check]:
    fix = f"A {column.argument} is finite and at least 0: correct those rows, or filter them out."
    negative = Check(column.expr, "min", 0, f"The {column} has negative or infinite values", fix)
    problem = f"The {column} has negative or infinite values, or is too large to add up"
    return [*no_nan(column), negative, _sum_below(column, float_info.max / 8, problem, fix)]


def _sum_below(column: Column, limit: float, problem: str, fix: str) -> Check:
    return Check(column.expr.cast(pl.Float64), "sum", limit, problem, fix, detail="{:.3g} in all")


def valid_count(column: Column) -> list[Check]:
    checks = valid_weight(column)
    too_large = f"The {column} is too large for a count of rows"
    checks.append(Check(column.expr, "max", _EXACT, too_large, "Pass it as weight=."))
    checks.append(_sum_below(column, _MOST_ROWS, too_large, "Pass it as weight=."))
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
        f"pe.softmax({column.name!r}), and percentages with {column.code} / 100. Mend a rounding "
        f"error with {column.code}.clip(0, 1)."
    )
    return within(column, 0, 1, "has values outside [0, 1]", fix)


def fit_default_threshold(column: Column) -> list[Check]:
    fix = (
        "The default threshold, 0.5, is for probabilities. Pass threshold=, such as 0 for logits, "
        f"or mend a rounding error with {column.code}.clip(0, 1)."
    )
    return within(column, 0, 1, "has values outside [0, 1]", fix)


def unit_sum(excessive: pl.Expr, score: Column, needed_by: str) -> Check:
    problem = f"The {score} sums to more than 1 over the classes"
    fix = (
        f"But {needed_by} takes the classes as exclusive. Turn each row of logits into "
        "probabilities with pe.softmax(), not with a sigmoid for each class."
    )
    return Check(excessive, "sum", 0, problem, fix)


def answered(pred: Column, is_asked: pl.Expr) -> Check:
    """A model that skips its hard rows would look better than one that tries them."""
    fix = 'Pass unanswered="wrong" to count them as misses, or unanswered="drop" to leave them out.'
    problem = f"The {pred} has no answer where there is a truth"
    return Check(pred.expr.is_null() & is_asked, "sum", 0, problem, fix)


def score_against_pred(score: Column, pred: Column, flagged: pl.Expr) -> Pattern:
    """A single score should be higher where the prediction is positive."""
    sides = (pl.when(side).then(score.expr) for side in (flagged, ~flagged))
    ends = [Aggregate(side, end) for side in sides for end in ("min", "max")]
    return Pattern(ends, partial(_judge_order, score, pred))


def _judge_order(score: Column, pred: Column, rows: int, ends: list[float]) -> None:
    lowest_flagged, highest_flagged, lowest_cleared, highest_cleared = ends
    problem = f"The {score} does not rise with the {pred}"
    meant = f"If the two are unrelated, pass score={score.code} without pred=."
    overlap = highest_cleared > (lowest_flagged + highest_flagged) / 2
    if overlap and 0.5 <= min(ends) <= max(ends) <= 1:
        advice = _OF_PREDICTED_CLASS.format(score=score)
        raise EvalError(f"{problem}, and is never below 0.5. {advice} {meant}")
    if lowest_cleared > highest_flagged and rows >= MANY_ROWS:
        raise EvalError(
            f"{problem}: every row predicted negative outscores those predicted positive. A single "
            f"score is the positive class's. Pass score=1 - {score.code}, or the other class in "
            f"positive=. {meant}"
        )


def all_flagged(score: Column, is_positive: pl.Expr) -> Pattern:
    """For the default threshold, where there is no prediction to hold the score against."""
    found = [Aggregate(score.expr, "min"), Aggregate(score.expr, "max")]
    return Pattern([*found, Aggregate(~is_positive, "sum")], partial(_judge_range, score))


def _judge_range(score: Column, rows: int, found: list[float]) -> None:
    """A confidence fills much of 0.5 to 1. So may a probability, but only of a common class."""
    lowest, highest, negatives = found
    if 0.5 <= lowest <= highest - 0.25 and negatives >= max(MANY_ROWS, rows / 4):
        raise EvalError(
            f"The {score} is never below 0.5, so every row is predicted positive. "
            f"{_OF_PREDICTED_CLASS.format(score=score)} If it is not that, pass threshold=0.5."
        )


def lost_beside_heavy_rows() -> Pattern:
    """For a sweep that streams, and so has FN and TN only as the total less a running sum."""
    weight = pl.when(pl.col("weight") > 0).then("weight")
    return Pattern([Aggregate(weight, "min"), Aggregate(weight, "sum")], _judge_weights)


def _judge_weights(rows: int, found: list[float]) -> None:
    lightest, total = found
    if lightest < total * _LEAST_SHARE:
        raise EvalError(
            "Some weights are so much lighter than their total that low_memory=True would round "
            "them out of fn and tn. Leave out low_memory, and name the thresholds in at= if memory "
            "is short."
        )
