"""Verbs whose result follows from sums between fixed edges of the score. They stream."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from math import ceil
from typing import TypeAlias

import polars as pl

from polars_eval._curves.along_sweep import label_column, with_labels
from polars_eval._inputs.log import Log
from polars_eval._plans import Schema, run
from polars_eval._tables.against_rest import each_against_rest, positive_against_rest
from polars_eval._tables.read import Wanted, read
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total

Build: TypeAlias = Callable[[pl.DataFrame, Sequence[str]], pl.LazyFrame]

_BEYOND_ANY_INTEGER = 2**65


def in_buckets(
    frame: pl.LazyFrame,
    log: Log,
    edges: Sequence[float],
    amounts: Mapping[str, pl.Expr],
    build: Build,
    columns: Schema,
) -> pl.LazyFrame:
    """Sum the scored rows' `amounts` by `bucket`: how many of the rising `edges` the score reaches.

    `build` takes those sums, which have `weight` too, and their keys. It gives the keys and
    `columns`, in order. Classes are as in `along_sweep`.
    """
    swept = log.with_unlabelled or log
    by_class = [] if log.positive is not None else ["class"]
    read_too = {name for amount in amounts.values() for name in amount.meta.root_names()}
    keep = sorted({*log.weight_columns, *read_too} - {"is_positive", "score"})
    sums = Sums(
        {name: Total("sum", amount) for name, amount in amounts.items()},
        [*by_class, "bucket"],
        partial(_with_buckets, swept, pl.Series(edges, dtype=pl.Float64), keep),
        log.n_scored if by_class else 1,
    )
    schema = {**log.keys.schema, **label_column(log), **columns}
    step = partial(_finish, build, [*log.keys.ids, *by_class])
    wanted = Wanted({"buckets": sums}).of(log, swept)
    return log.keys.restore(read(frame, log, step, wanted, schema=schema))


def _with_buckets(
    log: Log, edges: pl.Series, keep: Sequence[str], rows: pl.LazyFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    if log.positive is not None:
        scored = positive_against_rest(log, rows)
    else:
        scored = each_against_rest(log, rows, range(log.n_scored), [*keys, *keep])
    ladder = _as_thresholds(edges, scored.collect_schema()["score"])
    reached = pl.lit(ladder).search_sorted(pl.col("score").cast(ladder.dtype), "right")
    return scored.with_columns(bucket=reached.cast(pl.UInt32))


def _as_thresholds(edges: pl.Series, score: pl.DataType) -> pl.Series:
    if score.is_float():
        return edges.cast(score)
    bounded = (max(-_BEYOND_ANY_INTEGER, min(edge, _BEYOND_ANY_INTEGER)) for edge in edges)
    return pl.Series([ceil(edge) for edge in bounded], dtype=pl.Int128)


def _finish(build: Build, keys: Sequence[str], reading: Reading) -> pl.DataFrame:
    reading = reading.with_unlabelled or reading
    return with_labels(reading, run(build(run(reading.sums["buckets"]), keys)))
