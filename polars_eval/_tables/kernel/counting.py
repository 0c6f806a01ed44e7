"""The sweep of rows in memory: sort them, count each class down the order, weigh the counts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._plans import run
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.kernel.ordering import Order, order_rows
from polars_eval._tables.kernel.threads import in_threads

Indices = NDArray[np.intp]

_SAMPLE = 20_000


def full_sweep(
    keys: Sequence[str],
    sums: Sequence[str],
    values: Sequence[pl.Expr],
    schema: pl.Schema,
    rows: pl.DataFrame,
) -> pl.DataFrame:
    """An entry for each group and distinct score, with the group's totals and `values`."""
    if rows.is_empty():
        return pl.DataFrame(schema=schema)
    ranked = _Ranked.of(rows, keys, sums)
    order = ranked.order
    ends = order.starts[1:]
    last = slice(None) if ends.all() else np.flatnonzero(ends)
    sizes = np.diff(order.bounds if isinstance(last, slice) else last.searchsorted(order.bounds))

    def weighed(name: str, running: _Running, counts: Indices) -> dict[str, NDArray[Any]]:
        found = {name: running.weigh(counts, sizes)}
        if f"{name}_below" in schema:
            found[f"{name}_below"] = running.weigh_rest(counts, sizes)
        return found

    def columns_of(name: str) -> dict[str, NDArray[Any]]:
        if name == "threshold":
            return {name: order.sorted_scores(ranked.rows["score"])[last]}
        is_positive = name == "tp"
        counts = (order.is_positive == is_positive).cumsum(dtype=np.uint32)[last]
        return weighed(name, ranked.positives if is_positive else ranked.negatives, counts)

    # The rest is summed by a Polars query, which the threads must not run.
    threaded = 0 if "tp_below" in schema else len(rows)
    thresholds, tp, fp = in_threads(columns_of, ["threshold", "tp", "fp"], threaded)
    columns = thresholds | tp | fp
    for name in sums:
        summed = _Running.of(order.arrange(ranked.rows[name].to_numpy()), order.bounds)
        columns |= weighed(name, summed, np.flatnonzero(ends) + 1)
    groups = pl.DataFrame(ranked.totals).hstack(ranked.keys)
    if values:
        groups = groups.hstack(_aggregate(ranked, values))
    return _with_groups(columns, groups, sizes).select(schema.names())


def summary(keys: Sequence[str], values: Sequence[pl.Expr], rows: pl.DataFrame) -> pl.DataFrame:
    """The keys and `values` of each group, from one row or more."""
    ranked = _Ranked.of(rows, keys, ())
    found = _aggregate(ranked, values)
    return pl.DataFrame([*ranked.keys, *found]) if keys else found


