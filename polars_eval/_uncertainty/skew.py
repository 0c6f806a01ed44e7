"""A guard for the paired interval of a difference where the models' errors are few.

DeLong's interval and the t interval are symmetric. A sample that happens to lack the few rows on
which a model fails shows both a small difference and a small variance, so one end is too near.
Each model's own interval is lopsided in just that case. Zou and Donner's MOVER combines the two,
given their correlation, which is here the one that the paired interval's width implies.
"""

import polars as pl

_SYMMETRIC = ("delong", "influence")
# Less than this is left alone, so that on most logs the interval is that of `compare`.
_LEAST_WIDENING = 1.1


def allowing_for_skew(differences: pl.DataFrame, own: pl.DataFrame) -> pl.DataFrame:
    """`differences` is from `Differences`, and `own` from `Intervals` on the same reading."""
    estimate, lower, upper, diff = map(pl.col, ("estimate", "lower", "upper", "diff"))
    table = differences
    for side in "ab":
        reaches = {f"{side}_below": estimate - lower, f"{side}_above": upper - estimate}
        group = pl.int_range(pl.len(), dtype=pl.UInt32).over("metric").alias(side)
        table = table.join(own.select(group, "metric", **reaches), on=[side, "metric"], how="left")

    # Models that agree on every row have no paired interval, and get the lopsidedness alone.
    reach = ((upper - lower) / 2).fill_null(pl.when(diff == 0).then(0.0))
    a, b = ((pl.col(f"{side}_below") + pl.col(f"{side}_above")) / 2 for side in "ab")
    correlation = ((a**2 + b**2 - reach**2) / (2 * a * b)).clip(-1, 1)

    def end(name: str, sign: int, of_a: str, of_b: str) -> pl.Expr:
        x, y = pl.col(of_a), pl.col(of_b)
        combined = ((x - y) ** 2 + 2 * (1 - correlation) * x * y).sqrt().fill_nan(None)
        is_wider = pl.col("method").is_in(_SYMMETRIC) & (combined > _LEAST_WIDENING * reach)
        return pl.when(is_wider).then(diff + sign * combined).otherwise(name).alias(name)

    ends = end("lower", -1, "a_below", "b_above"), end("upper", 1, "a_above", "b_below")
    return table.with_columns(ends).select(differences.columns)
