import io

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import LeaveOneOut, cross_val_predict, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC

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

IRIS = pe.folds(iris(), stratify="y")
BINARY = IRIS.with_columns(y=pl.col("y") == "virginica")
FOLDED = pe.folds(NUMBERED, 3)
TWO = {"bayes": GaussianNB(), "lda": LinearDiscriminantAnalysis()}


def run(frame, models, features=SEPALS, **options):
    return pe.cross_predict(frame, models, features, **{"truth": "y", "progress": False} | options)


@pytest.mark.parametrize(
    ("frame", "model", "metric", "scoring"),
    [
        (IRIS, make_pipeline(StandardScaler(), SVC()), "f1", "f1_macro"),
        (IRIS, GaussianNB(), "roc_auc", "roc_auc_ovr"),
        (IRIS, GaussianNB(), "log_loss", "neg_log_loss"),
        (BINARY, GaussianNB(), "average_precision", "average_precision"),
        (BINARY, RidgeClassifier(), "roc_auc", "roc_auc"),
        (pe.folds(diabetes()), Ridge(), "rmse", "neg_root_mean_squared_error"),
    ],
)
def test_equals_cross_val_score_on_the_same_folds(frame, model, metric, scoring):
    features = frame.select(cs.float() - cs.by_name("y"))
    wanted = cross_val_score(model, features, frame["y"], cv=splits(frame), scoring=scoring)
    log = run(frame, model, cs.float())
    assert pe.group_metrics(log, by="fold", metrics=metric)[metric].to_list() == pytest.approx(
        abs(wanted)
    )
    assert pe.cv_metrics(log, metrics=metric)["mean"].item() == pytest.approx(abs(wanted.mean()))


def test_leave_one_out_equals_cross_val_predict():
    data = iris().gather_every(5)
    wanted = cross_val_predict(GaussianNB(), data[SEPALS], data["y"].to_numpy(), cv=LeaveOneOut())
    assert run(pe.folds(data, "loo"), GaussianNB())["y_pred"].to_list() == list(wanted)


