"""Which rows `select_model` validates on, refits on and tests on: at random, or in time order."""

from typing import Any, Literal, NamedTuple

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_whole, listing
from polars_eval._fitting.fits import Dataset
from polars_eval._fitting.rounds import Round, read_rounds
from polars_eval._inputs.columns import IntoColumn
from polars_eval._splits.assignments import folds, split
from polars_eval._splits.backtest import Timeline, resolve_gap
from polars_eval._splits.constraints import (
    Constraints,
    column_values,
    outside_quarantine,
    require_unassigned,
)
from polars_eval._verbs.measure.windows import IntoDuration, resolve_time


class Plan(NamedTuple):
    """The validating fits, the rows to refit and to test on, and each row's group or time."""

    rounds: list[Round]
    final: pl.Series
    test: pl.Series
    units: pl.Series | None


def shuffled_plan(
    table: pl.DataFrame,
    test_size: float | None,
    k: int | Literal["loo"],
    repeats: int,
    constraints: dict[str, Any],
) -> Plan:
    if test_size is not None and "split" not in table.columns:
        table = split(table, test_size, **constraints)
    kept, groups = outside_quarantine(table), None
    if columns := Constraints(table.schema, **constraints).group(table):
        values = pl.DataFrame({str(i): column_values(table, c) for i, c in enumerate(columns)})
        groups = values.to_struct().rank("dense")
        if shared := _spans(groups, kept):
            raise EvalError(
                f"{shared:,} groups of {listing(c.name for c in columns)} have both test rows and "
                "others in 'split'. Drop that column, or make it with split(group=...)."
            )
    rounds = read_rounds(folds(table, k, repeats=repeats, **constraints), period=len(table))
    return Plan(rounds, kept.arg_true(), (~kept).arg_true(), groups)


def ordered_plan(
    data: Dataset,
    test_size: float | None,
    k: int | Literal["loo"],
    time: IntoColumn,
    gap: IntoDuration | None,
) -> Plan:
    """Shares count the labelled rows, since the latest often have no truth yet."""
    check_whole("k", k, at_least=2)
    require_unassigned(data.table.schema, "select_model()", "fold")
    timeline = Timeline(data.table, resolve_time(data.table.schema, time))
    rows, times, delay = timeline.rows, timeline.times, resolve_gap(timeline.clock, gap)
    if "row" in data.table and _spans(data.table["row"][rows], times):
        raise EvalError(
            f"The column 'row' has a value at several times of the {timeline.clock}, and that name "
            "identifies an item, which no model may be both fitted and scored on. Keep one time "
            "for each, or rename it: rename({'row': 'old_row'})."
        )
    known = data.labelled[rows].arg_true()
    tested = _first_test_place(data.table, timeline, known, test_size)
    usable = timeline.rows_before(times[[tested]], delay).item() if tested < len(rows) else tested
    known = known.filter(known < usable)
    blocks = min(int(k), len(known)) + 1
    starts = timeline.rows_before(
        times[known[[i * len(known) // blocks for i in range(1, blocks)]]]
    )
    starts = starts.filter(starts > (known.first() or 0)).unique(maintain_order=True)
    if len(starts) < 2:
        raise EvalError(
            f"{timeline.span}, and its {len(known):,} labelled rows before the test part and the "
            "gap do not make a first period to train on and two to validate on. Use more data, a "
            "finer time, or a smaller test_size= or gap=."
        )
    cutoffs, ends = timeline.rows_before(times[starts], delay), [*starts[1:], usable]
    if cutoffs[0] <= known[0]:
        raise EvalError(
            f"{timeline.span}, so gap={gap!r} leaves nothing to train on for the first period, "
            f"from {times[starts[0]]}. Use a smaller k= or gap=."
        )
    rounds = [
        Round({"backtest_start": fold}, rows[:cutoff], rows[start:end], name=f"fold {fold}")
        for fold, (cutoff, start, end) in enumerate(zip(cutoffs, starts, ends, strict=True))
    ]
    return Plan(rounds, rows[:usable], rows[tested:], column_values(data.table, timeline.clock))


def _spans(units: pl.Series, parts: pl.Series) -> int:
    """How many units lie in more than one part."""
    places = pl.DataFrame({"unit": units, "part": parts}).drop_nulls().unique()["unit"]
    return places.filter(places.is_duplicated()).n_unique()


def _first_test_place(
    table: pl.DataFrame, timeline: Timeline, known: pl.Series, test_size: float | None
) -> int:
    kept = outside_quarantine(table)[timeline.rows]
    if not kept.all():
        first: int = timeline.rows_before(timeline.times.filter(~kept).head(1)).item()
        if late := kept[first:].sum():
            raise EvalError(
                f"By the {timeline.clock}, {late:,} rows are no earlier than the first test row in "
                "'split'. Drop that column to test on the latest rows."
            )
        return first
    if test_size is None:
        return len(table)
    check_fraction("test_size", test_size, example=0.2)
    latest = known.tail(max(1, round(test_size * len(known))))
    return int(timeline.rows_before(timeline.times[latest.head(1)]).item())
