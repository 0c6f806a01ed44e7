"""`pe.scorer` in scikit-learn's searches, and the answers to other tools' names."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import metrics as sk
from sklearn.datasets import load_diabetes, load_wine, make_multilabel_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import polars_eval as pe

X, CLASS = load_wine(return_X_y=True)
X = (X[:, 2:5] - X[:, 2:5].mean(0)) / X[:, 2:5].std(0)
TEXT, Y = np.array(["c", "a", "b"])[CLASS], (CLASS == 1).astype(int)
TWO = np.where(Y, "fraud", "ok")
WEIGHT = np.random.default_rng(0).exponential(size=len(Y))
TAGGED = make_multilabel_classification(120, 5, n_classes=3, random_state=0)
LINEAR, TREE = LogisticRegression(), DecisionTreeClassifier(max_depth=3, random_state=0)


def _of_fraud(metric, **options):
    return sk.make_scorer(metric, pos_label="fraud", **options)


@pytest.mark.parametrize(
    ("model", "data", "ours", "theirs"),
    [
        (LINEAR, (X, Y), pe.scorer("f1"), "f1"),
        (LINEAR, (X, TWO), pe.scorer("roc_auc"), "roc_auc"),
        (SVC(), (X, TWO), pe.scorer(pe.roc_auc), "roc_auc"),
        (TREE, (X, Y + 1), pe.scorer("roc_auc"), "roc_auc"),
        (LINEAR, (X, TWO), pe.scorer("log_loss"), "neg_log_loss"),
        (LINEAR, (X, Y == 1), pe.scorer("brier"), "neg_brier_score"),
        (LINEAR, (X, TWO), pe.scorer("f1", positive="fraud"), _of_fraud(sk.f1_score)),
        (
            SVC(),
            (X, pd.Series(TWO, dtype="category")),
            pe.scorer("average_precision", positive="fraud"),
            _of_fraud(sk.average_precision_score, response_method="decision_function"),
        ),
        (
            LINEAR,
            (X, Y),
            pe.scorer("recall", threshold=0.3),
            sk.make_scorer(
                lambda y, p: sk.recall_score(y, p >= 0.3), response_method="predict_proba"
            ),
        ),
        (LINEAR, (X, TEXT), pe.scorer("f1", average="macro"), "f1_macro"),
        (LINEAR, (X, TEXT), pe.scorer("roc_auc", average="macro"), "roc_auc_ovr"),
        (LINEAR, (X, TEXT), pe.scorer("log_loss", classes=["c", "b", "a"]), "neg_log_loss"),
        (SVC(), (X, TEXT), pe.scorer("top_2_accuracy"), "top_k_accuracy"),
        (Ridge(), load_diabetes(return_X_y=True), pe.scorer("rmse"), "neg_root_mean_squared_error"),
        (TREE, TAGGED, pe.scorer("f1", average="micro"), "f1_micro"),
        (TREE, TAGGED, pe.scorer("roc_auc", average="macro"), "roc_auc"),
        (
            OneVsRestClassifier(LINEAR),
            (TAGGED[0], pd.DataFrame(TAGGED[1], columns=list("xyz"))),
            pe.scorer("average_precision", average="macro"),
            "average_precision",
        ),
    ],
    ids=lambda value: repr(value) if hasattr(value, "keywords") else "",
)
def test_scores_are_scikit_learn_s(model, data, ours, theirs):
    scoring = {"ours": ours, "theirs": theirs}
    found = cross_validate(model, *data, scoring=scoring, cv=2, error_score="raise")
    assert found["test_ours"] == pytest.approx(found["test_theirs"], rel=1e-9)


def test_a_search_runs_in_other_processes_and_pickles():
    def recall_at_fpr(y, score):
        fpr, tpr, _ = sk.roc_curve(y, score, drop_intermediate=False)
        return tpr[fpr <= 0.1].max()

    theirs = sk.make_scorer(recall_at_fpr, response_method="decision_function")
    search = GridSearchCV(SVC(), {"C": [0.01, 1]}, scoring=pe.scorer(pe.recall_at_fpr(0.1)), cv=2)
    found = pickle.loads(pickle.dumps(search.set_params(n_jobs=2).fit(X, Y)))
    expected = search.set_params(scoring=theirs, n_jobs=1).fit(X, Y)
    means = [own.cv_results_["mean_test_score"] for own in (found, expected)]
    assert means[0] == pytest.approx(means[1])
    assert found.score(X, Y) == pytest.approx(expected.score(X, Y))


@pytest.mark.parametrize("routed", [False, True])
def test_a_search_passes_on_its_sample_weights(routed):
    with sklearn.config_context(enable_metadata_routing=routed):
        model, theirs = GaussianNB(), sk.get_scorer("roc_auc")
        if routed:
            model.set_fit_request(sample_weight=True)
            theirs.set_score_request(sample_weight=True)
        scoring = {"ours": pe.scorer("roc_auc"), "theirs": theirs}
        search = GridSearchCV(model, {}, scoring=scoring, refit=False, cv=2)
        found = search.fit(X, Y, sample_weight=WEIGHT).cv_results_
    assert found["mean_test_ours"] == pytest.approx(found["mean_test_theirs"], rel=1e-9)


def test_an_undefined_value_is_nan():
    assert np.isnan(pe.scorer("roc_auc")(GaussianNB().fit(X, Y), X[Y == 1], Y[Y == 1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pe.scorer("mean_error"), "has no direction"),
        (lambda: pe.scorer("f1", average="marco"), "Did you mean 'macro'"),
        (lambda: pe.scorer("f1", weight="w"), "no other column"),
        (lambda: pe.scorer(pe.cost({(1, 0): "amount"})), "no other column"),
        (lambda: pe.scorer("log_loss")(SVC().fit(X, Y), X, Y), "needs predict_proba"),
        (lambda: pe.scorer("f1")(SVC().fit(X, TWO), X, TWO), "Name it in positive="),
        (lambda: pe.scorer("average_precision")(SVC().fit(X, TWO), X, TWO), "positive="),
        (
            lambda: pe.scorer("top_2_accuracy")(
                SVC(decision_function_shape="ovo").fit(X, CLASS), X, CLASS
            ),
            "by pair",
        ),
        (lambda: pe.f1(SVC().fit(X, Y), X, Y), r"pe\.scorer"),
    ],
)
def test_what_cannot_be_scored_is_refused(call, message):
    with pytest.raises(pe.EvalError, match=message):
        call()


@pytest.mark.parametrize("scoring", [pe.roc_auc, pe.rmse, {"f1": pe.f1}], ids=str)
def test_a_metric_as_scoring_stops_the_search(scoring):
    with pytest.raises(ValueError, match=r"pe\.scorer"):
        GridSearchCV(GaussianNB(), {}, scoring=scoring, refit=False).fit(X, Y)
    with pytest.raises(ValueError, match=r"pe\.scorer"):
        cross_val_score(GaussianNB(), X, Y, scoring=pe.f1)


def _advice(name):
    with pytest.raises(pe.EvalError, match="There is no metric") as caught:
        pe.scorer(name)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("pr_auc", "'average_precision'"),
        ("PR-AUC", "'average_precision'"),
        ("AUROC", "'roc_auc'"),
        ("neg_mean_squared_error", "'mse'"),
        ("mean_absolute_error", "'mae'"),
        ("neg_negative_likelihood_ratio", "'lr_minus'"),
        ("neg_brier_score", "'brier'"),
        ("roc_auc_ovr", "'roc_auc', with average=\"macro\""),
        ("roc_auc_ovo_weighted", "'roc_auc_ovo', with average=\"weighted\""),
        ("macro_f1", "'f1', with average=\"macro\""),
        ("f2", "'fbeta_2'"),
        ("recal", "'recall'"),
    ],
)
def test_another_name_is_answered_with_ours(name, answer):
    assert f"Did you mean {answer}?" in _advice(name)


@pytest.mark.parametrize(
    "name",
    [
        *("msle", "nrmse", "mdape", "rmspe", "adjusted_r2", "explained_variance", "hinge_loss"),
        *("neg_mean_squared_log_error", "d2_log_loss_score", "d2_absolute_error_score", "f3"),
        *("median_error", "weighted_kappa", "weighted_accuracy", "weighted_mape"),
    ],
)
def test_another_metric_is_not_answered_with_a_look_alike(name):
    assert "Did you mean" not in _advice(name)


def test_every_name_that_is_offered_exists():
    from polars_eval._metrics.other_names import _SYNONYMS

    assert all(hasattr(pe, name) or pe.scorer(name) for name in _SYNONYMS)


def test_a_scorer_s_refusal_stops_the_search():
    features, labels = np.arange(40.0)[:, None], np.array(["no", "yes"] * 20)
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=pe.scorer("recall"))
    with pytest.raises(ValueError, match="positive="):
        search.fit(features, labels)
    with pytest.raises(pe.EvalError, match="positive="):
        pe.scorer("recall")(LogisticRegression().fit(features, labels), features, labels)


def test_make_scorer_takes_a_metric():
    features, labels = np.arange(40.0)[:, None], np.arange(40) % 3 > 0
    ours, theirs = (
        cross_val_score(LogisticRegression(), features, labels, scoring=scoring)
        for scoring in (make_scorer(pe.f1), "f1")
    )
    assert ours == pytest.approx(theirs)
