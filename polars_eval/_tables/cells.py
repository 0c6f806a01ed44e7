"""The cells: how much weight each pair of truth and prediction has in each group.

Every evaluating verb reduces its rows to cells, because the input checks and the row counts ride on
this reduction. `with_cells` judges them and hands them to the verb.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from polars_eval._inputs.labels import Label, distinct_labels
from polars_eval._inputs.log import Log, Model
from polars_eval._plans import Schema, aggregate, deferred, in_order
from polars_eval._tables.tally import tally


@dataclass(frozen=True, eq=False)
class Cells:
    """The checked cells of a log.

    Attributes:
        groups: The keys, `n`, `n_missing` and `weight` of every group, in order.
        table: The keys, `truth`, `pred`, `n` and `weight` of the complete rows. Classes are
            positions in `classes`; where no prediction is used, `pred` repeats `truth`. A pair may
            have several rows or none. Empty for regression.
        classes: All classes in order. None stands for every class but the positive one.
        positive: The position of the positive class, if there is one.
        ordered: Whether the order of the classes was declared, not just sorted.
    """

    keys: Sequence[str]
    groups: pl.DataFrame
    table: pl.DataFrame
    classes: Sequence[Label | None]
    positive: int | None
    ordered: bool


def with_cells(
    log: Log,
    function: Callable[..., pl.DataFrame],
    *tables: pl.LazyFrame,
    schema: Schema,
    sorts: bool = False,
) -> pl.LazyFrame:
    """A plan step that checks the log and then calls `function(cells, *tables)`.

    `sorts` says that the verb sweeps the rows, and so holds them unless `low_memory` is set.
    """
    held = sorts and not log.low_memory
    tallies = [tally(log, m, held=held).with_columns(log.model_key(m)) for m in log.models]
    return deferred(partial(_call, log.bare, function), *tallies, *tables, schema=schema)


def checked(log: Log, result: pl.LazyFrame) -> pl.LazyFrame:
    """`result`, unless the log is bad. Its rows do not pass through Python."""
    schema = result.collect_schema()
    return pl.concat([with_cells(log, partial(_no_rows, schema), schema=schema), result])


def _no_rows(schema: pl.Schema, cells: Cells) -> pl.DataFrame:
    return pl.DataFrame(schema=schema)


def _call(log: Log, function: Callable[..., pl.DataFrame], *tables: pl.DataFrame) -> pl.DataFrame:
    count = len(log.models)
    return function(read_cells(log, tables[:count]), *tables[count:])


def read_cells(log: Log, tallies: Sequence[pl.DataFrame]) -> Cells:
    """Judge each model's tally, and settle the classes."""
    for model, table in zip(log.models, tallies, strict=True):
        _judge(model, table)
    keys = log.keys.ids
    groups = _groups(pl.concat(t.select(*keys, "missing", "n", "weight") for t in tallies), keys)
    log.check_keys(groups)
    if log.classes is None:
        return Cells(keys, groups, pl.DataFrame(), [], None, ordered=False)

    complete = [table.filter(~table["missing"]) for table in tallies]
    truths = pl.concat(table["truth"] for table in complete)
    seen = {log.classes.truth: distinct_labels(log.classes.truth, truths)}
    for model, table in zip(log.models, complete, strict=True):
        if model.pred is not None:
            seen[model.pred] = distinct_labels(model.pred, table["pred"])
    classes, positive = log.classes.settle(seen)
    if log.decision == "threshold" and len(classes) > 2:
        classes = [None, positive]
    at = None if positive is None else classes.index(positive)
    numbered = [number_labels(table, log, classes, at).select(*keys, *_CELL) for table in complete]
    return Cells(keys, groups, pl.concat(numbered), classes, at, log.classes.order is not None)


_CELL = ("truth", "pred", "n", "weight")


def _judge(model: Model, table: pl.DataFrame) -> None:
    if not model.checks:
        return
    found = table.select(c.reduced(pl.col(f"check_{i}")) for i, c in enumerate(model.checks))
    for check, value in zip(model.checks, found.row(0), strict=True):
        check.judge(value)


def _groups(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    missing = pl.col("missing")
    totals = [
        (pl.col("n") * ~missing).sum(),
        (pl.col("n") * missing).sum().alias("n_missing"),
        (pl.col("weight") * ~missing).sum(),
    ]
    return in_order(aggregate(table.lazy(), keys, totals), keys).collect(engine="in-memory")


def number_labels(
    table: pl.DataFrame, log: Log, classes: Sequence[Label | None], positive: int | None
) -> pl.DataFrame:
    """Replace labels by their positions."""
    truth = _positions(table["truth"], classes)
    if log.decision == "given":
        pred = _positions(table["pred"], classes)
    elif log.decision == "threshold":
        pred = (table["pred"] == (positive == 1)).cast(pl.UInt32)
    else:
        pred = table["pred"].cast(pl.UInt32) if log.decision == "highest" else truth
    return table.with_columns(truth=truth, pred=pred)


def _positions(labels: pl.Series, classes: Sequence[Label | None]) -> pl.Series:
    position = {label: index for index, label in enumerate(classes)}
    distinct = labels.unique()
    # A label without a position is one of the rest, which comes first.
    found = pl.Series([position.get(label, 0) for label in distinct], dtype=pl.UInt32)
    return labels.replace_strict(distinct, found, return_dtype=pl.UInt32) if len(labels) else found
