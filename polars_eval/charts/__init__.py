"""Altair charts of results: a function for each verb, under the verb's name.

`plot` picks the one that fits a result. Each takes the `Options`, besides its own.
"""

from polars_eval.charts._calibration import calibration, residuals
from polars_eval.charts._change import drift, explain_change
from polars_eval.charts._confusion import confusion
from polars_eval.charts._curves import det, lift, pr, roc
from polars_eval.charts._differences import compare, gaps
from polars_eval.charts._estimates import (
    best_threshold,
    bootstrap_632,
    cv_metrics,
    group_metrics,
    intervals,
)
from polars_eval.charts._findings import check, weak_segments
from polars_eval.charts._monitor import monitor
from polars_eval.charts._options import Options
from polars_eval.charts._plot import plot
from polars_eval.charts._queries import query_metrics
from polars_eval.charts._ranks import leaderboard, rank_models
from polars_eval.charts._thresholds import decision_curve, score_distribution, thresholds
from polars_eval.charts._trends import learning_curve, over_time

__all__ = [
    "Options",
    "best_threshold",
    "bootstrap_632",
    "calibration",
    "check",
    "compare",
    "confusion",
    "cv_metrics",
    "decision_curve",
    "det",
    "drift",
    "explain_change",
    "gaps",
    "group_metrics",
    "intervals",
    "leaderboard",
    "learning_curve",
    "lift",
    "monitor",
    "over_time",
    "plot",
    "pr",
    "query_metrics",
    "rank_models",
    "residuals",
    "roc",
    "score_distribution",
    "thresholds",
    "weak_segments",
]
