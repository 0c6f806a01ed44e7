"""The release gate."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.proportion import proportion_confint

import polars_eval as pe
from tests.benchmarks.gate import CASES, false_passes


def right(count, of, **more):
    return pl.DataFrame({"y_true": True, "y_pred": np.arange(of) < count}).with_columns(**more)


def scores(rows=3_000, gap=0.0, seed=0):
    rng = np.random.default_rng(seed)
    truth, shared = rng.random(rows) < 0.4, rng.normal(size=rows)
    logits = {
        name: np.where(truth, strength, -strength) + shared + 0.3 * rng.normal(size=rows)
        for name, strength in (("old", 0.8), ("new", 0.8 + gap))
    }
    columns = {name: 1 / (1 + np.exp(-logit)) for name, logit in logits.items()}
    frame = pl.DataFrame({"y_true": truth, **columns}).with_row_index("row")
    return frame.with_columns(site=pl.col("row") % 2, user=pl.col("row") // 10)


def stacked(log):
    index = [name for name in log.columns if name not in ("old", "new")]
    return log.unpivot(["old", "new"], index=index, variable_name="model", value_name="y_score")


against_old = partial(pe.check, score=["old", "new"], baseline="old")


@pytest.mark.parametrize(
    ("count", "status"), [(90, "pass"), (85, "undecided"), (75, "undecided"), (70, "fail")]
)
def test_the_whole_interval_decides(count, status):
    result = pe.check(right(count, 100), at_least={"recall": 0.8}, at_most={pe.fnr: 0.2})
    lower, upper = proportion_confint(count, 100, method="wilson")
    assert result.row(0) == pytest.approx(
        (
            "binary",
            "recall",
            "at_least",
            0.8,
            count / 100,
            lower,
            upper,
            100,
            0,
            status,
            status == "pass",
        )
    )
    assert result["metric", "rule", "status"].row(1) == ("fnr", "at_most", status)


@pytest.mark.parametrize(
    "arguments", [{}, {"cluster": "user"}, {"weight": pl.col("site") + 1}, {"by": "site"}]
)
def test_the_evidence_is_that_of_intervals_and_compare(arguments):
    log, ends = scores(6_000), ["lower", "upper", "n"]
    arguments = arguments | {"score": ["old", "new"], "n_resamples": 199}
    rules = {"at_least": {"f1": 0.7}, "no_worse_than": {"roc_auc": 0.01}}
    result = pe.check(log, baseline="old", **rules, **arguments)
    alone = pe.intervals(log, metrics="f1", **arguments)
    assert_frame_equal(result.filter(metric="f1")["estimate", *ends], alone["estimate", *ends])
    apart = pe.compare(log, metric="roc_auc", baseline="old", **arguments)
    found = result.filter(metric="roc_auc").rename({"estimate": "diff"})
    assert_frame_equal(found["diff", *ends], apart["diff", *ends])
    assert set(found["model"]) == {"new"}


@pytest.mark.parametrize(("gap", "status"), [(0.3, "pass"), (-0.3, "fail")])
@pytest.mark.parametrize("paired", [True, False])
def test_a_margin_runs_in_the_metrics_own_direction(gap, status, paired):
    margins = {"roc_auc": 0.005, "log_loss": 0.01, "accuracy": 0}
    result = against_old(scores(gap=gap), no_worse_than=margins, paired=paired, n_resamples=199)
    assert result["limit"].to_list() == [-0.005, 0.01, 0]
    assert result["estimate"].sign().to_list() == [np.sign(gap) * way for way in (1, -1, 1)]
    assert set(result["status"]) == {status}


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(
    ("given", "bounded", "compared"),
    [
        ({"score": ["old", "new"]}, ["brier", "mean_score", "ece"], ["log_loss", "roc_auc", "f1"]),
        ({"score": ["old", "new"]}, ["roc_auc", "log_loss"], ["brier"]),
        ({"pred": ["old", "new"]}, ["r2", "mae"], ["rmse", "mse"]),
    ],
)
def test_rules_on_different_metrics_keep_their_own_sums(given, bounded, compared, paired):
    log = scores(300, gap=0.3)
    rules = {"at_most": dict.fromkeys(bounded, 1), "no_worse_than": dict.fromkeys(compared, 0)}
    result = pe.check(log, baseline="old", paired=paired, n_resamples=99, **rules, **given)
    old, new = pe.group_metrics(log, metrics=[*bounded, *compared], **given).iter_rows(named=True)
    expected = [model[name] for model in (old, new) for name in bounded]
    expected += [new[name] - old[name] for name in compared]
    assert result["estimate"].to_list() == pytest.approx(expected)
    assert result["lower"].null_count() == 0


def test_models_in_rows_are_paired_by_id():
    log, rules = scores(), {"no_worse_than": {"roc_auc": 0.01, "accuracy": 0.02}, "by": "site"}
    shuffled = stacked(log).sample(fraction=1, shuffle=True, seed=0).rename({"row": "case"})
    result = pe.check(shuffled, baseline="old", id="case", **rules)
    assert_frame_equal(result, against_old(log, **rules))
    in_two = shuffled.with_columns(visit=pl.col("case") % 10)
    assert_frame_equal(pe.check(in_two, baseline="old", id=["user", "visit"], **rules), result)
    assert result["site", "metric"].rows() == [
        (site, metric) for site in (0, 1) for metric in ("roc_auc", "accuracy")
    ]


@pytest.mark.parametrize("by", [None, "site"])
@pytest.mark.parametrize("form", ["columns", "rows"])
@pytest.mark.parametrize(
    "emptied", [pl.DataFrame.clear, partial(pl.DataFrame.with_columns, y_true=pl.lit(None, bool))]
)
def test_no_evidence_never_passes(emptied, form, by):
    log, models = (scores(50), {"score": ["old", "new"]})
    log, models = (log, models) if form == "columns" else (stacked(log), {})
    rules = {"at_least": {"recall": 0}, "at_most": {"brier": 1}, "no_worse_than": {"roc_auc": 0.9}}
    result = pe.check(emptied(log), by=by, baseline="old", **rules, **models)
    assert set(result["rule"]) == set(rules)
    assert set(result["n", "status", "passed"].rows()) == {(0, "undecided", False)}


@pytest.mark.parametrize("absent", ["old", "new"])
def test_a_group_that_lacks_one_model_is_undecided(absent):
    log = stacked(scores(gap=0.5)).remove(model=absent, site=1)
    result = pe.check(log, by="site", baseline="old", no_worse_than={"roc_auc": 0.01})
    assert result["model", "site", "n", "status"].rows() == [
        ("new", 0, 1_500, "pass"),
        ("new", 1, 0, "undecided"),
    ]


def test_few_errors_widen_the_paired_interval():
    log, given = scores(150, gap=0.5), {"score": ["old", "new"], "baseline": "old"}
    [found] = pe.check(log, no_worse_than={"roc_auc": 0.01}, **given).iter_rows(named=True)
    [plain] = pe.compare(log, method="delong", **given).iter_rows(named=True)
    assert found["lower"] <= plain["lower"] < plain["upper"] <= found["upper"]
    assert found["upper"] - found["lower"] > 1.05 * (plain["upper"] - plain["lower"])


@pytest.mark.parametrize(("rows", "status"), [(3_000, "pass"), (40, "undecided")])
def test_a_model_that_equals_the_baseline_passes_on_enough_rows(rows, status):
    log = scores(rows).with_columns(new="old")
    result = against_old(log, no_worse_than={"roc_auc": 0.005, "accuracy": 0.005})
    assert result["estimate", "status"].rows() == [(0, status)] * 2


def test_an_undefined_metric_or_a_lucky_handful_is_undecided():
    assert pe.check(right(0, 50), at_least={"precision": 0})["status"].item() == "undecided"
    assert pe.check(right(3, 3), at_least={"recall": 0.8})["status"].item() == "undecided"


def test_a_metric_without_a_truth_counts_the_unlabelled_rows():
    log = right(10, 100).vstack(right(60, 60).with_columns(y_true=pl.lit(None, bool)))
    result = pe.check(log, at_least={"recall": 0.01}, at_most={"selection_rate": 0.3})
    assert result["n", "status"].rows() == [(100, "undecided"), (160, "fail")]
    assert pe.check(log, at_least={"recall": 0.01}, min_labelled=0.6)["passed"].all()


def test_a_graded_column_against_a_baseline():
    log = stacked(scores(gap=0.3)).filter("y_true").select("model", "row", grade="y_score")
    grade = pe.mean("grade", higher_is_better=True)
    result = pe.check(log, at_least={grade: 0.3}, baseline="old", no_worse_than={grade: 0})
    assert result["passed"].to_list() == [True] * 3


def test_a_model_that_skips_its_hardest_rows_is_undecided():
    log = pl.DataFrame({"y_true": True, "y_score": [0.9] * 770 + [None] * 230})
    rule = {"at_least": {"accuracy": 0.95}}
    assert pe.check(log, **rule)["status", "n_missing"].row(0) == ("undecided", 230)
    assert pe.check(log, **rule, min_answered=0.75)["passed"].all()


@pytest.mark.parametrize("form", ["null", "absent"])
def test_so_is_one_that_lacks_rows_of_its_baseline(form):
    log = stacked(scores(2000))
    rule = {"baseline": "old", "no_worse_than": {"roc_auc": 0.2}}
    assert pe.check(log, **rule)["passed"].all()
    kept = (pl.col("model") == "old") | (pl.col("row") % 10 > 0)
    log = log.filter(kept) if form == "absent" else log.with_columns(pl.when(kept).then("y_score"))
    assert pe.check(log, **rule)["status", "n_missing"].row(0) == ("undecided", 200)


def test_a_sample_s_maximum_never_passes_an_upper_limit():
    log = pl.DataFrame({"y_true": 0.0, "y_pred": np.random.default_rng(0).normal(size=50)})
    found = [pe.check(log, at_most={"max_error": most})["status"].item() for most in (3.5, 1)]
    assert found == ["undecided", "fail"]


@pytest.mark.parametrize("name", [*list(CASES)[:3], list(CASES)[5]])
def test_a_model_at_the_margin_seldom_passes(name):
    assert false_passes(CASES[name], samples=500) <= 0.05


ROWS = stacked(scores(60))
RELATIVE = {"baseline": "old", "no_worse_than": {"roc_auc": 0.01}}
BAD = {
    "no rule": (ROWS, {"at_least": {}}, "no rule to check"),
    "no mapping": (ROWS, {"at_least": 0.8}, "maps metrics to numbers"),
    "NaN": (ROWS, {"at_most": {"fpr": float("nan")}}, "finite number"),
    "percent": (ROWS, {"at_most": {"fpr": 5}}, "not a percentage"),
    "percent margin": (ROWS, RELATIVE | {"no_worse_than": {"recall": 1}}, "not a percentage"),
    "misspelt": (ROWS, {"at_least": {"recal": 0.5}}, "Did you mean 'recall'"),
    "negative": (ROWS, RELATIVE | {"no_worse_than": {"f1": -0.01}}, "pass 0.01"),
    "no direction": (ROWS, RELATIVE | {"no_worse_than": {"prevalence": 0.1}}, "no direction"),
    "own metric": (ROWS, RELATIVE | {"no_worse_than": {pe.mean("row"): 1}}, "higher_is_better="),
    "no baseline": (ROWS, RELATIVE | {"baseline": None}, "Name it in baseline="),
    "idle baseline": (ROWS, {"baseline": "old", "at_least": {"f1": 0.1}}, "No rule uses"),
    "no such model": (ROWS, RELATIVE | {"baseline": "olde"}, "Did you mean 'old'"),
    "only the baseline": (ROWS.filter(model="old"), RELATIVE, "two or more models"),
    "no models": (ROWS.drop("model"), RELATIVE, "two or more models"),
    "no id": (ROWS.drop("row"), RELATIVE, "id=.*paired=False"),
    "a percentage": (ROWS, RELATIVE | {"min_answered": 99}, "min_answered=99"),
    "other rows": (ROWS.with_columns(y_true=pl.col("y_true").shuffle(0)), RELATIVE, "disagree"),
}


@pytest.mark.parametrize(("log", "arguments", "message"), BAD.values(), ids=BAD)
def test_bad_input_is_refused(log, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.check(log, **arguments)


def test_a_metric_made_twice_says_how_to_use_it_in_two_rules():
    log, given = scores(gap=0.5), {"score": ["old", "new"], "baseline": "old"}
    cost, again = (pe.cost({(1, 0): 5}) for _ in range(2))
    with pytest.raises(pe.EvalError, match="make it once"):
        pe.check(log, at_most={cost: 5}, no_worse_than={again: 1}, **given)
    assert pe.check(log, at_most={cost: 5}, no_worse_than={cost: 1}, **given)["passed"].all()


def test_samples_of_some_items_do_not_make_up_for_skipping_others():
    old = pl.DataFrame({"row": range(1000), "model": "old", "y_true": True, "y_pred": True})
    new = pl.concat([old.head(500).with_columns(model=pl.lit("new"))] * 2)
    found = pe.check(pl.concat([old, new]), baseline="old", no_worse_than={"accuracy": 0.02})
    assert found["status"].item() == "undecided"


def test_unpaired_columns_answer_for_each_other_only_if_they_share_no_row():
    log, early = pl.DataFrame({"y_true": [True] * 1000}), pl.int_range(1000) < 500
    rule = {"score": ["a", "b"], "paired": False, "at_least": {"accuracy": 0.95}}
    b = pl.when(early).then(0.9)
    assert pe.check(log.with_columns(a=0.9, b=b), **rule)["passed"].to_list() == [True, False]
    assert pe.check(log.with_columns(a=pl.when(~early).then(0.9), b=b), **rule)["passed"].all()


def test_a_few_skipped_rows_may_be_most_of_a_class_or_of_the_weight():
    scores = [0.9] * 90 + [None] * 90 + [0.1] * 20_000
    log = pl.DataFrame({"y_true": np.arange(20_180) < 180, "y_score": scores})
    assert pe.check(log, at_least={"recall": 0.9})["status"].item() == "undecided"
    errors = pl.DataFrame({"y_true": 0.0, "y_pred": [None] * 9 + [0.1, 0.2] * 500})
    assert pe.check(errors, at_most={"mae": 1})["passed"].all()
    heavy = pl.col("y_pred").is_null() * 1000 + 1
    assert not pe.check(errors, at_most={"mae": 1}, weight=heavy)["passed"].any()
