"""Metrics of arrays agree with scikit-learn and with the verb's read, in every form of array."""

import inspect

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal
from scipy.sparse import csr_array, csr_matrix
from sklearn import metrics as sk

import polars_eval as pe
from polars_eval._expressions.direct import Direct
from polars_eval._metrics.metric import BUILT_IN
from tests.routes import by_arrays, by_verb, close_to

RNG = np.random.default_rng(0)
Y = RNG.integers(2, size=200)
P = (0.1 + 0.25 * Y + 0.55 * RNG.random(200)).round(2)
PRED, W = (P >= 0.5).astype(int), RNG.exponential(size=200)
CLASS, MATRIX = RNG.integers(3, size=200), RNG.dirichlet([1, 1, 1], 200)
NAMES = np.array(["cat", "ant", "bee"])
HOT, SCORES = RNG.integers(2, size=(200, 4)), RNG.random((200, 4))
FORMS = {
    "numpy": np.asarray,
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "polars": pl.Series,
    "pandas": lambda x: pd.Series(x, index=RNG.permutation(len(x))),
    "nullable": lambda x: pd.Series(x).convert_dtypes(),
    "arrow": pa.array,
    "column": lambda x: x[:, None],
    "frame": pd.DataFrame,
    "objects": lambda x: x.astype(object),
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "strided": lambda x: x.repeat(2)[::2],
}


@pytest.mark.parametrize("weight", [None, W], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("ours", "theirs", "inputs", "options"),
    [
        (pe.roc_auc, sk.roc_auc_score, (Y, P), {}),
        (pe.average_precision, sk.average_precision_score, (2 * Y - 1, P), {}),
        (pe.log_loss, sk.log_loss, (Y == 1, P), {}),
        (pe.log_loss, sk.log_loss, (Y, np.c_[1 - P, P]), {}),
        (pe.log_loss, sk.log_loss, (CLASS, MATRIX), {}),
        (pe.brier, sk.brier_score_loss, (Y * 1.0, P), {}),
        (pe.f1, sk.f1_score, (Y, PRED), {}),
        (pe.mcc, sk.matthews_corrcoef, (Y + 1, PRED + 1), {}),
        (pe.accuracy, sk.accuracy_score, (NAMES[Y], NAMES[PRED]), {}),
        (pe.f1, sk.f1_score, (NAMES[CLASS], NAMES[MATRIX.argmax(1)]), {"average": "macro"}),
        (pe.f1, sk.f1_score, (HOT, SCORES > 0.5), {"average": "samples"}),
        (pe.f1, sk.f1_score, (csr_matrix(HOT), csr_array(SCORES > 0.5)), {"average": "micro"}),
        (pe.recall, sk.recall_score, (HOT.tolist(), pd.DataFrame(HOT[::-1])), {"average": "macro"}),
        (pe.roc_auc, sk.roc_auc_score, (HOT, SCORES), {"average": "macro"}),
        (pe.top_k_accuracy(2), sk.top_k_accuracy_score, (CLASS, MATRIX.tolist()), {}),
        (pe.r2, sk.r2_score, (P, W), {}),
        (pe.mae, sk.mean_absolute_error, (CLASS, P), {}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_values_are_scikit_learn_s(ours, theirs, inputs, options, weight):
    # A row without any label, predicted so, is wholly right.
    empty = {"zero_division": 0} if options.get("average") == "samples" else {}
    expected = theirs(*inputs, sample_weight=weight, **options, **empty)
    if empty:
        expected += np.average(~np.c_[inputs].any(axis=1), weights=weight)
    found = ours(*inputs, weight=weight, **options)
    assert type(found) is float
    assert found == close_to(expected)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_array(form):
    assert pe.roc_auc(form(Y), form(P)) == close_to(sk.roc_auc_score(Y, P))
    found = pe.f1(form(NAMES[Y]), form(NAMES[PRED]), positive="cat", weight=form(W))
    assert found == close_to(sk.f1_score(Y, PRED, pos_label=0, sample_weight=W))


def test_scores_per_class_by_name_or_by_classes():
    expected = sk.roc_auc_score(CLASS, MATRIX, multi_class="ovr")
    by_name = dict(zip(NAMES.tolist(), MATRIX.T, strict=True))
    for score in (by_name, pd.DataFrame(by_name), pl.DataFrame(by_name)):
        assert pe.roc_auc(NAMES[CLASS], score, average="macro") == close_to(expected)
    assert pe.roc_auc(NAMES[CLASS], MATRIX, average="macro", classes=NAMES) == close_to(expected)


def test_other_inputs_are_arrays_too():
    assert pe.recall([1, 1, 0], score=[0.2, 0.6, 0.9], threshold=[0.1, 0.7, 0.5]) == 0.5
    assert pe.tp([1, 1, 0], [1, 1, 0], count=[2, 3, 4]) == 5
    assert pe.selection_rate(score=[0.2, 0.6], threshold=0.5) == 0.5
    assert pe.mean("grade")(grade=[1, 2.5], weight=[3, 1]) == 5.5 / 4
    assert pe.total_cost({(1, 0): "sum"})([1, 1, 0], [0, 1, 0], sum=[7, 8, 9]) == 7
    assert pe.f1([["a"], ["a", "b"]], [["a"], []], average="micro") == 0.5


def test_lists_of_labels_that_have_one_length_are_not_multi_hot():
    assert pe.precision([[0], [1, 2]], [[0, 1], [0, 1]], average="micro", classes=range(3)) == 0.5
    assert pe.precision([[0], [1]], [[0], [0]], average="micro", classes=[0, 1]) == 0.5


def test_undefined_is_none():
    assert pe.roc_auc([1, 1], [0.2, 0.3]) is None
    assert pe.precision([1, 0], [0, 0]) is None
    assert pe.f1([], []) is None
    assert pe.mae(np.array([]), np.array([])) is None
    assert pe.mae([1], [2], weight=[0]) is None


@pytest.mark.parametrize(
    "score",
    [[0, 0.8, None], pd.Series([0, 0.8, np.nan]), np.ma.array([0, 0.8, 0.9], mask=[0, 0, 1])],
)
def test_rows_that_are_left_out_are_counted_aloud(score):
    with pytest.warns(pe.EvalWarning, match="leaves out 1 of 3 rows"):
        assert pe.roc_auc([0, 1, 0], score) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pe.f1([1, 0], [1]), "truth= has 2, pred= has 1"),
        (lambda: pe.f1([1, 0], "y_pred"), "pred= cannot be read from this str"),
        (lambda: pe.f1([1, 0], [1, 0], weight=2), "weight= cannot be read"),
        (lambda: pe.f1({0, 1}, {0, 1}), "truth= cannot be read from this set"),
        (lambda: pe.accuracy(["a", 1], ["a", "1"]), "values of one type"),
        (lambda: pe.accuracy([1, "a"], ["1", "a"]), "values of one type"),
        (lambda: pe.roc_auc([1, 0], np.ones((2, 2, 2))), "3 dimensions"),
        (lambda: pe.roc_auc([1, 0], np.array([0.1, np.nan])), "holds NaN.*same to the array"),
        (lambda: pe.roc_auc([1, 0], {0: [0.5], 1: [0.5, 0.4]}), "score= cannot be read"),
        (lambda: pe.roc_auc([1, 0]), "no column 'y_score'"),
        (lambda: pe.f1([1, 0], [1, None]), "no answer where there is a truth"),
        (lambda: pe.f1(Y, P), "holds fractions"),
        (lambda: pe.f1(Y, PRED, average="none"), "group_metrics"),
        (lambda: pe.accuracy(CLASS, CLASS + 1), "number the classes differently"),
        (lambda: pe.accuracy(Y, 2 * Y - 1), "number the classes differently"),
        (lambda: pe.f1(Y, score=P / 2 + 0.5), "below 0.5"),
        (lambda: pe.roc_auc(np.eye(3)[CLASS], MATRIX, average="macro"), "as if multiclass"),
        (lambda: pe.log_loss(CLASS, MATRIX * 1.1 / MATRIX.max()), "outside|more than 1"),
        (lambda: pe.mean("n")(n=[5, 7]), "name of a result column"),
        (lambda: pe.mae(MATRIX, MATRIX), "must hold numbers"),
        (lambda: pe.f1(*[csr_array((10**5, 10**5))] * 2, average="macro"), "too many"),
    ],
)
def test_bad_arrays_are_refused(call, message):
    with pytest.raises(pe.EvalError, match=message):
        call()


