"""Logs of a few rows, where ties, absent classes and weights of 0 meet, against the definitions."""

from math import inf, nextafter

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, precision_recall_fscore_support

import polars_eval as pe
from tests.routes import by_expression, close_to

SCORES = [-inf, -1.0, -0.0, 0.0, 0.5, nextafter(0.5, 1), inf]
weights = st.sampled_from([0.0, 0.1, 0.7, 1.0, 300.0])


def logs(**columns):
    rows = st.lists(st.fixed_dictionaries(columns), min_size=1, max_size=8)
    return rows.filter(lambda rows: any(row["w"] for row in rows)).map(pl.DataFrame)


def assert_everywhere(log, expected, **arguments):
    arguments |= {"truth": "y", "weight": "w"}
    for low_memory in (False, True):
        row = log.eval.group_metrics(metrics=list(expected), low_memory=low_memory, **arguments)
        assert {metric: row[metric.name].item() for metric in expected} == close_to(expected)
    assert {m: by_expression(log, m, **arguments) for m in expected} == close_to(expected)


@given(logs(y=st.booleans(), s=st.sampled_from(SCORES), w=weights))
def test_ranking(log):
    rows = log.filter(pl.col("w") > 0)
    listed = rows.select("y", "s", "w").rows()
    pairs = [(a, b, v * w) for x, a, v in listed for y, b, w in listed if x and not y]
    total = sum(w for _, _, w in pairs)
    won, tied = sum(w * (a > b) for a, b, w in pairs), sum(w * (a == b) for a, b, w in pairs)
    expected = {
        pe.roc_auc: (won + tied / 2) / total if pairs else None,
        pe.auc_tie_bound: tied / 2 / total if pairs else None,
        pe.average_precision: None,
    }
    if rows["y"].any():
        y, finite = rows["y"], rows["s"].clip(-9, 9)
        expected[pe.average_precision] = average_precision_score(y, finite, sample_weight=rows["w"])
    assert_everywhere(log, expected, score="s")


@pytest.mark.filterwarnings("ignore:.*share no label")
@given(
    logs(y=st.integers(0, 3), p=st.integers(0, 3), w=weights),
    st.sampled_from(["micro", "macro", "weighted"]),
)
def test_averages(log, average):
    y, p, w = log.filter(pl.col("w") > 0).select("y", "p", "w")
    values = precision_recall_fscore_support(
        y, p, sample_weight=w, average=average, zero_division=0
    )
    expected = dict(zip((pe.precision, pe.recall, pe.f1), values[:3], strict=True))
    assert_everywhere(log, expected, pred="p", average=average)
