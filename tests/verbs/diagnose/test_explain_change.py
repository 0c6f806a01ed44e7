import re
from datetime import date

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats
from sklearn import metrics as sk
from sklearn.ensemble import HistGradientBoostingClassifier

import polars_eval as pe
from polars_eval._verbs.diagnose.segments import bins
from tests.benchmarks.changes import CAUSES, FEATURES, METRICS, explain, named, world
from tests.charts.drawing import MARKUP, drawn, in_proportion
from tests.reference import dataset_in_more

EARLIER = pl.col("is_earlier")
SHIFTED = world("a mix shift", 10_000, 0, noise=2)
BROKEN = world("a broken segment", 10_000, 0, noise=2)
NULLED = world("a feature goes null", 10_000, 0, noise=2)


def counted(*cells):
    """From each period's (kind, rows, errors)."""
    rows = [
        (is_earlier, kind, is_wrong, errors if is_wrong else size - errors)
        for is_earlier, period in zip((True, False), cells, strict=True)
        for kind, size, errors in period
        for is_wrong in (False, True)
    ]
    table = pl.DataFrame(rows, ["is_earlier", "kind", "y_pred", "y_count"], orient="row")
    return table.with_columns(y_true=False)


BEFORE = [("easy", 8000, 400), ("hard", 2000, 600)]


def test_more_hard_rows_are_all_mix():
    found = explain(counted(BEFORE, [("easy", 5000, 250), ("hard", 5000, 1500)]), features="kind")
    assert found["part", "segment"].rows() == [
        ("mix", "kind = hard"),
        ("mix", None),
        ("within", None),
    ]
    assert found["diff"].to_list() == pytest.approx([0.3 * (0.3 - 0.05), 0, 0], abs=1e-6)
    assert found["reference_share", "share"].row(0) == pytest.approx((0.2, 0.5))


def test_more_errors_in_one_kind_are_all_within():
    found = explain(counted(BEFORE, [("easy", 8000, 400), ("hard", 2000, 1000)]), features="kind")
    assert found["part", "segment"].row(0) == ("within", "kind = hard")
    assert found["diff"].to_list() == pytest.approx([0.2 * 0.2, 0, 0], abs=1e-9)
    margin = 1.96 * 0.2 * ((0.3 * 0.7 + 0.5 * 0.5) / 2000) ** 0.5
    assert found["lower", "upper"].row(0) == pytest.approx((0.04 - margin, 0.04 + margin), rel=1e-3)


def test_a_model_that_is_worse_everywhere_has_no_segment():
    found = explain(counted(BEFORE, [("easy", 8000, 800), ("hard", 2000, 700)]), features="kind")
    assert found["feature"].to_list() == [None, None]
    assert found["diff"].to_list() == pytest.approx([0, 0.05])
    assert found["p_adjusted"][1] < 1e-6


def test_a_better_model_on_harder_rows_is_told_from_a_worse_one():
    found = explain(counted(BEFORE, [("easy", 2000, 40), ("hard", 8000, 2160)]), features="kind")
    parts = dict(found.group_by("part").agg(pl.sum("diff")).rows())
    assert parts == pytest.approx({"mix": 0.6 * 0.25, "within": -0.03}, abs=1e-4)


@pytest.mark.parametrize("cause", CAUSES)
def test_the_first_row_names_the_planted_cause_and_nothing_without_one(cause):
    assert set(named(cause, 2).values()) == {2 * bool(CAUSES[cause])}


