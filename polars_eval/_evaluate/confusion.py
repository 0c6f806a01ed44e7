"""The confusion matrix."""

from functools import partial
from typing import Literal

import polars as pl

from polars_eval._errors import check_option, check_size
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Needs
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import join, over, share
from polars_eval._tables.cells import Cells, with_cells
from polars_eval._verb import verb


@verb
def confusion(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    pred: IntoPreds = None,
    *,
    score: IntoScores = None,
    by: IntoKeys = None,
    normalize: Literal["truth", "pred", "all"] = "truth",
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Count each pair of actual and predicted class.

    The rows stream; memory grows with groups × classes².

    Args:
        normalize: What `rate` is a share of: the actual class, the predicted class, or the group.

    Returns:
        Every cell, zeros too: the keys, `truth`, `pred`, `n`, `weight` and `rate`. A null class is
        "not the positive class", where no single label names that.
    """
    check_option("normalize", normalize, ("truth", "pred", "all"))
    inputs = Inputs(
        truth=truth,
        pred=pred,
        score=score,
        by=by,
        threshold=threshold,
        positive=positive,
        classes=classes,
        weight=weight,
        count=count,
    )
    log = resolve_log(frame, inputs, Needs(labels=True))
    assert log.classes is not None
    label = log.classes.truth.dtype
    schema = {
        **log.keys.schema,
        "truth": label,
        "pred": label,
        "n": pl.Int64(),
        "weight": pl.Float64(),
        "rate": pl.Float64(),
    }
    return log.keys.restore(
        with_cells(log, partial(_matrix, log.classes, normalize), schema=schema)
    )


def _matrix(classes: Classes, normalize: str, cells: Cells) -> pl.DataFrame:
    keys, groups, size = cells.keys, len(cells.groups), len(cells.classes)
    check_size(
        groups * size**2,
        f"A confusion matrix of {size:,} classes for each of {groups:,} groups",
        'Use group_metrics(average="none") for a row per class, or group_by(truth, pred).len() '
        "for the cells that are not 0.",
    )
    positions = pl.int_range(size, dtype=pl.UInt32, eager=True)
    grid = join(positions.to_frame("truth").lazy(), positions.to_frame("pred").lazy(), [])
    if keys:
        grid = join(cells.groups.lazy().select(keys), grid, [])
    cell = [*keys, "truth", "pred"]
    sums = cells.table.lazy().group_by(cell).agg(pl.col("n", "weight").sum())
    whole = over(pl.col("weight").sum(), keys if normalize == "all" else [*keys, normalize])
    labels = pl.lit(classes.series(cells.classes))
    return (
        join(grid, sums, cell)
        .with_columns(pl.col("n", "weight").fill_null(0))
        .with_columns(
            truth=labels.gather(pl.col("truth")),
            pred=labels.gather(pl.col("pred")),
            rate=share(pl.col("weight"), whole),
        )
        .collect(engine="in-memory")
    )
