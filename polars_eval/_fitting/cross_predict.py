"""From an assigned frame and some models to a prediction log."""

from collections.abc import Iterator

import polars as pl

from polars_eval._errors import EvalError, check_size
from polars_eval._fitting.arguments import IntoFitParams, IntoModels
from polars_eval._fitting.fits import Dataset, Fit
from polars_eval._fitting.rounds import Round, read_rounds
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.columns import IntoColumn, one_or_more, output_schema, require_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.roles import IntoFeatures, parts_of
from polars_eval._verb import Frame, method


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
    dataset = Dataset(frame, models, features, truth, classes, as_pandas, fit_params)
    table = dataset.table
    rounds = read_rounds(table)
    if "repeat" in table.columns:
        _require_copies(table["repeat"], dataset.truth)
    add_train = include_train and "in_bag" not in table.columns
    context = _context(dataset, keep, add_train=add_train)
    if add_train:
        check_size(
            len(dataset.models) * sum(len(round_.pool) for round_ in rounds),
            "Predicting the training rows of every fit",
            "Use fewer folds, or leave out include_train=.",
        )

    def predict(fit: Fit, round_: Round) -> pl.DataFrame:
        log = context[round_.predicted].hstack(fit.log(round_.predicted))
        if not add_train:
            return log
        marks = [pl.lit("train").alias("split")]
        if "fold" in log.columns:
            marks.append(pl.lit(log["fold"].head(1)).first())
        trained = context[round_.train].hstack(fit.log(round_.train)).with_columns(marks)
        return pl.concat([log, trained], how="diagonal_relaxed")

    return dataset.each_fit(rounds, predict, progress)


def _require_copies(repeat: pl.Series, truth: pl.Series) -> None:
    """Repeats hold the same rows. A column that only shares the name, as of customers, does not."""
    marks = pl.DataFrame({"repeat": repeat, "mark": truth.hash() // 2**32})
    if marks.group_by("repeat").agg(pl.col("mark").sum())["mark"].n_unique() > 1:
        raise EvalError(
            "The column 'repeat' is read as repetitions of the protocol, so each fit gets only the "
            "rows with one of its values, but they are not the same rows. If it means something "
            "else, rename it: rename({'repeat': 'is_repeat'})."
        )


def _context(dataset: Dataset, keep: IntoKeys, *, add_train: bool) -> pl.DataFrame:
    """The columns that each row takes into the log."""
    table = dataset.table
    # A feature that is computed from the column of its name is kept as the frame has it.
    known = table.hstack([c for c in dataset.features if c.name not in table.schema])
    dropped = set(dataset.features.columns) - set(_kept_names(known.schema, keep))
    dropped |= {"y_true"} & {dataset.column.name}
    kept = {column.name: column for column in known if column.name not in dropped}
    if taken := [name for name in ("model", "y_true", "y_pred", "y_score") if name in kept]:
        raise EvalError(
            f"The frame has a column {taken[0]!r}, which the log adds. Drop it, or keep it with "
            f"rename({{{taken[0]!r}: 'old_{taken[0]}'}})."
        )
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
