"""From one read of a log to estimates with their intervals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from itertools import product

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.ranking import roc_auc
from polars_eval._plans import Schema
from polars_eval._resampling.settings import Settings
from polars_eval._results import INTERVALS
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.closed_forms import PLACEMENT_SPREADS, closed_forms
from polars_eval._uncertainty.gathering import wanted_for
from polars_eval._uncertainty.methods import (
    RESAMPLED,
    no_clusters,
    possible_averages,
    require_closed_form,
)


@dataclass(frozen=True, eq=False)
class Intervals:
    """Estimates with their intervals, for any verb.

    Resolve the log with `units.resolve_with`, naming `cluster` there. Add `wanted(log)` to the
    read, and call `table` on its `Reading`, which may be `regrouped` first.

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
        wanted = Wanted()
        for measures, part in self.measures.parts(log):
            wanted |= self._wanted(measures, part).of(log, part)
        return wanted

    def schema(self, log: Log) -> Schema:
        return log.keys.schema | self.measures.leading(log) | INTERVALS.schema()

    def table(self, reading: Reading, tails: Sequence[float] = ()) -> pl.DataFrame:
        """The result of `intervals` under the reading's keys: by group, average, then metric.

        Further `tails` add the Arrays `lowers` and `uppers`, with an end for each.
        """
        return self.measures.long(partial(self._table, tails), reading)

    def _wanted(self, measures: Measures, log: Log) -> Wanted:
        if log.has("cluster") and self.method not in ("auto", *RESAMPLED):
            raise no_clusters(self.method)
        wanted = self._with_spreads(measures, log).wanted(log)
        averages, general = possible_averages(log, measures.averages), []
        for metric, average in product(measures.metrics, averages):
            if self.method == "auto" and (own := metric.own_interval(log, average)):
                wanted |= own.wanted
            else:
                general.append(metric)
        return wanted | wanted_for(self.method, log, general, averages, wanted)

    def _with_spreads(self, measures: Measures, log: Log) -> Measures:
        """DeLong's variance comes from the same sort as the AUC."""
        has_no_use = log.has("cluster") or self.method in RESAMPLED
        if has_no_use or roc_auc not in measures.metrics or set(measures.averages) == {"samples"}:
            return measures
        return replace(measures, metrics=[*measures.metrics, *PLACEMENT_SPREADS])

    def _table(self, tails: Sequence[float], measures: Measures, reading: Reading) -> pl.DataFrame:
        import numpy as np

        from polars_eval._uncertainty.finder import Finder
        from polars_eval._uncertainty.label_finder import LabelFinder

        estimates = self._with_spreads(measures, reading.log).table(reading)
        leading, parts = [*reading.keys, *measures.leading(reading.log)], []
        for how in measures.settled(reading):
            is_own = estimates["average"].fill_null(how.average) == how.average
            evaluator, values = Evaluator(reading, how), estimates.filter(is_own)
            finder = (LabelFinder if reading.log.multilabel else Finder)(
                evaluator, values, np.array([self.settings.tail, *tails]), self.settings
            )
            found = finder.find(self._fitting(measures.metrics, evaluator), self.method)
            for metric, (ends, methods) in found.items():
                lower, upper = np.where(ends[0] < ends[1], ends, np.nan)
                columns = {"estimate": values[metric.name], "lower": lower[0], "upper": upper[0]}
                columns |= {"lowers": lower[1:].T, "uppers": upper[1:].T} if tails else {}
                own = pl.DataFrame(columns | {"method": methods, "order": is_own.arg_true()})
                own = own.hstack(values.select(*leading, "n", "n_missing"))
                parts.append(own.with_columns(metric=pl.lit(metric.name)))
        table = pl.concat(parts).sort("order", maintain_order=True)
        shown = [*leading, *INTERVALS.schema(), *["lowers", "uppers"] * bool(tails)]
        return table.with_columns(pl.col("lower", "upper").fill_nan(None)).select(shown)

    def _fitting(self, metrics: Sequence[Metric], evaluator: Evaluator) -> Sequence[Metric]:
        if self.method in ("auto", *RESAMPLED):
            return metrics
        average = evaluator.how.average
        fitting = [m for m in metrics if self.method in closed_forms(m, average)]
        for metric in fitting if self.only_fitting and fitting else metrics:
            require_closed_form(self.method, metric, average)
        return fitting
