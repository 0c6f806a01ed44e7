"""smape, mase, coverage and interval_score against utilsforecast and scoringrules."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.proportion import proportion_confint

import polars_eval as pe
from tests import reference

COVERAGE, WINKLER = pe.coverage("q10", "q90"), pe.interval_score("q10", "q90", 0.8)
METRICS = [pe.smape, pe.mase("scale"), COVERAGE, WINKLER]
LOG = pl.DataFrame(
    {
        "y_true": [0, 4, 10, 7, None],
        "y_pred": [0, 2, None, -7, 1],
        "scale": [1, 4, 2, 0, 1],
        "q10": [0, 5, 3, None, 0],
        "q90": [2, 6, 8, 9, 2],
    }
)


@pytest.fixture(scope="module")
def tourism():
    history = reference.dataset_in_more("tourism_history").sort("t")
    scales = history.group_by("series").agg(scale=pl.col("y").diff(4).abs().mean())
    return reference.dataset_in_more("tourism_forecasts").join(scales, on="series")


def test_each_tourism_series_matches_the_other_tools(tourism):
    names = {"coverage_80": "coverage", "interval_score_80": "interval_score"}
    columns = ["model", "series", *(metric.name for metric in METRICS)]
    expected = reference.dataset_in_more("tourism_reference").rename(names)[columns]
    for found in (
        pe.group_metrics(tourism, by="series", metrics=METRICS),
        tourism.group_by("model", "series").agg(metric() for metric in METRICS),
    ):
        assert_frame_equal(found[columns], expected, check_row_order=False, rel_tol=1e-9)


def test_the_seasonal_naive_has_its_published_mape(tourism):
    assert pe.group_metrics(tourism, metrics="mape")["mape"].min() == pytest.approx(
        0.1646, abs=5e-5
    )


def test_coverage_is_a_proportion_and_needs_no_prediction(tourism):
    log = tourism.filter(horizon=1).drop("y_pred").sort("model", "series")
    inside = log.select(pl.col("y_true").is_between("q10", "q90")).to_numpy().reshape(2, -1)
    found = pe.intervals(log, metrics=COVERAGE)
    limits = proportion_confint(inside[0].sum(), inside.shape[1], method="wilson")
    assert found["lower", "upper"].row(0) == pytest.approx(limits)
    table = [[0, (inside[0] & ~inside[1]).sum()], [(~inside[0] & inside[1]).sum(), 0]]
    p_value = pe.compare(log, metric=COVERAGE, id="series")["p_value"].item()
    assert p_value == pytest.approx(mcnemar(table).pvalue)
    assert pe.check(log, at_least={COVERAGE: 0.5}, at_most={WINKLER: 1e9})["passed"].all()


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_each_is_the_mean_of_its_rows_in_intervals_and_tests(tourism, method):
    log = tourism.filter(pl.col("series") < "Q2").with_columns(y_weight="horizon")
    log = log.with_columns(row=pl.struct("series", "t").rank("dense"))
    error = (pl.col("y_pred") - pl.col("y_true")).abs()
    plain = pe.mean(error / pl.col("scale"), name="mase")
    asked = {"cluster": "series", "method": method, "n_resamples": 99}
    found = pe.compare(log, metric=METRICS, **asked).filter(metric="mase")
    assert_frame_equal(found, pe.compare(log, metric=plain, **asked))
    found = pe.intervals(log, metrics=METRICS, **asked).filter(metric="mase")
    assert_frame_equal(found["std_error",], pe.intervals(log, metrics=plain, **asked)["std_error",])


def test_each_counts_the_rows_that_have_its_own_inputs():
    found = pe.intervals(LOG, metrics=METRICS)
    assert found["n", "n_missing"].rows() == [(3, 2), (2, 3), (3, 2), (3, 2)]
    expected = [(0 + 2 / 3 + 2) / 3, (0 + 1 / 2) / 2, 1 / 3, (2 + 11 + 25) / 3]
    assert found["estimate"].to_list() == pytest.approx(expected)
    assert LOG.select(metric() for metric in METRICS).row(0) == pytest.approx(expected)


def test_arrays():
    assert COVERAGE([1, 5], q10=[0, 0], q90=[2, 2]) == 0.5
    assert pe.mase("scale")([1, 5], [2, 2], scale=[1, 2]) == 1.25


def test_quantiles_may_cross_in_a_few_rows():
    log = pl.DataFrame({"y_true": [1, 1, 1], "q10": [0, 0, 2], "q90": [2, 2, 0]})
    assert log.select(COVERAGE(), WINKLER()).row(0) == pytest.approx((2 / 3, 22 / 3))


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (lambda: pe.coverage("q90", "q10"), "'q90' is above the upper column 'q10'"),
        (lambda: pe.coverage("q10", "q91"), "Did you mean 'q90'"),
        (lambda: pe.mase("scales"), "Did you mean 'scale'"),
        (lambda: pe.mase(-pl.col("scale")), "is negative"),
        (lambda: pe.mase(pl.col("scale").cast(str)), "scale"),
        (lambda: pe.mase(4), "scale="),
        (lambda: pe.interval_score("q10", "q90", 80), "between 0 and 1"),
        (lambda: [COVERAGE, "accuracy"], "separate calls"),
        (lambda: "mase", "takes a parameter"),
    ],
)
def test_refusals(metrics, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.group_metrics(LOG, metrics=metrics())


def test_an_interval_may_be_open_on_one_side():
    assert pe.coverage("lo", "hi")([1.0, 2, 9], lo=[0, 0, 0], hi=[np.inf, 3, 3]) == pytest.approx(
        2 / 3
    )


def test_one_model_s_swapped_limits_are_refused_beside_another_s():
    log = pl.DataFrame(
        {"model": list("aabb"), "y_true": 5.0, "lo": [3, 3, 7, 7], "hi": [7, 7, 3, 3]}
    )
    with pytest.raises(pe.EvalError, match="Swap"):
        pe.group_metrics(log, metrics=pe.coverage("lo", "hi"))
