"""How many rows or clusters a resampled metric rests on."""

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._engine.reweighting import Evaluator
from polars_eval._kinds.metric import Metric, Scarcity
from polars_eval._resampling.sample import Sample
from polars_eval._resampling.units import fewest_units

_SIZE = pl.col("size")
# From the classes' sizes to the rows that a metric of all classes rests on.
_RULES: dict[Scarcity, pl.Expr] = {
    "rarest_classes": (1 / _SIZE).sum() ** 2 / (1 / _SIZE**3).sum(),  # Welch's rule
    "outside_the_largest_class": _SIZE.sum() - _SIZE.max(),
}


def evidence(
    evaluator: Evaluator, metrics: list[Metric], sample: Sample, rows: pl.DataFrame, level: float
) -> Array:
    """The effective number of units by group, metric and class. NaN where they are too few.

    For one class against the rest, it counts only the rows that the metric rests on.
    """
    size = np.empty((sample.n_groups, len(metrics), len(evaluator.classes)))
    size[:] = sample.effective_size()[:, None, None]
    scarcest = size.copy()
    for index, metric in enumerate(metrics):
        for place, position in enumerate(evaluator.classes):
            if position is None:
                continue
            actual, flagged = evaluator.sides(position)
            limits = (size, metric.rests_on(actual, flagged)), (scarcest, metric.compares(actual))
            for limited, parts in limits:
                for among in parts:
                    found = sample.effective_size(rows.select(among).to_series())
                    limited[:, index, place] = np.minimum(limited[:, index, place], found)
        if scarcity := metric.scarcity(evaluator.how.average):
            scarcest[:, index] = sample.over_classes(rows["actual"], _RULES[scarcity])[:, None]
    is_enough = np.minimum(size, scarcest).round() >= fewest_units(level)
    return np.where(is_enough, size, np.nan).reshape(sample.n_groups, -1)
