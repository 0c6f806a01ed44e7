"""What a tuned threshold achieves on new rows, whose values the scores' distribution gives."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe

SHIFT, PREVALENCE = 1.8, 0.2


def samples(rows, count):
    rng = np.random.default_rng(0)
    truth = rng.random(rows * count) < PREVALENCE
    columns = {"y_true": truth, "y_score": rng.normal(size=len(truth)) + SHIFT * truth}
    return pl.DataFrame(columns).with_columns(sample=pl.int_range(pl.len()) // rows)


def on_new_rows(result):
    threshold = result["threshold"].drop_nulls().to_numpy()
    recall, fpr = stats.norm.sf(threshold - SHIFT), stats.norm.sf(threshold)
    tp, fp = PREVALENCE * recall, (1 - PREVALENCE) * fpr
    f1 = 2 * tp / (tp + fp + PREVALENCE)
    return {"recall": recall, "fpr": fpr, "precision": tp / (tp + fp), "f1": f1}


@pytest.mark.parametrize(
    "weight", [None, pl.col("y_score").hash() % 3 + 1], ids=["plain", "weighted"]
)
def test_held_out_loses_the_flattery_of_the_choice(weight):
    result = pe.best_threshold(samples(100, 500), by="sample", weight=weight)
    truth = on_new_rows(result)["f1"].mean()
    assert result["f1"].mean() - truth > 0.06
    assert abs(result["held_out"].mean() - truth) < 0.02


def test_held_out_depends_on_a_group_s_own_rows_in_any_order_or_form():
    log = samples(300, 3).with_columns(pl.col("y_score").round(1))
    whole = pe.best_threshold(log, by="sample").filter(sample=1).drop("sample")
    own = log.filter(sample=1).reverse()
    assert_frame_equal(pe.best_threshold(own), whole)
    counted = own.group_by("y_true", "y_score").len("y_count")
    assert_frame_equal(pe.best_threshold(counted), whole)


def test_a_split_that_did_not_choose_is_held_out_already():
    log = samples(200, 2).with_columns(
        split=pl.when(sample=0).then(pl.lit("train")).otherwise(pl.lit("test"))
    )
    test, train = pe.best_threshold(log).iter_rows(named=True)
    assert test["held_out"] == test["f1"]
    assert (
        train["held_out"]
        == pe.best_threshold(log.filter(sample=0).drop("split"))["held_out"].item()
    )


@pytest.mark.parametrize(
    ("aim", "kind", "metric", "bound"),
    [
        ("recall", "at_least", "precision", 0.7),
        ("precision", "at_least", "recall", 0.8),
        ("recall", "at_most", "fpr", 0.05),
    ],
)
@pytest.mark.parametrize(
    "weight", [None, pl.col("y_score").hash() % 3 + 1], ids=["plain", "weighted"]
)
def test_with_a_level_a_limit_holds_on_new_rows(aim, kind, metric, bound, weight):
    log, asked = samples(1000, 300), {"maximize": aim, kind: {metric: bound}, "weight": weight}

    def failures(**level):
        result = pe.best_threshold(log, by="sample", **asked, **level)
        assert result["feasible"].mean() > 0.6
        excess = on_new_rows(result)[metric] - bound
        return (excess < 0 if kind == "at_least" else excess > 0).sum() / len(result)

    assert failures() > 0.35
    assert 0 < failures(level=0.95) <= 0.07


def test_a_limit_on_recall_is_the_binomial_test():
    log = samples(500, 1)
    found = pe.best_threshold(log, maximize="specificity", at_least={"recall": 0.8}, level=0.9)
    hits, positives = int(found["tp"].item()), log["y_true"].sum()
    p_values = [stats.binomtest(k, positives, 0.8, "greater").pvalue for k in (hits, hits - 1)]
    assert p_values[0] <= 0.1 < p_values[1]


def test_a_level_needs_a_limit_on_a_proportion_and_independent_rows():
    with pytest.raises(pe.EvalError, match="limit on a proportion"):
        pe.best_threshold(samples(50, 1), at_least={"f1": 0.5}, level=0.9)
    with pytest.raises(pe.EvalError, match="'row' repeats"):
        pe.best_threshold(samples(50, 1).with_columns(row=1), at_least={"recall": 0.5}, level=0.9)


def test_a_limit_on_a_count_is_held_out_as_its_rate_is():
    limits = {"selected": 1000}, {"selection_rate": 0.05}
    count, rate = (
        pe.best_threshold(samples(20_000, 1), maximize="recall", at_most=x) for x in limits
    )
    assert count["held_out"].item() == pytest.approx(rate["held_out"].item(), abs=0.005)


def test_copies_of_a_row_are_not_held_out_from_each_other():
    log = pl.concat([samples(60, 1).with_row_index("row")] * 10)
    assert pe.best_threshold(log)["held_out", "feasible"].row(0) == (None, True)
