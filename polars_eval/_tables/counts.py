"""The cells as formulas see them: TP, FP, FN and TN of a class, or pairs of classes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from polars_eval._errors import check_size
from polars_eval._inputs.arguments import Average
from polars_eval._inputs.labels import Label
from polars_eval._plans import aggregate, join, ratio, unit_of
from polars_eval._results import COUNTS
from polars_eval._tables.label_sums import IS_FN, IS_FP, IS_TP
from polars_eval._tables.reading import Reading

Marks = TypeVar("Marks", pl.Expr, pl.Series)


@dataclass(frozen=True, eq=False)
class Counts:
    """What a confusion formula sees: the four weighted counts, as Float64 expressions.

    `weighted` is false where they are known to be numbers of rows.
    """

    tp: pl.Expr
    fp: pl.Expr
    fn: pl.Expr
    tn: pl.Expr
    weighted: bool = field(default=True, kw_only=True)

    @property
    def total(self) -> pl.Expr:
        return self.tp + self.fp + self.fn + self.tn

    @property
    def rescaled(self) -> "Counts":
        """The counts in the same proportions, at a size at which two can be multiplied."""
        if not self.weighted:
            return self
        unit = unit_of(self.total)
        return Counts(
            self.tp * unit, self.fp * unit, self.fn * unit, self.tn * unit, weighted=False
        )


COUNT_COLUMNS = Counts(pl.col("tp"), pl.col("fp"), pl.col("fn"), pl.col("tn"))
_TOUCHED = COUNT_COLUMNS.tp + COUNT_COLUMNS.fp + COUNT_COLUMNS.fn


@dataclass(frozen=True, eq=False)
class Mistakes:
    """A group's pairs of truth and prediction, each with a weight above 0. A pair may repeat.

    Attributes:
        truth: The actual class's place on an ordered scale, as Float64.
        pred: The predicted class's place.
        matches: Whether a pair is the given (truth, prediction).
    """

    truth: pl.Expr
    pred: pl.Expr
    weight: pl.Expr
    matches: Callable[[Label, Label], pl.Expr]


def mean_of_classes(values: pl.Expr, support: pl.Expr, average: Average) -> pl.Expr:
    """The macro or the weighted mean of the values that are not null."""
    if average == "macro":
        return values.mean()
    counted = pl.when(values.is_not_null() & (support > 0)).then(support)
    return ratio((values * counted).sum(), counted.sum())


def class_support(reading: Reading) -> pl.LazyFrame:
    """The keys, `class` and its weight in the truth, `support`, for each chosen class with any."""
    table = aggregate(_supports(reading), [*reading.keys, "class"], [pl.sum("support")])
    return table.filter(pl.col("support") > 0)


def _supports(reading: Reading) -> pl.LazyFrame:
    if reading.log.multilabel:
        cells = reading.sums["labels"].filter(~IS_FP).with_columns(support="mass")
    else:
        cells = reading.cells.lazy().rename({"truth": "class", "weight": "support"})
    return reading.among_chosen(cells)


def corners(actual: Marks, flagged: Marks) -> list[Marks]:
    """Which rows are TP, FP, FN and TN."""
    return [actual & flagged, ~actual & flagged, actual & ~flagged, ~actual & ~flagged]


def group_table(reading: Reading, average: Average) -> pl.LazyFrame:
    """The groups in order, with the `support` of the classes that the average is of.

    Under "binary" they have the four counts, and under "none" a row of counts for each `class`.
    """
    groups, keys, c = reading.groups.lazy(), reading.keys, COUNT_COLUMNS
    if average == "none":
        return _every_class(reading).with_columns(support=c.tp + c.fn)
    if average == "binary":
        sides = (pl.col(side) == reading.positive for side in ("truth", "pred"))
        amounts = zip(COUNTS, corners(*sides), strict=True)
        sums = [(pl.col("weight") * corner).sum().alias(name) for name, corner in amounts]
        counts = aggregate(reading.cells.lazy(), keys, sums)
        return join(groups, counts, keys).with_columns(support=(c.tp + c.fn).fill_null(0))
    if len(reading.chosen) == len(reading.classes) and not reading.log.multilabel:
        return groups.with_columns(support="weight")
    chosen = aggregate(_supports(reading), keys, [pl.sum("support")])
    return join(groups, chosen, keys).with_columns(pl.col("support").fill_null(0))


def _every_class(reading: Reading) -> pl.LazyFrame:
    groups, classes = len(reading.groups), len(reading.chosen)
    check_size(
        groups * classes,
        f"{groups:,} groups of {classes:,} classes",
        'Use fewer keys, or average="macro".',
    )
    positions = pl.LazyFrame({"class": reading.chosen}, schema={"class": pl.UInt32})
    grid = join(reading.groups.lazy(), positions, [])
    return join(grid, class_counts(reading), [*reading.keys, "class"]).with_columns(
        pl.col("tp", "fp", "fn").fill_null(0), pl.col("tn").fill_null(pl.col("weight"))
    )


def rest_of(total: pl.Expr, part: pl.Expr) -> pl.Expr:
    """`total - part`, which is exactly 0 where it would be only the rounding of their sums."""
    return pl.when(total - part > total * 1e-12).then(total - part).otherwise(0.0)


def label_counts(reading: Reading, amount: str, total: str) -> pl.LazyFrame:
    """The keys, `class` and the counts of each chosen label that occurs, in a multilabel log.

    They sum `amount` of the sums "labels", whose whole is `total` of the groups.
    """
    keys = reading.keys
    counts = _outcome_sums(reading, amount, [*keys, "class"])
    whole = reading.groups.lazy().select(*keys, total=pl.col(total).cast(pl.Float64))
    table = join(counts, whole, keys)
    return table.with_columns(tn=rest_of(pl.col("total"), _TOUCHED)).drop("total")


def pooled_counts(reading: Reading) -> pl.LazyFrame:
    """The groups of a multilabel log, with the counts of all pairs of a row and a chosen label."""
    table = join(reading.groups.lazy(), _outcome_sums(reading, "mass", reading.keys), reading.keys)
    pairs = pl.col("weight") * reading.n_questions
    table = table.with_columns(pl.col("tp", "fp", "fn").fill_null(0))
    return table.with_columns(tn=rest_of(pairs, _TOUCHED))


def row_counts(reading: Reading) -> pl.LazyFrame:
    """The keys, the counts that rows of a multilabel log have, and the `weight` of those rows."""
    table = reading.sums["rows"].with_columns(pl.col("tp", "fp", "fn").cast(pl.Float64))
    return table.filter(pl.col("weight") > 0).with_columns(tn=reading.n_questions - _TOUCHED)


def _outcome_sums(reading: Reading, amount: str, by: Sequence[str]) -> pl.LazyFrame:
    own = pl.col(amount)
    table = reading.among_chosen(reading.sums["labels"])
    table = table.with_columns(tp=own * IS_TP, fp=own * IS_FP, fn=own * IS_FN)
    return aggregate(table, by, [pl.sum("tp", "fp", "fn")])


def class_counts(reading: Reading) -> pl.LazyFrame:
    """The keys, `class` and its counts, for each chosen class with weight in truth or pred."""
    if reading.log.multilabel:
        return label_counts(reading, "mass", "weight").filter(_TOUCHED > 0)
    keys = reading.keys
    table = reading.cells.lazy().filter(pl.col("weight") > 0)
    weight, hit = pl.col("weight"), pl.col("truth") == pl.col("pred")
    as_truth = table.select(
        *keys, pl.col("truth").alias("class"), tp=weight * hit, fp=0.0, fn=weight * ~hit
    )
    as_pred = table.filter(~hit, pl.col("pred") < len(reading.classes)).select(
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
    return join(reading.among_chosen(counts), groups, keys).with_columns(tn=tn).drop(*summed)
