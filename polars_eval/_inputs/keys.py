"""The keys of a result.

Inside a plan they are called `key_0`, `key_1`, ..., so no name of the user's can collide with a
working column. `Keys.restore` gives them their names back.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import (
    Column,
    IntoColumn,
    fields_of,
    is_text,
    named,
    one_or_more,
    output_schema,
    resolve_column,
)
from polars_eval._inputs.roles import IMPLICIT_KEYS

IntoKeys: TypeAlias = IntoColumn | Sequence[IntoColumn] | None


@dataclass(frozen=True, eq=False)
class Keys:
    columns: tuple[Column, ...] = ()

    @property
    def ids(self) -> list[str]:
        return [f"key_{index}" for index in range(len(self.columns))]

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def exprs(self) -> list[pl.Expr]:
        """Select these from the user's frame."""
        return [c.expr.alias(id_) for c, id_ in zip(self.columns, self.ids, strict=True)]

    @property
    def schema(self) -> dict[str, pl.DataType]:
        return {id_: c.dtype for c, id_ in zip(self.columns, self.ids, strict=True)}

    def id_of(self, name: str) -> str | None:
        return self.ids[self.names.index(name)] if name in self.names else None

    def plus(self, *columns: Column) -> "Keys":
        return Keys((*self.columns, *columns))

    def without_last(self, count: int) -> "Keys":
        return Keys(self.columns[: len(self.columns) - count])

    def restore(self, result: pl.LazyFrame, columns: Iterable[str] | None = None) -> pl.LazyFrame:
        """The keys under their own names, followed by `columns`: by default, all the others."""
        if columns is None:
            columns = (name for name in result.collect_schema() if name not in self.ids)
        columns = list(columns)
        keys = []
        for key, id_ in zip(self.columns, self.ids, strict=True):
            if key.name in columns:
                raise EvalError(
                    f"The key {key.name!r} has the name of a result column. "
                    f"Rename it: {key.argument}={key.code}.alias({key.name + '_key'!r})."
                )
            is_model = key.name == "model" and is_text(key.dtype)
            keys.append((pl.col(id_).cast(pl.String) if is_model else pl.col(id_)).alias(key.name))
        return result.select(*keys, *map(named, columns))


def resolve_keys(
    schema: pl.Schema,
    by: IntoKeys,
    *,
    consumed: Collection[str] = (),
    implicit: Sequence[str] = IMPLICIT_KEYS,
) -> Keys:
    """The implicit keys that the verb has not `consumed`, then those in `by`."""
    asked = [column for item in one_or_more(by) for column in _expand(schema, item)]
    for column in asked:
        if column.dtype == pl.Object:
            raise EvalError(
                f"The key {column.name!r} holds Python objects, which have no order. "
                "Convert them to text or numbers first."
            )
    names = [column.name for column in asked]
    for name in names:
        if names.count(name) > 1:
            raise EvalError(
                f"by= has two keys named {name!r}. Drop one, or rename it with alias()."
            )
    for name in schema:
        if name != name.strip() and name.strip() in implicit and name not in (*consumed, *names):
            raise EvalError(
                f"The column {name!r} has stray spaces, so its rows would be pooled. "
                "Trim the names with rename(str.strip), or drop the column to pool."
            )
    unasked = [name for name in implicit if name in schema and name not in (*consumed, *names)]
    return Keys((*(resolve_column(schema, "by", name) for name in unasked), *asked))


def _expand(schema: pl.Schema, item: object) -> list[Column]:
    if not isinstance(item, pl.Expr) or not item.meta.has_multiple_outputs():
        return [resolve_column(schema, "by", item)]
    outputs = output_schema(schema, "by", item)
    if item.meta.is_column_selection():
        return [resolve_column(schema, "by", name) for name in outputs]
    fields = fields_of(pl.struct(item), len(outputs)) if outputs else []
    return [Column("by", n, field, outputs[n]) for n, field in zip(outputs, fields, strict=True)]
