"""Each kind of chart draws what its result holds."""

from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from sklearn import metrics

import polars_eval as pe
from tests.charts.drawing import (
    LOG,
    ONE_MODEL,
    WINE,
    WINE_SCORES,
    Drawing,
    drawn,
    in_proportion,
    in_units,
    scored,
)

MODELS = ["logistic", "naive_bayes"]
FOUR = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_score": [0.9, 0.7, 0.4, 0.2]})


FLIPPED = FOUR.with_columns(y_true=1 - pl.col("y_true"))


def arrays(model):
    rows = LOG.filter(model=model)
    return rows["y_true"].to_numpy(), rows["y_score"].to_numpy()


def test_roc_has_a_line_per_model_its_area_and_the_diagonal():
    chart = drawn(LOG.eval.roc())
    areas = [metrics.roc_auc_score(*arrays(model)) for model in MODELS]
    assert chart.legend == [f"{m} (AUC {area:.3f})" for m, area in zip(MODELS, areas, strict=True)]
    points = [in_units(line) for line in chart.lines]
    assert [np.trapezoid(p[:, 1], p[:, 0]) for p in points] == pytest.approx(areas, abs=5e-4)
    assert len({line.get("stroke") for line in chart.marks("line")}) == 2
    assert in_units(chart.rules()) == pytest.approx(np.array([[0, 0], [1, 1]]))
    assert chart.texts("axis-title") == ["False positive rate", "True positive rate"]


def test_the_area_under_the_steps_of_pr_is_the_average_precision():
    # naive_bayes has many ties at its top score, so its first step is long.
    chart = drawn(LOG.filter(model="naive_bayes").eval.pr())
    truth, score = arrays("naive_bayes")
    x, y = in_units(chart.lines[0]).T
    assert np.all((np.diff(x) == 0) | (np.diff(y) == 0))
    assert np.trapezoid(y, x) == pytest.approx(
        metrics.average_precision_score(truth, score), abs=1e-3
    )
    assert in_units(chart.rules())[:, 1] == pytest.approx(truth.mean(), abs=1e-4)


def test_a_filtered_pr_curve_is_not_extended():
    chart = drawn(LOG.eval.pr().filter(pl.col("recall") > 0.9))
    assert min(in_units(line)[:, 0].min() for line in chart.lines) > 0.9


@pytest.mark.parametrize("verb", [pe.roc, pe.pr])
def test_a_mean_curve_has_a_band(verb):
    chart = drawn(verb(LOG, across="fold"))
    assert len(chart.lines) == len(chart.marks("area")) == 2
    assert "Mean of 5 curves" in chart.subtitle


def test_det_is_on_normal_deviate_axes():
    fpr, fnr, _ = metrics.det_curve(*arrays("logistic"))
    finite = (fpr > 0) & (fpr < 1) & (fnr > 0) & (fnr < 1)
    result = pl.DataFrame({"threshold": np.arange(len(fpr)) * 1.0, "fpr": fpr, "fnr": fnr})
    chart = drawn(result)
    [line] = chart.lines
    assert in_proportion(line[::-1, 0], norm.ppf(fpr[finite]))
    assert in_proportion(line[::-1, 1], norm.ppf(fnr[finite]))
    assert {"1%", "5%", "20%"} <= set(chart.labels)


def test_gain_starts_at_the_origin_and_both_have_their_baseline():
    chart = drawn(FOUR.eval.lift())
    gain, lift = chart.lines
    assert in_proportion(gain[:, 1], [0, 0.5, 0.5, 1, 1])
    assert in_proportion(lift[:, 1], [2, 1, 4 / 3, 1])
    diagonal, level = chart.rules()
    assert diagonal == pytest.approx([*gain[0], *gain[-1]], abs=0.01)
    assert level[[1, 3]] == pytest.approx(lift[-1, 1], abs=0.01)
    assert len(drawn(FOUR.eval.lift(), show="gain").lines) == 1


