"""Each window's values and limits, and the reason for an alert."""

from dataclasses import replace
from math import inf, isfinite

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError, Warn, listing
from polars_eval._inference.intervals import Measured
from polars_eval._inputs.arguments import OUTPUTS, TRUTH
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.metric import Metric
from polars_eval._plans import join, run
from polars_eval._statistics.basics import SHARE, fewest_units, normal_quantile, quietly
from polars_eval._statistics.families import proportion
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading
from polars_eval._verbs.diagnose.monitor import Request, answers_of
from polars_eval._verbs.diagnose.monitoring.expected import expected_values, foreseeable
from polars_eval._verbs.diagnose.monitoring.grid import Grid
from polars_eval._verbs.diagnose.monitoring.limits import Baseline, Series
from polars_eval._verbs.diagnose.monitoring.predicted import Predicted
from polars_eval._verbs.diagnose.monitoring.stability import stability
from polars_eval._verbs.diagnose.reference import require_reference_for_models

# Where several hold, the first is given.
REASONS = ("missing", "window", "labels so far", "lasting", "expected")
_LIMITS = {-1: "limit_lower", 1: "limit_upper"}
_FEWEST_REFERENCE_WINDOWS = 5


@quietly
def judged_windows(request: Request, split: Reading) -> pl.DataFrame:
    """The result, from a reading whose last keys are the reference and the slot of time."""
    *outer, marked, last = split.keys
    _require_reference(split, request.min_labelled)
    grid = Grid(split, request.windows, request.clock, len(request.metrics))
    reading, measures = grid.reading, request.intervals.measures
    judge, tables = _Judge(request, grid), {}
    foreseen = foreseeable(judge.evaluator, measures.metrics)
    compared = [metric for metric in request.metrics if metric.needs_reference]
    if foreseen or compared:
        predicted = Predicted.of(reading.part(OUTPUTS), marked)
        tables = {metric: judge.index(metric, predicted) for metric in compared}
    if measures.metrics:
        expected = expected_values(judge.evaluator, foreseen, predicted) if foreseen else {}
        pooled = measures.table(split.regrouped(outer, lambda table: table.filter(marked)))
        pooled = run(join(reading.groups.select(reading.keys).lazy(), pooled.lazy(), outer))
        for own in request.intervals.estimates(reading):
            table = judge.measured(own, expected.get(own.metric))
            tables[own.metric] = table.with_columns(reference_estimate=pooled[own.metric.name])

    window = pl.when(pl.col(last) < len(grid.bounds)).then(last)
    frame = reading.groups.select(
        *reading.keys,
        measures.average(split),
        **{name: pl.lit(grid.bounds[name]).gather(window) for name in ("start", "end")},
    ).with_row_index("place")
    each = (frame.hstack(tables[m]).with_columns(metric=pl.lit(m.name)) for m in request.metrics)
    rows = pl.concat([pl.DataFrame(schema=request.schema), *each], how="diagonal_relaxed")
    rows = rows.filter(window.is_not_null() | pl.col(last).is_null())
    _warn_of_few_windows(rows, split.log.warn)
    return rows.sort("place", maintain_order=True).select(list(request.schema))


