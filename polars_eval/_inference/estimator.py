"""From metrics and their rows to an `Estimate` for each, by the family that it declares."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias, cast

import numpy as np
import polars as pl
from scipy.special import log_ndtr

from polars_eval._arrays import Array
from polars_eval._inference.cells import Cells
from polars_eval._inference.influence import Influence, influence_of, of_one_class
from polars_eval._inference.methods import FOR_AUC, RESAMPLED, Settings, no_unequal_weights
from polars_eval._inference.named import named_auc, named_proportion, placement_spread
from polars_eval._inference.resampling.bootstrap import bootstrap, resampled, scarce_rows
from polars_eval._inference.sample import Role, Sample
from polars_eval._inference.sample_columns import role_of, unread_by
from polars_eval._inputs.arguments import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.kinds.ranking import PLACEMENT_MOMENTS
from polars_eval._metrics.metric import Metric
from polars_eval._plans import run
from polars_eval._results import COUNTS
from polars_eval._statistics.basics import SHARE
from polars_eval._statistics.design import Design, Spread
from polars_eval._statistics.estimate import Estimate, cluster_influences
from polars_eval._statistics.families import (
    ROUNDING,
    bounded,
    leaning,
    maximum,
    proportion,
    sharpened,
    unknown,
)
from polars_eval._tables.counts import group_table

# From this many rows, the bias of an average over a few dozen classes is small against its noise.
_LARGE = 5000

Values: TypeAlias = Mapping[Metric, Array]


@dataclass(frozen=True, eq=False)
class Estimator:
    """The estimates of one reading under one average. The cases are the rows of `table`."""

    evaluator: Evaluator
    table: pl.DataFrame
    settings: Settings
    _samples: dict[Role, Sample] = field(default_factory=dict, init=False)

    def estimates(self, metrics: Sequence[Metric], method: str) -> dict[Metric, Estimate]:
        """Metrics that read the same columns share their draws, and no other changes them."""
        if not self.evaluator.reading.groups["weight"].sum():
            return {m: unknown(self.table[m.name].to_numpy(), method) for m in metrics}
        shares: dict[object, dict[Metric, Array]] = {}
        for metric in metrics:
            key = role_of(metric), unread_by(metric, self.evaluator.log)
            shares.setdefault(key, {})[metric] = self.table[metric.name].to_numpy()
        found: dict[Metric, Estimate] = {}
        for values in shares.values():
            if method in RESAMPLED:
                found |= self._resampled(values, list(values) if method == "bca" else [])
            elif method == "auto":
                found |= {m: e.within(m.range) for m, e in self._defaults(values).items()}
            else:
                found |= {m: self._named(m, value, method) for m, value in values.items()}
        return {metric: found[metric] for metric in metrics}

    def sample(self, metric: Metric, *, to_resample: bool = False) -> Sample:
        """Rows in memory serve all metrics at once, but draws depend on what else the rows hold."""
        reading, role = self.evaluator.reading, cast("Role", role_of(metric))
        are_cells = role == "labels" and not (reading.log.has("cluster") or reading.log.multilabel)
        role = "held" if reading.rows and not (are_cells or to_resample) else role
        if role not in self._samples:
            self._samples[role] = Sample.of(self.evaluator, role)
        return self._samples[role]

    def _defaults(self, values: Values) -> dict[Metric, Estimate]:
        reading, average = self.evaluator.reading, self.evaluator.how.average
        found: dict[Metric, Estimate] = {}
        if of_cells := {m: v for m, v in values.items() if is_of_cells(m, reading.log, average)}:
            found |= cell_estimates(self.sample(next(iter(of_cells))), of_cells)
        for metric, value in values.items():
            if metric not in found and (estimate := self._without_draws(metric, value)):
                found[metric] = estimate
        found |= self._recentred(
            {m: v for m, v in values.items() if _is_biased(m, reading.log, average)}, found
        )
        rest = {metric: value for metric, value in values.items() if metric not in found}
        return found | self._resampled(rest, [m for m in rest if m.resampling == "bca"])

    def _without_draws(self, metric: Metric, value: Array) -> Estimate | None:
        evaluator, average = self.evaluator, self.evaluator.how.average
        if own := metric.own_interval(evaluator.reading.log, average):
            return own.estimate(evaluator.reading, value)
        if metric.family == "maximum":
            return maximum(value)
        if (
            PLACEMENT_MOMENTS[0].name in self.table
            and metric.is_share_of_pairs
            and average in ONE_CLASS
        ):
            return auc_estimate(value, *self._placements())
        sample = self.sample(metric)
        if metric.ranking is not None and average == "none":
            each = (of_one_class(metric.ranking, r, by_row=False) for r in sample.ranked())
            values = value.reshape(sample.n_groups, -1).T
            return Estimate.of_classes(
                [from_influence(metric, sample, *own) for own in zip(each, values, strict=True)]
            )
        if _is_biased(metric, evaluator.log, average) and (self.table["n"] < _LARGE).all():
            return None
        if (influence := influence_of(metric, sample)) is None:
            return None
        found, is_infinite = from_influence(metric, sample, influence, value), np.isinf(value)
        if not is_infinite.any():
            return found
        drawn = self._resampled({metric: np.where(is_infinite, value, np.nan)}, [])
        return found.where(is_infinite, drawn[metric])  # which has no influence

    def _recentred(
        self, values: Values, found: Mapping[Metric, Estimate]
    ) -> dict[Metric, Estimate]:
        """Resamples fall as far short of the estimate as the estimate does of the truth."""
        is_small = (self.table["n"] < _LARGE).to_numpy()
        wanted = {m: np.where(is_small | (m not in found), v, np.nan) for m, v in values.items()}
        if not (wanted := {m: v for m, v in wanted.items() if m not in found or is_small.any()}):
            return {}
        sample = self.sample(next(iter(wanted)), to_resample=True)
        size, estimates = sample.design.size, {}
        for metric, draws in resampled(sample, wanted, self.settings)[0].items():
            bias = draws.mean - values[metric]
            spread = Spread(draws.variance * size / (size - 1), (size - 1).clip(1))
            own = of_all_classes(metric, sample, values[metric], spread, bias)
            own = replace(own, method="recentred")
            estimates[metric] = found[metric].where(is_small, own) if metric in found else own
        return estimates

    def _resampled(self, values: Values, accelerated: Sequence[Metric]) -> dict[Metric, Estimate]:
        if not values:
            return {}
        sample = self.sample(next(iter(values)), to_resample=True)
        found = bootstrap(sample, values, self.settings, accelerated)
        return {metric: estimate.within(None) for metric, estimate in found.items()}

    def _placements(self) -> tuple[Spread, Array]:
        """The AUC's spread and the sizes of both classes, from the estimate's own sort."""
        counts = run(group_table(self.evaluator.reading, self.evaluator.how.average))
        return placement_spread(self.table, counts)

    def _named(self, metric: Metric, value: Array, method: str) -> Estimate:
        if method in FOR_AUC and PLACEMENT_MOMENTS[0].name in self.table:
            spread, sizes = self._placements()
            return named_auc(method, value, spread.variance, sizes)
        sample = self.sample(metric)
        if method not in ("wilson", "wald") and sample.design.weights_differ.any():
            raise no_unequal_weights(method)
        if method in FOR_AUC:
            assert metric.ranking is not None
            each = [
                (of_one_class(metric.ranking, r, by_row=False), r.sizes) for r in sample.ranked()
            ]
            variance = np.stack([i.design.spread(i.of_units).variance for i, _ in each], 1).ravel()
            sizes = np.stack([sizes for _, sizes in each], axis=2).reshape(2, -1)
            return named_auc(method, value, variance, sizes)
        trials = sample.design.rows
        if self.evaluator.how.average in ONE_CLASS:
            trials = cast("Array", cells_of(sample).trials(metric))
        return named_proportion(method, value, trials)


def is_of_cells(metric: Metric, log: Log, average: Average) -> bool:
    """Whether it is a formula of one class's four counts."""
    return metric.rebuilt_from(average) == "cells" and metric.per_class and average in ONE_CLASS


