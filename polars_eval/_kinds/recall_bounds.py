"""The interval of the highest recall within a limit on another rate."""

from functools import partial

import polars as pl

from polars_eval._inputs.averages import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import OwnInterval
from polars_eval._plans import run
from polars_eval._statistics import normal_quantile
from polars_eval._tables.against_rest import (
    blocks_of_classes,
    each_against_rest,
    in_class_order,
    positive_against_rest,
)
from polars_eval._tables.bands import Limited, recall_bounds, squared_weights
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.sweep import sweep, with_origin


def recall_interval(
    limited: Limited, limit: float, log: Log, average: Average
) -> OwnInterval | None:
    """For one class, in independent rows."""
    if average not in ONE_CLASS or log.has("cluster"):
        return None
    return OwnInterval("band", partial(_ends, limited, limit, average == "none"), Wanted(rows=True))


def _ends(
    limited: Limited, limit: float, by_class: bool, reading: Reading, level: float
) -> pl.DataFrame:
    log, squares = reading.log, squared_weights(reading.log)
    keys = [*reading.row_keys, *["class"] * by_class]

    def of_scored(scored: pl.LazyFrame) -> pl.DataFrame:
        entries = sweep(scored.with_columns(**squares), keys, list(squares)).lazy()
        curve = with_origin(entries, keys, list(squares))
        return run(recall_bounds(curve, keys, limited, limit, normal_quantile(level)))

    def of_model(rows: pl.LazyFrame) -> pl.DataFrame:
        if not by_class:
            return of_scored(positive_against_rest(log, rows))
        keep = [*reading.row_keys, *log.weight_columns, *["importance"] * bool(squares)]
        return pl.concat(
            of_scored(each_against_rest(log, rows, block, keep, on_scale=False))
            for block in blocks_of_classes(reading)
        )

    ends = reading.per_model(of_model)
    return run(in_class_order(reading, ends.lazy())) if by_class else ends
