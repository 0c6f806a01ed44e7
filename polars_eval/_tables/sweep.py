"""The sweep: true and false positives at each distinct score.

The functions read *scored rows*: the keys, `is_positive` (Boolean), `score` (any integer or float
dtype) and, only where rows differ in it, `weight` (Float64). Only keys may be null. Bad values
(NaN, a negative weight) are reported by the input checks and need only not crash here.

The NumPy kernel holds the rows in memory. For `low_memory` it has a twin in pure Polars, whose sort
can spill to disk. A test holds the two equal.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from typing import TypeAlias

import polars as pl

from polars_eval._inputs.log import Log
from polars_eval._plans import look_up, run, unit_of
from polars_eval._tables import spilling

_OF_AN_ENTRY = ("weight", "tp", "fp", "tp_above", "fp_above")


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
        repeated_totals: Those two as columns, where the entries carry them.
        weighted: False where all of these are known to be of an ordinary size.
    """

    weight: pl.Expr
    tp: pl.Expr
    fp: pl.Expr
    tp_above: pl.Expr
    fp_above: pl.Expr
    positives: pl.Expr
    negatives: pl.Expr
    repeated_totals: tuple[pl.Expr, pl.Expr] | None = None
    weighted: bool = True

    @classmethod
    def of_columns(cls, *, weighted: bool = True) -> "Sweep":
        """Of a table with a column for each attribute, in which every entry repeats the totals."""
        weight, tp, fp, tp_above, fp_above = map(pl.col, _OF_AN_ENTRY)
        repeated = pl.col("positives"), pl.col("negatives")
        positives, negatives = (total.first() for total in repeated)
        return cls(weight, tp, fp, tp_above, fp_above, positives, negatives, repeated, weighted)

    @property
    def per_entry(self) -> "Sweep":
        """The same, for a term inside a sum or a maximum that needs the totals.

        A scalar there would make Polars hold every entry until the total is known.
        """
        positives, negatives = self.repeated_totals or (self.positives, self.negatives)
        return replace(self, positives=positives, negatives=negatives)

    @property
    def rescaled(self) -> "Sweep":
        """For a formula of rates alone: the same proportions, at a size that can be multiplied."""
        if not self.weighted:
            return self
        positives, negatives = self.repeated_totals or (self.positives, self.negatives)
        unit, once = unit_of(positives + negatives), unit_of(self.positives + self.negatives)
        amounts = (getattr(self, name) * unit for name in _OF_AN_ENTRY)
        weight, tp, fp, tp_above, fp_above = amounts
        totals, repeated = (
            (self.positives * once, self.negatives * once),
            (positives * unit, negatives * unit),
        )
        return Sweep(weight, tp, fp, tp_above, fp_above, *totals, repeated, weighted=False)


Formulas: TypeAlias = Mapping[str, Callable[[Sweep], pl.Expr]]


def sweep(
    rows: pl.LazyFrame,
    keys: Sequence[str],
    sums: Sequence[str] = (),
    formulas: Formulas | None = None,
    *,
    from_below: bool = False,
) -> pl.DataFrame:
    """A row per group and distinct score, by keys (nulls last) and then by falling score.

    The columns are the keys, `threshold` (in the score's dtype), `tp`, `fp`, the group's totals
    `positives` and `negatives`, and the group's value of each formula. Each Float64 column in
    `sums` is accumulated like `tp`. Rows of weight 0 make no entry.

    With `from_below`, weighted rows also give `tp_below` and so on: the rest of each running sum,
    which subtracting from the total would lose beside a much heavier row.
    """
    from polars_eval._tables.kernel.counting import full_sweep

    held, formulas = run(_weighty(rows, keys, sums)), formulas or {}
    schema = sweep_schema(held.schema, keys, sums, formulas)
    if from_below and "weight" in held:
        schema.update({f"{name}_below": pl.Float64() for name in ("tp", "fp", *sums)})
    return full_sweep(keys, sums, _values(formulas, held, low_memory=False), schema, held)


