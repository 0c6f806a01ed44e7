"""No row is lost uncounted, an item counts once, and a verdict is about the class meant."""

from functools import partial

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from statsmodels.stats.proportion import proportion_confint

import polars_eval as pe
from polars_eval._results import RESULTS
from tests.contract.verbs import CALLS, LOG, ROWS, parameters


def calls(is_wanted):
    chosen = {name: call for name, call in CALLS.items() if is_wanted(call)}
    return pytest.mark.parametrize("call", chosen.values(), ids=chosen)


def taking(argument, but=()):
    return calls(lambda c: argument in parameters(c) and c.func.__name__ not in but)


@taking("unanswered", but=("monitor", "compare", "leaderboard", "gaps"))
def test_a_row_without_an_answer_raises_unless_its_fate_is_named(call):
    log = LOG.with_columns(y_pred=pl.when(pl.col("pair") % 3 > 0).then("guess"))
    log = log.with_columns(y_score="other")
    with pytest.raises(pe.EvalError, match='unanswered="wrong"'):
        call(log)
    filled = log.with_columns(pl.col("y_pred").fill_null(1 - pl.col("y_true")))
    named = {"pred": "y_pred", "score": "y_score"} if "score" in parameters(call) else {}
    assert_frame_equal(call(log, unanswered="wrong", **named), call(filled, **named))


def test_a_miss_is_never_a_class():
    log = pl.DataFrame({"y_true": list("abca"), "y_pred": ["a", None, None, "a"]})
    found = pe.group_metrics(log, metrics=["accuracy", "recall"], unanswered="wrong")
    assert found["accuracy", "recall"].row(0) == (0.5, 1 / 3)
    assert log.select(pe.accuracy(pred="y_pred", unanswered="wrong")).item() == 0.5


@pytest.mark.parametrize(
    "name", ["group_metrics", "over_time", "cv_metrics", "intervals", "check", "best_threshold"]
)
@pytest.mark.parametrize("column", ["y_true", "y_score"])
def test_rows_that_are_left_out_are_counted(name, column):
    found = CALLS[name](pl.concat([LOG, LOG.head(7).with_columns(pl.when(False).then(column))]))
    if "metric" in found:
        found = found.filter(metric=found["metric"][0])
    assert (found["n"].sum(), found["n_missing"].sum()) == (ROWS, 7)


