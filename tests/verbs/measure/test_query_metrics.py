"""query_metrics against trec_eval's values, scikit-learn, and every order of the ties."""

from itertools import combinations, permutations, product

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe
from tests import reference
from tests.charts.drawing import MARKUP, drawn
from tests.routes import close_to

KINDS = ["ndcg", "reciprocal_rank", "average_precision", "recall", "hit"]
ALL = [*KINDS, *(f"{kind}_at_{k}" for kind in [*KINDS, "p"] for k in (1, 3, 9))]
RUN = pl.DataFrame(
    {
        "model": ["a", "a", "a", "a", "b", "b"],
        "query": [1, 1, 2, 4, 1, 1],
        "doc": ["x", "y", "x", "x", "y", "z"],
        "y_score": [2, 1, 5, 1, 9, 8],
    }
)
JUDGED = pl.DataFrame(
    {"query": [1, 1, 1, 2, 3], "doc": ["x", "y", "z", "x", "x"], "y_true": [0, 1, 2, 1, 1]}
)


def of_one_order(name, gains):
    """The definitions, for gains in the order of their ranks."""
    kind, _, k = name.partition("_at_")
    top = np.array(gains[: int(k) if k else None])
    ranks, relevant = np.flatnonzero(top > 0) + 1, sum(gain > 0 for gain in gains)
    discounts = 1 / np.log2(np.arange(len(top)) + 2)
    return {
        "ndcg": top @ discounts / (sorted(gains, reverse=True)[: len(top)] @ discounts),
        "reciprocal_rank": 1 / ranks[0] if len(ranks) else 0,
        "average_precision": (np.arange(1, len(ranks) + 1) / ranks).sum() / relevant,
        "p": len(ranks) / int(k or 1),
        "recall": len(ranks) / relevant,
        "hit": len(ranks) > 0,
    }[kind]


def random_run(queries, items, levels, seed=0):
    rng = np.random.default_rng(seed)
    size = queries * items
    return pl.DataFrame(
        {
            "query": np.arange(size) // items,
            "doc": np.arange(size) % items,
            "y_true": rng.integers(1, 4, size) * (rng.random(size) < 0.4),
            "y_score": rng.integers(levels, size=size) / 7,
        }
    )


def test_ties_get_the_mean_over_every_order():
    log = random_run(30, 6, 3).sample(fraction=0.85, shuffle=True, seed=0)
    found = pe.query_metrics(log, metrics=ALL)
    assert found["n_relevant"].min() == 0
    for row in found.iter_rows(named=True):
        rows = log.filter(query=row["query"]).sort("y_score", descending=True)
        ties = [permutations(tie["y_true"]) for tie in rows.partition_by("y_score")]
        orders = [sum(parts, ()) for parts in product(*map(set, ties))]
        assert (row["n"], row["n_relevant"]) == (len(rows), (rows["y_true"] > 0).sum())
        for name in ALL:
            values = [of_one_order(name, order) for order in orders if any(order)]
            assert row[name] == close_to(np.mean(values or 0)), name


@pytest.mark.parametrize("levels", [5, 10**9], ids=["tied", "distinct"])
def test_equals_scikit_learn_in_groups_and_with_weights(levels):
    log = random_run(60, 40, levels).with_columns(g=pl.col("query") % 2, w=pl.col("query") + 0.5)
    found = pe.query_metrics(log.reverse(), by="g", weight="w", metrics=["ndcg", "ndcg_at_5"])
    means = pe.group_metrics(found, by="g", metrics=[pe.mean("ndcg"), pe.mean("ndcg_at_5")])
    for g, *values in means.select("g", "ndcg", "ndcg_at_5").rows():
        y, s, w = (c.to_numpy().reshape(-1, 40) for c in log.filter(g=g)["y_true", "y_score", "w"])
        assert values == close_to(
            [sk.ndcg_score(y, s, k=k, sample_weight=w[:, 0]) for k in (None, 5)]
        )


