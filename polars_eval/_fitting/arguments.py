"""The checked `models=`, `features=` and `fit_params=`. No feature may hand a model the answer."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, Protocol, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, suggestion
from polars_eval._inputs.columns import (
    Column,
    IntoColumn,
    output_schema,
    resolve_column,
    sources_of,
)
from polars_eval._inputs.roles import (
    ASSIGNED,
    IntoFeatures,
    feature_items,
    require_features,
    require_no_truth,
)
from polars_eval._splits.constraints import column_values


class Estimator(Protocol):
    """Anything with `fit` and `predict`. It gets a frame and a NumPy array."""

    def fit(self, features: Any, truth: Any, /) -> Any: ...
    def predict(self, features: Any, /) -> Any: ...


IntoModels: TypeAlias = Mapping[str, Estimator] | Estimator
IntoFitParams: TypeAlias = Mapping[str, IntoColumn | Mapping[str, IntoColumn]] | None


def resolve_models(models: IntoModels) -> dict[str, Estimator]:
    """The models by name. A lone one is named after its class."""
    named = dict(models) if isinstance(models, Mapping) else {type(models).__name__: models}
    if not named or isinstance(models, list | tuple | str):
        raise EvalError(
            'models= maps names to estimators, as in {"tree": DecisionTreeClassifier()}.'
        )
    for name, model in named.items():
        if not isinstance(name, str):
            raise EvalError(f"The name of a model is text, not {name!r}. Use {str(name)!r}.")
        if isinstance(model, type):
            raise EvalError(
                f"models= holds the class {model.__name__}. Pass an instance: {model.__name__}()."
            )
        # A stack of models has `predict` on its class, but hides it until it is fitted.
        predict = getattr(model, "predict", getattr(type(model), "predict", None))
        if not (callable(getattr(model, "fit", None)) and callable(predict)):
            raise EvalError(
                f"The model {name!r} is a {type(model).__name__}, without both fit and predict. "
                "Pass an estimator, or wrap it in a class that has the two methods."
            )
    return named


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


def _selected(table: pl.DataFrame, item: pl.Expr, skipped: Collection[str]) -> list[pl.Series]:
    if not item.meta.is_column_selection():
        # Its outputs may be renamed, so the truth has to be gone before it is computed.
        table = pl.DataFrame([column for column in table if column.name not in skipped])
    output_schema(table.schema, "features", item)
    return [column for column in table.select(item) if column.name not in skipped]


def resolve_fit_params(
    schema: pl.Schema, given: IntoFitParams, models: Collection[str]
) -> dict[str, dict[str, Column]]:
    """Each model's keywords of `fit`. Its own win over those for all."""
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise EvalError('fit_params= maps keywords of fit to columns: {"sample_weight": "w"}.')
    shared = {key: value for key, value in given.items() if not isinstance(value, Mapping)}
    own = {name: value for name, value in given.items() if isinstance(value, Mapping)}
    if unknown := [name for name in own if name not in models]:
        raise EvalError(
            f"fit_params= names no model {unknown[0]!r}. {suggestion(unknown[0], models)}"
        )
    resolve = partial(resolve_column, schema, "fit_params")
    merged = {name: {**shared, **own.get(name, {})} for name in models}
    return {name: {key: resolve(c) for key, c in merged[name].items()} for name in models}
