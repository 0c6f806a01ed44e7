"""One class's score, from a column that may hold a Struct, a List or a single score.

An expression cannot see the dtype, so there is a branch for each, and selectors keep the one that
fits. They work on names only.
"""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from polars_eval._expressions.guards import refuse, refuse_dtype
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label

_LISTS = cs.list() | cs.array()
NESTED = cs.struct() | _LISTS
# Gives a column of nothing but nulls a dtype that sorts, and changes no other's values.
NO_SCORE = pl.lit(None, pl.UInt8)


def score_of_class(
    column: Column, label: Label | None, classes: Sequence[Label] | None
) -> tuple[pl.Expr, pl.Expr]:
    """The score, and the refusal that comes with reading it."""
    name = cs.by_name(column.name)
    # Not `name & cs.numeric()`, which would skip a column that is also a key of the group_by.
    branches = [(name - NESTED).as_expr()]
    if label is not None:
        branches.append((name & cs.struct()).as_expr().struct.field(str(label)))
    if classes is None:
        misfit = refuse_dtype(column, ~_LISTS, "Pass classes=, in the order of each list.")
    else:
        lists = [(name & cs.list()).as_expr(), (name & cs.array()).as_expr().arr.to_list()]
        branches += [x.list.get(classes.index(label), null_on_oob=True) for x in lists]
        misfit = refuse(
            pl.coalesce(*(x.list.len() != len(classes) for x in lists), False).any(),
            f"The {column} has a list whose length differs from classes=. Give each row one score "
            "per class, in the order of classes=.",
        )
    return pl.coalesce(*branches, NO_SCORE), misfit
