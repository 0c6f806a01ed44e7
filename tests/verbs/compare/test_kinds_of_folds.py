"""Folds that are not one round of k: the periods of a backtest, and repeats under another name."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import fft, linalg, stats
from statsmodels.tsa.stattools import acf

import polars_eval as pe
from tests.benchmarks.backtest_coverage import backtests, rates

WAVE = np.array([3, 4, 6, 5, 7, 6, 4, 5, 3, 2, 4, 3], float)
ZIGZAG = np.array([1, 5, 2, 6, 1, 7, 2, 4], float)


def backtest_log(errors):
    """Two rows a period, shuffled. Model a is off by `errors`, and model b by 1."""
    periods = pl.DataFrame({"a": errors, "b": 1.0}).with_row_index("fold")
    periods = periods.with_columns(backtest_start=(7 * pl.col("fold")).cast(pl.Date), y_true=0.0)
    log = periods.unpivot(
        ["a", "b"],
        index=["fold", "backtest_start", "y_true"],
        variable_name="model",
        value_name="y_pred",
    )
    return pl.concat([log, log]).sample(fraction=1, shuffle=True, seed=0)


def interval(values, inflation):
    error = stats.sem(values) * np.sqrt(inflation)
    return stats.t.interval(0.95, len(values) - 1, values.mean(), error)


def serial_interval(values):
    n, r = len(values), acf(values, nlags=1)[1]
    r = np.clip(r + (1 + 4 * r) / n, 0, (n - 1) / (n + 1))
    likeness, waves = linalg.toeplitz(r ** np.arange(n)), fft.dct(np.eye(n), axis=0, norm="ortho")
    powers = [(w @ values) ** 2 * likeness.sum() / n / (w @ likeness @ w) for w in waves[1:4]]
    return stats.t.interval(0.95, 3, values.mean(), np.sqrt(np.mean(powers) / n))


@pytest.mark.parametrize(
    "errors", [WAVE, ZIGZAG, np.arange(1.0, 13)], ids=["alike", "unlike", "trend"]
)
@pytest.mark.parametrize("by", ["fold", "backtest_start", ["fold", "backtest_start"]])
def test_a_backtest_is_widened_by_its_autocorrelation(errors, by):
    log = backtest_log(errors)
    summary = pe.cv_metrics(log, metrics="mae").filter(model="a")
    assert summary.select("lower", "upper").row(0) == pytest.approx(serial_interval(errors))
    compared = pe.compare_folds(pe.group_metrics(log, by=by, metrics="mae").reverse(), "mae")
    assert compared.select("lower", "upper", "method").row(0) == pytest.approx(
        (*serial_interval(errors - 1), "serial_t")
    )


def test_the_periods_of_a_backtest_weigh_by_their_rows():
    log = backtest_log(np.array([1, 1, 1, 21.0]))
    log = log.with_columns(y_count=pl.when(fold=3).then(1).otherwise(30))
    summary = pe.cv_metrics(log, metrics="mae").filter(model="a")
    assert summary["mean", "pooled"].row(0) == pytest.approx((111 / 91,) * 2)
    compared = pe.compare_folds(pe.group_metrics(log, by="fold", metrics="mae"), "mae")
    assert compared["diff"].item() == pytest.approx(20 / 91)


def test_a_model_that_skips_whole_folds_has_no_mean():
    log = backtest_log(WAVE).drop("backtest_start")
    hard = pl.col("fold").is_in([2, 4])
    skipping = log.with_columns(pl.when(~hard | (pl.col("model") == "b")).then("y_pred"))
    summary = pe.cv_metrics(skipping, metrics="mae")
    assert summary["mean", "n_missing"].rows() == [(None, 4), (1, 0)]
    unlabelled = log.with_columns(pl.when(~hard).then("y_true"))
    assert pe.cv_metrics(unlabelled, metrics="mae")["mean"].to_list() == [3.9, 1]


def test_a_ratio_that_is_asked_for_applies_to_a_backtest():
    log, wanted = backtest_log(WAVE), interval(WAVE, 1 + 12 * 0.25)
    summary = pe.cv_metrics(log, metrics="mae", test_train_ratio=0.25)
    assert summary.select("lower", "upper").row(0) == pytest.approx(wanted)
    compared = pe.compare_folds(
        pe.group_metrics(log, by="fold", metrics="mae"), "mae", test_train_ratio=0.25
    )
    assert (compared["lower"].item() + 1, compared["method"].item()) == (
        pytest.approx(wanted[0]),
        "corrected_t",
    )


def test_repeats_of_the_same_periods_stay_apart():
    log = pl.concat(backtest_log(WAVE).with_columns(repeat=n) for n in (0, 1))
    assert pe.cv_metrics(log, metrics="mae")["n_folds"].to_list() == [12] * 4
    with pytest.raises(pe.EvalError, match="has no repeats"):
        pe.cv_metrics(log.rename({"repeat": "seed"}), repeat="seed")


@pytest.mark.parametrize("errors", [WAVE[:1], np.ones(5)])
def test_periods_that_do_not_vary_have_no_interval(errors):
    log = backtest_log(errors + 1)
    assert pe.cv_metrics(log, metrics="mae")["lower"].is_null().all()
    compared = pe.compare_folds(pe.group_metrics(log, by="fold", metrics="mae"), "mae")
    assert compared.select("lower", "p_value").row(0) == (None, None)


def _repeated():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"y_true": rng.integers(2, size=90)}).with_row_index("row", offset=1)
    stack = pe.folds(data, 3, repeats=2)
    return pl.concat(
        stack.with_columns(model=pl.lit(name), y_pred=rng.integers(2, size=180)) for name in "ab"
    )


REPEATED = _repeated()
CARET = REPEATED.with_columns(fold=pl.format("Fold{}.Rep{}", "fold", "repeat")).drop("repeat")


def compare(log, **arguments):
    return pe.compare_folds(pe.group_metrics(log, by="fold"), "accuracy", **arguments)


@pytest.mark.parametrize("verb", [pe.cv_metrics, compare])
def test_caret_s_names_are_refused_with_a_fix_that_works(verb):
    with pytest.raises(pe.EvalError, match=r"such as 'Fold0.Rep0'.*too narrow") as caught:
        verb(CARET)
    fix = eval(str(caught.value).partition("repeat=")[2].partition(", or the")[0])
    assert_frame_equal(verb(CARET, repeat=fix), verb(REPEATED))
    assert_frame_equal(verb(CARET, test_train_ratio=0.5), verb(REPEATED))


def test_folds_numbered_straight_through_the_repeats_are_refused():
    numbered = REPEATED.with_columns(fold=pl.col("fold") + 3 * pl.col("repeat")).drop("repeat")
    with pytest.raises(pe.EvalError, match="some values of 'row' more than once"):
        pe.cv_metrics(numbered, metrics="accuracy")


@pytest.mark.parametrize(
    "log",
    [
        CARET.filter(pl.col("fold").str.ends_with("Rep0")),
        REPEATED.filter(repeat=0).drop("repeat").with_columns(pl.col("row").cast(pl.String)),
        REPEATED.filter(repeat=0).drop("repeat").with_columns(pl.col("row").shift()),
        REPEATED.drop("repeat").with_columns(split=pl.lit("train")),
    ],
    ids=["one repeat", "ids as text", "null ids", "training rows"],
)
def test_other_logs_with_a_row_column_are_quiet(log):
    assert pe.cv_metrics(log, metrics="accuracy")["n"].sum() == len(log)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_rounding_errors_are_no_variation_between_folds(dtype):
    def compared(less, **arguments):
        a = pl.Series([0.8, 0.7, 0.9, 0.6, 0.75], dtype=dtype)
        wide = pl.DataFrame({"a": a, "b": a - pl.Series(less, dtype=dtype)}).with_row_index("fold")
        return pe.compare_folds(
            wide.unpivot(index="fold", variable_name="model"), "value", **arguments
        )

    assert compared([0.05] * 5).select("lower", "p_value").row(0) == (None, None)
    tied = [0.05, -0.05, 0.05, 0.1, 0.1]
    assert compared(tied, method="wilcoxon")["statistic"].item() == stats.wilcoxon(tied).statistic


@pytest.mark.parametrize("metrics", [["f1", "brier"], ["roc_auc", "log_loss", "accuracy"]])
@pytest.mark.parametrize("log", [REPEATED, backtest_log(WAVE)], ids=["repeats", "backtest"])
def test_an_empty_keyed_log_gives_an_empty_result(metrics, log):
    empty = log.clear().drop("y_pred").with_columns(y_true=1, y_score=0.5).clear()
    assert pe.cv_metrics(empty, metrics=metrics).is_empty()


def test_a_backtest_s_interval_covers_where_plain_t_does_not():
    steady, drifting = (backtests(200, 24, *world) for world in ((0, 0), (0.4, 0.5)))
    for log, least in ((steady, 0.92), (drifting, 0.87)):
        coverage, false_alarms = rates(log)
        assert least < coverage < 0.99
        assert false_alarms < 1 - least
    assert rates(drifting, test_train_ratio=0)[0] < 0.85


def test_a_backtest_s_folds_are_drawn_as_its_periods():
    by_fold, by_start = (
        pe.group_metrics(backtest_log(WAVE), by=by, metrics="mae").eval.plot().to_dict()
        for by in ("fold", "backtest_start")
    )
    assert by_fold["datasets"] == by_start["datasets"]
