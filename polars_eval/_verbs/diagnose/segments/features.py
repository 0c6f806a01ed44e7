"""The `features=` argument: what a segment may be described by."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column, is_text, output_schema, resolve_column, sources_of
from polars_eval._inputs.log import Log
from polars_eval._inputs.roles import (
    IntoFeatures,
    feature_items,
    require_features,
    require_no_truth,
)

# In a shorter log, a feature may equal the truth by chance.
_FEWEST_FOR_A_COPY = 50


def is_ordered(dtype: pl.DataType) -> bool:
    """Whether a condition on it is a range. On any other feature it is a set of values."""
    return dtype.is_numeric() or dtype.is_temporal()


def resolve_features(
    schema: pl.Schema, features: IntoFeatures, log: Log
) -> tuple[Log, dict[str, str]]:
    """The log with the features in its rows, and the user's name for each of those columns.

    A selector skips `row`, all that the log reads, and the dtypes that cannot serve.
    """
    sources = {name: sources_of(schema, expr) for name, expr in log.source.selected.items()}
    judged = ["truth"] if log.has_truth else log.value_columns
    truth = {name for column in judged for name in sources.get(column, ())}
    read = {"row"}.union(*sources.values())
    columns: list[Column] = []
    for item in feature_items(sorted(features, key=str) if isinstance(features, set) else features):
        if isinstance(item, pl.Expr) and item.meta.has_multiple_outputs():
            columns += (c for c in _selected(schema, item) if c.name not in read and _serves(c))
        else:
            columns.append(_checked(schema, resolve_column(schema, "features", item), item, truth))
    require_features([column.name for column in columns])
    # The order in which they are listed must not settle a tie.
    named = {f"feature_{i}": c for i, c in enumerate(sorted(columns, key=lambda c: c.name))}
    selected = {**log.source.selected, **{name: column.expr for name, column in named.items()}}
    log = replace(log, source=replace(log.source, selected=selected))
    return log.with_columns(**{n: n for n in named}), {n: c.name for n, c in named.items()}


def refuse_copies(features: Mapping[str, pl.Series], truth: pl.Series) -> None:
    """The schema cannot show that a feature is the truth under another name."""
    if len(truth) < _FEWEST_FOR_A_COPY or truth.dtype.is_nested():
        return
    common = pl.String if is_text(truth.dtype) else pl.Float64
    answer = truth.cast(common)
    for name, feature in features.items():
        if is_text(feature.dtype) != is_text(truth.dtype):
            continue
        spans = (slice(_FEWEST_FOR_A_COPY), slice(None))  # the first rows settle nearly all
        is_copy = all(feature[span].cast(common).equals(answer[span]) for span in spans)
        if is_copy and answer.n_unique() > 1:
            raise EvalError(
                f"The features column {name!r} equals the truth in every row. Segments would be "
                "found by the answer, which no model knows. Leave it out."
            )


def _selected(schema: pl.Schema, selector: pl.Expr) -> Iterator[Column]:
    names = output_schema(schema, "features", selector)
    if not selector.meta.is_column_selection():
        raise EvalError(
            "features= has an expression that computes several columns. Add them with "
            "with_columns() first, so that a segment's filter can name them."
        )
    return (resolve_column(schema, "features", name) for name in names)


def _serves(column: Column) -> bool:
    return is_ordered(column.dtype) or is_text(column.dtype) or column.dtype == pl.Boolean


def _checked(schema: pl.Schema, column: Column, given: object, truth: set[str]) -> Column:
    require_no_truth(schema, column, truth)
    if column.dtype == pl.Null:
        return replace(column, expr=column.expr.cast(pl.Boolean), dtype=pl.Boolean())
    if not _serves(column):
        raise EvalError(
            f"The {column} is {column.dtype}. Derive numbers, dates, text or Booleans from it, "
            "such as its length or one of its fields, or leave it out."
        )
    if isinstance(given, pl.Expr) and not given.meta.is_column() and column.name in schema:
        raise EvalError(
            f"The {column} is computed, but has the name of one of the frame's columns, so a "
            "segment's filter would select other rows. Give it a new name with alias()."
        )
    return column
