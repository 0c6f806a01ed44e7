"""The curves that show how well a score ranks the rows: ROC, precision-recall, DET and lift."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_option, check_size, check_whole
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn, one_or_more, resolve_column
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log, resolve_units
from polars_eval._metrics.bands import with_roc_band
from polars_eval._metrics.kinds.ranking import RankingMetric
from polars_eval._metrics.ranking import average_precision, roc_auc
from polars_eval._plans import over, ratio, share
from polars_eval._results import DET, LIFT, PR, ROC, Result, typed
from polars_eval._tables.sweep import SQUARES, squared_weights, with_origin
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import Trace, along_sweep
from polars_eval._verbs.curves.mean_curves import at_steps, mean_pr, mean_roc

_FINENESS = 64
_TRAVELLED, _PLACE = pl.col("_travelled"), pl.col("_place")
_GRID_POINTS = 101
_SMALLEST_RATE = 1e-6  # that a DET chart tells from 0
_BAND = {"lower": pl.Float64(), "upper": pl.Float64()}
_TP, _FP, _POSITIVES, _NEGATIVES = map(pl.col, ("tp", "fp", "positives", "negatives"))
_TPR, _FPR, _TOTAL = share(_TP, _POSITIVES), share(_FP, _NEGATIVES), _POSITIVES + _NEGATIVES
_THRESHOLD = pl.col("threshold").cast(pl.Float64)


@verb
def roc(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    across: IntoColumn | Sequence[IntoColumn] | None = None,
    max_points: int | None = None,
    level: float | None = None,
    band: Literal["pointwise", "joint"] = "pointwise",
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Trace the ROC curve. A score per class gives a curve for each `label`, against the rest.

    It holds the scores and the curve in memory.

    Args:
        level: Add a confidence band for `tpr` at each `fpr`, such as 0.95. It takes the rows as
            independent.
        band: "pointwise" holds the true curve at any one `fpr` with that confidence. "joint" holds
            all of it from 0.01 to 0.99 at once, and is wider.

    Returns:
        The keys, `threshold`, `fpr`, `tpr` and `roc_auc`: (0, 0) at threshold infinity, then a row
        per distinct score, falling. A `level` adds `lower` and `upper`. With `across`: the keys,
        `fpr`, and over the `n_curves` curves that have both classes, the mean `tpr`, its `std` and
        the mean `roc_auc`. The group's `n` and `n_missing` come last.
    """
    inputs = Inputs.among(locals())
    check_option("band", band, ("pointwise", "joint"))
    if level is None:
        if band != "pointwise":
            raise EvalError(f"band={band!r} needs a confidence level. Pass level=0.95 too.")
        return _curves(frame, inputs, _ROC, across, max_points)
    check_fraction("level", level, example=0.95)
    if across is not None:
        raise EvalError(
            "level= is for the curve of one set of rows, and across= averages several, with their "
            "`std`. Leave out one of the two."
        )
    banded = replace(_ROC, points=partial(_banded_roc, level, band == "joint"), has_band=True)
    return _curves(frame, inputs, banded, None, max_points)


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
        `average_precision` and `prevalence`. The group's `n` and `n_missing` come last.
    """
    inputs = Inputs.among(locals())
    return _curves(frame, inputs, _PR, across, max_points)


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
        distinct score, falling. The group's `n` and `n_missing` come last.
    """
    inputs = Inputs.among(locals())
    return _curves(frame, inputs, _DET, None, max_points)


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
        (gain / fraction). The group's `n` and `n_missing` come last.
    """
    inputs = Inputs.among(locals())
    if bins is not None:
        check_whole("bins", bins, at_least=1)
        check_size(bins, f"bins={bins}", "Use fewer, or leave it out for a row per score.")
    log = resolve_log(frame.collect_schema(), inputs, Needs(scores="lift"))
    return along_sweep(frame, log, Trace(partial(_lift, bins), LIFT.schema(), grid=bins or 0))


@dataclass(frozen=True)
class _Curve:
    """`points` makes the curves of a sweep, `axes` space them out, and `mean` averages them."""

    result: Result
    points: Callable[[pl.LazyFrame, Sequence[str]], pl.LazyFrame]
    axes: Callable[[str], pl.Expr]
    areas: Sequence[RankingMetric] = ()
    mean: Callable[[pl.LazyFrame, Sequence[str], Sequence[str], int], pl.LazyFrame] | None = None
    has_band: bool = False

    def thinned(self, most: int | None, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
        curve, (x, y) = self.points(table, keys), map(self.axes, self.result.needs)
        return curve if most is None else thin(curve, keys, x, y, most)

    def averaged(
        self, across: int, grid: int, table: pl.LazyFrame, keys: Sequence[str]
    ) -> pl.LazyFrame:
        assert self.mean is not None
        return self.mean(self.points(table, keys), keys, keys[:-across], grid - 1)


def _curves(
    frame: pl.LazyFrame,
    inputs: Inputs,
    curve: _Curve,
    across: IntoColumn | Sequence[IntoColumn] | None,
    max_points: int | None,
) -> pl.LazyFrame:
    if max_points is not None:
        check_whole("max_points", max_points, at_least=2)
    schema, result = frame.collect_schema(), curve.result
    within = [resolve_column(schema, "across", column) for column in one_or_more(across)]
    resolve = resolve_units if curve.has_band else resolve_log
    log = resolve(schema, inputs, Needs(scores=result.verb), within=within)
    if not within:
        columns = result.schema() | (_BAND if curve.has_band else {})
        sums = squared_weights(log) if curve.has_band else {}
        trace = Trace(partial(curve.thinned, max_points), columns, sums, curve.areas)
    else:
        grid = int(max_points or _GRID_POINTS)
        check_size(grid, "Each averaged curve", "Pass a smaller max_points.")
        columns = {name: t for name, t in typed(result.variant).items() if name not in _BAND}
        trace = Trace(partial(curve.averaged, len(within), grid), columns, {}, curve.areas, grid)
    return along_sweep(frame, log, trace)


def _roc(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    rates = {"fpr": _FPR, "tpr": _TPR}
    return with_origin(table, keys).with_columns(**rates).select(*keys, *ROC.columns)


def _banded_roc(
    level: float, joint: bool, table: pl.LazyFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    sums = [name for name in SQUARES if name in table.collect_schema()]
    banded = with_roc_band(with_origin(table, keys, sums), keys, level, joint=joint)
    return banded.select(*keys, *ROC.columns, *_BAND)


def _pr(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    rates = {"recall": _TPR, "precision": _TP / (_TP + _FP), "prevalence": _POSITIVES / _TOTAL}
    return table.with_columns(_THRESHOLD, **rates).select(*keys, *PR.columns)


def _det(table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    misses = share(_POSITIVES - _TP, _POSITIVES)
    return with_origin(table, keys).select(*keys, "threshold", fpr=_FPR, fnr=misses)


def _logit(name: str) -> pl.Expr:
    """A DET chart magnifies the tails, which even spacing would leave bare."""
    rate = pl.col(name).clip(_SMALLEST_RATE, 1 - _SMALLEST_RATE)
    return (rate / (1 - rate)).log()


def _lift(bins: int | None, table: pl.LazyFrame, keys: Sequence[str]) -> pl.LazyFrame:
    table, fraction = table.with_columns(fraction=share(_TP + _FP, _TOTAL)), pl.col("fraction")
    if bins is not None:  # each ends within one score, whose rows give their expected share
        above = over(pl.col("tp", "fraction").shift(fill_value=0.0), keys).name.suffix("_above")
        start, end = pl.col("fraction_above"), share(pl.col("step").cast(pl.Float64), int(bins))
        # Rounded, so that a fraction a hair below 0.3 still completes the third bin of ten.
        steps = ((x * bins).round(9).floor().clip(0, bins) + 1 for x in (start, fraction))
        inside = ((end - start) / (fraction - start)).clip(0, 1)
        table = at_steps(table.with_columns(above), *steps).with_columns(
            tp=_TP - (1 - inside) * (_TP - pl.col("tp_above")), fraction=end
        )
    return table.select(*keys, _THRESHOLD, fraction, gain=_TPR, lift=_TPR / fraction)


_ROC = _Curve(ROC, _roc, pl.col, [roc_auc], mean_roc)
_PR = _Curve(PR, _pr, pl.col, [average_precision], mean_pr)
_DET = _Curve(DET, _det, _logit)


def thin(
    curve: pl.LazyFrame, keys: Sequence[str], x: str | pl.Expr, y: str | pl.Expr, max_points: int
) -> pl.LazyFrame:
    """Keep at most `max_points` of each curve, evenly spaced along its length, with both ends.

    Keeping every nth point instead would erase the stretches that few points cover, such as the
    high-precision end of a PR curve.
    """
    dx, dy = ((pl.col(a) if isinstance(a, str) else a).diff().fill_null(0) for a in (x, y))
    travelled = (dx * dx + dy * dy).sqrt().cum_sum()
    measured = curve.with_columns(_travelled=over(travelled, keys)).with_columns(
        _place=over(_TRAVELLED.cum_count(), keys)
    )
    is_last = _PLACE.shift(-1).fill_null(1) == 1
    # A short list needs no total length, so the whole curve streams past instead of being held.
    fine = (_TRAVELLED * (_FINENESS * float(max_points))).floor()
    listed = measured.filter(fine.ne_missing(fine.shift()) | is_last | (max_points >= _PLACE))

    stretches = max_points - 1
    stretch = (
        (ratio(_TRAVELLED, _TRAVELLED.last()) * stretches)
        .floor()
        .clip(upper_bound=stretches - 1)
        .fill_null(0)
    )
    is_short = _PLACE.last() <= max_points
    kept = listed.filter(over(stretch.ne_missing(stretch.shift()) | is_last | is_short, keys))
    return kept.drop("_travelled", "_place")
