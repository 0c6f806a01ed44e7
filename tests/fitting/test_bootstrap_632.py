import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe
from tests.reference import dataset, expected

COLUMNS = {
    "error_apparent": "apparent",
    "error_loo_bootstrap": "out_of_bag",
    "error_632": "error_632",
    "error_632plus": "error_632_plus",
}
ESTIMATES = ["apparent", "out_of_bag", "error_632", "error_632_plus", "no_information"]


def log_of(full, first, second, truth="aabb"):
    """Replicate 1 leaves out rows 0 to 2, and replicate 2 rows 2 and 3."""
    return pl.DataFrame(
        {
            "replicate": [0] * 4 + [1] * 4 + [2] * 4,
            "row": [0, 1, 2, 3] * 3,
            "in_bag": [1, 1, 1, 1, 0, 0, 0, 4, 2, 2, 0, 0],
            "y_true": list(truth * 3),
            "y_pred": list(full + first + second),
        }
    )


LOG = log_of("aabb", "aaab", "aabb")


@pytest.mark.parametrize("entry", expected(*COLUMNS))
def test_equals_r(entry):
    found = pe.bootstrap_632(dataset(entry["dataset"]), "Species", ["tree", "lda"])
    assert found["model"].to_list() == ["tree", "lda"]
    row = found.filter(model=entry["args"]["pred"]).row(0, named=True)
    assert row[COLUMNS[entry["quantity"]]] == pytest.approx(entry["value"], abs=1e-12)
    assert (row["n"], row["n_replicates"], row["n_missing"]) == (150, 30, 0)


@pytest.mark.parametrize(
    ("log", "wanted"),
    [
        # Row 2 is wrong in one of its two turns out of the bag; the relative overfitting is 1/4.
        (LOG, (0, 1 / 8, 0.632 / 8, 0.632 / (1 - 0.368 / 4) / 8, 0.5)),
        # A model that memorises noise: the out-of-bag error is at chance, and .632+ says so.
        (log_of("aabb", "bbbb", "aabb"), (0, 0.5, 0.316, 0.5, 0.5)),
        # Above chance, the relative overfitting stops at 1, so chance replaces the apparent error.
        (log_of("aabb", "bbab", "aaaa"), (0, 1, 0.632, 0.632 + 0.368 * 0.5, 0.5)),
        # No overfitting where out-of-bag or chance is at most the apparent error.
        (log_of("aaab", "aabb", "aabb"), (0.25, 0, 0.092, 0.092, 0.5)),
        (log_of("aaaa", "bbab", "aaaa"), (0.5, 1, 0.816, 0.816, 0.5)),
        (log_of("aaaa", "aaaa", "aaaa", truth="aaaa"), (0, 0, 0, 0, 0)),
    ],
)
def test_worked_examples(log, wanted):
    assert pe.bootstrap_632(log).select(ESTIMATES).row(0) == pytest.approx(wanted)


def test_a_weight_acts_like_copies_of_the_row():
    log = log_of("abbb", "aaab", "aaba")
    weighted = log.with_columns(y_weight=1 + (pl.col("row") == 2))
    copied = pl.concat([log, log.filter(row=2).with_columns(pl.col("row") + 10)])
    assert_frame_equal(*(pe.bootstrap_632(f).select(ESTIMATES) for f in (weighted, copied)))


def test_groups_scores_and_other_column_names():
    other = log_of("aaab", "bbab", "aaaa")
    both = pl.concat([other.with_columns(site=pl.lit(None, pl.Int32)), LOG.with_columns(site=1)])
    both = both.rename({"replicate": "b", "row": "case", "in_bag": "times"}).reverse()
    found = both.eval.bootstrap_632(
        score=(pl.col("y_pred") == "b").cast(pl.Float64),
        positive="b",
        by="site",
        replicate="b",
        in_bag="times",
        id=pl.format("case {}", "case"),
    )
    assert found["site"].to_list() == [1, None]
    assert_frame_equal(found.drop("site"), pl.concat(map(pe.bootstrap_632, (LOG, other))))


@pytest.mark.parametrize("column", ["y_pred", "y_true", "replicate", "in_bag", "row"])
def test_nulls_and_rows_never_left_out_are_counted(column):
    log = LOG.with_columns(pl.when(pl.int_range(12) != 4).then(column))
    found = pe.bootstrap_632(log, unanswered="drop").select(
        "out_of_bag", "n", "n_missing", "n_never_out"
    )
    assert found.row(0) == pytest.approx((1 / 6, 4, 1, 1))


def test_undefined_is_null():
    assert pe.bootstrap_632(LOG.filter(replicate=0)).row(0) == (0, *[None] * 3, 0.5, 0, 4, 0, 4)
    assert pe.bootstrap_632(LOG.clear()).row(0) == (*[None] * 5, 0, 0, 0, 0)


def test_lazy_with_a_fixed_schema():
    def unreadable(frame):
        raise AssertionError("read too early")

    schema = pe.bootstrap_632(LOG.lazy().map_batches(unreadable)).collect_schema()
    assert schema == pe.bootstrap_632(LOG).schema
    assert schema.names() == [*ESTIMATES, "n_replicates", "n", "n_missing", "n_never_out"]


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (LOG.drop("in_bag"), "no column 'in_bag'"),
        (LOG.cast({"replicate": pl.String}), "must hold numbers"),
        (LOG.filter(pl.col("replicate") > 0), "no replicate 0"),
        (LOG.with_columns(model=pl.col("replicate") > 1), "no replicate 0 in some group"),
        (LOG.with_columns(pl.col("replicate") - 1), "not 1 in replicate 0"),
        (pl.concat([LOG, LOG.tail(1)]), "holds 3 more than once in replicate 2"),
        (LOG.with_columns(-pl.col("in_bag")), "not a count"),
        (LOG.with_columns(pl.col("in_bag") / 3), "not a count"),
        (LOG.with_columns(replicate=float("nan")), "NaN"),
        (LOG.with_columns(y_count=2), "above 1"),
        (LOG.with_columns(y_pred=1), "never equal"),
        (LOG.with_columns(y_true=1.0, y_pred=0.5), "error rate of classes"),
    ],
)
def test_bad_logs(log, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.bootstrap_632(log.lazy()).select("n").collect()
