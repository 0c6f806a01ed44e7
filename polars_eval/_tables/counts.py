"""Cells as one class against the rest: TP, FP, FN and TN."""

from dataclasses import dataclass

import polars as pl

from polars_eval._plans import aggregate, over
from polars_eval._tables.cells import Cells

COUNTS = ("tp", "fp", "fn", "tn")


@dataclass(frozen=True, eq=False)
class Counts:
    """What a confusion formula sees: the four weighted counts, as Float64 expressions."""

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr

    @property
    def total(self) -> pl.Expr:
        return self.tp + self.fp + self.fn + self.tn


COUNT_COLUMNS = Counts(pl.col("tp"), pl.col("fp"), pl.col("fn"), pl.col("tn"))


def binary_counts(cells: Cells) -> pl.LazyFrame:
    """The keys and the positive class's counts."""
    actual, flagged = pl.col("truth") == cells.positive, pl.col("pred") == cells.positive
    corners = (actual & flagged, ~actual & flagged, actual & ~flagged, ~actual & ~flagged)
    sums = [(pl.col("weight") * c).sum().alias(n) for n, c in zip(COUNTS, corners, strict=True)]
    return aggregate(cells.table.lazy(), cells.keys, sums)


def class_counts(cells: Cells) -> pl.LazyFrame:
    """The keys, `class` and its counts, for each class with weight in the group's truth or pred."""
    keys = cells.keys
    table = cells.table.lazy().filter(pl.col("weight") > 0)
    weight, hit = pl.col("weight"), pl.col("truth") == pl.col("pred")
    as_truth = table.select(
        *keys, pl.col("truth").alias("class"), tp=weight * hit, fp=0.0, fn=weight * ~hit, own=1
    )
    as_pred = table.filter(~hit).select(
        *keys, pl.col("pred").alias("class"), tp=0.0, fp=weight, fn=0.0, own=0
    )
    c = COUNT_COLUMNS
    rest = over((c.tp + c.fn).sum(), keys) - c.tp - c.fn - c.fp
    # Where a class touches every cell, the subtraction must not leave a rounding error for TN.
    touches_all = pl.col("touched") == over(pl.col("own").sum(), keys)
    return (
        pl.concat([as_truth, as_pred])
        .group_by(*keys, "class")
        .agg(pl.col("tp", "fp", "fn", "own").sum(), touched=pl.len())
        .with_columns(tn=pl.when(touches_all).then(0.0).otherwise(rest.clip(0)))
        .drop("own", "touched")
    )
