"""The population stability index of the score, on the deciles of the reference."""

import numpy as np
import polars as pl
from scipy.special import chdtri, stdtrit

from polars_eval._arrays import Array
from polars_eval._plans import run
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Clusters, Design
from polars_eval._verbs.diagnose.monitoring.grid import Grid
from polars_eval._verbs.diagnose.monitoring.predicted import Predicted

_DECILES = np.arange(1, 10) / 10 * (1 - 1e-12)  # sums of weights round


def stability(predicted: Predicted, grid: Grid, tail: float) -> tuple[Array, Array, Array]:
    """Each window's index and its limit, and how many reference windows set that."""
    design, bins, size = _cells(predicted)
    n_bins = int(bins.max(initial=0)) + 1
    weights = design.sums_by(bins, n_bins)
    shares = weights / design.total[:, None]
    variances = [
        design.spread(design.influence(design.centred(bins == own) / design.by_row(design.total)))
        for own in range(n_bins)
    ]
    # From here on: by group, window and bin.
    weights, shares, variance = (
        np.stack([grid.of(own) for own in table], axis=-1)
        for table in (weights.T, shares.T, [spread.variance for spread in variances])
    )
    size = grid.of(size)[..., None]
    known = size * grid.is_reference[..., None]
    usual = (weights * (known > 0)).sum(axis=1, keepdims=True)
    usual /= usual.sum(axis=-1, keepdims=True)
    free = np.maximum((usual > 0).sum(axis=-1) - 1, 1)
    # A bin that one side leaves empty counts as half a row, or the index would be infinite.
    own = np.where(shares == 0, np.minimum(0.5 / size, usual / 2), shares)
    base = np.where(usual == 0, np.minimum(0.5 / known.sum(axis=1, keepdims=True), own / 2), usual)
    terms = np.where(
        own == base, 0, np.sign(own - base) * np.sqrt((own - base) * np.log(own / base))
    )
    # What sampling alone adds to the index on average, and at least what equal rows would.
    noise = np.fmax(np.where(usual > 0, variance / usual, 0).sum(axis=-1), free / size[..., 0])
    limit = _limit(terms, noise, size[..., 0], known[..., 0], free, tail)
    count = (known > 0).sum(axis=1)
    return (terms**2).sum(axis=-1), np.where(count > 1, limit, np.nan), count


def _limit(
    terms: Array, noise: Array, size: Array, known: Array, free: Array, tail: float
) -> Array:
    """By sampling alone the index is a multiple of a chi-square, with `free` degrees of freedom.

    Whatever more the reference windows show has a long tail in the direction in which they vary
    most: that of a squared t. `terms` are the signed roots of each bin's part of the index.
    """
    share = known / known.sum(axis=1, keepdims=True)

    def mean(values: Array) -> Array:
        return np.asarray(np.where(share > 0, share * values, 0).sum(axis=1, keepdims=True))

    # The reference windows helped to make the deciles, which costs them one window's worth.
    usual, windows = mean((1 - share) * noise), 1 / mean(share)
    # Of many directions, one seems to vary more by chance alone. This takes off part of that.
    by_chance = np.nan_to_num(usual / free * (1 + np.sqrt(free / windows)))
    scaled = np.nan_to_num(terms * np.sqrt(share)[..., None])
    main = np.maximum(np.linalg.svd(scaled, compute_uv=False)[:, :1] ** 2 - by_chance, 0)
    rest = np.maximum(mean((terms**2).sum(axis=-1)) - usual - main, 0)
    reach = stdtrit(np.maximum(windows - 1, 1), tail / 2)
    drift = (main * reach**2 + rest) * (windows + 1) / (windows - 1)
    # From the reference alone: a window that fills a rare bin would widen its own limit.
    per_row = mean(noise * size)
    sampling = np.maximum(per_row / size, mean(noise)) + mean(share * noise)
    return np.asarray(sampling * chdtri(free, tail) / free + drift)


def _cells(predicted: Predicted) -> tuple[Design, Array, Array]:
    """The rows merged by window, bin and cluster; their bins; and each window's number of rows."""
    rows, count = predicted.rows, predicted.n_windows
    n = pl.col("count").cast(pl.Float64) if "count" in rows else pl.repeat(1.0, pl.len())
    keys = ["group", "bin", *["cluster"] * ("cluster" in rows)]
    cells = rows.lazy().with_columns(n=n, group="window", bin=pl.Series(_bins(predicted)))
    sums = cells.group_by(keys).agg(
        pl.sum("n", "weight"), squares=(pl.col("weight") ** 2 / pl.col("n")).sum()
    )
    table = run(sums, len(rows)).sort(keys)
    window, weights, squares = (table[name].to_numpy() for name in ("group", "weight", "squares"))
    clusters = Clusters.of(table, count) if "cluster" in table and len(table) else None
    design = Design.of_sums(window, count, weights, squares, clusters=clusters)
    return design, table["bin"].to_numpy(), add_up(window, count, table["n"].to_numpy())


def _bins(predicted: Predicted) -> Array:
    """A bin ends with a decile. A value with a tenth of the reference is a bin of its own."""
    rows = predicted.rows
    score = rows["score" if "score" in rows else "pred"].cast(pl.Float64)
    scores, bins, is_known = score.to_numpy(), np.zeros(len(rows), np.uint8), rows["in_reference"]
    for own, distinct, total, _ in predicted.against_reference(score, is_known, is_known):
        deciles = distinct[np.searchsorted(total.cumsum(), _DECILES * total.sum())]
        common = distinct[total >= _DECILES[0] * total.sum()]
        edges = np.unique(np.r_[deciles, common, np.nextafter(common, -np.inf)])
        bins[own] = np.searchsorted(edges, scores[own])
    return bins
