"""Training and validation scores against the size of the training set."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._fitting.estimators import Estimator, IntoModels, resolve_models
from polars_eval._fitting.fit_params import IntoFitParams
from polars_eval._inputs.arguments import IntoClasses
from polars_eval._inputs.averages import Average
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._metrics.registry import IntoMetric
from polars_eval._results import LEARNING_CURVE
from polars_eval._splits.assignments import folds
from polars_eval._splits.constraints import outside_quarantine, resolve_constraints
from polars_eval._verb import Frame, method, to_lazy
from polars_eval._verbs.measure.group_metrics import group_metrics

if TYPE_CHECKING:
    from polars_eval._fitting.rounds import Round


@method
def learning_curve(
    frame: Frame,
    models: IntoModels,
    features: IntoFeatures,
    *,
    truth: IntoColumn = "y_true",
    sizes: Iterable[float] = (0.1, 0.25, 0.5, 0.75, 1.0),
    k: int = 5,
    metric: IntoMetric | None = None,
    average: Average = "auto",
    labels: IntoClasses = None,
    stratify: IntoKeys = None,
    group: IntoKeys = None,
    id: IntoKeys = None,
    seed: int = 0,
    positive: Label | None = None,
    classes: IntoClasses = None,
    as_pandas: bool = False,
    fit_params: IntoFitParams = None,
    progress: bool = True,
) -> pl.DataFrame:
    """Cross-validate each model on growing random subsets of its training rows.

    A wide gap between the two curves is overfitting; two poor curves close together, underfitting.
    Each subset holds the smaller ones. Rows whose `split` is "test" take no part. A LazyFrame is
    collected.

    Args:
        sizes: Training sizes: floats are shares of the smallest training set, integers are rows.
        k: The number of folds.
        metric: One metric. Default: accuracy, or rmse for a regressor.

    Returns:
        A row per model, size and side: `model`, `n_train`, `split` ("train" or "validation"),
        `metric`, its `mean` and `std` over the `n_folds` folds where it is defined, and the
        predictions that were left out, `n_missing`.
    """
    from polars_eval._fitting.criterion import Criterion
    from polars_eval._fitting.fits import Dataset
    from polars_eval._fitting.rounds import each_fit, read_rounds, subsets

    named = resolve_models(models)
    table = to_lazy(frame).collect()
    dataset = Dataset(
        table,
        named,
        features,
        truth,
        as_pandas=as_pandas,
        fit_params=fit_params,
        classes=classes,
        positive=positive,
        assigned_by=[group, id],
    )
    criterion = Criterion(table, dataset, metric, average, labels)
    assigned = folds(table, k, stratify=stratify, group=group, id=id, seed=seed)
    rounds = read_rounds(assigned)
    counts = _row_counts(sizes, min(int(dataset.labelled[r.train].sum()) for r in rounds))
    constraints = resolve_constraints(table.schema, stratify=stratify, id=id, seed=seed)
    usable = outside_quarantine(table) & dataset.truth.is_not_null()

    def score(name: str, model: Estimator, round_: "Round") -> pl.DataFrame:
        fit, train = dataset.fit(name, model, round_.train, round_.name), round_.train
        log = pl.concat(
            criterion.log(fit, rows).with_columns(split=pl.lit(side))
            for side, rows in (("train", train), ("validation", round_.predicted))
        )
        values = group_metrics(log, **criterion.arguments)
        return values.select(
            pl.lit(len(train), pl.Int64).alias("n_train"),
            "split",
            metric=pl.lit(criterion.metric.name),
            value=values[criterion.metric.name],
            n_missing="n_missing",
        )

    steps = subsets(table, constraints, usable, rounds, counts)
    value = pl.col("value")
    return (
        each_fit(named, steps, score, progress=progress)
        .group_by("model", "n_train", "split", "metric", maintain_order=True)
        .agg(
            mean=value.mean(), std=value.std(), n_folds=value.count(), n_missing=pl.sum("n_missing")
        )
        .cast(pl.Schema(LEARNING_CURVE.schema()))
    )


def _row_counts(sizes: Iterable[float], most: int) -> Sequence[int]:
    given = list(sizes) if isinstance(sizes, Iterable) else []
    if not given or not all(isinstance(s, Real) and not isinstance(s, bool) for s in given):
        raise EvalError(
            f"sizes={sizes!r} must be a list of shares or of rows, like [0.1, 0.5, 1.0]."
        )
    counts = set()
    for size in given:
        is_rows = isinstance(size, Integral)
        if not 0 < size <= (most if is_rows else 1):
            raise EvalError(
                f"sizes= holds {size}, but a size is a share above 0 and up to 1.0, or a whole "
                f"number of rows up to {most:,}, the smallest training set."
            )
        counts.add(int(size) if is_rows else max(1, round(size * most)))
    if any(isinstance(s, Integral) and s == 1 for s in given) and any(s < 1 for s in given):
        raise EvalError("sizes= mixes shares with 1, which is one row. Write 1.0 for all rows.")
    return sorted(counts)
