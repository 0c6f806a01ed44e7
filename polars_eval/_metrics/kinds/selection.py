"""The kinds of metric that describe a model's output alone, and so count unlabelled rows too."""

from collections.abc import Mapping, Sequence
from typing import Self

import polars as pl

from polars_eval._inputs.averages import ONE_CLASS, Average, Averaging
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.confusion import ConfusionMetric
from polars_eval._metrics.kinds.probability import ProbabilityMetric
from polars_eval._metrics.kinds.scored import Scope
from polars_eval._plans import with_nulls
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading

# Exclusive classes' shares sum to 1 whatever the model does, so these metrics have no average.


class SelectionMetric(ConfusionMetric):
    """A formula of `tp + fp` and the total, which are the same whatever the truth."""

    @property
    def needs_truth(self) -> bool:
        return False

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        return Wanted()  # each row's outcomes serve only averages, and need a truth

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        if how.average not in ONE_CLASS:
            return with_nulls(table, metrics)
        return super().add_values(table, reading, metrics, how)


class ScoreSummary(ProbabilityMetric):
    """A formula of one class's scores."""

    @property
    def needs_truth(self) -> bool:
        return False

    def scope(self, log: Log, average: Average) -> Scope | None:
        scope = super().scope(log, average)
        return scope if scope == "positive" or average == "none" else None
