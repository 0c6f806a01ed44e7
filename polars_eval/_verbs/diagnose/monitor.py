"""Each window of time against a reference period."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import get_args

import polars as pl

from polars_eval._errors import EvalError, check_option, check_share, check_whole
from polars_eval._inference.intervals import Intervals
from polars_eval._inference.settings import Settings
from polars_eval._inputs.arguments import (
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Unanswered,
)
from polars_eval._inputs.averages import resolve_averages
from polars_eval._inputs.columns import Column, IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.metric import Metric, needs_of
from polars_eval._metrics.registry import IntoMetrics, resolve_metrics
from polars_eval._results import MONITOR
from polars_eval._tables.read import read
from polars_eval._verb import verb
from polars_eval._verbs.compare.compare import OneAverage
from polars_eval._verbs.diagnose.limits import Risk
from polars_eval._verbs.diagnose.watch import PSI, Watch
from polars_eval._verbs.measure.time_buckets import slot_column
from polars_eval._verbs.measure.windows import IntoDuration, resolve_time, resolve_windows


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
        `limit_upper` and `alert`. That is true where the estimate, or lacking one the expected
        value, is past a limit; false inside the reference, which has no limits; and null where
        there is no value or no limit to judge by.
    """
    check_option("average", average, get_args(OneAverage))
    check_share("min_labelled", min_labelled, example=0.9)
    check_whole("horizon", horizon, at_least=1)
    settings = Settings(level=level, n_resamples=n_resamples, seed=seed, progress=progress)
    inputs = replace(Inputs.among(locals()), paired=False)  # a missing answer is news, not an error
    schema = frame.collect_schema()
    clock = resolve_time(schema, time)
    windows = resolve_windows(clock, every, None)
    marked = _resolve_reference(schema, reference, clock)
    has_score = inputs.has_score(schema)
    chosen = _resolve_metrics(metrics, has_score, by_class=labels is not None)
    measured = [metric for metric in chosen if metric is not PSI]
    measures = Measures(
        measured, resolve_averages(average, labels), skip_undefined, metrics is None, True
    )
    log = resolve_units(
        schema,
        inputs,
        _needs(chosen, measures, inputs, has_score),
        within=[marked, slot_column(clock, windows)],
        # As a key, it would part the reference from the rows that are to be judged against it.
        consumed=[name for name in marked.expr.meta.root_names() if name == "split"],
    )
    if PSI in chosen and log.scoring == "matrix":
        raise EvalError(
            "psi needs one score for each row, and there is one per class. Name a class in "
            "positive=, and ask for metrics of that class alone."
        )
    keys, intervals = log.keys.without_last(2), Intervals(measures, settings)
    columns = keys.schema | {"average": pl.String()} | MONITOR.schema(clock.dtype)
    watch = Watch(chosen, intervals, Risk(level, horizon), min_labelled, windows, clock, columns)
    return keys.restore(read(frame, log, watch.table, watch.wanted, schema=columns))


def _resolve_reference(schema: pl.Schema, reference: object, clock: Column) -> Column:
    example = f"reference={clock.code} < date(2025, 1, 1)"
    if not isinstance(reference, str | pl.Expr):
        raise EvalError(
            f"reference= selects rows of the log, so it takes a Boolean expression, not "
            f"{type(reference).__name__}. Keep the reference rows in the same frame: {example}."
        )
    column = resolve_column(schema, "reference", reference)
    if column.dtype != pl.Boolean:
        raise EvalError(
            f"The {column} must be Boolean, but is {column.dtype}. Compare it, as in {example}."
        )
    # A literal would be one row long, and its name could be that of a key.
    expr = column.expr.fill_null(False) & clock.expr.is_not_null()
    return Column("reference", f"reference by {column.name}", expr, column.dtype)


def _resolve_metrics(value: IntoMetrics, has_score: bool, *, by_class: bool) -> list[Metric]:
    """Fewer by default than elsewhere, since each may alert falsely."""
    if value is None:
        value = ["accuracy"] * (not by_class) + ["precision", "recall"] + ["roc_auc"] * has_score
    items = value if isinstance(value, Iterable) and not isinstance(value, str | dict) else [value]
    chosen = [PSI if isinstance(item, str) and item == "psi" else item for item in items]
    return resolve_metrics(chosen, has_score=has_score, by_class=by_class)


def _needs(chosen: Sequence[Metric], measures: Measures, inputs: Inputs, has_score: bool) -> Needs:
    needs = Needs(without_truth="all")
    if measures.metrics:
        needs = needs_of(measures.metrics, measures.averages, inputs.labels)
    if not needs.numbers and (PSI in chosen or (has_score and needs.labels)):
        needs |= Needs(scores="psi" if PSI in chosen else "an expected value")
    # The rows without a truth are counted and foreseen, whichever metrics there are.
    return replace(needs, without_truth=needs.without_truth or "some")
