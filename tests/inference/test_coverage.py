"""A short run of the simulation, on the cases where the obvious methods fail."""

import pytest

from tests.benchmarks import coverage
from tests.benchmarks.coverage_worlds import Binary, ManyClasses


def percent(cell):
    return float(cell.split("/")[0].split()[0].strip("*"))


def auc_coverage(world, method, monkeypatch):
    monkeypatch.setattr(coverage, "POPULATION_ROWS", 400_000)
    return percent(coverage.interval_coverage(world, 1000, ["roc_auc"], method)["roc_auc"])


def test_the_default_auc_interval_holds_near_one_where_delong_s_does_not(monkeypatch):
    world = Binary(200, prevalence=0.1, auc=0.97)
    assert auc_coverage(world, "auto", monkeypatch) >= 91
    assert auc_coverage(world, "delong", monkeypatch) < 88


def test_the_default_auc_interval_holds_with_unequal_spreads(monkeypatch):
    assert 92.5 <= auc_coverage(Binary(500, prevalence=0.1, spread=2), "auto", monkeypatch) <= 97.5


def test_the_corrected_t_test_raises_fewer_false_alarms_than_the_plain_one():
    row = coverage.folds_row(coverage.FOLDS["100 rows, 5 × 5 folds"], 100)
    assert percent(row["corrected_t"]) < 15 < percent(row["paired_t"])


@pytest.mark.parametrize(
    ("world", "metrics"),
    [
        (Binary(100, 0.1, 0.95), ["balanced_accuracy", "lr_minus"]),
        (Binary(200, negatives_weigh=100), ["f1", "mcc", "average_precision"]),
        (Binary(500, auc=0.97, cluster_size=50, unequal=True), ["roc_auc", "f1"]),
        (Binary(200, auc=0.5), ["ks", "ece"]),
        (ManyClasses(250, 50), ["f1"]),
    ],
    ids=["10 positives", "sampled negatives", "10 centres", "no signal", "small classes"],
)
def test_the_defaults_hold_where_the_bootstrap_does_not(world, metrics, monkeypatch):
    monkeypatch.setattr(coverage, "POPULATION_ROWS", 200_000)
    monkeypatch.setattr(coverage, "N_RESAMPLES", 59)
    default, plain = (
        list(map(percent, coverage.interval_coverage(world, 100, metrics, method).values()))
        for method in ("auto", "bootstrap")
    )
    assert min(default) >= 88 > min(plain)


def test_a_small_sample_against_a_large_one_raises_few_false_alarms():
    row = coverage.unpaired_row(Binary(50, auc=0.95), 300, rows=500)
    assert max(map(percent, row.values())) <= 9


def test_sampled_negatives_raise_few_false_alarms_on_average_precision():
    assert (
        percent(coverage.paired_row(Binary(200, negatives_weigh=100), 300)["average_precision"])
        <= 10
    )
