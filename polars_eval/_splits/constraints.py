"""What decides an assignment, and the columns that record one."""

import polars as pl

from polars_eval._errors import EvalError, check_whole
from polars_eval._inputs.columns import Column, is_text, one_or_more, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.roles import STACKED, parts_of


class Constraints:
    """The checked arguments that say how to assign rows."""

    def __init__(
        self, schema: pl.Schema, stratify: IntoKeys, group: IntoKeys, id: IntoKeys, seed: int
    ) -> None:
        check_whole("seed", seed, at_least=0)
        self.seed = int(seed)
        self.stratify = _identifying(schema, "stratify", stratify)
        self.id = _identifying(schema, "id", id)
        self._group = _identifying(schema, "group", group)

    def group(self, table: pl.DataFrame) -> list[Column]:
        """Rows that share a `row` are samples of one item, which is then their group."""
        items = table.get_column("row", default=pl.Series()).drop_nulls()
        if self._group or items.n_unique() == len(items):
            return self._group
        return _identifying(table.schema, "group", "row")


def _identifying(schema: pl.Schema, argument: str, value: IntoKeys) -> list[Column]:
    columns = [resolve_column(schema, argument, item) for item in one_or_more(value)]
    for column in columns:
        dtype = column.dtype
        others = (pl.Boolean, pl.Binary, pl.Date, pl.Datetime, pl.Null)
        if not (is_text(dtype) or dtype.is_numeric() or dtype.base_type() in others):
            raise EvalError(
                f"The {column} is {dtype}, and {argument}= takes text, whole numbers, Booleans or "
                f"dates. Convert it, or pass a list of such columns."
            )
    return columns


def column_values(table: pl.DataFrame, column: Column) -> pl.Series:
    """The column's value in each row."""
    values = table.select(column.expr).to_series()
    if len(values) != len(table):
        raise EvalError(
            f"The {column} gives {len(values):,} values for {len(table):,} rows. "
            "Pass an expression with one value per row."
        )
    return values


def require_unassigned(schema: pl.Schema, verb: str, *adds: str) -> None:
    """Refuse to overwrite a column, or to assign the copies of a row separately."""
    for name in adds:
        if name in schema:
            raise EvalError(
                f"The frame already has a column {name!r}, which {verb} adds. Drop it to assign "
                f"afresh, or keep it with rename({{{name!r}: 'old_{name}'}})."
            )
    for name in STACKED:
        if name in schema:
            raise EvalError(
                f"The column {name!r} marks a frame with several copies of each row, which {verb} "
                "would put on both sides. Filter to one copy and drop the column, or rename it if "
                "it means something else."
            )


def require_single_rows(table: pl.DataFrame) -> None:
    if "y_count" in table.columns and (table["y_count"].cast(pl.Float64, strict=False) > 1).any():
        raise EvalError(
            "The column 'y_count' has counts above 1, and a protocol assigns single rows. "
            "Use the data from before it was aggregated, or rename the column."
        )


def outside_quarantine(table: pl.DataFrame) -> pl.Series:
    """Whether each row may be used: all but those whose `split` is test."""
    if "split" not in table.columns:
        return pl.repeat(True, len(table), eager=True)
    return parts_of(table) != "test"
