"""An estimate for each of some *cases*, such as the groups, and its limits at any level."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import inf, nan
from typing import TypeAlias

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import ndtr, stdtrit

from polars_eval._arrays import Array
from polars_eval._statistics.basics import Range, normal_quantile
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Design

# From how many normal standard errors to reach, and the positions of some cases, to their lower
# and upper limits as two lines. NaN is no limit.
Rule: TypeAlias = Callable[[Array, Array], Array]


@dataclass(frozen=True, eq=False)
class Estimate:
    """Undefined values are NaN throughout.

    Attributes:
        variance: NaN where the method has none.
        rule: Its family's limits.
        method: What a result calls that family, for all cases or for each.
        size: The effective number of units that it rests on.
        tail_rule: Takes the place of `rule` in a test, where that is too bold far out.
        influences: With clusters, what each adds to a case: `case`, `cluster` and `influence`.
    """

    value: Array
    variance: Array
    rule: Rule
    method: str | Array
    size: Array | float = nan
    tail_rule: Rule | None = None
    influences: Callable[[], pl.DataFrame] | None = None

    @property
    def cases(self) -> Array:
        return np.arange(len(self.value))

    @property
    def methods(self) -> pl.Series:
        return pl.Series(np.broadcast_to(self.method, self.value.shape), dtype=pl.String)

    @property
    def std_error(self) -> Array:
        return np.asarray(np.sqrt(self.variance) + 0 * self.value)

    def limits(self, level: float) -> Array:
        """Equal limits claim a certainty that no sample gives, so they are none."""
        lower, upper = self.rule(np.full(len(self.value), normal_quantile(level)), self.cases)
        is_none = (lower >= upper) | np.isnan(self.value)
        return np.where(is_none, np.nan, [lower, upper])

    def table(self, level: float) -> pl.DataFrame:
        """`estimate`, `std_error`, `lower`, `upper` and `method`."""
        lower, upper = self.limits(level)
        columns = {
            "estimate": self.value,
            "std_error": self.std_error,
            "lower": lower,
            "upper": upper,
        }
        return pl.DataFrame(columns | {"method": self.methods}, nan_to_null=True)

    def within(self, bounds: Range | None) -> "Estimate":
        """With limits in the range, and around the value, which a biased one can lie outside."""

        def tidied(rule: Rule) -> Rule:
            def limits(z: Array, at: Array) -> Array:
                lower, upper = rule(z, at).clip(*bounds or (-inf, inf))
                return np.array(
                    [np.minimum(lower, self.value[at]), np.maximum(upper, self.value[at])]
                )

            return limits

        return replace(
            self, rule=tidied(self.rule), tail_rule=self.tail_rule and tidied(self.tail_rule)
        )

    def where(self, chosen: Array, other: "Estimate") -> "Estimate":
        """With another method for the `chosen` cases."""
        chosen = chosen & ~np.isnan(self.value)
        if not chosen.any():
            return self

        def either(mine: Rule, theirs: Rule) -> Rule:
            if chosen.all():
                return theirs
            return lambda z, at: np.where(chosen[at], theirs(z, at), mine(z, at))

        return replace(
            self,
            variance=np.where(chosen, other.variance, self.variance),
            rule=either(self.rule, other.rule),
            tail_rule=either(self.tail_rule or self.rule, other.tail_rule or other.rule),
            method=np.where(chosen, other.method, self.method),
            size=np.where(chosen, other.size, self.size),
        )

    def take(self, cases: Array) -> "Estimate":
        """These cases, in this order. -1 is one without a value."""
        found = np.flatnonzero(cases >= 0)
        weights = csr_array(
            (np.ones(len(found)), (found, cases[found])), (len(cases), len(self.value))
        )
        value, variance, size = (
            np.append(own, np.nan)[cases]
            for own in np.broadcast_arrays(self.value, self.variance, self.size)
        )
        return Estimate(
            value,
            variance,
            _mean_of(self.rule, weights),
            np.append(np.broadcast_to(self.method, self.value.shape), "")[cases],
            size,
            self.tail_rule and _mean_of(self.tail_rule, weights),
        )

    def averaged(self, weights: csr_array, value: Array) -> "Estimate":
        """A mean of the cases for each line of weights. Its limits hold however they correlate."""
        return Estimate(value, value * np.nan, _mean_of(self.rule, weights), self.method)

    @classmethod
    def of_classes(cls, parts: Sequence["Estimate"]) -> "Estimate":
        """From an estimate by group for each class to one by group and then class."""
        if len(parts) == 1:
            return parts[0]

        def rule(z: Array, at: Array) -> Array:
            found, (group, place) = np.empty((2, len(at))), np.divmod(at, len(parts))
            for index in np.unique(place):
                own = place == index
                found[:, own] = parts[index].rule(z[own], group[own])
            return found

        def influences() -> pl.DataFrame:
            tables = (part.influences() for part in parts if part.influences)
            case = pl.col("case") * len(parts)
            return pl.concat(t.with_columns(case + index) for index, t in enumerate(tables))

        value, variance = (
            np.stack([getattr(p, n) for p in parts], 1).ravel() for n in ("value", "variance")
        )
        return cls(
            value, variance, rule, parts[0].method, influences=parts[0].influences and influences
        )


def t_reach(z: Array | float, degrees: Array | float) -> Array:
    """How many estimated standard errors are as rarely exceeded as `z` known ones."""
    return np.where(np.isinf(degrees), z, -stdtrit(np.asarray(degrees), ndtr(-np.asarray(z))))


def cluster_influences(design: Design, influence: Array) -> Callable[[], pl.DataFrame] | None:
    """For `Estimate.influences`, where the cases are the design's groups."""
    clusters = design.clusters
    if clusters is None:
        return None
    columns = {"case": clusters.group.astype(np.int64), "cluster": clusters.names}
    return lambda: pl.DataFrame(columns | {"influence": influence})


def _mean_of(rule: Rule, weights: csr_array) -> Rule:
    def limits(z: Array, at: Array) -> Array:
        parts = weights[at].tocoo()
        found = rule(z[parts.row], parts.col.astype(np.intp))
        return np.array(
            [
                add_up(parts.row, len(at), np.where(known, own, 0), parts.data)
                / add_up(parts.row, len(at), known, parts.data)
                for own, known in zip(found, ~np.isnan(found), strict=True)
            ]
        )

    return limits
