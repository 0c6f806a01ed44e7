"""What the metrics of the score share: which rows a value is of, and averaging over classes."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal, Self, TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Average, Averaging, Needs
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Metric
from polars_eval._plans import aggregate, join, with_nulls
from polars_eval._tables.counts import class_support, mean_of_classes
from polars_eval._tables.reading import Reading

# The positive class against the rest; each class against the rest; all pairs of a row and a class
# as one binary question; all classes at once; or each row's labels, in a multilabel log.
Scope: TypeAlias = Literal["positive", "classes", "pooled", "overall", "rows"]


class ScoreMetric(Metric):
    """A metric of the score."""

    def needs(self, averages: Sequence[Average]) -> Needs:
        pooled = "micro" in averages and not self.overall
        return Needs(
            scores=self.name, complement="a micro average of a single score" if pooled else None
        )

    def scope(self, log: Log, average: Average) -> Scope | None:
        """What its value under this average comes from, if it has one."""
        if average == "auto":
            average = "macro" if log.positive is None else "binary"
        if average == "none":
            return "classes" if self.per_class else None
        if average == "samples":
            return self._scope_of_samples()
        if log.multilabel:  # whose labels are not exclusive, as a formula of all classes assumes
            return "pooled" if average == "micro" else "classes"
        if (average == "binary" and self.per_class) or (log.scoring == "single" and self.overall):
            return "positive"
        return "overall" if self.overall else "pooled" if average == "micro" else "classes"

    def _scope_of_samples(self) -> Scope:
        if not self.is_row_mean:
            raise EvalError(
                f'{self.name} needs many rows, so "samples" has no values to average. '
                'Use "micro" or "macro".'
            )
        return "pooled"  # every row has as many labels

    @classmethod
    def values(
        cls, reading: Reading, metrics: Mapping[str, Self], scope: Scope, average: Average
    ) -> pl.LazyFrame:
        """The keys and the metrics, and for the scope "classes", `class`."""
        raise NotImplementedError

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        keys, average = reading.keys, how.average
        shares: dict[Scope | None, dict[str, Self]] = {}
        for name, metric in metrics.items():
            shares.setdefault(metric.scope(reading.log, average), {})[name] = metric
        for scope, share in shares.items():
            if scope is None:
                table = with_nulls(table, share)
                continue
            compute = partial(cls.values, reading, share, scope, average)
            if scope != "classes":
                table = join(table, compute(), keys)
                continue
            by_class = reading.once(tuple(share.items()), compute)  # several averages may want it
            if average == "none":
                table = join(table, by_class, [*keys, "class"])
                continue
            present = join(class_support(reading), by_class, [*keys, "class"])
            means = (mean_of_classes(pl.col(n), pl.col("support"), average).alias(n) for n in share)
            table = join(table, aggregate(present, keys, means), keys)
        return table
