"""Confidence intervals for metrics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._errors import check_option
from polars_eval._inference.intervals import Intervals
from polars_eval._inference.methods import (
    RESAMPLED,
    Settings,
    closed_forms,
    no_clusters,
    require_closed_form,
)
from polars_eval._inputs.arguments import (
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import resolve_measures
from polars_eval._metrics.ranking import roc_auc
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._tables.read import read
from polars_eval._verb import verb

IntervalMethod: TypeAlias = Literal[
    "auto", "wald", "wilson", "clopper_pearson", "delong", "delong_newcombe", "bootstrap", "bca"
]


@verb
def intervals(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    average: Average | Sequence[Average] = "auto",
    labels: IntoClasses = None,
    method: IntervalMethod = "auto",
    level: float = 0.95,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
    progress: bool = True,
) -> pl.LazyFrame:
    """Estimate metrics with a confidence interval for each.

    The default metrics are those of `group_metrics` that the method fits. By default they need no
    resampling, and take a few times as long as the estimates. Trust only the lower end for
    max_error.

    Args:
        method: "wilson", "wald" and "clopper_pearson" are for proportions. "delong" and
            "delong_newcombe", which keeps its width at an AUC of 1, are for the AUC of one class.
            "bootstrap" (percentile) and "bca" are for any metric. "auto" picks one for
            each metric and group that also holds with few errors, rare classes, weights and
            clusters, and the result names it.
        id: What names an item, of which a model may have several rows. Default: `row`.
        n_resamples: How many resamples the bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per group, average and metric: the keys, `average`, `label` (only with "none"),
        `metric`, `estimate`, `lower`, `upper`, the `method` used, `n` and `n_missing`. The ends
        are null where the rows cannot show a spread, as one cluster cannot.
    """
    check_option("method", method, get_args(IntervalMethod))
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs = Inputs.among(locals())
    is_closed = method not in ("auto", *RESAMPLED)
    if cluster is not None and is_closed:
        raise no_clusters(method)
    schema = frame.collect_schema()
    measures = resolve_measures(schema, inputs, metrics, average, skip_undefined)
    chosen, averages = measures.metrics, measures.averages
    if metrics is None and is_closed:
        chosen = [m for m in chosen if method in closed_forms(m, "binary")] or [roc_auc]
    needs = replace(measures, metrics=chosen).needs(inputs)
    log = resolve_units(schema, inputs, needs)
    for metric in chosen if is_closed and metrics is not None else []:
        for one in averages:
            require_closed_form(method, metric, "binary" if one == "auto" else one)

    asked = Intervals(
        replace(measures, metrics=chosen),
        settings,
        method=method,
        only_fitting=is_closed and metrics is None,
    )
    result = read(frame, log, asked.table, asked.wanted, schema=asked.schema(log))
    return log.keys.restore(result)
