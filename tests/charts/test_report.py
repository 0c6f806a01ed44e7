"""The report has the panels that its inputs allow, and works as a page in a browser."""

import os
import shutil

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from statsmodels.api import Logit, add_constant
from statsmodels.stats.proportion import proportion_confint

import polars_eval as pe
from tests.charts.drawing import LOG, MARKUP, ODD_NAME, ONE_MODEL, WINE, WINE_SCORES, Drawing
from tests.extras import from_dev_extra

HEADLINE, MATRIX = "Metrics with 95% intervals", "Confusion matrix"
SCORES = "Scores by true class"
CURVES = [SCORES, "ROC curve", "Precision-recall curve"]
EVERY_PANEL = [HEADLINE, MATRIX, *CURVES, "Calibration", "Metrics by fold"]
DIFFERENCES = "Paired differences"
PLAIN = ONE_MODEL.select("y_true", "y_score")
MARGINS = PLAIN.with_columns(pl.col("y_score") * 8 - 4)


def panels(report):
    return [panel for row in report.vconcat for panel in row.hconcat]


def test_several_models_keep_their_colours_in_every_panel():
    chart = Drawing(pe.report(LOG.lazy(), n_resamples=50))
    assert set(EVERY_PANEL) <= set(chart.titles)
    assert "569 rows per model" in chart.subtitle
    assert [line.get("stroke") for line in chart.marks("line")] == ["#0072b2", "#d55e00"] * 3
    accuracy = metrics.accuracy_score(PLAIN["y_true"], PLAIN["y_score"] >= 0.5)
    assert chart.texts()[0].startswith(f"{accuracy:.3f} [")


def test_a_score_per_class_gives_a_curve_per_class():
    chart = Drawing(WINE.eval.report(score=WINE_SCORES, n_resamples=50))
    assert set(EVERY_PANEL) - set(chart.titles) == {SCORES}
    assert len(chart.lines) == 9


@pytest.mark.parametrize(
    ("log", "arguments", "titles"),
    [
        (PLAIN, {"pred": pl.col("y_score") > 0.3}, [HEADLINE, MATRIX]),
        (MARGINS, {}, [HEADLINE, *CURVES]),
        (MARGINS, {"threshold": 0}, [HEADLINE, MATRIX, *CURVES]),
        (
            ONE_MODEL,
            {"pred": "y_score", "metrics": "regression", "by": []},
            [HEADLINE, "Residuals"],
        ),
        (
            ONE_MODEL,
            {"pred": pl.col("y_score") > 0.3, "by": (pl.col("row") < 99).alias("early")},
            [HEADLINE, MATRIX, "Metrics by early"],
        ),
        (PLAIN.head(1), {}, EVERY_PANEL[:-1]),
        (pe.folds(PLAIN, "loo"), {}, EVERY_PANEL[:-1]),
    ],
)
def test_panels_follow_the_inputs(log, arguments, titles):
    report = log.eval.report(n_resamples=50, **arguments)
    assert [panel.title.text for panel in panels(report)] == titles


@pytest.mark.parametrize(
    ("log", "arguments", "notes"),
    [
        (PLAIN, {}, ["569 rows. Unweighted", "Positive class: 1, predicted at a score ≥ 0.5"]),
        (
            PLAIN.with_columns(y_true=pl.when(pl.int_range(pl.len()) >= 9).then("y_true")),
            {"positive": 0, "threshold": 0.25},
            [
                "560 rows; 9 more left out for a missing value. Unweighted",
                "Positive class: 0, predicted at a score ≥ 0.25",
            ],
        ),
        (PLAIN.head(1), {"pred": "y_true"}, ["1 row. Unweighted", "Positive class: 1"]),
        (
            WINE,
            {"score": WINE_SCORES, "positive": "B"},
            ["178 rows. Unweighted", "Positive class: B, predicted at a score ≥ 0.5"],
        ),
        (WINE, {"score": WINE_SCORES}, ["178 rows. Unweighted"]),
        (WINE.select(y_true="fold", y_pred="fold"), {}, ["178 rows. Unweighted"]),
    ],
)
def test_the_heading_says_which_rows_class_and_threshold(log, arguments, notes):
    assert log.eval.report(n_resamples=50, by=[], **arguments).title.subtitle == [
        *notes,
        f"polars_eval {pe.__version__}",
    ]


def test_a_model_without_scores_keeps_its_metrics():
    log = LOG.drop("fold").with_columns(
        y_pred=pl.col("y_score") > 0.5, y_score=pl.when(model="logistic").then("y_score")
    )
    headline, *others = panels(log.eval.report(n_resamples=50))
    assert (len(headline.data), headline.data["value"].null_count()) == (8, 0)
    assert [panel.title.text for panel in others] == [MATRIX, DIFFERENCES, *EVERY_PANEL[2:-1]]


def test_a_matrix_goes_below_metrics_that_fill_the_width():
    log = LOG.with_columns(split=pl.col("fold") % 2, y_pred=pl.col("y_score") > 0.5)
    report = log.eval.report(pred="y_pred", by=[], metrics=["recall", "accuracy"])
    assert [len(row.hconcat) for row in report.vconcat] == [1, 1, 1]


