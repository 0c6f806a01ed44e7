"""What the scores alone imply for a metric.

Calibrated on the reference, a score is the chance q of a class. A row then counts as that class
with the share q of its weight, and the engine measures these rows as it would any others.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression

from polars_eval._arrays import Array
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.metric import Metric
from polars_eval._verbs.diagnose.predicted import Predicted, at_each_score

_MOST_CLASSES = 100


def foreseeable(evaluator: Evaluator, metrics: Sequence[Metric]) -> list[Metric]:
    """The metrics that the scores say enough about."""
    reading, average = evaluator.reading, evaluator.how.average
    # An amount from a column is read only where the row's own truth incurs it.
    metrics = [m for m in metrics if m.needs_truth and not m.needs([average]).prices]
    if not reading.log.scoring or reading.log.multilabel or len(reading.classes) > _MOST_CLASSES:
        return []
    if reading.log.scoring == "matrix":
        return [metric for metric in metrics if metric.needs([average]).labels]
    is_binary = len(reading.classes) <= 2
    return [m for m in metrics if is_binary or (m.per_class and average == "binary")]


def expected_values(
    evaluator: Evaluator, metrics: Sequence[Metric], predicted: Predicted
) -> pl.DataFrame:
    """A column per metric, and a row per window. It is null for a group without a calibration."""
    rows = evaluator.reading.with_positions(predicted.rows).rename({"window": "replicate"})
    is_matrix = evaluator.log.scoring == "matrix"
    read = ["score"] * (not is_matrix) + ["pred", "predicted"] * ("pred" in rows)
    kept = rows.select("replicate", *read)
    soft, chances = [], _of_classes if is_matrix else _of_two
    for actual, truth, chance in chances(evaluator, predicted, rows):
        part = kept.with_columns(weight=pl.Series(chance * predicted.weight, nan_to_null=True))
        part = part.filter(pl.col("weight") > 0)
        if is_matrix:  # or the rows would be held once for each class
            part = part.group_by(kept.columns).agg(pl.col("weight").sum())
        position = pl.lit(actual, pl.UInt32)
        part = part.with_columns(actual=position, truth=pl.lit(truth).first())
        soft.append(part if "pred" in rows else part.with_columns(predicted=position))
    return evaluator.values(metrics, pl.concat(soft), predicted.n_windows)


def _of_two(
    evaluator: Evaluator, predicted: Predicted, rows: pl.DataFrame
) -> Iterator[tuple[int, pl.Series, Array]]:
    """Each class's position, its label, and its chance in each row. One stands for all others."""
    is_positive = rows["actual"] == evaluator.reading.positive
    chance = _calibrated(predicted, rows["score"], is_positive)
    for side, share in ((is_positive, chance), (~is_positive, 1 - chance)):
        example = rows.select("actual", "truth").filter(side & ~rows["incomplete"]).head(1)
        yield example["actual"].sum(), example["truth"], share  # type: ignore[misc]


def _of_classes(
    evaluator: Evaluator, predicted: Predicted, rows: pl.DataFrame
) -> Iterator[tuple[int, pl.Series, Array]]:
    """Likewise, with each class calibrated against the rest, and a row's chances summing to 1."""
    reading, classes = evaluator.reading, evaluator.log.classes
    assert classes is not None
    chances = np.stack(
        [
            _calibrated(predicted, rows["scores"].arr.get(place), rows["actual"] == place)
            for place in range(len(reading.classes))
        ]
    )
    chances[:, chances.sum(axis=0) == 0] = 1  # scores like none in the reference say nothing
    for place, chance in enumerate(chances / chances.sum(axis=0)):
        yield place, classes.series([reading.classes[place]]), chance


def _calibrated(predicted: Predicted, score: pl.Series, is_class: pl.Series) -> Array:
    """The isotonic fit to each group's labelled reference rows, or NaN where it has none."""
    rows, weight = predicted.rows, predicted.weight
    # A line from an infinite score has no slope.
    scores = score.cast(pl.Float64).clip(-1e300, 1e300).to_numpy()
    hits, chance = weight * is_class.to_numpy(), np.full(len(rows), np.nan)
    for own, known in predicted.by_group(rows["in_reference"] & ~rows["incomplete"]):
        distinct, total, positive = at_each_score(scores[known], weight[known], hits[known])
        fit = isotonic_regression(positive / total, weights=total)
        corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
        chance[own] = np.interp(scores[own], distinct[corners], fit.x[corners])
    return chance.clip(0, 1)
