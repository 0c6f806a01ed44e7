"""A metric of arrays: they become the columns of a log, and its value is that of the verb."""

from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Any

import polars as pl

from polars_eval._errors import EvalError, warn
from polars_eval._expressions.direct import Direct
from polars_eval._foreign import from_array
from polars_eval._inputs.columns import DEFAULT_NAMES
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.measures import Measures, resolve_call
from polars_eval._metrics.metric import Metric
from polars_eval._plans import VERY_FEW_ROWS, run
from polars_eval._tables.read import read

_COLUMNS = dict(zip(("truth", "pred", "score", "weight", "count"), DEFAULT_NAMES, strict=True))
_IN_POLARS = "Each array is read as the column of that name: do the same to the array."


def of_arrays(metric: Metric, given: Mapping[str, Any], own: Mapping[str, Any]) -> float | None:
    """`own` has the arrays for the columns that the metric itself names."""
    names = {
        argument: name for argument, name in _COLUMNS.items() if given.get(argument) is not None
    }
    if not isinstance(given.get("threshold"), Real | pl.DataFrame | pl.LazyFrame | None):
        names["threshold"] = "threshold"
    arrays = {name: from_array(argument, given[argument]) for argument, name in names.items()}
    arrays |= {name: from_array(name, values) for name, values in own.items()}
    arrays |= _label_lists(given, arrays)
    if len(set(map(len, arrays.values()))) > 1:
        lengths = zip((*names, *own), map(len, arrays.values()), strict=True)
        found = ", ".join(f"{argument}= has {length:,}" for argument, length in lengths)
        raise EvalError(f"Each array needs one value for each row, but {found}.")
    first, *others = (values.alias(name) for name, values in arrays.items())
    frame = first.to_frame().hstack(others)
    try:
        row = _row(metric, frame, {**given, **names})
    except EvalError as error:
        if "pl.col(" not in str(error):
            raise
        raise EvalError(f"{error} {_IN_POLARS}") from None
    if row["n_missing"] and given.get("unanswered") != "drop":
        left_out = f"{row['n_missing']:,} of {row['n'] + row['n_missing']:,} rows"
        warn(f"{metric.name} leaves out {left_out}, which have a null. Filter them to say so.")
    value: float | None = row[metric.name]
    return value


def _label_lists(given: Mapping[str, Any], arrays: Mapping[str, pl.Series]) -> dict[str, pl.Series]:
    """Lists of one length are no matrix beside lists of labels, nor with one number each."""
    sides = (
        _COLUMNS[side] for side in ("truth", "pred") if isinstance(given.get(side), list | tuple)
    )
    dtypes = {name: arrays[name].dtype for name in sides}
    widths = {name: dtype.size for name, dtype in dtypes.items() if isinstance(dtype, pl.Array)}
    are_labels = pl.List in dtypes.values() or 1 in widths.values()
    return {name: arrays[name].arr.to_list() for name in widths if are_labels}


def _row(metric: Metric, frame: pl.DataFrame, arguments: Mapping[str, Any]) -> dict[str, Any]:
    is_plain = all(isinstance(value, str | int | float | None) for value in arguments.values())
    resolve = _resolved if is_plain else _resolved.__wrapped__
    measures, direct = resolve(metric, *zip(frame.columns, frame.dtypes, strict=True), **arguments)
    log = direct.log
    if len(frame) <= VERY_FEW_ROWS and (row := direct.of(frame.lazy())):
        return row
    plan = read(frame.lazy(), log, measures.table, measures.wanted, schema=measures.columns(log))
    return run(plan, len(frame)).row(0, named=True)


@lru_cache(maxsize=128, typed=True)
def _resolved(metric: Metric, *columns: Any, **arguments: Any) -> tuple[Measures, Direct]:
    measures, inputs, needs = resolve_call(metric, arguments)
    log = resolve_log(pl.Schema(columns), inputs, needs, consumed=dict(columns))
    measures.columns(log)  # refuses a metric that is named as a count is
    return measures, measures.direct(log)
