"""The metrics that need no truth. They count the rows whose truth is null."""

from math import inf
from typing import Any

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import IntoColumn
from polars_eval._metrics.kinds.confusion import ConfusionMetric
from polars_eval._metrics.kinds.probability import ProbabilityMetric
from polars_eval._metrics.kinds.proxied import ProxiedMean
from polars_eval._metrics.kinds.row_mean import RowMetric, any_numbers
from polars_eval._metrics.metric import Metric
from polars_eval._plans import ratio
from polars_eval._statistics.basics import SHARE

_OF_OUTPUT: dict[str, Any] = {
    "needs_truth": False,
    "higher_is_better": None,
    "undefined": "averaged over classes",
}

selection_rate = ConfusionMetric(
    "selection_rate",
    lambda c: ratio(c.tp + c.fp, c.total),
    trials=lambda c: c.total,
    is_row_mean=True,
    range=SHARE,
    doc="Share of rows predicted positive, with a truth or without.",
    definition="selected / n",
    **_OF_OUTPUT,
)
selected = ConfusionMetric(
    "selected",
    lambda c: c.tp + c.fp,
    range=(0, inf),
    doc="Rows predicted positive, with a truth or without.",
    definition="their summed weight",
    **_OF_OUTPUT,
)
mean_score = ProbabilityMetric(
    "mean_score",
    lambda r: r.mean(r.pred),
    any_scale=True,
    is_row_mean=True,
    range=(-inf, inf),
    doc="Mean score of the rows, with a truth or without.",
    definition="mean of the score",
    **_OF_OUTPUT,
)


def mean(
    value: IntoColumn,
    *,
    proxy: IntoColumn | None = None,
    name: str | None = None,
    higher_is_better: bool | None = None,
) -> Metric:
    """The mean of a column or an expression, such as a grade per question. It needs no truth.

    Args:
        value: Numbers or Booleans. A row where it is null counts as missing.
        proxy: A stand-in that every row has, such as a model's verdict, where only a random few
            have the value. It narrows the interval, and its bias does not carry over.
        name: The name of its result column. Default: that of `value`.
        higher_is_better: Needed only by what must know which way is better, as a release gate.

    Examples:
        >>> grade = mean("grade", higher_is_better=True)
    """
    is_one = isinstance(value, pl.Expr) and not value.meta.has_multiple_outputs()
    if not is_one and not isinstance(value, str):
        raise EvalError(
            f"pe.mean takes one column, by name or as an expression, not {value!r}. For several "
            "metrics, list a mean of each. For a column per model, first stack them with "
            'unpivot(variable_name="model").'
        )
    if name is None:
        name = value if isinstance(value, str) else value.meta.output_name()
    about: dict[str, Any] = {
        "higher_is_better": higher_is_better,
        "needs_truth": False,
        "needs_pred": False,
        "doc": "The mean of a column or an expression.",
        "definition": "mean of the value",
    }
    if proxy is not None:
        return ProxiedMean(name, columns={"proxy": proxy, "value": value}, family="proxy", **about)
    return RowMetric(name, _itself, columns={"value": value}, domain=any_numbers, **about)


def _itself(value: pl.Expr) -> pl.Expr:
    return value
