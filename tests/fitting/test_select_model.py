import runpy
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binomtest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.metrics import root_mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier

import polars_eval as pe
from tests.fitting.models import (
    NUMBERED,
    SEPALS,
    Answers,
    Recorder,
    diabetes,
    iris,
    recorded,
    splits,
)

CLEAR = {"guess": DummyClassifier(), "bayes": GaussianNB()}


def run(frame, models, features=SEPALS, **options):
    return pe.select_model(frame, models, features, truth="y", progress=False, **options)


def words(selection):
    return " ".join(str(selection).split())


def test_equals_a_grid_search_and_a_test_score():
    sizes = [1, 5, 15, 60]
    found = run(iris().lazy(), {str(n): KNeighborsClassifier(n) for n in sizes}, stratify="y")
    parts = pe.folds(pe.split(iris(), stratify="y"), stratify="y")
    rest, test = parts.filter(split="train"), parts.filter(split="test")
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": sizes}, cv=splits(rest))
    search.fit(rest[SEPALS], rest["y"])

    assert found.best == str(search.best_params_["n_neighbors"])
    assert dict(found.validation.select("model", "mean").rows()) == pytest.approx(
        dict(zip(map(str, sizes), search.cv_results_["mean_test_score"], strict=True))
    )
    assert found.validation["mean"].round(9).is_sorted(descending=True)
    assert list(found.model.predict(test[SEPALS])) == list(search.predict(test[SEPALS]))
    hits = round(search.score(test[SEPALS], test["y"]) * 30)
    interval = binomtest(hits, 30).proportion_ci(method="wilson")
    assert found.test.select("model", "estimate", "lower", "upper", "n").rows() == [
        pytest.approx((found.best, hits / 30, *interval, 30))
    ]


@pytest.mark.parametrize("repeats", [1, 2])
def test_test_rows_are_never_fitted_on_and_are_predicted_once_by_the_winner(repeats):
    models = {"a": Recorder(), "b": Recorder()}
    found = run(NUMBERED, models, "id", k=3, repeats=repeats, group="g", stratify="y")
    *validating, final = recorded()
    [tested] = final.asked
    assert final is found.model
    assert len(validating) == 6 * repeats
    assert sorted(final.trained + tested) == list(range(60))
    for fit in validating:
        assert sorted(fit.trained + fit.asked[0]) == final.trained
    for fit in (*validating, final):
        assert not {i // 5 for i in fit.trained} & {i // 5 for i in fit.asked[0]}
    test = NUMBERED[tested].select("g", y_true="y", y_pred=pl.col("id") % 2)
    by_group = pe.intervals(test, metrics="accuracy", cluster="g")
    assert found.test["method"].item() == by_group["method"].item() != "wilson"


def test_the_test_rows_truth_cannot_sway_the_choice():
    parts = pe.split(iris())
    spoiled = parts.with_columns(y=pl.when(split="test").then(pl.lit("setosa")).otherwise("y"))
    honest, other = run(parts, CLEAR), run(spoiled, CLEAR)
    assert_frame_equal(honest.validation, other.validation)
    assert honest.test["estimate"].item() > other.test["estimate"].item()
    assert_frame_equal(honest.test, run(iris(), CLEAR).test)


def test_a_regressor_is_chosen_by_the_lowest_rmse():
    found = run(diabetes(), {"mean": DummyRegressor(), "ridge": Ridge(0.1)}, pl.all())
    test = pe.split(diabetes()).filter(split="test")
    predicted = found.model.predict(test.drop("y", "split"))
    assert (found.best, found.significant) == ("ridge", True)
    assert found.test["estimate"].item() == pytest.approx(
        root_mean_squared_error(test["y"], predicted)
    )


def test_the_comparison_is_compare_folds_against_the_winner():
    data = iris().filter(pl.col("y") != "setosa")
    found = run(data, CLEAR, metric="roc_auc", positive="virginica", stratify="y", level=0.9)
    assigned = pe.folds(pe.split(data, stratify="y"), stratify="y")
    log = pe.cross_predict(assigned, CLEAR, SEPALS, truth="y", progress=False).drop("split")
    by_fold = pe.group_metrics(log, by="fold", positive="virginica")
    wanted = pe.compare_folds(by_fold, "roc_auc", baseline="bayes", level=0.9)
    assert_frame_equal(found.comparison, wanted)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), (False, True)])
