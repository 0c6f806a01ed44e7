"""Confidence intervals for metrics."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._errors import check_option
from polars_eval._evaluate.metric_table import needs_of, plan_metrics
from polars_eval._inference.bounds import Request, find_bounds, role_of
from polars_eval._inference.closed_forms import FOR_AUC, PLACEMENT_SPREADS, closed_forms
from polars_eval._inference.methods import (
    RESAMPLED,
    no_clusters,
    possible_averages,
    require_closed_form,
)
from polars_eval._inference.options import Options
from polars_eval._inference.rows import design_columns, resolve_with, row_count
from polars_eval._inference.sizes import weight_summary
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log, Model
from polars_eval._metrics.averaging import resolve_averages
from polars_eval._metrics.metric import Average, Metric
from polars_eval._metrics.ranking import roc_auc
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._plans import own_pass
from polars_eval._tables.cells import with_cells
from polars_eval._verb import verb

IntervalMethod: TypeAlias = Literal[
    "auto", "wald", "wilson", "clopper_pearson", "delong", "delong_newcombe", "bootstrap", "bca"
]

_INTERVAL: dict[str, pl.DataType] = {
    "metric": pl.String(),
    **dict.fromkeys(("estimate", "lower", "upper"), pl.Float64()),
    "method": pl.String(),
    **dict.fromkeys(("n", "n_missing"), pl.Int64()),
}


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
    options = Options(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs = Inputs(
        truth=truth,
        pred=pred,
        score=score,
        by=by,
        threshold=threshold,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
        low_memory=low_memory,
    )
    is_closed = method not in ("auto", *RESAMPLED)
    if cluster is not None and is_closed:
        raise no_clusters(method)
    chosen = resolve_metrics(metrics, has_score=inputs.has_score(frame.collect_schema()))
    if metrics is None and is_closed:
        chosen = [m for m in chosen if method in closed_forms(m, "binary")] or [roc_auc]
    averages = resolve_averages(average)
    log = resolve_with(
        frame,
        inputs,
        needs_of(chosen, averages),
        {"cluster": cluster},
        single_rows=None if cluster is None else "cluster=",
    )
    for metric in chosen if is_closed and metrics is not None else []:
        for asked in averages:
            require_closed_form(method, metric, "binary" if asked == "auto" else asked)

    analytic = cluster is None and roc_auc in chosen and method in ("auto", *FOR_AUC)
    spreads = PLACEMENT_SPREADS if analytic else ()
    plan = plan_metrics(log, [*chosen, *spreads], averages, skip_undefined=skip_undefined)
    tables = [("estimates", table) for table in plan.tables]
    tables += _tables(log, chosen, possible_averages(log, averages), method)
    leading = [*log.keys.ids, "average", *(["label"] if "none" in averages else [])]
    request = Request(
        log=log.bare,
        metrics=chosen,
        only_fitting=is_closed and metrics is None,
        averages=averages,
        method=method,
        clustered=cluster is not None,
        options=options,
        skip_undefined=skip_undefined,
        assemble=plan.assemble,
        roles=[role for role, _ in tables],
        schema={name: plan.schema[name] for name in leading} | _INTERVAL,
    )
    step, read = partial(find_bounds, request), [table for _, table in tables]
    return log.keys.restore(with_cells(log, step, *read, schema=request.schema, sorts=plan.sorts))


def _tables(
    log: Log, metrics: Sequence[Metric], averages: Sequence[Average], method: str
) -> Iterator[tuple[str, pl.LazyFrame]]:
    """What the methods may need besides the cells, with its role in the `Request`."""
    design = design_columns(log.models[0].rows)
    fits = {m: [bool(closed_forms(m, average)) for average in averages] for m in metrics}
    if design == ["importance"] and method not in RESAMPLED and any(map(any, fits.values())):
        yield from (("weights", own_pass(weight_summary(log, model))) for model in log.models)
    roles = {
        role_of(metric)
        for metric in metrics
        if method in RESAMPLED or (method == "auto" and (design or not all(fits[metric])))
    }
    if "labels" in roles and design:
        yield from (("labels", _distinct_rows(log, m, ["pred", *design])) for m in log.models)
    if "scores" in roles:
        read = [*(["pred"] if log.classes is None else log.scores.values()), *design]
        yield from (("scores", _distinct_rows(log, model, read)) for model in log.models)


def _distinct_rows(log: Log, model: Model, columns: Sequence[str]) -> pl.LazyFrame:
    rows = model.complete.with_columns(row_count(log)).group_by(*log.row_keys, "truth", *columns)
    return own_pass(rows.agg(pl.col("n").sum()).with_columns(log.model_key(model)))
