"""Fewer points for the same curve."""

from collections.abc import Sequence

import polars as pl

from polars_eval._plans import over, ratio

_FINENESS = 64
_TRAVELLED, _PLACE = pl.col("_travelled"), pl.col("_place")


def thin(
    curve: pl.LazyFrame, keys: Sequence[str], x: str | pl.Expr, y: str | pl.Expr, max_points: int
) -> pl.LazyFrame:
    """Keep at most `max_points` of each curve, evenly spaced along its length, with both ends.

    Keeping every nth point instead would erase the stretches that few points cover, such as the
    high-precision end of a PR curve.
    """
    dx, dy = ((pl.col(a) if isinstance(a, str) else a).diff().fill_null(0) for a in (x, y))
    travelled = (dx * dx + dy * dy).sqrt().cum_sum()
    measured = curve.with_columns(_travelled=over(travelled, keys)).with_columns(
        _place=over(_TRAVELLED.cum_count(), keys)
    )
    is_last = _PLACE.shift(-1).fill_null(1) == 1
    # A short list needs no total length, so the whole curve streams past instead of being held.
    fine = (_TRAVELLED * (_FINENESS * float(max_points))).floor()
    listed = measured.filter(fine.ne_missing(fine.shift()) | is_last | (max_points >= _PLACE))

    stretches = max_points - 1
    stretch = (
        (ratio(_TRAVELLED, _TRAVELLED.last()) * stretches)
        .floor()
        .clip(upper_bound=stretches - 1)
        .fill_null(0)
    )
    is_short = _PLACE.last() <= max_points
    kept = listed.filter(over(stretch.ne_missing(stretch.shift()) | is_last | is_short, keys))
    return kept.drop("_travelled", "_place")
