"""Metrics of any weighting of a log's rows, by the same code that computes the estimates."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._inputs.averages import Averaging
from polars_eval._kinds.metric import Metric
from polars_eval._plans import run
from polars_eval._tables.reading import Reading

_KEY = "replicate"


class Evaluator:
    """Keeps a reading's classes and their average, which a resample must not settle anew."""

    def __init__(self, reading: Reading, how: Averaging) -> None:
        self.reading, self.how = reading, how
        # Whatever the log had, the rows given here are in memory and have weights.
        self.log = replace(reading.log, weighted=True, low_memory=False, with_unlabelled=None)

    @cached_property
    def classes(self) -> Sequence[int | None]:
        """The class of each row that a group has in the result. None is all of them."""
        if self.how.average == "none":
            return self.reading.chosen
        return [self.reading.positive if self.how.average == "binary" else None]

    def values(self, metrics: Sequence[Metric], rows: pl.DataFrame, count: int) -> pl.DataFrame:
        """A column per metric, and a row for each of `count` replicates and `classes`, in order.

        `rows` has `replicate`, `weight`, the classes' positions and what the metrics read.
        """
        measures = Measures(metrics, [self.how.average])
        table, values = measures.values(self._reading(measures, rows, count), self.how)
        return run(table.select(values))

    def of_sums(self, metric: Metric, name: str, sums: pl.DataFrame) -> pl.Series:
        """A metric that reads only its table of sums, for each row of such a table."""
        sums = sums.with_row_index(_KEY)
        groups = sums.select(_KEY, "weight", n=0, n_missing=0)
        cells = groups.select(_KEY, "weight", "n", truth=_KEY, pred=_KEY).clear()
        reading = self._with(groups=groups, cells=cells, sums={name: sums.lazy()})
        table, values = Measures([metric], [self.how.average]).values(reading, self.how)
        return run(table.select(values)).to_series()

    def _with(self, **tables: Any) -> Reading:
        return replace(self.reading, log=self.log, keys=[_KEY], with_unlabelled=None, **tables)

    def _reading(self, measures: Measures, rows: pl.DataFrame, count: int) -> Reading:
        import numpy as np

        weights = np.bincount(rows[_KEY].to_numpy(), rows["weight"].to_numpy(), minlength=count)
        groups = pl.DataFrame({"weight": weights}, schema={"weight": pl.Float64})
        groups = groups.with_row_index(_KEY).with_columns(n=0, n_missing=0)
        cells = self.reading.cells
        if self.log.classes is not None:
            cells = rows.select(_KEY, truth="actual", pred="predicted", n=0, weight="weight")
        rows = rows.with_columns(missing=False)
        sums = {
            name: sums.reduction([_KEY], weighted=True).of(rows).lazy()
            for name, sums in measures.wanted(self.log).sums.items()
        }
        return self._with(groups=groups, cells=cells, sums=sums, rows=[([], rows.lazy())])
