"""The mean of a value that few rows have, with a proxy that all have: PPI++ (Angelopoulos et al.).

It is the mean of the known values, moved along their regression on the proxy to where the proxy's
mean over all rows lies. So a bias of the proxy cancels.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._inputs.arguments import Average, Needs
from polars_eval._metrics.kinds.regression import RegressionMetric
from polars_eval._tables.row_sums import Rows

if TYPE_CHECKING:
    from polars_eval._arrays import Array
    from polars_eval._statistics.design import Design

_ROUNDING = 1e-12  # a variance below this share of the mean square is none


def _sharpened(r: Rows) -> pl.Expr:
    proxy, value = r.truth, r.pred
    beside, known = proxy + 0 * value, r.sum(1 + 0 * value)  # null where the value is
    mean, centre, square = (r.sum(x) / known for x in (value, beside, beside**2))
    variance, covariance = square - centre**2, r.sum(value * proxy) / known - mean * centre
    slope = pl.when(variance > _ROUNDING * square).then(covariance / variance).otherwise(0)
    slope = slope.clip(0, r.total / (r.total - known).clip(0))  # PPI++'s λ within 0 and 1
    return (mean + slope * (r.mean(proxy) - centre)).clip(-r.max(-value), r.max(value))


@dataclass(frozen=True, eq=False, repr=False)
class ProxiedMean(RegressionMetric):
    """Its `columns` are the proxy and then the value, which a row may lack."""

    formula: Callable[[Rows], pl.Expr] = field(init=False, default_factory=lambda: _sharpened)

    def needs(self, averages: Sequence[Average]) -> Needs:
        return replace(super().needs(averages), optional=frozenset(self.inputs[1:]))

    def few_known(self, design: "Design", rows: pl.DataFrame) -> tuple["Array", "Array", "Array"]:
        import numpy as np

        proxy, values = (rows[name].to_numpy() for name in self.inputs)
        is_known, by_row = ~np.isnan(values), design.by_row
        known = design.sum(is_known)

        def mean(of_known: "Array") -> "Array":
            return np.asarray(design.sum(np.where(is_known, of_known, 0)) / known)

        away, error = proxy - by_row(mean(proxy)), values - by_row(mean(values))
        variance, gap = mean(away**2), design.sum(away) / design.total
        free = np.where(variance > _ROUNDING * mean(proxy**2), mean(away * error) / variance, 0)
        slope = free.clip(0, design.total / (design.total - known).clip(0))
        # A known row also tilts the line, which matters where they are unlike the others.
        tilt = 1 + away * by_row(np.where((slope == free) & (slope > 0), gap / variance, 0))
        residual = np.where(is_known, (error - by_row(slope) * away) * tilt / by_row(known), 0)
        return values, residual, by_row(slope / design.total) * (away - by_row(gap))
