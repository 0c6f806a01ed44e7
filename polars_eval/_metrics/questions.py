"""Refusals where the metrics would answer another question than the one that was meant."""

from collections.abc import Iterable, Sequence

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.checks import MANY_ROWS
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label, kind_of
from polars_eval._metrics.metric import Metric
from polars_eval._tables.reading import Reading

_MANY_CLASSES = 30


def require_positive(
    metrics: Iterable[Metric], truth: Column, classes: Sequence[Label | None], positive: object
) -> None:
    """Averaged over two classes, the common one would hide how the rare one fares."""
    sided = [m.name for m in metrics if not (m.overall or m.is_symmetric)]
    if sided and positive is None and len(classes) == 2:
        raise EvalError(
            f"{sided[0]} depends on which class is positive, and the {truth} has "
            f"{listing(classes)}. Name it, as in positive={classes[0]!r}, or pass "
            'average="macro" for the mean of both.'
        )


def require_no_regression(reading: Reading) -> None:
    """Whole numbers that are mostly missed, but narrowly, are amounts. Bad classes miss widely."""
    log, classes = reading.log, reading.log.classes
    assert classes is not None
    is_open = (
        classes.order is None and log.decision == "given" and kind_of(classes.truth) == "number"
    )
    if not is_open or len(reading.classes) < _MANY_CLASSES:
        return
    numbers = pl.lit(pl.Series([*map(float, reading.classes), None]))  # type: ignore[arg-type]
    truth, pred, n = numbers.gather("truth"), numbers.gather("pred"), pl.col("n")
    wrong, mean = n * (truth != pred), (n * truth).sum() / n.sum()
    is_near = (n * (pred - truth) ** 2).sum() / wrong.sum() < (
        n * (truth - mean) ** 2
    ).sum() / n.sum() / 2
    if reading.cells.select(is_near & (2 * wrong.sum() > n.sum())).item():
        raise EvalError(
            f"The {classes.truth} and its prediction have {len(reading.classes):,} whole values, "
            'which lie near each other as amounts do. Pass metrics="regression" or a metric such '
            'as "mae". If they are classes, name the metrics that you want.'
        )


def require_few_invented(metrics: Iterable[Metric], reading: Reading) -> None:
    """Each label that is only ever predicted adds a class of no recall to a macro average."""
    classes, cells = reading.log.classes, reading.cells
    averaged = [m.name for m in metrics if "pred" in m.reads and not m.overall]
    assert classes is not None
    if not averaged or classes.order or classes.chosen or cells["n"].sum() < MANY_ROWS:
        return
    actual = [reading.classes[position] for position in cells["truth"].unique().sort()]
    if len(reading.classes) > 2 * len(actual):
        raise EvalError(
            f"The predictions have {len(reading.classes) - len(actual):,} labels that are never "
            f"true, against {len(actual):,} that are, and the macro average of {averaged[0]} would "
            f"count each as a class. Name the real ones, as in labels=[{listing(actual)}], or "
            "list them all in classes=."
        )
