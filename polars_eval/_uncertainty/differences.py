"""From one read of a log to the differences between its groups or models."""

from dataclasses import KW_ONLY, dataclass

import polars as pl

from polars_eval._engine.measures import Measures
from polars_eval._engine.reweighting import Evaluator
from polars_eval._inputs.log import Log
from polars_eval._resampling.settings import Settings
from polars_eval._resampling.units import row_count, with_group
from polars_eval._tables.read import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.compare import judge_pair
from polars_eval._uncertainty.matching import outcome_columns, own_name, shared_columns
from polars_eval._uncertainty.two_models import TwoModels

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
    `units.resolve_with`, naming `cluster` there, and `id` if paired models are in rows. What it
    wants joins what `Intervals` wants with `|`, so that one read serves both.

    Attributes:
        measures: The metrics, under one average other than "none".
        paired: Whether the two groups are models on the same rows.
    """

    measures: Measures
    settings: Settings
    _: KW_ONLY
    paired: bool

    def wanted(self, log: Log) -> Wanted:
        return self.measures.wanted(log) | Wanted(rows=True)

    def table(self, reading: Reading, pairs: pl.DataFrame) -> pl.DataFrame:
        """The columns of `DIFFERENCES`, by pair and then metric. `diff` is a - b.

        `pairs` has `a` and `b`, positions in `reading.groups`. The p-value is two-sided, and not
        adjusted: see `pairings.holm`.
        """
        if pairs.is_empty():
            return pl.DataFrame(schema=DIFFERENCES)
        pairs = pairs.select(pl.col("a", "b").cast(pl.UInt32))
        matched = self._matched(reading, pairs.with_row_index("pair"))
        evaluator = Evaluator(reading, *self.measures.settled(reading))
        parts = [
            judge_pair(
                TwoModels(evaluator, metric, matched, len(pairs), (0, 1), self.paired),
                "bootstrap" if reading.log.has("cluster") else "auto",
                self.settings,
            )
            .with_columns(*pairs, metric=pl.lit(metric.name))
            .with_row_index("pair")
            for metric in self.measures.metrics
        ]
        return pl.concat(parts).sort("pair", maintain_order=True).select(list(DIFFERENCES))

    def _matched(self, reading: Reading, pairs: pl.DataFrame) -> pl.DataFrame:
        log, source = reading.log, reading.source
        assert source is not None
        shared, own = [*shared_columns(log), "n"], ["missing", *outcome_columns(log)]
        row = pl.col("id") if log.has("id") else pl.int_range(pl.len()).alias("id")
        read = [*log.row_keys, *shared[:-1], *own, row_count(log), row]
        rows = pl.concat(
            (m.rows(source).select(*log.model_key(m), *read).collect() for m in log.models),
            how="vertical_relaxed",
        )
        rows = with_group(rows, reading.groups.select(reading.keys))
        a, b = (
            rows.join(pairs, left_on="group", right_on=side).select(
                "id", *shared, group="pair", **{own_name(model, name): name for name in own}
            )
            for model, side in enumerate("ab")
        )
        if not self.paired:
            return pl.concat([a, b], how="diagonal").drop("id")
        both = a.join(b, on=["group", "id"], how="full", coalesce=True)
        merged = both.with_columns(pl.coalesce(name, f"{name}_right") for name in shared)
        return merged.drop("id", *(f"{name}_right" for name in shared))