def test_confusion_has_an_annotated_cell_per_pair_of_classes():
    chart = drawn(WINE.eval.confusion(score=WINE_SCORES, normalize="pred"))
    pred = np.array(list("ABC"))[WINE.select(WINE_SCORES.values()).to_numpy().argmax(axis=1)]
    counts = metrics.confusion_matrix(WINE["y_true"], pred)
    assert len(chart.marks("rect")) == 9
    x, y = chart.places("text")[:9].T
    assert [chart.texts()[i] for i in np.lexsort((x, y))] == [str(n) for n in counts.flat]
    assert chart.texts()[9:] == [f"{rate:.1%}" for rate in (counts / counts.sum(axis=0)).flat]
    assert chart.texts("axis-title") == ["Predicted", "Actual"]
    assert chart.texts("legend-title") == ["Share of predicted"]


def test_confusion_shows_weights_and_greys_out_undefined_rates():
    log = pl.DataFrame({"y_true": [1, 1], "y_pred": [1, 0], "y_weight": [2.5, 1200.0]})
    chart = drawn(log.eval.confusion())
    assert chart.texts()[:4] == ["0", "0", "1,200", "2.5"]
    assert [cell.get("fill") == "#e4e4e4" for cell in chart.marks("rect")] == [1, 1, 0, 0]


def test_confusion_does_not_round_rare_errors_away():
    log = pl.DataFrame({"y_true": [0, 0, 1], "y_pred": [0, 1, 1], "y_count": [50_000, 4, 9]})
    assert drawn(log.eval.confusion()).texts()[4:8] == [">99.9%", "<0.1%", "0.0%", "100.0%"]


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ((0.99962, None, None), "0.9996"),
        ((1.0, None, None), "1.000"),
        ((0.99901, 0.99892, 0.99909), "0.9990 [0.9989, 0.9991]"),
        ((0.99, 0.9, 0.9999), "0.990 [0.900, 1.000]"),
        ((52_000.3, 52_000.1, 52_000.4), "52,000.3 [52,000.1, 52,000.4]"),
        ((float("inf"), 12.5, float("inf")), "∞ [12.50, ∞]"),
    ],
)
def test_a_figure_is_not_rounded_to_perfect_nor_an_interval_to_a_point(values, text):
    schema = dict.fromkeys(("estimate", "lower", "upper"), pl.Float64)
    result = pl.DataFrame([values], schema, orient="row").with_columns(metric=pl.lit("f1"))
    assert drawn(result).texts() == [text]


def test_accuracy_is_not_called_an_average():
    result = WINE.eval.group_metrics(score=WINE_SCORES)
    assert drawn(result, metrics="accuracy").subtitle == ""
    assert drawn(result, metrics=["accuracy", "f1"]).subtitle == "Macro average"
    classes = WINE.eval.group_metrics(score=WINE_SCORES, average=["none", "macro"])
    assert drawn(classes).subtitle.startswith("Accuracy, MCC: with one class a row, each average")


def test_group_metrics_has_a_dot_per_model_and_fold():
    chart = drawn(LOG.eval.group_metrics(by="fold"), metrics="auc")
    folds = LOG.sort("model", "fold").partition_by("model", "fold")
    areas = [metrics.roc_auc_score(fold["y_true"], fold["y_score"]) for fold in folds]
    assert in_proportion(chart.places("symbol")[:, 0], areas)
    assert chart.texts() == [f"{area:.3f}" for area in areas]
    assert (chart.titles, chart.legend) == (["Metrics by fold"], MODELS)


def test_metrics_in_other_units_get_their_own_panels():
    log = pl.DataFrame({"y_true": [100.0, 300.0, 500.0], "y_pred": [110.0, 280.0, 500.0]})
    chart = drawn(log.eval.group_metrics(metrics=["mae", "r2"]))
    assert set(chart.titles) == {"Metrics", "MAE", "R²"}
    assert chart.texts() == ["10.00", "0.994"]


@pytest.mark.parametrize(("verb", "value"), [(pe.cv_metrics, "mean"), (pe.intervals, "estimate")])
def test_estimates_lie_on_their_error_bars(verb, value):
    result = verb(ONE_MODEL, metrics=["recall", "accuracy"])
    chart = drawn(result)
    bars, dots = chart.rules(), chart.places("symbol")
    pixels = [*bars[:, 0], *bars[:, 2], *dots[:, 0]]
    assert in_proportion(pixels, [*result["lower"], *result["upper"], *result[value]])
    assert bars[:, 1] == pytest.approx(dots[:, 1])
    assert [label for label in chart.labels if label.isalpha()] == ["Recall", "Accuracy"]


