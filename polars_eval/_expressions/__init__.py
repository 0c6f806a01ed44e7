"""A called metric: the same tables and formulas as in the verbs, as one pure expression."""

import polars as pl

from polars_eval._expressions.guards import guarded
from polars_eval._expressions.label_values import label_value
from polars_eval._expressions.question import Question
from polars_eval._expressions.score_values import row_value, score_value
from polars_eval._inputs.arguments import Inputs
from polars_eval._metrics.metric import (
    Average,
    ConfusionMetric,
    Metric,
    PairMetric,
    RegressionMetric,
)
from polars_eval._plans import nan_to_null


def build(
    metric: Metric, inputs: Inputs, average: Average | None = None, *, skip_undefined: bool = False
) -> pl.Expr:
    question = Question(metric, inputs, average)
    if isinstance(metric, RegressionMetric):
        value = row_value(question, metric.formula, question.truth.expr, question.pred.expr)
    elif isinstance(metric, ConfusionMetric | PairMetric):
        value = label_value(question, metric, skip_undefined=skip_undefined)
    else:
        value = score_value(question, metric)
    return guarded(nan_to_null(value), question.refusals).alias(metric.name)
