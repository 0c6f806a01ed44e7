"""Row by row work on a score or a mark for each class. Each function takes a batch of rows."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._errors import EvalError, listing
from polars_eval._inputs.checks import ROUNDINGS, SUM_TOLERANCE
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label, text_of

_SCORES_IN_CACHE = 2**17


def _own(scores: Array, actual: Array) -> Array:
    return np.take_along_axis(scores, actual[:, None], axis=1)


def _count(marks: Array) -> Array:
    return np.asarray(np.bitwise_count(np.packbits(marks, axis=1)).sum(axis=1))


def _squared_error(scores: Array, actual: Array) -> Array:
    errors = scores.astype(np.float64)
    errors[np.arange(len(errors)), actual] -= 1
    return np.asarray(np.einsum("ij,ij->i", errors, errors))


def _is_excessive(scores: Array, _: Array) -> Array:
    """Whether a row sums to more above 1 than the rounding of its scores explains."""
    excess = scores.sum(axis=1, dtype=np.result_type(scores, np.float32)) - (1 + SUM_TOLERANCE)
    suspects = scores[excess > 0]
    rounded = [np.isclose(suspects, suspects.round(places), 1e-6, 0) for places in ROUNDINGS]
    slack = np.select(rounded, list(ROUNDINGS.values())) * (suspects > 0)
    excess[excess > 0] -= slack.sum(axis=1)
    return np.asarray(excess > 0)


# From a block of scores and each row's actual class, a value for each row.
_SUMMARIES: Mapping[str, Callable[[Array, Array], Array]] = {
    "own": lambda scores, actual: _own(scores, actual)[:, 0],
    "above": lambda scores, actual: _count(scores > _own(scores, actual)),
    "tied": lambda scores, actual: _count(scores == _own(scores, actual)),
    "squared_error": _squared_error,
    "highest": lambda scores, _: scores.max(axis=1),
    "lowest": lambda scores, _: scores.min(axis=1),
    "excessive": _is_excessive,
    "pred": lambda scores, _: scores.argmax(axis=1),
}


def summarise(names: Mapping[str, str], dtype: pl.Struct, rows: pl.Series) -> pl.Series:
    """Values of each row of a Struct of `scores` and `actual`; null where a score is.

    `names` maps each of the summaries to its field in the result.
    """
    scores, actual = rows.struct.unnest()
    matrix, positions = scores.to_numpy(), actual.fill_null(0).to_numpy()
    found = {name: np.empty(len(rows)) for name in names}
    step = max(1, _SCORES_IN_CACHE // scores.dtype.size)  # type: ignore[attr-defined]
    with np.errstate(all="ignore"):  # bad scores are for the checks to report
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            for name, values in found.items():
                values[block] = _SUMMARIES[name](matrix[block], positions[block])
    table = pl.DataFrame({names[name]: values for name, values in found.items()})
    if scores.has_nulls() or scores.arr.explode(empty_as_null=False).has_nulls():
        whole = scores.arr.to_list().list.drop_nulls().list.len() == matrix.shape[1]
        table = table.select(pl.when(whole).then(pl.all()))
    return table.cast(dtype.to_schema()).to_struct()  # type: ignore[arg-type]


def place_by_label(
    column: str, classes: Sequence[Label], dtype: pl.Array, lists: pl.Series
) -> pl.Series:
    """Lists of {label, score} as an Array in the order of `classes`. A class left out scores 0."""
    entries = (
        lists.to_frame("entry")
        .with_row_index("row")
        .explode("entry", empty_as_null=False, keep_nulls=False)
    )
    fields = entries["entry"].struct.unnest()
    labels, scores = fields["label"], fields.drop("label").to_series()
    if labels.dtype.is_integer() or labels.dtype == pl.Boolean:
        labels = labels.cast(pl.Int128)
    elif labels.dtype.is_float():
        labels = labels.cast(pl.String).str.strip_suffix(".0")
    places = {text_of(label): place for place, label in enumerate(classes)}
    place = labels.cast(pl.String).replace_strict(places, default=None, return_dtype=pl.Int64)
    if place.has_nulls():
        unknown = fields["label"].filter(place.is_null()).unique().sort()
        raise EvalError(
            f"The {column} scores {listing(unknown)}, outside the classes {listing(classes)}. "
            "Add them to classes=, or rename them."
        )
    slots = entries["row"].cast(pl.Int64) * len(classes) + place
    if len(repeated := fields["label"].filter(slots.is_duplicated())):
        raise EvalError(
            f"The {column} scores {repeated[0]!r} twice in one row. Keep one score for each label."
        )
    matrix = pl.zeros(len(lists) * len(classes), dtype.inner, eager=True)
    matrix = matrix.scatter(slots, scores.cast(dtype.inner)).reshape((len(lists), len(classes)))
    return pl.select(pl.when(lists.is_not_null()).then(matrix)).to_series()


def exponentiate(logits: pl.Series) -> pl.Series:
    """`softmax` of a batch, in the batch's own dtype."""
    from scipy.special import expit, softmax

    dtype = logits.dtype
    if dtype.is_float():
        return pl.Series(expit(logits.to_numpy())).set(logits.is_null(), None)
    if isinstance(dtype, pl.List) and dtype.inner.is_float():
        raised = (logits - logits.list.max()).list.eval(pl.element().exp())
        return _where_whole(raised / raised.list.sum(), logits)
    table = logits.struct.unnest() if isinstance(dtype, pl.Struct) else logits.to_frame()
    items = [d.inner if isinstance(d, pl.Array) else d for d in table.dtypes]
    if not all(item.is_float() for item in items):
        raise EvalError(
            f"softmax takes floats, and the column {logits.name!r} is {dtype}. Cast the logits."
        )
    matrix = table.select(pl.concat_arr(pl.all())).to_series()
    with np.errstate(all="ignore"):
        shares = pl.Series(softmax(matrix.to_numpy(), axis=1), dtype=matrix.dtype)
    if isinstance(dtype, pl.Struct):
        shares = shares.arr.to_struct(table.columns).cast(dtype)
    return _where_whole(shares, matrix.arr.to_list())


