"""Bad input to an expression fails with our message, and unusual good input does not."""

import inspect
import pickle
import re
from datetime import date
from decimal import Decimal
from math import inf, nan

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests.routes import by_arrays

ABC = ["a", "b", "c"]
LISTS = [[0.5, 0.3, 0.2], [0.1, 0.9]]
TEXT_DTYPES = [pl.String, pl.Categorical, pl.Enum(["b", "a"])]
NO_NUMBERS = [*(pl.Series(["a", "b"], dtype=d) for d in TEXT_DTYPES), [date(2025, 1, 1)] * 2]


class Asked:
    """One question, for the expression and for the verb."""

    def __init__(self, metric, *args, **kwargs):
        self.metric, self.arguments = (
            metric,
            inspect.signature(metric).bind(*args, **kwargs).arguments,
        )


BAD_DATA = [
    (Asked(pe.roc_auc, "y", "s"), {"s": [nan, 0.1]}, "score column 's' holds NaN"),
    (Asked(pe.roc_auc, "y", "s"), {"s": ["0,5", "NA"]}, "'s' must hold numbers.*decimal_comma"),
    (Asked(pe.f1, "y", score="s"), {"s": ["0.5", "NA"]}, "'s' must hold numbers.*null_values"),
    (Asked(pe.f1, "y", score="s"), {"s": [0.2, -1.5]}, "outside .0, 1.*threshold="),
    (Asked(pe.log_loss, "y", "s"), {"s": [0.2, 1.5]}, "log_loss needs probabilities"),
    (Asked(pe.roc_auc, "y", "s", average="micro"), {"s": [0.2, 1.5]}, "micro average"),
    (Asked(pe.f1, "y", "p", weight="w"), {"w": [1, -1]}, "'w' has negative"),
    (Asked(pe.f1, "y", "p", weight="w"), {"w": [1, inf]}, "'w' has negative or infinite"),
    (Asked(pe.mae, "y", "p", weight="w"), {"w": [1, nan]}, "'w' holds NaN"),
    (Asked(pe.f1, "y", "p", count="w"), {"w": [1, 0.5]}, "'w' has fractions"),
    (Asked(pe.mae, "y", "s"), {"s": [inf, 0]}, "'s' is infinite"),
    (Asked(pe.roc_auc, "y", "s"), {"y": [2, 1]}, "'y' has the classes 1, 2.*positive="),
    (Asked(pe.f1, "y", "p"), {"y": [0, -1]}, "binary question.*-1, 0, 1"),
    (Asked(pe.f1, "y", "p"), {"p": [0.3, 1.0]}, "'p' holds fractions"),
    (Asked(pe.f1, "y", "p"), {"p": [nan, 0.0]}, "'p' holds NaN.*fill_nan"),
    (Asked(pe.accuracy, "y", "p"), {"p": [0.3, 1.0]}, "'p' holds fractions.*score="),
    (Asked(pe.accuracy, "y", "p"), {"y": [nan, 1.0]}, "'y' holds NaN"),
    (
        Asked(pe.accuracy, "y", "p"),
        {"p": ["1", "0"]},
        "'y' is Int64 and the pred column 'p' is String",
    ),
    (Asked(pe.f1, "y", "p"), {"p": ["1", "0"]}, "'p' is String.*null_values"),
    *(
        (
            Asked(pe.roc_auc, "y", "s"),
            {"y": pl.Series(["a", "b"], dtype=dtype)},
            "Name it in positive=",
        )
        for dtype in TEXT_DTYPES
    ),
    (Asked(pe.roc_auc, "y", "s", positive="1"), {}, "cannot be a class"),
    (Asked(pe.roc_auc, "y", "s", positive=1), {"y": ["1", "0"]}, "cannot be a class"),
    (Asked(pe.roc_auc, "y", "s", positive="c"), {"y": ["a", "b"]}, "positive='c' is neither"),
    (Asked(pe.roc_auc, "y", "s", positive="A"), {"y": ["a", "a"]}, "Did you mean 'a'"),
    (
        Asked(pe.roc_auc, "y", "s", positive="a"),
        {"y": ["a", "NA"]},
        "'NA' .* marks a missing value",
    ),
    (Asked(pe.kappa, "y", "p"), {"y": ["Yes", "yes "], "p": ["No"] * 2}, "'Yes', 'yes ' .* differ"),
    (Asked(pe.kappa, "y", "p"), {"y": ["é", "e\u0301"], "p": ["é"] * 2}, "invisible"),
    (Asked(pe.f1, "y", "p"), {"y": [Decimal("1.0"), Decimal("0.1")]}, "'y' holds fractions"),
    (Asked(pe.kappa, "y", "p"), {"y": ["a", " "], "p": ["a"] * 2}, "' ' .* is empty"),
    (Asked(pe.kappa, "y", "p", classes=[1, 2, 3]), {}, "holds 0, outside the classes 1, 2, 3"),
    (Asked(pe.f1, "y", "p", classes=[-1, 1]), {}, "holds 0, outside the classes -1, 1"),
    (
        Asked(pe.log_loss, "y", {1: "s", 2: "s"}),
        {"s": [0.5, 0.5]},
        "holds 0, outside the classes 1, 2",
    ),
    (Asked(pe.log_loss, "y", "s", classes=[0, 1, 2]), {"s": LISTS}, "length differs"),
    (Asked(pe.log_loss, "y", "s", classes=[0, 1, 2]), {}, "binary question"),
    (Asked(pe.roc_auc, "y", "s"), {"s": [{"a": 0.4, "b": 0.6}] * 2}, "cannot be a class"),
    (
        Asked(pe.roc_auc, "y", "s", positive=1),
        {"s": [{"a": 0.4, "b": 0.6}] * 2},
        "cannot be a class",
    ),
    (
        Asked(pe.accuracy, "y", score="s", classes=ABC[:2]),
        {"y": ABC[:2], "s": [{"a": 0.1, "b": 0.2, "c": 0.7}] * 2},
        "Give each class a score",
    ),
    (Asked(pe.roc_auc, "y", "s", positive=1), {"s": LISTS}, "Pass classes="),
    (Asked(pe.kappa_linear, "y", "p"), {"y": ["a", "b"], "p": ["a"] * 2}, "needs the order"),
    (Asked(pe.cost({(1, 2): 1}), "y", score="s"), {}, "names 2"),
    (Asked(pe.cost({("A", "b"): 1}), "y", "p"), {"y": ["a", "b"], "p": ["b"] * 2}, "names 'A'"),
    (Asked(pe.cost({("1", "0"): 1}), "y", "p"), {}, "cannot be a class"),
    *(
        (expression, {"x": values}, "'x' must hold numbers")
        for expression in (
            Asked(pe.mae, "y", "x"),
            Asked(pe.r2, "x", "s"),
            Asked(pe.mean("x")),
            Asked(pe.f1, "y", "p", weight="x"),
            Asked(pe.f1, "y", score="s", threshold="x"),
            Asked(pe.cost({(1, 0): "x"}), "y", "p"),
            Asked(pe.log_loss, "y", {0: "s", 1: "x"}),
        )
        for values in (*NO_NUMBERS, LISTS, [{"a": 1}] * 2)
    ),
    *(
        (Asked(metric, "y", score="s"), {"s": values}, "'s' must hold numbers")
        for metric in (pe.roc_auc, pe.f1, pe.log_loss)
        for values in NO_NUMBERS
    ),
]


