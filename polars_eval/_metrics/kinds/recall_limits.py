"""The interval of the highest recall within a limit on another rate."""

from functools import partial
from math import nan
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._inputs.arguments import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.bands import Limited, recall_bounds
from polars_eval._metrics.metric import OwnInterval
from polars_eval._plans import join, run
from polars_eval._tables.against_rest import (
    blocks_of_classes,
    each_against_rest,
    in_class_order,
    positive_against_rest,
)
from polars_eval._tables.counts import group_table
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.sweep import squared_weights, sweep, with_origin

if TYPE_CHECKING:
    from polars_eval._arrays import Array
    from polars_eval._statistics.estimate import Estimate


def recall_interval(
    limited: Limited, limit: float, log: Log, average: Average
) -> OwnInterval | None:
    """For one class, in independent rows."""
    if average not in ONE_CLASS or log.has("cluster"):
        return None
    return OwnInterval(partial(_estimate, limited, limit, average), Wanted(rows=True))


def _estimate(
    limited: Limited, limit: float, average: Average, reading: Reading, value: "Array"
) -> "Estimate":
    from polars_eval._statistics.estimate import Estimate
    from polars_eval._statistics.families import tabulated

    log, squares, by_class = reading.log, squared_weights(reading.log), average == "none"
    keys = [*reading.row_keys, *["class"] * by_class]

    def of_scored(scored: pl.LazyFrame, z: float) -> pl.DataFrame:
        entries = sweep(scored.with_columns(**squares), keys, list(squares)).lazy()
        return run(
            recall_bounds(with_origin(entries, keys, list(squares)), keys, limited, limit, z)
        )

    def of_model(z: float, rows: pl.LazyFrame) -> pl.DataFrame:
        if not by_class:
            return of_scored(positive_against_rest(log, rows), z)
        keep = [*reading.row_keys, *log.weight_columns, *["importance"] * bool(squares)]
        return pl.concat(
            of_scored(each_against_rest(log, rows, block, keep, on_scale=False), z)
            for block in blocks_of_classes(reading)
        )

    def limits(z: float) -> "Array":
        found = reading.per_model(partial(of_model, z)).lazy()
        found = in_class_order(reading, found) if by_class else found
        table = join(group_table(reading, average), found, [*reading.keys, *["class"] * by_class])
        return run(table.select("lower", "upper")).to_numpy().T

    return Estimate(value, value * nan, tabulated(limits), "band")
