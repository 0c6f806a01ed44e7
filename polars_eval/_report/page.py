"""`report`: the page that holds the panels."""

from __future__ import annotations

from numbers import Real

from polars_eval._errors import bounded_list
from polars_eval._inputs.arguments import (
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.source import columns_read
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._report import panels
from polars_eval._report.evaluation import Evaluation, predictions_of
from polars_eval._report.notes import under_the_title
from polars_eval._verb import Frame, method, to_lazy
from polars_eval.charts._marks import alt
from polars_eval.charts._options import check_title
from polars_eval.charts._theme import heading

_OWN_COLORS = {"scale": {"color": "independent"}}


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
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    n_resamples: int = 1000,
    seed: int = 0,
    progress: bool = True,
    title: str | None = None,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> alt.VConcatChart:
    """Draw a log's whole evaluation, with the panels that its inputs allow.

    They are the metrics with their intervals, each model's difference from the first, the confusion
    matrix or the worst classes, the scores by class, ROC, PR and calibration, and for
    `metrics="regression"` the residuals. It holds the columns that it reads in memory.

    Args:
        by: The groups that a last row of panels breaks the metrics down by. Default: `fold`, but
            for leave-one-out; `[]` is for none. The other panels pool these groups.
        metrics: Default: accuracy, precision, recall and f1, and with a score roc_auc.
        id: What names an item. It pairs the models' rows, and where it repeats it is the unit of
            every interval. Default: `row`.
        n_resamples: For the intervals that need the bootstrap.
        seed: Likewise.
        progress: Show a progress bar while resampling.
        title: Replaces the heading of the page.

    Returns:
        One Altair chart. `save("report.html", inline=True)` writes a page that works offline.
    """
    check_title(title)
    classes = None if classes is None else bounded_list("classes", classes)
    labels = None if labels is None else bounded_list("labels", labels)
    arguments = {name: value for name, value in locals().items() if name not in ("frame", "by")}
    by_class = labels is not None
    asked = [] if metrics is None else resolve_metrics(metrics, has_score=False, by_class=by_class)

    log = to_lazy(frame)
    per_row = None if isinstance(threshold, Real) else threshold
    inputs = truth, pred, score, by, id, cluster, weight, count, per_row
    of_metrics = [metric.needs(["auto"]).columns for metric in asked]
    unasked = [name for name in ("fold", "row") if name in log.collect_schema()]
    read = columns_read(log.collect_schema(), inputs, of_metrics, unasked)
    rows = log.select(map(named, read)).collect()

    has = predictions_of(rows, Inputs.among(arguments | {"labels": None}), asked)
    usual = [name for name in has.usual_metrics if not by_class or name != "accuracy"]
    evaluation = Evaluation(rows, arguments | {"metrics": asked or usual}, has)
    lines = panels.of(evaluation, by)
    return alt.vconcat(
        *(alt.hconcat(*line, spacing=36, resolve=_OWN_COLORS) for line in lines if line),
        resolve=_OWN_COLORS,
        spacing=36,
        title=heading(title or "Model evaluation", under_the_title(evaluation), 22),
    )
