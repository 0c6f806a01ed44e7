"""Values that R's yardstick, pROC and ROCR give on public prediction logs."""

import json

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests import reference
from tests.routes import both_routes, close_to

SAME_NAME = [
    "tp",
    "fp",
    "fn",
    "tn",
    "accuracy",
    "precision",
    "recall",
    "specificity",
    "npv",
    "f1",
    "youden_j",
    "mcc",
    "roc_auc",
    "average_precision",
    "gini",
    "log_loss",
    "brier",
]
# Quantities that we define otherwise, or not at all, as a user would declare them.
MEAN_OF_RATES = pe.ConfusionMetric(
    "mean_of_rates", lambda c: (c.tp / (c.tp + c.fn) + c.tn / (c.tn + c.fp)) / 2
)
FLAGGED = pe.ConfusionMetric("flagged", lambda c: (c.tp + c.fp) / c.total)


def predictive_value(arguments, of_positive):
    prior = arguments["prevalence"]

    def formula(c):
        positives, negatives = prior / (c.tp + c.fn), (1 - prior) / (c.fp + c.tn)
        right, wrong = (
            (c.tp * positives, c.fp * negatives)
            if of_positive
            else (c.tn * negatives, c.fn * positives)
        )
        return right / (right + wrong)

    return pe.ConfusionMetric("predictive_value", formula)


METRICS = {
    **{name: lambda a, name=name: getattr(pe, name) for name in SAME_NAME},
    "balanced_accuracy": lambda a: MEAN_OF_RATES if "average" in a else pe.balanced_accuracy,
    "kappa": lambda a: getattr(pe, f"kappa_{a['weights']}" if "weights" in a else "kappa"),
    "fbeta": lambda a: pe.fbeta(a["beta"]),
    "detection_prevalence": lambda a: FLAGGED,
    "ppv_at_prevalence": lambda a: predictive_value(a, True),
    "npv_at_prevalence": lambda a: predictive_value(a, False),
    "tpr_at_threshold": lambda a: pe.recall,
    "fpr_at_threshold": lambda a: pe.fpr,
    "roc_auc_ovr": lambda a: pe.roc_auc,
    "roc_auc_hand_till": lambda a: pe.roc_auc_ovo,
    "partial_auc_mcclish": lambda a: pe.partial_auc(a["max_fpr"]),
    "partial_auc_raw": lambda a: pe.partial_auc(a["max_fpr"]),
    "pr_break_even": lambda a: pe.break_even,
    "brier_multiclass_halved": lambda a: pe.brier,
}
FROM_RESULTS = ("confusion_count", "roc_point_count", "pr_auc_trapezoid", "pr_break_even_cutoff")
# What the tests of the other verbs answer for, as parts of the quantities' names.
OTHER_VERBS = [
    "delong",
    "mcnemar",
    "cochran",
    "_ci_",
    "youden_threshold",
    "youden_sensitivity",
    "youden_specificity",
    "max_accuracy",
    "max_f1",
    "min_cost",
    "cost_curve",
    "gain",
    "lift",
]
PREDICTION_LOGS = ("two_class_example", "hpc_cv", "pathology", "fawcett2006_fig3")


def load(entry):
    """The rows and the shared arguments that an entry asks for."""
    frame = reference.dataset(entry["dataset"])
    given = entry["args"]
    for column, wanted in given.get("filter", {}).items():
        frame = frame.filter(pl.col(column).is_in(np.atleast_1d(wanted).tolist()))
    names = ("truth", "pred", "score", "positive", "threshold", "average")
    arguments = {name: given[name] for name in names if name in given}
    if "scores" in given:
        arguments["score"] = {name: name for name in given["scores"]}
    if "class_order" in given:
        arguments["classes"] = given["class_order"]
    if entry["dataset"] == "hpc_cv" and "positive" in given:
        positive = arguments.pop("positive")
        arguments |= {n: pl.col(given[n]) == positive for n in ("truth", "pred") if n in given}
    elif entry["dataset"] == "hpc_cv":
        arguments.setdefault("average", "macro")
    return frame, arguments


def in_our_terms(entry):
    value = entry["value"]
    if entry["quantity"] == "partial_auc_raw":
        width = entry["args"]["max_fpr"]
        return (1 + (value - width**2 / 2) / (width - width**2 / 2)) / 2
    return 2 * value if entry["quantity"] == "brier_multiclass_halved" else value


def across_folds(entry):
    return "group_by" in entry["args"]


@both_routes
@pytest.mark.parametrize("entry", reference.expected(*METRICS, where=lambda e: not across_folds(e)))
def test_metric(route, entry):
    frame, arguments = load(entry)
    metric = METRICS[entry["quantity"]](entry["args"])
    assert route(frame, metric, **arguments) == close_to(in_our_terms(entry))


@pytest.mark.parametrize("entry", reference.expected(*METRICS, where=across_folds))
def test_summary_over_folds(entry):
    frame, arguments = load(entry)
    metric = METRICS[entry["quantity"]](entry["args"])
    result = frame.eval.cv_metrics(fold=entry["args"]["group_by"], metrics=metric, **arguments)
    column = {"mean": "mean", "sd": "std"}[entry["args"]["across_groups"]]
    assert result[column].item() == close_to(entry["value"])


def one_of_four_classes(entry):
    return entry["dataset"] == "hpc_cv" and "positive" in entry["args"]


@pytest.mark.parametrize("entry", reference.expected(*METRICS, where=one_of_four_classes))
def test_row_per_class(entry):
    result = reference.dataset(entry["dataset"]).eval.group_metrics(
        "obs", "pred", score={name: name for name in ("VF", "F", "M", "L")}, average="none"
    )
    row = result.filter(label=entry["args"]["positive"])
    assert row[entry["quantity"]].item() == close_to(entry["value"])


@pytest.mark.parametrize("entry", reference.expected(*FROM_RESULTS))
def test_matrix_or_curve(entry):
    frame, arguments = load(entry)
    given = entry["args"]
    if entry["quantity"] == "confusion_count":
        matrix = frame.eval.confusion(given["truth"], given["pred"])
        found = matrix.filter(truth=given["truth_class"], pred=given["pred_class"])["n"].item()
    elif entry["quantity"] == "roc_point_count":
        found = len(frame.eval.roc(**arguments))
    elif entry["quantity"] == "pr_auc_trapezoid":
        curve = frame.eval.pr(**arguments)
        found = np.trapezoid([1, *curve["precision"]], [0, *curve["recall"]])
    else:
        curve = frame.eval.pr(**arguments)
        found = curve.filter(pl.col("precision") == pl.col("recall"))["threshold"].item()
    assert found == close_to(entry["value"])


def test_no_quantity_is_left_out():
    reference.dataset(PREDICTION_LOGS[0])
    entries = json.loads((reference.FOLDER / "expected.json").read_text())
    quantities = {entry["quantity"] for entry in entries if entry["dataset"] in PREDICTION_LOGS}
    left = quantities - {*METRICS, *FROM_RESULTS}
    assert {name for name in left if not any(part in name for part in OTHER_VERBS)} == set()
