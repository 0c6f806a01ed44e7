"""Charts stay legible under a dark theme, combine with others, and take any metric's name."""

import altair as alt
import pytest

import polars_eval as pe
from tests.charts.drawing import LOG, ONE_MODEL, Drawing, drawn

ROLES = ("title-text", "title-subtitle", "axis-label", "axis-title", "legend-label", "mark")


def luminance(color):
    """As the Web Content Accessibility Guidelines define it."""
    channels = (int(color[start : start + 2], 16) / 255 for start in (1, 3, 5))
    linear = (c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels)
    return sum(share * c for share, c in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


def contrast(*colors):
    darker, lighter = sorted(map(luminance, colors))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize(("theme", "background"), [(None, "#ffffff"), ("dark", "#333333")])
def test_text_stands_out_from_the_background(theme, background):
    chart = LOG.eval.intervals(metrics="recall", by="fold").eval.plot() | LOG.eval.roc().eval.plot()
    drawing = Drawing(chart, theme)
    for role in ROLES:
        colors = {text.get("fill") for text in drawing.marks("text", role)}
        assert min(contrast(color, background) for color in colors) >= 4.5, role
    assert min(contrast(line.get("stroke"), background) for line in drawing.marks("line")) >= 3


def test_a_report_combines_with_other_charts():
    report = ONE_MODEL.eval.report(pred="y_true", by=[], metrics="recall")
    own = alt.Chart(ONE_MODEL.head(9), title="Scores").mark_tick().encode(x="y_score")
    assert {"Model evaluation", "Scores"} <= set(Drawing((report | own) & own).titles)


@pytest.mark.parametrize("verb", [pe.group_metrics, pe.thresholds, pe.best_threshold])
def test_a_metric_named_like_a_pattern_is_drawn(verb):
    metric = pe.ConfusionMetric("^a.*$", lambda c: c.tp / c.total)
    drawing = drawn(verb(ONE_MODEL, metrics=[metric, "f1"]))
    assert any("^a.*$" in text for text in (*drawing.labels, *drawing.legend, *drawing.titles))
