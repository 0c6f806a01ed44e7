"""Intervals and comparisons of a multilabel log, whose unit is the row."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from tests.benchmarks import label_coverage
from tests.multilabel.logs import NAMES, Tagged, lists
from tests.routes import close_to

LOG, OTHER = Tagged.of(0, 400), Tagged.of(0, 400).score >= 0.6
FRAME = LOG.frame.with_columns(other=lists(OTHER), c=pl.int_range(pl.len()) // 4)
ENDS = ["estimate", "lower", "upper"]


def f1_of(truth, pred, average):
    """Of matrices, or of a stack of them."""
    axis = {"micro": (-1, -2), "macro": -2, "samples": -1}[average]
    values = 2 * (truth & pred).sum(axis) / (truth.sum(axis) + pred.sum(axis)).clip(1)
    values += ~(truth | pred).any(axis) & (average == "samples")
    return values if average == "micro" else values.mean(-1)


def resampled(*matrices):
    rows = np.random.default_rng(1).integers(len(LOG.truth), size=(2000, len(LOG.truth)))
    return [matrix[rows] for matrix in matrices]


@pytest.mark.parametrize("method", ["auto", "bootstrap"])
@pytest.mark.parametrize("average", ["micro", "macro", "samples"])
def test_the_interval_is_that_of_resampled_rows(method, average):
    found = FRAME.eval.intervals(metrics="f1", average=average, method=method)
    expected = np.quantile(f1_of(*resampled(LOG.truth, LOG.pred), average), [0.025, 0.975])
    assert found.select("lower", "upper").row(0) == pytest.approx(expected, abs=0.005)
    assert found["n"].item() == len(FRAME)


def test_copies_of_a_label_are_no_further_evidence():
    copied = pl.DataFrame({"y_true": np.tile(LOG.truth, 4), "y_score": np.tile(LOG.score, 4)})
    asked = {"metrics": ["f1", "hamming_loss", "roc_auc"], "average": "macro"}
    found, expected = (log.eval.intervals(**asked).select(ENDS) for log in (copied, FRAME))
    assert_frame_equal(found, expected, abs_tol=0.004)


def test_exact_match_is_a_proportion_and_hamming_loss_a_mean():
    found = FRAME.eval.intervals(metrics=["accuracy", "hamming_loss"]).select("lower", "upper")
    wrong = (LOG.truth != LOG.pred).mean(axis=1)
    exact = stats.binomtest(int((wrong == 0).sum()), len(wrong)).proportion_ci(method="wilson")
    assert found.row(0) == close_to(tuple(exact))
    mean = stats.ttest_1samp(wrong, 0).confidence_interval()
    assert found.row(1) == pytest.approx(mean, abs=0.001)


@pytest.mark.parametrize("design", [{}, {"weight": "w"}, {"cluster": "c"}])
def test_a_label_has_the_interval_of_its_binary_question(design):
    asked = {"metrics": ["recall", "f1", "roc_auc", "average_precision"], "by": "g", **design}
    found = FRAME.eval.intervals(average="none", **asked).filter(label=2)
    truth, pred = (pl.col(side).list.contains(2) for side in ("y_true", "y_pred"))
    expected = FRAME.eval.intervals(truth, pred, score=pl.col("y_score").arr.get(2), **asked)
    assert_frame_equal(found.select(*ENDS, "method"), expected.select(*ENDS, "method"))


def test_the_order_of_rows_and_of_labels_does_not_change_the_draws():
    turned = FRAME.reverse().with_columns(pl.col("y_true", "y_pred").list.reverse())
    call = partial(pe.intervals, metrics="f1", labels=[3, 1], n_resamples=200)
    assert_frame_equal(call(turned), call(FRAME))


def test_a_cluster_of_copies_counts_once():
    rows = FRAME.with_row_index("row")
    call = partial(pe.intervals, metrics=["f1", "hamming_loss"], average=["macro", "samples"])
    found = call(pl.concat([rows] * 3), cluster="row")
    assert_frame_equal(found.select(ENDS), call(rows).select(ENDS), abs_tol=0.005)


@pytest.mark.parametrize("average", ["macro", "samples"])
def test_compare_resamples_both_models_together(average):
    call = partial(pe.compare, metric="f1", average=average)
    found = call(FRAME, pred=["y_pred", "other"])
    truth, a, b = resampled(LOG.truth, LOG.pred, OTHER)
    expected = np.quantile(f1_of(truth, a, average) - f1_of(truth, b, average), [0.025, 0.975])
    diff = f1_of(LOG.truth, LOG.pred, average) - f1_of(LOG.truth, OTHER, average)
    assert found["diff"].item() == close_to(diff)
    assert found.select("lower", "upper").row(0) == pytest.approx(expected, abs=0.007)
    stacked = FRAME.with_row_index("row").unpivot(
        ["y_pred", "other"], index=["row", "y_true"], variable_name="model"
    )
    truth = pl.col("y_true")  # its order and repeats do not matter
    stacked = stacked.with_columns(
        pl.when(model="other").then(truth.list.reverse().list.concat(truth)).otherwise(truth)
    )
    assert call(stacked, pred="value", baseline="other")["diff"].item() == close_to(diff)


def test_compare_of_exact_matches_is_mcnemars_test():
    turned = FRAME.with_columns(pl.col("y_pred").list.reverse())
    a, b = ((LOG.truth == pred).all(axis=1) for pred in (LOG.pred, OTHER))
    expected = stats.binomtest(int((a & ~b).sum()), int((a != b).sum())).pvalue
    found = turned.eval.compare(pred=["y_pred", "other"])
    assert found.select("method", "p_value").row(0) == ("mcnemar", close_to(expected))


def test_compare_of_means_over_rows_is_the_paired_t_test():
    rows = LOG.only((LOG.truth.sum(axis=1) % len(NAMES)) > 0)
    noisy = (rows.score + np.random.default_rng(0).random(rows.score.shape) / 4).round(1)
    frame = rows.frame.with_columns(noisy=noisy)
    found = frame.eval.compare(score=["y_score", "noisy"], metric="roc_auc", average="samples")
    above = (np.sign(s[:, :, None] - s[:, None, :]) / 2 + 0.5 for s in (rows.score, noisy))
    pairs = rows.truth[:, :, None] & ~rows.truth[:, None, :]
    expected = stats.ttest_rel(*((own * pairs).sum((1, 2)) / pairs.sum((1, 2)) for own in above))
    assert found["statistic"].item() == close_to(expected.statistic)


def test_intervals_cover():
    found = label_coverage.coverage(rows=100, labels=10, logs=150, n_resamples=200)
    assert found["covered"].min() > 0.88
