"""leaderboard against statsmodels' tests, and against the verbs whose answers it joins."""

from itertools import combinations

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

import polars_eval as pe
from tests.benchmarks.leaderboard_coverage import BOARDS, rank_ranges

RANKS = ["rank", "rank_lower", "rank_upper"]
SHARED = ["model", "average", "metric", "estimate", "std_error", "lower", "upper", "n"]
NOISE = {"d": 0.5, "a": 0.6, "e": 1, "b": 1.1, "f": 3}


def wide(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=rows)
    scores = {m: 1 / (1 + np.exp(-signal - sd * rng.normal(size=rows))) for m, sd in NOISE.items()}
    design = {"w": rng.exponential(size=rows), "c": rng.integers(1, 4, rows)}
    log = pl.DataFrame({"y_true": signal > 0, **design, **scores}).with_row_index("row")
    return log.with_columns(user=pl.col("row") // 3, site=pl.col("row") % 2)


def stacked(log):
    others = [name for name in log.columns if name not in NOISE]
    return log.unpivot(index=others, variable_name="model", value_name="y_score")


LOG = stacked(wide())


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
@pytest.mark.parametrize("metric", ["accuracy", "error_rate"])
def test_ranks_follow_holm_over_all_pairs(metric, level):
    log, pairs = wide(), list(combinations(NOISE, 2))
    right = {m: ((log[m] >= 0.5) == log["y_true"]).to_numpy() for m in NOISE}
    tables = (np.bincount(2 * right[a] + right[b], minlength=4).reshape(2, 2) for a, b in pairs)
    rejected = multipletests([mcnemar(t).pvalue for t in tables], 1 - level, "holm")[0]
    sure = [
        sorted(p, key=lambda m: right[m].sum()) for p, r in zip(pairs, rejected, strict=True) if r
    ]
    expected = {
        m: (
            1 + sum(right[other].sum() > right[m].sum() for other in NOISE),
            1 + sum(worse == m for worse, _ in sure),
            len(NOISE) - sum(better == m for _, better in sure),
        )
        for m in NOISE
    }
    found = pe.leaderboard(LOG, metric=metric, level=level)
    assert {model: tuple(ranks) for model, *ranks in found["model", *RANKS].rows()} == expected
    assert found["rank"].is_sorted()
    assert 0 < len(sure) < len(pairs)


@pytest.mark.parametrize("metric", ["f1", "roc_auc", "brier"])
@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"count": "c"}, {"cluster": "user"}])
def test_it_agrees_with_intervals_and_compare_in_rows_and_in_columns(metric, design):
    found = pe.leaderboard(LOG, metric=metric, by="site", **design)
    alone = pe.intervals(LOG, metrics=metric, by="site", **design)
    assert_frame_equal(found["site", *SHARED], alone["site", *SHARED], check_row_order=False)
    sure = pe.compare(LOG, metric=metric, by="site", **design).filter(pl.col("p_adjusted") < 0.05)
    assert (found["rank_lower"] - 1).sum() == (5 - found["rank_upper"]).sum() == len(sure) > 0
    in_columns = pe.leaderboard(wide(), score=sorted(NOISE), metric=metric, by="site", **design)
    assert_frame_equal(in_columns, found)


def test_every_model_is_judged_on_the_items_that_all_have():
    row, model = pl.col("row"), pl.col("model")
    log = LOG.filter((model != "a") | (row >= 20)).with_columns(
        pl.when((model != "b") | (row < 290)).then("y_score")
    )
    found = pe.leaderboard(log.sample(fraction=1, shuffle=True, seed=0))
    expected = pe.leaderboard(LOG.filter(row.is_between(20, 289)))
    assert_frame_equal(found.drop("n_missing"), expected.drop("n_missing"))
    assert dict(found["model", "n_missing"].rows()) == dict.fromkeys(NOISE, 30) | {"a": 10}


def test_a_model_without_scores_has_no_rank_and_costs_the_others_nothing():
    log = wide().with_columns(f=pl.lit(None, pl.Float64))
    expected = pe.leaderboard(LOG.filter(pl.col("model") != "f"))
    in_rows = pe.leaderboard(LOG.with_columns(pl.when(pl.col("model") != "f").then("y_score")))
    for found in (in_rows, pe.leaderboard(log, score=sorted(NOISE))):
        assert_frame_equal(found.head(4), expected)
        assert found["estimate", *RANKS, "n"].row(4) == (None, None, None, None, 0)


def test_each_group_ranks_the_models_that_it_has():
    found = pe.leaderboard(LOG.filter((pl.col("model") != "d") | (pl.col("site") == 0)), by="site")
    alone = pe.leaderboard(LOG.filter(pl.col("model") != "d", site=1))
    assert_frame_equal(found.filter(site=1).drop("site"), alone)


def test_equal_models_share_a_rank():
    found = pe.leaderboard(wide().with_columns(twin="d"), score=["e", "d", "twin"])
    assert found["model", *RANKS].rows() == [("d", 1, 1, 2), ("twin", 1, 1, 2), ("e", 3, 3, 3)]


def test_more_samples_of_an_item_are_no_more_items():
    log = LOG.select(system="model", item="row", ok=(pl.col("y_score") > 0.5) == pl.col("y_true"))
    asked = {"metric": pe.mean("ok", higher_is_better=True), "model": "system", "id": "item"}
    log = pl.concat([log] * 8 + [log.filter(system="a")]).filter(
        ~pl.all_horizontal(pl.col("system") == "b", pl.col("item") == 0)
    )
    once = pe.leaderboard(log.unique(), cluster="item", **asked)
    found = pe.leaderboard(log, **asked)
    assert_frame_equal(found["model", "std_error", *RANKS], once["model", "std_error", *RANKS])


TEXT = LOG.select(
    "model", "row", y_true=pl.col("y_true").cast(str), y_pred=(pl.col("y_score") > 0.5).cast(str)
)


def test_it_names_the_average():
    log = TEXT.with_columns(pl.col("y_true", "y_pred").replace({"true": "cat", "false": "dog"}))
    with pytest.raises(pe.EvalError, match="which class is positive"):
        pe.leaderboard(log, metric="f1")
    assert set(pe.leaderboard(log, metric="f1", positive="cat")["average"]) == {"binary"}
    assert set(pe.leaderboard(log, metric="f1", average="macro")["average"]) == {"macro"}


@pytest.mark.parametrize(
    ("log", "arguments", "message"),
    [
        (LOG, {"metric": ["f1", "recall"]}, "one metric"),
        (LOG, {"metric": pe.mean("w")}, "no direction"),
        (LOG.filter(model="a"), {}, "two or more models"),
        (LOG.drop("row"), {}, "no column 'row'"),
        (LOG.with_columns(row=pl.int_range(pl.len())), {}, "no item in common"),
        (
            LOG.with_columns(row=pl.when(model="a").then(299 - pl.col("row")).otherwise("row")),
            {},
            "disagree",
        ),
        (TEXT.with_columns(pl.when(pl.col("row") > 0).then("y_pred")), {}, "unanswered="),
    ],
)
def test_refusals(log, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.leaderboard(log, **arguments)


def test_all_rank_ranges_of_tied_models_hold_together():
    assert rank_ranges(BOARDS["12 tied"], 300, "clusters") >= 0.925
