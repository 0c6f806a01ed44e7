"""From the user's frame to every model's columns side by side, so that one read serves all."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._inputs.checks import Check
from polars_eval._inputs.projection import select_aligned


@dataclass(frozen=True, eq=False)
class Source:
    """The columns to compute, in the order of the attributes.

    Attributes:
        flags: The columns that mark missing rows: for each part, by each model's own name for it,
            the columns in which a null makes a row missing.
        is_shared: Whether a row that one model lacks is missing for all.
        spared: Columns without any value, which make no row missing for the other models.
    """

    selected: Mapping[str, pl.Expr]
    packed: Mapping[str, pl.Expr]
    derived: Mapping[str, pl.Expr]
    flags: Sequence[Mapping[str, Collection[str]]]
    held_checks: Sequence[Check]
    is_shared: bool
    spared: frozenset[str] = frozenset()

    def __call__(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return self.flagged(self.completed(select_aligned(frame, self.selected)))

    def completed(self, selected: pl.LazyFrame) -> pl.LazyFrame:
        if self.packed:
            selected = selected.with_columns(**self.packed).unnest(list(self.packed))
        return selected.with_columns(**self.derived)

    def flagged(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        flags = {}
        for part in self.flags:
            shared = set().union(*part.values()) - self.spared if self.is_shared else set()
            if shared:
                rows = rows.with_columns(any_null(shared).alias(first := next(iter(part))))
            for name, required in part.items():
                own = any_null(set(required) - shared)
                flags[name] = own | pl.col(first) if shared else own
        return rows.with_columns(**flags)


def any_null(names: Collection[str]) -> pl.Expr:
    nulls = [pl.col(name).is_null() for name in sorted(names)]
    return pl.any_horizontal(nulls) if nulls else pl.lit(False)
