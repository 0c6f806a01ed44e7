"""The `features=` argument, which must never hand a model the answer."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import Column, IntoColumn, output_schema, resolve_column
from polars_eval._splits.constraints import ASSIGNED, column_values

IntoFeatures: TypeAlias = IntoColumn | Iterable[IntoColumn]

_AS_FLOATS = (pl.Decimal, pl.Int128, pl.UInt128, pl.Null)


def read_features(
    table: pl.DataFrame, features: IntoFeatures, truth: Column, fit_params: Collection[str]
) -> pl.DataFrame:
    """A selector skips the truth and the protocol's columns. Naming one of those is an error."""
    schema = table.schema
    has_row = "in_bag" in schema or "backtest_start" in schema
    reserved = dict.fromkeys([*ASSIGNED, *["row"] * has_row], "set by the protocol")
    sources = truth.expr.meta.root_names() or [truth.name]
    if len(set(sources)) == 1:
        reserved[sources[0]] = "the truth"
    skipped = {*reserved, *sources, *fit_params, "y_weight", "y_count"}

    columns: list[pl.Series] = []
    for item in _items(features):
        if isinstance(item, pl.Expr) and item.meta.has_multiple_outputs():
            columns += _selected(table, item, skipped)
            continue
        column = resolve_column(schema, "features", item)
        bare = column.expr.meta.undo_aliases()
        name = item if isinstance(item, str) else bare.meta.is_column() and bare.meta.output_name()
        if isinstance(name, str) and name in reserved:
            raise EvalError(
                f"features= includes {name!r}, which is {reserved[name]}, so the models would "
                "be given what they cannot know. Leave it out of features=."
            )
        columns.append(table[item] if isinstance(item, str) else column_values(table, column))
    _require_distinct([column.name for column in columns])
    return pl.DataFrame(columns)


def to_pandas(features: pl.DataFrame) -> Any:
    """Without columns of Python objects where floats will do, as boosting libraries refuse them."""
    frame = pl.DataFrame(
        [
            c.cast(pl.Float64)
            if c.dtype in _AS_FLOATS or (c.dtype == pl.Boolean and c.has_nulls())
            else c
            for c in features
        ]
    ).to_pandas()
    for name, dtype in features.schema.items():
        if dtype == pl.Categorical:  # sorted, so that no code depends on the order of the rows
            frame[name] = frame[name].cat.set_categories(
                features[name].unique().drop_nulls().sort().to_list()
            )
    return frame


def _items(features: IntoFeatures) -> list[IntoColumn]:
    """Names also come as a NumPy array or a pandas Index."""
    if isinstance(features, set):
        raise EvalError("features= is a set, whose order changes between runs. Pass a list.")
    if isinstance(features, str | pl.Expr) or not isinstance(features, Iterable):
        return [features]
    return list(features)


def _selected(table: pl.DataFrame, item: pl.Expr, skipped: Collection[str]) -> list[pl.Series]:
    if not item.meta.is_column_selection():
        # Its outputs may be renamed, so the truth has to be gone before it is computed.
        table = pl.DataFrame([column for column in table if column.name not in skipped])
    output_schema(table.schema, "features", item)
    return [column for column in table.select(item) if column.name not in skipped]


def _require_distinct(names: Sequence[str]) -> None:
    if not names:
        raise EvalError("features= selects no column besides the truth. Name the models' inputs.")
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise EvalError(
            f"features= has {listing(twice)} more than once. Drop one, or rename it with alias()."
        )
