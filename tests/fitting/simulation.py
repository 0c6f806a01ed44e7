"""The bias and spread of each protocol's estimated error rate, for docs/reference/protocols.md.

Run it with `python -m tests.fitting.simulation`.
"""

import numpy as np
import polars as pl
from tqdm.auto import trange

import polars_eval as pe

ROWS, FEATURES, SHIFT, DATA_SETS, FRESH_ROWS = 40, 10, 0.5, 200, 4000
PROTOCOLS = {
    "holdout, 20%": lambda data: pe.split(data, stratify="y_true"),
    "2-fold": lambda data: pe.folds(data, 2, stratify="y_true"),
    "5-fold": lambda data: pe.folds(data, 5, stratify="y_true"),
    "5-fold, 5 repeats": lambda data: pe.folds(data, 5, repeats=5, stratify="y_true"),
    "leave-one-out": lambda data: pe.folds(data, "loo"),
}


class NearestPoint:
    """Predicts the class of the nearest class mean, or with `means=False` of the nearest row."""

    def __init__(self, *, means):
        self.means = means

    def fit(self, features, truth):
        self.points, self.labels = features.to_numpy(), truth
        if self.means:
            self.labels = np.unique(truth)
            self.points = np.array([self.points[truth == c].mean(axis=0) for c in self.labels])
        return self

    def predict(self, features):
        distances = (self.points**2).sum(axis=1) - 2 * features.to_numpy() @ self.points.T
        return self.labels[distances.argmin(axis=1)]


MODELS = {"nearest mean": NearestPoint(means=True), "nearest row": NearestPoint(means=False)}


def sample(random, rows):
    truth = np.arange(rows) % 2
    return pl.DataFrame(random.normal(size=(rows, FEATURES)) + SHIFT * truth[:, None]), truth


def estimates(data):
    """A row per model, and a column per protocol."""

    def log(assigned):
        return pe.cross_predict(assigned, MODELS, pl.all(), progress=False)

    table = pe.bootstrap_632(log(pe.bootstrap_samples(data, 50)))
    table = table.select("model", "apparent", "out_of_bag", "error_632", "error_632_plus")
    for name, assign in PROTOCOLS.items():
        errors = log(assign(data)).group_by("model").agg(pe.error_rate().alias(name))
        table = table.join(errors, on="model")
    return table


def one_data_set(seed):
    random = np.random.default_rng(seed)
    (features, truth), (fresh, fresh_truth) = sample(random, ROWS), sample(random, FRESH_ROWS)
    actual = {
        name: (model.fit(features, truth).predict(fresh) != fresh_truth).mean()
        for name, model in MODELS.items()
    }
    table = estimates(features.with_columns(y_true=truth))
    return table.unpivot(index="model", variable_name="protocol").with_columns(
        actual=pl.col("model").replace_strict(actual)
    )


if __name__ == "__main__":
    miss = pl.col("value") - pl.col("actual")
    results = pl.concat(one_data_set(seed) for seed in trange(DATA_SETS, leave=False))
    summary = results.group_by("model", "protocol").agg(
        pl.mean("actual"), bias=miss.mean(), spread=miss.std()
    )
    with pl.Config(tbl_rows=-1, float_precision=3):
        print(summary.sort("model", "protocol"))
