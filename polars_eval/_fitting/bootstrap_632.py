"""Efron and Tibshirani's .632 and .632+ estimates of the error rate."""

from functools import partial

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import (
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Unanswered,
)
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, IntoColumn, require_numeric, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._plans import aggregate, in_order, join, over, ratio, run, unit_of
from polars_eval._results import BOOTSTRAP_632
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb

_FULL_FIT, _OUT_OF_BAG, _IN_BAG = range(3)


@verb
def bootstrap_632(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    replicate: IntoColumn = "replicate",
    in_bag: IntoColumn = "in_bag",
    id: IntoColumn = "row",
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Estimate a classifier's error rate from its predictions in bootstrap replicates.

    The .632 estimate is 0.368 × apparent + 0.632 × out-of-bag error. The .632+ estimate moves
    toward the out-of-bag error the more the model overfits. It holds an entry for each row of the
    log in memory, to check that none is repeated.

    Args:
        replicate: The bootstrap replicate. Replicate 0 is the fit on all rows.
        in_bag: How often the replicate drew the row.
        id: Which row of the data is predicted.

    Returns:
        A row per group: the keys, `apparent`, `out_of_bag` (averaged per row, then over the rows),
        `error_632`, `error_632_plus`, `no_information`, `n_replicates`, `n` (rows of the data),
        `n_missing` (rows of the log left out) and `n_never_out` (rows with no out-of-bag error).
    """
    schema = frame.collect_schema()
    number, drawn, ids = (
        resolve_column(schema, name, value)
        for name, value in (("replicate", replicate), ("in_bag", in_bag), ("id", id))
    )
    require_numeric(number)
    require_numeric(drawn)
    is_full, is_out = (column.expr.cast(pl.Float64) == 0 for column in (number, drawn))
    role = pl.when(is_full).then(_FULL_FIT).when(is_out).then(_OUT_OF_BAG).otherwise(_IN_BAG)
    inputs = Inputs.among(locals())
    log = resolve_log(
        schema,
        inputs,
        Needs(labels=True, one_label="bootstrap_632"),
        within=[Column("in_bag", drawn.name, role.cast(pl.Int8), pl.Int8()), ids],
        extra={"replicate": number, "in_bag": drawn},
        extra_checks=_checks(schema, inputs, number, drawn),
        consumed=["in_bag"],
    )
    keys, step = log.keys.without_last(2), partial(_estimate, number, ids)
    result = keys.schema | BOOTSTRAP_632.schema()
    return keys.restore(read(frame, log, step, Wanted(rows=True), schema=result))


def _checks(schema: pl.Schema, inputs: Inputs, replicate: Column, in_bag: Column) -> list[Check]:
    drawn, number = (pl.col(name).cast(pl.Float64) for name in ("in_bag", "replicate"))
    problems = {
        f"The {replicate} holds NaN": (number.is_nan(), "Make it null with fill_nan(None)."),
        f"The {in_bag} is not a count": (
            (drawn < 0) | (drawn % 1 != 0),
            "It must say how often the replicate drew the row.",
        ),
        f"The {in_bag} is not 1 in replicate 0": (
            (number == 0) & (drawn != 1),
            "Replicate 0 is the fit on all rows: number the bootstrap samples from 1.",
        ),
    }
    if "y_count" in schema:
        problems["The column 'y_count' is above 1"] = (
            pl.col("count") > 1,
            "Each row is followed across the replicates, so use the log from before compact().",
        )
    pred, _ = inputs.predictions(schema, Needs(labels=True))
    column = resolve_column(schema, "pred", pred) if isinstance(pred, str | pl.Expr) else None
    if column and column.dtype.is_float():  # the usual message would offer regression metrics
        problems[f"The {column} holds fractions"] = (
            pl.col("pred").is_finite() & (pl.col("pred") % 1 != 0),
            "This verb estimates the error rate of classes. Pass probabilities as score=.",
        )
    return [Check(bad, "sum", 0, problem, fix) for problem, (bad, fix) in problems.items()]


def _estimate(replicate: Column, ids: Column, reading: Reading) -> pl.DataFrame:
    *keys, role, id_ = reading.keys
    is_full, is_out = pl.col(role) == _FULL_FIT, pl.col(role) == _OUT_OF_BAG
    n, weight, times_out = map(pl.col, ("n", "weight", "times_out"))
    cells = reading.cells.lazy().with_columns(times_out=(n * is_out).sum().over(*keys, id_))
    # A row counts once, however many replicates left it out.
    weights = {"apparent": weight * is_full, "out_of_bag": ratio(weight * is_out, times_out)}
    is_wrong = pl.col("truth") != pl.col("pred")
    values = [ratio((w * is_wrong).sum(), w.sum()).alias(name) for name, w in weights.items()]
    values += [(n * is_full).sum(), (is_full & (times_out == 0)).sum().alias("n_never_out")]

    table = aggregate(reading.groups.lazy(), keys, [pl.sum("n_missing")])
    for part in (
        aggregate(cells, keys, values),
        _no_information(reading.cells.lazy().filter(is_full), keys),
        _count_replicates(replicate, ids, reading),
    ):
        table = join(table, part, keys)
    counts = pl.col("n_replicates", "n", "n_never_out").fill_null(0).cast(pl.Int64)
    table = in_order(table.with_columns(counts, **_corrected()), keys)
    return run(table.select(*keys, *BOOTSTRAP_632.columns))


def _count_replicates(replicate: Column, ids: Column, reading: Reading) -> pl.LazyFrame:
    """Each must hold a row only once, and each group must have replicate 0."""
    assert reading.source is not None
    log, number, (*keys, _, id_) = reading.log, pl.col("replicate"), reading.keys
    rows = pl.concat(reading.source.with_columns(log.model_key(model)) for model in log.models)
    rows = rows.drop_nulls(["replicate", id_]).group_by(*keys, "replicate", id_).len()
    repeated = pl.col(id_).filter(pl.col("len") > 1).first()
    replicates = run(rows.group_by(*keys, number.cast(pl.Float64)).agg(repeated=repeated))
    if len(twice := replicates.drop_nulls("repeated")):
        raise EvalError(
            f"The {ids} holds {twice['repeated'][0]!r} more than once in replicate "
            f"{twice['replicate'][0]:g}. Give each row once, with the times it was drawn in "
            "in_bag, or name the column that tells the rows apart in by=."
        )
    if len(replicates.filter(~over((number == 0).any(), keys))):
        raise EvalError(
            f"The {replicate} has no replicate 0{' in some group' if keys else ''}. The apparent "
            "error needs the predictions of a fit on all rows: add them as replicate 0, as "
            "bootstrap_samples() and cross_predict() do."
        )
    return aggregate(replicates.lazy(), keys, [(number != 0).sum().alias("n_replicates")])


def _no_information(full: pl.LazyFrame, keys: list[str]) -> pl.LazyFrame:
    """The error rate if every prediction were paired with every truth."""
    weight = pl.col("weight")
    actual, predicted = (
        full.group_by(*keys, pl.col(side).alias("class")).agg(weight.sum().alias(side))
        for side in ("truth", "pred")
    )
    truth, pred = (pl.col(side) * unit_of(pl.col("truth").sum()) for side in ("truth", "pred"))
    agreement = ratio((truth * pred).sum(), truth.sum() ** 2)
    margins = join(actual, predicted, [*keys, "class"])
    return aggregate(margins, keys, [(1 - agreement).alias("no_information")])


def _corrected() -> dict[str, pl.Expr]:
    apparent, out_of_bag, chance = map(pl.col, ("apparent", "out_of_bag", "no_information"))
    plain = 0.368 * apparent + 0.632 * out_of_bag
    # Capping the out-of-bag error at chance keeps the relative overfitting within [0, 1].
    excess = (pl.min_horizontal(out_of_bag, chance) - apparent).clip(lower_bound=0)
    overfitting = pl.when(excess > 0).then(excess / (chance - apparent)).otherwise(0)
    plus = plain + excess * 0.368 * 0.632 * overfitting / (1 - 0.368 * overfitting)
    return {"error_632": plain, "error_632_plus": plus}
