"""Model evaluation as a Polars namespace. Importing it registers `.eval`."""

from polars_eval import _namespace, charts
from polars_eval._errors import EvalError, EvalWarning
from polars_eval._fitting.bootstrap_632 import bootstrap_632
from polars_eval._fitting.cross_predict import cross_predict
from polars_eval._fitting.learning_curve import learning_curve
from polars_eval._fitting.select_model import select_model
from polars_eval._fitting.selection import Selection
from polars_eval._inputs.scores import softmax
from polars_eval._metrics.calibration import (
    binned_ece,
    calibration_intercept,
    calibration_slope,
    ici,
    oe_ratio,
    scaled_brier,
)
from polars_eval._metrics.confusion import (
    accuracy,
    balanced_accuracy,
    dor,
    error_rate,
    f1,
    false_omission_rate,
    fbeta,
    fdr,
    fn,
    fnr,
    fp,
    fpr,
    hamming_loss,
    jaccard,
    kappa,
    lr_minus,
    lr_plus,
    mcc,
    mean_precision_recall,
    npv,
    ovr_accuracy,
    precision,
    prevalence,
    recall,
    specificity,
    tn,
    tp,
    youden_j,
)
from polars_eval._metrics.kinds.confusion import ConfusionMetric
from polars_eval._metrics.kinds.row_mean import RowMetric
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.mistakes import cost, kappa_linear, kappa_quadratic, total_cost
from polars_eval._metrics.probability import brier, ece, log_loss, top_k_accuracy
from polars_eval._metrics.ranking import (
    auc_tie_bound,
    average_precision,
    break_even,
    gini,
    ks,
    partial_auc,
    precision_at_k,
    recall_at_fpr,
    recall_at_precision,
    roc_auc,
    roc_auc_ovo,
)
from polars_eval._metrics.registry import list_metrics
from polars_eval._metrics.regression import (
    coverage,
    gamma_deviance,
    interval_score,
    mae,
    mape,
    mase,
    max_error,
    mean_error,
    median_absolute_error,
    mse,
    pinball,
    poisson_deviance,
    r2,
    rmse,
    rmsle,
    smape,
    tweedie_deviance,
    wape,
)
from polars_eval._metrics.scorer import scorer
from polars_eval._metrics.without_truth import mean, mean_score, selected, selection_rate
from polars_eval._report.page import report
from polars_eval._splits.assignments import bootstrap_samples, folds, split
from polars_eval._splits.backtest import backtest
from polars_eval._verbs.compare.check import check
from polars_eval._verbs.compare.compare import compare
from polars_eval._verbs.compare.compare_folds import compare_folds
from polars_eval._verbs.compare.cv_metrics import cv_metrics
from polars_eval._verbs.compare.intervals import intervals
from polars_eval._verbs.compare.leaderboard import leaderboard
from polars_eval._verbs.compare.rank_models import rank_models
from polars_eval._verbs.compare.table import table
from polars_eval._verbs.curves.best_threshold import best_threshold
from polars_eval._verbs.curves.calibration import calibration
from polars_eval._verbs.curves.decision_curve import decision_curve
from polars_eval._verbs.curves.ranking import det, lift, pr, roc
from polars_eval._verbs.curves.score_distribution import score_distribution
from polars_eval._verbs.curves.thresholds import thresholds
from polars_eval._verbs.diagnose.drift import drift
from polars_eval._verbs.diagnose.explain_change import explain_change
from polars_eval._verbs.diagnose.gaps import gaps
from polars_eval._verbs.diagnose.monitor import monitor
from polars_eval._verbs.diagnose.residuals import residuals
from polars_eval._verbs.diagnose.weak_segments import weak_segments
from polars_eval._verbs.measure.compact import compact
from polars_eval._verbs.measure.confusion import confusion
from polars_eval._verbs.measure.group_metrics import group_metrics
from polars_eval._verbs.measure.over_time import over_time
from polars_eval._verbs.measure.queries.query_metrics import query_metrics
from polars_eval._version import __version__ as __version__
from polars_eval.charts import plot

__all__ = [
    "ConfusionMetric",
    "EvalError",
    "EvalWarning",
    "Metric",
    "RowMetric",
    "Selection",
    "accuracy",
    "auc_tie_bound",
    "average_precision",
    "backtest",
    "balanced_accuracy",
    "best_threshold",
    "binned_ece",
    "bootstrap_632",
    "bootstrap_samples",
    "break_even",
    "brier",
    "calibration",
    "calibration_intercept",
    "calibration_slope",
    "charts",
    "check",
    "compact",
    "compare",
    "compare_folds",
    "confusion",
    "cost",
    "coverage",
    "cross_predict",
    "cv_metrics",
    "decision_curve",
    "det",
    "dor",
    "drift",
    "ece",
    "error_rate",
    "explain_change",
    "f1",
    "false_omission_rate",
    "fbeta",
    "fdr",
    "fn",
    "fnr",
    "folds",
    "fp",
    "fpr",
    "gamma_deviance",
    "gaps",
    "gini",
    "group_metrics",
    "hamming_loss",
    "ici",
    "interval_score",
    "intervals",
    "jaccard",
    "kappa",
    "kappa_linear",
    "kappa_quadratic",
    "ks",
    "leaderboard",
    "learning_curve",
    "lift",
    "list_metrics",
    "log_loss",
    "lr_minus",
    "lr_plus",
    "mae",
    "mape",
    "mase",
    "max_error",
    "mcc",
    "mean",
    "mean_error",
    "mean_precision_recall",
    "mean_score",
    "median_absolute_error",
    "monitor",
    "mse",
    "npv",
    "oe_ratio",
    "over_time",
    "ovr_accuracy",
    "partial_auc",
    "pinball",
    "plot",
    "poisson_deviance",
    "pr",
    "precision",
    "precision_at_k",
    "prevalence",
    "query_metrics",
    "r2",
    "rank_models",
    "recall",
    "recall_at_fpr",
    "recall_at_precision",
    "report",
    "residuals",
    "rmse",
    "rmsle",
    "roc",
    "roc_auc",
    "roc_auc_ovo",
    "scaled_brier",
    "score_distribution",
    "scorer",
    "select_model",
    "selected",
    "selection_rate",
    "smape",
    "softmax",
    "specificity",
    "split",
    "table",
    "thresholds",
    "tn",
    "top_k_accuracy",
    "total_cost",
    "tp",
    "tweedie_deviance",
    "wape",
    "weak_segments",
    "youden_j",
]

_namespace.register()
