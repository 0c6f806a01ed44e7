"""`report`: a log's whole evaluation as one chart."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from textwrap import wrap
from typing import Any

import polars as pl

from polars_eval._curves.calibration import calibration
from polars_eval._curves.roc_and_pr import pr, roc
from polars_eval._errors import bounded_list
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Needs
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.projection import columns_read
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._kinds.metric import Metric
from polars_eval._measure.confusion import confusion
from polars_eval._measure.group_metrics import group_metrics
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._uncertainty.intervals import intervals
from polars_eval._verb import Frame, method, to_lazy
from polars_eval.charts._options import check_title
from polars_eval.charts._plot import plot
from polars_eval.charts._table import CrowdedError, key_text
from polars_eval.charts._text import shortened
from polars_eval.charts._theme import Chart, alt, heading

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
    labels: IntoClasses = None,
    level: float = 0.95,
    cluster: IntoColumn | None = None,
    n_resamples: int = 1000,
    seed: int = 0,
    progress: bool = True,
    title: str | None = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> alt.VConcatChart:
    """Draw the metrics with their intervals, the confusion matrix, ROC, PR and calibration.

    A panel is left out where the inputs do not allow it: the curves without a score, calibration
    for scores outside [0, 1]. With `metrics="regression"` there are the metrics alone. It holds
    the columns that it reads in memory.

    Args:
        by: The groups that a last row of panels breaks the metrics down by. Default: `fold`, but
            for leave-one-out; `[]` is for none. The other panels pool these groups.
        metrics: Default: accuracy, precision, recall and f1, and with a score roc_auc.
        cluster: What to resample whole for the intervals, such as the user.
        n_resamples: For the intervals that need the bootstrap.
        seed: Likewise.
        progress: Show a progress bar while resampling.
        title: Replaces the heading of the page.

    Returns:
        One Altair chart. `save("report.html", inline=True)` writes a page that works offline.
    """
    check_title(title)
    log = to_lazy(frame)
    asked = (
        []
        if metrics is None
        else resolve_metrics(metrics, has_score=False, by_class=labels is not None)
    )
    of_metrics = [metric.needs(["auto"]).columns for metric in asked]
    # Every panel must show the same rows, so the log is read once and held.
    per_row = None if isinstance(threshold, Real) else threshold
    inputs = truth, pred, score, by, cluster, weight, count, per_row
    read = columns_read(log.collect_schema(), *inputs, "fold", of_metrics)
    log = log.select(map(named, read)).collect().lazy()
    classes = None if classes is None else bounded_list("classes", classes)
    labels = None if labels is None else bounded_list("labels", labels)
    shared: dict[str, Any] = {
        "positive": positive,
        "classes": classes,
        "weight": weight,
        "count": count,
    }
    given: dict[str, Any] = {"pred": pred, "score": score, "threshold": threshold, **shared}
    has = _what_it_has(log, Inputs(truth=truth, **given), asked)
    usual = [name for name in has.metrics if labels is None or name != "accuracy"]
    measured: dict[str, Any] = {
        "metrics": asked or usual,
        "average": average,
        "labels": labels,
        **given,
    }
    resampling: dict[str, Any] = {"cluster": cluster, "n_resamples": n_resamples, "seed": seed}

    headline = intervals(
        log, truth, level=level, progress=progress, **resampling, **measured
    ).collect()
    height = 200 if has.labels and len(headline) <= 10 else None
    rows = [[_panel(f"Metrics with {level * 100:g}% intervals", headline, height=height)]]
    if has.labels:
        matrix = _panel("Confusion matrix", confusion(log, truth, **given))
        if isinstance(rows[0][0], alt.FacetChart):  # the metrics fill the width
            rows.append([])
        rows[-1].append(matrix)
    if has.scores:
        # Ten bins of a small log would show mostly noise.
        bins = 10 if max(headline["n"], default=0) >= 2_000 else 5
        rows += _curves(log, truth, score, shared, bins if has.probabilities else None)
    by = "fold" if by is None and _has_folds(log, headline) else by
    if by is not None and not (isinstance(by, list | tuple) and not by):
        breakdown = group_metrics(log, truth, by=by, **measured)
        rows.append([_panel(None, breakdown, width=136, columns=5)])
    return _page(rows, heading(title or "Model evaluation", has.notes(headline), size=22))


@dataclass(frozen=True)
class _Has:
    """What a log offers.

    Attributes:
        labels: Predicted classes.
        scores: Scores, from some model.
        probabilities: Scores that all lie within [0, 1].
        unscored: A model with predictions alone. A score metric would leave out its rows.
        positive: The positive class, where the schema shows it.
        threshold: What turns the score into the predicted class.
    """

    labels: bool
    scores: bool = False
    probabilities: bool = False
    unscored: bool = False
    positive: Label | None = None
    threshold: IntoThreshold = None

    @property
    def metrics(self) -> list[str]:
        if not self.labels:
            return ["roc_auc", "average_precision"]
        ranking = ["roc_auc"] if self.scores and not self.unscored else []
        return ["accuracy", "precision", "recall", "f1", *ranking]

    def notes(self, headline: pl.DataFrame) -> list[str]:
        notes = [_size(headline)]
        # Whether integer labels are 0/1 shows only once they are read.
        positive = 1 if self.positive is None and "binary" in headline["average"] else self.positive
        if positive is not None:
            limit = self.threshold if isinstance(self.threshold, Real) else "its row's threshold"
            rule = "" if self.threshold is None else f", predicted at a score ≥ {limit}"
            notes.append(f"Positive class: {shortened(key_text(positive))}{rule}")
        if self.scores and not self.probabilities:
            note = "Some scores lie outside [0, 1], so there is no calibration panel."
            notes.append(note if self.labels else f"{note} Pass threshold= for a confusion matrix.")
        return notes


def _what_it_has(log: pl.LazyFrame, inputs: Inputs, asked: Sequence[Metric]) -> _Has:
    schema = log.collect_schema()
    if any(metric.needs(["auto"]).numbers for metric in asked):
        return _Has(labels=False)
    if not inputs.has_score(schema) and inputs.threshold is None:
        return _Has(labels=True, positive=resolve_log(schema, inputs, Needs(labels=True)).positive)
    resolved = resolve_log(schema, inputs, Needs(labels=True, scores="report"))
    is_single = resolved.scoring == "single"
    score = pl.col("score" if is_single else "highest")
    lowest = score if is_single else pl.col("scores").arr.min()
    found = pl.concat(
        model.rows(resolved.source(log))
        .group_by(pl.lit(0).alias("all"), *resolved.row_keys)
        .agg(
            within=(((lowest >= 0) & (score <= 1)) | pl.col("truth").is_null()).all(),
            scored=score.is_not_null().any(),
        )
        for model in resolved.models
    ).collect()
    probabilities, thresholded = found["within"].all(), resolved.decision == "threshold"
    labels = not thresholded or probabilities or inputs.threshold is not None
    threshold = 0.5 if inputs.threshold is None else inputs.threshold
    return _Has(
        labels=labels,
        scores=found["scored"].any(),
        probabilities=probabilities,
        unscored=resolved.decision == "given" and not found["scored"].all(),
        positive=resolved.positive,
        threshold=threshold if labels and thresholded else None,
    )


def _has_folds(log: pl.LazyFrame, headline: pl.DataFrame) -> bool:
    """Those of leave-one-out do not count: a single row has no metrics to speak of."""
    if "fold" not in log.collect_schema():
        return False
    folds = log.select(pl.col("fold").drop_nulls().n_unique()).collect().item()
    return bool(0 < folds < max(headline["n"] + headline["n_missing"], default=0))


def _curves(
    log: pl.LazyFrame,
    truth: IntoColumn,
    score: IntoScores,
    shared: dict[str, Any],
    bins: int | None,
) -> list[list[Chart]]:
    """Side by side; but a row each where their keys already need panels."""
    results = {
        "ROC curve": roc(log, truth, score, max_points=2_000, **shared),
        "Precision-recall curve": pr(log, truth, score, max_points=2_000, **shared),
    }
    if bins:
        results["Calibration"] = calibration(log, truth, score, bins=bins, **shared)
    panels = [_panel(title, result, width=_SIDE, height=_SIDE) for title, result in results.items()]
    if any(isinstance(panel, alt.FacetChart) for panel in panels):
        return [[panel] for panel in panels]
    return [panels]


def _panel(title: str | None, result: Frame, **options: Any) -> Chart:
    """The chart, or in its place the reason why it would be illegible."""
    try:
        return plot(result, title=title, **options)
    except CrowdedError as error:
        reason = heading(title or "Metrics by group", wrap(f"Not drawn. {error}", 50))
        blank = alt.Chart(pl.DataFrame({"blank": [0]})).mark_point(opacity=0)
        note: Chart = alt.layer(blank).properties(
            title=reason, width=_SIDE, height=1, view=alt.ViewBackground(stroke=None)
        )
        return note


def _page(rows: Sequence[Sequence[Chart]], title: alt.TitleParams) -> alt.VConcatChart:
    lines = (alt.hconcat(*row, spacing=36).resolve_scale(color="independent") for row in rows)
    apart = alt.Resolve(scale={"color": "independent"})
    return alt.vconcat(*lines, resolve=apart, spacing=36, title=title)


def _size(headline: pl.DataFrame) -> str:
    low, high = min(headline["n"], default=0), max(headline["n"], default=0)
    text = f"{high:,}" if low == high else f"{low:,} to {high:,}"
    text += " row" if high == 1 else " rows"
    keys = [shortened(name) for name in headline.columns[: headline.columns.index("average")]]
    text += f" per {' and '.join(keys)}" if keys else ""
    if missing := max(headline["n_missing"], default=0):
        bound = "up to " if headline["n_missing"].n_unique() > 1 else ""
        text += f"; {bound}{missing:,} more left out for a missing value"
    return text
