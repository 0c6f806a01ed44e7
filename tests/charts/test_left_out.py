"""Charts say what a result leaves out, and make nothing of the columns that only describe it."""

from datetime import datetime

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests.charts.drawing import LOG, drawn
from tests.verbs.compare.test_many_models import graded_models

CALLS = {
    "check": {"at_least": {"recall": 0.8}},
    "gaps": {"across": "fold", "metrics": "recall"},
    "compare": {},
    "leaderboard": {},
    "best_threshold": {},
    "intervals": {"metrics": "f1"},
    "cv_metrics": {"metrics": "f1"},
    "confusion": {},
    "score_distribution": {},
    "roc": {},
}


def with_a_fifth_unlabelled(log):
    unlabelled = log.with_columns(y_true=None, row=pl.col("row") + 10**6)
    copies = [log.with_columns(pl.col("row") + 10**5 * copy) for copy in range(4)]
    return pl.concat([*copies, unlabelled], how="vertical_relaxed")


@pytest.mark.parametrize("verb", CALLS)
def test_a_chart_says_what_share_is_left_out(verb):
    result = getattr(pe, verb)(with_a_fifth_unlabelled(LOG), **CALLS[verb])
    assert "20.0% of the rows are left out for a missing value" in pe.plot(result).title.subtitle
    assert "left out" not in str(pe.plot(result.with_columns(n_missing=1)).title.subtitle)


@pytest.mark.parametrize("verb", CALLS)
def test_describing_columns_are_neither_keys_nor_metrics(verb):
    result = getattr(pe, verb)(LOG, **CALLS[verb])
    older = result.drop("average", "std_error", "n_missing", "held_out", strict=False)
    now, before = pe.plot(result).data, pe.plot(older).data
    assert now.select("color", "panel", "^row$").equals(before.select("color", "panel", "^row$"))


def test_the_grid_of_pairs_says_it_too():
    log, names = graded_models(10)
    result = pe.compare(with_a_fifth_unlabelled(log.with_row_index("row")), score=names)
    assert pe.plot(result).title.subtitle[-1].startswith("20.0% of the rows")


def test_a_segment_s_missing_rows_are_a_share_of_its_group():
    place = pl.int_range(4000, eager=True)
    log = pl.DataFrame({"row": place, "y_true": place % 2, "shop": place // 2 % 10})
    is_wrong = (pl.col("shop") == 3) | (pl.col("row") % 47 == 0)
    log = log.with_columns(y_pred=pl.col("y_true") ^ is_wrong.cast(int))
    result = with_a_fifth_unlabelled(log).eval.weak_segments(features="shop")
    assert pe.plot(result).title.subtitle[-1].startswith("20.0% of the rows")


def test_a_pair_outside_a_model_s_top_is_marked():
    log = pl.DataFrame({"y_true": [*"aabc", None], "m": [*"bbcca"], "n": [*"aacaa"]})
    chart = drawn(log.eval.confusion(pred=["m", "n"], top=1))
    assert sorted(chart.texts()) == ["1", "2", "not listed", "not listed"]
    assert chart.subtitle == "Rows left out for a missing value: 1"


def test_time_runs_forwards_when_the_clocks_go_back():
    start, end = datetime(2024, 10, 27, 0), datetime(2024, 10, 27, 4)
    times = pl.datetime_range(start, end, "30m", time_zone="Europe/Berlin", eager=True)
    log = pl.DataFrame({"at": times, "y_true": 1, "y_pred": np.arange(len(times)) % 2})
    [line] = drawn(log.eval.over_time(time="at", every="30m", metrics="accuracy")).lines
    assert np.diff(line[:, 0]) == pytest.approx([np.ptp(line[:, 0]) / 10] * 10, abs=0.01)


def test_an_interval_without_an_upper_end_is_an_arrow_to_the_edge():
    log = pl.DataFrame({"y_true": [1.5, 2.5, 9.5], "y_pred": [1.0, 2.0, 3.0]})
    chart = drawn(log.eval.intervals(metrics="max_error"))
    assert chart.texts() == ["6.500 [6.500, ∞]"]
    [[start, _, end, _]] = chart.rules()
    assert chart.places("symbol")[:, 0] == pytest.approx([end, start])
    assert end > 310
