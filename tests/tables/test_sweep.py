"""The kernel, the pure Polars plan and a brute-force count must agree."""

import time
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from polars_eval._tables.kernel import ordering, rare_class, sorting
from polars_eval._tables.kernel.threads import in_threads
from polars_eval._tables.sweep import group_values, spilled_sweep, summarise, sweep

SIZE = 300
both_bodies = pytest.mark.parametrize("low_memory", [False, True], ids=["kernel", "polars"])

FORMULAS = {
    "sum_tp": lambda s: (s.weight * s.tp).sum(),
    "sum_fp": lambda s: (s.weight * s.fp).sum(),
    "sum_tp_above": lambda s: (s.weight * s.tp_above).sum(),
    "sum_fp_above": lambda s: (s.weight * s.fp_above).sum(),
    "positives": lambda s: s.positives,
    "negatives": lambda s: s.negatives,
}


def ulps(base, count):
    return (np.array([base]).view(np.int64) + np.arange(count)).view(np.float64)


SCORES = {
    "distinct": pl.Series(np.random.default_rng(0).normal(size=5 * SIZE)),
    "two decimals": pl.Series(np.arange(101) / 100),
    "all equal": pl.Series([0.5]),
    "one bit apart": pl.Series(ulps(0.5, 40)),
    "one bit apart in a wide range": pl.Series([*ulps(0.5, 9), *ulps(-3.0, 9), -1e300, 1e300]),
    "signed zeros": pl.Series([0.0, -0.0, 5e-324, -5e-324, 1.0]),
    "infinities": pl.Series([np.inf, -np.inf, 1.7976931348623157e308, 0.0, -1.0]),
    "Float32": pl.Series([0.7, 0.70000005, -0.0, 0.0, -2.5, np.inf], dtype=pl.Float32),
    "Int8": pl.Series([-128, -1, 0, 127], dtype=pl.Int8),
    "Int64": pl.Series([-(2**63), -(2**63) + 1, 0, 2**53, 2**53 + 1, 2**63 - 2, 2**63 - 1]),
    "UInt64": pl.Series([0, 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1], dtype=pl.UInt64),
}

KEYS = {
    "from zero": pl.Series([0, 1, 2, 5]),
    "negative": pl.Series([-128, 127, 0, None], dtype=pl.Int8),
    "sparse": pl.Series([-(2**63), 2**63 - 1, 7, None]),
    "large": pl.Series([2**64 - 1, 2**64 - 2], dtype=pl.UInt64),
    "Int128": pl.Series([0, 1, 3], dtype=pl.Int128),
    "Boolean": pl.Series([True, False, None]),
    "text": pl.Series(["b", "", "é", "A", None]),
    "Categorical": pl.Series(["z", "a", "m", None], dtype=pl.Categorical),
    "Enum": pl.Series(["low", "high", None], dtype=pl.Enum(["low", "unused", "high"])),
    "float": pl.Series([0.5, -1.0, float("nan"), None]),
    "Date": pl.Series([date(2024, 1, 1), date(2024, 1, 3), None]),
    "Datetime": pl.Series([datetime(2024, 1, 1), datetime(1960, 1, 1)]).dt.replace_time_zone("UTC"),
    "Decimal": pl.Series([Decimal("1.5"), Decimal("-2.5"), None]),
    "Struct": pl.Series([{"a": 1, "b": "x"}, {"a": 0, "b": "y"}]),
    "only null": pl.Series([None], dtype=pl.Int64),
    "only null text": pl.Series([None], dtype=pl.String),
    "Null": pl.Series([None]),
}


def draw(scores, *keys, weighted=False, size=SIZE):
    rng = np.random.default_rng(1)
    pools = {f"key_{index}": key for index, key in enumerate(keys)} | {"score": scores}
    rows = pl.DataFrame({n: pool[rng.integers(len(pool), size=size)] for n, pool in pools.items()})
    rows = rows.with_columns(is_positive=rng.random(size) < 0.3, cost=rng.normal(size=size))
    if weighted:
        rows = rows.with_columns(weight=rng.exponential(size=size) * (rng.random(size) < 0.9))
    return rows, list(pools)[:-1]


