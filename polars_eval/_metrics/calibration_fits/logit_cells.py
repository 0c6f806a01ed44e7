"""The sums in `LOGIT_BINS` as arrays, so that many groups are fitted at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import aggregate, join, over, run
from polars_eval._statistics.design import Design
from polars_eval._tables.bins import FARTHEST_LOGIT, LOGIT_BINS, WEIGHT, Question, keys_of
from polars_eval._tables.reading import Reading

_FEWEST_KNOTS, _MOST_KNOTS = 4, 40
_CELLS_AT_ONCE = 2**15
_LOGIT = pl.col("logit")


@dataclass(frozen=True, eq=False)
class LogitCells:
    """A line per group, by rising logit, padded with weightless copies of its last cell.

    A row of the group's rarer class weighs about 1, so that class weighs its effective size.

    Attributes:
        groups: The keys of each line.
        knots: How many knots a spline through these groups can afford.
        row_weight: Σw² / Σw of the cell's rows.
        certain: Whether the cell's score is 0 or 1.
        members: With clusters, the weight `n` of each `cluster` in each `cell` of each `group`.
    """

    groups: pl.DataFrame
    knots: int
    logit: Array
    score: Array
    outcome: Array
    weight: Array
    row_weight: Array
    certain: Array
    members: pl.DataFrame | None

    @cached_property
    def total(self) -> Array:
        return np.asarray(self.weight.sum(axis=1, keepdims=True))

    @cached_property
    def overlap(self) -> tuple[Array, Array]:
        """The logit of the lowest positive, and that of the highest negative."""
        lowest = self.logit.min(1, where=self.outcome == 1, initial=np.inf, keepdims=True)
        return lowest, self.logit.max(1, where=self.outcome == 0, initial=-np.inf, keepdims=True)

    def mean(self, values: Array) -> Array:
        """As a column."""
        return np.asarray((self.weight * values).sum(axis=1, keepdims=True) / self.total)

    def without_certain(self) -> "LogitCells":
        """A score of 0 or 1 has no logit, so a line through the logits leaves it out."""
        return replace(self, weight=self.weight * ~self.certain)

    @cached_property
    def row_weights(self) -> list[Array]:
        """Σw² / Σw of the positives, and of the negatives."""
        sides = self.outcome, 1 - self.outcome
        return [self.mean(side * self.row_weight) / self.mean(side) for side in sides]

    def expected_variance(self, rate: Array) -> Array:
        """Of each cell's weighted residual, were its rows independent and positive at this rate."""
        positive, negative = self.row_weights
        typical = (1 - rate) * positive + rate * negative
        return np.asarray(self.weight * rate * (1 - rate) * typical)

    def covariance(self, values: Array, rate: Array) -> Array:
        """Of the weighted sums of `values`, a vector per cell with a sum of 0, as rows show it."""
        if self.members is None:
            return outer_sum(values, self.weight * self.row_weight)
        own = self.members["group"].to_numpy(), self.members["cell"].to_numpy()
        # What a cluster hides from the residuals is its share of the information.
        information = np.nan_to_num(rate * (1 - rate)).clip(1e-100)[own]
        design = replace(self._design, importance=information * (self.weight[own] > 0))
        each = (design.influence(column[own] / information) for column in values.transpose(2, 0, 1))
        return design.covariance(np.array(list(each)))

    @property
    def degrees(self) -> Array:
        """As a column."""
        return self.total + np.inf if self.members is None else self._design.degrees[:, None]

    @cached_property
    def _design(self) -> Design:
        assert self.members is not None
        return Design.of(self.members, len(self.weight))


def outer_sum(vectors: Array, weight: Array) -> Array:
    return np.asarray((vectors * weight[..., None]).swapaxes(1, 2) @ vectors)


