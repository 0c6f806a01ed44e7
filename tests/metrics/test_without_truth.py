"""selection_rate, selected and mean_score count every scored row, labelled or not."""

from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from tests.logs import random_log
from tests.routes import both_routes, close_to

LATE = pl.DataFrame(
    {"y_true": [1, 1, 0, None, None, None], "y_score": [0.9, 0.8, 0.1, 0.95, 0.85, 0.99]}
)
NAMES = ["selection_rate", "selected", "mean_score"]


def late_log(seed=0, **options):
    """A third of the labels have not come, and none in group 2."""
    log = random_log(seed, **options).with_row_index("row")
    return log.with_columns(pl.when(pl.col("row") % 3 > 0, pl.col("g").ne_missing(2)).then("y"))


def test_wide_table_counts_the_labelled_rows_unless_no_metric_needs_a_truth():
    found = pe.group_metrics(LATE, metrics=["precision", *NAMES]).row(0)
    assert found == close_to(("binary", 3, 3, 2, 1, 5 / 6, 5, 0.765))
    for log in (LATE, LATE.drop("y_true")):
        found = pe.group_metrics(log, metrics=NAMES).row(0)
        assert found == close_to(("binary", 6, 0, None, 5 / 6, 5, 0.765))


@both_routes
@pytest.mark.parametrize(
    ("metric", "arguments", "expected"),
    [
        (pe.selected, {"pred": "flag"}, 2),
        (pe.selected, {"pred": "word", "positive": "spam", "weight": "w"}, 5),
        (pe.selection_rate, {"pred": "word", "positive": "ham"}, 1 / 3),
        (pe.selection_rate, {"score": "logit", "threshold": 0}, 2 / 3),
        (pe.selection_rate, {"score": "logit", "threshold": 0, "positive": "spam"}, 2 / 3),
        (pe.mean_score, {"score": "logit", "count": "w"}, 12 / 7),
        (pe.mean_score, {"score": {"a": "w", "b": "logit"}, "positive": "b"}, 1),
    ],
)
def test_without_a_truth_column(route, metric, arguments, expected):
    log = pl.DataFrame(
        {
            "flag": [True, False, True, None],
            "word": ["spam", "ham", "spam", None],
            "logit": [2.0, -3.0, 4.0, None],
            "w": [1, 2, 4, None],
        }
    )
    assert route(log, metric, **arguments) == close_to(expected)


@pytest.mark.parametrize("low_memory", [False, True])
def test_groups_and_models_beside_other_metrics(low_memory):
    log = late_log().with_columns(t=1 - pl.col("s"))
    arguments = {"score": ["s", "t"], "by": "g", "weight": "w", "low_memory": low_memory}
    others = ["recall", "roc_auc", "brier"]
    found = pe.group_metrics(log, "y", metrics=[*NAMES, *others], **arguments)
    assert_frame_equal(found.drop(NAMES), pe.group_metrics(log, "y", metrics=others, **arguments))
    for model, g, *values in found.select("model", "g", *NAMES).rows():
        score, w = log.filter(pl.col("g").eq_missing(g)).select(model, "w").to_numpy().T
        flagged = w[score >= 0.5].sum()
        assert values == close_to([flagged / w.sum(), flagged, np.average(score, weights=w)])


def test_a_class_predicted_only_for_unlabelled_rows_is_listed():
    log = pl.DataFrame({"y_true": ["a", "b", None, None], "y_pred": ["a", "a", "c", "a"]})
    found = pe.group_metrics(log, metrics=["recall", "selected"], average="none")
    expected = [("a", 1, 3), ("b", 0, 0), ("c", None, 1)]
    assert found.select("label", "recall", "selected").rows() == expected
    with pytest.warns(pe.EvalWarning, match='selected is null under the macro.*average="none"'):
        assert pe.group_metrics(log, metrics="selected")["selected"].item() is None


def test_long_tables_give_each_metric_its_own_n():
    log = late_log().with_columns(fold=pl.col("row") % 5)
    metrics = ["selected", "accuracy", "mean_score", "brier"]
    for verb in (pe.intervals, pe.cv_metrics):
        found = verb(log, "y", score="s", by="g", metrics=metrics)
        assert found["metric"].to_list() == metrics * 4
        for metric in metrics:
            alone = verb(log, "y", score="s", by="g", metrics=metric)
            assert_frame_equal(found.filter(metric=metric), alone)
        assert found.filter(g=2)["n"].to_list() == [15, 0, 15, 0]


def test_interval_of_the_selection_rate_is_wilsons():
    found = pe.intervals(LATE, metrics=["recall", "selection_rate"]).row(1, named=True)
    wanted = stats.binomtest(5, 6).proportion_ci(method="wilson")
    assert [found[name] for name in ("lower", "upper", "n")] == close_to([*wanted, 6])


