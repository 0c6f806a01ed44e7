"""The one pass over the rows that counts them, weighs them and gathers what the checks need.

A `group_by` does that for any log. Two common shapes have a way that is several times as fast.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import TypeAlias

import polars as pl

from polars_eval._inputs.labels import Label, fits
from polars_eval._inputs.log import Log, Model
from polars_eval._plans import deferred
from polars_eval._tables.kernel import is_discrete

# The name of a Boolean column, and the cell whose rows it marks.
Corners: TypeAlias = dict[str, dict[str, Label]]

_MISSING = pl.col("missing")
# A row whose count is null is one missing row. Bad counts are for the checks to report.
_COUNT = pl.col("count").cast(pl.Int64, strict=False).fill_null(1)


def tally(log: Log, model: Model, *, held: bool = False) -> pl.LazyFrame:
    """Rows for each group, `missing`, and, for classes, `truth` and `pred`.

    They have `n` (Int64), `weight` (Float64) and `check_0`, `check_1`, ... for the model's checks,
    which are to be reduced over the whole table. `held` allows holding the rows in memory.
    """
    labels = [] if log.classes is None else ["truth"] if log.decision is None else ["truth", "pred"]
    cell = [*log.row_keys, "missing", *labels]
    sums = [
        (_COUNT.sum() if log.counted else pl.len()).cast(pl.Int64).alias("n"),
        (pl.col("weight").sum() if log.weighted else pl.len()).cast(pl.Float64).alias("weight"),
    ]
    checks = [c.reduced(c.values).alias(f"check_{i}") for i, c in enumerate(model.checks)]
    general = model.rows.group_by(cell).agg(*sums, *checks)
    schema = general.collect_schema()

    if held and log.row_keys and not log.counted and all(is_discrete(schema[c]) for c in cell):
        read = {name for value in (*sums, *checks) for name in value.meta.root_names()}
        rows = model.rows.select(*cell, *sorted(read - set(cell)))
        return deferred(partial(_in_numpy, cell, log.weight, checks, schema), rows, schema=schema)
    expected = {name: _binary_labels(log, schema[name]) for name in labels}
    if log.row_keys or not all(expected.values()):
        return general
    rows, corners = _mark_corners(model.rows, expected, schema)
    table = _in_corners(log, rows, corners, checks, schema)
    if all(schema[name] == pl.Boolean for name in labels):
        return table
    # Any other label is an error, whose message lists them all.
    strays = rows.filter(~pl.any_horizontal(*corners)).group_by(cell).agg(sums)
    return pl.concat([table, strays], how="diagonal")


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


def _mark_corners(
    rows: pl.LazyFrame, expected: Mapping[str, Sequence[Label]], schema: pl.Schema
) -> tuple[pl.LazyFrame, Corners]:
    """Add a Boolean column for each combination of labels. The missing rows have one already."""
    holds = {
        f"{name} is {label!r}": _holds(pl.col(name), label, schema[name])
        for name, labels in expected.items()
        for label in labels
    }
    corners: Corners = {"missing": {"missing": True}}
    masks = {}
    for index, labels in enumerate(product(*expected.values())):
        cell = dict(zip(expected, labels, strict=True))
        corners[f"corner_{index}"] = {"missing": False, **cell}
        parts = (f"{name} is {label!r}" for name, label in cell.items())
        masks[f"corner_{index}"] = pl.all_horizontal(~_MISSING, *parts)
    return rows.with_columns(**holds).with_columns(**masks), corners


def _in_corners(
    log: Log, rows: pl.LazyFrame, corners: Corners, checks: Sequence[pl.Expr], schema: pl.Schema
) -> pl.LazyFrame:
    """Tally as sums of Booleans, which take 64 rows at a time."""
    sums = {}
    for corner in corners:
        sums[f"rows_{corner}"] = pl.col(corner).sum()
        if log.counted:
            sums[f"n_{corner}"] = (_COUNT * pl.col(corner)).sum()
        if log.weighted:
            sums[f"weight_{corner}"] = (pl.col("weight") * pl.col(corner)).sum()
    return deferred(partial(_unfold, corners, schema), rows.select(*checks, **sums), schema=schema)


def _holds(column: pl.Expr, label: Label, dtype: pl.DataType) -> pl.Expr:
    if dtype == pl.Boolean:
        return column if label else ~column
    return column == pl.lit(label, dtype)


def _unfold(corners: Corners, schema: pl.Schema, sums: pl.DataFrame) -> pl.DataFrame:
    """A row for each corner that has rows. "missing" is always there, to carry the checks."""
    found = sums.row(0, named=True)
    rows = []
    for corner, cell in corners.items():
        size = found[f"rows_{corner}"]
        amounts = {name: found.get(f"{name}_{corner}", size) for name in ("n", "weight")}
        if corner == "missing":
            rows.append(found | cell | amounts)
        elif size:
            rows.append(cell | amounts)
    return pl.DataFrame(
        pl.Series(name, [row.get(name) for row in rows]).cast(dtype)
        for name, dtype in schema.items()
    )


def _in_numpy(
    cell: Sequence[str],
    weight: pl.Expr | None,
    checks: Sequence[pl.Expr],
    schema: pl.Schema,
    rows: pl.DataFrame,
) -> pl.DataFrame:
    """Count by position in an array, which unlike hashing stays fast with very many groups."""
    from polars_eval._tables.kernel.group_ids import group_sums

    table = group_sums(cell, {"n": None, "weight": weight}, rows)
    table = table.cast({"n": pl.Int64, "weight": pl.Float64})
    return pl.concat([table, rows.select(checks).head(len(table))], how="horizontal_extend")
