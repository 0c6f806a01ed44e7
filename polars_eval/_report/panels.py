"""The panels of a report. Each function gives some lines of the page, or none."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from textwrap import wrap
from typing import Any, TypeAlias, get_args

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import lists_models
from polars_eval._inputs.keys import IntoKeys
from polars_eval._report.notes import CALIBRATION_TITLES, calibration_figures
from polars_eval._report.subject import Offer, Subject
from polars_eval._verbs.compare.compare import OneAverage, compare
from polars_eval._verbs.compare.intervals import intervals
from polars_eval._verbs.curves.calibration import calibration
from polars_eval._verbs.curves.ranking import pr, roc
from polars_eval._verbs.diagnose.residuals import residuals
from polars_eval._verbs.measure.confusion import confusion
from polars_eval._verbs.measure.group_metrics import group_metrics
from polars_eval.charts._plot import plot
from polars_eval.charts._table import CrowdedError
from polars_eval.charts._text import inert
from polars_eval.charts._theme import PALETTE, Chart, alt, heading

Lines: TypeAlias = "list[list[Chart]]"

FEW_CLASSES = len(PALETTE)
_SQUARE = {"width": 250, "height": 250}
_WORST_SHOWN = 12
_MOST_IN_ALL_PAIRS = 3
_MOST_LINES = 8


def overview(subject: Subject, offer: Offer, headline: pl.DataFrame, classes: int) -> Lines:
    title = f"Metrics with {subject.arguments['level'] * 100:g}% intervals"
    beside = []
    if offer.numbers:
        beside = [_panel("Residuals", subject.ask(residuals))]
    elif offer.labels and not offer.multilabel and classes <= FEW_CLASSES:
        beside = [_panel("Confusion matrix", subject.ask(confusion))]
    elif offer.probabilities and not offer.multilabel and classes > FEW_CLASSES:
        table = subject.ask(calibration, bins=_bins(headline), top_label=True)
        beside = [_panel("Calibration of the top score", table, **_SQUARE)]
    height = 200 if beside and offer.labels and len(headline) <= 10 else None
    metrics = _panel(title, headline, height=height)
    fills_the_width = isinstance(metrics, alt.FacetChart)
    return [[metrics], beside] if fills_the_width else [[metrics, *beside]]


def differences(subject: Subject, headline: pl.DataFrame) -> Lines:
    models = headline.get_column("model", default=pl.Series()).unique(maintain_order=True)
    if len(models) < 2:
        return []
    title, given = "Paired differences", subject.arguments
    is_stacked = not lists_models(given["pred"], given["score"])
    if is_stacked and given["id"] is None and "row" not in subject.rows:
        return [[_reason(title, "Pass id=, the column that names the same row for every model.")]]
    try:
        result = subject.ask(
            compare,
            metric=given["metrics"],
            average=given["average"] if given["average"] in get_args(OneAverage) else "auto",
            baseline=None if len(models) <= _MOST_IN_ALL_PAIRS else str(models[0]),
        )
    except EvalError as error:  # the rows do not pair; any other fault would have raised by now
        if given["id"] is not None:
            raise
        return [[_reason(title, str(error))]]
    return [[_panel(title, result)]]


def worst_classes(subject: Subject, offer: Offer, each_class: pl.DataFrame) -> Lines:
    """`each_class` has the F1 of every class."""
    means = each_class.group_by("label").agg(pl.col("f1", "support").mean()).drop_nulls()
    ranked = means.sort("f1", -pl.col("support"), "label")
    worst = ranked["label"].head(_WORST_SHOWN)
    mistakes = subject.ask(confusion, top=_WORST_SHOWN)
    if worst.is_empty() or mistakes.is_empty():
        return []
    estimates = subject.ask(intervals, metrics="f1", average="none", labels=worst.to_list())
    in_order = worst.to_frame().join(estimates, on="label", maintain_order="left_right")
    noun = "labels" if offer.multilabel else "classes"
    note = f"The lowest F1 of {len(ranked):,} {noun}. Chance makes the lowest look worse"
    lowest = _noted(_panel(f"Worst {noun}", in_order[estimates.columns], width=240), [note])
    return _in_lines([lowest, _panel("Commonest errors", mistakes, width=200)])


def curves(subject: Subject, offer: Offer, headline: pl.DataFrame) -> Lines:
    panels = [
        _panel("ROC curve", subject.ask(roc, max_points=2_000, level=None), **_SQUARE),
        _panel("Precision-recall curve", subject.ask(pr, max_points=2_000), **_SQUARE),
    ]
    if offer.probabilities:
        panels.append(_calibration(subject, _bins(headline)))
    return _in_lines(panels)


def breakdown(subject: Subject, by: IntoKeys) -> Lines:
    def draw() -> Chart:
        # The plain estimates show whether the groups fit, before any interval is paid for.
        plain = plot(subject.ask(group_metrics, by=by))
        chart = plot(subject.ask(intervals, by=by), width=170)
        chart.title.text = plain.title.text
        return chart

    return [[_unless_crowded("Metrics by group", draw)]]


def _bins(headline: pl.DataFrame) -> int:
    """Ten bins of a small log would show mostly noise."""
    return 10 if max(headline["n"], default=0) >= 2_000 else 5


def _calibration(subject: Subject, bins: int) -> Chart:
    table = subject.ask(calibration, bins=bins)
    chart = _panel("Calibration", table, **_SQUARE)
    if "label" in table:
        return chart
    plain = {"pred": None, "threshold": None, "average": "auto", "labels": None}
    lines = calibration_figures(subject.ask(intervals, metrics=list(CALIBRATION_TITLES), **plain))
    return _noted(chart, lines) if len(lines) <= _MOST_LINES else chart


def _in_lines(panels: list[Chart]) -> Lines:
    """Side by side; but a line each where their keys already need panels."""
    if any(isinstance(panel, alt.FacetChart) for panel in panels):
        return [[panel] for panel in panels]
    return [panels]


def _panel(title: str, result: pl.DataFrame, **options: Any) -> Chart:
    return _unless_crowded(title, partial(plot, result, title=title, **options))


def _unless_crowded(title: str, draw: Callable[[], Chart]) -> Chart:
    try:
        return draw()
    except CrowdedError as error:
        return _reason(title, str(error))


def _reason(title: str, why: str) -> Chart:
    """What stands in the place of a panel."""
    blank = alt.Chart(pl.DataFrame({"blank": [0]})).mark_point(opacity=0)
    note: Chart = alt.layer(blank).properties(
        title=heading(title, wrap(f"Not drawn. {why}", 50)),
        width=_SQUARE["width"],
        height=1,
        view=alt.ViewBackground(stroke=None),
    )
    return note


def _noted(chart: Chart, lines: Sequence[str]) -> Chart:
    own = [] if chart.title.subtitle is alt.Undefined else chart.title.subtitle
    chart.title.subtitle = [*own, *map(inert, lines)]
    return chart
