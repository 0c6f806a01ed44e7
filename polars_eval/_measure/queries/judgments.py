"""Judgments that come as a frame of their own, as a TREC qrels file does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import polars as pl

from polars_eval._errors import EvalError, Warn
from polars_eval._inputs import checks
from polars_eval._inputs.columns import Column, IntoColumn, is_text, resolve_column
from polars_eval._inputs.log import Log
from polars_eval._inputs.scores import as_float
from polars_eval._plans import join
from polars_eval._verb import Frame, to_lazy

_GAIN = pl.col("gain")


@dataclass(frozen=True, eq=False)
class Judgments:
    """Their `plan` has `gain` and the `columns`, which are named and typed as in the log's rows.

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

    def read(self, warn: Warn) -> pl.DataFrame:
        """Each judged item once, with a gain of at least 0."""
        rows = self.plan.collect()
        for check in checks.finite(replace(self.truth, expr=_GAIN)):
            check.judge(rows.select(check.reduced(check.values)).item(), warn)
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
        return rows.join(judged, on=list(self.columns), how="left", nulls_equal=True)

    def with_skipped(self, found: pl.DataFrame, judged: pl.DataFrame, log: Log) -> pl.DataFrame:
        """Add the judged queries that a run lacks to the table of those that it has.

        A key that has one value for each query, as its language does, does not make a run.
        """
        own = [key for key in log.keys.ids if key not in self.keys]
        models = [
            i for i, name in zip(log.keys.ids, log.keys.names, strict=True) if name == "model"
        ]
        of_query = [k for k in own if k not in models and _describes(found, self.keys, k)]
        of_run = [key for key in log.keys.ids if key not in of_query]
        grid = judged.lazy().select(self.keys).unique()
        if of_run:
            grid = join(found.lazy().select(of_run).unique(), grid, self.keys[:-1], "inner")
        if of_query:
            grid = join(grid, found.lazy().select(*self.keys, *of_query).unique(), self.keys)
        keys = [*log.keys.ids, "query"]
        skipped = grid.join(found.lazy(), on=keys, how="anti", nulls_equal=True)
        return pl.concat([found, skipped.collect()], how="diagonal")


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


def _describes(found: pl.DataFrame, query: Sequence[str], key: str) -> bool:
    is_single = found.select(*query, key).n_unique() == found.select(query).n_unique()
    return is_single and found[key].n_unique() > 1
