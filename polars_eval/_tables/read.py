"""The one read of a log's source, on which every evaluating verb is built."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import polars as pl

from polars_eval._inputs.log import Log
from polars_eval._plans import Schema, deferred
from polars_eval._tables.label_checks import settle_labels, sums_to_settle
from polars_eval._tables.passes import MARKS, same_rows
from polars_eval._tables.reading import Reading, counting_unlabelled, judge_tallies
from polars_eval._tables.reductions import Reduction, Split, Sums, reduce_together
from polars_eval._tables.tally import Tally


@dataclass(frozen=True, eq=False)
class Wanted:
    """What a verb wants of the rows, besides their cells.

    Attributes:
        sums: Tables of totals for each model, by their name in `Reading.sums`. The names of a
            table and a total must together say what is summed, whatever else is wanted.
        joint: Tables of all models' columns at once, likewise.
        rows: Whether it reads the rows themselves, as a sort does. They are held in memory, or
            with `low_memory` read again.
        with_unlabelled: The `sums` and `joint` tables of `Log.with_unlabelled`, if there is one.
    """

    sums: Mapping[str, Sums] = field(default_factory=dict)
    joint: Mapping[str, Reduction] = field(default_factory=dict)
    rows: bool = False
    with_unlabelled: "Wanted | None" = None

    def __or__(self, other: "Wanted") -> "Wanted":
        """Tables of one name become one, with the totals of both."""
        mine, theirs = self.with_unlabelled, other.with_unlabelled
        shared = {name: s | other.sums[name] for name, s in self.sums.items() if name in other.sums}
        return Wanted(
            {**self.sums, **other.sums, **shared},
            {**self.joint, **other.joint},
            self.rows or other.rows,
            mine | theirs if mine and theirs else mine or theirs,
        )

    def of(self, log: Log, part: Log) -> "Wanted":
        """What is wanted of `part`, which is `log` or its twin, as the read of `log` takes it."""
        return self if part is log else Wanted(rows=self.rows, with_unlabelled=self)


def read(
    frame: pl.LazyFrame,
    log: Log,
    step: Callable[[Reading], pl.DataFrame],
    wanted: Wanted | None = None,
    *,
    schema: Schema,
) -> pl.LazyFrame:
    """A plan that reads the frame once, checks it, and gives the result of `step`."""
    source, wanted = log.source(frame), wanted or Wanted()
    if log.multilabel:
        twin = Wanted(sums_to_settle(log.with_unlabelled)) if log.with_unlabelled else None
        wanted |= Wanted(sums_to_settle(log), with_unlabelled=twin)
    if wanted.rows and not log.low_memory:
        return deferred(
            partial(_hold, _Reader(log, wanted, ride=False), step), source, schema=schema
        )
    if wanted.rows:
        wanted |= Wanted(joint={"marks": MARKS})
    reader = _Reader(log, wanted, ride=True)
    reductions = [*(tally.reduction for tally in reader.tallies), *reader.others]
    tables, split = reduce_together(source, reductions)
    again = source if wanted.rows else None
    return deferred(partial(_stream, reader, step, split, again), tables, schema=schema)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Plans the reductions and makes a `Reading` of their tables.

    Attributes:
        ride: Whether plain sums join the tally's aggregation, so that Polars alone streams them.
    """

    log: Log
    wanted: Wanted
    ride: bool

    @property
    def _riding(self) -> dict[str, Sums]:
        return {n: s for n, s in self.wanted.sums.items() if self.ride and s.is_plain}

    @property
    def _apart(self) -> dict[str, Sums]:
        return {n: s for n, s in self.wanted.sums.items() if n not in self._riding}

    @cached_property
    def tallies(self) -> list[Tally]:
        riders = {
            f"{table}:{name}": total
            for table, sums in self._riding.items()
            for name, total in sums.totals.items()
        }
        own = [Tally(self.log, model, riders) for model in self.log.models]
        return own + (self._twin.tallies if self._twin else [])

    @cached_property
    def _twin(self) -> "_Reader | None":
        log, wanted = self.log.with_unlabelled, self.wanted.with_unlabelled
        return None if log is None else _Reader(log, wanted or Wanted(), self.ride)

    @property
    def others(self) -> list[Reduction]:
        log = self.log
        own = (
            sums.reduction(log.row_keys, weighted=log.weighted).after(model.rows)
            for sums in self._apart.values()
            for model in log.models
        )
        return [*own, *self.wanted.joint.values(), *(self._twin.others if self._twin else [])]

    def reading(self, tables: Sequence[pl.DataFrame]) -> Reading:
        """From the tables of `tallies` and `others`, in order."""
        reading = self._judged(iter(tables))
        return settle_labels(reading) if self.log.multilabel else reading

    def _judged(self, remaining: Iterator[pl.DataFrame]) -> Reading:
        tallies = self._of_each_model(remaining)
        if self._twin is None:
            return self._with_sums(judge_tallies(self.log, tallies), tallies, remaining)
        of_all = self._of_each_model(remaining)
        reading = self._with_sums(judge_tallies(self.log, tallies, of_all), tallies, remaining)
        twin = self._twin._with_sums(counting_unlabelled(reading, of_all), of_all, remaining)
        return replace(reading, with_unlabelled=twin)

    def _of_each_model(self, remaining: Iterator[pl.DataFrame]) -> list[pl.DataFrame]:
        log = self.log
        if not log.side_by_side:
            return [next(remaining)]
        return [next(remaining).with_columns(log.model_key(model)) for model in log.models]

    def _with_sums(
        self, reading: Reading, tallies: Sequence[pl.DataFrame], remaining: Iterator[pl.DataFrame]
    ) -> Reading:
        log, sums = self.log, {}
        for table, apart in self._apart.items():
            parts = self._of_each_model(remaining)
            # The models' labels may differ in dtype. Those of a multilabel log are not known yet.
            if "truth" in apart.by and log.classes is not None and not log.multilabel:
                parts = [reading.with_positions(t).drop("pred", strict=False) for t in parts]
            sums[table] = pl.concat(parts, how="vertical_relaxed")
        for table, riding in self._riding.items():
            totals = {name: f"{table}:{name}" for name in riding.totals}
            complete = (tally.filter(~tally["missing"]) for tally in tallies)
            sums[table] = pl.concat(t.select(*log.keys.ids, "weight", **totals) for t in complete)
        joint = {name: next(remaining) for name in self.wanted.joint}
        return replace(reading, sums={name: t.lazy() for name, t in sums.items()}, joint=joint)


def _hold(
    reader: _Reader, step: Callable[[Reading], pl.DataFrame], source: pl.DataFrame
) -> pl.DataFrame:
    for check in reader.log.source.held_checks:
        check.judge(source.select(check.values).item(), reader.log.warn)
    tables = [tally.of(source) for tally in reader.tallies]
    tables += [reduction.of(source) for reduction in reader.others]
    return step(reader.reading(tables).with_source(source.lazy()))


def _stream(
    reader: _Reader,
    step: Callable[[Reading], pl.DataFrame],
    split: Split,
    source: pl.LazyFrame | None,
    tables: pl.DataFrame,
) -> pl.DataFrame:
    reading = reader.reading(split(tables))
    if source is not None:
        first_pass = reading.joint["marks"].lazy().sum()
        reading = reading.with_source(same_rows(source, first_pass))
    return step(reading)
