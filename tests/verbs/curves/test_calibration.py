"""calibration, and the ece that sums it up."""

from collections import defaultdict

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve

import polars_eval as pe
from polars_eval._statistics.basics import wilson
from tests.routes import both_routes, close_to
from tests.verbs.curves.brute_force import exact, groups, logs

each_strategy = pytest.mark.parametrize("strategy", ["uniform", "quantile"])


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    scores = rng.beta(2, 3, 1200)
    return pl.DataFrame({"y_true": rng.random(1200) < scores**2, "y_score": scores})


@each_strategy
@given(log=logs(), bins=st.sampled_from([1, 2, 4, 5, 10]), low_memory=st.booleans())
def test_bins_equal_their_rows(strategy, log, bins, low_memory):
    wanted = []
    for key, rows in groups(log):
        binned, total = defaultdict(list), sum(row["w"] for row in rows)
        for row in rows:
            below = sum(other["w"] for other in rows if other["y_score"] < row["y_score"])
            if strategy == "uniform":
                binned[min(int(exact(round(row["y_score"], 1)) * bins), bins - 1)].append(row)
            elif row["w"]:
                binned[int(below / total * bins)].append(row)
        for index, members in sorted(binned.items()):
            if weight := sum(row["w"] for row in members):
                scores = [row["y_score"] for row in members]
                bounds = (index / bins, (index + 1) / bins)
                means = (
                    sum(r["w"] * r[c] for r in members) / weight for c in ("y_score", "y_true")
                )
                wanted.append(
                    (
                        key,
                        *(bounds if strategy == "uniform" else (min(scores), max(scores))),
                        sum(row["y_count"] for row in members),
                        *map(float, means),
                    )
                )
    found = pe.calibration(log, by="g", bins=bins, strategy=strategy, low_memory=low_memory)
    assert found.drop("lower", "upper", "n_missing").rows() == close_to(wanted)


@each_strategy
def test_matches_scikit_learn_and_scipy(log, strategy):
    observed, mean = calibration_curve(*log, n_bins=12, strategy=strategy)
    table = log.eval.calibration(bins=12, strategy=strategy, level=0.9)
    assert table["observed"].to_list() == close_to(list(observed))
    assert table["mean_score"].to_list() == close_to(list(mean))
    for n, rate, *ends in table.select("n", "observed", "lower", "upper").rows():
        assert ends == close_to(list(binomtest(round(n * rate), n).proportion_ci(0.9, "wilson")))


@each_strategy
def test_counts_narrow_the_interval_and_weights_do_not(log, strategy):
    def table(rows):
        return rows.eval.calibration(strategy=strategy)

    assert_frame_equal(table(log.with_columns(y_count=3)), table(pl.concat([log] * 3)))
    assert_frame_equal(table(log.with_columns(y_weight=100.0)), table(log))


@each_strategy
def test_unequal_weights_use_the_effective_size(strategy):
    # (4 × 1 + 1 × 4)² / (4 × 1² + 1 × 4²) = 3.2, and five such logs make 16.
    log = pl.DataFrame({"y_true": [1, 0], "y_score": 0.5, "y_weight": [1, 4], "y_count": [20, 5]})
    ends = log.eval.calibration(strategy=strategy).select("lower", "upper").row(0)
    assert ends == close_to(tuple(binomtest(8, 16).proportion_ci(method="wilson")))


def test_a_constant_score_makes_one_quantile_bin():
    log = pl.DataFrame({"y_true": [0, 0, 0, 1], "y_score": 0.7})
    table = log.eval.calibration(bins=4, strategy="quantile")
    assert table.select("n", "mean_score", "observed").rows() == close_to([(4, 0.7, 0.25)])


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_a_score_on_an_edge_opens_its_bin(dtype):
    edges = [index / 100 for index in range(101)]
    log = pl.DataFrame({"y_true": 1, "y_score": pl.Series(edges, dtype=dtype)})
    table = log.eval.calibration(bins=100)
    assert table["bin_lower"].to_list() == edges[:-1]
    assert table["n"].to_list() == [1] * 99 + [2]


@both_routes
@given(log=logs())
def test_ece_is_the_mean_gap_of_the_uniform_bins(route, log):
    log = log.drop("y_weight", "y_count", strict=False)
    gap = (pl.col("mean_score") - pl.col("observed")).abs()
    wanted = log.eval.calibration().select((gap * pl.col("n")).sum()).item() / len(log)
    assert route(log, pe.ece) == close_to(wanted)


def test_wilson_ends_exactly_at_0_and_1_and_is_null_without_rows():
    lower, upper = wilson(pl.col("share"), pl.col("size"), 0.95)
    rows = pl.DataFrame({"share": [0.0, 1.0, 0.5], "size": [7, 7, 0]})
    none, every, empty = rows.select(lower=lower, upper=upper).rows()
    assert (none[0], every[1], empty) == (0, 1, (None, None))
