"""The verbs' checks on a plain aggregation. They ride on it, and Python sees only their totals."""

from functools import partial

import polars as pl

from polars_eval._expressions.call import Call
from polars_eval._inputs.columns import Column, is_text
from polars_eval._inputs.labels import distinct_labels
from polars_eval._inputs.log import Log
from polars_eval._tables.tally_checks import judge_checks


def checked(call: Call, value: pl.Expr) -> pl.Expr:
    log, model = call.log, call.log.models[0]
    totals = {name: one.reduced(one.values) for name, one in model.aggregates.items()}
    for column in _label_columns(log):
        totals |= {f"{column.argument}_{i}": x for i, x in enumerate(_some_labels(call, column))}
    if not totals:
        return value
    found = pl.struct(
        value.cast(pl.Float64).alias("value"),
        call.complete.sum().alias("n"),
        *(t.alias(n) for n, t in totals.items()),
    )
    return found.map_batches(partial(_judge, log), pl.Float64, is_elementwise=True).first()


def _label_columns(log: Log) -> list[Column]:
    if log.classes is None:
        return []
    columns = [log.classes.truth if log.has_truth else None, log.models[0].pred]
    are_boolean = log.classes.truth.dtype == pl.Boolean
    return [c for c in columns if c is not None and not (are_boolean and c.dtype == pl.Boolean)]


def _some_labels(call: Call, column: Column) -> list[pl.Expr]:
    """The positive class, and the least and greatest other label. A third class is one of them."""
    assert call.log.classes is not None
    labels = column.expr.cast(pl.String) if is_text(column.dtype) else column.expr
    is_positive = call.log.classes.is_positive(column)
    own, others = (pl.when(call.complete & s).then(labels) for s in (is_positive, ~is_positive))
    return [own.max(), others.min(), others.nan_max() if column.dtype.is_float() else others.max()]


def _judge(log: Log, groups: pl.Series) -> pl.Series:
    table = groups.struct.unnest()
    judge_checks(log, log.models[0], table)
    seen = {
        column: distinct_labels(
            column, pl.concat(table[f"{column.argument}_{i}"] for i in range(3))
        )
        for column in _label_columns(log)
    }
    if seen and log.classes is not None:
        log.classes.settle(seen)
    return table["value"]
