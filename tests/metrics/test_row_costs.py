"""Costs whose amounts are columns."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.logs import random_log
from tests.routes import both_routes, close_to, raises

AMOUNTS = {(1, 0): "amount", (0, 1): 2, (1, 1): -pl.col("amount") / 10}
FRAUD = pl.DataFrame(
    {
        "y_true": ["fraud", "fraud", "fraud", "ok", "ok"],
        "y_pred": ["ok", "fraud", "fraud", "fraud", "ok"],
        "loss": [100, 30, None, None, None],
    }
)
LOSSES = pe.total_cost({("fraud", "ok"): "loss", ("ok", "fraud"): 5})


def priced(classes=2):
    return random_log(3, classes=classes, rows=200).with_columns(amount=pl.int_range(pl.len()) % 17)


def by_hand(log, pred):
    truth, amount = log["y"].to_numpy(), log["amount"].to_numpy()
    pairs = [(truth == t) & (np.asarray(pred) == p) for t, p in AMOUNTS]
    return np.select(pairs, [amount, 2, -amount / 10])


@both_routes
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("source", ["pred", "threshold", "highest", "many"])
def test_equals_pricing_each_row(route, weight, source):
    log = priced(2 if source in ("pred", "threshold") else 3)
    if source == "threshold":
        given, pred = {"score": "s", "threshold": 0.4}, log["s"] >= 0.4
    elif source == "highest":
        given = {"score": "s", "classes": [0, 1, 2]}
        pred = log["s"].struct.unnest().to_numpy().argmax(axis=1)
    else:
        given, pred = {"pred": "p"}, log["p"]
    w = log["w"].to_numpy() if weight else np.ones(len(log))
    total = by_hand(log, pred) @ w
    for make, expected in ((pe.total_cost, total), (pe.cost, total / w.sum())):
        assert route(log, make(AMOUNTS), truth="y", weight=weight, **given) == close_to(expected)


def test_agrees_with_the_costs_of_thresholds():
    costs = {"cost_fn": "amount", "cost_fp": 2, "cost_tp": AMOUNTS[1, 1]}
    expected = pe.thresholds(priced(), "y", "s", by="g", at=0.5, **costs)
    found = pe.group_metrics(priced(), "y", score="s", by="g", metrics=["f1", pe.cost(AMOUNTS)])
    assert_frame_equal(found.select("g", "f1", "cost"), expected.select("g", "f1", "cost"))


@both_routes
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["ok", "fraud"])], ids=str)
def test_a_row_needs_only_the_amounts_of_its_truth(route, dtype):
    log = FRAUD.cast({"y_true": dtype})
    assert route(log, LOSSES) == 105
    assert pe.group_metrics(log, metrics=LOSSES).select("n", "n_missing").row(0) == (4, 1)


def test_intervals_and_tests_are_those_of_each_rows_cost():
    log = priced().with_columns(q=1 - pl.col("p"), user=pl.int_range(pl.len()) // 2)
    stacked = pl.concat(
        log.select("user", row=pl.int_range(pl.len()), model=pl.lit(m), cost=by_hand(log, log[m]))
        for m in "pq"
    )
    for verb, argument, estimate in (
        (pe.intervals, "metrics", "estimate"),
        (pe.compare, "metric", "diff"),
    ):
        found = verb(log, "y", ["p", "q"], cluster="user", **{argument: pe.cost(AMOUNTS)})
        expected = verb(stacked, cluster="user", **{argument: pe.mean("cost")})
        assert found[estimate].to_list() == close_to(expected[estimate].to_list())
        assert_frame_equal(found["lower", "upper"], expected["lower", "upper"], abs_tol=0.1)
    mixed = pe.intervals(log, "y", "p", metrics=["f1", pe.total_cost(AMOUNTS)])
    assert (mixed["lower"] < mixed["estimate"]).all()


@both_routes
@pytest.mark.parametrize(
    ("log", "metric", "message"),
    [
        (FRAUD.with_columns(loss=np.nan), LOSSES, "cost column 'loss' holds NaN"),
        (FRAUD.cast({"loss": str}), LOSSES, "cost column 'loss'.*hold numbers"),
        (FRAUD, pe.cost({("Fraud", "ok"): "loss"}), "Fraud"),
    ],
)
def test_bad_amounts(route, log, metric, message):
    with raises(route, message):
        route(log, metric)