def sweep_schema(
    rows: pl.Schema, keys: Sequence[str], sums: Sequence[str], formulas: Formulas
) -> pl.Schema:
    counts = dict.fromkeys(["tp", "fp", *sums, "positives", "negatives", *formulas], pl.Float64())
    return pl.Schema({key: rows[key] for key in keys} | {"threshold": rows["score"]} | counts)


def with_origin(
    table: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str] = (), **others: str
) -> pl.LazyFrame:
    """Start each group's sweep with the point that flags nothing. Thresholds become Float64.

    `others` are further columns of that point, each with the column whose value it takes.
    """
    table = table.with_columns(pl.col("threshold").cast(pl.Float64))
    first = table.unique(keys, keep="first") if keys else table.head(1)
    origin = first.with_columns(
        *(pl.lit(0.0).alias(name) for name in ("tp", "fp", *sums)), threshold=inf, **others
    )
    both = pl.concat([origin, table])
    return both.sort(keys, nulls_last=True, maintain_order=True) if keys else both


def group_values(rows: pl.LazyFrame, keys: Sequence[str], formulas: Formulas) -> pl.DataFrame:
    """What `spilled_sweep` must know of each group beforehand."""
    totals: Formulas = {"positives": lambda s: s.positives, "negatives": lambda s: s.negatives}
    values = _values({**totals, **formulas}, rows, low_memory=True)
    return spilling.summary(_weighty(rows, keys, ()), keys, values)


def spilled_sweep(
    rows: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str], groups: pl.LazyFrame
) -> pl.LazyFrame:
    """`sweep` as a plan that streams its result, given the `group_values`."""
    entries = spilling.accumulate(_weighty(rows, keys, sums), keys, sums)
    return look_up(entries, groups, keys, maintain_order="left")


def summarise(
    rows: pl.LazyFrame, keys: Sequence[str], formulas: Formulas, *, low_memory: bool = False
) -> pl.DataFrame:
    """The keys and a Float64 column per formula, in any order.

    A group without positives may be left out; without keys there is always one row.
    """
    from polars_eval._tables.kernel import counting, rare_class

    rows = _weighty(rows, keys, ())
    if low_memory:
        values = _values(formulas, rows, low_memory=False)
        streamed = None if keys else rare_class.streamed_summary(rows, values)
        if streamed is not None:
            return streamed
        return spilling.summary(rows, keys, _values(formulas, rows, low_memory=True))
    held = run(rows)
    if held.is_empty():
        schema = {key: held.schema[key] for key in keys} | dict.fromkeys(formulas, pl.Float64())
        return pl.DataFrame(schema=schema).clear(0 if keys else 1)
    values = _values(formulas, held, low_memory=False)
    if not keys and rare_class.is_rare(held):
        return rare_class.summary(held, values)
    return counting.summary(keys, values, held)


def _values(
    formulas: Formulas, rows: pl.LazyFrame | pl.DataFrame, *, low_memory: bool
) -> list[pl.Expr]:
    entries = Sweep.of_columns(weighted="weight" in rows.collect_schema())
    if low_memory:  # unlike the kernel's, these entries go on past the last positive
        entries = replace(entries, positives=entries.tp.max(), negatives=entries.fp.max())
    return [formula(entries).alias(name) for name, formula in formulas.items()]


def _weighty(rows: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.LazyFrame:
    """The columns that the sweep reads, without the rows of weight 0."""
    columns = [*keys, "is_positive", "score", *sums]
    if "weight" not in rows.collect_schema():
        return rows.select(columns)
    return rows.select(*columns, "weight").filter(pl.col("weight") > 0)


SQUARES = ("tp_squares", "fp_squares")


def squared_weights(log: Log) -> dict[str, pl.Expr]:
    """What the sweep must accumulate for weighted rows."""
    if not log.has("importance"):
        return {}
    importance, is_positive = pl.col("importance").cast(pl.Float64), pl.col("is_positive")
    sides = (log.weighed(importance * side) for side in (is_positive, ~is_positive))
    return dict(zip(SQUARES, sides, strict=True))
