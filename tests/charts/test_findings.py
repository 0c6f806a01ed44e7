"""The charts of `weak_segments` and `check`."""

import numpy as np
import polars as pl
import pytest

import polars_eval as pe
from tests.charts.drawing import MARKUP, ODD_NAME, drawn, in_proportion

SEGMENTS = pl.DataFrame(
    {
        "segment": ["device = tablet, 31 ≤ age < 53", f"{ODD_NAME} = {MARKUP}"],
        "metric": "error_rate",
        "n": [1_200, 300],
        "share": [0.12, 0.03],
        "estimate": [0.3, 0.4],
        "lower": [0.27, 0.33],
        "upper": [0.33, 0.48],
        "rest": [0.2, 0.21],
    }
)
RULES = pl.DataFrame(
    [
        ("recall", "at_least", 0.8, 0.9, 0.85, 0.95, 500, "pass"),
        ("fpr", "at_most", 0.05, 0.08, 0.06, 0.1, 500, "fail"),
        ("log_loss", "no_worse_than", 0.0, -0.01, -0.03, 0.01, 500, "undecided"),
        ("roc_auc", "no_worse_than", -0.0, -0.01, -0.03, 0.01, 500, "undecided"),
    ],
    ["metric", "rule", "limit", "estimate", "lower", "upper", "n", "status"],
    orient="row",
)


def test_a_segment_is_drawn_against_the_rest_with_its_words_and_figures():
    drawing = drawn(SEGMENTS)
    assert drawing.titles == ["Where error rate is worse than elsewhere"]
    assert in_proportion(drawing.places("symbol")[:, 0], [0.2, 0.21, 0.3, 0.4])
    texts = {" ".join(text.split()) for text in drawing.texts()}
    assert {*SEGMENTS["segment"], "0.300 [0.270, 0.330] against 0.200"} <= texts
    assert "1,200 rows, 12.0% of all" in texts
    assert "</script>" not in str(drawing.spec)


@pytest.mark.parametrize(
    ("metric", "title"),
    [
        ("error_rate − expected", "Where error rate is worse than the scores predict"),
        ("roc_auc − old", "Where ROC AUC is worse than for old"),
    ],
)
def test_the_title_says_what_an_excess_is_over(metric, title):
    assert drawn(SEGMENTS.with_columns(metric=pl.lit(metric))).titles == [title]


def test_each_segment_names_its_model_or_has_its_panel():
    result = SEGMENTS.select(pl.Series("model", ["a", "b"]), pl.all())
    assert "a\ndevice = tablet, 31 ≤ age < 53" in drawn(result).texts()
    assert "device = tablet, 31 ≤ age < 53" in drawn(result, facet="model").texts()


def test_no_segment_is_no_proof_of_health():
    drawing = drawn(SEGMENTS.clear())
    assert drawing.titles == ["No weak segment was confirmed"]
    assert "no proof of health" in drawing.subtitle
    with pytest.raises(pe.EvalError, match="no option colour="):
        drawn(SEGMENTS.clear(), colour="model")


def test_a_rule_is_met_to_the_right_of_its_limit_whatever_its_direction():
    drawing = drawn(RULES)
    assert drawing.titles == ["Not passed: 1 failed, 2 undecided, 1 met"]
    limit = drawing.rules()[0, 0]
    assert np.sign(drawing.places("symbol")[:, 0] - limit).tolist() == [1, -1, 1, -1]
    expected = {"Recall at least 0.8", "Log loss no worse than the baseline's", "Pass", "Fail"}
    assert expected | {"0.900 [0.850, 0.950] on 500 rows"} <= set(drawing.texts())
    assert drawn(RULES.head(1)).titles == ["Passed: every rule is met"]


def test_models_under_one_rule_share_its_scale():
    rows = RULES.head(1).with_columns(estimate=0.85, lower=0.82)
    result = pl.concat([RULES.head(2), rows]).select(pl.Series("model", [*"aab"]), pl.all())
    drawing = drawn(result)
    first, _, last = drawing.places("symbol")[:, 0] - drawing.rules()[0, 0]
    assert first == pytest.approx(2 * last)


def test_a_check_of_no_rows_is_drawn_as_not_passed():
    log = pl.DataFrame(schema={"y_true": bool, "y_pred": bool})
    drawing = drawn(pe.check(log, at_least={"recall": 0.8}))
    assert drawing.titles == ["Not passed: 1 undecided"]
    assert {"Undecided", "no rows"} <= set(drawing.texts())
