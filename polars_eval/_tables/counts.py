"""Cells as one class against the rest: TP, FP, FN and TN."""

from dataclasses import dataclass

import polars as pl

from polars_eval._plans import aggregate, join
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
        *keys, pl.col("truth").alias("class"), tp=weight * hit, fp=0.0, fn=weight * ~hit
    )
    as_pred = table.filter(~hit).select(
        *keys, pl.col("pred").alias("class"), tp=0.0, fp=weight, fn=0.0
    )
    c = COUNT_COLUMNS
    counts = (
        pl.concat([as_truth, as_pred])
        .group_by(*keys, "class")
        .agg(c.tp.sum(), c.fp.sum(), c.fn.sum())
    )
    # TN is the rest. For the classes of the heaviest cell, subtracting would leave only rounding.
    summed = {"total": weight.sum()}
    tn = pl.col("total") - c.tp - c.fn - c.fp
    for side in ("truth", "pred"):
        heaviest = pl.col(side).filter(weight == weight.max()).first()
        untouched = (pl.col("truth") != heaviest) & (pl.col("pred") != heaviest)
        summed |= {side: heaviest, f"{side}_tn": (weight * untouched).sum()}
        tn = pl.when(pl.col("class") == pl.col(side)).then(f"{side}_tn").otherwise(tn)
    groups = aggregate(table, keys, (value.alias(name) for name, value in summed.items()))
    return join(counts, groups, keys).with_columns(tn=tn).drop(*summed)
