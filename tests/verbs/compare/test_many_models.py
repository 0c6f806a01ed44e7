"""The default tests of `compare`, and lists of models, metrics and ids."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from tests.inference.logs import binary, ends, numbers, only, stacked

BOTH = [pl.col("y_score").alias("a"), pl.col("other").alias("b")]


def graded_models(count, rows=1000):
    """From 95% down to 59% accurate, with a score on the side of each prediction."""
    rng = np.random.default_rng(0)
    truth, errors = rng.random(rows) < 0.4, np.linspace(0.05, 0.41, count)
    flagged = {f"m{i}": truth ^ (rng.random(rows) < error) for i, error in enumerate(errors)}
    scores = {name: (own + rng.random(rows)) / 2 for name, own in flagged.items()}
    return pl.DataFrame({"y_true": truth, **scores}), list(scores)


@pytest.mark.parametrize(
    ("count", "metric", "method"),
    [(40, "f1", "influence"), (40, "roc_auc", "delong"), (10, "break_even", "bootstrap")],
)
def test_the_clear_pairs_among_many_models_are_significant(count, metric, method):
    log, names = graded_models(count)
    result = pe.compare(log, score=names, metric=metric, n_resamples=200)
    assert (len(result), set(result["method"])) == (count * (count - 1) // 2, {method})
    assert (result.filter(pl.col("diff") > 0.2)["p_adjusted"] < 0.001).mean() == 1
    assert (result.filter(pl.col("diff").abs() < 0.02)["p_adjusted"] > 0.05).mean() in (1, None)


@pytest.mark.parametrize("paired", [True, False])
def test_a_list_of_metrics_equals_a_call_for_each(paired):
    log = stacked(binary()).with_columns(y_true=pl.when(pl.col("row") > 9).then("y_true"))
    log = pl.concat(
        [log, log.filter(pl.col("row") < 200, model="a").with_columns(model=pl.lit("c"))]
    )
    metrics, options = (
        ["selection_rate", "roc_auc", "accuracy", "brier"],
        {"by": "site", "paired": paired},
    )
    alone = pl.concat(pe.compare(log, metric=metric, **options) for metric in metrics)
    together = pe.compare(log, metric=metrics, **options)
    assert_frame_equal(together, alone.sort("site", maintain_order=True))


def test_a_list_of_ids_pairs_the_rows_that_agree_in_all():
    log = stacked(binary()).with_columns(query=pl.col("row") // 7, item=pl.col("row") % 7)
    assert_frame_equal(pe.compare(log.drop("row"), id=["query", "item"]), pe.compare(log))
    assert_frame_equal(pe.compare(log, id="query"), pe.compare(log, cluster="query"))
    with pytest.raises(pe.EvalError, match="id= is empty"):
        pe.compare(log, id=[])


def test_the_test_of_a_mean_is_the_paired_t_test():
    log = numbers().with_columns(other=pl.col("y_pred") + np.linspace(-1, 1.1, 200))
    row = only(pe.compare(log, pred=["y_pred", "other"], metric="mean_error"))
    wanted = stats.ttest_rel(log["y_pred"], log["other"])
    assert (row["statistic"], row["p_value"]) == pytest.approx((wanted.statistic, wanted.pvalue))
    assert (row["lower"], row["upper"]) == pytest.approx(wanted.confidence_interval())


@pytest.mark.parametrize("metric", ["f1", "roc_auc", "average_precision"])
def test_influence_agrees_with_the_bootstrap_under_weights_and_clusters(metric):
    options = {"score": BOTH, "metric": metric, "weight": "w", "cluster": "user"}
    low, high = ends(pe.compare(binary(3000), method="bootstrap", **options))
    assert ends(pe.compare(binary(3000), **options)) == pytest.approx(
        (low, high), abs=(high - low) / 10
    )


def two_samples(right, rows):
    counts = [right[0], rows[0] - right[0], right[1], rows[1] - right[1]]
    return pl.DataFrame(
        {"model": list("aabb"), "y_true": 1, "y_pred": [1, 0] * 2, "y_count": counts}
    )


@pytest.mark.parametrize(("right", "rows"), [((56, 48), (70, 80)), ((10, 0), (10, 20))])
def test_two_accuracies_get_newcombe_s_interval(right, rows):
    tests = list(map(stats.binomtest, right, rows))
    a, b = (test.statistic for test in tests)
    of_a, of_b = (test.proportion_ci(method="wilson") for test in tests)
    down, up = np.hypot(a - of_a.low, of_b.high - b), np.hypot(of_a.high - a, b - of_b.low)
    found = ends(pe.compare(two_samples(right, rows), paired=False))
    assert found == pytest.approx((a - b - down, a - b + up))


def test_the_unpaired_p_value_is_the_level_at_which_the_interval_reaches_zero():
    log = two_samples((56, 48), (70, 80))
    p_value = only(pe.compare(log, paired=False))["p_value"]
    at_that_level = only(pe.compare(log, paired=False, level=1 - p_value))
    assert at_that_level["lower"] == pytest.approx(0, abs=5e-4)
    assert at_that_level["p_value"] == pytest.approx(p_value)


def test_a_small_sample_that_is_perfect_by_luck_proves_nothing():
    assert only(pe.compare(two_samples((16, 9000), (16, 10_000)), paired=False))["p_value"] > 0.1
    assert only(pe.compare(two_samples((99, 9000), (99, 10_000)), paired=False))["p_value"] < 0.01


def test_an_unpaired_model_that_a_group_lacks_gives_a_null_row():
    log = stacked(binary()).filter((pl.col("model") == "a") | (pl.col("site") == "west"))
    east, west = pe.compare(log, by="site", paired=False).iter_rows(named=True)
    assert (east["diff"], east["p_value"], east["n"]) == (None, None, len(log.filter(site="east")))
    assert 0 < west["p_value"] < 1


def test_too_many_pairs_are_refused():
    log = pl.DataFrame({"model": range(20_000), "y_true": 1, "y_pred": 1, "row": 0})
    for paired in (True, False):
        with pytest.raises(pe.EvalError, match="Pass baseline="):
            pe.compare(log, paired=paired)
