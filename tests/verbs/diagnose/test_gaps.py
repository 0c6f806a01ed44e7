import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.optimize import brentq
from scipy.stats import fisher_exact, sem, ttest_rel
from statsmodels.stats import proportion
from statsmodels.stats.multitest import multipletests

import polars_eval as pe
from tests.benchmarks.diagnosis import Groups, gap_coverage
from tests.charts.drawing import MARKUP, drawn, in_proportion

COLUMNS = (
    "average metric n n_missing estimate baseline baseline_estimate diff std_error lower upper "
    "ratio ratio_lower ratio_upper p_value p_adjusted method"
)


def flagged(**groups):
    """A compact log of groups with so many rows flagged, out of so many."""
    rows = [(g, p, x if p else n - x) for g, (x, n) in groups.items() for p in (True, False)]
    return pl.DataFrame(rows, ["group", "y_pred", "y_count"], orient="row")


def _log():
    rng, size = np.random.default_rng(0), 1500
    truth = rng.random(size) < 0.4
    return pl.DataFrame(
        {
            "y_true": truth,
            "y_score": 1 / (1 + np.exp(1 - 2 * truth - rng.normal(size=size))),
            "other": rng.random(size),
            "region": rng.choice(["east", "north", "west"], size, p=[0.3, 0.6, 0.1]),
            "young": rng.random(size) < 0.3,
            "user": np.arange(size) // 3,
            "w": rng.exponential(size=size),
        }
    )


LOG = _log()


@pytest.mark.parametrize("level", [0.95, 0.8])
@pytest.mark.parametrize("base", [(400, 1000), (25, 60), (39_000, 40_000)])
def test_proportions_equal_statsmodels(base, level):
    groups = {"a": (20, 43), "b": (130, 400), "c": (190, 220), "e": (5001, 10_000)}
    result = pe.gaps(
        flagged(base=base, **groups),
        across="group",
        baseline="base",
        metrics="selection_rate",
        level=level,
    )
    for row in result.iter_rows(named=True):
        counts, interval = (*groups[row["group"]], *base), proportion.confint_proportions_2indep
        diff = interval(*counts, method="newcomb", alpha=1 - level)
        assert (row["lower"], row["upper"]) == pytest.approx(diff, abs=1e-9)
        ratio = interval(*counts, method="log", compare="ratio", alpha=1 - level)
        assert (row["ratio_lower"], row["ratio_upper"]) == pytest.approx(ratio, rel=0.06)
    assert set(result["method"]) == {"newcombe"}


def test_the_p_value_is_near_the_score_tests_and_fishers():
    log = flagged(base=(250, 1000), large=(130, 400), tiny=(2, 23))
    large, tiny = pe.gaps(log, across="group", metrics="selection_rate")["p_value"]
    score = proportion.test_proportions_2indep(130, 400, 250, 1000, method="score", compare="ratio")
    assert large == pytest.approx(score.pvalue, rel=0.05)
    assert tiny == pytest.approx(fisher_exact([[2, 21], [250, 750]]).pvalue, rel=0.2)


def test_billions_of_rows_are_judged_as_millions_are():
    few, many = (
        pe.gaps(flagged(a=(3, n), b=(12, n)), across="group", metrics="selection_rate")[
            "p_value"
        ].item()
        for n in (10**6, 3 * 10**9)
    )
    assert many == pytest.approx(few, rel=1e-3)
    assert many == pytest.approx(fisher_exact([[3, 10**6], [12, 10**6]]).pvalue, rel=0.5)


