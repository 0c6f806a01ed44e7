"""Pieces of lazy plans that work alike with and without keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import polars as pl

Schema: TypeAlias = Mapping[str, pl.DataType | type[pl.DataType]]

FEW_ROWS = 200_000


def aggregate(table: pl.LazyFrame, keys: Sequence[str], values: Iterable[pl.Expr]) -> pl.LazyFrame:
    """A row per group in no particular order; without keys, exactly one row."""
    if keys:
        return table.group_by(keys).agg(values)
    # Polars 1.44 gives no row for an empty table where a formula uses each of its sums twice.
    return table.select(value.first() for value in values)


def over(value: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    return value.over(keys) if keys else value


def join(
    left: pl.LazyFrame,
    right: pl.LazyFrame,
    keys: Sequence[str],
    how: Literal["left", "inner"] = "left",
) -> pl.LazyFrame:
    """Join in the order of `left`, with null as a key like any other."""
    if not keys:
        return left.join(right, how="cross", maintain_order="left_right")
    return _on_keys(left, right, keys, how=how, maintain_order="left")


def look_up(
    rows: pl.LazyFrame,
    small: pl.LazyFrame,
    keys: Sequence[str],
    maintain_order: Literal["none", "left"] = "none",
) -> pl.LazyFrame:
    """Left-join a small table. Unless told which is small, Polars buffers both."""
    if not keys:
        return rows.join(
            small, how="cross", build_side="force_right", maintain_order=maintain_order
        )
    return _on_keys(
        rows, small, keys, how="left", build_side="force_right", maintain_order=maintain_order
    )


def _on_keys(
    left: pl.LazyFrame, right: pl.LazyFrame, keys: Sequence[str], **options: Any
) -> pl.LazyFrame:
    if len(keys) == 1 and right.collect_schema()[keys[0]].is_float():
        # On one sorted key, Polars 1.44 does not match NaN with NaN.
        left, right = (table.with_columns(second_key=True) for table in (left, right))
        return _on_keys(left, right, [*keys, "second_key"], **options).drop("second_key")
    return left.join(right, on=keys, nulls_equal=True, **options)


def in_order(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return table.sort(keys, nulls_last=True) if keys else table


def with_nulls(table: pl.LazyFrame, names: Iterable[str]) -> pl.LazyFrame:
    return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names)


def ratio(numerator: pl.Expr | float, denominator: pl.Expr) -> pl.Expr:
    """Divide, giving null where the denominator is 0."""
    return numerator / pl.when(denominator != 0).then(denominator)


def nan_to_null(value: pl.Expr) -> pl.Expr:
    """`fill_nan(None)` would put three copies of the expression in the plan."""
    return value.replace(float("nan"), None)


def unit_of(total: pl.Expr) -> pl.Expr:
    """A factor that keeps products of weights with this total from overflowing or vanishing.

    It is a power of two, so it changes no digit, and is 1 for all but extreme weights.
    """
    large = pl.when(total > 2.0**256).then(2.0**-600)
    return large.when(total < 2.0**-256).then(2.0**600).otherwise(1.0)


def share(part: pl.Expr, whole: pl.Expr | int) -> pl.Expr:
    """`ratio` for a finite column over one number, rounded correctly.

    Polars would multiply by the reciprocal, and 49 × (1/49) is less than 1.
    """
    return ratio(part, whole + part * 0)


def deferred(
    function: Callable[[pl.DataFrame], pl.DataFrame],
    table: pl.LazyFrame,
    *,
    schema: Schema,
    in_batches: bool = False,
) -> pl.LazyFrame:
    """A plan step that calls `function` with the whole table, or with each batch as it streams.

    Nothing is pushed down through the step, so its checks run whichever part of the result is
    asked for, and its exceptions keep their type.
    """
    return table.map_batches(
        function,
        schema=pl.Schema(schema),
        streamable=in_batches,
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def run(plan: pl.LazyFrame, rows: int = 0) -> pl.DataFrame:
    """Collect a plan over so many rows in memory. Streaming pays for its start only on many."""
    return plan.collect(engine="streaming" if rows > FEW_ROWS else "in-memory")