def brute_force(rows, keys):
    """The sweep and the summary, from comparing every row with every other of its group."""
    rows = rows.filter(pl.col("weight") > 0) if "weight" in rows else rows.with_columns(weight=1.0)
    groups = rows.sort(keys, nulls_last=True).partition_by(keys) if keys else [rows]
    sweeps, summaries = [], []
    for group in groups:
        score, weight = group["score"].to_numpy(), group["weight"].to_numpy()
        positive = weight * group["is_positive"].to_numpy()
        negative = weight - positive
        own_keys = [pl.lit(group[key]).first() for key in keys]
        totals = {"positives": positive.sum(), "negatives": negative.sum()}

        thresholds = np.unique(score)[::-1]
        flagged = score >= thresholds[:, None]
        amounts = {"tp": positive, "fp": negative, "cost": group["cost"].to_numpy()}
        table = pl.DataFrame(
            {"threshold": thresholds} | {n: flagged @ a for n, a in amounts.items()}
        )
        sweeps.append(table.select(*own_keys, pl.all(), **totals))

        level, above = score >= score[:, None], score > score[:, None]
        sums = [positive @ mask @ side for mask in (level, above) for side in (positive, negative)]
        summary = pl.DataFrame([[*sums, *totals.values()]], schema=list(FORMULAS), orient="row")
        summaries.append(summary.select(*own_keys, pl.all()))
    return pl.concat(sweeps), pl.concat(summaries).filter(pl.col("positives") > 0)


def swept(rows, keys, low_memory, sums=(), formulas=None):
    if not low_memory:
        return sweep(rows.lazy(), keys, sums, formulas)
    groups = group_values(rows.lazy(), keys, formulas or {})
    return spilled_sweep(rows.lazy(), keys, sums, groups.lazy()).collect()


def computed(rows, keys, low_memory):
    table = swept(rows, keys, low_memory, ["cost"])
    summary = summarise(rows.lazy(), keys, FORMULAS, low_memory=low_memory)
    summary = summary.filter(pl.col("positives") > 0)
    return table, summary.sort(keys, nulls_last=True) if keys else summary


def assert_same(found, expected):
    assert found[0]["threshold"].to_list() == expected[0]["threshold"].to_list()
    for left, right in zip(found, expected, strict=True):
        assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=1e-9)


@both_bodies
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("keys", [(), (KEYS["from zero"],)], ids=["whole", "grouped"])
@pytest.mark.parametrize("scores", SCORES)
def test_scores_of_every_kind(scores, keys, weighted, low_memory):
    rows, keys = draw(SCORES[scores], *keys, weighted=weighted)
    assert_same(computed(rows, keys, low_memory), brute_force(rows, keys))


@both_bodies
@pytest.mark.parametrize("key", KEYS)
def test_keys_of_every_kind(key, low_memory):
    rows, keys = draw(SCORES["two decimals"], KEYS[key])
    assert_same(computed(rows, keys, low_memory), brute_force(rows, keys))


@both_bodies
@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
def test_more_combinations_of_keys_than_rows(weighted, low_memory):
    pools = KEYS["text"], pl.Series(range(50)), KEYS["sparse"]
    rows, keys = draw(SCORES["signed zeros"], *pools, weighted=weighted, size=80)
    assert_same(computed(rows, keys, low_memory), brute_force(rows, keys))


@both_bodies
@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_a_handful_of_rows(size, low_memory):
    rows, keys = draw(SCORES["Int64"], size=size)
    assert_same(computed(rows, keys, low_memory), brute_force(rows, keys))


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("groups", [0, 7, 5000])
@pytest.mark.parametrize("scores", ["two decimals", "crowded"])
def test_large_frames_in_many_chunks(scores, groups, weighted):
    crowded = pl.Series([*ulps(0.5, 50_000), *ulps(-1e-9, 50_000), np.inf, -np.inf])
    pools = [pl.Series(range(groups))] if groups else []
    rows, keys = draw(SCORES.get(scores, crowded), *pools, weighted=weighted, size=110_000)
    rows = pl.concat(rows.iter_slices(7001), rechunk=False)
    assert_same(computed(rows, keys, False), computed(rows, keys, True))


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("groups", [0, 3, 100])
@pytest.mark.parametrize("scores", ["distinct", "two decimals", "one bit apart in a wide range"])
def test_sums_carry_from_stretch_to_stretch(scores, groups, weighted, monkeypatch):
    monkeypatch.setattr(ordering, "WORTH_A_THREAD", 11)
    pools = [pl.Series(range(groups))] if groups else []
    rows, keys = draw(SCORES[scores], *pools, weighted=weighted)
    assert_same(computed(rows, keys, False), brute_force(rows, keys))
    if weighted:
        table = sweep(rows.lazy(), keys, from_below=True)
        for name, total in {"tp": "positives", "fp": "negatives"}.items():
            assert np.allclose(table[name] + table[f"{name}_below"], table[total], 1e-12, 0)


