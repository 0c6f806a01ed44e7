"""The kind of metric that is a formula over TP, FP, FN and TN."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cached_property, partial
from typing import Self

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._expressions.call import Call
from polars_eval._expressions.label_values import of_counts
from polars_eval._inputs.averages import ONE_CLASS, Average, Averaging
from polars_eval._kinds.labelled import LabelMetric
from polars_eval._kinds.metric import DECLARED, Scarcity
from polars_eval._plans import aggregate, join, nan_to_null
from polars_eval._results import COUNTS
from polars_eval._tables.counts import (
    COUNT_COLUMNS,
    Counts,
    class_counts,
    corners,
    mean_of_classes,
)
from polars_eval._tables.reading import Reading


@dataclass(frozen=True, eq=False, repr=False)
class ConfusionMetric(LabelMetric):
    """A formula over `tp`, `fp`, `fn` and `tn`. Averages, folds and intervals come with it.

    Attributes:
        formula: From the counts to an expression. 0/0 becomes null.
        undefined_as: What an undefined class counts as inside an average. By default it is skipped.
        trials: For a proportion, its denominator. That gives it Wilson's and the exact intervals.
        all_classes: A formula that replaces averaging. It aggregates the counts of all classes.
        is_class_mean: Whether that formula counts every class alike, however rare.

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

    def of(self, counts: Counts) -> pl.Expr:
        """The formula's value, with null for undefined."""
        return nan_to_null(self.formula(counts).cast(pl.Float64))

    def averaged(self, how: Averaging, classes: Counts) -> pl.Expr:
        """Aggregate the counts of the classes that are present in a group."""
        if self.all_classes is not None:
            return self.all_classes(classes)
        if how.average == "micro":
            return self.of(Counts(*(getattr(classes, name).sum() for name in COUNTS)))
        values = self.of(classes)
        if self.undefined_as is not None and not how.skip_undefined:
            values = values.fill_null(self.undefined_as)
        return mean_of_classes(values, classes.tp + classes.fn, how.average)

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        if how.average in ONE_CLASS:
            return table.with_columns(**{n: m.of(COUNT_COLUMNS) for n, m in metrics.items()})
        values = [m.averaged(how, COUNT_COLUMNS).alias(name) for name, m in metrics.items()]
        return join(table, aggregate(class_counts(reading), reading.keys, values), reading.keys)

    def expression(self, call: Call) -> pl.Expr:
        return of_counts(call, self.of, partial(self.averaged, call.how))

    def denominator(self, average: Average) -> pl.Expr | None:
        if self.trials is None:
            return None
        if average in ONE_CLASS:
            return self.trials(COUNT_COLUMNS)
        return pl.col("weight") if self.overall else None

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
