"""The `features=` argument, which must never hand a model the answer."""

from collections.abc import Collection
from typing import Any

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column, output_schema, resolve_column, sources_of
from polars_eval._inputs.roles import (
    ASSIGNED,
    IntoFeatures,
    feature_items,
    require_features,
    require_no_truth,
)
from polars_eval._splits.constraints import column_values

_AS_FLOATS = (pl.Decimal, pl.Int128, pl.UInt128, pl.Null)


def read_features(
    table: pl.DataFrame, features: IntoFeatures, truth: Column, skipped: Collection[str]
) -> pl.DataFrame:
    """A selector skips what says more than a model may know. Naming the worst of it is an error."""
    schema = table.schema
    answer = sources_of(schema, truth.expr)
    protocol = {*ASSIGNED, *["row"] * ("in_bag" in schema or "backtest_start" in schema)}
    skipped = {*skipped, *answer, *protocol, "row", "y_weight", "y_count"}
    columns: list[pl.Series] = []
    for item in feature_items(features):
        if isinstance(item, pl.Expr) and item.meta.has_multiple_outputs():
            columns += _selected(table, item, skipped)
            continue
        column = resolve_column(schema, "features", item)
        require_no_truth(schema, column, answer)
        if column.expr.meta.undo_aliases().meta.is_column() and column.source in protocol:
            raise EvalError(
                f"features= includes {column.source!r}, which is set by the protocol, so the "
                "models would be given what they cannot know. Leave it out of features=."
            )
        columns.append(table[item] if isinstance(item, str) else column_values(table, column))
    require_features([column.name for column in columns])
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


def _selected(table: pl.DataFrame, item: pl.Expr, skipped: Collection[str]) -> list[pl.Series]:
    if not item.meta.is_column_selection():
        # Its outputs may be renamed, so the truth has to be gone before it is computed.
        table = pl.DataFrame([column for column in table if column.name not in skipped])
    output_schema(table.schema, "features", item)
    return [column for column in table.select(item) if column.name not in skipped]
