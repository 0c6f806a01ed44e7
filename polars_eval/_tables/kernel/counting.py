"""The sweep of rows in memory: sort them, and sum each class down the order.

Each stretch of the order is summed by itself. A group that spans several then carries its sums on.
"""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import run
from polars_eval._tables.kernel.group_ids import group_ids, group_sums
from polars_eval._tables.kernel.ordering import Order, order_rows
from polars_eval._tables.kernel.threads import as_array, by_block, in_threads

_SAMPLE = 20_000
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
    rows = _merge_heavy_ties(rows, keys, sums)
    ranked = _Ranked(rows, keys, sums)
    ends, scores_at = ranked.order.starts[1:], ranked.order.scores_at(rows["score"])
    entries, totals, sizes = ranked.entries(ends, schema, [*_TOTALS.values(), *sums])
    at = None if len(entries) == len(rows) else np.flatnonzero(ends)
    thresholds = by_block(lambda b: scores_at(b if at is None else at[b]), len(entries))
    groups = [*ranked.keys, *totals, *(ranked.aggregate(values) if values else ())]
    return _with_groups(entries.with_columns(threshold=thresholds), groups, sizes)[schema.names()]


def summary(keys: Sequence[str], values: Sequence[pl.Expr], rows: pl.DataFrame) -> pl.DataFrame:
    """The keys and `values` of each group, from one row or more."""
    ranked = _Ranked(_merge_heavy_ties(rows, keys, ()), keys, ())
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
        if "weight" not in self._amounts:
            entries = pl.DataFrame([*entries, pl.Series("weight", np.ones(sizes.sum()))])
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
        possible = [name + side for name in sums for side in ("", "_above", "_below")]
        possible += self._amounts.keys() & {"weight"}
        columns = {name: np.empty(offsets[-1]) for name in possible if name in names}

        def of_span(index: int) -> _Sums:
            own = {name: c[offsets[index] : offsets[index + 1]] for name, c in columns.items()}
            stretch = _Stretch(order, marked, spans[index])
            amounts = {name: values[spans[index]] for name, values in self._amounts.items()}
            added = {n: stretch.fill(n, amounts.get(n, amounts.get("weight")), own) for n in sums}
            return stretch.groups, stretch.sizes, own, added

        parts = in_threads(of_span, range(len(spans)), size)
        sizes, totals = np.zeros(len(order.groups), np.intp), {}
        for groups, counts, _, _ in parts:
            sizes[groups] += counts
        carried: list[tuple[Array, Array]] = []
        for name in sums:
            totals[name], rest = np.zeros((2, len(sizes)))
            for groups, counts, own, added in parts:
                heads = (own[n][: counts[0]] for n in (name, f"{name}_above") if n in own)
                carried += [(head, totals[name][groups.start]) for head in heads]
                totals[name][groups] += added[name]
            for groups, counts, own, added in parts[::-1] if f"{name}_below" in columns else ():
                carried.append((own[f"{name}_below"][::-1][: counts[-1]], rest[groups.stop - 1]))
                rest[groups] += added[name]
        in_threads(lambda pair: np.add(*pair, out=pair[0]), carried, offsets[-1])
        return pl.DataFrame(columns), [pl.Series(n, totals[s]) for n, s in _TOTALS.items()], sizes


# A stretch's groups, how many entries each has there, those entries, and each group's totals.
_Sums = tuple[slice, Array, dict[str, Array], dict[str, Array]]


