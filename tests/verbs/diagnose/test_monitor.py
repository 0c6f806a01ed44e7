from datetime import date, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from sklearn.isotonic import IsotonicRegression

import polars_eval as pe
from polars_eval._metrics.metric import BUILT_IN
from tests.benchmarks.diagnosis import MONDAY, false_alerts, power
from tests.charts.drawing import drawn
from tests.reference import dataset_in_more, expected_in_more

WEEK = pl.col("week")
DAY = (pl.lit(MONDAY) + pl.duration(weeks="week")).alias("day")
monitor = partial(pe.monitor, time="day", every="1w", reference=WEEK < 10)


def weeks(count=14, rows=500, seed=0):
    rng, week = np.random.default_rng(seed), np.repeat(np.arange(count), rows)
    score = rng.beta(0.5, 0.7, len(week))
    return pl.DataFrame(
        {
            "week": week,
            "y_true": rng.random(len(week)) < score**1.5,
            "y_score": score,
            "other": (score + rng.random(len(week))) / 2,
            "w": rng.exponential(size=len(week)),
            "user": np.arange(len(week)) // 5,
        }
    ).with_columns(DAY)


LOG = weeks()


def in_week(week, log=LOG, **changes):
    return log.with_columns(
        pl.when(week == WEEK).then(value).otherwise(name).alias(name)
        for name, value in changes.items()
    )


@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": "user"}])
def test_the_estimates_are_those_of_intervals(design):
    metrics = ["recall", "selection_rate", "brier"]
    result = monitor(LOG, metrics=metrics, n_resamples=99, **design)
    shared = ["metric", "n", "n_missing", "estimate", "lower", "upper"]
    found = pe.intervals(LOG, by="week", metrics=metrics, n_resamples=99, **design)
    assert_frame_equal(result[shared], found[shared])
    usual = pe.group_metrics(LOG.filter(WEEK < 10), metrics=metrics, weight=design.get("weight"))
    assert result["reference_estimate"][-3:].to_list() == pytest.approx(usual[metrics].row(0))
    assert result["alert"].to_list() == [False] * 42


def test_the_columns_and_the_default_metrics():
    result = monitor(LOG)
    assert " ".join(result.columns) == (
        "average start end metric n n_missing estimate lower upper expected reference_estimate "
        "limit_lower limit_upper alert reason"
    )
    assert result["metric"][:5].to_list() == "accuracy precision recall roc_auc accuracy".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def car_loans():
    is_later = pl.col("period") == "analysis"
    log = dataset_in_more("car_loans").with_columns(week=pl.col("chunk") + 10 * is_later)
    log = log.with_columns(DAY, pl.when(~is_later).then("y_true"))
    return monitor(log, metrics=["roc_auc", "f1", "recall", "accuracy"])


@pytest.mark.parametrize("entry", expected_in_more("car_loans"))
def test_expected_values_equal_nannymls(car_loans, entry):
    found = car_loans.filter(metric=entry["quantity"].removeprefix("expected_"))["expected"]
    assert found[10 + entry["args"]["chunk"]] == pytest.approx(entry["value"], abs=1e-8)


def test_expected_values_are_soft_labels_for_each_model():
    names = ["precision", "roc_auc", "log_loss"]
    result = monitor(LOG, score=["y_score", "other"], metrics=names, weight="w", n_resamples=99)
    known, last = LOG.filter(WEEK < 10), LOG.filter(week=13)
    for model in ("y_score", "other"):
        fit = IsotonicRegression(out_of_bounds="clip").fit(
            known[model], known["y_true"], known["w"]
        )
        chance, score = fit.predict(last[model]), np.tile(last[model], 2)
        truth, weight = (
            np.repeat([1, 0], len(last)),
            np.r_[chance, 1 - chance] * np.tile(last["w"], 2),
        )
        expected = [
            sk.precision_score(truth, score >= 0.5, sample_weight=weight),
            sk.roc_auc_score(truth, score, sample_weight=weight),
            sk.log_loss(truth, score, sample_weight=weight),
        ]
        assert result.filter(model=model)["expected"][-3:].to_list() == pytest.approx(expected)


