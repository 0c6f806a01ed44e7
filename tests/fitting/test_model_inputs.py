"""What reaches a model's `fit`, and scikit-learn's more demanding models."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingClassifier, StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import polars_eval as pe
from tests.fitting.models import NUMBERED, SEPALS, Recorder, iris, recorded, splits

IRIS = pe.folds(iris(), 3, stratify="y")
WEIGHED = NUMBERED.with_columns(w=pl.col("id") / 10)


def run(frame, models, features=SEPALS, **options):
    options = {"truth": "y", "progress": False} | options
    return pe.cross_predict(frame, models, features, **options).sort("model", "row")


class Keywords(Recorder):
    def fit(self, features, truth, **keywords):
        super().fit(features, truth)
        self.features, self.keywords = features, keywords


VERBS = {
    "folds": lambda frame, *given, **named: pe.cross_predict(pe.folds(frame), *given, **named),
    "bootstrap": lambda f, *given, **named: pe.cross_predict(
        pe.bootstrap_samples(f, 2), *given, **named
    ),
    "learning_curve": pe.learning_curve,
    "select_model": pe.select_model,
}


@pytest.mark.parametrize("verb", VERBS.values(), ids=VERBS)
@pytest.mark.parametrize("as_pandas", [False, True])
def test_fit_params_are_cut_to_each_fit_s_rows(verb, as_pandas):
    frame = WEIGHED.with_columns(pl.when(pl.col("id") > 3).then(pl.col("y", "w")))
    given = {"sample_weight": "w", "groups": pl.col("g") + 1}
    verb(frame, Keywords(), cs.numeric(), truth="y", fit_params=given, as_pandas=as_pandas)
    fits = recorded()
    assert fits
    for fit in fits:
        assert isinstance(fit.features, pd.DataFrame if as_pandas else pl.DataFrame)
        assert list(fit.columns) == ["id", "g"]
        assert fit.keywords["sample_weight"] == pytest.approx(np.array(fit.trained) / 10)
        assert fit.keywords["groups"].tolist() == [row // 5 + 1 for row in fit.trained]


def test_a_model_may_have_fit_params_of_its_own():
    given = {"b": {"sample_weight": "id", "other": "g"}, "sample_weight": "w"}
    run(pe.split(WEIGHED), {"a": Keywords(), "b": Keywords()}, "id", fit_params=given)
    a, b = recorded()
    assert list(a.keywords) == ["sample_weight"]
    assert b.keywords["sample_weight"].tolist() == b.trained
    assert "other" in b.keywords


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("w", "maps keywords of fit to columns"),
        ({"sample_weight": "ww"}, "no column 'ww' for fit_params=. Did you mean 'w'"),
        ({"sample_weight": np.ones(60)}, "takes a column name or an expression"),
        ({"sample_weight": pl.col("w").shift()}, "null or NaN in 1 rows"),
        ({"sample_weight": pl.col("w") / pl.col("w")}, "null or NaN in 1 rows"),
        ({"tre": {"sample_weight": "w"}}, "no model 'tre'. Did you mean 'tree'"),
    ],
)
def test_bad_fit_params(given, message):
    with pytest.raises(pe.EvalError, match=message):
        run(pe.folds(WEIGHED), {"tree": Keywords()}, "id", fit_params=given)


def test_pandas_gets_every_category_in_every_fit_and_no_python_objects():
    frame = NUMBERED.with_columns(
        shop=(60 - pl.col("id")).cast(pl.String).cast(pl.Categorical),
        flag=pl.when(pl.col("id") > 0).then(True),
        price=Decimal("1.5"),
    )
    run(pe.bootstrap_samples(frame, 2), Keywords(), pl.all(), as_pandas=True)
    for fit in recorded():
        assert list(fit.features["shop"].cat.categories) == sorted(map(str, range(1, 61)))
        assert list(fit.features.dtypes[["flag", "price"]]) == [float, float]
        assert fit.features.index.is_unique


def test_an_inner_search_gets_its_groups():
    frame = IRIS.with_columns(plot=pl.int_range(pl.len()) % 7)
    search = GridSearchCV(SVC(), {"C": [0.01, 1]}, cv=GroupKFold(2))
    with pytest.raises(pe.EvalError, match=r'fit_params=\{"groups"'):
        run(frame, search)
    wanted = cross_val_predict(
        search,
        frame[SEPALS],
        frame["y"].to_numpy(),
        cv=splits(frame),
        params={"groups": frame["plot"].to_numpy()},
    )
    assert run(frame, search, fit_params={"groups": "plot"})["y_pred"].to_list() == list(wanted)


PAIRWISE = SVC(decision_function_shape="ovo")
SEARCH = GridSearchCV(SVC(), {"decision_function_shape": ["ovo"]}, cv=2)


@pytest.mark.parametrize(
    "model",
    [
        SEARCH,
        make_pipeline(StandardScaler(), SEARCH),
        FrozenEstimator(GridSearchCV(**SEARCH.get_params(deep=False)).fit(IRIS[SEPALS], IRIS["y"])),
        StackingClassifier([("bayes", GaussianNB())], PAIRWISE, cv=2),
    ],
)
def test_scores_per_pair_of_classes_are_found_inside_a_fitted_model(model):
    with pytest.raises(pe.EvalError, match="per pair of classes"):
        run(IRIS, model)


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(PAIRWISE),
        BaggingClassifier(PAIRWISE, 3, random_state=0),
        GridSearchCV(PAIRWISE, {"decision_function_shape": ["ovr"]}, cv=2),
        StackingClassifier([("svc", PAIRWISE)], RidgeClassifier(), cv=2),
        StackingClassifier([("bayes", GaussianNB())], cv=2),
    ],
)
def test_models_that_give_a_score_per_class(model):
    assert pe.group_metrics(run(IRIS, model))["roc_auc"].item() > 0.8


def test_a_column_selector_needs_pandas():
    numbers = make_column_transformer((StandardScaler(), make_column_selector(dtype_include=float)))
    model = make_pipeline(numbers, GaussianNB())
    with pytest.raises(pe.EvalError, match="pass as_pandas=True"):
        run(IRIS, model)
    assert run(IRIS, model, as_pandas=True)["y_pred"].equals(run(IRIS, GaussianNB())["y_pred"])


@pytest.mark.parametrize("as_pandas", [False, True])
def test_the_advice_for_a_text_feature_works(as_pandas):
    frame = IRIS.with_columns(text=pl.format("a photo of {}", "y"))
    with pytest.raises(pe.EvalError, match=r"transformer\(\(CountVectorizer\(\), 'text'\)\)"):
        run(frame, make_pipeline(CountVectorizer(), SVC()), "text", as_pandas=as_pandas)
    model = make_pipeline(make_column_transformer((CountVectorizer(), "text")), SVC())
    log = run(frame, model, "text", as_pandas=as_pandas)
    assert log["y_pred"].equals(log["y_true"])


def test_the_advice_for_an_array_feature_works():
    frame = IRIS.with_columns(sepal=pl.concat_arr(SEPALS))
    with pytest.raises(pe.EvalError, match=r"'sepal'\).arr.to_struct\(\).struct.unnest\(\)"):
        run(frame, GaussianNB(), "sepal")
    log = run(frame, GaussianNB(), pl.col("sepal").arr.to_struct().struct.unnest())
    assert log["y_score"].equals(run(IRIS, GaussianNB())["y_score"])


@pytest.mark.parametrize("seen", [0, 1])
def test_a_training_fold_of_one_class(seen):
    frame = NUMBERED.with_columns(fold=(pl.col("y") == seen) & (pl.col("id") > 9))
    log = run(frame, HistGradientBoostingClassifier(max_iter=2), "id").filter(fold=False)
    assert set(log.select("y_pred", "y_score").rows()) == {(seen, float(seen))}


@pytest.mark.parametrize("assign", [pe.folds, pe.split])
def test_a_column_that_is_only_named_repeat_is_refused(assign):
    with pytest.raises(pe.EvalError, match=r"'repeat' is read as repetitions.*rename"):
        run(assign(NUMBERED).with_columns(repeat=pl.col("id") % 2 == 0), Recorder(), "id")
    copies = [assign(NUMBERED.reverse() if n else NUMBERED).with_columns(repeat=n) for n in (0, 1)]
    assert run(pl.concat(copies), Recorder(), "id")["repeat"].n_unique() == 2


def test_a_column_that_is_only_named_replicate_leaves_the_row_ids_alone():
    frame = pe.folds(NUMBERED).with_columns(replicate=pl.col("id") % 3)
    assert run(frame, Recorder(), "id")["row"].to_list() == list(range(60))
