"""Small inputs that evaluation libraries have got wrong, with values worked out on paper."""

from math import inf, log, nan

import polars as pl
import pytest

import polars_eval as pe
from tests.routes import both_routes, close_to, raises

ARGUMENTS = {"y": "truth", "p": "pred", "s": "score", "w": "weight"}
AUC, AP = pe.roc_auc, pe.average_precision
FRAUD = {"y": ["fraud", "ok", "fraud", "ok"], "s": [0.9, 0.2, 0.7, 0.1]}
TWOS = {"y": [2, 1, 2, 1], "s": [0.9, 0.2, 0.7, 0.1]}
LOGITS = {"y": [1, 0], "s": [0.2, -1.5]}
WEIGHTLESS = {"y": [0, 1, 0, 1], "s": [0.95, 0.8, 0.5, 0.3], "w": [0, 1, 1, 1]}
NULL_SCORE = {"y": [1, 0, 1, 0], "s": [None, 0.6, 0.4, 0.2]}
NULL_TRUTH = {"y": [1, 0, None, 0], "p": [1, 0, 1, 0]}
NO_ROWS = {"y": pl.Series([], dtype=pl.Int64), "p": pl.Series([], dtype=pl.Int64)}
ALL_NEGATIVE = {"y": [0, 0, 0], "p": [0, 0, 0]}
MACRO = {"average": "macro"}


def float32(*values):
    return pl.Series(values, dtype=pl.Float32)


# name: (columns, options, {metric: value})
VALUES = {
    "tied scores": ({"y": [1, 0, 1, 0, 0, 1], "s": [0.8] * 3 + [0.3] * 3}, {}, {AUC: 2 / 3}),
    "one score": ({"y": [0, 0, 1, 1, 1], "s": [0.4] * 5}, {}, {AUC: 0.5}),
    "one score, reversed": ({"y": [1, 1, 1, 0, 0], "s": [0.4] * 5}, {}, {AUC: 0.5}),
    "steps, not trapezoids": ({"y": [1, 0, 0, 0, 0], "s": [0.3] * 5}, {}, {AP: 0.2}),
    "tiny scores": ({"y": [0, 1, 0, 1], "s": [1e-14, 3e-14, 2e-14, 4e-14]}, {}, {AUC: 1}),
    "integer scores": ({"y": [0, 1, 0, 1], "s": [41, 43, 42, 44]}, {}, {AUC: 1}),
    "never flipped": ({"y": [1, 1, 0, 0], "s": [0.1, 0.4, 0.3, 0.8]}, {}, {AUC: 0.25}),
    "infinite scores": ({"y": [0, 1, 1, 0], "s": [-inf, inf, 0.3, 0.5]}, {}, {AUC: 0.75}),
    "no positives": ({"y": [0, 0, 0], "s": [0.2, 0.6, 0.7]}, {}, {AUC: None, AP: None}),
    "only true negatives": (ALL_NEGATIVE, {}, {pe.tn: 3, pe.mcc: None}),
    "no rows": (NO_ROWS, {"classes": [0, 1]}, {pe.accuracy: None, pe.f1: None, pe.mcc: None}),
    "no hits": ({"y": [1, 1, 0, 0, 0], "p": [0, 0, 1, 0, 0]}, {}, {pe.f1: 0}),
    "nothing flagged": (
        {"y": [1, 0, 1, 0], "s": [0.4, 0.1, 0.3, 0.2]},
        {"threshold": 0.9},
        {pe.tp: 0, pe.fn: 2, pe.precision: None},
    ),
    "on the threshold": (
        {"y": [1, 0, 1, 0], "s": [0.5, 0.5, 0.8, 0.1]},
        {"threshold": 0.5},
        {pe.tp: 2, pe.fp: 1},
    ),
    "Float32 threshold": ({"y": [1, 0], "s": float32(0.7, 0.1)}, {"threshold": 0.7}, {pe.tp: 1}),
    "only positives": (
        {"y": [1, 1], "s": [0.9, 0.6]},
        {},
        {pe.log_loss: -log(0.9 * 0.6) / 2, pe.brier: 0.085},
    ),
    "plus and minus one": ({"y": [1, -1, 1, -1], "p": [1, -1, 1, -1]}, {}, {pe.tp: 2, pe.tn: 2}),
    "named text class": (FRAUD, {"positive": "fraud"}, {AUC: 1}),
    "named number class": (TWOS, {"positive": 2}, {AUC: 1}),
    "null score": (NULL_SCORE, {}, {AUC: 0.5}),
    "null truth": (NULL_TRUTH, {}, {pe.tp: 1, pe.tn: 2}),
    "weightless row": (WEIGHTLESS, {}, {AP: 5 / 6}),
    "products past 32 bits": (
        {"y": [1] * 50_000 + [0] * 50_000, "p": ([1] * 9 + [0]) * 5_000 + ([0] * 9 + [1]) * 5_000},
        {},
        {pe.mcc: 0.8},
    ),
    "Float32 weights": (
        {"y": [1] * 5, "p": [1] * 5, "w": float32(2**24, 1, 1, 1, 1)},
        {},
        {pe.tp: 2**24 + 4},
    ),
    "mean of F1s": ({"y": list("aaaab"), "p": list("abbbb")}, MACRO, {pe.f1: 0.4}),
    "absent class": (
        {"y": list("aba"), "p": list("aba")},
        MACRO | {"classes": list("abc")},
        {pe.f1: 1},
    ),
    "classes out of alphabetical order": (
        {"y": ["low", "mid", "high"], "s": [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]},
        MACRO | {"classes": ["low", "mid", "high"]},
        {pe.log_loss: -log(0.8)},
    ),
    "rounded probabilities": (
        {"y": [0, 1, 2], "s": [[0.5, 0.3, 0.19], [0.2, 0.6, 0.2], [0.33, 0.33, 0.33]]},
        MACRO | {"classes": [0, 1, 2]},
        {AUC: 1},
    ),
    **{
        f"class {label} of four tied": (
            {"y": [label], "s": [[0.25] * 4]},
            MACRO | {"classes": [0, 1, 2, 3]},
            {pe.top_k_accuracy(1): 0.25},
        )
        for label in range(4)
    },
    "separated": ({"y": [0, 0, 0, 1, 1, 1], "s": [0.1, 0.2, 0.3, 0.7, 0.8, 0.9]}, {}, {AUC: 1}),
    "ignored classes": (
        {"y": ["a"] * 90 + ["b"] * 5 + ["c"] * 5, "p": ["a"] * 100},
        MACRO,
        {pe.precision: 0.3, pe.fdr: 0.7},
    ),
    "ignored classes, skipped": (
        {"y": ["a"] * 90 + ["b"] * 5 + ["c"] * 5, "p": ["a"] * 100},
        MACRO | {"skip_undefined": True},
        {pe.precision: 0.9, pe.fdr: 0.1},
    ),
    "logits": (LOGITS, {"threshold": 0}, {pe.f1: 1}),
    "one positive": ({"y": [0, 0, 0, 0, 1], "s": [0.1, 0.2, 0.3, 0.9, 0.8]}, {}, {AUC: 0.75}),
    "no false positives": (
        {"y": [1, 1, 0], "p": [1, 0, 0]},
        {},
        {pe.lr_plus: inf, pe.dor: inf, pe.lr_minus: 0.5},
    ),
    "ties at the cut": (
        {"y": [1, 1, 0, 0, 0], "s": [0.9, 0.5, 0.5, 0.5, 0.1]},
        {},
        {pe.precision_at_k(2): 2 / 3, pe.break_even: 2 / 3, pe.auc_tie_bound: 1 / 6},
    ),
    "a rating that nobody gave": (
        {"y": [1, 2, 4, 4], "p": [1, 2, 2, 4]},
        MACRO,
        {pe.kappa_linear: 1 - (2 / 4) / (22 / 16)},
    ),
    "only the positive class": (
        {"y": [2, 2], "s": [0.9, 0.1]},
        {"positive": 2},
        {pe.recall: 0.5, pe.kappa_linear: 0},
    ),
}