@pytest.mark.parametrize("count", [2, 5, 32])
@pytest.mark.parametrize("distinct", [1, 3, 2**64])
def test_the_sort_splits_among_any_number_of_threads(count, distinct, monkeypatch):
    monkeypatch.setattr(sorting, "WORTH_A_THREAD", 100)
    monkeypatch.setattr(sorting, "BLOCK", 100)
    monkeypatch.setattr(sorting, "thread_count", lambda: count)
    words = np.random.default_rng(0).integers(distinct, size=10_001, dtype=np.uint64)
    expected = np.sort(words)
    sorting.sort_words(words)
    assert (words == expected).all()


@pytest.mark.parametrize("sort", sorting.SORTS)
def test_enough_rows_to_sort_in_threads(sort, monkeypatch):
    monkeypatch.setattr(sorting, "forced", sort)
    rows, keys = draw(pl.Series(np.random.default_rng(2).normal(size=10**6)), size=600_001)
    assert_same(computed(rows, keys, False), computed(rows, keys, True))


@both_bodies
@pytest.mark.parametrize("keys", [(), (KEYS["text"],)], ids=["whole", "grouped"])
def test_no_rows(keys, low_memory):
    rows, keys = draw(SCORES["Float32"], *keys, weighted=True)
    for empty in (rows.clear(), rows.with_columns(weight=0.0)):
        assert computed(empty, keys, low_memory)[0].is_empty()
        summary = summarise(empty.lazy(), keys, FORMULAS, low_memory=low_memory)
        assert len(summary) == (0 if keys else 1)


@both_bodies
@pytest.mark.parametrize("keys", [(), (pl.Series(range(120)),)], ids=["whole", "grouped"])
def test_a_sweep_carries_the_summary_of_its_group(keys, low_memory):
    rows, keys = draw(SCORES["two decimals"], *keys, weighted=True)
    formulas = {name: FORMULAS[name] for name in ("sum_fp", "sum_tp_above")}
    table = swept(rows, keys, low_memory, formulas=formulas)
    found = (
        table.filter(pl.col("positives") > 0).select(*keys, *formulas).unique(maintain_order=True)
    )
    assert_frame_equal(found, brute_force(rows, keys)[1].select(found.columns))


@both_bodies
@pytest.mark.parametrize("heavy", [1e30, 1e295])
def test_rounding_stays_within_its_group(heavy, low_memory):
    rows, keys = draw(SCORES["distinct"], pl.Series([0, 1, 2]), weighted=True)
    rows = rows.with_columns(
        pl.col("weight") * pl.when(key_0=0).then(heavy).otherwise(1e-30),
        is_positive=pl.col("is_positive") & (pl.col("key_0") < 2),
    )
    found = computed(rows, keys, low_memory)
    for left, right in zip(found, brute_force(rows, keys), strict=True):
        assert_frame_equal(left, right, rel_tol=1e-9, abs_tol=0)
    last = found[0].group_by(keys).last()
    assert last["tp"].to_list() == last["positives"].to_list()
    assert last["fp"].to_list() == last["negatives"].to_list()


@both_bodies
def test_bad_values_are_left_for_the_checks(low_memory):
    rows, keys = draw(pl.Series([np.nan, -np.nan, 0.5, np.inf]), KEYS["from zero"])
    rows = rows.with_columns(weight=np.resize([np.nan, -1, np.inf, 1], SIZE))
    table, _ = computed(rows, keys, low_memory)
    assert table["key_0"].unique().sort().to_list() == [0, 1, 2, 5]


@pytest.mark.parametrize("weighted", [False, True], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("scores", SCORES)
def test_rare_positives_are_looked_up_like_sorted_ones(scores, weighted):
    rows, _ = draw(SCORES[scores], weighted=weighted, size=70_000)
    rows = rows.with_columns(pl.col("is_positive") & (pl.col("cost") > 1.5))
    assert rare_class.is_rare(rows)
    found = summarise(rows.lazy(), [], FORMULAS)
    sorted_ = summarise(rows.lazy().with_columns(key_0=0), ["key_0"], FORMULAS)
    assert_frame_equal(found, sorted_.drop("key_0"), rel_tol=1e-9)


def test_too_many_positives_to_hold_are_sorted_by_polars(monkeypatch):
    monkeypatch.setattr(rare_class, "MOST_HELD", 5)
    rows, keys = draw(SCORES["two decimals"], weighted=True)
    assert_same(computed(rows, keys, True), brute_force(rows, keys))


def test_threads_keep_the_caller_s_numpy_error_state():
    def state(_):
        time.sleep(0.01)  # so that every thread gets a turn
        return np.geterr()["invalid"]

    with np.errstate(invalid="ignore"):
        assert set(in_threads(state, range(8), 10**9)) == {"ignore"}
