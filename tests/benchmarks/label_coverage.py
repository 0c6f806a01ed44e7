"""How often the default 95% intervals of a multilabel log hold the true value."""

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

import polars_eval as pe

ASKED = {
    "micro": ["f1", "accuracy", "hamming_loss"],
    "macro": ["f1", "recall", "roc_auc", "average_precision"],
    "samples": ["f1"],
}
_POPULATION = 300_000


def generate(rows, labels, seed):
    """Prevalence falls from 40% as 1 / rank. A row's labels correlate, and so do its errors."""
    rng = np.random.default_rng(seed)

    def correlated():
        return (rng.normal(size=(rows, 1)) + 2 * rng.normal(size=(rows, labels))) / np.sqrt(5)

    truth = correlated() < ndtri(0.4 / np.arange(1, labels + 1))
    return pl.DataFrame({"y_true": truth, "y_score": expit(2.3 * truth - 1.9 + correlated())})


def coverage(rows, labels, logs, n_resamples=1000):
    """An interval with null ends does not cover."""
    population = generate(min(_POPULATION, 10 * rows * logs), labels, 0)
    samples = generate(rows * logs, labels, 1).with_columns(log=pl.int_range(pl.len()) // rows)
    parts = []
    for average, metrics in ASKED.items():
        asked = {"metrics": metrics, "average": average}
        true = pe.group_metrics(population, **asked).unpivot(metrics, variable_name="metric")
        found = pe.intervals(samples, by="log", n_resamples=n_resamples, progress=False, **asked)
        holds = pl.col("value").is_between("lower", "upper").fill_null(False)
        by_metric = found.join(true, on="metric", maintain_order="left")
        parts.append(
            by_metric.group_by("average", "metric", maintain_order=True).agg(covered=holds.mean())
        )
    return pl.concat(parts)