@pytest.mark.parametrize(
    ("metric", "score"),
    [
        ("roc_auc", sk.roc_auc_score),
        ("average_precision", sk.average_precision_score),
        ("log_loss", sk.log_loss),
        ("f1", lambda y, s, **w: sk.f1_score(y, s >= 0.5, **w)),
    ],
)
def test_the_same_rows_under_other_weights_are_all_mix(metric, score):
    rows = SHIFTED.with_columns(young=pl.col("age") < 40, is_earlier=True, y_weight=0.5)
    log = pl.concat([rows, rows.with_columns(is_earlier=False, y_weight=1.0 + 2 * pl.col("young"))])
    before, after = (
        score(part["y_true"], part["y_score"], sample_weight=part["y_weight"])
        for part in (log.filter(EARLIER), log.filter(~EARLIER))
    )
    found = explain(log, metric, features=["young", "plan"])
    assert found["reference_estimate", "estimate"].row(0) == pytest.approx((before, after))
    assert found["diff"].sum() == pytest.approx(after - before)
    assert found["segment"].to_list() == ["young = true", None, None]
    assert found["diff"][0] == pytest.approx(after - before, rel=0.002)


def test_the_intervals_hold_the_true_parts():
    rng, (trial, later, _) = np.random.default_rng(0), np.indices((100, 2, 1500)).reshape(3, -1)
    is_hard = rng.random(len(trial)) < 0.2 + 0.3 * later
    wrong = rng.random(len(trial)) < 0.05 + 0.25 * is_hard + 0.02 * later
    log = pl.DataFrame({"trial": trial, "is_earlier": later == 0, "hard": is_hard, "y_pred": wrong})
    found = explain(log.with_columns(y_true=False), features="hard", by="trial")
    for rows, true in ((found.drop_nulls("feature"), 0.075), (found.filter(part="within"), 0.02)):
        assert 0.89 <= ((rows["lower"] < true) & (true < rows["upper"])).mean() < 1


@pytest.mark.parametrize("log", [SHIFTED, BROKEN, NULLED], ids=["shifted", "broken", "nulled"])
def test_the_filter_selects_the_segment_whatever_the_order_of_the_rows(log):
    found = explain(log)
    inside = pl.sql_expr(found["filter"][0]).fill_null(False)
    shares = log.select(a=inside.filter(EARLIER).mean(), b=inside.filter(~EARLIER).mean())
    assert found["reference_share", "share"].row(0) == pytest.approx(shares.row(0))
    assert_frame_equal(explain(log.reverse().select(reversed(log.columns))), found)


def test_a_log_too_large_to_sort_for_its_edges_names_the_same_cause(monkeypatch):
    monkeypatch.setattr(bins, "_MOST_FOR_EDGES", 8000)
    assert explain(SHIFTED)["part", "feature"].row(0) == ("mix", "age")


def test_a_copy_or_a_proxy_of_the_cause_is_not_blamed():
    noise = np.random.default_rng(1).normal(0, 8, len(SHIFTED))
    log = SHIFTED.with_columns(copy="age", about=pl.col("age") + noise)
    assert explain(log, features=["about", "age", "copy"])["feature"].drop_nulls().to_list() == [
        "age"
    ]


def test_findings_past_the_top_count_to_the_rest():
    log = pl.concat([SHIFTED.filter(EARLIER), SHIFTED.filter(~EARLIER), BROKEN.filter(~EARLIER)])
    every, first = explain(log, "mae"), explain(log, "mae", top=1)
    assert set(every["feature"]) == {"age", "device", None}
    assert_frame_equal(first[0], every[0])
    assert len(first) == 3
    assert_frame_equal(
        *(t.group_by("part").agg(pl.sum("diff")).sort("part") for t in (every, first))
    )


def test_a_count_is_so_many_rows_and_a_group_the_filtered_log():
    assert_frame_equal(explain(BROKEN.with_columns(y_count=2)), explain(pl.concat([BROKEN] * 2)))
    both = pl.concat([BROKEN.with_columns(site=0), SHIFTED.with_columns(site=1)])
    assert_frame_equal(explain(both, by="site").filter(site=1).drop("site"), explain(SHIFTED))


