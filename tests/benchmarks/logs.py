"""The generated prediction logs that every measurement reads."""

from functools import cached_property

import numpy as np
import polars as pl

POSITIVE_SHARE = 0.2


def generate(rows, seed=0):
    """A log with distinct Float64 scores and an AUC near 0.8, in random order."""
    rng = np.random.default_rng(seed)
    truth = rng.random(rows) < POSITIVE_SHARE
    logit = rng.standard_normal(rows) + 1.2 * truth - 1
    return pl.DataFrame({"y_true": truth, "y_score": 1 / (1 + np.exp(-logit))})


class Sample:
    """A log, and the further columns that jobs ask for. Each is made once, outside the timing."""

    def __init__(self, rows):
        self.log = generate(rows)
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
