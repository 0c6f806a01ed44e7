"""What is read off the logistic fits, and how sure it is.

Each function gives a column per group: the estimate, and with a level the two ends too.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._statistics import CLEAR_GAP, MEAN_NOISE, normal_quantile
from polars_eval._tables import logistic
from polars_eval._tables.bins import LOGIT_BINS, Question, cluster_of, keys_of
from polars_eval._tables.logit_cells import Cells, logit_cells
from polars_eval._tables.reading import Reading


def table(
    value: Callable[[Cells, float | None], list[Array]],
    reading: Reading,
    question: Question,
    level: float | None,
) -> pl.DataFrame:
    """The keys, `estimate`, and with a level `lower` and `upper`, of groups with both classes."""
    names = ["estimate"] if level is None else ["estimate", "lower", "upper"]
    keys, sums = keys_of(reading, question), LOGIT_BINS.sums(reading, question).collect_schema()
    parts = [pl.DataFrame(schema={k: sums[k] for k in keys} | dict.fromkeys(names, pl.Float64))]
    with np.errstate(all="ignore"):  # what is undefined is NaN throughout
        for cells in logit_cells(
            reading, question, () if level is None else cluster_of(reading.log)
        ):
            found = pl.DataFrame(np.hstack(value(cells, level)), names, orient="row")
            parts.append(pl.DataFrame([*cells.groups, *found.fill_nan(None)]))
    found = pl.concat(parts)
    return found if keys or len(found) else found.clear(1)


def slope(cells: Cells, level: float | None) -> list[Array]:
    return _last_coefficient(logistic.line(cells.without_certain()), level)


def intercept(cells: Cells, level: float | None) -> list[Array]:
    return _last_coefficient(logistic.shift(cells.without_certain()), level)


def _last_coefficient(fit: logistic.Fit, level: float | None) -> list[Array]:
    estimate = fit.coefficients[:, -1:]
    if level is None:
        return [estimate]
    last = np.eye(fit.coefficients.shape[1])[None, -1:]
    margin = normal_quantile(level) * fit.standard_errors(last, level)
    return [estimate, estimate - margin, estimate + margin]


def ici(cells: Cells, level: float | None) -> list[Array]:
    """Noise only adds to the gaps, so the lower end gives up what noise alone would make."""
    fit = logistic.Spline(cells).fit
    rate = fit.rate + 0 * fit.coefficients[:, :1]
    gap, steepness = rate - cells.score, rate * (1 - rate)
    estimate = cells.mean(np.abs(gap))
    if level is None:
        return [estimate]
    noise = steepness * fit.standard_errors(fit.design, level)
    inflation = MEAN_NOISE * cells.mean(noise * (np.abs(gap) <= CLEAR_GAP * noise))

    # The signs of the true gaps are unknown. Try those seen, and one sign throughout.
    signs = np.stack([np.sign(gap), np.ones_like(gap)], axis=1)
    means = signs * (cells.weight * steepness / cells.total)[:, None] @ fit.design
    influence = fit.influence @ means[:, 0, :, None]
    influence += ((np.abs(gap) - estimate) / cells.total)[..., None]
    error = np.maximum(
        fit.standard_errors(means, level).max(axis=1, keepdims=True),
        np.sqrt(cells.covariance(influence, rate, level)[:, 0]),
    )
    margin = normal_quantile(level) * error
    return [estimate, (estimate - inflation - margin).clip(0), (estimate + margin).clip(max=1)]


def scaled_brier(cells: Cells, level: float | None) -> list[Array]:
    """The rows may lack the rare, costly errors, so the fitted line says how often they occur."""
    prevalence = cells.mean(cells.outcome)
    spread = prevalence * (1 - prevalence)
    loss = cells.mean((cells.score - cells.outcome) ** 2) / spread
    if level is None:
        return [1 - loss]

    def influence(outcome: Array | float) -> Array:
        """On the logarithm of the loss."""
        own = (cells.score - outcome) ** 2 / loss - (outcome - prevalence) ** 2
        return np.asarray(own / spread / cells.total)

    fit = logistic.line(cells)
    rate = np.where(np.isnan(fit.coefficients[:, :1]), cells.score, fit.rate)
    positive, negative = cells.row_weights
    squares = rate * positive * influence(1) ** 2 + (1 - rate) * negative * influence(0) ** 2
    shown = cells.covariance(influence(cells.outcome)[..., None], rate, level)[:, 0]
    variance = np.maximum(cells.mean(squares) * cells.total, shown)
    factor = np.exp(normal_quantile(level) * np.sqrt(variance))
    return [1 - loss, 1 - loss * factor, 1 - loss / factor]