def test_the_days_are_the_units_where_the_reference_reads_a_time():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(40), 1000)
    rain = rng.random(40)[day]
    wrong = rng.random(len(day)) < rng.uniform(0.05, 0.3, 40)[day]
    log = pl.DataFrame({"day": pl.Series(day).cast(pl.Date), "rain": rain, "y_pred": wrong})
    log, early = log.with_columns(y_true=False), pl.col("day") < date(1970, 1, 21)
    found = explain(log, reference=early, features="rain")
    assert found["feature"].count() == 0
    marked = log.with_columns(is_earlier=early)
    assert_frame_equal(found, explain(marked, features="rain", cluster="day"))
    assert explain(marked, features="rain")["feature"].count() > 0
    with pytest.warns(pe.EvalWarning, match="fewer than 6 days"):
        explain(log, reference=pl.col("day") < date(1970, 1, 3), features="rain")


def test_on_the_car_loans_the_parts_are_those_under_a_boosted_propensity():
    log = dataset_in_more("car_loans_features").filter(~pl.col("chunk").is_between(10, 14))
    found = explain(log, "roc_auc", reference=pl.col("chunk") < 10, features=pl.exclude("y_pred"))
    features = log.drop("chunk", "^y_.*$").with_columns(pl.col(pl.String).rank("dense"))
    features, is_later = features.cast(float).to_numpy(), log["chunk"].to_numpy() > 10
    model = HistGradientBoostingClassifier(
        max_depth=2, max_iter=40, learning_rate=0.5, random_state=0
    )
    chance = model.fit(features, is_later).predict_proba(features)[:, 1]
    log = log.with_columns(w=np.abs(is_later - chance))
    before, after = (
        sk.roc_auc_score(part["y_true"], part["y_score"], sample_weight=part["w"])
        for part in (log.filter(~is_later), log.filter(is_later))
    )
    assert found.filter(part="within")["diff"].sum() == pytest.approx(after - before, abs=0.001)


def test_odd_features_get_an_answer():
    log = BROKEN.with_columns(
        key=pl.int_range(pl.len()), nothing=None, nan=float("nan"), one="plan", period=EARLIER
    ).with_columns(text=pl.col("key").cast(pl.String), one=1)
    features = ["key", "text", "nothing", "nan", "one", "period", "device"]
    assert explain(log, features=features)["segment"].drop_nulls().to_list() == ["device = tablet"]
    found = pe.drift(log, reference=EARLIER, features=features)
    moved = dict(found["feature", "drift"].rows())
    assert [moved[name] for name in ("period", "nothing", "nan", "one")] == [1, 0, 0, 0]
    assert found.filter(missing=1)["feature"].to_list() == ["nan", "nothing"]


def test_rows_that_are_left_out_are_counted_and_a_group_without_a_period_has_no_answer():
    late = BROKEN.with_columns(pl.when(pl.int_range(pl.len()) < 17_000).then("y_true"))
    with pytest.warns(pe.EvalWarning, match="differs by 30%"):
        assert explain(late)["n", "n_missing"].row(0) == (17_000, 3000)
    by = (~EARLIER & (pl.col("plan") == "A")).alias("new")
    assert explain(BROKEN, by=by).filter("new")["part", "diff"].rows() == [
        ("mix", None),
        ("within", None),
    ]
    assert pe.drift(BROKEN, reference=EARLIER, features="age", by=by)["drift"][1] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"reference": pl.col("age") < 1000}, "selects every row"),
        ({"reference": pl.lit(False)}, "selects no row"),
        ({"reference": "age"}, "must be Boolean"),
        ({"features": "y_true"}, "is the truth"),
        ({"metric": "fp"}, "is a total"),
        ({"metric": "max_error", **METRICS["mae"]}, "cannot be traced to single rows"),
        ({"top": 0}, "whole number"),
        ({"by": EARLIER.alias("model")}, "has no reference rows"),
        ({"metric": "recall", "truth": "name", "pred": "guess"}, "positive="),
    ],
)
def test_refusals(arguments, message):
    names = {"name": pl.col("y_true"), "guess": pl.col("y_score") > 0.5}
    log = BROKEN.with_columns(
        **{k: pl.when(v).then(pl.lit("ill")).otherwise(pl.lit("well")) for k, v in names.items()}
    )
    with pytest.raises(pe.EvalError, match=message):
        explain(log, **arguments)