def test_windows_without_labels():
    log = LATE.with_columns(day=pl.Series([date(2024, 1, d) for d in (1, 1, 1, 3, 3, 3)]))
    found = pe.over_time(log, time="day", every="1d", metrics=["recall", "selected"])
    assert found.select("n", "recall", "selected").rows() == [
        (3, 1, 2),
        (0, None, None),
        (0, None, 3),
    ]


def test_compare_counts_unlabelled_rows():
    log = LATE.with_columns(low=pl.col("y_score") - 0.1)
    found = pe.compare(log, score=["y_score", "low"], metric="mean_score")
    assert found.select("diff", "n").row(0) == close_to((0.1, 6))


@pytest.mark.parametrize("low_memory", [False, True])
def test_a_limit_on_selected_holds_for_all_rows(low_memory):
    for limit, expected in {2: (np.inf, 0, 0), 3: (0.9, 3, 1), 5: (0.8, 5, 2)}.items():
        found = pe.best_threshold(LATE, at_most={"selected": limit}, low_memory=low_memory)
        assert found.select("threshold", "selected", "tp").row(0) == expected
        assert found.select("n", "n_missing").row(0) == (3, 3)


@pytest.mark.parametrize("options", [{}, {"at": [0.25, 0.5]}, {"low_memory": True}], ids=str)
@pytest.mark.parametrize(("classes", "by"), [(2, None), (2, "g"), (3, None)])
def test_thresholds_equal_counting_by_hand(options, classes, by):
    log = late_log(classes=classes).with_columns(loss=pl.col("w") + pl.col("y"))
    metrics = ["selected", "selection_rate"]
    found = pe.thresholds(
        log, "y", "s", by=by, weight="w", metrics=metrics, cost_fn="loss", cost_fp=2, **options
    )
    assert len(found) >= 2
    for row in found.iter_rows(named=True):
        rows = log.filter(pl.col("g").eq_missing(row["g"])) if by else log
        label = row.get("label", 1)
        score = rows["s"] if classes == 2 else rows["s"].struct[str(label)]
        flagged, actual, w = score >= row["threshold"], rows["y"] == label, rows["w"]
        expected = {
            "selected": (w * flagged).sum(),
            "selection_rate": (w * flagged).sum() / w.sum(),
            "tp": (w * (actual & flagged)).sum(),
            "tn": (w * ~actual * ~flagged).sum(),
            "total_cost": (
                w * (rows["loss"] * actual * ~flagged + 2 * (~actual & flagged).cast(int))
            ).sum(),
        }
        assert {name: row[name] for name in expected} == close_to(expected)


def test_a_wrong_truth_is_still_a_mistake():
    with pytest.raises(pe.EvalError, match="no column 'label' for truth="):
        pe.group_metrics(LATE, "label", metrics="selected")


def test_a_null_that_belongs_to_another_metric():
    log = LATE.with_columns(loss=pl.Series([None, 5, 1, None, None, None]))
    found = pe.group_metrics(log, metrics=["selected", pe.cost({(1, 1): "loss"})])
    assert found.select("n", "selected", "cost").row(0) == (2, 5, 2.5)
    assert pe.group_metrics(log, metrics=["selected", pe.mean("loss")])["selected"].item() == 5


def test_compare_gives_each_of_several_metrics_its_own_rows():
    log = late_log().with_columns(t=1 - pl.col("s"))
    metrics = ["accuracy", "selection_rate", pe.cost({(1, 0): "w"}), "mean_score"]
    found = pe.compare(log, "y", score=["s", "t"], metric=metrics)
    alone = pl.concat(pe.compare(log, "y", score=["s", "t"], metric=m) for m in metrics)
    assert_frame_equal(found["metric", "diff", "n"], alone["metric", "diff", "n"])
    assert found["n"].to_list()[1] == 60


def test_classes_may_be_an_iterator():
    log = pl.DataFrame({"y_pred": ["a", "b", "a"]})
    found = pe.group_metrics(log, metrics="selected", average="none", classes=iter("abc"))
    assert dict(found.select("label", "selected").rows()) == {"a": 2, "b": 1, "c": 0}


@both_routes
def test_a_constant_prediction_stands_for_every_row(route):
    assert route(LATE, pe.selected, pred=pl.lit(1)) == 6
    assert route(LATE, pe.selected, pred=pl.lit(True), weight=pl.lit(2)) == 12
    assert route(LATE, pe.selected, pred=pl.lit(pl.Series([1, 0, 0, 0, 1, 0]))) == 2


def test_a_verb_counts_every_row_where_all_its_inputs_are_constant():
    found = pe.group_metrics(LATE, pl.lit(1), pl.lit(1), metrics="tp")
    assert found.select("n", "tp").row(0) == (6, 6)
