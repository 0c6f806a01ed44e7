"""The metrics of the predicted class, from the cells."""

from collections.abc import Mapping

import polars as pl

from polars_eval._errors import EvalError, check_size, listing
from polars_eval._inputs.labels import Label
from polars_eval._metrics.averaging import average_counts
from polars_eval._metrics.metric import Average, ConfusionMetric, Metric, PairMetric
from polars_eval._plans import aggregate, join
from polars_eval._tables.cells import Cells
from polars_eval._tables.counts import COUNT_COLUMNS, binary_counts, class_counts
from polars_eval._tables.views import Pairs


def label_values(
    cells: Cells, metrics: Mapping[str, Metric], average: Average, *, skip_undefined: bool
) -> pl.LazyFrame:
    """The groups in order, with `support` and the label metrics among `metrics`.

    Under "none" there is a row for each `class` of each group. The values of a group without
    weight are not yet nulled.
    """
    keys, c = cells.keys, COUNT_COLUMNS
    counted = {name: m for name, m in metrics.items() if isinstance(m, ConfusionMetric)}
    table = cells.groups.lazy()
    if average in ("binary", "none"):
        counts = (
            _every_class(cells) if average == "none" else join(table, binary_counts(cells), keys)
        )
        values = {name: metric.of(c) for name, metric in counted.items()}
        table = counts.with_columns(support=(c.tp + c.fn).fill_null(0), **values)
    else:
        table = table.with_columns(support="weight")
        averaged = [
            average_counts(m, c, average, skip_undefined=skip_undefined).alias(n)
            for n, m in counted.items()
        ]
        if averaged:
            table = join(table, aggregate(class_counts(cells), keys, averaged), keys)

    paired = {name: m for name, m in metrics.items() if isinstance(m, PairMetric)}
    weighed = cells.table.filter(cells.table["weight"] > 0) if paired else pl.DataFrame()
    if weighed.is_empty() or average == "none":
        return table.with_columns(pl.lit(None, pl.Float64).alias(name) for name in paired)
    totals = [metric.formula(_pairs(cells, metric)).alias(name) for name, metric in paired.items()]
    return join(table, aggregate(weighed.lazy(), keys, totals), keys)


def _every_class(cells: Cells) -> pl.LazyFrame:
    groups, classes = len(cells.groups), len(cells.classes)
    check_size(
        groups * classes,
        f"{groups:,} groups of {classes:,} classes",
        'Use fewer keys, or average="macro".',
    )
    positions = pl.LazyFrame({"class": pl.int_range(classes, dtype=pl.UInt32, eager=True)})
    grid = join(cells.groups.lazy(), positions, [])
    return join(grid, class_counts(cells), [*cells.keys, "class"]).with_columns(
        pl.col("tp", "fp", "fn").fill_null(0), pl.col("tn").fill_null(pl.col("weight"))
    )


def _pairs(cells: Cells, metric: PairMetric) -> Pairs:
    positions = {label: index for index, label in enumerate(cells.classes)}
    unknown = [label for label in dict.fromkeys(metric.labels) if label not in positions]
    if unknown:
        raise EvalError(
            f"{metric.name} names {listing(unknown)}, but the classes are "
            f"{listing(cells.classes)}. Correct it, or list a class that has no rows in classes=."
        )

    def matches(truth: Label, pred: Label) -> pl.Expr:
        return (pl.col("truth") == positions.get(truth, -1)) & (
            pl.col("pred") == positions.get(pred, -1)
        )

    def place(column: str) -> pl.Expr:
        if cells.ordered or not metric.ordered or len(cells.classes) == 2:
            return pl.col(column).cast(pl.Float64)
        # An integer is its own place, so a rating that nobody gave still counts as a step.
        return pl.col(column).replace_strict(
            dict(enumerate(cells.classes)), return_dtype=pl.Float64
        )

    return Pairs(place("truth"), place("pred"), pl.col("weight"), matches)
