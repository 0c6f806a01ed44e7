"""`threshold=` as a column, and as a result of `best_threshold`."""

import io

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import f1_score

import polars_eval as pe
from tests.multilabel.logs import NAMES, Tagged, lists, struct
from tests.routes import both_routes, by_verb, close_to, raises

TAGGED = Tagged.of(0)
LOG = pl.DataFrame(
    {
        "y_true": TAGGED.truth[:, 0],
        "y_score": TAGGED.score[:, 0],
        "other": TAGGED.score[:, 0] ** 2,
        "limit": TAGGED.score[:, 1],
        "site": ["north", None] * 30,
        "age": np.arange(60),
    }
)
COUNTS = ["tp", "fp", "fn", "tn"]


def assert_same_counts(frame, best, **arguments):
    found = frame.eval.group_metrics(threshold=best, metrics=COUNTS, **arguments)
    assert_frame_equal(found.select(COUNTS), best.select(COUNTS))


@both_routes
def test_a_threshold_for_each_row(route):
    expected = f1_score(LOG["y_true"], LOG["y_score"] >= LOG["limit"])
    assert route(LOG, pe.f1, threshold="limit") == close_to(expected)
    assert route(LOG, pe.f1, threshold=pl.col("limit") * 1) == close_to(expected)


@both_routes
@pytest.mark.parametrize(
    ("score", "limit", "flagged"),
    [
        (pl.Series([0.7, 0.7], dtype=pl.Float32), [0.7, 0.71], 1),
        ([2, 2, 2, 2], [1.5, 2.5, -np.inf, np.inf], 2),
        ([0.5, 1.0, 1.0], [1, 1, None], 1),
    ],
)
def test_a_column_compares_as_a_number_does(route, score, limit, flagged):
    frame = pl.DataFrame({"y_true": True, "y_score": score, "limit": limit})
    assert route(frame, pe.tp, threshold="limit") == flagged


def test_a_null_threshold_is_a_missing_row():
    limit = pl.when(pl.col("age") > 4).then("limit")
    assert LOG.eval.group_metrics(threshold=limit).select("n", "n_missing").row(0) == (55, 5)


@both_routes
def test_a_nan_threshold_raises(route):
    with raises(route, "threshold column 'limit' holds NaN"):
        route(LOG, pe.f1, threshold=pl.col("limit") * np.nan)


@pytest.mark.parametrize("by", [None, "site", ["site", pl.col("age") // 30]])
@pytest.mark.parametrize("score", ["y_score", ["y_score", "other"]])
def test_the_best_threshold_gives_its_own_counts_back(by, score):
    frame = LOG.with_columns(pl.col("y_score").cast(pl.Float32))
    assert_same_counts(frame, frame.eval.best_threshold(score=score, by=by), score=score, by=by)


@both_routes
def test_thresholds_by_group_apply_to_the_whole_log(route):
    best = LOG.eval.best_threshold(by="site")
    saved = pl.read_csv(io.StringIO(best.write_csv()))
    for threshold in (best, best.lazy(), saved, best.select("threshold", "site")):
        frame = LOG.with_columns(pl.col("site").cast(pl.Categorical))
        assert route(frame, pe.tp, threshold=threshold) == best["tp"].sum()


def test_models_in_columns_and_in_rows_share_their_thresholds():
    best = LOG.eval.best_threshold(score=["other", "y_score"])
    stacked = LOG.unpivot(["other", "y_score"], index="y_true", variable_name="model")
    assert_same_counts(stacked, best, score="value")
    assert by_verb(LOG, pe.fp, score="other", threshold=best) == best["fp"][0]


@pytest.mark.parametrize("by", [None, "g"])
def test_a_threshold_for_each_label(by):
    frame = TAGGED.frame.select(
        "g", y_true=lists(TAGGED.truth, NAMES), y_score=struct(TAGGED.score)
    )
    best = frame.eval.best_threshold(by=by)
    assert best["threshold"].n_unique() > 1
    assert_same_counts(frame, best, by=by, average="none")
    assert by_verb(frame, pe.tp, threshold=best.reverse(), average="micro") == best["tp"].sum()


def test_a_threshold_for_each_row_of_a_multilabel_log():
    limit = np.where(TAGGED.group, 0.3, 0.6)
    found = by_verb(TAGGED.frame.with_columns(t=limit), pe.f1, threshold="t", average="samples")
    flagged = TAGGED.score >= limit[:, None]
    assert found == close_to(f1_score(TAGGED.truth, flagged, average="samples", zero_division=1))


def test_a_threshold_for_each_class():
    frame = pl.DataFrame({"label": np.arange(60) % 5, "y_score": TAGGED.score})
    best = frame.eval.best_threshold("label")
    assert_same_counts(frame, best, truth="label", average="none")
    assert by_verb(frame, pe.fp, truth="label", threshold=best, positive=3) == best["fp"][3]


def test_compact_stores_what_the_thresholds_decide():
    best = LOG.eval.best_threshold(by="site")
    found = LOG.eval.compact(by="site", threshold=best).eval.group_metrics(
        by="site", metrics=COUNTS
    )
    assert_frame_equal(found.select(COUNTS), best.select(COUNTS))


BEST = LOG.eval.best_threshold(by="site")


@pytest.mark.parametrize(
    ("threshold", "message"),
    [
        (BEST.head(1), "no row for site=None"),
        (BEST.clear(), "no row for site='north'"),
        (BEST.with_columns(threshold=None), "no threshold for site='north'.*feasible"),
        (BEST.drop("site"), "several thresholds"),
        (pl.concat([BEST, BEST]), "several thresholds for the same 'site'"),
        (BEST.rename({"site": "city"}), "the key 'city', and the frame has no such column"),
        (BEST.rename({"site": "age"}), "'age' is String in threshold= and Int64"),
        (BEST.drop("threshold"), "needs a column 'threshold'"),
        (BEST.rename({"site": "model"}), "no row for model='y_score'"),
        ([0.5], "must be a number, a column or a result of best_threshold"),
        ("site", "must hold numbers"),
    ],
)
def test_thresholds_that_do_not_fit(threshold, message):
    with pytest.raises(pe.EvalError, match=message):
        LOG.eval.group_metrics(threshold=threshold)


def test_a_label_without_a_threshold_raises():
    frame = TAGGED.frame.drop("y_pred")
    with pytest.raises(pe.EvalError, match="no threshold for label=2"):
        frame.eval.group_metrics(threshold=frame.eval.best_threshold().remove(label=2))


def test_a_row_without_a_score_needs_no_threshold():
    frame = LOG.with_columns(y_score=pl.when(site="north").then("y_score"))
    found = frame.eval.group_metrics(threshold=frame.eval.best_threshold(by="site"))
    assert found.select("n", "n_missing").row(0) == (30, 30)


def test_report_reads_the_threshold_column():
    page = LOG.eval.report(threshold="limit", metrics="recall")
    assert "the row's limit" in " ".join(page.title.subtitle)