def titled(report):
    return {panel.title.text: panel for panel in panels(report)}


def drawn_in(report, title):
    """Altair moves the rows of a panel that stands alone up to its line."""
    [line] = (row for row in report.vconcat if row.hconcat[0].title.text == title)
    return line.data if len(line.hconcat) == 1 else line.hconcat[0].data


def test_groups_have_intervals():
    log = ONE_MODEL.filter(y_true=1, fold=0)
    expected = proportion_confint((log["y_score"] >= 0.5).sum(), len(log), method="wilson")
    groups = drawn_in(ONE_MODEL.eval.report(metrics="recall"), "Metrics by fold")
    assert groups.select("lower", "upper").row(0) == pytest.approx(expected)


def test_the_calibration_states_its_slope_and_ratio():
    log = PLAIN.with_columns(pl.col("y_score") * 0.8 + 0.05)
    truth, score = (column.to_numpy() for column in log)
    _, slope = Logit(truth, add_constant(np.log(score / (1 - score)))).fit(disp=0).params
    figures = titled(log.eval.report())["Calibration"].title.subtitle[-1]
    assert float(figures.split()[1]) == pytest.approx(slope, abs=0.005)
    assert f"O:E {truth.sum() / score.sum():.3f} [" in figures


@pytest.mark.parametrize(
    ("log", "arguments", "words"),
    [
        (PLAIN.with_columns(y_weight=2), {}, "Weighted by y_weight"),
        (ONE_MODEL, {"weight": "row", "cluster": "fold"}, "Weighted by row, and clustered by fold"),
    ],
)
def test_the_heading_names_weights_and_clusters(log, arguments, words):
    report = log.eval.report(pred="y_true", metrics="recall", by=[], **arguments)
    assert report.title.subtitle[0].endswith(words)


def test_models_get_their_paired_differences_or_the_reason_why_not():
    given = {"pred": pl.col("y_score") >= 0.5, "metrics": "accuracy", "by": []}
    right = LOG.group_by("model").agg((given["pred"] == pl.col("y_true")).mean()).sort("model")
    renamed = LOG.rename({"row": "tumour"})
    for report in (LOG.eval.report(**given), renamed.eval.report(id="tumour", **given)):
        difference = drawn_in(report, DIFFERENCES)["value"].item()
        assert difference == pytest.approx(right[1, 1] - right[0, 1])
    assert "Pass id=" in titled(renamed.eval.report(**given))[DIFFERENCES].title.subtitle[0]
    apart = LOG.drop("row").with_row_index("row").eval.report(**given)
    assert titled(apart)[DIFFERENCES].title.subtitle[0].startswith("Not drawn")


@pytest.mark.parametrize("models", [["b", "c", "a"], ["c", "a", "b"]])
def test_the_first_model_listed_is_the_baseline(models):
    limits = {"a": 0.2, "b": 0.5, "c": 0.8}
    wide = PLAIN.with_columns(**{m: pl.col("y_score") >= t for m, t in limits.items()})
    stacked = wide.with_row_index("row").unpivot(
        models, index=["row", "y_true"], variable_name="model", value_name="y_pred"
    )
    for report in (wide.eval.report(pred=models), stacked.eval.report()):
        assert set(drawn_in(report, DIFFERENCES)["model_b"]) == {models[0]}


def test_each_group_is_labelled_with_its_size():
    groups = drawn_in(LOG.eval.report(metrics="recall"), "Metrics by fold")
    sizes = ONE_MODEL["fold"].value_counts().iter_rows()
    assert set(groups["row"]) == {f"{fold} (n = {n})" for fold, n in sizes}


@pytest.mark.parametrize(
    ("threshold", "words"),
    [
        (
            pl.DataFrame({"model": ["logistic", "naive_bayes"], "threshold": [0.25, 0.75]}),
            "≥ 0.25 for logistic, 0.75 for naive_bayes",
        ),
        (
            pl.DataFrame({"fold": range(5), "threshold": [0.1, 0.2, 0.3, 0.4, 0.5]}),
            "0.1 to 0.5, by fold",
        ),
        ("limit", "≥ the row's limit"),
    ],
)
def test_the_heading_states_thresholds_of_any_form(threshold, words):
    report = LOG.with_columns(limit=0.3).eval.report(threshold=threshold, metrics="recall", by=[])
    assert report.title.subtitle[1].endswith(words)


@pytest.mark.parametrize("item", ["row", "tumour"])
def test_copies_of_an_item_narrow_no_interval(item):
    log = LOG.drop("fold").with_columns(side=pl.col("row") % 2).rename({"row": item})
    given = {"metrics": "accuracy", "by": "side", "id": None if item == "row" else item}
    once, copied = (pl.concat([log] * copies).eval.report(**given) for copies in (1, 3))
    assert copied.title.subtitle[0].endswith(f"clustered by {item}")
    assert "clustered" not in once.title.subtitle[0]

    def widths(report):
        found = [drawn_in(report, t) for t in (HEADLINE, DIFFERENCES, "Metrics by side")]
        found.append(titled(report)["Calibration"].data)
        return [(rows["upper"] - rows["lower"]).mean() for rows in found]

    assert widths(copied) == pytest.approx(widths(once), rel=0.2)  # as rows, 42% narrower


