"""Training and validation scores against the size of the training set."""

from collections.abc import Iterable, Iterator, Sequence
from numbers import Integral, Real

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._fitting.arguments import IntoFitParams, IntoModels
from polars_eval._fitting.criterion import Criterion
from polars_eval._fitting.fits import Dataset, Fit
from polars_eval._fitting.rounds import Round, read_rounds
from polars_eval._inputs.arguments import Average, IntoClasses
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._metrics.registry import IntoMetric
from polars_eval._results import LEARNING_CURVE
from polars_eval._splits.assignments import folds
from polars_eval._splits.constraints import Constraints, outside_quarantine
from polars_eval._verb import Frame, method
from polars_eval._verbs.measure.group_metrics import group_metrics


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
    data = Dataset(
        frame, models, features, truth, classes, as_pandas, fit_params, positive, [group, id]
    )
    criterion = Criterion(data, metric, average, labels)
    rounds = read_rounds(folds(data.table, k, stratify=stratify, group=group, id=id, seed=seed))
    counts = _row_counts(sizes, min(int(data.labelled[r.train].sum()) for r in rounds))
    constraints = Constraints(data.table.schema, stratify, None, id, seed)

    def score(fit: Fit, round_: Round) -> pl.DataFrame:
        sides = {"train": round_.train, "validation": round_.predicted}
        logs = (criterion.log(fit, rows).with_columns(split=pl.lit(s)) for s, rows in sides.items())
        values, name = group_metrics(pl.concat(logs), **criterion.arguments), criterion.metric.name
        return values.select(
            "split", "n_missing", n_train=len(round_.train), metric=pl.lit(name), value=values[name]
        )

    value, n_missing = pl.col("value"), pl.sum("n_missing")
    return (
        data.each_fit(list(_subsets(data, constraints, rounds, counts)), score, progress)
        .group_by("model", "n_train", "split", "metric", maintain_order=True)
        .agg(mean=value.mean(), std=value.std(), n_folds=value.count(), n_missing=n_missing)
        .cast(pl.Schema(LEARNING_CURVE.schema()))
    )


def _subsets(
    data: Dataset, constraints: Constraints, rounds: Sequence[Round], sizes: Sequence[int]
) -> Iterator[Round]:
    """Each fold at each training size: nested random subsets of its labelled training rows."""
    from polars_eval._splits.population import Population

    usable = outside_quarantine(data.table) & data.labelled
    order, counts = Population(constraints, data.table, usable).shuffled("learning_curve")
    strata = pl.int_range(len(counts)).repeat_by(pl.Series(counts)).explode(empty_as_null=False)
    shuffled = pl.select(row=usable.arg_true()[order], stratum=strata)
    # Interleaved, so that every prefix has each stratum's share, starting with a row of each.
    turn = (pl.int_range(pl.len()) / pl.len()).over("stratum")
    for fold in rounds:
        train = shuffled.remove(pl.col("row").is_in(fold.predicted.implode()))
        rows = train.sort(turn, maintain_order=True)["row"]
        for size in sizes:
            name = f"{fold} with {size:,} training rows"
            yield Round(fold.marks, rows.head(size).sort(), fold.predicted, name=name)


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
