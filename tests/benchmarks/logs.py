"""The generated prediction logs that every measurement reads."""

from functools import cached_property

import numpy as np
import polars as pl

POSITIVE_SHARE = 0.2


def generate(rows, seed=0, positive_share=POSITIVE_SHARE):
    """A log with distinct Float64 scores and an AUC near 0.8, in random order."""
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < positive_share
    logit = rng.standard_normal(rows) + 1.2 * truth - 1
    return pl.DataFrame({"y_true": truth, "y_score": 1 / (1 + np.exp(-logit))})


def generate_matrix(rows, classes):
    """An Array of Float32 probabilities for each row, as from an image classifier."""
    rng, truth = np.random.default_rng(0), np.arange(rows) % classes
    scores = rng.standard_normal((rows, classes), dtype=np.float32)
    scores[np.arange(rows), truth] += 3
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return pl.DataFrame({"y_true": truth, "y_score": scores})


class Sample:
    """A log, and the further columns that jobs ask for. Each is made once, outside the timing."""

    def __init__(self, rows, positive_share=POSITIVE_SHARE):
        self.log = generate(rows, positive_share=positive_share)
        self.y, self.p = (column.to_numpy() for column in self.log)

    def __len__(self):
        return len(self.log)

    def integers(self, below, seed):
        return pl.Series(np.random.default_rng(seed).integers(below, size=len(self)))

    def grouped(self, groups):
        return self.log.with_columns(group=self.integers(groups, seed=1))

    def labelled(self, classes):
        """Truth and prediction of so many classes, right at least 70% of the time."""
        truth, other = self.integers(classes, seed=2), self.integers(classes, seed=3)
        pred = truth.zip_with(self.integers(10, seed=4) < 7, other)
        return pl.DataFrame({"y_true": truth, "y_pred": pred})

    @cached_property
    def weights(self):
        return np.random.default_rng(5).exponential(size=len(self))

    @cached_property
    def rare(self):
        return Sample(len(self), positive_share=0.01)

    @cached_property
    def matrix(self):
        """Of 10 million rows, 50,000 rows of 1,000 classes."""
        rows = max(len(self) // 200, 500)
        return generate_matrix(rows, min(1000, rows // 50))
