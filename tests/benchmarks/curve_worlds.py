"""Populations whose calibration and curves are known, and logs drawn from them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy import stats
from scipy.optimize import brentq, root
from scipy.special import expit, logit, ndtr, ndtri

_GRID = 100_000


def _same(values):
    return values


@dataclass(frozen=True)
class World:
    """A row has a standard normal `latent`, from which its score and its true logit follow.

    Attributes:
        logits: From the latent value to the true logit.
        scored: From the true logit to the score's.
        step: Scores are rounded to multiples of this.
        one_in: Each negative is kept with a chance of 1 in this, and weighs as much.
        varied: Whether each row also has a lognormal weight.
        sites: The share of the rows in each cluster. Each shifts the latent value and the risk.
    """

    rows: int
    logits: Callable
    scored: Callable = _same
    step: float | None = None
    one_in: int = 1
    varied: bool = False
    sites: tuple[float, ...] = ()

    def score(self, latent):
        score = expit(self.scored(self.logits(latent)))
        return score if self.step is None else (np.floor(score / self.step) + 0.5) * self.step

    def risk(self, latent):
        """Over all clusters."""
        effects, shares = np.polynomial.hermite_e.hermegauss(15 if self.sites else 1)
        return expit(self.logits(latent)[..., None] + 0.6 * effects) @ (shares / shares.sum())

    def draw(self, samples, rng):
        """So many logs, under the key `sample`."""
        shape = samples, self.rows
        log = {"sample": np.arange(samples).repeat(self.rows)}
        if self.sites:
            site = rng.choice(len(self.sites), self.rows, p=self.sites)
            shift, effect = rng.normal(size=(2, samples, len(self.sites)))[..., site]
            latent = 0.4 * shift + np.sqrt(1 - 0.4**2) * rng.normal(size=shape)
            risk = expit(self.logits(latent) + 0.6 * effect)
            log["site"] = np.tile(site, samples)
        else:
            kept = self.risk(_LATENT) + (1 - self.risk(_LATENT)) / self.one_in
            latent = _LATENT[
                np.searchsorted(kept.cumsum(), rng.random(shape) * kept.sum() * (1 - 1e-12))
            ]
            risk = self.risk(latent)
            risk /= risk + (1 - risk) / self.one_in
        truth = (rng.random(shape) < risk).ravel()
        weight = np.where(truth, 1.0, self.one_in)
        if self.varied or self.one_in > 1:
            log["y_weight"] = weight * rng.lognormal(0, 0.8 * self.varied, len(weight))
        return pl.DataFrame(log | {"y_true": truth, "y_score": self.score(latent).ravel()})

    @cached_property
    def population(self):
        scores, place = np.unique(self.score(_LATENT), return_inverse=True)
        share = np.bincount(place) / _GRID
        return Population(scores, share, np.bincount(place, self.risk(_LATENT)) / _GRID / share)


_LATENT = ndtri((np.arange(_GRID) + 0.5) / _GRID)


@dataclass(frozen=True)
class Population:
    """The distinct scores, rising, each with its share of the rows and its true risk."""

    score: np.ndarray
    share: np.ndarray
    risk: np.ndarray

    @property
    def prevalence(self):
        return self.share @ self.risk

    def metrics(self, max_fpr, min_precision, bins):
        x, gap, prevalence = logit(self.score), self.risk - self.score, self.prevalence
        design = np.stack([np.ones_like(x), x])
        line = root(lambda b: design @ (self.share * (self.risk - expit(b @ design))), [0, 0.5])
        brier = self.share @ (gap**2 + self.risk * (1 - self.risk))
        fpr, tpr = self.roc
        flagged = tpr * prevalence + fpr * (1 - prevalence)
        quantile = ((self.share.cumsum() - self.share) * bins).round(9).astype(int)
        return {
            "slope": line.x[1],
            "intercept": brentq(lambda a: self.share @ expit(a + x) - prevalence, -9, 9),
            "O:E": prevalence / (self.share @ self.score),
            "scaled Brier": 1 - brier / (prevalence * (1 - prevalence)),
            "ICI": self.share @ np.abs(gap),
            "ECE": np.abs(np.bincount(quantile, self.share * gap)).sum(),
            "recall at FPR": tpr[fpr <= max_fpr].max(),
            "recall at precision": tpr[tpr * prevalence >= min_precision * flagged].max(),
        }

    @cached_property
    def roc(self):
        sides = (
            np.r_[0, (self.share * side)[::-1].cumsum()] for side in (1 - self.risk, self.risk)
        )
        return [side / side[-1] for side in sides]

    def rate_between(self, lower, upper):
        ends = self.score.searchsorted([lower, upper])
        positives, rows = (np.r_[0, a.cumsum()][ends] for a in (self.share * self.risk, self.share))
        return np.diff(positives, axis=0)[0] / np.diff(rows, axis=0)[0]

    def net_benefit(self, thresholds, *, over_all):
        worth = self.risk - (1 - self.risk) * (thresholds / (1 - thresholds))[:, None]
        return (worth * ((self.score >= thresholds[:, None]) - 1.0 * over_all)) @ self.share


def _normal(mean, spread=1.3):
    return lambda latent: mean + spread * latent


def _extreme(logits):
    return 0.5 + 1.5 * logits


def _bent(logits):
    return logits + 0.5 * np.sin(logits)


def _skewed(latent):
    return stats.expon.isf(ndtr(-latent)) * 1.3 - 3.2


_UNEQUAL = np.arange(1, 11) / 55
WORLDS = {
    "1,000 rows, calibrated": World(1000, _normal(-1)),
    "150 rows, too extreme": World(150, _normal(-1), _extreme),
    "15 positives in 600": World(600, _normal(-4.4)),
    "1% of 5,000, too high": World(5000, _normal(-5.4), lambda logits: logits + 0.7),
    "10,000 rows, bent": World(10_000, _normal(-1), _bent),
    "1,000 rows, skewed": World(1000, _skewed, _extreme),
    "1,000 rows, 10 scores": World(1000, _normal(-1), step=0.1),
    "1,000 rows, lognormal weights": World(1000, _normal(-1), _extreme, varied=True),
    "1,000 rows, negatives × 10": World(1000, _normal(-3.5), one_in=10),
    "1,000 rows, negatives × 100": World(1000, _normal(-5.8), one_in=100),
    "40 clusters of 25": World(1000, _normal(-1), sites=(1 / 40,) * 40),
    "10 unequal clusters, 1,000 rows": World(1000, _normal(-1), _extreme, sites=tuple(_UNEQUAL)),
}
