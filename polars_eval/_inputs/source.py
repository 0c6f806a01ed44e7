"""From the user's frame to every model's columns side by side, so that one read serves all."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import OTHER_LENGTH, may_change_length, named, sources_of
from polars_eval._inputs.roles import READ_UNASKED
from polars_eval._plans import deferred


@dataclass(frozen=True, eq=False)
class Source:
    """The columns to compute, in the order of the attributes."""

    is_shared: bool  # whether a row that one model lacks is missing for all
    selected: dict[str, pl.Expr] = field(default_factory=dict)
    packed: dict[str, pl.Expr] = field(default_factory=dict)
    derived: dict[str, pl.Expr] = field(default_factory=dict)
    # For each part, by each model's own name for its flag, the columns whose nulls raise that.
    flags: Sequence[Mapping[str, Collection[str]]] = ()
    held_checks: list[Check] = field(default_factory=list)  # of all rows, so only a sort has them
    spared: frozenset[str] = (
        frozenset()
    )  # without any value, so other models' rows do not need them

    def __call__(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return self.flagged(self.completed(select_aligned(frame, self.selected)))

    def completed(self, selected: pl.LazyFrame) -> pl.LazyFrame:
        if self.packed:
            selected = selected.with_columns(**self.packed).unnest(list(self.packed))
        return selected.with_columns(**self.derived) if self.derived else selected

    def flagged(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        flags = {}
        for part in self.flags:
            shared = set().union(*part.values()) - self.spared if self.is_shared else set()
            if shared:
                rows = rows.with_columns(any_null(shared).alias(first := next(iter(part))))
            for name, required in part.items():
                own = any_null(set(required) - shared)
                flags[name] = own | pl.col(first) if shared else own
        return rows.with_columns(**flags)


def any_null(names: Collection[str]) -> pl.Expr:
    nulls = [pl.col(name).is_null() for name in sorted(names)]
    return pl.any_horizontal(nulls) if nulls else pl.lit(False)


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
    return [name for name in schema if name in names or name.strip().casefold() in READ_UNASKED]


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
