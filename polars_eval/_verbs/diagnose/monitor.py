"""Each window of time against a reference period."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import polars as pl

from polars_eval._errors import EvalError, check_option, check_share, check_whole
from polars_eval._inference.intervals import Intervals
from polars_eval._inference.methods import Settings
from polars_eval._inputs.arguments import (
    OUTPUTS,
    TRUTH,
    Average,
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Reads,
    Unanswered,
    resolve_averages,
)
from polars_eval._inputs.columns import Column, IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._plans import Schema
from polars_eval._results import MONITOR
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.compare.compare import OneAverage
from polars_eval._verbs.diagnose.reference import keys_read, resolve_reference
from polars_eval._verbs.measure.time_buckets import slot_column
from polars_eval._verbs.measure.windows import IntoDuration, Windows, resolve_time, resolve_windows


@verb
def monitor(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    time: IntoColumn,
    every: IntoDuration,
    reference: IntoColumn,
    by: IntoKeys = None,
    metrics: IntoMetrics = None,
    average: OneAverage = "auto",
    labels: IntoClasses = None,
    min_labelled: float = 0.9,
    horizon: int = 52,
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
    progress: bool = True,
) -> pl.LazyFrame:
    """Judge each window of time against a reference period, also before its labels have arrived.

    An expected value takes each score to mean what it did in the reference. So it follows a change
    in the cases, and cannot see a model that has become wrong about them: only labels show that.
    With a score the rows are held in memory, so `compact` a log that is too large for that.

    Args:
        time: A Date or Datetime. Days, weeks and months are those of its time zone.
        every: The length of a window: a timedelta, or text such as "1d", "1w" or "1mo".
        reference: A Boolean expression or column that selects the rows from a time when the model
            was known to be well. They should span 10 windows or more.
        metrics: Default: accuracy, precision and recall, and with a score roc_auc. "psi" is the
            population stability index of the score.
        average: "auto", "binary", "micro", "macro", "weighted", or for a multilabel log "samples".
        min_labelled: The share of a window's rows that must have a truth, or it has no estimate.
        horizon: With nothing changed, the chance of any alert in so many windows is at most
            1 - `level`, for each metric and group.
        cluster: What makes the rows of a window depend on each other, such as the user.
        n_resamples: How many resamples to draw, for a metric whose interval needs them.
        seed: Fixes those draws.
        id: What names an item, of which there may be several rows. Default: `row`.

    Returns:
        A row per group, window and metric: the keys, `average`, `start`, `end`, `metric`, `n`,
        `n_missing`, `estimate`, `lower`, `upper`, `expected`, `reference_estimate`, `limit_lower`,
        `limit_upper`, `alert` and its `reason`: "window" if the estimate is past a limit, "lasting"
        if the last four together are, "expected", "labels so far", or "missing" if more rows lack
        an answer. `alert` is false inside the reference, which has no limits, and null where there
        is no value or no limit to judge by.
    """
    check_option("average", average, get_args(OneAverage))
    check_share("min_labelled", min_labelled, example=0.9)
    check_whole("horizon", horizon, at_least=1)
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs = replace(Inputs.among(locals()), paired=False)  # a missing answer is news, not an error
    schema = frame.collect_schema()
    clock = resolve_time(schema, time)
    windows = resolve_windows(clock, every, None)
    marked = resolve_reference(schema, reference, clock.code)
    marked = replace(marked, expr=marked.expr.fill_null(False) & clock.expr.is_not_null())
    has_score = inputs.has_score(schema)
    chosen = _resolve_metrics(metrics, has_score, by_class=labels is not None)
    measured = [metric for metric in chosen if not metric.needs_reference]
    averages = resolve_averages(average, labels)
    measures = Measures(measured, averages, skip_undefined, metrics is None, decides=True)
    needs = _needs(chosen, measures, inputs, has_score)
    within = [marked, slot_column(clock, windows)]
    log = resolve_units(schema, inputs, needs, within=within, consumed=keys_read(marked))
    for metric in chosen:
        metric.require_fit(log.part(metric.reads))
    keys, intervals = log.keys.without_last(2), Intervals(measures, settings)
    columns = keys.schema | {"average": pl.String()} | MONITOR.schema(clock.dtype)
    request = Request(chosen, intervals, horizon, min_labelled, windows, clock, columns)
    return keys.restore(read(frame, log, request.table, request.wanted, schema=columns))


@dataclass(frozen=True, eq=False)
class Request:
    """What `monitor` was asked."""

    metrics: Sequence[Metric]
    intervals: Intervals
    horizon: int
    min_labelled: float
    windows: Windows
    clock: Column
    schema: Schema

    def wanted(self, log: Log) -> Wanted:
        holds = log.scoring is not None or any(metric.needs_reference for metric in self.metrics)
        wanted = self.intervals.wanted(log)
        for reads in (OUTPUTS, *map(answers_of, self.metrics)):
            wanted |= Wanted(rows=holds).of(log, log.part(reads))
        return wanted

    def table(self, reading: Reading) -> pl.DataFrame:
        from polars_eval._verbs.diagnose.monitoring.alerts import judged_windows

        if reading.groups.is_empty():
            return pl.DataFrame(schema=self.schema)
        return judged_windows(self, reading)


class StabilityIndex(Metric):
    """The population stability index of the score, or of a numeric prediction."""

    reads = OUTPUTS

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs()  # it reads whichever of the two the other metrics do

    def require_fit(self, log: Log) -> None:
        if log.scoring == "matrix":
            raise EvalError(
                f"{self.name} needs one score for each row, and there is one per class. Name a "
                "class in positive=, and ask for metrics of that class alone."
            )


def answers_of(metric: Metric) -> Reads:
    """What a row must have of the model, before its label can count."""
    return metric.reads - TRUTH - {*metric.needs(["auto"]).prices}  # a cost comes with its label


def _resolve_metrics(value: IntoMetrics, has_score: bool, *, by_class: bool) -> list[Metric]:
    """Fewer by default than elsewhere, since each may alert falsely."""
    if value is None:
        value = ["accuracy"] * (not by_class) + ["precision", "recall"] + ["roc_auc"] * has_score
    items = value if isinstance(value, Iterable) and not isinstance(value, str | dict) else [value]
    own = {
        "psi": StabilityIndex(
            "psi", higher_is_better=False, needs_truth=False, needs_reference=True
        )
    }
    chosen = [own.get(item, item) if isinstance(item, str) else item for item in items]
    return resolve_metrics(chosen, has_score=has_score, by_class=by_class)


def _needs(chosen: Sequence[Metric], measures: Measures, inputs: Inputs, has_score: bool) -> Needs:
    needs = measures.needs(inputs) if measures.metrics else Needs(without_truth="all")
    readers = [metric.name for metric in chosen if metric.needs_reference]
    readers += ["an expected value"] * (has_score and needs.labels)
    if readers and not needs.numbers:
        needs |= Needs(scores=readers[0])
    # The rows without a truth are counted and foreseen, whichever metrics there are.
    return needs | Needs(
        without_truth="some", parts=frozenset({*map(answers_of, chosen), OUTPUTS | TRUTH})
    )
