"""The values and intervals that come from the logistic fits."""

from functools import partial
from math import erf
from typing import Literal, TypeAlias

import polars as pl

from polars_eval._inputs.averages import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import OwnInterval
from polars_eval._plans import run
from polars_eval._statistics import normal_quantile
from polars_eval._tables.bins import LOGIT_BINS, Question, cluster_of
from polars_eval._tables.counts import mean_of_ends
from polars_eval._tables.reading import Reading

# A function of `_tables.recalibration`, which is imported only when it is needed.
FitValue: TypeAlias = Literal["slope", "intercept", "ici", "scaled_brier"]

_QUESTIONS: dict[Average, Question] = {"binary": "positive", "micro": "pooled"}


def fitted(
    value: FitValue, question: Question, reading: Reading, level: float | None
) -> pl.DataFrame:
    from polars_eval._tables import recalibration

    return recalibration.table(getattr(recalibration, value), reading, question, level)


def fitted_interval(value: FitValue, log: Log, average: Average) -> OwnInterval | None:
    """An average over classes is left to resampling, but that would not undo the ICI's bias."""
    if value != "ici" and average not in ONE_CLASS:
        return None
    question = _QUESTIONS.get(average, "classes")
    wanted = LOGIT_BINS.wanted(log, question) | LOGIT_BINS.wanted(log, question, cluster_of(log))
    method = "noise" if value == "ici" else "sandwich"
    return OwnInterval(method, partial(_ends, value, question, average), wanted)


def _ends(
    value: FitValue, question: Question, average: Average, reading: Reading, level: float
) -> pl.DataFrame:
    if question == "pooled":
        # A row's classes depend on each other, so this level reaches √2 times as far.
        level = min(erf(normal_quantile(level)), 1 - 1e-15)
    ends = fitted(value, question, reading, level)
    is_mean = question == "classes" and average != "none"
    return run(mean_of_ends(reading, ends.lazy(), average)) if is_mean else ends
