"""A metric's derivative by the weight of each row, which gives its variance without resampling.

A metric of cells or of sums is differentiated numerically, through its own formula.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.averages import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.ranking import average_precision, gini, roc_auc
from polars_eval._plans import run
from polars_eval._resampling.design import Design
from polars_eval._resampling.label_statistics import row_values
from polars_eval._resampling.ranked import Ranked, against_rest
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.reductions import Sums

_STEP = 1e-6
_UNSEEN = 0.1  # how many such negatives one model may lack by luck. Chosen by simulation
_MOST_CLASSES = 40  # the derivatives by all cells take (classes²)² steps


@dataclass(frozen=True, eq=False)
class Influences:
    """One model's rows, in the order of the design's."""

    evaluator: Evaluator
    design: Design
    rows: pl.DataFrame

    def of(self, metric: Metric) -> Array:
        """For a metric that `is_smooth`. Each group's weighted mean of the derivatives is 0."""
        average = self.evaluator.how.average
        if self.evaluator.log.multilabel and metric.is_over_rows(average):
            return self._of_label_sets(metric)
        if metric.rebuilt_from(average) == "cells":
            return self._of_cells(metric)
        if metric in RANKED:
            return self._of_classes(metric)
        return self._of_sums(metric)

    def unseen(self, metric: Metric) -> Array:
        """The variance that no row shows: that of a heavy negative above every score."""
        if metric is not average_precision or self.design.importance is None:
            return np.zeros(self.design.n_groups)
        drops = [
            r.average_precision()[0] - r.average_precision_with(0 * r.heavier, r.heavier)
            for r in self.ranked()
        ]
        return np.asarray(np.nansum(np.square(drops), axis=0) / len(drops) ** 2 * _UNSEEN)

    def class_sizes(self) -> Array:
        """The effective number of rows of each group and actual class."""
        design, rows = self.design, self.rows
        if self.evaluator.log.multilabel:
            rows = rows.drop("scores", "predicted", strict=False)
            rows = rows.explode("actual", empty_as_null=False)
            design = Design(rows, design.n_groups)
        return design.rows_by(rows["actual"].to_numpy(), len(self.evaluator.reading.classes))

    def ranked(self) -> Iterator[Ranked]:
        """For the positive class, or for each chosen one."""
        return (Ranked(self.design, *own) for own in against_rest(self.evaluator, self.rows))

    def _of_classes(self, metric: Metric) -> Array:
        mean = MeanOfClasses(self.evaluator.how.average)
        for ranked in self.ranked():
            mean.add(ranked, *ranked_slopes(metric, ranked))
        return mean.slopes(self.design)

    def _of_label_sets(self, metric: Metric) -> Array:
        """A mean over the rows that have a value."""
        design, values = self.design, row_values(self.evaluator, [metric], self.rows).ravel()
        is_counted = np.isfinite(values)
        values, total = np.where(is_counted, values, 0), design.sum(is_counted.astype(float))
        spread = values - design.by_row(design.sum(values) / total)
        return np.where(is_counted, spread / design.by_row(total), 0)

    def _of_cells(self, metric: Metric) -> Array:
        ids, cells = group_ids(self.rows.select("group", "actual", "predicted"))
        weights = np.bincount(ids, self.design.weight, len(cells)).astype(float)
        cells = cells.with_columns(weight=weights).with_row_index("cell").filter(weights > 0)
        alone = cells.with_row_index("replicate")
        slopes = np.zeros(len(weights))
        if is_plain_mean(metric, self.evaluator.how.average):
            values = self.evaluator.values([metric], alone, len(cells)).to_series()
            slopes[weights > 0] = values.to_numpy() / self.design.total[cells["group"].to_numpy()]
        else:
            tables = alone.select("replicate", "group", moved="cell").join(cells, on="group")
            is_moved = pl.col("cell") == pl.col("moved")
            moved = (
                tables.with_columns(pl.col("weight") * (1 + step * is_moved))
                for step in (_STEP, -_STEP)
            )
            up, down = (self.evaluator.values([metric], t, len(cells)).to_series() for t in moved)
            slopes[weights > 0] = ((up - down) / (2 * _STEP * cells["weight"])).to_numpy()
        return self.design.centred(slopes.take(ids))

    def _of_sums(self, metric: Metric) -> Array:
        design, evaluator = self.design, self.evaluator
        name, sums = _sums_of(metric, replace(evaluator.log, weighted=False), evaluator.how.average)
        rows = self.rows.lazy()
        rows = rows if sums.prepare is None else sums.prepare(rows, ["group"])
        terms = {name: total.values.cast(pl.Float64) for name, total in sums.totals.items()}
        values = [column.to_numpy() for column in run(rows.select(**terms), len(self.rows))]
        totals = np.array([design.sum(own) for own in values])
        steps = _STEP * np.array([design.sum(np.abs(own)) for own in values])
        # By direction, total that is moved, group, and total.
        moves = np.multiply.outer([1, -1], np.eye(len(values))[:, None, :] * steps.T)
        table = pl.DataFrame((totals.T + moves).reshape(-1, len(values)), list(terms), orient="row")
        table = table.with_columns(
            **dict.fromkeys(sums.by, 0.0), weight=np.tile(design.total, 2 * len(values))
        )
        up, down = evaluator.of_sums(metric, name, table).to_numpy().reshape(2, *steps.shape)
        gradient = np.where(steps == 0, 0, (up - down) / (2 * steps))
        slopes = design.by_row(gradient[0]) * values[0]
        for slope, own in zip(gradient[1:], values[1:], strict=True):
            slopes += design.by_row(slope) * own
        return design.centred(slopes)


