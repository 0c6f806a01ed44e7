"""Reading a table of results: one value per model and block, a block being a fold or a data set."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inference.models import model_names, require_names
from polars_eval._inputs.columns import Column, IntoColumn, require_numeric, resolve_column
from polars_eval._inputs.keys import IntoKeys, resolve_keys
from polars_eval._inputs.labels import require_distinct_folds
from polars_eval._inputs.roles import IMPLICIT_KEYS
from polars_eval._plans import deferred
from polars_eval._results import Result

# To a result, from the keys, blocks, `model`, `rows` and `value`, and the models' names in order.
Step: TypeAlias = Callable[[pl.DataFrame, list[str]], pl.DataFrame]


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
