"""What a tuned threshold achieves on rows that did not choose it, from the one sweep."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import aggregate, join, over

_FOLDS = 5
_DEALT = 13_107 * _FOLDS  # so many rows of a class are dealt at random, and then the deal repeats
_STRIDE = 40_507  # the golden section of that, which spreads the starts

Choose: TypeAlias = Callable[[pl.LazyFrame, Sequence[str]], pl.LazyFrame]


def cross_validated(
    table: pl.DataFrame, keys: Sequence[str], sums: Mapping[str, bool], choose: Choose
) -> pl.LazyFrame:
    """A sweep of two rows a group: the folds' pooled counts, each at the others' choice, and all.

    `sums` are the running columns, with whether each is of positives. `choose` gives the keys and
    the `threshold` of each sweep.
    """
    by_fold = [*keys, "fold"]
    held = pl.concat(_folds(table, keys, sums))
    # Scaled to the whole log, for a limit on a count.
    rest = (
        (pl.concat([table[name]] * _FOLDS) - pl.col(name)) * _FOLDS / (_FOLDS - 1) for name in sums
    )
    others = held.with_columns(rest)
    chosen = choose(_with_classes(others.lazy(), by_fold), by_fold).select(
        *by_fold, chosen="threshold"
    )
    is_flagged = pl.col("threshold").cast(pl.Float64) >= pl.col("chosen")
    flagged = join(held.lazy(), chosen, by_fold).group_by(by_fold, maintain_order=True)
    amounts = pl.col(list(sums))
    pooled = aggregate(flagged.agg(amounts.filter(is_flagged).last()), keys, [amounts.sum()])
    both = pl.concat([pooled, aggregate(table.lazy(), keys, [amounts.last()])])
    return _with_classes(both, keys)


def _with_classes(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return table.with_columns(
        positives=over(pl.col("tp").last(), keys), negatives=over(pl.col("fp").last(), keys)
    )


def _folds(
    table: pl.DataFrame, keys: Sequence[str], sums: Mapping[str, bool]
) -> Iterator[pl.DataFrame]:
    """Each fold's sweep. Rows are dealt by their rank in their class, so order plays no part."""
    steps = table.select(over(pl.col(name).diff().fill_null(pl.col(name)), keys) for name in sums)
    shares = {}
    for is_positive, name in ((True, "tp"), (False, "fp")):
        counted = f"{name}_rows" if f"{name}_rows" in table else name
        after, rows = (own[counted].round().cast(pl.Int64).to_numpy() for own in (table, steps))
        # Where the deal starts depends on the class's size, lest its luck bias all logs alike.
        size = table.with_columns(over(pl.col(counted).last(), keys))[counted].round()
        after = after + (size.cast(pl.Int64) % _DEALT * _STRIDE).to_numpy()
        dealt = _dealt(after, is_positive) - _dealt(after - rows, is_positive)
        shares[is_positive] = dealt / rows.clip(1)
    for fold in range(_FOLDS):
        own = (steps[name] * shares[is_positive][fold] for name, is_positive in sums.items())
        running = table.select(*keys, "threshold", *own, fold=fold)
        yield running.with_columns(over(pl.col(list(sums)).cum_sum(), keys))


def _dealt(count: Array, is_positive: bool) -> Array:
    """For each fold, how many of a class's first `count` rows it has."""
    rounds, rest = np.divmod(count, _DEALT)
    return np.asarray(rounds * (_DEALT // _FOLDS) + _deal(is_positive)[:, rest])


@cache
def _deal(is_positive: bool) -> Array:
    order = np.random.default_rng(int(is_positive)).permutation(_DEALT)
    return np.pad((order % _FOLDS == np.c_[:_FOLDS]).cumsum(axis=1), ((0, 0), (1, 0)))
