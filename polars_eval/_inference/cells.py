"""The limits of any formula of TP, FP, FN and TN, from what the four counts could be.

Each count is given Jeffreys' gamma distribution, which has room for an error that the sample lacks.
The draws are a fixed lattice, so they need no seed, and their cost does not grow with the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from math import nan

import numpy as np
import polars as pl
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.special import gammaincinv, ndtr, ndtri

from polars_eval._arrays import Array
from polars_eval._metrics.metric import Metric
from polars_eval._plans import run
from polars_eval._results import COUNTS
from polars_eval._statistics.design import Design
from polars_eval._statistics.estimate import Estimate, cluster_influences, t_reach
from polars_eval._statistics.families import ROUNDING, Quantiles, proportion
from polars_eval._tables.counts import COUNT_COLUMNS
from polars_eval._tables.kernel.threads import in_threads

STEP = 1e-6  # of a central difference, near the cube root of Float64's precision
_TINY = 1e-300
# Korobov's lattice. This generator places the 95% limits to about 1% of the margin.
_POINTS, _GENERATOR = 2039, 972
# Chebyshev's normal scores, at which a gamma quantile is exact. The lattice's lie within 3.5.
_GRID = 3.5 * chebpts1(11)
_TABLES_AT_ONCE, _TABLES_PER_THREAD = 512, 16
_OTHER_OF_CLASS = [2, 3, 0, 1]  # TP and FN are the positives, FP and TN the negatives
_OF_OTHER_CLASS = [1, 0, 3, 2]


@dataclass(frozen=True, eq=False)
class Cells:
    """Confusion tables, a line each: the sums of their rows' weights, and of the squares.

    Attributes:
        rows: With clusters, the design of the rows, and the cell of each.
    """

    weights: Array
    squares: Array
    rows: tuple[Design, Array] | None = None

    @classmethod
    def of_rows(cls, design: Design, cell: Array) -> "Cells":
        weights = design.sums_by(cell, 4)
        squares = (
            weights if design.importance is None else design.sums_by(cell, 4, design.importance)
        )
        return cls(weights, squares, (design, cell) if design.clusters else None)

    def estimates(
        self, metrics: Sequence[Metric], values: Sequence[Array], is_plain: Array
    ) -> list[Estimate]:
        """A proportion of plain rows has Wilson's limits, so only the others are drawn."""
        slopes = [self.slopes(metric) for metric in metrics]
        variances = [self._variance(own) for own in slopes]
        trials = [self.trials(metric) for metric in metrics]
        wanted = [
            ~np.isnan(v) & (n is None or ~is_plain) for v, n in zip(values, trials, strict=True)
        ]
        if self.rows is None:
            tables = self._quantiles(metrics, np.array(wanted), np.ones(len(self.weights)))
        else:
            effects = map(self._design_effect, slopes, variances)
            tables = [
                self._quantiles([m], w[None], e)[0]
                for m, w, e in zip(metrics, wanted, effects, strict=True)
            ]
        return [
            self._estimate(*own, is_plain)
            for own in zip(values, slopes, variances, tables, trials, strict=True)
        ]

    def trials(self, metric: Metric) -> Array | None:
        """For a proportion, the effective number of rows in its denominator."""
        if (trials := metric.denominator(COUNT_COLUMNS)) is None:
            return None
        weights, squares = (_evaluated(trials, x) for x in (self.weights, self.squares))
        return np.asarray(weights * (weights / squares))

    def slopes(self, metric: Metric) -> Array:
        """The derivative by each cell's weight, where the total stays."""
        steps = STEP * self.weights
        moved = self.weights + np.multiply.outer([1, -1], np.eye(4)[:, None] * steps)
        up, down = _evaluated(metric.of(COUNT_COLUMNS), moved.reshape(-1, 4)).reshape(2, 4, -1)
        slopes = np.where(steps > 0, (up - down).T / (2 * steps), 0)
        return np.asarray(slopes - np.average(slopes, 1, self.weights + _TINY, keepdims=True))

    def _estimate(
        self,
        value: Array,
        slopes: Array,
        variance: Array,
        table: Quantiles,
        trials: Array | None,
        is_plain: Array,
    ) -> Estimate:
        degrees, influences = np.full(len(value), np.inf), None
        if self.rows is not None:
            design, _ = self.rows
            degrees, influences = (
                design.degrees,
                cluster_influences(design, self._influence(slopes)),
            )

        def rule(z: Array, at: Array) -> Array:
            return table.at(np.c_[[-1, 1]] * t_reach(z, degrees[at]), at)

        found = Estimate(
            value, variance, rule, "cells", nan if trials is None else trials, influences=influences
        )
        return found if trials is None else found.where(is_plain, proportion(value, trials))

    @cached_property
    def _cell_influences(self) -> Array:
        assert self.rows is not None
        design, cell = self.rows
        return design.stratified(cell % 2 == 0).influence_of_parts(cell, 4)

    def _influence(self, slopes: Array) -> Array:
        """Of each cluster."""
        assert self.rows is not None
        return np.asarray(
            np.einsum("cu,uc->u", self._cell_influences, self.rows[0].by_unit(slopes))
        )

    def _variance(self, slopes: Array) -> Array:
        if self.rows is not None:
            return self.rows[0].spread(self._influence(slopes)).variance
        count = len(slopes)
        design = Design.of_sums(
            np.arange(count).repeat(4), count, self.weights.ravel(), self.squares.ravel()
        )
        return design.spread(design.influence(slopes.ravel())).variance

    def _design_effect(self, slopes: Array, variance: Array) -> Array:
        """How many rows are worth one. Without an error to tell by, a whole cluster's are."""
        assert self.rows is not None
        design, independent = self.rows[0], (slopes**2 * self.squares).sum(axis=1)
        is_shown = independent > ROUNDING**1.5 * self.squares.sum(axis=1) / design.total**2
        return np.where(is_shown, variance / independent, design.rows / design.size).clip(1)

    def _quantiles(
        self, metrics: Sequence[Metric], wanted: Array, effect: Array
    ) -> list[Quantiles]:
        found = [Quantiles.empty(len(effect), _POINTS) for _ in metrics]
        tables = np.flatnonzero(wanted.any(axis=0) & np.isfinite(effect) & self.weights.any(axis=1))
        asked = np.flatnonzero(wanted.any(axis=1)).tolist()
        formulas = [metrics[i].of(COUNT_COLUMNS).alias(str(i)) for i in asked]
        for first in range(0, len(tables), _TABLES_AT_ONCE):
            some = tables[first : first + _TABLES_AT_ONCE]
            shares = np.array_split(some, -(len(some) // -_TABLES_PER_THREAD))
            work = 4 * len(some) * _POINTS
            draws = in_threads(
                lambda own: self._draw(own, effect[own]).reshape(4, -1), shares, work
            )
            frame = pl.concat(pl.DataFrame(dict(zip(COUNTS, own, strict=True))) for own in draws)
            values = run(frame.lazy().with_columns(formulas).drop(COUNTS), work)
            for index, column in zip(asked, values, strict=True):
                lines = np.array_split(column.to_numpy().reshape(-1, _POINTS), len(shares))
                found[index].table[some] = np.vstack(
                    [q.table for q in in_threads(Quantiles.of, lines, work)]
                )
        return found

    def _draw(self, some: Array, effect: Array) -> Array:
        """By cell, table and point. A class without rows borrows the other's weight."""
        total = self.weights[some].sum(axis=1, keepdims=True)
        shares, squares = (
            self.weights[some] / total,
            self.squares[some] / total / total * effect[:, None],
        )
        row = (squares + squares[:, _OTHER_OF_CLASS]) / (shares + shares[:, _OTHER_OF_CLASS])
        row = np.where(np.isnan(row), row[:, _OF_OTHER_CLASS], row)
        mean, variance = shares + row / 2, squares + row**2 / 2
        draws = np.array(list(map(_gamma, (mean**2 / variance).T, range(4))))
        draws *= mean.T[..., None]
        return np.asarray(draws * (total / draws.sum(axis=0)))


def _evaluated(formula: pl.Expr, counts: Array) -> Array:
    return pl.DataFrame(counts, COUNTS, orient="row").select(formula).to_series().to_numpy()


def _gamma(shapes: Array, dimension: int) -> Array:
    """Gamma variables of mean 1, a line for each shape, along one dimension of the lattice."""
    logs = np.log(gammaincinv(shapes[:, None], ndtr(_GRID)) / shapes[:, None])
    return np.asarray(np.exp(np.einsum("tg,gp->tp", logs, _interpolation(dimension))))


@cache
def _interpolation(dimension: int) -> Array:
    """From values on the grid to those at the lattice's normal scores."""
    scores = ndtri(
        (np.arange(_POINTS) * pow(_GENERATOR, dimension, _POINTS) % _POINTS + 0.5) / _POINTS
    )
    known, wanted = (chebvander(own / _GRID[-1], len(_GRID) - 1) for own in (_GRID, scores))
    return np.linalg.solve(known.T, wanted.T)
