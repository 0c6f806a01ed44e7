"""Tests between models on the rows of a log."""

import io
import itertools

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from polars_eval._metrics.metric import BUILT_IN
from tests.inference.logs import (
    binary,
    ends,
    few_positives,
    numbers,
    only,
    placements,
    stacked,
    three_classes,
)

Z = stats.norm.ppf(0.975)
BOTH = [pl.col("y_score").alias("a"), pl.col("other").alias("b")]
SCHEMA = {
    **dict.fromkeys(("average", "metric", "model_a", "model_b"), pl.String),
    **dict.fromkeys(("diff", "std_error", "lower", "upper"), pl.Float64),
    **dict.fromkeys(("statistic", "p_value", "p_adjusted"), pl.Float64),
    "method": pl.String,
    **dict.fromkeys(("n", "n_missing"), pl.Int64),
}
CALLS = [
    {},
    {"metric": "accuracy"},
    {"metric": "f1", "by": "site"},
    {"metric": "brier", "cluster": "user"},
    {"weight": "w"},
    {"paired": False, "by": "site"},
    {"paired": False, "metric": "error_rate"},
    {"paired": False, "metric": "mcc", "weight": "w"},
]


def disagreeing(only_a, only_b, both):
    a = [1] * only_a + [0] * only_b + [1] * both
    b = [0] * only_a + [1] * only_b + [1] * both
    return pl.DataFrame({"y_true": 1, "a": a, "b": b})


@pytest.mark.parametrize(("only_a", "only_b"), [(10, 2), (0, 4), (5, 6), (300, 200)])
def test_mcnemar_is_the_binomial_test_of_the_disagreements(only_a, only_b):
    log = disagreeing(only_a, only_b, 50)
    row = only(pe.compare(log, pred=["a", "b"]))
    assert row["p_value"] == pytest.approx(stats.binomtest(only_a, only_a + only_b).pvalue)
    assert row["statistic"] == pytest.approx(stats.chisquare([only_a, only_b]).statistic)
    assert row["diff"] == pytest.approx((only_a - only_b) / len(log))
    # Bonett and Price add one disagreement of each kind.
    gaps = np.array([1] * (only_a + 1) + [-1] * (only_b + 1) + [0] * 50)
    margin = Z * stats.sem(gaps, ddof=0)
    assert (row["lower"], row["upper"]) == pytest.approx(
        (gaps.mean() - margin, gaps.mean() + margin)
    )
    errors = only(pe.compare(log, pred=["a", "b"], metric="error_rate"))
    assert (errors["diff"], errors["lower"]) == pytest.approx((-row["diff"], -row["upper"]))


def test_mcnemar_with_many_classes_counts_right_against_wrong():
    log = three_classes()
    a, b = (log[name] == log["y_true"] for name in ("y_pred", "other"))
    wanted = stats.binomtest((a & ~b).sum(), (a != b).sum()).pvalue
    assert only(pe.compare(log, pred=["y_pred", "other"]))["p_value"] == pytest.approx(wanted)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "f1", "log_loss"])
def test_models_that_never_disagree_have_a_p_value_of_one(metric):
    row = only(pe.compare(binary(), score=[BOTH[0], BOTH[0].alias("b")], metric=metric))
    assert (row["diff"], row["p_value"]) == (0, 1)


def test_paired_delong_matches_its_definition():
    log = binary()
    for row in pe.compare(log, score=BOTH, by="site", method="delong", level=0.9).rows(named=True):
        rows = log.filter(site=row["site"])
        a, b = (placements(rows["y_true"], rows[name]) for name in ("y_score", "other"))
        diff = a[0].mean() - b[0].mean()
        error = np.hypot(stats.sem(a[0] - b[0]), stats.sem(a[1] - b[1]))
        assert row["p_value"] == pytest.approx(2 * stats.norm.sf(abs(diff) / error))
        assert (row["lower"], row["upper"]) == pytest.approx(stats.norm.interval(0.9, diff, error))


def test_z_test_of_two_holdouts_given_as_counts():
    log = pl.DataFrame(
        {"model": list("aabb"), "y_true": 1, "y_pred": [0, 1] * 2, "y_count": [6, 34, 1250, 3750]}
    )
    row = only(pe.compare(log, metric="error_rate", paired=False, method="z"))
    error = np.sqrt(0.15 * 0.85 / 40 + 0.25 * 0.75 / 5000)
    assert (row["method"], row["n"]) == ("z", 5040)
    assert (row["diff"], row["statistic"]) == pytest.approx((-0.1, -0.1 / error))
    assert (row["lower"], row["upper"]) == pytest.approx(stats.norm.interval(0.95, -0.1, error))
    assert row["p_value"] == pytest.approx(2 * stats.norm.sf(0.1 / error))


