"""The smooth calibration curve, read at the mean score of each bin."""

import numpy as np
import polars as pl
from scipy.special import expit, logit

from polars_eval._arrays import Array
from polars_eval._metrics.calibration_fits.logistic import Spline
from polars_eval._metrics.calibration_fits.logit_cells import LogitCells, logit_cells
from polars_eval._plans import aggregate, join, run
from polars_eval._statistics.basics import normal_quantile
from polars_eval._statistics.estimate import t_reach
from polars_eval._tables.bins import Question, cluster_of, keys_of
from polars_eval._tables.reading import Reading


def with_curve(
    bins: pl.DataFrame, reading: Reading, question: Question, level: float
) -> pl.LazyFrame:
    """Add `observed`, `lower` and `upper` to bins in order. They are null for one class."""
    keys, index = keys_of(reading, question), pl.col("index").cast(pl.Int64)
    spans = [index.min().alias("first"), index.max().alias("last")]
    spans_by_group = run(aggregate(bins.lazy().with_row_index(), keys, spans)).lazy()
    found = np.full((3, len(bins)), np.nan)
    with np.errstate(all="ignore"):  # what is undefined is NaN throughout
        logits = logit(bins["mean_score"].to_numpy().clip(0, 1))
        for cells in logit_cells(reading, question, cluster_of(reading.log)):
            own = join(cells.groups.lazy(), spans_by_group, keys) if keys else spans_by_group
            first, last = (end.to_numpy()[:, None] for end in run(own.select("first", "last")))
            places = np.minimum(first + np.arange((last - first).max() + 1), last)
            found[:, places] = expit(_read(cells, logits[places], level))
    return bins.hstack(
        pl.DataFrame(found.T, ["observed", "lower", "upper"], orient="row").fill_nan(None)
    ).lazy()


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