class MeanOfClasses:
    """Gathers the derivatives of a mean over the classes that have a value."""

    def __init__(self, average: Average) -> None:
        self._average = average
        self._slopes: Array | float = 0
        self._members: Array | float = 0
        self._shares: list[Array] = []
        self.values: list[Array] = []

    def add(self, ranked: Ranked, value: Array, slopes: Array) -> None:
        is_weighted, by_row = self._average == "weighted", ranked.design.by_row
        share = np.where(np.isnan(value), 0, ranked.positives if is_weighted else 1)
        self._shares.append(share)
        self.values.append(value)
        slopes = ranked.by_row(slopes)
        if self._average in ONE_CLASS:
            self._slopes = slopes
            return
        self._slopes += by_row(share) * slopes
        if is_weighted:  # a row also adds to the share of its own class
            is_member = ranked.is_positive & by_row(share > 0)
            self._slopes += np.where(is_member, by_row(value), 0)
            self._members += is_member

    def of(self, values: list[Array]) -> Array:
        """The same mean of any value per class, with the groups on the last axis."""
        pairs = zip(values, self._shares, strict=True)
        return np.asarray(sum(np.where(s > 0, v * s, 0) for v, s in pairs) / sum(self._shares))

    def slopes(self, design: Design) -> Array:
        if self._average in ONE_CLASS:
            return np.asarray(self._slopes)
        slopes = self._slopes - self._members * design.by_row(self.of(self.values))
        return np.asarray(slopes / design.by_row(np.sum(self._shares, axis=0)))


RANKED = (roc_auc, gini, average_precision)


def ranked_slopes(metric: Metric, ranked: Ranked) -> tuple[Array, Array]:
    if metric is average_precision:
        return ranked.average_precision()
    value, slopes = ranked.auc()
    return (2 * value - 1, 2 * slopes) if metric is gini else (value, slopes)


def is_plain_mean(metric: Metric, average: Average) -> bool:
    return metric.is_row_mean and (average == "binary" or (metric.overall and average != "none"))


def is_smooth(metric: Metric, evaluator: Evaluator) -> bool:
    """Whether `Influences` can differentiate it."""
    average = evaluator.how.average
    if evaluator.log.multilabel and metric.is_over_rows(average):
        return True
    if metric in RANKED:
        return average != "micro"
    if average == "none" or evaluator.log.multilabel:
        return False
    if metric.rebuilt_from(average) == "cells":
        return is_plain_mean(metric, average) or len(evaluator.reading.classes) <= _MOST_CLASSES
    wanted = Measures([metric], [average]).wanted(evaluator.log)
    if wanted.rows or len(wanted.sums) != 1:
        return False
    [sums] = wanted.sums.values()
    # The anchor is the same for all rows of a group that are in memory together.
    is_one_row = sums.width == 1 and set(sums.by) <= {"anchor"}
    return is_one_row and all(total.merge == "sum" for total in sums.totals.values())


def _sums_of(metric: Metric, log: Log, average: Average) -> tuple[str, Sums]:
    [found] = Measures([metric], [average]).wanted(log).sums.items()
    return found
