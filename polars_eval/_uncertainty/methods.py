"""Which method fits which metric, and the refusals when one does not."""

from collections.abc import Sequence

from polars_eval._errors import EvalError
from polars_eval._inputs.averages import Average
from polars_eval._inputs.log import Log
from polars_eval._kinds.metric import Metric
from polars_eval._metrics.confusion import accuracy, error_rate
from polars_eval._metrics.ranking import roc_auc
from polars_eval._uncertainty.closed_forms import FOR_AUC, closed_forms

RESAMPLED = ("bootstrap", "bca")
_INSTEAD = 'Use method="bootstrap", or leave method= out.'


def possible_averages(log: Log, averages: Sequence[Average]) -> list[Average]:
    """What these averages can turn out to be, once the labels are seen."""
    auto: list[Average] = ["binary"]
    if log.positive is None:  # scores say beforehand whether there is a positive class
        auto = ["macro"] if log.scoring else ["binary", "macro"]
    return [
        settled for average in averages for settled in (auto if average == "auto" else [average])
    ]


def require_closed_form(method: str, metric: Metric, average: Average) -> None:
    if method in closed_forms(metric, average):
        return
    if method in closed_forms(metric, "binary"):
        raise EvalError(
            f"method={method!r} is for one class against the rest, not for the {average} average "
            f'of {metric.name}. Ask about one class, as with positive=, or use method="bootstrap".'
        )
    fits = "roc_auc" if method in FOR_AUC else "proportions, such as accuracy or recall"
    raise _misfit(method, fits, metric)


def _misfit(method: str, fits: str, metric: Metric) -> EvalError:
    return EvalError(f"method={method!r} is for {fits}, not for {metric.name}. {_INSTEAD}")


def no_clusters(method: str) -> EvalError:
    return EvalError(
        f"method={method!r} takes the rows as independent, so it cannot use cluster=, or a "
        f"`row` that repeats. {_INSTEAD}"
    )


def no_unequal_weights(method: str) -> EvalError:
    return EvalError(
        f"method={method!r} needs rows of equal weight, but the weight column varies. {_INSTEAD} "
        "If a row stands for several identical rows, pass that number as count=."
    )


def closed_test(metric: Metric, average: Average, *, paired: bool) -> str | None:
    """The test that compares two models on this metric without resampling, if there is one."""
    if metric in (accuracy, error_rate):
        return "mcnemar" if paired else "z"
    return "delong" if metric is roc_auc and average == "binary" else None


def require_closed_test(method: str, metric: Metric, average: Average, *, paired: bool) -> None:
    if method == closed_test(metric, average, paired=paired):
        return
    if method == closed_test(metric, average, paired=not paired):
        rows, other = ("different", "mcnemar") if paired else ("the same", "z")
        raise EvalError(
            f"method={method!r} is for models scored on {rows} rows. "
            f"Pass paired={not paired} if they were, or else method={other!r}."
        )
    if method == "delong":
        require_closed_form(method, metric, average)
    raise _misfit(method, "accuracy and error_rate", metric)
