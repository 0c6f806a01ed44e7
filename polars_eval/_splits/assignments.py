"""Holdout, k-fold and the bootstrap, as columns on the frame.

Each is one plan step over the whole frame. Assigning a narrow copy and joining it back by position
would read the source twice, and a join or a group_by may give its rows in another order each time.
"""

from functools import partial
from numbers import Real
from typing import Literal

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_option, check_whole
from polars_eval._inputs.keys import IntoKeys
from polars_eval._plans import made_once
from polars_eval._splits.constraints import require_unassigned, resolve_constraints
from polars_eval._verb import verb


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
    from polars_eval._splits.stacking import with_split

    check_fraction("test_size", test_size, example=0.2)
    if not (isinstance(validation_size, Real) and validation_size == 0):
        check_fraction("validation_size", validation_size, example=0.2)
    if test_size + validation_size >= 1:
        raise EvalError(
            f"test_size={test_size} and validation_size={validation_size} leave no rows to train "
            "on. Both are shares of the whole frame, so make their sum less than 1."
        )
    check_whole("repeats", repeats, at_least=1)
    schema = frame.collect_schema()
    require_unassigned(schema, "split()", "split")
    constraints = resolve_constraints(schema, stratify=stratify, group=group, id=id, seed=seed)
    step = partial(with_split, constraints, float(test_size), float(validation_size), int(repeats))
    return made_once(step, frame, schema=_stacked(schema, repeats) | {"split": pl.String()})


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
    from polars_eval._splits.stacking import with_fold

    check_whole("repeats", repeats, at_least=1)
    if isinstance(k, str):
        check_option("k", k, ["loo"])
        if repeats > 1:
            raise EvalError('k="loo" makes the same folds every time. Leave out repeats=.')
    else:
        check_whole("k", k, at_least=2)
        k = int(k)
    schema = frame.collect_schema()
    require_unassigned(schema, "folds()", "fold")
    constraints = resolve_constraints(schema, stratify=stratify, group=group, id=id, seed=seed)
    step = partial(with_fold, constraints, k, int(repeats))
    return made_once(step, frame, schema=_stacked(schema, repeats) | {"fold": pl.Int64()})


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
    from polars_eval._splits.stacking import with_replicates

    check_whole("n", n, at_least=1)
    schema = frame.collect_schema()
    added = dict.fromkeys(("replicate", "row", "in_bag"), pl.Int64())
    require_unassigned(schema, "bootstrap_samples()", *added)
    step = partial(with_replicates, resolve_constraints(schema, id=id, seed=seed), int(n))
    return made_once(step, frame, schema={**schema, **added})


def _stacked(schema: pl.Schema, repeats: int) -> dict[str, pl.DataType]:
    return {**schema, "repeat": pl.Int64()} if repeats > 1 else dict(schema)
