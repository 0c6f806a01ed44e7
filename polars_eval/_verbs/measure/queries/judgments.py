"""Judgments that come as a frame of their own, as a TREC qrels file does."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs import checks
from polars_eval._inputs.columns import Column, IntoColumn, has_default, is_text, resolve_column
from polars_eval._inputs.log import Log
from polars_eval._inputs.scores import as_float
from polars_eval._plans import join
from polars_eval._verb import Frame, to_lazy

_GAIN = pl.col("gain")


@dataclass(frozen=True, eq=False)
class Judgments:
    """Their `plan` has `gain`, perhaps `y_weight`, and the `columns`, typed as in the log's rows.

    Attributes:
        columns: The log's keys that the judgments have too, then `query` and `item`.
    """

    plan: pl.LazyFrame
    columns: Mapping[str, Column]
    truth: Column

    @property
    def keys(self) -> list[str]:
        """What tells one judged query from another."""
        return list(self.columns)[:-1]

    def read(self) -> pl.DataFrame:
        """Each judged item once, with a gain of at least 0."""
        rows = self.plan.collect()
        for check in checks.finite(replace(self.truth, expr=_GAIN)):
            check.judge(rows.select(check.reduced(check.values)).item())
        if "y_weight" in rows:
            weight = Column("weight", "y_weight", pl.col("y_weight"), pl.Float64())
            for check in checks.valid_weight(weight):
                check.judge(rows.select(check.reduced(check.values)).item())
        for name in ("query", "item"):
            if nulls := rows[name].null_count():
                column = self.columns[name]
                raise EvalError(
                    f"In judgments=, the {column} is null in {nulls:,} rows, or does not fit the "
                    "log's dtype. Drop those rows, or cast both to pl.String."
                )
        rows = rows.drop_nulls("gain").with_columns(_GAIN.clip(0)).unique()
        if len(twice := rows.filter(pl.struct(list(self.columns)).is_duplicated())):
            raise EvalError(
                f"judgments= has two different grades for {place(self.columns, twice)}. Keep one, "
                "as with group_by(...).agg(pl.col(...).max())."
            )
        return rows

    def graded(self, rows: pl.DataFrame, judged: pl.DataFrame) -> pl.DataFrame:
        """The log's rows with their `gain`, which is null for an item that nobody judged."""
        return rows.join(
            judged.drop("y_weight", strict=False),
            on=list(self.columns),
            how="left",
            nulls_equal=True,
        )

    def with_skipped(self, found: pl.DataFrame, judged: pl.DataFrame, log: Log) -> pl.DataFrame:
        """Add the judged queries that a run lacks to the table of those that it has.

        A run is a model in one repeat. Under other keys, such a query is where other runs have it.
        """
        runs = [id_ for name in ("model", "repeat") if (id_ := log.keys.id_of(name))]
        runs = list(dict.fromkeys([*runs, *self.keys[:-1]]))
        others = [key for key in log.keys.ids if key not in runs]
        grid = judged.lazy().select(self.keys).unique()
        if runs:
            grid = join(found.lazy().select(runs).unique(), grid, self.keys[:-1], "inner")
        skipped = grid.join(found.lazy(), on=[*runs, "query"], how="anti", nulls_equal=True)
        if others:
            skipped = join(skipped, found.lazy().select(*self.keys, *others).unique(), self.keys)
            constant = [found[key].head(1) for key in others if found[key].n_unique() == 1]
            skipped = skipped.with_columns(pl.lit(value).first() for value in constant)
        return pl.concat([found, skipped.collect()], how="diagonal")

    @property
    def is_weighted(self) -> bool:
        return "y_weight" in self.plan.collect_schema()


def resolve_judgments(
    judgments: Frame,
    truth: IntoColumn,
    given: Mapping[str, IntoColumn],
    log: Log,
    ids: Mapping[str, Column],
) -> Judgments:
    """`given` has the `query` and the `item` as the user passed them, `ids` as the log has them."""
    if isinstance(judgments, str | PathLike | Mapping):
        raise EvalError(
            "judgments= takes a frame with a row for each judged query and item. Read a TREC file "
            'with pl.read_csv(path, separator=" ", has_header=False, new_columns=[...]).'
        )
    frame = to_lazy(judgments)
    schema = frame.collect_schema()
    keys = list(zip(log.keys.ids, log.keys.columns, strict=True))[log.side_by_side :]
    columns = {id_: key for id_, key in keys if key.name in schema} | dict(ids)
    try:
        gain = as_float(resolve_column(schema, "truth", truth))
        own = {
            name: resolve_column(schema, column.argument, given.get(name, column.name))
            for name, column in columns.items()
        }
    except EvalError as error:
        raise EvalError(f"In judgments=: {error}") from error
    selected = {name: _like(own[name], column) for name, column in columns.items()}
    if has_default(schema, "y_weight"):
        selected["y_weight"] = as_float(resolve_column(schema, "weight", "y_weight")).expr
    return Judgments(frame.select(**selected, gain=gain.expr), columns, gain)


def place(columns: Mapping[str, Column], rows: pl.DataFrame) -> str:
    """The first row, as a message names it."""
    return ", ".join(f"{column.name}={rows[name][0]!r}" for name, column in columns.items())


def _like(own: Column, logged: Column) -> pl.Expr:
    dtypes = own.dtype, logged.dtype
    if own.dtype == logged.dtype:
        return own.expr
    if all(map(is_text, dtypes)) or all(dtype.is_integer() for dtype in dtypes):
        values = own.expr.cast(pl.String) if is_text(own.dtype) else own.expr
        return values.cast(logged.dtype, strict=False)
    raise EvalError(
        f"The {logged} is {logged.dtype} in the log and {own.dtype} in judgments=, so no row would "
        f"match. Cast one of them, as with {own.code}.cast(pl.String)."
    )
