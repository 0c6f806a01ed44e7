"""The grid of many models, the note on adjustment, and the bands over time."""

import polars as pl

import polars_eval as pe
from tests.charts.drawing import LOG, MARKUP, ONE_MODEL, Drawing
from tests.verbs.compare.test_many_models import graded_models


def test_all_pairs_of_many_models_are_a_grid_with_the_best_first():
    log, names = graded_models(12)
    log, names = log.rename({"m0": MARKUP}), [*reversed(names[1:]), MARKUP]
    result = pe.compare(log, score=names, metric="error_rate")
    drawing = Drawing(pe.plot(result))
    assert drawing.labels[0] == MARKUP
    fills = pl.Series(mark.get("fill") for mark in drawing.marks("rect"))
    clear = (result["p_adjusted"] < 0.05).sum()
    assert sorted(fills.unique_counts()) == sorted([clear, len(result) - clear])
    assert fills.to_list().count("#0072b2") == clear  # "Column is better", though it is lower
    against_one = Drawing(pe.plot(pe.compare(log, score=names, baseline="m5")))
    assert not against_one.marks("rect")


def test_the_note_says_what_is_not_adjusted():
    by_fold = Drawing(pe.plot(pe.compare(LOG, by="fold"))).subtitle
    assert "Holm" not in by_fold
    assert "Each fold is tested alone" in by_fold
    log, names = graded_models(3)
    three = Drawing(pe.plot(pe.compare(log, score=names))).subtitle
    assert "Holm" in three
    assert "alone" not in three


def test_the_ends_of_over_time_are_bands_that_break_at_a_gap():
    day = pl.date(2024, 1, 1) + pl.duration(days=pl.col("row") // 60)
    log = ONE_MODEL.with_columns(day=day).filter(pl.col("day").dt.day() != 5)
    result = pe.over_time(log, time="day", every="1d", metrics=["f1", "accuracy"], level=0.95)
    drawing = Drawing(pe.plot(result))
    assert len(drawing.lines) == len([m for m in drawing.marks("area") if m.get("d")]) == 4
    assert not Drawing(pe.plot(result.drop("^.*_(lower|upper)$"))).marks("area")
