"""`select_model(time=)`: no fit sees its future, and the test set is the latest rows."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import polars_eval as pe
from tests.fitting.models import Recorder, recorded

DAYS = pl.select(id=pl.int_range(150)).with_columns(
    y=pl.col("id") // 3 % 2, day=pl.col("id").cast(pl.Date)
)


def run(frame, models=None, **options):
    options = {"truth": "y", "time": "day", "progress": False} | options
    return pe.select_model(frame, models or Recorder(), "id", **options)


def test_equals_time_series_split_on_the_earlier_rows():
    frame = DAYS.with_columns(y=pl.col("id").sqrt())
    models = {"loose": Ridge(1.0), "tight": Ridge(1e6)}
    found = run(frame.sample(fraction=1, shuffle=True, seed=0), models, k=3, gap="6d")
    early = frame[:114].with_columns(pl.col("id").cast(pl.Float64))
    # 114 rows make a first block of 28, and periods from 28, 57 and 85.
    folds = [(np.arange(a - 6), np.arange(a, b)) for a, b in ((28, 57), (57, 85), (85, 114))]
    scoring = "neg_root_mean_squared_error"
    wanted = cross_val_score(Ridge(1.0), early[["id"]], early["y"], cv=folds, scoring=scoring)
    assert found.validation.select("model", "mean").row(0) == (
        "loose",
        pytest.approx(-np.average(wanted, weights=[29, 28, 29])),
    )
    assert found.comparison["method"].item() == "serial_t"
    assert "by backtested rmse" in str(found)
    assert "the latest 30 rows" in " ".join(str(found).split())

    run(DAYS)
    pairs = [(fit.trained, *fit.asked) for fit in recorded()[:-1]]
    assert pairs == [(list(a), list(b)) for a, b in TimeSeriesSplit(5).split(range(120))]


@pytest.mark.parametrize("gap", [None, timedelta(hours=30)])
@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
def test_no_fit_sees_a_row_at_or_after_its_cutoff(gap, zone):
    rng = np.random.default_rng(0)
    hours = rng.choice(np.r_[0:200:5, 600:800:5], 500)  # unsorted, tied, and with a hole
    at = pl.Series([datetime(2024, 3, 1) + timedelta(hours=int(hour)) for hour in hours])
    at = at if zone is None else at.dt.convert_time_zone(zone)
    frame = pl.DataFrame({"day": at, "y": rng.integers(2, size=500)}).with_row_index("id")
    found = run(frame, gap=gap)
    *validating, final = recorded()
    for fit in (*validating, final):
        cutoff = hours[fit.asked[0]].min() - (30 if gap else 0)
        assert sorted(fit.trained) == np.flatnonzero(hours < cutoff).tolist()
    asked = [row for fit in validating for row in fit.asked[0]]
    assert len(validating) == 5
    assert len(set(asked)) == len(asked)
    assert set(asked) <= set(final.trained)
    assert sorted(*final.asked) == np.flatnonzero(hours >= np.sort(hours)[-100]).tolist()
    assert found.model is final


def test_the_latest_rows_without_a_truth_do_not_use_up_the_test_set():
    found = run(DAYS.with_columns(pl.when(pl.col("id") < 100).then("y")))
    assert found.test.select("n", "n_missing").row(0) == (20, 50)


def test_its_own_test_rows_or_none():
    late = DAYS.with_columns(split=pl.Series(["train"] * 140 + ["test"] * 10))
    final = run(late, gap="1w").model
    assert (final.trained, *final.asked) == (list(range(133)), list(range(140, 150)))
    assert run(DAYS, test_size=None, gap="1w").model.trained == list(range(150))


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        *((DAYS, {name: "y"}, f"so {name}= cannot") for name in ("stratify", "group", "id")),
        (DAYS, {"repeats": 2}, "so repeats= cannot"),
        (DAYS, {"k": "loo"}, "k='loo' must be a whole number"),
        (DAYS, {"test_size": 0}, "test_size=0"),
        (DAYS, {"time": None, "gap": "1d"}, "Name the column in time="),
        (DAYS, {"gap": "40d"}, "nothing to train on for the first period"),
        (DAYS, {"gap": "1y"}, "its 0 labelled rows before the test part"),
        (DAYS.with_columns(pl.col("day").first()), {}, "its 0 labelled rows"),
        (DAYS, {"time": pl.col("day").dt.truncate("1q")}, "two to validate on"),
        (DAYS.with_columns(pl.col("day").shift()), {}, "is null in 1 rows"),
        (pe.split(DAYS), {}, "no earlier than the first test row"),
        (pe.folds(DAYS), {}, "already has a column 'fold'"),
        (pe.backtest(DAYS, time="day", every="1q", start="1970-02-01"), {}, "makes its own"),
    ],
)
def test_bad_arguments_raise_before_any_fit(frame, options, message):
    with pytest.raises(pe.EvalError, match=message):
        run(frame, **options)
    assert not recorded()
