"""What the formulas of the metrics that need no counts and no sweep get to see."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._inputs.labels import Label
from polars_eval._plans import ratio


@dataclass(frozen=True, eq=False)
class Rows:
    """A group's complete rows, as Float64. For a probability, `truth` is 1 or 0.

    `weight` is None where every row counts once. `centre`, where a first pass has found it, is a
    column that holds the group's mean truth.
    """

    truth: pl.Expr
    pred: pl.Expr
    weight: pl.Expr | None
    centre: pl.Expr | None = None

    @property
    def error(self) -> pl.Expr:
        return self.pred - self.truth

    @property
    def total(self) -> pl.Expr:
        return self.truth.count().cast(pl.Float64) if self.weight is None else self.weight.sum()

    def sum(self, values: pl.Expr) -> pl.Expr:
        if self.weight is None:
            return values.sum()
        # An infinite value on a row of weight 0 must not turn the sum into NaN.
        return (values * pl.when(self.weight > 0).then(self.weight)).sum()

    def mean(self, values: pl.Expr) -> pl.Expr:
        return ratio(self.sum(values), self.total)


@dataclass(frozen=True, eq=False)
class Pairs:
    """A group's pairs of truth and prediction, each with a weight above 0. A pair may repeat.

    Attributes:
        truth: The actual class's place on an ordered scale, as Float64.
        pred: The predicted class's place.
        matches: Whether a pair is the given (truth, prediction).
    """

    truth: pl.Expr
    pred: pl.Expr
    weight: pl.Expr
    matches: Callable[[Label, Label], pl.Expr]


def own_score(classes: Sequence[Rows]) -> pl.Expr:
    """Each row's score for its actual class."""
    return pl.coalesce(pl.when(rows.truth == 1).then(rows.pred) for rows in classes)