@pytest.mark.parametrize("entry", reference.expected_in_more("robust03_runs"))
def test_equals_trec_eval(entry):
    runs = reference.dataset_in_more("robust03_runs").filter(model=entry["args"]["model"])
    judgments, name = reference.dataset_in_more("robust03_judgments"), entry["quantity"]
    found = pe.query_metrics(runs, item="doc", judgments=judgments, metrics=name)
    assert found[name].mean() == close_to(entry["value"])


def test_judgments_count_what_was_not_retrieved():
    found = pe.query_metrics(RUN, item="doc", judgments=JUDGED, metrics=["recall", "hit_at_1"])
    assert found.rows() == [
        ("a", 1, 2, 2, 0.5, 0),
        ("a", 2, 1, 1, 1, 1),
        ("a", 3, 0, 1, 0, 0),
        ("a", 4, 1, 0, None, None),
        ("b", 1, 2, 2, 1, 1),
        ("b", 2, 0, 1, 0, 0),
        ("b", 3, 0, 1, 0, 0),
    ]
    other_dtypes = JUDGED.cast({"query": pl.UInt8, "doc": pl.Categorical})
    again = pl.concat([other_dtypes] * 2).lazy()
    assert_frame_equal(
        pe.query_metrics(RUN, item="doc", judgments=again, metrics=["recall", "hit_at_1"]), found
    )


def test_an_outer_join_with_the_judgments_gives_the_same():
    run = RUN.filter(model="a").drop("model")
    joined = run.join(JUDGED, on=["query", "doc"], how="full", coalesce=True)
    assert_frame_equal(
        pe.query_metrics(joined), pe.query_metrics(run, item="doc", judgments=JUDGED)
    )


def test_models_in_columns_equal_models_in_rows():
    log = random_run(8, 5, 4).rename({"y_score": "a"}).with_columns(b=pl.col("doc").cast(pl.Int8))
    long = log.unpivot(["a", "b"], index=["query", "doc"], variable_name="model")
    judged = {"item": "doc", "judgments": log.select("query", "doc", "y_true")}
    expected = pe.query_metrics(log, score=["a", "b"])
    assert_frame_equal(pe.query_metrics(long, score="value", **judged), expected)
    assert_frame_equal(pe.query_metrics(log, score=["a", "b"], **judged), expected)


def test_a_key_of_the_query_makes_no_skipped_queries():
    run = RUN.with_columns(kind=pl.col("query") > 1, split=pl.lit("test"))
    found = pe.query_metrics(run, item="doc", judgments=JUDGED, by="kind").filter(model="b")
    expected = [("test", False, 1), ("test", True, 2), ("test", None, 3)]
    assert found.select("split", "kind", "query").rows() == expected


def test_judgments_are_matched_on_the_keys_that_they_have():
    flipped = JUDGED.with_columns(y_true=(pl.col("y_true") == 0).cast(int))
    judged = pl.concat(j.with_columns(corpus=c) for c, j in enumerate([JUDGED, flipped]))
    run = pl.concat(RUN.with_columns(corpus=c) for c in range(2))
    found = pe.query_metrics(run, item="doc", judgments=judged, by="corpus")
    for corpus, own in enumerate([JUDGED, flipped]):
        expected = pe.query_metrics(RUN, item="doc", judgments=own)
        assert_frame_equal(found.filter(corpus=corpus).drop("corpus"), expected)


def test_a_skipped_query_keeps_its_weight():
    run = RUN.with_columns(y_weight=pl.col("query") * 10)
    with pytest.raises(pe.EvalError, match="no weight for query=3"):  # every model skipped it
        pe.query_metrics(run, item="doc", judgments=JUDGED)
    found = pe.query_metrics(run, item="doc", judgments=JUDGED.filter(pl.col("query") < 3))
    assert found.filter(model="b")["y_weight"].to_list() == [10, 20]
    weighted = JUDGED.with_columns(y_weight=pl.col("query") * 2)
    found = pe.query_metrics(RUN, item="doc", judgments=weighted)
    assert found.filter(model="b")["y_weight"].to_list() == [2, 4, 6]


