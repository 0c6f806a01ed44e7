"""The share of positives in each bin, and its interval under weights and clusters."""

from collections.abc import Sequence

import polars as pl

from polars_eval._plans import join, over, ratio, run
from polars_eval._statistics.basics import normal_quantile, quietly, wilson
from polars_eval._tables.bins import WEIGHT

_POSITIVES, _NEGATIVES = pl.col("positives"), pl.col("negatives")
_SQUARES = pl.col("positive_squares"), pl.col("negative_squares")


def with_rates(
    sums: pl.LazyFrame, keys: Sequence[str], clusters: pl.LazyFrame | None, level: float
) -> pl.LazyFrame:
    """Add `observed`, `lower` and `upper` to bin sums. `clusters` are the same by `cluster`.

    Wilson's interval is taken of each class's effective number of rows, and then weighed. So a
    bin that happens to hold none of the sampled negatives still allows for one.
    """
    positive, negative = (
        pl.coalesce(ratio(squares, weight), over(ratio(squares.sum(), weight.sum()), keys))
        for squares, weight in zip(_SQUARES, (_POSITIVES, _NEGATIVES), strict=True)
    )
    sums = sums.with_columns(
        observed=_POSITIVES / WEIGHT,
        positive=pl.coalesce(positive, negative),
        negative=pl.coalesce(negative, positive),
    )
    positive, negative = pl.col("positive"), pl.col("negative")
    hits, size = _POSITIVES / positive, _POSITIVES / positive + _NEGATIVES / negative
    if clusters is None:
        sums = sums.with_columns(design_effect=1.0)
    else:
        sums = _with_design_effect(sums, keys, clusters, level)
    lower, upper = wilson(hits / size, size / pl.col("design_effect"), level)
    ends = pl.col("lower", "upper")
    return sums.with_columns(lower=lower, upper=upper).with_columns(
        ends * positive / (ends * positive + (1 - ends) * negative)
    )


@quietly
def _with_design_effect(
    sums: pl.LazyFrame, keys: Sequence[str], clusters: pl.LazyFrame, level: float
) -> pl.LazyFrame:
    """How many rows are worth one independent row: at least 1, and at most a whole cluster."""
    from polars_eval._statistics.design import Design
    from polars_eval._statistics.estimate import t_reach

    on, rate, table = [*keys, "bucket"], pl.col("observed"), run(sums)
    bins = table.lazy().select(*on, "observed").with_row_index("group")
    parts = run(join(clusters.filter(WEIGHT > 0), bins, on))
    design = Design.of(parts.select("group", "cluster", n=WEIGHT), len(table))
    slopes = parts.select(_POSITIVES / WEIGHT - rate).to_series().to_numpy()
    variance = pl.Series(design.spread(design.influence(slopes)).variance, nan_to_null=True)
    student = t_reach(normal_quantile(level), design.degrees) / normal_quantile(level)
    sizes = pl.max_horizontal(
        ratio((weight**2).sum(), squares.sum())
        for squares, weight in zip(_SQUARES, (_POSITIVES, _NEGATIVES), strict=True)
    )
    table = run(join(table.lazy(), parts.lazy().group_by(on).agg(most=sizes), on))
    table = table.with_columns(between=variance)

    between, most = pl.col("between"), pl.col("most")
    within = _SQUARES[0] * (1 - rate) ** 2 + _SQUARES[1] * rate**2
    # A bin with few events says little of its own, so the group's correlation is a floor.
    pooled = over(ratio((between - within).sum(), (within * (most - 1)).sum()), keys).fill_null(1)
    effect = pl.max_horizontal(ratio(between, within), 1 + pooled * (most - 1), 1)
    effect *= pl.Series(student**2).fill_nan(float("inf"))
    return table.lazy().with_columns(design_effect=pl.min_horizontal(effect, most).clip(1))
