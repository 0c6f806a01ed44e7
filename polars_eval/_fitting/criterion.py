"""The one metric by which `learning_curve` and `select_model` judge their fits."""

from typing import Any

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._fitting.fits import Dataset, Fit
from polars_eval._inputs.arguments import Average, IntoClasses, Needs, resolve_averages
from polars_eval._inputs.classes import class_list
from polars_eval._inputs.source import columns_named
from polars_eval._metrics.measures import require_positive
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._verbs.measure.group_metrics import group_metrics


class Criterion:
    """Without a metric, the first fit decides: accuracy if it classifies, and else rmse."""

    def __init__(
        self, dataset: Dataset, metric: IntoMetric | None, average: Average, labels: IntoClasses
    ) -> None:
        averages = resolve_averages(average, labels)
        if len(averages) > 1 or "none" in averages:
            raise EvalError(
                f"average={average!r} gives several values, and one per model is needed. "
                'Use "macro", or positive= for one class.'
            )
        self._dataset, self._average = dataset, averages[0]
        self._labels = None if labels is None else class_list("labels", labels)
        metric = "f1" if metric is None and labels is not None else metric
        self._metric = None if metric is None else resolve_metric(metric)
        self._tried: set[str] = set()

    def require_verdict(self) -> None:
        """To choose by it, it needs a better direction, and to be about the class that is meant."""
        if self._metric is not None:
            self._metric.require_direction("select_model")
            if self._average == "auto" and not self.needs.numbers:
                require_positive([self._metric], self._dataset.column, *self._dataset.settled)

    @property
    def metric(self) -> Metric:
        assert self._metric is not None
        return self._metric

    @property
    def needs(self) -> Needs:
        return self.metric.needs(["auto"])

    @property
    def arguments(self) -> dict[str, Any]:
        """What to pass to a verb that takes `metrics=`."""
        given = {
            "metrics": self.metric,
            "average": self._average,
            "labels": self._labels,
            "positive": self._dataset.positive,
        }
        if self.needs.numbers:
            return given
        # Listed, so that a fold which lacks a class is not taken for a binary question.
        classes = self._dataset.classes
        return given | {"classes": classes if len(classes) > 1 else None}

    def log(self, fit: Fit, rows: pl.Series) -> pl.DataFrame:
        """The fit's predictions, with what the metric needs."""
        log = fit.log(rows)
        if self._metric is None:
            numbers = log["y_pred"].dtype.is_float() and not fit.classifies
            self._metric = resolve_metric("rmse" if numbers else "accuracy")
        if not self.needs.scores:
            log = log.drop("y_score", strict=False)
        elif "y_score" not in log.columns:
            raise EvalError(
                f"{self.metric.name} needs a score, but the model {fit.name!r} has neither "
                "predict_proba nor decision_function. Choose a metric of the prediction."
            )
        elif fit.scorer != "predict_proba" and self.needs.probabilities:
            raise EvalError(
                f"{self.metric.name} needs probabilities, but the model {fit.name!r} has no "
                "predict_proba. Calibrate it, as CalibratedClassifierCV does, or choose a metric "
                "of the ranking, such as roc_auc."
            )
        # What the metric reads besides the predictions, such as the amount of a cost.
        table = self._dataset.table
        read = {"y_weight", *columns_named(table.schema, self.needs.columns)}
        read -= {"y_true", "y_pred", "y_score"}
        log = log.hstack([table[name][rows] for name in table.columns if name in read])
        if fit.name not in self._tried:
            self._tried.add(fit.name)
            self._try(fit.name, log)
        return log

    def _try(self, name: str, log: pl.DataFrame) -> None:
        """Fail at a model's first fit, not after its last, if the metric does not suit it."""
        try:
            group_metrics(log, **self.arguments)
        except EvalError as error:
            pred, reason = log["y_pred"], str(error)
            # The verb's own advice names score= and metrics=, which the caller does not have.
            fractions = pred.dtype.is_float() and (pred != pred.round()).any()
            if fractions and not self.needs.numbers:
                reason = 'It predicts fractions, not classes. For a regressor, pass metric="rmse".'
            raise EvalError(
                f"The model {name!r} cannot be judged by {self.metric.name}. {reason}"
            ) from error
