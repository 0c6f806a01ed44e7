"""What the scores alone imply for a metric.

Calibrated on the reference, a score is the chance q of a class. A row then counts as that class
with the share q of its weight, and the engine measures these rows as it would any others.
"""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy.optimize import isotonic_regression

from polars_eval._arrays import Array
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.metric import Metric
from polars_eval._plans import run
from polars_eval._tables.kernel.threads import as_array, by_block
from polars_eval._verbs.diagnose.monitoring.predicted import Predicted

_MOST_CLASSES = 100
_CHANCE = pl.col("chance")
# A chance for each row, and the classes that it speaks of: position, label, and share of the row.
_Chances: TypeAlias = tuple[Array, list[tuple[int, pl.Series, pl.Expr]]]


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
) -> dict[Metric, pl.Series]:
    """A value per window. It is null for a group without a calibration."""
    rows = evaluator.reading.with_positions(predicted.rows).rename({"window": "replicate"})
    is_matrix, decided = evaluator.log.scoring == "matrix", ["pred", "predicted"] * ("pred" in rows)
    # Rows of one chance lie on a straight piece of the ROC curve, so they may as well be tied.
    # A calibration has few steps, and so that leaves few rows for a metric that reads no more.
    coarse = [m for m in metrics if m.is_share_of_pairs or "score" not in m.reads]
    fine = [metric for metric in metrics if metric not in coarse]
    chances = _of_classes if is_matrix else _of_two
    merged: list[pl.DataFrame] = []
    whole: list[pl.DataFrame] = []
    for chance, sides in chances(evaluator, predicted, rows):
        own = rows.select("replicate", *decided, "weight", chance=pl.Series(chance))
        if is_matrix:  # or the rows would be held once for each class
            own = own.with_columns(pl.col("weight") * pl.col("chance"), chance=1.0)
        few = run(own.lazy().group_by(pl.exclude("weight")).sum(), len(own)).sort(pl.all())
        merged += (_as_class(few.with_columns(score="chance"), *side) for side in sides)
        if fine:
            whole += (_as_class(own.with_columns(rows["score"]), *side) for side in sides)
    found: dict[Metric, pl.Series] = {}
    for some, soft in ((coarse, merged), (fine, whole)):
        if some:
            values = evaluator.values(some, pl.concat(soft), predicted.n_windows)
            found |= zip(some, values, strict=True)
    return found


def _as_class(rows: pl.DataFrame, actual: int, truth: pl.Series, chance: pl.Expr) -> pl.DataFrame:
    position, weight = pl.lit(actual, pl.UInt32), (pl.col("weight") * chance).fill_nan(0)
    rows = rows.with_columns(weight, actual=position, truth=pl.lit(truth).first())
    rows = rows.filter(pl.col("weight") > 0)
    return rows if "pred" in rows else rows.with_columns(predicted=position)


def _of_two(evaluator: Evaluator, predicted: Predicted, rows: pl.DataFrame) -> Iterator[_Chances]:
    """One class stands for all but the positive."""
    is_positive = rows["actual"] == evaluator.reading.positive
    sides = []
    for side, share in ((is_positive, _CHANCE), (~is_positive, 1 - _CHANCE)):
        first = rows.lazy().select("actual", "truth").filter(side & ~rows["incomplete"]).head(1)
        example = first.collect()
        sides.append((int(example["actual"].sum()), example["truth"], share))
    yield _calibrated(predicted, rows["score"], is_positive), sides


def _of_classes(
    evaluator: Evaluator, predicted: Predicted, rows: pl.DataFrame
) -> Iterator[_Chances]:
    """Each class is calibrated against the rest, and a row's chances sum to 1."""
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
        yield chance, [(place, classes.series([reading.classes[place]]), _CHANCE)]


def _calibrated(predicted: Predicted, score: pl.Series, is_class: pl.Series) -> Array:
    """The isotonic fit to each group's labelled reference rows, or NaN where it has none."""
    score = score.cast(pl.Float64)
    is_known = predicted.rows["in_reference"] & ~predicted.rows["incomplete"]
    scores, chance = as_array(score), np.full(len(score), np.nan)
    for own, distinct, total, hits in predicted.against_reference(score, is_class, is_known):
        fit = isotonic_regression(hits / total, weights=total)
        corners = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
        places = distinct[corners].clip(-1e300, 1e300)  # a line from infinity has no slope
        chance[own] = _interpolated(scores[own], places, fit.x[corners].clip(0, 1))
    return chance


def _interpolated(scores: Array, places: Array, chances: Array) -> Array:
    return by_block(lambda block: np.interp(scores[block], places, chances), len(scores))
