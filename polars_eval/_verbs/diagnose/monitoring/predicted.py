"""Every row that has a prediction, with a truth or without."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._plans import run
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading
from polars_eval._tables.sweep import sweep


@dataclass(frozen=True, eq=False)
class Predicted:
    """The rows with weight. All models are stacked, and a model is a group like any other.

    Attributes:
        rows: A model's columns, with `weight`, `in_reference`, `group`, and `window`: the position
            of the row's keys and window among the reading's groups.
    """

    rows: pl.DataFrame
    n_windows: int
    n_groups: int
    is_weighted: bool

    @classmethod
    def of(cls, reading: Reading, marked: str) -> "Predicted":
        """The reading's last key is the window. `marked` says which rows are the reference."""
        windows, size = reading.groups.select(reading.keys), int(reading.groups["n"].sum())
        weighted = reading.log.weighted
        rows = reading.per_model(
            lambda own: run(own.filter(pl.col("weight") > 0 if weighted else True), size)
        )
        rows = with_group(rows, windows).rename({"group": "window", marked: "in_reference"})
        groups = windows.drop(reading.keys[-1]).unique(maintain_order=True)
        group = pl.lit(with_group(windows, groups)["group"]).gather("window") if groups.width else 0
        rows = rows.drop(reading.keys).with_columns(
            group=group, weight="weight" if weighted else 1.0
        )
        return cls(rows, len(windows), max(len(groups), 1), weighted)

    def against_reference(
        self, score: pl.Series, is_class: pl.Series, is_known: pl.Series
    ) -> Iterator[tuple[Array | slice, Array, Array, Array]]:
        """For each group with `is_known` rows: the positions of all its rows, and of the known
        ones the rising distinct scores, with the weight at each and that of the class.
        """
        rows = self.rows.lazy().select(
            "group", *["weight"] * self.is_weighted, score=score, is_positive=is_class
        )
        swept = sweep(rows.filter(is_known), ["group"])
        for steps in swept.partition_by("group") if self.n_groups > 1 else [swept][: len(swept)]:
            hits, misses = (np.diff(steps[n].to_numpy(), prepend=0)[::-1] for n in ("tp", "fp"))
            scores, total = steps["threshold"].to_numpy()[::-1], hits + misses
            kept = slice(None) if total.all() else total > 0  # a light row can round away
            yield self._positions[steps["group"][0]], scores[kept], total[kept], hits[kept]

    @cached_property
    def _positions(self) -> list[Array] | list[slice]:
        if self.n_groups == 1:
            return [slice(None)]
        group = self.rows["group"]
        return np.split(group.arg_sort().to_numpy(), np.bincount(group.to_numpy()).cumsum()[:-1])
