"""The confusion matrix."""

from functools import partial
from typing import Literal

import polars as pl

from polars_eval._errors import check_option, check_size, check_whole
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoPreds, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import join, over, run, share
from polars_eval._results import CONFUSION
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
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
    top: int | None = None,
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Count each pair of actual and predicted class.

    The rows stream; memory grows with groups × classes², or with `top` with the pairs that occur.

    Args:
        normalize: What `rate` is a share of: the actual class, the predicted class, or the group.
        top: Give only each group's heaviest cells off the diagonal, so many at most, falling.

    Returns:
        Every cell, zeros too: the keys, `truth`, `pred`, `n`, `weight` and `rate`. A null class is
        "not the positive class", where no single label names that.
    """
    check_option("normalize", normalize, ("truth", "pred", "all"))
    inputs = Inputs.among(locals())
    if top is not None:
        check_whole("top", top, at_least=1)
    log = resolve_log(frame.collect_schema(), inputs, Needs(labels=True))
    assert log.classes is not None
    schema = log.keys.schema | CONFUSION.schema(log.classes.truth.dtype)
    return log.keys.restore(read(frame, log, partial(_cells, normalize, top), schema=schema))


def _cells(normalize: str, top: int | None, reading: Reading) -> pl.DataFrame:
    assert reading.log.classes is not None
    keys, truth, pred, weight = reading.keys, *map(pl.col, ("truth", "pred", "weight"))
    cell = [*keys, "truth", "pred"]
    cells = reading.cells.lazy().group_by(cell).agg(pl.col("n", "weight").sum())
    if top is None:
        cells = join(_grid(reading), cells, cell).with_columns(pl.col("n", "weight").fill_null(0))
    whole = over(weight.sum(), keys if normalize == "all" else [*keys, normalize])
    cells = cells.with_columns(rate=share(weight, whole))
    if top is not None:
        errors = cells.filter(truth != pred, weight > 0)
        errors = errors.sort(*keys, -weight, truth, pred, nulls_last=True)
        cells = errors.filter(over(pl.int_range(pl.len()), keys) < min(top, 2**62))
    labels = pl.lit(reading.log.classes.series(reading.classes))
    return run(cells.with_columns(truth=labels.gather(truth), pred=labels.gather(pred)))


def _grid(reading: Reading) -> pl.LazyFrame:
    groups, size = len(reading.groups), len(reading.classes)
    check_size(
        groups * size**2,
        f"A confusion matrix of {size:,} classes for each of {groups:,} groups",
        'Pass top= for the commonest errors, or use group_metrics(average="none") for a row per '
        "class.",
    )
    positions = pl.int_range(size, dtype=pl.UInt32, eager=True)
    grid = join(positions.to_frame("truth").lazy(), positions.to_frame("pred").lazy(), [])
    return join(reading.groups.lazy().select(reading.keys), grid, []) if reading.keys else grid
