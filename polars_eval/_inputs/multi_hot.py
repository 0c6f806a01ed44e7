"""From a mark or a score for each label to Lists of labels. Each function takes a batch of rows."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column


def marked_labels(column: Column, labels: pl.Series, marks: pl.Series) -> pl.Series:
    """The labels that an Array of Booleans or 0/1 marks. A null mark leaves its row unknown."""
    items = marks.arr.explode(empty_as_null=False, keep_nulls=False)
    if items.dtype != pl.Boolean and len(odd := items.filter((items != 0) & (items != 1))):
        as_list = f"{column.code}.arr.to_list()" if column.dtype == pl.Array else "a List"
        where = f"The {column}"
        if column.dtype == pl.Struct:  # which is named after its first field only
            place = ((items != 0) & (items != 1)).arg_true()[0] % len(labels)
            where = f"The field {str(labels[place])!r} of the {column.argument}"
        raise EvalError(
            f"{where} holds {odd[0]!r}, but an Array or a Struct is multi-hot, of Booleans or "
            f"0/1. Scores go in score=. For the labels themselves, pass {as_list}."
        )
    return _lists(labels, marks, items.cast(pl.Boolean))


def reached_labels(labels: pl.Series, rows: pl.Series) -> pl.Series:
    """The labels whose score reaches its threshold, from a Struct of two Arrays, in that order.

    The thresholds are one for each label, or one for them all.
    """
    scores, limits = rows.struct.unnest()
    known = limits.is_not_null() & scores.is_not_null()
    if not known.all():
        scores = scores.zip_with(known, scores.clear(1))
    items, bars = (s.filter(known).arr.explode(empty_as_null=False) for s in (scores, limits))
    if len(bars) < len(items):
        bars = bars.gather(np.arange(len(bars), dtype=np.uint32).repeat(len(labels)))
    return _lists(labels, scores, items >= bars)


def _lists(labels: pl.Series, arrays: pl.Series, marks: pl.Series) -> pl.Series:
    """`marks` has a Boolean for each place of the `arrays` that are not null."""
    rows = arrays.is_not_null().arg_true().to_numpy()
    row, place = np.divmod(marks.arg_true().to_numpy(), len(labels))
    lists = lists_of(labels.gather(place), rows[row], len(arrays))
    is_known = arrays.is_not_null()
    if marks.has_nulls():
        is_known = is_known.scatter(
            rows[marks.is_null().arg_true().to_numpy() // len(labels)], False
        )
    return lists if is_known.all() else lists.zip_with(is_known, lists.clear(1))


def lists_of(items: pl.Series, rows: NDArray[Any], n_rows: int) -> pl.Series:
    """A List for each row, from items and their rows, which rise."""
    pairs = pl.DataFrame({"row": rows, "item": items}).set_sorted("row")
    found = pairs.group_by("row", maintain_order=True).agg("item")
    places = np.full(n_rows, len(found), np.uint32)
    places[found["row"].to_numpy()] = np.arange(len(found))
    return pl.concat([found["item"], pl.Series([[]], dtype=found.schema["item"])]).gather(places)
