"""What `weak_segments` finds, and the figures that it gives for it."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint

import polars_eval as pe
from polars_eval._verbs.diagnose.segments import finding, holdout
from tests.benchmarks import segment_worlds as worlds
from tests.benchmarks.segment_worlds import FEATURES, PLANTED, overlap
from tests.benchmarks.segments import HEALTHY, false_findings

SOME = ["age", "balance", "device", "plan"]
search = partial(pe.weak_segments, features=SOME)
TABLET, OLD = pl.col("device") == "tablet", pl.col("age") >= 60


def erring(rate, rows=6_000, seed=0):
    rng = np.random.default_rng(seed)
    frame = worlds.features(rows, rng)
    return worlds.scored(frame, frame.select(rate).to_series().to_numpy(), rng)


def worse_where(where, rate=0.5, **arguments):
    return erring(pl.when(where).then(rate).otherwise(0.15), **arguments)


LOG = worse_where(TABLET)


@pytest.fixture
def held(monkeypatch):
    """The positions of the rows that the search does not see, for each group."""
    samples = []

    def spy(*arguments):
        both = holdout.hold_out(*arguments)
        samples.append(both[1].rows.repeat(both[1].count.astype(int)))
        return both

    monkeypatch.setattr(finding, "hold_out", spy)
    return samples


@pytest.fixture(scope="module")
def planted():
    return worlds.planted(200_000, seed=11)


@pytest.mark.parametrize("metric", ["error_rate", "log_loss", "roc_auc"])
def test_a_planted_segment_of_two_conditions_is_recovered(planted, metric):
    result = pe.weak_segments(planted, features=FEATURES, metric=metric)
    assert len(result) == 1
    assert overlap(planted, result["filter"][0], PLANTED) >= 0.9
    inside = planted.filter(pl.sql_expr(result["filter"][0]))
    assert result["n", "share"].row(0) == (len(inside), pytest.approx(len(inside) / len(planted)))


@pytest.mark.parametrize(("world", "arguments"), HEALTHY.values(), ids=HEALTHY)
def test_healthy_logs_seldom_give_a_segment(world, arguments):
    assert false_findings(world, arguments, logs=12, rows=1_500) <= 1 / 12


def test_repeated_users_do_give_segments_without_cluster():
    assert false_findings(worlds.repeated_users, {}, logs=6) > 0.5


def test_a_segment_of_whole_users_is_found_under_cluster():
    rng = np.random.default_rng(0)
    user = rng.integers(600, size=12_000)
    frame = worlds.features(600, rng)[user].with_columns(user=user.astype(str))
    rate = rng.beta(2, 12, 600)[user] + 0.25 * (frame["device"] == "tablet").to_numpy()
    log = worlds.scored(frame, rate, rng)
    clustered, plain = search(log, cluster="user"), search(log, features="device")
    assert clustered["segment"].to_list() == ["device = tablet"]
    widths = [(result["upper"] - result["lower"]).item() for result in (clustered, plain)]
    assert widths[0] > 1.15 * widths[1]


def test_one_bad_user_is_no_segment():
    log = worse_where(pl.col("age") == 30, 0.99).with_columns(user="age")
    assert search(log, features="age")["segment"].to_list() == ["age = 30"]
    for seed in range(3):
        assert search(log, features="age", cluster="user", seed=seed).is_empty()


REFERENCES = {
    "error_rate": lambda y, s, w: 1 - sk.accuracy_score(y, s >= 0.5, sample_weight=w),
    "recall": lambda y, s, w: sk.recall_score(y, s >= 0.5, sample_weight=w),
    "f1": lambda y, s, w: sk.f1_score(y, s >= 0.5, sample_weight=w),
    "mcc": lambda y, s, w: sk.matthews_corrcoef(y, s >= 0.5, sample_weight=w),
    "brier": lambda y, s, w: sk.brier_score_loss(y, s, sample_weight=w),
    "roc_auc": lambda y, s, w: sk.roc_auc_score(y, s, sample_weight=w),
}


@pytest.mark.parametrize("metric", REFERENCES)
def test_the_estimates_are_those_of_the_unseen_rows(held, metric):
    weight = np.random.default_rng(1).exponential(size=len(LOG))
    log = LOG.with_columns(pl.col("y_score").round(2), y_weight=weight)  # with ties
    [found] = search(log, metric=metric, max_depth=1).iter_rows(named=True)
    assert found["segment"] == "device = tablet"
    unseen = log[held[0]]
    assert 0.47 < len(unseen) / len(log) < 0.53
    inside, outside = (
        REFERENCES[metric](*rows["y_true", "y_score", "y_weight"].to_numpy().T)
        for rows in (unseen.filter(TABLET), unseen.filter(~TABLET))
    )
    expected = [inside, outside, inside - outside]
    assert [found[name] for name in ("estimate", "rest", "diff")] == pytest.approx(expected)
    assert found["share"] == pytest.approx(log.filter(TABLET)["y_weight"].sum() / weight.sum())
    # Another method on the same rows gives an interval of about the same width.
    [other] = pe.intervals(
        unseen.filter(TABLET), metrics=metric, method="bootstrap", n_resamples=300
    ).iter_rows(named=True)
    width = other["upper"] - other["lower"]
    assert found["upper"] - found["lower"] == pytest.approx(width, rel=0.25)


def test_the_interval_is_wilsons_and_the_test_is_cautious(held):
    log = worse_where(TABLET, 0.24)
    [found] = search(log, features="device").iter_rows(named=True)
    unseen = log[held[0]].with_columns(wrong=(pl.col("y_score") >= 0.5) != pl.col("y_true"))
    inside, outside = (unseen.filter(side)["wrong"].cast(int) for side in (TABLET, ~TABLET))
    ends = proportion_confint(inside.sum(), len(inside), method="wilson")
    assert (found["lower"], found["upper"]) == pytest.approx(ends, abs=2e-4)
    welch = stats.ttest_ind(inside, outside, equal_var=False, alternative="greater")
    assert 0.9 < stats.norm.isf(found["p_value"]) / welch.statistic < 1


def test_several_segments_come_once_each_and_in_order():
    rate = pl.when(TABLET & OLD).then(0.7).when(pl.col("plan") == "C").then(0.35).otherwise(0.1)
    log = erring(rate, rows=20_000)
    result = search(log)
    assert result["segment"].to_list() == ["age ≥ 60, device = tablet", "plan = C"]
    assert result["rank"].to_list() == [1, 2]
    assert (result["p_value"] <= result["p_adjusted"]).all()
    assert search(log, top=1)["segment"].to_list() == ["age ≥ 60, device = tablet"]
    assert not search(log, max_depth=1)["filter"].str.contains('AND "device').any()


def test_a_slope_is_not_reported_as_nested_segments():
    log = erring(0.05 + 0.6 * pl.col("ratio") ** 4, rows=30_000)
    filters = search(log, features=["ratio", "plan"])["filter"]
    assert len(filters) >= 1
    holders = log.select(pl.sum_horizontal(pl.sql_expr(filter) for filter in filters)).to_series()
    assert holders.max() == 1


def test_three_conditions():
    where = TABLET & (pl.col("age") < 50) & pl.col("is_new")
    log = worse_where(where, 0.7, rows=20_000)
    result = search(log, features=[*SOME, "is_new"], max_depth=3)
    assert result["segment"].to_list() == ["age < 50, device = tablet, is_new = true"]


def test_many_features_still_find_the_pair():
    noise = np.random.default_rng(2).normal(size=(6_000, 30))
    log = worse_where(TABLET & OLD, 0.8).hstack(pl.from_numpy(noise))
    assert search(log, features=pl.all())["segment"][0] == "age ≥ 60, device = tablet"


@pytest.mark.parametrize("seed", range(3))
def test_no_segment_is_under_min_share(seed):
    log = worse_where(pl.col("ratio") < 0.04, 0.9)
    shares = search(log, features="ratio", min_share=0.1, seed=seed)["share"]
    assert len(shares) == 1
    assert 0.1 <= shares[0] < 0.125


@pytest.mark.parametrize(
    "arguments",
    [{"metric": "roc_auc"}, {"cluster": pl.col("city").cast(pl.Categorical)}, {"weight": "ratio"}],
    ids=["auc", "cluster", "weight"],
)
def test_the_order_of_rows_and_features_does_not_matter(arguments):
    log = worse_where(TABLET & (pl.col("balance") > 0), 0.7)
    result = search(log, **arguments)
    shuffled = log.sample(fraction=1, shuffle=True, seed=1)
    assert len(result)
    assert_frame_equal(search(shuffled, features=SOME[::-1], **arguments), result, rel_tol=1e-9)
    assert not search(log, seed=1, **arguments).equals(result)


def test_counts_are_rows_and_equal_rows_are_split():
    log = LOG.select("device", "plan", "y_true", y_pred=pl.col("y_score") >= 0.5)
    counted = log.group_by(pl.all()).len("y_count")
    result = search(log, features=["device", "plan"])
    assert result["segment"].to_list() == ["device = tablet"]
    assert result["estimate"].item() == pytest.approx(0.5, abs=0.05)
    assert_frame_equal(search(counted, features=["device", "plan"]), result)


def test_the_scale_of_the_weights_does_not_matter_and_zero_leaves_out():
    for weight in (1e-20, 1e20):
        assert_frame_equal(search(LOG.with_columns(y_weight=weight)), search(LOG))
    assert_frame_equal(search(LOG, weight=(~OLD).cast(float)), search(LOG.filter(~OLD)))


def test_a_large_log_is_thinned_by_class_without_bias(monkeypatch, held):
    monkeypatch.setattr(holdout, "_MOST_SEARCHED", 1_500)
    log = worse_where(TABLET, rows=40_000).filter(~pl.col("y_true") | (pl.col("ratio") < 0.1))
    [found] = search(log, metric="f1").iter_rows(named=True)
    assert len(held[0]) > 0.85 * len(log)
    overall = log.filter(TABLET).select(pe.f1(score="y_score")).item()
    assert found["estimate"] == pytest.approx(overall, abs=0.02)


def test_models_and_groups_are_searched_apart():
    log = LOG.with_columns(other=LOG["y_score"].zip_with(LOG["age"] < 60, 1 - LOG["y_score"]))
    result = search(log, score=["other", "y_score"], by="is_new", features=["age", "device"], top=1)
    assert result["model", "is_new"].rows() == [
        (model, is_new) for model in ("other", "y_score") for is_new in (False, True)
    ]
    assert result["segment"].str.starts_with("age ≥ 60").to_list() == [True, True, False, False]
    alone = search(log.filter("is_new"), features=["age", "device"], top=1)
    assert_frame_equal(result[3:].drop("model", "is_new"), alone)


def two_models(rows=12_000):
    """Both are weak on tablets. The new one is better elsewhere, but not on old customers."""
    rng = np.random.default_rng(3)
    frame = worlds.features(rows, rng)
    truth, shared = rng.random(rows) < 0.5, rng.normal(size=rows)
    hard, old = (frame.select(where).to_series().to_numpy() for where in (TABLET, OLD))
    margins = {"old": 1 - hard + shared, "new": 1.3 - hard - old + shared}
    scores = {name: 1 / (1 + np.exp(np.where(truth, -m, m))) for name, m in margins.items()}
    return frame.with_columns(y_true=truth, **scores).with_row_index("row")


@pytest.mark.parametrize("metric", ["error_rate", "f1", "roc_auc"])
def test_a_baseline_shows_where_the_other_model_is_worse(held, metric):
    log = two_models()
    result = search(log, score=["old", "new"], baseline="old", metric=metric)
    assert result["model", "segment", "metric"].rows() == [("new", "age ≥ 60", f"{metric} − old")]
    y, old, new = log[held[0]].filter(OLD)["y_true", "old", "new"].to_numpy().T
    difference = REFERENCES[metric](y, new, None) - REFERENCES[metric](y, old, None)
    assert result["estimate"].item() == pytest.approx(difference)
    stacked = log.unpivot(["old", "new"], index=["row", "y_true", *SOME], variable_name="model")
    stacked = stacked.rename({"value": "y_score"}).sample(fraction=1, shuffle=True, seed=0)
    assert_frame_equal(search(stacked, baseline="old", metric=metric), result)


def test_a_smaller_lead_over_the_baseline_is_no_weakness():
    log = two_models().with_columns(
        better=pl.when(OLD).then("old").otherwise(pl.col("y_true") * 0.8 + 0.1)
    )
    assert search(log, score=["old", "better"], baseline="old").is_empty()


@pytest.mark.parametrize("per_class", [False, True])
def test_beyond_score_passes_over_rows_that_are_only_hard(per_class):
    rng = np.random.default_rng(4)
    frame = worlds.features(20_000, rng)
    hard, old = (frame.select(where).to_series().to_numpy() for where in (TABLET, OLD))
    logit = rng.normal(size=len(frame)) * np.where(hard, 0.3, 4)
    truth = rng.random(len(frame)) < 1 / (1 + np.exp(-logit * np.where(old, 0.4, 1)))
    log = frame.with_columns(y_true=truth, y_score=1 / (1 + np.exp(-logit)))
    score = {True: pl.col("y_score"), False: 1 - pl.col("y_score")} if per_class else "y_score"
    assert search(log, score=score)["segment"][0] == "device = tablet"
    [found] = search(log, score=score, beyond_score=True).iter_rows(named=True)
    assert found["metric"] == "error_rate − expected"
    assert found["segment"].startswith("age ≥ 60")
    s = pl.col("y_score")
    excess = ((s >= 0.5) != pl.col("y_true")) - pl.min_horizontal(s, 1 - s)
    overall = log.filter(pl.sql_expr(found["filter"])).select(excess.mean()).item()
    assert found["lower"] < overall < found["upper"]


def test_numbers_default_to_mae_and_a_column_can_be_the_metric():
    noise = np.random.default_rng(5).normal(size=len(LOG)) * np.where(LOG["age"] >= 60, 3, 1)
    log = LOG.select(*SOME, y_true="income", y_pred=pl.col("income") + noise, grade=-abs(noise))
    assert search(log)["segment", "metric"].rows() == [("age ≥ 60", "mae")]
    graded = search(log.select(*SOME, "grade"), metric=pe.mean("grade", higher_is_better=True))
    assert graded["segment", "metric"].rows() == [("age ≥ 60", "grade")]


TAGS = {
    "truth": pl.concat_list("plan", pl.col("y_true").cast(str)),
    "pred": pl.concat_list("plan", (pl.col("y_score") >= 0.5).cast(str)),
}
ROW_MEANS = {
    "exact match": ("accuracy", TAGS),
    "hamming_loss": ("hamming_loss", TAGS),
    "log_loss": ("log_loss", {"score": {True: pl.col("y_score"), False: 1 - pl.col("y_score")}}),
    "top_k": (
        pe.top_k_accuracy(1),
        {"score": {True: pl.col("y_score"), False: 1 - pl.col("y_score")}},
    ),
    "cost": (pe.cost({(True, False): 5, (False, True): 1}), {}),
    "cost by row": (pe.cost({(True, False): "visits", (False, True): 1}), {}),
    "pinball": (pe.pinball(0.9), {"truth": pl.col("y_true").cast(float), "pred": "y_score"}),
    "mse": ("mse", {"truth": pl.col("y_true").cast(float), "pred": "y_score"}),
}


@pytest.mark.parametrize(("metric", "given"), ROW_MEANS.values(), ids=ROW_MEANS)
def test_every_kind_of_row_mean_equals_group_metrics_on_the_unseen_rows(held, metric, given):
    given = given | {"weight": "ratio"}
    result = search(LOG, features="device", metric=metric, **given)
    expected = pe.group_metrics(LOG[held[0]], by=TABLET, metrics=metric, **given)[:, -1]
    assert result["rest", "estimate"].row(0) == pytest.approx(expected.to_list())


@pytest.mark.parametrize("metric", [None, "kappa", "balanced_accuracy"])
def test_many_classes(metric):
    guess = LOG["plan"].zip_with(LOG["y_true"] == (LOG["y_score"] >= 0.5), LOG["plan"].reverse())
    log = LOG.select("age", "device", y_true="plan", y_pred=guess)
    assert search(log, features=pl.all(), metric=metric)["segment"].to_list() == ["device = tablet"]


@pytest.mark.parametrize("metric", ["error_rate", "roc_auc", "mcc", "precision"])
def test_degenerate_logs_give_no_segment_and_no_warning(metric, recwarn):
    small = worlds.healthy(300, seed=0)
    logs = [
        small.head(1),
        small.with_columns(y_true=False),
        small.with_columns(y_score=0.3),
        small.with_columns(y_score=pl.col("y_true").cast(float)),
        small.with_columns(age=None, balance=float("nan"), device=pl.lit(None, str), plan=1),
    ]
    for log in logs:
        assert search(log, metric=metric, min_share=0).is_empty()
    assert search(small, metric=metric, cluster=pl.lit(1)).is_empty()
    assert not [w for w in recwarn if w.category is RuntimeWarning]


STACKED = pl.concat(LOG.with_row_index("row").with_columns(model=pl.lit(m)) for m in "ab")
BAD = {
    "the truth": (LOG, {"features": ["age", "y_true"]}, "is the truth.*Leave it out"),
    "from the truth": (LOG, {"features": (~pl.col("y_true")).alias("x")}, "is the truth"),
    "a copy": (
        LOG.with_columns(label=pl.col("y_true").cast(int)),
        {"features": pl.all()},
        "'label' equals the truth",
    ),
    "the graded column": (
        LOG,
        {"features": "ratio", "metric": pe.mean("ratio", higher_is_better=True)},
        "is the truth",
    ),
    "none": (LOG, {"features": []}, "selects no column"),
    "twice": (LOG, {"features": ["age", "age"]}, "more than once"),
    "misspelt": (LOG, {"features": "agee"}, "Did you mean 'age'"),
    "shadow": (LOG, {"features": pl.col("age") // 10}, r"alias\(\)"),
    "nested": (LOG, {"features": pl.concat_list("age").alias("x")}, "is List"),
    "no direction": (LOG, {"metric": "prevalence"}, "has no direction"),
    "a total": (LOG, {"metric": "fp"}, "is a total"),
    "no mean": (LOG, {"metric": "average_precision"}, "cannot search by"),
    "macro": (LOG, {"truth": "channel", "pred": "channel", "metric": "f1"}, "averaged over"),
    "infinite": (LOG, {"truth": "visits", "pred": "ratio", "metric": "mape"}, "is infinite"),
    "one model": (LOG, {"baseline": "a"}, "two or more models"),
    "no such model": (STACKED, {"baseline": "c"}, "is not a model"),
    "no id": (STACKED.drop("row"), {"baseline": "a"}, "id="),
    "repeated id": (
        pl.concat([STACKED, STACKED.head(9)]),
        {"baseline": "a"},
        "other numbers of rows",
    ),
    "other rows": (
        STACKED.with_columns(row=pl.when(model="a").then("row").otherwise(pl.col("row").reverse())),
        {"baseline": "a"},
        "disagree on the truth",
    ),
    "both": (STACKED, {"baseline": "a", "beyond_score": True}, "Pass one of them"),
    "beyond AUC": (LOG, {"metric": "roc_auc", "beyond_score": True}, "counts the errors"),
    "no score": (LOG, {"pred": "is_new", "beyond_score": True}, "needs a score"),
    "share": (LOG, {"min_share": 5}, "between 0 and 0.5"),
    "depth": (LOG, {"max_depth": 0}, "whole number"),
    "multilabel": (LOG, TAGS | {"metric": "f1"}, "multilabel log"),
}


@pytest.mark.parametrize(("log", "arguments", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_refused(log, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        search(log, **arguments)
