"""A metric's result does not depend on which others are asked with it."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval._inputs.arguments import Inputs
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.measures import Measures
from polars_eval._tables.read import read
from tests.inference.logs import binary, stacked, three_classes

GRADE, USER = pe.mean("w"), pe.mean("user")


@pytest.mark.parametrize(
    ("first", "second"), [(pe.log_loss, pe.brier), (pe.rmse, pe.r2), (pe.mae, pe.mse)]
)
def test_two_sets_of_metrics_share_one_read(first, second):
    frame = binary().select("y_true", "y_score", y_pred="other").lazy()
    a, b = (Measures([metric], ["auto"]) for metric in (first, second))
    inputs = Inputs()
    log = resolve_log(frame.collect_schema(), inputs, a.needs(inputs) | b.needs(inputs))
    names = [first.name, second.name]

    def both(reading):
        return a.table(reading).hstack(b.table(reading).select(second.name)).select(names)

    schema = dict.fromkeys(names, pl.Float64())
    found = read(frame, log, both, a.wanted(log) | b.wanted(log), schema=schema)
    assert_frame_equal(found, frame.select(first(), second()))


@pytest.mark.parametrize(("verb", "argument"), [(pe.intervals, "metrics"), (pe.compare, "metric")])
def test_other_metrics_do_not_change_the_draws(verb, argument):
    log = stacked(binary()).with_columns(pl.col("w") + (pl.col("model") == "a") * pl.col("y_score"))
    metrics = [pe.f1, pe.roc_auc, pe.selection_rate, pe.mean_score, pe.cost({(1, 0): "user"})]

    def ends(asked):
        result = verb(log, method="bootstrap", n_resamples=50, **{argument: asked})
        return result.filter(metric=asked[0].name).select("lower", "upper")

    for metric in [*metrics, GRADE]:
        assert_frame_equal(ends([metric, *metrics, GRADE, USER]), ends([metric]))


def test_a_mean_beside_multilabel_metrics_keeps_its_interval():
    truth, pred = np.random.default_rng(0).random((2, 300, 3)) < 0.4
    log = binary().select("w", y_true=pl.Series(truth), y_pred=pl.Series(pred))
    shown = ["estimate", "lower", "upper", "method"]
    together = pe.intervals(log, metrics=["hamming_loss", GRADE]).filter(metric="w")
    assert_frame_equal(together.select(shown), pe.intervals(log, metrics=GRADE).select(shown))


def test_the_fix_for_an_averaged_selection_rate_works_in_verbs_without_a_row_per_class():
    day = pl.Series([date(2025, 1, 1) + timedelta(row % 8) for row in range(240)])
    log = three_classes().with_columns(day=day)
    options = {"time": "day", "every": "1d", "reference": pl.col("day") < date(2025, 1, 7)}
    with pytest.warns(pe.EvalWarning, match="Booleans of one class"):
        pe.monitor(log, metrics="selection_rate", **options)
    with pytest.warns(pe.EvalWarning, match="Booleans of one class"):
        pe.compare(log, pred=["y_pred", "y_true"], metric="selection_rate")
    sides = (pl.col(name) == "low" for name in ("y_true", "y_pred"))
    result = pe.monitor(log, *sides, metrics="selection_rate", **options)
    assert result["estimate"].mean() == pytest.approx((log["y_pred"] == "low").mean())
