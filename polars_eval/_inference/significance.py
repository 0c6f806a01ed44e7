"""The tests of a difference, between two models on the same items or between other rows."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import inf

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inference.estimator import from_influence
from polars_eval._inference.influence import Influence, influence_of
from polars_eval._inference.intervals import Measured
from polars_eval._inference.methods import Settings, no_booleans, no_unequal_weights
from polars_eval._inference.resampling.bootstrap import Draws, evidence, resample
from polars_eval._inference.resampling.replicates import in_chunks, progress_bar
from polars_eval._inference.resampling.statistics import statistics_for
from polars_eval._inference.resampling.units import DistinctRows
from polars_eval._inference.sample import Sample
from polars_eval._inference.sample_columns import unread_by
from polars_eval._metrics.metric import Metric
from polars_eval._statistics.basics import fewest_units
from polars_eval._statistics.contrast import (
    Test,
    contrast,
    correlation_of,
    difference_of,
    mcnemar,
    t_test,
    tabled,
    with_test,
)
from polars_eval._statistics.design import Spread
from polars_eval._statistics.estimate import Estimate
from polars_eval._statistics.families import FEWEST_EXPECTED, ROUNDING, unknown


@dataclass(frozen=True, eq=False)
class Side:
    """One model's part in the paired tests of a metric. It serves all the pairs that it is in."""

    metric: Metric
    sample: Sample
    settings: Settings

    @cached_property
    def influence(self) -> Influence | None:
        evaluator = self.sample.evaluator
        if self.metric.own_interval(evaluator.log, evaluator.how.average):
            return None
        return influence_of(self.metric, self.sample, by_row=True)

    @cached_property
    def value(self) -> Array:
        known = None if self.influence is None else self.influence.value
        return self.sample.values(self.metric) if known is None else known

    @cached_property
    def estimate(self) -> Estimate:
        assert self.influence is not None
        return from_influence(self.metric, self.sample, self.influence, self.value).within(
            self.metric.range
        )

    @cached_property
    def size(self) -> Array:
        """The effective number of units in the scarcest rows that it rests on."""
        if self.influence is not None and self.influence.size is not None:
            return self.influence.size
        log = self.sample.evaluator.log
        if log.classes is None or log.multilabel or not self.metric.per_class:
            return self.sample.design.size
        sizes = self.sample.class_sizes()
        return np.asarray(np.where(sizes > 0, sizes, np.inf).min(axis=1))

    @property
    def is_boolean(self) -> Array:
        """For each group, whether it is a mean of zeros and ones in which every row counts."""
        own, design = self.influence, self.sample.design
        if own is None or own.size is None:
            return np.zeros(design.n_groups, bool)
        return np.asarray(own.is_boolean & np.isclose(own.size, design.size, rtol=ROUNDING))


def paired_test(a: Side, b: Side, method: str) -> Test:
    """Its cases are the groups."""
    metric, design, level = a.metric, a.sample.design, a.settings.level
    if a.sample.rows.is_empty():
        return with_test(unknown(np.full(design.n_groups, np.nan), method), level=level)
    if metric.family == "maximum" and method == "auto":
        return with_test(unknown(difference_of(a.value, b.value), "maximum"), level=level)
    diff, are_boolean = difference_of(a.value, b.value), a.is_boolean & b.is_boolean
    if method in ("mcnemar", "delong") and design.weights_differ.any():
        raise no_unequal_weights(method)
    if method == "mcnemar" and (~are_boolean & ~np.isnan(diff)).any():
        raise no_booleans(method, metric)
    if method == "bootstrap" or a.influence is None or b.influence is None:
        return _bootstrap_test(a, b, diff)
    is_exact = are_boolean & design.is_plain & (method != "delong")
    is_infinite = np.isinf(a.value) | np.isinf(b.value)  # which has no influence
    tests: list[tuple[Array, Callable[[], Test]]] = [
        (is_exact, partial(_mcnemar_test, a.influence, b.influence, diff, level)),
        (is_infinite, partial(_bootstrap_test, a, b, np.where(is_infinite, diff, np.nan))),
        (
            ~is_exact & ~is_infinite,
            partial(_influence_test, a, b, diff, is_named=method == "delong"),
        ),
    ]
    chosen = [fits for fits, _ in tests if fits.any()]
    first, *others = (test() for fits, test in tests if fits.any())
    for fits, other in zip(chosen[1:], others, strict=True):
        first = {name: np.where(fits, other[name], first[name]) for name in first}
    return first | {"diff": diff}