def logit_cells(
    reading: Reading, question: Question, by: Sequence[str] = ()
) -> Iterator[LogitCells]:
    """The groups that have both classes, in batches of like size. `by` names the cluster."""
    keys = keys_of(reading, question)
    cells = run(_placed(LOGIT_BINS.sums(reading, question), keys))
    groups = _groups(cells, keys)
    members = _members(reading, question, by, cells) if by else None
    columns = {name: cells[name].to_numpy() for name in cells.drop(*keys, "bucket").columns}
    likeness = groups.with_columns(width=pl.col("size").log(2).ceil())
    for (knots, width), alike in likeness.group_by("knots", "width", maintain_order=True):
        for batch in alike.iter_slices(max(1, _CELLS_AT_ONCE >> int(width))):
            first, size, unit = (batch[n].to_numpy()[:, None] for n in ("first", "size", "unit"))
            place = np.arange(size.max())
            lines = {n: c[first + np.minimum(place, size - 1)] for n, c in columns.items()}
            lines["weight"] *= (place < size) / unit
            lines["row_weight"] /= unit
            own = None if members is None else _members_of(batch, members)
            yield LogitCells(batch.select(keys), int(knots), members=own, **lines)


def _placed(sums: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    """A score of 0 gets half the odds of the group's lowest other score, and 1 likewise."""
    certain = _LOGIT.abs() > FARTHEST_LOGIT + 0.5
    others = pl.when(~certain).then(_LOGIT)
    lowest, highest = (over(end, keys).fill_null(0) for end in (others.min(), others.max()))
    squares = pl.col("positive_squares") + pl.col("negative_squares")
    is_in_range = squares.is_between(1e-300, 1e300)  # only an interval refuses such weights
    return (
        sums.with_columns(logit=pl.col("logits") / WEIGHT)
        .select(
            *keys,
            "bucket",
            logit=_LOGIT.clip(lowest - log(2), highest + log(2)),
            score=pl.col("scores") / WEIGHT,
            outcome=(pl.col("positives") > 0).cast(pl.Float64),
            weight=WEIGHT,
            row_weight=pl.when(is_in_range).then(squares / WEIGHT).otherwise(WEIGHT / pl.col("n")),
            certain=certain,
        )
        .sort(*keys, "bucket", nulls_last=True)
    )


def _groups(cells: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """The `first` cell and `size` of each, what a row of its rarer class weighs, and `knots`."""
    sides = pl.col("outcome"), 1 - pl.col("outcome")
    weights = [(pl.col("weight") * side).sum() for side in sides]
    units = [
        (pl.col("weight") * side / weight * pl.col("row_weight")).sum()
        for side, weight in zip(sides, weights, strict=True)
    ]
    positives, negatives = (weight / unit for weight, unit in zip(weights, units, strict=True))
    knots = (1 + pl.min_horizontal(positives, negatives) ** 0.25).round()
    values = {
        "first": pl.col("index").min().cast(pl.Int64),
        "size": pl.len().cast(pl.Int64),
        "unit": pl.when(positives <= negatives * (1 + 1e-9)).then(units[0]).otherwise(units[1]),
        "knots": knots.clip(_FEWEST_KNOTS, _MOST_KNOTS),
        "has_both": pl.col("outcome").n_unique() == 2,
    }
    table = aggregate(cells.lazy().with_row_index(), keys, (v.alias(n) for n, v in values.items()))
    return run(table.filter("has_both").sort("first"))


def _members(
    reading: Reading, question: Question, by: Sequence[str], cells: pl.DataFrame
) -> pl.DataFrame:
    """The `index` in `cells`, the cluster and the weight of each part of a cell, in order."""
    on = [*keys_of(reading, question), "bucket"]
    parts = join(
        LOGIT_BINS.sums(reading, question, by), cells.lazy().select(on).with_row_index(), on
    )
    return run(parts.select(pl.col("index").cast(pl.Int64), *by, weight=WEIGHT).sort("index", *by))


def _members_of(batch: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    first, places = pl.col("first"), pl.lit(members["index"])
    spans = pl.int_ranges(places.search_sorted(first), places.search_sorted(first + pl.col("size")))
    own = batch.select("first", "unit", member=spans).with_row_index("group").explode("member")
    own = own.hstack(members[own["member"]])
    return own.select(
        "group", "cluster", cell=pl.col("index") - first, n=pl.col("weight") / pl.col("unit")
    )
