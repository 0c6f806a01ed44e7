"""How a metric moves with the weight of each row, for each of the tables that metrics are made of.

A formula of cells or of sums is differentiated numerically, through its own expression.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inference.cells import STEP, Cells
from polars_eval._inference.sample import Sample
from polars_eval._metrics.kinds.ranked import Ranked
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric, Ranking
from polars_eval._plans import run
from polars_eval._statistics.basics import SHARE
from polars_eval._statistics.design import Design
from polars_eval._tables.kernel.group_ids import group_ids

_MOST_CLASSES = 40  # the derivatives by all cells take (classes²)² steps


@dataclass(frozen=True, eq=False)
class Influence:
    """The derivatives by the weights of a design's rows. Each group's weighted mean of them is 0.

    Attributes:
        value: The metric, where it comes with them.
        size: The effective number of units in the scarcest rows that it rests on.
        is_boolean: For each group, whether it is a mean of zeros and ones.
        bias: How far a sample's value lies above the population's.
        unseen: A standard error downwards that no row shows.
    """

    design: Design
    slopes: Array
    value: Array | None = None
    size: Array | None = None
    is_boolean: Array | bool = False
    bias: Array | float = 0
    unseen: Array | float = 0

    @cached_property
    def of_units(self) -> Array:
        return self.design.influence(self.slopes)


def influence_of(metric: Metric, sample: Sample, *, by_row: bool = False) -> Influence | None:
    """None unless it is smooth. `by_row` keeps the sample's rows, which another model has too."""
    evaluator, average = sample.evaluator, sample.evaluator.how.average
    if metric.is_mean_of_rows(evaluator.log, average):
        return _of_row_values(metric, sample)
    if metric.family == "proxy":
        return _of_few_known(sample.design, *metric.few_known(sample.design, sample.rows))
    if metric.ranking is not None:
        return None if average == "micro" else _of_ranks(metric.ranking, sample, by_row)
    if average == "none" or evaluator.log.multilabel:
        return None
    if metric.rebuilt_from(average) == "cells":
        if average == "binary" and metric.per_class:
            cell = sample.cell(evaluator.reading.positive)
            cells = Cells.of_rows(replace(sample.design, clusters=None), cell)
            slopes = cells.slopes(metric)[sample.design.group, cell]
            return Influence(sample.design, slopes, size=cells.trials(metric))
        return (
            _of_cells(metric, sample) if len(evaluator.reading.classes) <= _MOST_CLASSES else None
        )
    return _of_sums(metric, sample)


def of_one_class(ranking: Ranking, ranked: Ranked, *, by_row: bool) -> Influence:
    value, slopes = ranking.slopes(ranked)
    design, slopes = (ranked.design, ranked.by_row(slopes)) if by_row else ranked.merged(slopes)
    size = ranked.units.min(axis=0)
    return Influence(
        design, slopes, value, size, False, ranking.bias(ranked), ranking.unseen(ranked)
    )


def _of_ranks(ranking: Ranking, sample: Sample, by_row: bool) -> Influence:
    """Of the positive class, or of a mean over the classes that have a value."""
    design, average = sample.design, sample.evaluator.how.average
    if average == "binary":
        return of_one_class(ranking, next(sample.ranked()), by_row=by_row)
    slopes, members = np.zeros(len(design.group)), np.zeros(len(design.group))
    total, value, bias, unseen = np.zeros((4, design.n_groups))
    for ranked in sample.ranked():
        own = of_one_class(ranking, ranked, by_row=True)
        assert own.value is not None
        weight = np.where(np.isnan(own.value), 0, ranked.positives if average == "weighted" else 1)
        slopes += design.by_row(weight) * own.slopes
        total += weight
        value += weight * np.nan_to_num(own.value)
        bias += weight * np.nan_to_num(own.bias)
        unseen += (weight * np.nan_to_num(own.unseen)) ** 2
        if average == "weighted":  # a row also adds to the weight of its own class
            is_member = ranked.is_positive & design.by_row(weight > 0)
            slopes += np.where(is_member, design.by_row(own.value), 0)
            members += is_member
    slopes = (slopes - members * design.by_row(value / total)) / design.by_row(total)
    return Influence(
        design, slopes, value / total, bias=bias / total, unseen=np.sqrt(unseen) / total
    )


