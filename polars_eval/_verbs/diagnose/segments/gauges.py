"""A metric on any subset of a group's rows, with its slope by each row's weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.kinds.ranked import Ranked
from polars_eval._metrics.metric import Metric
from polars_eval._verbs.diagnose.segments.halves import Subset

_MOST_CELLS = 1_000
_NUDGE = 1e-7


class Gauge:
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


class Mean(Gauge):
    def __init__(self, values: Array, *, is_excess: bool = False) -> None:
        self.values, self.outcomes, self.is_excess = values, [values], is_excess
        self.strata = np.zeros(len(values), np.int8)

    def measure(self, sample: Subset) -> tuple[float, Array]:
        values, total = self.values[sample.rows], sample.weight.sum()
        mean = np.einsum("i,i", values, sample.weight) / total
        return float(mean), (values - mean) / total


class Formula(Gauge):
    """A metric of the confusion matrix, whose slopes come from nudging each cell's weight."""

    def __init__(self, cells: "_Cells") -> None:
        self._cells, self.outcomes = cells, [cells.of_row]
        metric, count = cells.metric, len(cells.table)
        if count > _MOST_CELLS:
            raise EvalError(
                f"{metric.name} has {count:,} pairs of a truth and a prediction here, and the "
                f'limit is {_MOST_CELLS:,}. Use metric="error_rate", which has none.'
            )
        uneven = 1 + np.sqrt(np.arange(count))
        once, twice = cells.values(np.stack([uneven, 2 * uneven]))
        if once and np.isclose(twice, 2 * once, atol=0):
            raise EvalError(
                f"{metric.name} is a total, so it grows with a segment's size. Choose a rate or a "
                'mean, such as "fpr" for false positives or pe.cost for pe.total_cost.'
            )
        actual, flagged = (pl.col(name) == cells.positive for name in ("actual", "predicted"))
        if metric.per_class and not metric.overall and (sets := metric.rests_on(actual, flagged)):
            strata = cells.table.select(pl.any_horizontal(sets).cast(pl.Int8) - 1).to_series()
        else:
            strata, self.n_strata = cells.table.select(actual.cast(pl.Int8)).to_series(), 2
        self.strata = strata.to_numpy()[cells.of_row]

    def measure(self, sample: Subset) -> tuple[float, Array]:
        cell, count = self._cells.of_row[sample.rows], len(self._cells.table)
        weights = np.bincount(cell, sample.weight, count)
        nudges = weights * _NUDGE
        value, *nudged = self._cells.values(np.vstack([weights, weights + np.diag(nudges)]))
        return float(value), ((np.array(nudged) - value) / nudges)[cell]


class Auc(Gauge):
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


class Difference(Gauge):
    """One model's metric less another's, on the same rows."""

    is_excess = True

    def __init__(self, model: Gauge, baseline: Gauge) -> None:
        self._both, self.n_strata = (model, baseline), model.n_strata
        self.strata = np.maximum(model.strata, baseline.strata)
        self.outcomes = [*model.outcomes, *baseline.outcomes]

    @property
    def rankings(self) -> Sequence[Auc]:
        return [auc for gauge in self._both for auc in gauge.rankings]

    def measure(self, sample: Subset) -> tuple[float, Array]:
        (a, a_slopes), (b, b_slopes) = (gauge.measure(sample) for gauge in self._both)
        return a - b, a_slopes - b_slopes


@dataclass(frozen=True, eq=False)
class _Cells:
    """The pairs of an actual and a predicted class that the rows have."""

    evaluator: Evaluator
    metric: Metric
    rows: pl.DataFrame

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.rows.select("actual", "predicted").unique().sort(pl.all())

    @cached_property
    def of_row(self) -> Array:
        width = len(self.evaluator.reading.classes) + 1
        code = pl.col("actual").cast(pl.Int64) * width + pl.col("predicted")
        known, codes = (table.select(code).to_series() for table in (self.table, self.rows))
        return known.search_sorted(codes).to_numpy()

    @property
    def positive(self) -> int:
        """Among many classes, the largest: a metric of them all hangs on the rows outside it."""
        if (positive := self.evaluator.reading.positive) is not None:
            return positive
        return int(np.bincount(self.rows["actual"].to_numpy()).argmax())

    def values(self, weights: Array) -> Array:
        """The metric under each line of weights for the cells."""
        lines, cells = np.nonzero(weights)
        rows = self.table[cells].with_columns(
            replicate=pl.Series(lines, dtype=pl.UInt32), weight=weights[lines, cells]
        )
        return self.evaluator.values([self.metric], rows, len(weights)).to_series().to_numpy()


def gauge_of(evaluator: Evaluator, metric: Metric, rows: pl.DataFrame) -> Gauge:
    """`rows` has the classes' positions and what the metric reads."""
    if metric.is_share_of_pairs:
        is_positive = (rows["actual"] == evaluator.reading.positive).to_numpy()
        return Auc(rows.select(evaluator.log.positive_score).to_series(), is_positive)
    if evaluator.log.multilabel or metric.rebuilt_from(evaluator.how.average) != "cells":
        return Mean(_row_values(evaluator, metric, rows))
    cells = _Cells(evaluator, metric, rows)
    if metric.is_row_mean:
        return Mean(_row_values(evaluator, metric, cells.table)[cells.of_row])
    return Formula(cells)


def beyond_the_score(evaluator: Evaluator, rows: pl.DataFrame, *, of_errors: bool) -> Gauge:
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


def _row_values(evaluator: Evaluator, metric: Metric, rows: pl.DataFrame) -> Array:
    values = evaluator.row_values(metric, rows).to_numpy()
    if infinite := np.count_nonzero(~np.isfinite(values)):
        raise EvalError(
            f"{metric.name} is infinite or undefined for {infinite:,} of the rows, so segments "
            "cannot be compared by it. Filter those rows out, or choose another metric."
        )
    return values
