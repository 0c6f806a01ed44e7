"""The kind of metric for which it matters which class was mistaken for which."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.arguments import Average, Averaging, Needs, Price
from polars_eval._inputs.labels import Label, as_label, kind_of
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.confusion import LabelMetric
from polars_eval._metrics.metric import Metric, Rebuilt, Scarcity
from polars_eval._plans import aggregate, join, ratio, with_nulls
from polars_eval._tables.counts import Counts, Mistakes
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total


@dataclass(frozen=True, eq=False, repr=False)
class MistakeMetric(LabelMetric):
    """A formula over the pairs of an actual and a predicted class.

    Attributes:
        ordered: Whether it reads the classes' places on a scale.
        labels: The classes that it names.
    """

    formula: Callable[[Mistakes], pl.Expr]
    _: KW_ONLY
    ordered: bool = False
    labels: Sequence[Label] = ()

    @property
    def per_class(self) -> bool:
        return False

    def needs(self, averages: Sequence[Average]) -> Needs:
        return super().needs(averages) | Needs(one_label=self.name)

    def require_fit(self, log: Log) -> None:
        assert log.classes is not None
        truth = log.classes.truth
        for label in self.labels:
            as_label(truth, label, self.name)
        if self.ordered and log.classes.order is None and kind_of(truth) == "text":
            raise EvalError(
                f"{self.name} needs the order of the classes, and the {truth} is text. "
                "List them in order in classes=, or make the column an Enum."
            )

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        cells = reading.cells.filter(reading.cells["weight"] > 0)
        if (reading.cells["pred"] == len(reading.classes)).any():
            raise EvalError(
                f"{listing(metric.name for metric in metrics.values())} must know which class was "
                'predicted, and unanswered="wrong" names none. Pass unanswered="drop", or fill the '
                "predictions with a class of their own."
            )
        if cells.is_empty() or how.average == "none":
            return with_nulls(table, metrics)
        for name, metric in metrics.items():
            metric._require_among(reading.classes)
            rows, value = metric._value(reading, cells.lazy())
            table = join(table, aggregate(rows, reading.keys, [value.alias(name)]), reading.keys)
        return table

    def of(self, counts: Counts) -> pl.Expr:
        raise EvalError(
            f"{self.name} is a metric of pairs of classes, and a threshold has four outcomes. "
            "Price them with cost_fp=, cost_fn=, cost_tp= and cost_tn=, or use kappa."
        )

    def scarcity(self, average: Average) -> Scarcity | None:
        return "outside_the_largest_class" if self.ordered else None

    def _require_among(self, classes: Sequence[Label | None]) -> None:
        known = set(classes)
        if unknown := [label for label in dict.fromkeys(self.labels) if label not in known]:
            raise EvalError(
                f"{self.name} names {listing(unknown)}, but the classes are {listing(classes)}. "
                "Correct it, or list a class that has no rows in classes=."
            )

    def _value(self, reading: Reading, cells: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.Expr]:
        """A table with the keys, and the aggregate of it."""
        assert reading.log.classes is not None
        classes, is_declared = reading.classes, reading.log.classes.order is not None
        positions = {label: index for index, label in enumerate(classes)}

        def matches(truth: Label, pred: Label) -> pl.Expr:
            return (pl.col("truth") == positions[truth]) & (pl.col("pred") == positions[pred])

        def place(column: str) -> pl.Expr:
            if is_declared or not self.ordered or len(classes) == 2:
                return pl.col(column).cast(pl.Float64)
            # An integer is its own place, so a rating that nobody gave still counts as a step.
            return pl.col(column).replace_strict(dict(enumerate(classes)), return_dtype=pl.Float64)

        mistakes = Mistakes(place("truth"), place("pred"), pl.col("weight"), matches)
        return cells, self.formula(mistakes)


@dataclass(frozen=True, eq=False, repr=False)
class RowCost(MistakeMetric):
    """The mean or the total of what each row costs. Its `formula` is of the fixed amounts alone."""

    prices: Sequence[Price]

    def needs(self, averages: Sequence[Average]) -> Needs:
        return super().needs(averages) | Needs(prices={self.slot: self.prices})

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        totals = {m.slot: Total("sum", log.weighed(pl.col(m.slot))) for m in metrics.values()}
        return Wanted({"costs": Sums(totals)})

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        return pl.col(self.slot)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return Metric.rebuilt_from(self, average)

    def _value(self, reading: Reading, cells: pl.LazyFrame) -> tuple[pl.LazyFrame, pl.Expr]:
        total = pl.sum(self.slot)
        return reading.sums["costs"], ratio(total, pl.sum("weight")) if self.is_row_mean else total
