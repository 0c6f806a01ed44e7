"""The reliability diagram."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_eval._verb import Frame
from polars_eval.charts._lines import BOUNDS, Lines
from polars_eval.charts._options import Options, arrange, read_for
from polars_eval.charts._theme import MUTED, Chart, alt, diagonal, unit_axes

# The bars of the bin sizes stand below the diagram, in its own units, so that they share its panel.
_FLOOR, _TALLEST = -0.26, 0.15
_FINE = 0.0101  # bins of equal width up to this make a curve
_AXIS_ENDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def calibration(result: Frame, **options: Unpack[Options]) -> Chart:
    """The observed share of positives against the mean score, with intervals and bin sizes.

    A larger point has more rows. Points below the diagonal are scores that promise too much.
    Many narrow bins, as of the smooth curve, are a line with a band. Where all is low, as for
    rare events, the axes end short of 1.

    Args:
        result: From `calibration`.
    """
    table = read_for(result, "calibration", options)
    table.check_one_row_per("bin_lower", "bin_upper")
    rows = table.rows.rename({"mean_score": "x", "observed": "y"}).sort("group", "bin_lower")
    filled = pl.col("y").is_not_null()
    table = table.with_rows(rows.filter(filled | ~filled.any().over("group")))
    width = pl.col("bin_upper") - pl.col("bin_lower")
    is_fine = rows.select(
        (width.max() - width.min() < 1e-9) & width.max().is_between(1e-9, _FINE)
    ).item()
    figure = Lines(table, options, *arrange(table, options))
    highest = rows.select(pl.max_horizontal(pl.col("^(x|y|upper)$").max())).item() or 1
    end = next((end for end in _AXIS_ENDS if highest <= end), 1)
    x, y = unit_axes("Mean score", "Observed share of positives", end)
    layers = [diagonal(end)]
    figure.notes.append("Dashed: perfect calibration")
    if not figure.unnamed:
        y = y.scale(domain=[_FLOOR * end, 1.02 * end], nice=False)
        layers += _bin_sizes(figure, end)
        layers += figure.interval_band(x) if is_fine else _as_bins(figure, x)
    tips = {"bin_lower": "Scores from", "bin_upper": "Scores to", "n": "Rows", "x": "Mean score"}
    tips |= {"y": "Observed", **BOUNDS}
    layers += figure.marks(x, y, tips, dots=not is_fine)
    return figure.finish(layers, "Calibration", figure.square())


def _as_bins(figure: Lines, x: alt.X) -> list[alt.Chart]:
    """Size each point by its rows, and give it the bar of its interval."""
    n = pl.col("n")
    figure.rows = figure.rows.with_columns(size=16 + 110 * (n / n.max()).sqrt())
    return figure.interval_bars(x, 0.4)


def _bin_sizes(figure: Lines, end: float) -> list[alt.Chart]:
    lower, n = pl.col("bin_lower"), pl.col("n")
    width = pl.col("bin_upper") - lower
    if figure.rows.select(
        (width.max() - width.min() < 1e-9) & (pl.col("bin_upper").max() <= end)
    ).item():
        slot = width * 0.9 / len(figure.colors)
        left = lower + width * 0.05 + slot * pl.col("color").to_physical()
    else:  # bins that differ from line to line, or reach past the axis
        slot, left = pl.lit(0.016 * end), pl.col("x") - 0.008 * end
    figure.rows = figure.rows.with_columns(
        left=left,
        right=left + slot,
        top=(_FLOOR + _TALLEST * n / n.max().over("panel")) * end,
        most=n.max().over("panel"),
    )
    bars = alt.Chart().mark_rect(aria=False)
    bars = bars.encode(
        x="left:Q",
        x2="right:Q",
        y="top:Q",
        y2=alt.datum(_FLOOR * end),
        color=figure.color(),
        opacity=figure.opacity(0.6),
        tooltip=figure.tooltip({"bin_lower": "Scores from", "bin_upper": "Scores to", "n": "Rows"}),
    )
    caption = alt.Chart().mark_text(fontSize=10, color=MUTED, aria=False)
    caption = caption.encode(x=alt.datum(end / 2), y=alt.datum(-0.07 * end), text="caption:N")
    caption = caption.transform_calculate(
        caption="'Rows per bin, up to ' + format(datum.most, ',')"
    )
    return [bars, caption.transform_filter("datum.opens_panel")]