def test_no_fit_sees_a_test_row_its_own_fold_or_a_group_on_both_sides():
    parts = pe.split(NUMBERED, group="g", validation_size=0.2)
    log = run(pe.folds(parts, 3, repeats=2, group="g", stratify="y"), Recorder(), "id")
    usable, fits = set(parts.filter(pl.col("split") != "test")["id"]), recorded()
    assert len(fits) == 6
    assert len(usable) == 50
    for fit in fits:
        [asked] = fit.asked
        assert sorted(fit.trained + asked) == sorted(usable)
        assert not {i // 5 for i in fit.trained} & {i // 5 for i in asked}
    assert sorted(log["row"]) == sorted([*usable] * 2)
    assert set(log["split"]) == {"validation"}


def test_a_test_row_stays_out_even_with_a_fold():
    parts = pe.split(FOLDED)
    run(parts, Recorder(), "id")
    seen = {row for fit in recorded() for row in fit.trained + fit.asked[0]}
    assert seen == set(parts.filter(split="train")["id"])


def test_a_holdout_fits_on_the_training_rows_and_predicts_the_others():
    parts = pe.split(NUMBERED, validation_size=0.2, repeats=2)
    log = run(parts, Recorder(), "id")
    for repeat, fit in enumerate(recorded()):
        assert fit.trained == parts.filter(repeat=repeat, split="train")["id"].to_list()
    wanted = parts.filter(pl.col("split") != "train").rename({"id": "row"})
    assert_frame_equal(log.select(wanted.columns), wanted)


def test_a_bootstrap_fits_on_each_draw_and_predicts_every_row():
    samples = pe.bootstrap_samples(pe.split(NUMBERED), 3)
    log = run(samples, Recorder(), "id")
    for replicate, fit in enumerate(recorded()):
        sample = samples.filter(replicate=replicate)
        assert fit.trained == list(np.repeat(sample["id"], sample["in_bag"]))
        assert fit.asked == [sample["id"].to_list()]
    assert pe.bootstrap_632(log).select("n", "n_replicates").rows() == [(48, 3)]


def test_include_train_marks_the_training_rows_with_their_fit_s_fold():
    log = run(FOLDED, Recorder(), "id", include_train=True)
    for fold in range(3):
        for side, is_held in (("validation", True), ("train", False)):
            rows = FOLDED.filter((pl.col("fold") == fold) == is_held)["id"]
            assert log.filter(fold=fold, split=side)["row"].to_list() == rows.to_list()
    holdout = run(pe.split(NUMBERED), Recorder(), "id", include_train=True)
    assert holdout.sort("row")["split"].equals(pe.split(NUMBERED)["split"])


def test_the_log_s_columns():
    log = run(IRIS.lazy(), {"z": GaussianNB(), "a": GaussianNB()})
    assert log.columns == ["model", "row", "y", "number", "fold", "y_true", "y_pred", "y_score"]
    assert log["model"].unique(maintain_order=True).to_list() == ["z", "a"]
    assert log["y_score"].struct.fields == ["setosa", "versicolor", "virginica"]
    assert log["y_true"].equals(IRIS["y"].gather(log["row"]))
    named = pe.cross_predict(IRIS.rename({"y": "y_true"}), GaussianNB(), SEPALS, progress=False)
    assert named.columns == [name for name in log.columns if name != "y"]
    assert set(named["model"]) == {"GaussianNB"}


@pytest.mark.parametrize("frame", [IRIS, BINARY], ids=["classes", "binary"])
@pytest.mark.parametrize("repeats", [1, 2])
def test_the_log_goes_into_the_other_verbs_with_no_column_named(frame, repeats):
    log = run(pe.folds(frame.drop("fold"), repeats=repeats, stratify="y"), TWO)
    right = log.group_by("model").agg(hit=(pl.col("y") == pl.col("y_pred")).mean()).sort("model")
    lead = right["hit"][0] - right["hit"][1]
    summary = pe.cv_metrics(log).filter(metric="accuracy")
    assert summary["pooled"].to_list() == pytest.approx(right["hit"].to_list())
    assert pe.compare(log, metric="accuracy")["diff"].mean() == pytest.approx(lead)
    assert set(pe.compare(log)["n"]) == {150}
    by_fold = pe.compare_folds(pe.group_metrics(log, by="fold"), "accuracy")
    assert by_fold.select("diff", "n").row(0) == pytest.approx((lead, 5 * repeats))
    assert pe.roc(log)["roc_auc"].min() > 0.75


def test_a_pipeline_picks_features_by_name():
    frame = IRIS.with_columns(
        size=pl.when(pl.col("length") > 6).then(pl.lit("l")).otherwise(pl.lit("s"))
    )
    encode = make_column_transformer((OneHotEncoder(), ["size"]), (StandardScaler(), ["width"]))
    model = make_pipeline(encode, RidgeClassifier())
    wanted = cross_val_predict(model, frame.to_pandas(), frame["y"].to_numpy(), cv=splits(frame))
    assert run(frame, model, ["width", "size"]).sort("row")["y_pred"].to_list() == list(wanted)


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["virginica", "setosa", "versicolor"])])
def test_text_classes_keep_their_dtype(dtype):
    log, wanted = run(IRIS.cast({"y": dtype}), GaussianNB()), run(IRIS, GaussianNB())
    assert log["y_pred"].dtype == log["y_true"].dtype == dtype
    assert log["y_pred"].to_list() == wanted["y_pred"].to_list()
    assert log["y_score"].to_list() == wanted["y_score"].to_list()


@pytest.mark.parametrize(
    "truth",
    [*(pl.col("y").cast(t) for t in (pl.UInt8, pl.Int128, pl.Float32)), pl.col("y") * 2 - 1],
    ids=str,
)
def test_an_implied_positive_class_gets_a_single_score(truth):
    log = run(BINARY, GaussianNB(), truth=truth)
    assert log["y_score"].equals(run(BINARY, GaussianNB())["y_score"])
    assert log["y_pred"].dtype == log["y_true"].dtype
    assert (log["y_score"] > 0.5).equals(log["y_pred"] == 1)


def test_scores_follow_the_estimator_s_own_class_order():
    model = Answers(
        lambda f: ["setosa"] * len(f),
        classes_=["virginica", "setosa", "versicolor"],
        predict_proba=lambda f: np.tile([0.1, 0.7, 0.2], (len(f), 1)),
    )
    assert run(IRIS, model)["y_score"][0] == {"setosa": 0.7, "versicolor": 0.2, "virginica": 0.1}
    flipped = Answers(np.ones_like, classes_=[1, 0], decision_function=lambda f: [3.0] * len(f))
    assert set(run(FOLDED, flipped, "id")["y_score"]) == {-3.0}


