"""Seeded assignments may never change. If a test here fails, the code is wrong, not the test."""

import datetime as dt
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import polars_eval as pe
from polars_eval._splits import seeded_random
from tests.splits import plain

INTEGERS = [7, -3, 0, 1, 2, 10**12, 99, 100, 5, 6, 41, -1]
TEXTS = ["", "a", "A", "a ", "user-0001", "user-0002", "12345678", "123456789"]
TEXTS += ["Ångström", "患者", "7", "x" * 40]
FRAME = pl.DataFrame(
    {
        "integer": INTEGERS,
        "text": TEXTS,
        "stratum": list("aaaaabbbbccc"),
        "group": list("ppppqqqrrstu"),
    }
)
GOLDEN = {
    None: "120032031123 210210021201 133200213102 ....T...T.T. v.v.T..TvT.v 210310111011",
    "integer": "121310033202 021121002120 231331020210 .T...TT..... .Tv.v.T.v.vT 101231001111",
    "text": "212023003311 021120201120 021231300312 .....TT..T.. vv..TTv..v.T 102110113110",
}
MARKS = {"train": ".", "validation": "v", "test": "T"}

ids = st.lists(st.integers(-(2**63), 2**63 - 1), min_size=10, unique=True) | st.lists(
    st.text(max_size=30), min_size=10, unique=True
)
seeds = st.integers(0, 2**70)


def spelled(values):
    return "".join(MARKS.get(value, str(value)) for value in values)


def some_strata(count, seed, kinds=4):
    return [int(s) or None for s in np.random.default_rng(seed).integers(kinds, size=count)]


@pytest.mark.parametrize("id_", GOLDEN)
def test_golden_assignments(id_):
    stratified = {"stratify": "stratum", "id": id_, "seed": 42}
    found = [
        pe.folds(FRAME, 4, id=id_)["fold"],
        pe.folds(FRAME, 3, **stratified)["fold"],
        pe.folds(FRAME, 4, repeats=2, id=id_).filter(repeat=1)["fold"],
        pe.split(FRAME, 0.25, id=id_)["split"],
        pe.split(FRAME, 0.25, validation_size=0.3, **stratified)["split"],
        pe.bootstrap_samples(FRAME, 1, id=id_).filter(replicate=1)["in_bag"],
    ]
    assert " ".join(map(spelled, found)) == GOLDEN[id_]


def test_golden_leave_one_out():
    assert spelled(pe.folds(FRAME, "loo", id="integer")["fold"]) == "52911180736410"
    assert spelled(pe.folds(FRAME, "loo", id="text")["fold"]) == "10528670411391"


def test_leave_one_group_out_follows_the_description():
    place = dict(zip("pqrstu", plain.folds(list("pqrstu"), 6, seed=5), strict=True))
    found = pe.folds(FRAME, "loo", group="group", seed=5)
    assert found["fold"].to_list() == [place[group] for group in FRAME["group"]]


def test_the_generator_is_splitmix64():
    drawn = seeded_random.draw(np.uint64(1234567), np.array([1, 2, 3], np.uint64))
    assert drawn.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


@given(ids, seeds, st.integers(2, 10))
def test_folds_follow_the_description(ids, seed, k):
    strata = some_strata(len(ids), seed)
    frame = pl.DataFrame({"id": ids, "s": strata})
    found = pe.folds(frame, k, repeats=2, stratify="s", id="id", seed=seed)
    wanted = [plain.folds(ids, k, strata=strata, seed=seed, repeat=r) for r in range(2)]
    assert found["fold"].to_list() == wanted[0] + wanted[1]


@given(ids, seeds, st.floats(0.15, 0.4), st.just(0.0) | st.floats(0.15, 0.4))
def test_split_follows_the_description(ids, seed, test, validation):
    strata = some_strata(len(ids), seed, kinds=7)
    frame = pl.DataFrame({"id": ids, "s": strata})
    found = pe.split(frame, test, validation_size=validation, stratify="s", id="id", seed=seed)
    assert found["split"].to_list() == plain.split(ids, test, validation, strata=strata, seed=seed)


@given(ids, seeds)
def test_bootstrap_follows_the_description(ids, seed):
    found = pe.bootstrap_samples(pl.DataFrame({"id": ids}), 3, id="id", seed=seed)
    assert found.filter(replicate=3)["in_bag"].to_list() == plain.in_bag(ids, 3, seed=seed)


def test_text_in_many_blocks_and_chunks():
    texts = [f"{i}-é" * (i % 7) + str(i) for i in range(40_000)]
    frame = pl.concat([pl.DataFrame({"id": part}) for part in (texts[:99], texts[99:])])
    assert pe.folds(frame, 7, id="id")["fold"].to_list() == plain.folds(texts, 7)


def test_draws_that_tie_on_their_leading_bits_are_still_ordered():
    random = np.random.default_rng(0)
    draws = random.integers(5, size=3000, dtype=np.uint64) << 60
    draws |= random.integers(4000, size=3000, dtype=np.uint64)
    strata = random.integers(3, size=3000)
    assert seeded_random.order_by(draws, strata).tolist() == np.lexsort((draws, strata)).tolist()
    assert seeded_random.order_by(draws).tolist() == np.argsort(draws, kind="stable").tolist()


SMALL, SIGNED = list(range(100)), list(range(-50, 50))
WORDS = [f"id {i}" for i in range(100)]
MOMENTS = [dt.datetime(1969, 12, 31) + dt.timedelta(hours=i) for i in range(100)]


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        *((SIGNED, t) for t in (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128)),
        *((SMALL, t) for t in (pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64, pl.UInt128)),
        *(([float(i) for i in SIGNED], t) for t in (pl.Float32, pl.Float64)),
        *(([Decimal(i) for i in SIGNED], pl.Decimal(20, scale)) for scale in (0, 2)),
        *(([2**63 + i for i in SIGNED], t) for t in (pl.UInt64, pl.Int128)),
        ([i * 2**64 for i in SIGNED], pl.Int128),
        *((WORDS, t) for t in (pl.String, pl.Categorical, pl.Enum(WORDS[::-1]))),
        ([word.encode() for word in WORDS], pl.Binary),
        ([dt.date(1970, 1, 1) + dt.timedelta(i) for i in SIGNED], pl.Date),
        *((MOMENTS, pl.Datetime(unit)) for unit in ("ms", "us", "ns")),
    ],
    ids=lambda value: "" if isinstance(value, list) else str(value)[:20],
)
def test_a_value_decides_whatever_its_dtype(values, dtype):
    frame = pl.DataFrame({"v": pl.Series(values, dtype=dtype)})
    assert pe.folds(frame, id="v")["fold"].to_list() == plain.folds(values, 5)
    few = [None, *values[:4]] * 20
    frame = pl.DataFrame({"v": pl.Series(few, dtype=dtype)})
    assert pe.folds(frame, 3, stratify="v")["fold"].to_list() == plain.folds(SMALL, 3, strata=few)


def test_several_columns_make_one_id():
    pairs = [(word, visit) for word in WORDS[:10] for visit in range(5)]
    frame = pl.DataFrame(pairs, schema=["patient", "visit"], orient="row")
    assert pe.folds(frame, id=["patient", "visit"])["fold"].to_list() == plain.folds(pairs, 5)
