import pickle
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.stats import chi2_contingency, chisquare
from sklearn.model_selection import StratifiedGroupKFold

import polars_eval as pe

VERBS = [pe.split, pe.folds, pe.bootstrap_samples]
DATA = pl.select(id=pl.int_range(60), y=pl.int_range(60) % 3, g=pl.int_range(60) // 5)
stratum_sizes = st.lists(st.integers(1, 25), min_size=1, max_size=40).filter(lambda s: sum(s) > 19)


def with_strata(sizes):
    return pl.DataFrame({"y": np.arange(len(sizes)).repeat(sizes)})


def patients(count, seed=0):
    """Groups of very different sizes, in each of which one class is commoner."""
    random = np.random.default_rng(seed)
    group = np.arange(count).repeat(random.geometric(0.1, count))
    return pl.DataFrame(
        {"g": group, "y": random.random(len(group)) < random.beta(1, 4, count)[group]}
    )


@settings(max_examples=200)
@given(stratum_sizes, st.floats(0.06, 0.45), st.just(0.0) | st.floats(0.06, 0.45), st.integers(0))
def test_parts_are_within_one_row_overall_and_per_stratum(sizes, test, validation, seed):
    found = pe.split(with_strata(sizes), test, validation_size=validation, stratify="y", seed=seed)
    shares = {"train": 1 - test - validation, "validation": validation, "test": test}
    for part, share in shares.items():
        counts = np.bincount(found["y"], found["split"] == part)
        assert np.abs(counts - share * np.array(sizes)).max() < 1 + 1e-6
        assert abs(counts.sum() - share * sum(sizes)) < 1
        assert share or not counts.any()


@given(stratum_sizes, st.integers(2, 20))
def test_folds_are_within_one_row_overall_and_per_stratum(sizes, k):
    found = pe.folds(with_strata(sizes), k, stratify="y")
    counts = np.zeros((len(sizes), k))
    np.add.at(counts, (found["y"], found["fold"]), 1)
    assert np.ptp(counts, axis=1).max() <= 1
    assert np.ptp(counts.sum(axis=0)) <= 1


def test_a_null_stratum_is_a_stratum():
    found = pe.folds(pl.DataFrame({"y": ["a", None] * 10}), stratify="y")
    assert found.group_by("y", "fold").len()["len"].to_list() == [2] * 10
    nothing = pe.folds(pl.DataFrame({"y": [None] * 10}), stratify="y")
    assert nothing["fold"].value_counts()["count"].to_list() == [2] * 5


def test_a_validation_part_leaves_the_test_rows_in_place():
    alone, both = (pe.split(DATA, validation_size=size)["split"] == "test" for size in (0, 0.3))
    assert alone.equals(both)


def test_every_row_is_equally_likely_to_be_tested():
    found = pe.split(DATA.head(20), 0.25, repeats=600, stratify="y")
    assert chisquare(np.bincount(found.filter(split="test")["id"])).pvalue > 0.01


def test_verbs_seeds_and_repeats_are_independent():
    rows = pl.select(id=pl.int_range(4000))
    two = pe.folds(rows, 2, repeats=2)["fold"]
    assignments = [
        two.head(4000),
        two.tail(4000),
        pe.folds(rows, 2, seed=1)["fold"],
        pe.split(rows, 0.5)["split"] == "test",
        pe.bootstrap_samples(rows, 1)["in_bag"].tail(4000) == 0,
        rows["id"] % 2,
        rows["id"] < 2000,
    ]
    for index, first in enumerate(assignments):
        for second in assignments[:index]:
            table = np.bincount(2 * first.cast(int) + second.cast(int)).reshape(2, 2)
            assert chi2_contingency(table).pvalue > 0.001


@pytest.mark.parametrize(
    "assign",
    [
        lambda f: pe.split(f, validation_size=0.2, stratify="y", id="id"),
        lambda f: pe.folds(f, stratify="y", id="id", repeats=2),
        lambda f: pe.folds(f, stratify="y", group="g"),
        lambda f: pe.folds(f, "loo", id="id"),
        lambda f: pe.bootstrap_samples(f, 3, id="id").drop("row"),
    ],
)
def test_an_id_or_a_group_makes_row_order_irrelevant(assign):
    assert_frame_equal(assign(DATA), assign(DATA.reverse()), check_row_order=False)


@pytest.mark.parametrize("count", [5, 40, 3000])
@pytest.mark.parametrize("stratify", [None, "y"])
def test_no_group_is_divided_and_no_fold_is_empty(count, stratify):
    found = pe.folds(patients(count), repeats=3, group="g", stratify=stratify)
    assert found.n_unique(["repeat", "g", "fold"]) == 3 * count
    assert found.n_unique(["repeat", "fold"]) == 15
    parts = pe.split(patients(count), 0.4, group="g", stratify=stratify)
    assert parts.n_unique(["g", "split"]) == count


def test_one_huge_group_gets_a_fold_to_itself():
    frame = pl.DataFrame({"g": [0] * 1000 + list(range(1, 41))})
    assert sorted(pe.folds(frame, group="g")["fold"].unique_counts()) == [10, 10, 10, 10, 1000]


def test_stratified_groups_balance_about_as_well_as_scikit_learn():
    def worst(y, fold):
        counts = np.bincount(y * 5 + fold).reshape(2, 5)
        return np.abs(counts / counts.mean(axis=1, keepdims=True) - 1).max()

    ours, theirs = [], []
    for seed in range(5):
        frame = patients(100, seed)
        y, fold = frame["y"].cast(int).to_numpy(), np.empty(len(frame), int)
        for index, (_, rows) in enumerate(StratifiedGroupKFold().split(y, y, frame["g"])):
            fold[rows] = index
        theirs.append(worst(y, fold))
        ours.append(worst(y, pe.folds(frame, group="g", stratify="y")["fold"].to_numpy()))
    assert np.mean(ours) < np.mean(theirs) + 0.01


def test_grouped_parts_are_near_their_shares_and_vary_with_the_repeat():
    found = pe.split(patients(300), 0.2, validation_size=0.1, repeats=2, group="g", stratify="y")
    shares = found.group_by("repeat", "y").agg(
        (pl.col("split") == part).mean().alias(part) for part in ("test", "validation")
    )
    assert shares["test"].to_list() == pytest.approx([0.2] * 4, abs=0.01)
    assert shares["validation"].to_list() == pytest.approx([0.1] * 4, abs=0.01)
    first, second = (set(found.filter(repeat=r, split="test")["g"]) for r in (0, 1))
    assert len(first & second) < len(first) / 2


def test_rows_without_a_group_stay_together():
    found = pe.folds(pl.DataFrame({"g": [1, None, 2, None, 3, None]}), 2, group="g")
    assert found.filter(pl.col("g").is_null())["fold"].n_unique() == 1


def test_leave_one_out():
    assert pe.folds(DATA, "loo")["fold"].to_list() == list(range(60))
    by_group = pe.folds(DATA, "loo", group="g")
    assert by_group.n_unique(["g", "fold"]) == by_group["fold"].n_unique() == 12


def test_repeats_stack_the_frame_in_order():
    found = pe.folds(DATA, 2, repeats=5)
    assert_frame_equal(found.drop("repeat", "fold"), pl.concat([DATA] * 5))
    assert found["repeat"].to_list() == sorted(list(range(5)) * 60)
    assert found.head(60)["fold"].equals(pe.folds(DATA, 2)["fold"])


def test_bootstrap_replicates_draw_every_row_with_replacement():
    found = pe.bootstrap_samples(DATA)
    assert found["replicate"].unique().sort().to_list() == list(range(201))
    assert found["row"].equals(found["id"])
    assert set(found.filter(replicate=0)["in_bag"]) == {1}
    assert set(found.group_by("replicate").agg(pl.sum("in_bag"))["in_bag"]) == {60}
    drawn = found.filter(pl.col("replicate") > 0)
    assert (drawn["in_bag"] == 0).mean() == pytest.approx((59 / 60) ** 60, abs=0.01)
    assert chisquare(np.bincount(drawn["row"], drawn["in_bag"])).pvalue > 0.01


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_test_rows_stay_in_quarantine(dtype):
    parts = pe.split(DATA, validation_size=0.2).cast({"split": dtype})
    found = pe.folds(parts, 4, stratify="y")
    assert found["fold"].is_null().equals(found["split"] == "test")
    assert found["fold"].drop_nulls().unique_counts().to_list() == [12] * 4
    samples = pe.bootstrap_samples(parts, 3)
    assert set(samples["row"]) == set(parts.filter(pl.col("split") != "test")["id"])
    assert samples["in_bag"].sum() == 4 * 48


@pytest.mark.parametrize("verb", VERBS)
def test_a_lazy_frame_is_read_once_and_only_at_collect(verb):
    reads = []

    def read(frame):
        reads.append(len(frame))
        return frame

    plan = verb(DATA.lazy().map_batches(read))
    schema = plan.collect_schema()
    assert not reads
    assert_frame_equal(plan.collect(), verb(DATA))
    assert reads == [60]
    assert schema == verb(DATA).schema == verb(DATA.clear().lazy()).collect_schema()


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_later_steps_do_not_change_the_assignment(engine):
    plan, whole = pe.folds(DATA.lazy(), stratify="y"), pe.folds(DATA, stratify="y")
    for step in (lambda f: f.filter(y=1), lambda f: f.head(7), lambda f: f.select("fold")):
        assert_frame_equal(step(plan).collect(engine=engine), step(whole))


@pytest.mark.parametrize("verb", VERBS)
def test_the_plan_can_be_serialised(verb):
    assert_frame_equal(pickle.loads(pickle.dumps(verb(DATA.lazy(), id="id"))).collect(), verb(DATA))


@pytest.mark.parametrize("name", ["*", "^y.*$", "a.b", "index", "0", "value"])
def test_any_column_name_will_do(name):
    frame = DATA.rename({"y": name})
    assert pe.folds(frame, stratify=name)["fold"].equals(pe.folds(DATA, stratify="y")["fold"])
    for verb in VERBS:
        assert verb(frame).columns[:3] == frame.columns


def test_pandas_frames_and_expressions():
    wanted = pe.folds(DATA, stratify="y")
    assert_frame_equal(pe.folds(DATA.to_pandas(), stratify="y"), wanted)
    assert_frame_equal(DATA.eval.folds(stratify=pl.col("id") % 3), wanted)


def test_the_advice_for_a_continuous_stratum_works():
    frame = pl.select(y=pl.int_range(100) / 7)
    with pytest.raises(pe.EvalError, match="not whole") as error:
        pe.folds(frame, stratify="y")
    advice = eval(str(error.value).partition("stratify=")[2].removesuffix("."))
    assert set(pe.folds(frame, stratify=advice).group_by(advice, "fold").len()["len"]) == {2}


def having(**columns):
    return DATA.with_columns(**columns)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: pe.split(f, 0), "test_size=0 must lie between"),
        (lambda f: pe.split(f, 20), "test_size=20 must lie between"),
        (lambda f: pe.split(f, validation_size=-0.1), "validation_size=-0.1"),
        (lambda f: pe.split(f, validation_size=None), "validation_size=None"),
        (lambda f: pe.split(f, 0.5, validation_size=0.5), "no rows to train on"),
        (lambda f: pe.split(f, repeats=0), "repeats=0"),
        (lambda f: pe.folds(f, 1), "k=1 must be a whole number, 2 or more"),
        (lambda f: pe.folds(f, 2.5), "k=2.5"),
        (lambda f: pe.folds(f, "LOO"), "Did you mean 'loo'"),
        (lambda f: pe.folds(f, "loo", repeats=2), "same folds every time"),
        (lambda f: pe.folds(f, seed=None), "seed=None"),
        (lambda f: pe.folds(f, stratify="Y"), "no column 'Y' for stratify=. Did you mean 'y'"),
        (lambda f: pe.folds(f, group=pl.struct("g", "y")), "pass a list"),
        (lambda f: pe.folds(f, stratify=DATA["y"]), "not Series"),
        (lambda f: pe.bootstrap_samples(f, 0), "n=0"),
        (lambda f: pe.folds(pe.folds(f)), "already has a column 'fold'"),
        (lambda f: pe.split(pe.split(f)), "already has a column 'split'"),
        (lambda f: pe.bootstrap_samples(f.with_row_index("row")), "already has a column 'row'"),
        (lambda f: pe.folds(pe.split(f, repeats=2)), "'repeat' marks a frame with several copies"),
        (lambda f: pe.split(pe.bootstrap_samples(f)), "'replicate' marks"),
    ],
)
def test_bad_arguments_raise_at_the_call(call, message):
    with pytest.raises(pe.EvalError, match=message):
        call(DATA.lazy())


