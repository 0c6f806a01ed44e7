"""What the verbs that read cross-validation folds share."""

from math import inf

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._inputs.columns import Column, IntoColumn, resolve_column


def fold_columns(
    schema: pl.Schema, *, fold: IntoColumn | None, repeat: IntoColumn | None
) -> list[Column]:
    """The repeat and the fold, in that order. Either may be absent under its default name."""
    if isinstance(fold, str) and isinstance(repeat, str) and fold == repeat:
        repeat = None
    columns = [
        resolve_column(schema, argument, value)
        for argument, value in (("repeat", repeat), ("fold", fold))
        if value is not None
        and not (isinstance(value, str) and value == argument and value not in schema)
    ]
    if not columns and fold is None:
        raise EvalError(
            "fold=None needs a column of repeats, each one holdout. Name it in repeat=."
        )
    return columns or [resolve_column(schema, "fold", fold)]


def check_test_train_ratio(value: object) -> None:
    if value is not None and not 0 <= as_number(value) < inf:
        raise EvalError(
            f"test_train_ratio={value!r} must be the held-out rows per training row, "
            "such as 0.25 for an 80/20 split."
        )


def corrected_error(std: pl.Expr, n_folds: pl.Expr, test_train_ratio: pl.Expr) -> pl.Expr:
    """Nadeau and Bengio's standard error of a mean over folds, whose training sets overlap."""
    return std * (1 / n_folds + test_train_ratio).sqrt()


def t_quantile(level: float, degrees: pl.Series) -> pl.Series:
    """How many standard errors a two-sided interval reaches. Null without degrees of freedom."""
    from scipy.special import stdtrit

    return pl.Series(stdtrit(degrees.to_numpy(), (1 + level) / 2), dtype=pl.Float64).fill_nan(None)