@pytest.mark.parametrize("paired", [True, False])
def test_bootstrap_of_a_mean_agrees_with_the_t_test(paired):
    log = binary().with_columns(pl.col("y_score") * 0.6)  # so that the p-values are not tiny
    a, b = ((log[name] - log["y_true"]) ** 2 for name in ("y_score", "other"))
    wanted = stats.ttest_rel(a, b) if paired else stats.ttest_ind(a, b)
    options = {"method": "bootstrap", "paired": paired, "n_resamples": 20_000}
    result = pe.compare(log, score=BOTH, metric="brier", **options)
    low, high = wanted.confidence_interval()
    assert ends(result) == pytest.approx((low, high), abs=0.03 * (high - low))
    assert only(result)["statistic"] == pytest.approx(wanted.statistic, rel=0.03)
    assert only(result)["p_value"] == pytest.approx(wanted.pvalue, rel=0.2)


@pytest.mark.parametrize("options", [{"method": "bootstrap"}, {}, {"paired": False}], ids=str)
def test_the_p_value_agrees_with_the_interval(options):
    result = pe.compare(binary(6000), score=BOTH, metric="brier", by=pl.col("row") % 60, **options)
    clear = result.filter((pl.col("p_value") - 0.05).abs() > 0.003)
    significant = clear["p_value"] < 0.05
    assert 0 < significant.mean() < 1
    assert significant.equals((clear["lower"] > 0) | (clear["upper"] < 0))


def test_copies_within_a_cluster_add_no_evidence():
    log = binary()
    once, often = (pe.compare(x, score=BOTH, cluster="row") for x in (log, pl.concat([log] * 4)))
    assert only(once)["method"] == "influence"
    assert_frame_equal(once.drop("n"), often.drop("n"), rel_tol=0.01)


def test_every_metric_s_difference_is_that_of_its_estimates():
    for metric in [*BUILT_IN.values(), pe.ConfusionMetric("lead", lambda c: c.tp - c.fp)]:
        is_numeric = metric.needs(["auto"]).numbers
        log, models = (
            (numbers(), {"pred": ["y_pred", "other"]})
            if is_numeric
            else (binary(), {"score": BOTH})
        )
        a, b = pe.group_metrics(log, metrics=metric, **models)[metric.name]
        row = only(pe.compare(log, metric=metric, n_resamples=40, **models))
        assert row["diff"] == pytest.approx(a - b), metric
        assert metric is pe.max_error or 0 < row["p_value"] <= 1, metric


@pytest.mark.parametrize("options", CALLS, ids=str)
def test_models_as_rows_in_any_order_equal_models_as_columns(options):
    wide = pe.compare(binary(), score=BOTH, **options)
    assert wide["p_value"].null_count() == 0
    long = stacked(binary()).sample(fraction=1, shuffle=True, seed=0).lazy()
    for engine in ("in-memory", "streaming"):
        assert_frame_equal(pe.compare(long, **options).collect(engine=engine), wide)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
def test_a_source_that_changes_its_order_keeps_its_rows_paired(metric):
    seeds = itertools.count()
    restless = (
        binary().lazy().map_batches(lambda d: d.sample(fraction=1, shuffle=True, seed=next(seeds)))
    )
    found = pe.compare(restless, score=BOTH, metric=metric).collect()
    assert_frame_equal(found, pe.compare(binary(), score=BOTH, metric=metric))


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "f1"])
def test_only_rows_that_both_have_are_used_and_the_rest_are_counted(metric):
    row, is_a = pl.col("row"), pl.col("model") == "a"
    log = (
        stacked(binary())
        .filter(~(is_a & (row < 10)), ~(~is_a & row.is_between(10, 14)))
        .with_columns(
            y_score=pl.when(~is_a | (row != 20)).then("y_score"),
            y_true=pl.when(is_a | (row != 21)).then("y_true"),
            row=pl.when(row != 22).then(row),
        )
    )
    found = pe.compare(log, metric=metric)
    assert found.select("n", "n_missing").row(0) == (282, 19)
    clean = binary().filter(row >= 15, ~row.is_between(20, 22))
    wanted = pe.compare(clean, score=BOTH, metric=metric)
    assert_frame_equal(found.drop("n_missing"), wanted.drop("n_missing"))


