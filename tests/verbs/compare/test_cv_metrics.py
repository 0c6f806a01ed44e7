"""Summaries over folds, against NumPy and SciPy."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from tests.logs import random_log
from tests.routes import close_to

ROW = pl.int_range(pl.len())
LOG = random_log(6, rows=120).select(y_true="y", y_pred="p", fold=ROW % 5, repeat=ROW // 60)


@pytest.mark.parametrize(
    ("columns", "arguments", "ratio"),
    [
        (["fold"], {}, 1 / 4),
        (["fold"], {"level": 0.8, "test_train_ratio": 0.1}, 0.1),
        (["repeat", "fold"], {}, 1 / 4),
        (["repeat"], {"test_train_ratio": 0.25}, 0.25),
        (["repeat"], {}, None),
        (["repeat"], {"fold": "repeat"}, 1),
    ],
)
def test_nadeau_and_bengio_interval(columns, arguments, ratio):
    log = LOG.select("y_true", "y_pred", *columns)
    values = [f1_score(fold["y_true"], fold["y_pred"]) for fold in log.partition_by(columns)]
    k, mean, std = len(values), np.mean(values), np.std(values, ddof=1)
    bounds = (None, None)
    if ratio is not None:
        level = arguments.get("level", 0.95)
        bounds = stats.t.interval(level, k - 1, mean, std * np.sqrt(1 / k + ratio))
    pooled = f1_score(log["y_true"], log["y_pred"])
    expected = ("binary", "f1", mean, std, *bounds, pooled, k, 0, 120, 0)
    assert log.eval.cv_metrics(metrics="f1", **arguments).rows() == close_to([expected])


def test_each_repeat_can_be_summarised_alone():
    result = LOG.eval.cv_metrics(metrics="f1", repeat=None)
    assert result.select("repeat", "n_folds").rows() == [(0, 5), (1, 5)]


def test_null_fold_is_missing():
    log = LOG.drop("repeat").with_columns(pl.col("fold").replace(0, None))
    result, without = (rows.eval.cv_metrics() for rows in (log, log.drop_nulls()))
    assert result.drop("n_missing").rows() == close_to(without.drop("n_missing").rows())
    assert set(result["n_missing"]) == {24}


def test_leave_one_out_has_a_mean_only_for_means_over_rows():
    log = pl.DataFrame({"y_true": [1, 1, 0, 0], "y_score": [0.9, 0.3, 0.6, 0.1], "fold": range(4)})
    result = log.eval.cv_metrics(metrics=["accuracy", "brier", "f1", "recall", "auc"])
    assert result["mean"].to_list() == close_to([0.5, 0.2175, None, None, None])
    assert result["pooled"].to_list() == close_to([0.5, 0.2175, 0.5, 0.5, 0.75])


@pytest.mark.parametrize(("folds", "std"), [([0, 0, 0, 0], None), ([0, 0, 1, 1], 0)])
def test_no_interval_without_spread(folds, std):
    log = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_pred": [1, 1, 1, 1], "fold": folds})
    result = log.eval.cv_metrics(metrics="accuracy")
    assert result.select("mean", "std", "lower", "upper").row(0) == (0.5, std, None, None)


def test_each_class_and_average_summarises_its_own_folds():
    log = random_log(6, classes=3).select(y_true="y", y_pred="p", fold="g").drop_nulls()
    options = {"metrics": "recall", "average": ["macro", "none"]}
    folds = log.eval.group_metrics(by="fold", **options)
    expected = folds.group_by("average", "label", maintain_order=True).agg(
        pl.col("recall").mean(), n_undefined=pl.col("recall").null_count()
    )
    result = log.eval.cv_metrics(**options).select("average", "label", "mean", "n_undefined")
    assert result.rows() == close_to(expected.rows())
    assert result["n_undefined"].to_list() == [0, 0, 0, 2]
