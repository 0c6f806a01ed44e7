"""From the rows' weights in each replicate to the metrics' values.

NumPy only builds the small tables. The values come from the metrics' own formulas, but for
the AUC, which a test holds equal to its formula.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polars_eval._arrays import Array
from polars_eval._inference.resampling.replicates import Reducer, Statistic
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.kinds.ranking import RankingMetric
from polars_eval._metrics.metric import Metric
from polars_eval._tables.label_pairs import OUTCOMES, Pairs
from polars_eval._tables.sweep import Sweep

_TOTALS = ("positives", "negatives")
_MOST_SCORES = 2**24  # copied for the replicates at once


class MetricStatistic(Statistic, Protocol):
    """Its vector runs metric by metric, with a value for each of the evaluator's `classes`."""

    @property
    def metrics(self) -> Sequence[Metric]: ...


def statistics_for(
    evaluator: Evaluator, metrics: Sequence[Metric], rows: pl.DataFrame
) -> list[MetricStatistic]:
    """Share out the metrics among the quickest ways to compute them from these sample rows."""
    shares: dict[Callable[..., MetricStatistic], list[Metric]] = {}
    for metric in metrics:
        table = metric.rebuilt_from(evaluator.how.average)
        kind: Callable[..., MetricStatistic] = FromRows
        if metric.is_mean_of_rows(evaluator.log, evaluator.how.average) and (
            table != "cells" or evaluator.log.multilabel
        ):
            kind = FromMeans
        elif table == "cells":
            kind = FromLabels if evaluator.log.multilabel else FromCells
        elif table == "sweep":
            kind = FromPairs if metric.is_share_of_pairs else FromSweep
        shares.setdefault(kind, []).append(metric)
    return [kind(evaluator, share, rows) for kind, share in shares.items()]