# name: (columns, options, metric, message)
ERRORS = {
    "unknown positive text": (FRAUD, {}, AUC, "positive"),
    "positive in another case": (FRAUD, {"positive": "Fraud"}, AUC, "Fraud"),
    "unknown positive number": (TWOS, {}, AUC, "positive"),
    "text against numbers": (
        {"y": [1, 0, 1], "p": list("101")},
        {},
        pe.f1,
        "(Int64|i64).*(String|str)",
    ),
    "two spellings": (
        {"y": ["Yes", "yes ", "No"], "p": ["Yes", "No", "No"]},
        MACRO,
        pe.f1,
        "Yes.*yes ",
    ),
    "NaN score": ({"y": [1, 0, 1, 0], "s": [nan, 0.6, 0.4, 0.2]}, {}, AUC, "NaN"),
    "negative weight": ({"y": [1, 0, 1], "p": [1, 1, 1], "w": [2, -1, 1]}, {}, pe.f1, "negative"),
    "logits without a threshold": (LOGITS, {}, pe.f1, "threshold="),
}


def call(function, columns, *args, **options):
    arguments = {ARGUMENTS[name]: name for name in columns}
    return function(pl.DataFrame(columns), *args, **arguments, **options)


@both_routes
@pytest.mark.parametrize(("columns", "options", "values"), VALUES.values(), ids=VALUES)
def test_value(route, columns, options, values):
    found = {metric: call(route, columns, metric, **options) for metric in values}
    assert found == close_to(values)


@both_routes
@pytest.mark.parametrize(("columns", "options", "metric", "message"), ERRORS.values(), ids=ERRORS)
def test_error(route, columns, options, metric, message):
    with raises(route, message):
        call(route, columns, metric, **options)


@pytest.mark.parametrize(
    ("columns", "options", "counts"),
    [(ALL_NEGATIVE, {}, [3, 0, 0, 0]), (NO_ROWS, {"classes": [0, 1]}, [0, 0, 0, 0])],
)
def test_matrix_keeps_absent_classes(columns, options, counts):
    matrix = call(pe.confusion, columns, **options)
    assert matrix.select("truth", "pred").rows() == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert matrix["n"].to_list() == counts


@pytest.mark.parametrize("columns", [NULL_SCORE, NULL_TRUTH])
def test_null_row_is_counted(columns):
    assert call(pe.group_metrics, columns).select("n", "n_missing").row(0) == (3, 1)


def test_weightless_row_makes_no_point():
    assert call(pe.pr, WEIGHTLESS)["threshold"].to_list() == [0.8, 0.5, 0.3]
    assert call(pe.roc, WEIGHTLESS)["threshold"].to_list() == [inf, 0.8, 0.5, 0.3]


def test_fold_with_one_class_is_counted_as_undefined():
    frame = pl.DataFrame(
        {"fold": list("aabbcc"), "y": [0, 1, 0, 1, 0, 0], "s": [0.1, 0.2, 0.6, 0.7, 0.3, 0.4]}
    )
    result = frame.eval.cv_metrics("y", score="s", metrics="auc")
    assert result.select("mean", "n_folds", "n_undefined", "pooled").row(0) == (1, 2, 1, 5 / 8)