@pytest.mark.parametrize(
    ("frame", "call", "message"),
    [
        (DATA, lambda f: pe.folds(f, 61), "k=61 .* only 60 rows"),
        (DATA, lambda f: pe.folds(f, 13, group="g"), "only 12 groups of 'g'"),
        (DATA, lambda f: pe.folds(pe.split(f), 50), "only 48 rows outside the test part"),
        (DATA.head(1), lambda f: pe.folds(f, "loo"), "needs two folds"),
        (DATA, lambda f: pe.split(f, 0.001), "test part empty, as there are only 60 rows"),
        (DATA, lambda f: pe.split(f, 0.999), "train part empty"),
        (DATA, lambda f: pe.split(f, validation_size=1e-12), "validation part empty"),
        (DATA.head(5), lambda f: pe.split(f, group="g"), "test part empty, .* 1 groups"),
        (DATA.clear(), lambda f: pe.split(f, stratify="y", group="g", id="id"), "only 0 groups"),
        (DATA.clear(), lambda f: pe.folds(f, stratify=pl.col("y").cast(str)), "only 0 rows"),
        (DATA.clear(), pe.bootstrap_samples, "two or more rows"),
        (DATA, lambda f: pe.folds(f, id="g"), "id 'g' is shared by 60 rows, such as 0.*group="),
        (DATA, lambda f: pe.split(f, id=pl.col("id").shift()), "null in 1 of its rows"),
        (DATA, lambda f: pe.split(f, id=pl.col("id") / 2), "not whole, such as 0.5"),
        (DATA, lambda f: pe.folds(f, group=pl.col("g").unique()), "12 values for 60 rows"),
        (having(y=float("nan")), lambda f: pe.folds(f, stratify="y"), "NaN.*fill_nan"),
        (having(g=Decimal(f"{10**18}.5")), lambda f: pe.folds(f, group="g"), "not whole"),
        (having(g=float("inf")), lambda f: pe.folds(f, group="g"), "not whole, such as inf"),
        (having(split=pl.lit("Test")), pe.folds, "'split' holds 'Test'"),
        (having(split=None), pe.bootstrap_samples, "'split' holds None"),
        *((having(y_count=2), verb, "counts above 1") for verb in VERBS),
        (DATA, lambda f: pe.split(f, repeats=10**9), "60,000,000,000 rows"),
        (DATA, lambda f: pe.folds(f, repeats=10**9), "the limit is 25,000,000"),
        (DATA, lambda f: pe.bootstrap_samples(f, 10**9), "fewer replicates"),
    ],
)
def test_bad_data_raises_at_collect(frame, call, message):
    plan = call(frame.lazy())
    with pytest.raises(pe.EvalError, match=message):
        plan.select("id").head(1).collect()
