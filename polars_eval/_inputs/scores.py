"""One model's score: a single column, or a column per class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import (
    Column,
    IntoColumn,
    fields_of,
    require_numeric,
    resolve_column,
)
from polars_eval._inputs.labels import Label, as_label, label_of_field

IntoScore: TypeAlias = IntoColumn | Mapping[Any, IntoColumn]


@dataclass(frozen=True, eq=False)
class Score:
    """`columns` holds the single score under None, or else each class's score.

    `misfit` marks the rows whose list of scores has the wrong length.
    """

    name: str
    columns: Mapping[Label | None, Column]
    misfit: pl.Expr | None = None

    @property
    def classes(self) -> list[Label] | None:
        labels = [label for label in self.columns if label is not None]
        return labels or None

    @property
    def row_names(self) -> dict[Label | None, str]:
        """What each column is called in the rows."""
        return {c: "score" if c is None else f"score_{i}" for i, c in enumerate(self.columns)}


def resolve_score(
    schema: pl.Schema, value: IntoScore, truth: Column, classes: Sequence[Label] | None
) -> Score:
    if isinstance(value, Mapping):
        columns = [resolve_column(schema, "score", column) for column in value.values()]
        labels = [as_label(truth, label, "score=") for label in value]
        return _per_class(", ".join(column.name for column in columns), labels, columns, classes)
    column = resolve_column(schema, "score", value)
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        fields = dtype.to_schema()
        parts = [
            replace(column, expr=expr, dtype=_instance(field))
            for expr, field in zip(
                fields_of(column.expr, len(fields)), fields.values(), strict=True
            )
        ]
        return _per_class(column.name, [label_of_field(truth, f) for f in fields], parts, classes)
    if not isinstance(dtype, pl.List | pl.Array):
        return Score(column.name, {None: sortable(column)})
    if classes is None:
        raise EvalError(
            f"The {column} holds a list per row. Pass classes=, in the order of each list."
        )
    if isinstance(dtype, pl.Array) and dtype.size != len(classes):
        raise EvalError(
            f"The {column} has {dtype.size} scores a row, but classes= has {len(classes)}. "
            "List one class per score, in the same order."
        )
    items = column.expr.arr if isinstance(dtype, pl.Array) else column.expr.list
    parts = [
        replace(column, expr=items.get(index, null_on_oob=True), dtype=_instance(dtype.inner))
        for index in range(len(classes))
    ]
    score = _per_class(column.name, classes, parts, classes)
    return (
        replace(score, misfit=items.len() != len(classes)) if isinstance(dtype, pl.List) else score
    )


def sortable(column: Column) -> Column:
    """A numeric column in a dtype that both Polars and NumPy can sort."""
    if column.dtype in (pl.Int128, pl.UInt128):
        return replace(as_float(column), narrowed=True)
    return column if column.dtype.is_float() or column.dtype.is_integer() else as_float(column)


def as_float(column: Column) -> Column:
    require_numeric(column)
    return cast(column, pl.Float64())


def cast(column: Column, dtype: pl.DataType) -> Column:
    return replace(column, expr=column.expr.cast(dtype), dtype=dtype)


def _instance(dtype: Any) -> pl.DataType:
    return pl.Schema({"": dtype})[""]


def _per_class(
    name: str, labels: Sequence[Label], columns: Sequence[Column], classes: Sequence[Label] | None
) -> Score:
    if len(labels) < 2 or len(set(labels)) < len(labels):
        raise EvalError(
            f"The score {name!r} must cover two or more classes once each, not "
            f"[{listing(labels)}]. For a single score, pass its column as score=."
        )
    if classes is not None and set(labels) != set(classes):
        raise EvalError(
            f"The score {name!r} covers {listing(labels)}, but the classes are {listing(classes)}. "
            "Give each class a score."
        )
    columns = [sortable(column) for column in columns]
    if len({column.dtype for column in columns}) > 1:
        columns = [cast(column, pl.Float64()) for column in columns]
    return Score(name, dict(zip(labels, columns, strict=True)))
