"""From a reading to each group's rows, and from their segments to the result."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl

from polars_eval._diagnosis.segments.bins import Feature
from polars_eval._diagnosis.segments.conditions import Subject
from polars_eval._diagnosis.segments.features import refuse_copies
from polars_eval._diagnosis.segments.finding import confirmed
from polars_eval._diagnosis.segments.gauges import Difference, Gauge, beyond_the_score, gauge_of
from polars_eval._diagnosis.segments.halves import Sample
from polars_eval._diagnosis.segments.request import Request
from polars_eval._engine.reweighting import Evaluator
from polars_eval._errors import EvalError
from polars_eval._resampling.units import fewest_units, row_count, with_group
from polars_eval._results import WEAK_SEGMENTS
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.baselines import against_baseline, require_pairs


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
    for group, sides in _sides(request, reading):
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
    result = pl.concat(found)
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
    keys = reading.groups.select(reading.keys)
    by_group: dict[int, pl.DataFrame] = {}
    for model_key, plan in reading.rows:
        plan = plan.filter(pl.col("weight") > 0) if reading.log.weighted else plan
        rows = plan.with_columns(*model_key, row_count(reading.log)).collect(engine="in-memory")
        rows = with_group(reading.with_positions(rows), keys)
        parts = rows.partition_by("group") if reading.row_keys else [rows]
        by_group |= {part["group"][0]: part for part in parts if len(part)}
    if request.baseline is None:
        yield from ((group, [by_group[group]]) for group in sorted(by_group))
        return
    if not reading.log.side_by_side:
        require_pairs(reading)
    for a, b in against_baseline(reading, request.baseline).select("a", "b").iter_rows():
        if a in by_group and b in by_group and len((both := _paired(by_group[a], by_group[b]))[0]):
            yield a, both


def _paired(model: pl.DataFrame, baseline: pl.DataFrame) -> list[pl.DataFrame]:
    """The rows that both have in full."""
    a, b = (rows.select("id").with_row_index() for rows in (model, baseline))
    places = a.join(b, on="id", maintain_order="left")
    return [model[places["index"]], baseline[places["index_right"]]]


def _sample(rows: pl.DataFrame) -> Sample:
    count = rows["n"].to_numpy()
    weight, cluster = count.astype(float), None
    if "importance" in rows:
        importance = rows["importance"].cast(pl.Float64).to_numpy()
        weight *= importance / importance.max()  # whose squares cannot overflow
    if "cluster" in rows:
        names = rows["cluster"]
        names = names.cast(pl.String) if names.dtype in (pl.Categorical, pl.Enum) else names
        cluster = names.rank("dense").to_numpy().astype(np.intp) - 1
    return Sample(np.arange(len(rows)), count, weight, cluster)


def _gauge(request: Request, evaluator: Evaluator, sides: Sequence[pl.DataFrame]) -> Gauge:
    outcomes = [rows.drop(*request.features, "group", "n") for rows in sides]
    if request.beyond_score:
        return beyond_the_score(evaluator, outcomes[0], of_errors=request.worse > 0)
    gauges = [gauge_of(evaluator, request.metric, rows) for rows in outcomes]
    return gauges[0] if request.baseline is None else Difference(*gauges)
