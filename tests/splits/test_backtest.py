"""`backtest`, held to the standard library's calendar and to a model that records its rows."""

import io
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.fitting.models import Recorder, recorded

DAYS = pl.select(id=pl.int_range(40), y=pl.int_range(40) % 2).with_columns(
    day=pl.date(2024, 1, 1) + pl.duration(days="id")
)
WEEKLY = {"time": "day", "every": "1w", "start": date(2024, 1, 22)}


def shift(moment, duration, times):
    """Hours elapse. Days and months follow the wall clock, as in Python's arithmetic."""
    if duration is None:
        return moment
    count, unit = duration
    if unit == "h":
        return (moment.astimezone(UTC) + times * timedelta(hours=count)).astimezone(moment.tzinfo)
    if unit == "d":
        return moment + times * timedelta(days=count)
    year, month = divmod(moment.year * 12 + moment.month - 1 + times * count, 12)
    day = min(moment.day, monthrange(year, month + 1)[1])
    return moment.replace(year=year, month=month + 1, day=day)


def events(zone, unit):
    """Shuffled half hours across both changes of the clock, with nothing in June and July."""
    first = datetime(2023, 12, 1, tzinfo=UTC)
    steps = np.random.default_rng(0).integers(48 * 350, size=1500).tolist()
    times = [first + timedelta(minutes=30 * step) for step in steps]
    times = [time for time in times if time.month not in (6, 7)]
    at = pl.Series(times).dt.convert_time_zone(zone).dt.cast_time_unit(unit)
    frame = pl.DataFrame({"at": at}).with_row_index("id").with_columns(y=pl.col("id") % 2)
    return frame, np.array([time.timestamp() for time in times])


@pytest.mark.parametrize(
    ("zone", "unit"), [("UTC", "ms"), ("America/New_York", "ns"), ("Australia/Lord_Howe", "us")]
)
@pytest.mark.parametrize(
    ("every", "gap", "window"),
    [
        ((1, "mo"), None, None),
        ((13, "d"), (3, "d"), (3, "mo")),
        ((500, "h"), (36, "h"), (100, "d")),
    ],
)
def test_no_fit_sees_a_row_at_or_after_its_cutoff(zone, unit, every, gap, window):
    frame, seconds = events(zone, unit)
    start = datetime(2024, 1, 31, 2, 30, tzinfo=ZoneInfo(zone))
    given = {"every": every, "gap": gap, "window": window}
    texts = {name: value and f"{value[0]}{value[1]}" for name, value in given.items()}
    stack = frame.eval.backtest(time="at", start=start.replace(tzinfo=None), **texts)
    log = stack.eval.cross_predict(Recorder(), "id", truth="y", progress=False)

    def between(first, last):
        low = -np.inf if first is None else first.timestamp()
        return np.flatnonzero((low <= seconds) & (seconds < last.timestamp())).tolist()

    periods = [(shift(start, every, n), shift(start, every, n + 1)) for n in range(30)]
    filled = [period for period in periods if between(*period)]
    assert filled != periods[: len(filled)], "some period in the middle is empty"
    for fit, (begin, end) in zip(recorded(), filled, strict=True):
        cutoff = shift(begin, gap, -1)
        assert sorted(fit.trained) == between(window and shift(cutoff, window, -1), cutoff)
        assert sorted(*fit.asked) == between(begin, end)
        assert (np.diff(seconds[fit.trained]) >= 0).all()
    assert sorted(log["row"]) == np.flatnonzero(seconds >= start.timestamp()).tolist()
    starts = log.select("fold", pl.col("backtest_start").dt.epoch("s")).unique(maintain_order=True)
    assert starts.rows() == [(n, begin.timestamp()) for n, (begin, _) in enumerate(filled)]


def test_a_row_on_a_boundary_belongs_to_what_follows():
    stack = DAYS.eval.backtest(**WEEKLY, gap="2d", window="10d")
    ends = stack.group_by("fold", "split", maintain_order=True).agg(
        first=pl.first("row"), last=pl.last("row")
    )
    assert ends.rows() == [
        (0, "train", 9, 18),
        (0, "validation", 21, 27),
        (1, "train", 16, 25),
        (1, "validation", 28, 34),
        (2, "train", 23, 32),
        (2, "validation", 35, 39),
    ]


def test_a_start_in_an_hour_that_the_clock_skips_later_or_shows_twice():
    hours = pl.datetime_range(datetime(2024, 3, 1), datetime(2024, 11, 9), "1h", eager=True)
    frame = hours.dt.replace_time_zone("UTC").dt.convert_time_zone("America/New_York").to_frame("t")

    def starts(start):
        stack = frame.eval.backtest(time="t", every="1d", start=start, window="1d")
        return stack["backtest_start"].unique().sort().dt.to_string("%d %H:%M%z").to_list()

    assert starts("2024-03-09 02:30")[:3] == ["09 02:30-0500", "10 03:30-0400", "11 02:30-0400"]
    assert starts("2024-11-03 01:30-05:00")[:2] == ["03 01:30-0500", "04 01:30-0500"]
    with pytest.raises(pe.EvalError, match="does not exist in America/New_York"):
        starts("2024-03-10 02:30")


