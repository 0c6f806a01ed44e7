"""Class labels: which values can be equal, and which look like mistakes."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from numbers import Real
from typing import Any, Literal, TypeAlias
from unicodedata import category, normalize

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._inputs.columns import GIVE_NULL_VALUES, Column, is_text

Label: TypeAlias = str | int | float | bool

# How R, spreadsheets and databases write a missing value. read_csv keeps these as text.
MISSING_MARKERS = ("NA", "<NA>", "N/A", "#N/A", "NULL", "null", "NaN", "nan", "#VALUE!", "#REF!")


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
        _require_no_nan(column, values)
    if values.dtype.is_float() or values.dtype.is_decimal():
        fractions = values.filter(values.cast(pl.Float64) % 1 != 0)
        if len(fractions):
            raise EvalError(
                f"The {column} holds fractions, such as {listing(fractions.sort().head(3))}, and "
                "a class is a whole number or text. Pass probabilities as score=. For a numeric "
                'prediction, ask for a metric such as "rmse", or for metrics="regression".'
            )
    return [int(value) for value in values]


def require_distinct_folds(column: Column, values: pl.Series) -> None:
    """Refuse values that would make a fold of their own by accident."""
    if is_text(column.dtype):
        require_clean(values.drop_nulls().unique().to_list(), [column], also=None, or_list="")
    elif column.dtype.is_float():
        _require_no_nan(column, values)


def _require_no_nan(column: Column, values: pl.Series) -> None:
    if values.is_nan().any():
        raise EvalError(
            f"The {column} holds NaN. To leave those rows out, pass "
            f"{column.argument}={column.code}.fill_nan(None)."
        )


def as_seen(label: str) -> str:
    if label.isascii() and label.isprintable():
        return label
    return "".join(c for c in normalize("NFC", label) if category(c) not in ("Cc", "Cf"))


def require_clean(
    labels: Collection[str],
    columns: Sequence[Column],
    *,
    also: str | None,
    or_list: str = " If they are real classes, list them in classes=.",
) -> None:
    """Refuse text that is more likely a slip than a class. `also` joins the comparison."""
    where = " or ".join(f"the {column}" for column in columns)
    if blank := sorted(x for x in labels if not x.strip() or x.strip() in MISSING_MARKERS):
        raise EvalError(
            f"{listing(blank)} in {where} is empty or marks a missing value. Make it null, with "
            f"read_csv(null_values={blank!r}) or {columns[0].code}.replace({blank!r}, None)."
            f"{or_list}"
        )
    spellings = defaultdict(set)
    for label in labels if also is None else (*labels, also):
        spellings[as_seen(label).strip().casefold()].add(label)
    for alike in sorted(sorted(group) for group in spellings.values() if len(group) > 1):
        if also in alike and also not in labels:
            raise EvalError(f"positive={also!r} is not in {where}. {suggestion(also, labels)}")
        if len({as_seen(label).strip() for label in alike}) < len({x.strip() for x in alike}):
            raise EvalError(
                f"The labels {alike!a} in {where} differ only in invisible characters or Unicode "
                f"form. Clean each column, as in {columns[0].code}.str.normalize()"
                f'.str.replace_all(r"[\\p{{Cc}}\\p{{Cf}}]", "").{or_list}'
            )
        # Only upper case makes one of "Straße" and "STRASSE".
        case = "lower" if len({label.strip().lower() for label in alike}) == 1 else "upper"
        raise EvalError(
            f"The labels {listing(alike)} in {where} differ only in case or spaces. Clean each "
            f"column, as in {columns[0].code}.str.strip_chars().str.to_{case}case().{or_list}"
        )
    if len(labels) > 2 and all(column.name in labels for column in columns):
        raise EvalError(
            f"The name {columns[0].name!r} is also a label in {where}, as when a header row is "
            f"repeated. Filter those rows out.{or_list}"
        )
