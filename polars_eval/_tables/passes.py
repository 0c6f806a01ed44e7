"""Further passes over a source, which are the price of `low_memory`.

A LazyFrame need not give the same rows twice. So the first pass adds up a *mark* of each row, and
a later one raises unless its rows add up to the same.
"""

from functools import partial

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._plans import deferred, look_up, row_hash
from polars_eval._tables.reductions import Reduction

_MARK = pl.col("mark")


def _mark(source: pl.LazyFrame) -> pl.Expr:
    return (row_hash(source.collect_schema()) % 2**30 + 1).cast(pl.Int64).alias("mark")


def _total_mark(source: pl.LazyFrame) -> pl.LazyFrame:
    return source.select(_mark(source).sum())


MARKS = Reduction(_total_mark, {"mark": "sum"})


def same_rows(source: pl.LazyFrame, first_pass: pl.LazyFrame) -> pl.LazyFrame:
    """The source, which raises at its end unless it has the `mark` of one-row `first_pass`."""
    marked = source.with_columns(_mark(source))
    end = pl.LazyFrame(schema=marked.collect_schema()).clear(1)
    summed = pl.concat([marked, end]).with_columns(so_far=_MARK.fill_null(0).cum_sum())
    compared = look_up(summed, first_pass.select(expected=_MARK), [])
    return deferred(_compare, compared, schema=source.collect_schema(), in_batches=True)


def _compare(rows: pl.DataFrame) -> pl.DataFrame:
    if rows["mark"].has_nulls():
        if rows.select((_MARK.is_null() & (pl.col("so_far") != pl.col("expected"))).any()).item():
            raise EvalError(
                "low_memory=True reads the frame more than once, and it gave other rows the second "
                "time, as a sample, an unordered head(), a stream or a growing folder can. Write "
                "it with sink_parquet() and scan that file, or leave out low_memory."
            )
        rows = rows.drop_nulls("mark")
    return rows.drop("mark", "so_far", "expected")


def own_pass(table: pl.LazyFrame) -> pl.LazyFrame:
    """A small table that is streamed apart from the plan that uses it, so no rows wait for it."""
    return deferred(partial(_stream, table), pl.LazyFrame({"": [0]}), schema=table.collect_schema())


def _stream(table: pl.LazyFrame, _: pl.DataFrame) -> pl.DataFrame:
    return table.collect(engine="streaming")
