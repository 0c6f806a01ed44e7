"""The sweep of rows in memory: sort them, count each class down the order, weigh the counts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.kernel.ordering import Order, order_rows

Indices = NDArray[np.intp]

_SAMPLE = 20_000


def full_sweep(
    keys: Sequence[str], sums: Sequence[str], schema: pl.Schema, rows: pl.DataFrame
) -> pl.DataFrame:
    """An entry for each group and distinct score."""
    if rows.is_empty():
        return pl.DataFrame(schema=schema)
    rows = _merge_heavy_ties(rows, keys, sums)
    order = _order(rows, keys)
    is_last = order.starts[1:]
    through = np.flatnonzero(is_last) + 1
    sizes = np.diff(through.searchsorted(order.bounds, "right"))
    tp = order.is_positive.cumsum()[is_last]
    positives, negatives = _classes(rows, order, np.flatnonzero(order.is_positive))
    columns = {
        "threshold": order.arrange(rows["score"].to_numpy())[is_last],
        "tp": positives.weigh(tp, sizes),
        "fp": negatives.weigh(through - tp, sizes),
    }
    for name in sums:
        summed = _Running.of(order.arrange(rows[name].to_numpy()), order.bounds)
        columns[name] = summed.weigh(through, sizes)
    groups = _group_keys(rows, keys, order) | _totals(positives, negatives)
    return _with_groups(columns, groups, sizes).select(schema.names())


def summary(
    keys: Sequence[str], values: Sequence[pl.Expr], schema: pl.Schema, rows: pl.DataFrame
) -> pl.DataFrame:
    """Aggregate, for each group, an entry for each of its positive rows."""
    if not rows["is_positive"].any():
        return pl.DataFrame(schema=schema).clear(0 if keys else 1)
    rows = _merge_heavy_ties(rows, keys, ())
    order = _order(rows, keys)
    at = np.flatnonzero(order.is_positive)
    positives, negatives = _classes(rows, order, at)
    sizes = np.diff(positives.bounds)

    named = {name for value in values for name in value.meta.root_names()}
    columns = {"weight": np.ones(len(at)) if positives.weights is None else positives.weights}
    for name, counts in _counts_at(order, at).items():
        if name in named:
            columns[name] = (positives if "tp" in name else negatives).weigh(counts, sizes)
    groups = {"group": pl.int_range(len(sizes), dtype=pl.UInt32, eager=True)}
    entries = _with_groups(columns, groups | _totals(positives, negatives), sizes)
    if not keys:
        return entries.select(values)
    found = entries.set_sorted("group").group_by("group").agg(values)
    group_keys = pl.DataFrame(_group_keys(rows, keys, order))
    return group_keys[found["group"]].hstack(found.drop("group"))


def _merge_heavy_ties(rows: pl.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.DataFrame:
    """Where a sample shows few distinct scores, hashing them is cheaper than sorting the rows."""
    if len(rows) < 5 * _SAMPLE:
        return rows
    cell = [*keys, "score", "is_positive"]
    sample = rows.select(cell).gather_every(len(rows) // _SAMPLE)
    if sample.n_unique() > len(sample) / 2:
        return rows
    weight = pl.col("weight").sum() if "weight" in rows else pl.len().cast(pl.Float64)
    return rows.lazy().group_by(cell).agg(pl.col(sums).sum(), weight=weight).collect()


def _order(rows: pl.DataFrame, keys: Sequence[str]) -> Order:
    groups, bound = group_ids(rows.select(keys)) if keys else (None, 1)
    return order_rows(rows["score"].to_numpy(), rows["is_positive"].to_numpy(), groups, bound)


def _counts_at(order: Order, at: Indices) -> dict[str, Indices]:
    """How many rows of each class lie above the positives `at`, and how many above or level."""
    starts = order.starts
    tp_above = np.arange(len(at))
    tp, fp_above = tp_above + 1, at - tp_above
    fp = fp_above.copy()
    # That holds for a positive alone at its score. The others take the counts of their run's ends.
    tied = np.flatnonzero(~(starts[:-1] & starts[1:])[at])
    edges = np.flatnonzero(starts[:-1] != starts[1:])
    begin, end = edges[::2], edges[1::2] + 1
    before, through = at.searchsorted(begin), at.searchsorted(end)
    run = np.arange(len(begin)).repeat(through - before)
    tp_above[tied], fp_above[tied] = before[run], (begin - before)[run]
    tp[tied], fp[tied] = through[run], (end - through)[run]
    return {"tp": tp, "fp": fp, "tp_above": tp_above, "fp_above": fp_above}


@dataclass(frozen=True, eq=False)
class _Running:
    """The running weight of some of the sorted rows, which starts afresh in each group.

    Attributes:
        bounds: How many of those rows come before each group, then their number.
        weights: Their weights. None where each counts once.
        sums: For each group, 0 and then the sum through each row.
    """

    bounds: Indices
    weights: NDArray[np.float64] | None = None
    sums: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, weights: NDArray[np.float64], bounds: Indices) -> "_Running":
        if len(bounds) == 2:
            sums = np.zeros(len(weights) + 1)
            weights.cumsum(out=sums[1:])
            return cls(bounds, weights, sums)
        # Subtracting from one sum over all groups would leak the rounding of each into the next.
        group = np.arange(len(bounds) - 1, dtype=np.uint32).repeat(np.diff(bounds) + 1)
        table = pl.DataFrame({"weight": np.insert(weights, bounds[:-1], 0), "group": group})
        summed = table.set_sorted("group").select(pl.col("weight").cum_sum().over("group"))
        return cls(bounds, weights, summed.to_series().to_numpy())

    def weigh(self, counts: Indices, sizes: Indices | int) -> NDArray[np.float64]:
        """The weight within its group of the first `counts` rows, given `sizes` counts a group."""
        if len(self.bounds) == 2:
            return counts.astype(np.float64) if self.sums is None else self.sums[counts]
        if self.sums is None:
            return np.asarray(counts - self.bounds[:-1].repeat(sizes), np.float64)
        return self.sums[counts + np.arange(len(self.bounds) - 1).repeat(sizes)]


def _classes(rows: pl.DataFrame, order: Order, at: Indices) -> tuple[_Running, _Running]:
    """The running weights of the positives, which are `at`, and of the negatives."""
    bounds = at.searchsorted(order.bounds)
    if "weight" not in rows:
        return _Running(bounds), _Running(order.bounds - bounds)
    weights = order.arrange(rows["weight"].to_numpy())
    of_negatives = pl.Series(weights).filter(pl.Series(~order.is_positive)).to_numpy()
    return _Running.of(weights[at], bounds), _Running.of(of_negatives, order.bounds - bounds)


def _totals(positives: _Running, negatives: _Running) -> dict[str, pl.Series]:
    sides = {"positives": positives, "negatives": negatives}
    return {name: pl.Series(side.weigh(side.bounds[1:], 1)) for name, side in sides.items()}


def _group_keys(rows: pl.DataFrame, keys: Sequence[str], order: Order) -> dict[str, pl.Series]:
    first_rows = order.rows(order.bounds[:-1])
    return {key: rows[key].gather(first_rows) for key in keys}


def _with_groups(
    columns: dict[str, NDArray[Any]], groups: dict[str, pl.Series], sizes: Indices
) -> pl.DataFrame:
    """A table of entries, `sizes` to a group, each with the values of its group."""
    entries, table = pl.DataFrame(columns), pl.DataFrame(groups)
    if len(table) == 1:
        return entries.with_columns(pl.lit(column).first() for column in table)
    return entries.hstack(table[np.arange(len(table), dtype=np.uint32).repeat(sizes)])
