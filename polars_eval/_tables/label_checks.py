"""What only the rows say of a multilabel log: its labels, and whether it just looks like one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.checks import MANY_ROWS, SUM_TOLERANCE
from polars_eval._inputs.classes import require_chosen
from polars_eval._inputs.columns import Column
from polars_eval._inputs.label_sets import about_lists
from polars_eval._inputs.labels import Label, distinct_labels, require_one_coding
from polars_eval._inputs.log import Log, Model
from polars_eval._plans import run
from polars_eval._tables.label_sums import IS_FN, IS_FP, label_sums
from polars_eval._tables.reading import Reading, positions_of
from polars_eval._tables.reductions import Sums, Total

_DISTINCT_IN_SETS = 0.9  # of the items: tags that people add repeat seldom


def sums_to_settle(log: Log) -> dict[str, Sums]:
    """What `settle_labels` reads."""
    totals: dict[str, Total] = {}
    for side in ("truth", "pred") if log.decision == "given" else ("truth",):
        length = pl.col(side).list.len()
        totals |= {f"{side}_{end}": Total(end, length) for end in ("min", "max")}
    if _has_two_lists(log):
        actual, predicted = (pl.col(side).list.len().cast(pl.Float64) for side in ("truth", "pred"))
        totals["unequal"] = Total("max", (actual - predicted).abs())
        totals["items"] = Total("sum", actual * pl.col("count") if log.counted else actual)
    if log.scoring == "matrix":
        totals["off_one"] = Total("max", (pl.col("scores").arr.sum().cast(pl.Float64) - 1).abs())
    return {"labels": label_sums(log), "lengths": Sums(totals)}


def settle_labels(reading: Reading) -> Reading:
    """Find the labels, and give the sums "labels" their position as `class`."""
    log, classes = reading.log, reading.log.classes
    assert classes is not None
    assert log.label_sets is not None
    measured = {flag: part for flag, part in reading.parts.items() if "labels" in part.sums}
    seen: dict[Column, set[Label]] = {}
    tested: set[Label] = set()  # what is predicted only for rows without a truth is a label too
    for side, column, is_own in _given_columns(log):
        labels: set[Label] = set()
        for part in (reading, *measured.values()):
            if part.log.has_truth if side == "truth" else part.log.decision == "given":
                item, own = _labels_in(part, side, column, is_own)
                labels.update(own)
                tested.update(own if part.log.has_truth or part is reading else ())
        seen[item] = labels
    rows = int(reading.groups["n"].sum()) // len(log.models)
    if log.scoring == "matrix" and log.has_truth and not log.label_sets.was_one_class:
        _refuse_one_hot(log, run(reading.sums["lengths"]), rows)
    with about_lists():
        found, _ = classes.settle(seen, rows)
        if _has_two_lists(log) and not classes.listed:
            truth, *preds = seen
            for pred in preds:
                require_one_coding(truth, pred, seen, rows)
    if _has_two_lists(log):
        _refuse_sequences(reading)
    n_untested = len(found) - len(tested) if classes.order is None else 0
    if any(seen.values()):
        require_chosen(classes.chosen, found)
    else:
        found += [label for label in classes.chosen or () if label not in found]
    parts = {flag: _numbered(part, found, n_untested) for flag, part in measured.items()}
    return replace(_numbered(reading, found, n_untested), parts={**reading.parts, **parts})


def _numbered(reading: Reading, labels: Sequence[Label | None], n_untested: int) -> Reading:
    table = run(reading.sums["labels"])
    table = table.with_columns(positions_of(table["label"], labels).alias("class")).drop("label")
    sums = {**reading.sums, "labels": table.lazy()}
    return replace(reading, classes=labels, sums=sums, n_untested=n_untested)


def _labels_in(
    reading: Reading, side: str, column: Column, is_own: pl.Expr
) -> tuple[Column, list[Label]]:
    """An input as one of its labels, and its distinct labels."""
    log = reading.log
    assert log.classes is not None
    assert log.label_sets is not None
    is_of_side = ~IS_FP if side == "truth" else ~IS_FN
    values = run(reading.sums["labels"].filter(is_own, is_of_side))["label"]
    if values.has_nulls():
        raise EvalError(
            f"The {column} has a null inside a list. If that is no label, pass "
            f"{column.code}.list.drop_nulls(). If the row is unknown, make its whole list null."
        )
    item = replace(column, dtype=log.classes.truth.dtype if side == "truth" else values.dtype)
    with about_lists():
        labels = distinct_labels(item, values)
    if column.dtype == pl.List and not log.label_sets.was_one_class:
        lengths = reading.sums["lengths"].filter(is_own)
        ends = run(lengths.select(pl.min(f"{side}_min"), pl.max(f"{side}_max")))
        _refuse_multi_hot(log, column, labels, *ends.row(0))
    return item, labels


def _given_columns(log: Log) -> Iterator[tuple[str, Column, pl.Expr]]:
    """The side and the column of each input of labels, and which rows of a table are about it."""
    assert log.label_sets is not None
    if log.has_truth:
        yield "truth", log.label_sets.truth, pl.lit(True)
    for model, pred in zip(log.models, log.label_sets.preds, strict=False):
        if log.decision == "given":
            yield "pred", pred, _is_of(log, model)


def _is_of(log: Log, model: Model) -> pl.Expr:
    return pl.lit(True) if model.name is None else pl.col(log.keys.ids[0]) == model.name


def _refuse_multi_hot(
    log: Log, column: Column, labels: list[Label], shortest: int | None, longest: int | None
) -> None:
    if not longest or not set(labels) <= {0, 1}:
        return
    classes = log.classes
    assert classes is not None
    width = len(classes.declared or ())
    problem = f"The {column} holds lists of only 0/1 or Booleans, which looks multi-hot"
    fix = f"A List holds a row's labels: pass {column.code}.list.to_array({longest}) for multi-hot."
    # Two labels fill no more than two places, and a model may well give every row the same ones.
    is_even = shortest == longest and (column.argument == "truth" or longest == width)
    if longest == shortest == width > 2 if classes.listed else longest > 2 or is_even:
        raise EvalError(f"{problem}. {fix} If the labels are just 0 and 1, pass classes=[0, 1].")


def _has_two_lists(log: Log) -> bool:
    assert log.label_sets is not None
    are_lists = all(column.dtype == pl.List for column in log.label_sets.columns)
    return log.has_truth and log.decision == "given" and are_lists


def _refuse_sequences(reading: Reading) -> None:
    """A tag for each token would look perfect as a set, wherever the tags stand."""
    log, lengths = reading.log, run(reading.sums["lengths"])
    assert log.label_sets is not None
    if (lengths["unequal"] > 0).any():
        return
    distinct = run(reading.sums["labels"].filter(~IS_FP).select(pl.sum("n"))).item()
    if distinct < _DISTINCT_IN_SETS * float(lengths["items"].sum()):
        names = [column.name for column in log.label_sets.columns]
        raise EvalError(
            f"The {log.label_sets.truth} repeats its labels, and each row has as many predicted, "
            "as with a tag for each token. "
            f"A List is read as a set. To judge each place, explode({names!r}) first. If sets are "
            f"meant, pass truth={log.label_sets.truth.code}.list.unique().",
        )


def _refuse_one_hot(log: Log, lengths: pl.DataFrame, rows: int) -> None:
    assert log.label_sets is not None
    truth = log.label_sets.truth
    is_one_each = lengths["truth_min"].min() == lengths["truth_max"].max() == 1
    if (
        rows < MANY_ROWS
        or log.has_threshold
        or not is_one_each
        or not (lengths["off_one"] <= SUM_TOLERANCE).all()
    ):
        return
    ways: Mapping[object, str] = {
        pl.Array: f"{truth.code}.arr.arg_max()",
        pl.List: f"{truth.code}.list.first()",
        pl.Struct: f"pl.concat_arr({truth.code}.struct.unnest()).arr.arg_max()",
    }
    if way := ways.get(truth.dtype.base_type()):
        raise EvalError(
            f"Every row of the {truth} has one label and scores that sum to 1, as if multiclass. "
            f"For one class a row, pass truth={way}. If it is multilabel, pass threshold=0.5."
        )