def _mcnemar_test(a: Influence, b: Influence, diff: Array, level: float) -> Test:
    design = a.design
    leads = (a.slopes - b.slopes) * design.by_row(design.total) + design.by_row(diff)
    only_a, only_b = (
        (design.sum(side * leads > 0.5) / design.total * design.rows).round() for side in (1, -1)
    )
    return with_test(*mcnemar(only_a, only_b, design.rows), level=level)


def _influence_test(a: Side, b: Side, diff: Array, *, is_named: bool) -> Test:
    """The t test of what each unit adds to the difference. For the AUC of plain rows, DeLong's."""
    assert a.influence is not None
    assert b.influence is not None
    metric, design, level = a.metric, a.influence.design, a.settings.level
    spread = design.spread(a.influence.of_units - b.influence.of_units)
    is_flat = np.sqrt(spread.variance) <= ROUNDING * np.maximum(np.abs(a.value), np.abs(b.value))
    # A lead that is the same in every unit says nothing about how far it could be off.
    shown = np.where(is_flat, np.where(diff == 0, 0, np.nan), spread.variance)
    variance, degrees = shown + a.influence.unseen**2 + b.influence.unseen**2, spread.degrees
    size, has_denominator = np.minimum(a.size, b.size), a.influence.size is not None
    is_delong = design.is_plain & (metric.is_share_of_pairs and has_denominator)
    if metric.is_share_of_pairs and has_denominator:
        variance = np.where(is_delong & (size.round() < fewest_units(level)), np.nan, variance)
        degrees = (size - 1).clip(1) if design.clusters else design.degrees
    elif (metric.is_rate and "pred" in metric.reads) or a.is_boolean.all():
        # The sample may lack the one unit on which the models differ.
        is_counted = is_flat | (has_denominator and design.clusters is None)
        variance = variance + is_counted / size**2
        degrees = np.where(is_counted, (design.size - 1).clip(1), degrees)
    found, statistic, p_value = t_test(diff, variance, degrees, "influence")
    leans = ~np.isnan(variance) & ((variance == 0) | (metric.ranking is not None))
    if leans.any() and not is_named:
        found = _leaning(found, a.estimate, b.estimate, shown, leans)
    width, method = np.ptp(metric.range or (0, inf)), np.where(is_delong, "delong", "influence")
    found = replace(found.within((-width, width)), method=method, variance=shown + 0 * variance)
    return with_test(found, statistic, p_value, level=level)


def _leaning(found: Estimate, a: Estimate, b: Estimate, variance: Array, chosen: Array) -> Estimate:
    """With the end that is far from 0 moved out to where the models' own intervals put it.

    A sample that lacks the few rows on which a model fails shows both a small difference and a
    small variance. The near end stays, since the test holds its level where the models are equal.
    """
    shared = (a.variance + b.variance - variance) / (2 * a.std_error * b.std_error)
    shared = np.where(variance == 0, 1, np.where(np.isfinite(shared), shared.clip(-1, 1), 0))
    joined = contrast(a, b, shared)

    def rule(z: Array, at: Array) -> Array:
        (lower, upper), (least, most), diff = found.rule(z, at), joined.rule(z, at), found.value[at]
        lower = np.where(chosen[at] & (diff <= 0), np.fmin(lower, least), lower)
        return np.array([lower, np.where(chosen[at] & (diff >= 0), np.fmax(upper, most), upper)])

    return replace(found, rule=rule)


