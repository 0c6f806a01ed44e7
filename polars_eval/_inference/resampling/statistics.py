"""From the rows' weights in each replicate to the metrics' values.

NumPy only builds the small tables. The values always come from the metrics' own formulas.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np
import polars as pl

from polars_eval._inference.recompute import Question
from polars_eval._inference.resampling.sample import Array, sum_by
from polars_eval._metrics.metric import LabelMetric, Metric, RankingMetric
from polars_eval._tables.sweep import Sweep

# From weights, a line per replicate, to the columns of a table, each with a line per replicate.
Reducer: TypeAlias = Callable[[Array], Mapping[str, Array]]


class Statistic(Protocol):
    @property
    def metrics(self) -> Sequence[Metric]: ...

    def reducer(self, span: slice) -> Reducer:
        """For one group's rows. What it returns runs on any thread."""

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        """From the stacked tables with their `replicate`, values by replicate, label and metric."""


def statistics_for(
    question: Question, metrics: Sequence[Metric], rows: pl.DataFrame
) -> list[Statistic]:
    """Share out the metrics among the quickest ways to compute them from these sample rows."""
    shares: dict[Callable[..., Statistic], list[Metric]] = {}
    for metric in metrics:
        shares.setdefault(_way(question, metric), []).append(metric)
    return [way(question, share, rows) for way, share in shares.items()]


def _way(question: Question, metric: Metric) -> Callable[..., Statistic]:
    if isinstance(metric, LabelMetric):
        return FromCells
    if isinstance(metric, RankingMetric) and question.average == "binary":
        return FromSweep
    unaveraged = question.average == "binary" or (metric.overall and question.average != "none")
    return FromMeans if metric.is_row_mean and unaveraged else FromRows


@dataclass(frozen=True, eq=False)
class FromRows:
    """Any metric: each replicate is a group of weighted rows."""

    question: Question
    metrics: Sequence[Metric]
    rows: pl.DataFrame

    def reducer(self, span: slice) -> Reducer:
        return partial(_weighted_rows, np.arange(span.start, span.stop, dtype=np.uint32))

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        table = table.filter(pl.col("weight") > 0)
        rows = self.rows.drop("group", "n", "importance", "cluster", strict=False)[table["row"]]
        values = self.question.answer(self.metrics, rows.hstack(table), count)
        return values.to_numpy().reshape(count, self.question.n_labels, len(self.metrics))


def _weighted_rows(rows: Array, weights: Array) -> dict[str, Array]:
    return {"row": np.tile(rows, (len(weights), 1)), "weight": weights.astype(float, copy=False)}


class FromCells(FromRows):
    """Label metrics: one row stands for all those of its cell."""

    def reducer(self, span: slice) -> Reducer:
        actual, predicted = (self.rows[name][span].to_numpy() for name in ("actual", "predicted"))
        cells = actual.astype(np.int64) * len(self.question.cells.classes) + predicted
        _, first, cell_of_row = np.unique(cells, return_index=True, return_inverse=True)
        rows = (span.start + first).astype(np.uint32)
        return lambda weights: _weighted_rows(
            rows, sum_by(np.tile(cell_of_row, (len(weights), 1)), len(rows), weights)
        )


class FromMeans:
    """Means over rows: each row's value is computed once."""

    def __init__(self, question: Question, metrics: Sequence[Metric], rows: pl.DataFrame) -> None:
        self.metrics = metrics
        alone = rows.with_row_index("replicate").with_columns(weight=1.0)
        self._values = [column.to_numpy() for column in question.answer(metrics, alone, len(rows))]

    def reducer(self, span: slice) -> Reducer:
        def means(weights: Array) -> dict[str, Array]:
            total = weights.sum(axis=1, keepdims=True)
            return {
                str(index): _weighted_sum(weights, values[span])[:, None] / total
                for index, values in enumerate(self._values)
            }

        return means

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        return table.drop("replicate").to_numpy()[:, None, :]


def _weighted_sum(weights: Array, values: Array) -> Array:
    # Not BLAS, whose sums depend on its thread count. A row that is not drawn adds no infinity.
    infinite = np.isinf(values)
    if not infinite.any():
        return np.asarray(np.einsum("ij,j->i", weights, values))
    finite = np.einsum("ij,j->i", weights, np.where(infinite, 0, values))
    return np.asarray(finite + np.where(weights[:, infinite] > 0, values[infinite], 0).sum(axis=1))


class FromSweep:
    """Ranking metrics of one class: the rows are sorted once, and a replicate is a running sum."""

    def __init__(
        self, question: Question, metrics: Sequence[RankingMetric], rows: pl.DataFrame
    ) -> None:
        self.metrics = metrics
        score = rows[question.log.scores.get(question.log.positive, "score")]
        self._rank = score.rank("dense", descending=True).to_numpy()
        self._is_positive = (rows["actual"] == question.cells.positive).to_numpy()
        columns = {field.name: pl.col(field.name) for field in fields(Sweep)}
        totals = {name: pl.col(name).first() for name in ("positives", "negatives")}
        entries = Sweep(**columns | totals)
        self._values = [m.formula(entries).alias(str(i)) for i, m in enumerate(metrics)]
        self._read = {name for value in self._values for name in value.meta.root_names()}

    def reducer(self, span: slice) -> Reducer:
        rank, is_positive = self._rank[span], self._is_positive[span]
        order = np.argsort(rank, kind="stable")
        positives, negatives = order[is_positive[order]], order[~is_positive[order]]
        # Each column reads the running sum of one class, after so many of its rows.
        places = {}
        for side, (rows, name, total) in enumerate(
            [(positives, "tp", "positives"), (negatives, "fp", "negatives")]
        ):
            places[name] = side, np.searchsorted(rank[rows], rank[positives], "right")
            places[f"{name}_above"] = side, np.searchsorted(rank[rows], rank[positives], "left")
            places[total] = side, np.full(len(positives), len(rows))
        places = {name: place for name, place in places.items() if name in self._read}

        def entries(weights: Array) -> dict[str, Array]:
            own = weights.take(positives, axis=1)
            running = _running_sum(own), _running_sum(weights.take(negatives, axis=1))
            columns = {name: running[side].take(at, axis=1) for name, (side, at) in places.items()}
            return {n: c.astype(float, copy=False) for n, c in (columns | {"weight": own}).items()}

        return entries

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        found = table.lazy().set_sorted("replicate").group_by("replicate").agg(self._values)
        result = found.collect(engine="in-memory")
        values = np.full((count, 1, len(self.metrics)), np.nan)
        values[result["replicate"].to_numpy(), 0] = result.drop("replicate").to_numpy()
        return values


def _running_sum(weights: Array) -> Array:
    """Along each line, starting from 0."""
    sums = np.zeros((len(weights), weights.shape[1] + 1), weights.dtype)
    np.cumsum(weights, axis=1, out=sums[:, 1:])
    return sums
