"""What the verbs that read cross-validation folds share."""

import re
from collections.abc import Sequence
from math import inf

import polars as pl

from polars_eval._errors import EvalError, as_number, warn
from polars_eval._inputs.columns import Column, IntoColumn, is_text, resolve_column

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


def warn_of_hidden_repeats(
    columns: Sequence[Column], folds: pl.Series, *, rows_recur: bool = False
) -> None:
    """Five repeats of ten folds, read as fifty folds, get a fifth of the correction."""
    [*repeats, fold] = columns
    names = folds.unique().drop_nulls().to_list() if is_text(fold.dtype) else []
    named = {found[1] for name in names if (found := _REPEAT_IN_NAME.search(name))}
    if repeats or fold.argument != "fold" or not (len(named) > 1 or rows_recur):
        return
    cause, repeat = "holds out some values of 'row' more than once", "the repetition in repeat="
    if len(named) > 1:
        cause = f"has names such as {min(names)!r}, which number repeats too"
        repeat = (
            f'repeat={fold.code}.cast(pl.String).str.extract(r"(?i)rep\\D*(\\d+)").alias("rep")'
        )
    warn(
        f"The {fold} {cause}, but is read as one round of folds, so the intervals are too narrow. "
        f"Pass {repeat}, or the held-out rows per training row in test_train_ratio=."
    )


def check_test_train_ratio(value: object) -> None:
    if value is not None and not 0 <= as_number(value) < inf:
        raise EvalError(
            f"test_train_ratio={value!r} must be the held-out rows per training row, "
            "such as 0.25 for an 80/20 split."
        )


def corrected_error(std: pl.Expr, n_folds: pl.Expr, test_train_ratio: pl.Expr) -> pl.Expr:
    """Nadeau and Bengio's standard error of a mean over folds, whose training sets overlap."""
    return std * (1 / n_folds + test_train_ratio).sqrt()


def serial_ratio(values: pl.Expr) -> pl.Expr:
    """What takes the place of that ratio for values in time order, where neighbours are alike.

    It makes the variance of the mean (1 + r) / (1 - r) times that of independent periods, as for a
    first-order autoregression. A short series understates r, by about (1 + 4r) / n.
    """
    values = values.drop_nulls()
    n, centred = values.count().cast(pl.Float64), values - values.mean()
    r = (centred * centred.shift()).sum() / (centred**2).sum()
    # At the upper limit, all the periods together count as one.
    r = (r + (1 + 4 * r) / n).clip(0, (n - 1) / (n + 1))
    return 2 * r / (1 - r) / n


def t_quantile(level: float, degrees: pl.Series) -> pl.Series:
    """How many standard errors a two-sided interval reaches. Null without degrees of freedom."""
    from scipy.special import stdtrit

    return pl.Series(stdtrit(degrees.to_numpy(), (1 + level) / 2), dtype=pl.Float64).fill_nan(None)
