"""ROC, precision-recall, DET, gain and lift."""

from math import inf
from typing import Unpack

import polars as pl

from polars_eval._errors import check_option
from polars_eval._verb import Frame
from polars_eval.charts._lines import (
    BOUNDS,
    Lines,
    X,
    Y,
    panel_per_metric,
    points_per_line,
    thinned,
    traced,
)
from polars_eval.charts._marks import Chart, Layer, Spec, datum, numbers
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._table import Table
from polars_eval.charts._text import readable
from polars_eval.charts._theme import axis, diagonal, guide_line, unit_axes

_FPR, _TPR, _FNR = "False positive rate", "True positive rate", "False negative rate"
_TIPS = {"threshold": "Threshold", "std": "Standard deviation", "n_curves": "Curves"}
_DET_TICKS = (1e-8, 1e-6, 1e-5, 1e-4, 0.001, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999, 0.9999)


def roc(result: Frame, *, max_points: int = 500, **options: Unpack[Options]) -> Chart:
    """ROC curves with their areas, over the diagonal of chance. It draws any band."""
    table = read_for(result, "roc", options)
    figure = _figure(table, traced(table, "fpr", "tpr"), max_points, options)
    x, y = unit_axes(_FPR, _TPR)
    areas = figure.summarise("roc_auc", "AUC")
    band = _band(figure, x)
    tips = {"x": _FPR, "y": _TPR, **BOUNDS, **_TIPS}
    lines = [*figure.interval_band(x), *figure.marks(x, y, tips | {"roc_auc": "AUC"})]
    figure.notes.append("Dashed: chance")
    title = "Mean ROC curve" if band else "ROC curve"
    return figure.finish([diagonal(), *band, *lines, *areas], title, figure.square())


def pr(result: Frame, *, max_points: int = 500, **options: Unpack[Options]) -> Chart:
    """Precision against recall as steps, over a dashed line at the prevalence.

    The area under the steps is the average precision (AP). A mean curve gets its band.
    """
    table = read_for(result, "pr", options)
    figure = _figure(
        table, _from_no_recall(traced(table, "recall", "precision")), max_points, options
    )
    x, y = unit_axes("Recall", "Precision")
    areas = figure.summarise("average_precision", "AP", left=True)
    band = _band(figure, x, interpolate="step-before")
    tips = {"x": "Recall", "y": "Precision", **_TIPS, "average_precision": "Average precision"}
    lines = figure.marks(x, y, tips | {"prevalence": "Prevalence"}, interpolate="step-before")
    title = "Mean precision-recall curve" if band else "Precision-recall curve"
    return figure.finish([*_prevalence(figure), *band, *lines, *areas], title, figure.square())


def det(result: Frame, *, max_points: int = 500, **options: Unpack[Options]) -> Chart:
    """The two error rates on normal-deviate axes, where normal scores give a straight line.

    Rates of 0 and 1 lie infinitely far out, and are not drawn.
    """
    from scipy.special import ndtri

    table = read_for(result, "det", options)
    rows = traced(table, "fpr", "fnr")
    rows = rows.with_columns(pl.Series(name, ndtri(rows[name].to_numpy())) for name in "xy")
    figure = _figure(table, rows, max_points, options, keep=("fpr", "fnr"))
    drawn = figure.rows.filter(X.is_finite() & Y.is_finite())
    deviates = [*drawn["x"], *drawn["y"], -2.4, 0.1]
    low, high = min(deviates) - 0.1, max(deviates) + 0.1
    ticks = {
        "values": [float(ndtri(rate)) for rate in _DET_TICKS if low <= ndtri(rate) <= high],
        "labelExpr": "format(cumulativeNormal(datum.value), '.4~p')",
        "labelOverlap": "greedy",
        "labelSeparation": 4,
    }
    x = numbers("x", axis(_FPR, **ticks), domain=[low, high], padding=0)
    y = numbers("y", axis(_FNR, **ticks), domain=[low, high], padding=0)
    reach = min(-low, high)
    start, end = datum(-reach), datum(reach)
    chance = guide_line(x=start, y=end, x2=end, y2=start)
    figure.notes.append("Dashed: chance. Lower left is better.")
    lines = figure.marks(x, y, {"fpr": _FPR, "fnr": _FNR, **_TIPS})
    return figure.finish([chance, *lines], "Detection error trade-off", figure.square())