def test_expected_values_of_several_classes():
    rng = np.random.default_rng(0)
    scores = rng.dirichlet([0.5] * 3, len(LOG))
    truth = (scores.cumsum(axis=1) < rng.random((len(LOG), 1))).sum(axis=1)
    log = LOG.with_columns(y_true=truth, y_score=scores)
    result = monitor(log, metrics=["accuracy", "log_loss"], n_resamples=99)
    fits = (IsotonicRegression(out_of_bounds="clip") for _ in range(3))
    chances = np.column_stack(
        [
            f.fit(scores[:5000, k], truth[:5000] == k).predict(scores[-500:, k])
            for k, f in enumerate(fits)
        ]
    )
    right = chances[np.arange(500), scores[-500:].argmax(axis=1)] / chances.sum(axis=1)
    assert result["expected"][-2:].to_list() == [pytest.approx(right.mean()), None]


def test_labels_that_have_arrived_are_never_blended_in():
    late = in_week(13, y_true=pl.when("y_true").then(True))  # the positives come first
    [row] = monitor(late, metrics="precision")[-1].rows(named=True)
    assert (row["estimate"], row["lower"], row["alert"]) == (None, None, False)
    assert row["n"] + row["n_missing"] == 500
    assert row["expected"] == pytest.approx(monitor(LOG, metrics="precision")["expected"][-1])
    assert monitor(late, metrics="precision", min_labelled=0)["estimate"][-1] == 1


def test_no_expected_value_reads_its_own_windows_labels():
    def reads_one_score(metric):
        needs = metric.needs(["auto"])
        return metric.needs_truth and not (needs.numbers or needs.matrix or needs.label_sets)

    costs = [pe.cost({(True, False): 2}), pe.total_cost({(True, False): "w"})]
    metrics, log = [*filter(reads_one_score, BUILT_IN.values()), *costs], weeks(11, 150)
    known, late = (
        monitor(rows, metrics=metrics, n_resamples=39).tail(len(metrics))
        for rows in (log, in_week(10, log, y_true=None))
    )
    assert_frame_equal(known["metric", "expected"], late["metric", "expected"])
    assert late.filter(pl.col("expected").is_null())["metric"].to_list() == ["total_cost"]


def test_an_expected_value_sees_harder_cases_but_no_change_of_meaning():
    harder = in_week(13, y_score=0.35 + 0.3 * pl.col("y_score"), y_true=None)
    assert monitor(harder, metrics="accuracy")["alert"].arg_true().to_list() == [13]
    flipped = in_week(13, y_true=~pl.col("y_true"))
    [row] = monitor(flipped, metrics="accuracy")[-1].rows(named=True)
    assert row["estimate"] < row["limit_lower"] < row["expected"]
    assert row["alert"]


def test_limits_lie_on_the_worse_side_and_outside_the_reference():
    result = monitor(LOG, metrics=["recall", "fpr", "selection_rate"])
    sides = result.select(pl.col("limit_lower", "limit_upper").is_not_null())
    assert sides.rows() == [(False, False)] * 30 + [(True, False), (False, True), (True, True)] * 4
    perfect = in_week(13, y_true=pl.col("y_score") >= 0.5)
    assert not monitor(perfect, metrics="accuracy")["alert"].any()


def test_where_sampling_is_negligible_the_limit_is_students():
    values = np.random.default_rng(0).normal(size=11)
    log = pl.DataFrame({"week": np.repeat(np.arange(11), 10), "x": np.repeat(values, 10)})
    log = log.with_columns(DAY, pl.col("x") + pl.int_range(110) % 10 * 1e-9)
    result = monitor(log, metrics=pe.mean("x", higher_is_better=False), horizon=20, level=0.9)
    reach = stats.t.isf(0.1 / 20 / 2, 9) * values[:10].std(ddof=1) * 1.1**0.5
    assert result["limit_upper"][-1] == pytest.approx(values[:10].mean() + reach)


def test_a_small_window_has_a_wider_limit_and_a_tiny_one_none():
    kept = WEEK.replace_strict({11: 50, 12: 3}, default=500)
    result = monitor(LOG.filter(pl.int_range(pl.len()).over(WEEK) < kept), metrics="accuracy")
    usual, small, tiny, _ = (result["reference_estimate"] - result["limit_lower"])[10:]
    assert small > 2 * usual
    assert (tiny, result["alert"][12]) == (None, None)


@pytest.mark.parametrize(
    "world", ["weeks vary, unequal windows", "weeks vary widely", "100 rows a window, 99% right"]
)
def test_false_alerts_are_rare(world):
    assert max(false_alerts(world, 500).values()) <= 0.07


def test_false_alerts_of_the_scores_are_rare():
    assert max(false_alerts("scores", 100).values()) <= 0.07


