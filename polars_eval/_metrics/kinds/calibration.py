"""The kinds of metric that compare scores with outcomes through sums in bins of the score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Literal, Self

import polars as pl

from polars_eval._inputs.arguments import Average, Needs
from polars_eval._inputs.log import Log
from polars_eval._metrics.calibration_fits.declared import FitValue, fitted_interval, noise_interval
from polars_eval._metrics.kinds.scored import Scope, ScoreMetric
from polars_eval._metrics.metric import OwnInterval, Scarcity
from polars_eval._plans import aggregate, join, ratio
from polars_eval._tables.bins import (
    LOGIT_BINS,
    WEIGHT,
    Bins,
    FixedBins,
    QuantileBins,
    Question,
    keys_of,
)
from polars_eval._tables.counts import group_table
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading


class CalibrationMetric(ScoreMetric):
    """A metric of the sums in some bins of the score."""

    @property
    def bins(self) -> Bins:
        raise NotImplementedError

    def table(self, reading: Reading, question: Question) -> pl.LazyFrame:
        """The keys of the question and `estimate`. A group may be left out."""
        raise NotImplementedError

    def question(self, scope: Scope) -> Question:
        assert scope != "rows"
        return "top_label" if self.overall or scope == "overall" else scope

    def needs(self, averages: Sequence[Average]) -> Needs:
        return super().needs(averages) | Needs(probabilities=self.name)

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        each = (
            metric.bins.wanted(log, metric.question(scope))
            for metric in metrics.values()
            for average in averages
            if (scope := metric.scope(log, average))
        )
        return reduce(or_, each, Wanted())

    @classmethod
    def values(
        cls, reading: Reading, metrics: Mapping[str, Self], scope: Scope, average: Average
    ) -> pl.LazyFrame:
        keys = [*reading.keys, *["class"] * (scope == "classes")]
        table = group_table(reading, "none") if scope == "classes" else reading.groups.lazy()
        for name, metric in metrics.items():
            found = metric.table(reading, metric.question(scope))
            table = join(table, found.rename({"estimate": name}), keys)
        return table.select(*keys, *metrics)

    def rests_on(self, actual: pl.Expr, flagged: pl.Expr) -> list[pl.Expr]:
        return [actual, ~actual]

    def scarcity(self, average: Average) -> Scarcity | None:
        return "rarest_classes" if average == "macro" and self.per_class else None


@dataclass(frozen=True, eq=False, repr=False)
class FittedMetric(CalibrationMetric):
    """A value of a logistic regression of the outcome on the score.

    Attributes:
        value: The function of `_tables.recalibration` that gives it.
    """

    value: FitValue

    @property
    def bins(self) -> Bins:
        return LOGIT_BINS

    def needs(self, averages: Sequence[Average]) -> Needs:
        return super().needs(averages) | Needs(logits=self.value != "ici")

    def table(self, reading: Reading, question: Question) -> pl.LazyFrame:
        from polars_eval._metrics.calibration_fits.recalibration import fitted_values

        return fitted_values(self.value, reading, question).lazy()

    def own_interval(self, log: Log, average: Average) -> OwnInterval | None:
        return fitted_interval(self.value, log, average)


@dataclass(frozen=True, eq=False, repr=False)
class BinnedError(CalibrationMetric):
    """The mean gap between the scores and the outcomes of bins."""

    count: int
    strategy: Literal["uniform", "quantile"]
    top_label: bool
    is_symmetric: bool = field(default=True, kw_only=True)

    @property
    def per_class(self) -> bool:
        return not self.top_label

    @property
    def bins(self) -> Bins:
        return (FixedBins.uniform if self.strategy == "uniform" else QuantileBins)(self.count)

    def needs(self, averages: Sequence[Average]) -> Needs:
        together = any(average != "none" for average in averages)
        own = Needs(
            all_classes=self.top_label,
            one_label=self.name if self.top_label else None,
            unit_sum=self.name if together else None,
        )
        return super().needs(averages) | own

    def table(self, reading: Reading, question: Question) -> pl.LazyFrame:
        gap = (pl.col("positives") - pl.col("scores")).abs()
        value = ratio(gap.sum(), WEIGHT.sum()).alias("estimate")
        return aggregate(self.bins.sums(reading, question), keys_of(reading, question), [value])

    def own_interval(self, log: Log, average: Average) -> OwnInterval | None:
        scope = self.scope(log, average)
        return scope and noise_interval(self.bins, self.question(scope), log, average)

    def rests_on(self, actual: pl.Expr, flagged: pl.Expr) -> list[pl.Expr]:
        return []
