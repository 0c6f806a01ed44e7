"""Fitting a model on some rows, and turning its answers on others into rows of a log."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._fitting import pitfalls
from polars_eval._fitting.estimators import Estimator, fresh_copy
from polars_eval._fitting.features import read_features, to_pandas
from polars_eval._fitting.fit_params import FitParams, IntoFitParams
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.classes import declare, resolve_classes
from polars_eval._inputs.columns import IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label, distinct_labels, kind_of
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._inputs.source import columns_named
from polars_eval._splits.constraints import column_values, require_single_rows
from polars_eval._splits.seeded_random import Indices

# The methods that give scores, best first, and the score of a class that the model never saw.
_SCORERS = {"predict_proba": 0.0, "decision_function": -np.inf}
_FOR_NUMPY: dict[object, type[pl.DataType]] = {
    pl.Decimal: pl.Float64,
    pl.Int128: pl.Int64,
    pl.UInt128: pl.UInt64,
}


class Dataset:
    """A frame's features and truth, checked before anything is fitted."""

    def __init__(
        self,
        table: pl.DataFrame,
        models: Mapping[str, Estimator],
        features: IntoFeatures,
        truth: IntoColumn,
        *,
        as_pandas: bool,
        fit_params: IntoFitParams,
        classes: IntoClasses = None,
        positive: Label | None = None,
        assigned_by: Sequence[IntoKeys] = (),
    ) -> None:
        require_single_rows(table)
        self.column = resolve_column(table.schema, "truth", truth)
        self.truth = column_values(table, self.column).alias("y_true")
        self._params = FitParams(table, fit_params, models, self.truth.is_not_null())
        skipped = {*self._params.sources, *columns_named(table.schema, assigned_by)}
        self.features = read_features(table, features, self.column, skipped)
        self._pandas = to_pandas(self.features) if as_pandas else None
        for name, model in () if as_pandas else models.items():
            pitfalls.require_readable(name, model, self.features.schema)
        self.labelled = self.truth.is_not_null().to_numpy()
        if not self.labelled.any():
            raise EvalError(f"The {self.column} has no values, so there is nothing to learn from.")
        if self.truth.dtype.is_float() and not self.truth.is_finite().all():
            raise EvalError(
                f"The {self.column} holds NaN or infinity. Correct those rows, or leave them out "
                f"with truth=pl.when({self.column.code}.is_finite()).then({self.column.code})."
            )
        self._declared = resolve_classes(
            self.column,
            listed=declare(self.column, classes),
            scored=None,
            positive=positive,
            binary=False,
        )
        self.positive = positive
        self.is_text = kind_of(self.column) == "text"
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

    def fit(self, name: str, model: Estimator, rows: Indices, where: str) -> "Fit":
        """Fit a fresh copy on those of `rows` that have a truth."""
        rows = rows[self.labelled[rows]]
        truth = self.truth.gather(rows)
        params = {key: _array(c.gather(rows)) for key, c in self._params.of_model[name].items()}
        with self.blame(name, "fit", where):
            model = fresh_copy(model)
            model.fit(self.inputs(rows), _array(truth), **params)
        return Fit(self, name, model, truth, where)

    def inputs(self, rows: Indices) -> Any:
        """The features of these rows, as the models get them."""
        if self._pandas is None:
            return self.features[rows]
        return self._pandas.take(rows).reset_index(drop=True)

    @contextmanager
    def blame(self, name: str, action: str, where: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            failure = f"The model {name!r} failed to {action} in {where}."
            fix = pitfalls.advice(error, self.features, as_pandas=self._pandas is not None)
            raise EvalError(f"{failure} {type(error).__name__}: {error}\n{fix}".strip()) from error


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model, and the truth that it learnt from."""

    dataset: Dataset
    name: str
    model: Estimator
    seen: pl.Series
    where: str

    @property
    def scorer(self) -> str | None:
        return next((method for method in _SCORERS if hasattr(self.model, method)), None)

    @property
    def own_classes(self) -> list[Any]:
        """The model's `classes_`. CatBoost's regressor has them too, but empty."""
        known = getattr(self.model, "classes_", None)
        return [] if known is None else list(known)

    @property
    def classifies(self) -> bool:
        return self.dataset.is_text or self.scorer is not None or bool(self.own_classes)

    def log(self, rows: Indices) -> pl.DataFrame:
        """`y_true`, `y_pred` and, if the model has scores, `y_score`."""
        features, truth = self.dataset.inputs(rows), self.dataset.truth.gather(rows)
        scorer, classifies = self.scorer, self.classifies
        classes = self.dataset.classes if classifies else []
        with self.dataset.blame(self.name, "predict", self.where):
            pred = _one_per_row(self.model.predict(features), len(rows))
            columns = [truth, _as_labels(pred, truth.dtype, classes) if classifies else pred]
            if scorer is not None:
                columns.append(self._scores(scorer, features, classes))
        return pl.DataFrame(columns)

    def _scores(self, scorer: str, features: Any, classes: list[Label]) -> pl.Series:
        known = self.own_classes or sorted(self.seen.unique().to_list())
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
