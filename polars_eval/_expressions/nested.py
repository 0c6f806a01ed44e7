"""Scores from a column that may hold a Struct, an Array, a List or a single score.

An expression cannot see the dtype, so there is a branch for each, and selectors keep the one that
fits. They work on names only, so any other expression must be a number, an Array or a List.
"""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from polars_eval._errors import listing
from polars_eval._expressions.binding import field
from polars_eval._expressions.guards import (
    NUMBER,
    UNLIKE_NUMBERS,
    as_float,
    has_dtype,
    label_text,
    refuse,
    refuse_dtype,
    refuse_failed,
    refuse_text,
)
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Needs
from polars_eval._inputs.checks import ROUNDINGS, SUM_TOLERANCE
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label, text_of
from polars_eval._inputs.scores import SPARK_VECTOR, spark_vector_advice

_LISTS = cs.list() | cs.array()
_LABELLED = cs.list(cs.struct())
_SPARK_VECTORS = cs.by_dtype(
    pl.Struct(
        dict(
            zip(
                SPARK_VECTOR,
                [pl.Int8, pl.Int32, pl.List(pl.Int32), pl.List(pl.Float64)],
                strict=True,
            )
        )
    )
)
NESTED = cs.struct() | _LISTS
# Gives a column of nothing but nulls a dtype that sorts, and changes no other's values.
NO_SCORE = pl.lit(None, pl.UInt8)
_MATRIX = pl.List(pl.Float64)
_ITEM = pl.element()

Found = tuple[pl.Expr, list[pl.Expr]]


def score_of_class(column: Column, label: Label | None, classes: Sequence[Label] | None) -> Found:
    """One class's score, and the refusals that come with reading it."""
    index = _index(label, classes)
    fix = "Pass classes=, in the order of each list."
    unlisted = cs.list() if index is not None else _LISTS
    misfits = [refuse_dtype(column, ~unlisted, fix)] if classes is None else []
    misfits += [] if label is None else [_refuse_vector(column)]
    if column.expr.meta.is_column():
        # Not `name & cs.numeric()`, which would skip a column that is also a key of the group_by.
        branches = [(cs.by_name(column.name) - NESTED - UNLIKE_NUMBERS).as_expr()]
        misfits.append(refuse_text(column, ~UNLIKE_NUMBERS))
        lists = [] if index is None else _lists(column, classes, misfits)
        if label is not None:
            branches.append(_field(column, label, misfits))
    else:
        items, is_array = _as_array(column), has_dtype(column.expr, cs.array())
        branches = [pl.when(~is_array).then(items.arr.first())]
        lists = [] if index is None else [pl.when(is_array).then(items.arr.to_list())]
    branches += [scores.list.get(index or 0, null_on_oob=True) for scores in lists]
    if classes is not None:
        misfits.append(_refuse_other_length(column, lists, len(classes)))
    elif index is not None:
        too_short = pl.coalesce(*(scores.list.len() <= index for scores in lists), False).any()
        misfits.append(refuse(too_short, f"The {column} has no score {index}. Correct positive=."))
    return pl.coalesce(*branches, NO_SCORE), misfits


def matrix(
    column: Column, classes: Sequence[Label] | None, may_be_single: bool
) -> tuple[Column, list[pl.Expr]]:
    """Every class's score, as a List of Float64. Without `classes`, it takes an Array."""
    fix = "A single score needs two classes and positive=. Else give a score per class."
    if classes is None:
        fix = "This needs a score per class: an Array, score={class: column}, or with classes= "
        fix += "a Struct or a List."
    misfits = [
        _refuse_vector(column),
        refuse_dtype(column, cs.array() if classes is None else NESTED, fix),
    ]
    if column.expr.meta.is_column():
        lists = _lists(column, classes, misfits)
    elif may_be_single:
        lists = [_as_array(column).arr.to_list()]
    else:
        # A List stays, and anything else is wrapped in one: a number to be refused, an Array to be
        # taken out again.
        wrapped = pl.when(column.expr.is_not_null()).then(pl.concat_list(column.expr))
        lists = [wrapped.list.eval(_ITEM.explode(empty_as_null=False))]
    branches = [scores.cast(_MATRIX, strict=False) for scores in lists]
    if classes is not None:
        misfits.append(_refuse_other_length(column, branches, len(classes)))
    if classes is not None and column.expr.meta.is_column():
        fields = (pl.coalesce(as_float(_field(column, x, misfits)), NO_SCORE) for x in classes)
        branches.append(pl.when(has_dtype(column.expr, cs.struct())).then(pl.concat_list(fields)))
    inner = NUMBER | cs.by_dtype(pl.Null) | cs.struct()
    fits = ~_LISTS | cs.list(inner) | cs.array(inner)
    misfits.append(refuse_dtype(column, fits, "It must hold numbers."))
    return replace(column, expr=pl.coalesce(*branches, pl.lit(None, _MATRIX))), misfits


def matrix_of_columns(parts: Sequence[Column]) -> tuple[Column, list[pl.Expr]]:
    name = ", ".join(part.name for part in parts[:8]) + (", …" if len(parts) > 8 else "")
    scores = pl.concat_list(as_float(part.expr) for part in parts)
    return Column("score", name, scores, pl.Float64()), list(map(refuse_text, parts))


