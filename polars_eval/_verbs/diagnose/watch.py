"""The step of `monitor` that runs on the reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import SupportsIndex

import polars as pl

from polars_eval._errors import EvalError, Warn, check_size, listing
from polars_eval._inference.intervals import Intervals
from polars_eval._inputs.arguments import OUTPUTS, Needs
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import Column
from polars_eval._inputs.log import Log
from polars_eval._metrics.evaluator import Evaluator
from polars_eval._metrics.metric import Metric
from polars_eval._plans import Schema, join, run
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verbs.diagnose.limits import Risk, prediction_limits
from polars_eval._verbs.measure.time_buckets import windows_of, with_every_window
from polars_eval._verbs.measure.windows import Windows

_FEWEST_REFERENCE_WINDOWS = 5
_VALUES = ("estimate", "lower", "upper")
_NOTHING = pl.lit(None, pl.Float64)


class _Stability(Metric):
    """It compares rows with other rows, so `monitor` computes it and the engine does not."""

    def needs(self, averages: Sequence[Average]) -> Needs:
        return Needs()  # it reads the score or a numeric prediction, whichever the others do

    def __reduce_ex__(self, protocol: SupportsIndex) -> str:
        return "PSI"


PSI = _Stability("psi", higher_is_better=False)


@dataclass(frozen=True, eq=False)
class Watch:
    """What `monitor` was asked. The reading's last keys are the reference and the slot of time."""

    metrics: Sequence[Metric]
    intervals: Intervals
    risk: Risk
    min_labelled: float
    windows: Windows
    clock: Column
    schema: Schema

    def wanted(self, log: Log) -> Wanted:
        rows = Wanted(rows=PSI in self.metrics or log.scoring is not None)
        return self.intervals.wanted(log) | rows.of(log, log.part(OUTPUTS))

    def table(self, reading: Reading) -> pl.DataFrame:
        *outer, _, last = reading.keys
        if reading.groups.is_empty():
            return pl.DataFrame(schema=self.schema)
        self._judge_reference(reading)
        count = reading.groups.select(outer).n_unique() if outer else 1
        bounds = windows_of(reading.groups[last], self.windows, self.clock, count)
        check_size(
            count * len(bounds) * len(self.metrics),
            f"{len(bounds):,} windows for each group and metric",
            "Use a longer every=, or fewer keys or metrics.",
        )
        split = reading.regrouped(reading.keys, partial(_numbered, bounds["start"], last))
        whole = with_every_window(split.regrouped([*outer, last]), len(bounds))
        found = self._measured(split, whole) if self.intervals.measures.metrics else {}
        found = self._from_the_scores(split, whole, found)
        frame = whole.groups.select(
            *outer,
            self.intervals.measures.average(reading),
            start=pl.lit(bounds["start"]).gather(last),
            end=pl.lit(bounds["end"]).gather(last),
            inside=_reference_share(split, whole) == 1,
        ).with_row_index("place")
        rows = pl.concat(
            (frame.hstack(found[m]).with_columns(metric=pl.lit(m.name)) for m in self.metrics),
            how="diagonal",
        )
        absent = (_NOTHING.alias(name) for name in self.schema if name not in rows)
        rows = rows.with_columns(absent).sort("place", maintain_order=True)
        return _with_alerts(rows, reading.log.warn).select(list(self.schema))

    def _judge_reference(self, reading: Reading) -> None:
        is_reference = pl.col(reading.keys[-2])
        labelled, rows = (
            part.groups.filter(is_reference)["n"].sum() for part in (reading, _all_rows(reading))
        )
        if not reading.groups.select(is_reference.any()).item():
            span = reading.groups[reading.keys[-1]].drop_nulls().sort()
            ends = pl.concat([span.head(1), span.tail(1)]).cast(pl.String)
            found = f"windows start from {' to '.join(ends)}" if len(span) else "times are all null"
            raise EvalError(
                f"reference= selects no row that has a time, and the log's {found}. "
                "Choose rows from when the model was known to be well."
            )
        if not labelled and reading.groups["n"].sum():
            raise EvalError(
                "reference= selects no row that has both a truth and a prediction. "
                "Choose an earlier period, whose labels have arrived."
            )
        if 0 < labelled < self.min_labelled * float(rows):
            reading.log.warn(
                f"Only {labelled:,} of the {rows:,} reference rows have a truth, and those may not "
                "be typical",
                "Choose a period whose labels have arrived, or if the labelled rows are a random "
                "sample, lower min_labelled=.",
            )

    def _measured(self, split: Reading, whole: Reading) -> dict[Metric, pl.DataFrame]:
        """For each metric and window: the estimate, that of the reference, and the limits."""
        *outer, is_reference, last = split.keys
        estimates = self._estimates(whole)
        # Where the reference ends within a window, only its own rows may set the limits.
        share = _reference_share(split, whole)
        is_cut = pl.col(last).is_in(
            whole.groups[last].filter(share.is_between(0, 1, "none")).implode()
        )
        is_known = whole.groups.select((share == 1) & ~is_cut).to_series()
        cut = split.regrouped(whole.keys, lambda table: table.filter(is_reference, is_cut))
        known_parts = self._estimates(cut) if len(cut.groups) else {}
        reference = split.regrouped(outer, lambda table: table.filter(is_reference))
        pooled = self.intervals.measures.table(reference)

        found = {}
        for metric, table in estimates.items():
            known = pl.concat([table.filter(is_known), known_parts.get(metric, table.clear())])
            usual = pooled.select(*outer, reference_estimate=pooled[metric.name])
            own = run(join(table.lazy(), usual.lazy(), outer))
            limits = prediction_limits(own.with_columns(n="size"), known, outer, metric, self.risk)
            found[metric] = own.drop(*whole.keys, "size").hstack(limits)
        return found

    def _estimates(self, reading: Reading) -> dict[Metric, pl.DataFrame]:
        """`size` is how many rows the estimate rests on, or lacking one the expected value."""
        table, rows = self.intervals.table(reading), _all_rows(reading).groups["n"]
        is_labelled = pl.col("n") / pl.lit(rows) >= self.min_labelled
        return {
            metric: table.filter(metric=metric.name).select(
                *reading.keys,
                "n",
                "n_missing",
                *(pl.when(is_labelled).then(name) for name in _VALUES),
                size=pl.when(is_labelled, pl.col("n") > 0).then("n").otherwise(pl.lit(rows)),
            )
            for metric in self.intervals.measures.metrics
        }

    def _from_the_scores(
        self, split: Reading, whole: Reading, found: dict[Metric, pl.DataFrame]
    ) -> dict[Metric, pl.DataFrame]:
        """With the expected values, and the stability index."""
        from polars_eval._verbs.diagnose.expected import expected_values, foreseeable
        from polars_eval._verbs.diagnose.predicted import Predicted
        from polars_eval._verbs.diagnose.stability import stability

        evaluator = Evaluator(whole, *self.intervals.measures.settled(whole))
        foreseen = foreseeable(evaluator, list(found))
        if not foreseen and PSI not in self.metrics:
            return found
        predicted = Predicted.of(_all_rows(split), whole.groups.select(whole.keys))
        values = expected_values(evaluator, foreseen, predicted) if foreseen else pl.DataFrame()
        found = found | {
            metric: found[metric].with_columns(expected=expected)
            for metric, expected in zip(foreseen, values, strict=True)
        }
        if PSI in self.metrics:
            sizes = _all_rows(whole).groups.select("n", "n_missing")
            found[PSI] = sizes.hstack(stability(predicted, self.risk))
        return found


