"""The values of a few rows in memory, where planning the verb's read would take most of the time.

It has the log's checks, the expression's tables and the metrics' formulas, and serves one group of
numbers or of two classes. For anything else it gives None, and the read takes over.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import polars as pl

from polars_eval._expressions.call import SEARCHES, Call
from polars_eval._inputs.labels import Label, distinct_labels, kind_of
from polars_eval._inputs.log import Log
from polars_eval._results import COUNTS
from polars_eval._tables.counts import Counts, corners
from polars_eval._tables.reductions import merged
from polars_eval._tables.row_sums import Rows
from polars_eval._tables.sweep import Sweep

Table: TypeAlias = Callable[["Direct", pl.DataFrame], pl.DataFrame]

_AS_WRITTEN = pl.QueryOptFlags.none()


@dataclass(frozen=True, eq=False)
class Direct:
    """`formulas` has each metric's `expression`, by its name."""

    log: Log
    formulas: Mapping[str, Callable[[Call], pl.Expr | None]]

    def of(self, frame: pl.LazyFrame) -> dict[str, Any] | None:
        """The row of `group_metrics`."""
        log, model = self.log, self.log.models[0]
        if not self._is_plain:
            return None
        plan = log.source.completed(frame.select_seq(self._inputs)).with_columns_seq(self._added)
        try:
            every = plan.collect(engine="in-memory", optimizations=_AS_WRITTEN)
        except pl.exceptions.ShapeError:
            return None  # the read says which input has another length
        if every.is_empty():
            return None
        first = every.row(0, named=True)
        model.judge(len(every), (_number(first[name]) for name in model.aggregates))
        gaps = [name for name in log.source.flags[0]["missing"] if every[name].has_nulls()]
        rows = every.drop_nulls(gaps) if gaps else every
        if not (self._is_settled(rows) and self._weight(rows) and self._values):
            return None
        values: dict[str, Any] = {}
        for table, formulas in self._values.items():
            values |= table(self, rows).select_seq(formulas).row(0, named=True)
        return {name: _number(value) for name, value in values.items()} | {
            "average": None if log.classes is None else "binary",
            "n": len(rows),
            "n_missing": len(every) - len(rows),
            "support": self._weight(rows, rows.get_column("is_positive", default=None)),
        }

    @cached_property
    def _is_plain(self) -> bool:
        log, source = self.log, self.log.source
        is_one = not (log.keys.columns or log.parts or log.counted or log.keeps_unanswered)
        is_flat = not (log.multilabel or source.packed or source.held_checks or log.low_memory)
        is_binary = log.classes is None or (
            log.has_truth and (log.positive is not None or kind_of(log.classes.truth) == "number")
        )
        has_rows = any(value.meta.root_names() for value in source.selected.values())
        return bool(self.formulas) and is_one and is_flat and is_binary and has_rows

    @cached_property
    def _inputs(self) -> list[pl.Expr]:
        return [value.alias(name) for name, value in self.log.source.selected.items()]

    @cached_property
    def _positive(self) -> Label:
        """Numbers that name no positive class may turn out to be 0 and 1."""
        return 1 if self.log.positive is None else self.log.positive

    @cached_property
    def _added(self) -> list[pl.Expr]:
        """The totals for the checks, and which rows are positive and flagged."""
        classes, model = self.log.classes, self.log.models[0]
        added = {name: merged(one.values, one.reduce) for name, one in model.aggregates.items()}
        if classes is not None:
            holds = replace(classes, positive=self._positive).is_positive
            added["is_positive"] = holds(replace(classes.truth, expr=pl.col("truth")))
            if model.pred is not None:
                added["flagged"] = holds(replace(model.pred, expr=pl.col("pred")))
        return [value.alias(name) for name, value in added.items()]

    @cached_property
    def _values(self) -> dict[Table, list[pl.Expr]] | None:
        values: dict[Table, list[pl.Expr]] = {}
        for name, formula in self.formulas.items():
            if (value := formula(call := _OfTables(self.log))) is None:
                return None
            values.setdefault(call.tables[-1], []).append(value.alias(name))
        return values

    @cached_property
    def _read(self) -> set[str]:
        formulas = (value for own in (self._values or {}).values() for value in own)
        return {name for value in formulas for name in value.meta.root_names()}

    def _is_settled(self, rows: pl.DataFrame) -> bool:
        """Whether the truth is numbers, or has both classes and the prediction no other."""
        classes, pred = self.log.classes, self.log.models[0].pred
        if classes is None:
            return True
        seen = {classes.truth: distinct_labels(classes.truth, rows["truth"])}
        seen |= {} if pred is None else {pred: distinct_labels(pred, rows["pred"])}
        if not len(seen[classes.truth]) == len(set().union(*seen.values())) == 2:
            return False
        settled, positive = classes.settle(seen, len(rows))
        return positive == self._positive and len(settled) == 2

    def _weight(self, rows: pl.DataFrame, among: pl.Series | None = None) -> float:
        if not self.log.weighted:
            return float(len(rows) if among is None else among.sum())
        return float((rows["weight"] if among is None else rows["weight"].filter(among)).sum())

    def rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows

    def counts(self, rows: pl.DataFrame) -> pl.DataFrame:
        flagged = rows["pred" if self.log.decision == "threshold" else "flagged"]
        each = zip(COUNTS, corners(rows["is_positive"], flagged), strict=True)
        return pl.DataFrame([{name: self._weight(rows, corner) for name, corner in each}])

    def sweep(self, rows: pl.DataFrame) -> pl.DataFrame:
        import numpy as np

        score, actual = rows["score"].to_numpy(), rows["is_positive"].to_numpy()
        sides = [np.sort(score.compress(side)) for side in (actual, ~actual)]
        sizes = [float(len(side)) for side in sides]
        constants = {"weight": 1.0, "positives": sizes[0], "negatives": sizes[1]}
        first, *columns = (pl.Series(n, np.full(len(sides[0]), x)) for n, x in constants.items())
        for name, (side, edge) in SEARCHES.items():
            if name in self._read:
                columns.append(
                    pl.Series(name, sizes[side] - sides[side].searchsorted(sides[0], edge))
                )
        return first.to_frame().hstack(columns)


@dataclass(frozen=True, eq=False)
class _OfTables(Call):
    """Its formulas read a small table of the complete rows, which it notes in `tables`."""

    tables: list[Table] = field(default_factory=lambda: [Direct.rows])

    def column(self, name: str) -> pl.Expr:
        return pl.col(name)

    @property
    def is_positive(self) -> pl.Expr:
        return pl.col("is_positive")

    def of_rows(self, formula: Callable[[Rows], pl.Expr], truth: pl.Expr, pred: pl.Expr) -> pl.Expr:
        return formula(Rows(truth.cast(pl.Float64), pred.cast(pl.Float64), self.log.weight))

    def of_counts(self, formula: Callable[[Counts], pl.Expr]) -> pl.Expr:
        self.tables.append(Direct.counts)
        return formula(Counts(*map(pl.col, COUNTS), weighted=self.log.weighted))

    def of_sweep(self, formula: Callable[[Sweep], pl.Expr], empty: float | None) -> pl.Expr | None:
        self.tables.append(Direct.sweep)
        return None if self.log.weighted else formula(Sweep.of_columns(weighted=False))


def _number(value: Any) -> float | None:
    """A cast in the query would take longer."""
    return None if value is None or value != value else float(value)