@pytest.mark.parametrize(("model", "never"), [(GaussianNB(), 0), (RidgeClassifier(), -np.inf)])
def test_a_class_that_a_training_fold_lacks(model, never):
    frame = IRIS.with_columns(fold=pl.when(y="setosa").then(0).otherwise("fold"))
    held = run(frame, model).filter(fold=0)
    scores = held["y_score"].struct.unnest()
    assert set(scores["setosa"]) == {never}
    assert (scores["virginica"] > scores["versicolor"]).equals(held["y_pred"] == "virginica")


def test_models_without_scores():
    frame = pe.folds(diabetes()).cast({"y": pl.Int32})
    numbers = run(frame, Ridge(), ["bmi"])
    assert "y_score" not in numbers.columns
    assert (numbers["y_pred"] % 1 != 0).all()
    mixed = run(IRIS, {"rule": Answers(lambda f: ["setosa"] * len(f)), "bayes": GaussianNB()})
    assert mixed["y_score"].is_null().equals(mixed["model"] == "rule")
    assert pe.group_metrics(mixed, pred="y_pred")["n"].to_list() == [150, 150]


def test_a_fitted_model_is_neither_reused_nor_changed():
    options = {"n_estimators": 3, "warm_start": True, "random_state": 0}
    fitted = RandomForestClassifier(**options).fit(IRIS[SEPALS], IRIS["y"])
    trees = list(fitted.estimators_)
    assert_frame_equal(run(IRIS, fitted), run(IRIS, RandomForestClassifier(**options)))
    assert fitted.estimators_ == trees


def test_rows_without_a_truth_are_counted_but_not_fitted_on():
    log = run(FOLDED.with_columns(pl.when(pl.col("id") >= 4).then("y")), Recorder(), "id")
    for fit in recorded():
        assert min(fit.trained) >= 4
        assert fit.truth.dtype == np.int64
    assert pe.group_metrics(log).select("n", "n_missing").row(0) == (56, 4)


@pytest.mark.parametrize(
    ("features", "names"),
    [
        (pl.all(), ["id", "g"]),
        (np.array(["g", "id"]), ["g", "id"]),
        (~cs.by_name("y", "g"), ["id"]),
        (["id", cs.numeric().name.suffix("2")], ["id", "id2", "g2"]),
        ([pl.col("g").sqrt().alias("root"), "id"], ["root", "id"]),
    ],
)
def test_a_selector_skips_the_truth_and_the_protocol_s_columns(features, names):
    for frame in (FOLDED.with_columns(y_weight=1.0), pe.bootstrap_samples(NUMBERED, 1)):
        run(frame, Recorder(), features)
        assert recorded()[0].columns == names


@pytest.mark.parametrize("name", ["*", "^.*$", "value", "a.b"])
def test_any_column_name_will_do(name):
    wanted = run(IRIS, GaussianNB())["y_score"]
    assert run(IRIS.rename({"y": name}), GaussianNB(), truth=name)["y_score"].equals(wanted)
    assert run(IRIS.rename({"number": name}), GaussianNB())["y_score"].equals(wanted)
    renamed = IRIS.rename({"width": name})
    assert run(renamed, GaussianNB(), ["length", name])["y_score"].equals(wanted)
    assert run(renamed, GaussianNB(), cs.float())["y_score"].equals(wanted)
    trained = run(IRIS.rename({"number": name}), GaussianNB(), include_train=True)
    assert trained[name].null_count() == 0


def test_folds_and_row_ids_of_one_s_own():
    frame = IRIS.with_columns(fold=pl.format("Fold{}", "fold"), row=pl.int_range(150) + 1000)
    log = run(frame, GaussianNB())
    assert (log["row"] - 1000).equals(run(IRIS, GaussianNB())["row"])