def test_a_third_model_s_gaps_do_not_touch_a_pair():
    third = pl.when(pl.col("row") >= 100).then(1 - pl.col("other")).alias("c")
    assert pe.compare(binary(), score=[*BOTH, third])["n"].to_list() == [200] * 3
    models = binary().select("row", "y_true", BOTH[1], BOTH[0], third)
    log = models.unpivot(index=["row", "y_true"], variable_name="model", value_name="y_score")
    result = pe.compare(log.cast({"model": pl.Enum(["b", "a", "c"])}))
    assert result.select("model_a", "model_b", "n", "n_missing").rows() == [
        ("b", "a", 300, 0),
        ("b", "c", 200, 100),
        ("a", "c", 200, 100),
    ]
    assert result["p_adjusted"].sort().to_list() == pytest.approx(
        np.maximum.accumulate(result["p_value"].sort().to_numpy() * [3, 2, 1]), abs=0
    )
    against = pe.compare(binary(), score=[*BOTH, third], baseline="b")
    assert against.select("model_a", "model_b").rows() == [("a", "b"), ("c", "b")]


def test_a_cross_validation_log_needs_no_column_named():
    log = stacked(binary()).with_columns(fold=pl.col("row") % 5, y_pred=pl.col("y_score") > 0.5)
    repeated = pl.concat(log.with_columns(repeat=index) for index in (1, 0))
    result = repeated.eval.compare()
    assert result.select("repeat", "metric", "method", "n").rows() == [
        (index, "accuracy", "mcnemar", 300) for index in (0, 1)
    ]
    assert only(log.drop("y_pred").eval.compare())["metric"] == "roc_auc"


def test_models_keep_the_order_of_their_dtype():
    log = stacked(binary()).rename({"row": "case"})
    depth = pl.col("model").replace_strict({"a": 10, "b": 2})
    for model, order in [
        (depth, ("2", "10")),
        (pl.col("model").cast(pl.Enum(["b", "a"])), ("b", "a")),
    ]:
        result = pe.compare(log.with_columns(model), id="case")
        assert result.select("model_a", "model_b").row(0) == order


def test_auto_chooses_for_each_group_by_its_weights():
    weight = pl.when(site="east").then("w").otherwise(2.0)
    result = pe.compare(binary(), score=BOTH, by="site", weight=weight)
    assert result["method"].to_list() == ["influence", "delong"]
    assert_frame_equal(
        result.tail(1).drop("site"), pe.compare(binary().filter(site="west"), score=BOTH)
    )


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (few_positives(5), {}),
        (few_positives(5), {"paired": False, "method": "delong"}),
        (few_positives(5), {"method": "bootstrap"}),
        (binary(), {"cluster": "site", "method": "bootstrap"}),
        (binary().head(1), {"metric": "brier"}),
        (binary().with_columns(y_score="y_true", other=0.5), {}),
        (
            disagreeing(2, 0, 1).select("y_true", y_score="a", other="b"),
            {"method": "z", "paired": False},
        ),
        (disagreeing(30, 0, 0).select("y_true", y_score="a", other="b"), {"metric": "recall"}),
    ],
)
def test_too_little_evidence_gives_a_difference_without_a_verdict(rows, options):
    row = only(pe.compare(rows, score=BOTH, **options))
    assert row["diff"] is not None
    assert {row[name] for name in ("lower", "upper", "statistic", "p_value", "p_adjusted")} == {
        None
    }


@pytest.mark.parametrize("options", CALLS, ids=str)
def test_lazy_with_one_schema_whatever_the_rows(options):
    def fail(_):
        raise AssertionError("read before collect")

    schema = pl.Schema(({"site": pl.String} if "by" in options else {}) | SCHEMA)
    for log, models in [(binary(), {"score": BOTH}), (stacked(binary()), {})]:
        assert (
            pe.compare(log.lazy().map_batches(fail), **models, **options).collect_schema() == schema
        )
        unscored = log.with_columns(y_score=pl.lit(None, pl.Float64))
        for nothing in (log.clear(), unscored):
            result = pe.compare(nothing, **models, **options)
            assert result.schema == schema
            assert result.select("diff", "lower", "p_value").count().row(0) == (0, 0, 0)


