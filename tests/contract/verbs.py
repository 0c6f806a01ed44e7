"""Every verb that evaluates a log, found by its signature, with a log that suits it."""

import inspect
from functools import partial

import numpy as np
import polars as pl
import pytest

import polars_eval as pe

ROWS = 240


def _log():
    rng, row = np.random.default_rng(0), np.arange(ROWS)
    truth = rng.integers(2, size=ROWS)
    noisy = (truth + rng.normal(size=ROWS) for _ in range(2))
    good, other = (1 / (1 + np.exp(0.5 - logit)) for logit in noisy)
    return pl.DataFrame(
        {
            "y_true": truth,
            "y_score": good,
            "other": other,
            "guess": (other > 0.4).astype(int),
            "flipped": np.where(row % 5 == 0, 1 - truth, truth),
            "site": np.array(["north", "south"])[row // 3 % 2],
            "fold": row % 3,
            "day": pl.Series(row // 8).cast(pl.Date),
            "w": rng.exponential(size=ROWS) + 0.1,
            "c": rng.integers(1, 4, size=ROWS),
            "pair": row // 2 * 7,
            "replicate": row % 2,
            "hard": (good > 0.5) != truth,
            "bag": 1 - row % 2 * (row % 3 == 0),
        }
    )


LOG = _log()

# What a verb needs besides the defaults. One that needs nothing is covered without a line here.
REQUIRED = {
    "over_time": {"time": "day", "every": "10d"},
    "compare": {"score": ["y_score", "other"], "metric": "f1", "paired": False, "n_resamples": 99},
    "leaderboard": {"score": ["y_score", "other"], "metric": "f1", "n_resamples": 99},
    "query_metrics": {"query": pl.col("pair").alias("query") // 2, "metrics": ["ndcg", "p_at_1"]},
    "residuals": {"pred": "other", "bins": 3},
    "best_threshold": {"at_least": {"precision": 0.68}},
    "intervals": {"n_resamples": 99},
    "weak_segments": {"features": ["hard", "fold"]},
    "check": {"at_least": {"f1": 0.5}, "at_most": {"fpr": 0.5}, "n_resamples": 99},
    "gaps": {"across": "fold", "n_resamples": 99},
    "monitor": {
        "time": "day",
        "every": "3d",
        "reference": pl.col("day").cast(pl.Int32) < 22,
        "n_resamples": 99,
    },
    "explain_change": {"features": ["hard", "fold"], "reference": pl.col("pair") < 400},
    "bootstrap_632": {"in_bag": "bag", "id": "pair"},
}
# Arguments that make a verb take another path through the engine.
VARIANTS = {
    "group_metrics": [
        {"metrics": ["f1", "log_loss", "roc_auc", "ece"], "average": ["macro", "none"]}
    ],
    "cv_metrics": [{"metrics": ["accuracy", "brier"]}],
    "over_time": [{"period": "15d", "metrics": ["f1", "brier"]}],
    "intervals": [{"metrics": ["f1", "brier"]}],
    "compare": [{"metric": "roc_auc"}],
    "monitor": [{"metrics": ["f1", "psi", "brier"]}],
    "best_threshold": [{"level": 0.6}],
    "confusion": [{"top": 1}],
    "roc": [{"across": "fold"}, {"level": 0.9}],
    "calibration": [
        {"strategy": "quantile"},
        {"strategy": "quantile", "cluster": "day"},
        {"strategy": "smooth", "cluster": "day"},
    ],
    "decision_curve": [{"cluster": "day", "at": [0.2, 0.5]}],
    "thresholds": [{"at": [0.3, 0.6], "cost_fn": "w"}],
}


def parameters(call):
    return inspect.signature(call.func).parameters


def _evaluates_a_log(name):
    signature = inspect.signature(getattr(pe, name))
    return signature.return_annotation is pl.LazyFrame and "truth" in signature.parameters


NAMES = [n for n in dir(pl.DataFrame().eval) if not n.startswith("_") and _evaluates_a_log(n)]
CALLS = {
    f"{name}{variant or ''}": partial(getattr(pe, name), **REQUIRED.get(name, {}) | variant)
    for name in NAMES
    for variant in ({}, *VARIANTS.get(name, ()))
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