def _is_biased(metric: Metric, log: Log, average: Average) -> bool:
    """A bounded label metric of several classes is, where the classes are small."""
    is_of_labels = role_of(metric) == "labels" and not is_of_cells(metric, log, average)
    return (
        is_of_labels
        and metric.is_rate
        and average != "none"
        and not metric.is_mean_of_rows(log, average)
    )


def cells_of(sample: Sample) -> Cells:
    """For every group and class at once, as if the rows were independent."""
    evaluator = sample.evaluator
    if evaluator.how.average == "binary":
        return Cells.of_rows(sample.design, sample.cell(evaluator.reading.positive))
    readings = (evaluator.reweighted(sample.weighted(p), sample.n_groups) for p in (1, 2))
    weights, squares = (run(group_table(r, "none").select(COUNTS)).to_numpy() for r in readings)
    return Cells(weights, squares)


def cell_estimates(sample: Sample, values: Values) -> dict[Metric, Estimate]:
    metrics, design, classes = list(values), sample.design, sample.evaluator.classes
    if design.clusters is None:
        is_plain = design.is_plain.repeat(len(classes))
        found = cells_of(sample).estimates(metrics, list(values.values()), is_plain)
        return dict(zip(metrics, found, strict=True))
    by_class = [
        Cells.of_rows(sample.design_of_one_class, sample.cell(position)).estimates(
            metrics, [value[place :: len(classes)] for value in values.values()], design.is_plain
        )
        for place, position in enumerate(classes)
    ]
    return dict(zip(metrics, map(Estimate.of_classes, zip(*by_class, strict=True)), strict=True))


