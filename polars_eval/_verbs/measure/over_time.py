"""Metrics in windows of time."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import polars as pl

from polars_eval._errors import EvalError, check_size
from polars_eval._inference.intervals import Intervals
from polars_eval._inference.methods import Settings
from polars_eval._inputs.arguments import (
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Unanswered,
)
from polars_eval._inputs.columns import Column, IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log, resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures, resolve_measures
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._results import OVER_TIME
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.measure.time_buckets import (
    in_windows,
    slot_column,
    windows_of,
    with_every_window,
)
from polars_eval._verbs.measure.windows import IntoDuration, Windows, resolve_time, resolve_windows

_MOST_ROWS_IN_WINDOWS = 2**32
_ENDS = ("lower", "upper")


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
    labels: IntoClasses = None,
    level: float | None = None,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    skip_undefined: bool = False,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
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
        level: Adds `<metric>_lower` and `<metric>_upper` after each metric: the window's default
            interval, as from `intervals`.
        cluster: With `level`, what makes rows depend on each other, such as the user.
        id: What names an item, of which there may be several rows. Default: `row`.

    Returns:
        The keys, `start`, `end` and the columns of `group_metrics`, for the rows with
        `start <= time < end`. Every group has every window, from the first that ends after the
        log's first row to the first that ends after its last; an empty one has null metrics. Rows
        without a time are counted in the `n_missing` of a further row, whose `start` is null.
    """
    inputs = Inputs.among(locals())
    schema = frame.collect_schema()
    clock = resolve_time(schema, time)
    windows = resolve_windows(clock, every, period)
    measures = resolve_measures(schema, inputs, metrics, average, skip_undefined)
    if cluster is not None and level is None:
        raise EvalError("cluster= only widens the intervals. Ask for those too, as in level=0.95.")
    intervals = None if level is None else Intervals(measures, Settings(level=level))
    resolve = resolve_log if level is None else resolve_units
    log = resolve(schema, inputs, measures.needs(inputs), within=[slot_column(clock, windows)])
    ends = {m.name: [f"{m.name}_{end}" for end in _ENDS if intervals] for m in measures.metrics}
    taken = [*OVER_TIME.names, *chain(*ends.values())]
    keys = log.keys.without_last(1)
    result = keys.schema | dict.fromkeys(("start", "end"), clock.dtype)
    for name, dtype in measures.columns(log, also_taken=taken).items():
        result |= dict.fromkeys([name, *ends.get(name, ())], dtype)
    step = partial(_by_window, measures, intervals, windows, clock)
    wanted = (intervals or measures).wanted
    return keys.restore(read(frame, log, step, wanted, schema=result))


def _by_window(
    measures: Measures,
    intervals: Intervals | None,
    windows: Windows,
    clock: Column,
    reading: Reading,
) -> pl.DataFrame:
    """The last key is the slot at first, and then the number of the window."""
    *keys, last = reading.keys
    groups = reading.groups.select(keys).unique(maintain_order=True)
    bounds = windows_of(reading.groups[last], windows, clock, max(len(groups), 1))
    _refuse_too_many(measures, windows, reading, max(len(groups), 1), len(bounds))
    windowed = reading.regrouped(reading.keys, partial(in_windows, bounds, last))
    windowed = with_every_window(windowed, len(bounds), groups)
    table = measures.table(windowed)
    if intervals is not None:
        found = intervals.table(windowed)
        for metric in measures.metrics:
            own = found.filter(metric=metric.name)
            for place, end in enumerate(_ENDS, table.get_column_index(metric.name) + 1):
                table.insert_column(place, own[end].alias(f"{metric.name}_{end}"))
    ends = (bounds[name].gather(table[last]) for name in ("start", "end"))
    return pl.DataFrame([*table.select(keys), *ends, *table.drop(reading.keys)])


def _refuse_too_many(
    measures: Measures, windows: Windows, reading: Reading, groups: int, count: int
) -> None:
    every, period = windows.every, windows.period
    settled = measures.settled(reading)
    kinds = sum(len(reading.chosen) if how.average == "none" else 1 for how in settled)
    check_size(
        groups * count * kinds,
        f"{count:,} windows for each group and average",
        "Use a longer every=, or fewer keys or classes.",
    )
    overlap = min(count, period.length // every.length)
    rows = int(reading.groups["n"].sum()) // len(reading.log.models)
    if overlap > 1 and rows * overlap > _MOST_ROWS_IN_WINDOWS:
        raise EvalError(
            f"every={every.text!r} with period={period.text!r} would read each of {rows:,} rows up "
            f"to {overlap:,} times. Use a longer every=, or compact the log by day first."
        )
