"""The rows of the items that models have in common."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TypeAlias

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError
from polars_eval._inference.models import Models
from polars_eval._inference.sample_columns import (
    design_columns,
    has_weight,
    joint_rows,
    outcome_columns,
    row_count,
)
from polars_eval._inputs.log import Log
from polars_eval._plans import aggregate, join, run
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Clusters
from polars_eval._tables.groups import with_group
from polars_eval._tables.kernel.group_ids import group_ids
from polars_eval._tables.reading import Reading

_AGREED = {"truth": "truth", "importance": "weight", "n": "count", "cluster": "cluster"}


@dataclass(frozen=True, eq=False)
class Matched:
    """Some pairs of models that share the same items.

    Attributes:
        pairs: Their positions among those that were asked for.
        rows: Each model's rows of those items, by item: `group`, `n` and what is read of them.
            Unless items repeat, they are the same rows for all.
        clusters: The clusters of those rows, numbered alike for all.
        counts: By group, the rows that count for each pair and those that do not.
    """

    pairs: Sequence[int]
    rows: Mapping[int, pl.DataFrame]
    clusters: Mapping[int, Clusters]
    counts: pl.DataFrame


def matched(
    models: Models, reading: Reading, pairs: Sequence[tuple[int, int]], extra: Sequence[str] = ()
) -> Iterator[Matched]:
    """`reading` is that of the models, or a part of it. `extra` columns stay in the rows."""
    read = _from_columns if reading.log.side_by_side else _from_rows
    tables, items, clusters = read(models, reading, extra)
    sets: dict[frozenset[int], list[int]] = {}
    kind_of = _kinds({model: tables[model] for model in chain(*pairs)})
    for index, (a, b) in enumerate(pairs):
        sets.setdefault(frozenset((kind_of[a], kind_of[b])), []).append(index)
    for kinds, some in sets.items():
        a, b = pairs[some[0]]
        is_shared, sizes = pl.lit(True), tables[a]
        if len(kinds) > 1:
            sizes = _in_common(tables[a], tables[b], items)
            is_shared = pl.lit(sizes["has_weight"]).gather("item")
        counts = _counts(sizes, models.n_groups)
        if not counts["n"].sum() and not any(tables[m]["missing"].all() for m in (a, b)):
            raise EvalError(
                f"The models {models.names[a]!r} and {models.names[b]!r} share no row, so they "
                "cannot be paired. If each was scored on rows of its own, as in an A/B test, pass "
                "paired=False. If not, pass an id= that names the same row for every model."
            )
        rows = {
            model: tables[model].filter(_is_usable(tables[model]), is_shared).drop("missing")
            for model in dict.fromkeys(model for index in some for model in pairs[index])
        }
        own = (
            {} if clusters is None else {m: replace(clusters, of_row=_units(rows[m])) for m in rows}
        )
        yield Matched(some, rows, own, counts)


def _is_usable(rows: pl.DataFrame) -> pl.Expr:
    return ~pl.col("missing") & has_weight(rows.columns)


def _kinds(tables: Mapping[int, pl.DataFrame]) -> dict[int, int]:
    """For each model, the first one that has and lacks the same rows."""
    marks = {
        m: t.select("item", "n", "missing", is_usable=_is_usable(t)) for m, t in tables.items()
    }
    found: dict[int, int] = {}
    for model, own in marks.items():
        found[model] = next(
            (first for first in set(found.values()) if own.equals(marks[first])), model
        )
    return found


def _in_common(a: pl.DataFrame, b: pl.DataFrame, items: pl.DataFrame) -> pl.DataFrame:
    """For each item: its `group`, its rows `n` and `shared`, and whether both have weight in it."""
    n, sides = pl.col("n"), []
    for rows in (a, b):
        amounts = rows.select(n, a=n * ~pl.col("missing"), b=_is_usable(rows))
        sides.append(
            [add_up(rows["item"].to_numpy(), len(items), own.to_numpy()) for own in amounts]
        )
    (present, complete, _), (_, both, weighty) = np.max(sides, axis=0), np.min(sides, axis=0)
    return items.select("group").with_columns(
        n=present, shared=complete * (both > 0), has_weight=weighty > 0
    )


def _counts(sizes: pl.DataFrame, n_groups: int) -> pl.DataFrame:
    n = pl.col("n")
    shared = pl.col("shared") if "shared" in sizes else n.filter(~pl.col("missing"))
    totals = [shared.sum().alias("n"), (n.sum() - shared.sum()).alias("n_missing")]
    if n_groups == 1:
        return sizes.select(totals).cast(pl.Int64)
    groups = pl.int_range(n_groups, dtype=pl.UInt32, eager=True).to_frame("group").lazy()
    found = join(groups, aggregate(sizes.lazy(), ["group"], totals), ["group"])
    return run(found.drop("group").fill_null(0).cast(pl.Int64))


def _units(rows: pl.DataFrame) -> Array:
    return rows["unit"].to_numpy().astype(np.intp)


_Tables: TypeAlias = tuple[Sequence[pl.DataFrame], pl.DataFrame, Clusters | None]


def _from_columns(models: Models, reading: Reading, extra: Sequence[str]) -> _Tables:
    """Each model's rows by `item`, each item's `group`, and the clusters that `unit` numbers."""
    log, source = reading.log, reading.source
    rows = reading.joint["rows"] if source is None else run(joint_rows(log, source, extra))
    rows, clusters = _numbered(models, rows.with_row_index("item"))
    shared = [name for name in rows.columns if ":" not in name]
    names = ["missing", *outcome_columns(log)]
    tables = [
        rows.select(*shared, **{n: f"{i}:{n}" for n in names}) for i in range(len(log.models))
    ]
    return tables, rows, clusters


def _from_rows(models: Models, reading: Reading, extra: Sequence[str]) -> _Tables:
    log, source = reading.log, reading.source
    assert source is not None
    read = [*log.row_keys, "truth", *design_columns(log), *outcome_columns(log), *extra]
    rows = run(log.models[0].rows(source).select(*read, "missing", row_count(log), id="item"))
    rows, clusters = _numbered(models, rows.filter(pl.col("n") > 0))
    nameless = pl.col("id").is_null()  # each such row is an item that no other model has
    ids, items = group_ids(rows.select("group", "id", own=nameless.cum_sum() * nameless))
    rows = rows.with_columns(item=ids)
    model = with_group(rows.select(models.key), models.values.to_frame())["group"]
    parts = rows.with_columns(model=model).partition_by("model", as_dict=True, include_key=False)
    tables = [parts.get((m,), rows.clear()).sort("item") for m in range(len(models.values))]
    _require_agreement(models, log, tables, len(items))
    return [table.drop("id", models.key) for table in tables], items, clusters


def _numbered(models: Models, rows: pl.DataFrame) -> tuple[pl.DataFrame, Clusters | None]:
    rows = with_group(rows, models.groups).drop(models.groups.columns)
    if "cluster" not in rows:
        return rows, None
    clusters = Clusters.of(rows, models.n_groups)
    return rows.with_columns(unit=clusters.of_row), clusters


def _require_agreement(
    models: Models, log: Log, tables: Sequence[pl.DataFrame], n_items: int
) -> None:
    """Where an item's samples differ within one model, they may differ between models too."""
    for name in ["truth", *design_columns(log), *["n"] * log.counted]:
        values = (
            pl.col(name).list.unique().list.sort()
            if log.multilabel and name == "truth"
            else pl.col(name)
        )
        seen, varies, differs = np.zeros(n_items, np.uint64), *np.zeros((2, n_items), bool)
        for rows in tables:
            known = rows.select("item", value=values).drop_nulls()
            item, value = known["item"].to_numpy(), known["value"].hash().to_numpy() | 1
            before, seen[item] = seen[item], value
            varies[item[seen[item] != value]] = True
            differs[item[(before != value) & (before != 0)]] = True
        if len(faults := np.flatnonzero(differs & ~varies)):
            row = pl.concat(tables).filter(item=faults[0]).row(0, named=True)
            keys = [key for key in log.keys.names if key != models.name]
            group = zip(keys, models.groups.row(row["group"]) if keys else (), strict=True)
            place = "".join(f" where {key}={value!r}" for key, value in group)
            raise EvalError(
                f"The models disagree on the {_AGREED[name]} of the id {row['id']!r}{place}, so "
                "that is not one row. Pass an id= that names the same row for every model, or "
                "paired=False if the models were scored on different rows."
            )
