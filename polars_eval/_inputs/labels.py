"""Class labels: which values can be one, and which can be equal."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._inputs.columns import GIVE_NULL_VALUES, Column, is_text

Label: TypeAlias = str | int | float | bool


def kind_of(column: Column) -> Literal["text", "number"]:
    if is_text(column.dtype):
        return "text"
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        return "number"
    ways = {pl.List: "list.contains(label)", pl.Array: "arr.get(0)", pl.Struct: "struct[0]"}
    way = ways.get(column.dtype.base_type(), "cast(pl.String)")
    raise EvalError(
        f"The {column} is {column.dtype}, but a class is text, a Boolean or a whole number. "
        f"Convert it to one label per row, as in {column.argument}={column.code}.{way}."
    )


def require_comparable(truth: Column, pred: Column) -> None:
    if kind_of(truth) == kind_of(pred):
        return
    text = truth if kind_of(truth) == "text" else pred
    raise EvalError(
        f"The {truth} is {truth.dtype} and the {pred} is {pred.dtype}, so they are never equal. "
        f"Convert one, as in {text.argument}={text.code}.cast(pl.Int64); a score goes in score=. "
        f"{GIVE_NULL_VALUES}."
    )


def as_label(truth: Column, value: Any, argument: str) -> Label:
    """A class that the user names, as a plain value of the truth's kind."""
    if getattr(value, "ndim", None) == 0:  # a NumPy scalar
        value = value.item()
    if kind_of(truth) == "text" and isinstance(value, str):
        if isinstance(truth.dtype, pl.Enum) and value not in truth.dtype.categories:
            advice = suggestion(value, truth.dtype.categories.to_list())
            raise EvalError(f"{value!r} in {argument} is not in the Enum of the {truth}. {advice}")
        return value
    if kind_of(truth) == "number" and isinstance(value, Real) and value % 1 == 0:
        label = int(value)  # type: ignore[call-overload]
        if fits(truth.dtype, label):
            return bool(label) if truth.dtype == pl.Boolean else label
    raise EvalError(
        f"{value!r} in {argument} cannot be a class of the {truth}, which is {truth.dtype}. "
        f"Write the class as the column holds it, or cast the column. {GIVE_NULL_VALUES}."
    )


def as_labels(truth: Column, values: Sequence[Any], argument: str) -> tuple[Label, ...]:
    """`as_label` for each. Plain integers fit where their extremes do, which is quick to see."""
    if truth.dtype.is_integer() and values and all(type(value) is int for value in values):
        for extreme in (min(values), max(values)):
            as_label(truth, extreme, argument)
        return tuple(values)
    return tuple(as_label(truth, value, argument) for value in values)


def text_of(label: Label) -> str:
    """A label as text that is equal across dtypes: True, 1 and 1.0 are all "1"."""
    return label if isinstance(label, str) else str(int(label))


def label_of_field(truth: Column, field: str, of: str = "the score") -> Label:
    """The class that a Struct field is named after."""
    if kind_of(truth) == "text":
        return as_label(truth, field, f"{of}'s fields")
    digits = {"true": "1", "false": "0"}.get(field.lower(), field.removesuffix(".0"))
    is_number = digits.removeprefix("-").isdecimal()
    return as_label(truth, int(digits) if is_number else field, f"{of}'s fields")


def fits(dtype: pl.DataType, label: Label) -> bool:
    if dtype == pl.Boolean:
        return label in (0, 1)
    if isinstance(label, int) and abs(label) >= 2**127:
        return False
    return pl.Series([label]).cast(dtype, strict=False).null_count() == 0


def distinct_labels(column: Column, values: pl.Series) -> list[Label]:
    """The distinct values of a column of classes, as text or integers."""
    if len(values) < 100 and not (values.dtype.is_float() or values.dtype.is_decimal()):
        found = set(values.to_list()) - {None}  # quicker than a query
        return list(found if kind_of(column) == "text" else map(int, found))
    values = values.unique().drop_nulls()
    if kind_of(column) == "text":
        return values.to_list()
    if values.dtype.is_float():
        require_no_nan(column, values)
    if values.dtype.is_float() or values.dtype.is_decimal():
        fractions = values.filter(values.cast(pl.Float64) % 1 != 0)
        if len(fractions):
            raise EvalError(
                f"The {column} holds fractions, such as {listing(fractions.sort().head(3))}, and "
                "a class is a whole number or text. Pass probabilities as score=. For a numeric "
                'prediction, ask for a metric such as "rmse", or for metrics="regression".'
            )
    return [int(value) for value in values]


def require_no_nan(column: Column, values: pl.Series) -> None:
    if values.is_nan().any():
        raise EvalError(
            f"The {column} holds NaN. To leave those rows out, pass "
            f"{column.argument}={column.code}.fill_nan(None)."
        )
