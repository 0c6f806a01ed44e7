"""The panels of a report. Each function gives some lines of the page, or none."""

from collections import defaultdict
from collections.abc import Sequence
from math import isfinite
from typing import Any, TypeAlias, get_args

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._inputs.arguments import lists_models
from polars_eval._inputs.columns import one_or_more
from polars_eval._inputs.keys import IntoKeys
from polars_eval._report.evaluation import Evaluation
from polars_eval._report.notes import group_text
from polars_eval._verbs.compare.compare import OneAverage, compare
from polars_eval._verbs.compare.intervals import intervals
from polars_eval._verbs.curves.calibration import calibration
from polars_eval._verbs.curves.ranking import pr, roc
from polars_eval._verbs.curves.score_distribution import score_distribution
from polars_eval._verbs.diagnose.residuals import residuals
from polars_eval._verbs.measure.confusion import confusion
from polars_eval._verbs.measure.group_metrics import group_metrics
from polars_eval.charts._marks import Chart, alt
from polars_eval.charts._plot import plot
from polars_eval.charts._table import CrowdedError
from polars_eval.charts._text import figures, inert, shortened
from polars_eval.charts._theme import PALETTE, notice

Lines: TypeAlias = "list[list[Chart]]"

_FEW_CLASSES = len(PALETTE)
_SQUARE = {"width": 250, "height": 250}
_CALIBRATION_TITLES = {"calibration_slope": "slope", "oe_ratio": "O:E"}
_WORST_SHOWN, _MOST_NOTES = 12, 8


def of(log: Evaluation, by: IntoKeys) -> Lines:
    has_few = log.n_classes <= _FEW_CLASSES
    by = "fold" if by is None and _has_folds(log) else by
    return [
        *_overview(log),
        *_differences(log),
        *(_worst_classes(log) if log.has.labels and (log.has.multilabel or not has_few) else []),
        *(_scores(log) if log.has.scores and log.is_binary and not log.has.multilabel else []),
        *(_curves(log) if log.has.scores and has_few else []),
        *(_breakdown(log, by) if one_or_more(by) else []),
    ]


def _has_folds(log: Evaluation) -> bool:
    """Those of leave-one-out do not count: a single row has no metrics to speak of."""
    folds = log.rows["fold"].drop_nulls().n_unique() if "fold" in log.rows else 0
    return bool(0 < folds < max(log.metrics["n"] + log.metrics["n_missing"], default=0))


def _overview(log: Evaluation) -> Lines:
    has, beside = log.has, []
    if has.numbers:
        beside = [_panel("Residuals", log.run(residuals))]
    elif has.labels and not has.multilabel and log.n_classes <= _FEW_CLASSES:
        beside = [_panel("Confusion matrix", log.run(confusion))]
    elif has.probabilities and not has.multilabel and log.n_classes > _FEW_CLASSES:
        table = log.run(calibration, bins=_bins(log), top_label=True)
        beside = [_panel("Calibration of the top score", table, **_SQUARE)]
    height = 200 if beside and has.labels and len(log.metrics) <= 10 else None
    title = f"Metrics with {log.arguments['level'] * 100:g}% intervals"
    metrics = _panel(title, log.metrics, height=height)
    return [[metrics], beside] if isinstance(metrics, alt.FacetChart) else [[metrics, *beside]]


def _differences(log: Evaluation) -> Lines:
    if "model" not in log.keys or log.metrics["model"].n_unique() < 2:
        return []
    title, given = "Paired differences", log.arguments
    is_stacked = not lists_models(given["pred"], given["score"])
    if is_stacked and given["id"] is None and "row" not in log.rows:
        return [
            [_not_drawn(title, "Pass id=, the column that names the same row for every model.")]
        ]
    baseline = (log.rows if is_stacked else log.metrics)["model"].head(1).cast(pl.String).item()
    # The average of the metrics above, since `compare` does not guess one for two classes.
    averages = set(log.metrics["average"].replace("none", "macro"))
    average = next((name for name in get_args(OneAverage) if name in averages), "auto")
    try:
        result = log.run(compare, metric=given["metrics"], average=average, baseline=baseline)
    except EvalError as error:  # the rows do not pair; any other fault would have raised by now
        if given["id"] is not None:
            raise
        return [[_not_drawn(title, str(error))]]
    chart = _panel(title, result, alpha=1 - given["level"])
    return [[_noted(chart, [f"Baseline: {shortened(baseline)}, the first model listed"])]]


