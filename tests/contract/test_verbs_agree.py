"""A p-value agrees with its interval, and two verbs give one question one answer."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.benchmarks.coverage_worlds import Binary

METRICS = ["accuracy", "recall", "f1", "roc_auc", "average_precision", "log_loss", "break_even"]
WORLDS = {
    "plain": Binary(60, other_auc=0.65),
    "few errors": Binary(100, 0.2, 0.98, other_auc=0.9),
    "weights": Binary(80, random_weights=True, other_auc=0.65),
    "clusters": Binary(120, cluster_size=6, other_auc=0.6),
}
TEST = ["diff", "std_error", "lower", "upper", "p_value"]


@pytest.fixture(scope="module", params=WORLDS)
def case(request):
    world = WORLDS[request.param]
    log = world.draw(np.random.default_rng(0), 60).drop("y_pred", "other_pred")
    log = log.rename({"y_score": "a", "other_score": "b"}).with_row_index("row")
    log = log.unpivot(
        ["a", "b"], index=pl.exclude("a", "b"), variable_name="model", value_name="y_score"
    )
    return log, {"by": "trial", "n_resamples": 199, **world.arguments}


def assert_agrees(result, level, lower="lower", upper="upper", nothing=0):
    result = result.drop_nulls(["p_value", lower, upper])
    excludes = (result[lower] > nothing) | (result[upper] < nothing)
    assert 0 < excludes.sum() < len(result)
    assert excludes.to_list() == (result["p_value"] < 1 - level).to_list()


@pytest.mark.parametrize("level", [0.8, 0.95])
@pytest.mark.parametrize("paired", [True, False])
def test_compare_s_p_value_agrees_with_its_interval(case, paired, level):
    log, options = case
    assert_agrees(pe.compare(log, metric=METRICS, paired=paired, level=level, **options), level)


def test_so_does_that_of_gaps_with_both_its_intervals(case):
    log, options = case
    found = pe.gaps(log, across="model", metrics=METRICS, **options)
    assert_agrees(found, 0.95)
    assert_agrees(found, 0.95, "ratio_lower", "ratio_upper", 1)


def test_so_does_that_of_compare_folds(case):
    log, _ = case
    values = pe.group_metrics(log, by=["trial", (pl.col("row") % 4).alias("fold")], metrics="brier")
    assert_agrees(pe.compare_folds(values, "brier", by="trial"), 0.95)


def test_gaps_is_an_unpaired_comparison(case):
    log, options = case
    gaps = pe.gaps(log.drop("row"), across="model", baseline="b", metrics=METRICS, **options)
    assert_frame_equal(gaps[TEST], pe.compare(log, metric=METRICS, paired=False, **options)[TEST])


@pytest.mark.parametrize("paired", [True, False])
def test_check_reads_the_intervals_of_the_other_verbs(case, paired):
    log, options = case
    rules = {"at_most": dict.fromkeys(METRICS, 1), "no_worse_than": dict.fromkeys(METRICS, 0.1)}
    found = pe.check(log, baseline="b", paired=paired, **rules, **options)
    shown = ["estimate", "lower", "upper", "n"]
    assert_frame_equal(
        found.filter(rule="at_most")[shown], pe.intervals(log, metrics=METRICS, **options)[shown]
    )
    compared = pe.compare(log, metric=METRICS, paired=paired, **options).rename(
        {"diff": "estimate"}
    )
    assert_frame_equal(found.filter(rule="no_worse_than")[shown], compared[shown])


@pytest.mark.parametrize(("a", "b"), [((38, 40), (396, 400)), ((33, 40), (372, 400))])
def test_a_small_group_against_a_large_one(a, b):
    counts = [a[0], a[1] - a[0], b[0], b[1] - b[0]]
    log = pl.DataFrame(
        {"model": list("aabb"), "y_true": 1, "y_pred": [1, 0] * 2, "y_count": counts}
    )
    gap = pe.gaps(log, across="model", metrics="accuracy")
    assert_frame_equal(gap[TEST], pe.compare(log, paired=False)[TEST])
    assert (gap["p_value"] < 0.05).equals(gap["upper"] < 0, check_names=False)


def test_a_standard_error_is_the_spread_of_the_estimates():
    log = Binary(400, cluster_size=4).draw(np.random.default_rng(0), 400)
    found = pe.intervals(log, by="trial", cluster="cluster", metrics=METRICS[:-1])
    ratio = (pl.col("std_error") ** 2).mean().sqrt() / pl.col("estimate").std()
    assert found.group_by("metric").agg(ratio)["std_error"].to_list() == pytest.approx(
        [1] * 6, abs=0.12
    )


@pytest.mark.parametrize("copies", [1, 2])
def test_ids_that_start_anew_in_each_group_pair_nothing(copies):
    row, is_b = pl.int_range(200) % 100, pl.int_range(200) >= 100
    log = pl.concat(
        [pl.select(row=row, model=is_b, y_true=True, y_pred=row < 50 + 6 * is_b)] * copies
    )
    gap = pe.gaps(log, across="model", baseline=True, metrics="accuracy")
    assert_frame_equal(gap[TEST], pe.compare(log, paired=False)[TEST])
    assert gap["p_value"].item() == pytest.approx(0.395, abs=0.02)
