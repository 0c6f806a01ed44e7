"""The net benefit of treating the rows on one side of each threshold, and its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._plans import over, ratio, run
from polars_eval._statistics.basics import normal_quantile

_POSITIVES, _NEGATIVES, _WEIGHT = map(pl.col, ("positives", "negatives", "weight"))
_ODDS = pl.col("threshold") / (1 - pl.col("threshold"))
# Each cell: whether it is on the side, its class, and what a row of it is worth.
_CELLS = (
    (True, "positive", pl.lit(1.0)),
    (True, "negative", -_ODDS),
    (False, "positive", pl.lit(0.0)),
    (False, "negative", pl.lit(0.0)),
)


def cluster_sums(buckets: pl.DataFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """What each bucket adds to the sums, over the clusters, of products of their running totals.

    Those give the variance between clusters at every threshold, without a row for each pair of a
    cluster and a threshold.
    """
    cluster, scale = [*keys, "cluster"], pl.col("scale")
    share = pl.col("own") / over(_WEIGHT.sum(), keys)
    parts = buckets.lazy().sort("bucket").with_columns(own=_WEIGHT.sum().over(cluster))
    # A cluster pulls the estimate towards itself by its share, and so seems that much less far off.
    parts = parts.with_columns(scale=ratio(1, 1 - share) ** 2)
    terms = {
        "own_squares": pl.col("own") * _WEIGHT,
        "own_own": scale * pl.col("own") * _WEIGHT,
        "own_positives": scale * pl.col("own") * _POSITIVES,
        "own_negatives": scale * pl.col("own") * _NEGATIVES,
    }
    for side, reverse in (("treated", True), ("spared", False)):
        p, n = (
            amount.cum_sum(reverse=reverse).over(cluster) for amount in (_POSITIVES, _NEGATIVES)
        )
        parts = parts.with_columns(p.alias(f"{side}_p"), n.alias(f"{side}_n"))
        p, n = pl.col(f"{side}_p"), pl.col(f"{side}_n")
        terms[f"{side}_pp"] = scale * _POSITIVES * (2 * p - _POSITIVES)
        terms[f"{side}_nn"] = scale * _NEGATIVES * (2 * n - _NEGATIVES)
        terms[f"{side}_pn"] = scale * (_POSITIVES * n + _NEGATIVES * (p - _POSITIVES))
    return parts.with_columns(**terms).group_by(*keys, "bucket").agg(pl.col(terms).sum())


@dataclass(frozen=True, eq=False)
class Side:
    """The rows that reach a threshold, or the others.

    It reads a row for every rising bucket, with its sums and the group's `total` weight.
    """

    is_treated: bool
    keys: Sequence[str]
    is_clustered: bool

    @property
    def name(self) -> str:
        return "treated" if self.is_treated else "spared"

    def add_benefit(self, table: pl.LazyFrame, level: float) -> pl.LazyFrame:
        """Add the column `name`, and its ends with the suffixes `_lower` and `_upper`.

        Each cell gets half a row more, and is taken as a gamma variable of its mean and variance.
        The ends are those of a gamma distribution with the first three moments of the benefit.
        """
        for index, (is_own, label, _) in enumerate(_CELLS):
            weight, squares = (self._running(f"{label}{n}", is_own) for n in ("s", "_squares"))
            table = table.with_columns(weight.alias(f"w{index}"), squares.alias(f"s{index}"))
        value = pl.col(self.name)
        table = table.with_columns(
            ((pl.col("w0") - _ODDS * pl.col("w1")) / pl.col("total")).alias(self.name)
        )
        table = self._with_design(table, level)
        table = _with_moments(self._with_half_rows(table))
        lower, upper = (
            pl.col("mean") + pl.col("variance").sqrt() * _skewed(sign * pl.col("quantile"))
            for sign in (-1, 1)
        )
        return table.with_columns(
            lower.clip(-_ODDS, value).alias(f"{self.name}_lower"),
            upper.clip(value, 1).alias(f"{self.name}_upper"),
        )

    def _running(self, name: str, is_own: bool = True) -> pl.Expr:
        amount = pl.col(name)
        if is_own == self.is_treated:
            return over(amount.cum_sum(reverse=True), self.keys)
        return over(amount.cum_sum().shift(fill_value=0.0), self.keys)

    def _whole(self, name: str) -> pl.Expr:
        return over(pl.col(name).sum(), self.keys)

    def _with_design(self, table: pl.LazyFrame, level: float) -> pl.LazyFrame:
        """Add the `effect` of the clusters on the variance, and the `quantile` that they allow."""
        if not self.is_clustered:
            return table.with_columns(effect=1.0, quantile=normal_quantile(level))
        from scipy.special import stdtrit

        value = pl.col(self.name)
        pp, pn, nn = (self._running(f"{self.name}_{pair}") for pair in ("pp", "pn", "nn"))
        with_own = self._running("own_positives") - _ODDS * self._running("own_negatives")
        between = pp - 2 * _ODDS * pn + _ODDS**2 * nn
        between += value * (value * self._whole("own_own") - 2 * with_own)
        within = pl.sum_horizontal(
            pl.col(f"s{index}") * (worth - value) ** 2 for index, (*_, worth) in enumerate(_CELLS)
        )
        is_spread = within > 1e-12 * pl.sum_horizontal("^s[0-3]$")  # less than that is rounding
        found = run(
            table.with_columns(
                effect=pl.when(is_spread).then(between / within).otherwise(1).clip(1),
                degrees=(pl.col("total") ** 2 / self._whole("own_squares") - 1).round(9),
            )
        )
        quantile = pl.Series(
            stdtrit(found["degrees"].to_numpy(), (1 + level) / 2), nan_to_null=True
        )
        return found.with_columns(quantile=quantile).lazy()

    def _with_half_rows(self, table: pl.LazyFrame) -> pl.LazyFrame:
        """The cells as shares of the total. A class without rows borrows the other's weight."""
        typical = {
            label: ratio(self._whole(f"{label}_squares"), self._whole(f"{label}s"))
            for label in ("positive", "negative")
        }
        cells, total, effect = {}, pl.col("total"), pl.col("effect")
        for index, (_, label, _) in enumerate(_CELLS):
            row = pl.coalesce(typical[label], *typical.values()) * effect / total
            cells[f"w{index}"] = pl.col(f"w{index}") / total + row / 2
            cells[f"s{index}"] = pl.col(f"s{index}") / total * effect / total + row**2 / 2
        return table.with_columns(**cells)


