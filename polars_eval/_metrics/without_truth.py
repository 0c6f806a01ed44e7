"""The metrics that need no truth. They count the rows whose truth is null."""

from math import inf

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import IntoColumn
from polars_eval._metrics.kinds.row_mean import ColumnMean
from polars_eval._metrics.kinds.selection import ScoreSummary, SelectionMetric
from polars_eval._plans import ratio
from polars_eval._statistics.basics import SHARE

_AVERAGED = "averaged over classes"

selection_rate = SelectionMetric(
    "selection_rate",
    lambda c: ratio(c.tp + c.fp, c.total),
    trials=lambda c: c.total,
    higher_is_better=None,
    is_row_mean=True,
    range=SHARE,
    doc="Share of rows predicted positive, with a truth or without.",
    definition="selected / n",
    undefined=_AVERAGED,
)
selected = SelectionMetric(
    "selected",
    lambda c: c.tp + c.fp,
    higher_is_better=None,
    range=(0, inf),
    doc="Rows predicted positive, with a truth or without.",
    definition="their summed weight",
    undefined=_AVERAGED,
)
mean_score = ScoreSummary(
    "mean_score",
    lambda r: r.mean(r.pred),
    any_scale=True,
    higher_is_better=None,
    is_row_mean=True,
    range=(-inf, inf),
    doc="Mean score of the rows, with a truth or without.",
    definition="mean of the score",
    undefined=_AVERAGED,
)


def mean(
    value: IntoColumn, *, name: str | None = None, higher_is_better: bool | None = None
) -> ColumnMean:
    """The mean of a column or an expression, such as a grade per question. It needs no truth.

    Args:
        value: Numbers or Booleans. A row where it is null counts as missing.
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
    return ColumnMean(
        name,
        value,
        higher_is_better=higher_is_better,
        doc="The mean of a column or an expression.",
        definition="mean of the value",
    )
