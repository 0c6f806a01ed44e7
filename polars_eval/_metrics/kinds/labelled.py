"""What the metrics of the predicted class share."""

from collections.abc import Sequence

from polars_eval._inputs.arguments import Needs
from polars_eval._inputs.averages import Average
from polars_eval._metrics.metric import Metric, Rebuilt


class LabelMetric(Metric):
    """A metric of the predicted class."""

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(labels=True)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return "cells"
