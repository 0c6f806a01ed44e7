"""Choosing a model by cross-validation, and estimating its score on rows that played no part."""

from typing import Any, Literal

import polars as pl

from polars_eval._errors import EvalError, check_fraction, listing
from polars_eval._fitting.arguments import IntoFitParams, IntoModels
from polars_eval._fitting.criterion import Criterion
from polars_eval._fitting.fits import Dataset, Fit
from polars_eval._fitting.plans import ordered_plan, shuffled_plan
from polars_eval._fitting.rounds import Round
from polars_eval._fitting.selection import Selection
from polars_eval._inputs.arguments import Average, IntoClasses, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._metrics.metric import Metric
from polars_eval._metrics.registry import IntoMetric
from polars_eval._results import COMPARE
from polars_eval._splits.constraints import outside_quarantine
from polars_eval._verb import Frame, method
from polars_eval._verbs.compare.compare_folds import compare_folds
from polars_eval._verbs.compare.cv_metrics import cv_metrics
from polars_eval._verbs.compare.intervals import intervals
from polars_eval._verbs.measure.group_metrics import group_metrics
from polars_eval._verbs.measure.windows import IntoDuration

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
    time: IntoColumn | None = None,
    gap: IntoDuration | None = None,
    stratify: IntoKeys = None,
    group: IntoKeys = None,
    id: IntoKeys = None,
    seed: int = 0,
    level: float = 0.95,
    positive: Label | None = None,
    classes: IntoClasses = None,
    as_pandas: bool = False,
    fit_params: IntoFitParams = None,
    progress: bool = True,
) -> Selection:
    """Choose a model by cross-validation, refit it, and score it once on rows set aside before.

    The rows are assigned as by `split` and then `folds`, unless `time` is given. The best mean over
    the folds wins, among the models whose metric is defined on the most folds; a tie goes to the
    one listed first. A LazyFrame is collected.

    Args:
        metric: One metric. Default: accuracy, or rmse for a regressor.
        test_size: The share of the rows to test on, or None only to select. A frame that has
            `split` keeps its own test rows.
        k: The number of folds, or "loo".
        repeats: How often to repeat the cross-validation. There is always one test set.
        time: A Date or Datetime column. The latest rows are then the test set, and the models are
            validated by a backtest over `k` periods with equally many rows.
        gap: With `time`, how long before the rows that it predicts each fit's own rows must end.

    Returns:
        The winner, the evidence for it and its test score. Print it for a summary.
    """
    check_fraction("level", level, example=0.95)
    unseen = [group, id, time]
    data = Dataset(frame, models, features, truth, classes, as_pandas, fit_params, positive, unseen)
    criterion = Criterion(data, metric, average, labels)
    criterion.require_verdict()
    _require_test_rows(data.table, test_size)
    constraints: dict[str, Any] = {"stratify": stratify, "group": group, "id": id}
    if time is not None:
        for name, value in (constraints | {"repeats": None if repeats == 1 else repeats}).items():
            if value is not None:
                raise EvalError(
                    f"With time=, the order in time assigns every row, so {name}= cannot. "
                    "Leave it out."
                )
        plan = ordered_plan(data, test_size, k, time, gap)
    elif gap is not None:
        raise EvalError("gap= is a stretch of time before each period. Name the column in time=.")
    else:
        plan = shuffled_plan(data.table, test_size, k, repeats, constraints | {"seed": seed})

    def validate(fit: Fit, round_: Round) -> pl.DataFrame:
        return criterion.log(fit, round_.predicted).with_columns(**round_.marks)

    def ranked(log: pl.DataFrame) -> pl.DataFrame:
        return _ranked(cv_metrics(log, level=level, **criterion.arguments), criterion.metric)

    log = data.each_fit(plan.rounds, validate, progress).cast({"model": pl.Enum(list(data.models))})
    validation = ranked(log)
    _check_choice(validation, by_scores=bool(criterion.needs.scores))
    best = validation["model"][0]
    comparison = pl.DataFrame(schema={"average": pl.String, **COMPARE.schema()})
    if len(validation) > 1 and validation["n_folds"][0]:
        per_fold = group_metrics(log, by=list(plan.rounds[0].marks), **criterion.arguments)
        closest_first = per_fold.cast({"model": pl.Enum(validation["model"])})
        comparison = compare_folds(closest_first, criterion.metric.name, baseline=best, level=level)
    constants = ranked(_constant_logs(log.filter(model=best), data, criterion.needs))
    no_better_than = _matching(constants, validation[0], criterion.metric)

    fit, test = Fit(data, best, plan.final, "the final fit"), None
    if test_size is not None:
        test_log = criterion.log(fit, plan.test).with_columns(model=pl.lit(best))
        if plan.units is not None:
            test_log = test_log.with_columns(row=plan.units[plan.test])
        test = intervals(test_log, level=level, seed=seed, progress=progress, **criterion.arguments)
    return Selection(
        best, fit.model, validation, comparison, test, level, no_better_than, time is not None
    )