def _where_whole(values: pl.Series, lists: pl.Series) -> pl.Series:
    """A null logit leaves every share of its row unknown."""
    whole = lists.list.drop_nulls().list.len() == lists.list.len()
    return values if whole.all(ignore_nulls=False) else values.zip_with(whole, values.clear(1))


def marked_labels(column: Column, labels: pl.Series, marks: pl.Series) -> pl.Series:
    """The labels that an Array of Booleans or 0/1 marks. A null mark leaves its row unknown."""
    items = marks.arr.explode(empty_as_null=False, keep_nulls=False)
    if items.dtype != pl.Boolean and len(odd := items.filter((items != 0) & (items != 1))):
        as_list = f"{column.code}.arr.to_list()" if column.dtype == pl.Array else "a List"
        where = f"The {column}"
        if column.dtype == pl.Struct:  # which is named after its first field only
            place = ((items != 0) & (items != 1)).arg_true()[0] % len(labels)
            where = f"The field {str(labels[place])!r} of the {column.argument}"
        raise EvalError(
            f"{where} holds {odd[0]!r}, but an Array or a Struct is multi-hot, of Booleans or "
            f"0/1. Scores go in score=. For the labels themselves, pass {as_list}."
        )
    return _lists(labels, marks, items.cast(pl.Boolean))


def reached_labels(labels: pl.Series, rows: pl.Series) -> pl.Series:
    """The labels whose score reaches its threshold, from a Struct of two Arrays, in that order.

    The thresholds are one for each label, or one for them all.
    """
    scores, limits = rows.struct.unnest()
    known = limits.is_not_null() & scores.is_not_null()
    if not known.all():
        scores = scores.zip_with(known, scores.clear(1))
    items, bars = (s.filter(known).arr.explode(empty_as_null=False) for s in (scores, limits))
    if len(bars) < len(items):
        bars = bars.gather(np.arange(len(bars), dtype=np.uint32).repeat(len(labels)))
    return _lists(labels, scores, items >= bars)


def _lists(labels: pl.Series, arrays: pl.Series, marks: pl.Series) -> pl.Series:
    """`marks` has a Boolean for each place of the `arrays` that are not null."""
    rows = arrays.is_not_null().arg_true().to_numpy()
    row, place = np.divmod(marks.arg_true().to_numpy(), len(labels))
    lists = lists_of(labels.gather(place), rows[row], len(arrays))
    is_known = arrays.is_not_null()
    if marks.has_nulls():
        is_known = is_known.scatter(
            rows[marks.is_null().arg_true().to_numpy() // len(labels)], False
        )
    return lists if is_known.all() else lists.zip_with(is_known, lists.clear(1))


def lists_of(items: pl.Series, rows: Array, n_rows: int) -> pl.Series:
    """A List for each row, from items and their rows, which rise."""
    pairs = pl.DataFrame({"row": rows, "item": items}).set_sorted("row")
    found = pairs.group_by("row", maintain_order=True).agg("item")
    places = np.full(n_rows, len(found), np.uint32)
    places[found["row"].to_numpy()] = np.arange(len(found))
    return pl.concat([found["item"], pl.Series([[]], dtype=found.schema["item"])]).gather(places)
