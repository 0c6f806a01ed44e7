"""How many rows or clusters a resampled metric rests on."""

import numpy as np
import polars as pl

from polars_eval._inference.recompute import Question
from polars_eval._inference.resampling.draws import Array
from polars_eval._inference.resampling.sample import Sample
from polars_eval._inference.rows import fewest_units
from polars_eval._metrics.confusion import balanced_accuracy
from polars_eval._metrics.metric import Average, ConfusionMetric, Metric, PairMetric, RankingMetric
from polars_eval._tables.counts import COUNT_COLUMNS, COUNTS, Counts

_SIZE = pl.col("size")
# A mean over classes varies most with its rarest ones. This is Welch's rule for their rows.
_POOLED = (1 / _SIZE).sum() ** 2 / (1 / _SIZE**3).sum()
_OUTSIDE_THE_LARGEST = _SIZE.sum() - _SIZE.max()


def evidence(
    question: Question, metrics: list[Metric], sample: Sample, rows: pl.DataFrame, level: float
) -> Array:
    """The effective number of units by group, label and metric, or NaN where they are too few.

    For one class against the rest, it counts only the rows that the metric rests on.
    """
    size = np.empty((sample.n_groups, question.n_labels, len(metrics)))
    size[:] = sample.effective_size()[:, None, None]
    scarcest = size.copy()
    labels = {"binary": [question.cells.positive], "none": range(question.n_labels)}
    for index, metric in enumerate(metrics):
        for place, label in enumerate(labels.get(question.average, [])):
            for limited, parts in ((size, _rests_on), (scarcest, _sides_compared)):
                for among in rows.select(parts(metric, label)):
                    found = sample.effective_size(among)
                    limited[:, place, index] = np.minimum(limited[:, place, index], found)
        if (rule := _rule_for_classes(metric, question.average)) is not None:
            scarcest[:, :, index] = sample.over_classes(rows["actual"], rule)[:, None]
    return np.where(np.minimum(size, scarcest).round() >= fewest_units(level), size, np.nan)


def _sides(label: int | None) -> list[pl.Expr]:
    actual = pl.col("actual") == label
    return [actual, ~actual.alias("rest")]


def _rests_on(metric: Metric, label: int | None) -> list[pl.Expr]:
    """The two sides that a ranking metric compares, or the denominator of a proportion."""
    if isinstance(metric, RankingMetric):
        return _sides(label)
    if not isinstance(metric, ConfusionMetric) or metric.trials is None:
        return []
    actual, flagged = pl.col("actual") == label, pl.col("predicted") == label
    corners = (actual & flagged, ~actual & flagged, actual & ~flagged, ~actual & ~flagged)
    return [metric.trials(Counts(*(corner.cast(pl.Float64) for corner in corners))) > 0]


def _counts_read(metric: ConfusionMetric) -> set[str]:
    return set((metric.trials or metric.formula)(COUNT_COLUMNS).meta.root_names())


def _sides_compared(metric: Metric, label: int | None) -> list[pl.Expr]:
    """A formula of all four counts, such as MCC, needs enough rows on both sides."""
    if not isinstance(metric, ConfusionMetric) or metric.trials is not None:
        return []
    return _sides(label) if _counts_read(metric) == set(COUNTS) else []


def _rule_for_classes(metric: Metric, average: Average) -> pl.Expr | None:
    """From the classes' sizes to the rows that a metric of all classes rests on."""
    if isinstance(metric, PairMetric):
        return _OUTSIDE_THE_LARGEST if metric.ordered else None
    if average in ("binary", "none"):
        return None
    if isinstance(metric, RankingMetric):
        if metric.pairwise or average == "macro":
            return _POOLED
        return _OUTSIDE_THE_LARGEST if average == "weighted" else None
    if not isinstance(metric, ConfusionMetric):
        return None
    if metric.overall and metric.trials is None:
        return _POOLED if metric is balanced_accuracy else _OUTSIDE_THE_LARGEST
    # A plain count, or a share of the other classes' rows too, does not hang on a rare class.
    read = _counts_read(metric)
    is_spared = len(read) == 1 or (metric.trials is not None and "tn" in read)
    return _POOLED if average == "macro" and not is_spared else None
