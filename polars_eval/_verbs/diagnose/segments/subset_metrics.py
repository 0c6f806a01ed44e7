"""A metric on any subset of a group's rows, with its slope by each row's weight."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError
from polars_eval._inference.influence import influence_of
from polars_eval._inference.sample import Sample
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.kinds.ranked import Ranked
from polars_eval._metrics.metric import Metric
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._verbs.diagnose.segments.holdout import Subset


class SubsetMetric:
    """One metric of one group's rows.

    Attributes:
        strata: For each row, which of `n_strata` sets it is in. Each must have enough rows, as the
            positives and the negatives must. -1 is for a row that the metric ignores.
        outcomes: All that it reads of the rows.
        is_excess: Whether it is measured against something else, so that 0 is as good as that.
    """

    strata: Array
    n_strata: int = 1
    outcomes: Sequence[Array]
    is_excess: bool = False

    def measure(self, sample: Subset) -> tuple[float, Array]:
        """The value, which is NaN where undefined, and the slopes."""
        raise NotImplementedError

    @property
    def rankings(self) -> Sequence["Auc"]:
        """The AUCs that it consists of: none, one, or one less another."""
        return ()


class Mean(SubsetMetric):
    def __init__(self, values: Array, *, is_excess: bool = False) -> None:
        self.values, self.outcomes, self.is_excess = values, [values], is_excess
        self.strata = np.zeros(len(values), np.int8)

    def measure(self, sample: Subset) -> tuple[float, Array]:
        values, total = self.values[sample.rows], sample.weight.sum()
        mean = np.einsum("i,i", values, sample.weight) / total
        return float(mean), (values - mean) / total


class OfCells(SubsetMetric):
    """A metric of the confusion matrix, for which the rows of a cell are as one."""

    def __init__(self, evaluator: Evaluator, metric: Metric, rows: pl.DataFrame) -> None:
        self._evaluator, self._metric = evaluator, metric
        self._cell, self._cells = group_ids(rows.select("actual", "predicted"))
        self.outcomes, sizes = [self._cell], np.bincount(self._cell, None, len(self._cells))
        refuse_totals(metric, self._sample(1 + np.sqrt(np.arange(len(sizes)))))
        # Among many classes, the largest: a metric of them all hangs on the rows outside it.
        if (positive := evaluator.reading.positive) is None:
            positive = int(np.bincount(self._cells["actual"].to_numpy(), sizes).argmax())
        actual, flagged = evaluator.sides(positive)
        if metric.per_class and not metric.overall and (sets := metric.rests_on(actual, flagged)):
            stratum = pl.any_horizontal(sets).cast(pl.Int8) - 1
        else:
            stratum, self.n_strata = actual.cast(pl.Int8), 2
        self.strata = self._cells.select(stratum).to_series().to_numpy()[self._cell]

    def measure(self, sample: Subset) -> tuple[float, Array]:
        cell = self._cell[sample.rows]
        weights = np.bincount(cell, sample.weight, len(self._cells))
        cells, slopes = self._sample(weights), np.zeros(len(weights))
        slopes[weights > 0] = slopes_of(self._metric, cells)
        return float(cells.values(self._metric)[0]), slopes[cell]

    def _sample(self, weights: Array) -> Sample:
        cells = self._cells.with_columns(group=pl.lit(0, pl.UInt32), n=weights)
        return Sample(self._evaluator, cells.filter(weights > 0), 1)


class Auc(SubsetMetric):
    n_strata = 2

    def __init__(self, score: pl.Series, is_positive: Array) -> None:
        self.rank = score.rank("dense").to_numpy().astype(np.intp)
        self.strata = is_positive.astype(np.int8)
        self.outcomes = [self.rank, self.strata]

    @property
    def rankings(self) -> Sequence["Auc"]:
        return (self,)

    def measure(self, sample: Subset) -> tuple[float, Array]:
        score = pl.Series(self.rank[sample.rows], dtype=pl.UInt32)
        ranked = Ranked(sample.design, self.strata[sample.rows] > 0, score)
        [auc], slopes = ranked.auc()
        return float(auc), ranked.by_row(slopes)


class Difference(SubsetMetric):
    """One model's metric less another's, on the same rows."""

    is_excess = True

    def __init__(self, model: SubsetMetric, baseline: SubsetMetric) -> None:
        self._both, self.n_strata = (model, baseline), model.n_strata
        self.strata = np.maximum(model.strata, baseline.strata)
        self.outcomes = [*model.outcomes, *baseline.outcomes]

    @property
    def rankings(self) -> Sequence[Auc]:
        return [auc for metric in self._both for auc in metric.rankings]

    def measure(self, sample: Subset) -> tuple[float, Array]:
        (a, a_slopes), (b, b_slopes) = (metric.measure(sample) for metric in self._both)
        return a - b, a_slopes - b_slopes


def subset_metric(evaluator: Evaluator, metric: Metric, rows: pl.DataFrame) -> SubsetMetric:
    """`rows` has the classes' positions and what the metric reads."""
    if metric.is_share_of_pairs:
        is_positive = (rows["actual"] == evaluator.reading.positive).to_numpy()
        return Auc(rows.select(evaluator.log.positive_score).to_series(), is_positive)
    if metric.is_row_mean or metric.rebuilt_from(evaluator.how.average) != "cells":
        return Mean(row_values(evaluator, metric, rows))
    return OfCells(evaluator, metric, rows)


def beyond_the_score(evaluator: Evaluator, rows: pl.DataFrame, *, of_errors: bool) -> SubsetMetric:
    """Errors, or right answers, less the number that the scores promise."""
    predicted = pl.col("predicted")
    if evaluator.log.scoring == "matrix":
        promised = pl.col("scores").arr.get(predicted)
    else:
        score = pl.col("score").cast(pl.Float64)
        promised = pl.when(predicted == evaluator.reading.positive).then(score).otherwise(1 - score)
    surplus = (predicted == pl.col("actual")).cast(pl.Float64) - promised
    return Mean(
        rows.select(-surplus if of_errors else surplus).to_series().to_numpy(), is_excess=True
    )


def row_values(evaluator: Evaluator, metric: Metric, rows: pl.DataFrame) -> Array:
    values = evaluator.row_values(metric, rows).to_numpy()
    if infinite := np.count_nonzero(~np.isfinite(values)):
        raise EvalError(
            f"{metric.name} is infinite or undefined for {infinite:,} of the rows, so segments "
            "cannot be compared by it. Filter those rows out, or choose another metric."
        )
    return values


def slopes_of(metric: Metric, sample: Sample) -> Array:
    """The metric's derivative by each row's weight."""
    if (influence := influence_of(metric, sample, by_row=True)) is None:
        raise EvalError(
            f"{metric.name} cannot be traced to single rows here: it jumps with them, or is of too "
            'many classes. Choose a mean over rows, such as "error_rate" or "mae".'
        )
    return influence.slopes


def refuse_totals(metric: Metric, sample: Sample) -> None:
    once = sample.values(metric)
    twice = replace(sample, rows=sample.rows.with_columns(pl.col("n") * 2)).values(metric)
    if (np.isclose(twice, 2 * once, atol=0) & np.isfinite(once) & (once != 0)).any():
        raise EvalError(
            f"{metric.name} is a total, so it grows with the number of rows. Choose a rate or a "
            'mean, such as "fpr" for false positives or pe.cost for pe.total_cost.'
        )