def frame(**columns):
    base = {"g": [0, 0], "y": [1, 0], "p": [1, 1], "s": [0.8, 0.1]}
    return pl.DataFrame(base | columns, strict=False)


@pytest.mark.parametrize(("asked", "columns", "message"), BAD_DATA, ids=lambda _: "")
def test_bad_data_fails_with_the_verb_s_message(asked, columns, message):
    log, expression = frame(**columns).lazy(), asked.metric(**asked.arguments)
    average = "binary" if asked.metric is pe.f1 else "auto"
    with pytest.raises(pe.EvalError, match=message) as of_verb:
        log.eval.group_metrics(
            metrics=asked.metric, **{"average": average} | asked.arguments
        ).collect()
    for query in (log.select(expression), log.group_by("g").agg(expression)):
        with pytest.raises(pe.EvalError) as caught:
            query.collect()
        assert str(caught.value).splitlines()[0] == str(of_verb.value)


@pytest.mark.parametrize(("asked", "columns", "message"), BAD_DATA, ids=lambda _: "")
def test_bad_data_fails_alike_in_memory_and_in_arrays(asked, columns, message):
    log, metric = frame(**columns), asked.metric
    average = "binary" if metric is pe.f1 else "auto"
    with pytest.raises(pe.EvalError, match=message):
        log.eval.group_metrics(metrics=metric, **{"average": average} | asked.arguments)
    with pytest.raises(pe.EvalError, match=re.sub(r"'[ypswx]'(?=[ .])", r"'\\w+'", message)):
        by_arrays(log, metric, **asked.arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pe.f1("y", "p", average="none"), "group_metrics"),
        (lambda: pe.f1("y", "p", average="marco"), "Did you mean 'macro'"),
        (lambda: pe.f1("y", "p", threshold=0.3), "does not go with pred="),
        (lambda: pe.f1("y", ["p", "q"]), "several models"),
        (lambda: pe.f1("y", pl.col("p", "q")), "one column"),
        (lambda: pe.f1("y", "p", classes=ABC), "binary question"),
        (lambda: pe.f1("y", "p", classes=ABC[:2], positive="z"), "not among the classes"),
        (lambda: pe.top_k_accuracy(2)("y", "s", positive="a"), "score per class"),
    ],
)
def test_bad_arguments_raise_before_any_row_is_read(call, message):
    with pytest.raises(pe.EvalError, match=message):
        frame(y=ABC[:2], p=ABC[:2], q=ABC[:2]).lazy().select(call()).collect_schema()


