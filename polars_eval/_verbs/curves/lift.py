"""Cumulative gain and lift."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._errors import check_size, check_whole
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import deferred, over, share
from polars_eval._results import LIFT
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import Trace, along_sweep

_TP, _POSITIVES, _FRACTION = map(pl.col, ("tp", "positives", "fraction"))
_FLAGGED, _TOTAL = _TP + pl.col("fp"), _POSITIVES + pl.col("negatives")


@verb
def lift(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    bins: int | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Say what share of the positives the highest scores capture.

    It holds the scores in memory. A score per class gives a table for each `label`.

    Args:
        bins: Read the curve at this many equal steps: 10 gives the decile table. Where a step ends
            among tied scores, they give their expected share, and `threshold` is their score.

    Returns:
        A row per distinct score or per bin, from the top: the keys, `threshold`, the `fraction` of
        the rows down to it, the `gain` (the share of positives that they hold) and the `lift`
        (gain / fraction).
    """
    inputs = Inputs.among(locals())
    if bins is not None:
        check_whole("bins", bins, at_least=1)
        check_size(bins, f"bins={bins}", "Use fewer, or leave it out for a row per score.")
    log = resolve_log(frame.collect_schema(), inputs, Needs(scores="lift"))
    return along_sweep(frame, log, Trace(partial(_points, bins), LIFT.schema()))


def _points(bins: int | None, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    table = table.with_columns(fraction=share(_FLAGGED, _TOTAL))
    if bins is not None:
        table = _at_steps(table, keys, int(bins))
    threshold, gain = pl.col("threshold").cast(pl.Float64), share(_TP, _POSITIVES)
    return table.select(*keys, threshold, "fraction", gain=gain, lift=gain / _FRACTION)


def _at_steps(table: pl.LazyFrame, keys: Sequence[str], bins: int) -> pl.LazyFrame:
    """The sweep at the end of each bin, interpolated within the score that straddles it."""
    start = pl.col("fraction_above")
    straddling = table.with_columns(
        over(pl.col("tp", "fraction").shift(fill_value=0.0), keys).name.suffix("_above")
    ).filter(_steps(start, bins) < _steps(_FRACTION, bins))
    schema = {**straddling.collect_schema(), "end": pl.Float64()}
    end, above = pl.col("end"), pl.col("tp_above")
    inside = ((end - start) / (_FRACTION - start)).clip(0, 1)
    return deferred(partial(_repeat_for_steps, bins), straddling, schema=schema).with_columns(
        tp=_TP - (1 - inside) * (_TP - above), fraction=end
    )


def _steps(fraction: pl.Expr, bins: int) -> pl.Expr:
    # Rounded, so that a fraction a hair below 0.3 still completes the third bin of ten.
    return (fraction * bins).round(9).floor().cast(pl.Int64, strict=False).clip(0, bins)


def _repeat_for_steps(bins: int, table: pl.DataFrame) -> pl.DataFrame:
    first, last = _steps(pl.col("fraction_above"), bins), _steps(_FRACTION, bins)
    size = table.select((last - first).sum()).item()
    check_size(size, f"bins={bins} in each group", "Use fewer bins or fewer keys.")
    steps = table.with_columns(end=pl.int_ranges(first + 1, last + 1))
    return steps.explode("end", empty_as_null=False).with_columns(end=share(pl.col("end"), bins))
