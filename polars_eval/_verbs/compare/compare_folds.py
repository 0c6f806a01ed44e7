"""Significance tests on the models' results per fold."""

from functools import partial
from typing import Literal, TypeAlias, get_args

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_option
from polars_eval._inference.models import holm, pair_up
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._plans import join, ratio
from polars_eval._results import COMPARE
from polars_eval._statistics.basics import quietly
from polars_eval._verb import verb
from polars_eval._verbs.compare.folds import (
    BACKTEST,
    ModelValues,
    check_test_train_ratio,
    deviations,
    fold_columns,
    mean_over_folds,
    refuse_hidden_repeats,
)

FoldTest: TypeAlias = Literal[
    "corrected_t", "serial_t", "paired_t", "5x2cv_t", "5x2cv_f", "wilcoxon"
]

_DIFFS = pl.col("diffs")
_MOST_ENUMERATED = 13  # as in SciPy


@verb
def compare_folds(
    frame: pl.LazyFrame,
    value: IntoColumn,
    *,
    model: IntoColumn = "model",
    fold: IntoColumn | None = "fold",
    repeat: IntoColumn | None = "repeat",
    by: IntoKeys = None,
    method: FoldTest = "corrected_t",
    baseline: str | None = None,
    test_train_ratio: float | None = None,
    level: float = 0.95,
) -> pl.LazyFrame:
    """Test whether models differ, from one value per model and fold.

    Args:
        value: The result to compare, such as a metric's column in `group_metrics(by="fold")`.
        model: The column that names the model. `average` and `label` columns are keys unasked.
        fold: The fold, or for "wilcoxon" the data set.
        repeat: The repetition, where there are several. Without folds, each is one holdout.
        method: "corrected_t" (Nadeau and Bengio) allows for the overlap of the training sets, which
            "paired_t" ignores. With a column `backtest_start` it becomes "serial_t", which allows
            for the likeness of neighbouring periods, and weighs them by a column `n`.
            "5x2cv_t" and "5x2cv_f" need five repeats of two folds. "wilcoxon" is the signed-rank
            test, with zeros split between the signs.
        baseline: Compare each model with this one, instead of every pair.
        test_train_ratio: Held-out rows per training row. Default: 1 / (k - 1) for k folds.

    Returns:
        A row per pair: the keys, `metric`, `model_a`, `model_b`, the mean `diff` (a - b), its
        `std_error`, `lower` and `upper` (for the first three methods), `statistic`, the two-sided
        `p_value`, Holm's `p_adjusted`, `method`, and the folds where both have a value (`n`) or
        not (`n_missing`).
    """
    check_option("method", method, get_args(FoldTest))
    check_fraction("level", level, example=0.95)
    check_test_train_ratio(test_train_ratio)
    schema = frame.collect_schema()
    blocks = fold_columns(schema, fold=fold, repeat=repeat)
    if method == "corrected_t" and test_train_ratio is None and BACKTEST in schema:
        method = "serial_t"
    if method == "serial_t" and len(blocks) > 1:
        raise EvalError('method="serial_t" takes one series of periods. Pass repeat=None.')
    if method == "corrected_t" and test_train_ratio is None and blocks[-1].argument != "fold":
        raise EvalError(
            f"The {blocks[0]} comes without folds, so the size of each holdout is not known. "
            "Pass test_train_ratio=, such as 0.25 for an 80/20 split."
        )
    if method.startswith("5x2cv") and len(blocks) < 2:
        raise EvalError(
            f"method={method!r} needs both fold= and repeat=, as from folds(2, repeats=5)."
        )
    results = ModelValues(schema, value, model, blocks, by)
    step = partial(_compare, results, method, baseline, test_train_ratio, level)
    return results.read(frame, step, COMPARE)


def _compare(
    results: ModelValues,
    method: FoldTest,
    baseline: str | None,
    test_train_ratio: float | None,
    level: float,
    table: pl.DataFrame,
    models: list[str],
) -> pl.DataFrame:
    pairs = _differences(results, table, pair_up(models, baseline), by_rows=method == "serial_t")
    held_out = pl.lit(test_train_ratio if method == "corrected_t" else 0, pl.Float64)
    if method == "corrected_t" and test_train_ratio is None:
        refuse_hidden_repeats(results.blocks, table[results.block_ids[-1]])
        held_out = ratio(1, pl.col("folds") / pl.col("repeats") - 1)
    if method == "wilcoxon":
        rows = list(map(_signed_ranks, pairs["diffs"].list.drop_nulls()))
        found = pl.DataFrame(rows, {"statistic": float, "p_value": float}, orient="row")
        tested = pairs.hstack(found)
    elif method.startswith("5x2cv"):
        tested = _five_by_two(results, pairs, method)
    else:
        tested = _t_test(pairs, None if method == "serial_t" else held_out, level)
    # No difference on any fold is no evidence of one, though it leaves the statistic at 0/0.
    never_differ = (_DIFFS.list.min() == 0) & (_DIFFS.list.max() == 0) & (pl.col("n") > 1)
    p_value, keys = pl.when(never_differ).then(1.0).otherwise(pl.col("p_value")), results.keys.ids
    names = {"metric": pl.lit(results.value.name), "method": pl.lit(method)}
    tested = tested.with_columns(**names, p_value=p_value, p_adjusted=holm(p_value, keys))
    schema = results.keys.schema | COMPARE.schema()
    return tested.match_to_schema(schema, missing_columns="insert", extra_columns="ignore")


