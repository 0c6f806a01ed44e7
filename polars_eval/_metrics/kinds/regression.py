"""The kind of metric that is a formula over two numbers of each row."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from typing import Self

import polars as pl

from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import Average, Averaging, Domain, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Metric
from polars_eval._plans import aggregate, join, with_nulls
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums
from polars_eval._tables.row_sums import Rows, TracedRows


@dataclass(frozen=True, eq=False, repr=False)
class RegressionMetric(Metric):
    """A formula over the rows' actual and predicted numbers, or two others.

    Attributes:
        holds_rows: Whether it needs all of a group's rows at once, as a median does. Any other
            formula aggregates only through the methods of `Rows`, and streams.
        needs_pred: Whether it reads the prediction.
        columns: What it reads after that, by the name that a message should give each.
        is_bounded: Whether those must be finite.
        domain: From all those columns to the checks that keep it defined.
    """

    formula: Callable[[Rows], pl.Expr]
    _: KW_ONLY
    higher_is_better: bool | None = False
    holds_rows: bool = False
    needs_pred: bool = True
    columns: Mapping[str, IntoColumn] = field(default_factory=dict)
    domain: Domain | None = None
    is_bounded: bool = True

    @property
    def kind(self) -> type[Metric]:
        return RegressionMetric  # whose subclasses share its tables

    @property
    def per_class(self) -> bool:
        return False

    @property
    def inputs(self) -> list[str]:
        """The names that the rows have for all that it reads."""
        return [*["truth"] * self.needs_truth, *["pred"] * self.needs_pred, *self._values]

    @property
    def _values(self) -> dict[str, tuple[str, IntoColumn]]:
        return {f"{self.slot}_{name}": (name, column) for name, column in self.columns.items()}

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs(
            numbers=self.needs_pred,
            numeric_truth=self.needs_truth,
            values=self._values,
            unbounded=frozenset(() if self.is_bounded else self._values),
            domains=((self.domain, self.inputs),) if self.domain else (),
        )

    def sides(self, column: Callable[[str], pl.Expr]) -> Sequence[pl.Expr]:
        """What its formula sees as the truth and the prediction."""
        return list(map(column, self.inputs))

    def is_over_rows(self, average: Average) -> bool:
        return self.is_row_mean and average != "none"

    def expression(self, call: Call) -> pl.Expr:
        return call.of_rows(self.formula, *self.sides(call.column))

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        wanted = Wanted(rows=any(metric.holds_rows for metric in metrics.values()))
        for metric in metrics.values():
            if not metric.holds_rows:
                table, sums, _ = metric._traced(log)
                wanted |= Wanted({table: sums})
        return wanted

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        if how.average == "none":
            return with_nulls(table, metrics)
        keys, log, held = reading.keys, reading.log, []
        summed: dict[str, list[pl.Expr]] = {}
        for name, metric in metrics.items():
            if metric.holds_rows:
                truth, pred = metric.sides(pl.col)
                held.append(metric.formula(Rows(truth, pred, log.weight)).alias(name))
            else:
                own, _, value = metric._traced(log)
                summed.setdefault(own, []).append(value.alias(name))
        for own, values in summed.items():
            table = join(table, aggregate(reading.sums[own], keys, values), keys)
        if held:
            table = join(table, reading.per_model(partial(_of_held, reading, held)).lazy(), keys)
        return table

    def _traced(self, log: Log) -> tuple[str, Sums, pl.Expr]:
        """The name of its table, what it asks of that, and its value from it."""
        truth, pred = self.sides(pl.col)
        value = self.formula(rows := TracedRows(truth, pred, log.weight, prefix=self.slot))
        if rows.is_anchored:
            return "anchored numbers", Sums(rows.totals, ["anchor"], rows.with_anchor), value
        return "numbers", Sums(rows.totals), value


def _of_held(reading: Reading, values: Sequence[pl.Expr], rows: pl.LazyFrame) -> pl.DataFrame:
    return aggregate(rows, reading.row_keys, values).collect(engine="streaming")