def test_the_score_may_be_a_key():
    log = frame().lazy().group_by("s", maintain_order=True)
    assert log.agg(pe.brier("y", "s")).collect()["brier"].to_list() == pytest.approx([0.04, 0.01])


def test_a_number_may_be_a_key():
    log = frame().lazy().group_by("s", maintain_order=True)
    assert log.agg(pe.mae("y", "s", weight="s")).collect()["mae"].to_list() == pytest.approx(
        [0.2, 0.1]
    )


def test_an_unknown_score_column_is_an_error():
    with pytest.raises(pe.EvalError, match="no column 'nope' for score="):
        frame().select(pe.roc_auc("y", "nope"))


@pytest.mark.parametrize("truth", TEXT_DTYPES)
@pytest.mark.parametrize("pred", TEXT_DTYPES)
def test_text_dtypes_mix(truth, pred):
    log = frame(y=pl.Series(["a", "b"], dtype=truth), p=pl.Series(["a", "a"], dtype=pred))
    values = log.select(pe.accuracy("y", "p"), pe.f1("y", "p", positive="a"))
    assert values.row(0) == pytest.approx((1 / 2, 2 / 3))


@pytest.mark.parametrize("truth", [pl.Boolean, pl.UInt8, pl.Int64, pl.Float32])
@pytest.mark.parametrize("pred", [pl.Boolean, pl.Int8, pl.Float64])
def test_number_dtypes_mix(truth, pred):
    log = frame().cast({"y": truth, "p": pred})
    values = log.select(pe.accuracy("y", "p"), pe.f1("y", "p"), pe.kappa_linear("y", "p"))
    assert values.row(0) == pytest.approx((1 / 2, 2 / 3, 0))


