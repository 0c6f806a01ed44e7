"""The interval of a calibration error in bins, which noise alone keeps above 0."""

from functools import partial

import polars as pl

from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import OwnInterval
from polars_eval._plans import aggregate, join, over, run
from polars_eval._statistics import CLEAR_GAP, MEAN_NOISE, normal_quantile
from polars_eval._tables.bins import AMOUNTS, WEIGHT, Bins, Question, cluster_of, keys_of
from polars_eval._tables.counts import mean_of_ends
from polars_eval._tables.reading import Reading

_GAP, _VARIANCE, _TOTAL = pl.col("gap"), pl.col("variance"), pl.col("total")


def noise_interval(bins: Bins, question: Question, log: Log, average: Average) -> OwnInterval:
    ends = partial(_ends, bins, question, average)
    return OwnInterval("noise", ends, bins.wanted(log, question, cluster_of(log)))


def _ends(
    bins: Bins, question: Question, average: Average, reading: Reading, level: float
) -> pl.DataFrame:
    from scipy.special import stdtrit

    keys, cluster = keys_of(reading, question), cluster_of(reading.log)
    compute = partial(_spreads, bins, question, reading, keys, cluster)
    table = run(reading.once((repr(bins), question, "noise"), compute))
    reach: float | pl.Series = normal_quantile(level)
    if cluster:
        reach = pl.Series(stdtrit(table["degrees"].to_numpy(), (1 + level) / 2), nan_to_null=True)
    ends = table.lazy().select(
        *keys,
        lower=(pl.col("centre") - pl.col("below").sqrt() * reach).clip(0),
        upper=pl.col("error") + pl.col("above").sqrt() * reach,
    )
    is_mean = question == "classes" and average != "none"
    return run(mean_of_ends(reading, ends, average) if is_mean else ends)


def _spreads(
    bins: Bins, question: Question, reading: Reading, keys: list[str], cluster: list[str]
) -> pl.LazyFrame:
    """The `error`, its `centre` without the noise, and the variances `below` and `above`."""
    parts = run(bins.sums(reading, question, cluster)).lazy()
    score, rate = pl.col("scores") / WEIGHT, pl.col("positives") / WEIGHT
    positives, negatives = (pl.col(f"{side}_squares") for side in ("positive", "negative"))
    seen = positives * (1 - rate) ** 2 + negatives * rate**2
    expected = (positives + negatives) * score * (1 - score)
    table = (
        parts.group_by(*keys, "bucket")
        .agg(pl.col(AMOUNTS).sum())
        .with_columns(total=over(WEIGHT.sum(), keys))
        .select(
            *keys,
            "bucket",
            "total",
            share=WEIGHT / _TOTAL,
            squares=(positives + negatives) / _TOTAL**2,
            gap=(pl.col("positives") - pl.col("scores")) / _TOTAL,
            variance=pl.max_horizontal(seen, expected) / _TOTAL**2,
        )
    )
    jointly = None
    if cluster:
        table, jointly = _with_clusters(parts, table, keys)
    error, is_clear = _GAP.abs().sum(), _GAP.abs() > CLEAR_GAP * _VARIANCE.sqrt()
    # Which bins the rows fall in varies too.
    of_shares = (pl.col("squares") * (_GAP.abs() / pl.col("share") - error) ** 2).sum()
    spreads = aggregate(
        table,
        keys,
        [
            error.alias("error"),
            (error - MEAN_NOISE * (_VARIANCE.sqrt() * ~is_clear).sum()).alias("centre"),
            ((_VARIANCE * (1 - MEAN_NOISE**2 * ~is_clear)).sum() + of_shares).alias("below"),
            (_VARIANCE.sum() + of_shares).alias("above"),
        ],
    )
    if jointly is not None:
        spreads = join(spreads, jointly, keys).with_columns(
            pl.max_horizontal(side, "jointly") for side in ("below", "above")
        )
    return run(spreads).lazy()


def _with_clusters(
    parts: pl.LazyFrame, table: pl.LazyFrame, keys: list[str]
) -> tuple[pl.LazyFrame, pl.LazyFrame]:
    """The bins with their variance between clusters, and the variance of their sum."""
    share, off = WEIGHT / _TOTAL, pl.col("off")
    own = (pl.col("positives") - pl.col("scores")) / _TOTAL - _GAP * share / pl.col("share")
    parts = join(parts, table, [*keys, "bucket"]).with_columns(off=own, own_share=share)
    of_bins = parts.group_by(*keys, "bucket").agg(between=(off**2).sum())
    clusters = parts.group_by(*keys, "cluster").agg(
        pl.col("own_share").sum(), signed=(off * _GAP.sign()).sum(), plain=off.sum()
    )
    size = 1 / (pl.col("own_share") ** 2).sum()
    # The signs of the true gaps are unknown. Try those seen, and one sign throughout.
    joint = pl.max_horizontal((pl.col(name) ** 2).sum() for name in ("signed", "plain"))
    degrees = pl.when(pl.len() > 1).then((size - 1).clip(1))
    values = [(joint * (1 + 1 / degrees)).alias("jointly"), degrees.alias("degrees")]
    table = join(table, of_bins, [*keys, "bucket"])
    variance = pl.max_horizontal(_VARIANCE, "between")
    return table.with_columns(variance=variance), aggregate(clusters, keys, values)
