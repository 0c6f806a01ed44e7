"""The log that a report is of: its rows, what it predicts, and the verbs' results on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import polars as pl

from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.metric import Metric, needs_of
from polars_eval._verbs.compare.intervals import intervals
from polars_eval._verbs.measure.group_metrics import group_metrics


@dataclass(frozen=True, eq=False)
class Predictions:
    """Which kinds of prediction a log has.

    Attributes:
        labels: Predicted classes.
        numbers: Predicted numbers.
        scores: Scores, from some model.
        probabilities: Scores that all lie within [0, 1].
        unscored: A model with predictions alone. A score metric would leave out its rows.
        positive: The positive class, where the schema shows it.
        threshold: What turns the score into the predicted class.
    """

    labels: bool = False
    numbers: bool = False
    scores: bool = False
    probabilities: bool = False
    unscored: bool = False
    multilabel: bool = False
    positive: Label | None = None
    threshold: IntoThreshold = None

    @property
    def usual_metrics(self) -> list[str]:
        if not self.labels:
            return ["roc_auc", "average_precision"]
        ranking = ["roc_auc"] if self.scores and not self.unscored else []
        return ["accuracy", "precision", "recall", "f1", *ranking]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Rows in memory, so that every panel shows the same ones, and the report's arguments."""

    rows: pl.DataFrame
    arguments: Mapping[str, Any]
    has: Predictions

    def run(self, verb: Callable[..., pl.DataFrame], **changes: Any) -> pl.DataFrame:
        """Call a verb with those of the arguments that it takes."""
        taken = signature(verb).parameters
        given = {name: value for name, value in self.arguments.items() if name in taken}
        return verb(self.rows, **given | changes)

    @cached_property
    def metrics(self) -> pl.DataFrame:
        return self.run(intervals)

    @property
    def keys(self) -> list[str]:
        return self.metrics.columns[: self.metrics.columns.index("average")]

    @property
    def is_binary(self) -> bool:
        return "binary" in self.metrics["average"] or self.has.positive is not None

    @cached_property
    def each_class(self) -> pl.DataFrame:
        return self.run(
            group_metrics, metrics="f1" if self.has.labels else "roc_auc", average="none"
        )

    @property
    def n_classes(self) -> int:
        is_counted = (self.has.labels or self.has.scores) and "binary" not in self.metrics[
            "average"
        ]
        return self.each_class["label"].n_unique() if is_counted else 2


def predictions_of(rows: pl.DataFrame, inputs: Inputs, asked: Sequence[Metric]) -> Predictions:
    needs = needs_of(asked, ["auto"]) if asked else Needs()
    if needs.numbers or needs.without_truth == "all":
        return Predictions(numbers=needs.numbers)
    if not inputs.has_score(rows.schema) and inputs.threshold is None:
        log = resolve_log(rows.schema, inputs, Needs(labels=True))
        return Predictions(labels=True, multilabel=log.multilabel, positive=log.positive)
    log = resolve_log(rows.schema, inputs, Needs(labels=True, scores="report"))
    found = _scores_by_model(rows, log)
    probabilities, thresholded = found["within"].all(), log.decision == "threshold"
    labels = not thresholded or probabilities or inputs.threshold is not None
    threshold = 0.5 if inputs.threshold is None else inputs.threshold
    return Predictions(
        labels=labels,
        scores=found["scored"].any(),
        probabilities=probabilities,
        unscored=log.decision == "given" and not found["scored"].all(),
        multilabel=log.multilabel,
        positive=log.positive,
        threshold=threshold if labels and thresholded else None,
    )


def _scores_by_model(rows: pl.DataFrame, log: Log) -> pl.DataFrame:
    lowest = highest = pl.col("score")
    if log.scoring != "single":
        lowest, highest = pl.col("scores").arr.min(), pl.col("scores").arr.max()
    is_within = ((lowest >= 0) & (highest <= 1)) | pl.col("truth").is_null()
    return pl.concat(
        model.rows(log.source(rows.lazy()))
        .select(*log.row_keys, within=is_within, scored=highest.is_not_null())
        .group_by(pl.lit(0).alias("all"), *log.row_keys)
        .agg(pl.col("within").all(), pl.col("scored").any())
        for model in log.models
    ).collect()
