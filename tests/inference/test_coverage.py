"""A short run of the simulation, on the cases where the obvious methods fail."""

from tests.benchmarks import coverage
from tests.benchmarks.coverage_worlds import Binary


def percent(cell):
    return float(cell.split()[0].strip("*"))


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
