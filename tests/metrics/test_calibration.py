"""The metrics of calibration, against R, statsmodels and their definitions."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from scipy.special import expit, logit

import polars_eval as pe
from tests.reference import dataset_in_more, expected_in_more
from tests.routes import both_routes, by_verb, close_to
from tests.verbs.curves.brute_force import logs
from tests.verbs.curves.logs import amounts, distorted, fitted_spline, three_classes

FITTED = ["calibration_slope", "calibration_intercept", "ici"]
IN_R = {
    "calibration_slope": (pe.calibration_slope, 2e-5),
    "calibration_intercept": (pe.calibration_intercept, 2e-6),
    "oe_ratio": (pe.oe_ratio, 1e-9),
    "scaled_brier": (pe.scaled_brier, 1e-9),
    "ece": (pe.binned_ece(10, strategy="quantile"), 1e-9),
}


def values(log, metrics=FITTED, **arguments):
    return pe.group_metrics(log, metrics=metrics, **arguments).select(metrics).row(0)


@pytest.mark.parametrize(
    "entry", expected_in_more("dcurves_binary", lambda e: e["quantity"] in IN_R)
)
def test_matches_r(entry):
    log = dataset_in_more("dcurves_binary")
    metric, tolerance = IN_R[entry["quantity"]]
    assert by_verb(log, metric) == pytest.approx(entry["value"], abs=tolerance)


def test_distorted_risks_have_the_inverse_slope():
    log = dataset_in_more("dcurves_binary")
    logits = pl.lit(pl.Series(logit(log["y_score"].to_numpy())))
    assert values(log, score=pe.softmax(0.4 + 2 * logits))[0] == pytest.approx(0.5, abs=1e-5)
    assert values(log, score=pe.softmax(0.4 + logits))[1] == pytest.approx(-0.4, abs=1e-5)


@pytest.mark.parametrize(
    "entry", expected_in_more("imagenet_senet154", lambda e: e["quantity"] == "top_label_ece")
)
def test_top_label_ece_of_imagenet(entry):
    log = dataset_in_more("imagenet_senet154")
    is_right = pl.col("y_true") == pl.col("y_pred")
    found = by_verb(log, pe.binned_ece(20), truth=is_right, score="confidence")
    assert found == pytest.approx(entry["value"], abs=5e-5)


@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("weight", [None, "w"])
def test_slope_and_intercept_match_statsmodels(rows, weight):
    log = distorted(rows)
    y, x = log["y_true"].to_numpy(), logit(log["y_score"].to_numpy())
    model = {"family": sm.families.Binomial(), "var_weights": weight and log[weight].to_numpy()}
    slope = sm.GLM(y, sm.add_constant(x), **model).fit().params[1]
    intercept = sm.GLM(y, np.ones(rows), offset=x, **model).fit().params[0]
    assert values(log, weight=weight)[:2] == pytest.approx((slope, intercept), abs=2e-5)


@pytest.mark.parametrize("rows", [500, 20_000])
def test_ici_matches_a_spline_in_statsmodels(rows):
    log = distorted(rows)
    score = log["y_score"].to_numpy()
    wanted = np.abs(fitted_spline(log, score).predicted_mean - score).mean()
    assert by_verb(log, pe.ici) == pytest.approx(wanted, abs=1e-4)


@pytest.mark.parametrize(
    ("truth", "score", "defined"),
    [
        ([1, 1, 1], [0.2, 0.5, 0.9], [False, False, False]),
        ([0, 0, 1, 1], [0.1, 0.2, 0.7, 0.8], [False, True, True]),
        ([1, 1, 0, 0], [0.1, 0.2, 0.7, 0.8], [False, True, True]),
        ([0, 0, 1, 1], [0.1, 0.5, 0.5, 0.8], [False, True, True]),
        ([0, 1, 0, 0], [0.3] * 4, [False, True, True]),
        ([0, 1, 0, 1, 1], [0, 0, 1, 1, 1], [False, False, True]),
        ([0, 1, 0, 1], [1e-300, 0.5, 0.6, 1], [True, True, True]),
    ],
    ids=["one class", "apart", "reversed", "touching", "constant", "only 0 and 1", "extreme"],
)
def test_a_fit_without_a_maximum_is_null_and_spoils_no_other_group(truth, score, defined):
    odd, usual = pl.DataFrame({"y_true": truth, "y_score": score}), distorted(8, seed=3)
    log = pl.concat([odd.with_columns(g=0), usual.with_columns(g=1)], how="diagonal_relaxed")
    first, second = pe.group_metrics(log, by="g", metrics=FITTED).select(FITTED).rows()
    assert [value is not None for value in first] == defined
    assert second == pytest.approx(values(usual))


def test_a_constant_score_is_judged_by_the_prevalence():
    log = pl.DataFrame({"y_true": [0, 1, 0, 0], "y_score": 0.6})
    assert values(log)[1:] == pytest.approx((logit(0.25) - logit(0.6), 0.35))


def test_a_line_leaves_out_and_counts_the_scores_of_0_and_1():
    log = distorted(400).with_columns(pl.col("y_score").round(1))
    log = pl.concat(
        [log, log.head(1).with_columns(y_score=1e-15, y_true=pl.col("y_true") * 0)],
        how="vertical_relaxed",
    )
    inside = log.filter(pl.col("y_score").is_between(0, 1, "none"))
    assert values(log)[:2] == close_to(values(inside)[:2])
    counts = pe.intervals(log, metrics=["calibration_slope", "brier"])["n_missing"]
    assert counts.to_list() == [len(log) - len(inside), 0] != [0, 0]


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_weights_whose_squares_are_out_of_range(scale):
    log = distorted(200)
    assert values(log, weight=pl.col("w") * scale) == pytest.approx(values(log, weight="w"), 1e-3)


def test_a_steep_slope_converges():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = rng.random(300) < expit(25 * x)
    wanted = sm.Logit(y, sm.add_constant(x)).fit(disp=False).params[1]
    log = pl.DataFrame({"y_true": y, "y_score": expit(x)})
    assert by_verb(log, pe.calibration_slope) == pytest.approx(wanted, rel=0.01)


@pytest.mark.parametrize("name", FITTED)
def test_a_fit_is_an_expression_too_and_needs_probabilities(name):
    assert distorted(20).select(getattr(pe, name)()).row(0) == close_to(
        tuple(values(distorted(20), [name]))
    )
    with pytest.raises(pe.EvalError, match=name):
        values(distorted(20), [name], score=pl.col("y_score") * 9)


@both_routes
@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
@given(log=logs())
def test_binned_ece_is_the_mean_gap_of_the_bins(route, strategy, log):
    log = log.drop("y_weight", strict=False)
    gap = (pl.col("mean_score") - pl.col("observed")).abs()
    bins = log.eval.calibration(bins=5, strategy=strategy)
    wanted = bins.select((gap * pl.col("n")).sum() / pl.col("n").sum()).fill_nan(None).item()
    assert route(log, pe.binned_ece(5, strategy=strategy), **amounts(log)) == close_to(wanted)


@both_routes
@pytest.mark.parametrize("strategy", ["uniform", "quantile"])
def test_top_label_asks_whether_the_highest_score_is_right(route, strategy):
    top, plain = (pe.binned_ece(6, strategy=strategy, top_label=on) for on in (True, False))
    many, two = three_classes(300), distorted(300)
    scores, p = many["y_score"].to_numpy(), two["y_score"].to_numpy()
    for log, matrix in ((many, scores), (two, np.c_[1 - p, p])):
        right = matrix.argmax(axis=1) == log["y_true"].to_numpy()
        asked = pl.DataFrame({"y_true": right, "y_score": matrix.max(axis=1)})
        assert route(log, top) == close_to(by_verb(asked, plain))


def test_binned_ece_is_found_by_its_name():
    log = three_classes(100)
    for options in ({}, {"strategy": "quantile"}, {"strategy": "quantile", "top_label": True}):
        metric = pe.binned_ece(15, **options)
        assert values(log, [metric.name]) == close_to((by_verb(log, metric),))
    assert metric.name == "binned_ece_15_quantile_top_label"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bins": 0}, "whole number"),
        ({"bins": 10**9}, "limit"),
        ({"bins": 5, "strategy": "quantil"}, "Did you mean 'quantile'"),
    ],
)
def test_bad_bins_are_refused(options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.binned_ece(**options)