@calls(lambda call: getattr(RESULTS.get(call.func.__name__), "has_sizes", False))
@pytest.mark.parametrize(("by", "column"), [(None, "y_true"), ("site", "y_score")])
def test_curves_and_matrices_count_the_rows_left_out_and_their_charts_say_so(call, by, column):
    holes = LOG.filter(site="south").head(12).with_columns(pl.when(False).then(column))
    log = pl.concat([LOG, holes])
    found, whole = call(log, by=by), call(LOG, by=by)
    missing = pl.when(site="south").then(12).otherwise(0) if by else pl.lit(12)
    assert_frame_equal(found, whole.with_columns(n_missing=missing.cast(pl.Int64)))
    if call.func not in (pe.confusion, pe.calibration, pe.score_distribution):  # `n` is of a bin
        assert set(found["n"]) == {ROWS // 2 if by else ROWS}
    if "low_memory" in parameters(call):
        assert_frame_equal(call(log, by=by, low_memory=True), found)
    note = f"{12 / (12 + (ROWS / 2 if by else ROWS)):.1%} of the rows are left out"
    assert (note in pe.plot(found).to_json()) != ("top" in call.keywords)


def test_a_metric_counts_its_own_rows_whatever_else_is_asked_for():
    log = pl.DataFrame(
        {"y_true": [1, 0, 1, 0], "y_pred": [1, 0, 0, 1], "y_score": [0.9, 0.1, None, None]}
    )
    both = ["accuracy", "roc_auc"]
    assert pe.group_metrics(log, metrics=both)[both].row(0) == (0.5, 1)
    assert pe.intervals(log, metrics=both)["estimate", "n"].rows() == [(0.5, 4), (1, 2)]


def test_models_in_columns_are_measured_on_the_same_rows():
    log = pl.DataFrame({"y_true": [1, 2, 30], "a": [1, 3, 20], "b": [2, 3, None]})
    assert pe.group_metrics(log, pred=["a", "b"], metrics="mae")["mae"].to_list() == [0.5, 1]
    with pytest.raises(pe.EvalError, match="no row in common"):
        pe.group_metrics(
            log.with_columns(a=pl.when(y_true=30).then("a")), pred=["a", "b"], metrics="mae"
        )


def test_a_called_metric_reads_the_weights_and_counts():
    log = pl.DataFrame({"y_true": [1, 0], "y_pred": [1, 1], "y_weight": [1, 9]})
    for frame in (log, log.rename({"y_weight": "y_count"}), pe.compact(log)):
        assert frame.select(pe.accuracy()).item() == pytest.approx(0.1)


@taking("cluster")
@pytest.mark.parametrize("form", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_a_repeated_row_is_the_unit_of_evidence(call, form):
    call = partial(
        call, cluster=None, level=0.9, **{"paired": True} if "paired" in call.keywords else {}
    )
    log = pl.concat([LOG.with_row_index("row")] * 3)
    found = call(form(log)).lazy().collect()
    assert_frame_equal(found, call(log.rename({"row": "item"}), cluster="item"))
    assert not found.equals(call(log.drop("row"))) or found.is_empty()


@taking("cluster")
def test_id_names_the_item_wherever_there_are_clusters(call):
    call = partial(
        call, cluster=None, level=0.9, **{"paired": True} if "paired" in call.keywords else {}
    )
    log = pl.concat([LOG.with_row_index("item")] * 3)
    assert_frame_equal(call(log, id="item"), call(log.rename({"item": "row"})))


def questions(samples, seed=0):
    right = np.random.default_rng(seed).permutation(50) < 35
    return pl.DataFrame({"row": range(50), "ok": right}).join(
        pl.DataFrame({"sample": range(samples)}), how="cross"
    )


def test_eight_samples_of_a_question_are_no_more_questions():
    found = pe.intervals(questions(8), metrics=pe.mean("ok"))
    wanted = proportion_confint(35, 50, method="wilson")
    assert found["lower", "upper"].row(0) == pytest.approx(wanted, abs=0.01)


def test_models_are_paired_by_item_whatever_their_numbers_of_samples():
    def compared(a, b):
        logs = (questions(k, seed).with_columns(model=seed) for seed, k in enumerate((a, b)))
        return pe.compare(
            pl.concat(logs), metric=pe.mean("ok"), cluster="row" if a == b == 1 else None
        )

    assert_frame_equal(compared(8, 3).drop("n"), compared(1, 1).drop("n"))


FRAUD = pl.DataFrame(
    {
        "y_true": ["fraud"] * 100 + ["ok"] * 900,
        "y_pred": ["fraud"] * 60 + ["ok"] * 940,
        "other": "ok",
        "day": pl.Series(np.arange(1000) % 10).cast(pl.Date),
    }
)
VERDICTS = {
    "check": partial(pe.check, at_least={"recall": 0.7}),
    "compare": partial(pe.compare, pred=["y_pred", "other"], metric="recall"),
    "gaps": partial(pe.gaps, across="day", metrics="recall"),
    "monitor": partial(
        pe.monitor, time="day", every="1d", reference=pl.col("day").cast(int) < 7, metrics="recall"
    ),
}


@pytest.mark.parametrize("call", VERDICTS.values(), ids=VERDICTS)
def test_a_verdict_is_about_the_class_that_was_meant(call):
    with pytest.raises(pe.EvalError, match="positive='fraud'"):
        call(FRAUD)
    for meant, average, value in (
        ({"positive": "fraud"}, "binary", 0.6),
        ({"average": "macro"}, "macro", 0.8),
    ):
        found = call(FRAUD, **meant)
        assert set(found["average"]) == {average}
        assert "estimate" not in found or found["estimate"].to_list() == pytest.approx(
            [value] * len(found)
        )


@pytest.mark.parametrize("cluster", ["sample", ["row", "sample"]])
def test_a_cluster_must_hold_whole_items(cluster):
    for log in (questions(8), questions(8).lazy()):
        with pytest.raises(pe.EvalError, match="lie in several clusters"):
            pe.intervals(log, metrics=pe.mean("ok"), cluster=cluster).lazy().collect()
    assert (
        pe.intervals(questions(8), metrics=pe.mean("ok"), cluster=pl.col("row") // 2)["n"][0] == 400
    )


def test_compact_does_not_pass_samples_off_as_items():
    log = questions(8).select("row", y_true=True, y_pred="ok")
    with pytest.raises(pe.EvalError, match='by="row"'):
        pe.compact(log)
    kept = pe.intervals(pe.compact(log, by="row"), metrics="accuracy", cluster="row")
    assert_frame_equal(kept, pe.intervals(log, metrics="accuracy"))
