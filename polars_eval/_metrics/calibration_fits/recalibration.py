"""What is read off the logistic fits, and how sure it is.

Each function yields columns with a line per group: the estimate, and only if asked for more, its
variance and how far noise alone would raise it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import inf

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inputs.arguments import Average
from polars_eval._metrics.calibration_fits import logistic
from polars_eval._metrics.calibration_fits.by_case import for_each_row
from polars_eval._metrics.calibration_fits.logit_cells import LogitCells, logit_cells
from polars_eval._statistics.basics import CLEAR_GAP, MEAN_NOISE, SHARE, quietly
from polars_eval._statistics.design import Spread
from polars_eval._statistics.estimate import Estimate
from polars_eval._statistics.families import leaning, normal
from polars_eval._tables.bins import LOGIT_BINS, Question, cluster_of, keys_of
from polars_eval._tables.reading import Reading


@quietly
def fitted_values(name: str, reading: Reading, question: Question) -> pl.DataFrame:
    """The keys and `estimate` of the groups with both classes."""
    batches = logit_cells(reading, question)
    found = _table(reading, question, ["estimate"], ((c, [next(_FITS[name](c))]) for c in batches))
    return found.fill_nan(None) if found.width > 1 or len(found) else found.clear(1)


def fitted_estimate(
    name: str, question: Question, average: Average, reading: Reading, value: Array
) -> Estimate:
    batches = logit_cells(reading, question, cluster_of(reading.log))
    names = ["estimate", "variance", "noise", "degrees"]
    table = _table(reading, question, names, ((c, [*_FITS[name](c), c.degrees]) for c in batches))
    own, variance, noise, degrees = table.select(names).to_numpy().T
    if question == "pooled":  # a row's classes depend on each other, at worst as two copies do
        variance = 2 * variance
    found = normal(own, variance, degrees, "sandwich", noise)
    if name == "ici":
        found = replace(found.within(SHARE), method="noise")
    elif name == "scaled_brier":  # it is 1 less a loss
        found = replace(leaning(own, Spread(variance, degrees), 0, (-inf, 1)), method="sandwich")
    return for_each_row(reading, average, table.drop(names), found, value)


def _table(
    reading: Reading,
    question: Question,
    names: Sequence[str],
    batches: Iterable[tuple[LogitCells, Sequence[Array]]],
) -> pl.DataFrame:
    keys, sums = keys_of(reading, question), LOGIT_BINS.sums(reading, question).collect_schema()
    parts = [pl.DataFrame(schema={k: sums[k] for k in keys} | dict.fromkeys(names, pl.Float64))]
    for cells, columns in batches:
        found = pl.DataFrame(np.hstack(columns), names, orient="row")
        parts.append(pl.DataFrame([*cells.groups, *found]))
    return pl.concat(parts)


def _last_coefficient(
    model: Callable[[LogitCells], logistic.Fit], cells: LogitCells
) -> Iterator[Array]:
    fit = model(cells.without_certain())
    yield fit.coefficients[:, -1:]
    yield fit.variances(np.eye(fit.coefficients.shape[1])[None, -1:])
    yield 0 * cells.total


def _ici(cells: LogitCells) -> Iterator[Array]:
    fit = logistic.Spline(cells).fit
    rate = fit.rate + 0 * fit.coefficients[:, :1]
    gap, steepness = rate - cells.score, rate * (1 - rate)
    yield (estimate := cells.mean(np.abs(gap)))

    # The signs of the true gaps are unknown. Try those seen, and one sign throughout.
    signs = np.stack([np.sign(gap), np.ones_like(gap)], axis=1)
    means = signs * (cells.weight * steepness / cells.total)[:, None] @ fit.design
    influence = fit.influence @ means[:, 0, :, None]
    influence += ((np.abs(gap) - estimate) / cells.total)[..., None]
    of_fit = fit.variances(means).max(axis=1, keepdims=True)
    yield np.maximum(of_fit, cells.covariance(influence, rate)[:, 0])

    noise = steepness * np.sqrt(fit.variances(fit.design))
    yield MEAN_NOISE * cells.mean(noise * (np.abs(gap) <= CLEAR_GAP * noise))


def _scaled_brier(cells: LogitCells) -> Iterator[Array]:
    """The rows may lack the rare, costly errors, so the fitted line says how often they occur."""
    prevalence = cells.mean(cells.outcome)
    spread = prevalence * (1 - prevalence)
    loss = cells.mean((cells.score - cells.outcome) ** 2) / spread
    yield 1 - loss

    def influence(outcome: Array | float) -> Array:
        own = (cells.score - outcome) ** 2 - loss * (outcome - prevalence) ** 2
        return np.asarray(own / spread / cells.total)

    fit = logistic.line(cells)
    rate = np.where(np.isnan(fit.coefficients[:, :1]), cells.score, fit.rate)
    positive, negative = cells.row_weights
    squares = rate * positive * influence(1) ** 2 + (1 - rate) * negative * influence(0) ** 2
    shown = cells.covariance(influence(cells.outcome)[..., None], rate)[:, 0]
    yield np.maximum(cells.mean(squares) * cells.total, shown)
    yield 0 * loss


_FITS: dict[str, Callable[[LogitCells], Iterator[Array]]] = {
    "slope": partial(_last_coefficient, logistic.line),
    "intercept": partial(_last_coefficient, logistic.shift),
    "ici": _ici,
    "scaled_brier": _scaled_brier,
}
