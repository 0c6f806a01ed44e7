"""pe.mean(proxy=) against least squares, post-stratification and its own jackknife."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from tests.benchmarks.leaderboard_coverage import with_proxy

METRIC = pe.mean("y", proxy="f", higher_is_better=True)
ENDS = ["estimate", "std_error", "lower", "upper"]


def judged(rows=400, known=80, seed=0, boolean=False):
    rng = np.random.default_rng(seed)
    y = rng.normal(size=rows)
    f = 1 + 2 * y + rng.normal(size=rows)
    log = pl.DataFrame({"y": y > 0, "f": f > 0} if boolean else {"y": y, "f": f})
    log = log.with_row_index("row").with_columns(w=rng.exponential(size=rows))
    return log.with_columns(pl.when(pl.col("row") < known).then("y"))


def by_least_squares(y, f, w):
    known = ~np.isnan(y)
    line = np.polyfit(f[known], y[known], 1, w=np.sqrt(w[known]))
    return np.polyval(line, np.average(f, weights=w))


def test_it_is_the_fitted_line_at_the_mean_of_all_rows():
    log = judged()
    expected = pytest.approx(by_least_squares(*log["y", "f", "w"].to_numpy().T))
    found = pe.group_metrics(log.lazy(), metrics=METRIC, weight="w").collect()
    assert found["y", "n", "n_missing"].row(0) == (expected, 400, 0)
    assert log.select(METRIC(weight="w")).item() == expected


def test_a_verdict_may_choose_the_rows_to_label():
    log = pl.DataFrame(
        [(1, 1, 18), (0, 1, 2), (None, 1, 780), (1, 0, 5), (0, 0, 15), (None, 0, 180)],
        ["y", "f", "y_count"],
        orient="row",
    )
    found = pe.intervals(log, metrics=METRIC).row(0, named=True)
    assert found["estimate"] == pytest.approx(0.8 * 0.9 + 0.2 * 0.25)
    variance = 0.8**2 * 0.09 / 20 + 0.2**2 * 0.1875 / 20 + 0.65**2 * 0.16 / 1000
    assert found["std_error"] == pytest.approx(np.sqrt(variance), rel=0.02)


@pytest.mark.parametrize("size", [1, 4])
def test_standard_errors_are_those_of_the_jackknife(size):
    logs = [judged(known=200), judged(known=120).with_columns(pl.col("f", "y") ** 3 / 9)]
    logs[1] = logs[1].with_columns(f=pl.col("f").clip(-3, 3))
    unit = np.arange(400) // size
    left_out = np.array(
        [
            [by_least_squares(*log["y", "f", "w"].to_numpy()[unit != u].T) for u in set(unit)]
            for log in logs
        ]
    )
    errors = np.sqrt(unit.max()) * np.std([*left_out, left_out[0] - left_out[1]], axis=1)
    log = pl.concat(log.with_columns(model=pl.lit(m)) for m, log in zip("ab", logs, strict=True))
    asked = {"weight": "w", "cluster": None if size == 1 else pl.col("row") // size}
    found = [
        *pe.intervals(log, metrics=METRIC, **asked)["std_error"],
        *pe.compare(log, metric=METRIC, **asked)["std_error"],
    ]
    assert found == pytest.approx(errors, rel=0.1)


@pytest.mark.parametrize("proxy", [pl.lit(0.7), -pl.col("f")])
def test_a_useless_proxy_leaves_the_mean_of_the_known(proxy):
    log = judged()
    found = pe.intervals(log.with_columns(f=proxy), metrics=METRIC)
    known = log["y"].drop_nulls()
    assert found["estimate", "std_error"].row(0) == pytest.approx((known.mean(), stats.sem(known)))


def test_where_all_is_known_it_is_the_plain_mean():
    log = pl.concat(judged(99, 99, seed, True).with_columns(model=seed) for seed in (0, 1))
    assert_frame_equal(pe.compare(log, metric=METRIC), pe.compare(log, metric=pe.mean("y")))


def test_a_judge_that_matched_every_label_may_still_err():
    log = judged(100_000, 50, boolean=True).with_columns(f=pl.coalesce("y", "f"))
    lower, upper = pe.intervals(log, metrics=METRIC)["lower", "upper"].row(0)
    assert upper - lower == pytest.approx(2 * stats.t.ppf(0.975, 48) / 50, rel=0.02)


def test_it_stays_within_the_known_values():
    log = pl.DataFrame({"y": [0, 1, None, None], "f": [0, 1, 9, 9]})
    assert log.select(METRIC()).item() == 1


def test_groups_with_too_few_labels_and_rows_without_a_proxy():
    log = pl.concat(judged(20, known, boolean=True).with_columns(g=known) for known in (0, 2, 9))
    log = log.with_columns(pl.when(pl.col("row") < 17).then("f"))
    found = pe.intervals(log, metrics=[METRIC, pe.mean("y", name="alone")], by="g")
    assert found["n"].to_list() == [17, 0, 17, 2, 17, 9]
    own = found.filter(metric="y")
    assert own["estimate"].is_null().to_list() == [True, False, False]
    assert own["lower"].is_null().to_list() == [True, True, False]


def test_counts_and_repeated_items():
    log = judged(boolean=True).drop("w")
    found = pe.intervals(log, metrics=METRIC)
    assert_frame_equal(pe.intervals(log.group_by("y", "f").len("y_count"), metrics=METRIC), found)
    repeated = pe.intervals(pl.concat([log] * 5), metrics=METRIC)
    assert repeated[ENDS].row(0) == pytest.approx(found[ENDS].row(0), rel=0.01)


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_it_is_unchanged_beside_metrics_of_classes(method):
    log = judged(boolean=True).with_columns(y_true="f", y_pred=pl.col("w") > 1)
    found = pe.intervals(log, metrics=["f1", METRIC], method=method, n_resamples=99)
    alone = pe.intervals(log, metrics=METRIC, method=method, n_resamples=99)
    assert_frame_equal(found[ENDS].tail(1), alone[ENDS])


def test_gates_and_leaderboards_see_through_a_judge_with_a_favourite():
    log = judged(2000, 100)
    log = pl.concat(
        [
            log.with_columns(model=pl.lit("good")),
            log.with_columns(pl.col("y") - 0.5, pl.col("f") + 3, model=pl.lit("flatterer")),
        ]
    ).with_columns(pl.col("y") + np.random.default_rng(1).normal(size=4000) / 10)
    assert pe.leaderboard(log, metric=METRIC)["model", "rank_upper"].row(0) == ("good", 1)
    gate = pe.check(log, baseline="good", no_worse_than={METRIC: 0.1}, at_least={METRIC: -0.25})
    assert gate["status"].to_list() == ["fail", "fail", "pass"]


@pytest.mark.parametrize("judge", ["nearly exact", "lenient"])
def test_fifty_labels_and_a_biased_judge_give_a_narrower_interval_that_holds(judge):
    found = with_proxy(0.8, judge, 400)
    assert min(found["mean"], found["difference"]) >= 0.925
    assert found["width"] < 0.9
