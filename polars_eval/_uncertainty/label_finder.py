"""The intervals of a multilabel log: the same methods, with the row as the unit."""

from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._kinds.metric import Metric
from polars_eval._plans import run
from polars_eval._resampling.design import Design
from polars_eval._resampling.influence import Influences
from polars_eval._resampling.units import has_weight, weights_differ
from polars_eval._tables.counts import group_table
from polars_eval._uncertainty.finder import Cases, Finder, Way
from polars_eval._uncertainty.gathering import role_of, sample_rows
from polars_eval._uncertainty.sizes import Sizes


class LabelFinder(Finder):
    """It has no cells to stand for the rows, so it holds those."""

    def _defaults(self, metric: Metric) -> pl.Series:
        # Only a row's exact match is a proportion. The Hamming loss varies much less than one.
        if self._is_over_rows(metric) and not metric.is_all_or_nothing:
            is_infinite = self.values[metric.name].is_infinite().fill_null(False)
            return is_infinite.replace_strict({True: metric.resampling, False: "influence"})
        return super()._defaults(metric)

    def _default(self, metric: Metric) -> str:
        return "influence" if self._is_over_rows(metric) else super()._default(metric)

    def _way(self, metric: Metric, method: str) -> Way:
        if method == "influence" and self._is_over_rows(metric):
            return self._of_influence
        return super()._way(metric, method)

    def _is_over_rows(self, metric: Metric) -> bool:
        return metric.is_over_rows(self.evaluator.how.average)

    def _rows(self, wanted: Cases) -> Influences:
        return self._held

    def _sample(self, wanted: Cases) -> pl.DataFrame:
        return sample_rows(self.evaluator.reading, role_of(next(iter(wanted))))

    @cached_property
    def _held(self) -> Influences:
        rows = sample_rows(self.evaluator.reading, "held")
        rows = rows.filter(has_weight(rows.columns))
        return Influences(self.evaluator, Design(rows, len(self.evaluator.reading.groups)), rows)

    @cached_property
    def _sizes(self) -> Sizes:
        evaluator, average = self.evaluator, self.evaluator.how.average
        plain = run(group_table(evaluator.reading, average))
        if not evaluator.log.has("importance"):
            return Sizes(plain, plain, pl.repeat(False, len(plain), eager=True), average)
        design, importance = self._held.design, pl.col("importance").cast(pl.Float64)
        rows = design.rows.with_columns(replicate="group", weight=pl.col("n") * importance**2)
        squares = run(group_table(evaluator.reweighted(rows, design.n_groups), average))
        unequal = np.zeros(design.n_groups, bool)
        found = rows.group_by("group").agg(weights_differ(importance.min(), importance.max()))
        unequal[found["group"].to_numpy()] = found["importance"].to_numpy()
        return Sizes(plain, squares, pl.Series(unequal[squares["replicate"].to_numpy()]), average)
