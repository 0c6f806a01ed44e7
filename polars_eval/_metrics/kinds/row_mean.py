"""The kind of metric that is the mean of a value per row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self, TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import Domain, Needs
from polars_eval._inputs.averages import Average, Averaging
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, IntoColumn
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import DECLARED, Metric
from polars_eval._plans import aggregate, join, ratio, with_nulls
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._tables.row_sums import Rows

Loss: TypeAlias = Callable[[pl.Expr, pl.Expr], pl.Expr]

_TRUTH, _PRED = pl.col("truth"), pl.col("pred")
_TRIAL_ROWS = pl.DataFrame({"truth": [1.0, 7.0, 2.0, 4.5], "pred": [3.0, 0.5, 9.0, 4.0]})


class RowMean(Metric):
    """The mean of `row_values`. One sum is all that it needs of the rows, so it streams."""

    @property
    def per_class(self) -> bool:
        return False

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        raise NotImplementedError

    def from_sums(self, total: pl.Expr, weight: pl.Expr) -> pl.Expr:
        return ratio(total, weight)

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        rows = Rows(_TRUTH, _PRED, log.weight)
        totals = {
            m.slot: Total("sum", rows.weighed(m.row_values(log, "auto"))) for m in metrics.values()
        }
        return Wanted({cls.__name__: Sums(totals)})

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        if how.average == "none":
            return with_nulls(table, metrics)
        weight, keys = pl.col("weight").sum(), reading.keys
        means = (m.from_sums(pl.col(m.slot).sum(), weight).alias(n) for n, m in metrics.items())
        return join(table, aggregate(reading.sums[cls.__name__], keys, means), keys)


@dataclass(frozen=True, eq=False, repr=False)
class RowMetric(RowMean):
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

    loss: Loss
    _: KW_ONLY
    higher_is_better: bool | None = False
    is_row_mean: bool = True
    domain: Domain | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.domain is None:
            self._try_loss()
            DECLARED.update(dict.fromkeys((self.name, *self.aliases), self))

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(numbers=True, domains=(self.domain or self._is_defined,))

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        return self._of(_TRUTH, _PRED)

    def expression(self, call: Call) -> pl.Expr:
        truth, pred = call.column("truth"), call.column("pred")
        return call.of_rows(_mean_of_pred, truth, self._of(truth, pred))

    def _of(self, truth: pl.Expr, pred: pl.Expr) -> pl.Expr:
        return self.loss(truth, pred).cast(pl.Float64)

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
        if (
            len(together) != len(alone)
            or not together["loss"]
            .is_close(alone["loss"], nans_equal=True)
            .fill_null(together["loss"].eq_missing(alone["loss"]))
            .all()
        ):
            raise EvalError(message)


@dataclass(frozen=True, eq=False, repr=False)
class ColumnMean(RowMean):
    """The mean of a column or an expression of the log."""

    value: IntoColumn
    _: KW_ONLY
    is_row_mean: bool = True

    @property
    def needs_truth(self) -> bool:
        return False

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(values={self.slot: ("value", self.value)})

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        return pl.col(self.slot)

    def is_over_rows(self, average: Average) -> bool:
        return average != "none"

    def expression(self, call: Call) -> pl.Expr:
        return call.of_rows(_mean_of_pred, call.column(self.slot), call.column(self.slot))


def _mean_of_pred(rows: Rows) -> pl.Expr:
    return rows.mean(rows.pred)
