"""thresholds and best_threshold."""

from decimal import Decimal
from math import inf

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.reference import dataset, expected
from tests.routes import close_to
from tests.verbs.curves.brute_force import candidates, exact, floats, groups, logs, outcome

METRICS = ["precision", "recall", "fpr", "f1", "youden_j"]
COUNTS = ["tp", "fp", "fn", "tn"]
COMPARED = ["threshold", *COUNTS, *METRICS, "cost", "total_cost"]
COSTS = st.dictionaries(
    st.sampled_from([f"cost_{cell}" for cell in COUNTS]),
    st.sampled_from(["amount", "amount", 0.1, 0.3, 2, -1]),
    min_size=1,
)
AIMS = [("maximize", m) for m in ("f1", "recall", "youden_j", "precision")] + [
    ("minimize", m) for m in ("cost", "cost", "total_cost", "fpr")
]
LIMITS = st.dictionaries(
    st.sampled_from(["precision", "recall", "fpr", "cost"]),
    st.sampled_from([0.25, 0.5, 0.6]),
    max_size=1,
)


def log_of(truth, scores, dtype=pl.Float64, **others):
    return pl.DataFrame({"y_true": truth, "y_score": pl.Series(scores, dtype=dtype), **others})


@given(logs(), COSTS, st.booleans())
def test_every_threshold_equals_flagging_the_rows(log, costs, low_memory):
    found = pe.thresholds(log, by="g", metrics=METRICS, low_memory=low_memory, **costs)
    assert found.columns == ["g", *COMPARED, "n", "n_missing"]
    assert found.drop("n", "n_missing").to_dicts() == close_to(
        [
            {"g": key} | floats(outcome(rows, threshold, costs), COMPARED)
            for key, rows in groups(log)
            for threshold in candidates(rows)
        ]
    )


@given(logs(), COSTS, st.lists(st.sampled_from([-inf, 0, 0.1, 0.35, 0.7, 0.9, 1, inf]), min_size=1))
def test_given_thresholds_equal_flagging_the_rows(log, costs, at):
    def in_dtype(threshold):
        return pl.Series([threshold], dtype=log["y_score"].dtype).item()

    found = pe.thresholds(log, by="g", metrics=METRICS, at=at, **costs)
    assert found.drop("n", "n_missing").to_dicts() == close_to(
        [
            floats(outcome(rows, in_dtype(t), costs), COMPARED) | {"g": key, "threshold": t}
            for key, rows in groups(log)
            for t in sorted(set(at), reverse=True)
            if candidates(rows)
        ]
    )


@settings(max_examples=120)
@given(logs(), COSTS, st.sampled_from(AIMS), LIMITS, LIMITS, st.booleans())
def test_best_equals_a_brute_force_search(log, costs, aim, at_least, at_most, low_memory):
    direction, name = aim
    pick = max if direction == "maximize" else min
    wanted = []
    for key, rows in groups(log):
        allowed = [
            point
            for point in (outcome(rows, threshold, costs) for threshold in candidates(rows))
            if all(point[metric] is not None for metric in (name, *at_least, *at_most))
            and all(point[metric] >= exact(bound) for metric, bound in at_least.items())
            and all(point[metric] <= exact(bound) for metric, bound in at_most.items())
        ]
        best = pick(allowed, key=lambda point: point[name], default=dict.fromkeys(COMPARED))
        wanted.append({"g": key, **floats(best, COMPARED), "feasible": bool(allowed)})
    found = pe.best_threshold(
        log,
        by="g",
        metrics=METRICS,
        at_least=at_least,
        at_most=at_most,
        low_memory=low_memory,
        **{direction: name},
        **costs,
    )
    assert found.drop("held_out", "n", "n_missing").to_dicts() == close_to(wanted)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64, pl.Int16, pl.UInt64])
def test_applying_the_best_threshold_gives_its_counts(dtype):
    rng = np.random.default_rng(0)
    chance = rng.random(5000)
    scores = pl.Series(chance if dtype.is_float() else chance * 300).cast(dtype)
    log = log_of(rng.random(5000) < chance, scores, dtype)
    best = log.eval.best_threshold(maximize="recall", at_least={"precision": 0.9})
    threshold = best["threshold"].item()
    assert_frame_equal(log.eval.thresholds(at=threshold), best.drop("held_out", "feasible"))
    applied = log.eval.group_metrics(threshold=threshold, metrics=COUNTS)
    assert applied.select(COUNTS).row(0) == best.select(COUNTS).row(0)
    assert len(log.filter(pl.col("y_score") >= threshold)) == (best["tp"] + best["fp"]).item()


def reference_log(entry):
    frame, given = dataset(entry["dataset"]), entry["args"]
    return frame.select(y_true=pl.col(given["truth"]) == given["positive"], y_score=given["score"])


