"""The confusion matrix."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import polars as pl

from polars_eval._errors import check_option, check_size, check_whole
from polars_eval._inputs.arguments import (
    Inputs,
    IntoClasses,
    IntoPreds,
    IntoScores,
    Needs,
    Unanswered,
)
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import IntoThreshold
from polars_eval._plans import in_order, join, over, run, share
from polars_eval._results import CONFUSION, COUNTS, SIZES
from polars_eval._tables.counts import group_table, label_counts
from polars_eval._tables.read import read
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb

_WEIGHT = pl.col("weight")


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
    unanswered: Unanswered = None,
    threshold: IntoThreshold = None,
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
        Every cell, zeros too: the keys, `truth`, `pred`, `n`, `weight`, `rate`, whether the truth
        `is_positive` (null without such a class) and the group's `n_missing`. A null class is "not
        the positive class", where no single label names that, or no answer. A multilabel log has
        four cells for each `label`, of Booleans.
    """
    check_option("normalize", normalize, ("truth", "pred", "all"))
    inputs = Inputs.among(locals())
    if top is not None:
        check_whole("top", top, at_least=1)
    log = resolve_log(frame.collect_schema(), inputs, Needs(labels=True))
    assert log.classes is not None
    columns = CONFUSION.schema(log.classes.truth.dtype)
    if log.multilabel:
        columns = {"label": log.classes.truth.dtype} | CONFUSION.schema(pl.Boolean())
    step = partial(_cells_by_label if log.multilabel else _cells, normalize, top)
    return log.keys.restore(read(frame, log, step, schema=log.keys.schema | columns | SIZES))


def _cells(normalize: str, top: int | None, reading: Reading) -> pl.DataFrame:
    assert reading.log.classes is not None
    keys, truth, pred = reading.keys, pl.col("truth"), pl.col("pred")
    cell = [*keys, "truth", "pred"]
    cells = reading.cells.lazy().group_by(cell).agg(pl.col("n", "weight").sum())
    if top is None:
        cells = join(_grid(reading), cells, cell).with_columns(pl.col("n", "weight").fill_null(0))
    cells = _heaviest_errors(_with_rate(cells, keys, normalize), keys, ["truth", "pred"], top)
    is_positive = truth == pl.lit(reading.positive, pl.UInt32)
    labels = pl.lit(reading.log.classes.series([*reading.classes, None]))
    return reading.with_sizes(
        run(
            cells.with_columns(
                truth=labels.gather(truth), pred=labels.gather(pred), is_positive=is_positive
            )
        )
    )


def _cells_by_label(normalize: str, top: int | None, reading: Reading) -> pl.DataFrame:
    assert reading.log.classes is not None
    keys, by_label = reading.keys, [*reading.keys, "class"]
    rows = label_counts(reading, "n", "n").select(*by_label, pl.col(COUNTS).name.prefix("n_"))
    if top is None:
        groups, size = len(reading.groups), len(reading.classes)
        what = f"The cells of {size:,} labels for each of {groups:,} groups"
        check_size(groups * size * len(COUNTS), what, "Pass top= for the commonest errors.")
        table = join(group_table(reading, "none"), rows, by_label)
        table = table.with_columns(pl.col("n_tn").fill_null(pl.col("n")))
    else:
        table = join(label_counts(reading, "mass", "weight"), rows, by_label)
    table = run(table).lazy()
    sides = {"tn": (False, False), "fp": (False, True), "fn": (True, False), "tp": (True, True)}
    cells = pl.concat(
        table.select(*by_label, truth=truth, pred=pred, n=f"n_{name}", weight=name)
        for name, (truth, pred) in sides.items()
    ).with_columns(pl.col("n").fill_null(0).cast(pl.Int64), is_positive="truth")
    cell = ["class", "truth", "pred"]
    cells = in_order(_with_rate(cells, by_label, normalize), [*keys, *cell])
    label = pl.lit(reading.log.classes.series(reading.classes)).gather(pl.col("class"))
    cells = _heaviest_errors(cells, keys, cell, top)
    return reading.with_sizes(run(cells.select(*keys, label.alias("label"), *CONFUSION.columns)))


def _with_rate(cells: pl.LazyFrame, keys: Sequence[str], normalize: str) -> pl.LazyFrame:
    whole = over(_WEIGHT.sum(), keys if normalize == "all" else [*keys, normalize])
    return cells.with_columns(rate=share(_WEIGHT, whole))


def _heaviest_errors(
    cells: pl.LazyFrame, keys: Sequence[str], cell: Sequence[str], top: int | None
) -> pl.LazyFrame:
    if top is None:
        return cells
    errors = cells.filter(pl.col("truth") != pl.col("pred"), _WEIGHT > 0)
    errors = errors.sort(*keys, -_WEIGHT, *cell, nulls_last=True)
    return errors.filter(over(pl.int_range(pl.len()), keys) < top)


def _grid(reading: Reading) -> pl.LazyFrame:
    groups, size = len(reading.groups), len(reading.classes)
    check_size(
        groups * size**2,
        f"A confusion matrix of {size:,} classes for each of {groups:,} groups",
        'Pass top= for the commonest errors, or use group_metrics(average="none") for a row per '
        "class.",
    )
    positions = pl.int_range(size, dtype=pl.UInt32, eager=True)
    predicted = pl.concat([positions, reading.cells["pred"]]).unique().sort()  # and no answer
    grid = join(positions.to_frame("truth").lazy(), predicted.to_frame("pred").lazy(), [])
    return join(reading.groups.lazy().select(reading.keys), grid, []) if reading.keys else grid
