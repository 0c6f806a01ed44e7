"""The kind of metric that is the mean of a value per row."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Average, Needs
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.regression import RegressionMetric
from polars_eval._metrics.metric import DECLARED
from polars_eval._tables.row_sums import Rows

_TRUTH, _PRED = pl.col("truth"), pl.col("pred")
_TRIAL_ROWS = pl.DataFrame({"truth": [1.0, 7.0, 2.0, 4.5], "pred": [3.0, 0.5, 9.0, 4.0]})


def any_numbers(*columns: Column) -> list[Check]:
    """The domain of a loss that is always defined."""
    return []


def mean_of_pred(rows: Rows) -> pl.Expr:
    return rows.mean(rows.pred)


@dataclass(frozen=True, eq=False, repr=False)
class RowMetric(RegressionMetric):
    """The mean of a loss per row, for numeric predictions. Folds and intervals come with it.

    Attributes:
        loss: From a row's truth and prediction, as Float64 expressions, to its loss.
        domain: From those two columns to the checks that keep the loss defined. By default, a row
            whose loss is NaN or null raises.

    Examples:
        >>> within_5 = RowMetric(
        ...     "within_5", lambda truth, pred: (pred - truth).abs() <= 5, higher_is_better=True
        ... )
    """

    formula: Callable[[Rows], pl.Expr] = field(init=False, default_factory=lambda: mean_of_pred)
    loss: Callable[..., pl.Expr]
    _: KW_ONLY
    is_row_mean: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.domain is None:
            self._try_loss()
            DECLARED.update(dict.fromkeys((self.name, *self.aliases), self))

    def needs(self, averages: Sequence[Average]) -> Needs:
        domains = ((self.domain or self._is_defined, self.inputs),)
        return replace(super().needs(averages), domains=domains)

    def sides(self, column: Callable[[str], pl.Expr]) -> Sequence[pl.Expr]:
        return column(self.inputs[0]), self._of(*map(column, self.inputs))

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        return self.sides(pl.col)[1]

    def _of(self, *inputs: pl.Expr) -> pl.Expr:
        return self.loss(*inputs).cast(pl.Float64)

    def _is_defined(self, truth: Column, pred: Column) -> list[Check]:
        is_undefined = self._of(truth.expr, pred.expr).is_nan().fill_null(True)
        rows = truth.expr.is_not_null() & pred.expr.is_not_null() & is_undefined
        problem = f"The loss {self.name!r} is NaN or null for the {truth} and the {pred}"
        fix = "Give those rows a loss with when().then().otherwise(), or filter them out."
        return [Check(rows, "sum", 0, problem, fix)]

    def _try_loss(self) -> None:
        """The rows come in batches, so a loss that looks at other rows would be silently wrong."""
        message = (
            f"The loss of {self.name!r} must turn one row's truth and prediction into a number, as "
            "in lambda truth, pred: (pred - truth).abs(). For a value that reads other columns or "
            "other rows, use pe.mean()."
        )
        try:
            loss = self._of(_TRUTH, _PRED).alias("loss")
            together = _TRIAL_ROWS.select(loss)
            alone = pl.concat(row.select(loss) for row in _TRIAL_ROWS.iter_slices(1))
        except (TypeError, AttributeError, pl.exceptions.PolarsError) as error:
            raise EvalError(f"{message} It raised: {str(error).splitlines()[0]}") from error
        if len(together) != len(alone):
            raise EvalError(message)
        a, b = together["loss"], alone["loss"]
        if not a.is_close(b, nans_equal=True).fill_null(a.eq_missing(b)).all():
            raise EvalError(message)
