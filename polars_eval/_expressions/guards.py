"""Input checks for expressions, which can only fail by failing a cast.

A *refusal* is a scalar String expression: the message where the input is bad, else null.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from sys import float_info

import polars as pl
import polars.selectors as cs

from polars_eval._inputs.checks import Check, exact_in_float, finite
from polars_eval._inputs.classes import EVERY_CLASS, Classes
from polars_eval._inputs.columns import GIVE_NULL_VALUES, OTHER_LENGTH, Column, may_change_length

TEXT = cs.string() | cs.categorical() | cs.enum()
NUMBER = cs.numeric() | cs.boolean()
# Polars refuses to cast or compare these before any refusal of ours can run.
UNLIKE_NUMBERS = cs.categorical() | cs.enum() | cs.temporal() | cs.binary()
_WHOLE = cs.integer() | cs.decimal()


def refuse(bad: pl.Expr, *message: str | pl.Expr) -> pl.Expr:
    parts = [pl.lit(part) if isinstance(part, str) else part for part in message]
    return pl.when(bad).then(pl.concat_str(parts, ignore_nulls=True))


def guarded(value: pl.Expr, refusals: Sequence[pl.Expr], applies: pl.Expr | None = None) -> pl.Expr:
    if not refusals:
        return value
    message = pl.coalesce(refusals)
    message = message if applies is None else pl.when(applies).then(message)
    return pl.coalesce(message.cast(pl.Float64), value)


def folded(value: pl.Expr, inputs: Sequence[Column]) -> pl.Expr:
    """The same value, which prints as its inputs alone until Polars plans it.

    Polars 2 ends the error for a misspelt column with the whole expression, checks and all.
    """
    if not hasattr(pl, "pipe_with_dtype"):
        return value
    # The lookup ignores its last argument, the dtypes. Unlike a lambda, it unpickles anywhere.
    return pl.pipe_with_dtype([column.expr for column in inputs], partial({0: value}.get, 0))


def of_one_length(inputs: Mapping[str, Column]) -> dict[str, pl.Expr]:
    """Each input that may have another length than the rest, as one that fails if it has."""
    checked: dict[str, pl.Expr] = {}
    for (name, column), other in product(inputs.items(), inputs.values()):
        if other is not column and may_change_length(column.expr) and not _is_scalar(other.expr):
            message = f"The {column} has another length than the {other}. {OTHER_LENGTH}"
            refusal = refuse(column.expr.len() != other.expr.len(), message)
            checked[name] = checked.get(name, column.expr).filter(refusal.cast(pl.Int8).is_null())
    return checked


def _is_scalar(value: pl.Expr) -> bool:
    return not value.meta.root_names() and not may_change_length(value)


def as_float(values: pl.Expr) -> pl.Expr:
    """Text becomes null instead of failing before its own refusal."""
    return values.cast(pl.Float64, strict=False)


def has_dtype(values: pl.Expr, dtypes: cs.Selector) -> pl.Expr:
    return pl.dtype_of(values).matches(dtypes)


def label_text(labels: pl.Expr) -> pl.Expr:
    """Labels as text that is equal across dtypes: true, 1 and 1.0 are all "1"."""
    text = labels.cast(pl.String)
    number = text.str.replace(r"\.0+$", "").replace({"true": "1", "false": "0", "-0": "0"})
    return pl.when(has_dtype(labels, NUMBER)).then(number).otherwise(text)


def refuse_dtype(column: Column, allowed: cs.Selector, fix: str) -> pl.Expr:
    # A column of nothing but nulls has no dtype of its own.
    bad = ~has_dtype(column.expr, allowed | cs.by_dtype(pl.Null))
    return refuse(bad, f"The {column} is ", pl.dtype_of(column.expr).display(), f". {fix}")


def refuse_text(column: Column, allowed: cs.Selector = NUMBER) -> pl.Expr:
    fix = f"It must hold numbers. {GIVE_NULL_VALUES}, or decimal_comma=True for numbers like 0,5."
    return refuse_dtype(column, allowed, fix)


def refuse_too_large(column: Column) -> pl.Expr:
    """Infinite floats, and whole numbers that Float64 cannot hold, from the same two extremes."""
    values = as_float(column.expr)
    largest = pl.max_horizontal(values.max(), -values.min())
    is_whole = has_dtype(column.expr, _WHOLE)
    rounded, infinite = exact_in_float(column)[-1], finite(column)[-1]
    of_whole, of_float = (pl.lit(f"{c.problem}. {c.fix}") for c in (rounded, infinite))
    limit = pl.when(is_whole).then(float(rounded.limit)).otherwise(float_info.max)
    return pl.when(largest > limit).then(pl.when(is_whole).then(of_whole).otherwise(of_float))


def refuse_other_kind(column: Column, classes: Classes) -> pl.Expr:
    """Labels that the classes in the arguments can never equal."""
    if classes.truth.dtype == pl.String:
        return refuse_dtype(column, TEXT, "But the classes are given as text. Cast one of the two.")
    fix = "But the classes are given as numbers. Name them as the column holds them, or cast it."
    if classes.assumed:
        fix = (
            "Only Boolean, 0/1 and -1/1 labels imply the positive class. Name it with positive=, "
            f"or {EVERY_CLASS}."
        )
    return pl.coalesce(
        refuse_dtype(column, NUMBER, f"{fix} {GIVE_NULL_VALUES}."),
        refuse_dtype(column, ~cs.decimal(), "Cast the labels to pl.Int64."),
    )


def refuse_mixed_kinds(truth: Column, pred: Column) -> list[pl.Expr]:
    fix = "A class is text, a Boolean or a whole number. Cast it to one of those."
    mixed = [
        has_dtype(a.expr, TEXT) & has_dtype(b.expr, NUMBER)
        for a, b in ((truth, pred), (pred, truth))
    ]
    return [
        *(refuse_dtype(column, TEXT | NUMBER, fix) for column in (truth, pred)),
        refuse(
            pl.any_horizontal(mixed),
            f"The {truth} is ",
            pl.dtype_of(truth.expr).display(),
            f" and the {pred} is ",
            pl.dtype_of(pred.expr).display(),
            f", so they are never equal. Cast one; a score goes in score=. {GIVE_NULL_VALUES}.",
        ),
    ]


def refuse_other_lists(truth: Column, pred: Column) -> pl.Expr:
    """Both must be Lists, of labels that can be equal."""
    forms = (cs.list(kind | cs.by_dtype(pl.Null)) | cs.by_dtype(pl.Null) for kind in (TEXT, NUMBER))
    return refuse(
        ~pl.any_horizontal(has_dtype(truth.expr, f) & has_dtype(pred.expr, f) for f in forms),
        f"The {truth} is ",
        pl.dtype_of(truth.expr).display(),
        f" and the {pred} is ",
        pl.dtype_of(pred.expr).display(),
        ". For several labels a row, both must be Lists of text, or both of whole numbers. Make a "
        "single label a List with pl.concat_list(), and use group_metrics for multi-hot columns.",
    )


def refuse_failed(check: Check) -> pl.Expr:
    found = check.reduced(check.values)
    bad = found < check.limit if check.reduce == "min" else found > check.limit
    return refuse(bad, f"{check.problem}. {check.fix}")
