"""How `plot` knows a result, arranges its keys, and copes with awkward ones."""

import json
from datetime import date

import altair as alt
import numpy as np
import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

import polars_eval as pe
from polars_eval.charts._plot import recognise
from polars_eval.charts._table import read
from tests.charts.drawing import (
    LOG,
    MARKUP,
    ODD_NAME,
    ONE_MODEL,
    WINE,
    WINE_SCORES,
    Drawing,
    drawn,
    in_proportion,
    in_units,
    scored,
)

DATED = LOG.with_columns(day=pl.date(2024, 1, 1) + pl.duration(days=pl.col("row") % 9))
BY_FOLD = LOG.lazy().eval.group_metrics(by="fold")
RESULTS = {
    **{
        name: getattr(pe, name)(LOG.lazy())
        for name in (
            *("confusion", "roc", "pr", "det", "lift", "calibration", "thresholds"),
            *("best_threshold", "group_metrics", "cv_metrics", "intervals"),
        )
    },
    "over_time": DATED.lazy().eval.over_time(time="day", every="3d"),
    "compare": LOG.lazy().eval.compare(model="model", id="row"),
    "rank_models": BY_FOLD.eval.rank_models("f1", over="fold"),
    "learning_curve": pe.learning_curve(
        ONE_MODEL.drop("fold", "row"), {"bayes": GaussianNB()}, ["y_score"], k=2, progress=False
    ).lazy(),
    "bootstrap_632": pe.bootstrap_samples(
        ONE_MODEL.lazy().select("y_true", y_pred=1), 3
    ).eval.bootstrap_632(),
}


@pytest.mark.parametrize("verb", RESULTS)
def test_a_result_is_known_after_parquet_and_a_filter(verb, tmp_path):
    RESULTS[verb].collect().write_parquet(tmp_path / "result.parquet")
    stored = pl.scan_parquet(tmp_path / "result.parquet")
    assert recognise(stored.collect_schema()) == verb
    table = read(stored, verb)
    assert {key.name for key in (*table.keys, *table.fixed)} <= {"model", "split", "average"}
    assert not stored.head(1).eval.plot().data.is_empty()


