"""What the two verbs read from a log's rows, and how much evidence those rows are."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil, log2

import polars as pl

from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, IntoColumn, resolve_column
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import FEW_ROWS, join, run


def resolve_with(
    schema: pl.Schema,
    inputs: Inputs,
    needs: Needs,
    extra: Mapping[str, IntoColumn | None],
    *,
    single_rows: str | None,
    within: Sequence[Column] = (),
    consumed: Sequence[str] = (),
) -> Log:
    """The log with the `extra` inputs that were given. `single_rows` is what refuses counts."""
    columns = {n: resolve_column(schema, n, v) for n, v in extra.items() if v is not None}
    no_nan = [c for n, v in columns.items() for c in checks.no_nan(replace(v, expr=pl.col(n)))]
    # As a key, a column that the models are named from would leave one model in each group.
    if "model" in columns:
        consumed = [*consumed, *columns["model"].expr.meta.root_names()]
    log = resolve_log(
        schema, inputs, needs, within=within, extra=columns, extra_checks=no_nan, consumed=consumed
    )
    if single_rows is None or not log.counted:
        return log
    problem = f"{single_rows} needs the rows themselves, but the count column has values above 1"
    check = Check(pl.col("count"), "max", 1, problem, "Use the log as it was before compact().")
    return log.with_checks(check)


def design_columns(log: Log) -> list[str]:
    """Which of `importance` and `cluster` the rows have."""
    return [name for name in ("importance", "cluster") if log.has(name)]


def row_count(log: Log) -> pl.Expr:
    """`n`: how many rows each row stands for. One whose count is null is one missing row."""
    if not log.counted:
        return pl.repeat(1, pl.len(), dtype=pl.Int64).alias("n")
    return pl.col("count").cast(pl.Int64, strict=False).fill_null(1).alias("n")


def has_weight(columns: Sequence[str]) -> pl.Expr:
    """Whether a row is evidence at all."""
    return pl.all_horizontal(pl.col(name) > 0 for name in ("n", "importance") if name in columns)


def weights_differ(lightest: pl.Expr, heaviest: pl.Expr) -> pl.Expr:
    # A compact log holds mean weights, so equal ones may differ in their last digits.
    return (heaviest > lightest * (1 + 1e-9)).fill_null(False)


def with_group(rows: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    """Add `group`: the position of the row's keys among `groups`, which has only the keys."""
    if not groups.columns:
        return rows.with_columns(group=pl.repeat(0, pl.len(), dtype=pl.UInt32))
    numbered = groups.lazy().with_row_index("group")
    if len(rows) > FEW_ROWS:  # look up each distinct key, not each row
        from polars_eval._tables.kernel.group_ids import group_ids

        ids, keys = group_ids(rows.select(groups.columns))
        return rows.with_columns(run(join(keys.lazy(), numbered, groups.columns))["group"][ids])
    return join(rows.lazy(), numbered, groups.columns).collect(engine="in-memory")


def fewest_units(level: float) -> int:
    """The fewest independent units that can support this level: 6 for 0.95.

    With fewer, they all fall on one side of the truth more often than the level allows, and no
    method that learns the spread from them can notice.
    """
    return ceil(1 - log2(1 - level) - 1e-9)
