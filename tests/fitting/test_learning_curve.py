import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor

import polars_eval as pe
from tests.fitting.models import NUMBERED, SEPALS, Recorder, diabetes, iris, recorded, splits


def run(frame, models, features, **options):
    return pe.learning_curve(frame, models, features, truth="y", progress=False, **options)


def test_the_full_size_equals_cross_validate():
    data = iris()
    found = run(data, GaussianNB(), SEPALS, sizes=[1.0], metric="auc", stratify="y")
    wanted = cross_validate(
        GaussianNB(),
        data[SEPALS],
        data["y"],
        cv=splits(pe.folds(data, stratify="y")),
        scoring="roc_auc_ovr",
        return_train_score=True,
    )
    assert found.rows() == [
        pytest.approx(("GaussianNB", 120, side, "roc_auc", values.mean(), values.std(ddof=1), 5, 0))
        for side, values in (("train", wanted["train_score"]), ("validation", wanted["test_score"]))
    ]


def test_it_shows_overfitting_and_underfitting():
    models = {"memorises": KNeighborsRegressor(1), "flat": Ridge(1e6)}
    found = run(diabetes().lazy(), models, pl.all(), sizes=[1.0, 0.5], k=2)
    assert found.columns == [
        "model",
        "n_train",
        "split",
        "metric",
        "mean",
        "std",
        "n_folds",
        "n_missing",
    ]
    assert found.select("model", "n_train", "split", "metric").rows() == [
        (model, size, side, "rmse")
        for model in models
        for size in (110, 221)
        for side in ("train", "validation")
    ]
    train, validation = found.filter(model="memorises", n_train=221)["mean"]
    assert train == 0 < 60 < validation
    train, validation = found.filter(model="flat", n_train=221)["mean"]
    assert train == pytest.approx(validation, rel=0.05)


def test_subsets_are_nested_stratified_and_apart_from_validation_and_test_rows():
    parts = pe.split(NUMBERED, 0.25, group="g")
    found = run(parts, Recorder(), "id", sizes=[2, 10, 30], k=3, group="g", stratify="y")
    fits = recorded()
    assert [len(fit.trained) for fit in fits] == [2, 10, 30] * 3
    for fit in fits:
        trained, held_out = fit.asked
        assert trained == fit.trained
        assert not {i // 5 for i in trained} & {i // 5 for i in held_out}
        assert not set(parts.filter(split="test")["id"]) & {*trained, *held_out}
    for small, middle, large in zip(fits[::3], fits[1::3], fits[2::3], strict=True):
        assert set(small.trained) < set(middle.trained) < set(large.trained)
        assert set(small.truth) == {0, 1}
        assert abs(middle.truth.sum() - large.truth.sum() / 3) <= 1
    hits = [sum(i % 2 == i // 3 % 2 for i in fit.trained) / 10 for fit in fits[1::3]]
    assert found.filter(n_train=10, split="train")["mean"].item() == pytest.approx(sum(hits) / 3)


def test_sizes_count_only_rows_with_a_truth():
    frame = NUMBERED.with_columns(pl.when(pl.col("id") >= 20).then("y"))
    found = run(frame, Recorder(), "id", sizes=[0.5], k=2, stratify="y")
    assert set(found["n_train"]) == {len(fit.trained) for fit in recorded()} == {10}


def test_an_id_makes_row_order_irrelevant():
    forward, backward = (
        run(frame, Recorder(), "id", sizes=[9], k=2, id="id")
        for frame in (NUMBERED, NUMBERED.reverse())
    )
    assert_frame_equal(forward, backward)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizes": 5}, "must be a list"),
        ({"sizes": []}, "must be a list"),
        ({"sizes": [0.0]}, "holds 0.0"),
        ({"sizes": [1.5]}, "holds 1.5"),
        ({"sizes": [49]}, "up to 48, the smallest training set"),
        ({"sizes": [0.5, 1]}, "Write 1.0"),
        ({"metric": "acuracy"}, "Did you mean 'accuracy'"),
        ({"average": "none"}, "one per model"),
        ({"positive": 7}, "positive=7 is neither"),
        ({"k": 100}, "only 60 rows"),
    ],
)
def test_bad_arguments_raise_before_any_fit(options, message):
    with pytest.raises(pe.EvalError, match=message):
        run(NUMBERED, Recorder(), "id", **options)
    assert not recorded()


def test_rows_without_a_truth_are_counted_and_never_learnt_from():
    frame = pl.DataFrame({"x": range(60), "y_true": [0, 1, None] * 20})
    curve = pe.learning_curve(frame, DummyClassifier(), "x", sizes=[10], k=3)
    assert curve.select("split", "n_missing").rows() == [("train", 0), ("validation", 20)]
