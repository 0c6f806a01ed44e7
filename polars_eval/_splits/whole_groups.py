"""Deals rows or whole groups to parts. A stored format, like the seeded numbers."""

from collections.abc import Sequence

import numpy as np

from polars_eval._splits.balancing import balance_groups
from polars_eval._splits.population import Population, places
from polars_eval._splits.seeded_random import Indices, draw, key_of, order_by

# Shares are whole billionths, so that no rounding depends on floating point.
WHOLE = 10**9


def deal_folds(population: Population, k: int, seed: int, repeat: int) -> Indices:
    """Each row's fold."""
    stream = ("folds", seed, repeat)
    if population.groups is not None:
        return balance_groups(population.groups, population.strata, [1] * k, stream)
    order, _ = population.shuffled(*stream)
    # The narrowest dtype keeps the scattered writes in the cache.
    fold = np.empty(len(order), np.min_scalar_type(k))
    fold[order] = np.tile(np.arange(k, dtype=fold.dtype), len(order) // k + 1)[: len(order)]
    return fold.astype(np.int64)


def deal_one_each(population: Population, seed: int, *, by_id: bool) -> Indices:
    """A fold for each group, or else for each row."""
    key = key_of("folds", seed, 0)
    if population.groups is not None:
        return population.groups.ranks(key)[population.groups.of_row]
    return places(order_by(draw(key, population.codes))) if by_id else np.arange(len(population))


def deal_parts(population: Population, shares: Sequence[int], seed: int, repeat: int) -> Indices:
    """Each row's part, as a position in `shares`: training, validation and test."""
    stream = ("split", seed, repeat)
    if population.groups is not None:
        used = [share for share in shares if share]
        return np.flatnonzero(shares)[
            balance_groups(population.groups, population.strata, used, stream)
        ]
    order, sizes = population.shuffled(*stream)
    part = np.empty(len(order), np.int8)
    # Test rows come first in their stratum, so that a validation part leaves them in place.
    test_first = np.tile(np.array([2, 1, 0], np.int8), len(sizes))
    part[order] = test_first.repeat(_quotas(sizes, shares)[:, ::-1].ravel())
    return part.astype(np.int64)


def deal_replicate(order: Indices, seed: int, replicate: int) -> Indices:
    """How often each row is drawn, given the rows in an order that their ids fix."""
    count = len(order)
    draws = draw(key_of("bootstrap_samples", seed, replicate), np.arange(count, dtype=np.uint64))
    return np.bincount(order[draws % count], minlength=count)


def _quotas(sizes: Indices, shares: Sequence[int]) -> Indices:
    """The rows of each stratum in each part: within one of the ideal, as are the parts' totals.

    Rounding every quota down leaves a stratum up to two spare rows. Taking the strata with one
    before those with two, when the test part picks, leaves the other parts a way to their totals.
    """
    quotas, remainders = np.divmod(np.outer(sizes, shares), WHOLE)
    train, validation, test = quotas.T
    turn = np.argsort(sizes - quotas.sum(axis=1), kind="stable")
    test[turn] += np.diff((remainders[turn, 2].cumsum() + WHOLE // 2) // WHOLE, prepend=0)

    spare = sizes - quotas.sum(axis=1)
    validation += spare == 2
    rest, rest_share = int(sizes.sum() - test.sum()), shares[0] + shares[1]
    due = (2 * rest * shares[1] + rest_share) // (2 * rest_share) - int(validation.sum())
    free = np.flatnonzero(spare == 1)
    keenest = np.argsort(remainders[free, 0] - remainders[free, 1], kind="stable")
    validation[free[keenest[: max(due, 0)]]] += 1
    train[:] = sizes - validation - test
    return quotas
