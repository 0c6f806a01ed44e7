"""Calls whose results the first release fixed. Each reads a log from this folder.

To record further calls, run this file with that release first on the path:

    git archive fcffac4 polars_eval | tar -x -C "$release"
    PYTHONPATH="$release" python tests/released/calls.py
"""

import base64
import gzip
import io
import json
from functools import partial
from pathlib import Path

import polars as pl
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

import polars_eval as pe

FOLDER = Path(__file__).parent
RESULTS = FOLDER / "results.json.gz"
LOG = pl.read_parquet(FOLDER / "log.parquet")

OF_LABELS = ["confusion", "kappa_linear", "kappa_quadratic", pe.fbeta(2)]
OF_SCORES = ["ranking", "probability", "auc_tie_bound", pe.partial_auc(0.2), pe.precision_at_k(9)]
RESAMPLED = ["f1", "mcc", "accuracy", "roc_auc", "average_precision", "log_loss", "brier", "ece"]
AVERAGES = ["macro", "micro", "weighted", "none"]
CLASSES = ["ant", "bee", "cat", "dog"]

# The arguments that name a log's columns, for one model and for two.
SHAPES = {
    "binary": ({"truth": "y", "score": "s"}, {"score": ["s", "s2"]}),
    "text": (
        {"truth": pl.col("y").replace_strict({0: "ok", 1: "bad"}), "score": "s", "positive": "bad"},
        {"score": ["s", "s2"]},
    ),
    "array": ({"truth": "animal", "score": "ps", "classes": CLASSES}, {"score": ["ps", "ps2"]}),
    "struct": ({"truth": "animal", "score": pl.col("ps").arr.to_struct(CLASSES)}, None),
}
DESIGNS = {"plain": {}, "keyed": {"by": "site"}, "weighted": {"weight": "w", "by": "site"}}
DESIGNS["counted"] = {"count": "c"}


def _of_scored_logs():
    for shape, (one, two) in SHAPES.items():
        for design, shared in DESIGNS.items():
            given = one | shared
            every = [*OF_LABELS[:1], *OF_SCORES]
            if "positive" not in one and shape != "binary":
                every.append(pe.top_k_accuracy(2))
            timed = {"time": "day", "every": "1w"}
            calls = {
                "confusion": pe.confusion,
                "defaults": pe.group_metrics,
                "averages": partial(pe.group_metrics, metrics=every, average=AVERAGES),
                "ovo": partial(pe.group_metrics, metrics="roc_auc_ovo", average=["macro", "none"]),
                "low_memory": partial(pe.group_metrics, metrics="ranking", low_memory=True),
                "cv_metrics": partial(pe.cv_metrics, metrics=RESAMPLED),
                "over_time": partial(pe.over_time, **timed, period="2w", metrics=RESAMPLED),
                "streamed over_time": partial(pe.over_time, **timed, metrics=["f1", "brier"]),
                "roc": partial(pe.roc, max_points=12),
                "pr": partial(pe.pr, max_points=12, low_memory=True),
                "mean roc": partial(pe.roc, across="fold", max_points=6),
                "mean pr": partial(pe.pr, across="fold", max_points=6),
                "det": partial(pe.det, max_points=12),
                "lift": partial(pe.lift, bins=4),
                "calibration": partial(pe.calibration, bins=3),
                "quantiles": partial(pe.calibration, bins=3, strategy="quantile"),
                "thresholds": partial(pe.thresholds, at=[0.2, 0.5], cost_fn="amount", cost_fp=2),
                "best_threshold": partial(pe.best_threshold, cost_fn="amount", cost_fp=2),
            }
            seeded = {"n_resamples": 99, "seed": 3}
            for method in ("bootstrap", "bca"):
                calls[method] = partial(pe.intervals, metrics=RESAMPLED, method=method, **seeded)
            calls["by class"] = partial(calls["bootstrap"], average=["none", "micro"])
            if design != "counted":
                calls["clusters"] = partial(calls["bootstrap"], cluster="user")
            for name, call in calls.items():
                yield f"{name}, {shape}, {design}", partial(call, LOG, **given)
            if two is None or design == "counted":
                continue
            both = given | two
            yield f"two models, {shape}, {design}", partial(pe.group_metrics, LOG, **both)
            for metric in ("f1", "roc_auc", "log_loss"):
                for paired in (True, False):
                    test = {"metric": metric, "method": "bootstrap", "paired": paired, **seeded}
                    name = f"compare {metric}, {shape}, {design}, {paired=}"
                    yield name, partial(pe.compare, LOG, **both, **test)


