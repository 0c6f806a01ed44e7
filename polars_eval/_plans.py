"""Pieces of lazy plans that work alike with and without keys."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import polars as pl

Schema: TypeAlias = Mapping[str, pl.DataType | type[pl.DataType]]


def aggregate(table: pl.LazyFrame, keys: Sequence[str], values: Iterable[pl.Expr]) -> pl.LazyFrame:
    """A row per group in no particular order; without keys, exactly one row."""
    return table.group_by(keys).agg(values) if keys else table.select(values)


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


def ratio(numerator: pl.Expr | float, denominator: pl.Expr) -> pl.Expr:
    """Divide, giving null where the denominator is 0."""
    return numerator / pl.when(denominator != 0).then(denominator)


def nan_to_null(value: pl.Expr) -> pl.Expr:
    """`fill_nan(None)` would put three copies of the expression in the plan."""
    return value.replace(float("nan"), None)


def share(part: pl.Expr, whole: pl.Expr | int) -> pl.Expr:
    """`ratio` for a finite column over one number, rounded correctly.

    Polars would multiply by the reciprocal, and 49 × (1/49) is less than 1.
    """
    return ratio(part, whole + part * 0)


def deferred(
    function: Callable[..., pl.DataFrame], *tables: pl.LazyFrame, schema: Schema
) -> pl.LazyFrame:
    """A plan step that calls `function` with each table, whole, as a DataFrame.

    Nothing is pushed down through the step, so its checks run whichever part of the result is
    asked for, and its exceptions keep their type. Pass a module-level function or a `partial` of
    one, to keep the plan serialisable.
    """
    if len(tables) == 1:
        source = tables[0]
    else:
        packed = [
            t.select(pl.struct(pl.all()).implode().alias(str(i))) for i, t in enumerate(tables)
        ]
        source, function = (
            pl.concat(packed, how="horizontal_extend"),
            partial(_unpack, function),
        )
    return source.map_batches(
        function,
        schema=pl.Schema(schema),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


def own_pass(table: pl.LazyFrame) -> pl.LazyFrame:
    """A small table, streamed from the source in a pass of its own.

    Within one plan Polars reads a source once for all its readers, and buffers without bound the
    rows that the slowest of them has yet to take.
    """
    return deferred(partial(_stream, table), pl.LazyFrame({"": [0]}), schema=table.collect_schema())


def _stream(table: pl.LazyFrame, _: pl.DataFrame) -> pl.DataFrame:
    return table.collect(engine="streaming")


def _unpack(function: Callable[..., pl.DataFrame], packed: pl.DataFrame) -> pl.DataFrame:
    return function(*(table[0].struct.unnest() for table in packed))
