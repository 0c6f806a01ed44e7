"""One group's confirmed segments."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from polars_eval._diagnosis.segments.bins import Bins, Feature
from polars_eval._diagnosis.segments.conditions import Condition, all_of
from polars_eval._diagnosis.segments.confirm import Contrast
from polars_eval._diagnosis.segments.gauges import Gauge
from polars_eval._diagnosis.segments.halves import Sample, halve
from polars_eval._diagnosis.segments.lenses import lens_on
from polars_eval._diagnosis.segments.request import Request
from polars_eval._diagnosis.segments.search import Search, Segment
from polars_eval._resampling.draws import Array
from polars_eval._uncertainty.pairings import holm

# About what the best segment of a healthy log has. Each that is tested weakens the others' tests.
_LEAST_MERIT = -3
# For each segment asked for, since some turn out too small or too like an earlier one.
_ATTEMPTS = 3


def confirmed(
    request: Request, gauge: Gauge, features: Sequence[Feature], whole: Sample
) -> list[dict[str, Any]]:
    """The rows of the result, but for the keys and `metric`."""
    level = request.settings.level
    identity = chain((feature.identity() for feature in features), gauge.outcomes)
    searched, held = halve(whole, identity, gauge.strata, request.settings.seed)
    is_free, tested = np.ones(len(held), bool), []
    found = _found(request, gauge, features, whole, searched)
    for condition, is_inside in islice(found, request.top):
        is_held = is_inside[held.rows]
        contrasts = [Contrast.of(gauge, held, is_held)]
        if tested:  # it must not owe its weakness to an earlier segment
            contrasts.append(Contrast.of(gauge, held[is_free], is_held[is_free]))
        is_free &= ~is_held
        p_value = max(
            c.p_value(request.worse, level, also_against_zero=gauge.is_excess) for c in contrasts
        )
        sizes = {"n": int(whole.count[is_inside].sum()), "share": _share(whole, is_inside)}
        tested.append((condition, sizes, contrasts[0], p_value))

    p_values = pl.DataFrame({"p": [test[-1] for test in tested]}, {"p": pl.Float64})
    adjusted = p_values.select(holm(pl.col("p"), [])).to_series()
    rows: list[dict[str, Any]] = []
    for (condition, sizes, contrast, p_value), p_adjusted in zip(tested, adjusted, strict=True):
        if p_adjusted < 1 - level:
            estimate, rest = contrast.inside.value, contrast.outside.value
            limits = None if gauge.is_excess else request.metric.range
            lower, upper = contrast.interval(limits, level)
            rows.append(
                {"rank": len(rows) + 1, "segment": condition.text, "filter": condition.sql}
                | sizes
                | {"estimate": estimate, "lower": lower, "upper": upper, "rest": rest}
                | {"diff": estimate - rest, "p_value": p_value, "p_adjusted": p_adjusted}
            )
    return rows


def _found(
    request: Request, gauge: Gauge, features: Sequence[Feature], whole: Sample, searched: Sample
) -> Iterator[tuple[Condition, Array]]:
    """Segments with their rows of the group. Each is the weakest of what the earlier left."""
    if not len(searched):
        return
    binned = [feature.binned(searched.rows, searched.count) for feature in features]
    columns = {feature.subject.name: feature.values for feature in features}
    search = Search(binned, searched, lens_on(gauge, searched, request.worse), request.max_depth)
    search.least = usual = request.min_share * searched.weight.sum()
    for _ in range(_ATTEMPTS * request.top):
        segment, merit = search.best()
        if merit < _LEAST_MERIT:
            return
        new = search.rows_of(segment)
        condition = _described(segment, binned, new)
        is_inside = condition.holds(columns).to_numpy()
        if (share := _share(whole, is_inside)) < request.min_share:
            # It is large enough only among the searched rows, so ask for more of those.
            shortfall = request.min_share / (share or 1)
            search.least = searched.weight[new].sum() * max(1.02, shortfall)
            continue
        if _is_news(searched.weight, is_inside[searched.rows], new):
            yield condition, is_inside
        search.remove(new)
        search.least = usual


def _described(segment: Segment, binned: Sequence[Bins], new: Array) -> Condition:
    """Without the bins in which it holds only rows of earlier segments."""
    meets = {feature: held.take(binned[feature].codes) for feature, held in segment.held.items()}
    every = np.logical_and.reduce(list(meets.values()))
    conditions = []
    for feature in sorted(segment.held):
        bins = binned[feature]
        has_any, has_new = (np.bincount(bins.codes[rows], None, bins.size) for rows in (every, new))
        held, is_spare = segment.held[feature], (has_any > 0) & (has_new == 0)
        if has_any[is_spare].sum() > len(new) / 10:  # a few stray rows are not worth another edge
            held = bins.narrowed(held, has_new > 0, is_spare)
        conditions.append(bins.condition(held))
    return all_of(conditions)


def _is_news(weight: Array, is_inside: Array, new: Array) -> bool:
    """A segment that is mostly made of earlier ones only says the same again, less sharply."""
    return bool(weight[new].sum() >= weight[is_inside].sum() / 2)


def _share(whole: Sample, is_inside: Array) -> float:
    return float(whole.weight[is_inside].sum() / whole.weight.sum())
