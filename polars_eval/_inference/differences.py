"""From one read of a log to the differences between its models."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass

import polars as pl

from polars_eval._inference.intervals import Intervals, Measured
from polars_eval._inference.methods import (
    Settings,
    no_booleans,
    no_clusters,
    no_unequal_weights,
    require_closed_test,
)
from polars_eval._inference.models import Models
from polars_eval._inference.sample_columns import merged_rows, outcome_columns
from polars_eval._inputs.log import Log
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric
from polars_eval._statistics.basics import quietly
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading


@dataclass(frozen=True, eq=False)
class Differences:
    """Differences between models with their intervals and tests, for any verb.

    Resolve the log with `resolve_units`, with the model among the keys. One read serves this and
    `Intervals`, if what they want is joined with `|`.

    Attributes:
        measures: The metrics, under one average other than "none".
    """

    measures: Measures
    settings: Settings
    _: KW_ONLY
    paired: bool
    method: str = "auto"

    def wanted(self, log: Log) -> Wanted:
        if log.has("cluster") and self.method not in ("auto", "bootstrap"):
            raise no_clusters(self.method)
        if not self.paired:
            return self._intervals.wanted(log)
        are_labels = log.classes is not None and outcome_columns(log) == ["pred"]
        if are_labels and log.side_by_side and not log.parts:
            return self.measures.checks(log) | Wanted(joint={"rows": merged_rows(log)})
        return self.measures.checks(log) | Wanted(rows=True)

    @quietly
    def table(self, models: Models, pairs: Sequence[tuple[int, int]]) -> pl.DataFrame:
        """`Models.cases`, `average`, `metric`, the test and its counts. By group, then metric."""
        reading, metrics = models.reading, self.measures.metrics
        cases = models.cases(pairs).with_columns(self.measures.average(reading))
        for metric in metrics if self.method not in ("auto", "bootstrap") else ():
            average = self.measures.settled(reading)[0].average
            require_closed_test(self.method, metric, average, paired=self.paired)
        found = dict(self._paired(models, pairs) if self.paired else self._unpaired(reading, cases))
        parts = (cases.hstack(found[m]).with_columns(metric=pl.lit(m.name)) for m in metrics)
        return pl.concat(parts).sort("group", maintain_order=True)

    @property
    def _intervals(self) -> Intervals:
        method = "auto" if self.method == "z" else self.method
        return Intervals(self.measures, self.settings, method=method)

    def _unpaired(
        self, reading: Reading, cases: pl.DataFrame
    ) -> Iterator[tuple[Metric, pl.DataFrame]]:
        from polars_eval._inference.significance import unpaired_test

        a, b = cases["a"].to_numpy(), cases["b"].to_numpy()
        for own in self._intervals.estimates(reading):
            if self.method == "z":
                self._require_proportions(own, reading.log)
            sizes = own.cases.select("n", "n_missing")
            sizes = pl.concat([sizes, sizes.clear(1).fill_null(0)])  # the last is for no rows
            test = unpaired_test(own, a, b, self.method, self.settings.level)
            yield own.metric, test.hstack(sizes[a] + sizes[b])

    def _require_proportions(self, own: Measured, log: Log) -> None:
        if (
            own.estimate.table(self.settings.level).drop_nulls("estimate")["method"] != "wilson"
        ).any():
            raise no_unequal_weights("z") if log.has("importance") else no_booleans("z", own.metric)

    def _paired(
        self, models: Models, pairs: Sequence[tuple[int, int]]
    ) -> Iterator[tuple[Metric, pl.DataFrame]]:
        from polars_eval._inference.matching import matched
        from polars_eval._inference.sample import Sample
        from polars_eval._inference.significance import Side, paired_test
        from polars_eval._statistics.contrast import tabled

        self.measures.warn_of_averaged(models.reading)
        for measures, reading in self.measures.parts(models.reading):
            evaluator, tests = Evaluator(reading, *measures.settled(reading)), {}
            sides: dict[int, tuple[pl.DataFrame, list[Side]]] = {}
            for shared in matched(models, reading, pairs):
                for model, rows in shared.rows.items():
                    if model not in sides or not sides[model][0].equals(rows):
                        clusters = shared.clusters.get(model)
                        sample = Sample.of_rows(evaluator, rows, models.n_groups, clusters)
                        own = [Side(metric, sample, self.settings) for metric in measures.metrics]
                        sides[model] = rows, own
                counts = {column.name: column.to_numpy() for column in shared.counts}
                for index in shared.pairs:
                    for a, b in zip(*(sides[model][1] for model in pairs[index]), strict=True):
                        sizes = counts | {"weight_b": b.sample.design.total}
                        tests[a.metric, index] = paired_test(a, b, self.method) | sizes
            for metric in measures.metrics:
                yield metric, tabled(*(tests[metric, index] for index in range(len(pairs))))
