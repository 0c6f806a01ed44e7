"""Metrics in windows of time."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

import polars as pl

from polars_eval._decisions.windows import IntoDuration, Windows, resolve_time, resolve_windows
from polars_eval._errors import EvalError, check_size
from polars_eval._evaluate.metric_table import metric_table, needs_of
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores
from polars_eval._inputs.columns import Column, IntoColumn, named
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log, Model
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.averaging import resolve_averages
from polars_eval._metrics.metric import Average
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._plans import aggregate, deferred, join, look_up, own_pass
from polars_eval._verb import verb

_BOUNDS = ("start", "end", "previous")
_TIME, _START, _END, _PREVIOUS = map(pl.col, ("time", *_BOUNDS))
_BETWEEN_WINDOWS = -1
_MOST_ROWS_IN_WINDOWS = 2**32


@verb
def over_time(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    time: IntoColumn,
    every: IntoDuration,
    period: IntoDuration | None = None,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    average: Average | Sequence[Average] = "auto",
    skip_undefined: bool = False,
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Compute metrics in trailing windows of time, each from its own rows.

    The log need not be sorted. Metrics and memory are as for `group_metrics`, with each row taken
    once for every window that holds it.

    Args:
        time: A Date or Datetime. Days, weeks and months are those of its time zone.
        every: How far apart the windows end: a timedelta, or text such as "1h", "1d", "1w" (on
            Mondays) or "1mo".
        period: How far back each window reaches. Default: to the end of the one before.

    Returns:
        The keys, `start`, `end` and the columns of `group_metrics`, for the rows with
        `start <= time < end`. Every group has every window, from the first that ends after the
        log's first row to the first that ends after its last; an empty one has null metrics. Rows
        without a time are counted in the `n_missing` of a further row, whose `start` is null.
    """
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
    schema = frame.collect_schema()
    clock = resolve_time(schema, time)
    windows = resolve_windows(clock, every, period)
    chosen = resolve_metrics(metrics, has_score=inputs.has_score(schema))
    averages = resolve_averages(average)
    for metric in chosen:
        if metric.name in ("start", "end"):
            raise EvalError(
                f"The metric {metric.name!r} has the name of a result column. Rename it."
            )
    log = resolve_log(frame, inputs, needs_of(chosen, averages), extra={"time": clock})

    bounds = _bounds(log, windows, clock)
    windowed = _by_window(log, windows, bounds)
    table = metric_table(windowed, chosen, averages, skip_undefined=skip_undefined)
    values = {n: dtype for n, dtype in table.collect_schema().items() if n not in windowed.keys.ids}
    result = {**log.keys.schema, "start": clock.dtype, "end": clock.dtype, **values}
    fill = partial(_every_window, log.keys.ids, windowed.keys.ids[-1], list(result))
    return log.keys.restore(deferred(fill, table, bounds, schema=result))


def _bounds(log: Log, windows: Windows, clock: Column) -> pl.LazyFrame:
    """Each `window`'s number and its bounds, from a first pass over the keys and the time."""
    spans = aggregate(
        log.models[0].rows,
        log.row_keys,
        [_TIME.min().alias("first"), _TIME.max().alias("last"), _TIME.count().cast(pl.Int64)],
    )
    schema = {"window": pl.Int64(), **dict.fromkeys(_BOUNDS, clock.dtype)}
    lay_out = partial(_lay_out, windows, len(log.models), str(clock))
    return deferred(lay_out, own_pass(spans), schema=schema)


def _lay_out(windows: Windows, models: int, clock: str, spans: pl.DataFrame) -> pl.DataFrame:
    span = spans.select(pl.col("first").min().append(pl.col("last").max())).to_series()
    if span.null_count():
        bounds = pl.DataFrame(schema=dict.fromkeys(_BOUNDS, windows.dtype))
    else:
        _refuse_too_many(windows, span, len(spans) * models, int(spans["time"].sum()), clock)
        bounds = windows.covering(span)
    return bounds.select(pl.int_range(pl.len()).alias("window"), *_BOUNDS)


