"""Metrics of any selection of a log's rows, by the same code that computes the estimates."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from polars_eval._evaluate.metric_table import plan_metrics
from polars_eval._inputs.columns import Column
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Average, Metric
from polars_eval._tables.cells import Cells

_KEYS = Keys((Column("by", "replicate", pl.lit(None), pl.UInt32()),))


@dataclass(frozen=True, eq=False)
class Question:
    """A log's classes and how they are averaged. A resample must not settle them anew."""

    log: Log
    cells: Cells
    average: Average
    skip_undefined: bool

    @property
    def n_labels(self) -> int:
        """How many result rows a group has."""
        return len(self.cells.classes) if self.average == "none" else 1

    def answer(self, metrics: Sequence[Metric], rows: pl.DataFrame, count: int) -> pl.DataFrame:
        """A column per metric, and `n_labels` rows for each of `count` replicates in order.

        `rows` has `replicate`, `weight`, the classes' positions and what the metrics read.
        """
        import numpy as np

        [key] = _KEYS.ids
        rows = rows.rename({"replicate": key})
        totals = np.bincount(rows[key].to_numpy(), rows["weight"].to_numpy(), minlength=count)
        groups = pl.DataFrame({"weight": totals}, schema={"weight": pl.Float64}).with_row_index(key)
        cells = replace(self.cells, keys=[key], groups=groups.with_columns(n=0, n_missing=0))
        if self.log.classes is not None:
            table = rows.select(key, truth="actual", pred="predicted", n=0, weight="weight")
            cells = replace(cells, table=table)
        model = replace(self.log.models[0], name=None, rows=rows.lazy().with_columns(missing=False))
        log = replace(self.log, keys=_KEYS, models=(model,), weighted=True, low_memory=False)
        plan = plan_metrics(log, metrics, [self.average], skip_undefined=self.skip_undefined)
        result = plan.assemble(cells, *(t.collect(engine="in-memory") for t in plan.tables))
        return pl.DataFrame([result[metric.name] for metric in metrics])
