"""A verb reads its source once, since a LazyFrame need not give the same rows twice."""

import polars as pl
import pyarrow as pa
import pytest
from polars.io.plugins import register_io_source
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.contract.verbs import CALLS, LOG, every_call, parameters


class Source:
    """Counts its reads. After the first, it gives `later` rows."""

    def __init__(self, rows, later=None):
        self.reads, self._rows, self._later = 0, rows, rows if later is None else later
        self.frame = register_io_source(self._batches, schema=rows.schema)

    def _batches(self, columns, predicate, n_rows, batch_size):
        rows = self._later if self.reads else self._rows
        self.reads += 1
        rows = rows if predicate is None else rows.filter(predicate)
        yield from rows.select(columns or pl.all()).iter_slices(100)


@every_call
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_one_read_which_the_plan_shows(call, engine):
    source = Source(LOG)
    plan = call(source.frame, by="site")
    assert plan.explain().count("PYTHON SCAN") == 1
    assert source.reads == 0
    assert_frame_equal(plan.collect(engine=engine), call(LOG, by="site"))
    assert source.reads == 1


@pytest.mark.parametrize("verb", [pe.group_metrics, pe.calibration, pe.roc, pe.compact])
def test_several_models_share_the_read(verb):
    source = Source(LOG)
    verb(source.frame, score=["y_score", "other"]).collect()
    assert source.reads == 1


@pytest.mark.parametrize("metrics", [["r2", "rmse"], ["median_absolute_error", "r2"]])
def test_regression_reads_once(metrics):
    source = Source(LOG)
    pe.cv_metrics(source.frame, "w", "other", metrics=metrics).collect()
    assert source.reads == 1


def test_report_reads_once():
    source = Source(LOG)
    pe.report(source.frame, n_resamples=99)
    assert source.reads == 1


SORTING = {
    name: call
    for name, call in CALLS.items()
    if "low_memory" in parameters(call) and not {"at", "metrics"} & set(call.keywords)
    if name != "calibration" and "smooth" not in name
}


@pytest.mark.parametrize("call", SORTING.values(), ids=SORTING)
@pytest.mark.parametrize(
    "later", [LOG[1:], LOG.with_columns(pl.col("y_true").reverse())], ids=["fewer", "traded"]
)
def test_low_memory_raises_where_its_passes_differ(call, later):
    with pytest.raises(pe.EvalError, match=r"other rows the second time.*sink_parquet"):
        call(Source(LOG, later).frame, low_memory=True).collect()


def test_low_memory_accepts_the_same_rows_in_another_order():
    found = pe.roc(Source(LOG, LOG.reverse()).frame, low_memory=True).collect()
    assert_frame_equal(found, pe.roc(LOG))


def test_an_unordered_head_gives_one_set_of_rows():
    user = pl.int_range(50_000)
    log = pl.select(user=user, y_true=user.hash(1) % 2, y_score=(user.hash(2) % 2).cast(float))
    some = log.lazy().unique("user").head(100)
    result = pe.group_metrics(some, metrics=["roc_auc", "balanced_accuracy"]).collect()
    # With scores of 0 and 1, the two are the same number.
    assert result["roc_auc"].item() == pytest.approx(result["balanced_accuracy"].item())


@pytest.mark.skipif(not hasattr(pl, "scan_arrow_c_stream"), reason="needs a newer Polars")
@pytest.mark.parametrize(
    ("verb", "arguments"),
    [
        (pe.group_metrics, {"metrics": ["accuracy", "log_loss"]}),
        (pe.group_metrics, {"metrics": ["accuracy", "roc_auc"]}),
        (pe.calibration, {}),
    ],
)
def test_a_stream_that_can_be_read_only_once(verb, arguments):
    table = LOG.select("y_true", "y_score").to_arrow()
    reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(50))
    found = verb(pl.scan_arrow_c_stream(reader), **arguments).collect()
    assert_frame_equal(found, verb(LOG, **arguments))


@pytest.mark.parametrize(
    ("verb", "arguments"),
    [
        (pe.roc, {"by": pl.col("pair") % 100, "across": "fold", "max_points": 10**6}),
        (pe.thresholds, {"at": range(10**9)}),
        (pe.confusion, {"classes": range(10**9)}),
        (pe.group_metrics, {"labels": range(10**9)}),
        (pe.intervals, {"n_resamples": 10**9}),
    ],
)
def test_what_is_past_a_limit_is_refused_at_once(verb, arguments):
    with pytest.raises(pe.EvalError, match="limit"):
        verb(LOG, **arguments)


@pytest.mark.skipif(pl.get_index_type() == pl.UInt64, reason="the 64-bit runtime has no such limit")
def test_more_rows_than_polars_can_number_raise():
    flags = pl.repeat(True, 50_000_000, eager=True)
    batch = pl.DataFrame({"y_true": flags, "y_pred": flags})
    log = register_io_source(lambda *_: (batch for _ in range(88)), schema=batch.schema)
    with pytest.raises(pl.exceptions.ComputeError, match="rt64"):
        pe.group_metrics(log, metrics="accuracy").collect(engine="streaming")
