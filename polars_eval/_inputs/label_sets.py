"""A truth or prediction with any number of labels a row: a List of them, or multi-hot.

In the rows, every form is a List of labels. So nothing ever grows with rows × possible labels.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.arguments import IntoClasses, Needs
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, fields_of, instance, is_text
from polars_eval._inputs.labels import (
    Label,
    as_labels,
    dtype_of_labels,
    fits,
    kind_of,
    label_of_field,
    require_comparable,
)

FOR_LISTS = "For a List, apply that to pl.element() in list.eval(), and drop the nulls."


@dataclass(frozen=True, eq=False)
class LabelSets:
    """The columns of a multilabel log, as the user gave them."""

    truth: Column
    preds: Sequence[Column]
    was_one_class: bool = False  # whether the truth is a single class, made a List here

    def __post_init__(self) -> None:
        for pred in self.preds:
            if pred.dtype != pl.Null and self.truth.dtype != pl.Null:
                _require_both_sets(self.truth, pred)

    @property
    def columns(self) -> list[Column]:
        return [self.truth, *self.preds]

    @property
    def has_fields(self) -> bool:
        return any(column.dtype == pl.Struct for column in self.columns)

    def require_fit(self, positive: Label | None, needs: Needs) -> None:
        """Refuse what asks for one class a row."""
        asked = needs.one_label or needs.matrix
        if self.was_one_class and asked:
            raise EvalError(
                f"{asked} needs one class a row, and a threshold for each class can flag several. "
                "Name one class in positive=, or leave out threshold=."
            )
        if asked:
            raise EvalError(
                f"{asked} needs one class a row, and the {self.truth} is multilabel. "
                f"{_ask_one(self.truth)}"
            )
        if positive is not None or needs.binary:
            raise EvalError(
                f"The {self.truth} is multilabel, so it has no one positive class. Pass "
                f'average="macro" or "micro", and no positive=. {_ask_one(self.truth)}'
            )

    def require_no_marks(self, label: Column, classes: IntoClasses) -> None:
        """Lists of numbers cannot hold the texts in `classes`, so they are likely multi-hot."""
        if kind_of(label) == "number" and isinstance(next(iter(classes or ()), None), str):
            column = next(column for column in self.columns if column.dtype == pl.List)
            raise EvalError(
                f"The {column} is {column.dtype}, but classes= is text. A List holds a row's "
                f"labels: pass {column.code}.list.to_array(K) if it is multi-hot."
            )

    def label(self, named: Iterable[object]) -> Column:
        """The truth as one of its labels. Multi-hot has no dtype for them, so others give it."""
        items = [_item(column) for column in self.columns if column.dtype == pl.List]
        items = [item for item in items if item.dtype != pl.Null]
        with about_lists():
            for item in items:
                require_comparable(items[0], item)
        fields = [name for column in self.columns for name in _field_names(column)]
        fields = [name for name in fields if not name.removeprefix("-").isdecimal()]
        return replace(self.truth, dtype=dtype_of_labels(items, (*named, *fields[:1])))

    def declared(self, label: Column, listed: Sequence[Label] | None) -> tuple[Label, ...] | None:
        """The labels in order, where `classes=` or a multi-hot column names them all."""
        of_fields = (_labels_of_fields(label, c) for c in self.columns if c.dtype == pl.Struct)
        widths = [c.dtype.size for c in self.columns if isinstance(c.dtype, pl.Array)]
        if listed is not None or not widths:
            return next(of_fields, None) if listed is None else tuple(listed)
        if kind_of(label) == "text" or not fits(label.dtype, widths[0] - 1):
            array = next(column for column in self.columns if column.dtype == pl.Array)
            _require_marks(array, _item(array).dtype)
            raise EvalError(
                f"The {array} is multi-hot, and its places do not say which label is which. "
                "Pass classes=, in the order of each Array."
            )
        return as_labels(label, range(widths[0]), f"the {self.truth}")

    def as_lists(self, classes: Classes) -> list[Column]:
        """The truth and each prediction as Lists of one dtype."""
        lists = [_as_list(column, classes) for column in self.columns]
        items = {_item(column).dtype for column in lists}
        dtype = pl.List(classes.truth.dtype if len(items) == 1 else _holding(items))
        return [
            column if column.dtype == dtype else replace(column, expr=column.expr.cast(dtype))
            for column in lists
        ]


@contextmanager
def about_lists() -> Iterator[None]:
    """The checks on single labels word their fixes for a column of those."""
    try:
        yield
    except EvalError as error:
        if "pl.col(" not in str(error):
            raise
        raise EvalError(f"{error} {FOR_LISTS}") from None


def is_label_set(column: Column) -> bool:
    return isinstance(column.dtype, pl.List | pl.Array | pl.Struct)


def as_set(label: Column) -> Column:
    """A single class as a List of one."""
    wrapped = pl.when(label.expr.is_not_null()).then(pl.concat_arr(label.expr).arr.to_list())
    return replace(label, expr=wrapped, dtype=pl.List(label.dtype))


def _ask_one(truth: Column) -> str:
    if isinstance(truth.dtype, pl.Struct):
        example = f"struct.field({truth.dtype.fields[0].name!r})"
    else:
        example = "arr.get(0)" if truth.dtype == pl.Array else "list.contains(label)"
    return f"Ask about one label with truth={truth.code}.{example}, and its own pred= or score=."


def _require_both_sets(truth: Column, pred: Column) -> None:
    if is_label_set(truth) == is_label_set(pred):
        return
    single, several = (pred, truth) if is_label_set(truth) else (truth, pred)
    one = {pl.List: ".list.first()", pl.Array: ".arr.arg_max()"}.get(several.dtype.base_type())
    other = (
        f" If each row has one class, pass {several.argument}={several.code}{one}." if one else ""
    )
    raise EvalError(
        f"The {several} is {several.dtype}, but the {single} holds a single label. To compare "
        f"sets, pass {single.argument}=pl.concat_list({single.name!r}).list.drop_nulls().{other} "
        "Scores go in score=."
    )


def _item(column: Column) -> Column:
    assert isinstance(column.dtype, pl.List | pl.Array)
    return replace(column, dtype=instance(column.dtype.inner))


def _field_names(column: Column) -> list[str]:
    return list(column.dtype.to_schema()) if isinstance(column.dtype, pl.Struct) else []


def _labels_of_fields(label: Column, struct: Column) -> tuple[Label, ...]:
    return tuple(label_of_field(label, name, f"the {struct}") for name in _field_names(struct))


def _holding(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    """A dtype in which labels of all these stay what they are."""
    dtypes = list(dtypes)
    if any(map(is_text, dtypes)):
        return pl.String()
    if any(dtype.is_float() or dtype.is_decimal() for dtype in dtypes):
        return pl.Float64()
    return pl.Int128() if {pl.UInt64, pl.Int128, pl.UInt128} & set(dtypes) else pl.Int64()


def _as_list(column: Column, classes: Classes) -> Column:
    dtype = pl.List(classes.truth.dtype)
    if column.dtype in (pl.Null, pl.List(pl.Null)):
        return replace(column, expr=column.expr.cast(dtype), dtype=dtype)
    if column.dtype == pl.List:
        return column
    from polars_eval._inputs.matrices import marked_labels

    assert classes.declared is not None
    labels, marks = _marks(column, classes)
    convert = partial(marked_labels, column, classes.series(labels))
    return replace(column, expr=marks.map_batches(convert, dtype, is_elementwise=True), dtype=dtype)


def _marks(column: Column, classes: Classes) -> tuple[Sequence[Label], pl.Expr]:
    """A multi-hot column's labels in its own order, and an Array of its marks."""
    declared = classes.declared or ()
    if isinstance(column.dtype, pl.Array):
        _require_marks(column, _item(column).dtype)
        if column.dtype.size != len(declared):
            raise EvalError(
                f"The {column} has {column.dtype.size:,} places a row, but there are "
                f"{len(declared):,} labels: {listing(declared)}. Give every multi-hot column and "
                "classes= one place per label. For an Array of labels, pass "
                f"{column.code}.arr.to_list()."
            )
        return declared, column.expr
    assert isinstance(column.dtype, pl.Struct)
    for field in column.dtype.fields:
        _require_marks(column, instance(field.dtype))
    labels = _labels_of_fields(classes.truth, column)
    if len(labels) != len(declared) or set(labels) != set(declared):
        raise EvalError(
            f"The {column} has the fields {listing(labels)}, but the labels are "
            f"{listing(declared)}. Give it one field for each."
        )
    fields = fields_of(column.expr, len(labels))
    return labels, pl.concat_arr([field.cast(pl.Float32) for field in fields])


def _require_marks(column: Column, dtype: pl.DataType) -> None:
    if not (dtype.is_integer() or dtype.is_float() or dtype in (pl.Boolean, pl.Null)):
        as_list = f"{column.code}.arr.to_list()" if column.dtype == pl.Array else "a List"
        raise EvalError(
            f"The {column} holds {dtype}, but an Array or a Struct is multi-hot, of Booleans or "
            f"0/1. For the labels themselves, pass {as_list}."
        )
