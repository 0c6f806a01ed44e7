"""The one metric by which `learning_curve` and `select_model` judge their fits."""

from typing import Any

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._evaluate.group_metrics import group_metrics
from polars_eval._evaluate.metric_table import needs_of
from polars_eval._metrics.averaging import resolve_averages
from polars_eval._metrics.metric import Average, Metric, RegressionMetric, ScoreMetric
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._protocols.mixer import Indices
from polars_eval._protocols.task import Fit, Task


class Judge:
    """Without a metric, the first fit decides: accuracy if it classifies, and else rmse."""

    def __init__(
        self, table: pl.DataFrame, task: Task, metric: IntoMetric | None, average: Average
    ) -> None:
        averages = resolve_averages(average)
        if len(averages) > 1 or "none" in averages:
            raise EvalError(
                f"average={average!r} gives several values, and one per model is needed. "
                'Use "macro", or positive= for one class.'
            )
        self._task, self._average = task, averages[0]
        self._metric = None if metric is None else resolve_metric(metric)
        self._weights = table.get_column("y_weight", default=None)
        self._tried: set[str] = set()

    @property
    def metric(self) -> Metric:
        assert self._metric is not None
        return self._metric

    @property
    def arguments(self) -> dict[str, Any]:
        """What to pass to a verb that takes `metrics=`."""
        given = {"metrics": self.metric, "average": self._average, "positive": self._task.positive}
        if isinstance(self.metric, RegressionMetric):
            return given
        # Listed, so that a fold which lacks a class is not taken for a binary question.
        classes = self._task.classes
        return given | {"classes": classes if len(classes) > 1 else None}

    def log(self, fit: Fit, rows: Indices) -> pl.DataFrame:
        """The fit's predictions, with what the metric needs."""
        log = fit.log(rows)
        if self._metric is None:
            numbers = log["y_pred"].dtype.is_float() and not fit.classifies
            self._metric = resolve_metric("rmse" if numbers else "accuracy")
        if not isinstance(self.metric, ScoreMetric):
            log = log.drop("y_score", strict=False)
        elif "y_score" not in log.columns:
            raise EvalError(
                f"{self.metric.name} needs a score, but the model {fit.name!r} has neither "
                "predict_proba nor decision_function. Choose a metric of the prediction."
            )
        elif fit.scorer != "predict_proba" and needs_of([self.metric], ["auto"]).probabilities:
            raise EvalError(
                f"{self.metric.name} needs probabilities, but the model {fit.name!r} has no "
                "predict_proba. Calibrate it, as CalibratedClassifierCV does, or choose a metric "
                "of the ranking, such as roc_auc."
            )
        if self._weights is not None:
            log = log.hstack([self._weights.gather(rows)])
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
            if fractions and not isinstance(self.metric, RegressionMetric):
                reason = 'It predicts fractions, not classes. For a regressor, pass metric="rmse".'
            raise EvalError(
                f"The model {name!r} cannot be judged by {self.metric.name}. {reason}"
            ) from error