def lift(
    result: Frame, *, show: str = "both", max_points: int = 500, **options: Unpack[Options]
) -> Chart:
    """Gain and lift against the share of rows flagged, each over what chance would give.

    Args:
        show: "gain", "lift" or "both".
    """
    check_option("show", show, ("both", "gain", "lift"))
    names = ["gain", "lift"] if show == "both" else [show]
    table = read_for(result, "lift", options)
    points = points_per_line(table, max_points, len(names))
    parts = (
        thinned(_lift_points(table, name), points).with_columns(
            metric=pl.lit(name), chance=float(name == "lift")
        )
        for name in names
    )
    table = table.with_rows(pl.concat(parts).drop("fraction")).with_metric_key()
    figure = panel_per_metric(table, options)
    guide = axis("Share of rows, highest scores first", format="%", tickCount=5)
    x = numbers("x", guide, domain=[0, 1], padding=6)
    titles = {"gain": "Share of positives captured", "lift": "Times the overall rate"}
    y = numbers("y", axis(titles.get(show), tickCount=5), padding=6, domainMin=0)
    chance = guide_line(x=datum(0), y="chance:Q", x2=datum(1), y2=datum(1))
    tips = {"x": "Share of rows", "gain": "Gain", "lift": "Lift", "threshold": "Threshold"}
    lines = figure.marks(x, y, tips, dots=len(figure.rows) <= 25 * figure.rows["line"].n_unique())
    if show == "both":
        figure.notes.append(
            "Gain: the share of positives captured. Lift: gain over chance (dashed)."
        )
    title = "Gain and lift" if show == "both" else readable(show)
    return figure.finish(
        [chance, *lines], title, figure.square(), columns=2, own_scale=figure.own_y
    )


def _figure(
    table: Table, rows: pl.DataFrame, max_points: int, options: Options, keep: tuple[str, ...] = ()
) -> Lines:
    copied = {"fpr", "tpr", "fnr", "recall", "precision"}.difference(keep)
    rows = thinned(rows.drop(copied, strict=False), points_per_line(table, max_points))
    return Lines(table.with_rows(rows), options)


def _lift_points(table: Table, name: str) -> pl.DataFrame:
    """Gain starts at (0, 0), which has no row in the result because it has no lift."""
    rows = traced(table, "fraction", name)
    if name == "lift":
        return rows
    origins = rows.drop_nulls("y").unique("group", keep="first")
    flags_nothing = {"x": 0.0, "y": 0.0, "gain": 0.0, "lift": None, "threshold": inf}
    origins = origins.with_columns(
        pl.lit(value, pl.Float64).alias(name)
        for name, value in flags_nothing.items()
        if name in rows
    )
    return pl.concat([origins, rows])


def _band(figure: Lines, x: Spec, **style: str) -> list[Layer]:
    if "std" not in figure.rows:
        return []
    counts = figure.rows["n_curves"].unique().to_list() if "n_curves" in figure.rows else []
    curves = f"{counts[0]:,.0f} curves" if len(counts) == 1 else "the curves"
    figure.notes.append(f"Mean of {curves} ± one standard deviation")
    return [figure.band(x, 0, 1, **style)]


def _from_no_recall(rows: pl.DataFrame) -> pl.DataFrame:
    """Start the first step at recall 0, unless the area shows that a filter cut the curve there."""
    if "average_precision" not in rows:
        return rows
    area = ((X - X.shift(fill_value=0)) * Y).sum()
    starts = (
        rows.group_by("group")
        .agg(pl.all().first(), whole=area >= pl.col("average_precision").first() - 0.01)
        .filter("whole", X > 0)
        .drop("whole")
        .with_columns(x=0.0)
    )
    return pl.concat([starts.select(rows.columns), rows])


def _prevalence(figure: Lines) -> list[Layer]:
    """What a score that knows nothing would reach: one line in a panel, or one for each colour."""
    if "prevalence" not in figure.rows:
        return []
    if figure.holds((pl.col("prevalence").round(9).n_unique() == 1).over("panel")):
        figure.notes.append("Dashed: the prevalence, which chance would reach")
        return [guide_line(y="prevalence:Q")]
    if figure.unnamed:
        return []
    figure.notes.append("Dashed: each curve's prevalence, which chance would reach")
    first = "datum.point == datum.line"
    return [figure.colored("rule", first, y="prevalence:Q", strokeDash=[4, 4], opacity=0.7)]
