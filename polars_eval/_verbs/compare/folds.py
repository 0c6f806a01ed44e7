"""What the verbs that read cross-validation folds share."""

import re
from collections.abc import Sequence
from math import inf

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._inputs.columns import Column, IntoColumn, is_text, resolve_column
from polars_eval._plans import ratio

BACKTEST = "backtest_start"
_REPEAT_IN_NAME = re.compile(r"(?<![a-z])rep(?:eat)?[\W_]?(\d+)", re.IGNORECASE)


def fold_columns(
    schema: pl.Schema, *, fold: IntoColumn | None, repeat: IntoColumn | None
) -> list[Column]:
    """The repeat and the fold, in that order. Either may be absent under its default name.

    The folds of a backtest are its periods, whose starts put them in order. Repeats of the same
    periods are no new evidence, so they stay a key.
    """
    if BACKTEST in schema:
        if not (repeat is None or _is_default("repeat", repeat)):
            raise EvalError(
                f"The column {BACKTEST!r} marks a backtest, which has no repeats. Pass that column "
                "in by= instead of repeat=."
            )
        repeat, fold = None, BACKTEST if _is_default("fold", fold) else fold
    if isinstance(fold, str) and isinstance(repeat, str) and fold == repeat:
        repeat = None
    columns = [
        resolve_column(schema, argument, value)
        for argument, value in (("repeat", repeat), ("fold", fold))
        if value is not None and not (_is_default(argument, value) and argument not in schema)
    ]
    if not columns and fold is None:
        raise EvalError(
            "fold=None needs a column of repeats, each one holdout. Name it in repeat=."
        )
    return columns or [resolve_column(schema, "fold", fold)]


def _is_default(argument: str, value: object) -> bool:
    return isinstance(value, str) and value == argument


def refuse_hidden_repeats(
    columns: Sequence[Column], folds: pl.Series, *, rows_recur: bool = False
) -> None:
    """Five repeats of ten folds, read as fifty folds, get a fifth of the correction."""
    [*repeats, fold] = columns
    names = folds.unique().drop_nulls().to_list() if is_text(fold.dtype) else []
    named = {found[1] for name in names if (found := _REPEAT_IN_NAME.search(name))}
    if repeats or fold.argument != "fold" or not (len(named) > 1 or rows_recur):
        return
    cause, repeat = "holds out some values of 'row' more than once", "the repetition in repeat="
    other = " If `row` starts anew in each fold, drop it."
    if len(named) > 1:
        cause, other = f"has names such as {min(names)!r}, which number repeats too", ""
        repeat = (
            f'repeat={fold.code}.cast(pl.String).str.extract(r"(?i)rep\\D*(\\d+)").alias("rep")'
        )
    raise EvalError(
        f"The {fold} {cause}. Read as one round of folds, the intervals would be too narrow. "
        f"Pass {repeat}, or the held-out rows per training row in test_train_ratio=.{other}"
    )


def check_test_train_ratio(value: object) -> None:
    if value is not None and not 0 <= as_number(value) < inf:
        raise EvalError(
            f"test_train_ratio={value!r} must be the held-out rows per training row, "
            "such as 0.25 for an 80/20 split."
        )


def mean_over_folds(values: pl.Expr, rows: pl.Expr | None) -> pl.Expr:
    """The periods of a backtest weigh by their `rows`, since the last one is often short."""
    if rows is None:
        return values.mean()
    return ratio((values * rows).sum(), (values.is_not_null() * rows).sum())


def deviations(values: pl.Expr, rows: pl.Expr | None) -> pl.Expr:
    """What each fold with a value adds to that mean, times their number."""
    centred = values - mean_over_folds(values, rows)
    if rows is not None:
        centred *= rows / pl.when(values.is_not_null()).then(rows).mean()
    return centred.drop_nulls()
