"""How many rows stand behind each count of the confusion table, for the closed forms."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._plans import aggregate, join, run
from polars_eval._resampling.units import weights_differ
from polars_eval._tables.counts import group_table
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total

if TYPE_CHECKING:
    from polars_eval._arrays import Array


def weight_summary(log: Log) -> Sums:
    """For each cell, the sum of its squared weights, and its lightest and heaviest row."""
    importance = pl.col("importance").cast(pl.Float64)
    counted = pl.when(pl.col("weight") > 0).then(importance)
    totals = {
        "squares": Total("sum", importance * pl.col("weight")),
        "lightest": Total("min", counted),
        "heaviest": Total("max", counted),
    }
    return Sums(totals, ["truth"] if log.decision is None else ["truth", "pred"])


@dataclass(frozen=True, eq=False)
class Sizes:
    """Each table has the rows of the table of metrics.

    Attributes:
        counts: The summed weights: the four counts under "binary" and "none", and `weight`.
        squares: The same for the squared weights.
        unequal: Whether the group's rows differ in weight.
    """

    counts: pl.DataFrame
    squares: pl.DataFrame
    unequal: pl.Series
    average: Average

    def effective(self, amount: pl.Expr) -> "Array":
        """(Σw)² / Σw² of the rows that a sum of counts covers. For equal weights, their number."""
        sums, squares = (
            t.select(amount).to_series().to_numpy() for t in (self.counts, self.squares)
        )
        size: Array = sums * (sums / squares)
        return size


def sizes_of(reading: Reading, average: Average) -> Sizes:
    """The reading has the sums "weights", a `weight_summary`, if its rows have weights."""
    plain, keys = run(group_table(reading, average)), reading.keys
    if "weights" not in reading.sums:
        return Sizes(plain, plain, pl.repeat(False, len(plain), eager=True), average)
    sums = reading.sums["weights"].with_columns(truth="actual", pred="predicted", weight="squares")
    unequal = weights_differ(pl.col("lightest").min(), pl.col("heaviest").max())
    totals = aggregate(sums, keys, [pl.col("weight").sum(), unequal.alias("unequal")])
    groups = join(reading.groups.lazy().drop("weight"), totals, keys)
    squares = run(group_table(replace(reading, cells=run(sums), groups=run(groups)), average))
    return Sizes(plain, squares, squares["unequal"].fill_null(False), average)