def test_an_unknown_keyword_is_named():
    with pytest.raises(TypeError, match="sample_weight"):
        pe.f1(Y, PRED, sample_weight=W)


def test_many_rows():
    y, p = np.tile(Y, 2000), np.tile(P, 2000)
    assert pe.roc_auc(y, p) == close_to(sk.roc_auc_score(Y, P))


@pytest.mark.parametrize("metric", BUILT_IN.values(), ids=BUILT_IN)
def test_every_metric_of_arrays_is_the_verb_s(metric):
    log = pl.DataFrame({"truth": Y, "pred": PRED, "score": P})
    if metric.needs(["auto"]).numbers:
        log = pl.DataFrame({"truth": P, "pred": W})
    taken = inspect.signature(metric).parameters.values()
    inputs = {p.name: p.name for p in taken if p.kind is p.POSITIONAL_OR_KEYWORD}
    assert by_arrays(log, metric, **inputs) == close_to(by_verb(log, metric, **inputs))


GAPS = pl.DataFrame({"y_true": Y, "y_score": P}).with_columns(
    pl.when(pl.int_range(200) % step > 0).then(name).alias(name)
    for name, step in {"y_true": 7, "y_score": 11}.items()
)


@pytest.mark.parametrize(
    ("log", "arguments"),
    [
        (GAPS, {"metrics": ["confusion", "ranking", "probability"]}),
        (GAPS.with_columns(y_weight=W), {"metrics": ["confusion", "probability"]}),
        (GAPS, {"truth": 1 - pl.col("y_true"), "positive": 0, "threshold": 0.4}),
        (GAPS.with_columns(y_pred=pl.lit(0, pl.UInt8)), {"metrics": "confusion"}),
        (GAPS.with_columns(y_pred=W, y_weight=P), {"metrics": "regression"}),
        (GAPS, {"metrics": pe.mean("y_score")}),
        (
            pl.DataFrame({"y_true": NAMES[Y], "y_pred": NAMES[PRED]}).cast(pl.Categorical),
            {"positive": "cat"},
        ),
    ],
)
def test_a_small_frame_gives_what_the_read_does(log, arguments, monkeypatch):
    expected, rows, of = pe.group_metrics(log.lazy(), **arguments).collect(), [], Direct.of
    monkeypatch.setattr(Direct, "of", lambda *given: rows.append(of(*given)) or rows[-1])
    assert_frame_equal(pe.group_metrics(log, **arguments), expected, rel_tol=1e-12)
    assert rows[0] is not None
