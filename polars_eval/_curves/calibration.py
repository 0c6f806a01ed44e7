"""Whether scores can be read as probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_eval._curves.along_sweep import Trace, along_sweep
from polars_eval._curves.buckets import in_buckets
from polars_eval._errors import EvalError, check_fraction, check_option, check_whole
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import in_order, nan_to_null, over, ratio
from polars_eval._results import CALIBRATION
from polars_eval._statistics import wilson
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
    inputs = Inputs.among(locals())
    check_whole("bins", bins, at_least=1)
    if bins > _MOST_BINS:
        raise EvalError(f"bins={bins} is above the limit of {_MOST_BINS:,}. Use fewer.")
    check_option("strategy", strategy, ("uniform", "quantile"))
    check_fraction("level", level, example=0.95)
    needs = Needs(scores="calibration", probabilities="calibration")
    log = resolve_log(frame.collect_schema(), inputs, needs)
    binning, columns = _Bins(log, int(bins), level), CALIBRATION.schema()
    if strategy == "quantile":
        return along_sweep(frame, log, Trace(binning.quantile, columns, binning.sizes))
    amounts = {"positives": log.weighed(pl.col("is_positive")), "scores": log.weighed(_SCORE)}
    amounts |= binning.sizes
    return in_buckets(frame, log, binning.edges[1:-1], amounts, binning.uniform, columns)


@dataclass(frozen=True, eq=False)
class _Bins:
    log: Log
    count: int
    level: float

    @property
    def edges(self) -> list[float]:
        return [index / self.count for index in range(self.count + 1)]

    @property
    def sizes(self) -> dict[str, pl.Expr]:
        """What weighted rows add to their bin's `n`, and to its sum of squared weights."""
        if not self.log.weighted:
            return {}
        count = pl.col("count") if self.log.counted else _WEIGHT.is_not_null()
        count = count.cast(pl.Float64)
        return {"n": count, "squares": ratio(_WEIGHT**2, count).fill_null(0)}

    def uniform(self, sums: pl.DataFrame, keys: Sequence[str]) -> pl.LazyFrame:
        edge, bucket = pl.lit(pl.Series(self.edges)).gather, pl.col("bucket")
        table = sums.lazy().with_columns(bin_lower=edge(bucket), bin_upper=edge(bucket + 1))
        return self._rates(table, keys)

    def quantile(self, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        """A score's bin follows from the share of the weight that lies below it."""
        running, bins = pl.col("tp", "fp", *self.sizes), self.count
        weight, score = pl.col("tp") + pl.col("fp"), pl.col("threshold").cast(pl.Float64)
        below = 1 - weight / (pl.col("positives") + pl.col("negatives"))
        bin_ = (below * bins).round(9).floor().clip(0, bins - 1).cast(pl.Int64, strict=False)
        sums = {"weight": weight, "positives": pl.col("tp"), "scores": weight * score}
        sums |= {name: pl.col(name) for name in self.sizes}
        table = table.with_columns(over(running - running.shift(fill_value=0.0), keys), bucket=bin_)
        binned = table.group_by(*keys, "bucket").agg(
            *(values.sum().alias(name) for name, values in sums.items()),
            bin_lower=score.min(),
            bin_upper=score.max(),
        )
        return self._rates(binned, keys)

    def _rates(self, sums: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        observed, n, effective_size = pl.col("positives") / _WEIGHT, _WEIGHT, _WEIGHT
        if self.log.weighted:
            n, effective_size = pl.col("n"), nan_to_null(_WEIGHT**2 / pl.col("squares"))
        lower, upper = wilson(observed, effective_size, self.level)
        return in_order(sums.filter(_WEIGHT > 0), [*keys, "bucket"]).select(
            *keys,
            "bin_lower",
            "bin_upper",
            n=n.cast(pl.Int64, strict=False),
            mean_score=pl.col("scores") / _WEIGHT,
            observed=observed,
            lower=lower,
            upper=upper,
        )
