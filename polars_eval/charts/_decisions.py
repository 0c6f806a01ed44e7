"""The decision curve."""

from __future__ import annotations

from typing import Unpack

import polars as pl

from polars_eval._errors import check_option
from polars_eval._verb import Frame
from polars_eval.charts._lines import BOUNDS, Lines, X, Y, in_line_order, points_per_line, thinned
from polars_eval.charts._options import Options, arrange, read_for
from polars_eval.charts._theme import GUIDE, Chart, alt, value_axis

_TIPS = {"x": "Threshold", "y": "Net benefit", **BOUNDS, "treat_all": "Treating all"}
_BELOW_ZERO = 0.2  # how far the axis reaches down, as a share of how far it reaches up


def decision_curve(
    result: Frame, *, show: str = "net_benefit", max_points: int = 200, **options: Unpack[Options]
) -> Chart:
    """Net benefit against the threshold, with its band, over treating all and treating no one.

    A model is worth using at the thresholds where it lies above both. The axis ends a little
    below 0, since the net benefit falls without bound.

    Args:
        result: From `decision_curve`.
        show: "net_benefit", or "diff" for the lead over treating all.
        max_points: The most points to draw of one curve. Many curves get fewer each.
    """
    check_option("show", show, ("net_benefit", "diff"))
    table = read_for(result, "decision_curve", options)
    table.check_one_row_per("threshold")
    rows = table.rows.rename({"threshold": "x", "net_benefit": "y"})
    if show == "diff":
        rows = rows.drop("lower", "upper", strict=False).with_columns(Y - pl.col("treat_all"))
        rows = rows.rename({"diff_lower": "lower", "diff_upper": "upper"}, strict=False)
    rows = rows.drop("diff", "diff_lower", "diff_upper", strict=False)
    table = table.with_rows(thinned(in_line_order(rows, X), points_per_line(table, max_points)))
    figure = Lines(table, options, *arrange(table, options))

    top = rows.select(pl.max_horizontal(pl.col("^(y|upper|treat_all)$").max())).item()
    top = 1.05 * top if top and top > 0 else 0.01
    scale = alt.Scale(domain=[-_BELOW_ZERO * top, top], nice=False)
    title = "Net benefit" if show == "net_benefit" else "Net benefit over treating all"
    x = alt.X(
        "x:Q",
        scale=alt.Scale(zero=False, padding=6, nice=False),
        axis=value_axis("Threshold probability", 5),
    )
    y = alt.Y("y:Q", scale=scale, axis=value_axis(title, 5))
    zero = alt.Chart().mark_rule(color=GUIDE, aria=False).encode(y=alt.datum(0))
    layers = [zero.transform_filter("datum.opens_panel"), *figure.interval_band(x, clip=True)]
    if show == "net_benefit":
        figure.notes.append("Dashed: treating all. Treating no one has 0.")
        layers.append(_treating_all(figure, x))
    is_short = len(figure.rows) <= 12 * figure.rows["line"].n_unique()
    layers += figure.marks(x, y, _TIPS | {"y": title}, dots=is_short, clip=True)
    return figure.finish(layers, "Decision curve", figure.wide())


def _treating_all(figure: Lines, x: alt.X) -> alt.Chart:
    """Grey where the lines of a panel share it, as models do; else in each line's colour."""
    shared = (pl.col("treat_all").round(9).n_unique() == 1).over("panel", "x")
    dashed = alt.Chart().mark_line(
        strokeDash=[4, 4], strokeWidth=1, color=GUIDE, clip=True, aria=False
    )
    line: alt.Chart = dashed.encode(x=x, y="treat_all:Q")
    if not figure.rows.select(shared.all()).item():
        line = line.encode(color=figure.color(), detail="line:N", opacity=figure.opacity(0.7))
    return line
