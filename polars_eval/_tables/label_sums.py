"""The two small tables of a multilabel log: counts for each label, and of each row."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._inputs.columns import instance
from polars_eval._inputs.log import Log
from polars_eval._plans import deferred
from polars_eval._tables.reductions import Sums, Total

# In the order of `label_pairs.OUTCOMES`.
IS_FN, IS_FP, IS_TP = (pl.col("outcome") == position for position in range(3))

_LABELS_A_ROW = 8  # a guess, which only sets how many rows are taken at once
_OF_A_ROW = ("fn", "fp", "tp")


def label_sums(log: Log) -> Sums:
    """By `label` and `outcome`: the rows' `n`, as Float64, and their `mass`, which is their weight.

    A label that a row neither has nor is given is not counted.
    """
    totals = {name: Total("sum", pl.col(name)) for name in ("n", "mass")}
    return Sums(totals, ["label", "outcome"], partial(_by_label, log), is_summed=True)


def row_outcomes(log: Log) -> Sums:
    """The `weight` of the rows with so many `tp`, `fp` and `fn` among the chosen labels."""
    return Sums({}, _OF_A_ROW, partial(_by_row, log), _LABELS_A_ROW)


def _by_label(log: Log, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    from polars_eval._tables.label_pairs import by_label

    amounts = {"n": "count" if log.counted else None, "mass": "weight" if log.weighted else None}
    sides = {"truth": "truth"} if log.has_truth else {"truth": "pred"}
    if log.decision is not None:
        sides["pred"] = "pred"
    elif not log.has_truth:  # scores alone name no label
        rows, sides = rows.head(0), {"truth": "truth"}
    rows = rows.select(*keys, *filter(None, amounts.values()), **sides)
    given = rows.collect_schema()
    lists = given["truth"]
    assert isinstance(lists, pl.List)
    schema = {key: given[key] for key in keys} | {
        "label": instance(lists.inner),
        "outcome": pl.UInt8(),
    }
    schema |= dict.fromkeys(amounts, pl.Float64())
    return deferred(partial(by_label, keys, amounts), rows, schema=schema).with_columns(
        weight="mass"
    )


def _by_row(log: Log, rows: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    from polars_eval._tables.label_pairs import by_row

    assert log.classes is not None
    chosen = None if log.classes.chosen is None else log.classes.series(log.classes.chosen)
    rows = rows.select(*keys, *log.weight_columns, "truth", "pred")
    schema = dict(rows.drop("truth", "pred").collect_schema()) | dict.fromkeys(_OF_A_ROW, pl.UInt32)
    return deferred(partial(by_row, chosen), rows, schema=schema)