def test_one_wild_row_cannot_hide_behind_its_own_interval():
    wild = in_week(13, other=pl.when(pl.int_range(pl.len()) == 6600).then(1e6).otherwise("other"))
    result = monitor(wild, "other", "y_score", metrics=["mae", "max_error"], n_resamples=99)
    assert result["alert"].arg_true().to_list() == [26, 27]


def test_a_drop_of_three_points_is_found():
    assert power(0.87, 500) >= 0.9


def test_a_lasting_drop_of_one_point_is_found_within_eight_weeks():
    assert power(0.89, 300, judged=8) >= 0.7


def reasons(result):
    assert result["alert"].fill_null(False).equals(result["reason"].is_not_null())
    return {place: reason for place, reason in enumerate(result["reason"]) if reason}


def counted(errors, rows=5000):
    """A compact log with so many errors in each week."""
    week, errors = np.arange(len(errors)), np.array(errors)
    table = {"week": np.tile(week, 2), "y_pred": np.repeat([True, False], len(week))}
    return pl.DataFrame(table).with_columns(DAY, y_true=False, y_count=np.r_[errors, rows - errors])


STEADY = [500, 520, 480, 490, 525, 470, 505, 510, 485, 515]


def test_a_small_drop_alerts_once_it_has_lasted_and_one_bad_window_only_once():
    lasting = monitor(counted([*STEADY, 570, 570, 570, 570, 490]), metrics="accuracy")
    assert reasons(lasting) == {11: "lasting", 12: "lasting", 13: "lasting"}
    assert reasons(monitor(counted([*STEADY, 2000, 510, 510]), metrics="accuracy")) == {
        10: "window"
    }


def test_after_a_perfect_reference_one_error_is_no_alert_and_many_are():
    found = monitor(counted([0] * 10 + [1, 0, 0, 0, 20], rows=200), metrics="accuracy")
    assert reasons(found) == {14: "window"}
    small = pl.concat([counted([5] * 11).filter(WEEK < 10), counted([9] * 11, 30).filter(week=10)])
    assert reasons(monitor(small, metrics="accuracy")) == {10: "window"}


@pytest.mark.parametrize("labelled", [True, False])
def test_the_decay_of_the_car_loans_is_found_with_labels_and_without(labelled):
    log = dataset_in_more("car_loans_features").with_columns(week="chunk")
    log = log.with_columns(DAY, pl.when((WEEK < 10) | labelled).then("y_true"))
    found = reasons(monitor(log, metrics="roc_auc"))
    assert list(found) == [15, 16, 17, 18, 19]
    assert labelled or set(found.values()) == {"expected"}


def test_five_wild_rows_of_a_hundred_alert():
    rng, (trial, week, row) = np.random.default_rng(0), np.indices((40, 11, 100)).reshape(3, -1)
    error = rng.exponential(45, len(row)) + 7200 * ((week == 10) & (row < 5))
    log = pl.DataFrame({"trial": trial, "week": week, "y_true": 0.0, "y_pred": error})
    last = monitor(log.with_columns(DAY), by="trial", metrics="mae")[10::11]
    assert last["estimate"].mean() == pytest.approx(405, abs=5)
    assert last["alert"].all()


SHARE_OF_WEEK = pl.int_range(pl.len()).over(WEEK) / 1000


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (pl.when(SHARE_OF_WEEK < 0.001).then(0.1), pl.when(SHARE_OF_WEEK < 0.4).then(0.1)),
        (pl.when(SHARE_OF_WEEK < 0.98).then(0.9), pl.when(SHARE_OF_WEEK < 0.98).then(0.5)),
        (pl.lit(0.3), pl.lit(0.2)),
        (pl.lit(0.3), pl.lit(0.4)),
    ],
)
@pytest.mark.parametrize("others", [pl.lit(0.7), pl.col("y_score")])
def test_psi_sees_a_score_that_moves_between_tied_values(before, after, others):
    score = pl.when(WEEK < 13).then(before).otherwise(after).fill_null(others)
    log = weeks(rows=1000).with_columns(y_score=score)
    assert reasons(monitor(log, metrics="psi")) == {13: "window"}


