"""The columns that a call may read, for whatever must fetch them before it calls a verb."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import OTHER_LENGTH, may_change_length, named, sources_of
from polars_eval._inputs.keys import IMPLICIT_KEYS
from polars_eval._plans import deferred

_READ_UNASKED = ("y_pred", "y_score", "y_weight", "y_count", "row", "in_bag", *IMPLICIT_KEYS)


def columns_named(schema: pl.Schema, *arguments: object) -> set[str]:
    """The columns that these arguments read. What is wrong with one is for its own check to say."""
    names = set()
    for value in flattened(arguments):
        if isinstance(value, pl.Expr):
            with suppress(pl.exceptions.PolarsError):
                names |= sources_of(schema, value)
            names.update(value.meta.root_names())
        elif isinstance(value, str):
            names.add(value)
    return names


def columns_read(schema: pl.Schema, *arguments: object) -> list[str]:
    """With the defaults, in the frame's order. All of them where an argument may read any."""
    names = columns_named(schema, *arguments)
    has_table = any(isinstance(x, pl.DataFrame | pl.LazyFrame) for x in flattened(arguments))
    if has_table or not names.issubset(schema):
        return schema.names()  # so that the message can suggest the right one
    # Misspelt defaults too, so that they are refused and not passed over.
    return [name for name in schema if name in names or name.strip().casefold() in _READ_UNASKED]


def select_aligned(frame: pl.LazyFrame, inputs: Mapping[str, pl.Expr]) -> pl.LazyFrame:
    """`frame.select`, but with our message where the inputs turn out to differ in length."""
    if not any(value.meta.root_names() for value in inputs.values()):
        return frame.with_columns(**inputs).select(list(inputs))  # constants would make one row
    rows, schema = frame.select(**inputs), frame.collect_schema()
    doubtful = [value for value in inputs.values() if may_change_length(value, schema)]
    if not doubtful:
        return rows
    read = frame.select(map(named, columns_read(schema, *inputs.values())))
    return deferred(partial(_select, inputs, str(doubtful[0])), read, schema=rows.collect_schema())


def _select(inputs: Mapping[str, pl.Expr], suspect: str, rows: pl.DataFrame) -> pl.DataFrame:
    try:
        return rows.select(**inputs)
    except pl.exceptions.ShapeError as error:
        problem = f"{suspect[:200]} has another length than the other inputs"
        raise EvalError(f"The expression {problem}. {OTHER_LENGTH}") from error


def flattened(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from flattened(item)
    elif value is not None:
        yield value
