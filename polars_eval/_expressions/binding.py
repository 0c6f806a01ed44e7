"""Small tables inside an expression.

In an aggregation Polars evaluates a subexpression anew wherever it appears, and columns of
different lengths cannot meet. Packing a table into a list of structs solves both: `body` sees it
once per group, through `field`.
"""

from collections.abc import Iterable, Mapping

import polars as pl


def field(name: str) -> pl.Expr:
    return pl.element().struct.field(name)


def record(fields: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.struct(value.alias(name) for name, value in fields.items())


def with_table(rows: pl.Expr, body: pl.Expr) -> pl.Expr:
    """Aggregate a column of structs."""
    return rows.implode().list.agg(body)


def with_records(records: Iterable[Mapping[str, pl.Expr]], body: pl.Expr) -> pl.Expr:
    """Aggregate a table whose rows are written out as scalars."""
    return pl.concat_list(map(record, records)).list.agg(body)
