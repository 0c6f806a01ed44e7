"""The step of `intervals` that runs on the reduced tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric
from polars_eval._plans import Schema, run
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import design_columns, row_count, with_group
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.closed_forms import (
    FOR_AUC,
    PLACEMENT_SPREADS,
    auc_bounds,
    closed_forms,
    proportion_bounds,
)
from polars_eval._uncertainty.methods import RESAMPLED, interval_method, no_unequal_weights
from polars_eval._uncertainty.sizes import Sizes, sizes_of

_LOWER, _UPPER = pl.col("lower"), pl.col("upper")
_NO_BOUNDS = {"lower": pl.lit(None, pl.Float64), "upper": pl.lit(None, pl.Float64)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Request:
    """What `intervals` was asked.

    Attributes:
        only_fitting: Whether to leave out the metrics that the method does not fit, not raise.
        measures: Those metrics, and what the closed forms need besides.
    """

    metrics: Sequence[Metric]
    measures: Measures
    only_fitting: bool
    method: str
    settings: Settings
    schema: Schema


def role_of(metric: Metric) -> str:
    """Which distinct rows it resamples: those of "labels", or of "scores" and numbers."""
    return "labels" if metric.needs(["auto"]).labels else "scores"


def resampled_columns(log: Log, role: str) -> list[str]:
    outcomes = log.score_columns if role == "scores" and log.classes is not None else ["pred"]
    return ["truth", *outcomes, *design_columns(log)]


def find_bounds(request: Request, reading: Reading) -> pl.DataFrame:
    estimates = request.measures.table(reading)
    shown = [*reading.keys, *request.measures.leading(reading.log), "n", "n_missing"]
    parts = []
    for how in request.measures.settled(reading):
        own = estimates["average"].fill_null(how.average) == how.average
        values = estimates.filter(own)
        leading = values.select(shown)
        for metric, bounds in _bounds(request, Evaluator(reading, how), values).items():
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


def _bounds(
    request: Request,
    evaluator: Evaluator,
    values: pl.DataFrame,
) -> dict[Metric, pl.DataFrame]:
    """Each metric's `estimate`, `lower`, `upper` and `method`."""
    fitting = [
        m for m in request.metrics if request.method in closed_forms(m, evaluator.how.average)
    ]
    methods = {
        m: interval_method(
            request.method, m, evaluator.how.average, clustered=evaluator.log.has("cluster")
        )
        for m in (fitting if request.only_fitting and fitting else request.metrics)
    }
    found = {
        metric: values[metric.name]
        .to_frame("estimate")
        .with_columns(**_NO_BOUNDS, method=pl.lit(method))
        for metric, method in methods.items()
    }
    if closed := [metric for metric, method in methods.items() if method not in RESAMPLED]:
        sizes = sizes_of(evaluator.reading, evaluator.how.average)
        for metric in closed:
            found[metric] = _closed_form(request, metric, methods[metric], values, sizes)

    is_resampled = pl.col("method").is_in(RESAMPLED)
    pending: dict[str, dict[Metric, pl.Series]] = {}
    for metric, table in found.items():
        wanted = table.select(pl.when(is_resampled).then("estimate")).to_series()
        if wanted.count():
            pending.setdefault(role_of(metric), {})[metric] = wanted
    for role, estimates in pending.items():
        from polars_eval._resampling.bootstrap import bootstrap_bounds

        rows = _sample_rows(evaluator.reading, role)
        resampled = bootstrap_bounds(
            evaluator,
            rows,
            estimates,
            request.settings,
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
        table, method, request.settings.level
    )
    kept = pl.lit(~sizes.unequal | (request.method != "auto"))
    return table.hstack(ends).select(
        "estimate",
        pl.when(kept).then(_LOWER),
        pl.when(kept).then(_UPPER),
        method=pl.when(kept).then(pl.lit(method)).otherwise(pl.lit("bootstrap")),
    )


def _sample_rows(reading: Reading, role: str) -> pl.DataFrame:
    """Positions come first, so that the draws do not depend on how the labels are spelled."""
    log, keys = reading.log, reading.keys
    columns = resampled_columns(log, role)
    if role in reading.sums:
        rows = run(reading.sums[role])
    elif role == "labels":  # rows that differ only in their labels are the cells themselves
        rows = reading.cells.with_columns(actual="truth", predicted="pred")
    else:
        read = [*reading.row_keys, *columns, row_count(log)]
        rows = reading.per_model(lambda own: reading.with_positions(own.select(read).collect()))
    outcomes = columns[2:] if role == "labels" else columns
    positions = [] if log.classes is None else ["actual", "predicted"]
    rows = rows.select(*keys, *positions, *outcomes, "n")
    return with_group(rows, reading.groups.select(keys)).drop(keys)
