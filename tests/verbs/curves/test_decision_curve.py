"""Net benefit, against R's dcurves and against sums over the rows."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from polars.testing import assert_frame_equal
from scipy import stats

import polars_eval as pe
from tests.reference import dataset_in_more, expected_in_more
from tests.routes import close_to
from tests.verbs.curves.brute_force import groups, logs
from tests.verbs.curves.logs import distorted

ENDS = ["lower", "upper", "diff_lower", "diff_upper"]


@pytest.mark.parametrize(
    "entry", expected_in_more("dcurves_binary", lambda e: e["quantity"].startswith("net_benefit"))
)
def test_matches_dcurves(entry):
    curve = pe.decision_curve(dataset_in_more("dcurves_binary"), at=entry["args"]["threshold"])
    assert curve[entry["quantity"].removeprefix("net_benefit_")].item() == close_to(entry["value"])


@given(log=logs())
def test_equals_its_rows(log):
    at, wanted = [0, 0.3, 0.7], []
    for key, rows in groups(log):
        total = sum(row["w"] for row in rows)
        for t in at if total else []:
            worth = [float(r["w"] / total) * (1 if r["y_true"] else -t / (1 - t)) for r in rows]
            benefit = sum(
                w for w, r in zip(worth, rows, strict=True) if round(r["y_score"], 1) >= t
            )
            wanted.append((key, t, benefit, sum(worth), benefit - sum(worth)))
    found = pe.decision_curve(log, by="g", at=at)
    assert found.drop(*ENDS, "n", "n_missing").rows() == close_to(wanted)
    inside = pl.col("net_benefit").is_between("lower", "upper")
    inside &= pl.col("diff").is_between("diff_lower", "diff_upper")
    assert found.select(inside.all(ignore_nulls=False)).item()


@pytest.mark.parametrize("cells", [(40, 25, 12, 123), (3, 0, 5, 190)])
def test_the_ends_are_those_of_dirichlet_draws(cells):
    log = pl.DataFrame({"y_true": [1, 0, 1, 0], "y_score": [0.9, 0.9, 0.1, 0.1], "y_count": cells})
    shares = np.random.default_rng(0).dirichlet(np.array(cells) + 0.5, 200_000)
    benefits = shares @ np.array([[1, -0.25, 0, 0], [0, 0, -1, 0.25]]).T
    wanted = np.quantile(benefits, [0.05, 0.95], axis=0).T.ravel()
    found = pe.decision_curve(log, at=0.2, level=0.9).select(ENDS).row(0)
    assert found == pytest.approx(wanted, abs=6e-4)


def test_counts_narrow_the_interval_and_the_scale_of_weights_does_not():
    log = distorted(200)
    assert_frame_equal(
        pe.decision_curve(log, count=pl.lit(3)), pe.decision_curve(pl.concat([log] * 3))
    )
    assert_frame_equal(
        pe.decision_curve(log, weight=pl.col("w") * 1e40), pe.decision_curve(log, weight="w")
    )


@pytest.mark.parametrize("weight", ["w", "one"])
def test_clusters_give_the_interval_of_their_jackknife(weight):
    log, t = distorted(20_000).with_columns(one=1.0), 0.4
    found = pe.decision_curve(log, at=[0.1, t, 0.8], cluster="site", weight=weight).row(
        1, named=True
    )
    worth, w = pl.when(y_true=1).then(1).otherwise(-t / (1 - t)), pl.col(weight)
    for prefix, chosen in (("", pl.col("y_score") >= t), ("diff_", pl.col("y_score") < t)):
        sums, sizes = (
            log.group_by("site")
            .agg(sum=(w * worth * chosen).sum(), size=w.sum())[:, 1:]
            .to_numpy()
            .T
        )
        without = (sums.sum() - sums) / (sizes.sum() - sizes)
        error = np.sqrt(((without - sums.sum() / sizes.sum()) ** 2).sum())
        width = found[f"{prefix}upper"] - found[f"{prefix}lower"]
        assert width == pytest.approx(2 * stats.t.ppf(0.975, 39) * error, rel=0.02)


def test_one_cluster_gives_no_interval():
    found = pe.decision_curve(distorted(50), cluster=pl.lit(1).alias("all"))
    assert found["threshold"].to_list() == [percent / 100 for percent in range(1, 100)]
    assert found.select("net_benefit", *ENDS).count().row(0) == (99, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": 20}, "write 0.2"),
        ({"at": [0.5, 1]}, "below 1, not 1.0"),
        ({"at": []}, "empty"),
        ({"level": 95}, "between 0 and 1"),
        ({"cluster": "sight"}, "Did you mean 'site'"),
        ({"score": pl.col("y_score") * 100}, "decision_curve needs probabilities"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.decision_curve(distorted(50), **options)