def _of_row_values(metric: Metric, sample: Sample) -> Influence:
    """A mean over the rows that have a value."""
    design, values = sample.design, sample.evaluator.row_values(metric, sample.rows).to_numpy()
    is_counted, total = ~np.isnan(values), design.total
    if not is_counted.all():
        values, total = np.where(is_counted, values, 0), design.sum(is_counted)
    mean = design.sum(values) / total
    slopes = (values - design.by_row(mean)) * is_counted / design.by_row(total)
    is_boolean = metric.range in (None, SHARE) and design.sum((values != 0) & (values != 1)) == 0
    return Influence(design, slopes, mean, design.size * total / design.total, is_boolean)


def _of_few_known(design: Design, values: Array, of_value: Array, of_proxy: Array) -> Influence:
    """The proxy may have matched every known value by luck, so one more of them could be off."""
    is_known = ~np.isnan(values)
    size, values = design.units_by(is_known, 2)[:, 1], np.where(is_known, values, 0)
    is_boolean = design.sum((values != 0) & (values != 1)) == 0
    away = is_known * (values - design.by_row(design.sum(values) / design.sum(is_known)))
    step = np.where(is_boolean, 1, np.sqrt(design.sum(away**2) / design.sum(is_known)))
    # The design allows for a unit's pull among all units, and a known one pulls among fewer.
    pull = np.where(size > 2 + 1e-9, np.sqrt((1 - 1 / design.size) / (1 - 1 / size)), np.nan)
    slopes, unseen = of_value * design.by_row(pull) + of_proxy, step / size
    return Influence(
        design, slopes, None, size, is_boolean, 0, unseen * (design.sum(~is_known) > 0)
    )


def _of_cells(metric: Metric, sample: Sample) -> Influence:
    ids, cells = group_ids(sample.rows.select("group", "actual", "predicted"))
    weights = np.bincount(ids, sample.design.weight, len(cells)).astype(float)
    cells = cells.with_columns(weight=weights).with_row_index("cell").filter(weights > 0)
    moved = cells.with_row_index("replicate").select("replicate", "group", moved="cell")
    tables, is_moved = moved.join(cells, on="group"), pl.col("cell") == pl.col("moved")
    up, down = (
        sample.evaluator.values(
            [metric], tables.with_columns(pl.col("weight") * (1 + step * is_moved)), len(cells)
        )
        for step in (STEP, -STEP)
    )
    slopes = np.zeros(len(weights))
    slopes[weights > 0] = ((up - down).to_series() / (2 * STEP * cells["weight"])).to_numpy()
    return Influence(sample.design, sample.design.centred(slopes.take(ids)))


def _of_sums(metric: Metric, sample: Sample) -> Influence | None:
    """For a formula of one line of sums. A group's rows in memory all have the same anchor."""
    design, evaluator = sample.design, sample.evaluator
    wanted = Measures([metric], [evaluator.how.average]).wanted(
        replace(evaluator.log, weighted=False)
    )
    if wanted.rows or len(wanted.sums) != 1:
        return None
    [(name, sums)] = wanted.sums.items()
    if (
        sums.width > 1
        or set(sums.by) - {"anchor"}
        or any(t.merge != "sum" for t in sums.totals.values())
    ):
        return None
    rows = (
        sample.rows.lazy() if sums.prepare is None else sums.prepare(sample.rows.lazy(), ["group"])
    )
    terms = {name: total.values.cast(pl.Float64) for name, total in sums.totals.items()}
    values = [column.to_numpy() for column in run(rows.select(**terms), len(sample.rows))]
    totals = np.array([design.sum(own) for own in values])
    steps = STEP * np.array([design.sum(np.abs(own)) for own in values])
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
    return Influence(design, design.centred(slopes))