def test_the_plan_can_be_serialised():
    plan = pe.compare(binary().lazy(), score=BOTH, metric="f1")
    assert_frame_equal(
        pl.LazyFrame.deserialize(io.BytesIO(plan.serialize())).collect(), plan.collect()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "y_score"}, "two or more models"),
        ({"score": ["y_score"]}, "two or more models"),
        ({"score": "y_score", "model": "sight"}, "no column 'sight'"),
        ({"baseline": "A"}, "Did you mean 'a'"),
        ({"model": "site"}, "models in rows"),
        ({"method": "mcnemer"}, "Did you mean 'mcnemar'"),
        ({"method": "mcnemar", "metric": "f1"}, "mean of Booleans.*not for f1"),
        ({"method": "mcnemar", "paired": False}, "method='z'"),
        ({"method": "z"}, "paired=False"),
        ({"method": "delong", "metric": "f1"}, "for roc_auc, not for f1"),
        ({"method": "delong", "average": "macro"}, "macro average"),
        ({"method": "delong", "cluster": "user"}, "cannot use cluster="),
        ({"method": "mcnemar", "metric": ["accuracy", "f1"]}, "not for f1"),
        ({"metric": pe.top_k_accuracy(2)}, "score per class"),
        ({"average": "none"}, "not an option"),
        ({"level": 5}, "between 0 and 1"),
    ],
)
def test_refused_at_the_call(options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.compare(binary().lazy(), **{"score": BOTH, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name one in id="),
        ({"id": "case", "by": "model"}, "also in by="),
    ],
)
def test_models_as_rows_refused_at_the_call(options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.compare(stacked(binary()).rename({"row": "case"}).lazy(), **options)


def changed_for_b(name):
    return pl.when(model="b", row=7).then(1 - pl.col(name).sign()).otherwise(name).alias(name)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.int_range(pl.len()).alias("row"), {}, "share no row.*paired=False"),
        (
            changed_for_b("y_true"),
            {"by": "site"},
            r"disagree on the truth of the id 7 where site='\w+'",
        ),
        (changed_for_b("w"), {"weight": "w"}, "disagree on the weight"),
        (changed_for_b("user"), {"cluster": "user"}, "disagree on the cluster"),
        (pl.col("model").replace("b", None), {}, "model column 'model' holds nulls"),
        (pl.lit("a").alias("model"), {"paired": False}, "two or more models"),
        ((pl.col("model") == "a").cast(int).alias("y_count") + 1, {}, "disagree on the count"),
        (pl.col("y_score") * np.nan, {}, "holds NaN"),
        (pl.col("row"), {"baseline": "c"}, "not a model"),
        (pl.col("row"), {"weight": "w", "method": "mcnemar"}, "equal weight"),
        (pl.col("row"), {"weight": "w", "method": "delong"}, "equal weight"),
        (pl.col("row"), {"weight": "w", "method": "z", "paired": False}, "equal weight"),
    ],
)
def test_refused_when_computed(change, options, message):
    plan = pe.compare(stacked(binary()).with_columns(change).lazy(), **options)
    with pytest.raises(pe.EvalError, match=message):
        plan.select("metric").head(1).collect()


@pytest.mark.parametrize("name", ["model", "algorithm"])
def test_the_column_that_models_are_named_from_is_no_key(name):
    log, upper = stacked(binary()), pl.col("model").str.to_uppercase()
    assert_frame_equal(
        pe.compare(log, model=upper.alias(name)), pe.compare(log.with_columns(upper))
    )
    folds = pe.group_metrics(log, by=(pl.col("row") % 5).alias("fold"), metrics="f1")
    assert_frame_equal(
        pe.compare_folds(folds, "f1", model=upper.alias(name)),
        pe.compare_folds(folds.with_columns(upper), "f1"),
    )


@pytest.mark.parametrize("model", [pl.concat_list("model"), pl.duration(days="row")])
def test_models_that_cannot_be_named_are_refused(model):
    with pytest.raises(pe.EvalError, match="Give each model a name or a number"):
        pe.compare(stacked(binary()).lazy().with_columns(model=model))


@pytest.mark.parametrize("small", ["a", "z"])
@pytest.mark.parametrize(
    ("metric", "method"), [("accuracy", "z"), ("roc_auc", "delong"), ("f1", "bootstrap")]
)
def test_a_named_test_gives_no_verdict_on_a_small_perfect_sample(metric, method, small):
    large = binary(1000).select("y_true", "y_score", model=pl.lit("m"))

    def against(rows):
        perfect = pl.DataFrame({"y_true": [0, 1] * (rows // 2), "model": small})
        log = pl.concat(
            [large, perfect.with_columns(y_score=pl.col("y_true") * 1.0)], how="diagonal"
        )
        return only(pe.compare(log, metric=metric, method=method, paired=False, n_resamples=199))

    lucky = against(16)
    assert lucky["diff"] != 0
    assert [lucky[name] for name in ("lower", "upper", "statistic", "p_value")] == [None] * 4
    assert method == "bootstrap" or against(1000)["p_value"] < 0.05
