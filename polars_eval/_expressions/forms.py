"""One expression for labels that may turn out to be single or Lists.

Each branch would fail to plan on the other's dtype. But an expression that holds an empty selector
expands to nothing, so a selector on a named column drops the branch that does not fit.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_eval._expressions import guards
from polars_eval._expressions.nested import NESTED
from polars_eval._inputs.columns import Column

# From whether the columns have the form that it assumes, where that is open, to a value.
Branch: TypeAlias = Callable[[pl.Expr | None], pl.Expr]

_FOR_LISTS = (
    "For several labels a row, an expression takes Lists in truth= and pred=, with an average= "
    'such as "macro". Use group_metrics for multi-hot columns and for scores.'
)


def by_form(
    columns: list[Column], of_single: Branch, of_lists: Branch | None, fix: str = _FOR_LISTS
) -> pl.Expr:
    """`columns` are the truth and perhaps the prediction. Without `of_lists`, Lists are refused."""
    named = next((column for column in columns if column.expr.meta.is_column()), None)
    if named is not None:
        name, refused = cs.by_name(named.name), NESTED - cs.list() if of_lists else NESTED
        branches = [
            _only_if(name - NESTED, of_single(None)),
            _only_if(name & refused, _failing(guards.refuse_dtype(named, ~NESTED, fix))),
        ]
        if of_lists is not None:
            branches.append(_only_if(name & cs.list(), of_lists(None)))
        return pl.coalesce(branches)
    if of_lists is None or _is_boolean(columns[0].expr):
        return of_single(None)
    are_lists = pl.any_horizontal(guards.has_dtype(column.expr, NESTED) for column in columns)
    return pl.when(are_lists).then(of_lists(are_lists)).otherwise(of_single(~are_lists))


def of_numbers(value: pl.Expr, column: Column) -> pl.Expr:
    """The value, or a refusal where a cast of the column would fail before the value's checks."""
    if not column.expr.meta.is_column():
        return value
    name, unfit = cs.by_name(column.name), guards.UNLIKE_NUMBERS | NESTED
    refusal = _failing(guards.refuse_text(column))
    return pl.coalesce(_only_if(name - unfit, value), _only_if(name & unfit, refusal))


def as_single(column: Column, applies: pl.Expr) -> pl.Expr:
    """A column that plans as single labels, whatever it is."""
    return pl.when(applies).then(pl.concat_list(column.expr).list.first()).alias(column.name)


def as_lists(column: Column, applies: pl.Expr | None) -> Column:
    """A column that plans as Lists, whatever it is."""
    lists = pl.concat_list(column.expr)
    return replace(column, expr=lists if applies is None else pl.when(applies).then(lists))


def _is_boolean(labels: pl.Expr) -> bool:
    """A comparison is, whatever it reads, and so is spared the second branch."""
    unknown = pl.LazyFrame(schema=dict.fromkeys(labels.meta.root_names(), pl.Null))
    try:
        return unknown.select(labels).collect_schema().dtypes() == [pl.Boolean]
    except pl.exceptions.PolarsError:
        return False


def _only_if(selector: cs.Selector, value: pl.Expr) -> pl.Expr:
    return pl.when(selector.as_expr().len() >= 0).then(value)


def _failing(refusal: pl.Expr) -> pl.Expr:
    return guards.guarded(pl.lit(None, pl.Float64), [refusal])
