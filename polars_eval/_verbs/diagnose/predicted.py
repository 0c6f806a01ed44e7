"""Every row that has a prediction, with a truth or without, laid out for NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading


@dataclass(frozen=True, eq=False)
class Predicted:
    """The rows with weight. All models are stacked, and a model is a group like any other.

    Attributes:
        rows: A model's columns, with `weight`, `in_reference`, and `window`: the position of the
            row's keys and window in `windows`.
        group_of_window: For each of those, the number of its group.
    """

    rows: pl.DataFrame
    group_of_window: Array

    @classmethod
    def of(cls, reading: Reading, windows: pl.DataFrame) -> "Predicted":
        """The reading's last keys are the reference and the window. `windows` lacks the first."""
        *outer, in_reference, _ = reading.keys
        weight = pl.col("weight") if reading.log.weighted else pl.lit(1.0, pl.Float64)
        rows = reading.per_model(
            lambda own: own.with_columns(weight=weight).filter(pl.col("weight") > 0).collect()
        )
        rows = with_group(rows, windows).rename({"group": "window", in_reference: "in_reference"})
        groups = with_group(windows, windows.select(outer).unique(maintain_order=True))
        return cls(rows.drop(windows.columns), groups["group"].to_numpy())

    @property
    def n_windows(self) -> int:
        return len(self.group_of_window)

    @cached_property
    def weight(self) -> Array:
        return self.rows["weight"].to_numpy()

    @cached_property
    def window(self) -> Array:
        return self.rows["window"].to_numpy()

    def by_group(self, is_reference: pl.Series) -> Iterator[tuple[Array, Array]]:
        """The positions of each group's rows and of its reference rows, if it has any."""
        group, marked = self.group_of_window[self.window], is_reference.to_numpy()
        order = np.argsort(group, kind="stable")
        for own in np.split(order, np.cumsum(np.bincount(group))[:-1]):
            if len(reference := own[marked[own]]):
                yield own, reference


def at_each_score(scores: Array, *amounts: Array) -> list[Array]:
    """The distinct scores in order, and each amount summed for them."""
    distinct, place = np.unique(scores, return_inverse=True)
    return [distinct, *(np.bincount(place, amount) for amount in amounts)]
