"""Tables of totals, any number of which come from one read of the rows.

Polars would read a source once for several branches of a plan, but buffers without bound the rows
that the slowest has yet to take. Its `group_by` sets rows aside where the groups are many. So each
large batch of rows goes to every reduction in turn, and their tables are merged as they grow.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, Protocol, TypeAlias

import polars as pl
from polars.io.plugins import register_io_source

from polars_eval._plans import FEW_ROWS, Schema, aggregate, deferred, run

Merge: TypeAlias = Literal["sum", "min", "max"]

_MOST_AT_ONCE = 2**20  # rows that a reduction may make of a batch before it reduces them
_BYTES_A_THREAD, _LEAST_ROW_BYTES = 2**24, 16  # of a batch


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
        return replace(self, plan=lambda rows: self.plan(select(rows)))

    def of(self, rows: pl.DataFrame) -> pl.DataFrame:
        size = len(rows) * self.width
        if size <= FEW_ROWS or (self.width == 1 and not self.by_batch):
            return run(self.plan(rows.lazy()), len(rows))
        schema = self.plan(rows.lazy()).collect_schema()
        tables = run(deferred(self._of_pieces, rows.lazy(), schema=schema, in_batches=True), size)
        return self.merge(tables)

    def merge(self, tables: pl.DataFrame) -> pl.DataFrame:
        return merge_rows(tables, self.merges)

    def _of_pieces(self, rows: pl.DataFrame) -> pl.DataFrame:
        pieces = list(rows.iter_slices(max(1, _MOST_AT_ONCE // self.width))) or [rows]
        return pl.concat(run(self.plan(piece.lazy())) for piece in pieces)


@dataclass(frozen=True, eq=False)
class Sums:
    """Totals over each group's complete rows, as a metric or a verb asks for them.

    The table has the keys, `by`, `weight` and the totals, and may have several rows for each, so a
    formula aggregates it. That way it also serves coarser keys.

    Attributes:
        prepare: From a batch of complete rows and their keys to the rows that the totals read.
        width: How many rows `prepare` makes of each.
        is_summed: Whether it gives the table itself, of any number of rows and on all threads.
    """

    totals: Mapping[str, Total]
    by: Sequence[str] = ()
    prepare: Callable[[pl.LazyFrame, Sequence[str]], pl.LazyFrame] | None = None
    width: int = 1
    is_summed: bool = False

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
        by_batch = self.prepare is not None and not self.is_summed
        return Reduction(plan, merges | {"weight": "sum"}, self.width, by_batch)

    def _plan(self, keys: Sequence[str], weighted: bool, rows: pl.LazyFrame) -> pl.LazyFrame:
        rows = rows.filter(~pl.col("missing"))
        if self.prepare is not None:
            rows = self.prepare(rows, keys)
        if self.is_summed:
            return rows.select(*keys, *self.by, "weight", *self.totals)
        weight = (pl.col("weight").sum() if weighted else pl.len()).cast(pl.Float64)
        totals = [total.expr.alias(name) for name, total in self.totals.items()]
        return aggregate(rows, [*keys, *self.by], [weight.alias("weight"), *totals])


class Reducer(Protocol):
    def of(self, rows: pl.DataFrame) -> pl.DataFrame: ...
    def merge(self, tables: pl.DataFrame) -> pl.DataFrame: ...


def reduce_together(
    rows: pl.LazyFrame,
    reducers: Sequence[Reducer],
    finish: Callable[[list[pl.DataFrame]], pl.DataFrame],
    schema: Schema,
) -> pl.LazyFrame:
    """A plan that streams the rows once, and gives what `finish` makes of each reducer's table."""

    def step(_: pl.DataFrame) -> pl.DataFrame:
        found: list[list[pl.DataFrame]] = [[] for _ in reducers]
        for batch in batches(rows):
            for reducer, tables in zip(reducers, found, strict=True):
                tables.append(reducer.of(batch))
                if sum(map(len, tables[1:])) > max(FEW_ROWS, len(tables[0]) / 2):
                    tables[:] = [reducer.merge(pl.concat(tables))]
        pairs = zip(found, reducers, strict=True)
        return finish([t[0] if len(t) == 1 else r.merge(pl.concat(t)) for t, r in pairs])

    # The step runs the scan itself, so this source only starts it, and shows it in `explain()`.
    start = register_io_source(
        lambda *_: iter([pl.DataFrame({"start": [True]})]),
        schema={"start": pl.Boolean},
        explain_name="in batches",
        explain_detail=rows.explain(),
    )
    return deferred(step, start, schema=schema)


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """One batch or more, large enough to keep all threads busy and to shrink many groups."""
    from polars_eval._tables.kernel.threads import thread_count

    held: list[pl.DataFrame] = []
    size = 0.0
    for piece in rows.collect_batches(engine="streaming"):
        if size >= _BYTES_A_THREAD * thread_count():
            yield pl.concat(held)
            held, size = [], 0
        held.append(piece)
        size += max(piece.estimated_size(), _LEAST_ROW_BYTES * len(piece))
    yield pl.concat(held) if held else pl.DataFrame(schema=rows.collect_schema())


def merge_rows(stacked: pl.DataFrame, merges: Mapping[str, Merge]) -> pl.DataFrame:
    keys = [name for name in stacked.columns if name not in merges]
    totals = (merged(pl.col(name), merge) for name, merge in merges.items())
    return run(aggregate(stacked.lazy(), keys, totals).select(stacked.columns), len(stacked))
