"""The means over rows that are losses of a probability."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from functools import partial

import polars as pl

from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.probability import ProbabilityMetric
from polars_eval._metrics.kinds.row_mean import Loss, RowMean
from polars_eval._tables.row_sums import ClassScores, Rows


@dataclass(frozen=True, eq=False, repr=False)
class ScoreLoss(ProbabilityMetric, RowMean):
    """A mean over rows that can also be taken of each class against the rest.

    Attributes:
        loss: From a row's outcome, 1 or 0, and its probability to its loss.
    """

    formula: Callable[[Rows], pl.Expr] = field(init=False)
    loss: Loss
    _: KW_ONLY
    higher_is_better: bool | None = False
    is_row_mean: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "formula", partial(_mean, self.loss))

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        if self.all_classes is not None and self.scope(log, average) == "overall":
            return self.all_classes(ClassScores.of_columns(log.n_scored))
        return self.loss(log.is_positive.cast(pl.Float64), log.positive_score.cast(pl.Float64))


def _mean(loss: Loss, rows: Rows) -> pl.Expr:
    return rows.mean(loss(rows.truth, rows.pred))
