"""What only the rows can say of a multilabel log: its labels, and whether it just looks like one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from polars_eval._errors import EvalError, warn
from polars_eval._inputs.checks import SUM_TOLERANCE
from polars_eval._inputs.classes import Classes, require_chosen
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label, distinct_labels
from polars_eval._inputs.log import Log, Model
from polars_eval._plans import run
from polars_eval._tables.label_sums import IS_FN, IS_FP, label_sums
from polars_eval._tables.reading import Reading, positions_of
from polars_eval._tables.reductions import Sums, Total


def sums_to_settle(log: Log) -> dict[str, Sums]:
    """What `settle_labels` reads."""
    totals = {}
    for side in ("truth", "pred") if log.decision == "given" else ("truth",):
        length = pl.col(side).list.len()
        totals |= {f"{side}_{end}": Total(end, length) for end in ("min", "max")}
    if log.scoring == "matrix":
        gap = (pl.col("scores").arr.sum().cast(pl.Float64) - 1).abs()
        totals["off_one"] = Total("max", gap)
    return {"labels": label_sums(log), "lengths": Sums(totals)}


def settle_labels(reading: Reading) -> Reading:
    """Find the labels, and give the sums "labels" their position as `class`."""
    log, classes = reading.log, reading.log.classes
    assert classes is not None
    assert log.label_sets is not None
    table, lengths = run(reading.sums["labels"]), run(reading.sums["lengths"])
    seen: dict[Column, list[Label]] = {}
    for side, column, own in _given_columns(log):
        labels = table.filter(own, ~IS_FP if side == "truth" else ~IS_FN)["label"]
        if labels.has_nulls():
            raise EvalError(
                f"The {column} has a null inside a list. If that is no label, pass "
                f"{column.code}.list.drop_nulls(). If the row is unknown, make its whole list null."
            )
        item = replace(column, dtype=classes.truth.dtype if side == "truth" else labels.dtype)
        seen[item] = distinct_labels(item, labels)
        if column.dtype == pl.List and not log.label_sets.was_one_class:
            ends = lengths.filter(own).select(
                pl.col(f"{side}_min").min(), pl.col(f"{side}_max").max()
            )
            _refuse_multi_hot(classes, column, seen[item], *ends.row(0))
    if log.scoring == "matrix" and not log.label_sets.was_one_class:
        _warn_of_one_hot(log, lengths)
    found, _ = classes.settle(seen)
    if len(table):
        require_chosen(classes.chosen, found)
    else:
        found += [label for label in classes.chosen or () if label not in found]
    table = table.with_columns(positions_of(table["label"], found).alias("class")).drop("label")
    return replace(reading, classes=found, sums={**reading.sums, "labels": table.lazy()})


def _given_columns(log: Log) -> Iterator[tuple[str, Column, pl.Expr]]:
    """The side and the column of each input of labels, and which rows of a table are about it."""
    assert log.label_sets is not None
    yield "truth", log.label_sets.truth, pl.lit(True)
    for model, pred in zip(log.models, log.label_sets.preds, strict=False):
        if log.decision == "given":
            yield "pred", pred, _is_of(log, model)


def _is_of(log: Log, model: Model) -> pl.Expr:
    return pl.lit(True) if model.name is None else pl.col(log.keys.ids[0]) == model.name


def _refuse_multi_hot(
    classes: Classes, column: Column, labels: list[Label], shortest: int | None, longest: int | None
) -> None:
    if not longest or not set(labels) <= {0, 1}:
        return
    width = len(classes.declared or ())
    problem = f"The {column} holds lists of only 0/1 or Booleans, which looks multi-hot."
    fix = f"A List holds a row's labels: pass {column.code}.list.to_array({longest}) for multi-hot."
    if shortest != longest or classes.listed:
        # Two labels fill no more than two places, unless they repeat.
        if longest > 2 and (not classes.listed or shortest == longest == width):
            warn(
                f"{problem} {fix}" + " Its lists differ in length, though." * (shortest != longest)
            )
    # A model may well give every row the same one or two labels.
    elif column.argument == "truth" or longest > 2 or longest == width:
        raise EvalError(f"{problem} {fix} If the labels are just 0 and 1, pass classes=[0, 1].")


def _warn_of_one_hot(log: Log, lengths: pl.DataFrame) -> None:
    assert log.label_sets is not None
    truth = log.label_sets.truth
    is_one_each = lengths["truth_min"].min() == lengths["truth_max"].max() == 1
    if not is_one_each or not (lengths["off_one"] <= SUM_TOLERANCE).all():
        return
    ways: Mapping[object, str] = {
        pl.Array: f"{truth.code}.arr.arg_max()",
        pl.List: f"{truth.code}.list.first()",
        pl.Struct: f"pl.concat_arr({truth.code}.struct.unnest()).arr.arg_max()",
    }
    if way := ways.get(truth.dtype.base_type()):
        warn(
            f"Every row of the {truth} has one label and its scores sum to 1, so this looks "
            f"multiclass. It is read as multilabel, each label on its own. Pass truth={way} for "
            "one class a row."
        )