def refuse_bad_scores(matrix: Column, needs: Needs) -> list[pl.Expr]:
    items = replace(matrix, expr=matrix.expr.explode(empty_as_null=False))
    found = checks.no_nan_among(items)
    if needs.probabilities:
        found += checks.probabilities(items, needs.probabilities)
    if needs.unit_sum:
        rounded = (
            pl.when(_ITEM > 0, _ITEM.is_close(_ITEM.round(places), rel_tol=1e-6)).then(slack)
            for places, slack in ROUNDINGS.items()
        )
        suspects = matrix.expr.filter(matrix.expr.list.sum() > 1 + SUM_TOLERANCE)
        least = suspects.list.eval(_ITEM - pl.coalesce(*rounded, 0)).list.sum()
        excessive = least > 1 + SUM_TOLERANCE
        found.append(checks.unit_sum(excessive, matrix, needs.unit_sum, only_warns=False))
    return list(map(refuse_failed, found))


def refuse_unscored(truth: Column, position: pl.Expr, complete: pl.Expr) -> pl.Expr:
    """For an Array without classes=, which stands for the classes 0 to K − 1."""
    fix = "Pass classes=, in the order of each list."
    stray = truth.expr.cast(pl.String).filter(complete & position.is_null()).first()
    outside = f"' in the {truth} is outside the classes 0 to K − 1 of an Array of K scores. {fix}"
    return pl.coalesce(
        refuse_dtype(truth, NUMBER, fix), refuse(stray.is_not_null(), "'", stray, outside)
    )


def _as_array(column: Column) -> pl.Expr:
    """An Array stays, and a number becomes an Array of one."""
    # Without the coalesce, Polars 1.44 panics on a computed Array in a branch that is not taken.
    return pl.concat_arr(pl.coalesce(column.expr, None))


def _refuse_vector(column: Column) -> pl.Expr:
    return refuse(has_dtype(column.expr, _SPARK_VECTORS), spark_vector_advice(column))


def _index(label: Label | None, classes: Sequence[Label] | None) -> int | None:
    if classes is not None:
        return classes.index(label)
    return label if isinstance(label, int) and label >= 0 else None


def _lists(
    column: Column, classes: Sequence[Label] | None, misfits: list[pl.Expr]
) -> list[pl.Expr]:
    name = cs.by_name(column.name)
    lists = [(name & cs.array()).as_expr().arr.to_list()]
    if classes is None:
        return lists
    placed = _placed((name & _LABELLED).as_expr(), classes)
    is_odd = field("place").is_null() | field("place").is_duplicated()
    misfits.append(
        refuse(
            pl.coalesce(placed.list.agg(is_odd.any()), False).any(),
            f"The {column} scores a label twice in one row, or one outside the classes "
            f"{listing(classes)}. Add it to classes=, or keep one score for each label.",
        )
    )
    zeros = pl.DataFrame({"place": range(len(classes)), "score": 0.0}).to_struct()
    firsts = _ITEM.filter(field("place").is_first_distinct())
    padded = placed.list.eval(_ITEM.append(pl.lit(zeros))).list.eval(firsts)
    in_order = padded.list.eval(field("score").sort_by(field("place")))
    return [*lists, (name & (cs.list() - _LABELLED)).as_expr(), in_order]


def _placed(labelled: pl.Expr, classes: Sequence[Label]) -> pl.Expr:
    """Lists of {label, score} as lists of {place, score}, whatever the score's field is called."""
    places = {text_of(label): place for place, label in enumerate(classes)}
    place = label_text(field("label")).replace_strict(places, default=None, return_dtype=pl.Int64)
    score = pl.coalesce(_ITEM.struct.with_fields(label=NO_SCORE).struct.unnest())
    return labelled.list.eval(pl.struct(place=place, score=as_float(score)))


def _field(column: Column, label: Label, misfits: list[pl.Expr]) -> pl.Expr:
    # Without the prefix, a field named "*" would itself be read as a pattern.
    struct = (cs.by_name(column.name) & cs.struct()).as_expr().name.prefix_fields("_")
    fields = struct.struct.field(f"^_{_field_pattern(label)}$")
    misfits.append(
        refuse(
            has_dtype(column.expr, cs.struct()) & (pl.sum_horizontal(fields.len() * 0 + 1, 0) != 1),
            f"The {column} needs one field named after the class {label!r}. Correct the "
            "class, or rename the fields.",
        )
    )
    return fields


def _field_pattern(label: Label) -> str:
    """Each name that the verbs read as this class: 1, 1.0 and True are one."""
    if isinstance(label, str):
        return pl.escape_regex(label)
    as_boolean = {0: "|false", 1: "|true"}.get(int(label), "")
    return rf"(?i:{int(label)}(?:\.0)?{as_boolean})"


def _refuse_other_length(column: Column, lists: Sequence[pl.Expr], size: int) -> pl.Expr:
    other_length = pl.coalesce(*(scores.list.len() != size for scores in lists), False).any()
    other_width = pl.dtype_of(column.expr).display() != f"struct[{size}]"
    return refuse(
        other_length | (has_dtype(column.expr, cs.struct()) & other_width),
        f"The {column} has a list or Struct whose length differs from classes=. Give each "
        "row one score per class; in a list, in the order of classes=.",
    )
