"""The intervals that need no resampling."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import brentq
from scipy.stats import binomtest, norm

import polars_eval as pe
from tests.inference.logs import CLASSES, binary, ends, only, placements, three_classes

Z = norm.ppf(0.975)
SCIPY = {"wilson": "wilson", "clopper_pearson": "exact"}


def scored(truth, score):
    return pl.DataFrame({"y_true": truth, "y_score": score})


@pytest.mark.parametrize("method", SCIPY)
@pytest.mark.parametrize("level", [0.8, 0.99])
def test_proportions_match_scipy_from_none_right_to_all(method, level):
    cases = [(0, 1), (1, 1), (0, 12), (1, 12), (7, 12), (12, 12), (4_999_999_990, 5_000_000_000)]
    rows = [(i, 1, hit, k if hit else n - k) for i, (k, n) in enumerate(cases) for hit in (0, 1)]
    log = pl.DataFrame(rows, schema=["case", "y_true", "y_pred", "y_count"], orient="row")
    result = pe.intervals(log, by="case", metrics="recall", method=method, level=level)
    wanted = [binomtest(k, n).proportion_ci(level, SCIPY[method]) for k, n in cases]
    assert result.select("lower", "upper").to_numpy() == pytest.approx(np.array(wanted), abs=1e-9)


def test_each_proportion_has_its_own_denominator():
    log = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_pred": [1, 1, 0, 0], "y_count": [9, 4, 2, 20]})
    fractions = {
        "accuracy": (29, 35),
        "error_rate": (6, 35),
        "prevalence": (11, 35),
        "precision": (9, 13),
        "fdr": (4, 13),
        "recall": (9, 11),
        "fnr": (2, 11),
        "specificity": (20, 24),
        "fpr": (4, 24),
        "npv": (20, 22),
        "false_omission_rate": (2, 22),
        "jaccard": (9, 15),
    }
    for name, (k, n) in fractions.items():
        result = pe.intervals(log, metrics=name)
        assert only(result)["method"] == "wilson"
        assert ends(result) == pytest.approx(binomtest(k, n).proportion_ci(method="wilson"))


def test_a_proportion_of_the_user_s_own():
    flagged = pe.ConfusionMetric(
        "flagged", lambda c: (c.tp + c.fp) / c.total, trials=lambda c: c.total
    )
    log = binary()
    wanted = binomtest((log["y_score"] >= 0.5).sum(), len(log)).proportion_ci()
    assert ends(pe.intervals(log, metrics=flagged, method="clopper_pearson")) == pytest.approx(
        wanted
    )


def test_wald_is_the_textbook_interval_and_null_without_errors():
    log = pl.DataFrame({"y_true": [1, 1], "y_pred": [0, 1], "y_count": [12, 28]})
    margin = Z * np.sqrt(0.3 * 0.7 / 40)
    found = pe.intervals(log, metrics="error_rate", method="wald")
    assert ends(found) == pytest.approx((0.3 - margin, 0.3 + margin))
    assert ends(pe.intervals(log.tail(1), metrics="error_rate", method="wald")) == (None, None)


def test_many_classes():
    log = three_classes()
    right = log["y_true"] == log["y_pred"]
    overall = binomtest(right.sum(), len(log)).proportion_ci(method="wilson")
    assert ends(pe.intervals(log, metrics="accuracy")) == pytest.approx(overall)
    each = pe.intervals(
        log, "y_true", "y_pred", score=CLASSES, metrics=["recall", "auc"], average="none"
    )
    assert each["label"].to_list() == ["low", "low", "mid", "mid", "top", "top"]
    for label, score in CLASSES.items():
        truth, pred = pl.col("y_true") == label, pl.col("y_pred") == label
        alone = pe.intervals(log, truth, pred, score=score, metrics=["recall", "auc"])
        assert_frame_equal(each.filter(label=label).drop("average", "label"), alone.drop("average"))


def test_wald_uses_the_effective_size_of_the_denominator():
    log = binary()
    positives = log.filter(y_true=1)
    weight = positives["w"].to_numpy()
    recall = np.average(positives["y_score"] >= 0.5, weights=weight)
    margin = Z * np.sqrt(recall * (1 - recall) * (weight**2).sum()) / weight.sum()
    found = pe.intervals(log, metrics="recall", weight="w", method="wald")
    assert ends(found) == pytest.approx((recall - margin, recall + margin))


@pytest.mark.parametrize("method", ["auto", "wilson", "clopper_pearson", "delong"])
def test_equal_weights_are_no_more_evidence_and_weight_zero_is_none(method):
    log = binary()
    weighted = pe.intervals(log, weight=(pl.col("site") == "east") * 7.3, method=method)
    plain = pe.intervals(log.filter(site="east"), method=method)
    assert_frame_equal(weighted.drop("n"), plain.drop("n"))


def test_auto_chooses_for_each_group_by_its_weights():
    weight = pl.when(site="east").then("w").otherwise(2.0)
    result = pe.intervals(binary(), by="site", weight=weight, metrics=["recall", "roc_auc"])
    assert result["method"].to_list() == ["cells", "influence", "wilson", "influence"]
    assert result["lower"].null_count() == 0


@pytest.mark.parametrize("low_memory", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_delong_matches_its_definition_with_ties(seed, low_memory):
    log = binary(seed=seed).with_columns(pl.col("y_score").round(1))
    result = pe.intervals(log, by="site", method="delong", low_memory=low_memory)
    for site, lower, upper in result.select("site", "lower", "upper").rows():
        parts = placements(*log.filter(site=site).select("y_true", "y_score"))
        margin = Z * np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))
        assert (lower, upper) == pytest.approx((parts[0].mean() - margin, parts[0].mean() + margin))


def test_newcombe_s_interval_keeps_its_width_at_an_auc_of_one():
    log = scored([0, 0, 0, 1, 1, 1], [0.1, 0.2, 0.3, 0.7, 0.8, 0.9])

    def error(auc):
        return np.sqrt(auc * (1 - auc) * (1 + 2 * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / 9)

    lower = brentq(lambda auc: 1 - auc - Z * error(auc), 0.01, 0.99)
    assert ends(pe.intervals(log, method="delong_newcombe")) == pytest.approx((lower, 1))
    reverse = pe.intervals(log, score=-pl.col("y_score"), method="delong_newcombe")
    assert ends(reverse) == pytest.approx((0, 1 - lower))
    assert ends(pe.intervals(log, method="delong")) == (None, None)


@pytest.mark.parametrize("spread", [0.4, 2.5])
def test_default_auc_interval_approaches_delong_s_whatever_the_spreads(spread):
    rng = np.random.default_rng(0)
    truth = rng.random(100_000) < 0.1
    log = scored(truth, rng.normal(1.5 * truth, np.where(truth, spread, 1)))
    lower, upper = ends(pe.intervals(log, method="delong"))
    found = ends(pe.intervals(log, metrics="roc_auc"))
    assert found == pytest.approx((lower, upper), abs=0.02 * (upper - lower))


@pytest.mark.parametrize("method", ["auto", "delong", "bootstrap", "bca"])
def test_one_positive_gives_an_auc_but_no_interval(method):
    log = scored([0, 0, 0, 0, 1], [0.1, 0.2, 0.3, 0.9, 0.8])
    row = only(pe.intervals(log, metrics="roc_auc", method=method))
    assert (row["estimate"], row["lower"], row["upper"]) == (0.75, None, None)


@pytest.mark.parametrize("method", ["wald", "wilson", "clopper_pearson"])
def test_an_undefined_proportion_has_no_interval(method):
    row = only(pe.intervals(scored([1, 0], [0.1, 0.2]), metrics="precision", method=method))
    assert (row["estimate"], row["lower"], row["upper"]) == (None, None, None)


def test_a_constant_score_has_no_delong_interval():
    log = scored([0, 1] * 21, [0.3] * 42)
    assert ends(pe.intervals(log, method="delong", weight=pl.lit(0.1))) == (None, None)
