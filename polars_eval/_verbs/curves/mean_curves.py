"""Curves averaged vertically: each is read at the same grid of x, and the y are averaged."""

from collections.abc import Sequence

import polars as pl

from polars_eval._plans import in_order, over, share

_STEP = pl.col("step")


def mean_roc(
    curves: pl.LazyFrame, curve_keys: Sequence[str], keys: Sequence[str], steps: int
) -> pl.LazyFrame:
    """Where a curve rises straight up, its top counts. Across tied scores it is interpolated."""
    x, y = _on_grid("fpr", steps), pl.col("tpr")
    segments = curves.drop_nulls("roc_auc").with_columns(
        x=x,
        next_x=x.shift(-1, fill_value=steps + 1).over(curve_keys),
        next_y=y.shift(-1, fill_value=1).over(curve_keys),
    )
    x, next_x = pl.col("x"), pl.col("next_x")
    points = at_steps(segments, x.ceil(), next_x.ceil()).with_columns(
        y + (pl.col("next_y") - y) * (_STEP - x) / (next_x - x)
    )
    return _average(points, keys, steps, "fpr", "tpr", ["roc_auc"])


def mean_pr(
    curves: pl.LazyFrame, curve_keys: Sequence[str], keys: Sequence[str], steps: int
) -> pl.LazyFrame:
    """The precision at a recall is that of the highest threshold which reaches it."""
    end = _on_grid("recall", steps).floor() + 1
    segments = curves.filter(pl.col("recall") > 0).with_columns(
        start=end.shift(fill_value=0).over(curve_keys)
    )
    points = at_steps(segments, pl.col("start"), end)
    return _average(points, keys, steps, "recall", "precision", ["average_precision", "prevalence"])


def _on_grid(x: str, steps: int) -> pl.Expr:
    # Snapped so that 3/10 falls on step 30 of 100, not a hair to one side.
    exact = pl.col(x) * steps
    return pl.when((exact - exact.round()).abs() < 1e-9).then(exact.round()).otherwise(exact)


def at_steps(segments: pl.LazyFrame, start: pl.Expr, end: pl.Expr) -> pl.LazyFrame:
    """Each row once for every `step` of a grid from `start` to before `end`."""
    covered = pl.int_ranges(start.cast(pl.Int64, strict=False), end.cast(pl.Int64, strict=False))
    return (
        segments.filter(start < end).with_columns(step=covered).explode("step", empty_as_null=False)
    )


def _average(
    points: pl.LazyFrame, keys: Sequence[str], steps: int, x: str, y: str, summaries: Sequence[str]
) -> pl.LazyFrame:
    means = points.group_by(*keys, "step").agg(
        pl.col(y, *summaries).mean(), std=pl.col(y).std(), n_curves=pl.len().cast(pl.Int64)
    )
    # Each step sums the areas in an order of its own; a curve must have one value.
    constants = over(pl.col(summaries).first(), keys)
    return in_order(means, [*keys, "step"]).select(
        *keys, share(_STEP, steps).alias(x), y, "std", constants, "n_curves"
    )
