"""What every verb promises. A new verb is covered without being named here."""

import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from polars_eval._results import RESULTS, SIZES
from polars_eval.charts._plot import recognise
from tests.contract.verbs import CALLS, LOG, NAMES, every_call, parameters

FLIPPED = LOG.with_columns(y_true="flipped")


def test_the_verbs_are_found():
    assert {"confusion", "roc", "intervals", "compact"} <= set(NAMES)


@every_call
def test_eager_lazy_and_both_engines_agree(call):
    eager, plan = call(LOG, by="site"), call(LOG.lazy(), by="site")
    assert isinstance(eager, pl.DataFrame)
    assert isinstance(plan, pl.LazyFrame)
    assert eager.columns.index("site") == 0
    assert eager["site"].unique(maintain_order=True).to_list() == ["north", "south"]
    for engine in ("streaming", "in-memory"):
        assert_frame_equal(plan.collect(engine=engine), eager)
    assert_frame_equal(pl.LazyFrame.deserialize(io.BytesIO(plan.serialize())).collect(), eager)


@every_call
@pytest.mark.parametrize("by", [None, "site"])
def test_the_schema_is_static_and_an_empty_log_is_no_error(call, by):
    schema = call(LOG.lazy(), by=by).collect_schema()
    for log in (LOG, LOG.clear(), LOG.with_columns(y_true=pl.lit(None, pl.Int64))):
        assert call(log, by=by).schema == schema
    # A gate must not pass for want of rows, so it alone keeps some.
    assert call(LOG.clear(), by="site").is_empty() != (call.func is pe.check)


@every_call
def test_the_result_has_its_declared_columns_and_plots(call):
    result, verb = call(LOG, by="site"), call.func.__name__
    if verb == "compact":  # it gives a log
        assert pe.group_metrics(result)["n"].item() == len(LOG)
        return
    declared = {**RESULTS[verb].columns, **RESULTS[verb].variant}
    keys = ["site", "model", "average", "label", *["fold"] * (verb == "gaps")]
    declared |= SIZES if RESULTS[verb].has_sizes else {}
    for name, dtype in result.drop(keys, strict=False).schema.items():
        assert name in declared or RESULTS[verb].has_metrics, name
        assert dtype == declared.get(name, pl.Float64) or declared[name] is None, name
    assert recognise(result.schema) == verb
    assert pe.plot(result).to_dict()["datasets"]


# For each shared argument: a value, and a log on which leaving it out must give the same result.
SAME_AS = {
    "truth": ("flipped", FLIPPED),
    "score": ("other", LOG.with_columns(y_score="other")),
    "weight": ("w", LOG.with_columns(y_weight="w")),
    "count": ("c", LOG.with_columns(y_count="c")),
}
# And values that must change the result.
CHANGES = {
    "threshold": 0.8,
    "positive": 0,
    "average": "micro",
    "labels": [0],
    "level": 0.5,
    "metrics": "npv",
}
IDLE = {
    ("roc{'across': 'fold'}", "level"): "it raises",
    ("best_threshold", "level"): "at 0.5 it asks for no more than the sample shows",
    ("query_metrics", "weight"): "it is that of a whole query",
    ("compact", "positive"): "it stores labels",
    ("compare{'metric': 'roc_auc'}", "threshold"): "AUC has none",
}


def _taking(arguments):
    return pytest.mark.parametrize(
        ("call", "argument"),
        [
            pytest.param(call, argument, id=f"{name}-{argument}")
            for name, call in CALLS.items()
            for argument in arguments
            if argument in parameters(call) and argument not in call.keywords
            if (name, argument) not in IDLE
        ],
    )


@_taking(SAME_AS)
def test_a_column_argument_is_read_like_its_default(call, argument):
    value, log = SAME_AS[argument]
    result = call(LOG, **{argument: value})
    assert_frame_equal(result, call(log))
    assert not result.equals(call(LOG))


@_taking(CHANGES)
def test_an_option_takes_effect(call, argument):
    if argument == "labels" and {"accuracy", "log_loss", "brier"} & set(
        call.keywords.get("metrics", ())
    ):
        with pytest.raises(pe.EvalError, match="comes from all classes at once"):
            call(LOG, labels=[0])
        return
    assert not call(LOG, **{argument: CHANGES[argument]}).equals(call(LOG))


@_taking(["classes"])
def test_classes_are_enforced(call, argument):
    with pytest.raises(pe.EvalError, match="holds 0, outside the classes"):
        call(LOG, classes=[1, 2], positive=1)


@_taking(["low_memory"])
@pytest.mark.parametrize("by", [None, "site"])
def test_low_memory_changes_nothing(call, argument, by):
    assert_frame_equal(call(LOG, by=by, low_memory=True), call(LOG, by=by))
