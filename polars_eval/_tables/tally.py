"""The reduction that counts the rows, weighs them and gathers what the checks need.

A `group_by` does that for any log. Two common shapes have a way that is several times as fast.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import TypeAlias

import polars as pl

from polars_eval._inputs.labels import Label, fits
from polars_eval._inputs.log import Log, Model
from polars_eval._plans import FEW_ROWS, deferred, run
from polars_eval._tables.kernel import is_discrete
from polars_eval._tables.reductions import Merge, Total, merge_rows, merged

# The name of a Boolean column, and the cell whose rows it marks.
Corners: TypeAlias = dict[str, dict[str, Label]]

_MISSING = pl.col("missing")
# A row whose count is null is one missing row. Bad counts are for the checks to report.
_COUNT = pl.col("count").cast(pl.Int64, strict=False).fill_null(1)


@dataclass(frozen=True, eq=False)
class Tally:
    """One model's rows for each group, `missing`, and, for classes, `truth` and `pred`.

    They have `n` (Int64), `weight` (Float64), the `riders`, and `check_0`, `check_1`, ... for the
    model's checks, which are to be reduced over the whole table.

    Attributes:
        riders: Further totals. They mean nothing on the missing rows.
    """

    log: Log
    model: Model
    riders: Mapping[str, Total]

    def merge(self, tables: pl.DataFrame) -> pl.DataFrame:
        merges: dict[str, Merge] = {"n": "sum", "weight": "sum"}
        merges |= {name: total.merge for name, total in self.riders.items()}
        checks = {name: one.reduce for name, one in self.model.aggregates.items()}
        if self._is_by_model or not checks:
            return merge_rows(tables, merges | checks)
        cells, found = (
            merge_rows(tables.drop(checks), merges),
            merge_rows(tables[[*checks]], checks),
        )
        return pl.concat([cells, found], how="horizontal_extend")

    def of(self, source: pl.DataFrame) -> pl.DataFrame:
        """Of rows in memory, where counting by position beats hashing."""
        log, rows = self.log, self.model.rows(source.lazy())
        if len(source) <= FEW_ROWS // 10:
            return run(self._grouped(rows))
        if (sums := self.as_sums(source.lazy())) is not None:
            return run(sums, len(source))
        dtypes = rows.select(self._cell).collect_schema().dtypes()
        if log.counted or self.riders or self._is_by_model or not all(map(is_discrete, dtypes)):
            return run(self._grouped(rows), len(source))
        from polars_eval._tables.kernel.group_ids import group_sums

        amounts = {"n": None, "weight": "weight" if log.weighted else None}
        table = group_sums(self._cell, amounts, run(rows)).cast({"n": pl.Int64})
        checks = run(rows.select(self._checks), len(source))
        return pl.concat([table, checks], how="horizontal_extend")

    def as_sums(self, source: pl.LazyFrame) -> pl.LazyFrame | None:
        """Without a `group_by`, if the cells are known beforehand."""
        if self.log.row_keys or self.log.parts or self.log.keeps_unanswered:
            return None
        rows = self.model.rows(source)
        schema = self._grouped(rows).collect_schema()
        expected = {name: _binary_labels(self.log, schema[name]) for name in self._labels}
        return self._in_corners(rows, expected, schema) if all(expected.values()) else None

    @property
    def _is_by_model(self) -> bool:
        """Whether checks must stay in their cells, as each model's patterns are its own."""
        return bool(self.model.patterns) and self.log.keys.id_of("model") in self.log.row_keys

    @property
    def _labels(self) -> list[str]:
        if self.log.classes is None or self.log.multilabel:
            return []
        return ["truth"] * self.log.has_truth + ["pred"] * (self.log.decision is not None)

    @property
    def _cell(self) -> list[str]:
        return [*self.log.row_keys, "missing", *self.log.distinct_parts, *self._labels]

    @cached_property
    def _checks(self) -> list[pl.Expr]:
        return [a.reduced(a.values).alias(name) for name, a in self.model.aggregates.items()]

    def _grouped(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        log = self.log
        return rows.group_by(self._cell).agg(
            (_COUNT.sum() if log.counted else pl.len()).cast(pl.Int64).alias("n"),
            (pl.col("weight").sum() if log.weighted else pl.len()).cast(pl.Float64).alias("weight"),
            *(total.expr.alias(name) for name, total in self.riders.items()),
            *self._checks,
        )

    def _in_corners(
        self, rows: pl.LazyFrame, expected: Mapping[str, Sequence[Label]], schema: pl.Schema
    ) -> pl.LazyFrame:
        """Tally as sums of Booleans, which take 64 rows at a time."""
        rows, corners = _mark_corners(rows, expected, schema)
        # Those sums wrap silently where Polars runs out of row numbers. Its `len` raises.
        sums = {"rows": pl.len()}
        for corner in corners:
            sums[f"rows_{corner}"] = pl.col(corner).sum()
            if self.log.counted:
                sums[f"n_{corner}"] = _COUNT.filter(corner).sum()
            if self.log.weighted:
                sums[f"weight_{corner}"] = pl.col("weight").filter(corner).sum()
        for name, total in self.riders.items():
            sums[name] = merged(pl.when(~_MISSING).then(total.values), total.merge)
        for name, labels in expected.items():
            if schema[name] != pl.Boolean:
                # Any other label is an error, for whose message the two extremes must do.
                known = (_has(name, label) for label in labels)
                stray = pl.when(~pl.any_horizontal(_MISSING, *known)).then(name)
                sums |= {f"least_{name}": stray.min(), f"greatest_{name}": stray.max()}
        unfold = partial(_unfold, corners, list(self.riders), schema)
        return deferred(unfold, rows.select(*self._checks, **sums), schema=schema)


def _binary_labels(log: Log, dtype: pl.DataType) -> Sequence[Label]:
    """All that a column of a binary log may hold, where that is known beforehand."""
    classes = log.classes
    assert classes is not None
    if dtype == pl.Boolean:
        return False, True
    if dtype != classes.truth.dtype or log.decision == "highest":
        return ()
    if classes.order is not None:
        return classes.order if len(classes.order) == 2 else ()
    return [label for label in (-1, 0, 1) if fits(dtype, label)] if classes.assumed else ()


def _has(name: str, label: Label) -> str:
    return f"{name} is {label!r}"


def _mark_corners(
    rows: pl.LazyFrame, expected: Mapping[str, Sequence[Label]], schema: pl.Schema
) -> tuple[pl.LazyFrame, Corners]:
    """Add a Boolean column for each combination of labels. The missing rows have one already."""
    holds = {
        _has(name, label): _holds(pl.col(name), label, schema[name])
        for name, labels in expected.items()
        for label in labels
    }
    corners: Corners = {"missing": {"missing": True}}
    masks = {}
    for index, labels in enumerate(product(*expected.values())):
        cell = dict(zip(expected, labels, strict=True))
        corners[f"corner_{index}"] = {"missing": False, **cell}
        masks[f"corner_{index}"] = pl.all_horizontal(~_MISSING, *map(_has, cell, labels))
    return rows.with_columns(**holds).with_columns(**masks), corners


def _holds(column: pl.Expr, label: Label, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Boolean:
        return column if label else ~column
    return column == pl.lit(label, dtype)


def _unfold(
    corners: Corners, riders: Sequence[str], schema: pl.Schema, sums: pl.DataFrame
) -> pl.DataFrame:
    """A row for each corner that has rows. "missing" is always there, to carry the checks."""
    found = sums.row(0, named=True)
    rows = []
    for corner, cell in corners.items():
        size = found[f"rows_{corner}"]
        amounts = {name: found.get(f"{name}_{corner}", size) for name in ("n", "weight")}
        if corner == "missing":
            rows.append(found | cell | amounts)
        elif size:
            rows.append(cell | amounts | {name: found[name] for name in riders if len(rows) == 1})
    for end, name in product(("least", "greatest"), ("truth", "pred")):
        if (stray := found.get(f"{end}_{name}")) is not None:
            rows.append({"missing": False, name: stray})
    return pl.DataFrame(
        pl.Series(name, [row.get(name) for row in rows], strict=False).cast(dtype)
        for name, dtype in schema.items()
    )
