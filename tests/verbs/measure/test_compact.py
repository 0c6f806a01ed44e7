import math
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import polars_eval as pe

STORED = Path(__file__).parents[2] / "data" / "compact_v1.parquet"
# The rows that the stored file was made from.
STORED_SOURCE = pl.DataFrame(
    [
        (1, "fraud", 0.9, 1.0),
        (1, "fraud", 0.90001, 1.5),
        (1, "fraud", 0.90002, 2.0),
        (1, "ok", 0.3, 10.0),
        (1, "ok", 0.29999, 10.0),
        (1, None, 0.7, 1.0),
        (2, "fraud", 1 - 1e-12, 1.0),
        (2, "fraud", 1e-12, 1.0),
        (2, "ok", -2.7, 0.0),
        (2, "ok", 3.3, 1.0),
        (2, "ok", None, 1.0),
        (None, "ok", 0.1, None),
    ],
    schema=["day", "y_true", "y_score", "y_weight"],
    orient="row",
)


def make_log(n=20_000, seed=0, spread=1.0, shift=0.0):
    rng = np.random.default_rng(seed)
    truth = rng.random(n) < 0.2
    logit = (rng.normal(size=n) + 1.5 * truth - 1) * spread + shift
    return pl.DataFrame(
        {
            "day": rng.integers(0, 3, n),
            "y_true": truth.astype(int),
            "y_score": 1 / (1 + np.exp(-logit)),
        }
    )


def grid_point(score, bits):
    """The documented grid, in exact arithmetic."""
    anchor = int(score >= 0.5)
    distance = Fraction(score) - anchor
    step = Fraction(2) ** (math.frexp(distance)[1] - 1 - bits)
    return float(anchor + math.floor(distance / step) * step)


@given(
    st.lists(
        st.floats(-1e12, 1e12, allow_subnormal=False) | st.floats(0, 1, allow_subnormal=False),
        min_size=1,
    ),
    st.sampled_from([0, 3, 9]),
)
def test_scores_move_down_to_the_documented_grid(scores, bits):
    log = pl.DataFrame({"y_true": True, "y_score": scores}).with_row_index()
    compacted = log.eval.compact(by="index", threshold=0, bits=bits)
    assert compacted["y_score"].to_list() == [grid_point(score, bits) for score in scores]


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_threshold_of_three_decimals_flags_the_same_rows(dtype):
    rng = np.random.default_rng(0)
    scores = np.r_[np.arange(1001) / 1000, rng.random(5000), rng.normal(0, 9, 500), 1234.56]
    log = pl.DataFrame(
        {"y_true": rng.random(len(scores)) < 0.5, "y_score": pl.Series(scores, dtype=dtype)}
    )
    at = [*np.arange(1001) / 1000, -7.123, 1234.56]
    assert_frame_equal(
        pe.thresholds(pe.compact(log, threshold=0.5), at=at), pe.thresholds(log, at=at)
    )


def test_a_merge_keeps_the_rows_above_the_threshold_of_its_pieces():
    rng, threshold = np.random.default_rng(0), 0.312345
    log = pl.DataFrame({"y_true": rng.random(40_000) < 0.5, "y_score": rng.random(40_000)})
    merged = pe.compact(
        pl.concat(pe.compact(part, threshold=threshold) for part in log.iter_slices(9000))
    )
    assert_frame_equal(
        pe.confusion(merged, threshold=threshold), pe.confusion(log, threshold=threshold)
    )


def test_scores_that_the_grid_would_merge_are_refused():
    rng = np.random.default_rng(0)
    log = pl.DataFrame({"y_true": rng.random(500) < 0.5, "y_score": 10_000 + rng.random(500)})
    with pytest.raises(pe.EvalError, match=r"too close together.*bits=None"):
        pe.compact(log, threshold=0)
    assert len(pe.compact(log, threshold=0, bits=None)) == 500


