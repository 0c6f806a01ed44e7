"""Curves for each class, thinned, and averaged over folds."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe
from tests.logs import random_log
from tests.routes import close_to

both_curves = pytest.mark.parametrize("curve", [pe.roc, pe.pr])
LOG = random_log(7, rows=200)
FOLDS = [fold for fold in LOG.drop_nulls().partition_by("g") if fold["y"].n_unique() == 2]


@both_curves
def test_each_class_against_the_rest(curve):
    log = random_log(7, classes=3)
    result = curve(log, "y", "s", by="g", weight="w", classes=[2, 0, 1])
    assert result.filter(g=0)["label"].unique(maintain_order=True).to_list() == [2, 0, 1]
    for label in range(3):
        own = pl.col("s").struct.field(str(label))
        expected = curve(log, pl.col("y") == label, own, by="g", weight="w")
        assert_frame_equal(result.filter(label=label).drop("label"), expected)
        assert_frame_equal(curve(log, "y", "s", by="g", weight="w", positive=label), expected)


@both_curves
@pytest.mark.parametrize("low_memory", [False, True])
def test_counts_and_order_of_rows(curve, low_memory):
    twice = curve(pl.concat([LOG.reverse(), LOG.head(50)]), "y", "s", by="g")
    counted = LOG.with_columns(y_count=1 + (pl.int_range(pl.len()) < 50))
    assert_frame_equal(curve(counted, "y", "s", by="g", low_memory=low_memory), twice)


@pytest.mark.parametrize("low_memory", [False, True])
def test_rates_are_exact_quotients(low_memory):
    log = pl.DataFrame({"y_true": [0, 1] * 49, "y_score": range(98)})  # 49 * (1 / 49) < 1
    rates = [k / 49 for k in range(50)]
    roc, pr = log.eval.roc(low_memory=low_memory), log.eval.pr(low_memory=low_memory)
    assert sorted(set(roc["tpr"])) == sorted(set(roc["fpr"])) == rates
    assert sorted(set(pr["recall"])) == rates[1:]


@both_curves
@pytest.mark.parametrize("max_points", [2, 7, 1000])
def test_thinning_keeps_the_ends_and_the_area(curve, max_points):
    full, thinned = (curve(LOG, "y", "s", by="g", max_points=n) for n in (None, max_points))
    for whole, part in zip(full.partition_by("g"), thinned.partition_by("g"), strict=True):
        assert len(part) <= max_points
        assert len(part) == len(whole) or len(whole) > max_points
        assert_frame_equal(part[[0, -1]], whole[[0, -1]])
        assert_frame_equal(
            part, whole.filter(pl.col("threshold").is_in(part["threshold"].implode()))
        )


def test_thinning_keeps_the_high_precision_end():
    rank = pl.int_range(20_000)
    log = pl.select(y_true=(rank < 40) & (rank % 4 < 3), y_score=-rank)
    assert len(log.eval.pr(max_points=50).filter(pl.col("precision") > 0.7)) > 10


def test_mean_roc():
    result = LOG.eval.roc("y", "s", across="g", max_points=21)
    grid = np.arange(21) / 20
    curves = [sk.roc_curve(fold["y"], fold["s"]) for fold in FOLDS]
    heights = [np.interp(grid, fpr, tpr) for fpr, tpr, _ in curves]
    area = np.mean([sk.roc_auc_score(fold["y"], fold["s"]) for fold in FOLDS])
    assert result["fpr"].to_list() == grid.tolist()
    assert result["tpr"].to_list() == close_to(np.mean(heights, axis=0))
    assert result["std"].to_list() == close_to(np.std(heights, axis=0, ddof=1))
    assert result.select("roc_auc", "n_curves").unique().rows() == close_to([(area, 2)])


def test_mean_pr():
    result = LOG.eval.pr("y", "s", across="g", max_points=21)
    grid = np.arange(21) / 20
    curves = [sk.precision_recall_curve(fold["y"], fold["s"]) for fold in FOLDS]
    heights = [[p[(r >= x) & (r > 0)][-1] for x in grid] for p, r, _ in curves]
    area = np.mean([sk.average_precision_score(fold["y"], fold["s"]) for fold in FOLDS])
    prevalence = np.mean([fold["y"].mean() for fold in FOLDS])
    assert result["recall"].to_list() == grid.tolist()
    assert result["precision"].to_list() == close_to(np.mean(heights, axis=0))
    constants = result.select("average_precision", "prevalence", "n_curves").unique()
    assert constants.rows() == close_to([(area, prevalence, 2)])
