"""Valid logs whose numbers strain a Float64."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval._metrics.registry import resolve_metric
from tests.contract.verbs import LOG, every_call, parameters
from tests.routes import both_routes, by_expression, by_verb, close_to

# Columns and metrics that are amounts of weight, and so grow with it.
AMOUNTS = ["support", "tp", "fp", "fn", "tn", "weight", "total_cost", "y_weight", "selected"]
SCALE_FREE = [
    name
    for name in pe.list_metrics().filter(pl.col("family").is_not_null())["name"]
    if name not in AMOUNTS
] + ["auc_tie_bound", "partial_auc_0.3", "roc_auc_ovo", "kappa_quadratic", "fbeta_2"]

HEAVY = pl.DataFrame(
    {
        "y_true": [0, 0, 0, 1, 1, 0],
        "y_score": [0.9, 0.1, 0.2, 0.8, 0.3, 0.85],
        "w": [1e17, 0.1, 0.1, 0.1, 0.1, 0.1],
    }
)


@both_routes
@pytest.mark.parametrize(
    "weights", [[0.1] * 6, [1 / 3] * 6, [0.1, 0.2, 0.3, 0.4, 0.1, 0.1], [1e-163] * 6]
)
def test_weights_that_balance_put_the_median_between_two_errors(route, weights):
    log = pl.DataFrame({"y_true": 0, "y_pred": range(1, 7), "w": weights})
    assert route(log, pe.median_absolute_error, weight="w") == 3.5


@pytest.mark.parametrize("name", SCALE_FREE)
def test_a_metric_does_not_depend_on_the_scale_of_the_weights(name):
    metric = resolve_metric(name)
    given = (
        {"pred": "other"} if metric.needs(["auto"]).numbers else {"score": pl.col("other").round(1)}
    )
    expected = close_to(by_verb(LOG, metric, weight="w", **given))
    for scale in (1e-163, 1e170):
        assert by_verb(LOG, metric, weight=pl.col("w") * scale, **given) == expected
        assert by_expression(LOG, metric, weight=pl.col("w") * scale, **given) == expected


@both_routes
@pytest.mark.parametrize("metric", [pe.mcc, pe.kappa, pe.dor])
def test_nor_does_one_of_many_classes(route, metric):
    log = LOG.with_columns(y_true=pl.col("y_true") + pl.col("guess"), y_pred="fold")
    expected = close_to(route(log, metric, weight="w", average="macro"))
    for scale in (1e-163, 1e170):
        assert route(log, metric, weight=pl.col("w") * scale, average="macro") == expected


@pytest.mark.parametrize("low_memory", [False, True])
def test_each_group_may_have_its_own_scale(low_memory):
    scale = pl.col("fold").replace_strict({0: 1e-163, 1: 1.0, 2: 1e170})
    asked = {"by": "fold", "metrics": ["roc_auc", "ks", "mcc"], "low_memory": low_memory}
    found, expected = (pe.group_metrics(LOG, weight=w, **asked) for w in (scale, None))
    assert_frame_equal(found.drop("support"), expected.drop("support"))


@every_call
@pytest.mark.parametrize("equal", [True, False])
def test_a_verb_does_not_depend_on_the_scale_of_the_weights(call, equal):
    if "weight" not in parameters(call):
        pytest.skip("takes no weights")
    # One weight for every four rows, which are a query.
    weight = pl.col("w") * 0 + 1 if equal else pl.col("w").first().over(pl.col("pair") // 2)
    expected = call(LOG, weight=weight).drop(AMOUNTS, strict=False)
    level = call.keywords.get("level", getattr(parameters(call).get("level"), "default", None))
    power = 560 if level is None else 220
    for scale in (2.0**-power, 2.0**power, *[0.1] * equal):
        assert_frame_equal(call(LOG, weight=weight * scale).drop(AMOUNTS, strict=False), expected)
    if level is not None:
        with pytest.raises(pe.EvalError, match="too far from 1 for an interval"):
            call(LOG, weight=weight * 1e-163)


@pytest.mark.parametrize("by", [None, "site"])
@pytest.mark.parametrize("metrics", [["npv"], ["npv", "selected"]])
def test_a_heavy_row_does_not_round_away_the_rows_below_a_threshold(by, metrics):
    log = HEAVY if by is None else pl.concat(HEAVY.with_columns(site=site) for site in (1, 2))
    asked = {"by": by, "weight": "w", "metrics": metrics}
    swept = pe.thresholds(log, **asked)
    for table in (swept, pe.thresholds(log, at=swept["threshold"], **asked)):
        for threshold, fn, tn in table.select("threshold", "fn", "tn").rows():
            below = [(y, Fraction(w)) for y, score, w in HEAVY.rows() if score < threshold]
            exact = [float(sum(w for y, w in below if y == side)) for side in (1, 0)]
            assert [fn, tn] == close_to(exact)
    assert pe.thresholds(log, at=0.5, **asked)["npv"][0] == close_to(2 / 3)
    best = pe.best_threshold(log, maximize="npv", at_least={"recall": 0.5}, **asked)
    assert best.select("threshold", "npv").row(0) == close_to((0.3, 1))


def test_a_streamed_sweep_refuses_to_round_them_away():
    with pytest.raises(pe.EvalError, match="Leave out low_memory"):
        pe.thresholds(HEAVY, weight="w", low_memory=True)


@both_routes
def test_a_heavy_cell_does_not_round_away_the_true_negatives_of_its_classes(route):
    log = pl.DataFrame({"y_true": [*"abcc"], "y_pred": [*"bbca"], "w": [1e17, 0.1, 0.1, 0.2]})
    asked = {"weight": "w", "average": "macro"}
    assert route(log, pe.tn, labels=["a"], **asked) == close_to(0.2)
    assert route(log, pe.tn, labels=["b"], **asked) == close_to(0.3)


def test_decimal_scores_are_never_tied_unseen():
    close = [Decimal("0.5"), Decimal("0.500000000000000000001")]
    log = pl.DataFrame({"y_true": [0, 1], "y_score": close})
    with pytest.raises(pe.EvalError, match="differ only past the digits"):
        by_expression(log, pe.roc_auc)
    assert by_verb(log, pe.roc_auc, score=pl.col("y_score").rank()) == 1
    for score in (
        "y_score",
        {0: 1 - pl.col("y_score"), 1: "y_score"},
        pl.concat_arr("y_score", "y_score"),
    ):
        for verb in (pe.group_metrics, pe.roc, pe.thresholds):
            with pytest.raises(pe.EvalError, match=r"differ only past the digits.*rank"):
                verb(log, score=score)


def test_long_decimals_that_stay_apart_are_read():
    scores = np.random.default_rng(0).integers(10**18, size=len(LOG))
    log = LOG.with_columns(y_score=pl.Series([Decimal(int(x)) / 10**18 for x in scores]))
    assert by_verb(log, pe.roc_auc) == by_verb(LOG, pe.roc_auc, score=pl.lit(scores))


@both_routes
def test_the_largest_exact_whole_numbers_are_read(route):
    log = pl.DataFrame({"y_true": [2**53 - 11], "y_pred": [2**53 - 1]})
    assert route(log, pe.mae) == 10
    assert route(log, pe.mae, truth=pl.col("y_true") * 1e9, pred=pl.col("y_true") * 1e9) == 0


@both_routes
def test_a_threshold_too_large_for_a_float_flags_nothing(route):
    assert route(HEAVY, pe.recall, score="y_score", threshold=10**400) == 0
