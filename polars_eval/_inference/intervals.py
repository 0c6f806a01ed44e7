"""From one read of a log to estimates with their intervals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._inference.methods import (
    RESAMPLED,
    Settings,
    closed_forms,
    no_clusters,
    possible_averages,
    require_closed_form,
)
from polars_eval._inference.sample_columns import design_columns, is_resampled, role_of, wanted_for
from polars_eval._inputs.arguments import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.kinds.ranking import PLACEMENT_MOMENTS
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric
from polars_eval._plans import Schema
from polars_eval._results import INTERVALS
from polars_eval._statistics.basics import quietly
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading

if TYPE_CHECKING:
    from polars_eval._statistics.estimate import Estimate


@dataclass(frozen=True, eq=False)
class Measured:
    """One metric under one average. `cases` has the keys, `n`, `n_missing` and their `order`."""

    metric: Metric
    cases: pl.DataFrame
    estimate: "Estimate"


@dataclass(frozen=True, eq=False)
class Intervals:
    """Estimates with their intervals, for any verb.

    Resolve the log with `resolve_units`. Add `wanted(log)` to the read, and call `table` on its
    `Reading`, which may be `regrouped` first.

    Attributes:
        only_fitting: Whether to leave out the metrics that the method does not fit, not raise.
    """

    measures: Measures
    settings: Settings
    _: KW_ONLY
    method: str = "auto"
    only_fitting: bool = False

    def wanted(self, log: Log) -> Wanted:
        """All that `table` needs, for the estimates too."""
        self.measures.columns(log)  # for its check on the metrics' names
        if log.has("cluster") and self.method not in ("auto", *RESAMPLED):
            raise no_clusters(self.method)
        wanted = Wanted()
        for measures, part in self.measures.parts(log):
            wanted |= self._wanted(measures, part).of(log, part)
        return wanted

    def schema(self, log: Log) -> Schema:
        return log.keys.schema | self.measures.leading(log) | INTERVALS.schema()

    @quietly
    def table(self, reading: Reading) -> pl.DataFrame:
        """The result of `intervals` under the reading's keys: by group, average, then metric."""
        parts = [
            own.cases.hstack(own.estimate.table(self.settings.level)).with_columns(
                metric=pl.lit(own.metric.name)
            )
            for own in self.estimates(reading)
        ]
        table = pl.concat(parts).sort("order", maintain_order=True)
        return table.select(*reading.keys, *self.measures.leading(reading.log), *INTERVALS.columns)

    def estimates(self, whole: Reading) -> list[Measured]:
        """In the order of the metrics."""
        from polars_eval._inference.estimator import Estimator

        found = []
        for measures, reading in self.measures.parts(whole):
            table = self._with_moments(measures, reading.log).table(reading)
            leading = [*reading.keys, *measures.leading(reading.log), "n", "n_missing"]
            for how in measures.settled(reading):
                is_own = table["average"].fill_null(how.average) == how.average
                values = table.filter(is_own)
                cases = values.select(leading).with_columns(order=is_own.arg_true())
                estimator = Estimator(Evaluator(reading, how), values, self.settings)
                each = estimator.estimates(
                    self._fitting(measures.metrics, how.average), self.method
                )
                if reading.log.is_by_item:  # ids may start anew in each group
                    each = {metric: replace(own, influences=None) for metric, own in each.items()}
                found += [Measured(metric, cases, estimate) for metric, estimate in each.items()]
        return sorted(found, key=lambda own: self.measures.metrics.index(own.metric))

    def _wanted(self, measures: Measures, log: Log) -> Wanted:
        wanted, roles = self._with_moments(measures, log).wanted(log), set()
        resampled = self.method in RESAMPLED
        for metric, average in product(measures.metrics, possible_averages(log, measures.averages)):
            if self.method == "auto" and (own := metric.own_interval(log, average)):
                wanted |= own.wanted
            elif resampled or metric.family != "maximum":
                roles.add(role_of(metric))
                resampled |= self.method == "auto" and is_resampled(metric, log, average)
        return wanted | wanted_for(log, roles, wanted, resampled=resampled)

    def _with_moments(self, measures: Measures, log: Log) -> Measures:
        """Where nothing else sorts the rows again, the AUC's variance comes from its own sort."""
        ranked = [metric for metric in measures.metrics if metric.ranking]
        is_enough = ranked and all(metric.is_share_of_pairs for metric in ranked)
        is_plain = not design_columns(log) and self.method not in RESAMPLED
        if (
            is_enough
            and is_plain
            and set(possible_averages(log, measures.averages)) <= {*ONE_CLASS}
        ):
            return replace(measures, metrics=[*measures.metrics, *PLACEMENT_MOMENTS])
        return measures

    def _fitting(self, metrics: Sequence[Metric], average: Average) -> Sequence[Metric]:
        if self.method in ("auto", *RESAMPLED):
            return metrics
        fitting = [m for m in metrics if self.method in closed_forms(m, average)]
        for metric in fitting if self.only_fitting and fitting else metrics:
            require_closed_form(self.method, metric, average)
        return fitting