@pytest.mark.parametrize("entry", expected("max_f1", "max_accuracy", "min_cost"))
def test_optimum_matches_rocr(entry):
    log = reference_log(entry)
    name = entry["quantity"].partition("_")[2]
    costs = {key: value for key, value in entry["args"].items() if key.startswith("cost")}
    aim = {"maximize": name} if name == "accuracy" else {}  # the others are the defaults
    assert pe.best_threshold(log, **aim, **costs)[name].item() == close_to(entry["value"])


@pytest.mark.parametrize(
    "entry", expected("youden_sensitivity", "youden_specificity", "youden_threshold_midpoint")
)
def test_youden_matches_proc(entry):
    log = reference_log(entry)
    best = pe.best_threshold(log, maximize="youden_j").row(0, named=True)
    next_score = log.filter(pl.col("y_score") < best["threshold"])["y_score"].max()
    assert {
        "youden_sensitivity": best["recall"],
        "youden_specificity": best["specificity"],
        "youden_threshold_midpoint": (best["threshold"] + next_score) / 2,
    }[entry["quantity"]] == close_to(entry["value"])


@pytest.mark.parametrize("entry", expected("cost_curve"))
def test_least_cost_traces_rocr_s_cost_curve(entry):
    log = reference_log(entry)
    positives, tilt = log["y_true"].sum(), entry["args"]["probability_cost"]
    best = pe.best_threshold(
        log, cost_fn=tilt / positives, cost_fp=(1 - tilt) / (len(log) - positives)
    )
    assert best["total_cost"].item() == close_to(entry["value"])


@pytest.mark.parametrize("entry", expected("tpr_at_threshold", "fpr_at_threshold"))
def test_rates_at_a_threshold_match_rocr(entry):
    log = reference_log(entry)
    found = pe.thresholds(log, at=entry["args"]["threshold"], metrics=entry["quantity"][:3])
    assert found.drop("n", "n_missing").row(0)[-1] == close_to(entry["value"])


@pytest.mark.parametrize(
    ("log", "at", "wanted"),
    [
        (log_of([1, 0, 1, 0], [0.4, 0.1, 0.3, 0.2]), 0.9, {"tp": 0, "fn": 2, "precision": None}),
        (log_of([1, 0, 1, 0], [0.5, 0.5, 0.8, 0.1]), 0.5, {"tp": 2, "fp": 1}),
        (log_of([1, 0], [0.7, 0.1], pl.Float32), 0.7, {"tp": 1}),
        (log_of([1, 0], [0.2, -1.5]), 0, {"f1": 1}),
        (log_of([1, 0], [3, 2], pl.UInt8), 2.5, {"tp": 1, "fp": 0}),
        (log_of([1, 0], [3, 2], pl.UInt8), -inf, {"tp": 1, "fp": 1}),
        (log_of([1, 0], [2**53, 2**53 - 1], pl.Int64), 2**53, {"tp": 1, "fp": 0}),
        (
            log_of([1] * 5, [1] * 5, y_weight=pl.Series([2**24, 1, 1, 1, 1], dtype=pl.Float32)),
            1,
            {"tp": 2**24 + 4},
        ),
        (
            log_of([1, 0, 1, 0], [1, 1, 0, 0], y_count=[45_000, 5_000, 5_000, 45_000]),
            1,
            {"mcc": 0.8},
        ),
    ],
)
def test_small_cases(log, at, wanted):
    assert pe.thresholds(log, at=at).select(list(wanted)).row(0, named=True) == close_to(wanted)


def test_a_limit_that_is_crossed_several_times_takes_the_last_crossing():
    log = log_of([1, 0, 1, 1, 0, 1, 1, 1, 0, 0, 0, 1], range(12, 0, -1))
    best = log.eval.best_threshold(maximize="recall", at_least={"precision": 0.75})
    assert best.select("threshold", "tp", "fp").row(0) == (5, 6, 2)


def test_a_limit_met_exactly_is_met_whatever_the_rounding():
    log = log_of([1] * 9 + [0], [0.5] * 10, y_weight=[0.1] * 10)
    assert log.eval.best_threshold(at_least={"precision": 0.9})["feasible"].item()
    assert not log.eval.best_threshold(at_least={"precision": 0.9 + 1e-9})["feasible"].item()


def test_a_limit_given_as_a_percentage_raises():
    log = log_of([1, 0, 1, 0], [0.9, 0.8, 0.7, 0.1])
    with pytest.raises(pe.EvalError, match=r"at_most= limits fpr to 5, .* write 0\.05"):
        log.eval.best_threshold(at_most={"fpr": 5})
    with pytest.raises(pe.EvalError, match=r"at_least= limits precision to 90, .* write 0\.9"):
        log.eval.best_threshold(at_least={"ppv": 90})
    assert log.eval.best_threshold(at_least={"lr_plus": 2, "tp": 2})["threshold"].item() == 0.7


