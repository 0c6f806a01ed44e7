"""Ranking models across data sets: Friedman's test and Nemenyi's critical difference."""

from collections.abc import Sequence
from functools import partial
from math import inf, sqrt

import polars as pl

from polars_eval._errors import EvalError, check_fraction
from polars_eval._inputs.columns import Column, IntoColumn, one_or_more, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._metrics.registry import resolve_metric
from polars_eval._plans import over as per_group
from polars_eval._plans import ratio
from polars_eval._results import RANK_MODELS
from polars_eval._verb import verb
from polars_eval._verbs.compare.folds import ModelValues


@verb
def rank_models(
    frame: pl.LazyFrame,
    value: IntoColumn,
    *,
    model: IntoColumn = "model",
    over: IntoColumn | Sequence[IntoColumn] = "dataset",
    by: IntoKeys = None,
    higher_is_better: bool | None = None,
    alpha: float = 0.05,
) -> pl.LazyFrame:
    """Rank models on each data set, and test whether their mean ranks differ.

    Args:
        value: The result to rank by: one per model and data set.
        model: The column that names the model. `average`, `label` and `metric` are keys unasked.
        over: What names the data set. One where some model has no value is left out.
        higher_is_better: Needed unless `value` is named after a metric.
        alpha: The significance level of the critical difference.

    Returns:
        A row per model: the keys, `model`, `mean_rank` (1 is best), Nemenyi's
        `critical_difference`, Friedman's `statistic` and `p_value` (corrected for ties), and the
        data sets used (`n`) and left out (`n_missing`).
    """
    check_fraction("alpha", alpha, example=0.05)
    if higher_is_better not in (None, True, False):
        raise EvalError(f"higher_is_better={higher_is_better!r} must be True or False.")
    schema = frame.collect_schema()
    blocks = [resolve_column(schema, "over", column) for column in one_or_more(over) or [over]]
    results = ModelValues(schema, value, model, blocks, by, also_keys=["metric"])
    descending = _direction(results.value) if higher_is_better is None else higher_is_better
    return results.read(frame, partial(_rank, results, bool(descending), alpha), RANK_MODELS)


def _direction(value: Column) -> bool:
    try:
        higher_is_better = resolve_metric(value.name).higher_is_better
    except EvalError:
        higher_is_better = None
    # An expression such as 1 - pl.col("accuracy") keeps the name but not the direction.
    if higher_is_better is None or not value.expr.meta.is_column():
        raise EvalError(f"It is not known which way the {value} is better. Pass higher_is_better=.")
    return higher_is_better


def _rank(
    results: ModelValues, descending: bool, alpha: float, table: pl.DataFrame, models: list[str]
) -> pl.DataFrame:
    from scipy.stats import chi2, studentized_range

    keys, block = results.keys.ids, [*results.keys.ids, *results.block_ids]
    k, n, mean_rank = pl.col("k"), pl.col("n"), pl.col("mean_rank")
    value = pl.col("value").round_sig_figs(12)  # so that rounding errors do not break ties
    is_named = pl.all_horizontal(pl.col(results.block_ids).is_not_null())
    complete = is_named & (value.count().over(block) == k)
    middle = (k + 1) / 2
    ranks = (
        table.with_columns(
            k=per_group(pl.col("model").n_unique(), keys).cast(pl.Int64),
            blocks=per_group(pl.struct(results.block_ids).n_unique(), keys).cast(pl.Int64),
        )
        .with_columns(rank=pl.when(complete).then(value.rank(descending=descending).over(block)))
        .group_by(*keys, "model", "k", "blocks")
        .agg(
            mean_rank=pl.col("rank").mean(),
            n=pl.col("rank").count().cast(pl.Int64),
            spread=((pl.col("rank") - middle) ** 2).sum(),
        )
        .sort(*keys, pl.col("model").cast(pl.Enum(models)), nulls_last=True)
    )
    testable = (n > 1) & (k > 1)
    between = per_group(((n * (mean_rank - middle)) ** 2).sum(), keys)
    statistic = ratio((k - 1) * between, per_group(pl.col("spread").sum(), keys)).fill_null(0)
    ranges = {size: studentized_range.ppf(1 - alpha, size, inf) for size in set(ranks["k"]) - {1}}
    quantile = pl.Series([ranges.get(size) for size in ranks["k"]], dtype=pl.Float64) / sqrt(2)
    ranks = ranks.with_columns(
        statistic=pl.when(testable).then(statistic),
        critical_difference=pl.when(testable).then((k * (k + 1) / (6 * n)).sqrt() * quantile),
        n_missing=pl.col("blocks") - n,
    )
    p_value = chi2.sf(ranks["statistic"].to_numpy(), ranks["k"].to_numpy() - 1)
    ranks = ranks.with_columns(p_value=pl.Series(p_value, nan_to_null=True))
    return ranks.select(*keys, *RANK_MODELS.columns)
