"""What each of the four outcomes costs, and their total along a sweep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from math import isfinite
from numbers import Real
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._inputs.checks import Check, finite
from polars_eval._inputs.columns import Column, IntoColumn, require_numeric, resolve_column
from polars_eval._inputs.log import Log
from polars_eval._inputs.scores import cast
from polars_eval._plans import over
from polars_eval._tables.counts import Counts

IntoCost: TypeAlias = float | IntoColumn | None

COST_COLUMNS = ("cost", "total_cost")

_OF_POSITIVES = ("cost_tp", "cost_fn")
_OF_UNFLAGGED = ("cost_fn", "cost_tn")


class _Somewhere(Check):
    """Fails when `values` is false wherever it is not null."""

    def judge(self, found: float | None) -> None:
        if found == 0:
            raise EvalError(f"{self.problem}. {self.fix}")


@dataclass(frozen=True, eq=False)
class Costs:
    """The costs that were given, by argument: the same for every row, or a column."""

    fixed: Mapping[str, float]
    per_row: Mapping[str, Column]

    def __bool__(self) -> bool:
        return bool(self.fixed or self.per_row)

    @property
    def sums(self) -> list[str]:
        """The columns for the sweep to accumulate."""
        return list(self.per_row)

    @property
    def checks(self) -> list[Check]:
        columns = (replace(column, expr=pl.col(name)) for name, column in self.per_row.items())
        return [check for column in columns for check in finite(column)]

    def lost_class_checks(self, is_positive: pl.Expr) -> list[Check]:
        """A column of losses is often null for all negatives, and would take them all out."""
        found: list[Check] = []
        for name, column in self.per_row.items():
            of_positives = name in _OF_POSITIVES
            is_given = pl.when(is_positive != of_positives).then(pl.col(name).is_not_null())
            others = "negative" if of_positives else "positive"
            problem = f"The {column} is null for every {others}, which would leave them all out"
            fix = f"Pass {name}={column.code}.fill_null(0)."
            found.append(_Somewhere(is_given, "max", 0, problem, fix))
        return found

    def amounts(self, log: Log) -> dict[str, pl.Expr]:
        """For scored rows: what each would cost in all, where the outcome is open to its class."""
        is_open = {name: pl.col("is_positive") == (name in _OF_POSITIVES) for name in self.per_row}
        return {name: pl.col(name) * log.weighed(is_open[name]) for name in self.per_row}

    def group_totals(self, keys: Sequence[str]) -> list[pl.Expr]:
        """For a sweep: the further columns that `total` reads."""
        return [
            over(pl.col(name).last(), keys).alias(f"all_{name}")
            for name in self.per_row
            if name in _OF_UNFLAGGED
        ]

    def total(self, counts: Counts) -> pl.Expr:
        fixed = [getattr(counts, name.removeprefix("cost_")) * x for name, x in self.fixed.items()]
        summed = [
            pl.col(f"all_{name}") - pl.col(name) if name in _OF_UNFLAGGED else pl.col(name)
            for name in self.per_row
        ]
        return pl.sum_horizontal(*fixed, *summed)


def resolve_costs(schema: pl.Schema, **given: IntoCost) -> Costs:
    fixed: dict[str, float] = {}
    per_row: dict[str, Column] = {}
    for name, value in given.items():
        if isinstance(value, str | pl.Expr):
            column = resolve_column(schema, name, value)
            require_numeric(column)
            per_row[name] = cast(column, pl.Float64())
        elif isfinite(amount := as_number(value)):
            fixed[name] = amount
        elif value is not None:
            shown = repr(value) if isinstance(value, Real | Decimal) else type(value).__name__
            raise EvalError(
                f"{name}= takes a finite number, a column name or an expression, not {shown}."
            )
    return Costs(fixed, per_row)