def test_the_stored_format_is_still_written_and_still_read():
    stored = pl.read_parquet(STORED)
    written = STORED_SOURCE.eval.compact(by="day", threshold=0.3, positive="fraud")
    assert_frame_equal(written, stored, abs_tol=2**-9, rel_tol=0)  # decimals now stay as they are
    row = stored.eval.group_metrics(positive="fraud", metrics=["tp", "fp", "fn", "tn", "auc"]).row(
        0, named=True
    )
    assert [row[name] for name in ("n", "n_missing", "tp", "fp", "fn", "tn")] == [
        9,
        3,
        5.5,
        11,
        1,
        10,
    ]
    assert row["roc_auc"] == pytest.approx(5.5 * 20 / (6.5 * 21))


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_label_metrics_and_missing_rows_stay_exact(dtype):
    rng = np.random.default_rng(1)
    log = make_log().with_columns(
        pl.col("y_score").round(3).cast(dtype),
        y_weight=rng.lognormal(size=20_000),
        y_count=rng.integers(0, 4, 20_000),
    )
    log = log.with_columns(
        pl.when(pl.Series(rng.random(20_000) > 0.02)).then(name) for name in log.columns
    )
    compacted = log.eval.compact(by="day", threshold=0.7, bits=2)
    assert len(compacted) < len(log) / 4
    assert_frame_equal(
        compacted.eval.group_metrics(by="day", metrics="confusion"),
        log.eval.group_metrics(by="day", metrics="confusion", threshold=0.7),
        rel_tol=1e-12,
    )


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_its_threshold_can_be_applied_again(dtype, threshold):
    log = make_log(2000).with_columns(pl.col("y_score").round(2).cast(dtype))
    once = log.eval.compact(threshold=threshold, bits=4)
    assert_frame_equal(once.eval.confusion(threshold=threshold), once.eval.confusion())
    assert_frame_equal(once.eval.thresholds(at=threshold), log.eval.thresholds(at=threshold))
    assert_frame_equal(once.eval.compact(threshold=threshold, bits=4), once, check_exact=True)


@pytest.mark.parametrize(("spread", "shift"), [(1, 0), (3, 20), (3, -20)])
def test_the_tie_bound_is_small_and_holds(spread, shift):
    log = make_log(spread=spread, shift=shift)
    row = log.eval.compact().eval.group_metrics(metrics=["auc", "auc_tie_bound"]).row(0, named=True)
    error = abs(row["roc_auc"] - sk.roc_auc_score(log["y_true"], log["y_score"]))
    assert error <= row["auc_tie_bound"] < 5e-4


def test_every_listed_threshold_is_exact_on_the_raw_rows():
    log = make_log(2000)
    curve = log.eval.compact(bits=np.int8(3), threshold=0.3).eval.roc()
    assert len(curve) > 40
    positives = log.filter(y_true=1)["y_score"]
    assert curve["tpr"].to_list() == pytest.approx(
        [(positives >= t).mean() for t in curve["threshold"]]
    )


def test_days_merge_through_parquet_and_compact_again(tmp_path):
    log = make_log().with_columns(y_weight=pl.int_range(pl.len()) % 7 + 0.1)
    for (day,), rows in log.group_by("day"):
        rows.lazy().eval.compact().sink_parquet(tmp_path / f"{day}.parquet")
    whole = log.eval.compact()
    assert_frame_equal(pl.scan_parquet(tmp_path).eval.compact().collect(), whole, rel_tol=1e-12)
    assert_frame_equal(whole.eval.compact(), whole, rel_tol=1e-12)


def test_only_weights_within_a_factor_of_two_share_a_row():
    log = pl.DataFrame({"y_true": 1, "y_pred": 1, "y_weight": [0.0, 0.1, 0.1, 0.1, 1, 1.5, 2, 100]})
    assert log.eval.compact().select("y_weight", "y_count").rows() == [
        (0, 1),
        (0.1, 3),
        (1.25, 2),
        (2, 1),
        (100, 1),
    ]


