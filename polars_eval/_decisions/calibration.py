"""Whether scores can be read as probabilities."""

from typing import Literal

import polars as pl

from polars_eval._decisions.buckets import with_bucket
from polars_eval._errors import EvalError, check_fraction, check_option, check_whole
from polars_eval._evaluate.per_class import per_class
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import in_order, nan_to_null, over, own_pass, ratio
from polars_eval._statistics import wilson
from polars_eval._tables.sweep import sweep
from polars_eval._verb import verb

_MOST_BINS = 1_000_000
_SCORE, _WEIGHT = pl.col("score"), pl.col("weight")


@verb
def calibration(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    bins: int = 10,
    strategy: Literal["uniform", "quantile"] = "uniform",
    level: float = 0.95,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Compare the predicted probability with the observed rate, in bins of the score.

    Uniform bins stream; quantile bins hold the scores in memory. A score per class gives a table
    for each `label`, against the rest.

    Args:
        bins: How many bins to make. Empty ones are left out.
        strategy: "uniform" for bins of equal width, each [lower, upper) and the last with 1.
            "quantile" for bins of equal weight, bounded by their lowest and highest score. Equal
            scores share a bin, so there may be fewer.

    Returns:
        A row per bin, rising: the keys, `bin_lower`, `bin_upper`, `n`, `mean_score`, the `observed`
        share of positives, and Wilson's interval for it, `lower` and `upper`.
    """
    inputs = Inputs(
        truth=truth,
        score=score,
        by=by,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
        low_memory=low_memory,
    )
    check_whole("bins", bins, at_least=1)
    if bins > _MOST_BINS:
        raise EvalError(f"bins={bins} is above the limit of {_MOST_BINS:,}. Use fewer.")
    check_option("strategy", strategy, ("uniform", "quantile"))
    check_fraction("level", level, example=0.95)
    log = resolve_log(frame, inputs, Needs(scores="calibration", probabilities="calibration"))
    binned = _uniform if strategy == "uniform" else _quantile
    observed = pl.col("positives") / _WEIGHT
    effective_size = nan_to_null(_WEIGHT**2 / pl.col("squares")) if log.weighted else pl.col("n")
    lower, upper = wilson(observed, effective_size, level)

    def build(rows: pl.LazyFrame) -> pl.LazyFrame:
        table = binned(rows, log, int(bins)).filter(_WEIGHT > 0)
        bounds = pl.col("bin_lower"), pl.col("bin_upper")
        return in_order(table, [*log.row_keys, "bucket"]).select(
            *log.row_keys,
            *bounds,
            pl.col("n").cast(pl.Int64, strict=False),
            mean_score=pl.col("scores") / _WEIGHT,
            observed=observed,
            lower=lower,
            upper=upper,
        )

    return per_class(log, build)


def _sizes(log: Log) -> dict[str, pl.Expr]:
    """What weighted rows add to their bin's `n`, and to its sum of squared weights."""
    count = pl.col("count").cast(pl.Float64) if log.counted else pl.lit(1.0, pl.Float64)
    return {"n": count, "squares": ratio(_WEIGHT**2, count).fill_null(0)} if log.weighted else {}


def _uniform(rows: pl.LazyFrame, log: Log, bins: int) -> pl.LazyFrame:
    edges = [index / bins for index in range(bins + 1)]
    weight = pl.lit(1.0, pl.Float64) if log.weight is None else log.weight
    sums = {
        "n": weight,
        "weight": weight,
        "positives": weight * pl.col("is_positive"),
        "scores": weight * _SCORE.cast(pl.Float64),
        **_sizes(log),
    }
    edge = pl.lit(pl.Series(edges)).gather
    return own_pass(
        with_bucket(rows, edges[1:-1])
        .with_columns(**sums)
        .group_by(*log.row_keys, "bucket")
        .agg(pl.col(list(sums)).sum())
        .with_columns(bin_lower=edge(pl.col("bucket")), bin_upper=edge(pl.col("bucket") + 1))
    )


def _quantile(rows: pl.LazyFrame, log: Log, bins: int) -> pl.LazyFrame:
    """A score's bin follows from the share of the weight that lies below it."""
    keys, sizes = log.row_keys, _sizes(log)
    table = sweep(rows.with_columns(**sizes), keys, low_memory=log.low_memory, sums=list(sizes))
    running = pl.col("tp", "fp", *sizes)
    weight, score = pl.col("tp") + pl.col("fp"), pl.col("threshold").cast(pl.Float64)
    below = 1 - weight / (pl.col("positives") + pl.col("negatives"))
    bin_ = (below * bins).round(9).floor().clip(0, bins - 1).cast(pl.Int64, strict=False)
    sums = {
        "n": weight,
        "weight": weight,
        "positives": pl.col("tp"),
        "scores": weight * score,
        **{name: pl.col(name) for name in sizes},
    }
    return (
        table.with_columns(over(running - running.shift(fill_value=0.0), keys), bucket=bin_)
        .group_by(*keys, "bucket")
        .agg(
            *(values.sum().alias(name) for name, values in sums.items()),
            bin_lower=score.min(),
            bin_upper=score.max(),
        )
    )
