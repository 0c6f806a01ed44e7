"""The detection error trade-off curve."""

from collections.abc import Sequence
from functools import partial

import polars as pl

from polars_eval._errors import check_whole
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import share
from polars_eval._results import DET
from polars_eval._tables.sweep import with_origin
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import Trace, along_sweep
from polars_eval._verbs.curves.thinning import thin

_SMALLEST_RATE = 1e-6


@verb
def det(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    max_points: int | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Trace misses against false alarms. A score per class gives a curve for each `label`.

    It holds the scores and the curve in memory.

    Args:
        max_points: Thin each curve to this many points, which lie closer where a rate is small.

    Returns:
        The keys, `threshold`, `fpr` and `fnr`: (0, 1) at threshold infinity, then a row per
        distinct score, falling.
    """
    inputs = Inputs.among(locals())
    if max_points is not None:
        check_whole("max_points", max_points, at_least=2)
    log = resolve_log(frame.collect_schema(), inputs, Needs(scores="det"))
    return along_sweep(frame, log, Trace(partial(_points, max_points), DET.schema()))


def _points(max_points: int | None, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    positives = pl.col("positives")
    curve = with_origin(table, keys).select(
        *keys,
        "threshold",
        fpr=share(pl.col("fp"), pl.col("negatives")),
        fnr=share(positives - pl.col("tp"), positives),
    )
    if max_points is None:
        return curve
    return thin(curve, keys, _stretched("fpr"), _stretched("fnr"), max_points)


def _stretched(name: str) -> pl.Expr:
    """A rate's logit. A DET chart magnifies the tails, which even spacing would leave bare."""
    rate = pl.col(name).clip(_SMALLEST_RATE, 1 - _SMALLEST_RATE)
    return (rate / (1 - rate)).log()
