"""Miscalibrated logs, and the smooth curve as statsmodels fits it."""

import numpy as np
import polars as pl
import statsmodels.api as sm
from scipy.special import expit, logit, softmax


def distorted(rows, seed=0):
    """Scores that are too extreme and too high, with weights `w` and a `site` that matters."""
    rng = np.random.default_rng(seed)
    site = rng.integers(40, size=rows)
    true = rng.normal(-0.8, 1.2, rows)
    outcome = rng.random(rows) < expit(true + rng.normal(0, 0.7, 40)[site])
    return pl.DataFrame(
        {
            "y_true": outcome.astype(int),
            "y_score": expit(0.5 + 1.5 * true + 0.1 * true**2),
            "w": rng.exponential(size=rows) + 0.2,
            "site": site,
        }
    )


def three_classes(rows):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(rows, 3))
    truth = (logits + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    return pl.DataFrame({"y_true": truth, "y_score": softmax(2 * logits, axis=1)})


def fitted_spline(log, at, **fit):
    """The prediction `at` some scores, from Harrell's basis on the documented knots."""
    y, x = log["y_true"].to_numpy(), logit(log["y_score"].to_numpy())
    events = min(y.sum(), len(y) - y.sum())
    beyond = np.clip(5 / events, 0.005, 0.05)
    ends = np.quantile(x, [beyond, 1 - beyond], method="inverted_cdf")
    ends = max(ends[0], x[y == 1].min()), min(ends[1], x[y == 0].max())
    *inner, before, last = np.linspace(*ends, max(4, round(1 + events**0.25)))

    def basis(x):
        def cube(knot):
            return (np.maximum(x - knot, 0) ** 3 - np.maximum(x - last, 0) ** 3) / (last - knot)

        return np.column_stack([np.ones_like(x), x, *(cube(k) - cube(before) for k in inner)])

    model = sm.GLM(y, basis(x), family=sm.families.Binomial()).fit(**fit)
    return model.get_prediction(basis(logit(at)))


def amounts(log):
    """The arguments that an expression needs, where a verb finds these columns unasked."""
    return {name: f"y_{name}" for name in ("weight", "count") if f"y_{name}" in log}
