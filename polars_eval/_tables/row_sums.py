"""What the formula of a mean over rows sees.

The formula is written once, against `Rows`. In an expression its sums are taken on the spot. A verb
runs it on `TracedRows`, which notes each sum as a total to stream, and answers from those.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from polars_eval._plans import over, ratio
from polars_eval._tables.reductions import Merge, Total, merged


@dataclass(frozen=True, eq=False)
class Rows:
    """A group's complete rows, as Float64. For a probability, `truth` is 1 or 0.

    `weight` is None where every row counts once.
    """

    truth: pl.Expr
    pred: pl.Expr
    weight: pl.Expr | None

    @property
    def error(self) -> pl.Expr:
        return self.pred - self.truth

    @property
    def total(self) -> pl.Expr:
        return self.truth.count().cast(pl.Float64) if self.weight is None else self.weight.sum()

    def sum(self, values: pl.Expr) -> pl.Expr:
        return self._reduce("sum", self.weighed(values))

    def mean(self, values: pl.Expr) -> pl.Expr:
        return self.sum(values) / self.total

    def max(self, values: pl.Expr) -> pl.Expr:
        return self._reduce("max", self._counted(values))

    def spread_of_truth(self) -> pl.Expr:
        """The sum of squares around the mean. It is exactly 0 for a constant truth."""
        offset = self.truth - self._counted(self.truth).min()
        return self.sum((offset - self.mean(offset)) ** 2)

    def weighed(self, values: pl.Expr) -> pl.Expr:
        # An infinite value on a row of weight 0 must not turn the sum into NaN.
        return values if self.weight is None else values * self._counted(self.weight)

    def _counted(self, values: pl.Expr) -> pl.Expr:
        return values if self.weight is None else pl.when(self.weight > 0).then(values)

    def _reduce(self, merge: Merge, values: pl.Expr) -> pl.Expr:
        return merged(values, merge)


@dataclass(frozen=True, eq=False)
class TracedRows(Rows):
    """Its aggregates read a table of `Sums`, which is to have `totals`."""

    prefix: str = "total"
    totals: dict[str, Total] = field(default_factory=dict)

    @property
    def total(self) -> pl.Expr:
        return pl.col("weight").sum()

    @property
    def is_anchored(self) -> bool:
        """Whether the table needs the key that `with_anchor` adds."""
        return any("anchor" in total.values.meta.root_names() for total in self.totals.values())

    def mean(self, values: pl.Expr) -> pl.Expr:
        return ratio(self.sum(values), self.total)  # null, which a mean over classes leaves out

    def with_anchor(self, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """Squares are summed around a truth of the same batch and group, lest digits cancel."""
        return rows.with_columns(anchor=over(self._counted(self.truth).min(), keys))

    def spread_of_truth(self) -> pl.Expr:
        offset = self.truth - pl.col("anchor")
        first, second = (self._note("sum", self.weighed(offset**power)) for power in (1, 2))
        anchor, weight = pl.col("anchor") - pl.col("anchor").min(), pl.col("weight")
        shift = anchor - ratio((first + weight * anchor).sum(), self.total)
        return (second + shift * (2 * first + weight * shift)).sum()

    def _reduce(self, merge: Merge, values: pl.Expr) -> pl.Expr:
        return merged(self._note(merge, values), merge)

    def _note(self, merge: Merge, values: pl.Expr) -> pl.Expr:
        for name, total in self.totals.items():
            if total.merge == merge and total.values.meta.eq(values):
                return pl.col(name)
        name = f"{self.prefix}_{len(self.totals)}"
        self.totals[name] = Total(merge, values)
        return pl.col(name)


@dataclass(frozen=True, eq=False)
class ClassScores:
    """What a row's scores for all classes say of its actual class, as Float64.

    Attributes:
        own: The actual class's score.
        above: How many classes score higher.
        tied: How many score the same, itself included.
        squared_error: The sum over the classes of (score − outcome)².
        n_classes: How many there are.
    """

    own: pl.Expr
    above: pl.Expr
    tied: pl.Expr
    squared_error: pl.Expr
    n_classes: pl.Expr

    @classmethod
    def of_columns(cls, n_classes: int) -> "ClassScores":
        own, above, tied, squared_error = map(pl.col, ("own", "above", "tied", "squared_error"))
        return cls(own, above, tied, squared_error, pl.lit(n_classes))
