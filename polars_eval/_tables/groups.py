"""Rows numbered by the position of their keys."""

import polars as pl

from polars_eval._plans import FEW_ROWS, join, run


def with_group(rows: pl.DataFrame, groups: pl.DataFrame) -> pl.DataFrame:
    """Add `group`: the position of the row's keys among `groups`, which has only the keys."""
    if not groups.columns:
        return rows.with_columns(group=pl.repeat(0, pl.len(), dtype=pl.UInt32))
    numbered = groups.lazy().with_columns(group=pl.int_range(pl.len(), dtype=pl.UInt32))
    if len(rows) > FEW_ROWS:  # look up each distinct key, not each row
        from polars_eval._tables.kernel.group_ids import group_ids

        ids, keys = group_ids(rows.select(groups.columns))
        return rows.with_columns(run(join(keys.lazy(), numbered, groups.columns))["group"][ids])
    return join(rows.lazy(), numbered, groups.columns).collect(engine="in-memory")