@pytest.mark.parametrize("kept", [0.1, 0])
@pytest.mark.parametrize(
    ("column", "metrics"),
    [("y_score", ["recall", "roc_auc", "psi"]), ("y_pred", ["recall"]), ("other", ["mae"])],
)
def test_answers_that_turn_null_alert(column, metrics, kept):
    log = LOG.with_columns(y_pred=pl.col("y_score") > 0.5) if column == "y_pred" else LOG
    log = in_week(13, log, **{column: pl.when(kept > SHARE_OF_WEEK).then(column)})
    found = monitor(log, *["w", "other"] * (column == "other"), metrics=metrics)
    assert reasons(found) == {13 * len(metrics) + i: "missing" for i in range(len(metrics))}


def test_a_metric_misses_only_the_answers_that_it_reads():
    log = in_week(13, LOG.with_columns(y_pred=pl.col("y_score") > 0.5), y_score=None)
    assert reasons(monitor(log, metrics=["accuracy", "roc_auc"])) == {27: "missing"}


@pytest.mark.parametrize("metric", ["accuracy", "precision", "f1", "brier"])
def test_the_labels_so_far_alert_only_if_the_rest_cannot_make_up_for_them(metric):
    wrong = pl.col("y_score") < 0.5
    most, few = (in_week(13, y_true=pl.when(n > SHARE_OF_WEEK).then(wrong)) for n in (0.425, 0.02))
    assert reasons(monitor(most, metrics=metric)) == {13: "labels so far"}
    assert reasons(monitor(few, metrics=metric)) == {}


@pytest.mark.parametrize("unanswered", [None, "wrong"])
def test_the_labels_so_far_of_several_classes_with_unanswered_rows(unanswered):
    truth = pl.col("user") % 3
    log = LOG.with_columns(
        y_true=truth, y_pred=pl.when(pl.col("w") < 3).then((truth + (pl.col("w") < 0.1)) % 3)
    )
    log = log.drop("y_score")
    log = in_week(13, log, y_true=pl.when(SHARE_OF_WEEK < 0.425).then((truth + 2) % 3))
    found = monitor(log, metrics=["accuracy", "recall"], unanswered=unanswered, n_resamples=99)
    assert reasons(found) == {26: "labels so far", 27: "labels so far"}


def test_a_model_without_reference_rows_raises():
    log = LOG.with_columns(model=pl.when(WEEK < 10).then(pl.lit("v1")).otherwise(pl.lit("v2")))
    with pytest.raises(pe.EvalError, match=r"'v2' has no reference rows.*predecessor, drop"):
        monitor(log)
    assert_frame_equal(monitor(log, reference=pl.col("model") == "v1"), monitor(LOG))
    with pytest.raises(pe.EvalError, match=r"'other' has no reference rows.*coalesce"):
        monitor(LOG.with_columns(pl.when(WEEK >= 10).then("other")), score=["y_score", "other"])


def test_a_stray_time_is_named():
    day = pl.when(pl.int_range(pl.len()) > 0).then("day").otherwise(date(1970, 1, 1))
    with pytest.raises(pe.EvalError, match="between the windows of 1970-01-01 and 2024-01-01"):
        monitor(LOG.with_columns(day), every="1d", by=pl.col("user") % 80)


def test_a_window_that_the_reference_cuts_is_judged_and_does_not_move_the_limits():
    log = LOG.with_row_index()
    broken = log.with_columns(y_true=pl.col("y_true") ^ pl.col("index").is_between(4750, 4999))
    sound, found = (
        monitor(rows, metrics="accuracy", reference=pl.col("index") < 4750)
        for rows in (log, broken)
    )
    assert found["alert"].arg_true().to_list() == [9]
    assert_frame_equal(found[10:], sound[10:])


@pytest.mark.parametrize("weight", [None, "w"])
def test_psi_is_on_the_deciles_of_the_reference(weight):
    log = in_week(13, y_score=pl.col("y_score") ** 0.5)
    result = monitor(log.drop("y_true"), metrics="psi", weight=weight)
    known, last = log.filter(WEEK < 10), log.filter(week=13)
    weights = [np.ones(len(p)) if weight is None else p[weight].to_numpy() for p in (known, last)]
    edges = np.quantile(
        known["y_score"].to_numpy(),
        np.arange(1, 10) / 10,
        weights=weights[0],
        method="inverted_cdf",
    )
    usual, own = (
        np.histogram(part["y_score"], [-1, *np.nextafter(edges, 2), 2], weights=w)[0] / w.sum()
        for part, w in zip((known, last), weights, strict=True)
    )
    assert result["estimate"][-1] == pytest.approx(((own - usual) * np.log(own / usual)).sum())
    assert result["alert"].arg_true().to_list() == [13]


