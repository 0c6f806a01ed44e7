"""A metric that counts unlabelled rows changes nothing about those beside it."""

import polars as pl
import pytest
from sklearn.dummy import DummyClassifier

import polars_eval as pe
from tests.routes import by_expression, close_to, raises

# "c" is predicted only for the row without a truth.
LOG = pl.DataFrame(
    {"y_true": [["a"], ["a", "b"], None, []], "y_pred": [["a"], ["b"], ["c"], ["a"]], "v": 1}
)


@pytest.mark.parametrize("average", ["micro", "samples"])
def test_a_label_of_unlabelled_rows_adds_no_true_negatives(average):
    metrics = ["hamming_loss", "tn", pe.mean("v")]
    found = pe.group_metrics(LOG, metrics=metrics, average=average)
    assert found.select("hamming_loss", "tn").row(0) == close_to(
        (2 / 6, 2 if average == "micro" else 2 / 3)
    )
    listed = pe.group_metrics(LOG, metrics=metrics, average=average, classes=["a", "b", "c"])
    assert listed["hamming_loss"].item() == close_to(2 / 9)


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
def test_nor_does_it_move_an_interval(method):
    log = pl.concat([LOG] * 10)
    alone, beside = (
        pe.intervals(log, metrics=["hamming_loss", *more], method=method, n_resamples=200).row(0)
        for more in ([], [pe.mean("v")])
    )
    assert beside == close_to(alone)


@pytest.mark.parametrize("average", ["micro", "samples"])
def test_selection_under_an_average_is_null_and_by_label_counts_every_row(average):
    metrics = ["hamming_loss", "selection_rate"]
    found = pe.group_metrics(LOG, metrics=metrics, average=[average, "none"])
    assert found["selection_rate"].to_list() == [None, 0.5, 0.25, 0.25]
    assert found["hamming_loss"][0] == close_to(2 / 6)


def test_a_selection_expression_on_lists_is_refused():
    with raises(by_expression, "is multilabel"):
        LOG.select(pe.selected(positive="a"))


def test_verbs_of_one_value_a_row_give_a_fix_that_works_on_lists():
    with pytest.raises(pe.EvalError, match="explode"):
        pe.residuals(LOG)
    with pytest.raises(pe.EvalError, match=r"list\.contains"):
        pe.cross_predict(pe.folds(LOG.drop("y_pred"), 2), DummyClassifier(), ["v"])
