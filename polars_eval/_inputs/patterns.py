"""Patterns in the scores and weights which show that they are not what the call takes them for."""

from functools import partial

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.checks import MANY_ROWS, Aggregate, Pattern
from polars_eval._inputs.columns import Column

_LEAST_SHARE = 1e-13  # of a Float64 sum, which leaves three digits
_OF_PREDICTED_CLASS = (
    "It looks like the confidence in the predicted class, as PyCaret writes it, but is read as the "
    "score of the positive class. Where the prediction is negative, pass 1 - {score.code}."
)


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