def from_influence(metric: Metric, sample: Sample, influence: Influence, value: Array) -> Estimate:
    design, of_units = influence.design, influence.of_units
    spread, size = design.spread(of_units), influence.size
    if metric.ranking is None and (
        not metric.is_rate or metric.is_row_mean or "pred" not in metric.reads
    ):
        skewness = np.nan_to_num(
            design.over_units(of_units, of_units, of_units) / spread.variance**1.5
        )
        found = leaning(value, spread, skewness, metric.range)
        if size is not None and metric.family == "proxy":
            found = sharpened(value, spread, skewness, size, influence.unseen, influence.is_boolean)
            return replace(found, influences=cluster_influences(design, of_units))
        if size is not None:  # zeros and ones have an interval even where all rows agree
            found = found.where(
                influence.is_boolean & ~design.is_plain,
                bounded(value, spread, size, design.degrees),
            )
            found = found.where(influence.is_boolean & design.is_plain, proportion(value, size))
    elif size is None:
        found = of_all_classes(metric, sample, value, spread, influence.bias)
    else:
        spread = replace(spread, variance=np.where(size > 1 + 1e-9, spread.variance, np.nan))
        # Where derivatives leave a bias they also leave out some variance, which t allows for.
        is_rough = design.clusters is not None or np.any(influence.bias)
        degrees = (size - 1).clip(1) if is_rough else design.degrees
        bounds = (-1, 1) if metric.family == "noise" else metric.range or SHARE
        found = bounded(
            value, spread, _trials(size, design, spread), degrees, bounds, influence.bias
        )
        found = _beyond_noise(found, size) if metric.family == "noise" else found
    found = _with_unseen(found, influence.unseen) if np.any(influence.unseen) else found
    return replace(found, influences=cluster_influences(design, of_units))


def of_all_classes(
    metric: Metric, sample: Sample, value: Array, spread: Spread, bias: Array | float
) -> Estimate:
    """A bounded metric of several classes."""
    design, (least, most) = sample.design, metric.range or SHARE
    size, degrees = design.size, design.degrees
    if scarcity := metric.scarcity(sample.evaluator.how.average):
        sizes = sample.class_sizes()
        if scarcity == "rarest_classes":
            sizes = sizes[:, sample.evaluator.reading.chosen]
        size, of_classes = scarce_rows(scarcity, sizes)
        degrees = np.minimum(degrees, of_classes.clip(1))
    # Only errors show the variance, and those of a common class say nothing of a rare one's.
    size = _trials(size.clip(1), design, spread)
    errors = size * np.minimum(value - least, most - value) / (most - least)
    spread = replace(spread, degrees=np.minimum(spread.degrees, errors))
    return bounded(value, spread, size, degrees, (least, most), bias)


def _trials(units: Array, design: Design, spread: Spread) -> Array:
    """The rows of so many units. Without a variance to tell by, a whole cluster is one trial."""
    return np.where(spread.variance > ROUNDING**2, units * design.rows / design.size, units)


def auc_estimate(value: Array, spread: Spread, sizes: Array) -> Estimate:
    return bounded(value, spread, sizes.min(axis=0), np.full(len(value), np.inf))


def _with_unseen(estimate: Estimate, unseen: Array | float) -> Estimate:
    error = np.broadcast_to(unseen, estimate.value.shape)

    def rule(z: Array, at: Array) -> Array:
        (lower, upper), value = estimate.rule(z, at), estimate.value[at]
        return np.array([value - np.hypot((value - lower).clip(0), z * error[at]), upper])

    return replace(estimate, rule=rule)


def _beyond_noise(estimate: Estimate, size: Array) -> Estimate:
    """The widest gap between two classes may be 0, unless Kolmogorov's test rejects that."""

    def rule(z: Array, at: Array) -> Array:
        lower, upper = estimate.rule(z, at)
        differ = estimate.value[at] > np.sqrt(-log_ndtr(-z) / size[at])
        return np.array([lower * differ, upper])

    return replace(estimate, rule=rule, method="noise")
