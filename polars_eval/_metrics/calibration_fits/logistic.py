"""Logistic regressions of the outcome on the logit of the score: a shift, a line and a spline.

Every array has a line for each group of the `LogitCells`.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import expit, logit

from polars_eval._arrays import Array
from polars_eval._metrics.calibration_fits.logit_cells import LogitCells, outer_sum

_MOST_STEPS, _MOST_HALVINGS = 100, 60
# A prior with a standard deviation of 30 logits. It settles only the knots that no row speaks for.
_RIDGE = 1e-3
# The outer knots leave out the share of the rows that should hold so many of the rarer class.
_BEYOND_THE_KNOTS, _LEAST_BEYOND, _MOST_BEYOND = 5, 0.005, 0.05


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted regression. The coefficients are NaN where the likelihood has no maximum.

    Attributes:
        design: The regressors of each cell.
        rate: The fitted probability of each cell.
    """

    cells: LogitCells
    design: Array
    coefficients: Array
    rate: Array
    ridge: float

    @cached_property
    def bread(self) -> Array:
        """The inverse of the information."""
        return np.linalg.inv(_information(self.cells, self.design, self.rate, self.ridge))

    @cached_property
    def influence(self) -> Array:
        """How a unit of each cell's weight moves the coefficients."""
        return np.asarray(self.design @ self.bread * (self.cells.outcome - self.rate)[..., None])

    def variances(self, combinations: Array) -> Array:
        """Of these linear combinations of the coefficients.

        The model's own is too low where the model is wrong or the rows depend on each other, and
        the sandwich where events are few. So it is the larger of the two.
        """
        modelled = outer_sum(self.design, self.cells.expected_variance(self.rate))
        modelled = self.bread @ (modelled + self.ridge * np.eye(self.design.shape[2])) @ self.bread
        shown = self.cells.covariance(self.influence, self.rate)
        variances = ((combinations @ v * combinations).sum(axis=2) for v in (modelled, shown))
        return np.asarray(np.maximum(*variances))


def shift(cells: LogitCells) -> Fit:
    """What must be added to every logit for the scores to sum to the outcomes."""
    start = logit(cells.mean(cells.outcome)) - cells.mean(cells.logit)
    return _fit(
        cells, np.ones((*cells.logit.shape, 1)), start, np.isfinite(start[:, 0]), offset=cells.logit
    )


def line(cells: LogitCells) -> Fit:
    """The coefficients are the logit at the mean, and the slope."""
    x, is_positive = cells.logit, cells.outcome == 1
    design = np.stack([np.ones_like(x), x - cells.mean(x)], axis=2)
    start = logit(cells.mean(cells.outcome)) * [1, 0]

    def reaches_above(side: Array) -> Array:
        above, below = side & (cells.weight > 0), ~side & (cells.weight > 0)
        lead = x.max(axis=1, where=above, initial=-np.inf) - x.min(1, where=below, initial=np.inf)
        return np.asarray(lead > 1e-9)

    overlap = reaches_above(is_positive) & reaches_above(~is_positive)
    return _fit(cells, design, start, overlap & ~cells.certain.all(axis=1))


@dataclass(frozen=True, eq=False)
class Spline:
    """A natural cubic spline on equally spaced knots. Its coefficients are its values there."""

    cells: LogitCells

    @cached_property
    def fit(self) -> Fit:
        cells = self.cells
        start = logit(cells.mean(cells.outcome)).repeat(cells.knots, axis=1)
        return _fit(cells, self.basis(cells.logit), start, np.ones(len(start), bool), ridge=_RIDGE)

    def basis(self, logits: Array) -> Array:
        first, last = self._outer_knots
        place = (logits - first) / np.maximum(last - first, 1e-6) * (self.cells.knots - 1)
        inside, spline = place.clip(0, self.cells.knots - 1), _cardinal(self.cells.knots)
        return np.asarray(spline(inside) + (place - inside)[..., None] * spline(inside, 1))

    @cached_property
    def _outer_knots(self) -> tuple[Array, Array]:
        cells = self.cells
        prevalence = cells.mean(cells.outcome)
        events = cells.total * np.minimum(prevalence, 1 - prevalence)
        beyond = (_BEYOND_THE_KNOTS / events).clip(_LEAST_BEYOND, _MOST_BEYOND)
        below = (cells.weight.cumsum(axis=1) / cells.total).round(9)
        first, last = (
            np.take_along_axis(cells.logit, (below < share).sum(axis=1, keepdims=True), axis=1)
            for share in (beyond.round(9), (1 - beyond).round(9))
        )
        # Where only one class occurs, a bend could not be told from a line.
        first, last = np.maximum(first, cells.overlap[0]), np.minimum(last, cells.overlap[1])
        is_narrow = last - first < 0.05
        return (
            np.where(is_narrow, cells.logit.min(axis=1, keepdims=True), first),
            np.where(is_narrow, cells.logit.max(axis=1, keepdims=True), last),
        )


@cache
def _cardinal(knots: int) -> CubicSpline:
    return CubicSpline(np.arange(knots), np.eye(knots), bc_type="natural")


def _information(cells: LogitCells, design: Array, rate: Array, ridge: float) -> Array:
    # The floor keeps a group without a maximum from making its whole batch singular.
    information = outer_sum(design, cells.weight * rate * (1 - rate))
    floor = 1e-14 * np.trace(information, axis1=1, axis2=2)[:, None, None] + 1e-100
    return np.asarray(information + (ridge + floor) * np.eye(design.shape[2]))


def _fit(
    cells: LogitCells,
    design: Array,
    start: Array,
    has_maximum: Array,
    *,
    offset: Array | float = 0.0,
    ridge: float = 0.0,
) -> Fit:
    """Newton's method. The ridge draws the coefficients towards `start`."""

    def predictor(coefficients: Array) -> Array:
        return np.asarray(offset + (design @ coefficients[..., None])[..., 0])

    def loss(coefficients: Array) -> Array:
        surprise = np.logaddexp(0, predictor(coefficients) * (1 - 2 * cells.outcome))
        penalty = ridge / 2 * ((coefficients - start) ** 2).sum(axis=1)
        return np.asarray((cells.weight * surprise).sum(axis=1) + penalty)

    start = np.where(has_maximum[:, None], start, 0)
    found, is_moving = start, has_maximum.copy()
    for _ in range(_MOST_STEPS):
        rate = expit(predictor(found))
        residual = cells.weight * (cells.outcome - rate)
        gradient = (residual[:, None] @ design)[:, 0] - ridge * (found - start)
        step = np.linalg.solve(_information(cells, design, rate, ridge), gradient[..., None])
        step = np.where(is_moving[:, None], step[..., 0], 0)
        reach = np.abs(design @ step[..., None]).max(axis=(1, 2))
        if reach.max() > 1:  # a shorter step always lowers the loss
            before = loss(found)
            step *= (1e6 / reach.clip(1e6))[:, None]
            for _ in range(_MOST_HALVINGS):
                if not (overshoots := (reach > 1) & (loss(found + step) > before)).any():
                    break
                step[overshoots] /= 2
        found = found + step
        is_moving &= reach > 1e-6  # the error that remains is the square of that
        if not is_moving.any():
            break
    coefficients = np.where((has_maximum & ~is_moving)[:, None], found, np.nan)
    return Fit(cells, design, coefficients, expit(predictor(found)), ridge)