def _require_test_rows(table: pl.DataFrame, test_size: float | None) -> None:
    if "backtest_start" in table.columns:
        raise EvalError(
            "The column 'backtest_start' marks a backtest, and select_model makes its own. Pass "
            "the frame from before backtest(), and name its time column in time=."
        )
    if test_size is None or "split" not in table.columns:
        return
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


def _deciding(validation: pl.DataFrame) -> pl.Series:
    """Where a fold is one row, most metrics have a value only for all rows at once."""
    return validation["pooled" if (validation["n_folds"] == 0).all() else "mean"]


def _check_choice(validation: pl.DataFrame, *, by_scores: bool) -> None:
    metric, values = validation["metric"][0], _deciding(validation)
    if values.is_null().all():
        raise EvalError(
            f"{metric} is undefined on every fold for {listing(validation['model'])}, so "
            "none can be chosen. Stratify by the truth, use fewer folds or choose another metric."
        )
    if by_scores and values.name == "pooled":
        raise EvalError(
            f"No fold has a {metric} of its own, and the scores of different fits cannot be "
            "pooled: holding a row out lowers the score of its own class. Use k=5 or k=10, with "
            "stratify= on the truth."
        )


def _ranked(validation: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Best first."""
    # Means that are equal but for the order of their sums must tie.
    return validation.sort(
        pl.col("n_undefined"),
        pl.lit(_deciding(validation)).round_sig_figs(12),
        descending=[False, bool(metric.higher_is_better)],
        nulls_last=True,
        maintain_order=True,
    )


def _matching(constants: pl.DataFrame, winner: pl.DataFrame, metric: Metric) -> str | None:
    """The best constant, if it is defined as often as the winner and does no worse."""
    undefined = winner["n_undefined"].item()
    rivals = constants.filter(pl.col("n_undefined") <= undefined)
    # The winner comes last, and so loses a tie.
    both = pl.concat([rivals, winner.with_columns(model=None)]).with_columns(n_undefined=undefined)
    best: str | None = _ranked(both, metric)["model"][0]
    return best


def _constant_logs(log: pl.DataFrame, dataset: Dataset, needs: Needs) -> pl.DataFrame:
    """One model's rows with constant answers instead. `model` says what is always predicted."""
    log = log.drop_nulls("y_true")
    truth = log["y_true"]
    if needs.numbers:
        mean = pl.col("y_true").cast(pl.Float64).mean()
        return log.with_columns(model=pl.lit("the mean"), y_pred=mean)
    shares = truth.value_counts(name="share", normalize=True)
    shares = shares.sort("share", "y_true", descending=[True, False])
    if needs.scores:
        share = dict(shares.iter_rows())
        prior = pl.lit(share.get(1 if dataset.positive is None else dataset.positive, 0.0))
        if log["y_score"].dtype == pl.Struct:
            prior = pl.struct(pl.lit(share.get(c, 0.0)).alias(str(c)) for c in dataset.classes)
        commonest = shares["y_true"].new_from_index(0, len(log))
        return log.with_columns(model=pl.lit("the same scores"), y_pred=commonest, y_score=prior)
    # Always predicting the rarer of two classes is the easy way to a high recall or F1.
    guesses = shares["y_true"].head(2 if len(shares) == 2 else 1)
    return pl.concat(
        log.with_columns(
            model=pl.lit(f"one class, {label!r}"), y_pred=guesses.new_from_index(index, len(log))
        )
        for index, label in enumerate(guesses)
    )
