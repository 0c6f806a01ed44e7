"""The default paired interval of `compare` where the models' errors are few."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.benchmarks.gate import accuracies, aucs

MODELS = {"score": ["old", "new"], "by": "sample"}


def samples(columns, rows, count=400):
    drawn = columns((count, rows), np.random.default_rng(0))
    log = pl.DataFrame({name: values.ravel() for name, values in drawn.items()})
    return log.with_columns(sample=pl.int_range(pl.len()) // rows)


@pytest.mark.parametrize(
    ("columns", "rows", "options", "truth"),
    [
        (aucs(0.99, 0.95, prevalence=0.05), 400, {"metric": "roc_auc"}, 0.04),
        (accuracies(0.99, 0.97), 300, {"metric": "accuracy", "weight": "w"}, 0.02),
        (accuracies(0.95, 0.9), 100, {"metric": "recall"}, 0.05),
    ],
)
def test_it_covers_and_agrees_with_the_p_value(columns, rows, options, truth):
    result = pe.compare(samples(columns, rows), **MODELS, **options)
    covers = (result["lower"] <= truth) & (result["upper"] >= truth)
    assert covers.fill_null(False).mean() >= 0.95
    excludes_zero = (result["lower"] > 0) | (result["upper"] < 0)
    assert (excludes_zero == (result["p_value"] < 0.05)).all()


def test_a_named_method_and_many_errors_keep_the_symmetric_interval():
    few, many = (samples(aucs(auc, auc - 0.02), 200, 5) for auc in (0.99, 0.7))
    named = pe.compare(few, **MODELS, method="delong")
    assert np.allclose(named["lower"] + named["upper"], 2 * named["diff"])
    assert (pe.compare(few, **MODELS)["upper"] > named["upper"]).any()
    assert_frame_equal(
        pe.compare(many, **MODELS), pe.compare(many, **MODELS, method="delong"), abs_tol=0.005
    )


def test_a_mean_of_zeros_and_ones_is_guarded_and_no_other_mean_is():
    grades = [1.0] * 100 + [0.0] * 3 + [1.0] * 97
    log = pl.DataFrame({"model": np.repeat(["a", "b"], 100), "row": [*range(100)] * 2, "x": grades})
    plain, scaled = (
        pe.compare(log, metric=pe.mean(pl.col("x") * factor)).row(0, named=True)
        for factor in (1, 0.5)
    )
    assert scaled["lower"] + scaled["upper"] == pytest.approx(2 * scaled["diff"])
    assert (plain["method"], scaled["method"]) == ("mcnemar", "influence")


def test_five_discordant_rows_all_one_way_are_no_proof():
    log = pl.DataFrame({"model": np.repeat(["a", "b"], 20), "row": [*range(20)] * 2})
    found = pe.compare(log.with_columns(ok=pl.int_range(40) < 35), metric=pe.mean("ok"))
    assert found["p_value"].item() == pytest.approx(2 / 2**5)
    assert found["lower"].item() < 0 < found["diff"].item()


def test_an_equal_model_often_passes_a_margin_on_20_positives():
    log = samples(aucs(0.99, 0.99, prevalence=0.05), 400)
    found = pe.check(log, **MODELS, baseline="old", no_worse_than={"roc_auc": 0.02})
    assert found["passed"].mean() > 0.4