def test_psi_with_ties_empty_bins_clusters_and_numbers():
    two = LOG.with_columns(y_score=(pl.col("other") > 0.05).cast(float))
    found = monitor(in_week(13, two, y_score=0.0), metrics="psi")
    assert found["estimate"].is_finite().all()
    assert found["alert"].arg_true().to_list() == [13]
    assert monitor(LOG.with_columns(y_score=0.3), metrics="psi")["estimate"].max() == 0
    copies = LOG.with_columns(pl.col("y_score").first().over("user"))
    limits = [
        monitor(log, metrics="psi", cluster="user")["limit_upper"][-1] for log in (LOG, copies)
    ]
    assert limits[1] > 3 * limits[0]
    numbers = monitor(LOG, "other", "y_score", metrics=["mae", "psi"], n_resamples=99)
    assert_frame_equal(
        numbers.filter(metric="psi").drop("average"), monitor(LOG, metrics="psi").drop("average")
    )
    assert numbers["expected"].count() == 0


@pytest.mark.parametrize(
    "arguments", [{"metrics": {"psi"}}, {"metrics": "psi", "average": "macro"}]
)
def test_psi_is_found_in_any_collection_and_under_any_average(arguments):
    assert_frame_equal(
        monitor(LOG, **arguments).drop("average"), monitor(LOG, metrics=["psi"]).drop("average")
    )


def test_a_compact_log_gives_the_same_result():
    log = in_week(13, y_true=None).with_columns(pl.col("y_score").round(2))
    metrics = ["accuracy", "roc_auc", "psi", "selection_rate"]
    small = pe.compact(log, by=["week", "day"], bits=None)
    assert len(small) < len(log) / 2
    assert_frame_equal(monitor(small, metrics=metrics), monitor(log, metrics=metrics))


def test_a_group_equals_the_filtered_log_in_any_order():
    log = LOG.with_columns(site=pl.when(pl.col("other") > 0.4).then(pl.lit("a")))
    result = monitor(log.reverse(), by="site", metrics=["recall", "psi"])
    own = monitor(log.filter(pl.col("site").is_null()), metrics=["recall", "psi"])
    assert_frame_equal(result.filter(pl.col("site").is_null()).drop("site"), own)


def test_empty_windows_and_rows_without_a_time_are_shown_and_not_judged():
    result = monitor(in_week(11, day=None), metrics=["accuracy", "psi"])
    unjudged = result.filter(pl.col("alert").is_null())
    assert unjudged.select("start", "n", "n_missing").rows() == [
        *[(MONDAY + timedelta(weeks=11), 0, 0)] * 2,
        *[(None, 0, 500)] * 2,
    ]
    assert "Lacking a value or a limit to judge by: 1." in drawn(result).subtitle
    assert monitor(LOG.with_columns(y_score=None), metrics="psi")["estimate"].count() == 0


def test_the_split_that_marks_the_reference_is_no_key():
    log = LOG.with_columns(split=pl.when(WEEK < 10).then(pl.lit("test")))
    assert_frame_equal(monitor(log, reference=pl.col("split") == "test"), monitor(LOG))


def test_a_short_or_lacking_reference_warns():
    with pytest.warns(pe.EvalWarning, match="only 1 of the reference's windows"):
        result = monitor(LOG, reference=WEEK < 1, metrics=["recall", "psi"])
    assert result["alert"].to_list() == [False] * 2 + [None] * 26
    with pytest.warns(pe.EvalWarning, match="only 0 of the reference's windows"):
        result = monitor(LOG, by=(WEEK == 13).alias("new"), metrics=["recall", "psi"])
    assert result.filter("new").select(pl.col("alert", "expected").count()).row(0) == (0, 0)


