"""Grouped assignments. They are a stored format too: the pinned values never change."""

import warnings
from hashlib import sha256
from itertools import product

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests.fitting.models import Recorder, recorded
from tests.splits import evenness, plain

BOTH = {"stratify": "y", "group": "g"}


def from_counts(counts):
    """From the rows that each group has of each class."""
    counts = np.asarray(counts)
    group, label = np.divmod(np.arange(counts.size).repeat(counts.ravel()), counts.shape[1])
    return pl.DataFrame({"g": group, "y": label})


def lacking(assigned, part):
    parts = assigned[part].n_unique()
    found = assigned.group_by("y").agg(groups=pl.n_unique("g"), parts=pl.n_unique(part))
    return found.filter(pl.col("groups") >= parts, pl.col("parts") < parts)["y"].to_list()


def positives(assigned):
    return sorted(assigned.group_by("fold").agg(pl.sum("y"))["y"])


SMALL_GROUPS_HOLD_THE_POSITIVES = from_counts([[9, 1]] * 3 + [[30, 0]] * 2)


def test_small_groups_that_hold_the_positives_are_spread():
    assert positives(pe.folds(SMALL_GROUPS_HOLD_THE_POSITIVES, 3, **BOTH)) == [1, 1, 1]
    frame = from_counts([[9, 1]] * 2 + [[20, 0]] * 4).with_columns(site=pl.lit("a"))
    assert not lacking(pe.split(frame, stratify=["y", "site"], group="g"), "split")


@pytest.mark.parametrize("seed", range(20))
def test_five_groups_with_positives_fill_five_folds(seed):
    assert not lacking(pe.folds(evenness.sample(seed, 12, [5]), 5, **BOTH, seed=seed), "fold")


@pytest.mark.parametrize("seed", range(40))
def test_no_part_lacks_a_class_where_some_placement_has_them_all(seed):
    rng = np.random.default_rng(seed)
    holds = rng.random((7, 2 + seed % 5)) < 0.5
    holds[~holds.any(axis=1), 0] = True
    frame = from_counts(holds * rng.integers(1, 30, holds.shape))
    placements, needed = np.array([*product(range(3), repeat=7)]), holds[:, holds.sum(axis=0) >= 3]
    possible = np.all([((placements == p) @ needed).all(axis=1) for p in range(3)], axis=0).any()
    with warnings.catch_warnings(action="error" if possible else "ignore"):
        folds = pe.folds(frame, 3, **BOTH)
        parts = pe.split(frame, 0.1, validation_size=0.2, **BOTH)
    assert bool(lacking(folds, "fold")) == bool(lacking(parts, "split")) == (not possible)


def test_it_warns_where_no_placement_has_them_all():
    with pytest.warns(pe.EvalWarning, match="No way was found"):
        pe.folds(from_counts([[1, 1, 0], [0, 1, 1], [1, 0, 1]]), 2, **BOTH)


def test_bundles_keep_the_few_holders_of_a_class_apart():
    counts = np.tile([3, 0], (3000, 1))
    counts[:5, 1] = [5000, 1, 1, 1, 1]
    assert positives(pe.folds(from_counts(counts), **BOTH)) == [1, 1, 1, 1, 5000]


def test_groups_with_a_stratum_each_still_fill_every_fold():
    assert pe.folds(from_counts(np.eye(12, dtype=int)), 4, **BOTH)["fold"].value_counts()[
        "count"
    ].to_list() == [3, 3, 3, 3]


@pytest.mark.parametrize("world", [(12, [5], 5), (20, [5, 6, 8, 12], 5)], ids=str)
def test_it_is_at_least_as_even_as_scikit_learn(world):
    (ours_lack, _), (ours, theirs) = evenness.results(world, 15).T
    assert not ours_lack.any()
    assert ours.mean() < theirs.mean()


@pytest.mark.parametrize(("n_groups", "holders"), [(7, [3, 3, 4]), (12, [5]), (40, [4, 9, 20])])
@pytest.mark.parametrize("stratify", [None, "y"])
def test_it_follows_the_description(n_groups, holders, stratify):
    frame = evenness.sample(1, n_groups, holders).sample(fraction=1, shuffle=True, seed=0)
    groups, strata = frame["g"].to_list(), stratify and frame["y"].to_list()
    arguments = {"group": "g", "stratify": stratify, "seed": 3}
    assert pe.folds(frame, 3, **arguments)["fold"].to_list() == plain.balanced(
        groups, dict.fromkeys(range(3), 1), "folds", 3, 0, strata=strata
    )
    assert pe.split(frame, 0.3, validation_size=0.2, **arguments)["split"].to_list() == (
        plain.balanced(groups, plain.shares_of(0.3, 0.2), "split", 3, 0, strata=strata)
    )


@pytest.mark.filterwarnings("ignore::polars_eval.EvalWarning")
@pytest.mark.parametrize(
    ("n_groups", "n_strata", "digest"),
    [
        (9, 3, "f2572fad8fda"),
        (30, 25, "68ba05f43f98"),
        (1200, 4, "81eb1342689a"),
        (600, 700, "a8e7e82d41fc"),
    ],
    ids=["few groups", "several attempts", "bundles", "the limit on visits"],
)
def test_golden_assignments(n_groups, n_strata, digest):
    rows = range(7 * n_groups)
    frame = pl.DataFrame(
        {
            name: [plain.draw(n, row) % n for row in rows]
            for name, n in (("g", n_groups), ("y", n_strata))
        }
    )
    folds, parts = (verb(frame, **BOTH, seed=7)[:, -1] for verb in (pe.folds, pe.split))
    assert sha256(str([*folds, *parts]).encode()).hexdigest()[:12] == digest


@pytest.mark.parametrize(
    ("verb", "arguments"),
    [(pe.select_model, {"test_size": None}), (pe.learning_curve, {"sizes": [1.0]})],
)
def test_the_fitting_verbs_balance_groups_too(verb, arguments):
    frame = SMALL_GROUPS_HOLD_THE_POSITIVES.with_row_index("id")
    recorded()  # forgets the fits of earlier tests
    verb(frame, Recorder(), "id", truth="y", k=3, **BOTH, **arguments)
    assert [frame["y"][fit.asked[-1]].sum() for fit in recorded()[:3]] == [1, 1, 1]


def test_too_many_strata_are_refused():
    frame = pl.select(y=pl.int_range(60_000), g=pl.int_range(60_000) % 500)
    with pytest.raises(pe.EvalError, match="Balancing 60,000 strata"):
        pe.folds(frame, **BOTH)