@pytest.mark.parametrize(
    ("result", "verb"),
    [
        (LOG.lazy().eval.thresholds(metrics=["precision", "recall"]), "thresholds"),
        (LOG.lazy().eval.thresholds(metrics=["fpr", "fnr"]), "thresholds"),
        (LOG.lazy().eval.group_metrics(metrics=["precision", "recall"]), "group_metrics"),
        (RESULTS["thresholds"].select("threshold", "precision", "recall", "f1"), "thresholds"),
        (BY_FOLD.select("model", "fold", "precision", "recall"), "group_metrics"),
        (BY_FOLD.rename({"fold": "truth"}), "group_metrics"),
        (BY_FOLD.eval.compare_folds("f1"), "compare"),
        (RESULTS["roc"].select("tpr", "fpr"), "roc"),
        (RESULTS["pr"].select("recall", "precision"), "pr"),
    ],
)
def test_kinds_with_columns_in_common_are_told_apart(result, verb):
    assert recognise(result.collect_schema()) == verb


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (LOG, r"prediction log.*\.eval\.report\(\)"),
        (pe.compact(LOG), "prediction log"),
        (pe.folds(pl.DataFrame({"x": range(9)}), 3), "assigns rows.*cross_predict"),
        (pe.split(pl.DataFrame({"x": range(9)})), "assigns rows.*cross_predict"),
        (pe.bootstrap_samples(pl.DataFrame({"x": range(9)}), 2), "bootstrap_632"),
        (RESULTS["roc"].drop("tpr"), "result of roc.*lacks 'tpr'"),
        (RESULTS["pr"].drop("recall"), "result of pr.*lacks 'recall'"),
        (RESULTS["confusion"].drop("rate"), "result of confusion.*lacks 'rate'"),
        (RESULTS["intervals"].drop("upper"), "result of intervals.*lacks 'upper'"),
        (pl.DataFrame({"x": [1]}), "No chart fits(?s:.*)roc: fpr, tpr"),
        (RESULTS["roc"].filter(model="other"), "no rows"),
        *((RESULTS[verb].drop("model"), "no key that tells") for verb in list(RESULTS)[:12]),
    ],
)
def test_what_cannot_be_drawn_gets_advice(frame, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.plot(frame)


@pytest.mark.parametrize(
    ("verb", "options", "message"),
    [
        ("roc", {"color": "modle"}, "Did you mean 'model'"),
        ("roc", {"facet": pl.col("model")}, "takes the name of a key"),
        ("roc", {"colour": "model"}, "no option colour=. Did you mean 'color'"),
        ("roc", {"by": "model"}, "no option by=. Choose from 'max_points', 'color'"),
        ("group_metrics", {"metric": "f1"}, "no option metric=. Did you mean 'metrics'"),
        ("roc", {"width": 0}, "width=0"),
        ("roc", {"title": alt.Title("ROC")}, "title= takes text"),
        ("roc", {"max_points": 1}, "max_points=1"),
        ("confusion", {"color": "model"}, "Use facet="),
        ("group_metrics", {"metrics": "brier"}, "no metric 'brier'"),
        ("thresholds", {"best": "tp_rate"}, "no metric 'tp_rate'"),
    ],
)
def test_bad_options_are_named(verb, options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.plot(RESULTS[verb], **options)


def test_a_kind_s_own_function_says_which_columns_it_needs():
    with pytest.raises(pe.EvalError, match="needs the columns 'fpr', 'tpr'"):
        pe.charts.roc(RESULTS["pr"])


def test_keys_become_colour_then_panels_unless_the_user_chooses():
    curves = LOG.filter(pl.col("fold") < 3).eval.roc(by="fold")
    usual, swapped = drawn(curves), drawn(curves, color="fold", title="Folds")
    assert usual.legend == ["logistic", "naive_bayes"]
    assert usual.titles == ["Fold: 0", "Fold: 1", "Fold: 2", "ROC curve"]
    areas = curves.unique(["model", "fold"]).sort("fold", "model")["roc_auc"]
    assert usual.texts() == [f"AUC {area:.3f}" for area in areas]
    assert (swapped.legend, swapped.titles) == (
        ["0", "1", "2"],
        ["logistic", "naive_bayes", "Folds"],
    )
    overlaid = drawn(curves, color="model", facet=[])
    assert (len(overlaid.lines), overlaid.titles) == (6, ["ROC curve"])


def test_repeats_give_way_to_other_keys():
    log = pl.concat(WINE.with_columns(repeat=repeat) for repeat in range(2))
    chart = drawn(log.eval.roc(score=WINE_SCORES))
    assert (chart.legend, chart.titles[:2]) == (list("ABC"), ["Repeat: 0", "Repeat: 1"])


def test_panels_of_two_keys_form_a_grid():
    curves = LOG.filter(pl.col("fold") < 2).eval.roc(by="fold")
    assert pe.plot(curves, facet=["model", "fold"]).columns == 2


def test_aggregated_expressions_are_drawn_under_any_name():
    table = ONE_MODEL.group_by("fold").agg(pe.brier(), ranking=pe.roc_auc(), n=pl.len())
    assert drawn(table).titles == ["Brier", "Ranking", "Metrics by fold"]


def test_an_axis_title_stands_clear_of_wide_labels():
    chart = drawn(pl.DataFrame({"shop": ["W" * 30, "M" * 30], "f1": [0.2, 0.4]}))
    assert chart.places("text", role="axis-title")[:, 0].min() < -300


def test_the_panels_of_one_metric_share_a_scale():
    result = pl.DataFrame(
        {"model": "a", "fold": [0, 1] * 2, "site": list("xxyy"), "f1": [0.1, 0.3, 0.5, 0.9]}
    ).with_columns(mae=pl.col("f1") * 100)
    x = drawn(result, facet="site").places("symbol")[:, 0]
    assert in_proportion(x, [0.1, 0.3, 0.1, 0.3, 0.5, 0.9, 0.5, 0.9])


def test_averages_stand_among_the_classes():
    result = WINE.eval.group_metrics(score=WINE_SCORES, metrics="f1", average=["none", "macro"])
    chart = drawn(result)
    assert [text for text in chart.labels if text[0].isalpha()] == [*"ABC", "Macro average"]
    assert chart.titles == ["Metrics by class"]


def test_a_key_with_one_value_goes_in_the_subtitle():
    chart = drawn(BY_FOLD.filter(model="logistic", fold=2).select("model", "fold", "f1"))
    assert chart.subtitle == "logistic · Fold: 2"


def test_stacked_results_are_told_apart_by_an_added_column():
    curve = ONE_MODEL.eval.roc().with_columns(gap=pl.col("tpr") - pl.col("fpr"))
    runs = [curve.with_columns(run=pl.lit(name), c=c) for name, c in (("old", 0.1), ("new", 1.0))]
    assert [text[:3] for text in drawn(pl.concat(runs)).legend] == ["old", "new"]
    assert [text[:3] for text in drawn(pl.concat(runs).drop("run"), color="c").legend] == [
        "0.1",
        "1.0",
    ]


def test_sorting_orders_groups_but_does_not_tangle_curves():
    curves = LOG.eval.roc()
    assert pe.plot(curves.sort("model", "tpr", descending=[False, True])).data.equals(
        pe.plot(curves).data
    )
    ranked = ONE_MODEL.eval.group_metrics(by="fold", metrics="f1").sort("f1")
    chart = drawn(ranked)
    assert [label for label in chart.labels if "." not in label] == [str(k) for k in ranked["fold"]]


@pytest.mark.parametrize("verb", [pe.roc, pe.pr])
def test_a_long_curve_is_small_and_keeps_its_shape(verb):
    curve = verb(scored(200_000, prevalence=0.005))
    chart = drawn(curve)
    assert len(json.dumps(chart.spec)) < 200_000
    exact = curve.select(pl.nth(1, 2)).to_numpy()
    sample = np.vstack([exact[:300], exact[::500]])
    distance = np.linalg.norm(sample[:, None] - in_units(chart.lines[0]), axis=2).min(axis=1)
    assert distance.max() < 0.02


def test_a_hundred_groups_with_long_names_stay_within_the_limits():
    log = scored(30_000, 100).with_columns(
        pl.format("{} {}", pl.lit("é" * 60), "store").alias("store")
    )
    curves = drawn(log.eval.roc(by="store"))
    assert len(curves.lines) == 100
    assert len(json.dumps(curves.spec)) < 1_500_000
    dots = drawn(log.eval.group_metrics(by="store", metrics="f1"))
    assert len({label for label in dots.labels if "…" in label and len(label) <= 36}) == 100
    assert np.diff(np.sort(dots.places("symbol")[:, 1])).min() >= 14


def test_fifty_classes_are_all_labelled_in_their_order():
    log = pl.DataFrame({"y_true": range(50), "y_pred": [*range(1, 50), 0]})
    chart = drawn(log.eval.confusion())
    assert len(chart.marks("rect")) == 2500
    assert chart.labels == [str(label) for label in range(50)] * 2
    three_models = pl.concat(log.with_columns(model=index) for index in range(3))
    assert len(pe.plot(three_models.eval.confusion()).data) < 200


@pytest.mark.parametrize(
    ("result", "options", "message"),
    [
        (scored(900, 300).lazy().eval.roc(by="store"), {}, "300 lines.*Filter"),
        (scored(900, 200).lazy().eval.group_metrics(by="store"), {}, r"200 labelled rows.*head"),
        (scored(900, 60).lazy().eval.confusion(by="store"), {}, "60 panels.*'store'"),
        (scored(900, 60).lazy().eval.roc(by="store"), {"color": "store"}, "60 colours"),
        (pl.LazyFrame({"y_true": range(130), "y_pred": 0}).eval.confusion(), {}, "130 classes"),
    ],
)
def test_too_much_to_read_gets_a_way_to_narrow_it(result, options, message):
    with pytest.raises(pe.EvalError, match=message):
        pe.plot(result, **options)


def test_null_keys_undefined_and_infinite_values_are_written_out():
    log = pl.DataFrame(
        {
            "y_true": [1, 0, 0, 0, 1, 0, 0],
            "y_pred": [1, 0, 0, 1, 1, 1, 0],
            "shop": ["(null)", "(null)", "", "", None, None, None],
        }
    )
    chart = drawn(log.eval.group_metrics(by="shop", metrics="lr_plus"))
    assert chart.texts() == ["undefined", "∞", "2.000"]
    assert {"(empty)", "(null)", "(null) (2)"} <= set(chart.labels)


def test_an_undefined_curve_stays_in_the_legend():
    log = ONE_MODEL.filter(
        (pl.col("fold") == 0) | ((pl.col("fold") == 1) & (pl.col("y_true") == 0))
    )
    chart = drawn(log.eval.roc(by="fold"))
    assert (len(chart.lines), chart.legend[1]) == (1, "1 (AUC undefined)")
    assert "1 of 2 lines" in chart.subtitle


def test_the_tick_of_a_lone_value_is_not_rounded():
    log = pl.DataFrame({"y_true": [1] * 10, "y_pred": [1] * 7 + [0] * 3})
    assert "0.7" in drawn(log.eval.group_metrics(metrics="recall")).labels


@pytest.mark.parametrize("name", [ODD_NAME, "^.*$", "*", "color", "group", "x"])
def test_a_key_may_have_any_name(name):
    values = pl.Series(name, [MARKUP, "constructor"]).gather(ONE_MODEL["fold"] % 2)
    chart = drawn(ONE_MODEL.hstack([values]).eval.det(by=name), color=name)
    assert chart.legend == [MARKUP, "constructor"]
    assert chart.texts("legend-title")[0].replace("\u2060", "").lower() == name
    assert len({line.get("stroke") for line in chart.marks("line")} - {None}) == 2


def test_markup_is_drawn_as_text_in_cells_panels_and_titles():
    labels = [MARKUP, "<!--"]
    log = pl.DataFrame({"y_true": labels, "y_pred": labels, "model": labels})
    chart = log.eval.confusion().eval.plot(title=MARKUP)
    page = (chart | chart).to_html()
    assert MARKUP not in page
    assert "<!--" not in page
    picture = Drawing(chart)
    assert set(picture.labels) == set(labels)
    assert picture.titles == ["Model: <!--", f"Model: {MARKUP}", MARKUP]
    assert len({cell.get("d") for cell in picture.marks("rect")}) == 4


@pytest.mark.parametrize(
    "values",
    [
        [date(2024, 1, 1), date(2024, 1, 2)],
        [False, True],
        [0.5, float("nan")],
        [{"a": 1}, {"a": 2}],
    ],
)
def test_a_key_may_have_any_type(values):
    log = LOG.with_columns(key=pl.Series(values).gather(LOG["fold"] % 2))
    chart = log.eval.group_metrics(by="key", metrics="f1").eval.plot()
    assert chart.data["row"].to_list() == [str(value) for value in values] * 2


def test_charts_combine_like_any_other_and_leave_altair_as_it_was():
    before = alt.theme.active, alt.data_transformers.active, dict(alt.data_transformers.options)
    roc, folds = RESULTS["roc"].eval.plot(), BY_FOLD.eval.plot(metrics=["f1", "mcc"])
    limit = alt.Chart().mark_rule().encode(x=alt.datum(0.1))
    page = (roc + limit).properties(width=200).interactive() | folds | RESULTS["pr"].eval.plot()
    page = page.resolve_scale(color="independent")
    chart = Drawing((page & RESULTS["confusion"].eval.plot()).resolve_scale(color="independent"))
    assert len(chart.lines) == 4
    assert ["h96v96" in cell.get("d") for cell in chart.marks("rect")] == [True] * 8
    assert before == (alt.theme.active, alt.data_transformers.active, alt.data_transformers.options)