def test_labels_only_with_any_number_of_classes():
    log = pl.DataFrame({"obs": list("aabbcc"), "guess": list("aabcca")})
    compacted = log.eval.compact("obs", "guess")
    assert compacted.columns == ["y_true", "y_pred", "y_weight", "y_count"]
    assert_frame_equal(compacted.eval.confusion(), log.eval.confusion("obs", "guess"))


@pytest.mark.parametrize(
    ("truth", "pred"),
    [
        (pl.Boolean, pl.Float32),
        (pl.UInt8, pl.Boolean),
        (pl.Decimal(3, 1), pl.Boolean),
        (pl.Enum(["1", "0"]), pl.Categorical),
        (pl.Categorical, pl.Enum(["0", "1"])),
    ],
)
def test_the_prediction_is_stored_like_the_truth(truth, pred):
    log = pl.DataFrame({"y_true": [1, 0, 0, None], "y_pred": [1, 1, 0, 1]})
    if truth in (pl.Enum, pl.Categorical):
        log = log.cast(pl.String)
    log = log.cast({"y_true": truth, "y_pred": pred})
    compacted = log.eval.compact()
    assert compacted.schema["y_pred"] == truth
    assert_frame_equal(compacted.eval.confusion(), log.eval.confusion())


@pytest.mark.parametrize(
    ("label", "classes", "stored"), [(True, None, [False, True]), (1, [-1, 1], [-1, 1])]
)
def test_a_day_of_positives_stores_a_known_negative_class(label, classes, stored):
    log = pl.DataFrame({"y_true": label, "y_score": [0.1, 0.9]})
    assert log.eval.compact(classes=classes)["y_pred"].to_list() == stored


def test_bits_none_keeps_scores_and_infinities_survive():
    log = pl.DataFrame({"y_true": [0, 0, 1, 1], "y_score": [-math.inf, 0.1, 0.1000001, math.inf]})
    assert log.eval.compact(threshold=0, bits=None)["y_score"].equals(log["y_score"])
    assert log.eval.compact(threshold=0)["y_score"].gather([0, 3]).to_list() == [
        -math.inf,
        math.inf,
    ]


def test_models_side_by_side():
    log = make_log(500).with_columns(z=1 - pl.col("y_score"))
    result = log.eval.compact(score=["z", "y_score"], bits=None).eval.group_metrics()
    assert_frame_equal(result, log.eval.group_metrics(score=["y_score", "z"]))


def test_no_rows_keep_the_schema():
    plan = make_log(0).lazy().eval.compact(by="day")
    assert plan.collect().schema == plan.collect_schema()


@pytest.mark.parametrize(
    ("columns", "arguments", "message"),
    [
        ({"y_true": [0, 1], "y_score": [0.1, math.nan]}, {}, "'y_score' holds NaN"),
        ({"y_true": [0, 1], "y_score": [-1.0, 2.0]}, {}, "Pass threshold="),
        ({"y_true": [0, 1], "y_score": [0.1, 0.2], "y_weight": [1, -1]}, {}, "negative"),
        ({"y_true": [0, 1, 2], "y_score": [0.1, 0.2, 0.3]}, {}, "3 classes"),
        ({"y_true": ["a", "a"], "y_score": [0.1, 0.9]}, {"positive": "a"}, "classes="),
        ({"y_true": [1, 1], "y_score": [0.1, 0.9]}, {}, "classes="),
        (
            {"y_true": [0], "a": [0.7], "b": pl.Series([0.7], dtype=pl.Float32)},
            {"score": ["a", "b"], "bits": None},
            "Float64, Float32",
        ),
        ({"y_true": ["a"], "y_score": [{"a": 0.1, "b": 0.9}]}, {}, "against the rest"),
        (
            {"y_true": ["a"], "y_score": [{"a": 0.1, "b": 0.9}]},
            {"positive": "a"},
            "against the rest",
        ),
        ({"y_true": [0, 1], "y_score": [0.1, 0.2]}, {"bits": 53}, "bits=None"),
    ],
)
def test_bad_input(columns, arguments, message):
    with pytest.raises(pe.EvalError, match=message):
        pl.DataFrame(columns).eval.compact(**arguments)
