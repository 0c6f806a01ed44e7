"""Reading a table of results: one value per model and block, a block being a fold or a data set."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inference.models import model_names, require_names
from polars_eval._inputs.columns import Column, IntoColumn, require_numeric, resolve_column
from polars_eval._inputs.keys import IntoKeys, Keys, resolve_keys
from polars_eval._inputs.labels import require_distinct_folds
from polars_eval._inputs.roles import IMPLICIT_KEYS


@dataclass(frozen=True, eq=False)
class ModelValues:
    """Where a table of results holds what."""

    keys: Keys
    value: Column
    model: Column
    blocks: Sequence[Column]
    has_sizes: bool

    @property
    def block_ids(self) -> list[str]:
        return [f"block_{index}" for index in range(len(self.blocks))]

    def select(self, frame: pl.LazyFrame) -> pl.LazyFrame:
        return frame.select(
            *self.keys.exprs,
            *(
                block.expr.alias(id_)
                for block, id_ in zip(self.blocks, self.block_ids, strict=True)
            ),
            model=self.model.expr,
            rows=pl.col("n").cast(pl.Float64) if self.has_sizes else 1.0,
            value=self.value.expr.cast(pl.Float64),
        )

    def checked(self, table: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """The selected table with its models as text, and those in their own dtype's order."""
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
        return table.with_columns(pl.col("model").cast(pl.String)), models


def resolve_model_values(
    schema: pl.Schema,
    value: IntoColumn,
    model: IntoColumn,
    blocks: Sequence[Column],
    by: IntoKeys,
    *,
    also_keys: Sequence[str] = (),
) -> ModelValues:
    values, models = resolve_column(schema, "value", value), resolve_column(schema, "model", model)
    require_numeric(values)
    require_names(models)
    consumed = [column.name for column in (values, models, *blocks)]
    consumed += models.expr.meta.root_names()
    implicit = (*IMPLICIT_KEYS, "average", "label", *also_keys)
    keys = resolve_keys(schema, by, consumed=consumed, implicit=implicit)
    return ModelValues(keys, values, models, blocks, "n" in schema and schema["n"].is_integer())
