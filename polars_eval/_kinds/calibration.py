"""The kinds of metric that compare scores with outcomes through sums in bins of the score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from operator import or_
from typing import Literal, Self

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._expressions.binding import field, with_table
from polars_eval._expressions.call import Call
from polars_eval._expressions.guards import as_float
from polars_eval._expressions.score_values import (
    Scored,
    of_classes,
    of_pool,
    of_positive,
    of_top_label,
)
from polars_eval._inputs.arguments import Needs
from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.bin_noise import noise_interval
from polars_eval._kinds.fits import Read, fitted, fitted_interval
from polars_eval._kinds.metric import OwnInterval, Scarcity
from polars_eval._kinds.scored import Scope, ScoreMetric
from polars_eval._plans import aggregate, join, ratio
from polars_eval._tables.bins import (
    LOGIT_BINS,
    WEIGHT,
    Bins,
    FixedBins,
    QuantileBins,
    Question,
    keys_of,
    quantile_bucket,
    uniform_bucket,
)
from polars_eval._tables.counts import group_table, mean_of_classes
from polars_eval._tables.read import Wanted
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
        reads: The function of `_tables.recalibration` that gives it.
    """

    reads: Read

    @property
    def bins(self) -> Bins:
        return LOGIT_BINS

    def expression(self, call: Call) -> pl.Expr:
        raise EvalError(
            f"{self.name} comes from a fitted regression, so it is not an expression. Use "
            f'group_metrics(metrics="{self.name}"), with by= for groups.'
        )

    def table(self, reading: Reading, question: Question) -> pl.LazyFrame:
        return fitted(self.reads, question, reading, None).lazy()

    def own_interval(self, log: Log, average: Average) -> OwnInterval | None:
        return fitted_interval(self.reads, log, average)


@dataclass(frozen=True, eq=False, repr=False)
class BinnedError(CalibrationMetric):
    """The mean gap between the scores and the outcomes of bins."""

    count: int
    strategy: Literal["uniform", "quantile"]
    top_label: bool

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
            near_unit_sum=self.name if together else None,
        )
        return super().needs(averages) | own

    def table(self, reading: Reading, question: Question) -> pl.LazyFrame:
        gap = (pl.col("positives") - pl.col("scores")).abs()
        value = ratio(gap.sum(), WEIGHT.sum()).alias("estimate")
        return aggregate(self.bins.sums(reading, question), keys_of(reading, question), [value])

    def expression(self, call: Call) -> pl.Expr:
        scope, average = self.scope(call.log, call.how.average), call.how.average
        if self.top_label:
            return of_top_label(call, self._of_rows)
        if scope == "classes":
            return of_classes(call, self._of_rows, partial(mean_of_classes, average=average))
        return (of_pool if scope == "pooled" else of_positive)(call, self._of_rows)

    def own_interval(self, log: Log, average: Average) -> OwnInterval | None:
        scope = self.scope(log, average)
        return scope and noise_interval(self.bins, self.question(scope), log, average)

    def rests_on(self, actual: pl.Expr, flagged: pl.Expr) -> list[pl.Expr]:
        return []

    def _of_rows(self, rows: Scored) -> pl.Expr:
        """Sums run down the falling scores, and are read where a bin ends."""
        outcome, score = as_float(rows.is_positive), as_float(rows.score)
        weight = outcome * 0 + (1.0 if rows.weight is None else rows.weight)
        weighty = pl.struct(score=score, weight=weight, error=weight * (outcome - score))
        ordered = pl.element().sort_by(field("score"), descending=True)
        running = pl.struct(field("score"), field("weight").cum_sum(), field("error").cum_sum())
        entries = running.filter(_ends_a_run(field("score")))
        total = field("weight").max()
        bucket = uniform_bucket(field("score"), self.count)
        if self.strategy == "quantile":
            bucket = quantile_bucket(field("weight"), total, self.count)
        errors = field("error").filter(_ends_a_run(bucket))
        value = ratio((errors - errors.shift(fill_value=0.0)).abs().sum(), total)
        return with_table(
            weighty.filter(weight > 0), with_table(ordered, with_table(entries, value))
        )


def _ends_a_run(values: pl.Expr) -> pl.Expr:
    return values.ne_missing(values.shift(-1))
