"""The step of `intervals` that runs on the reduced tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._evaluate.metric_table import settle_average
from polars_eval._inference.closed_forms import (
    FOR_AUC,
    PLACEMENT_SPREADS,
    auc_bounds,
    closed_forms,
    proportion_bounds,
)
from polars_eval._inference.methods import RESAMPLED, interval_method, no_unequal_weights
from polars_eval._inference.options import Options
from polars_eval._inference.recompute import Question
from polars_eval._inference.rows import with_group, with_positions
from polars_eval._inference.sizes import Sizes, sizes_of
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Average, LabelMetric, Metric
from polars_eval._plans import Schema
from polars_eval._tables.cells import Cells

_LOWER, _UPPER = pl.col("lower"), pl.col("upper")
_NO_BOUNDS = {"lower": pl.lit(None, pl.Float64), "upper": pl.lit(None, pl.Float64)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """What `intervals` was asked.

    Attributes:
        only_fitting: Whether to leave out the metrics that the method does not fit, not raise.
        assemble: Makes the table of metrics from the cells and the "estimates" tables.
        roles: What each table of the step is for: "estimates", "weights" (a `weight_summary`), or
            the distinct rows that the metrics of "labels" or of "scores" resample.
    """

    log: Log
    metrics: Sequence[Metric]
    only_fitting: bool
    averages: Sequence[Average]
    method: str
    clustered: bool
    options: Options
    skip_undefined: bool
    assemble: Callable[..., pl.DataFrame]
    roles: Sequence[str]
    schema: Schema


def role_of(metric: Metric) -> str:
    return "labels" if isinstance(metric, LabelMetric) else "scores"


def find_bounds(request: Request, cells: Cells, *given: pl.DataFrame) -> pl.DataFrame:
    tables: dict[str, list[pl.DataFrame]] = {"estimates": [], "weights": []}
    for role, table in zip(request.roles, given, strict=True):
        tables.setdefault(role, []).append(table)
    estimates = request.assemble(cells, *tables["estimates"])
    averages = dict.fromkeys(settle_average(cells, average) for average in request.averages)
    parts = []
    for average in averages:
        own = estimates["average"].fill_null(average) == average
        values = estimates.filter(own)
        leading = values.select(n for n in values.columns if n in _leading(request))
        question = Question(request.log, cells, average, request.skip_undefined)
        for metric, bounds in _bounds(request, question, values, tables).items():
            part = leading.hstack(bounds).with_columns(
                metric=pl.lit(metric.name), order=own.arg_true()
            )
            parts.append(part)
    wide = _LOWER < _UPPER
    return (
        pl.concat(parts)
        .sort("order", maintain_order=True)
        .with_columns(pl.when(wide).then(_LOWER), pl.when(wide).then(_UPPER))
        .select(list(request.schema))
    )


def _leading(request: Request) -> list[str]:
    labelled = ["label"] if "label" in request.schema else []
    return [*request.log.keys.ids, "average", *labelled, "n", "n_missing"]


def _bounds(
    request: Request,
    question: Question,
    values: pl.DataFrame,
    tables: Mapping[str, list[pl.DataFrame]],
) -> dict[Metric, pl.DataFrame]:
    """Each metric's `estimate`, `lower`, `upper` and `method`."""
    fitting = [m for m in request.metrics if request.method in closed_forms(m, question.average)]
    methods = {
        m: interval_method(request.method, m, question.average, clustered=request.clustered)
        for m in (fitting if request.only_fitting and fitting else request.metrics)
    }
    found = {
        metric: values[metric.name]
        .to_frame("estimate")
        .with_columns(**_NO_BOUNDS, method=pl.lit(method))
        for metric, method in methods.items()
    }
    if closed := [metric for metric, method in methods.items() if method not in RESAMPLED]:
        sizes = sizes_of(request.log, question.cells, question.average, tables["weights"])
        for metric in closed:
            found[metric] = _closed_form(request, metric, methods[metric], values, sizes)

    is_resampled = pl.col("method").is_in(RESAMPLED)
    pending: dict[str, dict[Metric, pl.Series]] = {}
    for metric, table in found.items():
        wanted = table.select(pl.when(is_resampled).then("estimate")).to_series()
        if wanted.count():
            pending.setdefault(role_of(metric), {})[metric] = wanted
    for role, estimates in pending.items():
        from polars_eval._inference.resampling.bootstrap import bootstrap_bounds

        rows = _sample_rows(question, role, tables.get(role))
        resampled = bootstrap_bounds(
            question,
            rows,
            estimates,
            request.options,
            accelerated=[m for m in estimates if methods[m] == "bca"],
        )
        for metric, ends in resampled.items():
            found[metric] = found[metric].with_columns(
                pl.when(is_resampled).then(end).otherwise(end.name) for end in ends
            )
    return found


def _closed_form(
    request: Request, metric: Metric, method: str, values: pl.DataFrame, sizes: Sizes
) -> pl.DataFrame:
    """Under "auto", the groups with unequal weights are left to the bootstrap."""
    if request.method in ("clopper_pearson", *FOR_AUC) and sizes.unequal.any():
        raise no_unequal_weights(method)
    table = pl.DataFrame({"estimate": values[metric.name], **sizes.of(metric)})
    if method in FOR_AUC:
        table = table.hstack([values[spread.name] for spread in PLACEMENT_SPREADS])
    ends = (auc_bounds if method in FOR_AUC else proportion_bounds)(
        table, method, request.options.level
    )
    kept = pl.lit(~sizes.unequal | (request.method != "auto"))
    return table.hstack(ends).select(
        "estimate",
        pl.when(kept).then(_LOWER),
        pl.when(kept).then(_UPPER),
        method=pl.when(kept).then(pl.lit(method)).otherwise(pl.lit("bootstrap")),
    )


def _sample_rows(question: Question, role: str, tables: list[pl.DataFrame] | None) -> pl.DataFrame:
    cells = question.cells
    if tables is None:  # rows that differ only in their labels are the cells themselves
        rows = cells.table.select(*cells.keys, "n", actual="truth", predicted="pred")
    else:
        rows = pl.concat(
            (_comparable(with_positions(table, question.log, cells), role) for table in tables),
            how="vertical_relaxed",
        )
    return with_group(rows, cells.groups.select(cells.keys)).drop(cells.keys)


def _comparable(rows: pl.DataFrame, role: str) -> pl.DataFrame:
    """Positions first, so that the draws do not depend on how the labels are spelled."""
    positions = [name for name in ("actual", "predicted") if name in rows]
    rows = rows.select(*positions, pl.exclude(positions))
    return rows.drop("truth", "pred") if role == "labels" else rows
