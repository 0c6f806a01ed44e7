"""How many rows stand behind each count of the confusion table, for the closed forms."""

from dataclasses import dataclass, replace

import polars as pl

from polars_eval._evaluate.label_values import label_values
from polars_eval._inference.rows import has_weight, row_count, weights_differ
from polars_eval._inputs.log import Log, Model
from polars_eval._metrics import confusion
from polars_eval._metrics.metric import Average, ConfusionMetric, Metric
from polars_eval._plans import aggregate, join, ratio
from polars_eval._tables.cells import Cells, number_labels
from polars_eval._tables.counts import COUNT_COLUMNS, COUNTS


def weight_summary(log: Log, model: Model) -> pl.LazyFrame:
    """For each cell, the sum of its squared weights, and its lightest and heaviest row."""
    importance = pl.col("importance").cast(pl.Float64)
    labels = ["truth"] if log.decision is None else ["truth", "pred"]
    return (
        model.complete.with_columns(row_count(log))
        .filter(has_weight(["n", "importance"]))
        .group_by(*log.row_keys, *labels)
        .agg(
            weight=(importance**2 * pl.col("n")).sum(),
            lightest=importance.min(),
            heaviest=importance.max(),
        )
        .with_columns(log.model_key(model))
    )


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
    one_class: bool

    def effective(self, amount: pl.Expr) -> pl.Series:
        """(Σw)² / Σw² of the rows that a sum of counts covers. For equal weights, their number."""
        sums = [table.select(amount).to_series() for table in (self.counts, self.squares)]
        return pl.select(pl.lit(sums[0]) * ratio(pl.lit(sums[0]), pl.lit(sums[1]))).to_series()

    def of(self, metric: Metric) -> dict[str, pl.Series]:
        """A proportion's `size`, or else the numbers of `positives` and `negatives`."""
        c = COUNT_COLUMNS
        if isinstance(metric, ConfusionMetric) and metric.trials is not None:
            return {
                "size": self.effective(metric.trials(c) if self.one_class else pl.col("weight"))
            }
        return {"positives": self.effective(c.tp + c.fn), "negatives": self.effective(c.fp + c.tn)}


def sizes_of(log: Log, cells: Cells, average: Average, summaries: list[pl.DataFrame]) -> Sizes:
    """`summaries` holds each model's `weight_summary`, if the rows have weights."""
    one_class = average in ("binary", "none")
    formulas = {name: getattr(confusion, name) for name in COUNTS if one_class}

    def counts(source: Cells) -> pl.DataFrame:
        return label_values(source, formulas, average, skip_undefined=False).collect(
            engine="in-memory"
        )

    plain = counts(cells)
    if not summaries:
        return Sizes(plain, plain, pl.repeat(False, len(plain), eager=True), one_class)
    table = pl.concat(number_labels(s, log, cells.classes, cells.positive) for s in summaries)
    unequal = weights_differ(pl.col("lightest").min(), pl.col("heaviest").max())
    totals = aggregate(table.lazy(), cells.keys, [pl.col("weight").sum(), unequal.alias("unequal")])
    groups = join(cells.groups.lazy().drop("weight"), totals, cells.keys)
    squares = counts(replace(cells, table=table, groups=groups.collect(engine="in-memory")))
    return Sizes(plain, squares, squares["unequal"].fill_null(False), one_class)
