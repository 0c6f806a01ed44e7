"""The methods and their settings: which fits which metric, and the refusals when one does not."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from polars_eval._errors import EvalError, check_fraction, check_whole
from polars_eval._inputs.arguments import ONE_CLASS, Average
from polars_eval._inputs.log import Log
from polars_eval._metrics.metric import Metric
from polars_eval._tables.counts import COUNT_COLUMNS

_MOST_RESAMPLES = 10_000_000
RESAMPLED = ("bootstrap", "bca")
FOR_PROPORTIONS = ("wilson", "wald", "clopper_pearson")
FOR_AUC = ("delong_newcombe", "delong")
_INSTEAD = 'Use method="bootstrap", or leave method= out.'


@dataclass(frozen=True, kw_only=True)
class Settings:
    level: float
    n_resamples: int = 1000
    seed: int = 0
    progress: bool = False

    def __post_init__(self) -> None:
        check_fraction("level", self.level, example=0.95)
        check_whole("n_resamples", self.n_resamples, at_least=1)
        if self.n_resamples > _MOST_RESAMPLES:
            raise EvalError(
                f"n_resamples={self.n_resamples:,} is above the limit of {_MOST_RESAMPLES:,}. "
                "Use fewer: 10,000 already fix the ends to about a hundredth of the width."
            )
        check_whole("seed", self.seed, at_least=0)

    @property
    def tail(self) -> float:
        """The probability left out on each side."""
        return (1 - self.level) / 2

    def require_enough_resamples(self) -> None:
        fewest = ceil(1 / self.tail - 1 - 1e-6)
        if self.n_resamples < fewest:
            raise EvalError(
                f"n_resamples={self.n_resamples} cannot reach level={self.level}: even the lowest "
                f"and the highest resample would cover less. Pass n_resamples={fewest} or more."
            )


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


def closed_forms(metric: Metric, average: Average) -> tuple[str, ...]:
    """The textbook intervals that fit a metric under a settled average."""
    if metric.is_share_of_pairs:
        return FOR_AUC if average in ONE_CLASS else ()
    is_whole = average in ONE_CLASS or metric.overall
    return FOR_PROPORTIONS if is_whole and metric.denominator(COUNT_COLUMNS) is not None else ()


def require_closed_test(method: str, metric: Metric, average: Average, *, paired: bool) -> None:
    if method == "delong":
        require_closed_form(method, metric, average)
    elif not metric.is_row_mean or (metric.range and metric.denominator(COUNT_COLUMNS) is None):
        raise no_booleans(method, metric)
    elif paired != (method == "mcnemar"):
        rows, other = ("different", "mcnemar") if paired else ("the same", "z")
        raise EvalError(
            f"method={method!r} is for models scored on {rows} rows. "
            f"Pass paired={not paired} if they were, or else method={other!r}."
        )


def no_booleans(method: str, metric: Metric) -> EvalError:
    return _misfit(method, "a mean of Booleans, such as accuracy or error_rate", metric)
