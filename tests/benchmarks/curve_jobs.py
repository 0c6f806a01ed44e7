"""The timed jobs of calibration and the decision curve."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import logit

import polars_eval as pe
from tests.benchmarks.speed import Job


def _scan(sample):
    return lambda: sample.log.select(pl.all().max())


def _value(sample, metric):
    return lambda: pe.group_metrics(sample.log, metrics=metric)[metric.name]


def calibration_slope(s):
    def with_scikit_learn(sk):
        model = sk.linear_model.LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6)
        return model.fit(logit(s.p)[:, None], s.y).coef_

    ours, peers = _value(s, pe.calibration_slope), {"scikit-learn": with_scikit_learn}
    return Job("calibration slope", ours, peers, _scan(s), tolerance=1e-4)


def calibration_bins(s):
    def ours():
        return pe.calibration(s.log)["observed"]

    peers = {"scikit-learn": lambda sk: sk.calibration.calibration_curve(s.y, s.p, n_bins=10)[0]}
    return Job("calibration, 10 bins", ours, peers, _scan(s))


def smooth_calibration(s):
    def ours():
        return pe.calibration(s.log, strategy="smooth")["observed"]

    rivals = {"10 bins": partial(pe.calibration, s.log)}
    return Job("smooth calibration", ours, {}, _scan(s), own_rivals=rivals)


def roc_band(s):
    def ours():
        return pe.roc(s.log, level=0.95)["lower"]

    rivals = {"the curve": partial(pe.roc, s.log)}
    return Job("the ROC band", ours, {}, partial(np.sort, s.p), own_rivals=rivals)


def decision_curve(s):
    def ours():
        return pe.decision_curve(s.log)["net_benefit"]

    at = np.arange(1, 100) / 100
    rivals = {"its counts": partial(pe.thresholds, s.log, at=at)}
    return Job("`decision_curve`", ours, {}, _scan(s), own_rivals=rivals)


JOBS = (
    calibration_bins,
    calibration_slope,
    smooth_calibration,
    roc_band,
    decision_curve,
)
