"""The confusion family: formulas over TP, FP, FN and TN."""

from collections.abc import Callable
from math import inf
from numbers import Real
from operator import attrgetter
from typing import Any

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._metrics.kinds.confusion import ConfusionMetric
from polars_eval._plans import ratio
from polars_eval._statistics.basics import SHARE
from polars_eval._tables.counts import Counts

_Formula = Callable[[Counts], pl.Expr]


def _proportion(name: str, successes: _Formula, trials: _Formula, **about: Any) -> ConfusionMetric:
    return ConfusionMetric(
        name, lambda c: ratio(successes(c), trials(c)), trials=trials, range=SHARE, **about
    )


def _positives(c: Counts) -> pl.Expr:
    return c.tp + c.fn


def _negatives(c: Counts) -> pl.Expr:
    return c.fp + c.tn


def _flagged(c: Counts) -> pl.Expr:
    return c.tp + c.fp


def _cleared(c: Counts) -> pl.Expr:
    return c.fn + c.tn


def _total(c: Counts) -> pl.Expr:
    return c.total


def _of_products(formula: _Formula) -> _Formula:
    """For a formula that multiplies counts, and does not depend on their scale."""
    return lambda c: formula(c.rescaled)


def _agreement(c: Counts) -> pl.Expr:
    return c.tp * c.tn - c.fp * c.fn


def _correlation(covariance: pl.Expr, x_variance: pl.Expr, y_variance: pl.Expr) -> pl.Expr:
    # The product of the variances would overflow with weights as large as likelihood ratios get.
    return ratio(covariance, x_variance) * ratio(x_variance, y_variance).sqrt()


_NO_POSITIVES = "no positives"
_NO_NEGATIVES = "no negatives"
_NONE_FLAGGED = "nothing is predicted positive"
_ALL_FLAGGED = "nothing is predicted negative"
_ONLY_TN = "all rows are true negatives"
_AMOUNT, _SIGNED = (0, inf), (-1, 1)


def _count(name: str, title: str, doc: str) -> ConfusionMetric:
    about: dict[str, Any] = {"title": title, "doc": doc, "definition": name.upper()}
    is_right = name in ("tp", "tn")
    return ConfusionMetric(
        name, attrgetter(name), higher_is_better=is_right, range=_AMOUNT, **about
    )


