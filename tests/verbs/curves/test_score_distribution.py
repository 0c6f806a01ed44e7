"""score_distribution against NumPy's histogram."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import polars_eval as pe

RNG = np.random.default_rng(0)
LOG = pl.DataFrame(
    {
        "y_true": RNG.integers(2, size=2000),
        "y_score": RNG.beta(2, 2, 2000),
        "w": RNG.exponential(size=2000),
        "c": RNG.integers(1, 4, 2000),
    }
)
SCORE = pl.col("y_score")


@pytest.mark.parametrize(
    ("score", "bins", "edges"),
    [
        (SCORE, None, np.arange(51) / 50),
        (SCORE, 7, np.arange(8) / 7),
        (SCORE / 25, None, np.arange(41) / 1000),
        (8 * SCORE - 4, None, np.arange(-20, 21) / 5),
        (1e6 + 100 * SCORE, None, 1e6 + 2 * np.arange(51)),
        (-1e-9 * SCORE, None, np.arange(-50, 1) * 2e-11),
        (SCORE.log(), 6, 6),
    ],
)
def test_it_is_each_class_s_weighted_histogram(score, bins, edges):
    log = LOG.with_columns(y_score=score)
    edges = np.histogram_bin_edges(log["y_score"], edges)
    found = pe.score_distribution(log, bins=bins, weight="w", count="c")
    for label in (0, 1):
        rows, own = log.filter(y_true=label), found.filter(truth=label)
        n = np.histogram(rows["y_score"], edges, weights=rows["c"])[0]
        weights = np.histogram(rows["y_score"], edges, weights=rows["w"] * rows["c"])[0]
        assert own["n"].to_list() == n[n > 0].tolist()
        assert set(own["is_positive"]) == {label == 1}
        np.testing.assert_allclose(own["share"], weights[n > 0] / weights.sum())
        np.testing.assert_allclose(own["bin_lower"], edges[:-1][n > 0], atol=1e-20)
        np.testing.assert_allclose(own["bin_upper"], edges[1:][n > 0], atol=1e-20)


def bins_of(scores, dtype=pl.Float64, **arguments):
    log = pl.DataFrame({"y_score": pl.Series(scores, dtype=dtype)}).with_columns(y_true=True)
    return pe.score_distribution(log, **arguments)["bin_lower", "bin_upper", "n"].rows()


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_score_on_an_edge_opens_its_bin_and_the_last_has_its_end(dtype):
    assert bins_of([0, 0.7, 1], dtype, bins=10) == [(0, 0.1, 1), (0.7, 0.8, 1), (0.9, 1, 1)]
    assert bins_of([0.58, 1], dtype) == [(0.58, 0.6, 1), (0.98, 1, 1)]


def test_constant_whole_and_infinite_scores():
    assert bins_of([0, 0]) == [(0, 0.0001, 2)]
    assert bins_of([3, 3], bins=1) == [(3, 4, 2)]
    assert bins_of([300, 850], pl.Int64) == [(300, 320, 1), (840, 860, 1)]
    assert bins_of([-np.inf, -2, 2, np.inf], bins=2) == [(-2, 0, 2), (0, 2, 2)]
    assert sum(n for *_, n in bins_of([-1.7e308, 1.7e308, 0])) == 3


@pytest.mark.parametrize("scale", [1, 5])
def test_models_share_their_bins_in_columns_as_in_rows(scale):
    log = LOG.select("y_true", a=SCORE * scale, b=SCORE / 3)
    rows = log.unpivot(index="y_true", variable_name="model", value_name="y_score")
    found = pe.score_distribution(log.lazy(), score=["a", "b"]).collect()
    assert_frame_equal(found, pe.score_distribution(rows))
    assert (found["bin_upper"] - found["bin_lower"]).round(9).n_unique() == 1


def test_many_classes_show_their_own_score_or_that_of_the_positive():
    log = pl.DataFrame({"y_true": list("xyz"), "x": [0.8, 0.1, 0.6], "y": [0.1, 0.6, 0.3]})
    log = log.with_columns(z=1 - pl.col("x") - pl.col("y"))
    asked = {"score": {name: name for name in "xyz"}, "bins": 4}
    columns = ["truth", "is_positive", "bin_lower"]
    own = pe.score_distribution(log, **asked)[columns]
    assert own.rows() == [("x", True, 0.75), ("y", True, 0.5), ("z", True, 0)]
    of_x = pe.score_distribution(log, positive="x", **asked)[columns]
    assert of_x.rows() == [("x", True, 0.75), ("y", False, 0), ("z", False, 0.5)]


def test_a_source_that_changes_between_two_reads_raises():
    sizes = iter([2000, 1000])
    logits = LOG.lazy().with_columns(SCORE.log()).map_batches(lambda rows: rows.head(next(sizes)))
    with pytest.raises(pe.EvalError, match="gave other rows"):
        pe.score_distribution(logits).collect()


def test_refusals():
    with pytest.raises(pe.EvalError, match="bins=0"):
        pe.score_distribution(LOG, bins=0)
    with pytest.raises(pe.EvalError, match="NaN"):
        bins_of([0.5, np.nan])
    with pytest.raises(pe.EvalError, match="score_distribution"):
        pe.score_distribution(pl.DataFrame({"y_true": [["a"], []], "a": 0.5}), score=pl.struct("a"))
