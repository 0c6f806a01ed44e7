"""Choosing a model by cross-validation, and estimating its score on rows that played no part."""

from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from polars_eval._errors import EvalError, check_fraction, listing
from polars_eval._fitting.estimators import Estimator, IntoModels, resolve_models
from polars_eval._fitting.features import IntoFeatures
from polars_eval._fitting.selection import Selection
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._kinds.metric import Metric
from polars_eval._measure.group_metrics import group_metrics
from polars_eval._metrics.registry import IntoMetric, resolve_metric
from polars_eval._splits.assignments import folds, split
from polars_eval._splits.constraints import outside_quarantine, resolve_constraints
from polars_eval._uncertainty.compare_folds import compare_folds
from polars_eval._uncertainty.cv_metrics import cv_metrics
from polars_eval._uncertainty.intervals import intervals
from polars_eval._uncertainty.pairings import COMPARISON
from polars_eval._verb import Frame, method, to_lazy

if TYPE_CHECKING:
    from polars_eval._fitting.rounds import Round

_TEST_SIZE = 0.2


@method
def select_model(
    frame: Frame,
    models: IntoModels,
    features: IntoFeatures,
    *,
    truth: IntoColumn = "y_true",
    metric: IntoMetric | None = None,
    average: Average = "auto",
    labels: IntoClasses = None,
    test_size: float | None = _TEST_SIZE,
    k: int | Literal["loo"] = 5,
    repeats: int = 1,
    stratify: IntoKeys = None,
    group: IntoKeys = None,
    id: IntoKeys = None,
    seed: int = 0,
    level: float = 0.95,
    positive: Label | None = None,
    classes: IntoClasses = None,
    progress: bool = True,
) -> Selection:
    """Choose a model by cross-validation, refit it, and score it once on rows set aside before.

    The rows are assigned as by `split` and then `folds`. The best mean over the folds wins, among
    the models whose metric is defined on the most folds; a tie goes to the one listed first. A
    LazyFrame is collected.

    Args:
        metric: One metric. Default: accuracy, or rmse for a regressor.
        test_size: The share of the rows to test on, or None only to select. A frame that has
            `split` keeps its own test rows.
        k: The number of folds, or "loo".
        repeats: How often to repeat the cross-validation. There is always one test set.

    Returns:
        The winner, the evidence for it and its test score. Print it for a summary.
    """
    from polars_eval._fitting.criterion import Criterion
    from polars_eval._fitting.fits import Dataset
    from polars_eval._fitting.rounds import each_fit, read_rounds
    from polars_eval._splits.population import group_numbers

    named = resolve_models(models)
    check_fraction("level", level, example=0.95)
    if metric is not None:
        _require_direction(resolve_metric(metric))
    table = to_lazy(frame).collect()
    dataset = Dataset(table, features, truth, classes=classes, positive=positive)
    criterion = Criterion(table, dataset, metric, average, labels)
    constraints: dict[str, Any] = {"stratify": stratify, "group": group, "id": id, "seed": seed}
    table = _with_test_rows(table, test_size, constraints)
    kept = outside_quarantine(table)
    groups = group_numbers(table, resolve_constraints(table.schema, **constraints), kept)
    assigned = folds(table, k, repeats=repeats, **constraints)
    places = assigned.select("fold", *["repeat"] * (repeats > 1))

    def validate(name: str, model: Estimator, round_: "Round") -> pl.DataFrame:
        # A position in the stack of repeats, modulo the height, is the row of the data.
        fit = dataset.fit(name, model, round_.train % len(table), round_.name)
        return places[round_.predicted].hstack(criterion.log(fit, round_.predicted % len(table)))

    log = each_fit(named, read_rounds(assigned), validate, progress=progress)
    log = log.cast({"model": pl.Enum(list(named))})
    validation = _ranked(cv_metrics(log, level=level, **criterion.arguments), criterion.metric)
    best = validation["model"][0]
    comparison = _against(best, log, criterion.arguments, validation, level)

    fit = dataset.fit(best, named[best], kept.arg_true().to_numpy(), "the final fit")
    test, rows = None, (~kept).arg_true().to_numpy()
    if test_size is not None:
        test_log = criterion.log(fit, rows).with_columns(model=pl.lit(best))
        cluster = None if groups is None else pl.lit(groups.gather(rows))
        test = intervals(
            test_log,
            level=level,
            cluster=cluster,
            seed=seed,
            progress=progress,
            **criterion.arguments,
        )
    return Selection(best, fit.model, validation, comparison, test, level)


def _require_direction(metric: Metric) -> None:
    if metric.higher_is_better is None:
        raise EvalError(
            f"Neither a higher nor a lower {metric.name} is better, so it cannot choose a model. "
            "See higher_is_better in pe.list_metrics()."
        )


def _with_test_rows(
    table: pl.DataFrame, test_size: float | None, constraints: dict[str, Any]
) -> pl.DataFrame:
    if test_size is None:
        return table
    if "split" not in table.columns:
        return split(table, test_size, **constraints)
    if test_size != _TEST_SIZE:
        raise EvalError(
            f"test_size={test_size!r} asks for new test rows, but the frame has a column 'split'. "
            "Leave out test_size= to test on its test rows, or drop the column."
        )
    if outside_quarantine(table).all():
        raise EvalError(
            "The column 'split' has no test rows. Drop it to have some set aside, or pass "
            "test_size=None only to select."
        )
    return table


def _ranked(validation: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Best first. Where a fold is one row, most metrics have a value only for all rows at once."""
    value = validation["pooled" if (validation["n_folds"] == 0).all() else "mean"]
    if value.is_null().all():
        raise EvalError(
            f"{metric.name} is undefined on every fold for {listing(validation['model'])}, so "
            "none can be chosen. Stratify by the truth, use fewer folds or choose another metric."
        )
    # Means that are equal but for the order of their sums must tie.
    return validation.sort(
        pl.col("n_undefined"),
        pl.lit(value).round_sig_figs(12),
        descending=[False, bool(metric.higher_is_better)],
        nulls_last=True,
        maintain_order=True,
    )


def _against(
    best: str, log: pl.DataFrame, arguments: dict[str, Any], validation: pl.DataFrame, level: float
) -> pl.DataFrame:
    """Each other model minus the winner, the closest rival first."""
    if len(validation) == 1 or validation["n_folds"][0] == 0:
        return pl.DataFrame(schema={"average": pl.String, **COMPARISON})
    per_fold = group_metrics(log, by="fold", **arguments)
    ranked = per_fold.cast({"model": pl.Enum(validation["model"])})
    return compare_folds(ranked, validation["metric"][0], baseline=best, level=level)
