"""Right, or refused: a log that is probably not what was meant raises, and a sound one does not."""

import warnings
from functools import partial

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests.contract.verbs import CALLS, LOG, every_call, parameters
from tests.routes import both_routes, raises

RISING = [index / 40 for index in range(40)]
HALVES = [0] * 20 + [1] * 20
AS_PYCARET = pl.max_horizontal("y_score", 1 - pl.col("y_score"))

# y_true, the other columns, a part of the message, and how to say that it was meant.
ITS_CLASSES = "its classes"
DOUBTFUL = {
    "no label in common": (
        ["neg", "pos"] * 15,
        {"y_pred": ["LABEL_0", "LABEL_1"] * 15},
        "share no label",
        ITS_CLASSES,
    ),
    "one foreign label": (
        ["neg", "pos"] * 15,
        {"y_pred": "LABEL_0"},
        "share no label",
        ITS_CLASSES,
    ),
    "one model's labels": (
        [*"ab"] * 30,
        {"y_pred": [*"abxy"] * 15, "model": [*"mmnn"] * 15},
        "share no label",
        ITS_CLASSES,
    ),
    "from 0 and from 1": (
        [1, 2, 3] * 10,
        {"y_pred": [0, 1, 2] * 10},
        "number the classes",
        ITS_CLASSES,
    ),
    "-1 and 0": ([0, 1] * 15, {"y_pred": [-1, 1] * 15}, "number the classes", ITS_CLASSES),
    "PyCaret": (
        [0, 0, 1, 1],
        {"y_pred": [0, 0, 1, 1], "y_score": [0.99, 0.9, 0.8, 0.7]},
        "PyCaret",
        {"score": pl.col("y_score")},
    ),
    "PyCaret's score alone": (
        HALVES * 2,
        {"y_score": [0.5 + x / 2 for x in RISING] * 2},
        "PyCaret",
        {"threshold": 0.5},
    ),
    "the other class's score": (
        HALVES,
        {"y_pred": HALVES, "y_score": RISING[::-1]},
        "score=1 - ",
        {"score": pl.col("y_score")},
    ),
    "Weka": (
        ["yes", "no", "?"],
        {"y_pred": ["yes", "no", "no"]},
        r"'\?' in the truth.*missing",
        ITS_CLASSES,
    ),
    "a dump of MySQL": (
        ["a", "b", "b"],
        {"y_pred": ["a", "b", "\\N"]},
        "in the pred.*missing",
        ITS_CLASSES,
    ),
    "a no-break space": (["a b", "c"], {"y_pred": ["a\xa0b", "c"]}, "look alike", ITS_CLASSES),
    "a full stop": (
        ["yes", "no"],
        {"y_pred": ["yes.", "no"]},
        "but for its punctuation",
        ITS_CLASSES,
    ),
    "an ignored token": (
        [0, 1, -100],
        {"y_pred": [0, 1, 1]},
        "-100 in the truth.*missing",
        ITS_CLASSES,
    ),
    "-1 beside classes from 0": (
        [0, 1, 2, -1],
        {"y_pred": [0, 1, 2, 2]},
        "-1 in the truth.*missing",
        ITS_CLASSES,
    ),
    "lists as text": (["['a', 'b']", "['a']"], {"y_pred": "['a']"}, "lists as text", ITS_CLASSES),
    "marks as text": (
        ["[1, 0, 1]", "[0, 0, 1]"],
        {"y_pred": "[1, 0, 1]"},
        "lists as text.*to_array",
        ITS_CLASSES,
    ),
    "invented answers": (
        [*"abc"] * 20,
        {"y_pred": [*"abc"] * 17 + [*"qrstuvwxy"]},
        "9 labels that are never true.*labels=",
        {"labels": [*"abc"]},
    ),
    "amounts": (
        range(100, 400),
        {"y_pred": range(101, 401)},
        'metrics="regression"',
        {"metrics": "accuracy"},
    ),
    "one confidence": (
        [0, 1, 2],
        {"y_pred": [0, 1, 1], "y_score": 0.7},
        r"truth=pl.col\('y_true'\) == pl.col",
        {"pred": "y_pred"},
    ),
}
SOUND = {
    "punctuation": ([*"a?!"], {"y_pred": [*"a??"]}),
    "grades": (["A", "A+", "A."], {"y_pred": ["A-", "A", "A."]}),
    "signs": ([*"+-"], {"y_pred": [*"++"]}),
    "always wrong": ([*"ab"], {"y_pred": [*"ba"]}),
    "a class never predicted": ([1, 2, 3] * 10, {"y_pred": [1, 2, 2] * 10}),
    "a high threshold": ([0, 0, 1], {"y_pred": [0, 0, 1], "y_score": [0.6, 0.7, 0.9]}),
    "a bad model of few rows": ([0, 0, 0], {"y_pred": [1, 2, 3]}),
    "a scale from -1": ([-1, 0, 1], {"y_pred": [0, 0, 1]}),
    "guesses among many classes": (range(300), {"y_pred": [7 * x % 300 for x in range(300)]}),
    "a constant guess": (range(100), {"y_pred": 50}),
    "a common class": ([1] * 95 + [0] * 5, {"y_score": [0.55 + x / 250 for x in range(100)]}),
    "a reversed ranking": (HALVES, {"y_score": RISING[::-1]}),
    "a prior as the score": (HALVES, {"y_score": [0.6] * 40}),
}


