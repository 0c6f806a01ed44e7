"""What "auto" gives: each method against an independent route to the same interval."""

import tracemalloc

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from polars_eval._inference.resampling import bootstrap
from polars_eval._metrics.kinds.ranked import Ranked
from polars_eval._statistics.design import Design
from tests.benchmarks.logs import generate_matrix
from tests.inference.logs import CLASSES, binary, ends, few_positives, numbers, only, three_classes

DESIGNS = [{}, {"weight": "w"}, {"cluster": "user"}, {"weight": "w", "cluster": "user"}]


def table(tp, fp, fn, tn):
    return pl.DataFrame(
        {"y_true": [1, 0, 1, 0], "y_pred": [1, 1, 0, 0], "y_count": [tp, fp, fn, tn]}
    )


def assert_close(found, wanted, share):
    """To within a share of the interval's width."""
    assert found == pytest.approx(tuple(wanted), abs=share * (wanted[1] - wanted[0]))


@pytest.mark.parametrize("counts", [(10, 4, 0, 86), (3, 0, 9, 500), (400, 90, 200, 10**7)])
def test_cells_give_the_percentiles_of_jeffreys_distribution(counts):
    tp, fp, fn, tn = stats.dirichlet.rvs(np.add(counts, 0.5), 200_000, random_state=0).T
    wanted = {"f1": 2 * tp / (2 * tp + fp + fn), "youden_j": tp / (tp + fn) - fp / (fp + tn)}
    for metric, draws in wanted.items():
        row = only(pe.intervals(table(*counts), metrics=metric))
        lower, upper = np.quantile(draws, [0.025, 0.975])
        stretched = min(lower, row["estimate"]), max(upper, row["estimate"])
        assert row["method"] == "cells"
        assert_close((row["lower"], row["upper"]), stretched, 0.03)


