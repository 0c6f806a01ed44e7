"""A seeded multilabel log, as matrices for scikit-learn and in each form for us."""

from dataclasses import dataclass

import numpy as np
import polars as pl

NAMES = ["ant", "bee", "cat", "dog", "eel"]


def lists(marks, labels=None):
    labels = np.arange(marks.shape[1]) if labels is None else np.array(labels)
    dtype = pl.List(pl.Series(labels).dtype)
    return pl.Series([labels[row].tolist() for row in marks], dtype=dtype)


def struct(values, names=NAMES):
    return pl.DataFrame(values, schema=names, orient="row").to_struct()


@dataclass
class Tagged:
    """Every label has both outcomes in each group. Some rows are empty, and scores tie."""

    truth: np.ndarray
    score: np.ndarray
    weight: np.ndarray
    group: np.ndarray

    @classmethod
    def of(cls, seed, rows=60):
        rng, width = np.random.default_rng(seed), len(NAMES)
        truth = rng.random((rows, width)) < rng.uniform(0.1, 0.5, width)
        truth[: 2 * width], truth[-4:] = np.eye(width).repeat(2, axis=0), False
        score = np.round(0.3 * truth + 0.7 * rng.random(truth.shape), 1)
        score[-2:] = 0.1
        weight = rng.exponential(size=rows) * (np.arange(rows) % 13 != 12)
        return cls(truth, score, weight, np.arange(rows) % 2)

    @property
    def pred(self):
        return self.score >= 0.5

    @property
    def frame(self):
        return pl.DataFrame(
            {
                "y_true": lists(self.truth),
                "y_pred": lists(self.pred),
                "y_score": self.score,
                "w": self.weight,
                "g": self.group,
            }
        )

    def only(self, rows):
        return Tagged(self.truth[rows], self.score[rows], self.weight[rows], self.group[rows])
