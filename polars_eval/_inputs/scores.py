"""One model's score: a single column, or a matrix with a column per class.

A matrix stays whole, as one Array, so that no plan grows with the number of classes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import (
    Column,
    IntoColumn,
    fields_of,
    instance,
    named,
    require_numeric,
    resolve_column,
)
from polars_eval._inputs.labels import Label, as_labels, fits, kind_of, label_of_field

IntoScore: TypeAlias = IntoColumn | Mapping[Any, IntoColumn]

SPARK_VECTOR = ["type", "size", "indices", "values"]


@dataclass(frozen=True, eq=False)
class Score:
    """A score, and with `classes` one for each of them."""

    name: str
    column: Column  # a number, or an Array in the order of `classes`
    classes: Sequence[Label] | None = None
    parts: Sequence[Column] = ()  # each class's own column, where the Array is made of such
    misfit: pl.Expr | None = None  # marks the rows whose list of scores has the wrong length
    is_picked: bool = False  # whether it is one class's of several, and so silent on the others

    @property
    def columns(self) -> Sequence[Column]:
        return self.parts or [self.column]

    def of_class(self, label: Label | None) -> "Score":
        assert self.classes is not None
        index = self.classes.index(label)
        column = self.parts[index] if self.parts else item_of(self.column, index)
        return Score(self.name, column, misfit=self.misfit, is_picked=True)

    def in_order(self, classes: Sequence[Label]) -> "Score":
        if self.classes is None or list(self.classes) == list(classes):
            return self
        if not self.parts:
            raise EvalError(
                f"The {self.column} has its classes in another order than the first model. "
                "Pass classes=, in the order of its scores."
            )
        part_of = dict(zip(self.classes, self.parts, strict=True))
        return _of_parts(self.name, classes, [part_of[label] for label in classes], None)


def resolve_score(
    schema: pl.Schema, value: IntoScore, truth: Column, classes: Sequence[Label] | None
) -> Score:
    if isinstance(value, Mapping):
        parts = [resolve_column(schema, "score", column) for column in value.values()]
        labels = as_labels(truth, list(value), "score=")
        return _of_parts(", ".join(column.name for column in parts), labels, parts, classes)
    column = resolve_column(schema, "score", value)
    dtype = column.dtype
    if isinstance(dtype, pl.Struct):
        return _of_struct(column, dtype.to_schema(), truth, classes)
    if not isinstance(dtype, pl.List | pl.Array):
        return Score(column.name, sortable(column))
    if isinstance(dtype.inner, pl.Struct):
        return _of_labelled_list(column, dtype.inner.to_schema(), classes)
    if isinstance(dtype, pl.Array) and dtype.size == 1:  # as from a network with one output
        return Score(column.name, sortable(item_of(column, 0)))
    if isinstance(dtype, pl.Array):
        return _of_array(column, dtype, classes or _implied_classes(column, dtype.size, truth))
    if classes is None:
        raise EvalError(
            f"The {column} holds a list per row. Pass classes=, in the order of each list. For "
            f"the classes 0 to K − 1, score={column.code}.list.to_array(K) will do too."
        )
    fitting = column.expr.list.len() == len(classes)
    array = pl.when(fitting).then(column.expr).list.to_array(len(classes))
    dtype = pl.Array(dtype.inner, len(classes))
    score = _of_array(replace(column, expr=array, dtype=dtype), dtype, classes)
    return replace(score, misfit=~fitting)


def item_of(matrix: Column, index: int) -> Column:
    assert isinstance(matrix.dtype, pl.Array)
    return replace(matrix, expr=matrix.expr.arr.get(index), dtype=instance(matrix.dtype.inner))


def sortable(column: Column) -> Column:
    """A numeric column in a dtype that both Polars and NumPy can sort."""
    if column.dtype in (pl.Int128, pl.UInt128):
        return replace(as_float(column), narrowed=True)
    return column if column.dtype.is_float() or column.dtype.is_integer() else as_float(column)


def as_float(column: Column) -> Column:
    require_numeric(column)
    return cast(column, pl.Float64())


def cast(column: Column, dtype: pl.DataType) -> Column:
    if column.dtype == dtype:
        return column
    exact = column.expr if _outgrows_float(column.dtype) else None
    return replace(column, expr=column.expr.cast(dtype), dtype=dtype, exact=exact)


def _outgrows_float(dtype: pl.DataType) -> bool:
    if isinstance(dtype, pl.Array):
        return _outgrows_float(instance(dtype.inner))
    if isinstance(dtype, pl.Decimal):
        return (dtype.precision or 38) > 15
    return dtype in (pl.Int64, pl.UInt64, pl.Int128, pl.UInt128)


def _implied_classes(column: Column, size: int, truth: Column) -> Sequence[Label]:
    if kind_of(truth) == "text" or size < 2 or not fits(truth.dtype, size - 1):
        raise EvalError(
            f"The {column} holds a list per row. Pass classes=, in the order of each list: the "
            f"{truth} is {truth.dtype}, so {size:,} scores do not stand for 0 to {size - 1:,}."
        )
    return as_labels(truth, range(size), "score=")


def _of_array(column: Column, dtype: pl.Array, classes: Sequence[Label]) -> Score:
    if dtype.size != len(classes):
        raise EvalError(
            f"The {column} has {dtype.size} scores a row, but classes= has {len(classes)}. "
            "List one class per score, in the same order."
        )
    item = sortable(item_of(column, 0))
    matrix = cast(column, pl.Array(item.dtype, dtype.size))
    return Score(column.name, replace(matrix, narrowed=item.narrowed), classes)


def _of_struct(
    column: Column, fields: Mapping[str, Any], truth: Column, classes: Sequence[Label] | None
) -> Score:
    if list(fields) == SPARK_VECTOR:
        raise EvalError(spark_vector_advice(column))
    parts = [
        replace(column, expr=expr, dtype=instance(dtype))
        for expr, dtype in zip(fields_of(column.expr, len(fields)), fields.values(), strict=True)
    ]
    return _of_parts(column.name, [label_of_field(truth, name) for name in fields], parts, classes)


def spark_vector_advice(column: Column) -> str:
    return (
        f"The {column} is a Spark vector. In Spark, convert it with vector_to_array() from "
        "pyspark.ml.functions, and take [1] of that for a single score. For a dense vector "
        f"in Polars, pass score={column.code}.struct.field('values') with classes=."
    )


def _of_labelled_list(
    column: Column, fields: Mapping[str, Any], classes: Sequence[Label] | None
) -> Score:
    if len(fields) != 2 or "label" not in fields:
        raise EvalError(
            f"The {column} holds lists of {{{', '.join(fields)}}}, and two fields are needed: "
            "'label' and its score. Select and rename them with list.eval()."
        )
    if classes is None:
        raise EvalError(
            f"The {column} holds a list of labels and scores per row. Pass classes= with every "
            "label that may occur, in any order."
        )
    [dtype] = (dtype for name, dtype in fields.items() if name != "label")
    require_numeric(replace(column, dtype=instance(dtype)))

    from polars_eval._inputs.matrices import place_by_label

    matrix = pl.Array(pl.Float32 if dtype == pl.Float32 else pl.Float64, len(classes))
    place = partial(place_by_label, str(column), classes, matrix)
    placed = column.expr.map_batches(place, matrix, is_elementwise=True)
    return Score(column.name, replace(column, expr=placed, dtype=matrix), classes)


def _of_parts(
    name: str, labels: Sequence[Label], parts: Sequence[Column], classes: Sequence[Label] | None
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
    parts = [sortable(part) for part in parts]
    if len({part.dtype for part in parts}) > 1:
        parts = [cast(part, pl.Float64()) for part in parts]
    matrix = Column(
        "score",
        name if len(name) < 80 else f"{name[:60]}…",
        # A literal has no dtype of its own until it is cast.
        pl.concat_arr([part.expr.cast(part.dtype) for part in parts]),
        pl.Array(parts[0].dtype, len(parts)),
        narrowed=any(part.narrowed for part in parts),
    )
    return Score(name, matrix, labels, parts)


def softmax(logits: IntoColumn) -> pl.Expr:
    """Probabilities from logits, to pass as `score=`.

    An Array, List or Struct of logits keeps its shape, and sums to 1. A single number gets the
    sigmoid. The result is Float64, in which high logits stay apart.
    """
    if not isinstance(logits, str | pl.Expr):
        raise EvalError(
            f"softmax takes a column name or an expression, not {type(logits).__name__}. Gather "
            "a column per class with pl.struct(), whose fields name the classes."
        )
    from polars_eval._inputs.matrices import exponentiate

    # Unlike a cast, a product widens every form without knowing which it is.
    floats = (named(logits) if isinstance(logits, str) else logits) * pl.lit(1.0, pl.Float64)
    return floats.map_batches(exponentiate, pl.self_dtype(), is_elementwise=True)
