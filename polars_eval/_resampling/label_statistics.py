"""Quick replicates of a multilabel log, whose rows are drawn with all their labels."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polars_eval._arrays import Array
from polars_eval._engine.reweighting import Evaluator
from polars_eval._kinds.metric import Metric
from polars_eval._resampling.replicates import Reducer
from polars_eval._tables.label_pairs import OUTCOMES, Pairs


def row_values(evaluator: Evaluator, metrics: Sequence[Metric], rows: pl.DataFrame) -> Array:
    """For means over rows: a line per row, and a column per metric. NaN is left out of a mean."""
    alone = rows.with_columns(weight=1.0).with_row_index("replicate")
    return evaluator.values(metrics, alone, len(rows)).to_numpy()


class FromRowValues:
    """Means over the rows that have a value."""

    def __init__(self, evaluator: Evaluator, metrics: Sequence[Metric], rows: pl.DataFrame) -> None:
        self.metrics = metrics
        self._values = row_values(evaluator, metrics, rows)

    def reducer(self, span: slice) -> Reducer:
        values = self._values[span]
        # As sparse matrices, these are multiplied without BLAS, whose sums depend on its threads.
        terms, counted = (
            csr_array(np.where(np.isfinite(values), own, 0.0).T) for own in (values, 1.0)
        )
        is_infinite = csr_array(np.isinf(values).T)

        def means(weights: Array) -> dict[str, Array]:
            with np.errstate(invalid="ignore"):
                found = (terms @ weights.T) / (counted @ weights.T)
            return {"value": np.where(is_infinite @ weights.T > 0, np.inf, found).T}

        return means

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        return table["value"].to_numpy().reshape(count, -1)


class FromLabels:
    """Label metrics: a replicate's counts are its weights times a sparse matrix of outcomes."""

    def __init__(self, evaluator: Evaluator, metrics: Sequence[Metric], rows: pl.DataFrame) -> None:
        self.evaluator, self.metrics = evaluator, metrics
        self._pairs = pairs = Pairs.of(rows["actual"], rows["predicted"])
        position = pairs.labels.to_numpy().astype(np.int64)[pairs.code]
        self._slots = position * len(OUTCOMES) + pairs.outcome.astype(np.int64)

    def reducer(self, span: slice) -> Reducer:
        own = slice(*np.searchsorted(self._pairs.row, [span.start, span.stop]))
        slots, place = np.unique(self._slots[own], return_inverse=True)
        row = self._pairs.row[own].astype(np.intp) - span.start
        marks = csr_array((np.ones(len(row)), (place, row)), (len(slots), span.stop - span.start))

        def counts(weights: Array) -> dict[str, Array]:
            """The slot -1 has the weight of all rows."""
            mass = np.c_[weights.sum(axis=1), (marks @ weights.T).T]
            return {"mass": mass, "slot": np.tile(np.r_[-1, slots], (len(weights), 1))}

        return counts

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        slot = pl.col("slot")
        labels = table.filter(slot >= 0).with_columns(
            (slot // len(OUTCOMES)).cast(pl.UInt32).alias("class"), outcome=slot % len(OUTCOMES)
        )
        values = self.evaluator.of_labels(self.metrics, labels, table.filter(slot < 0)["mass"])
        by_class = values.to_numpy().reshape(count, -1, len(self.metrics))
        return by_class.swapaxes(1, 2).reshape(count, -1)
