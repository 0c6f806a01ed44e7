"""Made-up populations to draw logs from. Each log holds many trials, keyed by `trial`."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import expit, logit, ndtri, softmax


def _log(**columns):
    """A frame from arrays that have a line per trial."""
    trials, rows = next(iter(columns.values())).shape
    flat = {name: np.broadcast_to(c, (trials, rows)).ravel() for name, c in columns.items()}
    return pl.DataFrame({"trial": np.repeat(np.arange(trials), rows), **flat})


@dataclass(frozen=True)
class Binary:
    """Two normal classes, scored by two equally good models: `y_score` and `other_score`.

    Attributes:
        spread: The positives' standard deviation, where the negatives' is 1.
        weights: "random" is log-normal with sigma 0.75. "sampled" weighs each negative 10.
        cluster_size: The rows of a cluster share half of their noise, and a leaning to one class.
        step: The scores' resolution, in standard deviations of the negatives.
        agreement: The correlation of the two models' noise.
    """

    rows: int
    prevalence: float = 0.3
    auc: float = 0.8
    spread: float = 1
    weights: str | None = None
    cluster_size: int = 1
    step: float = 0
    agreement: float = 0.7

    @property
    def arguments(self):
        return {"cluster": "cluster"} if self.cluster_size > 1 else {}

    def _noise(self, rng, trials):
        own = rng.normal(size=(trials, self.rows))
        if self.cluster_size == 1:
            return own
        shared = rng.normal(size=(trials, self.rows // self.cluster_size))
        return (own + shared.repeat(self.cluster_size, axis=1)) / np.sqrt(2)

    def draw(self, rng, trials):
        truth = self._noise(rng, trials) < ndtri(self.prevalence)
        shift = ndtri(self.auc) * np.hypot(1, self.spread)
        first = self._noise(rng, trials)
        second = self.agreement * first + np.sqrt(1 - self.agreement**2) * self._noise(rng, trials)
        columns = {"y_true": truth, "cluster": np.arange(self.rows) // self.cluster_size}
        for name, noise in (("y", first), ("other", second)):
            margin = np.where(truth, shift + self.spread * noise, noise) - shift / (1 + self.spread)
            margin = np.round(margin / self.step) * self.step if self.step else margin
            columns[f"{name}_pred"] = margin > 0
            columns[f"{name}_score"] = expit(shift / self.spread * margin + logit(self.prevalence))
        if self.weights == "random":
            columns["y_weight"] = rng.lognormal(0, 0.75, truth.shape)
        elif self.weights == "sampled":
            columns["y_weight"] = np.where(truth, 1.0, 10.0)
        return _log(**columns)


@dataclass(frozen=True)
class Multiclass:
    """Four classes of falling size, with a normal score for each."""

    rows: int

    @property
    def arguments(self):
        return {"score": {label: f"p{label}" for label in range(4)}}

    def draw(self, rng, trials):
        truth = rng.choice(4, (trials, self.rows), p=[0.4, 0.3, 0.2, 0.1])
        scores = softmax(1.5 * (rng.normal(size=(*truth.shape, 4)) + 1.5 * np.eye(4)[truth]), -1)
        return _log(y_true=truth, **{f"p{label}": scores[..., label] for label in range(4)})


@dataclass(frozen=True)
class Regression:
    """Errors from Student's t, which is normal for many degrees of freedom."""

    rows: int
    degrees: float = 1000

    @property
    def arguments(self):
        return {}

    def draw(self, rng, trials):
        pred = rng.normal(size=(trials, self.rows))
        return _log(y_true=pred + rng.standard_t(self.degrees, pred.shape) / 2, y_pred=pred)


@dataclass(frozen=True)
class CrossValidation:
    """Two nearest-centroid models, really fitted on each fold, to ten features each.

    The two sets of features are equally good, so the learners are too.

    Attributes:
        distance: Between the classes' means, in standard deviations.
    """

    rows: int
    folds: int
    repeats: int = 1
    distance: float = 1.5

    def draw(self, rng, trials):
        truth = rng.random((trials, self.rows)) < 0.5
        shift = truth[..., None] * self.distance / np.sqrt(10)
        features = {model: rng.normal(size=(*truth.shape, 10)) + shift for model in "ab"}
        logs = []
        for repeat in range(self.repeats):
            fold = rng.permutation(self.rows) % self.folds
            for model, values in features.items():
                score = self._held_out_scores(values, truth, fold)
                log = _log(y_true=truth, y_pred=score > 0, y_score=score, fold=fold)
                logs.append(log.with_columns(model=pl.lit(model), repeat=repeat))
        return pl.concat(logs)

    def _held_out_scores(self, features, truth, fold):
        scores = np.empty(truth.shape)
        for held_out in (fold == index for index in range(self.folds)):
            positive, negative = (
                np.einsum("tr,trf->tf", rows / rows.sum(axis=1, keepdims=True), features)
                for rows in (truth & ~held_out, ~truth & ~held_out)
            )
            centred = features[:, held_out] - (positive + negative)[:, None] / 2
            scores[:, held_out] = np.einsum("trf,tf->tr", centred, positive - negative)
        return scores


@dataclass(frozen=True)
class DataSets:
    """Equally good models, with accuracies of two decimals on data sets of differing difficulty."""

    data_sets: int
    models: int

    def draw(self, rng, trials):
        difficulty = rng.uniform(0.6, 0.9, (trials, self.data_sets)).repeat(self.models, axis=1)
        data_set, model = np.divmod(np.arange(self.data_sets * self.models), self.models)
        accuracy = rng.normal(difficulty, 0.03).round(2)
        return _log(accuracy=accuracy, dataset=data_set, model=model)