def _worst_classes(log: Evaluation) -> Lines:
    means = log.each_class.group_by("label").agg(pl.col("f1", "support").mean()).drop_nulls()
    ranked = means.sort("f1", -pl.col("support"), "label")
    worst, mistakes = ranked["label"].head(_WORST_SHOWN), log.run(confusion, top=_WORST_SHOWN)
    if worst.is_empty() or mistakes.is_empty():
        return []
    estimates = log.run(intervals, metrics="f1", average="none", labels=worst.to_list())
    in_order = worst.to_frame().join(estimates, on="label", maintain_order="left_right")
    noun = "labels" if log.has.multilabel else "classes"
    note = f"The lowest F1 of {len(ranked):,} {noun}. Chance makes the lowest look worse"
    lowest = _noted(_panel(f"Worst {noun}", in_order[estimates.columns], width=240), [note])
    return _in_lines([lowest, _panel("Commonest errors", mistakes, width=200)])


def _scores(log: Evaluation) -> Lines:
    limit = as_number(log.has.threshold)
    options = {"threshold": limit if isfinite(limit) else None, "height": 170}
    width = None if log.keys else 860
    return [[_panel("Scores by true class", log.run(score_distribution), width=width, **options)]]


def _curves(log: Evaluation) -> Lines:
    panels = [
        _panel("ROC curve", log.run(roc, max_points=2_000, level=None), **_SQUARE),
        _panel("Precision-recall curve", log.run(pr, max_points=2_000), **_SQUARE),
    ]
    return _in_lines([*panels, _calibration(log)] if log.has.probabilities else panels)


def _breakdown(log: Evaluation, by: IntoKeys) -> Lines:
    try:
        # The plain estimates show whether the groups fit, before any interval is paid for.
        title = plot(log.run(group_metrics, by=by)).title.text
        chart = plot(log.run(intervals, by=by), width=170, sizes=True)
    except CrowdedError as error:
        return [[_not_drawn("Metrics by group", str(error))]]
    chart.title.text = title
    return [[chart]]


def _bins(log: Evaluation) -> int:
    """Ten bins of a small log would show mostly noise."""
    return 10 if max(log.metrics["n"], default=0) >= 2_000 else 5


def _calibration(log: Evaluation) -> Chart:
    table = log.run(calibration, bins=_bins(log))
    chart = _panel("Calibration", table, **_SQUARE)
    if "label" in table:
        return chart
    plain = {"pred": None, "threshold": None, "average": "auto", "labels": None}
    fits = log.run(intervals, metrics=list(_CALIBRATION_TITLES), **plain)
    texts = (
        fits["metric"].replace(_CALIBRATION_TITLES)
        + " "
        + figures(fits.rename({"estimate": "value"}))
    )
    groups: dict[str, list[str]] = defaultdict(list)
    for row, text in zip(fits.iter_rows(), texts, strict=True):
        groups[group_text(row[: fits.columns.index("average")])].append(text)
    lines = [f"{group}{': ' * bool(group)}{', '.join(own)}" for group, own in groups.items()]
    return _noted(chart, lines) if len(lines) <= _MOST_NOTES else chart


def _in_lines(panels: list[Chart]) -> Lines:
    """Side by side; but a line each where their keys already need panels."""
    if any(isinstance(panel, alt.FacetChart) for panel in panels):
        return [[panel] for panel in panels]
    return [panels]


def _panel(title: str, result: pl.DataFrame, **options: Any) -> Chart:
    try:
        return plot(result, title=title, **options)
    except CrowdedError as error:
        return _not_drawn(title, str(error))


def _not_drawn(title: str, why: str) -> Chart:
    return notice(title, f"Not drawn. {why}", wrap_at=50)


def _noted(chart: Chart, lines: Sequence[str]) -> Chart:
    own = [] if chart.title.subtitle is alt.Undefined else chart.title.subtitle
    chart.title.subtitle = [*own, *map(inert, lines)]
    return chart