def _all_rows(reading: Reading) -> Reading:
    return reading.part(OUTPUTS)


def _numbered(starts: pl.Series, slot: str, table: pl.LazyFrame) -> pl.LazyFrame:
    """Windows that do not overlap are their own slots, so no row need be repeated."""
    place = pl.lit(starts.to_physical()).search_sorted(pl.col(slot).to_physical())
    return table.with_columns(pl.when(pl.col(slot).is_not_null()).then(place).alias(slot))


def _reference_share(split: Reading, whole: Reading) -> pl.Series:
    """For each window: 1 if all its rows are in the reference, 0 if none is, and else between."""
    parts = split.groups.lazy().group_by(whole.keys).agg(share=pl.col(split.keys[-2]).mean())
    return run(join(whole.groups.lazy(), parts, whole.keys))["share"].fill_null(0)


def _with_alerts(rows: pl.DataFrame, warn: Warn) -> pl.DataFrame:
    inside, value = pl.col("inside"), pl.coalesce("estimate", "expected")
    is_scant = pl.col("reference_windows").fill_null(0) < _FEWEST_REFERENCE_WINDOWS
    if len(scant := rows.filter(~inside, value.is_not_null(), is_scant)):
        warn(
            f"For {listing(scant['metric'].unique(maintain_order=True))}, a group has values in "
            f"only {scant['reference_windows'].fill_null(0).min()!s} of the reference's windows. "
            f"Limits need 2, and are very wide with fewer than {_FEWEST_REFERENCE_WINDOWS}",
            "Use a longer reference=, a shorter every=, or fewer keys.",
        )
    lower, upper = (pl.when(~inside).then(name) for name in ("limit_lower", "limit_upper"))
    below, above = value < lower, value > upper
    alert = pl.when(inside).then(False).otherwise(pl.coalesce(below | above, below, above))
    return rows.with_columns(lower, upper, alert=alert)
