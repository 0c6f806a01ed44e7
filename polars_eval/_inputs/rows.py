"""Gathers the columns of one model's rows, and the checks on them."""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

import polars as pl

from polars_eval._inputs import checks
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, IntoColumn, has_default, resolve_column
from polars_eval._inputs.labels import Label
from polars_eval._inputs.scores import Score, sortable


class RowBuilder:
    def __init__(self, keys: Sequence[pl.Expr], required: Sequence[str]) -> None:
        self.selected = list(keys)
        self.read: dict[str, Column] = {}
        self.derived: dict[str, pl.Expr] = {}
        self.required = list(required)
        self.checks: list[Check] = []

    def add(self, name: str, column: Column) -> Column:
        """Read an input, and return it as the rows hold it."""
        self.selected.append(column.expr.alias(name))
        self.required.append(name)
        self.read[name] = replace(column, expr=pl.col(name))
        return self.read[name]

    def add_weights(
        self, schema: pl.Schema, weight: IntoColumn | None, count: IntoColumn | None
    ) -> None:
        factors = []
        for name, argument, value, valid in (
            ("importance", "weight", weight, checks.valid_weight),
            ("count", "count", count, checks.valid_count),
        ):
            if value is None and not has_default(schema, f"y_{argument}"):
                continue
            column = resolve_column(schema, argument, f"y_{argument}" if value is None else value)
            column = self.add(name, sortable(column))
            self.checks += valid(column)
            factors.append(column.expr.cast(pl.Float64))
        if factors:
            self.derived["weight"] = factors[0] if len(factors) == 1 else factors[0] * factors[1]

    def add_score(self, score: Score, probabilities: str | None) -> None:
        if score.misfit is not None:
            self.selected.append(score.misfit.alias("misfit"))
            problem = (
                f"The score column {score.name!r} has a list whose length differs from classes="
            )
            fix = "Give each row one score per class, in the order of classes=."
            self.checks.append(Check(pl.col("misfit"), "sum", 0, problem, fix))
        for label, name in score.row_names.items():
            column = self.add(name, score.columns[label])
            self.checks += checks.valid_score(column)
            if probabilities:
                self.checks += checks.probabilities(column, probabilities)

    def threshold(self, score: Score, positive: Label | None, threshold: float | None) -> None:
        column = self.read[score.row_names.get(positive, "score")]
        if threshold is None:
            self.checks += checks.fit_default_threshold(column)
        self.derived["pred"] = reaches(
            column.expr, column.dtype, 0.5 if threshold is None else threshold
        )

    def pick_highest(self, score: Score) -> None:
        columns = [pl.col(name) for name in score.row_names.values()]
        self.derived["pred"] = pl.concat_arr(columns).arr.arg_max()

    def build(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        missing = pl.any_horizontal(pl.col(name).is_null() for name in self.required)
        return frame.select(self.selected).with_columns(missing=missing, **self.derived)


def reaches(score: pl.Expr, dtype: pl.DataType, threshold: float) -> pl.Expr:
    """`score >= threshold`, for a float in its own dtype and for an integer without rounding."""
    if dtype.is_float():
        return score >= pl.lit(float(threshold)).cast(dtype)
    return score >= (float(threshold) if abs(threshold) > 2**64 else ceil(threshold))
