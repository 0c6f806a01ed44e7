"""Tables of totals, any number of which come from one read of the rows.

Polars would read a source once for several branches of a plan, but buffers without bound the rows
that the slowest has yet to take. So each batch of rows goes to every reduction in turn, and their
partial tables are merged in a single `group_by`.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import polars as pl

from polars_eval._plans import aggregate, deferred, run

Merge: TypeAlias = Literal["sum", "min", "max"]

_MOST_AT_ONCE = 2**20  # rows that a reduction may make of a batch before it reduces them


@dataclass(frozen=True, eq=False)
class Total:
    """An aggregate that can be taken of pieces of the rows, and then again of the results."""

    merge: Merge
    values: pl.Expr

    @property
    def expr(self) -> pl.Expr:
        return merged(self.values, self.merge)


def merged(values: pl.Expr, merge: Merge) -> pl.Expr:
    total: pl.Expr = getattr(values, merge)()
    return total


@dataclass(frozen=True, eq=False)
class Reduction:
    """From rows to a small table. Two such tables merge by grouping on the columns not in `merges`.

    Attributes:
        width: How many rows `plan` makes of each row on the way.
        by_batch: Whether `plan` needs a batch in memory, as a window or a search does.
    """

    plan: Callable[[pl.LazyFrame], pl.LazyFrame]
    merges: Mapping[str, Merge]
    width: int = 1
    by_batch: bool = False

    def after(self, select: Callable[[pl.LazyFrame], pl.LazyFrame]) -> "Reduction":
        plan = partial(_chain, select, self.plan)
        return Reduction(plan, self.merges, self.width, self.by_batch)

    def of(self, rows: pl.DataFrame) -> pl.DataFrame:
        if self.width == 1 and not self.by_batch:
            return run(self.plan(rows.lazy()), len(rows))
        pieces = list(rows.iter_slices(max(1, _MOST_AT_ONCE // self.width))) or [rows]
        tables = pl.concat(run(self.plan(piece.lazy())) for piece in pieces)
        return tables if len(pieces) == 1 else run(_merge(tables.lazy(), self.merges))


@dataclass(frozen=True, eq=False)
class Sums:
    """Totals over each group's complete rows, as a metric or a verb asks for them.

    The table has the keys, `by`, `weight` and the totals, and may have several rows for each, so a
    formula aggregates it. That way it also serves coarser keys.

    Attributes:
        prepare: From a batch of complete rows and their keys to the rows that the totals read.
        width: How many rows `prepare` makes of each.
    """

    totals: Mapping[str, Total]
    by: Sequence[str] = ()
    prepare: Callable[[pl.LazyFrame, Sequence[str]], pl.LazyFrame] | None = None
    width: int = 1

    def __or__(self, other: "Sums") -> "Sums":
        """The totals of both, which must be over the same rows."""
        rows = [(list(s.by), s.width, s.prepare is None) for s in (self, other)]
        assert rows[0] == rows[1], "Two tables of different rows have one name"
        return replace(self, totals={**self.totals, **other.totals})

    @property
    def is_plain(self) -> bool:
        """Whether the totals can ride on the tally."""
        return self.prepare is None and not self.by

    def reduction(self, keys: Sequence[str], *, weighted: bool) -> Reduction:
        merges: dict[str, Merge] = {name: total.merge for name, total in self.totals.items()}
        plan = partial(self._plan, keys, weighted)
        return Reduction(plan, merges | {"weight": "sum"}, self.width, self.prepare is not None)

    def _plan(self, keys: Sequence[str], weighted: bool, rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.filter(~pl.col("missing"))
        if self.prepare is not None:
            rows = self.prepare(rows, keys)
        weight = (pl.col("weight").sum() if weighted else pl.len()).cast(pl.Float64)
        totals = [total.expr.alias(name) for name, total in self.totals.items()]
        return aggregate(rows, [*keys, *self.by], [weight.alias("weight"), *totals])


Split: TypeAlias = Callable[[pl.DataFrame], list[pl.DataFrame]]


def reduce_together(
    rows: pl.LazyFrame, reductions: Sequence[Reduction]
) -> tuple[pl.LazyFrame, Split]:
    """A plan that streams the rows once, and what splits its result into each one's table."""
    [first, *others] = reductions
    if not others and first.width == 1 and not first.by_batch:
        return first.plan(rows), _alone
    no_rows = pl.LazyFrame(schema=rows.collect_schema())
    slots = _Slots([(r.plan(no_rows).collect_schema(), r.merges) for r in reductions])
    step = partial(_reduce_batch, reductions, slots)
    partials = deferred(step, rows, schema=slots.schema, in_batches=True)
    return _merge(partials, slots.merges), slots.split


class _Slots:
    """Lays tables of different schemas in one, sharing the columns of equal dtype and role."""

    def __init__(self, tables: Sequence[tuple[pl.Schema, Mapping[str, Merge]]]) -> None:
        self.schema: dict[str, pl.DataType] = {"table": pl.UInt32()}
        self.merges: dict[str, Merge] = {}
        self._names: list[dict[str, str]] = []
        slots: dict[object, str] = {}
        for schema, merges in tables:
            used: Counter[object] = Counter()
            self._names.append({})
            for name, dtype in schema.items():
                role = dtype, merges.get(name)
                used[role] += 1
                slot = self._names[-1][name] = slots.setdefault((role, used[role]), str(len(slots)))
                self.schema[slot] = dtype
                if name in merges:
                    self.merges[slot] = merges[name]

    def stack(self, tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
        numbered = (
            table.rename(names).with_columns(table=pl.lit(index, pl.UInt32))
            for index, (table, names) in enumerate(zip(tables, self._names, strict=True))
        )
        return pl.concat([pl.DataFrame(schema=self.schema), *numbered], how="diagonal")

    def split(self, stacked: pl.DataFrame) -> list[pl.DataFrame]:
        tables = stacked.partition_by("table", as_dict=True)
        return [
            tables.get((index,), stacked.clear()).select(**names)
            for index, names in enumerate(self._names)
        ]


def _reduce_batch(
    reductions: Sequence[Reduction], slots: _Slots, rows: pl.DataFrame
) -> pl.DataFrame:
    return slots.stack([reduction.of(rows) for reduction in reductions])


def _merge(tables: pl.LazyFrame, merges: Mapping[str, Merge]) -> pl.LazyFrame:
    names = tables.collect_schema().names()
    keys = [name for name in names if name not in merges]
    totals = (merged(pl.col(name), merge) for name, merge in merges.items())
    return aggregate(tables, keys, totals).select(names)


def _alone(table: pl.DataFrame) -> list[pl.DataFrame]:
    return [table]


def _chain(
    first: Callable[[pl.LazyFrame], pl.LazyFrame],
    second: Callable[[pl.LazyFrame], pl.LazyFrame],
    rows: pl.LazyFrame,
) -> pl.LazyFrame:
    return second(first(rows))
