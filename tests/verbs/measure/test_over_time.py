"""over_time."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import average_precision_score, roc_auc_score

import polars_eval as pe
from tests.logs import random_log
from tests.routes import close_to

HOUR = timedelta(hours=1)


def log_at(times, dtype=None):
    return pl.DataFrame({"t": pl.Series(times, dtype=dtype), "y_true": 1, "y_pred": 1})


def every_quarter_hour(zone, day, days=3):
    """A row each 15 minutes for some local days, from midday on the one before `day`."""
    start = (datetime(*day, 12) - timedelta(days=1)).replace(tzinfo=ZoneInfo(zone)).astimezone(UTC)
    times = pl.Series([start + step * HOUR / 4 for step in range(96 * (days - 1))])
    return log_at(times.dt.convert_time_zone(zone).shuffle(0))


def timed(log, days, dtype):
    seconds = np.random.default_rng(0).integers(0, days * 86_400, len(log))
    times = pl.Series([datetime(2024, 1, 25) + timedelta(seconds=int(s)) for s in seconds])
    return log.with_columns(t=times.cast(dtype))


@pytest.mark.parametrize(
    "dtype", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "America/New_York")], ids=str
)
@pytest.mark.parametrize(
    ("every", "period"),
    [
        ("1w", None),
        ("1w", "10d"),
        ("1mo", None),
        ("5d", "1mo"),
        ("2w", "3d"),
        ("1q", "1y"),
        ("100y", None),
    ],
)
def test_a_window_equals_its_rows(dtype, every, period):
    log = timed(random_log(3, rows=300), 70, dtype)
    table = log.eval.over_time(
        "y", score="s", time="t", every=every, period=period, weight="w", metrics="ranking"
    )
    assert table["start"].dtype == table["end"].dtype == dtype
    assert table["end"].to_list() == table["end"].dt.truncate(every).to_list()
    assert table["end"][1:].to_list() == table["end"].dt.offset_by(every)[:-1].to_list()
    assert table["start"].to_list() == table["end"].dt.offset_by(f"-{period or every}").to_list()
    first, last = log["t"].sort().gather([0, -1]).dt.truncate(every).dt.offset_by(every)
    assert (table["end"][0], table["end"][-1]) == (first, last)
    for window in table.iter_rows(named=True):
        rows = log.filter(pl.col("t").is_between(window["start"], window["end"], closed="left"))
        assert window["n"] == len(rows)
        if rows["y"].n_unique() == 2:
            given = {"y_true": rows["y"], "y_score": rows["s"], "sample_weight": rows["w"]}
            assert window["roc_auc"] == close_to(roc_auc_score(**given))
            assert window["average_precision"] == close_to(average_precision_score(**given))


@pytest.mark.parametrize(
    ("classes", "arguments"),
    [
        (3, {"pred": "p", "score": "s", "average": ["none", "macro"], "classes": [0, 1, 2]}),
        (3, {"pred": "p", "metrics": [pe.cost({(0, 2): 5}), pe.total_cost({(2, 1): 2})]}),
        (2, {"score": ["s", "w"], "metrics": "auc", "low_memory": True}),
        (2, {"score": "s", "metrics": ["probability", "f1"], "threshold": 0.3, "count": "p"}),
        (2, {"pred": "s", "metrics": "regression", "weight": "w"}),
    ],
)
def test_a_window_equals_group_metrics(classes, arguments):
    log = timed(random_log(4, classes=classes, rows=600), 16, pl.Date)
    table = log.eval.over_time("y", time="t", every="1w", period="2w", by="g", **arguments)
    for (start, end), found in table.group_by("start", "end"):
        rows = log.filter(pl.col("t").is_between(start, end, closed="left"))
        wanted = rows.eval.group_metrics("y", by="g", **arguments)
        assert_frame_equal(found.drop("start", "end"), wanted)


def test_every_group_has_every_window_and_null_times_are_counted():
    log = pl.DataFrame(
        {
            "t": [date(2024, 1, 3), date(2024, 1, 1), None, date(2024, 1, 3), date(2024, 1, 3)],
            "g": ["a", "a", "a", "a", None],
            "y_true": [1, 1, 0, None, 0],
            "y_pred": [1, 0, 0, 1, 0],
        }
    )
    table = log.eval.over_time(time="t", every="1d", by="g", metrics="accuracy")
    assert table.select("g", pl.col("start").dt.day(), "n", "n_missing", "accuracy").rows() == [
        ("a", 1, 1, 0, 0),
        ("a", 2, 0, 0, None),
        ("a", 3, 1, 1, 1),
        ("a", None, 0, 1, None),
        (None, 1, 0, 0, None),
        (None, 2, 0, 0, None),
        (None, 3, 1, 0, 1),
    ]
    assert table["average"].unique().to_list() == ["binary"]


def test_a_log_without_times_has_only_its_missing_rows():
    table = log_at([None, None], pl.Date).eval.over_time(time="t", every="1d", period="7d")
    assert table.select("start", "n", "n_missing").rows() == [(None, 0, 2)]


@pytest.mark.parametrize("year", [1960, 2024])
def test_a_row_on_a_boundary_opens_the_next_window(year):
    midnight = datetime(year, 5, 2)
    times = pl.Series([midnight] * 2, dtype=pl.Datetime("ns")).to_physical() - pl.Series([1, 0])
    table = log_at(times.cast(pl.Datetime("ns"))).eval.over_time(time="t", every=timedelta(days=1))
    assert table.select(pl.col("end").dt.day(), "n").rows() == [(2, 1), (3, 1)]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("Europe/Berlin", (2024, 3, 31), 23),
        ("Europe/Berlin", (2024, 10, 27), 25),
        ("America/Santiago", (2024, 9, 8), 23),  # it has no midnight
        ("America/Havana", (2024, 11, 3), 25),  # it has two
        ("Australia/Lord_Howe", (2024, 10, 6), 23.5),
        ("Asia/Kathmandu", (2024, 6, 1), 24),
    ],
)
class TestDaylightSaving:
    def test_a_day_is_the_local_day(self, zone, day, hours):
        table = every_quarter_hour(zone, day).eval.over_time(time="t", every="1d")
        assert table["start"][1].date() == date(*day)
        assert table["n"].to_list() == [48, hours * 4, 192 - 48 - hours * 4]

    @pytest.mark.parametrize("every", ["15m", "1h", "2h", "6h", "1d", "1w"])
    def test_windows_meet_and_hold_each_row_once(self, zone, day, hours, every):
        log = every_quarter_hour(zone, day)
        table = log.eval.over_time(time="t", every=every, metrics="accuracy")
        assert table["start"][1:].equals(table["end"][:-1])
        assert table["n"].sum() == len(log)
        assert table["n"].min() > 0
        if every == "1h":
            assert set(table["n"]) == {4}
            assert table["start"][0].minute == 0
        if every == "6h":
            assert set(table["start"].dt.hour()) <= {0, 1, 6, 12, 18}

    def test_a_period_in_days_follows_the_clock_and_one_in_hours_does_not(self, zone, day, hours):
        log = every_quarter_hour(zone, day)
        lengths = {
            period: log.eval.over_time(time="t", every="1d", period=period)
            .select((pl.col("end") - pl.col("start")).get(1))
            .item()
            for period in ("2d", "48h")
        }
        assert lengths == {"2d": (24 + hours) * HOUR, "48h": 48 * HOUR}


def test_a_day_that_a_country_skipped_has_no_window():
    log = every_quarter_hour("Pacific/Apia", (2011, 12, 29), days=4)
    table = log.eval.over_time(time="t", every="1d")
    assert table.select(pl.col("start").dt.day(), "n").rows() == [
        (28, 48),
        (29, 96),
        (31, 96),
        (1, 48),
    ]


def test_the_time_may_be_parsed_in_place_and_feed_a_key():
    log = log_at(["2024-01-01 09:30", "2024-01-02 17:00"])
    time = pl.col("t").str.to_datetime()
    table = log.eval.over_time(time=time, every="1d", by=time.dt.hour())
    assert table.select("t", "n").rows() == [(9, 1), (9, 0), (17, 0), (17, 1)]


DAYS = log_at([date(2024, 1, 1), date(2024, 12, 31)])
TIMES = DAYS.cast({"t": pl.Datetime("ms")})


@pytest.mark.parametrize(
    ("log", "arguments", "message"),
    [
        (log_at(["2024-01-01"]), {}, r"'t' must be a Date.*String.*str\.to_datetime\(\)"),
        (log_at([1_700_000_000]), {}, "from_epoch"),
        (log_at([datetime(2024, 1, 1).time()]), {}, "combine"),
        (DAYS, {"time": "T"}, "Did you mean 't'"),
        *((TIMES, {"every": bad}, "must be a duration") for bad in ("daily", "", "0d", "-1d")),
        *((TIMES, {"every": bad}, "must be a duration") for bad in (7, None, "1i", "1.5h", "1M")),
        *(
            (TIMES, {"period": bad}, "period=.*duration")
            for bad in (-HOUR, "99999y", "9" * 15 + "h")
        ),
        (TIMES, {"every": "1mo15d"}, "mixes units"),
        (TIMES, {"every": "10us"}, "finer than"),
        (DAYS, {"every": "1m"}, "is a Date.*1mo"),
        (DAYS, {"period": 36 * HOUR}, "not whole days"),
        (DAYS, {"by": pl.col("y_true").alias("start")}, "name of a result column"),
        (DAYS, {"metrics": pe.cost({(0, 1): 1}, name="end")}, "name of a result column"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(log, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        log.lazy().eval.over_time(**{"time": "t", "every": "1d"} | arguments)


@pytest.mark.parametrize(
    ("log", "arguments", "message"),
    [
        (TIMES, {"every": "1ms"}, "runs from 2024-01-01.*31,536,000,001 rows.*longer every="),
        (pl.concat([TIMES] * 50).with_row_index(), {"every": "1m", "by": "index"}, "fewer keys"),
        (pl.concat([TIMES] * 9000), {"every": "1m", "period": "1y"}, "18,000 rows up to"),
    ],
)
def test_too_many_windows_are_refused_before_they_are_built(log, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        log.eval.over_time(time="t", **arguments)


def test_a_bad_row_is_reported_once_however_many_windows_hold_it():
    log = DAYS.with_columns(y_weight=pl.Series([float("nan"), 1]))
    with pytest.raises(pe.EvalError, match="NaN, in 1 of its rows"):
        log.eval.over_time(time="t", every="1d", period="7d")


def test_rows_between_windows_keep_their_group_and_are_checked():
    days = [date(2025, 1, 6), date(2025, 1, 12), date(2025, 1, 13)]
    log = pl.DataFrame({"time": days, "g": ["a", "b", "a"], "y_true": 1, "y_score": 0.9})
    sundays = {"time": "time", "every": "1w", "period": "1d"}
    result = log.eval.over_time(**sundays, by="g")
    assert result.select("g", "n").rows() == [("a", 0), ("a", 0), ("b", 1), ("b", 0)]
    assert log.head(1).eval.over_time(**sundays)["n"].to_list() == [0]
    with pytest.raises(pe.EvalError, match="NaN, in 3 of"):
        log.with_columns(y_score=float("nan")).eval.over_time(**sundays)
