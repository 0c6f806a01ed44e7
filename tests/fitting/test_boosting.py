"""Real LightGBM, XGBoost and CatBoost models, on categorical and missing features."""

import numpy as np
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import polars_eval as pe
from tests.extras import from_dev_extra
from tests.fitting.models import splits

SETTINGS = {
    "lightgbm": ("LGBM", {"n_jobs": 1, "verbose": -1, "min_data_per_group": 5}),
    "xgboost": ("XGB", {"n_jobs": 1, "enable_categorical": True}),
    "catboost": ("CatBoost", {"thread_count": 1, "verbose": 0, "allow_writing_files": False}),
}
FEATURES = ["amount", "visits", "member", "shop"]


def booster(library, kind="Classifier", **settings):
    module = from_dev_extra(library)
    prefix, quiet = SETTINGS[library]
    return getattr(module, prefix + kind)(n_estimators=10, learning_rate=0.5, **quiet, **settings)


def with_categories(library, kind="Classifier"):
    return booster(library, kind, **{"cat_features": ["shop"]} if library == "catboost" else {})


def _orders():
    """The class follows from the shop and from whether the amount is missing. One shop is rare."""
    rng, n = np.random.default_rng(0), 360
    shop, missing = rng.integers(4, size=n), rng.random(n) < 0.3
    shop[0] = 4
    frame = pl.DataFrame(
        {
            "amount": pl.Series(np.where(missing, np.nan, 1 + rng.random(n)), nan_to_null=True),
            "visits": [None, 1, 2] * (n // 3),
            "member": [None, True, False, True] * (n // 4),
            "shop": pl.Series(np.array(list("dbcae"))[shop], dtype=pl.Categorical),
            "y": np.where(missing, 2, shop % 2),
            "w": rng.exponential(size=n),
        }
    )
    return pe.folds(frame, 3, stratify="y")


ORDERS = _orders()
every_library = pytest.mark.parametrize("library", SETTINGS)


def run(model, features=FEATURES, frame=ORDERS, **options):
    options = {"truth": "y", "progress": False} | options
    return pe.cross_predict(frame, model, features, **options).sort("row")


@every_library
@pytest.mark.parametrize("kind", ["Classifier", "Regressor"])
def test_the_log_equals_a_loop_written_in_pandas(library, kind):
    log = run(with_categories(library, kind), as_pandas=True, fit_params={"sample_weight": "w"})
    data = (
        ORDERS.cast({"shop": pl.String}).to_pandas().astype({"shop": "category", "member": float})
    )
    for train, held in splits(ORDERS):
        model = with_categories(library, kind)
        model.fit(data[FEATURES].iloc[train], data.y[train], sample_weight=data.w[train])
        rows = data[FEATURES].iloc[held]
        assert log["y_pred"][held].to_numpy() == pytest.approx(model.predict(rows).ravel())
        if kind == "Classifier":
            scores = log["y_score"][held].struct.unnest().to_numpy()
            assert scores == pytest.approx(model.predict_proba(rows))
    assert (log["y_pred"].round() == log["y_true"]).mean() > 0.95


@every_library
def test_numbers_with_nulls_need_no_pandas(library):
    log = run(booster(library), FEATURES[:3], truth=pl.col("y") == 2)
    assert pe.group_metrics(log).select("accuracy", "roc_auc").row(0) == pytest.approx((1, 1), 0.02)


@pytest.mark.parametrize(
    ("library", "dtype"),
    [("xgboost", pl.Categorical), ("catboost", pl.String), ("catboost", pl.Enum(list("abcde")))],
)
def test_categories_that_a_library_reads_from_polars(library, dtype):
    log = run(with_categories(library), frame=ORDERS[1:].cast({"shop": dtype}))
    assert (log["y_pred"] == log["y_true"]).mean() > 0.95


def test_all_three_in_one_selection():
    models = {library: with_categories(library) for library in SETTINGS}
    orders = ORDERS.drop("fold").with_columns(day=pl.int_range(pl.len()).cast(pl.Date))
    found = pe.select_model(
        orders, models, FEATURES, truth="y", metric="log_loss", time="day", k=2, as_pandas=True
    )
    assert found.validation["n_folds"].to_list() == [2, 2, 2]
    assert found.test["estimate"].item() < 0.1


@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model,
        make_pipeline,
        lambda model: GridSearchCV(make_pipeline(model), {}),
        lambda model: StackingClassifier([("m", model)]),
    ],
)
def test_a_category_that_would_crash_python_is_refused(library, wrap):
    with pytest.raises(pe.EvalError, match=r"'shop' as Categorical.*as_pandas=True"):
        run(wrap(with_categories(library)))


@pytest.mark.parametrize("library", ["lightgbm", "catboost"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Date, pl.Duration, pl.List(pl.Int64)], ids=str)
def test_so_are_other_features_that_would(library, dtype):
    with pytest.raises(pe.EvalError, match="crashes Python"):
        run(
            booster(library),
            frame=ORDERS.with_columns(shop=pl.Series([None], dtype=dtype).first()).cast(
                {"shop": dtype}
            ),
        )


def test_a_pipeline_that_encodes_the_category_is_not_refused():
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["shop"]), sparse_threshold=0
    )
    log = run(make_pipeline(encode, booster("lightgbm")), frame=ORDERS.filter(pl.col("y") < 2))
    assert (log["y_pred"] == log["y_true"]).mean() > 0.95


@pytest.mark.parametrize(
    ("library", "options", "advice"),
    [
        ("xgboost", {}, "as_pandas=True, which gives every fit all the categories"),
        ("xgboost", {"truth": pl.col("y").cast(pl.String)}, "number them"),
        ("lightgbm", {"frame": ORDERS.cast({"shop": pl.String}), "as_pandas": True}, "pl.Categ"),
        (
            "catboost",
            {"frame": ORDERS.with_columns(pl.col("shop").shift()), "as_pandas": True},
            "give 'shop' one with fill_null",
        ),
    ],
)
def test_a_library_s_own_failure_comes_with_the_fix(library, options, advice):
    with pytest.raises(pe.EvalError, match=advice):
        run(with_categories(library), **options)
