"""Verbs whose result follows the sweep, for each model and each class that has a score.

The class is the positive one. Without one, it is each class in turn, under the key `label`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import polars as pl

from polars_eval._errors import EvalError, check_size
from polars_eval._inputs.arguments import OUTPUTS
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.ranking import RankingMetric
from polars_eval._plans import Schema, look_up, run
from polars_eval._results import SIZES
from polars_eval._tables.against_rest import (
    blocks_of_classes,
    each_against_rest,
    positive_against_rest,
)
from polars_eval._tables.passes import own_pass, same_rows
from polars_eval._tables.read import IntoWanted, Step, read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.sweep import Formulas, group_values, spilled_sweep, sweep


@dataclass(frozen=True, eq=False)
class Trace:
    """How a verb makes its rows of a sweep.

    Attributes:
        build: From the sweep and its keys to a table that has them and `columns`, in their order.
            It aggregates the verb's own keys away.
        sums: What the sweep is to accumulate besides, as expressions over the scored rows.
        areas: Metrics for the sweep to carry.
        grid: How many points `build` reads each curve at, if that does not depend on the rows.
        from_below: Whether `build` wants the sums below each threshold too. See `sweep`.
    """

    build: Callable[[pl.LazyFrame, Sequence[str]], pl.LazyFrame]
    columns: Schema
    sums: Mapping[str, pl.Expr] = field(default_factory=dict)
    areas: Sequence[RankingMetric] = ()
    grid: int = 0
    from_below: bool = False

    @property
    def formulas(self) -> Formulas:
        return {area.name: area.formula for area in self.areas}


def along_sweep(frame: pl.LazyFrame, log: Log, trace: Trace) -> pl.LazyFrame:
    if log.low_memory and not (log.keys.ids or log.has("item")) and log.positive is not None:
        return _spilled(frame, log, trace)
    columns = {**label_column(log), **trace.columns}
    return read_curves(frame, log, partial(traced, trace), swept_rows, columns)


def read_curves(
    frame: pl.LazyFrame, log: Log, step: Step, wanted: IntoWanted, columns: Schema
) -> pl.LazyFrame:
    """The keys but for the verb's own, the `columns` that `step` gives, and the groups' sizes."""
    keys = log.keys.without_last(len(log.within))
    schema = {**keys.schema, **columns, **SIZES}
    return keys.restore(read(frame, log, partial(_with_sizes, step), wanted, schema=schema))


def _with_sizes(step: Step, reading: Reading) -> pl.DataFrame:
    return reading.with_sizes(step(reading))


def swept_rows(log: Log) -> Wanted:
    return Wanted(rows=True).of(log, log.part(OUTPUTS))


def traced(trace: Trace, reading: Reading) -> pl.DataFrame:
    """The result, with the keys under their working names."""
    reading = reading.part(OUTPUTS)
    if reading.log.is_by_item and reading.log.has_intervals:
        raise EvalError(
            "level= takes the rows as independent, but the column 'row' repeats. Leave it out, "
            'and use intervals for a threshold, or for a metric like "recall_at_fpr_0.1".'
        )
    curves = len(reading.groups) * (len(reading.classes) if reading.positive is None else 1)
    check_size(
        curves * trace.grid,
        f"Reading {curves:,} curves at {trace.grid:,} points",
        "Use fewer keys, or a smaller max_points= or bins=.",
    )
    return with_labels(reading, reading.per_model(partial(_of_model, trace, reading)))


def label_column(log: Log) -> Schema:
    assert log.classes is not None
    return {} if log.positive is not None else {"label": log.classes.truth.dtype}


def with_labels(reading: Reading, table: pl.DataFrame) -> pl.DataFrame:
    """Turn `class`, if the table has that key, into `label`."""
    classes = reading.log.classes
    if classes is None or reading.log.positive is not None:
        return table
    labels = classes.series(reading.classes).gather(table["class"])
    return table.with_columns(labels.alias("class")).rename({"class": "label"})


def columns_for(log: Log, amounts: Mapping[str, pl.Expr]) -> list[str]:
    """What the scored rows of each class must keep of the log's, for these amounts."""
    named = {name for amount in amounts.values() for name in amount.meta.root_names()}
    return sorted({*log.weight_columns, *named} - {"is_positive", "score"})


def _of_model(trace: Trace, reading: Reading, rows: pl.LazyFrame) -> pl.DataFrame:
    log, keys = reading.log, list(reading.row_keys)
    if log.positive is not None:
        return _built(trace, log, positive_against_rest(log, rows), keys)
    outer = keys[: len(keys) - len(log.within)]
    keep = [*keys, *columns_for(log, trace.sums)]
    by_class = [*outer, "class", *keys[len(outer) :]]
    table = pl.concat(
        _built(trace, log, each_against_rest(log, rows, block, keep), by_class)
        for block in blocks_of_classes(reading)
    )
    return table.sort(outer, nulls_last=True, maintain_order=True) if outer else table


def _built(trace: Trace, log: Log, scored: pl.LazyFrame, keys: Sequence[str]) -> pl.DataFrame:
    scored, sums = scored.with_columns(**trace.sums), list(trace.sums)
    if not log.low_memory:
        entries = sweep(
            scored,
            keys,
            sums,
            trace.formulas,
            from_below=trace.from_below and log.has("importance"),
        )
        return run(trace.build(entries.lazy(), keys), len(entries))
    groups = group_values(scored, keys, trace.formulas).lazy()
    return trace.build(spilled_sweep(scored, keys, sums, groups), keys).collect(engine="streaming")


def _spilled(frame: pl.LazyFrame, log: Log, trace: Trace) -> pl.LazyFrame:
    """One curve as a plan that streams its result, so that it can be sunk without being held."""
    values = dict.fromkeys(["positives", "negatives", *trace.formulas], pl.Float64())
    step, schema = partial(_totals, trace), {**values, **SIZES, "mark": pl.Int64()}
    totals = own_pass(read(frame, log, step, swept_rows, schema=schema)).cache()
    source, log = same_rows(log.source(frame), totals), log.part(OUTPUTS)
    rows = log.models[0].rows(source).filter(~pl.col("missing"))
    scored = positive_against_rest(log, rows).with_columns(**trace.sums)
    curve = trace.build(spilled_sweep(scored, [], list(trace.sums), totals.select(*values)), [])
    return look_up(curve, totals.select(*SIZES), [], maintain_order="left")


def _totals(trace: Trace, reading: Reading) -> pl.DataFrame:
    swept = reading.part(OUTPUTS)
    [(_, rows)] = swept.rows
    values = group_values(positive_against_rest(swept.log, rows), [], trace.formulas)
    return reading.with_sizes(values).hstack(reading.joint["marks"].sum())
