"""Confidence intervals for metrics."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._engine.measures import resolve_measures
from polars_eval._errors import check_option
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.ranking import roc_auc
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import design_columns, resolve_with
from polars_eval._results import INTERVALS
from polars_eval._tables.read import Wanted, read
from polars_eval._tables.reductions import Sums, Total
from polars_eval._uncertainty.bounds import Request, find_bounds, resampled_columns, role_of
from polars_eval._uncertainty.closed_forms import FOR_AUC, PLACEMENT_SPREADS, closed_forms
from polars_eval._uncertainty.methods import (
    RESAMPLED,
    no_clusters,
    possible_averages,
    require_closed_form,
)
from polars_eval._uncertainty.sizes import weight_summary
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
    cluster: IntoColumn | None = None,
    n_resamples: int = 1000,
    seed: int = 0,
    skip_undefined: bool = False,
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
    progress: bool = True,
) -> pl.LazyFrame:
    """Estimate metrics with a confidence interval for each.

    The default metrics are those of `group_metrics` that the method fits. The closed forms cost
    about as much as the estimate. The bootstrap holds the distinct rows in memory, which for a
    label metric without weights or clusters is just the confusion matrix. Trust only the upper end
    for ece, which noise inflates, and only the lower end for max_error.

    Args:
        method: "wilson", "wald" and "clopper_pearson" are for proportions. "delong" and
            "delong_newcombe", which keeps its width at an AUC of 1, are for the AUC of one class.
            "bootstrap" (percentile) and "bca" are for any metric. "auto" is "wilson" or
            "delong_newcombe" where they fit and the rows are independent and of equal weight,
            "bca" for average_precision, ks and log_loss, and otherwise "bootstrap".
        cluster: What makes rows depend on each other, such as the user. It is resampled whole.
        n_resamples: How many resamples the bootstrap draws.
        seed: Fixes the draws, whatever the order of the rows, the engine and the thread count.
        progress: Show a bar on a terminal or in a notebook when resampling takes long.

    Returns:
        A row per group, average and metric: the keys, `average`, `label` (only with "none"),
        `metric`, `estimate`, `lower`, `upper`, the `method` used, `n` and `n_missing`. The ends
        are null where there are too few rows, positives or clusters, or they would be equal.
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
    single_rows = None if cluster is None else "cluster="
    log = resolve_with(schema, inputs, needs, {"cluster": cluster}, single_rows=single_rows)
    for metric in chosen if is_closed and metrics is not None else []:
        for asked in averages:
            require_closed_form(method, metric, "binary" if asked == "auto" else asked)

    analytic = cluster is None and roc_auc in chosen and method in ("auto", *FOR_AUC)
    measures = replace(measures, metrics=[*chosen, *(PLACEMENT_SPREADS if analytic else ())])
    measures.columns(log)  # for its check on the metrics' names
    request = Request(
        metrics=chosen,
        measures=measures,
        only_fitting=is_closed and metrics is None,
        method=method,
        settings=settings,
        schema=log.keys.schema | measures.leading(log) | INTERVALS.schema(),
    )
    wanted = measures.wanted(log)
    wanted |= _for_methods(log, chosen, possible_averages(log, averages), method, held=wanted.rows)
    step = partial(find_bounds, request)
    return log.keys.restore(read(frame, log, step, wanted, schema=request.schema))


def _for_methods(
    log: Log, metrics: Sequence[Metric], averages: Sequence[Average], method: str, *, held: bool
) -> Wanted:
    """What the methods may need besides the estimates. `held` says that the rows will be there."""
    design, sums = design_columns(log), {}
    fits = {m: [bool(closed_forms(m, average)) for average in averages] for m in metrics}
    if design == ["importance"] and method not in RESAMPLED and any(map(any, fits.values())):
        sums["weights"] = weight_summary(log)
    roles = {
        role_of(metric)
        for metric in metrics
        if method in RESAMPLED or (method == "auto" and (design or not all(fits[metric])))
    }
    # Rows of many scores are hardly ever equal, so there is no point in merging them.
    holds = "scores" in roles and (held or log.scoring == "matrix")
    for role in roles:
        if design if role == "labels" else not holds:
            n = pl.col("count").cast(pl.Int64, strict=False) if log.counted else ~pl.col("missing")
            sums[role] = Sums({"n": Total("sum", n.cast(pl.Int64))}, resampled_columns(log, role))
    return Wanted(sums, rows=holds)