def _refuse_too_many(windows: Windows, span: pl.Series, groups: int, rows: int, clock: str) -> None:
    first, last = span.cast(windows.instant).dt.epoch("us")
    every, period = windows.every, windows.period
    count = (last - first) // (every.length // timedelta(microseconds=1)) + 1
    check_size(
        count * groups,
        f"The {clock} runs from {' to '.join(span.cast(pl.String))}, so every={every.text!r}",
        "Use a longer every= or fewer keys, or filter out stray times.",
    )
    overlap = min(count, period.length // every.length)
    if overlap > 1 and rows * overlap > _MOST_ROWS_IN_WINDOWS:
        raise EvalError(
            f"every={every.text!r} with period={period.text!r} would read each of {rows:,} rows up "
            f"to {overlap:,} times. Use a longer every=, or compact the log by day first."
        )


def _by_window(log: Log, windows: Windows, bounds: pl.LazyFrame) -> Log:
    """The log with the window as its last key, and each row once for each of its windows.

    Rows meet their windows through slots of fixed length, so none is sorted or converted between
    time zones. Those between windows get a key too, so that their groups, classes and faults count.
    """
    keys = log.keys.plus(Column("time", "window", pl.lit(None), pl.Int64()))
    window, longer = keys.ids[-1], max(windows.period.length, windows.every.length)
    width = max(longer // timedelta(microseconds=2), 1)

    def slot(time: pl.Expr) -> pl.Expr:
        return time.dt.epoch("us") // width

    reach = pl.min_horizontal(_START, _PREVIOUS)
    slots = bounds.with_columns(slot=pl.int_ranges(slot(reach), slot(_END) + 1))
    slots = slots.explode("slot", empty_as_null=False).rename({"window": window})
    inside = _TIME.is_between(reach, _END, closed="left") | _TIME.is_null()
    placed = pl.when(_TIME < _START).then(_BETWEEN_WINDOWS).otherwise(window).alias(window)
    # A bad row is reported once, from the first window that ends after it.
    own = (_PREVIOUS <= _TIME).fill_null(True)

    def spread(model: Model) -> Model:
        rows = look_up(model.rows.with_columns(slot=slot(_TIME)), slots, ["slot"])
        rows = rows.filter(inside).with_columns(placed, own=own)
        checks = [replace(c, values=pl.when(pl.col("own")).then(c.values)) for c in model.checks]
        return replace(model, rows=rows, checks=tuple(checks))

    return replace(log, keys=keys, models=tuple(map(spread, log.models)))


def _every_window(
    keys: Sequence[str],
    window: str,
    columns: Sequence[str],
    table: pl.DataFrame,
    bounds: pl.DataFrame,
) -> pl.DataFrame:
    """Give every group every window, and put the rows without a time last."""
    kinds = [name for name in ("average", "label") if name in table.columns]
    each_kind = table.select(kinds).unique(maintain_order=True)
    groups = table.select(keys).unique(maintain_order=True)
    check_size(
        max(len(groups), 1) * len(bounds) * len(each_kind),
        f"{len(bounds):,} windows for each group and average",
        "Use a longer every=, or fewer keys or classes.",
    )
    grid = join(bounds.lazy().rename({"window": window}), each_kind.lazy(), [])
    if keys:
        grid = join(groups.lazy(), grid, [])
    timed = join(grid, table.lazy(), [*keys, window, *kinds])
    untimed = table.lazy().filter(pl.col(window).is_null())
    result = pl.concat([timed, untimed], how="diagonal")
    if keys:
        result = result.sort(keys, nulls_last=True, maintain_order=True)
    result = result.with_columns(pl.col("n", "n_missing", "support").fill_null(0))
    return result.select(map(named, columns)).collect(engine="in-memory")
