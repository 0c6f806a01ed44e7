"""Where a well-known model would crash, mislead, or fail without saying what to do."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import is_text

_AS_FLOATS = (pl.Decimal, pl.Int128, pl.UInt128, pl.Null)
_PLAIN = (
    *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    *(pl.Float32, pl.Float64, pl.Boolean),
)


def to_pandas(features: pl.DataFrame) -> Any:
    """Without columns of Python objects where floats will do, as boosting libraries refuse them."""
    floats = [
        column.cast(pl.Float64)
        for column in features
        if column.dtype in _AS_FLOATS or (column.dtype == pl.Boolean and column.has_nulls())
    ]
    frame = features.with_columns(floats).to_pandas()
    for column in features:
        if column.dtype == pl.Categorical:  # sorted, so that no code depends on the rows' order
            categories = column.unique().drop_nulls().sort().to_list()
            frame[column.name] = frame[column.name].cat.set_categories(categories)
    return frame


def require_readable(name: str, model: object, features: pl.Schema) -> None:
    """LightGBM and CatBoost end the whole process on a Polars column that they cannot read."""
    for reader in _readers(model):
        libraries = {kind.__module__.partition(".")[0] for kind in type(reader).__mro__}
        if "lightgbm" in libraries:
            library, fatal = "LightGBM", [n for n, t in features.items() if t not in _PLAIN]
        elif "catboost" in libraries:
            library, fatal = "CatBoost", list(_fatal_to_catboost(reader, features))
        else:
            continue
        if fatal:
            kinds = ", ".join(dict.fromkeys(str(features[n].base_type()) for n in fatal))
            listed = " and list them in cat_features" if library == "CatBoost" else ""
            raise EvalError(
                f"The model {name!r} would give {library} {listing(fatal)} as {kinds} in a Polars "
                f"frame, which crashes Python. For categories, pass as_pandas=True{listed}. "
                "Turn other features into numbers."
            )


def _fatal_to_catboost(model: Any, features: pl.Schema) -> Iterator[str]:
    settings = model.get_params()
    listed = [settings.get(kind) for kind in ("cat_features", "text_features")]
    texts = {column for columns in listed if columns is not None for column in columns}
    for place, (name, dtype) in enumerate(features.items()):
        is_declared = dtype in (pl.String, pl.Enum) and texts & {name, place}
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Array) or is_declared):
            yield name


def _readers(model: object) -> Iterator[object]:
    """The model, and those inside it that get the features as they are."""
    yield model
    inner = getattr(model, "__dict__", {})
    if isinstance(steps := inner.get("steps"), list | tuple):
        parts = list(_models_in(steps))[:1]
    else:
        parts = list(_models_in([inner.get(n) for n in ("estimator", "estimators", "regressor")]))
    for part in parts:
        yield from _readers(part)


def require_score_per_class(model: object) -> None:
    """With three classes, a score per pair has the same shape as a score per class."""
    pending, seen = [model], set()
    while pending:
        inner = getattr(part := pending.pop(), "__dict__", {})
        if id(part) in seen:
            continue
        seen.add(id(part))
        if inner.get("decision_function_shape") == "ovo" and len(inner.get("classes_", ())) > 2:
            raise ValueError(
                'its scores are per pair of classes: set decision_function_shape="ovr"'
            )
        # Only the last model of a stack scores its output.
        pending += _models_in(inner.get("final_estimator_", list(inner.values())))


def _models_in(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _models_in(item)
    elif hasattr(value, "fit"):
        yield value


def advice(error: Exception, features: pl.DataFrame, *, as_pandas: bool) -> str:
    """What may mend a model's failure, where the features or its own words suggest something."""
    said = str(error)
    if "Invalid classes inferred" in said:
        return (
            "XGBoost needs the classes 0, 1, 2, ... in every fit: number them, as with "
            'truth=pl.col(...).rank("dense") - 1, and stratify by them.'
        )
    if "category not in the training set" in said:
        return "Pass as_pandas=True, which gives every fit all the categories."
    if "'groups' parameter" in said:
        return 'Name their column, as in fit_params={"groups": "user"}.'
    if "pandas" in said and not as_pandas:
        return "It was given a Polars frame: pass as_pandas=True."
    if nested := [c.name for c in features if c.dtype in (pl.Array, pl.List)]:
        return (
            f"If it cannot read {nested[0]!r}, make each element a feature: pass "
            f"pl.col({nested[0]!r}).arr.to_struct().struct.unnest(), and cast a List to an Array."
        )
    texts = [column for column in features if is_text(column.dtype)]
    if "cat_feature" in said and (holes := [c.name for c in texts if c.has_nulls()]):
        return f"CatBoost takes no missing category: give {listing(holes)} one with fill_null()."
    if strings := [column.name for column in texts if column.dtype == pl.String]:
        return (
            f"If it cannot read the text in {listing(strings)}, cast categories to pl.Categorical, "
            "or start its pipeline with a transformer that picks the column, such as "
            f"make_column_transformer((CountVectorizer(), {strings[0]!r}))."
        )
    return ""
