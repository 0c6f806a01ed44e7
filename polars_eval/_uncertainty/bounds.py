"""From one read of a log to estimates with their intervals."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric, OwnInterval
from polars_eval._metrics.ranking import roc_auc
from polars_eval._plans import Schema, join, run
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import design_columns, row_count, with_group
from polars_eval._results import INTERVALS
from polars_eval._tables.counts import group_table
from polars_eval._tables.read import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._uncertainty.closed_forms import (
    FOR_AUC,
    PLACEMENT_SPREADS,
    auc_bounds,
    closed_forms,
    proportion_bounds,
)
from polars_eval._uncertainty.methods import (
    RESAMPLED,
    interval_method,
    no_unequal_weights,
    possible_averages,
)
from polars_eval._uncertainty.sizes import Sizes, sizes_of, weight_summary

_LOWER, _UPPER = pl.col("lower"), pl.col("upper")
_NO_BOUNDS = {"lower": pl.lit(None, pl.Float64), "upper": pl.lit(None, pl.Float64)}


@dataclass(frozen=True, eq=False)
class Intervals:
    """Estimates with their intervals, for any verb.

    Resolve the log with `units.resolve_with`, naming `cluster` there. Add `wanted(log)` to the
    read, and call `table` on its `Reading`, which may be `regrouped` first.

    Attributes:
        only_fitting: Whether to leave out the metrics that the method does not fit, not raise.
    """

    measures: Measures
    settings: Settings
    _: KW_ONLY
    method: str = "auto"
    only_fitting: bool = False

    def wanted(self, log: Log) -> Wanted:
        """All that `table` needs, for the estimates too."""
        self.measures.columns(log)  # for its check on the metrics' names
        wanted = Wanted()
        for measures, part in self.measures.parts(log):
            wanted |= replace(self, measures=measures)._of_part(part).of(log, part)
        return wanted

    def _of_part(self, log: Log) -> Wanted:
        wanted, metrics = self._measures(log).wanted(log), self.measures.metrics
        averages = possible_averages(log, self.measures.averages)
        for metric, average in product(metrics, averages):
            if own := self.own(metric, log, average):
                wanted |= own.wanted
        return wanted | _for_methods(log, metrics, averages, self.method, held=wanted.rows)

    def schema(self, log: Log) -> Schema:
        return log.keys.schema | self.measures.leading(log) | INTERVALS.schema()

    def table(self, reading: Reading) -> pl.DataFrame:
        """The result of `intervals` under the reading's keys: by group, average, then metric."""
        return self.measures.long(
            lambda m, own: find_bounds(replace(self, measures=m), own), reading
        )

    def own(self, metric: Metric, log: Log, average: Average) -> OwnInterval | None:
        return metric.own_interval(log, average) if self.method == "auto" else None

    def _measures(self, log: Log) -> Measures:
        metrics = self.measures.metrics
        analytic = not log.has("cluster") and roc_auc in metrics and self.method not in RESAMPLED
        return replace(self.measures, metrics=[*metrics, *(PLACEMENT_SPREADS if analytic else ())])


def role_of(metric: Metric) -> str:
    """Which distinct rows it resamples: those of "labels", or of "scores" and numbers."""
    return "labels" if metric.needs(["auto"]).labels else "scores"


def resampled_columns(log: Log, role: str) -> list[str]:
    is_numeric = log.classes is None and log.decision is not None
    outcomes = ["pred"] * is_numeric + log.score_columns if role == "scores" else ["pred"]
    return ["truth", *outcomes, *design_columns(log)]


def find_bounds(request: Intervals, reading: Reading) -> pl.DataFrame:
    estimates = request._measures(reading.log).table(reading)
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
        .select(*reading.keys, *request.measures.leading(reading.log), *INTERVALS.schema())
    )


def _bounds(
    request: Intervals,
    evaluator: Evaluator,
    values: pl.DataFrame,
) -> dict[Metric, pl.DataFrame]:
    """Each metric's `estimate`, `lower`, `upper` and `method`."""
    fitting = [
        m
        for m in request.measures.metrics
        if request.method in closed_forms(m, evaluator.how.average)
    ]
    methods = {
        m: interval_method(
            request.method, m, evaluator.how.average, clustered=evaluator.log.has("cluster")
        )
        for m in (fitting if request.only_fitting and fitting else request.measures.metrics)
    }
    found = {
        metric: values[metric.name]
        .to_frame("estimate")
        .with_columns(**_NO_BOUNDS, method=pl.lit(method))
        for metric, method in methods.items()
    }
    for metric in list(methods):
        if own := request.own(metric, evaluator.log, evaluator.how.average):
            del methods[metric]
            table = group_table(evaluator.reading, evaluator.how.average)
            keys = [*evaluator.reading.keys, *["class"] * (evaluator.how.average == "none")]
            ends = own.ends(evaluator.reading, request.settings.level)
            ends = run(join(table, ends.lazy(), keys).select(_LOWER, _UPPER))
            found[metric] = found[metric].with_columns(*ends, method=pl.lit(own.method))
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
    request: Intervals, metric: Metric, method: str, values: pl.DataFrame, sizes: Sizes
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
    if not log.has_truth and role != "labels":  # lest the draws depend on which labels have come
        rows = rows.with_columns(pl.when(False).then("truth"))
    positions = [] if log.classes is None else ["actual", "predicted"]
    rows = rows.select(*keys, *positions, *outcomes, "n")
    return with_group(rows, reading.groups.select(keys)).drop(keys)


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
