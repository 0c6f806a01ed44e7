"""The sweep of rows in memory: sort them, and sum each class down the order.

Each stretch of the order is summed by itself. A group that spans several then carries its sums on.
"""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import run
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.kernel.ordering import Order, order_rows
from polars_eval._tables.kernel.threads import as_array, by_block, in_threads

_TOTALS = {"positives": "tp", "negatives": "fp"}
# Adding this and taking it off again leaves exactly 0 of any sum of amounts below the limit.
_RESET, _MOST_RESET = 1.5 * 2.0**1023, 2.0**900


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
    ranked = _Ranked(rows, keys, sums)
    ends, scores_at = ranked.order.starts[1:], ranked.order.scores_at(rows["score"])
    entries, totals, sizes = ranked.entries(ends, schema, [*_TOTALS.values(), *sums])
    at = None if len(entries) == len(rows) else np.flatnonzero(ends)
    thresholds = by_block(lambda b: scores_at(b if at is None else at[b]), len(entries))
    groups = [*ranked.keys, *totals, *(ranked.aggregate(values) if values else ())]
    return _with_groups(entries.with_columns(threshold=thresholds), groups, sizes)[schema.names()]


def summary(keys: Sequence[str], values: Sequence[pl.Expr], rows: pl.DataFrame) -> pl.DataFrame:
    """The keys and `values` of each group, from one row or more."""
    ranked = _Ranked(rows, keys, ())
    return pl.DataFrame([*ranked.keys, *ranked.aggregate(values)])


