"""Nothing leaks: no model or threshold meets the rows that it is judged on."""

from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import polars_eval as pe
from tests.contract.verbs import LOG

RNG = np.random.default_rng(0)
NOISE = pl.DataFrame({"y": np.arange(200) // 100, "x": RNG.normal(size=200), "key": range(200)})
NEAREST = {"nearest": KNeighborsClassifier(1)}
FITTING = {
    "cross_predict": lambda frame, *a, **k: (
        pe.cross_predict(pe.folds(frame), *a, **k).select(pe.accuracy()).item()
    ),
    "select_model": lambda *a, **k: pe.select_model(*a, **k).validation["mean"].item(),
    "learning_curve": lambda *a, **k: pe.learning_curve(*a, sizes=[1.0], **k)["mean"][-1],
}
every_fit = pytest.mark.parametrize("accuracy", FITTING.values(), ids=FITTING)


@pytest.mark.parametrize(
    "assign",
    [
        pe.split,
        pe.folds,
        lambda f: pe.bootstrap_samples(f, 2),
        lambda f: pe.backtest(f, time="day", every="5d", start="1970-01-11"),
    ],
)
def test_an_assignment_is_made_once(assign):
    shuffled = (
        LOG.lazy()
        .select("y_score", "day")
        .map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))
    )
    assert not shuffled.collect().equals(shuffled.collect())
    plan = assign(shuffled)
    first = plan.collect()
    assert plan.collect().equals(first)
    assert plan.tail(50).collect().equals(first.tail(50))


@every_fit
@pytest.mark.parametrize(
    "feature", [(pl.col("y") * 2).alias("z"), cs.by_name("y").first().alias("z")]
)
def test_no_feature_reads_the_truth(accuracy, feature):
    with pytest.raises(pe.EvalError, match="reads 'y', which is the truth"):
        accuracy(NOISE, NEAREST, ["x", pl.col("x").alias("w") + pl.col("y")], truth="y")
    if not feature.meta.has_multiple_outputs():
        with pytest.raises(pe.EvalError, match="reads 'y', which is the truth"):
            accuracy(NOISE, NEAREST, [feature], truth="y")


@every_fit
def test_a_selector_skips_the_columns_of_a_truth_and_row(accuracy):
    truth = pl.max_horizontal(cs.starts_with("y"))
    assert accuracy(NOISE.rename({"key": "row"}), NEAREST, cs.numeric(), truth=truth) < 0.65


def test_segments_are_not_described_by_the_truth_or_the_row():
    log = LOG.select("y_true", "y_score", "site").sort(
        pl.col("y_true") == (pl.col("y_score") > 0.5)
    )
    log = (
        pl.concat([log] * 5)
        .sort(pl.col("y_true") == (pl.col("y_score") > 0.5))
        .with_row_index("row")
    )
    truth = pl.max_horizontal(cs.ends_with("true"))
    found = pe.weak_segments(log, truth, features=cs.numeric() | cs.string())
    assert not found["filter"].str.contains("row|y_true").any()
    assert pe.weak_segments(log.drop("site").with_columns(x=1), features=cs.numeric()).is_empty()
    with pytest.raises(pe.EvalError, match="reads 'y_true'"):
        pe.weak_segments(log, truth, features=(pl.col("y_true") * 2).alias("z"))


@pytest.mark.parametrize("name", ["select_model", "learning_curve"])
@pytest.mark.parametrize("argument", ["id", "group"])
def test_a_selector_skips_what_assigns_the_rows(name, argument):
    assert FITTING[name](NOISE, NEAREST, cs.numeric(), truth="y", **{argument: "key"}) < 0.65


@every_fit
def test_an_item_stays_in_one_part(accuracy):
    copies = pl.concat([NOISE.rename({"key": "row"})] * 4)
    assert accuracy(copies, NEAREST, "x", truth="y") < 0.65
    assert accuracy(copies.drop("row"), NEAREST, "x", truth="y") > 0.9


def test_an_item_in_two_parts_is_refused():
    folded = pe.folds(pl.concat([NOISE] * 2)).rename({"key": "row"})
    with pytest.raises(pe.EvalError, match="in several parts"):
        pe.cross_predict(folded, NEAREST, "x", truth="y")


@pytest.mark.parametrize("chooser", ["validation", "train"])
@pytest.mark.parametrize("by", [None, "site"])
def test_the_test_rows_do_not_choose_their_threshold(chooser, by):
    names = {0: "test", 1: "train", 2: chooser}
    log = LOG.with_columns(split=pl.col("fold").replace_strict(names))
    found = pe.best_threshold(log, by=by)
    alone = pe.best_threshold(log.filter(split=chooser).drop("split"), by=by)
    assert found["threshold"].to_list() == alone["threshold"].to_list() * len(set(names.values()))
    applied = pe.group_metrics(log, by=by, threshold=found, metrics=["tp", "fp", "f1"])
    assert applied.select("tp", "fp", "f1").equals(found.select("tp", "fp", "f1"))
    with pytest.raises(pe.EvalError, match="chosen on test rows"):
        pe.best_threshold(log.filter(split="test"))


def test_rows_of_one_time_are_one_unit_of_the_test_score():
    frame = NOISE.sample(fraction=1, shuffle=True, seed=0).with_columns(
        day=(pl.int_range(200) // 5).cast(pl.Date)
    )
    found = pe.select_model(frame, LogisticRegression(), "x", truth="y", time="day")
    latest = frame.tail(40)
    log = latest.with_columns(y_pred=found.model.predict(latest.select("x")))
    expected = pe.intervals(log, "y", metrics="accuracy", cluster="day")
    assert found.test.select("lower", "upper").equals(expected.select("lower", "upper"))


def test_an_item_at_several_times_is_refused():
    copies = pl.concat([NOISE.rename({"key": "row"})] * 4)
    select = partial(pe.select_model, models=NEAREST, features="x", truth="y", time="day")
    with pytest.raises(pe.EvalError, match="'row' has a value at several times"):
        select(copies.with_columns(day=(pl.int_range(800) // 20).cast(pl.Date)))
    together = select(copies.with_columns(day=(pl.col("row") % 40).cast(pl.Date)))
    assert together.test["estimate"].item() < 0.7


def test_an_outlier_detector_s_answer_is_no_class():
    from sklearn.ensemble import IsolationForest

    with pytest.raises(pe.EvalError, match="predict gave -1, but the classes are 0, 1"):
        pe.cross_predict(pe.folds(NOISE), IsolationForest(n_estimators=5), "x", truth="y")
