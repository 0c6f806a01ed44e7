"""Why a metric differs between the reference rows and the others."""

from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl

from polars_eval._errors import check_fraction, check_whole
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Unanswered
from polars_eval._inputs.columns import Column, IntoColumn, named, resolve_column, sources_of
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_units
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._metrics.measures import Measures
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._plans import Schema
from polars_eval._results import EXPLAIN_CHANGE
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.diagnose.reference import keys_read, resolve_reference
from polars_eval._verbs.diagnose.segments.features import resolve_features
from polars_eval._verbs.diagnose.weak_segments import default_metric


@verb
def explain_change(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    reference: IntoColumn,
    features: IntoFeatures,
    score: IntoScores = None,
    by: IntoKeys = None,
    metric: IntoMetric | None = None,
    top: int = 10,
    level: float = 0.95,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Split a metric's change into other rows arriving, and the model doing otherwise on like rows.

    It names the features and segments behind each part. The rows are held in memory.

    Args:
        reference: A Boolean expression or column that selects the rows to compare the others with.
        features: What describes a row: names, selectors, or expressions with a new name.
        metric: One that moves smoothly with the rows, and is no total. Default: error_rate, or mae
            for fractional numbers.
        top: The most findings to list. Further ones count to the rest.
        level: The confidence level of the intervals. The chance of any false finding is at most
            1 - `level` for each model and group.
        cluster: What makes rows depend on each other. Default: the item where `row` repeats, and
            else the day, where `reference` reads a Date or Datetime.

    Returns:
        The keys, `metric`, `part` ("mix" or "within"), `feature`, `segment` for people, `filter`
        for `pl.sql_expr`, the segment's `reference_share` and `share`, the `diff` that it explains
        with `lower` and `upper`, and `p_adjusted`. The findings that explain most come first. Then
        each part has a row for the rest, whose `feature` is null, so `diff` sums to the change.
        Every row has the group's `reference_estimate`, `estimate`, `n` and `n_missing`.
    """
    check_whole("top", top, at_least=1)
    check_fraction("level", level, example=0.95)
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    marked = resolve_reference(schema, reference)
    chosen = resolve_metric(default_metric(schema, inputs) if metric is None else metric)
    measures = Measures([chosen], ["auto"], are_defaults=metric is None, decides=True)
    log = resolve_units(
        schema,
        inputs,
        measures.needs(inputs),
        _day(schema, marked),
        within=[marked],
        consumed=keys_read(marked),
        roles={"day": None},
    )
    log, names = resolve_features(schema, features, log)
    keys = log.keys.without_last(1)
    request = Request(measures, names, top, level, keys.schema | EXPLAIN_CHANGE.schema())
    wanted = measures.checks(log) | Wanted(rows=True)
    return keys.restore(read(frame, log, request.table, wanted, schema=request.schema))


@dataclass(frozen=True, eq=False)
class Request:
    """The verb's arguments. `features` has the user's name for each such column of the rows."""

    measures: Measures
    features: Mapping[str, str]
    top: int
    level: float
    schema: Schema

    def table(self, reading: Reading) -> pl.DataFrame:
        from polars_eval._verbs.diagnose.change.findings import explained

        return explained(self, reading)


def _day(schema: pl.Schema, reference: Column) -> dict[str, Column]:
    """Rows of one day share its news, so days differ by more than their rows would suggest."""
    read = sorted(sources_of(schema, reference.expr))
    times = [named(name) for name in read if schema[name] in (pl.Date, pl.Datetime)]
    return {"day": resolve_column(schema, "reference", times[0].dt.date())} if times else {}
