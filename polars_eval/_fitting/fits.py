"""Fitting a model on some rows, and turning its answers on others into rows of a log."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import cached_property
from itertools import product
from math import inf
from typing import Any

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._fitting import pitfalls
from polars_eval._fitting.arguments import (
    IntoFitParams,
    IntoModels,
    read_features,
    resolve_fit_params,
    resolve_models,
)
from polars_eval._fitting.rounds import Round
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.classes import declare, resolve_classes
from polars_eval._inputs.columns import Column, IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label, distinct_labels, kind_of
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._inputs.source import columns_named
from polars_eval._splits.constraints import column_values, require_single_rows
from polars_eval._verb import Frame, to_lazy

# The methods that give scores, best first, and the score of a class that the model never saw.
_SCORERS = {"predict_proba": 0.0, "decision_function": -inf}
_FOR_NUMPY: dict[object, type[pl.DataType]] = {
    pl.Decimal: pl.Float64,
    pl.Int128: pl.Int64,
    pl.UInt128: pl.UInt64,
}


class Dataset:
    """A frame's features and truth, and the models, checked before anything is fitted."""

    def __init__(
        self,
        frame: Frame,
        models: IntoModels,
        features: IntoFeatures,
        truth: IntoColumn,
        classes: IntoClasses,
        as_pandas: bool,
        fit_params: IntoFitParams,
        positive: Label | None = None,
        assigned_by: Sequence[IntoKeys] = (),
    ) -> None:
        self.models = resolve_models(models)
        self.table = table = to_lazy(frame).collect()
        require_single_rows(table)
        self.column = resolve_column(table.schema, "truth", truth)
        self.truth = column_values(table, self.column).alias("y_true")
        self.labelled = self.truth.is_not_null()
        params = resolve_fit_params(table.schema, fit_params, self.models)
        columns = [column for own in params.values() for column in own.values()]
        self.params = {n: {k: self._complete(c) for k, c in params[n].items()} for n in params}
        skipped = {column.name for column in columns if column.expr.meta.is_column()}
        skipped |= columns_named(table.schema, assigned_by)
        self.features = read_features(table, features, self.column, skipped)
        self._pandas = pitfalls.to_pandas(self.features) if as_pandas else None
        for name, model in () if as_pandas else self.models.items():
            pitfalls.require_readable(name, model, self.features.schema)
        if not self.labelled.any():
            raise EvalError(f"The {self.column} has no values, so there is nothing to learn from.")
        if self.truth.dtype.is_float() and not self.truth.is_finite().all():
            raise EvalError(
                f"The {self.column} holds NaN or infinity. Correct those rows, or leave them out "
                f"with truth=pl.when({self.column.code}.is_finite()).then({self.column.code})."
            )
        listed = declare(self.column, classes)
        self._declared = resolve_classes(
            self.column, listed=listed, scored=None, positive=positive, binary=False
        )
        self.positive, self.is_text = positive, kind_of(self.column) == "text"
        if self.is_text or classes is not None or positive is not None:
            _ = self.classes

    @cached_property
    def settled(self) -> tuple[list[Label | None], Label | None]:
        """The classes and the positive one. Numbers are read so only once a model does."""
        seen = distinct_labels(self.column, self.truth.drop_nulls())
        return self._declared.settle({self.column: seen})

    @property
    def classes(self) -> list[Label]:
        return [label for label in self.settled[0] if label is not None]

    def each_fit(
        self, rounds: Sequence[Round], work: Callable[["Fit", Round], pl.DataFrame], progress: bool
    ) -> pl.DataFrame:
        """Stack the work's result for every model and round, under a leading `model`."""
        from polars_eval._progress import bar

        results = []
        with bar(len(self.models) * len(rounds), "Fitting", wanted=progress) as fits:
            for name, round_ in product(self.models, rounds):
                result = work(Fit(self, name, round_.train, str(round_)), round_)
                results.append(result.select(pl.lit(name).alias("model"), pl.all()))
                fits.update()
        return pl.concat(results, how="diagonal_relaxed", rechunk=True)

    def inputs(self, rows: pl.Series) -> Any:
        """The features of these rows, as the models get them."""
        if self._pandas is None:
            return self.features[rows]
        return self._pandas.take(rows.to_numpy()).reset_index(drop=True)

    @contextmanager
    def blame(self, failure: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            fix = pitfalls.advice(error, self.features, as_pandas=self._pandas is not None)
            raise EvalError(f"{failure} {type(error).__name__}: {error}\n{fix}".strip()) from error

    def _complete(self, column: Column) -> pl.Series:
        values = column_values(self.table, column)
        used = values.filter(self.labelled)
        if holes := (used.fill_nan(None) if used.dtype.is_float() else used).null_count():
            raise EvalError(
                f"The {column} is null or NaN in {holes:,} rows that have a truth. Fill them, or "
                "filter them out."
            )
        return values


class Fit:
    """A fresh copy of a model, fitted on those of `rows` that have a truth."""

    def __init__(self, dataset: Dataset, name: str, rows: pl.Series, where: str) -> None:
        self.dataset, self.name, self._where = dataset, name, where
        rows, given = rows.filter(dataset.labelled[rows]), dataset.models[name]
        self._seen = dataset.truth[rows]
        params = {key: _array(values[rows]) for key, values in dataset.params[name].items()}
        with dataset.blame(f"The model {name!r} failed to fit in {where}."):
            # scikit-learn's own copy also forgets earlier fits, which a warm start would use.
            clone = getattr(given, "__sklearn_clone__", None)
            self.model = deepcopy(given) if clone is None else clone()
            self.model.fit(dataset.inputs(rows), _array(self._seen), **params)
        self.scorer = next((method for method in _SCORERS if hasattr(self.model, method)), None)
        known = getattr(self.model, "classes_", None)  # CatBoost's regressor has them, but empty
        self._classes = [] if known is None else list(known)
        self.classifies = dataset.is_text or self.scorer is not None or bool(self._classes)

    def log(self, rows: pl.Series) -> pl.DataFrame:
        """`y_true`, `y_pred` and, if the model has scores, `y_score`."""
        features, truth = self.dataset.inputs(rows), self.dataset.truth[rows]
        classes = self.dataset.classes if self.classifies else []
        with self.dataset.blame(f"The model {self.name!r} failed to predict in {self._where}."):
            pred = _one_per_row(self.model.predict(features), len(rows))
            columns = [truth, _as_labels(pred, truth.dtype, classes) if self.classifies else pred]
            if self.scorer is not None:
                columns.append(self._scores(self.scorer, features, classes))
        return pl.DataFrame(columns)

    def _scores(self, scorer: str, features: Any, classes: list[Label]) -> pl.Series:
        import numpy as np

        known = self._classes or sorted(self._seen.unique().to_list())
        scores = np.asarray(getattr(self.model, scorer)(features), dtype=np.float64)
        if len(known) == 2 and scores.shape in ((len(features),), (len(features), 1)):
            other = 1 - scores if scorer == "predict_proba" else -scores
            scores = np.column_stack([other, scores])
        elif len(known) == 1 and scores.shape == (len(features), 2):
            # Boosted trees answer for two classes even when they have seen only one.
            scores = np.ones((len(features), 1))
        elif scorer == "decision_function":
            pitfalls.require_score_per_class(self.model)
        if scores.shape != (len(features), len(known)):
            raise ValueError(
                f"{scorer} gave the shape {scores.shape} for {len(features)} rows and "
                f"{len(known)} classes, and a score per row and class is needed"
            )
        if np.isnan(scores).any():
            raise ValueError(f"{scorer} gave NaN")
        if strangers := [label for label in known if label not in classes]:
            raise ValueError(f"its classes_ include {listing(strangers)}, which the truth lacks")

        aligned = np.full((len(classes), len(features)), _SCORERS[scorer])
        aligned[[classes.index(label) for label in known]] = scores.T
        if not self.dataset.is_text and set(classes) in ({0, 1}, {-1, 1}):
            # A single score is read as the positive class's, whichever that is.
            positive = 1 if self.dataset.positive is None else self.dataset.positive
            return pl.Series("y_score", aligned[classes.index(positive)])
        return pl.DataFrame(dict(zip(map(str, classes), aligned, strict=True))).to_struct("y_score")


def _array(values: pl.Series) -> Any:
    plain = values.cast(_FOR_NUMPY.get(values.dtype.base_type(), values.dtype))
    return plain.to_numpy(writable=True)


def _one_per_row(answer: Any, rows: int) -> pl.Series:
    import numpy as np

    values = np.asarray(answer)
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"predict gave the shape {values.shape} for {rows} rows, not a value each")
    values = values.reshape(rows)
    pred = pl.Series("y_pred", values.tolist() if values.dtype == object else values)
    if pred.dtype.is_float() and pred.is_nan().any():
        raise ValueError("predict gave NaN")
    return pred


def _as_labels(pred: pl.Series, dtype: pl.DataType, classes: Sequence[Label]) -> pl.Series:
    """In the truth's dtype, refusing what is no class, such as an outlier detector's -1."""
    labels = pred.cast(dtype) if pred.dtype == pl.String else pred
    if strangers := set(labels.unique().drop_nulls()).difference(classes):
        raise ValueError(
            f"predict gave {listing(sorted(strangers))}, but the classes are {listing(classes)}. "
            "Wrap the model so that it predicts those, and scores the positive class higher"
        )
    return labels.cast(dtype)
