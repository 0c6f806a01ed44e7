"""The report has the panels that its inputs allow, and works as a page in a browser."""

import os
import shutil

import polars as pl
import pytest
from sklearn import metrics

import polars_eval as pe
from tests.charts.drawing import LOG, MARKUP, ODD_NAME, ONE_MODEL, WINE, WINE_SCORES, Drawing

HEADLINE, MATRIX = "Metrics with 95% intervals", "Confusion matrix"
CURVES = ["ROC curve", "Precision-recall curve"]
EVERY_PANEL = [HEADLINE, MATRIX, *CURVES, "Calibration", "Metrics by fold"]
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
    assert set(EVERY_PANEL) <= set(chart.titles)
    assert len(chart.lines) == 9


@pytest.mark.parametrize(
    ("log", "arguments", "titles"),
    [
        (PLAIN, {"pred": pl.col("y_score") > 0.3}, [HEADLINE, MATRIX]),
        (MARGINS, {}, [HEADLINE, *CURVES]),
        (MARGINS, {"threshold": 0}, [HEADLINE, MATRIX, *CURVES]),
        (ONE_MODEL, {"pred": "y_score", "metrics": "regression", "by": []}, [HEADLINE]),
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
        (PLAIN, {}, ["569 rows", "Positive class: 1, predicted at a score ≥ 0.5"]),
        (
            PLAIN.with_columns(y_true=pl.when(pl.int_range(pl.len()) >= 9).then("y_true")),
            {"positive": 0, "threshold": 0.25},
            [
                "560 rows; 9 more left out for a missing value",
                "Positive class: 0, predicted at a score ≥ 0.25",
            ],
        ),
        (PLAIN.head(1), {"pred": "y_true"}, ["1 row", "Positive class: 1"]),
        (
            WINE,
            {"score": WINE_SCORES, "positive": "B"},
            ["178 rows", "Positive class: B, predicted at a score ≥ 0.5"],
        ),
        (WINE, {"score": WINE_SCORES}, ["178 rows"]),
        (WINE.select(y_true="fold", y_pred="fold"), {}, ["178 rows"]),
    ],
)
def test_the_heading_says_which_rows_class_and_threshold(log, arguments, notes):
    assert log.eval.report(n_resamples=50, by=[], **arguments).title.subtitle == notes


def test_a_model_without_scores_keeps_its_metrics():
    log = LOG.drop("fold").with_columns(
        y_pred=pl.col("y_score") > 0.5, y_score=pl.when(model="logistic").then("y_score")
    )
    headline, *others = panels(log.eval.report(n_resamples=50))
    assert (len(headline.data), headline.data["value"].null_count()) == (8, 0)
    assert [panel.title.text for panel in others] == EVERY_PANEL[1:-1]


def test_a_matrix_goes_below_metrics_that_fill_the_width():
    log = LOG.with_columns(split=pl.col("fold") % 2, y_pred=pl.col("y_score") > 0.5)
    report = log.eval.report(pred="y_pred", by=[], metrics=["recall", "accuracy"])
    assert [len(row.hconcat) for row in report.vconcat] == [1, 1]


def test_a_crowded_panel_gives_way_to_a_note():
    report = ONE_MODEL.eval.report(pred=pl.col("y_score") > 0.5, by="row", n_resamples=50)
    assert "Not drawn. The chart would have 569 labelled" in Drawing(report).subtitle


def test_a_bad_log_raises_as_in_any_verb():
    with pytest.raises(pe.EvalError, match="no column 'label'"):
        LOG.eval.report("label")


@pytest.fixture
def page():
    chromium = shutil.which("chromium")
    if not os.environ.get("CI"):
        pytest.importorskip("playwright", reason="needs the dev extra")
        if chromium is None:
            pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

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
