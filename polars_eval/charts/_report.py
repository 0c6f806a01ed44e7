"""`report`: a log's whole evaluation as one chart."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from textwrap import wrap
from typing import Any

import polars as pl

import polars_eval as pe
from polars_eval import charts
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.metric import Average, LabelMetric, RegressionMetric
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._verb import Frame, method, to_lazy
from polars_eval.charts._table import CrowdedError
from polars_eval.charts._text import shortened
from polars_eval.charts._theme import Chart, alt, heading

_HEADLINE = ("accuracy", "precision", "recall", "f1")
_SIDE = 250


@method
def report(
    frame: Frame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    average: Average = "auto",
    level: float = 0.95,
    cluster: IntoColumn | None = None,
    n_resamples: int = 1000,
    seed: int = 0,
    title: str = "Model evaluation",
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> alt.VConcatChart:
    """Draw the metrics with their intervals, the confusion matrix, ROC, PR and calibration.

    A panel is left out where the inputs do not allow it: the curves without a score, calibration
    for scores outside [0, 1]. With `metrics="regression"` there are the metrics alone.

    Args:
        by: The groups that a last row of panels breaks the metrics down by. Default: `fold`, where
            the frame has it; `[]` is for none. The other panels pool these groups.
        metrics: Default: accuracy, precision, recall and f1, and with a score roc_auc.
        cluster: What to resample whole for the intervals, such as the user.
        n_resamples: For the intervals that need the bootstrap.
        seed: Likewise.
        title: The heading of the page.

    Returns:
        One Altair chart. `save("report.html", inline=True)` writes a page that works offline.
    """
    log = to_lazy(frame)
    schema = log.collect_schema()
    classes = None if classes is None else list(classes)
    shared: dict[str, Any] = {
        "positive": positive,
        "classes": classes,
        "weight": weight,
        "count": count,
    }
    given: dict[str, Any] = {"pred": pred, "score": score, "threshold": threshold, **shared}
    inputs = Inputs(truth=truth, **given)
    asked = [] if metrics is None else resolve_metrics(metrics, has_score=False)
    regression = any(isinstance(metric, RegressionMetric) for metric in asked)
    has_score = not regression and (inputs.has_score(schema) or threshold is not None)
    per_class, probabilities = _scores(log, inputs) if has_score else (False, False)
    has_pred = pred is not None or (score is None and "y_pred" in schema)
    has_labels = not regression and (
        has_pred
        or per_class
        or probabilities
        or threshold is not None
        or not has_score
        or any(isinstance(metric, LabelMetric) for metric in asked)
    )
    usual = (
        [*_HEADLINE, *["roc_auc"] * has_score] if has_labels else ["roc_auc", "average_precision"]
    )
    measured: dict[str, Any] = {"metrics": asked or usual, "average": average, **given}

    headline = pe.intervals(
        log, truth, level=level, cluster=cluster, n_resamples=n_resamples, seed=seed, **measured
    ).collect()
    named = f"Metrics with {level * 100:g}% intervals"
    top = [_panel(named, partial(charts.intervals, headline))]
    if has_labels:
        top.append(
            _panel("Confusion matrix", partial(charts.confusion, pe.confusion(log, truth, **given)))
        )
    rows = [top]
    if has_score:
        rows += _curves(log, truth, score, shared, per_class, probabilities)
    if by := "fold" if by is None and "fold" in schema else by:
        breakdown = pe.group_metrics(log, truth, by=by, **measured)
        rows.append([_panel(None, partial(charts.group_metrics, breakdown, width=110, columns=5))])
    notes = [_size(headline)]
    if has_score and not probabilities:
        notes.append("The scores are not probabilities, so there is no calibration panel.")
        if not has_labels:
            notes.append("Pass threshold= for the confusion matrix and its metrics.")
    apart = {"color": "independent", "yOffset": "independent"}
    page = alt.vconcat(
        *(alt.hconcat(*row, spacing=36).resolve_scale(**apart) for row in rows), spacing=36
    )
    return page.resolve_scale(**apart).properties(title=heading(title, notes, size=22), padding=16)


def _scores(log: pl.LazyFrame, inputs: Inputs) -> tuple[bool, bool]:
    """Whether there is a score per class, and whether every score lies within [0, 1]."""
    resolved = resolve_log(log, inputs, Needs(scores="report"))
    within = pl.all_horizontal(pl.col(resolved.scores.values()).is_between(0, 1).all())
    found = pl.concat(model.complete.select(within) for model in resolved.models).collect()
    return len(resolved.scores) > 1, found.to_series().all()


def _curves(
    log: pl.LazyFrame,
    truth: IntoColumn,
    score: IntoScores,
    shared: dict[str, Any],
    per_class: bool,
    probabilities: bool,
) -> list[list[Chart]]:
    """Side by side; but a row each where several models or splits already need panels."""
    results = {
        "ROC curve": pe.roc(log, truth, score, max_points=2000, **shared).collect(),
        "Precision-recall curve": pe.pr(log, truth, score, max_points=2000, **shared).collect(),
    }
    if probabilities:
        results["Calibration"] = pe.calibration(log, truth, score, **shared).collect()
    panels = [
        _panel(title, partial(charts.plot, result, width=_SIDE, height=_SIDE))
        for title, result in results.items()
    ]
    if any(isinstance(panel, alt.FacetChart) for panel in panels):
        return [[panel] for panel in panels]
    return [panels]


def _panel(title: str | None, draw: Callable[..., Chart]) -> Chart:
    """The chart, or in its place the reason why it would be illegible."""
    try:
        return draw(title=title)
    except CrowdedError as error:
        reason = ["Not drawn.", *wrap(str(error), 60)]
        blank = alt.Chart(pl.DataFrame({"blank": [0]})).mark_point(opacity=0)
        return alt.layer(blank).properties(
            title=heading(title or "Metrics by group", reason),
            width=_SIDE,
            height=1,
            view=alt.ViewBackground(stroke=None),
        )


def _size(headline: pl.DataFrame) -> str:
    low, high = min(headline["n"], default=0), max(headline["n"], default=0)
    text = f"{high:,} rows" if low == high else f"{low:,} to {high:,} rows"
    keys = [shortened(name) for name in headline.columns[: headline.columns.index("average")]]
    text += f" per {' and '.join(keys)}" if keys else ""
    missing = max(headline["n_missing"], default=0)
    return text + (f"; up to {missing:,} more left out for a missing value" if missing else "")