@pytest.mark.parametrize("model", [GaussianNB(), RidgeClassifier()])
def test_a_positive_class_that_is_not_the_implied_one_is_judged_by_its_own_score(labels, model):
    named = iris().filter(pl.col("y") != "setosa")
    coded = named.with_columns(y=pl.when(y="versicolor").then(labels[0]).otherwise(labels[1]))
    models, asked = {"guess": DummyClassifier(), "m": model}, {"metric": "average_precision"}
    found = run(coded, models, positive=labels[0], **asked)
    wanted = run(named, models, positive="versicolor", **asked)
    assert found.best == "m"
    assert_frame_equal(found.validation, wanted.validation)
    assert_frame_equal(found.test, wanted.test)

    asked |= {"truth": "y", "sizes": [1.0], "progress": False}
    assert_frame_equal(
        pe.learning_curve(coded, model, SEPALS, positive=labels[0], **asked),
        pe.learning_curve(named, model, SEPALS, positive="versicolor", **asked),
    )


def test_the_summary_says_which_score_to_report():
    found = run(iris(), CLEAR, metric="f1", stratify="y")
    for shown in (words(found), found._repr_html_()):
        assert "f1 (macro)" in shown
        assert "lead over every other model is significant at 5%" in shown
        assert "validation score is optimistic" in shown
        assert "The test score is the estimate to report" in shown
        assert f"{found.test['estimate'].item():.4f}, 95% interval" in shown


def test_accuracy_is_not_called_an_average():
    assert "macro" not in words(run(iris(), CLEAR))


def test_a_tie_goes_to_the_first_and_is_not_significant():
    found = run(iris(), {"z": GaussianNB(), "a": GaussianNB(), "guess": DummyClassifier()})
    assert (found.best, found.significant) == ("z", False)
    assert found.comparison["model_a"].to_list() == ["a", "guess"]
    assert "lead over 'a' is not significant" in words(found)


def test_a_name_stays_text():
    name = "<img src=x onerror=alert(1)> & $x$\n"
    found = run(iris(), {name: GaussianNB(), "<b>": GaussianNB()})
    assert found.best == name
    page = found._repr_html_()
    assert "<img" not in page
    assert "<b>" not in page
    assert page.count("&lt;img src=x onerror=alert(1)&gt; &amp; $x$") == 2
    assert str(found).count(repr(name)) == 2


def test_without_a_test_size_it_only_selects():
    found = run(NUMBERED, Recorder(), "id", test_size=None)
    assert (found.test, found.significant, found.comparison.height) == (None, None, 0)
    assert (found.model.trained, found.model.asked) == (list(range(60)), [])
    assert "only candidate" in words(found)
    assert "no estimate to report" in words(run(iris(), CLEAR, test_size=None))
    assert "optimistic" not in words(found)
    quarantined = run(pe.split(NUMBERED), Recorder(), "id", test_size=None)
    assert (len(quarantined.model.trained), quarantined.model.asked) == (48, [])


def test_leave_one_out_chooses_by_the_pooled_value():
    found = run(iris().gather_every(5), CLEAR, metric="f1", k="loo")
    assert (found.best, found.significant) == ("bayes", None)
    assert "could not be tested" in words(found)
    assert f"{found.validation['pooled'][0]:.4f} - pooled" in words(found)


def test_a_model_cannot_win_by_being_undefined_on_its_hard_folds():
    shy = Answers(lambda f: (f["id"] == 3).cast(int))
    models = {"shy": shy, "bold": Answers(lambda f: np.ones(len(f), int))}
    found = run(NUMBERED, models, "id", metric="precision", test_size=None)
    assert found.validation.select("model", "n_folds").rows() == [("bold", 5), ("shy", 1)]


RARE = pl.select(id=pl.int_range(500)).with_columns(y=(pl.col("id") % 25 < 2).cast(pl.Int64))


