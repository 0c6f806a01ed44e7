"""The kind of cost whose amounts come from the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import polars as pl

from polars_eval._expressions.call import Call
from polars_eval._expressions.score_values import of_rows
from polars_eval._inputs.arguments import Needs, Price
from polars_eval._inputs.averages import Average, Averaging
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric, Rebuilt
from polars_eval._kinds.mistakes import MistakeMetric
from polars_eval._kinds.row_mean import RowMean
from polars_eval._tables.reading import Reading
from polars_eval._tables.row_sums import Rows


@dataclass(frozen=True, eq=False, repr=False)
class RowCost(RowMean, MistakeMetric):
    """The mean or the total of what each row costs. Its `formula` is of the fixed amounts alone."""

    _: KW_ONLY
    prices: Sequence[Price]

    def needs(self, averages: Sequence[Average]) -> Needs:
        return super().needs(averages) | Needs(prices={self.slot: self.prices})

    def row_values(self, log: Log, average: Average) -> pl.Expr:
        return pl.col(self.slot)

    def from_sums(self, total: pl.Expr, weight: pl.Expr) -> pl.Expr:
        return super().from_sums(total, weight) if self.is_row_mean else total

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        for metric in metrics.values() if len(reading.cells) else ():
            metric.require_among(reading.classes)
        return super().add_values(table, reading, metrics, how)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return Metric.rebuilt_from(self, average)

    def expression(self, call: Call) -> pl.Expr:
        owed = pl.sum_horizontal(
            pl.when(call.is_among(call.truth, [price.truth]), _predicts(call, price.pred))
            .then(call.values[f"{self.slot}_{index}"])
            .otherwise(0.0)
            for index, price in enumerate(self.prices)
            if not isinstance(price.amount, float)
        )
        return super().expression(call) + of_rows(call, self._of_pred, owed, owed)

    def _of_pred(self, rows: Rows) -> pl.Expr:
        return self.from_sums(rows.sum(rows.pred), rows.total)


def _predicts(call: Call, label: Label) -> pl.Expr:
    if call.log.decision == "given":
        return call.is_among(call.pred, [label])
    if call.log.decision == "threshold":
        return call.reaches_threshold() == (label == call.classes.positive)
    declared = call.classes.declared
    return call.scores.list.arg_max() == (declared.index(label) if declared else label)
