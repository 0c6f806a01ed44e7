"""How often the 95% intervals of calibration and of the curves hold the population's value.

python -m tests.benchmarks.curve_coverage [samples]
"""

import sys

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks.curve_worlds import WORLDS
from tests.benchmarks.timing import markdown

SAMPLES, _MOST_ROWS = 1000, 4_000_000
MAX_FPR, BINS = 0.05, 10
_POINTS, _WHOLE = np.array([0.01, 0.1, 0.5]), np.linspace(0.01, 0.99, 99)


def _holds(table, truth, lower="lower", upper="upper"):
    """An interval without ends holds nothing."""
    return (table[lower].to_numpy() <= truth + 1e-9) & (truth - 1e-9 <= table[upper].to_numpy())


def of_metrics(log, population, design):
    precision = round(min(0.7, 5 * population.prevalence), 3)
    metrics = [
        *(pe.calibration_slope, pe.calibration_intercept, pe.oe_ratio, pe.scaled_brier, pe.ici),
        pe.binned_ece(BINS, strategy="quantile"),
        *(pe.recall_at_fpr(MAX_FPR), pe.recall_at_precision(precision)),
    ]
    found = pe.intervals(
        log, by="sample", metrics=metrics, n_resamples=200, progress=False, **design
    )
    truths = population.metrics(MAX_FPR, precision, BINS)
    pairs = zip(truths.items(), metrics, strict=True)
    return {name: _holds(found.filter(metric=m.name), truth) for (name, truth), m in pairs}


def of_calibration(log, population, design):
    bins = pe.calibration(log, by="sample", **design)
    curve = pe.calibration(log, by="sample", strategy="smooth", **design)
    risk = np.interp(curve["mean_score"], population.score, population.risk)
    return {
        "bins": _holds(bins, population.rate_between(bins["bin_lower"], bins["bin_upper"])),
        "smooth": _holds(curve, risk),
    }


def of_decisions(log, population, design):
    at = population.prevalence * np.array([0.25, 1, 2.5])
    curve = pe.decision_curve(log, by="sample", at=at, **design)
    benefit, lead = (
        np.tile(population.net_benefit(at, over_all=over_all), len(curve) // len(at))
        for over_all in (False, True)
    )
    return {
        "net benefit": _holds(curve, benefit),
        "its diff": _holds(curve, lead, "diff_lower", "diff_upper"),
    }


def of_roc(log, population, design):
    def holds(band, at):
        curves = pe.roc(log, by="sample", level=0.95, band=band)
        x = (2 * curves["sample"] + curves["fpr"]).to_numpy()
        places = 2 * np.arange(log["sample"].max() + 1)[:, None] + at
        ends = {end: np.interp(places.ravel(), x, curves[end]) for end in ("lower", "upper")}
        truth = np.tile(np.interp(at, *population.roc), len(places))
        return _holds(pl.DataFrame(ends), truth).reshape(places.shape)

    if design:  # the band takes no clusters
        return {"ROC band": None, "joint": None}
    return {"ROC band": holds("pointwise", _POINTS), "joint": holds("joint", _WHOLE).all(axis=1)}


PARTS = of_metrics, of_calibration, of_decisions, of_roc


def coverage(world, samples):
    log = world.draw(samples, np.random.default_rng(0))
    design = {"cluster": "site"} if world.sites else {}
    held = {k: v for part in PARTS for k, v in part(log, world.population, design).items()}
    return {name: None if hits is None else 100 * hits.mean() for name, hits in held.items()}


def run(samples):
    for name, world in WORLDS.items():
        found = coverage(world, min(samples, _MOST_ROWS // world.rows)).items()
        yield {"log": name} | {k: "" if share is None else f"{share:.1f}" for k, share in found}


if __name__ == "__main__":
    for line in markdown(run(int(sys.argv[1]) if sys.argv[1:] else SAMPLES)):
        print(line, flush=True)
