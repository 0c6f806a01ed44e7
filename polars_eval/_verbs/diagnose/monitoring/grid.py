"""A reading's groups and windows as the lines and columns of an array."""

from functools import partial

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError, check_size
from polars_eval._inputs.columns import Column
from polars_eval._plans import join, run
from polars_eval._tables.reading import Reading
from polars_eval._verbs.measure.time_buckets import windows_of, with_every_window
from polars_eval._verbs.measure.windows import Windows

# A result of more rows than this is refused if under a tenth of its windows have any.
_MOST_SPARSE = 100_000


class Grid:
    """From a reading whose last keys are the reference and the slot of time.

    Where the reference ends within a window, only its own rows may set the limits. They are
    repeated in a further column, after those of the windows.

    Attributes:
        reading: By group and column. Its rows still say whether they are in the reference.
        bounds: The `start` and `end` of each window.
        is_reference: Which columns set a group's limits.
        is_inside: Which windows have reference rows alone.
    """

    def __init__(self, split: Reading, windows: Windows, clock: Column, n_metrics: int) -> None:
        *outer, marked, last = split.keys
        self.n_groups = split.groups.select(outer).n_unique() if outer else 1
        self.bounds = windows_of(split.groups[last], windows, clock, self.n_groups)
        count = len(self.bounds)
        _require_room(split.groups[last], count, self.n_groups * n_metrics, clock)

        keys = [*outer, last]
        numbered = _numbered(self.bounds["start"], last, split.groups.lazy())
        shares = numbered.group_by(keys).agg(pl.mean(marked))
        cut = run(shares.filter(pl.col(marked).is_between(0, 1, "none")))[last].unique().sort()
        move = partial(_in_columns, self.bounds["start"], cut, marked, last)
        self.reading = with_every_window(split.regrouped(keys, move), count + len(cut))
        self._is_timed = self.reading.groups[last].is_not_null().to_numpy()
        column = np.arange(count + len(cut))
        self.is_inside = self.of(run(join(self.reading.groups.lazy(), shares, keys))[marked]) == 1
        self.is_reference = (self.is_inside & ~np.isin(column, cut)) | (column >= count)
        self.is_judged = ~self.is_inside & (column < count)

    def of(self, values: pl.Series | Array) -> Array:
        """From a value for each of the reading's groups."""
        return np.asarray(values, float).compress(self._is_timed).reshape(self.n_groups, -1)

    def flat(self, values: Array) -> pl.Series:
        """The reverse. The rows without a time get null."""
        found = np.full(len(self._is_timed), np.nan)
        found[self._is_timed] = np.broadcast_to(values, self.is_inside.shape).ravel()
        return pl.Series(found, nan_to_null=True)


def _require_room(slots: pl.Series, count: int, n_series: int, clock: Column) -> None:
    used = slots.drop_nulls().unique().sort()
    if count * n_series > _MOST_SPARSE and count > 10 * len(used):
        after = used.to_physical().diff().arg_max() or 0
        raise EvalError(
            f"The {clock} has no row between the windows of {used[after - 1]} and {used[after]}, "
            f"and {count - len(used):,} of the {count:,} windows would be empty. Filter out stray "
            "times, or use a longer every=."
        )
    fix = "Use a longer every=, or fewer keys or metrics."
    check_size(count * n_series, f"{count:,} windows for each group and metric", fix)


def _numbered(starts: pl.Series, slot: str, table: pl.LazyFrame) -> pl.LazyFrame:
    """Windows that do not overlap are their own slots, so no row need be repeated."""
    numbers = pl.int_range(len(starts), dtype=pl.UInt32, eager=True)
    place = pl.col(slot).to_physical().replace_strict(starts.to_physical(), numbers, default=None)
    return table.with_columns(place)


def _in_columns(
    starts: pl.Series, cut: pl.Series, marked: str, slot: str, table: pl.LazyFrame
) -> pl.LazyFrame:
    table = _numbered(starts, slot, table)
    if cut.is_empty():
        return table
    further = pl.int_range(len(starts), len(starts) + len(cut), dtype=pl.UInt32, eager=True)
    copies = table.filter(marked, pl.col(slot).is_in(cut.implode())).with_columns(
        pl.col(slot).replace(cut, further), ~pl.col(marked)
    )
    return pl.concat([table, copies])
