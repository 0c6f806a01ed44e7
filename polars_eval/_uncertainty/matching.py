"""Puts the models' predictions for the same row side by side.

The *matched* table has `group`, `n`, `truth`, perhaps `importance` and `cluster`, and for each
model its own columns under `own_name`. A model's `missing` is null in the rows that it lacks.
"""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import Column
from polars_eval._inputs.keys import Keys
from polars_eval._inputs.log import Log
from polars_eval._resampling.units import design_columns, row_count
from polars_eval._tables.reductions import Reduction
from polars_eval._uncertainty.pairings import require_names


def own_name(model: int, column: str) -> str:
    return f"{model}:{column}"


def outcome_columns(log: Log) -> list[str]:
    """What the metrics read of each model."""
    return [*log.score_columns, *["pred"] * (log.decision is not None)]


def shared_columns(log: Log) -> list[str]:
    """What belongs to the row, whichever model scores it."""
    return ["truth", *design_columns(log)]


def _own(log: Log, model: int) -> list[pl.Expr]:
    return [
        pl.col(name).alias(own_name(model, name)) for name in ("missing", *outcome_columns(log))
    ]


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
    """A log that has its models as rows. Without `id`, no row is matched with another."""

    keys: Keys
    model: Column
    id: Column | None

    def __post_init__(self) -> None:
        require_names(self.model)
        if self.model.name in self.keys.names:
            raise EvalError(
                f"The {self.model} is also in by=, which leaves one model in each group. "
                "Leave it out of by=."
            )

    def rows(self, log: Log, source: pl.LazyFrame) -> pl.LazyFrame:
        read = [*log.row_keys, *shared_columns(log), "model", "missing", *outcome_columns(log)]
        return source.select(*read, *([] if self.id is None else ["id"]), row_count(log))

    def match(self, log: Log, rows: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
        """The matched table, and the models' names in the order of their own dtype."""
        if rows["model"].has_nulls():
            raise EvalError(
                f"The {self.model} holds nulls. Name each row's model, or drop the row."
            )
        models = rows["model"].unique().sort()
        rows = rows.filter(pl.col("n") > 0).with_row_index("row")
        if self.id is not None:
            first = pl.col("row").min().over("group", "id")
            rows = rows.with_columns(
                row=pl.when(pl.col("id").is_null()).then("row").otherwise(first)
            )
            self._require_one_row_each(rows)
            self._require_agreement(log, rows)
        agreed = pl.col("group", "n", *shared_columns(log)).first(ignore_nulls=True)
        matched = rows.lazy().group_by("row").agg(agreed)
        for index in range(len(models)):
            own = rows.filter(rows["model"] == models.slice(index, 1)).select(
                "row", *_own(log, index)
            )
            matched = matched.join(own.lazy(), on="row", how="left")
        return matched.drop("row").collect(engine="in-memory"), models.cast(pl.String).to_list()

    def _require_one_row_each(self, rows: pl.DataFrame) -> None:
        if len(repeated := rows.filter(pl.struct("row", "model").is_duplicated())):
            raise EvalError(
                f"The model {repeated['model'][0]!r} has several rows for {self._place(repeated)}, "
                "so the rows cannot be paired. Name the column that tells them apart in by=, or "
                "filter them out, as the training rows of a cross-validation must be."
            )

    def _require_agreement(self, log: Log, rows: pl.DataFrame) -> None:
        for name in shared_columns(log):
            values = pl.col(name)
            if len(differing := rows.filter(values != values.first(ignore_nulls=True).over("row"))):
                what = "weight" if name == "importance" else name
                raise EvalError(
                    f"The models disagree on the {what} of {self._place(differing)}, so that is "
                    "not one row. Pass an id= that names the same row for every model, or "
                    "paired=False if the models were scored on different rows."
                )

    def _place(self, rows: pl.DataFrame) -> str:
        assert self.id is not None
        names, values = [*self.keys.names, self.id.name], rows.select(*self.keys.ids, "id").row(0)
        return ", ".join(f"{name}={value!r}" for name, value in zip(names, values, strict=True))
