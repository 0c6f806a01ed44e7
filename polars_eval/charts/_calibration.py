"""Whether predictions are right on average, bin by bin: calibration and residuals."""

from typing import Unpack

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._lines import BOUNDS, Lines
from polars_eval.charts._marks import Chart, Layer, Spec, datum, expr, field, mark, numbers
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._text import shortened
from polars_eval.charts._theme import MUTED, axis, diagonal, guide_line, unit_axes, value_axis
from polars_eval.charts._times import position

# The bars of the bin sizes stand below the diagram, in its own units, so that they share its panel.
_FLOOR, _TALLEST = -0.26, 0.15
_FINE = 0.0101  # bins of equal width up to this make a curve
_AXIS_ENDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
_LOWER, _UPPER, _PRED = pl.col("bin_lower"), pl.col("bin_upper"), pl.col("mean_pred")
_WIDTH, _N = _UPPER - _LOWER, pl.col("n")
_IS_UNIFORM = _WIDTH.max() - _WIDTH.min() < 1e-9
_BIN = {"bin_lower": "Scores from", "bin_upper": "Scores to", "n": "Rows"}


def calibration(result: Frame, **options: Unpack[Options]) -> Chart:
    """The observed share of positives against the mean score, with intervals and bin sizes.

    A larger point has more rows. Points below the diagonal are scores that promise too much.
    Many narrow bins, as of the smooth curve, are a line with a band. Where all is low, as for
    rare events, the axes end short of 1.
    """
    table = read_for(result, "calibration", options, per=["bin_lower", "bin_upper"])
    rows = table.rows.rename({"mean_score": "x", "observed": "y"}).sort("group", "bin_lower")
    filled = pl.col("y").is_not_null()
    table = table.with_rows(rows.filter(filled | ~filled.any().over("group")))
    is_fine = rows.select(_IS_UNIFORM & _WIDTH.max().is_between(1e-9, _FINE)).item()
    figure = Lines(table, options)
    highest = rows.select(pl.max_horizontal(pl.col("^(x|y|upper)$").max())).item() or 1
    end = next((end for end in _AXIS_ENDS if highest <= end), 1)
    x, y = unit_axes("Mean score", "Observed share of positives", end)
    layers = [diagonal(end)]
    figure.notes.append("Dashed: perfect calibration")
    if not figure.unnamed:
        y["scale"] |= {"domain": [_FLOOR * end, 1.02 * end], "padding": 0}
        if not is_fine:
            figure.add(size=16 + 110 * (_N / _N.max()).sqrt())
        layers += _bin_sizes(figure, end)
        layers += figure.interval_band(x) if is_fine else figure.interval_bars(x, 0.4)
    layers += figure.marks(
        x, y, _BIN | {"x": "Mean score", "y": "Observed"} | BOUNDS, dots=not is_fine
    )
    return figure.finish(layers, "Calibration", figure.square())


def _bin_sizes(figure: Lines, end: float) -> list[Layer]:
    if figure.holds(_IS_UNIFORM & (_UPPER.max() <= end)):
        slot = _WIDTH * 0.9 / len(figure.colors)
        left = _LOWER + _WIDTH * 0.05 + slot * pl.col("color").to_physical()
    else:  # bins that differ from line to line, or reach past the axis
        slot, left = pl.lit(0.016 * end), pl.col("x") - 0.008 * end
    most = _N.max().over("panel")
    figure.add(left=left, right=left + slot, top=(_FLOOR + _TALLEST * _N / most) * end, most=most)
    bars: Spec = {"x": "left:Q", "x2": "right:Q", "y": "top:Q", "y2": datum(_FLOOR * end)}
    caption = expr("'Rows per bin, up to ' + format(datum.most, ',')")
    place = {"x": datum(end / 2), "y": datum(-0.07 * end)}
    return [
        figure.colored("rect", opacity=0.6, tooltip=figure.tooltip(_BIN), **bars),
        mark("text", "datum.opens_panel", text=caption, fontSize=10, color=MUTED, **place),
    ]


def residuals(result: Frame, *, along: str | None = None, **options: Unpack[Options]) -> Chart:
    """The mean error of each bin with its interval, in a band that holds 80% of the errors.

    A line that leaves 0 is bias. A band that widens is a model that is less sure there.

    Args:
        along: The title of the horizontal axis, since the result does not name its column.
    """
    if along is not None and not isinstance(along, str):
        raise EvalError("The chart's along= is the title of an axis. Bin with residuals(along=).")
    frame = to_lazy(result).collect()
    is_time = frame.schema.get("bin_lower") in (pl.Date, pl.Datetime)
    clock = [position(frame[end]) for end in ("bin_lower", "bin_upper") if is_time]
    table = read_for(
        frame.with_columns(clock), "residuals", options, per=["bin_lower", "bin_upper"]
    )
    rows = table.rows.rename({"mean_error": "y"}).with_columns(_spans(frame))
    slack = 1e-9 * _PRED.abs()
    is_within = _PRED.is_between(_LOWER - slack, _UPPER + slack).all()
    of_pred = "mean_pred" in rows and rows.select(is_within).item()
    rows = rows.with_columns(x=_PRED if of_pred else (_LOWER + _UPPER) / 2).sort("group", "x")
    figure = Lines(table.with_rows(rows), options)
    figure.rows = figure.rows.drop_nulls("x")
    if rows["x"].has_nulls():
        figure.notes.append("Not drawn: the rows that have no value to bin by")

    title = shortened(along or ("Mean prediction" if of_pred else "Middle of the bin"), 48)
    x = numbers("x", value_axis(title, 6))
    if is_time:
        x = field("x:T", scale={"type": "utc", "padding": 8}, axis=axis(along, tickCount=6))
    y = numbers("y", value_axis("Prediction − truth", 6), zero=True, nice=True)
    tips = {"span": "Bin", "n": "Rows", "mean_pred": "Mean prediction", "mean_truth": "Mean truth"}
    tips |= {"y": "Mean error", **BOUNDS, **{f"error_p{p}": f"{p}th percentile" for p in (10, 90)}}
    layers = [guide_line(y=datum(0))]
    layers += [] if figure.unnamed else _spreads(figure, x)
    layers += figure.marks(x, y, tips, dots=True)
    size = figure.size(440, 280) if len(figure.panels) == 1 else figure.size(250, 180)
    return figure.finish(layers, "Residuals", size)


def _spreads(figure: Lines, x: Spec) -> list[Layer]:
    """The percentiles of the errors, and the interval of their mean."""
    if layers := figure.interval_bars(x, 0.6):
        figure.notes.append("Dots and bars: the mean error, with its interval")
    if "error_p10" not in figure.rows or "error_p90" not in figure.rows:
        return layers
    if len(figure.colors) == 1:
        figure.notes.append("Band: the middle 80% of the errors")
        return [figure.area(x, "error_p10", "error_p90"), *layers]
    # Bands on top of each other would be one muddy colour.
    figure.notes.append("Between the dotted lines: the middle 80% of the errors")
    dotted: Spec = {"strokeWidth": 1.5, "strokeDash": [2, 2], "opacity": 0.8, "detail": "line:N"}
    edges = (figure.colored("line", x=x, y=f"error_p{p}:Q", **dotted) for p in (10, 90))
    return [*edges, *layers]


def _spans(frame: pl.DataFrame) -> pl.Series:
    def text(end: object) -> str:
        return f"{end:,.6g}" if isinstance(end, float) else str(end)

    ends = frame.select(_LOWER, _UPPER).iter_rows()
    return pl.Series("span", [f"{text(low)} to {text(high)}" for low, high in ends])
