"""Random logs give scikit-learn's values, group by group."""

from functools import partial
from math import isnan, nan

import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn import metrics as sk

import polars_eval as pe
from tests.logs import random_log
from tests.routes import close_to

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.parametrize(("seed", "weight"), [(0, None), (2, "w")]),
]

WHOLE_MATRIX = {
    pe.accuracy: sk.accuracy_score,
    pe.error_rate: sk.zero_one_loss,
    pe.balanced_accuracy: sk.balanced_accuracy_score,
    pe.kappa: sk.cohen_kappa_score,
}
BY_CLASS = {
    pe.precision: sk.precision_score,
    pe.recall: sk.recall_score,
    pe.f1: sk.f1_score,
    pe.fbeta(0.5): partial(sk.fbeta_score, beta=0.5),
}


def groups_of(result, log, weight):
    """Each row of a result, with its group's truth, prediction, score and weight argument."""
    assert result["g"].unique(maintain_order=True).to_list() == [0, 1, 2, None]
    for row in result.iter_rows(named=True):
        part = log.filter(log["g"].eq_missing(row["g"]))
        sample = {"sample_weight": None if weight is None else part[weight].to_numpy()}
        yield row, *(part[name].to_numpy() for name in "yps"), sample


def assert_agree(row, values):
    expected = {m.name: None if isnan(value) else value for m, value in values.items()}
    assert {name: row[name] for name in expected} == close_to(expected)


def mcc(y, p, sample):
    return sk.matthews_corrcoef(y, p, **sample) if min(len({*y}), len({*p})) > 1 else nan


def test_binary_labels(seed, weight):
    log = random_log(seed)
    chosen = ["confusion", *(m for m in BY_CLASS if m.name.startswith("fbeta"))]
    result = log.eval.group_metrics("y", "p", by="g", weight=weight, metrics=chosen)
    for row, y, p, _, sample in groups_of(result, log, weight):
        tn, fp, fn, tp = sk.confusion_matrix(y, p, labels=[0, 1], **sample).ravel().astype(float)
        flipped = partial(sk.precision_recall_fscore_support, zero_division=nan, **sample)
        npv, specificity, *_ = flipped(y, p, pos_label=0, average="binary")
        values = {m: f(y, p, zero_division=nan, **sample) for m, f in BY_CLASS.items()}
        precision, recall = values[pe.precision], values[pe.recall]
        with np.errstate(all="ignore"):
            values |= {
                **{pe.tp: tp, pe.fp: fp, pe.fn: fn, pe.tn: tn},
                **{pe.npv: npv, pe.false_omission_rate: 1 - npv, pe.fdr: 1 - precision},
                **{pe.specificity: specificity, pe.fpr: 1 - specificity, pe.fnr: 1 - recall},
                pe.prevalence: np.average(y, weights=sample["sample_weight"]),
                pe.lr_plus: np.divide(recall, 1 - specificity),
                pe.lr_minus: np.divide(1 - recall, specificity),
                pe.dor: (tp / fn) / (fp / tn),
                pe.youden_j: recall + specificity - 1,
                pe.mean_precision_recall: (precision + recall) / 2,
                pe.jaccard: sk.jaccard_score(y, p, **sample) if tp + fp + fn else nan,
                pe.ovr_accuracy: sk.accuracy_score(y, p, **sample),
                pe.mcc: mcc(y, p, sample),
            }
        values |= {m: f(y, p, **sample) for m, f in WHOLE_MATRIX.items()}
        assert {m.name for m in values} == set(result.columns[5:])
        assert_agree(row, values)
        assert (row["n"], row["support"]) == close_to((len(y), tp + fn))


def test_multiclass_labels(seed, weight):
    log = random_log(seed, classes=4)
    averaged = BY_CLASS | {pe.jaccard: sk.jaccard_score}
    whole = WHOLE_MATRIX | {
        pe.kappa_linear: partial(sk.cohen_kappa_score, labels=range(4), weights="linear"),
        pe.kappa_quadratic: partial(sk.cohen_kappa_score, labels=range(4), weights="quadratic"),
    }
    chosen, averages = [*averaged, *whole, pe.mcc], ["micro", "macro", "weighted"]
    result = log.eval.group_metrics(
        "y", "p", by="g", weight=weight, metrics=chosen, average=averages
    )
    for row, y, p, _, sample in groups_of(result, log, weight):
        options = {"average": row["average"], "zero_division": 0, **sample}
        assert_agree(row, {m: f(y, p, **options) for m, f in averaged.items()})
        assert_agree(row, {m: f(y, p, **sample) for m, f in whole.items()})
        assert_agree(row, {pe.mcc: mcc(y, p, sample)})


def test_each_class(seed, weight):
    log = random_log(seed, classes=3)
    chosen = [*BY_CLASS, pe.accuracy, pe.roc_auc, pe.brier]
    result = log.eval.group_metrics(
        "y", "p", score="s", by="g", weight=weight, metrics=chosen, average="none"
    )
    assert result["label"].to_list() == [0, 1, 2] * 4
    for row, y, p, s, sample in groups_of(result, log, weight):
        y, p, s = y == row["label"], p == row["label"], s[:, row["label"]]
        values = {m: f(y, p, zero_division=nan, **sample) for m, f in BY_CLASS.items()}
        values[pe.accuracy] = sk.accuracy_score(y, p, **sample)
        values[pe.roc_auc] = sk.roc_auc_score(y, s, **sample)
        values[pe.brier] = sk.brier_score_loss(y, s, pos_label=True, **sample)
        assert_agree(row, values)


