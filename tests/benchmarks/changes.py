"""Simulate how often `explain_change` names a planted cause, and how often one that is not there.

`python -m tests.benchmarks.changes [causes] [flights] [memory]` prints the tables of
docs/reference/change.md.
"""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit

import polars_eval as pe
from tests.benchmarks.memory import peak_mb
from tests.benchmarks.timing import markdown

METRICS = {"error_rate": {}, "roc_auc": {}, "mae": {"truth": "amount", "pred": "forecast"}}
# The part and the feature that the first row must name.
CAUSES = {
    "a mix shift": ("mix", "age"),
    "a broken segment": ("within", "device"),
    "a feature goes null": ("mix", "income"),
    "none": None,
}
FEATURES = pl.selectors.matches("^(age|device|income|plan|tenure|noise_.*)$")


def world(cause, rows, seed, noise=20):
    """Two periods of so many rows. The young and one plan are harder, and the noise drifts."""
    rng, is_later = np.random.default_rng(seed), np.repeat([False, True], rows)
    size = len(is_later)
    age = rng.normal(45 - 6 * is_later * (cause == "a mix shift"), 12)
    device, plan = rng.choice(3, size, p=[0.5, 0.35, 0.15]), rng.integers(4, size=size)
    is_null = is_later & (rng.random(size) < 0.15) & (cause == "a feature goes null")
    is_broken = is_later & (device == 2) & (cause == "a broken segment")
    spread = np.exp((45 - age) / 30 + 0.3 * (plan == 0) + 0.7 * (is_null | is_broken))
    truth, error = rng.random(size) < 0.4, spread * rng.normal(size=size)
    drifts = {
        f"noise_{index}": rng.normal(is_later * (0.2 + index / 20), 1, size)
        for index in range(noise)
    }
    return pl.DataFrame(
        {
            "is_earlier": ~is_later,
            "y_true": truth,
            "y_score": expit(np.where(truth, 1.3, -1.3) + error),
            "amount": 100.0 * truth,
            "forecast": 100.0 * truth + 10 * error,
            "age": age,
            "device": pl.Series(["phone", "desktop", "tablet"]).gather(device),
            "income": pl.Series(
                np.where(is_null, np.nan, rng.lognormal(10, 1, size)), nan_to_null=True
            ),
            "plan": pl.Series(list("ABCD")).gather(plan),
            "tenure": rng.poisson(3, size),
            **drifts,
        }
    )


def explain(log, metric="error_rate", **options):
    defaults = {"reference": "is_earlier", "features": FEATURES, **METRICS.get(metric, {})}
    return pe.explain_change(log, metric=metric, **defaults | options)


def named(cause, runs, rows=20_000, metrics=METRICS):
    """By metric: the runs whose first row names the cause or, without one, anything."""
    found = dict.fromkeys(metrics, 0)
    for seed in range(runs):
        log = world(cause, rows, seed)
        for metric in metrics:
            first = explain(log, metric)["part", "feature"].row(0)
            found[metric] += first == CAUSES[cause] if CAUSES[cause] else first[1] is not None
    return found


def _causes_table():
    for cause, expected in CAUSES.items():
        runs = 20 if expected else 60
        yield {
            "cause": cause,
            **{f"`{m}`": f"{k} of {runs}" for m, k in named(cause, runs).items()},
        }


def _flights_table(runs=50):
    """Days drawn at random are the reference, so there is nothing to find."""
    flights = pl.read_parquet(Path(__file__).parents[2] / "examples" / "data" / "flights.parquet")
    flights = flights.filter(pl.col("date") < date(2013, 11, 25), model="challenger")
    flights, days = flights.with_row_index("flight"), flights["date"].unique().sort()
    features = ["carrier", "origin", "hour", "distance", "dep_delay", "wind", "rain", "visibility"]
    for title, cluster in {"days, the default": None, "single flights": "flight"}.items():
        chosen = (days.sample(fraction=0.5, seed=seed).implode() for seed in range(runs))
        options = {"features": features, "cluster": cluster}
        results = (explain(flights, reference=pl.col("date").is_in(c), **options) for c in chosen)
        found = sum(result["feature"].count() > 0 for result in results)
        yield {"the unit": title, "runs with a finding": f"{found} of {runs}"}


def large_log(rows):
    """Ten features, of which one shifts and five more drift."""
    parts = (world("a mix shift", rows // 20, seed, noise=5) for seed in range(10))
    return pl.concat(part.drop("amount", "forecast") for part in parts)


def _memory_table():
    log = large_log(10_000_000)
    before = peak_mb()
    for metric in ("error_rate", "roc_auc"):
        explain(log, metric)
        yield {"metric": f"`{metric}`", "MB beyond the log": f"{peak_mb() - before:,.0f}"}


TABLES = {"memory": _memory_table, "causes": _causes_table, "flights": _flights_table}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        for line in (*markdown(TABLES[name]()), ""):
            print(line, flush=True)
