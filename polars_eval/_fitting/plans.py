"""Which rows `select_model` validates on, refits on and tests on: at random, or in time order."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._errors import EvalError, check_fraction, check_whole
from polars_eval._fitting.rounds import Round, read_rounds
from polars_eval._inputs.columns import IntoColumn
from polars_eval._splits.assignments import folds, split
from polars_eval._splits.constraints import (
    column_values,
    outside_quarantine,
    require_unassigned,
    resolve_constraints,
)
from polars_eval._splits.periods import Timeline, resolve_gap
from polars_eval._splits.population import group_numbers
from polars_eval._splits.seeded_random import Indices
from polars_eval._verbs.measure.windows import IntoDuration, resolve_time


@dataclass(frozen=True, eq=False)
class Plan:
    """The rows of each fit.

    Attributes:
        rounds: The validating fits, as positions in `places`.
        places: The `row` of the data at each position, and the columns that name its fold.
        final: The rows that the winner is refitted on.
        test: The rows that it is then scored on.
        items: The group or the time of each row of the data. Rows that share it are one unit.
    """

    rounds: list[Round]
    places: pl.DataFrame
    final: Indices
    test: Indices
    items: pl.Series | None


def shuffled_plan(
    table: pl.DataFrame,
    test_size: float | None,
    k: int | Literal["loo"],
    repeats: int,
    constraints: dict[str, Any],
) -> Plan:
    if test_size is not None and "split" not in table.columns:
        table = split(table, test_size, **constraints)
    kept = outside_quarantine(table)
    groups = group_numbers(
        table, resolve_constraints(table.schema, **constraints).keeping_items(table), kept
    )
    assigned = folds(table, k, repeats=repeats, **constraints)
    row = pl.int_range(pl.len()) % len(table)
    places = assigned.select("fold", *["repeat"] * (repeats > 1), row=row)
    final, test = (side.arg_true().to_numpy() for side in (kept, ~kept))
    return Plan(read_rounds(assigned), places, final, test, groups)


def ordered_plan(
    table: pl.DataFrame,
    labelled: NDArray[np.bool_],
    test_size: float | None,
    k: int | Literal["loo"],
    time: IntoColumn,
    gap: IntoDuration | None,
) -> Plan:
    """Shares count the `labelled` rows, since the latest often have no truth yet."""
    check_whole("k", k, at_least=2)
    require_unassigned(table.schema, "select_model()", "fold")
    timeline = Timeline.of(table, resolve_time(table.schema, time))
    delay = resolve_gap(timeline.clock, gap)
    known = np.flatnonzero(labelled[timeline.rows])

    def known_before(starts: Indices) -> Indices:
        """How many rows a fit may learn from, for periods that start at these places."""
        if delay is None:
            return starts
        return timeline.rows_before(timeline.earlier(timeline.times.gather(starts), delay))

    tested = _first_test_place(table, timeline, known, test_size)
    usable = tested if tested == len(table) else known_before(np.array([tested]))[0]
    known = known[known < usable]
    blocks = min(int(k), len(known)) + 1
    starts = np.unique(timeline.first_at(known[np.arange(1, blocks) * len(known) // blocks]))
    starts = starts[starts > known[:1]]
    if len(starts) < 2:
        raise EvalError(
            f"{timeline.span}, and its {len(known):,} labelled rows before the test part and the "
            "gap do not make a first period to train on and two to validate on. Use more data, a "
            "finer time, or a smaller test_size= or gap=."
        )
    cutoffs, ends = known_before(starts), [*starts[1:], usable]
    if cutoffs[0] <= known[0]:
        raise EvalError(
            f"{timeline.span}, so gap={gap!r} leaves nothing to train on for the first period, "
            f"from {timeline.times[int(starts[0])]}. Use a smaller k= or gap=."
        )
    rounds = []
    for fold, (cutoff, start, end) in enumerate(zip(cutoffs, starts, ends, strict=True)):
        scope = np.r_[:cutoff, start:end]
        rounds.append(Round(f"fold {fold}", scope, (scope >= start).astype(np.int64), 1))
    period = np.searchsorted(starts, np.arange(usable), "right")
    places = pl.DataFrame({"backtest_start": period, "row": timeline.rows[:usable]})
    times = column_values(table, timeline.clock)
    return Plan(rounds, places, timeline.rows[:usable], timeline.rows[tested:], times)


def _first_test_place(
    table: pl.DataFrame, timeline: Timeline, known: Indices, test_size: float | None
) -> int:
    kept = outside_quarantine(table).to_numpy()[timeline.rows]
    if not kept.all():
        first = int(timeline.first_at(np.flatnonzero(~kept)[:1])[0])
        if late := kept[first:].sum():
            raise EvalError(
                f"By the {timeline.clock}, {late:,} rows are no earlier than the first test row in "
                "'split'. Drop that column to test on the latest rows."
            )
        return first
    if test_size is None:
        return len(table)
    check_fraction("test_size", test_size, example=0.2)
    return int(timeline.first_at(known[[-max(1, round(test_size * len(known)))]])[0])
