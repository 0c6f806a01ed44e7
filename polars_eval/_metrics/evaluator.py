"""Metrics of any weighting of a log's rows, by the same code that computes the estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import polars as pl

from polars_eval._inputs.arguments import Averaging
from polars_eval._inputs.log import Log
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric
from polars_eval._plans import run
from polars_eval._tables.label_sums import label_sums
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums

_KEY = "replicate"


class Evaluator:
    """Keeps a reading's classes and their average, which a resample must not settle anew."""

    def __init__(self, reading: Reading, how: Averaging) -> None:
        self.reading, self.how = reading, how
        # Whatever the log had, the rows given here are in memory and have weights.
        self.log = replace(reading.log, weighted=True, low_memory=False, parts={})
        if self.log.multilabel:
            self.log = _by_position(self.log, reading)

    @cached_property
    def classes(self) -> Sequence[int | None]:
        """The class of each row that a group has in the result. None is all of them."""
        if self.how.average == "none":
            return self.reading.chosen
        return [self.reading.positive if self.how.average == "binary" else None]

    def sides(self, position: int | None) -> list[pl.Expr]:
        """Whether a row has this class, and whether it is predicted to."""
        sides = map(pl.col, ("actual", "predicted"))
        if self.log.multilabel:
            return [side.list.contains(position) for side in sides]
        return [side == position for side in sides]

    def values(self, metrics: Sequence[Metric], rows: pl.DataFrame, count: int) -> pl.DataFrame:
        """A column per metric, and a row for each of `count` replicates and `classes`, in order.

        `rows` has `replicate`, `weight`, the classes' positions and what the metrics read.
        """
        wanted = Measures(metrics, [self.how.average]).wanted(self.log)
        return self._values(metrics, self.reweighted(rows, count, wanted.sums))

    def of_labels(
        self, metrics: Sequence[Metric], labels: pl.DataFrame, weights: pl.Series
    ) -> pl.DataFrame:
        """As `values`, from a multilabel log's sums "labels" and each replicate's weight."""
        groups = weights.to_frame("weight").with_row_index(_KEY).with_columns(n=0, n_missing=0)
        return self._values(metrics, self._with(groups=groups, sums={"labels": labels.lazy()}))

    def _values(self, metrics: Sequence[Metric], reading: Reading) -> pl.DataFrame:
        table, values = Measures(metrics, [self.how.average]).values(reading, self.how)
        return run(table.select(values))

    def row_values(self, metric: Metric, rows: pl.DataFrame) -> pl.Series:
        """A metric that is a mean over rows, of each of these rows alone."""
        values = None if self.log.multilabel else metric.row_values(self.log, self.how.average)
        if values is not None:
            return rows.select(values).to_series()
        ids = None
        if (
            metric.rebuilt_from(self.how.average) == "cells"
            and not self.log.multilabel
            and len(rows)
        ):
            from polars_eval._tables.kernel.group_ids import group_ids

            ids, rows = group_ids(rows.select("actual", "predicted"))
        alone = rows.with_row_index(_KEY).with_columns(weight=1.0)
        found = self.values([metric], alone, len(rows)).to_series()
        return found if ids is None else found.gather(ids)

    def of_sums(self, metric: Metric, name: str, sums: pl.DataFrame) -> pl.Series:
        """A metric that reads only its table of sums, for each row of such a table."""
        sums = sums.with_row_index(_KEY)
        groups = sums.select(_KEY, "weight", n=0, n_missing=0)
        cells = groups.select(_KEY, "weight", "n", truth=_KEY, pred=_KEY).clear()
        reading = self._with(groups=groups, cells=cells, sums={name: sums.lazy()})
        return self._values([metric], reading).to_series()

    def _with(self, **tables: Any) -> Reading:
        if self.log.multilabel:
            tables["classes"] = range(len(self.reading.classes))
        return replace(self.reading, log=self.log, keys=[_KEY], parts={}, **tables)

    def reweighted(
        self, rows: pl.DataFrame, count: int, wanted: Mapping[str, Sums] | None = None
    ) -> Reading:
        """A reading of rows as for `values`, whose key is the replicate."""
        import numpy as np

        weights = np.bincount(rows[_KEY].to_numpy(), rows["weight"].to_numpy(), minlength=count)
        groups = pl.DataFrame({"weight": weights}, schema={"weight": pl.Float64})
        groups = groups.with_row_index(_KEY).with_columns(n=0, n_missing=0)
        cells = self.reading.cells
        wanted = dict(wanted or {})
        if self.log.multilabel:
            rows = rows.with_columns(truth="actual", pred="predicted")
            wanted["labels"] = label_sums(self.log)
        elif self.log.classes is not None:
            cells = rows.select(_KEY, truth="actual", pred="predicted", n=0, weight="weight")
        rows = rows.with_columns(missing=False)
        sums = {
            name: sums.reduction([_KEY], weighted=True).of(rows).lazy()
            for name, sums in wanted.items()
        }
        if self.log.multilabel:
            sums["labels"] = sums["labels"].rename({"label": "class"})
        return self._with(groups=groups, cells=cells, sums=sums, rows=[([], rows.lazy())])


def _by_position(log: Log, reading: Reading) -> Log:
    """A multilabel log whose labels are their own positions, as those of a sample are."""
    assert log.classes is not None
    classes = replace(
        log.classes,
        truth=replace(log.classes.truth, dtype=pl.UInt32()),
        declared=tuple(range(len(reading.classes))),
        chosen=log.classes.chosen and tuple(reading.chosen),
    )
    return replace(log, classes=classes, counted=False)
