"""What the verbs over folds share: which columns hold the folds, and each model's value in one."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, as_number
from polars_eval._inference.models import model_names, require_names
from polars_eval._inputs.columns import Column, IntoColumn, is_text, require_numeric, resolve_column
from polars_eval._inputs.keys import IntoKeys, resolve_keys
from polars_eval._inputs.labels import require_distinct_folds
from polars_eval._inputs.roles import IMPLICIT_KEYS
from polars_eval._plans import deferred, ratio
from polars_eval._results import Result

# To a result, from the keys, blocks, `model`, `rows` and `value`, and the models' names in order.
Step: TypeAlias = Callable[[pl.DataFrame, list[str]], pl.DataFrame]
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


class ModelValues:
    """Where a table of results holds what."""

    def __init__(
        self,
        schema: pl.Schema,
        value: IntoColumn,
        model: IntoColumn,
        blocks: Sequence[Column],
        by: IntoKeys,
        also_keys: Sequence[str] = (),
    ) -> None:
        self.value = resolve_column(schema, "value", value)
        self.model, self.blocks = resolve_column(schema, "model", model), blocks
        self.block_ids = [f"block_{index}" for index in range(len(blocks))]
        require_numeric(self.value)
        require_names(self.model)
        consumed = [column.name for column in (self.value, self.model, *blocks)]
        consumed += self.model.expr.meta.root_names()
        implicit = (*IMPLICIT_KEYS, "average", "label", *also_keys)
        self.keys = resolve_keys(schema, by, consumed=consumed, implicit=implicit)
        self._rows = pl.col("n") if "n" in schema and schema["n"].is_integer() else pl.lit(1)

    def read(self, frame: pl.LazyFrame, step: Step, result: Result) -> pl.LazyFrame:
        table = frame.select(
            *self.keys.exprs,
            **{id_: block.expr for block, id_ in zip(self.blocks, self.block_ids, strict=True)},
            model=self.model.expr,
            rows=self._rows.cast(pl.Float64),
            value=self.value.expr.cast(pl.Float64),
        )
        schema = self.keys.schema | result.schema()
        return self.keys.restore(deferred(partial(self._checked, step), table, schema=schema))

    def _checked(self, step: Step, table: pl.DataFrame) -> pl.DataFrame:
        if not table["value"].is_finite().all():
            raise EvalError(
                f"The {self.value} holds NaN or infinity. To leave those out, pass "
                f"pl.when({self.value.code}.is_finite()).then({self.value.code})."
            )
        models = model_names(self.model, table["model"]).cast(pl.String).to_list()
        for block, id_ in zip(self.blocks, self.block_ids, strict=True):
            require_distinct_folds(block, table[id_])
        places = table.select(*self.keys.ids, "model", *self.block_ids)
        if len(repeated := places.filter(places.is_duplicated())):
            names = [*self.keys.names, self.model.name, *(block.name for block in self.blocks)]
            where = ", ".join(f"{n}={v!r}" for n, v in zip(names, repeated.row(0), strict=True))
            raise EvalError(
                f"The {self.value} has several rows for {where}, and one is needed. Reduce a "
                f"prediction log with group_metrics(by={self.blocks[-1].name!r}) first, or name "
                "the column that tells the rows apart in by=."
            )
        return step(table.cast({"model": pl.String}), models)
