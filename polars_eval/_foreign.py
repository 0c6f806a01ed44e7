"""Other libraries' tables and arrays in Polars, keeping what a plain conversion would lose."""

from collections.abc import Mapping
from datetime import timedelta
from math import prod
from typing import Any

import polars as pl

from polars_eval._errors import MOST_DENSE_ROWS, EvalError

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


def from_array(argument: str, values: Any) -> pl.Series:
    """A matrix becomes an Array, and a frame or a mapping of arrays a Struct."""
    if isinstance(values, Mapping):
        values = {str(name): from_array(argument, own) for name, own in values.items()}
    try:
        if isinstance(values, dict):
            return pl.DataFrame(values).to_struct()
        if hasattr(values, "columns"):
            frame = values if isinstance(values, pl.DataFrame) else from_foreign(values)
            return frame.to_series() if frame.width == 1 else frame.to_struct()
        if hasattr(values, "iloc"):
            return _of_pandas(values)
        if isinstance(values, pl.Series):
            return values
        is_arrow = hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__")
        return pl.Series(values) if is_arrow else _of_numpy(values)
    except _UNREADABLE as error:
        raise EvalError(
            f"{argument}= cannot be read from this {type(values).__name__}: "
            f"{str(error).splitlines()[0]}. With arrays, every input is an array or a matrix that "
            "has a row for each case, and values of one type."
        ) from error


def _of_numpy(values: Any) -> pl.Series:
    import numpy as np

    if hasattr(values, "toarray"):
        if (cells := prod(values.shape)) > MOST_DENSE_ROWS:
            raise ValueError(f"{cells:,} cells are too many. Pass a list of labels for each row")
        values = values.toarray()
    is_list = isinstance(values, list | tuple)
    if is_list and any(isinstance(item, str) for item in values):
        return pl.Series(values)  # NumPy would pad each text to the longest
    try:
        array = np.asanyarray(values)
    except ValueError:  # lists of several lengths, which hold each row's labels
        return pl.Series(values)
    if array.ndim not in (1, 2):
        raise ValueError(f"it has {array.ndim} dimensions")
    if array.shape[1:] == (1,) and not is_list:
        array = np.ravel(array)
    if array.dtype.kind in "biuf" and array.size and not np.ma.is_masked(array):
        return pl.Series(np.asarray(array, array.dtype.newbyteorder("=")))
    items = values if is_list else array.tolist()
    # Whole numbers may stand among fractions, but no number among texts.
    found = pl.Series(items, strict=array.ndim > 1 or any(isinstance(x, str) for x in items))
    return found if is_list or array.ndim == 1 else found.list.to_array(array.shape[1])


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