def _differences(
    results: ModelValues, table: pl.DataFrame, models: list[tuple[str, str]], *, by_rows: bool
) -> pl.DataFrame:
    """A row per group and pair. `diffs` is a - b on each fold in order, null if one lacks it."""
    keys, place = results.keys.ids, [*results.keys.ids, *results.block_ids]
    names = {"model_a": pl.String, "model_b": pl.String}
    pairs = pl.LazyFrame(models, schema=names, orient="row").with_row_index("pair")
    grid = join(table.lazy().select(place).unique(), pairs, [])
    in_a_fold = pl.all_horizontal(pl.col(results.block_ids).is_not_null())
    values = table.lazy().with_columns(pl.when(in_a_fold).then("value"))
    for side in ("a", "b"):
        own = values.rename({"model": f"model_{side}", "value": side, "rows": f"rows_{side}"})
        grid = join(grid, own, [*place, f"model_{side}"])
    a, b = pl.col("a"), pl.col("b")
    rows = pl.col("rows_a") + pl.col("rows_b") if by_rows else None
    precision = 2**-22 if results.value.dtype == pl.Float32 else 1e-12
    grid = _with_ties(grid, [*keys, "pair"], precision)
    first_block = pl.col(results.block_ids[0]).filter(in_a_fold)
    return (
        grid.sort(*keys, "pair", *results.block_ids, nulls_last=True)
        .group_by(*keys, "pair", *names, maintain_order=True)
        .agg(
            diffs=pl.col("tied"),
            diff=mean_over_folds(a - b, rows),
            deviations=deviations(pl.col("tied"), rows),
            n=(a - b).count().cast(pl.Int64),
            n_missing=(a - b).null_count().cast(pl.Int64),
            folds=in_a_fold.sum(),
            repeats=first_block.n_unique() if len(results.blocks) > 1 else pl.lit(1),
            largest_repeat=first_block.unique_counts().max(),
        )
        .collect(engine="in-memory")
    )


def _with_ties(grid: pl.LazyFrame, pair: list[str], precision: float) -> pl.LazyFrame:
    """Add `tied`: a - b, but equal where rounding alone parts them, as 0.3 - 0.2 and 0.2 - 0.1."""
    a, b, size = pl.col("a"), pl.col("b"), pl.col("size")
    noise = precision * pl.max_horizontal(a.abs().max(), b.abs().max())
    first_of_tie = pl.when(size - size.shift(fill_value=0) > noise).then(size)
    tied = first_of_tie.forward_fill().fill_null(0).over(pair) * (a - b).sign()
    by_size = grid.with_columns(size=(a - b).abs()).sort("size", nulls_last=True)
    return by_size.with_columns(tied=tied)


@quietly
def _t_test(pairs: pl.DataFrame, test_train_ratio: pl.Expr | None, level: float) -> pl.DataFrame:
    from polars_eval._statistics.contrast import t_test, tabled, with_test
    from polars_eval._statistics.folds import over_folds

    varied = pl.when(_DIFFS.list.min() < _DIFFS.list.max()).then("deviations")
    held_out = None if test_train_ratio is None else pairs.with_columns(r=test_train_ratio)["r"]
    spread = over_folds(pairs.select(varied).to_series(), held_out)
    test = t_test(pairs["diff"].to_numpy(), spread.variance, spread.degrees, "t")
    found = tabled(with_test(*test, level=level))
    return pairs.with_columns(found.with_columns(p_value=pl.when(pairs["n"] > 1).then("p_value")))


def _five_by_two(results: ModelValues, pairs: pl.DataFrame, method: FoldTest) -> pl.DataFrame:
    from scipy.special import fdtrc, stdtr

    if len(other := pairs.remove(repeats=5, folds=10, largest_repeat=2)):
        raise EvalError(
            f"method={method!r} needs five repeats of two folds, but the {results.blocks[0]} has "
            f"{other['repeats'][0]} repeats with {other['folds'][0]} folds in all. "
            'Assign them with folds(2, repeats=5), or use method="corrected_t".'
        )
    diffs = [_DIFFS.list.get(index) for index in range(10)]
    within = pl.sum_horizontal((diffs[i] - diffs[i + 1]) ** 2 / 2 for i in range(0, 10, 2))
    variance = pl.when(pl.col("n") == 10).then(within / 5)
    if method == "5x2cv_t":
        statistic = pairs.select(ratio(diffs[0], variance.sqrt())).to_series()
        p_value = 2 * stdtr(5, -statistic.abs().to_numpy())
    else:
        statistic = pairs.select(ratio(sum(d**2 for d in diffs) / 10, variance)).to_series()
        p_value = fdtrc(10, 5, statistic.to_numpy())
    return pairs.with_columns(statistic=statistic, p_value=pl.Series(p_value, nan_to_null=True))


def _signed_ranks(diffs: pl.Series) -> tuple[float, float] | tuple[None, None]:
    """SciPy's values. With ties among few differences it would try each set of signs in Python."""
    import numpy as np
    from scipy.stats import wilcoxon

    if len(diffs) < 2:
        return None, None
    if len(diffs) > _MOST_ENUMERATED:
        test = wilcoxon(diffs.to_numpy(), zero_method="zsplit")
        return float(test.statistic), float(test.pvalue)
    ranks, signs = diffs.abs().rank().to_numpy(), diffs.sign().to_numpy()
    flips = 1 - 2 * (np.arange(2 ** len(diffs))[:, None] >> np.arange(len(diffs)) & 1)
    lead = abs(ranks @ signs)
    return (ranks.sum() - lead) / 2, float((np.abs(flips @ (ranks * signs)) >= lead).mean())
