"""Fewer points for the same curve."""

from collections.abc import Sequence

import polars as pl

from polars_eval._plans import over, ratio


def thin(
    curve: pl.LazyFrame, keys: Sequence[str], x: str | pl.Expr, y: str | pl.Expr, max_points: int
) -> pl.LazyFrame:
    """Keep at most `max_points` of each curve, evenly spaced along its length, with both ends.

    Keeping every nth point instead would erase the stretches that few points cover, such as the
    high-precision end of a PR curve.
    """
    dx, dy = ((pl.col(a) if isinstance(a, str) else a).diff().fill_null(0) for a in (x, y))
    travelled = (dx * dx + dy * dy).sqrt().cum_sum()
    stretches = max_points - 1
    stretch = (
        (ratio(travelled, travelled.last()) * stretches)
        .floor()
        .clip(upper_bound=stretches - 1)
        .fill_null(0)
    )
    is_last = pl.int_range(pl.len()) == pl.len() - 1
    return curve.filter(
        over(stretch.ne_missing(stretch.shift()) | is_last | (pl.len() <= max_points), keys)
    )
