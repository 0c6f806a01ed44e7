"""The intervals that the calibration metrics declare. NumPy is loaded only on use."""

from functools import partial
from typing import Literal, TypeAlias

from polars_eval._inputs.arguments import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import OwnInterval
from polars_eval._tables.bins import LOGIT_BINS, Bins, Question, cluster_of

# A function of `recalibration`, which is imported only when it is needed.
FitValue: TypeAlias = Literal["slope", "intercept", "ici", "scaled_brier"]

_QUESTIONS: dict[Average, Question] = {"binary": "positive", "micro": "pooled"}


def fitted_interval(value: FitValue, log: Log, average: Average) -> OwnInterval | None:
    """An average over classes is left to resampling, but that would not undo the ICI's bias."""
    from polars_eval._metrics.calibration_fits.recalibration import fitted_estimate

    if value != "ici" and average not in ONE_CLASS:
        return None
    question = _QUESTIONS.get(average, "classes")
    wanted = LOGIT_BINS.wanted(log, question) | LOGIT_BINS.wanted(log, question, cluster_of(log))
    return OwnInterval(partial(fitted_estimate, value, question, average), wanted)


def noise_interval(bins: Bins, question: Question, log: Log, average: Average) -> OwnInterval:
    from polars_eval._metrics.calibration_fits.bin_noise import binned_estimate

    wanted = bins.wanted(log, question, cluster_of(log))
    return OwnInterval(partial(binned_estimate, bins, question, average), wanted)
