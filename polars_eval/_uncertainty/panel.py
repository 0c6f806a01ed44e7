"""Some pairs of models on the same rows, and what the tests read of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from polars_eval._engine.reweighting import Evaluator
from polars_eval._kinds.metric import Metric
from polars_eval._resampling.units import has_weight, weights_differ
from polars_eval._uncertainty.matching import outcome_columns, own_name, shared_columns

_N = pl.col("n")


@dataclass(frozen=True, eq=False)
class Panel:
    """Pairs (a, b) of a matched table's models, for which the same rows are complete.

    Unpaired, there is one pair. Results have a row for each pair and then each of `n_groups`.
    """

    evaluator: Evaluator
    matched: pl.DataFrame
    n_groups: int
    pairs: Sequence[tuple[int, int]]
    paired: bool
    _values: dict[Metric, dict[int, pl.Series]] = field(default_factory=dict, init=False)

    @cached_property
    def models(self) -> list[int]:
        return list(dict.fromkeys(model for pair in self.pairs for model in pair))

    def for_each_pair(self, table: pl.DataFrame) -> pl.DataFrame:
        """From a row per group."""
        return pl.concat([table] * len(self.pairs), rechunk=True)

    def per_group(self, rows: pl.DataFrame, **values: pl.Expr) -> pl.DataFrame:
        """Aggregates, which are null for a group without rows."""
        groups = pl.LazyFrame({"group": pl.int_range(self.n_groups, dtype=pl.UInt32, eager=True)})
        found = rows.lazy().group_by("group").agg(**values)
        return (
            groups.join(found, on="group", how="left", maintain_order="left")
            .drop("group")
            .collect(engine="in-memory")
        )

    @cached_property
    def tally(self) -> pl.DataFrame:
        """`n` and `n_missing`. Paired, a row counts once, and is missing unless both have it."""
        a, b = (pl.col(own_name(model, "missing")) for model in self.pairs[0])
        if self.paired:
            used = (~a & ~b).fill_null(False).cast(pl.Int64)
            present = (a.is_not_null() | b.is_not_null()).cast(pl.Int64)
        else:
            used = pl.sum_horizontal(~a, ~b).cast(pl.Int64)
            present = pl.sum_horizontal(a.is_not_null(), b.is_not_null()).cast(pl.Int64)
        counts = {"n": (_N * used).sum(), "n_missing": (_N * (present - used)).sum()}
        return self.for_each_pair(self.per_group(self.matched, **counts).fill_null(0))

    def rows_of(self, models: Sequence[int]) -> pl.DataFrame:
        """The rows with weight that all these models have, and their columns alone."""
        shared = ["group", "n", *shared_columns(self.evaluator.log)]
        own = [own_name(m, name) for m in models for name in outcome_columns(self.evaluator.log)]
        complete = [~pl.col(own_name(model, "missing")) for model in models]
        return self.matched.filter(*complete, has_weight(shared)).select(*shared, *own)

    def view(self, rows: pl.DataFrame, model: int) -> pl.DataFrame:
        """One model's columns of those rows, under the names that metrics read."""
        names = {own_name(model, name): name for name in outcome_columns(self.evaluator.log)}
        own = rows.select(name for name in rows.columns if name in names or ":" not in name)
        return self.evaluator.reading.with_positions(own.rename(names))

    @cached_property
    def sides(self) -> dict[int, pl.DataFrame]:
        """Each model's view. Paired, they have the same rows in the same order."""
        shared = self.rows_of(self.models) if self.paired else None
        return {
            m: self.view(self.rows_of([m]) if shared is None else shared, m) for m in self.models
        }

    def measure(self, side: pl.DataFrame, metrics: Sequence[Metric]) -> pl.DataFrame:
        weight = _N.cast(pl.Float64)
        if "importance" in side:
            weight *= pl.col("importance").cast(pl.Float64)
        rows = side.with_columns(replicate="group", weight=weight)
        return self.evaluator.values(metrics, rows, self.n_groups)

    def values(self, metric: Metric) -> dict[int, pl.Series]:
        """Each model's value in each group."""
        if metric not in self._values:
            sides = self.sides.items()
            self._values[metric] = {m: self.measure(s, [metric]).to_series() for m, s in sides}
        return self._values[metric]

    def estimates(self, metric: Metric) -> pl.DataFrame:
        """`a`, `b` and `diff`."""
        own = self.values(metric)
        a, b = (pl.concat(own[m] for m in side) for side in zip(*self.pairs, strict=True))
        return with_diff(a, b)

    @cached_property
    def has_unequal_weights(self) -> pl.Series:
        if "importance" not in self.matched:
            return pl.repeat(False, len(self.tally), eager=True)
        importance = pl.col("importance").cast(pl.Float64)
        unequal = weights_differ(importance.min(), importance.max())
        a, b = (self.per_group(self.sides[model], unequal=unequal) for model in self.pairs[0])
        return self.for_each_pair((a["unequal"] | b["unequal"]).fill_null(False).to_frame())[
            "unequal"
        ]

    def smaller_is_flat(self, a: pl.Series, b: pl.Series) -> pl.Series:
        """From whether each model's result shows no variance, whether that on fewer rows does.

        A small sample is often perfect by luck. The larger one's variance cannot stand in for its.
        """
        n_a, n_b = (self.per_group(side, n=_N.sum()).to_series() for side in self.sides.values())
        return ((a & (n_a < n_b)) | (b & (n_b < n_a))).fill_null(False)


def with_diff(a: pl.Series, b: pl.Series) -> pl.DataFrame:
    """`a`, `b` and `diff`, which is 0 where they differ only by rounding."""
    diff = pl.col("a") - pl.col("b")
    is_rounding = diff.is_finite() & (diff.abs() <= 1e-12 * pl.col("a").abs())
    table = pl.DataFrame({"a": a, "b": b})
    return table.with_columns(diff=pl.when(is_rounding).then(0.0).otherwise(diff).fill_nan(None))


def sharing_rows(
    matched: pl.DataFrame, pairs: Sequence[tuple[int, int]]
) -> Iterator[list[tuple[int, int]]]:
    """The pairs in sets that can be one panel, in which each model is measured only once."""
    kinds: dict[bytes, int] = {}
    kind_of = {}
    for model in dict.fromkeys(model for pair in pairs for model in pair):
        gaps = matched[own_name(model, "missing")].cast(pl.UInt8).fill_null(2)
        kind_of[model] = kinds.setdefault(gaps.to_numpy().tobytes(), len(kinds))
    sets: dict[frozenset[int], list[tuple[int, int]]] = {}
    for a, b in pairs:
        sets.setdefault(frozenset((kind_of[a], kind_of[b])), []).append((a, b))
    return iter(sets.values())
