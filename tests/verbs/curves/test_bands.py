"""The band of the ROC curve, and the recall within a limit."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from tests.benchmarks.curve_coverage import coverage
from tests.benchmarks.curve_worlds import WORLDS
from tests.reference import dataset_in_more, expected_in_more
from tests.routes import both_routes, by_verb, close_to
from tests.verbs.curves.brute_force import logs
from tests.verbs.curves.logs import amounts, distorted, three_classes

Z = stats.norm.ppf(0.975)


def union_of_wilson(log, x, reach):
    """Over every threshold whose false positives could be those of the rate `x`."""
    truth = log.sort("y_score", descending=True)["y_true"].to_numpy()
    tp, fp = np.r_[0, truth.cumsum()], np.r_[0, (1 - truth).cumsum()]
    left = reach**2 - (fp - fp[-1] * x) ** 2 / (fp[-1] * x * (1 - x))
    hits, z2, n = tp[left >= 0], left[left >= 0], tp[-1]
    margin = np.sqrt(z2 * (hits * (n - hits) / n + z2 / 4))
    return ((hits + z2 / 2 - margin) / (n + z2)).min(), ((hits + z2 / 2 + margin) / (n + z2)).max()


@pytest.mark.parametrize(("band", "reach"), [("pointwise", Z), ("joint", 3.294)])
@pytest.mark.parametrize("rows", [3000, 100_000])
def test_the_band_is_the_union_of_wilsons_intervals(band, reach, rows):
    log = distorted(rows)
    curve = pe.roc(log, level=0.95, band=band)
    assert_frame_equal(curve.drop("lower", "upper"), pe.roc(log))
    for x, *ends in curve.select("fpr", "lower", "upper")[rows // 10 :: rows // 5].rows():
        lower, upper = union_of_wilson(log, x, reach)
        assert ends == pytest.approx([lower, upper], abs=0.04 * (upper - lower))


@given(log=logs())
def test_the_band_holds_its_curve_and_each_group_stands_alone(log):
    curves = pe.roc(log, by="g", level=0.9)
    has_both = pl.col("fpr").is_not_null() & pl.col("tpr").is_not_null()
    holds = pl.col("tpr").is_between(pl.col("lower") - 1e-12, pl.col("upper") + 1e-12)
    assert curves.select(holds.eq_missing(pl.when(has_both).then(True)).all()).item()
    alone = pe.roc(log.filter(g="a"), level=0.9)
    assert_frame_equal(curves.filter(g="a").drop("g"), alone)


def test_thinning_keeps_the_band_and_counts_and_weights_act_as_elsewhere():
    log = distorted(500)
    whole, thin = (pe.roc(log, level=0.95, max_points=most) for most in (None, 20))
    assert_frame_equal(thin, whole.filter(pl.col("threshold").is_in(thin["threshold"].implode())))
    assert_frame_equal(pe.roc(log, level=0.95, weight=pl.lit(2.0**60)), whole)
    tripled = pe.roc(pl.concat([log] * 3), level=0.95)
    assert_frame_equal(pe.roc(log, level=0.95, count=pl.lit(3)), tripled)


def test_rows_sampled_below_the_threshold_make_recall_less_sure():
    # 90 positives are caught, and one missed positive in a 10% audit stands for 10.
    log = pl.DataFrame(
        {
            "y_true": [1, 0, 1],
            "y_score": [3, 2, 1],
            "y_weight": [1, 1, 10],
            "y_count": [90, 5000, 1],
        }
    )
    found = pe.intervals(log, metrics=pe.recall_at_fpr(0.5))
    assert found["estimate"].item() == close_to(0.9)
    assert found["lower"].item() < 0.65


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": 0.95, "across": "site"}, "across="),
        ({"band": "joint"}, "level=0.95"),
        ({"level": 0.95, "band": "joined"}, "Did you mean 'joint'"),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.roc(distorted(50), **options)


@both_routes
@given(log=logs())
def test_recall_within_a_limit_is_that_of_the_best_threshold(route, log):
    rates = pe.thresholds(log, metrics=["recall", "fpr", "precision"])
    for limit in (0, 0.5, 1):
        within = rates.filter(pl.col("fpr") <= limit + 1e-12)["recall"].max()
        assert route(log, pe.recall_at_fpr(limit), **amounts(log)) == close_to(within)
    precise = (pl.col("precision") >= 0.5 - 1e-12).fill_null(False)
    wanted = rates.select((pl.col("recall") * precise).max()).item()
    assert route(log, pe.recall_at_precision(0.5), **amounts(log)) == close_to(wanted)


@pytest.mark.parametrize(
    "entry", expected_in_more("dcurves_binary", lambda e: e["quantity"].startswith("sensitivity"))
)
def test_recall_at_fpr_matches_proc(entry):
    metric = pe.recall_at_fpr(1 - entry["args"]["specificity"])
    assert by_verb(dataset_in_more("dcurves_binary"), metric) == close_to(entry["value"])


@pytest.mark.parametrize("maker", [pe.recall_at_fpr, pe.recall_at_precision])
@pytest.mark.parametrize("limit", [90, -0.1, float("nan"), "0.9", True])
def test_a_limit_is_a_rate(maker, limit):
    with pytest.raises(pe.EvalError, match="from 0 to 1"):
        maker(limit)


def test_the_interval_of_recall_at_fpr_is_the_band_there():
    log = distorted(3000)
    found = pe.intervals(log, metrics="recall_at_fpr_0.1").select("lower", "upper").row(0)
    assert found == pytest.approx(union_of_wilson(log, 0.1, Z), abs=0.004)


def test_each_class_gets_the_interval_of_its_own_question():
    log, metrics = (
        three_classes(400).with_columns(y_weight=pl.col("y_true") + 1.0),
        ["recall_at_precision_0.6"],
    )
    found = pe.intervals(log, metrics=metrics, average="none").filter(label=1)
    alone = pe.intervals(
        log, pl.col("y_true") == 1, score=pl.col("y_score").arr.get(1), metrics=metrics
    )
    assert_frame_equal(found.drop("average", "label"), alone.drop("average"))


def test_a_small_run_of_the_simulation():
    found = coverage(WORLDS["1,000 rows, negatives × 10"], 60)
    assert {name: share for name, share in found.items() if share < 86} == {}
