"""The ROC and precision-recall curves."""

from collections.abc import Sequence
from math import inf

import polars as pl

from polars_eval._errors import check_whole
from polars_eval._evaluate.mean_curves import mean_pr, mean_roc
from polars_eval._evaluate.per_class import per_class
from polars_eval._evaluate.thinning import thin
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.ranking import average_precision, roc_auc
from polars_eval._plans import share
from polars_eval._tables.sweep import sweep
from polars_eval._verb import verb

_GRID_POINTS = 101
_TP, _FP, _POSITIVES, _NEGATIVES = map(pl.col, ("tp", "fp", "positives", "negatives"))


@verb
def roc(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    across: IntoColumn | Sequence[IntoColumn] | None = None,
    max_points: int | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Trace the ROC curve. A score per class gives a curve for each `label`, against the rest.

    It holds the scores and the curve in memory.

    Returns:
        The keys, `threshold`, `fpr`, `tpr` and `roc_auc`: (0, 0) at threshold infinity, then a row
        per distinct score, falling. With `across`: the keys, `fpr`, and over the `n_curves` curves
        that have both classes, the mean `tpr`, its `std` and the mean `roc_auc`.
    """
    inputs = Inputs(
        truth=truth,
        score=score,
        by=by,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
        low_memory=low_memory,
    )
    return _curves(frame, inputs, "roc", across, max_points)


@verb
def pr(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    across: IntoColumn | Sequence[IntoColumn] | None = None,
    max_points: int | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Trace the precision-recall curve. A score per class gives a curve for each `label`.

    It holds the scores and the curve in memory.

    Returns:
        The keys, `threshold`, `recall`, `precision`, `average_precision` and `prevalence`: a row
        per distinct score, falling. With `across`: the keys, `recall`, and over the `n_curves`
        curves that have positives, the mean `precision`, its `std`, and the means of
        `average_precision` and `prevalence`.
    """
    inputs = Inputs(
        truth=truth,
        score=score,
        by=by,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
        low_memory=low_memory,
    )
    return _curves(frame, inputs, "pr", across, max_points)


def _curves(
    frame: pl.LazyFrame,
    inputs: Inputs,
    kind: str,
    across: IntoColumn | Sequence[IntoColumn] | None,
    max_points: int | None,
) -> pl.LazyFrame:
    if max_points is not None:
        check_whole("max_points", max_points, at_least=2)
    averaged = [] if across is None else across if isinstance(across, list | tuple) else [across]
    within = [resolve_column(frame.collect_schema(), "across", column) for column in averaged]
    log = resolve_log(frame, inputs, Needs(scores=kind), within=within)
    keys = log.row_keys
    points, mean, area, x, y = (
        (_roc, mean_roc, roc_auc, "fpr", "tpr")
        if kind == "roc"
        else (_pr, mean_pr, average_precision, "recall", "precision")
    )

    def build(rows: pl.LazyFrame) -> pl.LazyFrame:
        table = sweep(rows, keys, low_memory=log.low_memory, formulas={area.name: area.formula})
        curve = points(table, keys)
        if within:
            return mean(curve, keys, keys[: -len(within)], (max_points or _GRID_POINTS) - 1)
        return curve if max_points is None else thin(curve, keys, x, y, max_points)

    return per_class(log, build, dropped_keys=len(within))


def _roc(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return with_origin(table, keys).select(
        *keys,
        "threshold",
        share(_FP, _NEGATIVES).alias("fpr"),
        share(_TP, _POSITIVES).alias("tpr"),
        "roc_auc",
    )


def _pr(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    return table.select(
        *keys,
        pl.col("threshold").cast(pl.Float64),
        share(_TP, _POSITIVES).alias("recall"),
        (_TP / (_TP + _FP)).alias("precision"),
        "average_precision",
        (_POSITIVES / (_POSITIVES + _NEGATIVES)).alias("prevalence"),
    )


def with_origin(table: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str] = ()) -> pl.LazyFrame:
    """Start each group's sweep with the point that flags nothing. Thresholds become Float64."""
    table = table.with_columns(pl.col("threshold").cast(pl.Float64))
    first = table.unique(keys, keep="first") if keys else table.head(1)
    origin = first.with_columns(
        *(pl.lit(0.0).alias(name) for name in ("tp", "fp", *sums)), threshold=inf
    )
    both = pl.concat([origin, table])
    return both.sort(keys, nulls_last=True, maintain_order=True) if keys else both
