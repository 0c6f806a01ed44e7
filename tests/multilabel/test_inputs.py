"""What a multilabel log may hold, and what it is told otherwise."""

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests.contract.verbs import LOG as BINARY
from tests.contract.verbs import every_call
from tests.multilabel.logs import NAMES, Tagged, lists, struct
from tests.routes import both_routes, by_expression, raises

LOG = Tagged.of(0)
TAGS = [["a", "b"], [], ["c"]]
MARKS = [[1, 0, 1], [0, 0, 1], [0, 1, 0]]


def log(truth, pred):
    return pl.DataFrame({"y_true": truth, "y_pred": pred})


@both_routes
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (log(MARKS, MARKS), r"'y_true' holds lists of only 0/1.*list\.to_array\("),
        (log([[2], [0], [1, 2]], MARKS), r"'y_pred' holds lists of only 0/1.*list\.to_array\("),
        (log([[True, False]], [[True, True]]), r"list\.to_array\("),
        (log(TAGS, ["a", "b", "c"]), r"pl\.concat_list\("),
        (log(TAGS, [[1], [2], []]), "never equal|both of whole numbers"),
        (log([["a", None]], [["a"]]), r"null inside a list.*list\.drop_nulls\(\)"),
        (log([[2.0, 3.0]], [[0.2, 0.7]]), "probabilities as score="),
        (log(TAGS, [["A"], [], []]), "differ only in case or spaces"),
        (log(TAGS, [[""], [], []]), "empty or marks a missing value"),
    ],
)
def test_wrong_lists(route, frame, message):
    with raises(route, message):
        route(frame, pe.f1, average="macro")


