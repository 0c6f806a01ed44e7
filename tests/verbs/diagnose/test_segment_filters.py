"""Every dtype serves as a feature, and a filter selects its rows whatever names and values hold."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import polars_eval as pe

NAN, INF = float("nan"), float("inf")
NOON = dt.datetime(2024, 3, 9, 12)
ZONED = pl.Datetime("ns", "America/New_York")


def only_segment(name, good, bad, dtype=None, repeats=60):
    """The text of the one segment, whose filter must select just the rows with a bad value."""
    values = pl.Series([*good, *bad] * repeats, dtype=dtype)
    is_bad = pl.Series(([False] * len(good) + [True] * len(bad)) * repeats)
    log = pl.DataFrame({name: values, "y_true": True, "y_pred": ~is_bad})
    [found] = pe.weak_segments(log, features=[name]).iter_rows(named=True)
    selected = log.filter(pl.sql_expr(found["filter"]))
    assert len(selected) == found["n"] == is_bad.sum()
    assert not selected["y_pred"].any()
    return found["segment"]


def hours(*offsets):
    return [NOON + dt.timedelta(hours=offset) for offset in offsets]


CASES = [
    ([1, 2, 9], [5, 6], pl.Int8, "5 ≤ x < 9"),
    ([0, 2, 3], [1], pl.UInt8, "x = 1"),
    ([1, 2, 3], [None], pl.Int64, "x is missing"),
    ([None] * 4, [1, 2], pl.Int64, "x is not missing"),
    ([3, 4, 5, 6], [1, 2, None], pl.Int64, "x < 3 or missing"),
    ([-(2**63), 0, 2**62], [2**62 + 1, 2**62 + 2], pl.Int64, f"x ≥ {2**62 + 1}"),
    ([0, 1, 2**64 - 4], [2**64 - 3, 2**64 - 2], pl.UInt64, f"x ≥ {2**64 - 3}"),
    ([0, 1, 2], [10**30, 10**31], pl.Int128, f"x ≥ {10**30}"),
    ([0.1, 0.2, 0.68], [0.7, 0.9], pl.Float32, "x ≥ 0.7"),
    ([0.1, 0.2, NAN, None], [0.7, 0.9, INF], pl.Float64, "x ≥ 0.5"),
    ([0.1, 0.2, -INF], [NAN, None], pl.Float64, "x is missing"),
    ([2e-7, 1.0, 1e308], [-1e308, 1e-8], pl.Float64, "x < 2e-7"),
    ([0.5, 1.5, 2.5], [0.0, -0.0], pl.Float64, "x = 0"),
    ([*map(Decimal, ["-0.04", "1", "2"])], [*map(Decimal, ["-0.05", "-3"])], None, "x < -0.04"),
    ([True, None], [False], None, "x = false"),
    ([True, False], [None], None, "x is missing"),
    ([*"abcdefg"], [*"yx"], pl.String, "x in {x, y}"),
    ([*"abc"], ["d", None], pl.Categorical, "x = d or missing"),
    (["a"] * 9, [*"bcdef"], pl.Enum([*"fedcbaz"]), "x ≠ a"),
    ([*"abcdefghijk"], [*"stuvwxyz"], pl.String, "x in {s, t, u, v, w, x and 2 more}"),
    (hours(0, 24, 48), hours(72, 96), pl.Date, "x ≥ 2024-03-12"),
    (hours(0, 1, 2), hours(20, 21), pl.Datetime("ms"), "x ≥ 2024-03-10"),
    (hours(0, 1, 2), hours(3.2, 4), pl.Datetime("us"), "x ≥ 2024-03-09 15:00"),
    (hours(0, 1, 2), hours(21, 24), ZONED, "x ≥ 2024-03-10"),
    ([1, 2, 3], [4, 5], pl.Datetime("ns"), "x ≥ 1970-01-01 00:00:00.000000004"),
    ([1, 2, 3], [4_000_000, 4_000_001], pl.Date, "x ≥ +12921-08-18"),
    ([dt.time(h) for h in (8, 9, 10)], [dt.time(0), dt.time(7, 5)], pl.Time, "x < 08:00"),
    (
        [dt.timedelta(minutes=m) for m in (1, 2, 3)],
        [dt.timedelta(1), dt.timedelta(2)],
        None,
        "x ≥ 1d",
    ),
]


@pytest.mark.parametrize(("good", "bad", "dtype", "text"), CASES, ids=[case[-1] for case in CASES])
def test_a_condition_in_words_and_as_a_filter(good, bad, dtype, text):
    assert only_segment("x", good, bad, dtype) == text


ODD = [
    'a"b',
    "it's",
    "a.b",
    "*",
    "^a.*$",
    "",
    " a\\\n",
    "select",
    "x; -- /*",
    "größe 🙂",
    "feature_0",
]


@pytest.mark.parametrize("text", ODD)
def test_names_and_values_stay_text(text):
    assert only_segment(text, [1, 2, 9], [5, 6]) == f"5 ≤ {text} < 9"
    only_segment(text, [0.5, 1.5, 2.5], [NAN, 9.5])
    only_segment(text, ["a", "b", "c"], [text, None])
    only_segment("x", ["a", "b", "c"], [text, "''"], pl.Categorical)


def test_a_value_that_could_be_misread_is_quoted():
    assert only_segment("x", [*"abcd"], ["", "e, f", "g "]) == 'x in {"", "e, f", "g "}'


def test_a_few_of_very_many_values():
    names = [f"shop {index}" for index in range(400)]
    assert only_segment("x", names[5:], names[:5], repeats=30).startswith("x in {shop 0, shop 1")


def test_the_values_too_rare_to_list_can_be_the_segment():
    rng = np.random.default_rng(0)
    shop = np.r_[np.arange(1_000).repeat(10), 1_000 + np.arange(3_000)]
    log = pl.DataFrame({"shop": shop.astype(str), "y_true": True, "y_pred": shop < 1_000})
    result = pe.weak_segments(log[rng.permutation(len(log))], features="shop")
    assert log.filter(pl.sql_expr(result["filter"][0]))["y_pred"].to_list() == [False] * 3_000


def test_edges_among_many_values_are_round():
    x = np.random.default_rng(0).random(20_000) * 1_000
    log = pl.DataFrame({"x": x, "y_true": True, "y_pred": (x < 250) | (x >= 400)})
    assert pe.weak_segments(log, features="x")["segment"].to_list() == ["250 ≤ x < 400"]


def test_a_frequent_value_among_many_is_a_segment():
    x = np.random.default_rng(0).normal(size=5_000)
    x[:500] = 0.123
    log = pl.DataFrame({"x": x, "y_true": True, "y_pred": x != 0.123})
    assert pe.weak_segments(log, features="x")["segment"].to_list() == ["x = 0.123"]


def test_an_expression_is_named_by_its_alias():
    day = pl.int_range(700, eager=True).cast(pl.Date)
    log = pl.DataFrame({"day": day, "y_true": True, "y_pred": day.dt.weekday() < 6})
    weekday = pl.col("day").dt.weekday().alias("weekday")
    assert pe.weak_segments(log, features=weekday)["filter"].to_list() == ['"weekday" >= 6']


@pytest.mark.parametrize("extreme", [np.inf, -np.inf])
def test_an_infinite_value_can_be_weak_by_itself(extreme):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(20_000) < 0.03, extreme, rng.integers(0, 30, 20_000))
    log = pl.DataFrame(
        {"x": x, "y_true": True, "y_pred": rng.random(20_000) > 0.05 + 0.5 * np.isinf(x)}
    )
    found = pe.weak_segments(log, features="x")
    assert log.filter(pl.sql_expr(found["filter"].item())).equals(log.filter(x=extreme))