def test_differences_stand_against_zero_and_are_hollow_unless_significant():
    offsets = {"a": [0, 0, 0, 0], "b": [0.1, 0.11, 0.09, 0.1], "c": [0.01, 0, 0.02, -0.01]}
    rows = [(m, k, 0.8 + d) for m, ds in offsets.items() for k, d in enumerate(ds)]
    folds = pl.DataFrame(rows, schema=["model", "fold", "f1"], orient="row")
    chart = drawn(folds.eval.compare_folds("f1"))
    assert {"a − b", "a − c", "b − c"} <= set(chart.labels)
    *dots, hole = chart.places("symbol")
    assert in_proportion([chart.rules()[0, 0], *(x for x, _ in dots)], [0, -0.1, -0.005, 0.095])
    assert hole == pytest.approx(dots[1])


def test_bars_join_the_models_within_the_critical_difference():
    result = pl.DataFrame(
        {"model": list("dabc"), "mean_rank": [3.9, 1.2, 2.1, 2.8], "critical_difference": 1.0}
    )
    chart = drawn(result, width=300)
    thick = [rule.get("stroke-width") == "4" for rule in chart.marks("rule")]
    assert 1 + chart.rules()[thick][:, [0, 2]] / 100 == pytest.approx(
        np.array([[1.2, 2.1], [2.1, 2.8]])
    )
    assert chart.texts() == [
        "a (1.20)",
        "b (2.10)",
        "c (2.80)",
        "d (3.90)",
        "Critical difference 1.00",
    ]


def test_thresholds_mark_the_least_cost():
    truth, score = arrays("logistic")
    costs = {
        t: ((score >= t) & (truth == 0)).sum() + 5 * ((score < t) & (truth == 1)).sum()
        for t in score
    }
    best = max(t for t, cost in costs.items() if cost == min(costs.values()))
    result = ONE_MODEL.eval.thresholds(metrics=["precision", "recall"], cost_fp=1, cost_fn=5)
    chart = drawn(result, max_points=20)
    assert (
        chart.subtitle
        == f"The lowest cost is {costs[best] / len(truth):.3f}, at threshold {best:.6g}"
    )
    assert chart.legend == ["Precision", "Recall", "Cost"]
    assert {"Metrics", "Cost"} <= set(chart.titles)
    cost = chart.lines[-1]
    assert chart.places("symbol")[-1] == pytest.approx(cost[cost[:, 1].argmax()], abs=0.01)


def test_thresholds_are_steps_unless_the_user_chose_them():
    [steps] = drawn(FOUR.eval.thresholds(metrics="recall")).lines
    corners = [(0.9, 0.5), (0.7, 0.5), (0.7, 0.5), (0.4, 0.5), (0.4, 1), (0.2, 1), (0.2, 1)]
    assert all(map(in_proportion, steps.T, np.transpose(corners)))
    [chosen] = drawn(FOUR.eval.thresholds(metrics="recall", at=[0.8, 0.5, 0.3])).lines
    assert in_proportion(chosen[:, 1], [0.5, 0.5, 1])


def test_thresholds_say_when_flagging_nothing_is_best():
    result = FLIPPED.eval.thresholds(cost_fp=9, cost_fn=1)
    assert "is 0.500, by flagging nothing" in drawn(result, metrics="cost").subtitle


def test_best_threshold_names_the_groups_without_one():
    log = pl.concat([FOUR.with_columns(shop=0), FLIPPED.with_columns(shop=1)])
    result = log.eval.best_threshold(by="shop", maximize="recall", at_least={"precision": 0.9})
    assert drawn(result, metrics="recall").texts() == [
        "0.900",
        "not feasible",
        "0.500",
        "not feasible",
    ]


