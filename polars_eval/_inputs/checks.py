"""Checks on the values in a column.

A check is one more aggregate of the reduction, judged on the small table. So it costs no pass of
its own and holds no rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import inf
from sys import float_info
from typing import Literal, TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column

Reduce: TypeAlias = Literal["min", "max", "sum"]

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

_NO_ROW: Mapping[Reduce, float] = {"sum": 0}
_WHOLE: Mapping[Reduce, float] = {"min": -_EXACT, "max": _EXACT}
_UNIT: Mapping[Reduce, float] = {"min": 0, "max": 1}
_OUTSIDE, _CLIP = "has values outside [0, 1]", "a rounding error with {code}.clip(0, 1)."
_SIGMOID = (
    "But {by} needs probabilities. Give each logit a sigmoid of its own, with "
    "{code}.arr.eval(1 / (1 + (-pl.element()).exp()))"
)
_BAD_WEIGHT = "has negative or infinite values"
_MEND_WEIGHT = "A {argument} is finite and at least 0: correct those rows, or filter them out."
_LARGE_COUNT = "is too large for a count of rows", "Pass it as weight=."
_LEAVE_OUT = "To leave those rows out,"

# Each fault of a column: the limits that show it, the problem, and the fix.
_FAULTS: Mapping[str, tuple[Mapping[Reduce, float], str, str]] = {
    "nan": (_NO_ROW, "holds NaN", _LEAVE_OUT + " pass {code}.fill_nan(None) in its place."),
    "nan among": (
        _NO_ROW,
        "holds NaN",
        _LEAVE_OUT + " apply fill_nan(None) to each score: in a list, with list.eval().",
    ),
    "infinite": (
        _NO_ROW,
        "is infinite",
        "Correct those rows, or drop them with filter({code}.is_finite()).",
    ),
    "inexact": (
        _WHOLE,
        "has numbers too large for Float64 to hold exactly",
        "Subtract one offset from truth and prediction while they are whole numbers, or accept the "
        "rounding with {code}.cast(pl.Float64).",
    ),
    "wide": (
        _WHOLE,
        "has 128-bit integers too large to tell apart",
        "Pass {code}.cast(pl.Int64), or .rank() if they do not fit.",
    ),
    "digits": (
        _NO_ROW,
        "has values that differ only past the digits of a Float64",
        "Pass {code}.rank() to keep them apart, or .cast(pl.Float64) to let them tie.",
    ),
    "negative": ({"min": 0}, _BAD_WEIGHT, _MEND_WEIGHT),
    "heavy": (
        {"sum": float_info.max / 8},
        f"{_BAD_WEIGHT}, or is too large to add up",
        _MEND_WEIGHT,
    ),
    "large count": ({"max": _EXACT}, *_LARGE_COUNT),
    "many": ({"sum": _MOST_ROWS}, *_LARGE_COUNT),
    "fraction": (
        _NO_ROW,
        "has fractions",
        "A count is a whole number of rows. Pass fractions as weight=.",
    ),
    "no probability": (
        _UNIT,
        _OUTSIDE,
        "But {by} needs probabilities. Convert logits with pe.softmax({name!r}), and percentages "
        "with {code} / 100. Mend " + _CLIP,
    ),
    "no threshold": (
        _UNIT,
        _OUTSIDE,
        "The default threshold, 0.5, is for probabilities. Pass threshold=, such as 0 for logits, "
        "or mend " + _CLIP,
    ),
    "no probability of a label": (_UNIT, _OUTSIDE, _SIGMOID + "."),
    "no threshold of a label": (_UNIT, _OUTSIDE, _SIGMOID + ", or pass threshold=0."),
    "excessive": (
        _NO_ROW,
        "sums to more than 1 over the classes",
        "But {by} takes the classes as exclusive. Turn each row of logits into probabilities with "
        "pe.softmax(), not with a sigmoid for each class.",
    ),
    "misfit": (
        _NO_ROW,
        "has a list whose length differs from classes=",
        "Give each row one score per class, in the order of classes=.",
    ),
    # A model that skips its hard rows would look better than one that tries them.
    "unanswered": (
        _NO_ROW,
        "has no answer where there is a truth",
        'Pass unanswered="wrong" to count them as misses, or unanswered="drop" to leave them out.',
    ),
    "nothing to miss": (
        _NO_ROW,
        "has no answer where the truth has no label to miss",
        'Pass unanswered="drop", or fill those rows with a wrong label.',
    ),
}


@dataclass(frozen=True, eq=False)
class Aggregate:
    """One number of all the rows, which the reduction gathers on its way."""

    values: pl.Expr
    reduce: Reduce

    def reduced(self, values: pl.Expr) -> pl.Expr:
        """Reduce the rows' values, or earlier reductions of them."""
        reduced: pl.Expr = getattr(values, self.reduce)()
        return reduced.cast(pl.Float64)


@dataclass(frozen=True, eq=False)
class Check(Aggregate):
    """Fails when the minimum of `values` is below `limit`, or their maximum or sum above it."""

    limit: float
    problem: str
    fix: str

    def judge(self, found: float | None) -> None:
        if found is not None and (
            found < self.limit if self.reduce == "min" else found > self.limit
        ):
            total = f"{found:.3g} in all" if self.limit else f"in {found:,.0f} of its rows"
            detail = total if self.reduce == "sum" else f"such as {found!r}"
            raise EvalError(f"{self.problem}, {detail}. {self.fix}")


@dataclass(frozen=True, eq=False)
class Pattern:
    """A check on several aggregates. `judge` gets the row count and them, if none is null."""

    aggregates: Sequence[Aggregate]
    judge: Callable[[int, list[float]], None]


def check(fault: str, column: Column, values: pl.Expr | None = None, by: str = "") -> list[Check]:
    """`values` marks the faulty rows, unless the column has limits. `by` is what needs those."""
    limits, problem, fix = _FAULTS[fault]
    fix = fix.format(code=column.code, name=column.name, argument=column.argument, by=by)
    values = column.expr if values is None else values
    values = values.cast(pl.Float64) if limits.get("sum") else values
    return [Check(values, end, limits[end], f"The {column} {problem}", fix) for end in limits]


def no_nan(column: Column, fault: str = "nan") -> list[Check]:
    return check(fault, column, column.expr.is_nan()) if column.dtype.is_float() else []


def finite(column: Column) -> list[Check]:
    if column.exact is not None:
        return check("inexact", column)
    is_infinite = (column.expr == inf) | (column.expr == -inf)  # faster than is_infinite()
    return (
        no_nan(column) + check("infinite", column, is_infinite) if column.dtype.is_float() else []
    )


def valid_weight(column: Column) -> list[Check]:
    return no_nan(column) + check("negative", column) + check("heavy", column)


def valid_count(column: Column) -> list[Check]:
    fractions = check("fraction", column, column.expr % 1 > 0) if column.dtype.is_float() else []
    return valid_weight(column) + check("large count", column) + check("many", column) + fractions


def valid_score(column: Column) -> list[Check]:
    return check("wide", column) if column.narrowed else no_nan(column)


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
