"""The interval of any formula of TP, FP, FN and TN, from what the four counts could be.

Each count is given Jeffreys' gamma distribution, which has room for an error that the sample lacks.
The draws are a fixed lattice, so they need no seed, and their cost does not grow with the rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.special import gammaincinv, ndtr, ndtri

from polars_eval._arrays import Array
from polars_eval._kinds.metric import Metric
from polars_eval._resampling.design import Design
from polars_eval._results import COUNTS
from polars_eval._tables.counts import COUNT_COLUMNS
from polars_eval._uncertainty.ends import percentile_ends

# Korobov's lattice. This generator places the 95% ends to about 1% of the margin.
_POINTS, _GENERATOR = 2039, 972
_GRID = np.linspace(-5, 5, 41)  # normal scores at which a gamma quantile is exact
_TABLES_AT_ONCE = 32
_OTHER_OF_CLASS = [2, 3, 0, 1]  # TP and FN are the positives, FP and TN the negatives
_OF_OTHER_CLASS = [1, 0, 3, 2]


@dataclass(frozen=True, eq=False)
class Cells:
    """Confusion tables, a line each, as shares of their weight.

    Attributes:
        products: Each table's sums over its units of the product of two cells' shares.
        grain: For each cell, the share that one more row or clump of rows would have.
        size: With clusters, their effective number.
    """

    total: Array
    shares: Array
    products: Array
    grain: Array
    size: Array | None = None

    @classmethod
    def of_rows(cls, weights: Array, squares: Array) -> "Cells":
        """From the cells' sums of the weights and of their squares."""
        total = weights.sum(axis=1, keepdims=True)
        shares, squares = weights / total, squares / total / total
        return cls(total, shares, squares[..., None] * np.eye(4), _grain(shares, squares))

    @classmethod
    def of_design(cls, design: Design, is_positive: Array, is_flagged: Array) -> "Cells":
        cell = ~is_positive + 2 * (~is_flagged).astype(np.uint8)
        if not design.is_clustered:
            return cls.of_rows(design.sums_by(cell, 4), design.sums_by(cell, 4, design.importance))
        total = design.total[:, None]
        own = np.ascontiguousarray((design.per_cluster(cell, 4) / design.by_unit(total)).T)
        products = np.empty((design.n_groups, 4, 4))
        for i, j in zip(*np.triu_indices(4), strict=True):
            products[:, i, j] = products[:, j, i] = design.over_units(own[i], own[j])
        shares = np.array([design.over_units(cell) for cell in own]).T
        squares = (
            shares
            if design.importance is None
            else design.sums_by(cell, 4, design.importance) / total
        )
        grain = _grain(shares, squares / total)
        size = np.where(design.n_units > 1, design.size, np.nan)
        return cls(total, shares, products, _clumps(shares, products, grain), size)


def _grain(shares: Array, squares: Array) -> Array:
    """Σw² / Σw in the cell's actual class or, if that has no rows, in the other."""
    grain = (squares + squares[:, _OTHER_OF_CLASS]) / (shares + shares[:, _OTHER_OF_CLASS])
    return np.asarray(np.where(np.isnan(grain), grain[:, _OF_OTHER_CLASS], grain))


def _clumps(shares: Array, products: Array, grain: Array) -> Array:
    """Errors come in clumps: as large as the clusters' spread implies, or else whole clusters."""
    cells, others = np.arange(4), _OTHER_OF_CLASS
    own, both, other = (products[:, i, j] for i, j in ([cells] * 2, (cells, others), [others] * 2))
    of_class = shares + shares[:, others]
    rate = shares / of_class
    spread = own * (1 - rate) ** 2 - 2 * both * rate * (1 - rate) + other * rate**2
    seen = np.where(shares * shares[:, others] > 0, spread / (shares * (1 - rate)), np.nan) / grain
    whole = (own + 2 * both + other) / of_class / grain
    factor = np.fmin(np.where(np.isnan(seen), seen[:, _OF_OTHER_CLASS], seen), whole)
    return np.asarray(grain * np.fmax(factor, 1))


def cell_ends(metrics: Sequence[Metric], cells: Cells, wanted: Array, tails: Array) -> Array:
    """The ends of each metric, for the `wanted` tables."""
    ends = np.full((len(metrics), 2, len(tails), len(wanted)), np.nan)
    formulas = [m.of(COUNT_COLUMNS).alias(str(i)) for i, m in enumerate(metrics)]
    is_known = np.isfinite(cells.grain.sum(axis=1) + (0 if cells.size is None else cells.size))
    tables = np.flatnonzero(wanted & is_known)
    for first in range(0, len(tables), _TABLES_AT_ONCE):
        some = tables[first : first + _TABLES_AT_ONCE]
        draws = pl.DataFrame(dict(zip(COUNTS, _draw(cells, some).reshape(4, -1), strict=True)))
        degrees = np.inf if cells.size is None else (cells.size[some] - 1).clip(1)
        for own, values in zip(ends, draws.with_columns(formulas).drop(COUNTS), strict=True):
            own[..., some] = percentile_ends(values.to_numpy().reshape(-1, _POINTS), tails, degrees)
    return ends


def _draw(cells: Cells, some: Array) -> Array:
    """By cell, table and point. With clusters, the cells move together, and as t does."""
    grain = cells.grain[some]
    covariance = cells.products[some] + (grain**2 / 2)[..., None] * np.eye(4)
    mean, variance = cells.shares[some] + grain / 2, np.einsum("tii->ti", covariance)
    scores = _normal_scores()[:4, None]
    if cells.size is not None:
        deviation = np.sqrt(variance)
        correlation = covariance / deviation[:, :, None] / deviation[:, None, :]
        mixing = np.linalg.cholesky(correlation + 1e-12 * np.eye(4))
        degrees = (cells.size[some] - 1).clip(1)
        stretch = (1 + 1 / degrees[:, None]) / np.sqrt(_gamma(degrees / 2, _normal_scores()[4:]))
        scores = np.einsum("tij,jp->itp", mixing, scores[:, 0]) * stretch
    shapes = (mean**2 / variance).T
    draws = np.array([_gamma(*pair) for pair in zip(shapes, scores, strict=True)])
    draws *= mean.T[..., None]
    return np.asarray(draws * (cells.total[some] / draws.sum(axis=0)))


def _gamma(shapes: Array, scores: Array) -> Array:
    """Gamma variables of mean 1, a line for each shape, at these normal scores."""
    logs = np.log(gammaincinv(shapes[:, None], ndtr(_GRID)) / shapes[:, None])
    place = (scores.clip(-30, 30) - _GRID[0]) / (_GRID[1] - _GRID[0])
    below = place.astype(np.intp).clip(0, len(_GRID) - 2)
    at = below + len(_GRID) * np.arange(len(shapes))[:, None]
    steps = np.diff(logs, axis=1, append=0)
    return np.asarray(np.exp(logs.take(at) + steps.take(at) * (place - below)))


@cache
def _normal_scores() -> Array:
    steps = np.array([pow(_GENERATOR, power, _POINTS) for power in range(5)])
    return np.asarray(ndtri((np.outer(steps, np.arange(_POINTS)) % _POINTS + 0.5) / _POINTS))
