"""Picks an interval for each metric and group, and has it computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import inf
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.averages import ONE_CLASS
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.ranking import average_precision, gini, ks, roc_auc
from polars_eval._plans import join, run
from polars_eval._resampling.bootstrap import bootstrap_ends, bootstrap_moments
from polars_eval._resampling.design import Design
from polars_eval._resampling.influence import Influences, is_plain_mean, is_smooth
from polars_eval._resampling.sample import unread_by
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import has_weight
from polars_eval._results import COUNTS
from polars_eval._tables.counts import group_table
from polars_eval._uncertainty.analytic import bounded_ends, influence_ends, ranking_ends
from polars_eval._uncertainty.cell_draws import Cells, cell_ends
from polars_eval._uncertainty.closed_ends import closed_ends
from polars_eval._uncertainty.closed_forms import FOR_AUC, closed_forms
from polars_eval._uncertainty.gathering import cell_rows, role_of, sample_rows
from polars_eval._uncertainty.methods import RESAMPLED, no_unequal_weights
from polars_eval._uncertainty.sizes import Sizes, sizes_of

# From this many rows, the bias of an average over a few dozen classes is small against its noise.
_LARGE = 5000
_SORTED = (roc_auc, gini, average_precision, ks)

# For each metric, the rows of the table of metrics that a method is to fill.
Cases: TypeAlias = Mapping[Metric, Array]
Way: TypeAlias = Callable[[Cases], Sequence[Array]]


@dataclass(frozen=True, eq=False)
class Finder:
    """The intervals of one table of metrics, which has a single average, at several tails."""

    evaluator: Evaluator
    values: pl.DataFrame
    tails: Array
    settings: Settings

    def find(self, metrics: Sequence[Metric], asked: str) -> dict[Metric, tuple[Array, pl.Series]]:
        """Each metric's ends, and the name of the method for each."""
        if asked in ("clopper_pearson", *FOR_AUC) and self._sizes.unequal.any():
            raise no_unequal_weights(asked)
        named = None if asked == "auto" else pl.repeat(asked, len(self.values), eager=True)
        methods = {m: self._defaults(m) if named is None else named for m in metrics}
        work: dict[tuple[Way, str, frozenset[str]], dict[Metric, Array]] = {}
        by_name = partial(self._named, asked)
        for metric, names in methods.items():
            for name in names.unique():
                wanted = ((names == name) & self.values[metric.name].is_not_null()).to_numpy()
                if wanted.any():
                    way = self._way(metric, name) if named is None else by_name
                    unread = unread_by(metric, self.evaluator.log)
                    work.setdefault((way, role_of(metric), unread), {})[metric] = wanted
        ends = {m: np.full((2, len(self.tails), len(self.values)), np.nan) for m in metrics}
        with np.errstate(all="ignore"):  # what is undefined is NaN throughout
            for (way, *_), share in work.items():
                for (metric, wanted), found in zip(share.items(), way(share), strict=True):
                    found = self._tidied(metric, found) if named is None else found
                    ends[metric] = np.where(wanted, found, ends[metric])
        return {metric: (ends[metric], methods[metric]) for metric in metrics}

    def _defaults(self, metric: Metric) -> pl.Series:
        log, average = self.evaluator.reading.log, self.evaluator.how.average
        default = self._default(metric)
        method = pl.lit(default)
        if default == "recentred" and is_smooth(metric, self.evaluator):
            method = pl.when(pl.col("n") < _LARGE).then(method).otherwise(pl.lit("influence"))
        if default == "influence":  # which an infinite value does not have
            is_infinite = self.values[metric.name].is_infinite()
            method = pl.when(is_infinite).then(pl.lit(metric.resampling)).otherwise(method)
        if not log.has("cluster") and (closed := closed_forms(metric, average)):
            method = pl.when(self._sizes.unequal).then(method).otherwise(pl.lit(closed[0]))
        return self.values.select("n").with_columns(method=method)["method"]

    def _default(self, metric: Metric) -> str:
        average = self.evaluator.how.average
        if own := metric.own_interval(self.evaluator.reading.log, average):
            return own.method
        if metric is ks and average != "micro":
            return "ks"
        if metric in (roc_auc, gini) and average in ONE_CLASS:
            return "delong_newcombe"
        if role_of(metric) == "labels":
            if metric.per_class and average in ONE_CLASS:
                return "cells"
            if metric.is_rate and not is_plain_mean(metric, average):
                return "recentred"
        return "influence" if is_smooth(metric, self.evaluator) else metric.resampling

    def _way(self, metric: Metric, method: str) -> Way:
        if metric.own_interval(self.evaluator.reading.log, self.evaluator.how.average):
            return self._own
        if metric in _SORTED and method != metric.resampling:
            return self._of_ranks
        ways = {
            "wilson": self._wilson,
            "cells": self._of_cells,
            "influence": self._of_influence,
            "recentred": self._recentred,
        }
        return ways.get(method, self._bootstrap)

    def _tidied(self, metric: Metric, ends: Array) -> Array:
        """Within the range, and around the estimate, which a biased metric can leave outside."""
        estimate, (least, most) = self._estimate(metric), metric.range or (-inf, inf)
        lower, upper = ends.clip(least, most)
        return np.array([np.minimum(lower, estimate), np.maximum(upper, estimate)])

    def _estimate(self, metric: Metric) -> Array:
        return self.values[metric.name].to_numpy()

    @cached_property
    def _sizes(self) -> Sizes:
        return sizes_of(self.evaluator.reading, self.evaluator.how.average)

    @cached_property
    def _by_role(self) -> dict[str, Influences]:
        return {}

    def _rows(self, wanted: Cases) -> Influences:
        reading, role = self.evaluator.reading, role_of(next(iter(wanted)))
        are_cells = role == "labels" and not reading.log.has("cluster")
        role = "held" if reading.rows and not are_cells else role
        if role not in self._by_role:
            rows = cell_rows(reading) if are_cells else sample_rows(reading, role)
            rows = rows.filter(has_weight(rows.columns))
            self._by_role[role] = Influences(
                self.evaluator, Design(rows, len(reading.groups)), rows
            )
        return self._by_role[role]

    # The ways. Each gives the ends of every metric that it is asked for.

    def _own(self, wanted: Cases) -> list[Array]:
        reading, average = self.evaluator.reading, self.evaluator.how.average
        table = group_table(reading, average)
        keys = [*reading.keys, *["class"] * (average == "none")]

        def ends(metric: Metric, tail: float) -> Array:
            own = metric.own_interval(reading.log, average)
            assert own is not None
            found = join(table, own.ends(reading, 1 - 2 * tail).lazy(), keys)
            return run(found.select(pl.col("lower", "upper").cast(pl.Float64))).to_numpy().T

        return [np.stack([ends(m, float(tail)) for tail in self.tails], axis=1) for m in wanted]

    def _closed(self, metric: Metric, method: str) -> Array:
        return closed_ends(metric, method, self.values, self._sizes, self.tails)

    def _wilson(self, wanted: Cases) -> list[Array]:
        return [self._closed(metric, "wilson") for metric in wanted]

    def _of_ranks(self, wanted: Cases) -> list[Array]:
        # Rows of equal weight give the AUC's variance in the estimate's own sort.
        log, average = self.evaluator.reading.log, self.evaluator.how.average
        is_plain = average in ONE_CLASS and not log.has("cluster") and not self._sizes.unequal.any()
        ends: dict[Metric, Array] = {}
        if is_plain and roc_auc in wanted:
            ends[roc_auc] = self._closed(roc_auc, "delong_newcombe")
        if others := [metric for metric in wanted if metric not in ends]:
            ends |= zip(others, ranking_ends(others, self._rows(wanted), self.tails), strict=True)
        return [ends[metric] for metric in wanted]

    def _of_cells(self, wanted: Cases) -> Sequence[Array]:
        tables = np.any(list(wanted.values()), axis=0)
        if not self.evaluator.log.has("cluster"):
            sums = (t.select(COUNTS).to_numpy() for t in (self._sizes.counts, self._sizes.squares))
            return list(cell_ends(list(wanted), Cells.of_rows(*sums), tables, self.tails))
        rows, classes = self._rows(wanted), self.evaluator.classes
        sides = (rows.rows.select(self.evaluator.sides(k)) for k in classes)
        each = (Cells.of_design(rows.design, *(s.to_numpy() for s in own)) for own in sides)
        ends = [
            cell_ends(list(wanted), cells, own, self.tails)
            for cells, own in zip(each, tables.reshape(-1, len(classes)).T, strict=True)
        ]
        return list(np.stack(ends, axis=-1).reshape(len(wanted), 2, len(self.tails), -1))

    def _of_influence(self, wanted: Cases) -> list[Array]:
        rows = self._rows(wanted)
        return [influence_ends(m, rows, self._estimate(m), self.tails) for m in wanted]

    def _recentred(self, wanted: Cases) -> list[Array]:
        """Resamples fall as far short of the estimate as the estimate does of the truth."""
        rows, metrics = self._rows(wanted), list(wanted)
        groups = np.flatnonzero(np.any(list(wanted.values()), axis=0))
        moments = bootstrap_moments(
            self.evaluator, self._sample(wanted), metrics, groups, self.settings
        )
        ends, size = [], rows.design.size
        for metric, (mean, variance) in zip(metrics, moments, strict=True):
            estimate, variance = self._estimate(metric), variance * size / (size - 1)
            ends.append(bounded_ends(metric, rows, estimate, mean - estimate, variance, self.tails))
        return ends

    def _bootstrap(self, wanted: Cases) -> list[Array]:
        accelerated = [metric for metric in wanted if metric.resampling == "bca"]
        return self._resampled(wanted, self._sample(wanted), accelerated)

    def _named(self, method: str, wanted: Cases) -> list[Array]:
        if method not in RESAMPLED:
            return [self._closed(metric, method) for metric in wanted]
        rows = sample_rows(self.evaluator.reading, role_of(next(iter(wanted))))
        return self._resampled(wanted, rows, list(wanted) if method == "bca" else [])

    def _resampled(self, wanted: Cases, rows: pl.DataFrame, bca: list[Metric]) -> list[Array]:
        estimates = {m: np.where(own, self._estimate(m), np.nan) for m, own in wanted.items()}
        return bootstrap_ends(self.evaluator, rows, estimates, self.settings, self.tails, bca)

    def _sample(self, wanted: Cases) -> pl.DataFrame:
        """Only the columns that the metrics read, so that no other metric changes their draws."""
        reading, role = self.evaluator.reading, role_of(next(iter(wanted)))
        if role == "labels" and not reading.log.has("cluster"):
            return cell_rows(reading, whole=True)
        return sample_rows(reading, role)
