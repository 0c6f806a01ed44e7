"""The bands and the decision curve, as they are drawn."""

import numpy as np
import pytest

import polars_eval as pe
from tests.charts.drawing import LOG, ONE_MODEL, drawn, in_proportion


def band(chart):
    """The heights of the upper edge from the left, then of the lower edge from the right."""
    [area] = chart.marks("area")
    corners = area.get("d").strip("MZ").split("L")
    return np.array([corner.split(",")[1] for corner in corners], dtype=float)


@pytest.mark.parametrize(
    ("result", "options", "columns"),
    [
        (pe.calibration(ONE_MODEL, strategy="smooth"), {}, ["observed", "lower", "upper"]),
        (pe.decision_curve(ONE_MODEL, at=[0.1, 0.2, 0.5]), {}, ["net_benefit", "lower", "upper"]),
        (
            pe.decision_curve(ONE_MODEL, at=[0.1, 0.2, 0.5]),
            {"show": "diff"},
            ["diff", "diff_lower", "diff_upper"],
        ),
    ],
    ids=["smooth", "net benefit", "diff"],
)
def test_a_line_and_its_band_share_a_scale(result, options, columns):
    chart = drawn(result, **options)
    value, lower, upper = result[columns].to_numpy().T
    pixels = np.r_[chart.lines[-1][:, 1], np.sort(band(chart))]
    assert in_proportion(pixels, np.r_[value, np.sort(np.r_[lower, upper])[::-1]])


def test_treating_all_is_drawn_once_for_models_and_once_for_each_group():
    at = [0.1, 0.2, 0.3]
    models, folds = (
        drawn(pe.decision_curve(log, by=by, at=at))
        for log, by in ((LOG, None), (ONE_MODEL, "fold"))
    )
    assert (len(models.lines), len(folds.lines)) == (3, 10)


def test_the_axis_of_net_benefit_ends_just_below_0():
    chart = drawn(pe.decision_curve(LOG))
    assert min(float(label.replace("\N{MINUS SIGN}", "-")) for label in chart.labels) > -0.1


def test_each_roc_curve_gets_its_band_and_many_get_none():
    assert len(drawn(pe.roc(LOG, level=0.95)).marks("area")) == 2
    crowded = drawn(pe.roc(ONE_MODEL, by="fold", level=0.95), color=[], facet=[])
    assert (len(crowded.lines), crowded.marks("area")) == (5, [])