def test_a_count_stands_for_tied_items():
    log = random_run(6, 5, 100).with_columns(c=pl.col("doc") % 3)
    repeated = log[np.repeat(np.arange(len(log)), log["c"])]
    assert_frame_equal(pe.query_metrics(log, count="c"), pe.query_metrics(repeated))


def test_a_perfect_ranking_scores_exactly_1_and_a_negative_grade_gains_nothing():
    log = random_run(20, 50, 2).with_columns(y_score=pl.col("y_true") + pl.col("doc") / 99)
    log = log.with_columns(pl.col("y_true").replace(0, -2))
    found = pe.query_metrics(log, metrics=KINDS)
    assert set(found.select(KINDS).to_numpy().ravel()) == {1}


def test_the_result_feeds_intervals_and_compare():
    log = random_run(80, 10, 50).with_columns(better=pl.col("y_score") + 2 * pl.col("y_true"))
    found = pe.query_metrics(log, score=["better", "y_score"])
    ndcg, means = pe.mean("ndcg_at_10"), found.group_by("model").agg(pl.mean("ndcg_at_10"))
    a, b = means.sort("model")["ndcg_at_10"]
    assert pe.intervals(found, metrics=ndcg)["estimate"].to_list() == close_to([a, b])
    diff, p_value = pe.compare(found, metric=ndcg, id="query").select("diff", "p_value").row(0)
    assert (diff, p_value < 0.01) == (close_to(a - b), True)


