"""How far a window may stray from the reference windows by chance.

A window's value varies because it has finitely many rows, which its interval measures, and because
windows differ by themselves. That *excess* is the part of the reference windows' spread that
their sampling leaves unexplained. A *series* is one metric of one group.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import polars as pl

from polars_eval._metrics.metric import Metric
from polars_eval._plans import aggregate, join, over, run
from polars_eval._statistics.basics import fewest_units, normal_quantile

_N, _ESTIMATE, _EXCESS = pl.col("n").cast(pl.Float64), pl.col("estimate"), pl.col("excess")
_CENTRE, _REACH, _SHARE = pl.col("centre"), pl.col("reach"), pl.col("share")
_ROUNDING = 1e-12
# A few wild rows widen their window's interval as much as they move it, and must not hide so.
_MOST_WIDENING = 10


@dataclass(frozen=True)
class Risk:
    """At most 1 - `level` of false alerts in `horizon` windows."""

    level: float
    horizon: int

    @property
    def per_window(self) -> float:
        return (1 - self.level) / self.horizon


def reach(degrees: pl.Series, tail: float) -> pl.Series:
    """How many estimated standard deviations are exceeded with this probability."""
    from scipy.special import stdtrit

    return pl.Series(-stdtrit(degrees.cast(pl.Float64).to_numpy(), tail), nan_to_null=True)


def prediction_limits(
    windows: pl.DataFrame, reference: pl.DataFrame, keys: Sequence[str], metric: Metric, risk: Risk
) -> pl.DataFrame:
    """Each window's `limit_lower` and `limit_upper`, and how many `reference_windows` set them.

    Both tables have the keys, `n`, and `estimate`, `lower` and `upper` at the risk's level.
    """
    z, direction = normal_quantile(risk.level), metric.higher_is_better
    bounds = [float(end) for end in metric.range or (-inf, inf)]
    usual = _usual_variation(reference.lazy().filter(_ESTIMATE.is_finite()), keys, z)
    sides = 2 if direction is None else 1
    usual = usual.with_columns(reach=reach(usual["degrees"], risk.per_window / sides))

    def limit(sign: int, arm: pl.Expr) -> pl.Expr:
        # The window's own interval knows of skew and of a scarce class, and the reference knows
        # better where the window is extreme by luck. An excess too small for the reference windows
        # to show could still swamp a larger window, so none counts as more precise than they are.
        implied = pl.max_horizontal(pl.col("per_row") / _N, "typical")
        own = ((arm / z) ** 2).clip(upper_bound=_MOST_WIDENING**2 * (implied + _EXCESS))
        sampling = pl.max_horizontal(pl.when(arm.is_finite()).then(own), implied)
        drift = _stretched(_REACH * _EXCESS.sqrt(), *(bounds if sign > 0 else bounds[::-1]))
        margin = (_REACH**2 * (sampling + pl.col("of_centre")) + drift**2).sqrt()
        found = (_CENTRE + sign * (margin + _ROUNDING * _CENTRE.abs())).clip(*bounds)
        is_watched = direction is None or direction == (sign < 0)
        return pl.when(is_watched, fewest_units(risk.level) <= _N).then(found)

    return run(
        join(windows.lazy(), usual.lazy(), keys).select(
            "reference_windows",
            limit_lower=limit(-1, pl.col("upper") - _ESTIMATE),
            limit_upper=limit(1, _ESTIMATE - pl.col("lower")),
        )
    )


def _stretched(step: pl.Expr, behind: float, ahead: float) -> pl.Expr:
    """A step from the centre as long as it is on the logit or log scale, where that is longer.

    An error rate doubles about as readily as it halves, so its tail is long away from the bound.
    """
    back, room = (_CENTRE - behind).abs(), (_CENTRE - ahead).abs()
    growth = (step / back + step / room).clip(upper_bound=30).exp()
    moved = back * growth / (1 + (growth - 1) * back / (back + room)) - back
    return pl.when(moved.is_finite(), moved > step).then(moved).otherwise(step)


def _usual_variation(reference: pl.LazyFrame, keys: Sequence[str], z: float) -> pl.DataFrame:
    """DerSimonian and Kacker's two steps: weigh the windows by rows, and then by precision."""

    def mean(values: pl.Expr, weights: pl.Expr = _SHARE) -> pl.Expr:
        return (values * weights).sum() / (weights * values.is_not_null()).sum()

    def weighed(table: pl.LazyFrame, weights: pl.Expr) -> pl.LazyFrame:
        table = table.with_columns(share=weights / over(weights.sum(), keys))
        table = table.with_columns(centre=over(mean(_ESTIMATE), keys))
        unexplained = mean((_ESTIMATE - _CENTRE) ** 2 - (1 - _SHARE) * pl.col("sampling"))
        return table.with_columns(excess=over((unexplained / mean(1 - _SHARE)).clip(0), keys))

    measured = ((pl.col("upper") - pl.col("lower")) / (2 * z)) ** 2 * _N
    per_row = mean(pl.when(measured.is_finite()).then(measured), _N).fill_nan(None)
    table = reference.with_columns(per_row=over(per_row, keys))
    table = weighed(table.with_columns(sampling=pl.col("per_row").fill_null(0) / _N), _N)
    variance = pl.col("sampling") + _EXCESS
    table = weighed(table, pl.when(variance > 0).then(1 / variance).otherwise(_N))
    summary = {
        "reference_windows": pl.len(),
        "centre": _CENTRE.first(),
        "excess": _EXCESS.first(),
        # Without any interval, all of the spread may be sampling just as well.
        "per_row": pl.col("per_row").first().fill_null(_EXCESS.first() * _N.mean()),
        "typical": mean(pl.col("sampling")),
        "of_centre": mean(_SHARE * variance),
        "degrees": pl.when(pl.len() > 1).then((1 / (_SHARE**2).sum() - 1).clip(1)),
    }
    return run(aggregate(table, keys, (value.alias(name) for name, value in summary.items())))
