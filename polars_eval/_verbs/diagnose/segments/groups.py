"""From a reading to each group's rows, and from their segments to the result."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inference.matching import matched
from polars_eval._inference.models import Models
from polars_eval._inference.sample_columns import has_weight, row_count
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._plans import Schema, run
from polars_eval._results import WEAK_SEGMENTS
from polars_eval._statistics.basics import fewest_units, quietly
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading
from polars_eval._verbs.diagnose.segments.bins import Feature
from polars_eval._verbs.diagnose.segments.conditions import Subject
from polars_eval._verbs.diagnose.segments.features import refuse_copies
from polars_eval._verbs.diagnose.segments.finding import confirmed
from polars_eval._verbs.diagnose.segments.holdout import Subset
from polars_eval._verbs.diagnose.segments.subset_metrics import (
    Difference,
    SubsetMetric,
    beyond_the_score,
    subset_metric,
)
from polars_eval._verbs.diagnose.weak_segments import Request


@quietly
def search_groups(request: Request, reading: Reading) -> pl.DataFrame:
    [how], metric = request.measures.settled(reading), request.metric
    if how.average != "binary" and metric.per_class and not metric.overall and len(reading.cells):
        raise EvalError(
            f"{metric.name} would be averaged over the classes, of which a segment may lack some. "
            'Choose a metric of them all, such as "error_rate", or ask about one class, as in '
            'truth=pl.col("y_true") == "cat", pred=pl.col("y_pred") == "cat".'
        )
    evaluator, subjects = Evaluator(reading, how), subjects_of(reading, request.features)
    found = {}
    for group, sides in _sides(request, reading):
        whole, features = Subset.of(sides[0]), features_of(sides[0], subjects)
        # Each half needs enough rows inside a segment and outside it.
        if whole.count.sum() >= 4 * fewest_units(request.settings.level):
            segments = confirmed(request, _metric(request, evaluator, sides), features, whole)
            found[group] = segments.drop("n_missing")
    return with_keys(reading, found, reading.log.keys.schema | WEAK_SEGMENTS.schema())


def subjects_of(reading: Reading, names: Mapping[str, str]) -> Mapping[str, Subject]:
    """By their columns in the rows. `names` has the user's name for each."""
    assert reading.source is not None
    source = reading.source.collect()
    # They keep their working names: a Series named like a pattern cannot compute.
    features = {own: source[name] for name, own in names.items()}
    if reading.log.has_truth:
        refuse_copies(features, source["truth"])
    return {
        values.name: Subject(own, values.dtype, values.dtype.is_float() and values.is_nan().any())
        for own, values in features.items()
    }


def rows_by_group(reading: Reading) -> Iterator[tuple[int, pl.DataFrame]]:
    """The position of each group that has rows with weight, and those rows."""
    for model_key, plan in reading.rows:
        rows = run(plan.with_columns(*model_key, row_count(reading.log)))
        rows = with_group(
            rows.filter(has_weight(rows.columns)), reading.groups.select(reading.keys)
        )
        yield from _by_group(reading, rows).items()


def _sides(request: Request, reading: Reading) -> Iterator[tuple[int, Sequence[pl.DataFrame]]]:
    """Each group's position and rows. With a baseline, its rows too, in the same order."""
    if request.baseline is None:
        yield from ((group, [rows]) for group, rows in rows_by_group(reading))
        return
    models = Models(reading)
    if not (pairs := models.pairs(request.baseline)):
        return
    places = models.cases(pairs)["a"]
    for shared in matched(models, reading, pairs, [*request.features]):
        groups = {model: _by_group(reading, rows) for model, rows in shared.rows.items()}
        for index in shared.pairs:
            a, b = pairs[index]
            if not shared.rows[a]["item"].equals(shared.rows[b]["item"]):
                raise EvalError(
                    f"The models {models.names[a]!r} and {request.baseline!r} have other numbers "
                    "of rows for an item, so their rows cannot be paired. Keep as many for each."
                )
            for group, rows in groups[a].items():
                yield places[index * models.n_groups + group], [rows, groups[b][group]]


def _by_group(reading: Reading, rows: pl.DataFrame) -> dict[int, pl.DataFrame]:
    rows = reading.with_positions(rows)
    parts = rows.partition_by("group") if reading.row_keys else [rows]
    return {part["group"][0]: part for part in parts if len(part)}


def _metric(request: Request, evaluator: Evaluator, sides: Sequence[pl.DataFrame]) -> SubsetMetric:
    outcomes = [rows.drop(*request.features, "group", "n") for rows in sides]
    if request.beyond_score:
        return beyond_the_score(evaluator, outcomes[0], of_errors=request.worse > 0)
    metrics = [subset_metric(evaluator, request.metric, rows) for rows in outcomes]
    return metrics[0] if request.baseline is None else Difference(*metrics)


def features_of(rows: pl.DataFrame, subjects: Mapping[str, Subject]) -> list[Feature]:
    counts = rows["n"].to_numpy()
    return [Feature(subject, rows[name], counts) for name, subject in subjects.items()]


def with_keys(reading: Reading, found: Mapping[int, pl.DataFrame], schema: Schema) -> pl.DataFrame:
    """From the tables of some groups, by their position. `schema` may name the groups' counts."""
    tables = [found[group].with_columns(group=pl.lit(group, pl.UInt32)) for group in sorted(found)]
    if not tables:
        return pl.DataFrame(schema=schema)
    rows = pl.concat(tables)
    groups = reading.groups[rows["group"]].drop(rows.columns, strict=False)
    return rows.hstack(groups).select(list(schema))
