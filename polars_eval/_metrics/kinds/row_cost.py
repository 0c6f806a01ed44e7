"""The kind of cost whose amounts come from the rows."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import polars as pl

from polars_eval._inputs.arguments import Needs, Price
from polars_eval._inputs.averages import Average, Averaging
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.mistakes import MistakeMetric, require_answers
from polars_eval._metrics.kinds.row_mean import RowMean
from polars_eval._metrics.metric import Metric, Rebuilt
from polars_eval._tables.reading import Reading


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
        require_answers(metrics.values(), reading)
        for metric in metrics.values() if len(reading.cells) else ():
            metric.require_among(reading.classes)
        return super().add_values(table, reading, metrics, how)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return Metric.rebuilt_from(self, average)
