"""From one read of a log to the differences between its groups or models."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.log import Log
from polars_eval._plans import run
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import with_group
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.bounds import Intervals
from polars_eval._uncertainty.matching import Stacked, from_columns

DIFFERENCES = {
    "a": pl.UInt32(),
    "b": pl.UInt32(),
    "metric": pl.String(),
    **dict.fromkeys(("diff", "lower", "upper", "statistic", "p_value"), pl.Float64()),
    "method": pl.String(),
    "n": pl.Int64(),
    "n_missing": pl.Int64(),
}


@dataclass(frozen=True, eq=False)
class Differences:
    """Differences between groups of a reading, with intervals and p-values, for any verb.

    A model is a group like any other: keep `model` among the keys. Resolve the log with
    `units.resolve_with`, naming `cluster` there, and `id` (see `baselines.pairing_id`) if paired
    models are in rows. One read serves it and `Intervals`, if what they want is joined with `|`.

    Attributes:
        measures: The metrics, under one average other than "none".
        paired: Whether the two groups are models on the same rows, and differ in that key alone.
    """

    measures: Measures
    settings: Settings
    _: KW_ONLY
    paired: bool

    def wanted(self, log: Log) -> Wanted:
        if self.paired:
            return self.measures.wanted(log) | Wanted(rows=True)
        return Intervals(self.measures, self.settings).wanted(log)

    def table(self, reading: Reading, pairs: pl.DataFrame) -> pl.DataFrame:
        """The columns of `DIFFERENCES`, by pair and then metric. `diff` is a - b.

        `pairs` has `a` and `b`, positions in `reading.groups`. Unpaired, either may be null. The
        p-value is two-sided, and not adjusted: see `pairings.holm`.
        """
        from polars_eval._uncertainty.unpaired import unpaired_tests

        if pairs.is_empty():
            return pl.DataFrame(schema=DIFFERENCES)
        pairs = pairs.select(pl.col("a", "b").cast(pl.UInt32))
        if self.paired:
            table = self.measures.long(partial(self._paired, pairs), reading)
        else:
            table = unpaired_tests(Intervals(self.measures, self.settings), reading, pairs)
        return table.select(list(DIFFERENCES))

    def _paired(self, pairs: pl.DataFrame, measures: Measures, reading: Reading) -> pl.DataFrame:
        from polars_eval._uncertainty.row_tests import judge_pairs

        log, source, groups = reading.log, reading.source, reading.groups.select(reading.keys)
        assert source is not None
        a, b = (groups[side] for side in pairs)
        model = next(key for key in reading.keys if not a[key].equals(b[key]))
        others = [key for key in reading.keys if key != model]
        sites = groups.select(others).unique(maintain_order=True)
        if log.side_by_side:
            matched = with_group(run(from_columns(log, source)), sites)
        else:
            columns = dict(zip(reading.keys, log.keys.columns, strict=True))
            stacked = Stacked(Keys(tuple(map(columns.__getitem__, others))), columns[model], ["id"])
            rows = with_group(run(stacked.rows(log, source, model)), sites)
            names = dict(zip(others, stacked.keys.ids, strict=True))
            matched = stacked.match(log, rows.drop(model).rename(names))
        number = groups[model].rank("dense") - 1
        asked = pairs.with_columns(
            with_group(a, sites)["group"], i=number[pairs["a"]], j=number[pairs["b"]]
        )
        distinct = asked.select("i", "j").unique(maintain_order=True)
        found = judge_pairs(
            Evaluator(reading, *measures.settled(reading)),
            measures.metrics,
            matched,
            max(len(sites), 1),
            distinct.rows(),
            paired=True,
            method="auto",
            settings=self.settings,
        )
        found = found.hstack(distinct[found["pair"]])
        return asked.join(found, on=["group", "i", "j"], maintain_order="left_right")