@pytest.mark.parametrize(
    ("frame", "arguments", "message"),
    [
        (log(["a", "b", "c"], TAGS), {}, r"truth=pl\.concat_list\('y_true'\)"),
        (log(np.array(MARKS), np.ones((3, 2))), {}, "2 places a row, but there are 3 labels"),
        (log(np.array(MARKS), np.array(MARKS) * 2), {}, r"holds 2.*arr\.to_list\(\)"),
        (log(np.array(MARKS), np.array(MARKS) / 2), {}, "Scores go in score="),
        (log(np.array(MARKS), TAGS), {}, "Pass classes=, in the order of each Array"),
        (log(TAGS, pl.Series([["a"]] * 3, dtype=pl.Array(str, 1))), {}, r"arr\.to_list\(\)"),
        (log(np.array(MARKS), [[5], [], []]), {}, "holds 5, outside the classes"),
        (log(MARKS, MARKS), {"classes": list("abc")}, r"list\.to_array\(K\)"),
        (log(struct(LOG.truth), struct(LOG.pred, list("abcde"))), {}, "one field for each"),
        (log([[2.0, np.nan]], [[2.0]]), {}, r"fill_nan\(None\).*in list\.eval\(\)"),
        (log(TAGS, TAGS), {"labels": ["d"], "metrics": "f1"}, "labels= names 'd'"),
        (log(TAGS, TAGS), {"positive": "a"}, r"list\.contains"),
        (log(TAGS, TAGS), {"average": "binary"}, "no one positive class"),
        (log([1, 2], [1, 3]), {"average": "samples"}, "has one class a row"),
        (LOG.frame, {"score": "w"}, "needs a score for each label"),
        (LOG.frame, {"metrics": "ece", "average": "samples"}, "ece needs many rows"),
        *(
            (LOG.frame, {"metrics": name}, f"{name} needs one class a row")
            for name in ("top_2_accuracy", "roc_auc_ovo", "kappa_linear")
        ),
        (LOG.frame, {"score": pl.col("y_score") - 1}, "a sigmoid of its own"),
        (LOG.frame, {"score": pl.col("y_score") * np.nan, "threshold": 0}, "holds NaN"),
        (
            LOG.frame,
            {
                "score": pl.col("y_score").arr.to_list().list.head(4 + pl.col("g")),
                "classes": range(5),
            },
            "length differs",
        ),
        (
            LOG.frame.with_columns(y_true=struct(LOG.truth)).drop("y_pred"),
            {},
            "Pass classes=, in the order of each list",
        ),
    ],
)
def test_wrong_forms(frame, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        frame.eval.group_metrics(**arguments)


@pytest.mark.parametrize("metric", [pe.f1, pe.roc_auc])
def test_an_expression_needs_an_average(metric):
    with raises(by_expression, "is multilabel, so it has no one positive class"):
        by_expression(LOG.frame, metric)
    assert by_expression(LOG.frame, metric, average="macro") == pytest.approx(
        LOG.frame.eval.group_metrics(metrics=metric)[metric.name].item()
    )


@both_routes
def test_classes_vouch_for_the_labels_0_and_1(route):
    frame = log([[0, 1], [1, 0]], [[0, 1], [1, 1]])
    assert route(frame, pe.recall, average="micro", classes=[0, 1]) == 3 / 4


@both_routes
def test_a_model_may_always_predict_the_same_two_labels(route):
    assert route(log([[0], [1, 2]], [[0, 1]] * 2), pe.recall, average="micro") == 2 / 3


@pytest.mark.parametrize(
    ("frame", "classes"), [(log(MARKS, MARKS), range(3)), (log([[0, 1, 1], [1]], [[0], []]), None)]
)
def test_lists_that_are_probably_multi_hot_are_refused(frame, classes):
    with pytest.raises(pe.EvalError, match=r"list\.to_array\(3\)"):
        frame.eval.group_metrics(classes=classes)


def test_one_hot_with_scores_that_sum_to_one_is_refused():
    score = np.array([[0.7, 0.2, 0.1], [0.3, 0.3, 0.4], [0.1, 0.1, 0.8]])
    frame = pl.concat([pl.DataFrame({"y_true": np.eye(3), "y_score": score})] * 10)
    with pytest.raises(pe.EvalError, match=r"arr\.arg_max\(\)"):
        frame.eval.group_metrics(metrics="accuracy")
    assert frame.eval.group_metrics(threshold=0.5)["accuracy"].item() == pytest.approx(2 / 3)
    frame.eval.group_metrics(score=pl.col("y_score") * 0.9)


def test_empty_is_no_label_and_null_is_missing():
    found = log([[], None, [2], [3]], [[], [2], None, []]).eval.group_metrics(
        metrics="accuracy", unanswered="drop"
    )
    assert found.select("n", "n_missing", "accuracy").row(0) == (2, 2, 0.5)
    marks = pl.Series([[1, None], None, [0, 1], [0, 0]], dtype=pl.Array(pl.Int8, 2))
    scores = pl.Series(
        [[1, 1], [1, 1], [0.2, 0.9], [0, None]], dtype=pl.Array(float, 2), strict=False
    )
    found = pl.DataFrame({"y_true": marks, "y_score": scores}).eval.group_metrics()
    assert found.select("n", "n_missing", "accuracy").row(0) == (1, 3, 1)


@both_routes
@pytest.mark.parametrize("nothing", [[[], []], pl.Series([[], []], dtype=pl.List(str))])
def test_a_log_without_any_label(route, nothing):
    assert route(log(nothing, nothing), pe.accuracy) == 1
    assert route(log(nothing, nothing), pe.f1, average="macro") is None
    assert route(log([["a"], []], nothing), pe.recall, average="macro") == 0


def test_labels_keep_the_dtype_of_the_truth():
    frame = log(pl.Series([[3], [2]], dtype=pl.List(pl.UInt8)), [[2.0], [2.0]])
    assert frame.eval.confusion().schema["label"] == pl.UInt8
    with pytest.raises(pe.EvalError, match="cannot hold as UInt8"):
        frame.eval.confusion(pred=pl.col("y_pred") * 200)


def test_fields_of_digits_name_numbers():
    frame = LOG.frame.drop("y_pred")
    found = frame.eval.confusion(pl.lit(struct(LOG.truth, list("01234"))))
    assert found.equals(frame.eval.confusion())
    with pytest.raises(pe.EvalError, match="Pass classes=, in the order of its scores"):
        frame.eval.confusion(pl.lit(struct(LOG.truth, list("43210"))))


def test_labelled_scores_as_hugging_face_writes_them():
    scores = [[{"label": "b", "score": 0.9}, {"label": "a", "score": 0.8}], [], []]
    frame = pl.DataFrame({"y_true": TAGS, "y_score": scores})
    found = frame.eval.group_metrics(classes=list("abc"), metrics="recall", average="none")
    assert found["recall"].to_list() == [1, 1, 0]


TAGGED = Tagged.of(0, len(BINARY))
WIDE = BINARY.with_columns(
    y_true=lists(TAGGED.truth, NAMES),
    y_score=struct(TAGGED.score),
    other=struct(TAGGED.score**2),
)


@every_call
@pytest.mark.filterwarnings("ignore::polars_eval.EvalWarning")
def test_every_verb_judges_the_labels_or_refuses_them_at_once(call):
    try:
        planned = call(WIDE.lazy())
    except pe.EvalError:
        return
    assert planned.collect().schema == planned.collect_schema() == call(WIDE.clear()).schema
