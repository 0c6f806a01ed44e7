"""Finding metrics by name, alias or family."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from types import ModuleType
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._metrics import (
    calibration,
    confusion,
    mistakes,
    probability,
    ranking,
    regression,
    without_truth,
)
from polars_eval._metrics.metric import BUILT_IN, DECLARED, Metric
from polars_eval._metrics.other_names import advice_on_name

IntoMetric: TypeAlias = str | Metric
IntoMetrics: TypeAlias = IntoMetric | Sequence[IntoMetric] | None


def _declared_in(*modules: ModuleType) -> dict[str, Metric]:
    values = (value for module in modules for value in vars(module).values())
    return {value.name: value for value in values if isinstance(value, Metric)}


def _members(names: str) -> list[Metric]:
    return [BUILT_IN[name] for name in names.split()]


def _by_name(metrics: Iterable[Metric]) -> dict[str, Metric]:
    return {name: metric for metric in metrics for name in (metric.name, *metric.aliases)}


BUILT_IN.update(
    _declared_in(confusion, ranking, probability, calibration, regression, mistakes, without_truth)
)

# Programs count on a family's columns, so no metric joins one.
FAMILIES = {
    "confusion": _members(
        "tp fp fn tn prevalence accuracy error_rate precision recall specificity balanced_accuracy "
        "npv fpr fnr fdr false_omission_rate lr_plus lr_minus dor f1 mean_precision_recall jaccard "
        "youden_j mcc kappa ovr_accuracy"
    ),
    "ranking": _members("roc_auc average_precision gini ks break_even"),
    "probability": _members("log_loss brier ece"),
    "regression": _members("mse rmse mae r2 mape max_error mean_error median_absolute_error"),
}
_FAMILY_OF = {metric: family for family, members in FAMILIES.items() for metric in members}
_NAMES = _by_name(BUILT_IN.values())

LABEL_DEFAULTS = ("accuracy", "precision", "recall", "specificity", "f1", "mcc")
SCORE_DEFAULTS = ("roc_auc", "average_precision")

_NUMBER = r"(\d+(?:\.\d+)?(?:e[+-]\d+)?)"
# Each function that makes a metric: an example of its argument, and the name that it gives.
_MAKERS: dict[Callable[..., Metric], tuple[str, str | None]] = {
    confusion.fbeta: ("2", f"fbeta_{_NUMBER}"),
    ranking.partial_auc: ("0.1", f"partial_auc_{_NUMBER}"),
    ranking.precision_at_k: ("100", r"precision_at_(\d+)"),
    ranking.recall_at_fpr: ("0.01", f"recall_at_fpr_{_NUMBER}"),
    ranking.recall_at_precision: ("0.9", f"recall_at_precision_{_NUMBER}"),
    calibration.binned_ece: (
        "15",
        r"binned_ece_(\d+)(?:_(?P<strategy>quantile))?(?P<top_label>_top_label)?",
    ),
    probability.top_k_accuracy: ("3", r"top_(\d+)_accuracy"),
    regression.pinball: ("0.9", f"pinball_{_NUMBER}"),
    regression.tweedie_deviance: ("1.5", f"tweedie_deviance_(-?{_NUMBER[1:]}"),
    regression.mase: ('"scale"', None),
    regression.coverage: ('"lower", "upper"', None),
    regression.interval_score: ('"lower", "upper", 0.8', None),
    without_truth.mean: ('"grade"', None),
    mistakes.cost: ("{(truth, pred): amount}", None),
    mistakes.total_cost: ("{(truth, pred): amount}", None),
}
_EXAMPLES = {maker.__name__: example for maker, (example, _) in _MAKERS.items()}


def list_metrics() -> pl.DataFrame:
    """The built-in metrics: `name`, `family`, `aliases`, `higher_is_better` and `description`.

    A metric whose `family` is null is computed only when asked for by name.
    """
    metrics = dict.fromkeys([*_FAMILY_OF, *BUILT_IN.values()])
    return pl.DataFrame(
        [(m.name, _FAMILY_OF.get(m), list(m.aliases), m.higher_is_better, m.doc) for m in metrics],
        schema={
            "name": pl.String,
            "family": pl.String,
            "aliases": pl.List(pl.String),
            "higher_is_better": pl.Boolean,
            "description": pl.String,
        },
        orient="row",
    )


def metric_named(name: str) -> Metric | None:
    """The metric whose column has this name, if the name says enough to know it."""
    try:
        metric = _find(name)
    except EvalError:
        return None
    return metric if metric is not None and metric.name == name else None


def resolve_metric(value: object) -> Metric:
    if isinstance(value, Metric):
        return value
    name = getattr(value, "__name__", value)
    if isinstance(value, str) and value not in FAMILIES and (metric := _find(value)):
        return metric
    if isinstance(name, str) and name in _EXAMPLES:
        raise EvalError(f"{name} takes a parameter: pass pe.{name}({_EXAMPLES[name]}).")
    if not isinstance(value, str):
        raise EvalError(
            f'A metric is given by name or as the object, like "f1" or pe.f1, not as '
            f"{type(value).__name__}. Declare your own with pe.ConfusionMetric, pe.RowMetric or "
            "pe.mean."
        )
    if value == "psi":
        raise EvalError("psi compares windows with a reference, so ask pe.monitor for it.")
    if value in FAMILIES:
        members = listing(metric.name for metric in FAMILIES[value])
        raise EvalError(f"{value!r} is a family, and one metric is needed here: {members}.")
    advice = advice_on_name(value, [*(DECLARED | _NAMES), *FAMILIES, *_EXAMPLES])
    raise EvalError(f"There is no metric {value!r}. {advice}See pe.list_metrics().")


def resolve_metrics(value: IntoMetrics, *, has_score: bool, by_class: bool = False) -> list[Metric]:
    """The metrics in the order asked for, once each; by default the usual ones for the inputs.

    With `by_class`, the defaults and the families leave out the metrics of all classes at once.
    """
    found: dict[str, Metric] = {}
    is_list = isinstance(value, Iterable) and not isinstance(value, str | dict)
    for item in value if is_list else [value]:  # type: ignore[union-attr]
        if value is None or (isinstance(item, str) and item in FAMILIES):
            usual = LABEL_DEFAULTS + SCORE_DEFAULTS if has_score else LABEL_DEFAULTS
            members = [BUILT_IN[name] for name in usual] if value is None else FAMILIES[str(item)]
            metrics = [m for m in members if not (by_class and m.overall)] or members
        else:
            metrics = [resolve_metric(item)]
        for metric in metrics:
            if found.setdefault(metric.name, metric) is not metric:
                raise EvalError(
                    f"Two metrics are named {metric.name!r}. Drop or rename one. If they are the "
                    "same, as in two rules of check, make it once and pass that object to both."
                )
    if not found:
        raise EvalError("metrics= is empty. Name at least one, or leave it out for the defaults.")
    needs = {name: metric.needs(["auto"]) for name, metric in found.items()}
    numeric = [name for name, own in needs.items() if own.numeric_truth]
    if numeric and any(own.labels or own.scores for own in needs.values()):
        raise EvalError(
            f"{listing(numeric)} read{'s' * (len(numeric) == 1)} numbers and the other metrics "
            "read classes. Ask for them in separate calls."
        )
    return list(found.values())


def _find(name: str) -> Metric | None:
    return _NAMES.get(name) or _made(name) or DECLARED.get(name)


@cache
def _made(name: str) -> Metric | None:
    for maker, (_, pattern) in _MAKERS.items():
        if pattern and (match := re.fullmatch(pattern, name)):
            options = {option: text for option, text in match.groupdict().items() if text}
            return maker(int(match[1]) if match[1].isdecimal() else float(match[1]), **options)
    return None
