"""Class labels: which values can be one, and which are more likely a slip.

`classes=` vouches for those that it lists.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from math import isfinite
from numbers import Real
from typing import Any, Literal, TypeAlias
from unicodedata import category, normalize

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._inputs.checks import MANY_ROWS
from polars_eval._inputs.columns import GIVE_NULL_VALUES, Column, is_text

Label: TypeAlias = str | int | float | bool
Seen: TypeAlias = Mapping[Column, Collection[Label]]

# How R, spreadsheets and databases write a missing value. read_csv keeps these as text.
MISSING_MARKERS = ("NA", "<NA>", "N/A", "#N/A", "NULL", "null", "NaN", "nan", "#VALUE!", "#REF!")
# Unlike those, each of these is a real class in some log, such as one of characters.
_MAY_MARK_MISSING = {"?", "-", "--", ".", "\\N", "n/a", "NaT", "(null)", "<null>", "#DIV/0!"}
_QUICKER_IN_PYTHON = 4000  # values, than a query
_SENTINELS = {-1, -99, -100, -999, -9999}
_DECORATION = ".*`'\""
_LISTED_ITEM = r"""[^\[\]{}'",\s](?:[^\[\]{}'",]*[^\[\]{}'",\s])?"""
_OR_LIST = " If they are real classes, list them in classes=."
CLEANING = (
    '.str.normalize("NFKC").str.replace_all(r"[\\p{Cc}\\p{Cf}]", "").str.replace_all(r"\\s+", " ")'
    ".str.strip_chars()"
)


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


def dtype_of_labels(columns: Iterable[Column], named: Iterable[object]) -> pl.DataType:
    """For a column that has no dtype of labels: that of the other columns, or the arguments'."""
    dtypes = chain((c.dtype for c in columns), (pl.Series([x], strict=False).dtype for x in named))
    return next((dtype for dtype in dtypes if dtype != pl.Null), pl.Int64())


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
    if values.dtype.is_integer() or values.dtype == pl.Boolean:
        ends = sorted({int(end) for end in (values.min(), values.max()) if isinstance(end, int)})
        if not ends or ends[-1] - ends[0] <= 1:  # with nothing between them to look for
            return list(ends)
    values = values if len(values) < _QUICKER_IN_PYTHON else values.unique()
    if values.dtype.is_integer() and len(values) >= _QUICKER_IN_PYTHON:
        return values.drop_nulls().sort().to_list()
    if len(values) < _QUICKER_IN_PYTHON or not values.dtype.is_float():
        found = set(values.to_list()) - {None}
        if kind_of(column) == "text":
            return list(found)
        if all(isfinite(value) and value == int(value) for value in found):
            return list(map(int, found))
    if values.dtype.is_float():
        require_no_nan(column, values)
    if len(fractions := values.filter(values.cast(pl.Float64) % 1 != 0).unique()):
        raise EvalError(
            f"The {column} holds fractions, such as {listing(fractions.sort().head(3))}, and "
            "a class is a whole number or text. Pass probabilities as score=. For a numeric "
            'prediction, ask for a metric such as "rmse", or for metrics="regression".'
        )
    return [int(value) for value in values.drop_nulls()]


def require_no_nan(column: Column, values: pl.Series) -> None:
    if values.is_nan().any():
        raise EvalError(
            f"The {column} holds NaN. To leave those rows out, pass "
            f"{column.argument}={column.code}.fill_nan(None)."
        )


def as_seen(label: str) -> str:
    """What a reader makes out: no invisible characters, one Unicode form, and single spaces."""
    if not (label.isascii() and label.isprintable()):
        label = "".join(
            c for c in normalize("NFKC", label) if c.isspace() or category(c) not in ("Cc", "Cf")
        )
    return " ".join(label.split())


def look_alikes(values: pl.Series) -> list[str]:
    """Two texts that print alike, or none."""
    texts = values.unique().drop_nulls().cast(pl.String)
    first_seen: dict[str, str] = {}
    unusual = texts.filter(texts.str.contains(r"[^ -~]|^ | $|  ")).sort().to_list()
    plain = texts.filter(texts.is_in([as_seen(text) for text in unusual])).to_list()
    for text in (*plain, *unusual):
        if (other := first_seen.setdefault(as_seen(text), text)) != text:
            return [other, text]
    return []


