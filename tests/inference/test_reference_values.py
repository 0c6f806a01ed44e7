"""Against R's pROC, prop.test, binom.test and mcnemar.test, and statsmodels."""

import polars as pl
import pytest
from scipy.stats import norm, t

import polars_eval as pe
from tests.inference.logs import only
from tests.reference import dataset, expected

Z = norm.ppf(0.975)


def end_of(entry):
    return "lower" if entry["quantity"].endswith("low") else "upper"


def delong_variance(log, truth, score, positive):
    row = only(pe.intervals(log, truth, score=score, positive=positive, method="delong"))
    return ((row["estimate"] - row["lower"]) / Z) ** 2


@pytest.mark.parametrize(
    "entry",
    expected(
        *(f"{m}_ci_{e}" for m in ("accuracy", "recall", "specificity") for e in ("low", "high"))
    ),
)
def test_proportion(entry):
    log, given = dataset(entry["dataset"]), entry["args"]
    options = {name: given[name] for name in ("truth", "pred", "positive", "method", "level")}
    row = only(pe.intervals(log, metrics=entry["quantity"].split("_")[0], **options))
    assert row["estimate"] == pytest.approx(given["successes"] / given["trials"])
    assert row[end_of(entry)] == pytest.approx(entry["value"], rel=1e-10)


@pytest.mark.parametrize("entry", expected("delong_ci_low", "delong_ci_high"))
def test_delong_interval(entry):
    row = only(pe.intervals(dataset(entry["dataset"]), method="delong", **entry["args"]))
    assert row[end_of(entry)] == pytest.approx(entry["value"], rel=1e-10)


@pytest.mark.parametrize("entry", expected("delong_variance"))
def test_delong_variance(entry):
    found = delong_variance(dataset(entry["dataset"]), **entry["args"])
    assert found == pytest.approx(entry["value"], rel=1e-9)


PAIRED = {
    "delong_paired_z": "statistic",
    "delong_paired_p_value": "p_value",
    "delong_paired_diff_ci_low": "lower",
    "delong_paired_diff_ci_high": "upper",
}


@pytest.mark.parametrize("entry", expected(*PAIRED, "delong_covariance"))
def test_paired_delong(entry):
    log, given = dataset(entry["dataset"]), entry["args"]
    truth, scores = pl.col(given["truth"]) == given["positive"], [given["a"], given["b"]]
    row, default = (
        only(pe.compare(log, truth, score=scores, method=m)) for m in ("delong", "auto")
    )
    assert (default["method"], default["p_value"]) == ("delong", row["p_value"])
    if entry["quantity"] in PAIRED:
        found = row[PAIRED[entry["quantity"]]]
    else:
        variances = sum(delong_variance(log, truth, score, True) for score in scores)
        found = (variances - (row["diff"] / row["statistic"]) ** 2) / 2
    assert found == pytest.approx(entry["value"], rel=1e-8, abs=0)


@pytest.mark.parametrize(
    "entry", expected(*(f"delong_unpaired_{name}" for name in ("statistic", "df", "p_value")))
)
def test_unpaired_delong(entry):
    log, given = dataset(entry["dataset"]), entry["args"]
    two = log.filter(pl.col(given["split_by"]).is_in([given["a"], given["b"]]))
    truth = pl.col(given["truth"]) == given["positive"]
    apart = {"model": given["split_by"], "paired": False, "method": "delong"}
    row = only(pe.compare(two, truth, score=given["score"], **apart))
    name = entry["quantity"].removeprefix("delong_unpaired_")
    if name == "df":
        reach = (row["upper"] - row["diff"]) * row["statistic"] / row["diff"]
        assert reach == pytest.approx(t.ppf(0.975, entry["value"]), rel=1e-10)
    else:
        assert row[name] == pytest.approx(entry["value"], rel=1e-9)


@pytest.mark.parametrize(
    "entry",
    expected(
        "mcnemar_exact_p_value",
        "mcnemar_statistic",
        where=lambda entry: not entry["args"].get("continuity"),
    ),
)
def test_mcnemar(entry):
    log, given = dataset(entry["dataset"]), entry["args"]
    row = only(pe.compare(log, given["truth"], [given["a"], given["b"]]))
    column = "statistic" if entry["quantity"] == "mcnemar_statistic" else "p_value"
    assert (row["method"], row[column]) == ("mcnemar", pytest.approx(entry["value"], rel=1e-10))
