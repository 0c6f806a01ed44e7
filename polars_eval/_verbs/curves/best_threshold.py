"""The threshold that serves an aim best, within limits."""

from functools import partial

import polars as pl

from polars_eval._errors import EvalError, check_fraction
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores
from polars_eval._inputs.columns import IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.roles import parts_of
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric, IntoMetrics
from polars_eval._plans import join, run
from polars_eval._results import BEST_THRESHOLD
from polars_eval._tables.counts import COUNT_COLUMNS
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._tables.sweep import squared_weights
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import Trace, label_column, swept_rows, traced
from polars_eval._verbs.curves.costs import IntoCost, resolve_costs
from polars_eval._verbs.curves.search import Limits, ThresholdSearch, resolve_aim, resolve_limits
from polars_eval._verbs.curves.thresholds import (
    OF_POSITIVES,
    at_thresholds,
    resolve_costed_log,
    resolve_shown,
    swept_amounts,
    values_along,
)


@verb
def best_threshold(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    maximize: IntoMetric | None = None,
    minimize: IntoMetric | None = None,
    at_least: Limits = None,
    at_most: Limits = None,
    level: float | None = None,
    cost_fp: IntoCost = None,
    cost_fn: IntoCost = None,
    cost_tp: IntoCost = None,
    cost_tn: IntoCost = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Find the row of `thresholds` that serves an aim best, within limits.

    The candidates are each distinct score and infinity, which flags nothing. One at which the aim
    or a limit is undefined does not qualify, and a tie goes to the highest threshold. It holds the
    scores in memory.

    In a log with `split`, it chooses on the validation rows, or lacking those on the training rows,
    and reports every split at that threshold.

    Args:
        metrics: Further metrics to report. Default: as for `thresholds`.
        maximize: The aim: a metric of the confusion family, or one's own. Default: "f1".
        minimize: The aim, if lower is better. Default with any cost: "cost".
        at_least: Lower limits by metric, such as `{"precision": 0.9}`.
        at_most: Upper limits, such as `{"fpr": 0.01}`. A limit on "selected" or "selection_rate"
            counts the rows whose truth is null too.
        level: A limit on a proportion then qualifies only where it holds on new rows with this
            confidence. Without it, a limit that is just met fails on new rows half of the time.
        cost_fp: What a false alarm costs: a number, a column or an expression. Default: 0.
        cost_fn: What a missed positive costs, likewise.
        cost_tp: What a found positive costs. A negative cost is a benefit.
        cost_tn: What a cleared negative costs.

    Returns:
        A row per group: the columns of `thresholds`, with the aim's and the limits' metrics, then
        `held_out`, the aim on rows that did not choose the threshold, `feasible`, `n` and
        `n_missing`. Where no candidate qualifies, `feasible` is false and the values are null.
        Any verb takes it as `threshold=`, and matches it on its keys.
    """
    inputs = Inputs.among(locals())
    costs = resolve_costs(
        frame.collect_schema(), cost_fp=cost_fp, cost_fn=cost_fn, cost_tp=cost_tp, cost_tn=cost_tn
    )
    aim = resolve_aim(maximize, minimize, costs)
    limits = [
        *resolve_limits("at_least", at_least, costs),
        *resolve_limits("at_most", at_most, costs),
    ]
    asked = [goal.value for goal in (aim, *limits) if isinstance(goal.value, Metric)]
    shown = [*resolve_shown(metrics, costs), *asked]
    log = resolve_costed_log(
        frame.collect_schema(), inputs, costs, shown, "best_threshold", resolve_units
    )
    values = values_along(shown, costs, log)
    if level is not None:
        check_fraction("level", level, example=0.95)
        if all(limit.trials(COUNT_COLUMNS) is None for limit in limits):
            raise EvalError(
                "level= is the confidence that a limit on a proportion holds, and there is none. "
                'Pass one, as in at_least={"precision": 0.9}, or leave out level=.'
            )
    amounts = swept_amounts(log, costs, squared_weights(log) if level else {}) | _row_counts(log)
    sums = {name: name in OF_POSITIVES for name in ("tp", "fp", *amounts)}
    search = ThresholdSearch(aim, limits, level, costs, values, sums, log.keys.id_of("split"))
    columns = at_thresholds(values) | {"held_out": pl.Float64()}
    trace = Trace(search.build, columns, amounts, from_below=True)
    schema = {**log.keys.schema, **label_column(log), **columns, **BEST_THRESHOLD.schema()}
    step = partial(_for_every_group, trace)
    return log.keys.restore(read(frame, log, step, swept_rows, schema=schema))


def _require_rows_to_choose_on(reading: Reading) -> None:
    if (split := reading.log.keys.id_of("split")) is None:
        return
    if set(parts_of(reading.groups.select(split=split))) == {"test"}:
        raise EvalError(
            "Every row's `split` is 'test', and a threshold that is chosen on test rows flatters "
            "them. Add the validation or the training rows, or drop the column to choose on these."
        )


def _for_every_group(trace: Trace, reading: Reading) -> pl.DataFrame:
    _require_rows_to_choose_on(reading)
    found, classes = traced(trace, reading), reading.log.classes
    keys, groups = list(reading.keys), reading.groups.lazy().drop("weight")
    if classes is not None and label_column(reading.log):
        labels = classes.series(reading.classes).to_frame("label")
        keys, groups = [*keys, "label"], join(groups, labels.lazy(), [])
    table = (
        join(groups, found.lazy(), keys)
        if keys
        else pl.concat([groups, found.lazy()], how="horizontal_extend")
    )
    feasible = pl.col("threshold").is_not_null().alias("feasible")
    if reading.log.is_by_item:  # the folds would part an item's rows
        table = table.with_columns(pl.when(False).then("held_out"))
    return run(table.select(*map(named, found.columns), feasible, "n", "n_missing"))


def _row_counts(log: Log) -> dict[str, pl.Expr]:
    """Weights do not tell how many rows there are to deal into folds."""
    if not log.has("importance"):
        return {}
    rows, is_positive = pl.col("count") if log.counted else pl.lit(1), pl.col("is_positive")
    return {
        "tp_rows": rows.cast(pl.Float64) * is_positive,
        "fp_rows": rows.cast(pl.Float64) * ~is_positive,
    }
