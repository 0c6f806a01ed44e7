"""One table of bad logs, which the verbs and the expressions must both refuse."""

import polars as pl
import pytest

import polars_eval as pe
from tests.routes import both_routes, raises

NAN, INF = float("nan"), float("inf")
SCORE, PRED = {"score": "s"}, {"pred": "p"}
MACRO = PRED | {"average": "macro"}
ABC = SCORE | {"classes": ["a", "b", "c"]}


def array(rows):
    return pl.Series(rows, dtype=pl.Array(pl.Float64, len(rows[0])))


def labelled(*rows):
    return [[{"label": label, "score": 0.3} for label in row] for row in rows]


# The metric, the log besides y, y, the arguments, and a part of the message.
BAD = {
    "NaN score": (pe.roc_auc, {"s": [0.1, NAN]}, [0, 1], SCORE, "holds NaN"),
    "text score": (pe.roc_auc, {"s": ["0,1", "0,7"]}, [0, 1], SCORE, "must hold numbers"),
    "logit": (pe.log_loss, {"s": [-2.0, 3.0]}, [0, 1], SCORE, r"outside \[0, 1\].*pe.softmax"),
    "logit at 0.5": (pe.f1, {"s": [-2.0, 3.0]}, [0, 1], SCORE, "Pass threshold="),
    "negative weight": (
        pe.f1,
        {"p": [0, 1], "w": [1, -1]},
        [0, 1],
        PRED | {"weight": "w"},
        "negative",
    ),
    "infinite weight": (
        pe.f1,
        {"p": [0, 1], "w": [1, INF]},
        [0, 1],
        PRED | {"weight": "w"},
        "infinite",
    ),
    "half a row": (
        pe.f1,
        {"p": [0, 1], "c": [1, 0.5]},
        [0, 1],
        PRED | {"count": "c"},
        "has fractions",
    ),
    "infinite number": (pe.mae, {"p": [1, INF]}, [0.0, 1.0], PRED, "is infinite"),
    "third class": (
        pe.roc_auc,
        {"s": [0.1, 0.2, 0.3]},
        [1, 2, 3],
        SCORE | {"positive": 1},
        "binary question",
    ),
    "no positive": (pe.roc_auc, {"s": [0.1, 0.2]}, [1, 2], SCORE, "positive class is not known"),
    "fractions": (pe.f1, {"p": [0.2, 0.7]}, [0, 1], MACRO, "probabilities as score="),
    "text and numbers": (pe.f1, {"p": [0, 1]}, ["0", "1"], MACRO, "never equal"),
    "case": (pe.f1, {"p": ["a", "A"]}, ["a", "b"], MACRO, "differ only in case"),
    "missing as text": (pe.f1, {"p": ["a", "NA"]}, ["a", "b"], MACRO, "marks a missing value"),
    "unlisted class": (
        pe.f1,
        {"p": ["a", "d"]},
        ["a", "b"],
        MACRO | {"classes": ["a", "b"]},
        "outside the classes",
    ),
    "short list": (pe.log_loss, {"s": [[0.5, 0.5]]}, ["a"], ABC, "length differs"),
    "NaN in a row": (
        pe.top_k_accuracy(2),
        {"s": array([[0.1, NAN, 0.3]])},
        [0],
        SCORE,
        "holds NaN",
    ),
    "logits in a row": (pe.log_loss, {"s": array([[2.0, -1.0, 0.5]])}, [0], SCORE, "pe.softmax"),
    "all certain": (
        pe.log_loss,
        {"s": [[1.0, 1.0, 1.0]]},
        ["a"],
        ABC,
        "sums to more than 1.*pe.softmax",
    ),
    "sigmoids": (
        pe.log_loss,
        {"s": array([[0.88, 0.27, 0.62]])},
        [0],
        SCORE,
        "sums to more than 1",
    ),
    "class past the Array": (
        pe.log_loss,
        {"s": array([[0.2, 0.3, 0.5]])},
        [3],
        SCORE,
        "outside the classes",
    ),
    "text and an Array": (
        pe.log_loss,
        {"s": array([[0.2, 0.3, 0.5]])},
        ["a"],
        SCORE,
        "Pass classes=",
    ),
    "one score for top-k": (pe.top_k_accuracy(2), {"s": [0.2]}, [0], SCORE, "a score per class"),
    "unlisted label": (pe.log_loss, {"s": labelled("ad")}, ["a"], ABC, "outside the classes"),
    "label twice": (pe.log_loss, {"s": labelled("aba")}, ["a"], ABC, "twice in one row"),
    "labels of accuracy": (
        pe.accuracy,
        {"p": [0, 1]},
        [0, 1],
        PRED | {"labels": [1]},
        "all classes at once",
    ),
    "labels of one class": (
        pe.f1,
        {"p": [0, 1]},
        [0, 1],
        PRED | {"labels": [1], "average": "binary"},
        "only one",
    ),
    "unknown labels": (
        pe.f1,
        {"s": [[0.2, 0.3, 0.5]]},
        ["a"],
        ABC | {"labels": ["z"]},
        "labels= names 'z'",
    ),
}


@both_routes
@pytest.mark.parametrize(("metric", "columns", "truth", "given", "message"), BAD.values(), ids=BAD)
def test_a_bad_log_is_refused(route, metric, columns, truth, given, message):
    log = pl.DataFrame({"y": truth, **columns}, strict=False)
    with raises(route, message):
        route(log, metric, truth="y", **given)