def _of_labels_and_numbers():
    labels, numbers = {"truth": "grade", "pred": "guess"}, {"truth": "amount", "pred": "forecast"}
    costs = [pe.cost({(0, 3): 5, (1, 0): 1}), pe.total_cost({(2, 1): 2})]
    for design, shared in DESIGNS.items():
        for shape, given, metrics in (
            ("labels", labels | shared, [*OF_LABELS, *costs]),
            ("numbers", numbers | shared, "regression"),
        ):
            calls = {
                "group_metrics": pe.group_metrics,
                "cv_metrics": pe.cv_metrics,
                "over_time": partial(pe.over_time, time="day", every="1w", period="3d"),
                "bootstrap": partial(pe.intervals, method="bootstrap", n_resamples=99),
            }
            for name, call in calls.items():
                yield f"{name}, {shape}, {design}", partial(call, LOG, metrics=metrics, **given)


def _of_the_rest():
    binary = LOG.select("site", "fold", "day", y_true="y", y_score="s")
    stacked = LOG.unpivot(["s", "s2"], index=["id", "y", "fold", "site"], variable_name="model")
    stacked = stacked.rename({"id": "row", "y": "y_true", "value": "y_score"})
    for method in ("wilson", "wald", "clopper_pearson", "delong", "delong_newcombe"):
        yield method, partial(pe.intervals, binary, by="site", method=method)
    yield "weighted wilson", partial(pe.intervals, LOG, "y", score="s", weight="w", method="wilson")
    for method, paired in (("mcnemar", True), ("z", False), ("delong", True), ("delong", False)):
        yield f"{method}, {paired=}", partial(pe.compare, stacked, method=method, paired=paired)
    for verb in (pe.roc, pe.pr, pe.det, pe.lift, pe.thresholds, pe.best_threshold, pe.compact):
        yield f"whole {verb.__name__}", partial(verb, binary)
    yield "compact of two", partial(pe.compact, LOG, "y", score=["s", "s2"], bits=2, weight="w")

    def per_fold():
        return pe.group_metrics(stacked, by="fold", metrics="roc_auc")

    yield "compare_folds", lambda: pe.compare_folds(per_fold(), "roc_auc")
    yield "rank_models", lambda: pe.rank_models(per_fold(), "roc_auc", over="fold")

    table = LOG.select("id", "user", "y", "amount", "w").drop_nulls()
    fit = {
        "models": {"logistic": LogisticRegression(), "bayes": GaussianNB()},
        "features": ["amount", "w"],
        "truth": "y",
    }
    yield "split", partial(pe.split, table, stratify="y", seed=1)
    yield "folds", partial(pe.folds, table, 3, group="user", seed=1)
    yield "bootstrap_samples", partial(pe.bootstrap_samples, table, 3, seed=1)
    yield "cross_predict", lambda: pe.cross_predict(pe.folds(table, 3), **fit)
    yield "learning_curve", lambda: pe.learning_curve(table, **fit, k=3)
    yield "select_model", lambda: pe.select_model(table, **fit).validation.select("model", "mean")
    samples = partial(pe.bootstrap_samples, table, 5)
    yield "bootstrap_632", lambda: pe.bootstrap_632(pe.cross_predict(samples(), **fit))
    for metric in (pe.f1, pe.mcc, pe.roc_auc, pe.average_precision, pe.log_loss, pe.ece):
        for average in AVERAGES[:3]:
            value = partial(metric, "animal", score="ps", classes=CLASSES, average=average)
            name = f"expression {metric.name}, {average}"
            yield name, lambda v=value: LOG.group_by("site").agg(v(weight="w")).sort("site")


CALLS = dict([*_of_scored_logs(), *_of_labels_and_numbers(), *_of_the_rest()])


def recorded():
    stored = json.loads(gzip.decompress(RESULTS.read_bytes()))
    return {name: io.BytesIO(base64.b64decode(frame)) for name, frame in stored.items()}


if __name__ == "__main__":
    results = {
        name: base64.b64encode(call().write_ipc_stream(None).getvalue()).decode()
        for name, call in CALLS.items()
    }
    RESULTS.write_bytes(gzip.compress(json.dumps(results).encode(), mtime=0))
