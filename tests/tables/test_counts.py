"""True negatives are the rest of the weight, and must not drown in its rounding."""

import polars as pl
import pytest

import polars_eval as pe


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("heavy", [("a", "a"), ("a", "b")])
def test_true_negatives_beside_a_very_heavy_cell(heavy, by):
    rows = [(*heavy, 1e20), ("b", "b", 0.1), ("c", "c", 0.2), ("b", "c", 0.4), ("c", "a", 0.8)]
    log = pl.DataFrame(rows, schema=["y_true", "y_pred", "y_weight"], orient="row")
    found = pe.group_metrics(log.with_columns(group=1), by=by, metrics="tn", average="none")
    expected = [sum(weight for *cell, weight in rows if label not in cell) for label in "abc"]
    assert found["tn"].to_list() == pytest.approx(expected, rel=1e-12)
