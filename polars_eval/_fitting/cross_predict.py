"""From an assigned frame and some models to a prediction log."""

from collections.abc import Collection
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._errors import EvalError, check_size
from polars_eval._fitting.estimators import Estimator, IntoModels, resolve_models
from polars_eval._fitting.features import IntoFeatures
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.columns import IntoColumn
from polars_eval._splits.constraints import parts_of
from polars_eval._verb import Frame, method, to_lazy

if TYPE_CHECKING:
    from polars_eval._fitting.fits import Dataset

_ADDED = ("model", "y_true", "y_pred", "y_score")


@method
def cross_predict(
    frame: Frame,
    models: IntoModels,
    features: IntoFeatures,
    *,
    truth: IntoColumn = "y_true",
    include_train: bool = False,
    classes: IntoClasses = None,
    progress: bool = True,
) -> pl.DataFrame:
    """Fit each model on a frame from `folds`, `split` or `bootstrap_samples`, and log its answers.

    It predicts each held-out fold; without folds, the validation and test rows; and in a bootstrap,
    every row of each replicate. Rows without a truth are predicted but never fitted on. A LazyFrame
    is collected.

    Args:
        include_train: Also predict the rows that each fit learnt from, with `split` "train" and the
            `fold` that was held out. A bootstrap log always has them, marked in `in_bag`.

    Returns:
        A row per model and prediction: `model`, `row` (the position in the data), the columns that
        are not features, `y_true`, `y_pred` and, from models that have scores, `y_score`. That is
        a Struct by class, unless the labels are Boolean, 0/1 or -1/1.
    """
    from polars_eval._fitting.fits import Dataset
    from polars_eval._fitting.rounds import Round, each_fit, read_rounds

    named = resolve_models(models)
    table = to_lazy(frame).collect()
    dataset = Dataset(table, features, truth, classes=classes)
    rounds = read_rounds(table)
    add_train = include_train and "in_bag" not in table.columns
    context = _context(table, dataset, add_train=add_train)
    if add_train:
        check_size(
            len(named) * sum(len(round_.scope) for round_ in rounds),
            "Predicting the training rows of every fit",
            "Use fewer folds, or leave out include_train=.",
        )

    def predict(name: str, model: Estimator, round_: Round) -> pl.DataFrame:
        fit, held_out = dataset.fit(name, model, round_.train, round_.name), round_.predicted
        log = context[held_out].hstack(fit.log(held_out))
        if not add_train:
            return log
        marks = [pl.lit("train").alias("split")]
        if "fold" in log.columns:
            marks.append(pl.lit(log["fold"].head(1)).first())
        trained = context[round_.train].hstack(fit.log(round_.train)).with_columns(marks)
        return pl.concat([log, trained], how="diagonal_relaxed")

    return each_fit(named, rounds, predict, progress=progress)


def _context(table: pl.DataFrame, dataset: "Dataset", *, add_train: bool) -> pl.DataFrame:
    """The columns that each row takes into the log."""
    dropped = {*dataset.features.columns, *(["y_true"] if dataset.column.name == "y_true" else [])}
    kept = {column.name: column for column in table if column.name not in dropped}
    _require_free(kept)
    if "in_bag" in kept:
        kept.pop("split", None)
    elif "split" in kept or add_train:
        # `split` says what a row was to its fit, and a held-out fold is its validation set.
        held_out = pl.repeat("validation", len(table), eager=True)
        kept["split"] = held_out if "fold" in kept else parts_of(table)
    return pl.DataFrame({"row": _row_ids(table, kept.pop("row", None)), **kept})


def _require_free(names: Collection[str]) -> None:
    for name in _ADDED:
        if name in names:
            raise EvalError(
                f"The frame has a column {name!r}, which the log adds. Drop it, or keep it with "
                f"rename({{{name!r}: 'old_{name}'}})."
            )


def _row_ids(table: pl.DataFrame, given: pl.Series | None) -> pl.Series:
    """What identifies a row across the copies of a stack: its own `row`, or its position."""
    copies = [name for name in ("repeat", "replicate") if name in table.columns]
    if given is None:
        position = pl.int_range(pl.len(), dtype=pl.Int64)
        return table.select(position.over(copies) if copies else position).to_series()
    if given.has_nulls() or table.select(*copies, "row").is_duplicated().any():
        raise EvalError(
            "The frame has a column 'row' with nulls or duplicates, and in the log that name "
            "identifies each row. Drop it, or keep it with rename({'row': 'old_row'})."
        )
    return given
