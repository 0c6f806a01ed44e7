"""The rows that a protocol assigns, reduced to arrays of codes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import Column
from polars_eval._splits.constraints import Constraints, column_values
from polars_eval._splits.seeded_random import Indices, Words, codes_of, draw, key_of, order_by


@dataclass(frozen=True, eq=False)
class Partition:
    """Strata or groups: the code of each, and for each row the position of its own among them."""

    codes: Words
    of_row: Indices

    def __len__(self) -> int:
        return len(self.codes)

    def ranks(self, key: np.uint64) -> Indices:
        """The place of each in a random order."""
        return places(order_by(draw(key, self.codes)))


@dataclass(frozen=True, eq=False)
class Population:
    """The code of each row, and its stratum and group where the constraints name them."""

    codes: Words
    strata: Partition | None
    groups: Partition | None

    def __len__(self) -> int:
        return len(self.codes)

    def shuffled(self, *stream: str | int) -> tuple[Indices, Indices]:
        """The rows in a random order, a stratum at a time, and the size of each stratum in turn."""
        draws = draw(key_of(*stream), self.codes)
        if self.strata is None:
            return order_by(draws), np.array([len(self)])
        strata = self.strata.ranks(key_of(*stream, "strata"))[self.strata.of_row]
        return order_by(draws, strata), np.bincount(strata)


def places(order: Indices) -> Indices:
    """Where each row comes in `order`."""
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place


def read_population(table: pl.DataFrame, constraints: Constraints, kept: pl.Series) -> Population:
    """Check and encode the `kept` rows."""
    strata, groups = (
        _partition(_values(table, columns, kept)) if columns else None
        for columns in (constraints.stratify, constraints.group)
    )
    if not constraints.id:
        return Population(np.flatnonzero(kept.to_numpy()).view(np.uint64), strata, groups)
    ids = _values(table, constraints.id, kept)
    codes = codes_of(ids)
    _require_unique(constraints.id, ids, codes)
    return Population(codes, strata, groups)


def group_numbers(
    table: pl.DataFrame, constraints: Constraints, kept: pl.Series
) -> pl.Series | None:
    """A number for each row's group, given that none is both in and out of the `kept` rows."""
    if not constraints.group:
        return None
    groups = _partition(_values(table, constraints.group, kept | True))
    inside = kept.to_numpy()
    if shared := len(np.intersect1d(groups.of_row[inside], groups.of_row[~inside])):
        raise EvalError(
            f"{shared:,} groups of {listing(c.name for c in constraints.group)} have both test "
            "rows and others in 'split'. Drop that column, or make it with split(group=...)."
        )
    return pl.Series("group", groups.ranks(key_of("groups"))[groups.of_row])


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


def _require_unique(columns: Sequence[Column], ids: pl.DataFrame, codes: Words) -> None:
    for column, values in zip(columns, ids, strict=True):
        if values.has_nulls():
            raise EvalError(
                f"The {column} is null in {values.null_count():,} of its rows. "
                "Give every row an id, or leave out id=."
            )
    ordered = np.sort(codes)
    if (ordered[1:] == ordered[:-1]).any() and len(repeated := ids.filter(ids.is_duplicated())):
        raise EvalError(
            f"The id {listing(column.name for column in columns)} is shared by "
            f"{len(repeated):,} rows, such as {listing(repeated.row(0))}. Remove the duplicates, "
            "or pass it as group= to keep those rows together."
        )


def _partition(values: pl.DataFrame) -> Partition:
    codes = codes_of(values)
    distinct = np.sort(pl.Series(codes).unique().to_numpy())
    # A binary search beats a sort only while the distinct codes fit in the cache.
    if len(distinct) > 2**12:
        return Partition(*np.unique(codes, return_inverse=True))
    return Partition(distinct, np.searchsorted(distinct, codes))
