"""From an assigned frame and some models to a prediction log."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._errors import EvalError, check_size
from polars_eval._fitting.estimators import Estimator, IntoModels, resolve_models
from polars_eval._fitting.fit_params import IntoFitParams
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.columns import IntoColumn, one_or_more, output_schema, require_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.roles import IntoFeatures, parts_of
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
    keep: IntoKeys = None,
    include_train: bool = False,
    classes: IntoClasses = None,
    as_pandas: bool = False,
    fit_params: IntoFitParams = None,
    progress: bool = True,
) -> pl.DataFrame:
    """Fit each model on a frame whose rows are assigned, and log its answers.

    After `folds` it predicts each held-out fold; after `split`, the validation and test rows; after
    `backtest`, each period; and after `bootstrap_samples`, every row of each replicate. Rows
    without a truth are predicted but never fitted on. A LazyFrame is collected.

    Args:
        keep: Features to keep in the log, by name or selector, to evaluate by them later.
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
    dataset = Dataset(
        table, named, features, truth, as_pandas=as_pandas, fit_params=fit_params, classes=classes
    )
    rounds = read_rounds(table)
    if "repeat" in table.columns:
        _require_copies(table["repeat"], dataset.truth)
    add_train = include_train and "in_bag" not in table.columns
    context = _context(table, dataset, keep, add_train=add_train)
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


def _require_copies(repeat: pl.Series, truth: pl.Series) -> None:
    """Repeats hold the same rows. A column that only shares the name, as of customers, does not."""
    marks = pl.DataFrame({"repeat": repeat, "mark": truth.hash() // 2**32})
    if marks.group_by("repeat").agg(pl.col("mark").sum())["mark"].n_unique() > 1:
        raise EvalError(
            "The column 'repeat' is read as repetitions of the protocol, so each fit gets only the "
            "rows with one of its values, but they are not the same rows. If it means something "
            "else, rename it: rename({'repeat': 'is_repeat'})."
        )


def _context(
    table: pl.DataFrame, dataset: "Dataset", keep: IntoKeys, *, add_train: bool
) -> pl.DataFrame:
    """The columns that each row takes into the log."""
    # A feature that is computed from the column of its name is kept as the frame has it.
    known = table.hstack([c for c in dataset.features if c.name not in table.schema])
    dropped = set(dataset.features.columns) - set(_kept_names(known.schema, keep))
    dropped |= {"y_true"} & {dataset.column.name}
    kept = {column.name: column for column in known if column.name not in dropped}
    _require_free(kept)
    if "in_bag" in kept:
        kept.pop("split", None)
    elif "backtest_start" not in kept and ("split" in kept or add_train):
        # `split` says what a row was to its fit, and a held-out fold is its validation set.
        held_out = pl.repeat("validation", len(table), eager=True)
        kept["split"] = held_out if "fold" in kept else parts_of(table)
    return pl.DataFrame({"row": _row_ids(table, kept.pop("row", None)), **kept})


def _kept_names(schema: pl.Schema, keep: IntoKeys) -> Iterator[str]:
    for item in one_or_more(keep):
        if isinstance(item, str):
            require_column(schema, "keep", item)
            yield item
        elif isinstance(item, pl.Expr) and item.meta.is_column_selection():
            yield from output_schema(schema, "keep", item)
        else:
            raise EvalError(
                f"keep= takes the names of features, or a selector such as pl.all(), not {item!r}. "
                "Add any other column to the frame: what is no feature stays in the log."
            )


def _require_free(names: Collection[str]) -> None:
    for name in _ADDED:
        if name in names:
            raise EvalError(
                f"The frame has a column {name!r}, which the log adds. Drop it, or keep it with "
                f"rename({{{name!r}: 'old_{name}'}})."
            )


def _row_ids(table: pl.DataFrame, given: pl.Series | None) -> pl.Series:
    """What identifies a row across the copies of a stack: its own `row`, or its position."""
    stacking = ("replicate",) if "in_bag" in table.columns else ("repeat", "backtest_start")
    copies = [name for name in stacking if name in table.columns]
    if given is None:
        position = pl.int_range(pl.len(), dtype=pl.Int64)
        return table.select(position.over(copies) if copies else position).to_series()
    parts = [name for name in ("fold", "split", "in_bag") if name in table.columns]
    places = table.select(*copies, "row", *parts).unique()
    if given.has_nulls() or places.select(*copies, "row").is_duplicated().any():
        raise EvalError(
            "The frame has a column 'row' with nulls, or with a value in several parts, and that "
            "name identifies an item, which no model may be both fitted and scored on. Assign the "
            "rows with group='row', or rename it: rename({'row': 'old_row'})."
        )
    return given