def test_it_is_lazy_with_a_static_schema():
    eager, plan = DAYS.eval.backtest(**WEEKLY), DAYS.lazy().eval.backtest(**WEEKLY)
    assert eager.columns == [*DAYS.columns, "fold", "split", "row", "backtest_start"]
    assert plan.collect_schema() == eager.schema
    assert_frame_equal(pl.LazyFrame.deserialize(io.BytesIO(plan.serialize())).collect(), eager)


@pytest.mark.parametrize(
    "same",
    [
        {"start": "2024-01-22"},
        {"start": datetime(2024, 1, 22)},
        {"every": timedelta(days=7)},
        {"gap": "0d"},
        {"gap": timedelta(0)},
        {"window": "100y"},
    ],
)
def test_other_spellings(same):
    assert_frame_equal(DAYS.eval.backtest(**WEEKLY | same), DAYS.eval.backtest(**WEEKLY))


SECONDS = DAYS.with_columns(pl.col("day").cast(pl.Datetime))


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        (DAYS, {"start": "2024-01-01"}, "no rows to train on before 2024-01-01. Use a later"),
        (DAYS, {"gap": "1mo"}, "from 2024-01-22 has no rows to train on before 2023-12-22"),
        (DAYS.filter(pl.col("id") != 27), {"window": "1d"}, "2024-01-29. Use a longer window"),
        (DAYS, {"start": "2025-01-01"}, "2024-01-01 to 2024-02-09, so no row is at or after"),
        (DAYS, {"start": "01/02/2024"}, "must be a date"),
        (DAYS, {"start": 0.5}, "must be a date"),
        (DAYS, {"start": "2024-01-22 12:00"}, "has a time of day"),
        (SECONDS, {"start": "2024-01-22 12:00Z"}, "has a time zone"),
        (SECONDS, {"every": "1ms"}, "more periods than the limit"),
        (DAYS, {"gap": "-1d"}, "gap='-1d' must be a duration"),
        (DAYS, {"every": "1m"}, "not whole days"),
        (DAYS, {"time": "id"}, "must be a Date or a Datetime"),
        (DAYS.with_columns(pl.col("day").shift()), {}, "is null in 1 rows"),
        (DAYS.clear(), {}, "has no rows"),
        (DAYS.with_columns(y_count=2), {}, "counts above 1"),
        (DAYS.eval.split(), {}, "already has a column 'split'"),
    ],
)
def test_bad_input(frame, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        frame.eval.backtest(**WEEKLY | arguments)


def test_a_huge_stack_is_refused_before_it_is_built():
    frame = pl.select(day=pl.int_range(10_000).cast(pl.Date))
    with pytest.raises(pe.EvalError, match="would make 50,004,999 rows"):
        frame.eval.backtest(time="day", every="1d", start="1970-01-02")


def test_the_log_marks_the_period_and_a_selector_skips_the_protocol():
    stack = DAYS.eval.backtest(**WEEKLY)
    features = cs.numeric() | cs.temporal()
    log = stack.eval.cross_predict(Recorder(), features, truth="y", keep="day", include_train=True)
    assert recorded()[0].columns == ["id", "day"]
    marks = ["row", "day", "fold", "split", "backtest_start"]
    assert_frame_equal(log.select(marks), stack.select(marks), check_row_order=False)


@pytest.mark.parametrize(
    ("dropped", "message"), [("split", "marks a backtest"), ("backtest_start", "in several parts")]
)
def test_part_of_a_backtest_is_not_taken_for_k_folds(dropped, message):
    with pytest.raises(pe.EvalError, match=message):
        DAYS.eval.backtest(**WEEKLY).drop(dropped).eval.cross_predict(Recorder(), "id", truth="y")


def test_keep_holds_features_in_the_log():
    features = ["id", pl.col("day").dt.weekday(), (pl.col("id") * 2).alias("twice")]

    def log(keep):
        return DAYS.eval.folds(2).eval.cross_predict(Recorder(), features, truth="y", keep=keep)

    assert not {"id", "day", "twice"} & set(log(None).columns)
    kept = log(["day", "twice"]).sort("row")
    assert "id" not in kept.columns
    assert kept["day"].equals(DAYS["day"])
    assert kept["twice"].to_list() == list(range(0, 80, 2))
    assert {"id", "day", "twice"} <= set(log(pl.all()).columns)
    with pytest.raises(pe.EvalError, match=r"no column 'dya' for keep=. Did you mean 'day'"):
        log("dya")
    with pytest.raises(pe.EvalError, match="takes the names of features"):
        log(True)
