"""The sweep as a pure Polars plan, in which the sort holds the rows and can spill them to disk.

What belongs to a whole group comes from a pass of its own and is joined on. Computed beside the
entries, it would make Polars hold them all until the group's end.
"""

from collections.abc import Sequence

import polars as pl

from polars_eval._plans import aggregate, look_up, over


def summary(rows: pl.LazyFrame, keys: Sequence[str], values: Sequence[pl.Expr]) -> pl.DataFrame:
    """The keys and `values` of each group."""
    above = {f"{name}_above": pl.col(name).shift(fill_value=0.0) for name in ("tp", "fp")}
    if keys:
        above = {n: pl.when(_differs(keys, 1)).then(0.0).otherwise(v) for n, v in above.items()}
    entries = accumulate(rows, keys, ()).with_columns(**above)
    entries = entries.with_columns(weight=pl.col("tp") - pl.col("tp_above"))
    if any({"positives", "negatives"} & set(value.meta.root_names()) for value in values):
        tp, fp = (amount.sum() for amount in _amounts(rows))
        totals = aggregate(rows, keys, [tp.alias("positives"), fp.alias("negatives")])
        entries = look_up(entries, totals.collect(engine="streaming").lazy(), keys)
    return aggregate(entries, keys, values).collect(engine="streaming")


def _amounts(rows: pl.LazyFrame) -> list[pl.Expr]:
    weight = pl.col("weight") if "weight" in rows.collect_schema() else pl.lit(1.0, pl.Float64)
    is_positive = pl.col("is_positive")
    return [(weight * is_positive).alias("tp"), (weight * ~is_positive).alias("fp")]


def accumulate(rows: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.LazyFrame:
    """Sort, sum down the order, and keep the last row of each score."""
    weighted = "weight" in rows.collect_schema()
    # Ties add up in the same order in both sorts, so that a sweep ends exactly on its totals.
    by = [*keys, "score", *(["weight"] if weighted else [])]
    amounts = rows.sort(by, descending=[name == "score" for name in by], nulls_last=True).select(
        *keys, pl.col("score").alias("threshold"), *_amounts(rows), *sums
    )
    if keys and not weighted:
        summed = amounts.with_columns(_count_within(name, keys) for name in ("tp", "fp"))
        summed = summed.with_columns(pl.col(name).cum_sum().over(keys) for name in sums)
    else:
        summed = amounts.with_columns(over(pl.col("tp", "fp", *sums).cum_sum(), keys))
    return summed.filter(_differs([*keys, "threshold"], -1))


def _count_within(name: str, keys: Sequence[str]) -> pl.Expr:
    """`cum_sum().over(keys)`, which would hold the rows. The subtraction is exact for counts."""
    running = pl.col(name).cum_sum()
    before = pl.when(_differs(keys, 1)).then(running - pl.col(name)).forward_fill().fill_null(0)
    return running - before


def _differs(columns: Sequence[str], shift: int) -> pl.Expr:
    """Whether a row differs from its neighbour in any of the columns."""
    return pl.any_horizontal(pl.col(c).ne_missing(pl.col(c).shift(shift)) for c in columns)
