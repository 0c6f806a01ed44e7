"""Numeric error and costs of any number of classes."""

from fractions import Fraction
from math import inf

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sklearn

import polars_eval as pe
from tests.logs import random_log
from tests.reference import dataset, expected
from tests.routes import both_routes, close_to

SCIKIT_LEARN = {
    "mse": sklearn.mean_squared_error,
    "rmse": sklearn.root_mean_squared_error,
    "mae": sklearn.mean_absolute_error,
    "r2": sklearn.r2_score,
    "mape": sklearn.mean_absolute_percentage_error,
    "median_absolute_error": sklearn.median_absolute_error,
}
# Each of yardstick's quantities as our metric, and the factor between them.
YARDSTICK = {
    "rmse": (pe.rmse, 1),
    "mae": (pe.mae, 1),
    "r2": (pe.r2, 1),
    "mean_signed_deviation": (pe.mean_error, -1),
    "mape_percent": (pe.mape, 100),
}


def numbers(centre=5.0, rows=200):
    rng = np.random.default_rng(0)
    truth = centre + rng.normal(size=rows)
    return pl.DataFrame(
        {
            "y_true": truth,
            "y_pred": truth + rng.normal(size=rows) / 2,
            "w": rng.exponential(size=rows),
            "fold": np.arange(rows) % 4,
        }
    )


@both_routes
@pytest.mark.parametrize("entry", expected(*YARDSTICK))
def test_matches_yardstick(route, entry):
    frame, given = dataset(entry["dataset"]), entry["args"]
    if given.get("drop_zero_truth"):
        frame = frame.filter(pl.col(given["truth"]) != 0)
    metric, factor = YARDSTICK[entry["quantity"]]
    value = route(frame, metric, truth=given["truth"], pred=given["pred"])
    assert factor * value == close_to(entry["value"])


@pytest.mark.parametrize("weight", [None, "w"])
def test_folds_match_scikit_learn(weight):
    log = numbers()

    def reference(name, rows):
        return SCIKIT_LEARN[name](*rows[:, :2], sample_weight=weight and rows[weight])

    table = log.eval.cv_metrics(metrics=list(SCIKIT_LEARN), weight=weight)
    assert table["metric"].to_list() == list(SCIKIT_LEARN)
    for name, *found in table.select("metric", "mean", "std", "pooled").rows():
        folds = [reference(name, rows) for rows in log.partition_by("fold")]
        assert found == close_to([np.mean(folds), np.std(folds, ddof=1), reference(name, log)])


def exact_r2(truth, pred, weights):
    rows = [tuple(map(Fraction, row)) for row in zip(truth, pred, weights, strict=True)]
    mean = sum(w * y for y, _, w in rows) / sum(w for *_, w in rows)
    errors = sum(w * (y - p) ** 2 for y, p, w in rows)
    return float(1 - errors / sum(w * (y - mean) ** 2 for y, _, w in rows))


@both_routes
@pytest.mark.parametrize("weight", [None, "w"])
@pytest.mark.parametrize("centre", [1e9, -1e13])
def test_r2_is_right_far_from_zero(route, weight, centre):
    log = numbers(centre)
    wanted = exact_r2(*log[:, :2], log[weight] if weight else [1] * len(log))
    assert route(log, pe.r2, weight=weight) == pytest.approx(wanted, rel=1e-12)


@pytest.mark.parametrize("last", [None, float("nan")])
def test_r2_centres_each_group_on_its_own(last):
    parts = [numbers(1e9).with_columns(g=1.0), numbers(0).with_columns(g=pl.lit(last, pl.Float64))]
    table = (
        pl.concat(parts)
        .lazy()
        .sort("g")
        .collect()
        .eval.group_metrics(by="g", metrics="r2", weight="w")
    )
    assert table["r2"].to_list() == close_to([exact_r2(*part[:, :3]) for part in parts])


@both_routes
@pytest.mark.parametrize(
    ("metric", "truth", "pred", "weights", "wanted"),
    [
        (pe.r2, [0.1, 0.1, 0.1], [0.1, 0.2, 0.3], [1, 1, 1], None),
        (pe.r2, [0.1, 0.1, 9.0], [0.1, 0.2, 0.3], [0.3, 0.7, 0], None),
        (pe.mape, [0.0, 2.0], [1.0, 2.0], [1, 1], inf),
        (pe.mape, [0.0, 2.0], [0.0, 1.0], [1, 1], 0.25),
        (pe.mape, [0.0, -2.0], [1.0, -1.0], [0, 1], 0.5),
        (pe.max_error, [0.0, 2.0, 1.0], [9.0, 0.0, 2.0], [0, 1, 5], 2),
        (pe.mean_error, [1.0, 2.0], [2.0, 1.0], [3, 1], 0.5),
        (pe.median_absolute_error, [0.0] * 3, [1.0, 2.0, 4.0], [1, 0, 1], 2.5),
        (pe.mse, [1.0], [2.0], [0], None),
    ],
)
def test_small_cases(route, metric, truth, pred, weights, wanted):
    log = pl.DataFrame({"y_true": truth, "y_pred": pred, "w": weights})
    assert route(log, metric, weight="w") == close_to(wanted)


@both_routes
def test_unsigned_numbers_do_not_wrap(route):
    log = pl.DataFrame({"y_true": [200], "y_pred": [10]}).cast(pl.UInt8)
    assert (route(log, pe.mean_error), route(log, pe.mse)) == (-190, 36_100)


@pytest.mark.parametrize("bad", [inf, float("nan")])
def test_numbers_must_be_finite(bad):
    log = pl.DataFrame({"y_true": [1.0, 2.0], "y_pred": [bad, 2.0]})
    with pytest.raises(pe.EvalError, match=r"'y_pred' (is infinite|holds NaN)"):
        log.eval.group_metrics(metrics="regression")


def test_costs_of_four_classes_by_group_and_fold():
    log = random_log(1, classes=4, rows=200).with_columns(fold=pl.int_range(pl.len()) % 5)
    amounts = {(0, 3): 10, (3, 0): 2.5, (1, 1): -1, (2, 1): 4}
    priced = log.with_columns(
        amount=pl.Series(
            [amounts.get(pair, 0.0) for pair in log.select("y", "p").rows()], strict=False
        )
    )
    total = (pl.col("amount") * pl.col("w")).sum()

    def wanted(key):
        table = priced.group_by(key).agg(cost=total / pl.col("w").sum(), total_cost=total)
        return table.sort(key, nulls_last=True).drop(key)

    arguments = {"metrics": [pe.cost(amounts), pe.total_cost(amounts)], "weight": "w"}
    by_group = log.eval.group_metrics("y", "p", by="g", **arguments).select("cost", "total_cost")
    assert by_group.rows() == close_to(wanted("g").rows())
    means = log.eval.cv_metrics("y", "p", **arguments)["mean"]
    assert tuple(means) == close_to(wanted("fold").mean().row(0))


def test_a_cost_matrix_agrees_with_the_costs_at_a_threshold():
    log = random_log(2)
    metric = pe.cost({(1, 0): 5, (0, 1): 1, (1, 1): -2})
    at_half = log.eval.thresholds("y", "s", at=0.5, cost_fn=5, cost_fp=1, cost_tp=-2)
    wanted = log.eval.group_metrics("y", score="s", metrics=metric)["cost"].item()
    assert at_half["cost"].item() == close_to(wanted)
