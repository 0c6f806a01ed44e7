"""The sweep: true and false positives at each distinct score.

Both functions read *scored rows*: the keys, `is_positive` (Boolean), `score` (any integer or float
dtype) and, only where rows differ in it, `weight` (Float64). Only keys may be null. Bad values
(NaN, a negative weight) are reported by the input checks and need only not crash here.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._plans import aggregate, over


@dataclass(frozen=True, eq=False)
class Sweep:
    """What a ranking formula sees: an entry for each score that a positive row has.

    Entries come in any order, one score may be split over several, and those of `weight` 0 may be
    present or not, so a formula is a sum weighted by `weight`, or a maximum. The formula of a group
    without positives is null. All values are Float64.

    Attributes:
        weight: The weight of the positives that the entry stands for.
        tp: The weight of positives at or above the entry's score.
        fp: The weight of negatives at or above it.
        tp_above: The weight of positives strictly above it.
        fp_above: The weight of negatives strictly above it.
        positives: The group's total weight of positives: a scalar.
        negatives: The group's total weight of negatives: a scalar.
    """

    weight: pl.Expr
    tp: pl.Expr
    fp: pl.Expr
    tp_above: pl.Expr
    fp_above: pl.Expr
    positives: pl.Expr
    negatives: pl.Expr


def sweep(
    rows: pl.LazyFrame, keys: Sequence[str], *, low_memory: bool = False, sums: Sequence[str] = ()
) -> pl.LazyFrame:
    """A row per group and distinct score, by keys (nulls last) and then by falling score.

    The columns are the keys, `threshold` (in the score's dtype), `tp`, `fp`, and the group's totals
    `positives` and `negatives`. Each Float64 column in `sums` is accumulated like `tp`. Rows of
    weight 0 make no entry.
    """
    weight = pl.col("weight") if "weight" in rows.collect_schema() else pl.lit(1.0)
    running = ["tp", "fp", *sums]
    return (
        rows.filter(weight > 0)
        .group_by(*keys, threshold="score")
        .agg(
            (weight * pl.col("is_positive")).sum().alias("tp"),
            (weight * ~pl.col("is_positive")).sum().alias("fp"),
            *(pl.col(name).sum() for name in sums),
        )
        .sort(*keys, "threshold", descending=[False] * len(keys) + [True], nulls_last=True)
        .with_columns(over(pl.col(running).cum_sum(), keys))
        .with_columns(
            positives=over(pl.col("tp").max(), keys), negatives=over(pl.col("fp").max(), keys)
        )
    )


def summarise(
    rows: pl.LazyFrame,
    keys: Sequence[str],
    formulas: Mapping[str, Callable[[Sweep], pl.Expr]],
    *,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """The keys and a Float64 column per formula, in any order.

    A group without positives may be left out; without keys there is always one row.
    """
    table = sweep(rows, keys, low_memory=low_memory).with_columns(
        tp_above=over(pl.col("tp").shift(fill_value=0.0), keys),
        fp_above=over(pl.col("fp").shift(fill_value=0.0), keys),
    )
    entries = Sweep(
        pl.col("tp") - pl.col("tp_above"),
        *map(pl.col, ("tp", "fp", "tp_above", "fp_above")),
        pl.col("positives").first(),
        pl.col("negatives").first(),
    )
    return aggregate(table, keys, [formula(entries).alias(n) for n, formula in formulas.items()])