@pytest.mark.parametrize("terminal", [True, False])
@pytest.mark.parametrize("progress", [True, False])
def test_the_progress_bar_counts_fits_on_a_terminal(terminal, progress, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    run(IRIS, TWO, progress=progress)
    assert ("0/10" in screen.getvalue()) == (terminal and progress)


def test_a_failed_fit_names_the_model_and_the_fold():
    class Picky(Recorder):
        def fit(self, features, truth):
            if len(self.fits) == 5:
                raise RuntimeError("no luck")
            super().fit(features, truth)

    message = "'picky' failed to fit in fold 2 of repeat 1. RuntimeError: no luck"
    with pytest.raises(pe.EvalError, match=message) as error:
        run(pe.folds(NUMBERED, 3, repeats=2), {"picky": Picky()}, "id")
    assert isinstance(error.value.__cause__, RuntimeError)


def scoring(scores, **attributes):
    return Answers(lambda f: ["setosa"] * len(f), predict_proba=scores, **attributes)


@pytest.mark.parametrize(
    ("models", "message"),
    [
        ({}, "maps names to estimators"),
        ([GaussianNB()], "maps names to estimators"),
        ({1: GaussianNB()}, "is text, not 1"),
        ({"a": GaussianNB}, r"Pass an instance: GaussianNB\(\)"),
        ({"a": StandardScaler()}, "without both fit and predict"),
        (Answers(lambda f: ["setosa"]), r"predict in fold 0.*shape \(1,\) for 30 rows"),
        (Answers(lambda f: [0] * len(f)), "predict gave 0, but the classes are 'setosa'"),
        (Answers(lambda f: [np.nan] * len(f)), "predict gave NaN"),
        (scoring(lambda f: np.ones((len(f), 2))), r"shape \(30, 2\) for 30 rows and 3 classes"),
        (scoring(lambda f: np.full((len(f), 3), np.nan)), "predict_proba gave NaN"),
        (scoring(lambda f: np.ones((len(f), 3)), classes_=[0, 1, 2]), "which the truth lacks"),
        (make_pipeline(SVC(decision_function_shape="ovo")), "per pair of classes"),
    ],
)
def test_bad_models(models, message):
    with pytest.raises(pe.EvalError, match=message):
        run(IRIS, models)


def having(**columns):
    return FOLDED.with_columns(**columns)


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (NUMBERED, {}, "Call folds"),
        (FOLDED, {"features": ["id", "y"]}, "'y', which is the truth"),
        (FOLDED, {"features": pl.col("y").alias("x"), "truth": pl.col("y") > 0}, "is the truth"),
        (FOLDED, {"features": "fold"}, "set by the protocol"),
        (FOLDED, {"features": ["id", cs.integer()]}, "'id' more than once"),
        (FOLDED, {"features": cs.string()}, "selects no column"),
        (FOLDED, {"features": {"id", "g"}}, "is a set"),
        (FOLDED, {"features": "idd"}, "Did you mean 'id'"),
        (FOLDED, {"truth": "y_true"}, "no column 'y_true'"),
        (FOLDED, {"classes": [1, 2]}, "holds 0, outside the classes"),
        (having(y=None), {}, "has no values"),
        (having(y=float("nan")), {}, "NaN or infinity"),
        (having(y=pl.Series(["Yes", "yes ", "No"] * 20)), {}, "differ only in case"),
        (having(y_count=2), {}, "counts above 1"),
        *((having(**{name: 1}), {}, f"column '{name}'") for name in ("model", "y_pred", "y_true")),
        (having(row=1), {}, "'row' with nulls, or with a value in several parts"),
        (having(fold=0), {}, "Every row is in fold 0"),
        (having(fold=pl.col("fold").shift()), {}, "'fold' is null in 1 rows"),
        (having(split=pl.lit("val")), {}, "'split' holds 'val'"),
        (having(split=pl.lit("test")), {}, "no rows outside the test part"),
        (pe.split(NUMBERED).filter(split="test"), {}, "no train rows"),
        (pe.split(NUMBERED).filter(split="train"), {}, "no validation or test rows"),
        (pe.bootstrap_samples(FOLDED, 2), {}, "both 'in_bag' and 'fold'"),
        (NUMBERED.with_columns(in_bag=1), {}, "Make it with bootstrap_samples"),
        (
            pe.folds(pl.select(id=pl.int_range(5001), y=1), "loo"),
            {"include_train": True},
            "25,010,001 rows",
        ),
    ],
)
def test_bad_data_raises_before_any_fit(frame, options, message):
    with pytest.raises(pe.EvalError, match=message):
        run(frame, Recorder(), **{"features": "id"} | options)
    assert not recorded()
