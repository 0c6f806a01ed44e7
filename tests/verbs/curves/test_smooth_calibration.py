"""The smooth and the top-label curve, and the intervals of calibration."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.special import expit, logit

import polars_eval as pe
from tests.reference import dataset_in_more, expected_in_more
from tests.routes import by_verb, close_to
from tests.verbs.curves.logs import distorted, fitted_spline, three_classes

Z = stats.norm.ppf(0.975)
binned = pytest.mark.parametrize("strategy", ["uniform", "quantile"])
each_strategy = pytest.mark.parametrize("strategy", ["uniform", "quantile", "smooth"])


def widths(table):
    return (table["upper"] - table["lower"]).to_numpy()


def test_smooth_curve_and_band_match_statsmodels():
    log = distorted(4000)
    curve = pe.calibration(log, strategy="smooth")
    assert curve["n"].sum() == 4000
    curve = curve[1:-1]
    fits = (
        fitted_spline(log, curve["mean_score"].to_numpy(), cov_type=c) for c in ("nonrobust", "HC0")
    )
    modelled, robust = (fit.conf_int() for fit in fits)
    assert curve["observed"].to_numpy() == pytest.approx(
        expit(logit(robust).mean(axis=1)), abs=1e-3
    )
    assert curve["lower"].to_numpy() == pytest.approx(np.minimum(modelled, robust)[:, 0], abs=1e-3)
    assert curve["upper"].to_numpy() == pytest.approx(np.maximum(modelled, robust)[:, 1], abs=1e-3)


def test_the_smooth_curve_has_the_rows_of_uniform_bins_that_suit_its_scores():
    log, shared = distorted(500), ["bin_lower", "bin_upper", "n", "mean_score"]
    for scale, bins in ((1, 100), (0.04, 2000), (0.001, 10_000)):
        rare = log.with_columns(pl.col("y_score") * scale)
        found = pe.calibration(rare, strategy="smooth")
        assert_frame_equal(found[shared], pe.calibration(rare, bins=bins)[shared])
    assert len(pe.calibration(log, strategy="smooth", bins=7)) == 7


def test_the_smooth_curve_of_few_scores_runs_through_their_rates():
    log = distorted(900).with_columns(y_score=(pl.col("y_score") * 2).round() / 2)
    rates = log.group_by("y_score").agg(pl.col("y_true").mean()).sort("y_score")["y_true"]
    found = pe.calibration(log, strategy="smooth")["observed"]
    assert found.to_list() == pytest.approx(rates.to_list(), abs=1e-3)


def test_a_group_of_one_class_has_bins_but_no_curve():
    log = distorted(300).with_columns(g=(pl.col("site") > 5) | (pl.col("y_true") == 1))
    found = pe.calibration(log, by="g", strategy="smooth")
    assert found["n"].sum() == 300
    assert found["observed"].is_not_null().equals(found["g"], check_names=False)
    assert_frame_equal(
        found.filter("g").drop("g"), pe.calibration(log.filter("g"), strategy="smooth")
    )


def test_the_band_stays_closed_where_confident_rows_are_all_right():
    sure = pl.DataFrame({"y_true": 1, "y_score": expit(np.linspace(8, 35, 200))})
    top = pe.calibration(
        pl.concat([distorted(300)[:, :2], sure], how="vertical_relaxed"), strategy="smooth"
    )
    assert top["lower"][-1] > 0.6


@each_strategy
def test_each_class_is_its_own_binary_question(strategy):
    log = three_classes(400)
    found = pe.calibration(log, strategy=strategy).filter(label=2).drop("label")
    alone = pe.calibration(
        log, pl.col("y_true") == 2, pl.col("y_score").arr.get(2), strategy=strategy
    )
    assert_frame_equal(found, alone)


@each_strategy
def test_top_label_is_one_table_of_confidence_against_accuracy(strategy):
    log, scores = three_classes(400), pl.col("y_score").arr
    wanted = pe.calibration(
        log, scores.arg_max() == pl.col("y_true"), scores.max(), strategy=strategy
    )
    assert_frame_equal(pe.calibration(log, strategy=strategy, top_label=True), wanted)
    assert_frame_equal(pe.calibration(log, strategy=strategy, top_label=True, positive=1), wanted)


def test_a_multilabel_log_has_no_top_label():
    log = three_classes(40).with_columns(y_true=pl.concat_list("y_true"))
    with pytest.raises(pe.EvalError, match="top_label=True"):
        pe.calibration(log, top_label=True, classes=[0, 1, 2])
    with pytest.raises(pe.EvalError, match="binned_ece_5_top_label"):
        by_verb(log, pe.binned_ece(5, top_label=True), classes=[0, 1, 2])


@binned
def test_sampled_negatives_scale_the_odds_of_wilsons_interval(strategy):
    log = pl.DataFrame({"y_true": [1, 0, 1], "y_score": [0.15, 0.15, 0.95], "y_count": [30, 12, 9]})
    found = pe.calibration(log, weight=100 - 99 * pl.col("y_true"), strategy=strategy, bins=1000)
    for row, counts in zip(found.select("lower", "upper").rows(), [(30, 42), (9, 9)], strict=True):
        raw = np.array(stats.binomtest(*counts).proportion_ci(method="wilson"))
        assert row == pytest.approx(raw / (raw + 100 * (1 - raw)))


@binned
def test_a_cluster_counts_for_its_rows_at_most_and_one_row_at_least(strategy):
    log = distorted(300).with_row_index("row")
    plain = pe.calibration(log, strategy=strategy).drop("n")
    for copies in (1, 4):
        found = pe.calibration(pl.concat([log] * copies), strategy=strategy, cluster="row")
        assert_frame_equal(found.drop("n"), plain, abs_tol=1e-9)


@each_strategy
def test_clusters_widen_the_intervals_and_change_nothing_else(strategy):
    log = distorted(8000)
    plain, clustered = (pe.calibration(log, strategy=strategy, cluster=c) for c in (None, "site"))
    assert_frame_equal(plain.drop("lower", "upper"), clustered.drop("lower", "upper"))
    assert np.median(widths(clustered) / widths(plain)) > 1.4


@pytest.mark.parametrize(
    "entry", expected_in_more("dcurves_binary", lambda e: e["quantity"].endswith("_se"))
)
def test_a_calibrated_model_has_about_the_standard_errors_of_r(entry):
    found = pe.intervals(dataset_in_more("dcurves_binary"), metrics=entry["quantity"][:-3])
    assert 1 - 1e-4 < widths(found).item() / 2 / Z / entry["value"] < 1.1


@pytest.mark.parametrize("cluster", [None, "site"])
def test_the_interval_of_the_intercept_is_the_sandwich_of_statsmodels(cluster):
    log = distorted(2000).with_columns(y_score=pe.softmax(3 * (pl.col("y_score") - 0.3) * 4))
    y, x = log["y_true"].to_numpy(), logit(log["y_score"].to_numpy())
    robust = {"cov_type": "cluster", "cov_kwds": {"groups": log["site"].to_numpy()}}
    model = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=x)
    error = model.fit(**robust if cluster else {"cov_type": "HC0"}).bse[0]
    found = pe.intervals(log, metrics="calibration_intercept", cluster=cluster)
    reach, tolerance = (stats.t.ppf(0.975, 39), 0.03) if cluster else (Z, 1e-3)
    assert widths(found).item() / 2 == pytest.approx(reach * error, rel=tolerance)


def test_the_ici_of_a_calibrated_model_may_be_0_under_every_average():
    log = three_classes(1500)
    calibrated = log.with_columns(y_score=log["y_score"].to_numpy() ** 0.5)
    calibrated = calibrated.with_columns(pl.col("y_score") / pl.col("y_score").arr.sum())
    options = {"metrics": "ici", "average": ["macro", "weighted", "micro", "none"]}
    good, bad = (pe.intervals(rows, **options) for rows in (calibrated, log))
    assert (good["estimate"] > 0).all()
    assert good["lower"].to_list() == close_to([0] * 6)
    assert (bad["lower"] > good["upper"]).all()


def test_the_fitted_metrics_work_in_every_verb_of_metrics():
    log = distorted(600).with_columns(
        fold=pl.col("site") % 3, day=(pl.col("site") % 3).cast(pl.Date)
    )
    names = ["calibration_slope", "ici", "binned_ece_5_quantile", "recall_at_fpr_0.1"]
    by_fold = pe.group_metrics(log, by="fold", metrics=names)[names]
    assert_frame_equal(pe.over_time(log, time="day", every="1d", metrics=names)[names], by_fold)
    folds = pe.cv_metrics(log, metrics=names)
    assert folds["mean"].to_list() == pytest.approx(by_fold.mean().row(0))
    assert folds["pooled"].to_list() == pytest.approx(
        pe.group_metrics(log, metrics=names)[names].row(0)
    )
    tamer = pe.softmax((pl.col("y_score") / (1 - pl.col("y_score"))).log() / 2).alias("tamer")
    found = pe.compare(log, score=["y_score", tamer], metric="calibration_slope", n_resamples=99)
    assert found["diff"].item() == pytest.approx(-folds["pooled"][0], abs=1e-4)
    assert found["upper"].item() < 0