@dataclass(frozen=True, eq=False)
class FromRows:
    """Any metric: each replicate is a group of weighted rows."""

    evaluator: Evaluator
    metrics: Sequence[Metric]
    rows: pl.DataFrame

    def reducer(self, span: slice) -> Reducer:
        return partial(_weighted_rows, np.arange(span.start, span.stop, dtype=np.uint32))

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        table = table.filter(pl.col("weight") > 0)
        rows = self.rows.drop("group", "n", "importance", "cluster", strict=False)
        if not any(metric.needs(["auto"]).scores for metric in self.metrics):
            rows = rows.drop("scores", strict=False)  # each replicate would copy the matrix
        width = self.evaluator.log.n_scored if "scores" in rows else 1
        step = max(1, count * _MOST_SCORES // max(len(table) * width, 1))
        parts = []
        for first in range(0, count, step):
            start, stop = table["replicate"].search_sorted(pl.Series([first, first + step]))
            part = table[start:stop].with_columns(pl.col("replicate") - first)
            size = min(step, count - first)
            values = self.evaluator.values(self.metrics, rows[part["row"]].hstack(part), size)
            parts.append(values.to_numpy().reshape(size, -1, len(self.metrics)).swapaxes(1, 2))
        return np.concatenate(parts).reshape(count, -1)


def _weighted_rows(rows: Array, weights: Array) -> dict[str, Array]:
    return {"row": np.tile(rows, (len(weights), 1)), "weight": weights.astype(float, copy=False)}


class FromCells(FromRows):
    """Label metrics: one row stands for all those of its cell."""

    def reducer(self, span: slice) -> Reducer:
        actual, predicted = (self.rows[name][span].to_numpy() for name in ("actual", "predicted"))
        cells = actual.astype(np.int64) * (len(self.evaluator.reading.classes) + 1) + predicted
        _, first, cell_of_row = np.unique(cells, return_index=True, return_inverse=True)
        rows = (span.start + first).astype(np.uint32)

        def cell_weights(weights: Array) -> dict[str, Array]:
            slots = cell_of_row + len(rows) * np.arange(len(weights))[:, None]
            sums = np.bincount(slots.ravel(), weights.ravel())
            return _weighted_rows(rows, sums.reshape(len(weights), len(rows)))

        return cell_weights


class FromMeans:
    """Means over the rows that have a value."""

    def __init__(self, evaluator: Evaluator, metrics: Sequence[Metric], rows: pl.DataFrame) -> None:
        self.metrics = metrics
        self._values = np.column_stack([evaluator.row_values(m, rows) for m in metrics])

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


class FromSweep:
    """Ranking metrics of one class: the rows are sorted once, and a replicate is a running sum."""

    def __init__(
        self, evaluator: Evaluator, metrics: Sequence[RankingMetric], rows: pl.DataFrame
    ) -> None:
        self.metrics = metrics
        score = rows.select(evaluator.log.positive_score).to_series()
        self._rank = score.rank("dense", descending=True).to_numpy()
        self._is_positive = (rows["actual"] == evaluator.reading.positive).to_numpy()
        self._values = [m.formula(Sweep.of_columns()).alias(str(i)) for i, m in enumerate(metrics)]

    def _ranked(self, span: slice) -> tuple[Array, Array]:
        """The group's positives and its negatives, each by falling score."""
        order = np.argsort(self._rank[span], kind="stable")
        is_positive = self._is_positive[span][order]
        return order[is_positive], order[~is_positive]

    def _ahead(self, span: slice, rows: Array, of: Array) -> list[Array]:
        """How many of the ranked `rows` are above each of the others, and how many at or above."""
        rank = self._rank[span]
        return [np.searchsorted(rank[rows], rank[of], side) for side in ("left", "right")]

    def reducer(self, span: slice) -> Reducer:
        positives, negatives = self._ranked(span)
        read = {name for value in self._values for name in value.meta.root_names()}
        # Each column reads the running sum of one class, after so many of its rows.
        places = {}
        for side, (rows, name) in enumerate([(positives, "tp"), (negatives, "fp")]):
            above, reached = self._ahead(span, rows, positives)
            places[f"{name}_above"], places[name] = (side, above), (side, reached)
            places[_TOTALS[side]] = side, np.full(len(positives), len(rows))
        places = {name: place for name, place in places.items() if name in read}

        def entries(weights: Array) -> dict[str, Array]:
            own = weights.take(positives, axis=1)
            running = _running_sum(own), _running_sum(weights.take(negatives, axis=1))
            columns = {name: running[side].take(at, axis=1) for name, (side, at) in places.items()}
            return columns | {"weight": own}

        return entries

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        entries = table.lazy().with_columns(pl.exclude("replicate").cast(pl.Float64))
        found = entries.set_sorted("replicate").group_by("replicate").agg(self._values)
        result = found.collect(engine="in-memory")
        values = np.full((count, len(self.metrics)), np.nan)
        values[result["replicate"].to_numpy()] = result.drop("replicate").to_numpy()
        return values


class FromPairs(FromSweep):
    """The AUC without the table of entries, which takes longer to build than all the rest."""

    def reducer(self, span: slice) -> Reducer:
        positives, negatives = self._ranked(span)
        places = self._ahead(span, negatives, positives)

        def pairs(weights: Array) -> dict[str, Array]:
            own = weights.take(positives, axis=1).astype(float)
            running = _running_sum(weights.take(negatives, axis=1))
            lost = sum(np.einsum("ij,ij->i", own, running.take(at, axis=1)) for at in places) / 2
            return {"lost": np.c_[lost], "pairs": np.c_[own.sum(axis=1) * running[:, -1]]}

        return pairs

    def evaluate(self, table: pl.DataFrame, count: int) -> Array:
        return (1 - table["lost"] / table["pairs"]).to_numpy()[:, None]


def _running_sum(weights: Array) -> Array:
    """Along each line, starting from 0."""
    sums = np.zeros((len(weights), weights.shape[1] + 1), weights.dtype)
    np.cumsum(weights, axis=1, dtype=weights.dtype, out=sums[:, 1:])
    return sums