def _with_moments(table: pl.LazyFrame) -> pl.LazyFrame:
    """The benefit's `mean`, `variance` and `skewness`. For equal weights they are a Dirichlet's."""
    cells = [(pl.col(f"w{i}"), pl.col(f"s{i}"), worth) for i, (*_, worth) in enumerate(_CELLS)]
    mass, mean, size = pl.col("mass"), pl.col("mean"), pl.col("size")
    table = table.with_columns(mass=pl.sum_horizontal(w for w, _, _ in cells)).with_columns(
        mean=pl.sum_horizontal(w * worth for w, _, worth in cells) / mass,
        size=mass**2 / pl.sum_horizontal(s for _, s, _ in cells),
    )
    second = pl.sum_horizontal(s * (worth - mean) ** 2 for _, s, worth in cells) / mass**2
    third = pl.sum_horizontal(2 * s**2 / w * (worth - mean) ** 3 for w, s, worth in cells) / mass**3
    return table.with_columns(variance=second * size / (size + 1)).with_columns(
        skewness=third * size**2 / ((size + 1) * (size + 2)) / pl.col("variance") ** 1.5
    )


def _skewed(normal: pl.Expr) -> pl.Expr:
    """Wilson and Hilferty's quantile of a standardised gamma variable of this `skewness`."""
    skewness = pl.col("skewness")
    shift = normal / 6 - skewness / 36
    return 2 * shift * (3 + skewness * shift * (3 + skewness * shift))
