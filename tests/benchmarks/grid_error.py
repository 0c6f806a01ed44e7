"""How far `compact` moves the AUC, beside the bound that it reports."""

import polars as pl

import polars_eval as pe
from tests.benchmarks.logs import generate

ROWS = 10_000_000
_SCORE = pl.col("y_score")

JOBS = {
    "ordinary": ("scores spread over (0, 1)", _SCORE),
    "saturated": ("scores within 1e-6 of 1", 1 - (1 - _SCORE) * 1e-6),
    "logits": ("logits", (_SCORE / (1 - _SCORE)).log()),
}


def run(jobs, rows):
    generated = generate(rows)
    for title, score in jobs.values():
        log = generated.with_columns(y_score=score)
        exact = pe.group_metrics(log, metrics="roc_auc")["roc_auc"].item()
        small = pe.compact(log, threshold=0.5)
        found = pe.group_metrics(small, metrics=["roc_auc", "auc_tie_bound"])
        error, bound = abs(found["roc_auc"].item() - exact), found["auc_tie_bound"].item()
        yield {
            "job": title,
            "rows kept": f"{len(small):,}",
            "error in AUC": f"{error:.1e}",
            "`auc_tie_bound`": f"{bound:.1e}",
        }
