"""The plan steps behind `split`, `folds` and `bootstrap_samples`: a frame in, its copies out."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_eval._errors import EvalError, check_size, listing, warn
from polars_eval._inputs.roles import PARTS
from polars_eval._splits import whole_groups as dealing
from polars_eval._splits.constraints import (
    Constraints,
    column_values,
    outside_quarantine,
    require_single_rows,
)
from polars_eval._splits.population import Population, read_population


def with_split(
    constraints: Constraints,
    test_size: float,
    validation_size: float,
    repeats: int,
    table: pl.DataFrame,
) -> pl.DataFrame:
    _check_stack(table, repeats)
    constraints = constraints.keeping_items(table)
    population = read_population(table, constraints, outside_quarantine(table))
    validation, test = (round(size * dealing.WHOLE) for size in (validation_size, test_size))
    shares = (dealing.WHOLE - validation - test, validation, test)
    wanted = np.array([True, validation_size > 0, True])
    parts = []
    for repeat in range(repeats):
        part = np.zeros(0, np.int64)
        if len(table) and shares[0] > 0:
            part = dealing.deal_parts(population, shares, constraints.seed, repeat)
        if len(empty := np.flatnonzero(wanted & (np.bincount(part, minlength=3) == 0))):
            raise EvalError(
                f"test_size={test_size} and validation_size={validation_size} leave the "
                f"{PARTS[empty[0]]} part empty, as there are only "
                f"{_units(population, constraints)}. Give that part a larger share, or use folds()."
            )
        parts.append(pl.Series("split", PARTS).gather(part))
    _warn_of_lacking(table, constraints, population, parts)
    return _stack(table, parts)


def with_fold(
    constraints: Constraints, k: int | Literal["loo"], repeats: int, table: pl.DataFrame
) -> pl.DataFrame:
    _check_stack(table, repeats)
    constraints = constraints.keeping_items(table)
    kept = outside_quarantine(table)
    population = read_population(table, constraints, kept)
    if len(population.groups or population) < (2 if k == "loo" else k):
        outside = "" if kept.all() else " outside the test part"
        raise EvalError(
            f"k={k!r} needs {'two' if k == 'loo' else k} folds with something in each, but there "
            f"are only {_units(population, constraints)}{outside}. Use fewer folds or more data."
        )
    dealt = (
        dealing.deal_one_each(population, constraints.seed, by_id=bool(constraints.id))
        if k == "loo"
        else dealing.deal_folds(population, k, constraints.seed, repeat)
        for repeat in range(repeats)
    )
    folds = [pl.Series("fold", fold) for fold in dealt]
    if k != "loo":
        _warn_of_lacking(table, constraints, population, folds)
    if not kept.all():
        position = pl.select(pl.when(kept).then(pl.lit(kept).cum_sum() - 1)).to_series()
        folds = [fold.gather(position) for fold in folds]
    return _stack(table, folds)


def with_replicates(constraints: Constraints, n: int, table: pl.DataFrame) -> pl.DataFrame:
    require_single_rows(table)
    kept = outside_quarantine(table)
    rows = np.flatnonzero(kept.to_numpy())
    check_size(
        len(rows) * (n + 1),
        f"Stacking {len(rows):,} rows for n={n:,} replicates and the original",
        "Use fewer replicates, or folds().",
    )
    if len(rows) < 2:
        raise EvalError(
            f"A bootstrap needs two or more rows outside the test part, and there are {len(rows)}."
        )
    order, _ = read_population(table, constraints, kept).shuffled(
        "bootstrap_samples", constraints.seed, 0
    )
    drawn = [dealing.deal_replicate(order, constraints.seed, r) for r in range(1, n + 1)]
    stacked_rows = np.tile(rows, n + 1)
    return table[stacked_rows].hstack(
        [
            pl.Series("replicate", np.arange(n + 1).repeat(len(rows))),
            pl.Series("row", stacked_rows),
            pl.Series("in_bag", np.concatenate([np.ones_like(rows), *drawn])),
        ]
    )


def _check_stack(table: pl.DataFrame, repeats: int) -> None:
    require_single_rows(table)
    if repeats > 1:
        check_size(
            len(table) * repeats,
            f"Stacking {len(table):,} rows for repeats={repeats:,}",
            "Use fewer repeats, or make one at a time with different seeds.",
        )


def _warn_of_lacking(
    table: pl.DataFrame,
    constraints: Constraints,
    population: Population,
    assignments: Sequence[pl.Series],
) -> None:
    """Warn once if a part lacks a stratum that as many groups hold as there are parts."""
    if population.groups is None or population.strata is None:
        return
    cells = pl.DataFrame({"stratum": population.strata.of_row, "group": population.groups.of_row})
    cells = cells.with_row_index().unique(["stratum", "group"], keep="first", maintain_order=True)
    for assignment in assignments:
        part = assignment.gather(cells["index"])
        parts = part.n_unique()
        lacking = (
            cells.with_columns(part=part)
            .group_by("stratum", maintain_order=True)
            .agg(pl.first("index"), groups=pl.len(), found=pl.n_unique("part"))
            .filter(pl.col("groups") >= parts, pl.col("found") < parts)
        )
        if lacking.is_empty():
            continue
        _, index, groups, found = lacking.row(0)
        row = outside_quarantine(table).arg_true()[index]
        values = (f"{c.name} = {column_values(table, c)[row]!r}" for c in constraints.stratify)
        warn(
            f"The rows with {', '.join(values)} are in only {found} of the {parts} parts, though "
            f"{groups:,} groups have some. No way was found to give every part every "
            "stratum. Use fewer parts or strata."
        )
        return


def _stack(table: pl.DataFrame, assignments: Sequence[pl.Series]) -> pl.DataFrame:
    if len(assignments) == 1:
        return table.hstack(list(assignments))
    repeat = pl.Series("repeat", np.arange(len(assignments)).repeat(len(table)))
    return pl.concat([table] * len(assignments)).hstack([repeat, pl.concat(assignments)])


def _units(population: Population, constraints: Constraints) -> str:
    if population.groups is None:
        return f"{len(population):,} rows"
    return f"{len(population.groups):,} groups of {listing(c.name for c in constraints.group)}"
