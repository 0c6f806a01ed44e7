"""What the metrics of the predicted class share."""

from collections.abc import Sequence

import polars as pl

from polars_eval._inputs.arguments import IntoClasses, Needs, Unanswered
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.labels import Label
from polars_eval._inputs.scores import IntoScore
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.metric import Metric, Rebuilt


class LabelMetric(Metric):
    """A metric of the predicted class."""

    def __call__(
        self,
        truth: IntoColumn = "y_true",
        pred: IntoColumn | None = None,
        *,
        score: IntoScore | None = None,
        threshold: IntoThreshold = None,
        average: Average | None = None,
        labels: IntoClasses = None,
        skip_undefined: bool = False,
        unanswered: Unanswered = None,
        weight: IntoColumn | None = None,
        count: IntoColumn | None = None,
        positive: Label | None = None,
        classes: IntoClasses = None,
    ) -> pl.Expr:
        """The metric as an aggregating expression. It is binary unless `average` is given."""
        return self._called(locals())

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(labels=True)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return "cells"