class _Ranked:
    """The order of some rows, the keys of their groups, and their amounts in that order."""

    def __init__(self, rows: pl.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> None:
        ids, table = group_ids(rows.select(keys)) if keys else (None, pl.DataFrame())
        amounts, labels = [*sums, *{"weight"} & set(rows.columns)], as_array(rows["is_positive"])
        order = order_rows(rows["score"], labels, ids, max(len(table), 1), numbered=bool(amounts))
        self.order, self.keys = order, [key[order.groups] for key in table]
        self._amounts = {name: order.arrange(as_array(rows[name])) for name in amounts}

    def aggregate(self, values: Sequence[pl.Expr]) -> pl.DataFrame:
        """A row for each group, from an entry for each of its positives. Null if it has none."""
        named = {name for value in values for name in value.meta.root_names()}
        entries, totals, sizes = self.entries(self.order.is_positive, named, _TOTALS.values())
        if len(sizes) == 1 and sizes[0]:
            return run(_with_groups(entries, totals, sizes).lazy().select(values))
        group = pl.int_range(len(sizes), dtype=pl.UInt32, eager=True).alias("group")
        entries = _with_groups(entries, [group, *totals], sizes).set_sorted("group")
        found = run(entries.lazy().group_by("group", maintain_order=True).agg(values))
        place = pl.when(pl.Series(sizes > 0)).then(np.cumsum(sizes > 0) - 1)
        return found.select(pl.exclude("group").gather(place))

    def entries(
        self, marked: Array, names: Collection[str], sums: Collection[str]
    ) -> tuple[pl.DataFrame, list[pl.Series], Array]:
        """An entry for each marked position, the groups' totals, and how many entries each has.

        Of the columns `x`, `x_above` and `x_below` for each x of `sums`, it makes those in `names`.
        """
        order, size, spans = self.order, len(marked), list(self.order.stretches())
        offsets = np.cumsum([0, *(np.count_nonzero(marked[span]) for span in spans)])
        possible = ["weight", *(name + side for name in sums for side in ("", "_above", "_below"))]
        columns = {name: np.empty(offsets[-1]) for name in possible if name in names}

        def of_span(index: int) -> _Sums:
            own = {name: c[offsets[index] : offsets[index + 1]] for name, c in columns.items()}
            stretch = _Stretch(order, self._amounts, marked, spans[index])
            totals = {name: stretch.fill(name, own) for name in sums}
            if "weight" in own:
                own["weight"][:] = stretch.weights()
            return stretch.groups, stretch.sizes, own, totals

        parts = in_threads(of_span, range(len(spans)), size)
        sizes, totals = np.zeros(len(order.groups), np.intp), {}
        for groups, counts, _, _ in parts:
            sizes[groups] += counts
        carried: list[tuple[Array, float]] = []
        for name in sums:
            totals[name], rest = np.zeros((2, len(sizes)))
            for groups, counts, own, added in parts:
                heads = (own[n][: counts[0]] for n in (name, f"{name}_above") if n in own)
                carried += [(head, totals[name][groups.start]) for head in heads]
                totals[name][groups] += added[name]
            for groups, counts, own, added in parts[::-1] if f"{name}_below" in columns else ():
                carried.append((own[f"{name}_below"][::-1][: counts[-1]], rest[groups.stop - 1]))
                rest[groups] += added[name]
        in_threads(lambda pair: pair[0].__iadd__(pair[1]), carried, offsets[-1])
        return pl.DataFrame(columns), [pl.Series(n, totals[s]) for n, s in _TOTALS.items()], sizes


# A stretch's groups, how many entries each has there, those entries, and each group's totals.
_Sums = tuple[slice, Array, dict[str, Array], dict[str, Array]]


class _Stretch:
    """Some sorted rows, summed as if no others came before or after. A *cut* lies between rows."""

    def __init__(self, order: Order, amounts: dict[str, Array], marked: Array, span: slice) -> None:
        self._amounts = {name: values[span] for name, values in amounts.items()}
        self._is_positive, self._at = order.is_positive[span], np.flatnonzero(marked[span])
        first, stop = order.bounds.searchsorted([span.start + 1, span.stop])
        self.groups = slice(first - 1, stop)
        self._bounds = order.bounds[first - 1 : stop + 1] - span.start
        self._bounds[[0, -1]] = 0, span.stop - span.start
        self.sizes = np.diff(self._at.searchsorted(self._bounds))
        self._group = np.arange(len(self.sizes)).repeat(self.sizes) if stop > first else None
        # The cuts before and after each entry's tie.
        starts = order.starts[span.start : span.stop + 1]
        self._cuts = {"_above": self._at, "": self._at + 1}
        if marked is order.is_positive and not starts.all():
            tied = np.flatnonzero(~(starts[self._at] & starts[self._at + 1]))
            firsts, lasts = np.flatnonzero(starts[:-1] != starts[1:]).reshape(-1, 2).T
            tie, self._cuts["_above"] = lasts.searchsorted(self._at[tied]), self._at.copy()
            self._cuts["_above"][tied], self._cuts[""][tied] = firsts[tie], lasts[tie] + 1

    def weights(self) -> Array | float:
        return self._amounts["weight"].take(self._at) if "weight" in self._amounts else 1.0

    def fill(self, name: str, columns: dict[str, Array]) -> Array:
        """Write the columns of one sum, and give each group's total."""
        amounts = self._amounts.get(name, self._amounts.get("weight"))
        if amounts is not None and name not in self._amounts:
            amounts = amounts * (self._is_positive == (name == "tp"))
        sum_to = self._counter(name) if amounts is None else _summer(amounts, self._bounds)
        for side, cuts in self._cuts.items():
            if name + side in columns:
                columns[name + side][:] = sum_to(cuts, self._group)
        if amounts is not None and f"{name}_below" in columns:
            sum_from = _summer(amounts, self._bounds, backwards=True)
            columns[f"{name}_below"][:] = sum_from(self._cuts[""], self._group)
        return sum_to(self._bounds[1:], np.arange(len(self.sizes)))

    @cached_property
    def _positives(self) -> Array:
        before = np.zeros(len(self._is_positive) + 1, np.uint32)
        self._is_positive.cumsum(dtype=np.uint32, out=before[1:])
        return before

    def _counter(self, name: str) -> "_SumAt":
        def before(cuts: Array) -> Array:
            positives = self._positives.take(cuts, mode="clip")
            return positives if name == "tp" else cuts - positives

        earlier = before(self._bounds)
        return lambda cuts, group: before(cuts) if group is None else before(cuts) - earlier[group]


# From cuts and their groups, which are None where there is only one, to the sums within those.
_SumAt = Callable[[Array, Array | None], Array]


def _summer(amounts: Array, bounds: Array, *, backwards: bool = False) -> _SumAt:
    """Subtracting from one sum over all groups would leak the rounding of each into the next."""
    step = -1 if backwards else 1
    inner = (len(amounts) - bounds if backwards else bounds)[::step][1:-1]
    can_reset = not len(inner) or np.abs(amounts).max() < _MOST_RESET
    resets = np.tile([_RESET, -_RESET], len(inner)) * can_reset
    padded = np.insert(amounts[::step], np.append(0, inner.repeat(2)), np.append(0, resets))
    pieces = np.split(padded, [] if can_reset else inner + 2 * np.arange(1, len(inner) + 1))
    sums = (padded.cumsum() if can_reset else np.concatenate([p.cumsum() for p in pieces]))[::step]
    return lambda cuts, group: sums.take(cuts if group is None else cuts + 2 * group, mode="clip")


def _with_groups(entries: pl.DataFrame, groups: Sequence[pl.Series], sizes: Array) -> pl.DataFrame:
    """The entries, `sizes` to a group, each with the values of its group."""
    if len(sizes) == 1 and len(entries):
        return entries.with_columns(pl.lit(column).first() for column in groups)
    is_plain = {c.name: c.dtype in (pl.Float64, pl.UInt32) and not c.has_nulls() for c in groups}
    plain = [column for column in groups if is_plain[column.name]]
    spread = in_threads(lambda c: pl.Series(c.name, c.to_numpy().repeat(sizes)), plain, sizes.sum())
    if others := [column for column in groups if not is_plain[column.name]]:
        spread.extend(pl.DataFrame(others)[np.arange(len(sizes), dtype=np.uint32).repeat(sizes)])
    return pl.DataFrame([*entries, *spread])
