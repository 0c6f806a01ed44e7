"""Made-up populations to draw logs from. Each log holds many trials, keyed by `trial`."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import expit, log_ndtr, logit, ndtr, ndtri, softmax

from tests.benchmarks import label_coverage


def _log(**columns):
    """A frame from arrays that have a line per trial."""
    trials, rows = next(iter(columns.values())).shape
    flat = {name: np.broadcast_to(c, (trials, rows)).ravel() for name, c in columns.items()}
    return pl.DataFrame({"trial": np.repeat(np.arange(trials), rows), **flat})


@dataclass(frozen=True)
class Binary:
    """Two classes, scored by two equally good models: `y_score` and `other_score`.

    Attributes:
        spread: The positives' standard deviation, where the negatives' is 1.
        skewed: Whether the noise is exponential, with its long tail upwards, instead of normal.
        random_weights: Log-normal, with sigma 0.75.
        negatives_weigh: As when only one negative in so many was kept.
        cluster_size: The rows of a cluster share half of their noise, and a leaning to one class.
        unequal: Whether the clusters' sizes are log-normal with sigma 1, around that mean.
        step: The scores' resolution, in standard deviations of the negatives.
        agreement: The correlation of the two models' noise.
        other_auc: That of the second model, if it is another.
    """

    rows: int
    prevalence: float = 0.3
    auc: float = 0.8
    spread: float = 1
    skewed: bool = False
    random_weights: bool = False
    negatives_weigh: float = 1
    cluster_size: int = 1
    unequal: bool = False
    step: float = 0
    agreement: float = 0.7
    other_auc: float | None = field(default=None, repr=False)

    @property
    def arguments(self):
        return {"cluster": "cluster"} if self.cluster_size > 1 else {}

    def _clusters(self, rng, trials):
        count = self.rows // self.cluster_size
        if not self.unequal:
            return np.tile(np.arange(self.rows) // self.cluster_size, (trials, 1))
        sizes = rng.lognormal(0, 1, (trials, count))
        ends = (self.rows * sizes / sizes.sum(axis=1, keepdims=True)).cumsum(axis=1)
        return (np.arange(self.rows)[:, None] >= ends[:, None, :-1]).sum(axis=-1)

    def _noise(self, rng, cluster):
        own = rng.normal(size=cluster.shape)
        if self.cluster_size == 1:
            return own
        shared = rng.normal(size=(len(cluster), self.rows // self.cluster_size))
        return (own + np.take_along_axis(shared, cluster, axis=1)) / np.sqrt(2)

    def draw(self, rng, trials):
        cluster = self._clusters(rng, trials)
        truth = self._noise(rng, cluster) < ndtri(self.prevalence)
        first = self._noise(rng, cluster)
        second = self.agreement * first + np.sqrt(1 - self.agreement**2) * self._noise(rng, cluster)
        columns = {"y_true": truth, "cluster": cluster}
        for name, noise, auc in (("y", first, self.auc), ("other", second, self.other_auc)):
            shift = ndtri(auc or self.auc) * np.hypot(1, self.spread)
            noise = -log_ndtr(-noise) - 1 if self.skewed else noise
            margin = np.where(truth, shift + self.spread * noise, noise) - shift / (1 + self.spread)
            margin = np.round(margin / self.step) * self.step if self.step else margin
            columns[f"{name}_pred"] = margin > 0
            columns[f"{name}_score"] = expit(shift / self.spread * margin + logit(self.prevalence))
        if self.random_weights:
            columns["y_weight"] = rng.lognormal(0, 0.75, truth.shape)
        elif self.negatives_weigh != 1:
            columns["y_weight"] = np.where(truth, 1.0, self.negatives_weigh)
        return _log(**columns)


@dataclass(frozen=True)
class Multiclass:
    """Classes with these shares, and a normal score for each, whose own is ahead by `lead`."""

    rows: int
    shares: tuple[float, ...] = (0.4, 0.3, 0.2, 0.1)
    lead: float = 1.5
    random_weights: bool = False

    @property
    def arguments(self):
        return {}

    def draw(self, rng, trials):
        width = len(self.shares)
        truth = rng.choice(width, (trials, self.rows), p=self.shares)
        logits = rng.standard_normal((truth.size, width), np.float32)
        logits[np.arange(truth.size), truth.ravel()] += self.lead
        weights = {"y_weight": rng.lognormal(0, 0.75, truth.shape)} if self.random_weights else {}
        return _log(y_true=truth, **weights).with_columns(y_score=softmax(1.5 * logits, -1))


@dataclass(frozen=True)
class ManyClasses:
    """Equally common classes, recalled 40% to 95% of the time, and else taken for a neighbour."""

    rows: int
    classes: int

    @property
    def arguments(self):
        return {}

    def draw(self, rng, trials):
        truth = rng.integers(self.classes, size=(trials, self.rows))
        is_right = rng.random(truth.shape) < np.linspace(0.4, 0.95, self.classes)[truth]
        neighbour = (truth + rng.geometric(0.3, truth.shape)) % self.classes
        return _log(y_true=truth, y_pred=np.where(is_right, truth, neighbour))


@dataclass(frozen=True)
class Multilabel:
    """Labels that correlate within a row, from common to rare."""

    rows: int
    labels: int

    @property
    def arguments(self):
        return {}

    def draw(self, rng, trials):
        log = label_coverage.generate(self.rows * trials, self.labels, rng.integers(2**32))
        return log.with_columns(trial=pl.int_range(pl.len()) // self.rows)


@dataclass(frozen=True)
class Grades:
    """What a language model's answers get: a pass, a mark out of 5, and a log-normal cost."""

    rows: int
    passing: float = 0.8
    cluster_size: int = 1

    @property
    def arguments(self):
        return {"cluster": "cluster"} if self.cluster_size > 1 else {}

    def draw(self, rng, trials):
        cluster = np.arange(self.rows) // self.cluster_size
        shared = rng.normal(size=(trials, self.rows))[:, cluster]
        quality = (shared + rng.normal(size=shared.shape)) / np.sqrt(2)
        mark = (4 + quality).round().clip(1, 5)
        passed = quality < ndtri(self.passing)
        return _log(passed=passed, mark=mark, cost=np.exp(0.75 * quality), cluster=cluster)


@dataclass(frozen=True)
class Resampled:
    """Rows drawn with replacement from a real log, which is thereby the population."""

    rows: int
    read: Callable[[], pl.DataFrame] = field(repr=False)

    @property
    def arguments(self):
        return {}

    def draw(self, rng, trials):
        log = self.read()
        trial = np.repeat(np.arange(trials), self.rows)
        return log[rng.integers(len(log), size=len(trial))].with_columns(trial=trial)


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

    def population(self, rng, fits=20_000):
        """The learner's mean result on endless new rows, when fitted on a training fold's rows."""
        size, step = self.rows - self.rows // self.folds, self.distance / np.sqrt(10)
        positives = rng.binomial(size, 0.5, (fits, 1))
        positive = step + rng.normal(size=(fits, 10)) / np.sqrt(positives)
        negative = rng.normal(size=(fits, 10)) / np.sqrt(size - positives)
        direction = positive - negative
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        cut, lead = (
            (direction * (positive + negative) / 2).sum(axis=1),
            step * direction.sum(axis=1),
        )
        tpr, fpr = ndtr(lead - cut), ndtr(-cut)
        values = {"accuracy": (tpr + 1 - fpr) / 2, "f1": 2 * tpr / (1 + tpr + fpr)}
        values["roc_auc"] = ndtr(lead / np.sqrt(2))
        return {name: float(own.mean()) for name, own in values.items()}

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
