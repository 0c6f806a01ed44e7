"""One table of bad logs, which the verbs and the expressions must both refuse."""

from decimal import Decimal

import polars as pl
import pytest

import polars_eval as pe
from tests.routes import both_routes, raises

NAN, INF = float("nan"), float("inf")
NOW = 1_700_000_000_000_000_000
SCORE, PRED = {"score": "s"}, {"pred": "p"}
MACRO = PRED | {"average": "macro"}
ABC = SCORE | {"classes": ["a", "b", "c"]}
VECTOR = pl.Series(
    [{"type": 1, "values": [0.8, 0.2]}],
    dtype=pl.Struct(
        {
            "type": pl.Int8,
            "size": pl.Int32,
            "indices": pl.List(pl.Int32),
            "values": pl.List(pl.Float64),
        }
    ),
)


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
    "nanoseconds": (pe.mae, {"p": [NOW + 10, NOW]}, [NOW, NOW + 10], PRED, "too large for Float64"),
    "negative nanoseconds": (pe.r2, {"p": [0, -NOW]}, [0, 1], PRED, "too large for Float64"),
    "huge Decimal": (pe.rmse, {"p": [1.0]}, [Decimal(NOW)], PRED, "too large for Float64"),
    "more rows than Int64 counts": (
        pe.f1,
        {"p": [0, 1] * 600, "c": [2**53 - 1] * 1200},
        [0, 1] * 600,
        PRED | {"count": "c"},
        "too large for a count",
    ),
    "weights that add up to infinity": (
        pe.f1,
        {"p": [1, 1], "w": [1e308, 1e308]},
        [1, 1],
        PRED | {"weight": "w"},
        "too large to add up",
    ),
    "Spark vector": (pe.log_loss, {"s": VECTOR}, [0], SCORE | {"classes": [0, 1]}, "Spark vector"),
    "one class of it": (pe.roc_auc, {"s": VECTOR}, [0], SCORE | {"positive": 1}, "Spark vector"),
    "sharp s": (
        pe.f1,
        {"p": ["Straße", "Weg"]},
        ["STRASSE", "Weg"],
        MACRO,
        "differ only in case.*to_uppercase",
    ),
    "final sigma": (pe.f1, {"p": ["οδος", "x"]}, ["οδοσ", "x"], MACRO, "differ only in case"),
    "case of scored classes": (
        pe.log_loss,
        {"s": [0.5, 0.5]},
        ["a", "A"],
        {"score": {"a": "s", "A": "s"}},
        "differ only in case",
    ),
    "repeated header": (pe.f1, {"p": ["a", "b", "p"]}, ["a", "b", "y"], MACRO, "header row"),
    "one score for three classes": (
        pe.brier,
        {"s": [0.1, 0.2, 0.3]},
        [0, 1, 2],
        {"score": pl.col("s").reverse(), "classes": [0, 1, 2]},
        "score per class",
    ),
}


@both_routes
@pytest.mark.parametrize(("metric", "columns", "truth", "given", "message"), BAD.values(), ids=BAD)
def test_a_bad_log_is_refused(route, metric, columns, truth, given, message):
    log = pl.DataFrame({"y": truth, **columns}, strict=False)
    with raises(route, message):
        route(log, metric, truth="y", **given)


@both_routes
@pytest.mark.parametrize(
    "given",
    [
        {"score": pl.col("s").head(1)},
        {"score": pl.col("s").filter(pl.col("y") == 1)},
        {"score": "s", "weight": pl.col("y").unique()},
    ],
)
def test_inputs_of_different_lengths_are_refused(route, given):
    log = pl.DataFrame({"y": [0, 1, 1], "s": [0.1, 0.2, 0.3]})
    with raises(route, "has another length.*filter the frame"):
        route(log, pe.roc_auc, truth="y", **given)


@both_routes
def test_inputs_that_turn_out_to_be_of_one_length_are_read(route):
    log, kept = pl.DataFrame({"y": [0, 1, 0], "s": [0.1, 0.2, 0.3]}), pl.col("s") < 0.3
    assert route(log, pe.roc_auc, truth="y", score=pl.lit(log["s"])) == 0.5
    filtered = {"truth": pl.col("y").filter(kept), "score": pl.col("s").filter(kept)}
    assert route(log, pe.roc_auc, **filtered) == 1


@both_routes
def test_a_dotless_i_is_another_letter(route):
    log = pl.DataFrame({"y_true": ["kır", "kir"], "y_pred": ["kır", "kır"]})
    assert route(log, pe.accuracy) == 0.5


@pytest.mark.parametrize(
    "value",
    [pe.f1("yy", "y", average="macro"), pe.log_loss("y", "yy"), pe.mae("y", "y", weight="yy")],
    ids=["truth", "score", "weight"],
)
def test_a_misspelt_column_in_an_expression_gives_a_short_error(value):
    with pytest.raises(pe.EvalError, match="no column 'yy'") as caught:
        pl.DataFrame({"y": [0, 1]}).select(value)
    assert len(str(caught.value)) < 600


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        (["y_pred"], "Its columns are 'y_pred'"),
        (["y_pred", "y_pred2", "label"], "Choose from 'label'"),
        (["y_pred", "ytrue"], "Did you mean 'ytrue'"),
        (["y_true"], "Its columns are 'y_true'"),
    ],
)
def test_no_input_is_offered_in_place_of_another(columns, advice):
    with pytest.raises(pe.EvalError, match=advice):
        pe.confusion(pl.DataFrame({name: [1] for name in columns}))


@pytest.mark.parametrize(
    "call",
    [
        lambda log: pe.group_metrics(log, metrics=pe.Metric("x")),
        lambda log: pe.thresholds(log, metrics=pe.Metric("x")),
        lambda log: pe.fbeta(1e200),
        lambda log: pe.top_k_accuracy(10**40),
        lambda log: pe.cost({(0, 1): 10**400}),
        lambda log: pe.roc(log, max_points=10**40),
        lambda log: pe.intervals(log, level=10**400),
        lambda log: pe.thresholds(log, cost_fp=10**400),
        lambda log: pe.best_threshold(log, at_most={"fp": 10**400}),
    ],
)
def test_an_unusable_argument_gets_our_error(call):
    with pytest.raises(pe.EvalError):
        call(pl.DataFrame({"y_true": [0, 1], "y_score": [0.1, 0.9]}))


def test_a_series_of_another_length_is_refused():
    with pytest.raises(pe.EvalError, match="has another length"):
        pe.roc(pl.DataFrame({"y_true": [0, 1, 1]}), score=pl.lit(pl.Series([0.1, 0.2])))