tp = _count("tp", "True positives", "Positives predicted positive.")
fp = _count("fp", "False positives", "Negatives predicted positive.")
fn = _count("fn", "False negatives", "Positives predicted negative.")
tn = _count("tn", "True negatives", "Negatives predicted negative.")
prevalence = _proportion(
    "prevalence",
    _positives,
    _total,
    higher_is_better=None,
    is_row_mean=True,
    doc="Share of rows that are positive.",
    definition="(TP + FN) / n",
)
accuracy = _proportion(
    "accuracy",
    lambda c: c.tp + c.tn,
    _total,
    all_classes=lambda c: ratio(c.tp.sum(), _positives(c).sum()),
    of_label_set=lambda row: row.fp + row.fn == 0,
    is_row_mean=True,
    doc="Share of rows predicted right.",
    definition="right / n",
)
error_rate = _proportion(
    "error_rate",
    lambda c: c.fp + c.fn,
    _total,
    all_classes=lambda c: ratio(c.fn.sum(), _positives(c).sum()),
    of_label_set=lambda row: row.fp + row.fn > 0,
    higher_is_better=False,
    is_row_mean=True,
    doc="Share of rows predicted wrong.",
    definition="wrong / n",
)
hamming_loss = _proportion(
    "hamming_loss",
    lambda c: c.fp + c.fn,
    _total,
    all_classes=error_rate.all_classes,
    of_label_set=lambda row: ratio(row.fp + row.fn, row.total),
    higher_is_better=False,
    is_row_mean=True,
    doc="Share of pairs of a row and a label predicted wrong. With one class a row, error_rate.",
    definition="wrong pairs / (n × labels)",
)
precision = _proportion(
    "precision",
    lambda c: c.tp,
    _flagged,
    aliases=("ppv",),
    undefined_as=0,
    doc="Share of predicted positives that are positive.",
    definition="TP / (TP + FP)",
    undefined=_NONE_FLAGGED,
)
recall = _proportion(
    "recall",
    lambda c: c.tp,
    _positives,
    aliases=("tpr", "sensitivity", "class_accuracy"),
    undefined_as=0,
    doc="Share of positives that are found.",
    definition="TP / (TP + FN)",
    undefined=_NO_POSITIVES,
)
specificity = _proportion(
    "specificity",
    lambda c: c.tn,
    _negatives,
    aliases=("tnr",),
    doc="Share of negatives that are cleared.",
    definition="TN / (TN + FP)",
    undefined=_NO_NEGATIVES,
)
balanced_accuracy = ConfusionMetric(
    "balanced_accuracy",
    lambda c: pl.mean_horizontal(recall.formula(c), specificity.formula(c)),
    all_classes=lambda c: recall.formula(c).mean(),
    is_class_mean=True,
    range=SHARE,
    doc="Accuracy if the classes were equally common.",
    definition="mean recall of the classes in the truth",
)
npv = _proportion(
    "npv",
    lambda c: c.tn,
    _cleared,
    title="NPV",
    doc="Share of predicted negatives that are negative.",
    definition="TN / (TN + FN)",
    undefined=_ALL_FLAGGED,
)
fpr = _proportion(
    "fpr",
    lambda c: c.fp,
    _negatives,
    aliases=("fall_out",),
    higher_is_better=False,
    title="False positive rate",
    doc="Share of negatives that are flagged.",
    definition="FP / (FP + TN)",
    undefined=_NO_NEGATIVES,
)
fnr = _proportion(
    "fnr",
    lambda c: c.fn,
    _positives,
    aliases=("miss_rate",),
    higher_is_better=False,
    undefined_as=1,
    title="False negative rate",
    doc="Share of positives that are missed.",
    definition="FN / (FN + TP)",
    undefined=_NO_POSITIVES,
)
fdr = _proportion(
    "fdr",
    lambda c: c.fp,
    _flagged,
    higher_is_better=False,
    undefined_as=1,
    title="False discovery rate",
    doc="Share of predicted positives that are negative.",
    definition="FP / (FP + TP)",
    undefined=_NONE_FLAGGED,
)
false_omission_rate = _proportion(
    "false_omission_rate",
    lambda c: c.fn,
    _cleared,
    higher_is_better=False,
    doc="Share of predicted negatives that are positive.",
    definition="FN / (FN + TN)",
    undefined=_ALL_FLAGGED,
)
lr_plus = ConfusionMetric(
    "lr_plus",
    lambda c: recall.formula(c) / fpr.formula(c),
    title="LR+",
    range=_AMOUNT,
    doc="How much a positive prediction multiplies the odds.",
    definition="recall / fpr",
    undefined=f"one class, or {_NONE_FLAGGED}",
)
lr_minus = ConfusionMetric(
    "lr_minus",
    lambda c: fnr.formula(c) / specificity.formula(c),
    higher_is_better=False,
    title="LR−",
    range=_AMOUNT,
    doc="How much a negative prediction multiplies the odds.",
    definition="fnr / specificity",
    undefined=f"one class, or {_ALL_FLAGGED}",
)
dor = ConfusionMetric(
    "dor",
    _of_products(lambda c: c.tp * c.tn / (c.fp * c.fn)),
    title="DOR",
    range=_AMOUNT,
    is_symmetric=True,
    doc="Diagnostic odds ratio.",
    definition="(TP × TN) / (FP × FN)",
    undefined="both products are 0",
)
f1 = ConfusionMetric(
    "f1",
    lambda c: ratio(2 * c.tp, 2 * c.tp + c.fp + c.fn),
    undefined_as=0,
    range=SHARE,
    doc="Harmonic mean of precision and recall.",
    definition="2 TP / (2 TP + FP + FN)",
    undefined=_ONLY_TN,
)
mean_precision_recall = ConfusionMetric(
    "mean_precision_recall",
    lambda c: (precision.formula(c) + recall.formula(c)) / 2,
    aliases=("bep",),
    undefined_as=0,
    range=SHARE,
    doc="Arithmetic mean of precision and recall at the threshold.",
    definition="(precision + recall) / 2",
    undefined="either is",
)
jaccard = _proportion(
    "jaccard",
    lambda c: c.tp,
    lambda c: c.tp + c.fp + c.fn,
    undefined_as=0,
    doc="Overlap of the actual and the predicted positives.",
    definition="TP / (TP + FP + FN)",
    undefined=_ONLY_TN,
)
youden_j = ConfusionMetric(
    "youden_j",
    lambda c: recall.formula(c) - fpr.formula(c),
    title="Youden's J",
    range=_SIGNED,
    is_symmetric=True,
    doc="Height above the chance diagonal of the ROC plot.",
    definition="recall − fpr",
    undefined="one class",
)
mcc = ConfusionMetric(
    "mcc",
    _of_products(
        lambda c: _correlation(
            _agreement(c), _flagged(c) * _cleared(c), _positives(c) * _negatives(c)
        )
    ),
    all_classes=_of_products(
        lambda c: _correlation(
            _agreement(c).sum(),
            (_flagged(c) * _cleared(c)).sum(),
            (_positives(c) * _negatives(c)).sum(),
        )
    ),
    title="MCC",
    range=_SIGNED,
    doc="Matthews correlation between truth and prediction.",
    definition="(TP × TN − FP × FN) / √((TP + FP)(TP + FN)(TN + FP)(TN + FN))",
    undefined="truth or prediction has one class",
)
kappa = ConfusionMetric(
    "kappa",
    _of_products(
        lambda c: ratio(
            2 * _agreement(c), _positives(c) * _cleared(c) + _negatives(c) * _flagged(c)
        )
    ),
    all_classes=_of_products(
        lambda c: ratio(_agreement(c).sum(), (_positives(c) * _cleared(c)).sum())
    ),
    range=_SIGNED,
    doc="Cohen's agreement beyond chance.",
    definition="(accuracy − chance) / (1 − chance)",
    undefined="truth and prediction are one and the same class",
)
ovr_accuracy = _proportion(
    "ovr_accuracy",
    lambda c: c.tp + c.tn,
    _total,
    is_row_mean=True,
    title="OVR accuracy",
    is_symmetric=True,
    doc="Accuracy of one class against the rest, under the average.",
    definition="(TP + TN) / n",
)


def fbeta(beta: float) -> ConfusionMetric:
    """The F score that values recall `beta` times as much as precision, named like `fbeta_2`."""
    if not isinstance(beta, Real) or not 0 < as_number(beta) <= 1e50:
        raise EvalError(
            f"fbeta takes a number above 0 and up to 1e50, as in fbeta(2), not {beta!r}."
        )
    squared = float(beta) ** 2
    return ConfusionMetric(
        f"fbeta_{beta:g}",
        lambda c: ratio((1 + squared) * c.tp, (1 + squared) * c.tp + squared * c.fn + c.fp),
        undefined_as=0,
        range=SHARE,
        doc="Weighted harmonic mean of precision and recall.",
        definition="(1 + β²) TP / ((1 + β²) TP + β² FN + FP)",
        undefined=_ONLY_TN,
    )