class _Judge:
    """Makes one metric's columns, with a row for each of the grid's groups and columns."""

    def __init__(self, request: Request, grid: Grid) -> None:
        self._request, self._grid, self._level = request, grid, request.intervals.settings.level
        self.evaluator = Evaluator(grid.reading, *request.intervals.measures.settled(grid.reading))
        # A window is tested alone, and together with those before it.
        self._tail = (1 - self._level) / request.horizon / 2

    def measured(self, own: Measured, foreseen: pl.Series | None) -> pl.DataFrame:
        grid, metric, estimate = self._grid, own.metric, own.estimate
        n, answered = own.cases["n"], grid.reading.part(answers_of(metric)).groups["n"]
        is_labelled = (n / answered >= self._request.min_labelled) & (n > 0)
        table = estimate.table(self._level).select(
            pl.when(is_labelled).then(pl.col("estimate", "std_error", "lower", "upper"))
        )
        value, error, lower, upper = map(grid.of, table)
        size = grid.of(n.zip_with(is_labelled, answered))
        trials = grid.of(np.broadcast_to(estimate.size, len(n)))
        # Of the means without a declared range, only those of zeros and ones have trials.
        is_share = (np.isnan(value) | ((trials > 0) & (np.abs(value - 0.5) <= 0.5))).all()
        bounds = metric.range or (SHARE if is_share else None)
        series = Series(value, error**2, size, np.fmin(trials, size), bounds)
        expected = value * np.nan if foreseen is None else grid.of(foreseen)
        usual = Baseline(series, grid.is_reference)
        # It varies far less than the estimate, so it has limits of its own.
        usually_expected = Baseline(
            replace(series, value=expected, variance=value * np.nan), grid.is_reference
        )
        is_open, has_value = self._can_be_judged(size), ~np.isnan(value)
        best = self._best_case(own) if not is_labelled.all() else value * np.nan

        sides = [-1, 1] if metric.higher_is_better is None else [1 - 2 * metric.higher_is_better]
        tail, limits, signs = (
            self._tail / len(sides),
            {},
            dict.fromkeys(REASONS, ~is_open & is_open),
        )
        for side in sides:
            limit = usual.limit(side, tail)
            # A fall that labels could not show is not worth an alert.
            least = side * usually_expected.usual_value
            least = least + normal_quantile(self._level) * np.nan_to_num(usual.usual_error)
            foreseen_limit = np.maximum(side * usually_expected.limit(side, tail), least)
            is_confirmed = side * ((lower if side > 0 else upper) - usual.usual_value) > 0
            found = {
                "window": side * value > side * limit,
                "labels so far": ~has_value & (side * best > side * limit),
                "lasting": usual.has_lasted(side, tail, is_open),
                "expected": (side * expected > foreseen_limit) & (is_confirmed | ~has_value),
            }
            signs |= {reason: signs[reason] | (own & is_open) for reason, own in found.items()}
            shown = np.where(has_value | np.isnan(expected), limit, side * foreseen_limit)
            limits[side] = np.where(is_open, shown.clip(*bounds or (-inf, inf)), np.nan)
        judged = np.where(has_value, value, expected)
        verdict = self._verdict(metric, judged, limits, signs, usual.count)
        return pl.DataFrame([*own.cases.select("n", "n_missing"), *table, *verdict]).with_columns(
            expected=foreseen
        )

    def index(self, metric: Metric, predicted: Predicted) -> pl.DataFrame:
        grid, sizes = self._grid, self._grid.reading.part(OUTPUTS).groups.select("n", "n_missing")
        index, limit, count = stability(predicted, grid, 2 * self._tail)
        limit = np.where(self._can_be_judged(grid.of(sizes["n"])), limit, np.nan)
        verdict = self._verdict(metric, index, {1: limit}, {"window": index > limit}, count)
        return sizes.hstack(verdict).with_columns(estimate=grid.flat(index))

    def _can_be_judged(self, size: Array) -> Array:
        return np.asarray(self._grid.is_judged & (size >= fewest_units(self._level)))

    def _verdict(
        self,
        metric: Metric,
        value: Array,
        limits: dict[int, Array],
        signs: dict[str, Array],
        count: Array,
    ) -> pl.DataFrame:
        grid, signs = self._grid, signs | {"missing": self._lacks_answers(metric)}
        place = np.select(
            [signs.get(reason, False) for reason in REASONS], range(len(REASONS)), np.nan
        )
        reason = pl.Series(REASONS).gather(grid.flat(place).cast(pl.UInt32))
        has_verdict = ~np.isnan(value) & ~np.isnan(list(limits.values())).all(axis=0)
        alert = np.select([~np.isnan(place), has_verdict | grid.is_inside], [1, 0], np.nan)
        return pl.DataFrame(
            {_LIMITS[side]: grid.flat(limit) for side, limit in limits.items()}
            | {"alert": grid.flat(alert).cast(pl.Boolean), "reason": reason}
            | {"windows": grid.flat(np.where(grid.is_judged & ~np.isnan(value), count, np.nan))}
        )

    def _lacks_answers(self, metric: Metric) -> Array:
        """Whether the share of the rows that have the model's answer fell."""
        grid, groups = self._grid, self._grid.reading.part(answers_of(metric)).groups
        rows = grid.of(groups["n"] + groups["n_missing"])
        share, is_open = grid.of(groups["n"]) / rows, self._can_be_judged(rows)
        series = Series(share, proportion(share, rows).variance, rows, rows, SHARE)
        usual = Baseline(series, grid.is_reference)
        is_low = (share < usual.limit(-1, self._tail)) | usual.has_lasted(-1, self._tail, is_open)
        return np.asarray(is_open & is_low)

    def _best_case(self, own: Measured) -> Array:
        """The value if the model is right wherever a label is still to come. NaN is unknown."""
        grid, metric, average = self._grid, own.metric, self.evaluator.how.average
        known, every = (grid.reading.part(reads) for reads in (metric.reads, answers_of(metric)))
        best = (metric.range or (-inf, inf))[bool(metric.higher_is_better)]
        if metric.higher_is_better is None or not metric.needs_truth:
            return grid.of(own.estimate.value) * np.nan
        if metric.rebuilt_from(average) != "cells" or known.log.multilabel:
            share = grid.of(known.groups["weight"] / every.groups["weight"])
            is_bounded = isfinite(best) and metric.is_mean_of_rows(known.log, average)
            return best + share * (grid.of(own.estimate.value) - best) * (is_bounded or np.nan)
        as_right = known.cells.with_columns(-pl.col("weight"), truth="pred")
        cells = pl.concat([known.cells, every.cells, as_right])
        cells = with_group(cells, known.groups.select(known.keys))
        by_cell = cells.group_by(replicate="group", actual="truth", predicted="pred")
        rows = by_cell.agg(pl.sum("weight")).filter(pl.col("weight") > 0)
        found = self.evaluator.values([metric], rows, len(known.groups)).to_series()
        # Without any label, a total would be judged by the traffic alone.
        return np.where(grid.of(own.cases["n"]) > 0, grid.of(found), np.nan)


