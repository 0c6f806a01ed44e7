"""Verbs whose result follows from sums between fixed edges of the score. They stream."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from math import isnan
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number, bounded_list, check_size
from polars_eval._inputs.arguments import OUTPUTS
from polars_eval._inputs.log import Log
from polars_eval._inputs.thresholds import least_reaching
from polars_eval._plans import Schema, in_order, join, run
from polars_eval._tables.against_rest import each_against_rest, positive_against_rest
from polars_eval._tables.bins import cluster_of
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._verbs.curves.along_sweep import (
    columns_for,
    label_column,
    read_curves,
    with_labels,
)

Build: TypeAlias = Callable[[pl.DataFrame, Sequence[str]], pl.LazyFrame]


def resolve_at(at: float | Iterable[float]) -> list[float]:
    """The distinct thresholds, rising."""
    given = bounded_list("at", at) if isinstance(at, Iterable) and not isinstance(at, str) else [at]
    if not given:
        raise EvalError("at= is empty. Give a threshold, or leave at= out.")
    for value in given:
        if isinstance(value, bool) or isnan(as_number(value)):
            raise EvalError(f"at= takes a number or a list of numbers, and {value!r} is not one.")
    return sorted(set(map(as_number, given)))


def in_buckets(
    frame: pl.LazyFrame,
    log: Log,
    edges: Sequence[float],
    amounts: Mapping[str, pl.Expr],
    build: Build,
    columns: Schema,
) -> pl.LazyFrame:
    """Sum the scored rows' `amounts` by `bucket`: how many of the rising `edges` the score reaches.

    `build` takes those sums, with `weight`, `tp` and `fp`, and their keys. It gives the keys and
    `columns`, in order. Classes are as in `along_sweep`. Each cluster has sums of its own.
    """
    by_class, is_positive = ["class"] * (log.positive is None), pl.col("is_positive")
    amounts = {**amounts, "tp": log.weighed(is_positive), "fp": log.weighed(~is_positive)}
    step = partial(_finish, build, [*log.keys.ids, *by_class])
    wanted = partial(_wanted, pl.Series(edges, dtype=pl.Float64), amounts, by_class)
    return read_curves(frame, log, step, wanted, {**label_column(log), **columns})


def _wanted(
    edges: pl.Series, amounts: Mapping[str, pl.Expr], by_class: Sequence[str], log: Log
) -> Wanted:
    swept, cluster = log.part(OUTPUTS), cluster_of(log)
    sums = Sums(
        {name: Total("sum", amount) for name, amount in amounts.items()},
        [*by_class, *cluster, "bucket"],
        partial(_with_buckets, swept, edges, [*columns_for(log, amounts), *cluster]),
        log.n_scored if by_class else 1,
    )
    return Wanted({"buckets": sums}).of(log, swept)


def every_bucket(
    buckets: pl.DataFrame, keys: Sequence[str], at: Sequence[float], *, falling: bool = False
) -> pl.LazyFrame:
    """Each group's buckets in order, empty ones too, with the `threshold` that opens each."""
    grid = pl.LazyFrame({"threshold": [None, *at]}, schema={"threshold": pl.Float64})
    grid = grid.with_columns(bucket=pl.int_range(pl.len(), dtype=pl.UInt32))
    grid = grid.reverse() if falling else grid
    if keys:
        groups = buckets.select(keys).unique()
        check_size(
            len(groups) * len(at),
            f"{len(groups):,} groups at {len(at):,} thresholds",
            "Use fewer keys, or fewer thresholds in at=.",
        )
        grid = join(in_order(groups.lazy(), keys), grid, [])
    return grid


def _with_buckets(
    log: Log, edges: pl.Series, keep: Sequence[str], rows: pl.LazyFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    if log.positive is not None:
        scored = positive_against_rest(log, rows)
    else:
        scored = each_against_rest(log, rows, range(log.n_scored), [*keys, *keep])
    dtype = scored.collect_schema()["score"]
    ladder = pl.select(least_reaching(pl.lit(edges), dtype)).to_series()
    reached = pl.lit(ladder).search_sorted(pl.col("score").cast(ladder.dtype), "right")
    return scored.with_columns(bucket=reached.cast(pl.UInt32))


def _finish(build: Build, keys: Sequence[str], reading: Reading) -> pl.DataFrame:
    reading = reading.part(OUTPUTS)
    return with_labels(reading, run(build(run(reading.sums["buckets"]), keys)))
