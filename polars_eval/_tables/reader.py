"""What a verb wants of the rows, the reductions that gather it, and their `Reading`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from polars_eval._inputs.log import Log
from polars_eval._tables.label_checks import settle_labels
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Reduction, Sums
from polars_eval._tables.tally import Tally
from polars_eval._tables.tally_checks import judge_tallies


@dataclass(frozen=True, eq=False)
class Wanted:
    """What a verb wants of the rows, besides their cells.

    Attributes:
        sums: Tables of totals for each model, by their name in `Reading.sums`. The names of a
            table and a total must together say what is summed, whatever else is wanted.
        joint: Tables of all models' columns at once, likewise.
        rows: Whether it reads the rows themselves, as a sort does. They are held in memory, or
            with `low_memory` read again.
        checks: Each raises if the reading shows that the question is not the one that was meant.
        parts: What is wanted of `Log.parts`, by their flag. The others get only their groups.
    """

    sums: Mapping[str, Sums] = field(default_factory=dict)
    joint: Mapping[str, Reduction] = field(default_factory=dict)
    rows: bool = False
    checks: tuple[Callable[[Reading], None], ...] = ()
    parts: Mapping[str, "Wanted"] = field(default_factory=dict)

    def __or__(self, other: "Wanted") -> "Wanted":
        """Tables of one name become one, with the totals of both."""
        both = {
            name: w | other.parts[name] for name, w in self.parts.items() if name in other.parts
        }
        shared = {name: s | other.sums[name] for name, s in self.sums.items() if name in other.sums}
        return Wanted(
            {**self.sums, **other.sums, **shared},
            {**self.joint, **other.joint},
            self.rows or other.rows,
            self.checks + other.checks,
            {**self.parts, **other.parts, **both},
        )

    def of(self, log: Log, part: Log) -> "Wanted":
        """What is wanted of `log` or a `part` of it, as the read of `log` takes it."""
        return self if part is log else Wanted(rows=self.rows, parts={part.flag: self})


@dataclass(frozen=True, eq=False)
class Reader:
    """Plans the reductions and makes a `Reading` of their tables. One tally serves all parts.

    Attributes:
        ride: Whether plain sums join the tally's aggregation, so that Polars alone streams them.
    """

    log: Log
    wanted: Wanted
    ride: bool

    @cached_property
    def _parts(self) -> list[tuple[Log, Wanted]]:
        parts = self.log.distinct_parts
        return [(self.log, self.wanted), *((parts[n], w) for n, w in self.wanted.parts.items())]

    def _sums(self, wanted: Wanted, *, riding: bool) -> dict[str, Sums]:
        return {n: s for n, s in wanted.sums.items() if (self.ride and s.is_plain) == riding}

    @cached_property
    def tallies(self) -> list[Tally]:
        riders = {
            f"{log.flag}:{table}:{name}": total
            for log, wanted in self._parts
            for table, sums in self._sums(wanted, riding=True).items()
            for name, total in sums.totals.items()
        }
        return [Tally(self.log, model, riders) for model in self.log.models]

    @property
    def others(self) -> list[Reduction]:
        apart = (
            sums.reduction(log.row_keys, weighted=log.weighted).after(model.rows)
            for log, wanted in self._parts
            for sums in self._sums(wanted, riding=False).values()
            for model in log.models
        )
        return [*apart, *self.wanted.joint.values()]

    def reading(self, tables: Sequence[pl.DataFrame]) -> Reading:
        """From the tables of `tallies` and `others`, in order."""
        remaining = iter(tables)
        tallies = self._of_each_model(remaining)
        readings = judge_tallies(self.log, tallies, [log for log, _ in self._parts])
        for log, wanted in self._parts:
            readings[log.flag] = self._with_sums(readings[log.flag], wanted, tallies, remaining)
        joint = dict(zip(self.wanted.joint, remaining, strict=True))
        reading = replace(readings.pop(self.log.flag), parts=readings, joint=joint)
        return settle_labels(reading) if self.log.multilabel else reading

    def _of_each_model(self, remaining: Iterator[pl.DataFrame]) -> list[pl.DataFrame]:
        log = self.log
        if not log.side_by_side:
            return [next(remaining)]
        return [next(remaining).with_columns(log.model_key(model)) for model in log.models]

    def _with_sums(
        self,
        reading: Reading,
        wanted: Wanted,
        tallies: Sequence[pl.DataFrame],
        remaining: Iterator[pl.DataFrame],
    ) -> Reading:
        log, sums = reading.log, {}
        for table, apart in self._sums(wanted, riding=False).items():
            parts = self._of_each_model(remaining)
            # The models' labels may differ in dtype. Those of a multilabel log are not known yet.
            if "truth" in apart.by and log.classes is not None and not log.multilabel:
                parts = [reading.with_positions(t).drop("pred", strict=False) for t in parts]
            sums[table] = pl.concat(parts, how="vertical_relaxed")
        for table, riding in self._sums(wanted, riding=True).items():
            totals = {name: f"{log.flag}:{table}:{name}" for name in riding.totals}
            complete = (tally.filter(~tally[log.flag]) for tally in tallies)
            sums[table] = pl.concat(t.select(*log.keys.ids, "weight", **totals) for t in complete)
        return replace(reading, sums={name: table.lazy() for name, table in sums.items()})
