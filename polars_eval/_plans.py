"""Pieces of lazy plans that work alike with and without keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Literal, TypeAlias

import polars as pl

Schema: TypeAlias = Mapping[str, pl.DataType | type[pl.DataType]]

FEW_ROWS = 200_000
VERY_FEW_ROWS = 20_000  # which take less time to read than a plan does to make


def aggregate(table: pl.LazyFrame, keys: Sequence[str], values: Iterable[pl.Expr]) -> pl.LazyFrame:
    """A row per group in no particular order; without keys, exactly one row."""
    if keys:
        return table.group_by(keys).agg(values)
    return table.select(values)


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
    return left.join(right, on=keys, how=how, nulls_equal=True, maintain_order="left")


def look_up(
    rows: pl.LazyFrame,
    small: pl.LazyFrame,
    keys: Sequence[str],
    maintain_order: Literal["none", "left"] = "none",
) -> pl.LazyFrame:
    """Left-join a small table. Unless told which is small, Polars buffers both."""
    join_small = partial(rows.join, small, build_side="force_right", maintain_order=maintain_order)
    return join_small(on=keys, how="left", nulls_equal=True) if keys else join_small(how="cross")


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


def made_once(
    function: Callable[[pl.DataFrame], pl.DataFrame], table: pl.LazyFrame, *, schema: Schema
) -> pl.LazyFrame:
    """`deferred`, but the plan keeps its first result, and gives that whenever it is collected."""
    return deferred(
        partial(_first_result, function, table, {}), pl.LazyFrame({"": [0]}), schema=schema
    )


def _first_result(
    function: Callable[[pl.DataFrame], pl.DataFrame],
    table: pl.LazyFrame,
    kept: dict[None, pl.DataFrame],
    _: pl.DataFrame,
) -> pl.DataFrame:
    if not kept:  # no lock, since a thread of Polars that waits here may take up the other branch
        kept.setdefault(None, function(table.collect()))
    return kept[None].clone()


def with_dtypes(
    inputs: Sequence[pl.Expr], build: Callable[[list[tuple[pl.Expr, pl.DataType]]], pl.Expr]
) -> pl.Expr:
    """What `build` makes of the inputs, once Polars has expanded them and knows their dtypes."""
    return pl.pipe_with_dtype(inputs, build)  # marked unstable, so this is its only use


def row_hash(names: Iterable[str]) -> pl.Expr:
    """The last hash keeps values from trading places between rows unseen."""
    hashes = (pl.col(name).hash() for name in names)
    return reduce(lambda so_far, value: so_far * 31 + value, hashes).hash()