def require_clean(
    labels: Collection[str], columns: Sequence[Column], *, also: str | None, or_list: str = _OR_LIST
) -> None:
    """Refuse blanks, two spellings of one label, and a header. `also` joins the comparison."""
    where, code = " or ".join(f"the {column}" for column in columns), columns[0].code
    if blank := sorted(x for x in labels if not x.strip() or x.strip() in MISSING_MARKERS):
        raise EvalError(
            f"{listing(blank)} in {where} is empty or marks a missing value. Make it null, with "
            f"read_csv(null_values={blank!r}) or {code}.replace({blank!r}, None).{or_list}"
        )
    spellings = defaultdict(set)
    for label in labels if also is None else (*labels, also):
        spellings[as_seen(label).casefold()].add(label)
    for alike in sorted(sorted(group) for group in spellings.values() if len(group) > 1):
        if also in alike and also not in labels:
            raise EvalError(f"positive={also!r} is not in {where}. {suggestion(also, labels)}")
        if len(set(map(as_seen, alike))) < len({x.strip() for x in alike}):
            raise EvalError(
                f"The labels {alike!a} in {where} look alike: they differ only in invisible "
                f"characters, spaces or Unicode form. Clean each column, as in {code}{CLEANING}."
                f"{or_list}"
            )
        # Only upper case makes one of "Straße" and "STRASSE".
        case = "lower" if len({label.strip().lower() for label in alike}) == 1 else "upper"
        raise EvalError(
            f"The labels {listing(alike)} in {where} differ only in case or spaces. Clean each "
            f"column, as in {code}.str.strip_chars().str.to_{case}case().{or_list}"
        )
    if len(labels) > 2 and all(column.name in labels for column in columns):
        raise EvalError(
            f"The name {columns[0].name!r} is also a label in {where}, as when a header row is "
            f"repeated. Filter those rows out.{or_list}"
        )


def require_distinct_folds(column: Column, values: pl.Series) -> None:
    """Refuse values that would make a fold of their own by accident."""
    if is_text(column.dtype):
        require_clean(values.drop_nulls().unique().to_list(), [column], also=None, or_list="")
    elif column.dtype.is_float():
        require_no_nan(column, values)


def require_no_markers(seen: Seen, rows: int) -> None:
    """A label that other tools write for "missing", if it is alone of its sort and on one side."""
    labels = set().union(*seen.values())
    markers = labels & (_MAY_MARK_MISSING | _SENTINELS)
    # -1 is a class beside 1 and, as far as a few rows can tell, in a scale of -1, 0 and 1.
    if 0 not in labels or len(labels) < (3 if rows >= MANY_ROWS else 4):
        markers.discard(-1)
    if not markers or any(map(_is_odd, labels - markers)):
        return
    sides = [
        {x for c, own in seen.items() if c.argument == side for x in own}
        for side in ("truth", "pred")
    ]
    for column, own in seen.items():
        if found := sorted(markers.intersection(own) - (sides[0] & sides[1])):
            raise EvalError(
                f"{listing(found)} in the {column} would count as a class, but may mark a missing "
                f"value. Make it null with {column.code}.replace({found!r}, None).{_OR_LIST}"
            )


def _is_odd(label: Label) -> bool:
    return not any(map(str.isalnum, label)) if isinstance(label, str) else label < 0


def require_no_printed_lists(truth: Column, labels: Collection[Label]) -> None:
    """A CSV file holds a List as text. Bins such as "[0, 10]" differ in that each has two ends."""
    texts = [x for x in labels if isinstance(x, str) and x[:1] + x[-1:] in ("[]", "{}")]
    if len(texts) < max(len(labels), 2):
        return
    are_marks = all(set(text[1:-1].replace(",", " ").split()) <= {"0", "1"} for text in texts)
    are_quoted = any(quote in texts[0] for quote in "'\"")
    if are_marks or are_quoted or {text.count(",") for text in texts} not in ({0}, {1}):
        parsed = f"{truth.code}.str.extract_all({_LISTED_ITEM!r})"
        if are_marks:
            parsed = f'{truth.code}.str.extract_all("[01]").cast(pl.List(pl.Int8)).list.to_array(K)'
        raise EvalError(
            f"The {truth} holds lists as text, such as {min(texts)!r}, and each would count as a "
            f"class. For a multilabel log, pass truth={parsed}, and the same for pred=.{_OR_LIST}"
        )


def require_one_coding(truth: Column, pred: Column, seen: Seen, rows: int) -> None:
    """Truth and prediction must name the same classes in the same way."""
    actual, predicted = set(seen[truth]), set(seen[pred])
    texts = (label for label in predicted - actual if isinstance(label, str))
    if found := sorted(text for text in texts if text.strip(_DECORATION) in actual):
        raise EvalError(
            f"{listing(found)} in the {pred} is a class but for its punctuation, and would count "
            f"as wrong. Pass pred={pred.code}.str.strip_chars({_DECORATION!r}).{_OR_LIST}"
        )
    if len(actual) < 2 or not predicted or rows < MANY_ROWS or actual == predicted:
        return
    size = len(actual)
    numberings = (set(range(size)), set(range(1, size + 1))), ({-1, 1}, {0, 1})
    # One number alone may be a constant guess, but text says what it is.
    if actual.isdisjoint(predicted) and (len(predicted) > 1 or is_text(pred.dtype)):
        verdict = "share no label, so every row would count as wrong"
    elif (actual, predicted) in numberings or (predicted, actual) in numberings:
        verdict = "seem to number the classes differently"
    else:
        return
    raise EvalError(
        f"The {truth} and the {pred} {verdict}. One holds {listing(sorted(actual))} and the other "
        f"{listing(sorted(predicted))}. Rename the predictions with "
        f"pred={pred.code}.replace_strict(...).{_OR_LIST}"
    )