def _require_reference(reading: Reading, min_labelled: float) -> None:
    *_, marked, slot = reading.keys
    answered = reading.part(OUTPUTS)
    labelled, rows = (
        part.groups.filter(marked)["n"].sum() for part in (reading.part(OUTPUTS | TRUTH), answered)
    )
    if not reading.groups[marked].any():
        span = reading.groups[slot].drop_nulls().sort()
        ends = pl.concat([span.head(1), span.tail(1)]).cast(pl.String)
        found = f"windows start from {' to '.join(ends)}" if len(span) else "times are all null"
        raise EvalError(
            f"reference= selects no row that has a time, and the log's {found}. "
            "Choose rows from when the model was known to be well."
        )
    require_reference_for_models(answered, marked)
    if not labelled and reading.groups["n"].sum():
        raise EvalError(
            "reference= selects no row that has both a truth and a prediction. "
            "Choose an earlier period, whose labels have arrived."
        )
    if 0 < labelled < min_labelled * float(rows):
        reading.log.warn(
            f"Only {labelled:,} of the {rows:,} reference rows have a truth, and those may not "
            "be typical",
            "Choose a period whose labels have arrived, or if the labelled rows are a random "
            "sample, lower min_labelled=.",
        )


def _warn_of_few_windows(rows: pl.DataFrame, warn: Warn) -> None:
    if len(scant := rows.filter(pl.col("windows") < _FEWEST_REFERENCE_WINDOWS)):
        warn(
            f"For {listing(scant['metric'].unique(maintain_order=True))}, a group has values in "
            f"only {scant['windows'].cast(int).min()!s} of the reference's windows. "
            f"Limits need 2, and are very wide with fewer than {_FEWEST_REFERENCE_WINDOWS}",
            "Use a longer reference=, a shorter every=, or fewer keys.",
        )
