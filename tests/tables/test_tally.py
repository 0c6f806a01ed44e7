"""The fast tallies must give what the general `group_by` gives. A constant key selects that one."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval._tables import reductions, tally

SIZE = 400
LABELS = {
    "Boolean": (pl.Series([False, True]), None),
    "0 and 1": (pl.Series([0, 1], dtype=pl.UInt8), None),
    "-1 and 1": (pl.Series([-1, 1]), None),
    "1 and 2": (pl.Series([1, 2]), 2),
    "floats": (pl.Series([-0.0, 1.0]), None),
    "only 0": (pl.Series([0]), None),
    "only false": (pl.Series([False]), None),
    "Enum": (pl.Series(["yes", "no"], dtype=pl.Enum(["yes", "no"])), "yes"),
    "text": (pl.Series(["no", "yes"]), "yes"),
}


def draw(labels, amounts=()):
    rng = np.random.default_rng(0)
    columns = {
        "y_true": labels[rng.integers(len(labels), size=SIZE)],
        "y_pred": labels[rng.integers(len(labels), size=SIZE)],
        "y_score": rng.random(SIZE),
        "y_weight": rng.exponential(size=SIZE).round(1),
        "y_count": rng.integers(3, size=SIZE),
        "group": rng.integers(-3, 40, size=SIZE),
    }
    log = pl.DataFrame(columns).select("y_true", "y_pred", "y_score", "group", *amounts)
    return log.select(pl.when(pl.Series(rng.random(SIZE) < 0.95)).then(c) for c in log.columns)


with_amounts = pytest.mark.parametrize(
    "amounts", [(), ("y_weight",), ("y_count",), ("y_weight", "y_count")], ids=str
)


@with_amounts
@pytest.mark.parametrize("dropped", ["y_pred", "y_score"])
@pytest.mark.parametrize("kind", LABELS)
def test_a_whole_log_equals_a_single_group(kind, dropped, amounts):
    labels, positive = LABELS[kind]
    log = draw(labels, amounts).drop(dropped).with_columns(group=0)
    arguments = {"metrics": ["tp", "fp", "fn", "tn"], "positive": positive, "unanswered": "drop"}
    grouped = pe.group_metrics(log, by="group", **arguments)
    assert_frame_equal(pe.group_metrics(log, **arguments), grouped.drop("group"))


@with_amounts
@pytest.mark.parametrize("kind", LABELS)
def test_rows_held_in_memory_count_like_streamed_ones(kind, amounts):
    labels, positive = LABELS[kind]
    log = draw(labels, amounts)
    for rows in (log, log.head(1), log.clear()):
        held, streamed = (
            pe.group_metrics(
                rows, by="group", positive=positive, unanswered="drop", low_memory=low_memory
            )
            for low_memory in (False, True)
        )
        assert_frame_equal(held, streamed)


@pytest.mark.parametrize("by", [None, "group"])
def test_stray_labels_and_bad_values_are_all_reported(by):
    log = pl.DataFrame({"y_true": [0, 1, 5, 7, 1], "y_score": 0.5, "group": [1, 1, 2, 2, 3]})
    with pytest.raises(pe.EvalError, match=r"4 classes.*0, 1, 5, 7"):
        pe.group_metrics(log, by=by)
    with pytest.raises(pe.EvalError, match="NaN, in 5 of its rows"):
        pe.group_metrics(log.with_columns(y_score=float("nan")), by=by)


@with_amounts
@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("kind", ["Boolean", "-1 and 1", "Enum", "text"])
def test_many_batches_merge_into_the_tables_of_one(kind, by, amounts, monkeypatch):
    labels, positive = LABELS[kind]
    log = draw(labels, amounts)
    arguments = {"by": by, "positive": positive, "unanswered": "drop"}
    calls = [{"metrics": ["f1", "mcc"]}, {"metrics": ["f1", "log_loss", "ece"]}]
    expected = [pe.group_metrics(log, **arguments, **call) for call in calls]
    monkeypatch.setattr(reductions, "batches", lambda rows: rows.collect().iter_slices(130))
    monkeypatch.setattr(reductions, "FEW_ROWS", 1)
    monkeypatch.setattr(tally, "FEW_ROWS", 200)  # the last batch alone is left to `group_by`
    for call, whole in zip(calls, expected, strict=True):
        assert_frame_equal(pe.group_metrics(log, **arguments, **call), whole)


def test_a_bad_value_in_a_later_batch_is_counted(monkeypatch):
    monkeypatch.setattr(reductions, "_BYTES_A_THREAD", 1)
    part = pl.LazyFrame({"y_true": [True, False] * 15_000, "y_score": 0.5, "group": 1})
    bad = part.with_columns(y_score=float("nan"))
    with pytest.raises(pe.EvalError, match="NaN, in 60,000 of its rows"):
        pe.group_metrics(pl.concat([part, bad, part, bad]), by="group", metrics="f1").collect()
