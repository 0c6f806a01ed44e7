"""Holdout, k-fold and the bootstrap, as columns on the frame.

Each is one plan step over the whole frame. Assigning a narrow copy and joining it back by position
would read the source twice, and a join or a group_by may give its rows in another order each time.
"""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_option, check_size, check_whole
from polars_eval._inputs.keys import IntoKeys
from polars_eval._plans import Schema, made_once
from polars_eval._splits.constraints import (
    Constraints,
    outside_quarantine,
    require_single_rows,
    require_unassigned,
)
from polars_eval._verb import verb

# A method of `Population`, with its arguments but for the repeat.
Deal: TypeAlias = Callable[[Any, int], pl.Series]


@verb
def split(
    frame: pl.LazyFrame,
    test_size: float = 0.2,
    *,
    validation_size: float = 0.0,
    repeats: int = 1,
    stratify: IntoKeys = None,
    group: IntoKeys = None,
    id: IntoKeys = None,
    seed: int = 0,
) -> pl.LazyFrame:
    """Set rows aside for testing, and optionally for validation.

    Without `group`, each part is within one row of its ideal size, overall and in every stratum.
    The frame is held in memory while it is assigned.

    Args:
        test_size: The share of all rows to test on.
        validation_size: The share of all rows to validate on.
        repeats: How many independent holdouts to stack.

    Returns:
        The frame, in its order, plus `split`: "train", "validation" or "test". With repeats it is
        stacked, with `repeat` from 0.
    """
    from polars_eval._splits.population import Population

    check_fraction("test_size", test_size, example=0.2)
    if not (isinstance(validation_size, Real) and validation_size == 0):
        check_fraction("validation_size", validation_size, example=0.2)
    if test_size + validation_size >= 1:
        raise EvalError(
            f"test_size={test_size} and validation_size={validation_size} leave no rows to train "
            "on. Both are shares of the whole frame, so make their sum less than 1."
        )
    constraints = Constraints(frame.collect_schema(), stratify, group, id, seed)
    deal = partial(Population.split, sizes=(float(test_size), float(validation_size)))
    return _assigned(frame, "split()", {"split": pl.String()}, constraints, repeats, deal)


@verb
def folds(
    frame: pl.LazyFrame,
    k: int | Literal["loo"] = 5,
    *,
    repeats: int = 1,
    stratify: IntoKeys = None,
    group: IntoKeys = None,
    id: IntoKeys = None,
    seed: int = 0,
) -> pl.LazyFrame:
    """Assign each row to one of `k` cross-validation folds.

    Without `group`, the folds differ in size by at most one row, overall and in every stratum. The
    frame is held in memory while it is assigned.

    Args:
        k: The number of folds, or "loo" for one per row (with `group`, one per group).
        repeats: How many independent assignments to stack. `folds(2, repeats=5)` is 5x2.

    Returns:
        The frame, in its order, plus `fold`: from 0, and null where `split` is "test". With repeats
        it is stacked, with `repeat` from 0.
    """
    from polars_eval._splits.population import Population

    if isinstance(k, str):
        check_option("k", k, ["loo"])
        if repeats != 1:
            raise EvalError('k="loo" makes the same folds every time. Leave out repeats=.')
    else:
        check_whole("k", k, at_least=2)
    constraints = Constraints(frame.collect_schema(), stratify, group, id, seed)
    deal = partial(Population.folds, k=k if isinstance(k, str) else int(k))
    return _assigned(frame, "folds()", {"fold": pl.Int64()}, constraints, repeats, deal)


@verb
def bootstrap_samples(
    frame: pl.LazyFrame, n: int = 200, *, id: IntoKeys = None, seed: int = 0
) -> pl.LazyFrame:
    """Stack the frame once for each of `n` samples drawn with replacement, and once as it is.

    Rows whose `split` is "test" are left out.

    Args:
        n: The number of bootstrap replicates.

    Returns:
        The stacked frame plus `replicate`, `row` (the position in the input) and `in_bag` (how
        often the replicate drew that row). Replicate 0 holds each row once.
    """
    check_whole("n", n, at_least=1)
    schema = frame.collect_schema()
    added = dict.fromkeys(("replicate", "row", "in_bag"), pl.Int64())
    require_unassigned(schema, "bootstrap_samples()", *added)
    step = partial(_with_replicates, Constraints(schema, None, None, id, seed), int(n))
    return made_once(step, frame, schema={**schema, **added})


def _assigned(
    frame: pl.LazyFrame,
    verb: str,
    added: Schema,
    constraints: Constraints,
    repeats: int,
    deal: Deal,
) -> pl.LazyFrame:
    check_whole("repeats", repeats, at_least=1)
    schema = frame.collect_schema()
    require_unassigned(schema, verb, *added)
    added = {"repeat": pl.Int64(), **added} if repeats > 1 else added
    step = partial(_with_parts, constraints, int(repeats), deal)
    return made_once(step, frame, schema={**schema, **added})


def _with_parts(
    constraints: Constraints, repeats: int, deal: Deal, table: pl.DataFrame
) -> pl.DataFrame:
    from polars_eval._splits.population import Population

    require_single_rows(table)
    if repeats > 1:
        check_size(
            len(table) * repeats,
            f"Stacking {len(table):,} rows for repeats={repeats:,}",
            "Use fewer repeats, or make one at a time with different seeds.",
        )
    parts = partial(deal, Population(constraints, table, outside_quarantine(table)))
    if repeats == 1:
        return table.hstack([parts(0)])
    stacked = pl.concat([table] * repeats).with_columns(repeat=pl.int_range(pl.len()) // len(table))
    return stacked.hstack([pl.concat(map(parts, range(repeats)))])


def _with_replicates(constraints: Constraints, n: int, table: pl.DataFrame) -> pl.DataFrame:
    from polars_eval._splits.population import Population

    require_single_rows(table)
    kept = outside_quarantine(table)
    rows = kept.arg_true().cast(pl.Int64).alias("row")
    check_size(
        len(rows) * (n + 1),
        f"Stacking {len(rows):,} rows for n={n:,} replicates and the original",
        "Use fewer replicates, or folds().",
    )
    if len(rows) < 2:
        raise EvalError(
            f"A bootstrap needs two or more rows outside the test part, and there are {len(rows)}."
        )
    in_bag = Population(constraints, table, kept).in_bag(n)
    place = pl.int_range(len(in_bag), eager=True)
    replicate, row = (place // len(rows)).alias("replicate"), rows.gather(place % len(rows))
    return table[row].hstack([replicate, row, in_bag])
