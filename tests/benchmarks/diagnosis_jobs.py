"""The timed jobs of `gaps`, `monitor` and `explain_change`."""

from datetime import date
from functools import partial

import numpy as np
import polars as pl

import polars_eval as pe
from tests.benchmarks import changes
from tests.benchmarks.speed import Job


def gaps(s):
    log = s.grouped(5).head(30_000)
    log = log.select("y_true", "group", y_pred=pl.col("y_score") >= 0.5)
    truth, group, pred = (column.to_numpy() for column in log)

    def with_fairlearn(fairlearn):
        from sklearn.metrics import precision_score

        m = fairlearn.metrics
        metrics = [m.selection_rate, m.true_positive_rate, m.false_positive_rate, precision_score]
        table = m.MetricFrame(
            metrics={metric.__name__: metric for metric in metrics},
            y_true=truth,
            y_pred=pred,
            sensitive_features=group,
            n_boot=10,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        ).by_group.to_numpy()
        return table[1:] - table[0]

    return Job(
        f"`gaps`, {len(log):,} rows",
        lambda: pe.gaps(log, across="group", baseline=0)["diff"],
        {"fairlearn": with_fairlearn},
        lambda: log.select(pl.all().max()),
    )


def monitor(s):
    first = date(2024, 1, 1)
    log = s.log.with_columns(day=(pl.lit(first) + pl.duration(days=s.integers(364, seed=1))))
    windows = {"time": "day", "every": "1w"}
    metrics = ["accuracy", "precision", "recall", "roc_auc"]
    reference, week = pl.col("day") < date(2024, 5, 20), pl.col("day").dt.truncate("1w")
    return Job(
        "`monitor`, 52 weeks",
        lambda: pe.monitor(log, **windows, metrics=metrics, reference=reference)["estimate"],
        {},
        partial(np.sort, s.p),
        own_rivals={"`group_metrics`": partial(pe.group_metrics, log, by=week, metrics=metrics)},
    )


def explain_change(s):
    log = changes.large_log(len(s))
    return Job(
        "`explain_change`, 10 features",
        lambda: changes.explain(log)["diff"],
        {},
        partial(np.sort, s.p),
        own_rivals={"one AUC": partial(pe.group_metrics, log, metrics="roc_auc")},
    )


JOBS = (gaps, monitor, explain_change)
