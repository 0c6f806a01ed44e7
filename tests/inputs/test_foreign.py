"""Tables of pandas and pyarrow."""

from datetime import date, datetime

import pandas as pd
import pyarrow as pa
import pytest

import polars_eval as pe

GRADES = ["low", "mid", "high"]
LOG = pd.DataFrame(
    {
        "y_true": pd.Categorical(["low", "high", "mid", None], GRADES, ordered=True),
        "y_pred": ["low", "mid", "mid", "low"],
    }
)


@pytest.mark.parametrize("table", [LOG, pa.table(LOG)], ids=["pandas", "pyarrow"])
def test_ordered_categories_keep_their_order(table):
    assert pe.group_metrics(table, metrics="recall", average="none")["label"].to_list() == GRADES
    # Mean distances of 1/3 and, by chance, 7/9.
    kappa = pe.group_metrics(table, metrics="kappa_linear")["kappa_linear"].item()
    assert kappa == pytest.approx(1 - 3 / 7)


@pytest.mark.parametrize(
    ("key", "first"),
    [
        (pd.period_range("2024-02", periods=4, freq="M"), date(2024, 2, 1)),
        (pd.period_range("2024-02-03", periods=4, freq="D"), date(2024, 2, 3)),
        (pd.period_range("2024-02-03 05:00", periods=4, freq="h"), datetime(2024, 2, 3, 5)),
        (pd.cut([3, 15, 4, 120], [2, 10, 100, 200]), "(2, 10]"),
    ],
)
def test_periods_and_bins_are_readable_keys(key, first):
    assert pe.group_metrics(LOG.assign(key=key), by="key")["key"][0] == first


@pytest.mark.parametrize("odd", [[1, "a", {}, None], [1j] * 4, [object()] * 4])
def test_an_unreadable_column_matters_only_where_it_is_used(odd):
    log = LOG.assign(notes=odd)
    assert pe.group_metrics(log).equals(pe.group_metrics(LOG))
    assert len(pe.folds(log, 2)) >= len(log)
    for argument in ("truth", "by", "weight"):
        with pytest.raises(pe.EvalError, match="'notes' holds Python objects"):
            pe.group_metrics(log, **{argument: "notes"})


def test_missing_values_of_every_sort_are_null():
    columns = {
        "y_true": pd.array([0, 1, None, 1], "Int8"),
        "y_score": [0.1, 0.8, 0.3, float("nan")],
    }
    for log in (pd.DataFrame(columns), pd.DataFrame(columns).astype(object)):
        assert pe.group_metrics(log).select("n", "n_missing", "roc_auc").row(0) == (2, 2, 1)


def test_a_repeated_name_is_refused():
    with pytest.raises(pe.EvalError, match="y_pred"):
        pe.group_metrics(pd.concat([LOG, LOG["y_pred"]], axis=1))
