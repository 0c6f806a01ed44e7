"""The reliability diagram."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_eval._verb import Frame
from polars_eval.charts._lines import Lines
from polars_eval.charts._options import Options, arrange, read_for
from polars_eval.charts._theme import MUTED, Chart, alt, diagonal, unit_axes

# The bars of the bin sizes stand below the diagram, in its own units, so that they share its panel.
_FLOOR, _TALLEST = -0.26, 0.15


def calibration(result: Frame, **options: Unpack[Options]) -> Chart:
    """The observed share of positives against the mean score, with intervals and bin sizes.

    A larger point has more rows. Points below the diagonal are scores that promise too much.

    Args:
        result: From `calibration`.
    """
    table = read_for(result, "calibration", options)
    table.check_one_row_per("bin_lower", "bin_upper")
    rows = table.rows.rename({"mean_score": "x", "observed": "y"}).sort("group", "bin_lower")
    filled = pl.col("y").is_not_null()
    table = table.with_rows(rows.filter(filled | ~filled.any().over("group")))
    figure = Lines(table, options, *arrange(table, options))
    x, y = unit_axes("Mean score", "Observed share of positives")
    layers = [diagonal()]
    figure.notes.append("Dashed: perfect calibration")
    if not figure.unnamed:
        y = y.scale(domain=[_FLOOR, 1.02], nice=False)
        layers += _bin_sizes(figure)
        if "lower" in rows and "upper" in rows:
            bars = alt.Chart().mark_rule(strokeWidth=1.5, aria=False)
            layers.append(
                bars.encode(
                    x=x,
                    y="lower:Q",
                    y2="upper:Q",
                    color=figure.color(),
                    opacity=figure.opacity(0.4),
                )
            )
    tips = {"bin_lower": "Scores from", "bin_upper": "Scores to", "n": "Rows", "x": "Mean score"}
    tips |= {"y": "Observed", "lower": "Lower bound", "upper": "Upper bound"}
    layers += figure.marks(x, y, tips, dots=True)
    return figure.finish(layers, "Calibration", figure.square())


def _bin_sizes(figure: Lines) -> list[alt.Chart]:
    lower, n = pl.col("bin_lower"), pl.col("n")
    width = pl.col("bin_upper") - lower
    if figure.rows.select(width.max() - width.min() < 1e-9).item():
        slot = width * 0.9 / len(figure.colors)
        left = lower + width * 0.05 + slot * pl.col("color").to_physical()
    else:  # quantile bins differ from line to line, and may have no width
        slot, left = pl.lit(0.016), pl.col("x") - 0.008
    figure.rows = figure.rows.with_columns(
        size=16 + 110 * (n / n.max()).sqrt(),
        left=left,
        right=left + slot,
        top=_FLOOR + _TALLEST * n / n.max().over("panel"),
        caption=pl.format("Rows per bin, up to {}", n.max().over("panel").cast(pl.Int64)),
    )
    bars = alt.Chart().mark_rect(aria=False)
    bars = bars.encode(
        x="left:Q",
        x2="right:Q",
        y="top:Q",
        y2=alt.datum(_FLOOR),
        color=figure.color(),
        opacity=figure.opacity(0.6),
        tooltip=figure.tooltip({"bin_lower": "Scores from", "bin_upper": "Scores to", "n": "Rows"}),
    )
    caption = alt.Chart().mark_text(fontSize=10, color=MUTED, aria=False)
    caption = caption.encode(x=alt.datum(0.5), y=alt.datum(-0.07), text="caption:N")
    return [bars, caption.transform_filter("datum.opens_panel")]