def test_a_reference_with_late_labels_warns():
    with pytest.warns(pe.EvalWarning, match="Only 4,000 of the 5,000 reference rows"):
        monitor(in_week(8, in_week(9, y_true=None), y_true=None))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": WEEK < 0}, "selects no row.*2024-01-01 to 2024-04-01"),
        ({"reference": WEEK == 13}, "no row that has both a truth.*earlier period"),
        ({"reference": "week"}, "must be Boolean, but is Int64"),
        ({"reference": LOG}, "Boolean expression, not DataFrame"),
        ({"reference": date(2024, 3, 1)}, r"pl.col\('day'\) < date"),
        ({"min_labelled": 90}, "share from 0 to 1"),
        ({"horizon": 0}, "whole number"),
        ({"metrics": "psi", "score": None, "pred": "y_true"}, "psi needs a score"),
        ({"metrics": "psi", "score": {False: "other", True: "y_score"}}, "one score for each row"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        monitor(in_week(13, y_true=None), **arguments)


def test_the_chart_tells_the_verdict_and_the_blind_spot():
    log = in_week(12, in_week(13, y_true=None), y_true=~pl.col("y_true"))
    drawing = drawn(monitor(log, metrics="accuracy"))
    assert "Alerts in 1 of 4 windows judged. The first: 2024-03-25." in drawing.subtitle
    assert "Judged on expected values, for want of labels: 1." in drawing.subtitle
    assert "cannot see" in drawing.subtitle
    assert {"Reference period", "Expected from the scores", "Limit", "Alert"} < set(drawing.legend)
    *measured, expected, alert = drawing.places("symbol")
    assert len(measured) == 13
    assert alert.tolist() == measured[12].tolist()
    assert expected[0] > alert[0]
    assert len(drawing.marks("rect")) == 1


def test_the_chart_shows_each_reason_even_without_a_value():
    log = counted([*STEADY, 570, 570, 2000, 500]).with_columns(pl.when(WEEK < 13).then("y_pred"))
    result = monitor(log, metrics="accuracy")
    drawing = drawn(result)
    assert {"Alert", "Alert: lasting", "Alert: answers missing"} < set(drawing.legend)
    assert len({ring.get("d") for ring in drawing.marks("symbol")[-3:]}) == 3
    assert "Alerts in 3 of 4 windows judged." in drawing.subtitle
    assert "Alert: lasting" not in drawn(result.drop("reason")).legend


def test_the_chart_of_labels_alone_and_of_several_models():
    drawing = drawn(monitor(LOG, pred=pl.col("y_score") > 0.5, metrics="recall"))
    assert "No alert in any of 4 windows judged." in drawing.subtitle
    assert "Expected" not in drawing.subtitle + "".join(drawing.legend)
    models = monitor(LOG, score=["y_score", "other"], metrics="recall")
    assert drawn(models).titles == ["y_score", "other", "Monitoring"]
    assert {"y_score", "other"} < set(drawn(models, color="model").legend)


def test_a_thinned_chart_keeps_its_alerts():
    log = in_week(250, weeks(300, 60), y_true=pl.col("y_score") < 0.5)
    result = monitor(log, reference=WEEK < 100, metrics="accuracy", horizon=1000)
    [rows] = result.eval.plot(max_points=20).to_dict()["datasets"].values()
    assert len(rows) <= 20
    assert sum(row["alert"] for row in rows) == result["alert"].sum() > 0


def test_the_chart_of_over_time_marks_a_window_whose_labels_are_late():
    late = in_week(13, y_true=pl.when(pl.col("y_score") > 0.95, "y_true").then(True))
    result = pe.over_time(late, time="day", every="1w", metrics="precision")
    assert result["precision"][-1] == 1
    drawing = drawn(result)
    *points, ring = drawing.places("symbol")
    assert ring.tolist() == points[13].tolist()
    assert "Hollow: over 10% of the rows are left out" in drawing.subtitle
    assert "Hollow" not in drawn(result[:13]).subtitle + drawn(result, min_labelled=0).subtitle
    unlabelled = pe.over_time(late, time="day", every="1w", metrics=["recall", "selection_rate"])
    assert "Hollow" not in drawn(unlabelled, metrics="selection_rate").subtitle


def test_a_metric_s_own_columns_are_answers_and_not_labels():
    rng, day = np.random.default_rng(0), np.arange(3000) // 200
    log = pl.DataFrame({"day": pl.Series(day).cast(pl.Date), "y_true": rng.normal(size=3000)})
    is_last, is_fifth = pl.lit(day == 14), pl.int_range(3000) % 5 == 0
    log = log.with_columns(
        y_pred=50.0 * is_last, scale=1 - is_fifth, lo=pl.when(~is_last | is_fifth).then(-1), hi=1
    )
    asked = {"time": "day", "every": "1d", "reference": pl.col("day").cast(int) < 12}
    for metric, reason in ((pe.mase("scale"), "window"), (pe.coverage("lo", "hi"), "missing")):
        assert pe.monitor(log, metrics=metric, **asked)["reason"][-1] == reason
