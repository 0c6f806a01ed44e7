"""One argument, a name or an expression, resolved against a schema."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._plans import with_dtypes

IntoColumn: TypeAlias = str | pl.Expr

OTHER_LENGTH = (
    "Each input needs one value for each row. To leave rows out, filter the frame, or make them "
    "null with pl.when(...).then(...)."
)
GIVE_NULL_VALUES = 'If missing values made it text, give read_csv null_values=["NA", "#N/A"]'
DEFAULT_NAMES = ("y_true", "y_pred", "y_score", "y_weight", "y_count")


@dataclass(frozen=True, eq=False)
class Column:
    """An input: what it is called, how to compute it, and its dtype."""

    argument: str
    name: str
    expr: pl.Expr
    dtype: pl.DataType
    narrowed: bool = False  # whether it is 128-bit integers read as Float64, since NumPy has none
    exact: pl.Expr | None = None  # as it came, where a cast to Float64 may have lost digits

    def __str__(self) -> str:
        return f"{self.argument} column {self.name!r}"

    @property
    def code(self) -> str:
        """The column as the user would write it, for the fix in a message."""
        return f"pl.col({self.name!r})"

    @property
    def source(self) -> str | None:
        """The frame's column that it comes from, unless it combines several."""
        roots = set(self.expr.meta.root_names())
        return roots.pop() if len(roots) == 1 else None


def one_or_more(value: object) -> list[Any]:
    """The items of an argument that takes one or a list. None is none."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def is_text(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.String | pl.Categorical | pl.Enum)


def instance(dtype: Any) -> pl.DataType:
    """A nested dtype may hold its inner one as a class."""
    return pl.Schema({"": dtype})[""]


def is_pattern(name: str) -> bool:
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def named(name: str) -> pl.Expr:
    """The column of exactly this name. `pl.col` would read `*` and `^...$` as patterns."""
    return pl.col(f"^{pl.escape_regex(name)}$") if is_pattern(name) else pl.col(name)


def may_change_length(value: pl.Expr, schema: pl.Schema) -> bool:
    meta = value.meta
    if meta.is_column() or (not meta.root_names() and "len()" in str(value)):  # as row numbers are
        return False
    return not (meta.is_length_preserving(schema=schema) or meta.is_scalar(schema=schema))


def fields_of(struct: pl.Expr, count: int) -> list[pl.Expr]:
    """A Struct's fields by position, since their names could read as patterns too."""
    names = [str(index) for index in range(count)]
    return [struct.struct.rename_fields(names).struct.field(name) for name in names]


def resolve_column(schema: pl.Schema, argument: str, value: object) -> Column:
    if isinstance(value, str):
        require_column(schema, argument, value)
        if schema[value] == pl.Object:
            raise EvalError(
                f"The {argument} column {value!r} holds Python objects, values of mixed types, or "
                "times at a fixed offset such as +05:30, which Polars has no time zone for. "
                "Convert them first: in pandas with astype(), or dt.tz_convert() to a named zone."
            )
        return Column(argument, value, named(value), schema[value])
    if not isinstance(value, pl.Expr):
        raise EvalError(
            f"{argument}= takes a column name or an expression, not {type(value).__name__}. "
            "Add the values to the frame with with_columns(), and pass that column's name."
        )
    outputs = output_schema(schema, argument, value)
    if len(outputs) != 1:
        raise EvalError(f"{argument}= must select one column, but {value} selects {len(outputs)}.")
    [(name, dtype)] = outputs.items()
    return Column(argument, name, value, dtype)


def output_schema(schema: pl.Schema, argument: str, expr: pl.Expr) -> pl.Schema:
    try:
        return pl.LazyFrame(schema=schema).select(expr).collect_schema()
    except pl.exceptions.PolarsError as error:
        for name in expr.meta.root_names():
            require_column(schema, argument, name)
        raise EvalError(f"{argument}= does not fit the frame: {error}") from error


def sources_of(schema: pl.Schema, expr: pl.Expr) -> set[str]:
    """The frame's columns that an expression reads, through selectors and patterns too."""
    names: set[str] = set()

    def note(expanded: list[tuple[pl.Expr, pl.DataType]]) -> pl.Expr:
        names.update(expanded[0][0].meta.root_names())
        return pl.len()

    pl.LazyFrame(schema=schema).select(
        with_dtypes([pl.struct(pl.len().alias(" "), expr)], note)
    ).collect_schema()
    return names


def require_column(schema: pl.Schema, argument: str, name: str) -> None:
    if name not in schema:
        raise EvalError(f"The frame has no column {name!r} for {argument}=. {advice(schema, name)}")


def advice(schema: pl.Schema, name: str) -> str:
    """What to do about a column that is not there, which a misread CSV file often explains."""
    names = schema.names()
    if len(names) == 1 and any(mark in names[0] for mark in ";\t|"):
        return f"Its only column is {names[0]!r}: give read_csv the right separator=."
    nearest = _nearest(name, names)
    if any("\r" in column for column in names):
        return f'{nearest} A name holds a line break: give read_csv eol_char="\\r".'
    if name in map(str.strip, names):
        return f"{nearest} Trim the names with rename(str.strip)."
    if "_duplicated_0" in names:
        return f"{nearest} If a title stands above the header, give read_csv skip_rows=."
    return nearest


def _nearest(name: str, names: list[str]) -> str:
    """'y_pred' is spelt much like 'y_true', but in its place would make any model perfect."""
    if name not in DEFAULT_NAMES:
        return suggestion(name, names)
    others = tuple(default for default in DEFAULT_NAMES if default != name)
    free = [column for column in names if not column.strip().casefold().startswith(others)]
    return suggestion(name, free) if free else f"Its columns are {listing(names)}."


def has_default(schema: pl.Schema, name: str) -> bool:
    """Whether an optional default column is there. Passing over a misspelt one would go unseen."""
    if name in schema:
        return True
    for column in schema:
        if column.strip().casefold() == name:
            raise EvalError(
                f"The column {column!r} is read only under the exact name {name!r}. Use it with "
                f"rename({{{column!r}: {name!r}}}), or drop it."
            )
    return False


def require_numeric(column: Column) -> None:
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return
    fix = f"Convert it first, as in {column.argument}={column.code}.cast(pl.Float64)."
    if column.dtype.is_nested():
        fix = "Give each number a row of its own with explode(), or a column with unnest()."
    elif is_text(column.dtype):
        fix = (
            'If it came from a CSV file, give read_csv null_values=["NA", "#N/A"] for the markers '
            "of missing values, or decimal_comma=True for numbers like 0,5. Take thousands "
            "separators out with str.replace_all(). "
            f"filter({column.code}.cast(pl.Float64, strict=False).is_null()) shows the rows that "
            f"are not numbers. If there are none: {fix}"
        )
    raise EvalError(f"The {column} must hold numbers, but is {column.dtype}. {fix}")