def test_two_text_classes_without_a_positive_one_are_averaged():
    names = pl.when(pl.col("y_true", "y_pred") == 1).then(pl.lit("ill")).otherwise(pl.lit("well"))
    log = LOG.with_columns(y_pred=pl.col("y_score") >= 0.5).with_columns(names.name.keep())
    report = log.drop("y_score", "fold").eval.report(metrics="f1", id="row")
    first, second = (
        metrics.f1_score(own["y_true"], own["y_pred"], average="macro")
        for own in log.partition_by("model")
    )
    assert drawn_in(report, DIFFERENCES)["value"].item() == pytest.approx(second - first)
    assert "Macro average" in titled(report)[DIFFERENCES].title.subtitle[0]
    assert report.title.subtitle[1].startswith("Neither class is taken as the positive one")
    assert "True positive" not in Drawing(report).texts()


def test_many_classes_get_the_worst_and_the_commonest_errors():
    rng, truth = np.random.default_rng(0), np.arange(3000) % 30
    logits = rng.normal(size=(3000, 30)) + np.eye(30)[truth] * (1 + truth / 10)[:, None]
    log = pl.DataFrame({"y_true": truth, "logits": logits})
    found = titled(log.eval.report(score=pe.softmax("logits")))
    others = ["Calibration of the top score", "Worst classes", "Commonest errors"]
    assert list(found) == [HEADLINE, *others]
    lowest = np.sort(metrics.f1_score(truth, logits.argmax(axis=1), average=None))[:12]
    assert found["Worst classes"].data["value"].to_list() == pytest.approx(lowest)


def test_a_multilabel_log_gets_its_worst_labels():
    truth, pred = [["a", "b"], ["b"], [], ["c"]], [["a"], ["b"], ["c"], ["b"]]
    report = pl.DataFrame({"y_true": truth * 5, "y_pred": pred * 5}).eval.report()
    assert Drawing(report).titles[:3] == [HEADLINE, "Worst labels", "Commonest errors"]
    assert titled(report)["Worst labels"].data["value"].to_list() == [0, 0.5, 1]


def test_a_crowded_panel_gives_way_to_a_note():
    report = ONE_MODEL.eval.report(pred=pl.col("y_score") > 0.5, by="row", n_resamples=50)
    assert "Not drawn. The chart would have 569 labelled" in Drawing(report).subtitle


def test_a_bad_log_raises_as_in_any_verb():
    with pytest.raises(pe.EvalError, match="no column 'label'"):
        LOG.eval.report("label")


@pytest.fixture
def page():
    sync_playwright = from_dev_extra("playwright.sync_api").sync_playwright
    chromium = shutil.which("chromium")
    if chromium is None and not os.environ.get("CI"):
        pytest.skip("needs Chromium")
    assert chromium is not None
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking"]
        )
        yield browser.new_page(offline=True, viewport={"width": 1600, "height": 1400})
        browser.close()


def tooltip(page):
    shown = page.locator("#vg-tooltip-element.visible")
    shown.wait_for()
    keys, values = (shown.locator(part).all_text_contents() for part in (".key", ".value"))
    return {key.replace("\u2060", ""): value for key, value in zip(keys, values, strict=True)}


def test_the_saved_report_works_offline_in_a_browser(page, tmp_path):
    log = LOG.with_columns(pl.col("model").replace("logistic", MARKUP)).rename({"fold": ODD_NAME})
    path = tmp_path / "report.html"
    report = log.eval.report(by=ODD_NAME, title=MARKUP, n_resamples=50)
    report.save(path, inline=True, embed_options={"renderer": "svg"})
    problems, requests = [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())

    titles = page.locator(".role-title-text text")
    titles.first.wait_for()
    assert {MARKUP, *EVERY_PANEL[:-1], f"Metrics by {ODD_NAME}"} <= set(titles.all_text_contents())

    page.locator(".mark-symbol.role-mark path[opacity='1']").last.hover(force=True)
    assert tooltip(page)[ODD_NAME] == "4"
    page.locator(".mark-rect.role-mark path").first.hover(force=True)
    assert tooltip(page).items() >= {"Model": MARKUP, "Actual": "0", "Rows": "347"}.items()
    page.locator(".mark-symbol.role-mark path[opacity='0']").nth(200).hover(force=True)
    assert {"Threshold", "True positive rate"} <= set(tooltip(page))

    page.locator(".role-legend-label text", has_text="naive_bayes (AUC").click(force=True)
    page.locator(".mark-line path[opacity='0.125']").wait_for(state="attached")
    assert page.locator(".mark-line path[opacity='0.125']").get_attribute("stroke") == "#0072b2"

    assert page.locator("b").count() == 0
    assert problems == []
    assert requests == [path.as_uri()]