def warned(call, *arguments, **given):
    """The result and the messages, however often each is given."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments, **given)
    return result, [str(w.message) for w in caught if w.category is pe.EvalWarning]


@pytest.mark.parametrize(("truth", "columns", "message", "meant"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_doubtful_log_is_refused_unless_it_is_meant(truth, columns, message, meant):
    log = pl.DataFrame({"y_true": truth, **columns})
    plan = pe.group_metrics(log.lazy())
    with pytest.raises(pe.EvalError, match=message):
        plan.collect()
    if meant == ITS_CLASSES:
        meant = {"classes": sorted({*log["y_true"], *log["y_pred"]})}
        with pytest.raises(pe.EvalError, match=message):
            log.select(pe.accuracy(), pl.len()) if "model" not in log else plan.collect()
    assert pe.group_metrics(log, **meant)["n"].sum() == len(log)


@pytest.mark.parametrize(("truth", "columns"), SOUND.values(), ids=SOUND)
def test_a_tiny_bad_or_lopsided_model_gets_its_score(truth, columns):
    log = pl.DataFrame({"y_true": truth, **columns})
    pred = log["y_pred"] if "y_pred" in log else log["y_score"] >= 0.5
    assert pe.group_metrics(log)["accuracy"].item() == pytest.approx((pred == log["y_true"]).mean())


@every_call
def test_every_verb_refuses_a_marker(call):
    if "positive" not in parameters(call):
        pytest.skip("has no classes")
    names = pl.col("y_true", "guess").replace_strict({0: "?", 1: "yes"})
    with pytest.raises(pe.EvalError, match="may mark a missing value"):
        call(LOG.with_columns(names), positive="yes")


@pytest.mark.parametrize("call", [*CALLS.values(), partial(pe.report)], ids=[*CALLS, "report"])
@pytest.mark.parametrize(
    ("score", "message"), [(AS_PYCARET, "PyCaret"), (1 - pl.col("y_score"), "score=1 - ")]
)
def test_every_verb_holds_the_score_against_the_prediction(call, score, message):
    if "positive" not in parameters(call) or "score" in call.keywords:
        pytest.skip("reads no default score")
    log = LOG.with_columns(y_pred=pl.col("y_score") >= 0.5, y_score=score)
    try:
        found = call(log)
    except pe.EvalError as error:
        assert message in str(error)  # noqa: PT017
    else:  # then it has read the prediction alone
        assert found.equals(call(log.drop("y_score")))


def test_cross_predict_s_log_is_not_read_for_the_other_class():
    log = LOG.with_columns(y_pred=(pl.col("y_score") >= 0.5).cast(pl.Int64))
    for ask in (partial(pe.roc, log, positive=0), lambda: log.select(pe.roc_auc(positive=0))):
        with pytest.raises(pe.EvalError, match="score=1 - "):
            ask()


def test_keys_that_look_alike_warn_once_however_many_panels():
    log = LOG.with_columns(model=pl.col("site").replace({"north": "m", "south": "m "}))
    [message] = warned(pe.report, log, n_resamples=99)[1]
    assert "look alike" in message
    plan = pe.confusion(log.lazy())
    for _ in range(2):  # as an error, it is raised every time
        with pytest.raises(pe.EvalWarning):
            plan.collect()


def test_a_metric_cannot_take_over_a_built_in_name():
    log = pl.DataFrame({"y_true": [2.0, 6.0], "y_pred": [3.0, 5.0]})
    own = pe.RowMetric("wape", lambda truth, pred: pred * 0 + 7)
    assert pe.group_metrics(log, metrics="wape")["wape"].item() == 2 / 8
    assert pe.group_metrics(log, metrics=own)["wape"].item() == 7


@both_routes
@pytest.mark.parametrize("truth", [[0.0, 0.25, 1], [0.5, 1, 0]])
def test_a_soft_truth_is_refused(route, truth):
    with raises(route, "holds fractions"):
        route(pl.DataFrame({"y_true": truth, "y_score": 0.5}), pe.brier)


@both_routes
def test_scores_in_one_column_of_a_matrix_are_one_score(route):
    log = pl.DataFrame({"y_true": [0, 1, 1], "y_score": np.array([[0.2], [0.1], [0.9]])})
    assert route(log, pe.roc_auc) == 0.5


def test_a_message_names_the_field_and_the_fix():
    marks = pl.DataFrame({"a": [1, 0], "b": [0, -1]})
    with pytest.raises(pe.EvalError, match="field 'b' of the truth holds -1"):
        pe.group_metrics(marks, pl.struct("a", "b"), pl.struct(pl.all().abs()))
    with pytest.raises(pe.EvalError, match=r"clip\(0, 1\)"):
        pe.calibration(pl.DataFrame({"y_true": [0, 1], "y_score": [0.0, 1.00001]}))
