"""The table of metrics per group and average, which several verbs present in their own way."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._evaluate.label_values import label_values
from polars_eval._evaluate.score_values import Scope, scopes_of, score_values
from polars_eval._inputs.arguments import Needs
from polars_eval._inputs.columns import named
from polars_eval._inputs.labels import as_label, kind_of
from polars_eval._inputs.log import Log
from polars_eval._metrics.averaging import mean_of_classes
from polars_eval._metrics.metric import (
    Average,
    LabelMetric,
    Metric,
    PairMetric,
    ProbabilityMetric,
    RankingMetric,
    RegressionMetric,
    ScoreMetric,
)
from polars_eval._plans import Schema, aggregate, join, nan_to_null
from polars_eval._tables.cells import Cells, with_cells
from polars_eval._tables.counts import COUNT_COLUMNS, class_counts


def needs_of(metrics: Sequence[Metric], averages: Sequence[Average]) -> Needs:
    if isinstance(metrics[0], RegressionMetric):
        if list(averages) != ["auto"]:
            raise EvalError("Regression has no classes to average over. Leave out average=.")
        return Needs(numbers=True)
    scored = [m for m in metrics if isinstance(m, ScoreMetric)]
    calibrated = [m for m in scored if isinstance(m, ProbabilityMetric) and not m.any_scale]
    pooled = "micro" in averages and any(not m.overall for m in scored)
    return Needs(
        labels=any(isinstance(m, LabelMetric) for m in metrics),
        scores=scored[0].name if scored else None,
        probabilities=calibrated[0].name if calibrated else None,
        complement="a micro average of a single score" if pooled else None,
        binary="binary" in averages,
        all_classes=not {"auto", "binary"}.issuperset(averages)
        or any(not m.per_class for m in scored),
        auto="auto" in averages and all(m.per_class for m in scored),
    )


def metric_table(
    log: Log,
    metrics: Sequence[Metric],
    averages: Sequence[Average],
    *,
    skip_undefined: bool = False,
) -> pl.LazyFrame:
    """The result of `group_metrics`, with the keys still under their working names."""
    plan = plan_metrics(log, metrics, averages, skip_undefined=skip_undefined)
    return with_cells(log, plan.assemble, *plan.tables, schema=plan.schema, sorts=plan.sorts)


@dataclass(frozen=True, eq=False)
class MetricPlan:
    """`assemble(cells, *tables)`, with the tables collected, is the table of metrics."""

    assemble: Callable[..., pl.DataFrame]
    tables: Sequence[pl.LazyFrame]
    schema: Schema
    sorts: bool


def plan_metrics(
    log: Log, metrics: Sequence[Metric], averages: Sequence[Average], *, skip_undefined: bool
) -> MetricPlan:
    for metric in metrics:
        require_fit(log, metric)
    schema = {**log.keys.schema, "average": pl.String()}
    if "none" in averages and log.classes is not None:
        schema["label"] = log.classes.truth.dtype
    schema |= {"n": pl.Int64(), "n_missing": pl.Int64(), "support": pl.Float64()}
    if taken := [metric.name for metric in metrics if metric.name in schema]:
        raise EvalError(f"The metric {listing(taken)} has the name of a result column. Rename it.")
    schema |= {metric.name: pl.Float64() for metric in metrics}

    columns = {f"value_{index}": metric for index, metric in enumerate(metrics)}
    planned = list(score_values(log, columns, averages))
    request = _Request(
        log.bare, columns, averages, skip_undefined, [scope for scope, _ in planned], schema
    )
    sorts = any(isinstance(metric, RankingMetric) for metric in metrics)
    return MetricPlan(partial(_assemble, request), [table for _, table in planned], schema, sorts)


def require_fit(log: Log, metric: Metric) -> None:
    if isinstance(metric, ProbabilityMetric) and not metric.per_class and None in log.scores:
        raise EvalError(f"{metric.name} needs a score per class: pass score={{class: column}}.")
    if not isinstance(metric, PairMetric) or log.classes is None:
        return
    truth = log.classes.truth
    for label in metric.labels:
        as_label(truth, label, metric.name)
    if metric.ordered and log.classes.order is None and kind_of(truth) == "text":
        raise EvalError(
            f"{metric.name} needs the order of the classes, and the {truth} is text. "
            "List them in order in classes=, or make the column an Enum."
        )


@dataclass(frozen=True, eq=False)
class _Request:
    log: Log
    metrics: Mapping[str, Metric]
    averages: Sequence[Average]
    skip_undefined: bool
    scopes: Sequence[Scope]
    schema: Schema


def settle_average(cells: Cells, average: Average) -> Average:
    if average != "auto":
        return average
    return "macro" if cells.positive is None else "binary"


def _assemble(request: _Request, cells: Cells, *tables: pl.DataFrame) -> pl.DataFrame:
    found = {
        (scope, name): table.lazy().select(*cells.keys, name)
        for scope, table in zip(request.scopes, tables, strict=True)
        for name in table.columns
        if name in request.metrics
    }
    averages = dict.fromkeys(settle_average(cells, average) for average in request.averages)
    parts = [_under_average(request, cells, found, average) for average in averages]
    result = pl.concat(parts)
    if len(parts) > 1 and cells.keys:
        result = result.sort(cells.keys, nulls_last=True, maintain_order=True)
    return result.collect(engine="in-memory")


def _under_average(
    request: _Request,
    cells: Cells,
    found: Mapping[tuple[Scope, str], pl.LazyFrame],
    average: Average,
) -> pl.LazyFrame:
    log = request.log
    table = label_values(cells, request.metrics, average, skip_undefined=request.skip_undefined)
    for name, metric in request.metrics.items():
        if not isinstance(metric, LabelMetric):
            scopes = [Scope("overall")] if log.classes is None else scopes_of(log, metric, average)
            table = _add_values(
                table, cells, name, metric, average, {s: found[s, name] for s in scopes}
            )

    computed = {"average": pl.lit(None if log.classes is None else average, pl.String)}
    if log.classes is not None and "label" in request.schema:
        labels = pl.lit(log.classes.series(cells.classes))
        computed["label"] = (
            labels.gather(pl.col("class"))
            if average == "none"
            else pl.lit(None, log.classes.truth.dtype)
        )
    for name, metric in request.metrics.items():
        computed[metric.name] = pl.when(pl.col("weight") > 0).then(nan_to_null(pl.col(name)))
    return table.with_columns(**computed).select(map(named, request.schema))


def _add_values(
    table: pl.LazyFrame,
    cells: Cells,
    name: str,
    metric: Metric,
    average: Average,
    sources: Mapping[Scope, pl.LazyFrame],
) -> pl.LazyFrame:
    """Join on a metric that was computed from the rows, averaging it where it came by class."""
    keys, value = cells.keys, pl.col(name)
    if not sources:
        return table.with_columns(pl.lit(None, pl.Float64).alias(name))
    if len(sources) == 1:
        [source] = sources.values()
        table = join(table, source, keys)
    else:
        by_class = pl.concat(
            source.with_columns(pl.lit(_position(cells, scope), pl.UInt32).alias("class"))
            for scope, source in sources.items()
        )
        if average == "none":
            table = join(table, by_class, [*keys, "class"])
        else:
            support = COUNT_COLUMNS.tp + COUNT_COLUMNS.fn
            present = join(class_counts(cells).filter(support > 0), by_class, [*keys, "class"])
            mean = mean_of_classes(value, support, "macro" if metric.overall else average)
            return join(table, aggregate(present, keys, [mean.alias(name)]), keys)
    if isinstance(metric, RankingMetric):
        fallback = pl.lit(metric.without_positives, pl.Float64)
        value = pl.when(pl.col("support") > 0).then(value).otherwise(fallback)
    return table.with_columns(value.alias(name))


def _position(cells: Cells, scope: Scope) -> int:
    if scope.label is None:
        return 1 if cells.positive == 0 else 0
    return cells.classes.index(scope.label)
