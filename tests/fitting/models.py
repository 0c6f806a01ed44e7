"""Small estimators that show what they were given, and data to give them."""

from typing import ClassVar

import numpy as np
import polars as pl
from sklearn.datasets import load_diabetes, load_iris


class Recorder:
    """Records each fit's `id` column, and the ids that it is then asked about."""

    fits: ClassVar[list["Recorder"]] = []

    def fit(self, features, truth):
        assert not hasattr(self, "trained"), "a copy was fitted twice"
        self.columns, self.trained, self.asked = features.columns, features["id"].to_list(), []
        self.truth = truth
        self.fits.append(self)

    def predict(self, features):
        self.asked.append(features["id"].to_list())
        return features["id"].to_numpy() % 2


class Answers:
    """Answers with a function of the features."""

    def __init__(self, predict, **attributes):
        vars(self).update(attributes, predict=predict)

    def fit(self, features, truth):
        return self


def recorded():
    """The fits since the last call."""
    fits = list(Recorder.fits)
    Recorder.fits.clear()
    return fits


NUMBERED = pl.select(id=pl.int_range(60), g=pl.int_range(60) // 5, y=pl.int_range(60) // 3 % 2)
SEPALS = ["length", "width"]


def iris():
    data = load_iris()
    return pl.DataFrame(data.data[:, :2], schema=SEPALS).with_columns(
        y=pl.Series(data.target_names[data.target]), number=pl.Series(data.target)
    )


def diabetes():
    data = load_diabetes()
    return pl.DataFrame(data.data, schema=data.feature_names).with_columns(y=pl.Series(data.target))


def splits(assigned):
    """An assigned frame's folds, as scikit-learn's `cv=`."""
    fold = assigned["fold"].to_numpy()
    return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in np.unique(fold)]