@dataclass(frozen=True, eq=False)
class _Ranked:
    """Rows, their order, the keys of their groups, and the positives' positions in the order."""

    rows: pl.DataFrame
    order: Order
    keys: list[pl.Series]
    at: Indices
    positives: "_Running"
    negatives: "_Running"

    @classmethod
    def of(cls, rows: pl.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> "_Ranked":
        rows = _merge_heavy_ties(rows, keys, sums)
        ids, table = group_ids(rows.select(keys)) if keys else (None, pl.DataFrame())
        is_positive, numbered = rows["is_positive"].to_numpy(), bool(sums) or "weight" in rows
        order = order_rows(rows["score"], is_positive, ids, max(len(table), 1), numbered=numbered)
        at = np.flatnonzero(order.is_positive)
        group_keys = [key[order.groups] for key in table]
        return cls(rows, order, group_keys, at, *_classes(rows, order, at))

    @property
    def totals(self) -> dict[str, NDArray[np.float64]]:
        sides = {"positives": self.positives, "negatives": self.negatives}
        return {name: side.weigh(side.bounds[1:], 1) for name, side in sides.items()}


def _aggregate(ranked: _Ranked, values: Sequence[pl.Expr]) -> pl.DataFrame:
    """A row for each group, from an entry for each of its positive rows. Null if it has none."""
    positives, negatives = ranked.positives, ranked.negatives
    sizes = np.diff(positives.bounds)
    named = {name for value in values for name in value.meta.root_names()}
    columns = {
        name: (positives if "tp" in name else negatives).weigh(counts, sizes)
        for name, counts in _counts_at(ranked.order, ranked.at, named)
    }
    columns["weight"] = np.ones(len(ranked.at)) if positives.weights is None else positives.weights
    if len(sizes) == 1 and sizes[0]:
        totals = (pl.lit(total.item()).alias(name) for name, total in ranked.totals.items())
        return run(pl.DataFrame(columns).lazy().with_columns(totals).select(values))
    entries = _with_groups(columns, pl.DataFrame(ranked.totals).with_row_index("group"), sizes)
    found = entries.set_sorted("group").group_by("group", maintain_order=True).agg(values)
    place = pl.when(pl.Series(sizes > 0)).then(np.cumsum(sizes > 0) - 1)
    return found.select(pl.exclude("group").gather(place))


def _merge_heavy_ties(rows: pl.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.DataFrame:
    """Where a sample shows few distinct scores, hashing them is cheaper than sorting the rows."""
    if len(rows) < 5 * _SAMPLE:
        return rows
    cell = [*keys, "score", "is_positive"]
    sample = rows.select(cell).gather_every(len(rows) // _SAMPLE)
    if sample.n_unique() > len(sample) / 2:
        return rows
    weight = pl.col("weight").sum() if "weight" in rows else pl.len().cast(pl.Float64)
    merged = rows.lazy().group_by(cell).agg(pl.col(sums).sum(), weight=weight)
    return merged.collect(engine="in-memory")


def _counts_at(order: Order, at: Indices, names: Collection[str]) -> Iterator[tuple[str, Indices]]:
    """How many rows of a class lie above the positives `at`, or above or level with them."""
    edges = np.flatnonzero(order.starts[:-1] != order.starts[1:])
    begin, end = edges[::2], edges[1::2] + 1
    before, through = at.searchsorted(begin), at.searchsorted(end)
    sizes = through - before
    tied = np.arange(sizes.sum()) + (through - sizes.cumsum()).repeat(sizes)
    of_runs = {"tp": through, "tp_above": before, "fp": end - through, "fp_above": begin - before}
    for name in of_runs.keys() & names:
        itself = int(name == "tp")
        counts = np.arange(itself, len(at) + itself)
        if name.startswith("fp"):
            np.subtract(at, counts, out=counts)
        # That holds for a positive alone at its score. The others take their run's counts.
        counts[tied] = of_runs[name].repeat(sizes)
        yield name, counts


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
            earlier = self.bounds[:-1].astype(np.float64).repeat(sizes)
            np.subtract(counts, earlier, out=earlier)
            return earlier
        return self.sums.take(counts + np.arange(len(self.bounds) - 1).repeat(sizes))

    def weigh_rest(self, counts: Indices, sizes: Indices) -> NDArray[np.float64]:
        """The weight within its group of the rows after the first `counts`, summed from the end."""
        assert self.weights is not None
        total = self.bounds[-1]
        backwards = _Running.of(self.weights[::-1], total - self.bounds[::-1])
        return backwards.weigh(total - counts[::-1], sizes[::-1])[::-1]


def _classes(rows: pl.DataFrame, order: Order, at: Indices) -> tuple[_Running, _Running]:
    """The running weights of the positives, which are `at`, and of the negatives."""
    bounds = at.searchsorted(order.bounds)
    if "weight" not in rows:
        return _Running(bounds), _Running(order.bounds - bounds)
    weights = order.arrange(rows["weight"].to_numpy())
    of_negatives = pl.Series(weights).filter(pl.Series(~order.is_positive)).to_numpy()
    return _Running.of(weights[at], bounds), _Running.of(of_negatives, order.bounds - bounds)


def _with_groups(
    columns: dict[str, NDArray[Any]], groups: pl.DataFrame, sizes: Indices
) -> pl.DataFrame:
    """A table of entries, `sizes` to a group, each with the values of its group."""
    entries = pl.DataFrame(columns)
    if len(groups) == 1:
        return entries.with_columns(pl.lit(column).first() for column in groups)
    return entries.hstack(groups[np.arange(len(groups), dtype=np.uint32).repeat(sizes)])
