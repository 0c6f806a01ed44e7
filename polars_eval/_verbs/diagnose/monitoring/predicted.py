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

    @classmethod
    def of(cls, reading: Reading, marked: str) -> "Predicted":
        """The reading's last key is the window. `marked` says which rows are the reference."""
        windows, size = reading.groups.select(reading.keys), int(reading.groups["n"].sum())
        weight = pl.col("weight") if reading.log.weighted else pl.lit(1.0, pl.Float64)
        rows = reading.per_model(
            lambda own: run(own.with_columns(weight=weight).filter(pl.col("weight") > 0), size)
        )
        rows = with_group(rows, windows).rename({"group": "window", marked: "in_reference"})
        groups = with_group(windows, windows.drop(reading.keys[-1]).unique(maintain_order=True))
        rows = rows.drop(reading.keys).with_columns(groups["group"].gather(rows["window"]))
        return cls(rows, len(windows))

    def against_reference(
        self, score: pl.Series, is_class: pl.Series, is_known: pl.Series
    ) -> Iterator[tuple[Array | slice, Array, Array, Array]]:
        """For each group with `is_known` rows: the positions of all its rows, and of the known
        ones the rising distinct scores, with the weight at each and that of the class.
        """
        rows = self.rows.select("group", "weight", score=score, is_positive=is_class)
        rows = rows.filter(is_known).drop(["weight"] * self._is_unweighted)
        for steps in sweep(rows.lazy(), ["group"]).partition_by("group"):
            hits, misses = (np.diff(steps[n].to_numpy(), prepend=0)[::-1] for n in ("tp", "fp"))
            scores, total = steps["threshold"].to_numpy()[::-1], hits + misses
            kept = slice(None) if total.all() else total > 0  # a light row can round away
            yield self._positions[steps["group"][0]], scores[kept], total[kept], hits[kept]

    @cached_property
    def _is_unweighted(self) -> bool:
        return self.rows["weight"].min() == self.rows["weight"].max() == 1

    @cached_property
    def _positions(self) -> list[Array] | list[slice]:
        if not self.rows["group"].max():
            return [slice(None)]
        group = self.rows["group"]
        return np.split(group.arg_sort().to_numpy(), np.bincount(group.to_numpy()).cumsum()[:-1])
