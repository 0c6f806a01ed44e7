"""The sweep: true and false positives at each distinct score.

Both functions read *scored rows*: the keys, `is_positive` (Boolean), `score` (any integer or float
dtype) and, only where rows differ in it, `weight` (Float64). Only keys may be null. Bad values
(NaN, a negative weight) are reported by the input checks and need only not crash here.

Each has two bodies with the same result: the NumPy kernel, which holds the rows in memory, and for
`low_memory` a pure Polars plan, whose sort can spill to disk.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_eval._plans import Schema, deferred
from polars_eval._tables import spilling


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
    """

    weight: pl.Expr
    tp: pl.Expr
    fp: pl.Expr
    tp_above: pl.Expr
    fp_above: pl.Expr
    positives: pl.Expr
    negatives: pl.Expr
    repeated_totals: tuple[pl.Expr, pl.Expr] | None = None

    @property
    def per_entry(self) -> "Sweep":
        """The same, for a term inside a sum or a maximum that needs the totals.

        A scalar there would make Polars hold every entry until the total is known.
        """
        positives, negatives = self.repeated_totals or (self.positives, self.negatives)
        return replace(self, positives=positives, negatives=negatives)


Formulas: TypeAlias = Mapping[str, Callable[[Sweep], pl.Expr]]


def sweep(
    rows: pl.LazyFrame,
    keys: Sequence[str],
    *,
    low_memory: bool = False,
    sums: Sequence[str] = (),
    formulas: Formulas | None = None,
) -> pl.LazyFrame:
    """A row per group and distinct score, by keys (nulls last) and then by falling score.

    The columns are the keys, `threshold` (in the score's dtype), `tp`, `fp`, the group's totals
    `positives` and `negatives`, and the group's value of each formula. Each Float64 column in
    `sums` is accumulated like `tp`. Rows of weight 0 make no entry.
    """
    rows, formulas = _weighty(rows, keys, sums), formulas or {}
    counts = ["tp", "fp", *sums, "positives", "negatives", *formulas]
    schema = _schema(rows, keys, counts, {"threshold": rows.collect_schema()["score"]})
    if low_memory:
        totals = {"positives": lambda s: s.positives, "negatives": lambda s: s.negatives}
        values = _values({**totals, **formulas}, low_memory)
        return spilling.full_sweep(rows, keys, sums, values).select(schema.names())

    from polars_eval._tables.kernel.counting import full_sweep

    step = partial(full_sweep, keys, sums, _values(formulas, low_memory), schema)
    return deferred(step, rows, schema=schema)


def summarise(
    rows: pl.LazyFrame, keys: Sequence[str], formulas: Formulas, *, low_memory: bool = False
) -> pl.LazyFrame:
    """The keys and a Float64 column per formula, in any order.

    A group without positives may be left out; without keys there is always one row.
    """
    rows, values = _weighty(rows, keys, ()), _values(formulas, low_memory)
    if low_memory:
        return spilling.summary(rows, keys, values)

    from polars_eval._tables.kernel.counting import summary

    schema = _schema(rows, keys, list(formulas), {})
    return deferred(partial(summary, keys, values, schema), rows, schema=schema)


def _values(formulas: Formulas, low_memory: bool) -> list[pl.Expr]:
    weight, tp, fp, tp_above, fp_above = map(pl.col, ("weight", "tp", "fp", "tp_above", "fp_above"))
    repeated = pl.col("positives"), pl.col("negatives")
    # The kernel's entries stop at the last positive, so their maxima are not the totals.
    positives, negatives = (tp.max(), fp.max()) if low_memory else (t.first() for t in repeated)
    entries = Sweep(weight, tp, fp, tp_above, fp_above, positives, negatives, repeated)
    return [formula(entries).alias(name) for name, formula in formulas.items()]


def _weighty(rows: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.LazyFrame:
    """The columns that the sweep reads, without the rows of weight 0."""
    columns = [*keys, "is_positive", "score", *sums]
    if "weight" not in rows.collect_schema():
        return rows.select(columns)
    return rows.select(*columns, "weight").filter(pl.col("weight") > 0)


def _schema(
    rows: pl.LazyFrame, keys: Sequence[str], values: Sequence[str], between: Schema
) -> pl.Schema:
    key_schema = rows.select(keys).collect_schema()
    return pl.Schema({**key_schema, **between, **dict.fromkeys(values, pl.Float64)})
