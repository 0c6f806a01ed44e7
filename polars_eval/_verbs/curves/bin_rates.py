"""The share of positives in each bin, counted or fitted: lines of its value and its two limits."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import expit, logit

from polars_eval._arrays import Array
from polars_eval._metrics.calibration_fits.logistic import Spline
from polars_eval._metrics.calibration_fits.logit_cells import LogitCells, logit_cells
from polars_eval._plans import aggregate, join, over, ratio, run
from polars_eval._statistics.basics import normal_quantile, quietly
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Design
from polars_eval._statistics.estimate import t_reach
from polars_eval._statistics.families import proportion
from polars_eval._tables.bins import (
    CLASS_SQUARES,
    CLASS_WEIGHTS,
    WEIGHT,
    Question,
    cluster_of,
    keys_of,
)
from polars_eval._tables.reading import Reading


@quietly
def counted_rates(
    bins: pl.DataFrame, keys: Sequence[str], parts: pl.DataFrame, level: float
) -> Array:
    """Of bin sums in order. `parts` are the same by `cluster`, if there is one.

    Wilson's interval is taken of each class's effective number of rows, and then weighed. So a
    bin that happens to hold none of the sampled negatives still allows for one.
    """
    weights, squares = (bins.select(names).to_numpy().T for names in (CLASS_WEIGHTS, CLASS_SQUARES))
    pooled = bins.with_columns(over(pl.sum(*CLASS_WEIGHTS, *CLASS_SQUARES), keys))
    typical = (pooled.select(CLASS_SQUARES) / pooled.select(CLASS_WEIGHTS)).to_numpy().T
    row = np.where(weights > 0, squares / weights, typical)
    row = np.where(np.isnan(row), row[::-1], row)  # a class without rows borrows the other's weight
    rate, counts = weights[0] / weights.sum(axis=0), weights / row
    effect = _design_effect(bins, keys, parts, rate, level) if "cluster" in parts else 1
    ends = proportion(counts[0] / counts.sum(axis=0), counts.sum(axis=0) / effect).limits(level)
    return np.array([rate, *(ends * row[0] / (ends * row[0] + (1 - ends) * row[1]))])


def _design_effect(
    bins: pl.DataFrame, keys: Sequence[str], parts: pl.DataFrame, rate: Array, level: float
) -> Array:
    """How many rows are worth one independent row: at least 1, and at most a whole cluster."""
    places = bins.lazy().select(*keys, "bucket").with_row_index("group")
    parts = run(join(parts.lazy(), places, [*keys, "bucket"]))
    design = Design.of(parts.select("group", "cluster", n=WEIGHT), len(bins))
    own, squares = parts.select(CLASS_WEIGHTS).to_numpy().T, bins.select(CLASS_SQUARES).to_numpy().T
    between = design.spread(
        design.influence(own[0] / own.sum(axis=0) - rate[design.group])
    ).variance
    within = squares[0] * (1 - rate) ** 2 + squares[1] * rate**2
    most = np.fmax(*np.array([add_up(design.group, len(bins), x, x) for x in own]) / squares)
    # A bin with few events says little of its own, so the group's correlation is a floor.
    terms = bins.with_columns(excess=np.nan_to_num(between - within), reach=within * (most - 1))
    pooled = terms.with_columns(r=over(ratio(pl.sum("excess"), pl.sum("reach")), keys).fill_null(1))
    effect = np.fmax(between / within, 1 + pooled["r"].to_numpy() * (most - 1)).clip(1)
    student = t_reach(normal_quantile(level), design.degrees) / normal_quantile(level)
    return np.asarray(np.fmin(effect * student**2, most).clip(1))


@quietly
def smooth_rates(bins: pl.DataFrame, reading: Reading, question: Question, level: float) -> Array:
    """The fitted curve at each bin's mean score. It is undefined for one class."""
    keys, index = keys_of(reading, question), pl.col("index").cast(pl.Int64)
    spans = [index.min().alias("first"), index.max().alias("last")]
    spans_by_group = run(aggregate(bins.lazy().with_row_index(), keys, spans)).lazy()
    found = np.full((3, len(bins)), np.nan)
    logits = logit(bins["mean_score"].to_numpy().clip(0, 1))
    for cells in logit_cells(reading, question, cluster_of(reading.log)):
        own = join(cells.groups.lazy(), spans_by_group, keys) if keys else spans_by_group
        first, last = (end.to_numpy()[:, None] for end in run(own.select("first", "last")))
        places = np.minimum(first + np.arange((last - first).max() + 1), last)
        found[:, places] = expit(_read(cells, logits[places], level))
    return found


def _read(cells: LogitCells, at: Array, level: float) -> list[Array]:
    """The curve and its band at these logits, as logits."""
    at = at.clip(cells.logit.min(axis=1, keepdims=True), cells.logit.max(axis=1, keepdims=True))
    spline = Spline(cells)
    basis = spline.basis(np.hstack([at, *cells.overlap]))
    curve = (basis @ spline.fit.coefficients[..., None])[..., 0]
    margin = t_reach(normal_quantile(level), cells.degrees) * np.sqrt(spline.fit.variances(basis))
    lower, upper = curve - margin, curve + margin
    # Wald's band fans out where all rows are of one class, though none speaks for a turn there.
    lowest_positive, highest_negative = cells.overlap
    floor = np.where(at > highest_negative, np.minimum(lower[:, -1:], curve[:, :-2]), -np.inf)
    ceiling = np.where(at < lowest_positive, np.maximum(upper[:, -2:-1], curve[:, :-2]), np.inf)
    return [curve[:, :-2], np.maximum(lower[:, :-2], floor), np.minimum(upper[:, :-2], ceiling)]
