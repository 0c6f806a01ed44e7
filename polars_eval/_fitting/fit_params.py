"""The `fit_params=` argument: columns that reach `fit` beside the features, cut to its rows."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, suggestion
from polars_eval._inputs.columns import Column, IntoColumn, resolve_column
from polars_eval._splits.constraints import column_values

IntoFitParams: TypeAlias = Mapping[str, IntoColumn | Mapping[str, IntoColumn]] | None


class FitParams:
    """Each model's keyword arguments, as whole columns. `sources` are those given by name."""

    def __init__(
        self, table: pl.DataFrame, given: IntoFitParams, models: Collection[str], fitted: pl.Series
    ) -> None:
        self.of_model: dict[str, dict[str, pl.Series]] = {name: {} for name in models}
        self.sources: set[str] = set()
        for names, keyword, value in _entries(given, models):
            column = resolve_column(table.schema, "fit_params", value)
            values = column_values(table, column)
            _require_complete(column, values.filter(fitted))
            for name in names:
                self.of_model[name][keyword] = values
            if column.expr.meta.is_column():
                self.sources.add(column.name)


def _entries(
    given: IntoFitParams, models: Collection[str]
) -> Iterator[tuple[Collection[str], str, object]]:
    """The models, the keyword and the column of each entry. A model's own come last, and so win."""
    if given is not None and not isinstance(given, Mapping):
        raise EvalError('fit_params= maps keywords of fit to columns: {"sample_weight": "w"}.')
    entries = (given or {}).items()
    yield from ((models, key, value) for key, value in entries if not isinstance(value, Mapping))
    for name, own in entries:
        if isinstance(own, Mapping):
            if name not in models:
                raise EvalError(f"fit_params= names no model {name!r}. {suggestion(name, models)}")
            yield from (([name], key, value) for key, value in own.items())


def _require_complete(column: Column, values: pl.Series) -> None:
    if holes := (values.fill_nan(None) if values.dtype.is_float() else values).null_count():
        raise EvalError(
            f"The {column} is null or NaN in {holes:,} rows that have a truth. Fill them, or "
            "filter them out."
        )
