"""The one read of a log's source, on which every evaluating verb is built."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.checks import Check
from polars_eval._inputs.log import Log
from polars_eval._inputs.source import any_null, select_aligned
from polars_eval._plans import Schema, deferred
from polars_eval._tables.items import (
    clusters_of_items,
    item_sample,
    items_repeat,
    require_whole_items,
)
from polars_eval._tables.label_checks import sums_to_settle
from polars_eval._tables.passes import MARKS, same_rows
from polars_eval._tables.reader import Reader, Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Reducer, reduce_together

Step: TypeAlias = Callable[[Reading], pl.DataFrame]
IntoWanted: TypeAlias = Wanted | Callable[[Log], Wanted] | None


def read(
    frame: pl.LazyFrame, log: Log, step: Step, wanted: IntoWanted = None, *, schema: Schema
) -> pl.LazyFrame:
    """A plan that reads the frame once, checks it, and gives the result of `step`.

    The rows may show that the log is to be read in another way: by item, or without a model that
    has no scores. Rows that streamed are then read again, for what `wanted` makes of that log.
    """
    rows = log.source.completed(select_aligned(frame, log.source.selected))
    return Read(log, step, wanted, schema).plan(rows)


@dataclass(frozen=True, eq=False)
class Read:
    """A verb's request, for rows that lack only their flags."""

    log: Log
    step: Step
    asked: IntoWanted
    schema: Schema

    @cached_property
    def wanted(self) -> Wanted:
        log = self.log
        wanted = self.asked(log) if callable(self.asked) else self.asked or Wanted()
        if log.multilabel:
            parts = {
                flag: Wanted(sums_to_settle(log.distinct_parts[flag])) for flag in wanted.parts
            }
            wanted |= Wanted(sums_to_settle(log), parts=parts)
        if wanted.rows and log.low_memory:
            wanted |= Wanted(joint={"marks": MARKS})
        if log.has("item") and not log.has("cluster"):
            wanted |= Wanted(joint={"items": item_sample(log)})
        elif log.has("item") and not log.is_by_item:
            wanted |= Wanted(joint={"clusters": clusters_of_items(log)})
        return wanted

    def plan(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        source = self.log.source.flagged(rows)
        if self.wanted.rows and not self.log.low_memory:
            return deferred(self.of_held, source, schema=self.schema)
        reader = Reader(self.log, self.wanted, ride=True)
        finish, [tally, *_] = partial(self._of_streamed, reader, rows), reader.tallies
        reducers: list[Reducer] = [*reader.tallies, *reader.others]
        if len(reducers) == 1 and (sums := tally.as_sums(source)) is not None:
            return deferred(lambda table: finish([table]), sums, schema=self.schema)
        return reduce_together(source, reducers, finish, self.schema)

    def of_held(self, source: pl.DataFrame) -> pl.DataFrame:
        for check in self.log.source.held_checks:
            check.judge(source.select(check.values).item())
        reader = Reader(self.log, self.wanted, ride=False)
        tables = [tally.of(source) for tally in reader.tallies]
        tables += [reduction.of(source) for reduction in reader.others]
        reading = reader.reading(tables).with_source(source.lazy())
        return self._finish(reading, source.lazy())

    def _of_streamed(
        self, reader: Reader, rows: pl.LazyFrame, tables: list[pl.DataFrame]
    ) -> pl.DataFrame:
        reading = reader.reading(tables)
        if self.wanted.rows:
            first_pass = reading.joint["marks"].lazy().sum()
            reading = reading.with_source(same_rows(self.log.source.flagged(rows), first_pass))
        return self._finish(reading, rows)

    def _finish(self, reading: Reading, rows: pl.LazyFrame) -> pl.DataFrame:
        log = _by_item(reading) or _sparing_empty_models(reading, rows)
        if log is not None:
            again = replace(self, log=log, step=partial(_of_as_many, _size(reading), self.step))
            return again.plan(rows).collect()
        if "clusters" in reading.joint:
            require_whole_items(reading.joint["clusters"])
        for flag, wanted in {self.log.flag: self.wanted, **self.wanted.parts}.items():
            for check in wanted.checks:
                check(reading.parts.get(flag, reading))
        return self.step(reading)


def _by_item(reading: Reading) -> Log | None:
    if "items" not in reading.joint or not items_repeat(reading.joint["items"]):
        return None
    problem = "The ids in `row` or id= repeat, so each is an item, but the id is null"
    fix = "Give every row the id of its item, or name the unit in cluster=."
    has_id = Check(pl.col("item").is_null(), "sum", 0, problem, fix)
    return reading.log.with_columns(cluster="item").with_checks(has_id)


def _sparing_empty_models(reading: Reading, rows: pl.LazyFrame) -> Log | None:
    """Where models in columns share no row: the log without those that have none, or an error."""
    log, source = reading.log, reading.log.source
    if not source.is_shared or reading.groups["n"].sum() or not _size(reading):
        return None
    required = source.flags[0]
    columns = sorted(set().union(*required.values()))
    own = {flag: (~any_null(names)).sum() for flag, names in required.items()}
    found = rows.select(pl.col(columns).count(), **own).collect().row(0, named=True)
    if empty := {name for name in columns if not found[name]} - source.spared:
        return replace(log, source=replace(source, spared=source.spared | empty))
    scored = [m.name for m in log.models if found[m.columns["missing"]]]
    if len(scored) > 1:
        raise EvalError(
            f"The models {listing(scored)} have no row in common, and models in columns are "
            "measured on the rows that all of them have. If each was scored on rows of its own, as "
            'in an A/B test, stack them with unpivot(variable_name="model") and drop the nulls, '
            "or give compare and check paired=False."
        )
    return None


def _size(reading: Reading) -> int:
    return int((reading.groups["n"] + reading.groups["n_missing"]).sum())


def _of_as_many(size: int, step: Step, reading: Reading) -> pl.DataFrame:
    if _size(reading) != size:
        raise EvalError(
            "The frame had to be read a second time, since its items repeat or a model has no "
            "scores, and it gave other rows. Write it with sink_parquet() and scan that file."
        )
    return step(reading)
