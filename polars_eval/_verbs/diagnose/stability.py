"""The population stability index of the score, on the deciles of the reference."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import chdtri

from polars_eval._arrays import Array
from polars_eval._statistics.basics import fewest_units
from polars_eval._verbs.diagnose.limits import Risk, reach
from polars_eval._verbs.diagnose.predicted import Predicted, at_each_score

_BINS = 10
_DECILES = np.arange(1, _BINS) / _BINS * (1 - 1e-12)  # sums of weights round


@dataclass(frozen=True, eq=False)
class _Windows:
    """Each array has a line per window.

    Attributes:
        terms: For each bin, the square root of its term of the index, with the sign of its change.
        noise: What sampling alone adds to the index on average.
        size: The number of rows.
    """

    terms: Array
    noise: Array
    size: Array

    @property
    def index(self) -> Array:
        return np.asarray((self.terms**2).sum(axis=1))


def stability(predicted: Predicted, risk: Risk) -> pl.DataFrame:
    """Each window's `estimate`, `limit_upper` and `reference_windows`."""
    rows, group = predicted.rows, predicted.group_of_window
    bins, usual = _deciles(predicted)
    rows = rows.with_columns(bin=bins, usual=usual[group[predicted.window], bins])
    with np.errstate(all="ignore"):
        own, known = (_measured(part, usual[group]) for part in (rows, rows.filter("in_reference")))
        count = np.bincount(group, known.index >= 0).astype(np.uint32)
        limit = _limit(own, known, group, (usual > 0).sum(axis=1) - 1, risk)
    limit[(own.size < fewest_units(risk.level)) | (count[group] < 2)] = np.nan
    found = {"estimate": own.index, "limit_upper": limit, "reference_windows": count[group]}
    return pl.DataFrame(found, nan_to_null=True)


def _limit(own: _Windows, known: _Windows, group: Array, free: Array, risk: Risk) -> Array:
    """By sampling alone the index is a multiple of a chi-square, with `free` degrees of freedom.

    Whatever more the reference windows show has a long tail in the direction in which they vary
    most: that of a squared t.
    """
    size = np.where(known.index >= 0, known.size, 0)
    share = size / np.bincount(group, size)[group]

    def mean(values: Array) -> Array:
        return np.bincount(group, np.where(share > 0, share * values, 0))

    terms = np.nan_to_num(known.terms * np.sqrt(share)[:, None])
    moments = np.zeros((len(free), _BINS, _BINS))
    np.add.at(moments, group, terms[:, :, None] * terms[:, None, :])
    # The reference windows helped to make the deciles, which costs them one window's worth.
    noise, windows = mean((1 - share) * known.noise), 1 / mean(share)
    # Of many directions, one seems to vary more by chance alone. This takes off part of that.
    by_chance = np.nan_to_num(noise / free * (1 + np.sqrt(free / windows)))
    main = np.maximum(np.linalg.eigvalsh(moments)[:, -1] - by_chance, 0)
    rest = np.maximum(mean(known.index) - noise - main, 0)
    t = reach(pl.Series(np.maximum(windows - 1, 1)), risk.per_window / 2).to_numpy()
    drift = (main * t**2 + rest) * (windows + 1) / (windows - 1)
    sampling = np.maximum(own.noise, mean(known.noise)[group]) + mean(share * known.noise)[group]
    return np.asarray(sampling * (chdtri(free, risk.per_window) / free)[group] + drift[group])


def _deciles(predicted: Predicted) -> tuple[Array, Array]:
    """Each row's bin, and each group's share of the reference in the bins. Ties merge bins."""
    rows, weight = predicted.rows, predicted.weight
    scores = rows["score" if "score" in rows else "pred"].cast(pl.Float64).to_numpy()
    bins = np.zeros(len(rows), np.int64)
    usual = np.zeros((predicted.group_of_window[-1] + 1, _BINS))
    for own, reference in predicted.by_group(rows["in_reference"]):
        distinct, total = at_each_score(scores[reference], weight[reference])
        places = np.unique(np.searchsorted(total.cumsum(), _DECILES * total.sum()))
        # A bin ends with its decile, but the highest score never swallows those below it alone.
        edges = distinct[np.unique(places.clip(max=max(len(distinct) - 2, 0)))]
        bins[own] = np.searchsorted(edges[: len(distinct) - 1], scores[own])
        shares = np.bincount(bins[reference], weight[reference], _BINS) / total.sum()
        usual[predicted.group_of_window[predicted.window[own[0]]]] = shares
    return bins, usual


def _measured(rows: pl.DataFrame, usual: Array) -> _Windows:
    """A bin that a window leaves empty counts as half a row, or the index would be infinite."""
    window, weight = rows["window"].to_numpy().astype(np.int64), rows["weight"].to_numpy()
    count = rows["count"].cast(pl.Float64).to_numpy() if "count" in rows else np.ones(len(rows))
    size, total = (np.bincount(window, amount, len(usual)) for amount in (count, weight))
    weight = weight / total[window]
    shares = np.bincount(window * _BINS + rows["bin"].to_numpy(), weight, usual.size)
    shares = shares.reshape(usual.shape)
    shares = np.where(shares > 0, shares, np.minimum(0.5 / size[:, None], usual / 2))
    terms = np.sign(shares - usual) * np.sqrt((shares - usual) * np.log(shares / usual))
    is_defined = (size > 0) & ((usual > 0).sum(axis=1) > 1)
    terms = np.where(is_defined[:, None], np.where(usual > 0, terms, 0), np.nan)

    # The noise is the sum over the bins of a share's variance, divided by the share.
    if "cluster" in rows:
        own = pl.col("weight")
        cells = rows.with_columns(weight=weight).group_by("window", "cluster", "bin")
        units = cells.agg(own.sum(), pl.col("usual").first()).group_by("window", "cluster")
        spreads = units.agg(spread=(own**2 / pl.col("usual")).sum() - own.sum() ** 2)
        window, spread = spreads["window"].to_numpy(), spreads["spread"].to_numpy()
    else:
        spread = weight**2 / count * (1 / rows["usual"].to_numpy() - 1)
    return _Windows(terms, np.bincount(window, spread, len(usual)), size)