def test_clusters_that_span_the_groups_count_their_covariance():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 1)) + rng.normal(size=(200, 2)) / 10
    log = pl.DataFrame(
        {"x": values.ravel(), "user": np.arange(400) // 2, "arm": np.arange(400) % 2}
    )
    found = pe.gaps(log, across="arm", metrics=pe.mean("x"), cluster="user").row(0, named=True)
    wanted = ttest_rel(values[:, 1], values[:, 0]).confidence_interval()
    assert (found["lower"], found["upper"]) == pytest.approx(wanted, abs=0.3 * np.ptp(wanted))
    assert found["std_error"] == pytest.approx(sem(values[:, 1] - values[:, 0]), rel=0.01)


def test_holm_runs_over_the_groups_of_each_metric_and_model():
    result = pe.gaps(LOG, score=["y_score", "other"], across=["region", "young"])
    for part in result.partition_by("model", "metric"):
        assert len(part) == 5
        expected = multipletests(part["p_value"], method="holm")[1]
        assert part["p_adjusted"].to_list() == pytest.approx(expected)


def test_the_estimates_equal_fairlearns():
    fairlearn = pytest.importorskip("fairlearn.metrics")
    theirs = {"selection_rate": fairlearn.selection_rate, "fpr": fairlearn.false_positive_rate}
    table = fairlearn.MetricFrame(
        metrics=theirs,
        y_true=LOG["y_true"].to_numpy(),
        y_pred=LOG["y_score"].to_numpy() >= 0.5,
        sensitive_features=LOG["region"].to_list(),
        sample_params={name: {"sample_weight": LOG["w"].to_numpy()} for name in theirs},
    ).by_group
    result = pe.gaps(LOG, across="region", metrics=list(theirs), weight="w")
    own, base = table.drop("north").to_numpy(), table.loc["north"].to_numpy()
    assert result["diff"].to_list() == pytest.approx((own - base).ravel())
    assert result["ratio"].to_list() == pytest.approx((own / base).ravel())


@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": ["user", "young"]}])
def test_other_gaps_combine_the_two_groups_intervals(design):
    metrics = ["f1", "roc_auc"]
    result = pe.gaps(LOG, across="young", metrics=metrics, **design)
    sides = pe.intervals(LOG, by="young", metrics=metrics, **design)
    for row in result.iter_rows(named=True):
        ends = sides.filter(metric=row["metric"]).select("estimate", "lower", "upper")
        (b, b_low, b_high), (a, a_low, a_high) = ends.rows()

        def end(r, sign, a=a, b=b, arms=((a - a_low, b_high - b), (a_high - a, b - b_low))):
            return a - r * b + sign * np.hypot(arms[sign > 0][0], r * arms[sign > 0][1])

        assert (row["lower"], row["upper"]) == pytest.approx((end(1, -1), end(1, 1)))
        roots = [brentq(end, 0, 5, args=(sign,)) for sign in (-1, 1)]
        assert [row["ratio_lower"], row["ratio_upper"]] == pytest.approx(roots)
        assert (row["p_value"] < 0.05) == (not row["lower"] <= 0 <= row["upper"])


def test_a_group_of_20_among_large_ones_is_covered():
    metrics = ["selection_rate", "recall", "fpr", "precision"]
    found = gap_coverage(Groups(20, apart=1, others=400), 800, metrics)
    assert found.select("diff", "ratio").to_numpy().min() >= 0.925
    assert found["given"].min() > 0.99


def test_the_columns_and_the_largest_group_as_baseline():
    result = pe.gaps(LOG, across="region")
    assert result.columns == ["region", *COLUMNS.split()]
    assert result["region"].to_list() == ["east"] * 4 + ["west"] * 4
    assert result["metric"].to_list() == ["selection_rate", "recall", "fpr", "precision"] * 2
    assert set(result["baseline"]) == {"north"}


def test_a_key_equals_the_filtered_log():
    log = LOG.filter(~pl.col("young") | (pl.col("region") != "north"))
    result = pe.gaps(log, across="region", by="young")
    assert result["baseline"].unique(maintain_order=True).to_list() == ["north"]
    own = pe.gaps(log.filter(young=False), across="region")
    assert_frame_equal(result.filter(young=False).drop("young"), own)
    lacking = result.filter("young")
    assert (len(lacking), lacking["diff"].count(), lacking["estimate"].count()) == (8, 0, 8)


def test_an_intersection_has_a_tuple_as_its_baseline():
    result = pe.gaps(LOG, across=["region", "young"], baseline=("west", True), metrics="recall")
    usual = pe.group_metrics(LOG.filter(region="west", young=True))["recall"].item()
    assert len(result) == 5
    assert set(result.select("baseline", "baseline_estimate").rows()) == {("west, True", usual)}


def test_null_and_tiny_groups_stay_and_the_undefined_is_null():
    log = pl.DataFrame(
        {
            "group": ["a"] * 4 + ["b", None, None],
            "y_true": [1, 1, 0, 0, 0, 1, None],
            "y_pred": [1, 0, 0, 0, 1, 1, 1],
        }
    )
    result = pe.gaps(log, across="group", metrics=["selection_rate", "recall", "fpr"])
    assert result.select("group", "n", "diff", "ratio").rows() == [
        ("b", 1, 0.75, 4),
        ("b", 1, None, None),
        ("b", 1, 1, None),
        (None, 2, 0.75, 4),  # a row without a truth is selected all the same
        (None, 1, 0.5, 2),
        (None, 1, None, None),
    ]
    assert result["ratio_lower"].is_null().equals(result["ratio"].is_null())
    assert set(pe.gaps(log, across="group", baseline=(None,))["baseline"]) == {"(null)"}


def test_a_group_without_hits_has_a_ratio_from_zero():
    result = pe.gaps(flagged(a=(50, 100), b=(0, 20)), across="group", metrics="selection_rate")
    assert result.select("ratio", "ratio_lower").row(0) == (0, 0)
    upper = result["ratio_upper"].item()
    test = proportion.score_test_proportions_2indep(0, 20, 50, 100, value=upper, compare="ratio")
    assert test.pvalue == pytest.approx(0.05, rel=0.05)


def test_a_value_that_may_be_negative_has_no_ratio():
    result = pe.gaps(LOG, "other", "y_score", across="young", metrics=["mean_error", "mae"])
    assert result["ratio"].is_null().to_list() == [True, False]
    assert result["lower"].count() == 2


def test_several_classes_are_averaged_or_listed():
    log = LOG.with_columns(y_true=pl.col("user") % 3, y_pred=(pl.col("other") * 3).cast(int))
    averaged = pe.gaps(log.drop("y_score"), across="young")
    assert averaged["metric"].to_list() == ["recall", "fpr", "precision"]
    each = pe.gaps(log.drop("y_score"), across="young", average="none")
    one = pe.gaps(log, pl.col("y_true") == 2, pl.col("y_pred") == 2, across="young")
    assert_frame_equal(each.filter(label=2).drop("label", "average"), one.drop("average"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"baseline": "North"}, "'North' is not a group of 'region'. Choose from 'east', 'north'"),
        ({"across": ["region", "young"], "baseline": "east"}, "one value for each column"),
        ({"across": ["region", "young"], "baseline": ("east", 3)}, r"from \('east', False\)"),
        ({"across": []}, "across= is empty"),
        ({"across": "regio"}, "no column 'regio' for across=. Did you mean 'region'"),
        ({"by": "region"}, "named twice"),
        ({"across": pl.col("region").alias("method")}, "Rename it: across="),
        ({"level": 95}, "between 0 and 1"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.gaps(LOG, **{"across": "region"} | arguments)


def test_the_chart_names_the_baseline_and_both_values():
    log = flagged(base=(500, 1000), lower=(100, 400), same=(101, 200), **{MARKUP: (60, 100)})
    result = pe.gaps(log, across="group", metrics="selection_rate")
    drawing = drawn(result)
    assert drawing.titles == ["Gaps to the baseline group: base"]
    assert drawing.texts() == ["0.600 vs 0.500", "0.250 vs 0.500", "0.505 vs 0.500"]
    assert MARKUP in drawing.labels
    dots = drawing.places("symbol")
    assert len(dots) == 3 + 2  # the two that chance explains have a hole
    assert in_proportion(dots[:3, 0], result["diff"])
    assert "Group ÷ baseline" in drawn(result, show="ratio").texts("axis-title")


def test_the_chart_has_a_row_per_combination_and_a_colour_per_model():
    result = pe.gaps(LOG, score=["y_score", "other"], across=["region", "young"], metrics="fpr")
    drawing = drawn(result)
    assert drawing.legend == ["y_score", "other"]
    assert {"east · False", "west · True"} <= set(drawing.labels)
    assert "True" in drawn(pe.gaps(LOG, across="young")).labels
