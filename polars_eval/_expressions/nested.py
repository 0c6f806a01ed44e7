"""One class's score, from a column that may hold a Struct, a List or a single score.

An expression cannot see the dtype, so there is a branch for each, and selectors keep the one that
fits. They work on names only.
"""

from collections.abc import Sequence

import polars as pl
import polars.selectors as cs

from polars_eval._expressions.guards import has_dtype, refuse, refuse_dtype
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label

_LISTS = cs.list() | cs.array()
NESTED = cs.struct() | _LISTS
# Gives a column of nothing but nulls a dtype that sorts, and changes no other's values.
NO_SCORE = pl.lit(None, pl.UInt8)


def score_of_class(
    column: Column, label: Label | None, classes: Sequence[Label] | None
) -> tuple[pl.Expr, list[pl.Expr]]:
    """The score, and the refusals that come with reading it."""
    name = cs.by_name(column.name)
    # Not `name & cs.numeric()`, which would skip a column that is also a key of the group_by.
    branches, misfits = [(name - NESTED).as_expr()], []
    is_struct = has_dtype(column.expr, cs.struct())
    if label is not None:
        # Without the prefix, a field named "*" would itself be read as a pattern.
        struct = (name & cs.struct()).as_expr().name.prefix_fields("_")
        fields = struct.struct.field(f"^_{_field_pattern(label)}$")
        branches.append(fields)
        misfits.append(
            refuse(
                is_struct & (pl.sum_horizontal(fields.len() * 0 + 1, 0) != 1),
                f"The {column} needs one field named after the class {label!r}. Correct the "
                "class, or rename the fields.",
            )
        )
    if classes is None:
        misfits.append(refuse_dtype(column, ~_LISTS, "Pass classes=, in the order of each list."))
    else:
        lists = [(name & cs.list()).as_expr(), (name & cs.array()).as_expr().arr.to_list()]
        branches += [x.list.get(classes.index(label), null_on_oob=True) for x in lists]
        other_length = pl.coalesce(*(x.list.len() != len(classes) for x in lists), False).any()
        other_width = pl.dtype_of(column.expr).display() != f"struct[{len(classes)}]"
        misfits.append(
            refuse(
                other_length | (is_struct & other_width),
                f"The {column} has a list or Struct whose length differs from classes=. Give each "
                "row one score per class; in a list, in the order of classes=.",
            )
        )
    return pl.coalesce(*branches, NO_SCORE), misfits


def _field_pattern(label: Label) -> str:
    """Each name that the verbs read as this class: 1, 1.0 and True are one."""
    if isinstance(label, str):
        return pl.escape_regex(label)
    as_boolean = {0: "|false", 1: "|true"}.get(int(label), "")
    return rf"(?i:{int(label)}(?:\.0)?{as_boolean})"