def test_drift_is_half_the_summed_change_of_the_shares():
    log = pl.DataFrame(
        {"old": [True] * 4 + [False] * 4, "kind": ["a", "a", "b", "c", "a", None, None, "d"]}
    )
    log = log.with_columns(
        size=pl.Series([1, 2, 3, 4, 1, 2, 3, np.nan], strict=False), w=pl.Series([1] * 7 + [5])
    )
    found = pe.drift(log, reference="old", features=["size", "kind"])
    assert found.rows() == [("kind", 0.75, 0, 0.5, 8, 0), ("size", 0.25, 0, 0.25, 8, 0)]
    assert pe.drift(log, reference="old", features="size", weight="w").row(0)[:4] == (
        "size",
        0.625,
        0,
        0.625,
    )
    assert (
        pe.drift(log.clear().lazy(), reference="old", features="size").collect().schema
        == found.schema
    )
    with pytest.raises(pe.EvalError, match="selects every row"):
        pe.drift(log.head(4), reference="old", features="size")


def test_drift_of_a_shifted_normal_feature_is_near_its_total_variation():
    found = pe.drift(SHIFTED, reference=EARLIER, features=FEATURES)
    assert found["feature"][0] == "age"
    assert found["drift"][0] == pytest.approx(2 * stats.norm.cdf(6 / 12 / 2) - 1, abs=0.015)


def test_the_waterfall_runs_from_the_reference_to_the_current_value():
    result = explain(BROKEN.with_columns(pl.col("device").replace("tablet", MARKUP)))
    drawing = drawn(result)
    assert f"Within: device = {MARKUP}" in drawing.texts()
    paths = (re.findall(r"M(.*?),.*?h(.*?)v", bar.get("d"))[0] for bar in drawing.marks("rect"))
    starts, widths = np.array(list(paths), float).T
    steps = np.array([result["diff"][0], result["diff"][2], result["diff"].sum()])
    begins = np.array([0, steps[0], 0]) + steps.clip(max=0)
    assert in_proportion(np.r_[starts, starts + widths], np.r_[begins, begins + np.abs(steps)])
    assert "No feature or segment" in drawn(explain(BROKEN, features="tenure")).subtitle


def test_the_chart_of_drift_shows_the_missing_values():
    drawing = drawn(pe.drift(NULLED, reference=EARLIER, features=FEATURES), top=3)
    share = NULLED.filter(~EARLIER)["income"].is_null().mean()
    assert f"missing: 0.0% → {share:.1%}" in drawing.texts()
    assert len(drawing.marks("rect")) == 3


@pytest.mark.parametrize(("is_recoded", "least", "most"), [(True, 0.95, 1), (False, 0, 0.05)])
def test_drift_sees_a_recoding_of_many_values(is_recoded, least, most):
    is_old = np.arange(20_000) < 10_000
    codes = np.random.default_rng(0).integers(1000, size=20_000) + 1000 * is_recoded * is_old
    log = pl.DataFrame({"is_old": is_old, "zip": codes.astype(str)})
    assert least <= pe.drift(log, reference="is_old", features="zip")["drift"].item() <= most


def test_a_row_without_a_time_is_in_neither_period():
    log = pl.DataFrame(
        {"day": pl.Series([1, 1, 2, 2, None, None]).cast(pl.Date), "f": list("aaaabb")}
    )
    found = pe.drift(log, reference=pl.col("day").cast(int) < 2, features="f")
    assert found["drift", "n", "n_missing"].row(0) == (0, 4, 2)
