"""Other libraries' tables as Polars frames, keeping what a plain conversion would lose."""

from datetime import timedelta
from typing import Any

import polars as pl

from polars_eval._errors import EvalError

# pyarrow's own errors derive from the built-in ones.
_UNREADABLE = (pl.exceptions.PolarsError, TypeError, ValueError, NotImplementedError, OverflowError)


def from_foreign(table: Any) -> pl.DataFrame:
    import pyarrow as pa

    is_pandas = any(kind.__module__.startswith("pandas") for kind in type(table).__mro__)
    try:
        if is_pandas and table.ndim == 2:
            return pl.DataFrame([_of_pandas(c).alias(str(name)) for name, c in table.items()])
        arrow = pa.table(table)
        frame = pl.DataFrame(arrow)
        ordered = [field.name for field in arrow.schema if getattr(field.type, "ordered", False)]
        return frame.with_columns(_in_order(frame[name], arrow.column(name)) for name in ordered)
    except _UNREADABLE as error:
        raise EvalError(
            f"Polars cannot read this {type(table).__name__} as a table: {error}. Pass a frame of "
            "only the columns to evaluate, each with a name of its own and values of one type."
        ) from error


def _of_pandas(column: Any) -> pl.Series:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, pd.PeriodDtype):
        starts, example = pl.Series(column.dt.start_time), pd.Period("2001", dtype.freq)
        spans_days = (example + 1).start_time - example.start_time >= timedelta(days=1)
        return starts.dt.date() if spans_days else starts
    if isinstance(dtype, pd.CategoricalDtype):
        if isinstance(dtype.categories, pd.IntervalIndex | pd.PeriodIndex):  # as from pd.cut
            column = column.cat.rename_categories(dtype.categories.astype(str))
        if dtype.ordered and column.cat.categories.inferred_type == "string":
            return pl.Series(column).cast(pl.String).cast(pl.Enum(list(column.cat.categories)))
    try:
        return pl.Series(column)
    except _UNREADABLE:
        # No harm while it goes unused. A verb that does read it refuses it by name.
        return pl.Series(column.to_list(), dtype=pl.Object)


def _in_order(column: pl.Series, arrow: Any) -> pl.Series:
    """An ordered dictionary of text as an Enum."""
    if column.dtype != pl.Categorical:
        return column
    categories = dict.fromkeys(x for chunk in arrow.chunks for x in chunk.dictionary.to_pylist())
    return column.cast(pl.String).cast(pl.Enum(list(categories)))
