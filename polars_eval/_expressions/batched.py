"""Any metric as an expression: each group's rows are gathered, and a verb's read takes them all."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import polars as pl

from polars_eval._inputs.columns import Column
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.log import Log
from polars_eval._plans import run
from polars_eval._tables.read import Read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading

_GROUP = Column("by", "group", pl.col("key_0"), pl.UInt32())


def batched(
    log: Log, wanted: Callable[[Log], Wanted], values: Callable[[Reading], pl.DataFrame]
) -> pl.Expr:
    """`values` gives a row for each group that has rows, with the value in its last column."""
    grouped = replace(log, keys=Keys((_GROUP,))).with_columns(key_0="key_0")
    alone, by_group = (Read(own, values, wanted, {}) for own in (log, grouped))
    inputs = pl.struct(value.alias(name) for name, value in log.source.selected.items())
    return (
        inputs.implode()
        .map_batches(partial(_of_groups, alone, by_group), pl.Float64, is_elementwise=True)
        .first()
    )


def _of_groups(of_one: Read, of_several: Read, groups: pl.Series) -> pl.Series:
    rows = groups.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    if len(groups) == 1:
        return _read(of_one, rows)[:, -1]
    numbers = pl.int_range(len(groups), dtype=pl.UInt32, eager=True)
    key = numbers.repeat_by(groups.list.len()).explode(empty_as_null=False, keep_nulls=False)
    found = _read(of_several, rows.with_columns(key_0=key))
    values = pl.repeat(None, len(groups), dtype=pl.Float64, eager=True)
    return values.scatter(found["key_0"], found[:, -1])


def _read(read: Read, selected: pl.DataFrame) -> pl.DataFrame:
    source = read.log.source
    return read.of_held(run(source.flagged(source.completed(selected.lazy())), len(selected)))
