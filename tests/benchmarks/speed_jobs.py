"""The timed jobs. Each function takes a `Sample` and prepares a `Job`.

Peers get their input in the form they are fastest with, converted beforehand.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks import curve_jobs, diagnosis_jobs, interval_cost, labels, row_jobs, split_jobs
from tests.benchmarks.logs import Sample
from tests.benchmarks.speed import Job

COUNTS = ["tp", "fp", "fn", "tn"]
Y, P = "y_true", "y_score"


def _one_sort(sample):
    return partial(np.sort, sample.p)


def _one_scan(frame):
    return lambda: frame.select(pl.all().max())


def _values(frame, metric, **arguments):
    return lambda: pe.group_metrics(frame, metrics=metric, **arguments)[metric]


def _few(groups, sample):
    """So many groups, or fewer where a small sample would leave some with one class."""
    return max(1, min(groups, len(sample) // 100))


def auc(s, title="AUC"):
    peers = {
        "scikit-learn": lambda sk: sk.metrics.roc_auc_score(s.y, s.p),
        "polars-ds": lambda pds: s.log.select(pds.query_roc_auc(Y, P)),
        "rapidstats": lambda rs: rs.metrics.roc_auc(s.log[Y], s.log[P]),
        "polarbearings": lambda pb: s.log.select(pb.roc_auc(Y, P, pos_label=True)),
        "scors": lambda scors: scors.roc_auc(s.y, s.p),
    }
    return Job(title, _values(s.log, "roc_auc"), peers, _one_sort(s))


def average_precision(s):
    peers = {
        "scikit-learn": lambda sk: sk.metrics.average_precision_score(s.y, s.p),
        "rapidstats": lambda rs: rs.metrics.average_precision(s.log[Y], s.log[P]),
        "polarbearings": lambda pb: s.log.select(pb.average_precision(Y, P, pos_label=True)),
        "scors": lambda scors: scors.average_precision(s.y, s.p),
    }
    return Job("average precision", _values(s.log, "average_precision"), peers, _one_sort(s))


def auc_weighted(s):
    p, w = s.p, s.weights
    log = s.log.with_columns(y_weight=w)
    peers = {
        "scikit-learn": lambda sk: sk.metrics.roc_auc_score(s.y, p, sample_weight=w),
        "rapidstats": lambda rs: rs.metrics.roc_auc(*log),
        "polarbearings": lambda pb: log.select(pb.roc_auc(Y, P, weight="y_weight", pos_label=True)),
        "scors": lambda scors: scors.roc_auc(s.y, p, w),
    }
    return Job("weighted AUC", _values(log, "roc_auc"), peers, _one_sort(s))


def auc_rare(s):
    return auc(s.rare, "AUC, 1% positive")


def _auc_by(s, title, log):
    keys = log.columns[2:]

    def per_group(value):
        return log.group_by(keys).agg(value=value).sort(keys)["value"]

    peers = {
        "polars-ds": lambda pds: per_group(pds.query_roc_auc(Y, P)),
        "polarbearings": lambda pb: per_group(pb.roc_auc(Y, P, pos_label=True)),
    }
    return Job(title, _values(log, "roc_auc", by=keys), peers, _one_sort(s))


def auc_1k_groups(s):
    return _auc_by(s, "AUC in 1,000 groups", s.grouped(_few(1000, s)))


def auc_100k_groups(s):
    job = _auc_by(s, "AUC in 100,000 groups", s.grouped(_few(100_000, s)))
    # polars-ds takes 20 times as long as this peer.
    return replace(job, peers={"polarbearings": job.peers["polarbearings"]})


def auc_text_key(s):
    log = s.grouped(_few(1000, s)).with_columns(group=pl.format("shop {}", "group"))
    return _auc_by(s, "the same, 1,000 text keys", log)


def auc_expression(s):
    log = s.grouped(_few(1000, s))
    job = _auc_by(s, "AUC's expression, 1,000 groups", log)
    return replace(
        job,
        ours=lambda: log.group_by("group").agg(pe.roc_auc()).sort("group")["roc_auc"],
        peers={"polarbearings": job.peers["polarbearings"]},
    )


def roc(s):
    def area(curve):
        fpr, tpr = (curve["fpr"], curve["tpr"]) if isinstance(curve, pl.DataFrame) else curve[:2]
        return abs(np.trapezoid(tpr, fpr))

    peers = {
        "scikit-learn": lambda sk: sk.metrics.roc_curve(s.y, s.p, drop_intermediate=False),
        "polars-ds": lambda pds: s.log.select(curve=pds.query_tpr_fpr(Y, P)).unnest("curve"),
        "polarbearings": lambda pb: pb.roc_curve(s.log, Y, P, pos_label=True).collect(),
    }
    return Job("ROC curve", partial(pe.roc, s.log), peers, _one_sort(s), area, 1e-6)


def _counts(answer):
    if isinstance(answer, pl.DataFrame):
        return answer.select(COUNTS)
    if isinstance(answer, np.ndarray):
        return answer.ravel()[[3, 1, 2, 0]]
    return [getattr(answer, name) for name in COUNTS]


def _polarbearings_family(pb):
    names = ["accuracy", "balanced_accuracy", "precision", "recall", "specificity", "f1_score"]
    names += ["jaccard_score", "matthews_corrcoef", "cohens_kappa", "confusion_matrix"]
    return {name: getattr(pb, name)(Y, P, pos_label=True) for name in names}


def confusion(s):
    log, y = s.log, s.y
    peers = {
        "scikit-learn": lambda sk: sk.metrics.confusion_matrix(y, s.p >= 0.5),
        "polars-ds": lambda pds: log.select(
            all=pds.query_confusion_matrix(Y, P, all_metrics=True)
        ).unnest("all"),
        "rapidstats": lambda rs: rs.metrics.confusion_matrix(log[Y], log[P] >= 0.5),
        "polarbearings": lambda pb: log.select(**_polarbearings_family(pb)).unnest(
            "confusion_matrix"
        ),
    }
    ours = partial(pe.group_metrics, log, metrics="confusion")
    return Job("confusion family", ours, peers, _one_scan(log), _counts)


def confusion_1k_groups(s):
    log = s.grouped(_few(1000, s))

    def with_polarbearings(pb):
        values = log.group_by("group").agg(**_polarbearings_family(pb))
        return values.sort("group").unnest("confusion_matrix")

    # The family of polars-ds 0.13 fails inside group_by.
    peers = {"polarbearings": with_polarbearings}
    ours = partial(pe.group_metrics, log, by="group", metrics="confusion")
    return Job("the same, 1,000 groups", ours, peers, _one_scan(log), _counts)


def macro_f1(s):
    log = s.labelled(10)
    truth, pred = (column.to_numpy() for column in log)
    peers = {"scikit-learn": lambda sk: sk.metrics.f1_score(truth, pred, average="macro")}
    return Job("macro F1, 10 classes", _values(log, "f1"), peers, _one_scan(log))


def log_loss(s):
    peers = {
        "scikit-learn": lambda sk: sk.metrics.log_loss(s.y, s.p),
        "polars-ds": lambda pds: s.log.select(pds.query_log_loss(Y, P)),
        "polarbearings": lambda pb: s.log.select(pb.log_loss(Y, P, pos_label=True)),
    }
    return Job("log loss", _values(s.log, "log_loss"), peers, _one_scan(s.log))


def rmse(s):
    log = pl.DataFrame({Y: s.weights, "y_pred": s.p})
    peers = {
        "scikit-learn": lambda sk: sk.metrics.root_mean_squared_error(s.weights, s.p),
        "rapidstats": lambda rs: rs.metrics.root_mean_squared_error(*log),
        "polarbearings": lambda pb: log.select(pb.rmse(Y, "y_pred")),
    }
    return Job("RMSE", _values(log, "rmse"), peers, _one_scan(log))


def _small(name, title, route):
    """One number of 1,000 rows, 20 times, as in a search over settings."""

    def job(_):
        s, metric = Sample(1000), getattr(pe, name)
        y, output = s.y, s.p >= 0.5 if name == "f1" else s.p
        log = pl.DataFrame({"y_true": y, "y_pred" if name == "f1" else "y_score": output})
        ours = {
            "arrays": lambda: metric(y, output),
            "a verb": lambda: _values(log, name)().item(),
            "an expression": lambda: log.select(metric()).item(),
        }[route]
        theirs = name if name == "log_loss" else f"{name}_score"
        peers = {"scikit-learn": lambda sk: _twenty(getattr(sk.metrics, theirs), y, output)}
        full = f"small {title}, {route.split()[-1]}"
        return Job(full, partial(_twenty, ours), peers, _one_sort(s))

    job.__name__ = f"small_{name}_{route.split()[-1]}"
    return job


def _twenty(function, *arguments):
    return [function(*arguments) for _ in range(20)]


SMALL = [
    _small(name, title, route)
    for route in ("arrays", "a verb", "an expression")
    for name, title in {"roc_auc": "AUC", "f1": "F1", "log_loss": "log loss"}.items()
]


def _of_matrix(s, title, metric, peer):
    log = s.matrix
    y, p = (column.to_numpy() for column in log)
    title = f"{title}, {len(log):,} × {p.shape[1]:,}"
    peers = {"scikit-learn": lambda sk: peer(sk.metrics, y, p)}
    # scikit-learn keeps Float32 in its logarithm.
    return Job(title, _values(log, metric), peers, partial(np.max, p), tolerance=1e-4)


def top_5(s):
    return _of_matrix(
        s, "top-5 accuracy", "top_5_accuracy", lambda m, y, p: m.top_k_accuracy_score(y, p, k=5)
    )


def macro_auc(s):
    return _of_matrix(
        s, "macro AUC", "roc_auc", lambda m, y, p: m.roc_auc_score(y, p, multi_class="ovr")
    )


def best_threshold(s):
    ours, rivals = partial(pe.best_threshold, s.log), {"the curve": partial(pe.roc, s.log)}
    title = "`best_threshold`"
    return Job(title, ours, {}, _one_sort(s), lambda best: best["f1"], own_rivals=rivals)


def bootstrap_auc(large):
    s = Sample(max(len(large) // 100, 1000))

    def ours():
        interval = pe.intervals(s.log, metrics="roc_auc", method="bootstrap", progress=False)
        return interval.select("lower", "upper")

    peers = {"rapidstats": lambda rs: rs.Bootstrap(1000, seed=0).roc_auc(*s.log)[::2]}
    # The two draw different resamples, so the limits agree only to within that noise.
    noise = 0.3 / len(s) ** 0.5
    title = f"bootstrap AUC, {len(s):,} rows"
    return Job(title, ours, peers, _one_sort(s), tolerance=noise)


def stratified_folds(s):
    def with_scikit_learn(sk):
        splitter = sk.model_selection.StratifiedKFold(10, shuffle=True, random_state=0)
        fold = np.empty(len(s), np.int64)
        for index, (_, held_out) in enumerate(splitter.split(s.p, s.y)):
            fold[held_out] = index
        return fold

    def positives_per_fold(fold):
        return np.sort(np.bincount(np.asarray(fold)[s.y]))

    def ours():
        return pe.folds(s.log, 10, stratify=Y)["fold"]

    peers = {"scikit-learn": with_scikit_learn}
    return Job("stratified folds", ours, peers, _one_sort(s), positives_per_fold)


_BUILDS = (
    *(auc, average_precision, roc, auc_weighted, auc_rare),
    *(auc_1k_groups, auc_100k_groups, auc_text_key, auc_expression),
    *(confusion, confusion_1k_groups, macro_f1, log_loss, rmse, top_5, macro_auc),
    *row_jobs.JOBS,
    *curve_jobs.JOBS,
    *diagnosis_jobs.JOBS,
    *SMALL,
    *(best_threshold, bootstrap_auc, stratified_folds),
    *split_jobs.JOBS,
)
JOBS = {build.__name__: build for build in _BUILDS} | labels.JOBS | interval_cost.SPEED_JOBS