def test_calibration_has_intervals_and_a_bar_per_bin():
    truth, score = arrays("logistic")
    bins = np.minimum((score * 5).astype(int), 4)
    sizes = np.bincount(bins)
    chart = drawn(ONE_MODEL.eval.calibration(bins=5))
    [line] = chart.lines
    assert in_proportion(line[:, 0], np.bincount(bins, score) / sizes)
    assert in_proportion(line[:, 1], np.bincount(bins, truth) / sizes)
    _, *intervals = chart.rules()
    assert all(bar[3] < y < bar[1] for bar, y in zip(intervals, line[:, 1], strict=True))
    heights = [float(bar.get("d").split("v")[1].split("h")[0]) for bar in chart.marks("rect")]
    assert in_proportion(heights, sizes)


def test_calibration_of_a_rare_event_fills_its_panel():
    log = scored(20_000, prevalence=0.01).with_columns(pl.col("y_score") / 20)
    chart = drawn(log.eval.calibration(strategy="quantile", bins=5))
    assert max(map(float, chart.labels)) == 0.05
    assert np.ptp(chart.lines[0][:, 0]) > 100


@pytest.mark.parametrize("dropped", [False, True])
def test_over_time_leaves_a_gap(dropped):
    days = [date(2024, 3, day) for day in (1, 2, 3, 4, 5, 7)] + [None]
    log = pl.DataFrame(
        {"day": days, "y_true": [1, 1, 0, 1, 1, 1, 1], "y_pred": [1, 0, 0, 1, 0, 1, 1]}
    )
    result = log.eval.over_time(time="day", every="1d", metrics="recall")
    chart = drawn(result.drop_nulls("recall") if dropped else result)
    assert [len(line) for line in chart.lines] == [2, 2]
    assert in_proportion(chart.places("symbol")[:, 0], [1, 2, 4, 5, 7])


def test_over_time_shows_the_clock_of_the_result_s_zone():
    hours = pl.datetime_range(
        datetime(2024, 3, 1, 8), datetime(2024, 3, 1, 11), "1h", time_zone="Asia/Tokyo", eager=True
    )
    log = FOUR.with_columns(at=hours)
    chart = drawn(log.eval.over_time(time="at", every="1h", metrics="accuracy"))
    assert "09 AM" in chart.labels
    assert "Window start (Asia/Tokyo)" in chart.texts("axis-title")


@pytest.mark.parametrize(
    ("days", "span"), [([0] * 4, "2024-10-01"), ([0, 31, 61, 92], "2024-10-01 to 2025-01-01")]
)
def test_over_time_says_when_it_is(days, span):
    log = FOUR.with_columns(day=pl.date(2024, 10, 1) + pl.duration(days=pl.Series(days)))
    chart = drawn(log.eval.over_time(time="day", every="1mo", metrics="accuracy"))
    assert chart.subtitle == span
    assert any(label.startswith("Oct") for label in chart.labels)


def test_learning_curve_has_a_panel_per_model_and_a_line_per_split():
    result = pl.DataFrame(
        [
            (model, size, split, "accuracy", mean + size / 1000, 0.01)
            for model in ("tree", "linear")
            for size in (10, 20, 80)
            for split, mean in (("train", 0.9), ("validation", 0.7))
        ],
        schema=["model", "n_train", "split", "metric", "mean", "std"],
        orient="row",
    )
    chart = drawn(result)
    assert chart.legend == ["train", "validation"]
    assert chart.titles == ["tree", "linear", "Learning curve"]
    assert len(chart.lines) == len(chart.marks("area")) == 4
    assert in_proportion(np.vstack(chart.lines[:2])[:, 1], [0.91, 0.92, 0.98, 0.71, 0.72, 0.78])


def test_bootstrap_632_puts_the_estimates_on_one_axis():
    samples = pe.bootstrap_samples(ONE_MODEL.select("y_true", "y_score"), 5)
    log = samples.with_columns(
        y_pred=(pl.col("y_score") > pl.when(pl.col("in_bag") > 0).then(0.5).otherwise(0.99)).cast(
            int
        )
    )
    result = log.eval.bootstrap_632()
    names = ["apparent", "error_632", "error_632_plus", "out_of_bag", "no_information"]
    chart = Drawing(pe.charts.bootstrap_632(result))
    assert in_proportion(chart.places("symbol")[:, 0], result.select(names).row(0))
    assert {"Apparent", ".632+ estimate", "Out of bag"} <= set(chart.labels)
