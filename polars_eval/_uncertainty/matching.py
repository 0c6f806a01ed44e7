"""Puts the models' predictions for the same row side by side.

The *matched* table has `group`, `n`, `truth`, perhaps `importance` and `cluster`, and for each
model its own columns under `own_name`. A model's `missing` is null in the rows that it lacks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column, IntoColumn, one_or_more
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.log import Log
from polars_eval._resampling.units import design_columns, row_count
from polars_eval._tables.reductions import Reduction
from polars_eval._uncertainty.pairings import model_names, require_names

IntoIds: TypeAlias = IntoColumn | list[IntoColumn] | tuple[IntoColumn, ...]


def own_name(model: int, column: str) -> str:
    return f"{model}:{column}"


def outcome_columns(log: Log) -> list[str]:
    """What the metrics read of each model."""
    numbers = log.score_columns if log.judges_scores else log.value_columns
    return [*numbers, *["pred"] * (log.decision is not None)]


def shared_columns(log: Log) -> list[str]:
    """What belongs to the row, whichever model scores it."""
    return ["truth", *design_columns(log)]


def _own(log: Log, model: int) -> list[pl.Expr]:
    return [
        pl.col(name).alias(own_name(model, name)) for name in ("missing", *outcome_columns(log))
    ]


def id_or_row(schema: pl.Schema, id: IntoIds | None, *, may_be_unpaired: bool) -> IntoIds:
    """What pairs models that are rows."""
    if id is None and "row" not in schema:
        instead = ", or pass paired=False if the models were scored on different rows"
        raise EvalError(
            "The frame has no column 'row' to pair the models' rows by. "
            f"Name one in id={instead * may_be_unpaired}."
        )
    return "row" if id is None else id


def id_inputs(id: IntoIds) -> dict[str, IntoColumn]:
    """The columns that pair the rows, by the name that each gets in them."""
    given = one_or_more(id)
    if not given:
        raise EvalError("id= is empty. Name the columns that tell one row from another.")
    return dict(zip(_id_names(len(given)), given, strict=True))


def _id_names(count: int) -> list[str]:
    return [f"id_{index}" if index else "id" for index in range(count)]


def merged(select: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Reduction:
    """Equal rows as one, which pays where they hold only labels."""
    return Reduction(_merge, {"n": "sum"}).after(select)


def _merge(rows: pl.LazyFrame) -> pl.LazyFrame:
    return rows.group_by(pl.exclude("n")).agg(pl.col("n").sum())


def from_columns(log: Log, source: pl.LazyFrame) -> pl.LazyFrame:
    """The matched table, still with its keys."""
    own = {
        own_name(index, name): model.columns[name]
        for index, model in enumerate(log.models)
        for name in ("missing", *outcome_columns(log))
    }
    return source.select(*log.row_keys, *shared_columns(log), row_count(log), **own)


@dataclass(frozen=True, eq=False)
class Stacked:
    """A log that has its models as rows. Without `ids`, no row is matched with another."""

    keys: Keys
    model: Column
    ids: Sequence[str]

    def __post_init__(self) -> None:
        require_names(self.model)
        if self.model.name in self.keys.names:
            raise EvalError(
                f"The {self.model} is also in by=, which leaves one model in each group. "
                "Leave it out of by=."
            )

    def rows(self, log: Log, source: pl.LazyFrame, model: str = "model") -> pl.LazyFrame:
        read = [*log.row_keys, *shared_columns(log), "missing", *outcome_columns(log)]
        ids = _id_names(len(self.ids))
        return log.models[0].rows(source).select(*read, *ids, row_count(log), model=model)

    def match(self, log: Log, rows: pl.DataFrame) -> pl.DataFrame:
        """The matched table. Models are numbered in the order of their names' own dtype."""
        models = model_names(self.model, rows["model"])
        rows = rows.filter(pl.col("n") > 0).with_row_index("row")
        if ids := _id_names(len(self.ids)):
            first, is_nameless = pl.col("row").min().over("group", *ids), pl.col(ids).is_null()
            row = pl.when(pl.any_horizontal(is_nameless)).then("row").otherwise(first)
            rows = rows.with_columns(row=row)
            self._require_one_row_each(rows)
            self._require_agreement(log, rows)
        agreed = pl.col("group", "n", *shared_columns(log)).first(ignore_nulls=True)
        matched = rows.lazy().group_by("row").agg(agreed)
        for index in range(len(models)):
            own = rows.filter(rows["model"] == models.slice(index, 1)).select(
                "row", *_own(log, index)
            )
            matched = matched.join(own.lazy(), on="row", how="left")
        return matched.drop("row").collect(engine="in-memory")

    def _require_one_row_each(self, rows: pl.DataFrame) -> None:
        if len(repeated := rows.filter(pl.struct("row", "model").is_duplicated())):
            raise EvalError(
                f"The model {repeated['model'][0]!r} has several rows for {self._place(repeated)}, "
                "so the rows cannot be paired. Add the column that tells them apart to id= or by=, "
                "or filter them out, as the training rows of a cross-validation must be."
            )

    def _require_agreement(self, log: Log, rows: pl.DataFrame) -> None:
        for name in shared_columns(log):
            values = pl.col(name)
            if log.multilabel and name == "truth":
                values = values.list.unique().list.sort()
            if len(differing := rows.filter(values != values.first(ignore_nulls=True).over("row"))):
                what = "weight" if name == "importance" else name
                raise EvalError(
                    f"The models disagree on the {what} of {self._place(differing)}, so that is "
                    "not one row. Pass an id= that names the same row for every model, or "
                    "paired=False if the models were scored on different rows."
                )

    def _place(self, rows: pl.DataFrame) -> str:
        names = [*self.keys.names, *self.ids]
        values = rows.select(*self.keys.ids, *_id_names(len(self.ids))).row(0)
        return ", ".join(f"{name}={value!r}" for name, value in zip(names, values, strict=True))