@pytest.mark.parametrize(
    ("expression", "columns", "value"),
    [
        (pe.roc_auc("y", "s"), {"s": [2**62 + 1, 2**62]}, 1),
        (pe.fp("y", score="s", threshold=2**62 + 1), {"s": [2**62 + 1, 2**62]}, 0),
        (pe.fp("y", score="s", threshold=3.5), {"s": [4, 3]}, 0),
        (pe.roc_auc("y", "s", positive=2**62 + 1), {"y": [2**62 + 1, 2**62]}, 1),
        (pe.roc_auc("y", "s"), {"s": [0.0, -0.0]}, 0.5),
        (pe.roc_auc("y", "s", weight="p"), {"s": [0.0, -0.0]}, 0.5),
        (pe.roc_auc("y", "s"), {"s": [True, False]}, 1),
        (pe.tp("y", score="s"), {"s": [True, False]}, 1),
        (pe.brier("y", "s"), {"s": [Decimal("0.8"), Decimal("0.1")]}, 0.025),
        (pe.partial_auc(np.float32(0.5))("y", "s"), {}, 1),
        (pe.recall_at_fpr(np.float32(0.5))("y", "s"), {"s": [0.1, 0.8]}, 0),
        (pe.recall_at_precision(np.float32(0.5))("y", "s"), {"s": [0.1, 0.8]}, 1),
        (pe.top_k_accuracy(np.int64(1))("y", {0: "s", 1: "p"}), {}, 0.5),
        (pe.roc_auc("y", pl.lit(0.5)), {}, 0.5),
        (pe.accuracy("y", pl.lit(1)), {}, 0.5),
        (pe.tp("y", pl.lit(1), weight=pl.lit(3)), {}, 3),
        (pe.roc_auc(pl.col("y") == "a", -pl.col("s")), {"y": ["a", "b"]}, 0),
        (pe.accuracy("y", "p", classes=["a", "A"]), {"y": ["a", "A"], "p": ["a", "a"]}, 0.5),
        (pe.accuracy("y", "p", unanswered="drop"), {"p": [None, None]}, None),
        (pe.f1("y", "p"), {"y": [None, None]}, None),
        (pe.roc_auc("y", "s"), {"s": [None, None]}, None),
        (pe.mae("y", "s"), {"s": [None, None]}, None),
        (pe.roc_auc("*", "^s.$"), {"*": [1, 0], "^s.$": [0.1, 0.2], "s1": [1, 0]}, 0),
        (pe.f1(), {"y_true": [1, 0], "y_pred": [1, 1], "y_weight": [1, 2]}, 0.5),
    ],
    ids=lambda _: "",
)
def test_unusual_input_is_right(expression, columns, value):
    log = frame(**columns)
    assert log.select(expression).item() == pytest.approx(value)
    assert log.group_by("g").agg(expression).item(0, 1) == pytest.approx(value)


@pytest.mark.parametrize("labels", [(True, False), (1.0, 0.0), (-1, 1), ("*", "^.$"), ("a", "A")])
def test_a_structs_fields_are_named_after_the_classes(labels):
    first, second = map(str, labels)
    log = frame(y=labels, s=[{second: 0.3, first: 0.7}, {second: 0.6, first: 0.4}])
    brier = pe.brier("y", "s", classes=labels, positive=labels[0])
    assert log.select(brier).item() == pytest.approx((0.3**2 + 0.4**2) / 2)


def test_the_namespace_takes_the_expression_as_the_truth():
    assert frame().select(pl.col("y").eval.precision("p")).to_dicts() == [{"precision": 0.5}]
    assert next(iter(inspect.signature(pl.col("y").eval.roc_auc).parameters)) == "score"
    assert "ROC" in pl.col("y").eval.roc_auc.__doc__


def test_an_expression_pickles():
    expression = pe.f1("y", "p", average="macro") + pe.roc_auc("y", "s")
    assert frame().select(pickle.loads(pickle.dumps(expression))).item() == pytest.approx(4 / 3)


def test_an_array_of_scores_may_be_computed():
    scores = pl.Series([[0.3, 0.7], [0.6, 0.4], [0.5, 0.5]], dtype=pl.Array(pl.Float64, 2))
    log = pl.DataFrame({"y": [1, 0, 1], "s": scores, "kept": [True, True, False]})
    score = pl.when("kept").then("s")
    values = log.select(pe.brier("y", score), pe.mean_score(score, positive=1))
    assert values.row(0) == pytest.approx(((0.3**2 + 0.4**2) / 2, 0.55))