def _bootstrap_test(a: Side, b: Side, diff: Array) -> Test:
    """Both models see the same resamples, and no third one changes them."""
    metric, settings, evaluator = a.metric, a.settings, a.sample.evaluator
    settings.require_enough_resamples()
    size = np.minimum(*(evidence(metric, side.sample, settings.level) for side in (a, b)))
    draws, groups = (
        Draws.empty(len(diff), settings.n_resamples),
        np.flatnonzero(~np.isnan(diff + size)),
    )
    drawn = [
        (rows, [s for view in views for s in statistics_for(evaluator, [metric], view)])
        for rows, views in _drawn_together(a.sample, b.sample, unread_by(metric, evaluator.log))
    ]
    with progress_bar(len(groups) * len(drawn) * settings.n_resamples, settings) as bar:
        for chunk in in_chunks(groups, 2 * settings.n_resamples):
            values = np.hstack([resample(*own, chunk, settings, bar.update) for own in drawn])
            draws.keep(chunk, difference_of(values[:, 0], values[:, 1]), diff)
    found = draws.estimate(diff, size, settings).within(None)
    return with_test(found, diff / found.std_error, level=settings.level)


def _drawn_together(
    a: Sample, b: Sample, unread: Collection[str]
) -> Iterator[tuple[DistinctRows, list[pl.DataFrame]]]:
    """What to resample, with each model's view of it. The same clusters get the same draws."""
    if a.clusters is not None:
        for rows in (DistinctRows(side.rows, a.n_groups, unread) for side in (a, b)):
            yield rows, [rows.rows]
        return
    own = {f"b:{name}": name for name in b.rows.columns if name not in ("group", "n", "importance")}
    both = a.rows.hstack(b.rows.select(**own))
    rows = DistinctRows(both, a.n_groups, {*unread, *(f"b:{name}" for name in unread)})
    yield rows, [rows.rows.drop(own), rows.rows.drop(own.values()).rename(own)]


def unpaired_test(own: Measured, a: Array, b: Array, method: str, level: float) -> pl.DataFrame:
    """A row for each of the cases `a` against `b`, as from `with_test`."""
    first, second = own.estimate.take(a), own.estimate.take(b)
    if method in ("z", "delong"):
        rows = np.append(own.cases["n"].to_numpy(), 0)
        test = _z_test(first, second) if method == "z" else _delong(first, second, rows[a], rows[b])
        is_enough = np.minimum(first.size, second.size).round() >= fewest_units(level)
        variance = np.where(is_enough, test.variance, np.nan)
        found, *verdict = t_test(
            difference_of(first.value, second.value),
            np.where(variance > 0, variance, np.nan),
            test.degrees,
            method,
        )
        return tabled(with_test(found.within((-1, 1)), *verdict, level=level))
    found = contrast(first, second, correlation_of(own.estimate, a, b))
    found = found if method == "auto" else replace(found, method=method)
    return tabled(with_test(found, level=level))


def _z_test(a: Estimate, b: Estimate) -> Spread:
    """Two proportions, each with its own variance, under the textbook condition."""
    pooled = (a.value * a.size + b.value * b.size) / (a.size + b.size)
    expected = np.minimum(a.size, b.size) * np.minimum(pooled, 1 - pooled)
    variance = np.where(expected.round(6) >= FEWEST_EXPECTED, a.variance + b.variance, np.nan)
    return Spread(variance, np.full(len(variance), np.inf))


def _delong(a: Estimate, b: Estimate, rows_a: Array, rows_b: Array) -> Spread:
    """With Welch's degrees of freedom, as in pROC."""
    variance = a.variance + b.variance
    degrees = variance**2 / (a.variance**2 / (rows_a - 1) + b.variance**2 / (rows_b - 1))
    # A small sample is often perfect by luck, and the larger one's variance cannot stand in.
    is_blind = ((a.variance == 0) & (rows_a < rows_b)) | ((b.variance == 0) & (rows_b < rows_a))
    return Spread(np.where(is_blind, np.nan, variance), degrees)
