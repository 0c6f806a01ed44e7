"""The kind of metric that is a formula over actual and predicted numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import polars as pl

from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import Domain, Needs
from polars_eval._inputs.averages import Average, Averaging
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Metric, shared_table
from polars_eval._plans import aggregate, join
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums
from polars_eval._tables.row_sums import Rows, TracedRows

_TRUTH, _PRED = pl.col("truth"), pl.col("pred")


@dataclass(frozen=True, eq=False, repr=False)
class RegressionMetric(Metric):
    """A formula over the rows' actual and predicted numbers.

    Attributes:
        holds_rows: Whether it needs all of a group's rows at once, as a median does. Any other
            formula aggregates only through the methods of `Rows`, and streams.
        domain: The checks that keep it defined, if it is not for all numbers.
    """

    formula: Callable[[Rows], pl.Expr]
    _: KW_ONLY
    holds_rows: bool = False
    domain: Domain | None = None

    @property
    def per_class(self) -> bool:
        return False

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(numbers=True, domains=(self.domain,) if self.domain else ())

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        rows, _ = cls._traced(log, metrics)
        anchored = Sums(rows.totals, ["anchor"], rows.with_anchor)
        sums = {shared_table(metrics): anchored if rows.is_anchored else Sums(rows.totals)}
        return Wanted(sums if rows.totals else {}, rows=any(m.holds_rows for m in metrics.values()))

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        keys, rows = reading.keys, Rows(_TRUTH, _PRED, reading.log.weight)
        if summed := cls._traced(reading.log, metrics)[1]:
            table = join(table, aggregate(reading.sums[shared_table(metrics)], keys, summed), keys)
        if held := [m.formula(rows).alias(name) for name, m in metrics.items() if m.holds_rows]:
            table = join(table, reading.per_model(partial(_of_held, reading, held)).lazy(), keys)
        return table

    def expression(self, call: Call) -> pl.Expr:
        return call.of_rows(self.formula, call.column("truth"), call.column("pred"))

    @classmethod
    def _traced(cls, log: Log, metrics: Mapping[str, Self]) -> tuple[TracedRows, list[pl.Expr]]:
        rows = TracedRows(_TRUTH, _PRED, log.weight)
        return rows, [
            m.formula(rows).alias(name) for name, m in metrics.items() if not m.holds_rows
        ]


def _of_held(reading: Reading, values: Sequence[pl.Expr], rows: pl.LazyFrame) -> pl.DataFrame:
    return aggregate(rows, reading.row_keys, values).collect(engine="streaming")
