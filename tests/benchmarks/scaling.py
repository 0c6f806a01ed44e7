"""How time grows with the rows, also in shapes that break naive methods."""

from functools import partial

import polars_eval as pe
from tests.benchmarks.logs import Sample
from tests.benchmarks.timing import best_time

ROWS = 100_000_000


def _metrics(log, metrics, **arguments):
    return partial(pe.group_metrics, log, metrics=metrics, **arguments)


JOBS = {
    "confusion": ("the confusion family", lambda s: _metrics(s.log, "confusion")),
    "auc": ("AUC", lambda s: _metrics(s.log, "roc_auc")),
    "roc": ("the whole ROC curve", lambda s: partial(pe.roc, s.log)),
    "compact": ("`compact`", lambda s: partial(pe.compact, s.log)),
    "equal_scores": (
        "AUC of all-equal scores",
        lambda s: _metrics(s.log.with_columns(y_score=s.p * 0 + 0.5), "roc_auc"),
    ),
    "many_groups": (
        "the default metrics in 1,000,000 groups",
        lambda s: _metrics(s.grouped(1_000_000), None, by="group"),
    ),
    "many_classes": ("macro F1 of 100,000 classes", lambda s: _metrics(s.labelled(100_000), "f1")),
}


def run(jobs, rows):
    samples = [Sample(rows // divisor) for divisor in (100, 10, 1)]
    for name, (title, prepare) in jobs.items():
        times = {f"s, {len(s):,} rows": f"{best_time(prepare(s))[1]:.3f}" for s in samples}
        yield {"job": f"`{name}`: {title}", **times}