def test_a_winner_that_a_constant_matches_is_called_so():
    keen = Answers(lambda f: (f["id"] % 25 < 6).cast(int))
    found = run(RARE, {"keen": keen, "never": DummyClassifier()}, "id", stratify="y")
    assert (found.best, found.significant) == ("never", True)
    for shown in (words(found), found._repr_html_()):
        assert "the winner is no better than always predicting one class, 0." in shown
    found = run(RARE, {"keen": keen, "never": DummyClassifier()}, "id", stratify="y", metric="f1")
    assert (found.best, found.no_better_than) == ("keen", None)
    assert "always predicting" not in words(found)


@pytest.mark.parametrize(
    ("frame", "model", "metric", "constant"),
    [
        (RARE, DummyClassifier(strategy="constant", constant=1), "recall", "one class, 1"),
        (RARE, DummyClassifier(), "roc_auc", "the same scores"),
        (
            NUMBERED.with_columns(y=pl.Series(list("abcc") * 15)),
            DummyClassifier(),
            "log_loss",
            "the same scores",
        ),
        (NUMBERED, DummyRegressor(), "rmse", "the mean"),
    ],
)
def test_each_kind_of_metric_has_its_constant(frame, model, metric, constant):
    assert run(frame, model, "id", metric=metric, stratify="y").no_better_than == constant


def test_scores_are_not_pooled_over_single_rows():
    frame = NUMBERED.gather_every(3).with_columns(y=pl.col("id") >= 30)
    with pytest.raises(pe.EvalError, match=r"cannot be pooled.*k=5"):
        run(frame, LogisticRegression(C=1e-9), "id", metric="roc_auc", k="loo", test_size=None)


def test_a_cost_may_come_from_a_column():
    frame = NUMBERED.with_columns(amount=pl.col("id") * 1.0)
    models = {str(c): Answers(lambda f, c=c: np.full(len(f), c)) for c in (1, 0)}
    found = run(frame, models, "id", metric=pe.total_cost({(1, 0): "amount", (0, 1): 100}))
    missed = pe.split(frame).filter(split="test", y=1)["amount"].sum()
    assert (found.best, found.test["estimate"].item()) == ("0", pytest.approx(missed))


def test_weights_count_in_the_scores():
    frame = NUMBERED.with_columns(y_weight=pl.when(y=1).then(9.0).otherwise(1.0), model=1, row="id")
    models = {str(c): Answers(lambda f, c=c: np.full(len(f), c)) for c in (0, 1)}
    found = run(frame, models, "id", stratify="y")
    assert (found.best, found.test["estimate"].item()) == ("1", pytest.approx(0.9))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (NUMBERED, {"metric": "prevalence"}, "prevalence has no direction"),
        (NUMBERED, {"metric": ["f1", "mcc"]}, "not as list"),
        (NUMBERED, {"level": 95}, "level=95"),
        (NUMBERED, {"test_size": 0}, "test_size=0"),
        (pe.folds(NUMBERED), {}, "already has a column 'fold'"),
        (pe.split(NUMBERED), {"test_size": 0.5}, "asks for new test rows"),
        (pe.split(NUMBERED), {"group": "g"}, "groups of 'g' have both test rows and others"),
        (NUMBERED.with_columns(split=pl.lit("train")), {}, "has no test rows"),
    ],
)
def test_bad_arguments_raise_before_any_fit(frame, options, message):
    with pytest.raises(pe.EvalError, match=message):
        run(frame, Recorder(), "id", **options)
    assert not recorded()


@pytest.mark.parametrize(
    ("model", "metric", "message"),
    [
        (Recorder(), "roc_auc", "'m' has neither predict_proba nor decision_function"),
        (RidgeClassifier(), "log_loss", "needs probabilities.*'m' has no predict_proba"),
        (Ridge(), "f1", "'m' cannot be judged by f1.*fractions.*metric=.rmse"),
        (DummyClassifier(strategy="constant", constant=0), "precision", "undefined on every fold"),
    ],
)
def test_a_metric_that_does_not_suit_the_model(model, metric, message):
    with pytest.raises(pe.EvalError, match=message):
        run(NUMBERED, {"m": model}, "id", metric=metric)


def test_the_example_runs(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "select_model.py"))
    assert "estimate to report" in " ".join(capsys.readouterr().out.split())
    assert Path("output/learning_curve.png").read_bytes().startswith(b"\x89PNG")