def test_cells_of_negatives_that_weigh_100_give_the_raw_counts_interval_rescaled():
    weight = pl.when(y_true=1).then(1).otherwise(100)
    found = ends(pe.intervals(table(40, 2, 10, 300), metrics="precision", weight=weight))
    raw = np.array(stats.beta.interval(0.95, 40.5, 2.5))
    assert_close(found, raw / (raw + 100 * (1 - raw)), 0.04)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_on_a_large_log_it_agrees_with_the_bootstrap_and_never_resamples(design, monkeypatch):
    log = binary(6000).with_columns(user=pl.col("y_score").rank("ordinal") // 4)
    options = {
        "metrics": ["recall", "mcc", "tp", "gini", "average_precision", "log_loss"],
        **design,
    }
    wanted = pe.intervals(log, method="bootstrap", n_resamples=2000, **options)
    monkeypatch.setattr(bootstrap, "replicate", None)
    found = pe.intervals(log, **options)
    for own, other in zip(
        *(t.select("lower", "upper").rows() for t in (found, wanted)), strict=True
    ):
        assert_close(own, other, 0.08)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_so_do_the_averages_of_a_large_log(average, monkeypatch):
    log = three_classes(5000).with_columns(pl.col("^p_.*$").round(1))
    options = {"score": CLASSES, "metrics": ["f1", "mcc", "roc_auc", "average_precision"]}
    options["average"] = average
    wanted = pe.intervals(log, method="bootstrap", n_resamples=1500, **options)
    monkeypatch.setattr(bootstrap, "replicate", None)
    found = pe.intervals(log, **options)
    for own, other in zip(
        *(t.select("lower", "upper").rows() for t in (found, wanted)), strict=True
    ):
        assert_close(own, other, 0.08)


@pytest.mark.parametrize("metric", ["roc_auc", "average_precision"])
def test_each_row_s_pull_is_the_metric_s_derivative_by_its_weight(metric):
    log = binary(60).with_columns(
        pl.col("y_score").round(1), group=pl.col("row").cast(pl.UInt32) % 2
    )
    design = Design.of(log.select("group", n=1, importance="w"), 2)
    ranked = Ranked(design, log["y_true"].to_numpy() == 1, log["y_score"])
    _, slopes = ranked.auc() if metric == "roc_auc" else ranked.average_precision()
    moved = log.join(
        log.select(moved="row", its_group="group"), left_on="group", right_on="its_group"
    )
    up, down = (
        pe.group_metrics(
            moved,
            by="moved",
            metrics=metric,
            weight=pl.col("w") + step * (pl.col("row") == pl.col("moved")),
        )[metric]
        for step in (1e-5, -1e-5)
    )
    np.testing.assert_allclose(ranked.by_row(slopes), (up - down) / 2e-5, atol=1e-8)


def test_a_symmetric_mean_gets_the_t_interval():
    errors = np.linspace(-1, 2, 12)
    found = ends(pe.intervals(pl.DataFrame({"e": errors}), metrics=pe.mean("e")))
    assert found == pytest.approx(stats.ttest_1samp(errors, 0).confidence_interval())


@pytest.mark.parametrize("passes", [0, 7, 30])
def test_a_mean_of_zeros_and_ones_gets_wilson_s_interval(passes):
    log = pl.DataFrame({"passed": np.arange(30) < passes})
    wanted = stats.binomtest(passes, 30).proportion_ci(method="wilson")
    assert ends(pe.intervals(log, metrics=pe.mean("passed"))) == pytest.approx(wanted)


@pytest.mark.parametrize("metric", ["rmse", "r2", "mae"])
def test_regression_agrees_with_the_bootstrap_far_from_zero(metric):
    log = numbers(2000) + 1e9
    wanted = ends(pe.intervals(log, metrics=metric, method="bca", n_resamples=1500))
    assert_close(ends(pe.intervals(log, metrics=metric)), wanted, 0.08)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_a_perfect_model_and_a_rare_class_still_get_ends(design):
    metrics = ["f1", "mcc", "balanced_accuracy", "lr_minus", "roc_auc", "average_precision", "ks"]
    perfect = binary().with_columns(y_score=pl.col("y_true") / 2 + pl.col("y_score") / 3)
    for log in (perfect, few_positives(4)):
        result = pe.intervals(log, metrics=metrics, average=["binary"], **design)
        assert (result["upper"] - result["lower"] > 0.005).fill_null(False).all()
    assert pe.intervals(perfect, metrics="f1", average="macro", **design)["lower"].item() < 0.995


def test_a_value_without_spread_or_one_cluster_has_no_ends():
    constant = pl.DataFrame({"y_true": [0.1] * 9, "y_pred": 0.4})
    assert ends(pe.intervals(constant, metrics="mae")) == (None, None)
    result = pe.intervals(binary(), metrics=["f1", "roc_auc", "brier", "ece"], cluster=pl.lit(1))
    assert result["lower"].count() == 0


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("average", ["none", "macro"])
def test_a_group_s_interval_depends_on_its_own_rows_alone(design, average):
    log = three_classes(300).hstack(binary().select("w", "user", "site"))
    options = {"score": CLASSES, "average": average, "by": "site", "n_resamples": 50, **design}
    options["metrics"] = ["f1", "roc_auc", "average_precision", "ks", "brier", "ece"]
    both = pe.intervals(log.sample(fraction=1, shuffle=True, seed=0), **options)
    assert both["lower"].null_count() == 0
    assert_frame_equal(both.filter(site="west"), pe.intervals(log.filter(site="west"), **options))


def test_each_class_under_none_is_that_class_as_the_positive():
    log = three_classes(300).hstack(binary().select("w", "user"))
    options = {"score": CLASSES, "weight": "w", "cluster": "user"}
    options["metrics"] = ["mcc", "roc_auc", "average_precision", "ks", "ece"]
    each = pe.intervals(log, average="none", pred="y_pred", **options).filter(label="mid")
    alone = pe.intervals(log, positive="mid", pred="y_pred", **options)
    assert_frame_equal(each.drop("average", "label"), alone.drop("average"))


@pytest.mark.parametrize("scale", [1e-40, 1e40])
def test_the_scale_of_the_weights_does_not_matter(scale):
    metrics = ["f1", "roc_auc", "average_precision", "ks", "brier", "ece"]
    scaled, plain = (
        pe.intervals(binary(), metrics=metrics, weight=pl.col("w") * s) for s in (scale, 1)
    )
    assert_frame_equal(scaled, plain)


def test_low_memory_changes_nothing():
    options = {"metrics": ["f1", "brier"], "cluster": "user", "weight": "w", "by": "site"}
    assert_frame_equal(
        pe.intervals(binary(), low_memory=True, **options), pe.intervals(binary(), **options)
    )


def test_top_k_keeps_a_few_numbers_of_each_row_and_not_its_scores():
    log = generate_matrix(4000, 1000)
    pe.intervals(log.head(50), metrics="top_5_accuracy")  # for the imports
    tracemalloc.start()
    row = only(pe.intervals(log, metrics="top_5_accuracy"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    wanted = stats.binomtest(round(4000 * row["estimate"]), 4000).proportion_ci(method="wilson")
    assert (row["lower"], row["upper"]) == pytest.approx(wanted)
    assert peak < log.estimated_size() / 2


@pytest.mark.parametrize("options", [{}, {"cluster": "user", "period": "2w"}], ids=str)
def test_over_time_gives_each_window_the_interval_of_its_rows(options):
    day = pl.date(2024, 1, 1) + pl.duration(days=pl.col("row") % 28)
    log = binary().with_columns(day=day, y_true=pl.when(pl.col("row") % 9 > 0).then("y_true"))
    given = {"metrics": ["f1", "selection_rate", "roc_auc"], "level": 0.9, "by": "site"}
    result = pe.over_time(log, time="day", every="1w", **given, **options)
    assert result.columns[-3:] == ["roc_auc", "roc_auc_lower", "roc_auc_upper"]
    row = result.row(-2, named=True)
    own = log.filter(pl.col("day").is_between(row["start"], row["end"], "left"), site=row["site"])
    wanted = pe.intervals(own, cluster=options.get("cluster"), **given)
    for metric, lower, upper in wanted.select("metric", "lower", "upper").rows():
        assert (row[f"{metric}_lower"], row[f"{metric}_upper"]) == pytest.approx((lower, upper))


def test_over_time_refuses_clusters_without_a_level_and_a_metric_named_like_an_end():
    log, window = binary().with_columns(day=pl.date(2024, 1, 1)), {"time": "day", "every": "1d"}
    with pytest.raises(pe.EvalError, match=r"level=0\.95"):
        pe.over_time(log, cluster="user", **window)
    with pytest.raises(pe.EvalError, match="name of a result column"):
        pe.over_time(log, metrics=["f1", pe.mean("w", name="f1_lower")], level=0.9, **window)
