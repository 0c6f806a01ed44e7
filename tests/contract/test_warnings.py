"""Logs that are valid but probably not meant. Every other test shows that the rest stay quiet."""

import warnings
from functools import partial

import polars as pl
import pytest

import polars_eval as pe
from tests.contract.verbs import LOG, every_call, parameters

RISING = [index / 40 for index in range(40)]
HALVES = [0] * 20 + [1] * 20
AS_PYCARET = pl.max_horizontal("y_score", 1 - pl.col("y_score"))

# y_true, the other columns, and a part of the message.
DOUBTFUL = {
    "no label in common": (["neg", "pos"], {"y_pred": ["LABEL_0", "LABEL_1"]}, "share no label"),
    "one foreign label": (["neg", "pos"], {"y_pred": ["LABEL_0"] * 2}, "share no label"),
    "one model's labels": (
        ["a", "b"] * 2,
        {"y_pred": [*"abxy"], "model": [*"mmnn"]},
        "share no label",
    ),
    "from 0 and from 1": ([1, 2, 3] * 10, {"y_pred": [0, 1, 2] * 10}, "number the classes"),
    "-1 and 0": ([0, 1] * 15, {"y_pred": [-1, 1] * 15}, "number the classes"),
    "PyCaret": (
        [0, 0, 1, 1],
        {"y_pred": [0, 0, 1, 1], "y_score": [0.99, 0.9, 0.8, 0.7]},
        "PyCaret",
    ),
    "PyCaret's score alone": (HALVES, {"y_score": [0.5 + x / 2 for x in RISING]}, "PyCaret"),
    "the other class's score": (HALVES, {"y_pred": HALVES, "y_score": RISING[::-1]}, "score=1 - "),
    "Weka": (["yes", "no", "?"], {"y_pred": ["yes", "no", "no"]}, r"'\?' in the truth.*missing"),
    "a dump of MySQL": (["a", "b", "b"], {"y_pred": ["a", "b", "\\N"]}, "in the pred.*missing"),
    "a no-break space": (["a b", "c"], {"y_pred": ["a\xa0b", "c"]}, "look alike"),
    "a model's stray space": ([0, 1], {"y_pred": [0, 1], "model": ["m", "m "]}, "look alike"),
    "a full stop": (["yes", "no"], {"y_pred": ["yes.", "no"]}, "but for its punctuation"),
    "an ignored token": ([0, 1, -100], {"y_pred": [0, 1, 1]}, "-100 in the truth.*missing"),
}
SOUND = {
    "punctuation": ([*"a?!"], {"y_pred": [*"a??"]}),
    "grades": (["A", "A+", "A."], {"y_pred": ["A-", "A", "A."]}),
    "signs": ([*"+-"], {"y_pred": [*"++"]}),
    "always wrong": ([*"ab"], {"y_pred": [*"ba"]}),
    "a class never predicted": ([1, 2, 3] * 10, {"y_pred": [1, 2, 2] * 10}),
    "a high threshold": ([0, 0, 1], {"y_pred": [0, 0, 1], "y_score": [0.6, 0.7, 0.9]}),
    "a prior as the score": (HALVES, {"y_score": [0.6] * 40}),
}


def warned(call, *arguments, **given):
    """The result and the messages, however often each is given."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call(*arguments, **given)
    return result, [str(w.message) for w in caught if w.category is pe.EvalWarning]


@pytest.mark.parametrize(("truth", "columns", "message"), DOUBTFUL.values(), ids=DOUBTFUL)
def test_a_doubtful_log_warns_once_when_collected(truth, columns, message):
    plan = pe.group_metrics(pl.LazyFrame({"y_true": truth, **columns}))
    with pytest.warns(pe.EvalWarning, match=message) as caught:
        plan.collect()
    assert len(caught) == 1


@pytest.mark.parametrize(("truth", "columns"), SOUND.values(), ids=SOUND)
def test_a_sound_look_alike_is_quiet(truth, columns):
    assert warned(pe.group_metrics, pl.DataFrame({"y_true": truth, **columns}))[1] == []


def test_listing_the_classes_says_that_they_are_meant():
    log = pl.DataFrame({"y_true": ["yes", "?"], "y_pred": ["a", "b"]})
    doubted, messages = warned(pe.group_metrics, log, metrics="accuracy")
    assert len(messages) == 2
    assert doubted.equals(pe.group_metrics(log, metrics="accuracy", classes=["yes", "?", "a", "b"]))


def test_as_an_error_it_is_raised_every_time():
    plan = pe.confusion(pl.LazyFrame({"y_true": ["yes", "?"], "y_pred": "yes"}))
    for _ in range(2):
        with pytest.raises(pe.EvalWarning):
            plan.collect()


@every_call
def test_every_verb_warns_once(call):
    if "positive" not in parameters(call):
        pytest.skip("has no classes")
    names = pl.col("y_true", "guess").replace_strict({0: "?", 1: "yes"})
    for low_memory in [{}, *[{"low_memory": True}] * ("low_memory" in parameters(call))]:
        _, messages = warned(call, LOG.with_columns(names), positive="yes", **low_memory)
        assert sum("may mark a missing value" in message for message in messages) == 1


@pytest.mark.parametrize(
    "call",
    [
        partial(pe.report, n_resamples=99),
        partial(pe.intervals, metrics=["f1", "roc_auc"], method="bootstrap", n_resamples=99),
        pe.compact,
    ],
    ids=["report", "bootstrap", "compact"],
)
def test_many_panels_or_resamples_warn_once(call):
    log = LOG.select("y_true", "fold", y_pred=pl.col("y_score") >= 0.5, y_score=AS_PYCARET)
    [message] = warned(call, log)[1]
    assert "PyCaret" in message


def test_models_that_share_no_row_are_not_paired_quietly():
    log = LOG.select("y_true", y_pred="guess", model="site", row=pl.int_range(pl.len()))
    result, [message] = warned(pe.compare, log)
    assert "paired=False" in message
    assert result.select("diff", "n").row(0) == (None, 0)
    assert pe.compare(log, paired=False)["n"].item() == len(log)

    arms = [pl.when(pl.col("model") == arm).then("y_pred").alias(arm) for arm in ("north", "south")]
    [message] = warned(pe.compare, log.select("y_true", *arms), pred=["north", "south"])[1]
    assert "paired=False" in message
