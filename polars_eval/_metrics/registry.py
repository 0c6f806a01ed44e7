"""Finding metrics by name, alias or family."""

from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._metrics import confusion, pairs, probability, ranking, regression
from polars_eval._metrics.metric import DECLARED, Metric, RegressionMetric

IntoMetric: TypeAlias = str | Metric
IntoMetrics: TypeAlias = IntoMetric | Sequence[IntoMetric] | None


def _declared_in(module: ModuleType) -> list[Metric]:
    return [value for value in vars(module).values() if isinstance(value, Metric)]


BY_NAME_ONLY = [ranking.roc_auc_ovo, ranking.auc_tie_bound, *_declared_in(pairs)]
FAMILIES = {
    module.__name__.rpartition(".")[2]: [m for m in _declared_in(module) if m not in BY_NAME_ONLY]
    for module in (confusion, ranking, probability, regression)
}
BUILT_IN = [*(metric for family in FAMILIES.values() for metric in family), *BY_NAME_ONLY]

LABEL_DEFAULTS = ("accuracy", "precision", "recall", "specificity", "f1", "mcc")
SCORE_DEFAULTS = ("roc_auc", "average_precision")

_NAMES = {name: metric for metric in BUILT_IN for name in (metric.name, *metric.aliases)}
_WITH_PARAMETER = {
    "fbeta": "2",
    "partial_auc": "0.1",
    "precision_at_k": "100",
    "top_k_accuracy": "3",
    "cost": "{(truth, pred): amount}",
    "total_cost": "{(truth, pred): amount}",
}


def list_metrics() -> pl.DataFrame:
    """The built-in metrics: `name`, `family`, `aliases`, `higher_is_better` and `description`.

    A metric whose `family` is null is computed only when asked for by name.
    """
    families = {metric: family for family, members in FAMILIES.items() for metric in members}
    return pl.DataFrame(
        [(m.name, families.get(m), list(m.aliases), m.higher_is_better, m.doc) for m in BUILT_IN],
        schema={
            "name": pl.String,
            "family": pl.String,
            "aliases": pl.List(pl.String),
            "higher_is_better": pl.Boolean,
            "description": pl.String,
        },
        orient="row",
    )


def resolve_metric(value: object) -> Metric:
    if isinstance(value, Metric):
        return value
    name = getattr(value, "__name__", value)
    if isinstance(name, str) and name in _WITH_PARAMETER:
        raise EvalError(f"{name} takes a parameter: pass pe.{name}({_WITH_PARAMETER[name]}).")
    if not isinstance(value, str):
        raise EvalError(
            f'A metric is given by name or as the object, like "f1" or pe.f1, not as '
            f"{type(value).__name__}. Declare your own with pe.ConfusionMetric."
        )
    if value in FAMILIES:
        members = listing(metric.name for metric in FAMILIES[value])
        raise EvalError(f"{value!r} is a family, and one metric is needed here: {members}.")
    known = DECLARED | _NAMES
    if value not in known:
        advice = suggestion(value, [*known, *FAMILIES, *_WITH_PARAMETER])
        raise EvalError(f"There is no metric {value!r}. {advice} See pe.list_metrics().")
    return known[value]


def resolve_metrics(value: IntoMetrics, *, has_score: bool) -> list[Metric]:
    """The metrics in the order asked for, once each; by default the usual ones for the inputs."""
    if value is None:
        value = LABEL_DEFAULTS + SCORE_DEFAULTS if has_score else LABEL_DEFAULTS
    items = (
        list(value)
        if isinstance(value, Iterable) and not isinstance(value, str | dict)
        else [value]
    )
    found: dict[str, Metric] = {}
    for item in items:
        is_family = isinstance(item, str) and item in FAMILIES
        for metric in FAMILIES[str(item)] if is_family else [resolve_metric(item)]:
            if found.setdefault(metric.name, metric) is not metric:
                raise EvalError(f"Two metrics are named {metric.name!r}. Drop or rename one.")
    if not found:
        raise EvalError("metrics= is empty. Name at least one, or leave it out for the defaults.")
    numeric = [name for name, metric in found.items() if isinstance(metric, RegressionMetric)]
    if numeric and len(numeric) < len(found):
        raise EvalError(
            f"{listing(numeric)} read numbers and the other metrics read classes. "
            "Ask for them in separate calls."
        )
    return list(found.values())
