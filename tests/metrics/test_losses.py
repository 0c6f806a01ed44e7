"""The regression metrics outside the family, against scikit-learn."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

import polars_eval as pe
from tests.routes import both_routes, close_to, raises


def wape(truth, pred, sample_weight):
    error = sk.mean_absolute_error(truth, pred, sample_weight=sample_weight)
    return error / np.average(np.abs(truth), weights=sample_weight)


# Each metric, its oracle, and the least truth that it takes.
CASES = [
    (pe.poisson_deviance, sk.mean_poisson_deviance, 0),
    (pe.gamma_deviance, sk.mean_gamma_deviance, 0.5),
    (pe.rmsle, sk.root_mean_squared_log_error, -0.5),
    (pe.wape, wape, -2),
    *((pe.pinball(q), partial(sk.mean_pinball_loss, alpha=q), -2) for q in (0, 0.25, 0.9, 1)),
    *(
        (pe.tweedie_deviance(power), partial(sk.mean_tweedie_deviance, power=power), least)
        for power, least in {-1.5: -2, 0: -2, 1.5: 0, 3: 0.5}.items()
    ),
]


@pytest.mark.parametrize(("metric", "oracle", "least"), CASES, ids=[c[0].name for c in CASES])
@pytest.mark.parametrize("weight", [None, "w"])
def test_equals_scikit_learn_in_each_group(metric, oracle, least, weight):
    rng = np.random.default_rng(0)
    log = pl.DataFrame(
        {
            "y_true": rng.poisson(2, 200) + least,
            "y_pred": (rng.poisson(3, 200) + 1) / 2,
            "w": rng.exponential(size=200) * (rng.random(200) < 0.9),
            "g": np.arange(200) % 5,
        }
    )
    expected = [
        oracle(rows["y_true"], rows["y_pred"], sample_weight=weight and rows["w"])
        for rows in log.partition_by("g")
    ]
    by_name = pe.group_metrics(log, by="g", metrics=metric.name, weight=weight)
    by_expression = log.group_by("g").agg(metric(weight=weight)).sort("g")
    for found in (by_name, by_expression):
        assert found[metric.name].to_list() == close_to(expected)


@both_routes
@pytest.mark.parametrize(
    ("metric", "truth", "pred", "message"),
    [
        (pe.poisson_deviance, -1, 1, "truth column 'y_true' is negative.*Filter"),
        (pe.poisson_deviance, 0, 0, r"pred column 'y_pred' is 0 or less.*clip\(1e-6\)"),
        (pe.gamma_deviance, 0, 1, "truth column 'y_true' is 0 or less.*gamma_deviance"),
        (pe.tweedie_deviance(1.5), 1, -2, r"pred column 'y_pred' is 0 or less.*exp\(\)"),
        (pe.tweedie_deviance(-1), -1, 0, "pred column 'y_pred' is 0 or less"),
        (pe.rmsle, 1, -1, r"pred column 'y_pred' is -1 or less.*clip\(0\)"),
    ],
)
def test_a_value_outside_the_domain_raises(route, metric, truth, pred, message):
    with raises(route, message):
        route(pl.DataFrame({"y_true": [2, truth], "y_pred": [2, pred]}), metric)


@both_routes
def test_edges(route):
    assert route(pl.DataFrame({"y_true": [0, 0], "y_pred": [1, 0]}), pe.wape) is None
    perfect = pl.DataFrame({"y_true": [0.1, 7.3, 1e6], "y_pred": [0.1, 7.3, 1e6]})
    assert 0 <= route(perfect, pe.tweedie_deviance(1.3)) < 1e-9


@pytest.mark.parametrize(
    ("make", "value", "message"),
    [
        (pe.pinball, 90, "quantile=90 .* a share"),
        (pe.pinball, "0.9", "quantile='0.9' .* a share"),
        (pe.pinball, np.nan, "quantile=nan .* a share"),
        (pe.tweedie_deviance, 0.5, "tweedie_deviance takes"),
    ],
)
def test_a_bad_parameter_raises(make, value, message):
    with pytest.raises(pe.EvalError, match=message):
        make(value)
