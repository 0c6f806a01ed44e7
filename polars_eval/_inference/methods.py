"""Which method fits which metric, and the refusals when one does not."""

from collections.abc import Sequence

from polars_eval._errors import EvalError
from polars_eval._inference.closed_forms import FOR_AUC, closed_forms
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Average, Metric

RESAMPLED = ("bootstrap", "bca")
_INSTEAD = 'Use method="bootstrap", or leave method= out.'


def possible_averages(log: Log, averages: Sequence[Average]) -> list[Average]:
    """What these averages can turn out to be, once the labels are seen."""
    auto: list[Average] = ["binary", "macro"] if log.positive is None else ["binary"]
    return [
        settled for average in averages for settled in (auto if average == "auto" else [average])
    ]


def require_closed_form(method: str, metric: Metric, average: Average) -> None:
    if method in closed_forms(metric, average):
        return
    if method in closed_forms(metric, "binary"):
        raise EvalError(
            f"method={method!r} is for one class against the rest, not for the {average} average "
            f'of {metric.name}. Pass positive= or average="none". Or: {_INSTEAD}'
        )
    fits = "roc_auc" if method in FOR_AUC else "proportions, such as accuracy or recall"
    raise misfit(method, fits, metric)


def misfit(method: str, fits: str, metric: Metric) -> EvalError:
    return EvalError(f"method={method!r} is for {fits}, not for {metric.name}. {_INSTEAD}")


def no_clusters(method: str) -> EvalError:
    return EvalError(
        f"method={method!r} takes the rows as independent, so it cannot use cluster=. {_INSTEAD}"
    )


def no_unequal_weights(method: str) -> EvalError:
    return EvalError(
        f"method={method!r} needs rows of equal weight, but the weight column varies. {_INSTEAD} "
        "If a row stands for several identical rows, pass that number as count=."
    )
