"""The columns that a call may read, for whatever must fetch them before it calls a verb."""

from collections.abc import Iterator, Mapping

import polars as pl

from polars_eval._inputs.keys import IMPLICIT_KEYS

_READ_UNASKED = ("y_pred", "y_score", "y_weight", "y_count", "in_bag", *IMPLICIT_KEYS)


def columns_read(schema: pl.Schema, *arguments: object) -> list[str]:
    """In the frame's order. All of them where an argument has a selector, or is wrong."""
    names = set()
    for value in _flattened(arguments):
        # An expression names its roots, but a selector in it shows only in its text.
        if isinstance(value, pl.Expr) and "cs." not in str(value):
            names.update(value.meta.root_names())
        elif isinstance(value, str):
            names.add(value)
        else:
            return schema.names()
    if not names.issubset([*schema, "fold"]):
        return schema.names()  # so that the message can suggest the right one
    # Misspelt defaults too, so that they are refused and not passed over.
    return [name for name in schema if name in names or name.strip().casefold() in _READ_UNASKED]


def _flattened(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _flattened(item)
    elif value is not None:
        yield value
