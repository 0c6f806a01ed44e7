"""lift and det."""

from fractions import Fraction
from math import inf

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import det_curve

import polars_eval as pe
from tests.logs import random_log
from tests.reference import dataset, expected
from tests.routes import close_to
from tests.verbs.curves.brute_force import candidates, floats, groups, logs, outcome, quotient

LIFT = ["threshold", "fraction", "gain", "lift"]


def top(rows, fraction):
    """Take tied rows together, from the highest score, until `fraction` of the weight is taken."""
    room, found = fraction * sum(row["w"] for row in rows), 0
    for score in candidates(rows)[1:]:
        tied = [row for row in rows if row["y_score"] == score]
        weight = sum(row["w"] for row in tied)
        found += min(room / weight, 1) * sum(row["w"] * row["y_true"] for row in tied)
        room -= weight
        if room <= 0:
            break
    gain = quotient(found, sum(row["w"] * row["y_true"] for row in rows))
    values = (score, fraction, gain, None if gain is None else gain / fraction)
    return floats(dict(zip(LIFT, values, strict=True)), LIFT)


@given(logs(), st.sampled_from([None, 1, 3, 10, 49]), st.booleans())
def test_lift_equals_taking_the_top_rows(log, bins, low_memory):
    wanted = []
    for key, rows in groups(log):
        points = [outcome(rows, threshold, {}) for threshold in candidates(rows)[1:]]
        fractions = [quotient(p["tp"] + p["fp"], sum(row["w"] for row in rows)) for p in points]
        if bins and points:
            fractions = [Fraction(step + 1, bins) for step in range(bins)]
        wanted += [{"g": key} | top(rows, fraction) for fraction in fractions]
    found = pe.lift(log, by="g", bins=bins, low_memory=low_memory)
    assert found.drop("n", "n_missing").to_dicts() == close_to(wanted)


@pytest.mark.parametrize("bins", [None, 10])
@pytest.mark.parametrize("entry", expected("gain", "lift"))
def test_lift_matches_yardstick(entry, bins):
    frame, given = dataset(entry["dataset"]), entry["args"]
    table = pe.lift(frame, given["truth"], given["score"], positive=given["positive"], bins=bins)
    row = table.filter(fraction=given["top_n"] / len(frame))
    assert row[entry["quantity"]].item() == close_to(entry["value"])


def test_a_constant_score_has_no_lift():
    deciles = pl.DataFrame({"y_true": [1, 0, 0, 0, 0], "y_score": 0.3}).eval.lift(bins=10)
    assert deciles["fraction"].to_list() == [step / 10 for step in range(1, 11)]
    assert deciles["lift"].to_list() == close_to([1] * 10)


@given(logs(), st.booleans())
def test_det_equals_flagging_the_rows(log, low_memory):
    points = [
        (key, floats(outcome(rows, threshold, {}), ["threshold", "fpr", "recall"]))
        for key, rows in groups(log)
        for threshold in candidates(rows)
    ]
    assert pe.det(log, by="g", low_memory=low_memory).drop("n", "n_missing").rows() == close_to(
        [
            (key, p["threshold"], p["fpr"], None if p["recall"] is None else 1 - p["recall"])
            for key, p in points
        ]
    )


def test_det_matches_scikit_learn():
    log = random_log(2, rows=400)
    fpr, fnr, thresholds = det_curve(log["y"], log["s"], sample_weight=log["w"])
    curve = log.eval.det("y", "s", weight="w").filter(pl.col("threshold").is_in(thresholds))
    assert curve.reverse().select("fpr", "fnr").rows() == close_to(list(zip(fpr, fnr, strict=True)))


def test_rates_end_exactly():
    log = pl.select(y_true=pl.int_range(98) % 2, y_score=pl.int_range(98))
    assert log.eval.det().row(-1) == (0, 1, 0, 98, 0)
    assert log.eval.lift().row(-1) == (0, 1, 1, 1, 98, 0)


def test_thinned_det_keeps_its_ends_and_its_tails():
    rng = np.random.default_rng(0)
    truth = rng.random(100_000) < 0.5
    log = pl.DataFrame({"y_true": truth, "y_score": rng.normal(size=100_000) + 2 * truth})
    curve = log.eval.det(max_points=50)
    assert 30 < len(curve) <= 50
    assert (curve.row(0)[:3], curve.row(-1)[1:3]) == ((inf, 0, 1), (1, 0))
    assert curve["fpr"].is_between(0, 0.01, closed="right").sum() >= 5
    assert set(curve.rows()) <= set(log.eval.det().rows())
