"""pe.mean and pe.RowMetric, in every verb that takes metrics."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe
from tests.logs import random_log
from tests.routes import both_routes, close_to, raises

GRADE = pe.mean("grade")


def graded(models=3, questions=120):
    """Questions come in passages of four, which are easy or hard for every model."""
    rng = np.random.default_rng(0)
    ease = rng.normal(size=questions // 4).repeat(4)
    return pl.concat(
        pl.DataFrame({"question": range(questions)}).with_columns(
            model=pl.lit(f"m{index}"),
            passage=pl.col("question") // 4,
            grade=ease + rng.normal(size=questions) > 1 - index,
        )
        for index in range(models)
    )


@both_routes
def test_mean_of_a_column_or_an_expression(route):
    log = pl.DataFrame({"grade": [1, 4, None, 2], "w": [1, 2, 5, 1]})
    assert route(log, GRADE) == close_to(7 / 3)
    assert route(log, GRADE, weight="w") == close_to(11 / 4)
    assert route(log, pe.mean(pl.col("grade") > 1, name="^pass: 1$"), count="w") == close_to(3 / 4)
    assert route(log.clear(), GRADE) is None


def test_a_null_value_is_counted_as_missing():
    log = pl.DataFrame({"a": [1.0, None, 3.0], "b": [2, 5, 4]})
    found = pe.group_metrics(log, metrics=[pe.mean("a"), pe.mean("b")])
    assert found.select("n", "n_missing", "a", "b").row(0) == (2, 1, 2, pytest.approx(11 / 3))


@pytest.mark.parametrize("other", ["accuracy", "mae", "roc_auc"])
def test_beside_a_metric_that_needs_a_truth(other):
    log = random_log(1).with_columns(pl.when(pl.col("w") > 0.5).then("y"), grade=pl.col("w") ** 2)
    given = {"score": "s"} if other == "roc_auc" else {"pred": "p"}
    for verb in (pe.group_metrics, pe.intervals):
        found, alone = (verb(log, "y", metrics=m, **given) for m in ([other, GRADE], other))
        assert_frame_equal(found.head(1).select(alone.columns), alone)
    assert found.select("estimate", "n").row(1) == close_to((log["grade"].mean(), 60))


@pytest.mark.parametrize("options", [{}, {"cluster": "passage"}], ids=str)
def test_leaderboard_equals_the_mean_error_against_zero(options):
    log, as_error = graded(), {"truth": pl.lit(0), "pred": "grade"}
    found = pe.intervals(log, metrics=GRADE, **options)
    expected = pe.intervals(log, metrics="mean_error", **as_error, **options)
    assert found["estimate"].to_list() == close_to(expected["estimate"].to_list())
    assert (found["lower"] - expected["lower"]).abs().max() < 0.02
    assert "grade" in found.eval.plot().to_json().lower()
    found = pe.compare(log, metric=GRADE, id="question", **options)
    means = dict(log.group_by("model").agg(pl.col("grade").mean()).rows())
    for a, b, diff, p_value in found.select("model_a", "model_b", "diff", "p_value").rows():
        assert diff == close_to(means[a] - means[b])
        assert p_value < 0.01


def test_folds_and_windows():
    log = graded(1).with_columns(fold=pl.col("question") % 3)
    by_fold = log.group_by("fold").agg(pl.col("grade").mean()).sort("fold")["grade"]
    found = pe.cv_metrics(log, metrics=GRADE)
    assert found.select("mean", "std").row(0) == close_to((by_fold.mean(), by_fold.std()))
    day = pl.lit(date(2024, 1, 1)) + pl.duration(days="fold")
    found = pe.over_time(log.with_columns(day=day), time="day", every="1d", metrics=GRADE)
    assert found["grade"].to_list() == close_to(by_fold.to_list())


@both_routes
@pytest.mark.parametrize(
    ("values", "message"),
    [([1.0, np.nan], "holds NaN"), ([1.0, np.inf], "is infinite"), (["A", "B"], "hold numbers")],
)
def test_bad_values(route, values, message):
    with raises(route, f"value column 'grade'.*{message}"):
        route(pl.DataFrame({"grade": values}), GRADE)


def test_arguments_that_a_mean_would_ignore():
    log = pl.DataFrame({"grade": [1], "a": [1], "b": [0]})
    with pytest.raises(pe.EvalError, match="unpivot"):
        pe.group_metrics(log, pred=["a", "b"], metrics=GRADE)
    with pytest.raises(pe.EvalError, match="no classes to average"):
        pe.group_metrics(log, metrics=GRADE, average="macro")
    with pytest.raises(pe.EvalError, match="one column"):
        pe.mean(["a", "b"])
    with pytest.raises(pe.EvalError, match=r'pass pe.mean\("grade"\)'):
        pe.group_metrics(log, metrics="mean")


@both_routes
def test_own_loss(route):
    log = random_log(2)
    under = pe.RowMetric("shortfall", lambda truth, pred: (truth - pred).clip(0))
    expected = sk.mean_pinball_loss(log["w"], log["s"], alpha=1, sample_weight=log["p"])
    assert route(log, under, truth="w", pred="s", weight="p") == close_to(expected)
    assert pe.group_metrics(log, "w", "s", metrics="shortfall").columns[-1] == "shortfall"


@both_routes
@pytest.mark.parametrize(
    "loss", [lambda y, p: (y - p).sqrt(), lambda y, p: pl.when(y > p).then(1)], ids=["nan", "null"]
)
def test_an_undefined_loss_raises(route, loss):
    log = pl.DataFrame({"y_true": [2, 1, None], "y_pred": [1, 2, 3]})
    with raises(route, "The loss 'partial' is NaN or null"):
        route(log, pe.RowMetric("partial", loss))
    assert route(log[[0, 2]], pe.RowMetric("partial", loss)) == 1


@pytest.mark.parametrize(
    "loss",
    [
        lambda y, p: (y - p).abs().mean(),
        lambda y, p: (y - p) / y.std(),
        lambda y, p: y - p.shift(),
        lambda y, p: y - pl.col("price"),
        lambda error: error,
        lambda y, p: 1.0,
    ],
)
def test_a_loss_reads_one_row(loss):
    with pytest.raises(pe.EvalError, match="must turn one row's truth and prediction"):
        pe.RowMetric("wrong", loss)


def test_the_report_keeps_the_columns_that_its_metrics_read():
    log = random_log(1).rename({"y": "y_true", "s": "y_score"})
    page = pe.report(log, metrics=[pe.mean("w", name="Latency"), pe.cost({(1, 0): "p"})])
    assert "Latency" in page.to_json()
