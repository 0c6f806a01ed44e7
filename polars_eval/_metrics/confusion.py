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


_NONE_FLAGGED = "nothing is predicted positive"
_ALL_FLAGGED = "nothing is predicted negative"
_WITHOUT = {
    ("fn", "tp"): "no positives",
    ("fp", "tn"): "no negatives",
    ("fp", "tp"): _NONE_FLAGGED,
    ("fn", "tn"): _ALL_FLAGGED,
}
_RIGHT = ("tp", "tn")
_ONLY_TN = "all rows are true negatives"
_AMOUNT, _SIGNED = (0, inf), (-1, 1)


def _count(name: str, title: str, doc: str) -> ConfusionMetric:
    about: dict[str, Any] = {"title": title, "doc": doc, "definition": name.upper()}
    is_right = name in _RIGHT
    return ConfusionMetric(
        name, attrgetter(name), higher_is_better=is_right, range=_AMOUNT, **about
    )


def _rate(name: str, cell: str, other: str, **about: Any) -> ConfusionMetric:
    """One cell's share of a row or a column of the matrix."""
    return _proportion(
        name,
        attrgetter(cell),
        lambda c: getattr(c, cell) + getattr(c, other),
        higher_is_better=cell in _RIGHT,
        definition=f"{cell} / ({cell} + {other})".upper(),
        undefined=_WITHOUT[min(cell, other), max(cell, other)],
        **about,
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
precision = _rate(
    "precision",
    "tp",
    "fp",
    aliases=("ppv",),
    undefined_as=0,
    doc="Share of predicted positives that are positive.",
)
recall = _rate(
    "recall",
    "tp",
    "fn",
    aliases=("tpr", "sensitivity", "class_accuracy"),
    undefined_as=0,
    doc="Share of positives that are found.",
)
specificity = _rate(
    "specificity", "tn", "fp", aliases=("tnr",), doc="Share of negatives that are cleared."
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
npv = _rate("npv", "tn", "fn", title="NPV", doc="Share of predicted negatives that are negative.")
fpr = _rate(
    "fpr",
    "fp",
    "tn",
    aliases=("fall_out",),
    title="False positive rate",
    doc="Share of negatives that are flagged.",
)
fnr = _rate(
    "fnr",
    "fn",
    "tp",
    aliases=("miss_rate",),
    undefined_as=1,
    title="False negative rate",
    doc="Share of positives that are missed.",
)
fdr = _rate(
    "fdr",
    "fp",
    "tp",
    undefined_as=1,
    title="False discovery rate",
    doc="Share of predicted positives that are negative.",
)
false_omission_rate = _rate(
    "false_omission_rate", "fn", "tn", doc="Share of predicted negatives that are positive."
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