class _Stretch:
    """Some sorted rows, summed as if no others came before or after. A *cut* lies between rows."""

    def __init__(self, order: Order, marked: Array, span: slice) -> None:
        self._is_positive, at = order.is_positive[span], np.flatnonzero(marked[span])
        first, stop = order.bounds.searchsorted([span.start + 1, span.stop])
        bounds = order.bounds[first - 1 : stop + 1] - span.start
        bounds[[0, -1]] = 0, span.stop - span.start
        self.groups, self.sizes = slice(first - 1, stop), np.diff(at.searchsorted(bounds))
        # The cuts before and after each entry's tie, and how many positives lie before each.
        if marked is not order.is_positive:
            self._at = np.flatnonzero(self._is_positive)
            self._cuts = {"": (at + 1, self._is_positive.cumsum(dtype=np.uint32).take(at))}
        else:
            self._at, starts = at, order.starts[span.start : span.stop + 1]
            ranks = np.arange(len(at))
            self._cuts = {"_above": (at.copy(), ranks), "": (at + 1, ranks + 1)}
            if not starts.all():
                tied = np.flatnonzero(~(starts[at] & starts[at + 1]))
                ties = np.flatnonzero(starts[:-1] != starts[1:]).reshape(-1, 2) + np.arange(2)
                tie = ties[:, 1].searchsorted(at[tied], "right")
                for (cuts, positives), edges in zip(self._cuts.values(), ties.T, strict=True):
                    cuts[tied], positives[tied] = edges[tie], at.searchsorted(edges)[tie]
        self._bounds = bounds, self._at.searchsorted(bounds)

    def fill(self, name: str, amounts: Array | None, columns: dict[str, Array]) -> Array:
        """Write the columns of one sum, and give each group's total. None counts the rows."""

        def summed_before(cuts: Array, positives: Array) -> Array:
            return positives if name == "tp" else cuts - positives if name == "fp" else cuts

        def per_entry(values: Array) -> Array:
            return values.repeat(self.sizes) if len(values) > 1 else values[0]

        bounds = summed_before(*self._bounds)
        places = {s: summed_before(*cuts) for s, cuts in self._cuts.items() if name + s in columns}
        if amounts is None:
            for side, place in places.items():
                np.subtract(place, per_entry(bounds[:-1]), out=columns[name + side])
            return np.diff(bounds)
        if name in _TOTALS.values():
            amounts = amounts.take(self._at if name == "tp" else np.flatnonzero(~self._is_positive))
        if name == "tp" and "weight" in columns:
            columns["weight"][:] = amounts
        sums, gaps = _running(amounts, bounds), 2 * np.arange(len(self.sizes))
        for side, place in places.items():
            sums.take(place + per_entry(gaps), out=columns[name + side], mode="clip")
        if f"{name}_below" in columns:
            rest = _running(amounts[::-1], len(amounts) - bounds[::-1])[::-1]
            columns[f"{name}_below"][:] = rest[places[""] + per_entry(gaps)]
        return sums.take(bounds[1:] + gaps)


def _running(amounts: Array, bounds: Array) -> Array:
    """At x + 2g, the sum of group g up to cut x. No group's rounding leaks into the next."""
    inner = bounds[1:-1]
    can_reset = not len(inner) or np.abs(amounts).max(initial=0) < _MOST_RESET
    resets = np.tile([_RESET, -_RESET], len(inner)) * can_reset
    padded = np.insert(amounts, np.append(0, inner.repeat(2)), np.append(0, resets))
    if can_reset:
        return padded.cumsum()
    groups = np.split(padded, inner + 2 * np.arange(1, len(inner) + 1))
    return np.concatenate([group.cumsum() for group in groups])


def _merge_heavy_ties(rows: pl.DataFrame, keys: Sequence[str], sums: Sequence[str]) -> pl.DataFrame:
    """Where a sample shows few distinct scores, hashing them is cheaper than sorting the rows."""
    if len(rows) < 5 * _SAMPLE:
        return rows
    cell = [*keys, "score", "is_positive"]
    sample = rows.select(cell).gather_every(len(rows) // _SAMPLE)
    if any(own.n_unique() > len(sample) / 2 for own in (sample["score"], sample)):
        return rows
    amounts = {"weight": "weight" if "weight" in rows else None} | {name: name for name in sums}
    return group_sums(cell, amounts, rows)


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
