"""How often `check` passes a model that only just breaks its rule.

Run `python -m tests.benchmarks.gate`. Any model that is worse still passes less often.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from scipy.special import expit, ndtri

import polars_eval as pe
from tests.benchmarks.timing import markdown, setting

USER_SPREAD = 0.5


@dataclass(frozen=True)
class Case:
    """`columns` takes the shape (samples, rows) and a generator."""

    rows: int
    columns: Callable
    arguments: Mapping = field(default_factory=dict)


def scored(old, new, prevalence=0.3, users=False):
    """Two correlated models, whose scores' logits lie on the right side of 0 by these means."""

    def columns(shape, rng):
        truth, shared = rng.random(shape) < prevalence, rng.normal(size=shape)
        user = np.broadcast_to(np.arange(shape[1]) // 10, shape)
        found = {"y_true": truth, "user": user, "w": rng.lognormal(size=shape)}
        for name, mean in (("old", old), ("new", new)):
            own = rng.normal(size=shape)
            if users:  # each model suits some users better
                own = np.take_along_axis(own, user, axis=1)
            margin = mean + np.sqrt(1 - USER_SPREAD**2) * shared + USER_SPREAD * own
            found[name] = expit(np.where(truth, margin, -margin))
        return found

    return columns


def accuracies(old, new, **more):
    return scored(ndtri(old), ndtri(new), **more)


def aucs(old, new, **more):
    return scored(ndtri(old) / np.sqrt(2), ndtri(new) / np.sqrt(2), **more)


def errors(shape, rng):
    """Absolute errors with a long tail, of mean 1 and 1.1."""
    old, new = (rng.lognormal(np.log(mean) - 0.5, 1, shape) for mean in (1, 1.1))
    return {"y_true": np.zeros(shape), "old": old, "new": new}


def _margin(metric, margin, given="score", **more):
    return {given: ["old", "new"], "baseline": "old", "no_worse_than": {metric: margin}} | more


CASES = {
    "recall at least 0.8, about 60 positives": Case(
        200, accuracies(0.8, 0.8), {"score": "new", "at_least": {"recall": 0.8}}
    ),
    "accuracy 0.88 against 0.90": Case(500, accuracies(0.9, 0.88), _margin("accuracy", 0.02)),
    "AUC 0.845 against 0.85": Case(1_000, aucs(0.85, 0.845), _margin("roc_auc", 0.005)),
    "AUC 0.95 against 0.97, about 20 positives": Case(
        400, aucs(0.97, 0.95, prevalence=0.05), _margin("roc_auc", 0.02)
    ),
    "equal AUCs of 0.99, about 20 positives (should pass)": Case(
        400, aucs(0.99, 0.99, prevalence=0.05), _margin("roc_auc", 0.02)
    ),
    "accuracy 0.97 against 0.99, with weights": Case(
        300, accuracies(0.99, 0.97), _margin("accuracy", 0.02, weight="w")
    ),
    "AUC 0.90 against 0.92, about 100 positives": Case(
        500, aucs(0.92, 0.9, prevalence=0.2), _margin("roc_auc", 0.02)
    ),
    "accuracy, unpaired": Case(500, accuracies(0.9, 0.88), _margin("accuracy", 0.02, paired=False)),
    "recall 0.75 against 0.80, about 60 positives": Case(
        200, accuracies(0.8, 0.75), _margin("recall", 0.05)
    ),
    "accuracy, with weights": Case(
        500, accuracies(0.9, 0.88), _margin("accuracy", 0.02, weight="w")
    ),
    "accuracy, 50 users under `cluster=`": Case(
        500, accuracies(0.9, 0.88, users=True), _margin("accuracy", 0.02, cluster="user")
    ),
    "MAE 1.1 against 1.0, with a long tail": Case(300, errors, _margin("mae", 0.1, "pred")),
}


def false_passes(case, samples):
    columns = case.columns((samples, case.rows), np.random.default_rng(0))
    log = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    log = log.with_columns(sample=pl.int_range(pl.len()) // case.rows)
    return pe.check(log, by="sample", progress=False, **case.arguments)["passed"].mean()


def run(samples=1_000):
    for name, case in CASES.items():
        share = false_passes(case, samples)
        yield {"model at the limit": name, "rows": f"{case.rows:,}", "passed": f"{share:.1%}"}


if __name__ == "__main__":
    print(setting(["polars", "numpy"]), *markdown(run()), sep="\n")
