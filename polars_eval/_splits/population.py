"""Deals rows or whole groups to parts. A stored format, like the seeded numbers."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError, listing, warner
from polars_eval._inputs.columns import Column
from polars_eval._inputs.roles import PARTS
from polars_eval._splits.balancing import balance_groups
from polars_eval._splits.constraints import Constraints, column_values
from polars_eval._splits.seeded_random import (
    Indices,
    Words,
    codes_of,
    draw,
    key_of,
    order_by,
    places,
)

# Shares are whole billionths, so that no rounding depends on floating point.
_WHOLE = 10**9


class _Partition:
    """Strata or groups: the code of each, and for each row the position of its own among them."""

    def __init__(self, values: pl.DataFrame) -> None:
        self.values, codes = values, codes_of(values)
        self.codes = np.sort(pl.Series(codes).unique().to_numpy())
        # A binary search beats a sort only while the distinct codes fit in the cache.
        if len(self.codes) > 2**12:
            self.of_row = np.unique_inverse(codes).inverse_indices
        else:
            self.of_row = np.searchsorted(self.codes, codes)

    def ranks(self, key: np.uint64) -> Indices:
        """For each row, the place of its own in a random order."""
        return places(order_by(draw(key, self.codes)))[self.of_row]


class Population:
    """The `kept` rows of a frame, checked and reduced to codes."""

    def __init__(self, constraints: Constraints, table: pl.DataFrame, kept: pl.Series) -> None:
        self._constraints, self._kept, self._warn = constraints, kept, warner()
        grouped_by = constraints.group(table)
        self._strata, self._groups = (
            _Partition(_values(table, columns, kept)) if columns else None
            for columns in (constraints.stratify, grouped_by)
        )
        if constraints.id:
            self._codes = _unique_codes(constraints.id, _values(table, constraints.id, kept))
        else:
            self._codes = np.flatnonzero(kept.to_numpy()).view(np.uint64)
        self._size = len(self._groups.codes if self._groups else self._codes)
        self._units = f"groups of {listing(c.name for c in grouped_by)}" if grouped_by else "rows"

    def shuffled(self, verb: str, repeat: int = 0) -> tuple[Indices, Indices]:
        """The rows in a random order, a stratum at a time, and the size of each stratum in turn."""
        draws = draw(key_of(self._stream(verb, repeat)), self._codes)
        if self._strata is None:
            return order_by(draws), np.array([len(draws)])
        strata = self._strata.ranks(key_of(self._stream(verb, repeat), "strata"))
        return order_by(draws, strata), np.bincount(strata)

    def split(self, repeat: int, sizes: tuple[float, float]) -> pl.Series:
        test_size, validation_size = sizes
        validation, test = (round(size * _WHOLE) for size in (validation_size, test_size))
        shares = [_WHOLE - validation - test, validation, test]
        if not self._size or shares[0] <= 0:
            part: Array = np.zeros(0, np.int8)
        elif self._groups:
            used = [share for share in shares if share]
            part = np.flatnonzero(shares)[self._balanced(self._groups, used, "split", repeat)]
        else:
            order, strata = self.shuffled("split", repeat)
            part = np.empty(len(order), np.int8)
            # Test rows come first in their stratum, so that a validation part leaves them in place.
            test_first = np.tile(np.array([2, 1, 0], np.int8), len(strata))
            part[order] = test_first.repeat(_quotas(strata, shares)[:, ::-1].ravel())
        for name, rows in zip(PARTS, np.bincount(part, minlength=3), strict=True):
            if not rows and (validation_size or name != "validation"):
                raise EvalError(
                    f"test_size={test_size} and validation_size={validation_size} leave the {name} "
                    f"part empty, as there are only {self._size:,} {self._units}. Give that part a "
                    "larger share, or use folds()."
                )
        return pl.Series("split", PARTS).gather(part)

    def folds(self, repeat: int, k: int | Literal["loo"]) -> pl.Series:
        """Null in the rows that are not kept."""
        if self._size < (2 if k == "loo" else k):
            outside = "" if self._kept.all() else " outside the test part"
            raise EvalError(
                f"k={k!r} needs {'two' if k == 'loo' else k} folds with something in each, but "
                f"there are only {self._size:,} {self._units}{outside}. "
                "Use fewer folds or more data."
            )
        if k == "loo":
            fold = self._one_each(key_of(self._stream("folds", 0)))
        elif self._groups:
            fold = self._balanced(self._groups, [1] * k, "folds", repeat)
        else:
            order, _ = self.shuffled("folds", repeat)
            # The narrowest dtype keeps the scattered writes in the cache.
            fold = np.empty(len(order), np.min_scalar_type(k))
            fold[order] = np.tile(np.arange(k, dtype=fold.dtype), len(order) // k + 1)[: len(order)]
        dealt = pl.Series("fold", fold.astype(np.int64, copy=False))
        if self._kept.all():
            return dealt
        return dealt.clear(len(self._kept)).scatter(self._kept.arg_true(), dealt)

    def in_bag(self, n: int) -> pl.Series:
        """How often each row is drawn, for each replicate in turn. The first has each once."""
        order, _ = self.shuffled("bootstrap_samples")
        turns, drawn = np.arange(len(order), dtype=np.uint64), [np.ones_like(order)]
        for replicate in range(1, n + 1):
            draws = draw(key_of(self._stream("bootstrap_samples", replicate)), turns)
            drawn.append(np.bincount(order[draws % len(order)], minlength=len(order)))
        return pl.Series("in_bag", np.concatenate(drawn))

    def _stream(self, verb: str, repeat: int) -> str:
        return f"{verb}/{self._constraints.seed}/{repeat}"

    def _one_each(self, key: np.uint64) -> Indices:
        if self._groups:
            return self._groups.ranks(key)
        order = order_by(draw(key, self._codes)) if self._constraints.id else np.arange(self._size)
        return places(order)

    def _balanced(self, groups: _Partition, shares: list[int], verb: str, repeat: int) -> Indices:
        """It warns if a part lacks a stratum that as many groups hold as there are parts."""
        strata = self._strata
        width = len(strata.codes) + 1 if strata else 1
        whole = groups.of_row * width
        codes = np.concatenate([whole, whole + strata.of_row + 1]) if strata else whole
        cells, rows = np.unique(codes, return_counts=True)
        group, stratum = np.divmod(cells, width)
        part = balance_groups(
            groups.codes, [group, stratum, rows], shares, self._stream(verb, repeat)
        )

        holders = np.bincount(stratum)[1:]
        found = np.bincount(np.unique(part[group] * width + stratum) % width)[1:]
        if strata and (lacks := (holders >= len(shares)) & (found < len(shares))).any():
            row = int(lacks[strata.of_row].argmax())
            values = zip(self._constraints.stratify, strata.values.row(row), strict=True)
            self._warn(
                "No way was found to give every part every stratum",
                f"The rows with {', '.join(f'{c.name} = {value!r}' for c, value in values)} are in "
                f"only {found[strata.of_row[row]]} of the {len(shares)} parts, though "
                f"{holders[strata.of_row[row]]:,} groups have some. Use fewer parts or strata.",
            )
        return part[groups.of_row]


def _quotas(sizes: Indices, shares: Sequence[int]) -> Indices:
    """The rows of each stratum in each part: within one of the ideal, as are the parts' totals.

    Rounding every quota down leaves a stratum up to two spare rows. Taking the strata with one
    before those with two, when the test part picks, leaves the other parts a way to their totals.
    """
    quotas, remainders = np.divmod(np.outer(sizes, shares), _WHOLE)
    train, validation, test = quotas.T
    turn = np.argsort(sizes - quotas.sum(axis=1), kind="stable")
    test[turn] += np.diff((remainders[turn, 2].cumsum() + _WHOLE // 2) // _WHOLE, prepend=0)

    spare = sizes - quotas.sum(axis=1)
    validation += spare == 2
    rest, rest_share = int(sizes.sum() - test.sum()), shares[0] + shares[1]
    due = (2 * rest * shares[1] + rest_share) // (2 * rest_share) - int(validation.sum())
    free = np.flatnonzero(spare == 1)
    keenest = np.argsort(remainders[free, 0] - remainders[free, 1], kind="stable")
    validation[free[keenest[: max(due, 0)]]] += 1
    train[:] = sizes - validation - test
    return quotas


def _values(table: pl.DataFrame, columns: Sequence[Column], kept: pl.Series) -> pl.DataFrame:
    values = pl.DataFrame({str(i): column_values(table, c) for i, c in enumerate(columns)})
    values = values.filter(kept)
    for column, series in zip(columns, values, strict=True):
        if series.dtype.is_float() or series.dtype.is_decimal():
            _require_whole(column, series)
    return values


def _require_whole(column: Column, numbers: pl.Series) -> None:
    if numbers.dtype.is_float() and numbers.is_nan().any():
        raise EvalError(
            f"The {column} holds NaN. Make it null: {column.argument}={column.code}.fill_nan(None)."
        )
    too_large = numbers.cast(pl.Float64).abs() >= 2.0**127
    if len(others := numbers.filter((numbers != numbers.floor()) | too_large)):
        fix = f"Pass it as text: {column.argument}={column.code}.cast(pl.String)."
        if column.argument == "stratify":
            fix = f"Bin it, as in stratify={column.code}.rank('min') * 10 // (pl.len() + 1)."
        raise EvalError(
            f"The {column} holds numbers that are not whole, such as {listing(others.head(3))}. "
            f"{fix}"
        )


def _unique_codes(columns: Sequence[Column], ids: pl.DataFrame) -> Words:
    for column, values in zip(columns, ids, strict=True):
        if values.has_nulls():
            raise EvalError(
                f"The {column} is null in {values.null_count():,} of its rows. "
                "Give every row an id, or leave out id=."
            )
    codes = codes_of(ids)
    ordered = np.sort(codes)
    if (ordered[1:] == ordered[:-1]).any() and len(repeated := ids.filter(ids.is_duplicated())):
        raise EvalError(
            f"The id {listing(column.name for column in columns)} is shared by "
            f"{len(repeated):,} rows, such as {listing(repeated.row(0))}. Remove the duplicates, "
            "or pass it as group= to keep those rows together."
        )
    return codes