def test_single_score(seed, weight):
    log, low_fpr = random_log(seed), pe.partial_auc(0.3)
    chosen = ["ranking", "probability", low_fpr, "accuracy"]
    result = log.eval.group_metrics("y", score="s", by="g", weight=weight, metrics=chosen)
    for row, y, _, s, sample in groups_of(result, log, weight):
        auc = sk.roc_auc_score(y, s, **sample)
        values = {
            pe.roc_auc: auc,
            pe.gini: 2 * auc - 1,
            low_fpr: sk.roc_auc_score(y, s, max_fpr=0.3, **sample),
            pe.average_precision: sk.average_precision_score(y, s, **sample) if y.any() else nan,
            pe.log_loss: sk.log_loss(y, s, labels=[0, 1], **sample),
            pe.brier: sk.brier_score_loss(y, s, pos_label=1, **sample),
            pe.accuracy: sk.accuracy_score(y, s >= 0.5, **sample),
        }
        if weight is None and y.any():
            values[pe.ks] = ks_2samp(s[y == 1], s[y == 0]).statistic
        assert_agree(row, values)


@pytest.mark.parametrize("classes", [2, 4])
def test_averaged_scores(seed, weight, classes):
    log = random_log(seed, classes=classes)
    chosen = [pe.roc_auc, pe.average_precision, pe.log_loss, pe.brier, pe.roc_auc_ovo, pe.accuracy]
    averages = ["micro", "macro", "weighted"]
    result = log.eval.group_metrics(
        "y", score="s", by="g", weight=weight, metrics=chosen, average=averages
    )
    for row, y, _, s, sample in groups_of(result, log, weight):
        highest = s >= 0.5 if classes == 2 else s.argmax(axis=1)
        s = np.column_stack([1 - s, s]) if classes == 2 else s
        present = np.unique(y)
        scored = np.arange(classes) if row["average"] == "micro" else present
        columns = (y[:, None] == scored).astype(int), s[:, scored]
        options = {"average": row["average"], **sample}
        pairs = [(a, (y == a) | (y == b)) for a in present for b in present if a != b]
        w = np.ones(len(y)) if weight is None else sample["sample_weight"]
        ovo = [sk.roc_auc_score(y[r] == a, s[r, a], sample_weight=w[r]) for a, r in pairs]
        of_pairs = [w[r].sum() for _, r in pairs] if row["average"] == "weighted" else None
        values = {
            pe.roc_auc: sk.roc_auc_score(*columns, **options),
            pe.average_precision: sk.average_precision_score(*columns, **options),
            pe.log_loss: sk.log_loss(y, s, labels=range(classes), **sample),
            pe.brier: sk.brier_score_loss(y, s, labels=range(classes), **sample),
            pe.roc_auc_ovo: np.average(ovo, weights=of_pairs) if ovo else nan,
            pe.accuracy: sk.accuracy_score(y, highest, **sample),
        }
        assert_agree(row, values)


def test_top_k(seed, weight):
    log, metric = random_log(seed, classes=4), pe.top_k_accuracy(2)
    logits = np.random.default_rng(seed).normal(size=(len(log), 4))  # scikit-learn breaks ties
    result = log.with_columns(s=logits).eval.group_metrics(
        "y", score="s", classes=range(4), by="g", weight=weight, metrics=metric
    )
    for row, y, _, s, sample in groups_of(result, log.with_columns(s=logits), weight):
        assert_agree(row, {metric: sk.top_k_accuracy_score(y, s, k=2, labels=range(4), **sample)})


@pytest.mark.parametrize(("ours", "theirs"), [("truth", "true"), ("pred", "pred"), ("all", "all")])
def test_confusion(seed, weight, ours, theirs):
    log = random_log(seed, classes=4)
    result = log.eval.confusion("y", "p", by="g", weight=weight, normalize=ours)
    cells = result.group_by("g", maintain_order=True).agg("n", "weight", "rate")
    for row, y, p, _, sample in groups_of(cells, log, weight):
        matrix = partial(sk.confusion_matrix, y, p, labels=range(4))
        assert row["n"] == matrix().ravel().tolist()
        assert row["weight"] == close_to(matrix(**sample).ravel())
        assert [r or 0 for r in row["rate"]] == close_to(matrix(normalize=theirs, **sample).ravel())


def test_curves(seed, weight):
    log = random_log(seed)
    roc, pr = (
        verb(log, "y", "s", by="g", weight=weight).group_by("g", maintain_order=True).all()
        for verb in (pe.roc, pe.pr)
    )
    for row, y, _, s, sample in groups_of(roc, log, weight):
        curve = sk.roc_curve(y, s, drop_intermediate=False, **sample)
        area = [sk.roc_auc_score(y, s, **sample)] * len(curve[0])
        found = np.array([row[name] for name in ("fpr", "tpr", "threshold", "roc_auc")], float)
        np.testing.assert_allclose(found, [*curve, area], atol=1e-9, rtol=0)
    for row, y, _, s, sample in groups_of(pr, log, weight):
        precision, recall, thresholds = sk.precision_recall_curve(y, s, **sample)
        assert row["threshold"] == thresholds[::-1].tolist()
        assert row["precision"] == close_to(precision[-2::-1])
        assert row["prevalence"] == close_to([precision[0]] * len(thresholds))
        if y.any():
            assert row["recall"] == close_to(recall[-2::-1])
            area = sk.average_precision_score(y, s, **sample)
            assert row["average_precision"] == close_to([area] * len(thresholds))
        else:
            assert {*row["recall"], *row["average_precision"]} == {None}
