"""The kind of metric that is a formula over TP, FP, FN and TN."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Self

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import ONE_CLASS, Average, Averaging, Needs
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import DECLARED, Metric, Rebuilt, Scarcity
from polars_eval._plans import aggregate, join, nan_to_null, with_nulls
from polars_eval._results import COUNTS
from polars_eval._tables.counts import (
    COUNT_COLUMNS,
    Counts,
    class_counts,
    corners,
    mean_of_classes,
    pooled_counts,
    row_counts,
)
from polars_eval._tables.label_sums import row_outcomes
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading


class LabelMetric(Metric):
    """A metric of the predicted class."""

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(labels=True)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return "cells"


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMetric(LabelMetric):
    """A formula over `tp`, `fp`, `fn` and `tn`. Averages, folds and intervals come with it.

    Attributes:
        formula: From the counts to an expression. 0/0 becomes null.
        undefined_as: What an undefined class counts as inside an average. By default it is skipped.
        trials: For a proportion, its denominator. That gives it Wilson's and the exact intervals.
        all_classes: A formula that replaces averaging. It aggregates the counts of all classes.
        is_class_mean: Whether that formula counts every class alike, however rare.
        of_label_set: What replaces averaging in a multilabel log: a row's value from its counts.

    Examples:
        >>> g_mean = ConfusionMetric(
        ...     "g_mean", lambda c: (c.tp / (c.tp + c.fn) * c.tn / (c.tn + c.fp)).sqrt()
        ... )
    """

    formula: Callable[[Counts], pl.Expr]
    _: KW_ONLY
    undefined_as: float | None = None
    trials: Callable[[Counts], pl.Expr] | None = None
    all_classes: Callable[[Counts], pl.Expr] | None = None
    is_class_mean: bool = False
    of_label_set: Callable[[Counts], pl.Expr] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        message = (
            f"The formula of {self.name!r} must turn the counts into an expression of them "
            "alone, as in lambda c: c.tp / (c.tp + c.fp)."
        )
        try:
            value = self.formula(COUNT_COLUMNS)
        except TypeError as error:
            raise EvalError(f"{message} It raised: {error}") from error
        if not isinstance(value, pl.Expr) or not set(value.meta.root_names()) <= set(COUNTS):
            raise EvalError(message)
        DECLARED.update(dict.fromkeys((self.name, *self.aliases), self))

    @property
    def overall(self) -> bool:
        return self.all_classes is not None

    @property
    def is_share_of_answers(self) -> bool:
        return self.is_row_mean and self.overall and self.trials is not None

    def of(self, counts: Counts) -> pl.Expr:
        """The formula's value, with null for undefined."""
        return nan_to_null(self.formula(counts).cast(pl.Float64))

    def averaged(self, how: Averaging, classes: Counts) -> pl.Expr:
        """Aggregate the counts of the classes that are present in a group."""
        if self.all_classes is not None:
            return self.all_classes(classes)
        if how.average == "micro":
            return self.of(Counts(*(getattr(classes, name).sum() for name in COUNTS)))
        return self.over_labels(how, classes)

    def over_labels(self, how: Averaging, labels: Counts) -> pl.Expr:
        """The macro or the weighted mean of binary questions."""
        return mean_of_classes(self._counted(how, labels), labels.tp + labels.fn, how.average)

    def of_row(self, how: Averaging, row: Counts) -> pl.Expr:
        """What a row of a multilabel log adds to a mean over rows, from its own counts."""
        if self.of_label_set is not None:
            return self.of_label_set(row).cast(pl.Float64)
        if self.undefined_as is None or how.skip_undefined:
            return self.of(row)
        is_empty = row.tp + row.fp + row.fn == 0  # and predicted so, which is wholly right
        return pl.when(is_empty).then(1.0 - self.undefined_as).otherwise(self._counted(how, row))

    def over_rows(self, how: Averaging, rows: Counts, weight: pl.Expr) -> pl.Expr:
        return mean_of_classes(self.of_row(how, rows), weight, "weighted")

    def is_over_rows(self, average: Average) -> bool:
        return super().is_over_rows(average) if self.of_label_set is None else average != "none"

    def _counted(self, how: Averaging, counts: Counts) -> pl.Expr:
        if self.undefined_as is None or how.skip_undefined:
            return self.of(counts)
        return self.of(counts).fill_null(self.undefined_as)

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        by_row = any(
            m.needs_truth and m.is_over_rows(a) for m in metrics.values() for a in averages
        )
        return Wanted({"rows": row_outcomes(log)} if log.multilabel and by_row else {})

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        counts = replace(COUNT_COLUMNS, weighted=reading.log.weighted)
        if how.average in ONE_CLASS:
            return table.with_columns(**{n: m.of(counts) for n, m in metrics.items()})
        # Exclusive classes' shares of the predictions sum to 1 whatever the model does.
        table = with_nulls(table, [name for name, m in metrics.items() if not m.needs_truth])
        if not (metrics := {name: m for name, m in metrics.items() if m.needs_truth}):
            return table
        if reading.log.multilabel:
            return cls._add_for_label_sets(table, reading, metrics, how)
        values = [m.averaged(how, counts).alias(name) for name, m in metrics.items()]
        return join(table, aggregate(class_counts(reading), reading.keys, values), reading.keys)

    @classmethod
    def _add_for_label_sets(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        """Each label is a binary question, so a formula of exclusive classes does not apply."""
        keys, c = reading.keys, COUNT_COLUMNS
        by_row = {name: m for name, m in metrics.items() if m.is_over_rows(how.average)}
        by_label = {name: m for name, m in metrics.items() if name not in by_row}
        if by_row:
            values = [m.over_rows(how, c, pl.col("weight")).alias(n) for n, m in by_row.items()]
            table = join(table, aggregate(row_counts(reading), keys, values), keys)
        if by_label and how.average == "micro":
            values = [m.of(c).alias(name) for name, m in by_label.items()]
            table = join(table, pooled_counts(reading).select(*keys, *values), keys)
        elif by_label:
            values = [m.over_labels(how, c).alias(name) for name, m in by_label.items()]
            table = join(table, aggregate(class_counts(reading), keys, values), keys)
        return table

    def expression(self, call: Call) -> pl.Expr:
        return call.of_counts(self.formula)

    def denominator(self, counts: Counts) -> pl.Expr | None:
        return None if self.trials is None else self.trials(counts)

    def rests_on(self, actual: pl.Expr, flagged: pl.Expr) -> list[pl.Expr]:
        if self.trials is None:
            return []
        return [self.trials(Counts(*(c.cast(pl.Float64) for c in corners(actual, flagged)))) > 0]

    def compares(self, actual: pl.Expr) -> list[pl.Expr]:
        """A formula of all four counts, such as MCC, needs enough rows on both sides."""
        return [actual, ~actual] if self.trials is None and self._reads == set(COUNTS) else []

    def scarcity(self, average: Average) -> Scarcity | None:
        if average in ONE_CLASS:
            return None
        if self.overall and self.trials is None:
            return "rarest_classes" if self.is_class_mean else "outside_the_largest_class"
        # A plain count, or a share of the other classes' rows too, does not hang on a rare class.
        is_spared = len(self._reads) == 1 or (self.trials is not None and "tn" in self._reads)
        return "rarest_classes" if average == "macro" and not is_spared else None

    @cached_property
    def _reads(self) -> set[str]:
        return set((self.trials or self.formula)(COUNT_COLUMNS).meta.root_names())
