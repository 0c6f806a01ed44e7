"""One group's confirmed segments."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inference.models import holm
from polars_eval._results import WEAK_SEGMENTS
from polars_eval._verbs.diagnose.segments.bins import Bins, Feature
from polars_eval._verbs.diagnose.segments.conditions import Condition, all_of
from polars_eval._verbs.diagnose.segments.confirm import Contrast
from polars_eval._verbs.diagnose.segments.holdout import Subset, hold_out
from polars_eval._verbs.diagnose.segments.scoring import scorer_for
from polars_eval._verbs.diagnose.segments.search import Search, Segment
from polars_eval._verbs.diagnose.segments.subset_metrics import SubsetMetric
from polars_eval._verbs.diagnose.weak_segments import Request

# About what the best segment of a healthy log has. Each that is tested weakens the others' tests.
_LEAST_MERIT = -3
# For each segment asked for, since some turn out too small or too like an earlier one.
_ATTEMPTS = 3


def confirmed(
    request: Request, metric: SubsetMetric, features: Sequence[Feature], whole: Subset
) -> pl.DataFrame:
    """The rows of the result, but for the keys."""
    identity = chain((feature.identity() for feature in features), metric.outcomes)
    searched, held = hold_out(whole, identity, metric.strata, request.settings.seed)
    found = islice(_found(request, metric, features, whole, searched), request.top)
    tested = pl.DataFrame(
        list(_tested(request, metric, found, whole, held)), WEAK_SEGMENTS.schema()
    )
    return (
        tested.with_columns(p_adjusted=holm(pl.col("p_value"), []))
        .filter(pl.col("p_adjusted") < 1 - request.settings.level)
        .with_columns(
            rank=pl.int_range(1, pl.len() + 1, dtype=pl.Int64),
            diff=pl.col("estimate") - pl.col("rest"),
        )
    )


def _tested(
    request: Request,
    metric: SubsetMetric,
    found: Iterable[tuple[Condition, Array]],
    whole: Subset,
    held: Subset,
) -> Iterator[dict[str, object]]:
    level, is_free = request.settings.level, np.ones(len(held), bool)
    less = "expected" if request.beyond_score else request.baseline
    for condition, is_inside in found:
        is_held = is_inside[held.rows]
        contrasts = [overall := Contrast.of(metric, held, is_held)]
        if not is_free.all():  # it must not owe its weakness to an earlier segment
            contrasts.append(Contrast.of(metric, held[is_free], is_held[is_free]))
        is_free &= ~is_held
        lower, upper = overall.interval(None if metric.is_excess else request.metric.range, level)
        yield {
            "segment": condition.text,
            "filter": condition.sql,
            "metric": request.metric.name + ("" if less is None else f" − {less}"),
            "n": int(whole.count[is_inside].sum()),
            "share": _share(whole, is_inside),
            "estimate": overall.inside.value,
            "lower": lower,
            "upper": upper,
            "rest": overall.outside.value,
            "p_value": max(
                contrast.p_value(request.worse, level, also_against_zero=metric.is_excess)
                for contrast in contrasts
            ),
        }


def _found(
    request: Request,
    metric: SubsetMetric,
    features: Sequence[Feature],
    whole: Subset,
    searched: Subset,
) -> Iterator[tuple[Condition, Array]]:
    """Segments with their rows of the group. Each is the weakest of what the earlier left."""
    if not len(searched):
        return
    binned = [feature.binned(searched.rows, searched.count) for feature in features]
    columns = {feature.subject.name: feature.values for feature in features}
    search = Search(
        binned, searched, scorer_for(metric, searched, request.worse), request.max_depth
    )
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


def _share(whole: Subset, is_inside: Array) -> float:
    return float(whole.weight[is_inside].sum() / whole.weight.sum())