@pytest.mark.parametrize(
    ("log", "arguments", "message"),
    [
        (RUN[[0, 1, 0]], {}, "has model='a', query=1, doc='x' twice.*unique"),
        (RUN.drop("model"), {}, "has query=1, doc='y' twice.*by="),
        (RUN, {"judgments": "qrels.txt"}, "takes a frame.*read_csv"),
        (RUN, {"item": None}, "Name its column in item="),
        (RUN, {"item": pl.col("doc").replace("z", None)}, "item column 'doc' is null"),
        (RUN.with_columns(pl.col("query").replace(4, None)), {}, "query column 'query' is null"),
        (RUN.cast({"query": str}), {}, "String in the log and Int64 in judgments="),
        (RUN, {"judgments": JUDGED.drop("y_true")}, "In judgments=.*no column 'y_true'"),
        (RUN, {"judgments": JUDGED.with_columns(y_true=np.nan)}, "'y_true' holds NaN"),
        (RUN, {"judgments": JUDGED.with_columns(doc=pl.lit("x"))}, "two different grades"),
        (RUN, {"weight": "y_score"}, "weight column varies within query=1"),
        (RUN, {"by": "query"}, "also in by="),
        (RUN, {"score": pl.col("y_score") * np.nan}, "holds NaN"),
        (RUN, {"score": pl.concat_list("y_score", "query")}, "explode"),
        (RUN, {"metrics": "NDCG@10"}, "Did you mean 'ndcg_at_10'"),
        (RUN, {"metrics": "mrr"}, "Did you mean 'reciprocal_rank'"),
        (RUN, {"metrics": pe.precision_at_k(5)}, "Did you mean 'p_at_5'"),
        (RUN, {"metrics": "ndcg_at_0"}, "Name one of"),
    ],
)
def test_bad_input(log, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.query_metrics(log, **{"item": "doc", "judgments": JUDGED} | arguments)


def test_judgments_that_match_nothing_are_refused():
    with pytest.raises(pe.EvalError, match="No retrieved item is in judgments="):
        pe.query_metrics(RUN, item="doc", judgments=JUDGED.with_columns(pl.col("doc") + "!"))


def test_the_area_under_a_line_is_the_mean_whatever_the_number_of_queries():
    log = random_run(8000, 4, 9).with_columns(pl.format("{}{}", pl.lit(MARKUP), "query").alias("q"))
    log = log.with_columns(
        pl.when(pl.col("query") % 50 > 0).then("y_true"),
        pl.when(pl.col("query") > 0).then("y_score"),
    )
    found = pe.query_metrics(log, query="q", metrics="ndcg")
    picture = drawn(found)
    [line] = picture.lines
    x, y = (line - 6).T / 308
    assert np.trapezoid(1 - y, x) == pytest.approx(found["ndcg"].mean(), abs=0.01)
    assert f"mean {found['ndcg'].mean():.3f}" in picture.legend
    assert f"{found['ndcg'].null_count():,} of 8,000" in picture.subtitle
    assert MARKUP not in found.eval.plot().to_html()


def test_an_enum_of_items_need_not_know_those_that_nobody_retrieved():
    run = RUN.filter(model="a")
    as_text, as_enum = (
        pe.query_metrics(log, item="doc", judgments=JUDGED)
        for log in (run, run.cast({"doc": pl.Enum(["x", "y"])}))
    )
    assert_frame_equal(as_enum, as_text)


def test_a_column_y_true_that_is_not_the_truth_is_left_alone():
    log = pl.DataFrame({"n": 1, "gain": [0, 1], "y_score": [2, 1], "y_true": [["a"], []]})
    found = pe.query_metrics(log.rename({"n": "query"}), "gain", metrics="reciprocal_rank")
    assert found["reciprocal_rank"].item() == 0.5
    with pytest.raises(pe.EvalError, match="Rename it: query="):
        pe.query_metrics(log, "gain", query="n")


def test_a_judged_query_without_a_relevant_item_scores_0():
    log = pl.DataFrame({"query": [1, 2, 3, 4], "doc": "d", "y_true": [1, 0, 0, None], "y_score": 1})
    own = pe.query_metrics(log, metrics="reciprocal_rank")
    judged = pe.query_metrics(log.drop("y_true"), item="doc", judgments=log.drop_nulls())
    assert (
        own["reciprocal_rank"].to_list() == judged["reciprocal_rank"].to_list() == [1, 0, 0, None]
    )


@pytest.mark.parametrize("metric", ["ndcg", "recall", "average_precision"])
def test_a_run_that_was_joined_to_its_judgments_is_refused(metric):
    log = pl.DataFrame({"query": 1, "y_true": [1, None], "y_score": [2, 1]})
    with pytest.raises(pe.EvalError, match=r"judgments=.*fill_null\(0\)"):
        pe.query_metrics(log, metrics=metric)
    assert pe.query_metrics(log, pl.col("y_true").fill_null(0), metrics=metric)[metric].item() == 1
    assert pe.query_metrics(log, metrics="p_at_2")["p_at_2"].item() == 0.5


def test_a_key_adds_no_query():
    run = pl.DataFrame({"query": [*range(100), 0], "day": [*np.arange(100) // 10, 9], "doc": 1})
    judged = run.select("query", "doc", y_true=1).unique()
    found = pe.query_metrics(run.with_columns(y_score=1), item="doc", judgments=judged, by="day")
    assert found["ndcg_at_10"].to_list() == [1] * 101


@pytest.mark.parametrize(("logged", "judged"), [("tea", "tea "), ("caf\xe9", "cafe\u0301")])
def test_queries_that_look_alike_are_refused(logged, judged):
    log = pl.DataFrame({"query": [logged, judged], "doc": 1, "y_true": 1, "y_score": 1})
    for rows, arguments in ((log, {}), (log[0], {"item": "doc", "judgments": log[1]})):
        with pytest.raises(pe.EvalError, match="look alike"):
            pe.query_metrics(rows, **arguments)


@pytest.mark.parametrize(
    ("benchmark", "published"),
    [("output", (0.342125, 0.40286706)), ("input", (0.3595, 0.44991071))],
)
def test_pass_at_k_gives_what_cruxeval_publishes(benchmark, published):
    log, names = reference.dataset_in_more("cruxeval"), ["pass_at_1", "pass_at_5"]
    tasks = pe.query_metrics(log, "passed", query="task_id", by="benchmark", metrics=names)
    found = pe.group_metrics(tasks.filter(benchmark=benchmark), metrics=list(map(pe.mean, names)))
    assert found[names].row(0) == pytest.approx(published, abs=1e-8)


def test_pass_at_k_is_the_share_of_all_draws_with_a_right_sample_whatever_the_scores():
    tasks = [[0, 0, 0], [0, 2, 0, 1, 0], [2, 2, 2], [1, 0, 0, 0, 0, 0]]
    log = pl.DataFrame({"y_true": tasks}).with_row_index("query").explode("y_true")
    scored = log.with_columns(y_score=pl.when(pl.col("y_true") != 1).then(pl.int_range(pl.len())))
    merged = log.group_by(pl.all()).len("y_count")
    for k, least in product((1, 2, 3), (1, 2)):
        name = f"pass_at_{k}"
        expected = [np.mean([max(d) >= least for d in combinations(task, k)]) for task in tasks]
        for rows, more in ((log, []), (merged, []), (scored, ["ndcg"])):
            found = pe.query_metrics(rows, metrics=[name, *more], relevant_from=least)
            assert found[name].to_list() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("truth", "arguments", "message"),
    [
        ([1, 0], {"metrics": "pass_at_3"}, "needs 3 samples of each task, but 1 have fewer: 'q'"),
        ([1, None], {"metrics": "pass_at_1"}, "needs a grade for every sample"),
        ([1, 0], {"metrics": "pass@5"}, "Did you mean 'pass_at_5'"),
        ([1, 0], {"metrics": "pass"}, "no metric 'pass'"),
        ([1, 0], {"relevant_from": 0}, "above 0"),
        ([1, 0], {"relevant_from": "2"}, "above 0"),
    ],
)
def test_refusals_of_samples_and_grades(truth, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.query_metrics(pl.DataFrame({"y_true": truth, "query": "q"}), **arguments)


def test_relevant_from_cuts_the_grades_for_all_but_ndcg():
    asked = {"item": "doc", "metrics": ALL}
    found = pe.query_metrics(RUN, judgments=JUDGED, relevant_from=2, **asked)
    graded = pe.query_metrics(RUN, judgments=JUDGED, **asked)
    cut = pe.query_metrics(RUN, pl.col("y_true") >= 2, judgments=JUDGED, **asked)
    assert_frame_equal(found, cut.with_columns(graded.select("^ndcg.*$")))
    assert not found.equals(graded)
    assert not found.equals(cut)


def test_relevant_from_gives_trec_eval_s_values_at_that_level():
    run = reference.dataset_in_more("robust03_runs").filter(model="aplrob03a")
    judged = reference.dataset_in_more("robust03_judgments")
    found = pe.query_metrics(run, item="doc", judgments=judged, relevant_from=2)
    # The default metrics' means, by pytrec_eval 0.5.11 with relevance_level=2.
    expected = (0.440873801149, 0.217299790356, 0.134496268540, 0.106, 0.315149018845)
    assert found[:, -5:].mean().row(0) == pytest.approx(expected, abs=1e-11)


def test_partial_credit_is_no_pass_unless_a_grade_is_named():
    log, asked = pl.DataFrame({"query": 1, "y_true": [0.01, 0]}), {"metrics": "pass_at_2"}
    with pytest.raises(pe.EvalError, match="relevant_from=1"):
        pe.query_metrics(log, **asked)
    assert pe.query_metrics(log, **asked, relevant_from=1)["pass_at_2"].item() == 0
