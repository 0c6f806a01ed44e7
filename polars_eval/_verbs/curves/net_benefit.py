"""The net benefit of treating the rows on one side of each threshold, and its interval.

Arrays end in an axis of the groups and one of the thresholds. Before those may come the side
(treated, spared), and before that the class (positive, negative).
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import join, run
from polars_eval._results import DECISION_CURVE
from polars_eval._statistics.basics import normal_quantile, quietly
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Design
from polars_eval._statistics.estimate import t_reach
from polars_eval._statistics.families import ROUNDING
from polars_eval._tables.sweep import SQUARES
from polars_eval._verbs.curves.buckets import every_bucket

_CLASSES = ("tp", "fp")
_TREATED, _SPARED = range(2)


@quietly
def net_benefits(
    at: Sequence[float], level: float, buckets: pl.DataFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    """From the sums by bucket to the result of `decision_curve`."""
    buckets = buckets.filter(pl.col("weight") > 0)
    grid = run(every_bucket(buckets, keys, at).filter(pl.col("bucket") > 0).drop("bucket"))
    groups = grid.gather_every(len(at)).select(*keys, group=pl.int_range(pl.len()))
    cells = _Cells(run(join(buckets.lazy(), groups.lazy(), keys)), len(groups), np.array(at))
    treated, spared = cells.benefit(_TREATED, level), cells.benefit(_SPARED, level)
    # Treating all is the benefit of both sides, so the model's lead is what it forgoes.
    columns = np.array([*treated, treated[0] + spared[0], *(0 - spared[[0, 2, 1]])])  # no -0.0
    _, *names = DECISION_CURVE.columns
    values = pl.DataFrame(columns.reshape(len(names), -1).T, names, orient="row").fill_nan(None)
    return grid.hstack(values).lazy().drop_nulls("net_benefit")


class _Cells:
    """The confusion matrix at each threshold: its weights as shares, and their squares."""

    def __init__(self, buckets: pl.DataFrame, n_groups: int, at: Array) -> None:
        self._buckets, self._odds = buckets.sort("bucket"), at / (1 - at)
        self._design = Design.of(self._buckets.rename({"weight": "n"}), n_groups)
        self._total = self._design.total[:, None]
        self._weights, squares = (
            np.array([self._by_side(self._buckets[name].to_numpy()) for name in names])
            for names in (
                _CLASSES,
                SQUARES if SQUARES[0] in buckets else _CLASSES,
            )
        )
        self._squares = squares / self._total

    def benefit(self, side: int, level: float) -> Array:
        """Its value, lower limit and upper limit."""
        worth = np.zeros((2, 2, 1, len(self._odds)))
        worth[0, side], worth[1, side] = 1, -self._odds
        value, squares = _over_cells(self._weights * worth), self._squares
        if self._design.clusters is not None:
            between = self._between_clusters(side, [*worth[:, side], -value])
            within = _over_cells(squares * (worth - value) ** 2)
            is_spread = within > ROUNDING * _over_cells(squares)
            squares = squares * np.where(is_spread, between / within, 1).clip(1)
        reach = t_reach(normal_quantile(level), self._design.degrees)[:, None]
        lower, upper = _gamma_limits(self._weights, squares, worth, reach)
        return np.array([value, lower.clip(-self._odds, value), upper.clip(value, 1)])

    def _by_side(self, amounts: Array) -> Array:
        """From an amount for each row of the buckets to its sums, as shares of the total weight."""
        width = len(self._odds) + 1
        slots = self._design.group * width + self._buckets["bucket"].to_numpy()
        sums = add_up(slots, len(self._total) * width, amounts).reshape(-1, width) / self._total
        return np.array([sums[:, :0:-1].cumsum(axis=1)[:, ::-1], sums[:, :-1].cumsum(axis=1)])

    def _between_clusters(self, side: int, factors: Sequence[Array]) -> Array:
        """The variance, where a cluster's influence is its two classes and its size by `factors`.

        The sum of their squares moves by 2 × step × midpoint as a bucket joins the side. Running
        totals of that need no table of clusters × thresholds.
        """
        design, classes = self._design, pl.col(_CLASSES)
        assert design.clusters is not None
        sizes, cluster = design.influence(np.ones(len(design.group))), design.clusters.of_row
        inflation = (sizes / add_up(cluster, len(sizes), design.weight))[cluster]
        running = classes.cum_sum(reverse=side == _TREATED).over(pl.Series(cluster))
        steps, middles = (
            self._buckets.select(x).to_numpy().T * inflation
            for x in (classes, running - classes / 2)
        )
        variance = factors[-1] ** 2 * design.over_units(sizes, sizes)[:, None] / self._total
        for step, own in zip(steps, factors[:2], strict=True):
            for middle, other in zip([*middles, sizes[cluster]], factors, strict=True):
                variance += 2 * own * other * self._by_side(step * middle)[side]
        return np.asarray(variance / self._total)


def _gamma_limits(weights: Array, squares: Array, worth: Array, reach: Array) -> Array:
    """Wilson and Hilferty's quantiles of a gamma variable with the benefit's first three moments.

    Each cell gets half a row more. For equal weights, the moments are then a Dirichlet's.
    """
    row = squares.sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    row = np.where(np.isnan(row), row[::-1], row)  # a class without rows borrows the other's weight
    weights, squares = weights + row / 2, squares + row**2 / 2
    mass = _over_cells(weights)
    mean, size = _over_cells(weights * worth) / mass, mass**2 / _over_cells(squares)
    gaps = (worth - mean) / mass
    variance = _over_cells(squares * gaps**2) * size / (size + 1)
    third = 2 * _over_cells((squares * gaps) ** 2 * gaps / weights)
    skewness = third * size**2 / ((size + 1) * (size + 2)) / variance**1.5
    shift = np.array([-reach, reach]) / 6 - skewness / 36
    return np.asarray(
        mean + variance**0.5 * 2 * shift * (3 + skewness * shift * (3 + skewness * shift))
    )


def _over_cells(values: Array) -> Array:
    return np.asarray(values.sum(axis=(0, 1)))
