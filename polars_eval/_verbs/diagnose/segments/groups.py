"""From a reading to each group's rows, and from their segments to the result."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inference.matching import matched
from polars_eval._inference.models import Models
from polars_eval._inference.sample_columns import has_weight, row_count
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._results import WEAK_SEGMENTS
from polars_eval._statistics.basics import fewest_units
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading
from polars_eval._verbs.diagnose.segments.bins import Feature
from polars_eval._verbs.diagnose.segments.conditions import Subject
from polars_eval._verbs.diagnose.segments.features import refuse_copies
from polars_eval._verbs.diagnose.segments.finding import confirmed
from polars_eval._verbs.diagnose.segments.gauges import (
    Difference,
    Gauge,
    beyond_the_score,
    gauge_of,
)
from polars_eval._verbs.diagnose.segments.halves import Subset
from polars_eval._verbs.diagnose.segments.request import Request


def search_groups(request: Request, reading: Reading) -> pl.DataFrame:
    [how], metric = request.measures.settled(reading), request.metric
    if how.average != "binary" and metric.per_class and not metric.overall and len(reading.cells):
        raise EvalError(
            f"{metric.name} would be averaged over the classes, of which a segment may lack some. "
            'Choose a metric of them all, such as "error_rate", or ask about one class, as in '
            'truth=pl.col("y_true") == "cat", pred=pl.col("y_pred") == "cat".'
        )
    evaluator, subjects = Evaluator(reading, how), _subjects(request, reading)
    groups: list[int] = []
    found = [pl.DataFrame(schema=WEAK_SEGMENTS.schema())]
    for group, sides in sorted(_sides(request, reading), key=lambda found: found[0]):
        rows, whole = sides[0], _sample(sides[0])
        # Each half needs enough rows inside a segment and outside it.
        if whole.count.sum() < 4 * fewest_units(request.settings.level):
            continue
        features = [Feature(subject, rows[name], whole.count) for name, subject in subjects.items()]
        # Numbers out of too few rows are NaN, which every comparison then turns down.
        with np.errstate(divide="ignore", invalid="ignore"):
            segments = confirmed(request, _gauge(request, evaluator, sides), features, whole)
        groups += [group] * len(segments)
        found.append(segments)
    result = pl.concat(found).with_columns(reading.groups["n_missing"].gather(groups))
    return reading.groups[groups].select(reading.keys).hstack(result) if reading.keys else result


def _subjects(request: Request, reading: Reading) -> Mapping[str, Subject]:
    assert reading.source is not None
    source = reading.source.collect()
    # They keep their working names: a Series named like a pattern cannot compute.
    features = {own: source[name] for name, own in request.features.items()}
    if "truth" in source:
        refuse_copies(features, source["truth"])
    return {
        values.name: Subject(own, values.dtype, values.dtype.is_float() and values.is_nan().any())
        for own, values in features.items()
    }


def _sides(request: Request, reading: Reading) -> Iterator[tuple[int, Sequence[pl.DataFrame]]]:
    """Each group's position and rows. With a baseline, its rows too, in the same order."""
    if request.baseline is None:
        keys = reading.groups.select(reading.keys)
        for model_key, plan in reading.rows:
            rows = plan.with_columns(*model_key, row_count(reading.log)).collect(engine="in-memory")
            rows = with_group(rows.filter(has_weight(rows.columns)), keys)
            yield from ((group, [own]) for group, own in _by_group(reading, rows).items())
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


def _sample(rows: pl.DataFrame) -> Subset:
    count = rows["n"].to_numpy()
    weight, cluster = count.astype(float), None
    if "importance" in rows:
        importance = rows["importance"].cast(pl.Float64).to_numpy()
        weight *= importance / importance.max()  # whose squares cannot overflow
    if "cluster" in rows:
        names = rows["cluster"]
        names = names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
        cluster = names.rank("dense").to_numpy().astype(np.intp) - 1
    return Subset(np.arange(len(rows)), count, weight, cluster)


def _gauge(request: Request, evaluator: Evaluator, sides: Sequence[pl.DataFrame]) -> Gauge:
    outcomes = [rows.drop(*request.features, "group", "n") for rows in sides]
    if request.beyond_score:
        return beyond_the_score(evaluator, outcomes[0], of_errors=request.worse > 0)
    gauges = [gauge_of(evaluator, request.metric, rows) for rows in outcomes]
    return gauges[0] if request.baseline is None else Difference(*gauges)