def test_every_group_has_a_row_and_says_whether_it_is_feasible():
    log = log_of(
        [1, 0, 0, 0, None], [0.2, 0.9, 0.4, 0.3, 0.5], g=["hard"] * 2 + ["none"] * 2 + ["late"]
    )
    best = log.eval.best_threshold(by="g", maximize="recall", at_least={"precision": 0.9})
    assert best.select("g", "threshold", "tp", "feasible", "n", "n_missing").rows() == [
        ("hard", None, None, False, 2, 0),
        ("late", None, None, False, 0, 1),
        ("none", None, None, False, 2, 0),
    ]
    by_cost = log.eval.best_threshold(by="g", cost_fp=1, cost_fn=5)
    assert by_cost["threshold"].to_list() == [0.2, None, inf]
    assert log.clear().eval.best_threshold().select("feasible", "n").row(0) == (False, 0)


def test_no_threshold_flags_nothing_where_a_score_is_infinite():
    log = log_of([0, 1, 0, 0], [inf, 0.5, -inf, 0.5], g=[1, 1, 1, 2])
    table = log.eval.thresholds(by="g").select("threshold", "tp", "fp")
    assert table.rows() == [(inf, 0, 1), (0.5, 1, 1), (-inf, 1, 2), (inf, 0, 0), (0.5, 0, 1)]
    assert log.eval.best_threshold(by="g", cost_fp=1)["fp"].to_list() == [1, 0]


def test_an_infinite_aim_wins():
    best = log_of([1, 1, 0, 1], [4, 3, 2, 1]).eval.best_threshold(maximize="lr_plus")
    assert best.select("threshold", "lr_plus").row(0) == (4, inf)


@pytest.mark.parametrize("name", ["positives", "^margin$"])
def test_own_metric_is_an_aim_and_a_limit(name):
    margin = pe.ConfusionMetric(name, lambda c: 3 * c.tp - 2 * c.fp)
    log = log_of([1, 0, 1, 0, 0, 1], [6, 5, 4, 3, 2, 1])
    assert log.eval.best_threshold(maximize=margin).select("threshold", pl.nth(-5)).row(0) == (
        4,
        4,
    )
    best = log.eval.best_threshold(maximize="recall", at_least={margin: 4})
    assert best["threshold"].item() == 4


def test_each_metric_has_one_column_under_its_own_name():
    log = log_of([1, 0], [0.9, 0.1])
    best = log.eval.best_threshold(
        metrics=["tp", "cost", pe.fbeta(2)],
        maximize=pe.fbeta(2),
        at_least={"ppv": 0.5},
        at_most={"fall_out": 1, "tp": 9},
        cost_fp=0,
    )
    values = ["fbeta_2", "precision", "fpr", "cost", "total_cost"]
    assert best.columns == ["threshold", *COUNTS, *values, "held_out", "feasible", "n", "n_missing"]
    assert log.eval.thresholds(metrics="cost", cost_fp=1).columns[5:-2] == ["cost", "total_cost"]


def test_a_cost_is_a_number_a_column_or_an_expression_of_any_numeric_dtype():
    log = log_of([1, 1, 0], [0.9, 0.2, 0.5], amount=[Decimal("10.50"), Decimal("4.25"), Decimal(1)])
    table = log.eval.thresholds(cost_fn="amount", cost_fp=Decimal(2), cost_tp=-pl.lit(1))
    assert table["total_cost"].to_list() == [14.75, 3.25, 5.25, 0]


def test_a_null_cost_leaves_its_row_out_and_counted():
    log = log_of([1, 1, 0], [0.9, 0.2, 0.5], amount=[5, None, 1])
    best = log.eval.best_threshold(cost_fn="amount")
    assert best.select("tp", "fn", "n", "n_missing").row(0) == (1, 0, 2, 1)


@pytest.mark.parametrize("verb", [pe.thresholds, pe.best_threshold])
def test_a_cost_that_only_one_class_has_does_not_silently_drop_the_other(verb):
    log = log_of([1, 1, 0, 0], [0.9, 0.2, 0.5, 0.1], loss=[5, 3, None, None])
    with pytest.raises(pe.EvalError, match=r"'loss' is null for every negative.*fill_null\(0\)"):
        verb(log, cost_fn="loss", cost_fp=1)
    assert verb(log, cost_fn=pl.col("loss").fill_null(0), cost_fp=1)["total_cost"].min() == 1


def test_flagging_everything_leaves_exactly_nothing_unflagged():
    rng = np.random.default_rng(1)
    columns = {"y_weight": rng.exponential(size=9000), "g": rng.integers(0, 30, 9000)}
    log = log_of(rng.random(9000) < 0.3, rng.random(9000), **columns)
    last = log.eval.thresholds(by="g", cost_fn="y_weight", metrics="npv").group_by("g").last()
    assert last.select("fn", "tn", "total_cost", "npv").unique().rows() == [(0, 0, 0, None)]
