"""Each group's gap to the baseline group."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, Unpack

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_option
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._verb import Frame
from polars_eval.charts._dots import Dots, figures
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._table import Table
from polars_eval.charts._text import number, p_text, shortened
from polars_eval.charts._theme import Chart, alt, guide_line

_NO_GROUPS = ("model", "split", "average", "label")
_RATIOS = {"ratio": "value", "ratio_lower": "lower", "ratio_upper": "upper"}
_TIPS = {
    "gap": "Gap",
    "baseline": "Baseline",
    "evidence": "After Holm's adjustment",
    "method": "Method",
    "n": "Rows",
}


def gaps(
    result: Frame,
    *,
    metrics: IntoMetrics = None,
    show: Literal["diff", "ratio"] = "diff",
    alpha: float = 0.05,
    **options: Unpack[Options],
) -> Chart:
    """Each group's gap to the baseline with its interval, and the two values beside it.

    Args:
        result: From `gaps`.
        metrics: Which of the result's metrics to draw. Default: all.
        show: Whether the gap is the difference or the ratio.
        alpha: A dot is filled where the adjusted p-value is below this.
    """
    check_option("show", show, ("diff", "ratio"))
    check_fraction("alpha", alpha, example=0.05)
    table = read_for(result, "gaps", options)
    table.check_one_row_per("metric")
    rows = table.only(metrics).rows
    table = table.with_rows(_described(rows, show))
    figure = Dots(_with_a_row_key(table), _groups_in_rows(table, options))

    baselines = rows["baseline"].unique()
    named = f": {shortened(str(baselines[0]), 48)}" if len(baselines) == 1 else ""
    figure.notes.append(
        "Line: the gap's confidence interval. Dashed: no gap. "
        "Figures: the group's value vs the baseline's."
    )
    holes = []
    if "p_adjusted" in rows:
        holes.append(figure.holes("p_adjusted", alpha))
        figure.notes.append(
            f"Filled: more than chance explains (p < {alpha:g}, adjusted for the number of groups)."
            " Hollow: not shown to differ."
        )
    return figure.draw(
        f"Gaps to the baseline group{named}",
        _TIPS,
        x_title="Group − baseline" if show == "diff" else "Group ÷ baseline",
        under=[guide_line(x=alt.datum(int(show == "ratio")))],
        over=holes,
        zero=True,
    )


def _described(rows: pl.DataFrame, show: str) -> pl.DataFrame:
    """With the gap in `value`, `lower` and `upper`, and the texts."""
    if show == "diff":
        rows = rows.rename({"diff": "value"})
    elif "ratio" in rows:
        rows = rows.drop("lower", "upper", strict=False).rename(_RATIOS, strict=False)
    else:
        raise EvalError("show=\"ratio\" needs the column 'ratio'. Keep it in the result.")
    is_shared = rows["baseline"].n_unique() == 1
    sides = rows.select("estimate", "baseline_estimate", "baseline").iter_rows()
    texts = [
        f"{number(own)} vs {number(base)}" + ("" if is_shared else f" ({shortened(str(name), 20)})")
        for own, base, name in sides
    ]
    rows = rows.with_columns(figure=pl.Series(texts), gap=figures(rows, "+" * (show == "diff")))
    if "p_adjusted" in rows:
        rows = rows.with_columns(evidence=pl.Series(map(p_text, rows["p_adjusted"])))
    return rows


def _with_a_row_key(table: Table) -> Table:
    """A lone group labels its row rather than the subtitle."""
    lone = [key for key in table.fixed if key.name not in _NO_GROUPS][-1:]
    if not lone or any(key.name not in _NO_GROUPS for key in table.keys):
        return table
    fixed = tuple(key for key in table.fixed if key not in lone)
    return replace(table, keys=(*table.keys, *lone), fixed=fixed)


def _groups_in_rows(table: Table, options: Options) -> Options:
    """A combination of columns is one group, so none of them takes the colour or the panels."""
    chosen = options.copy()
    if options.get("color") is None and options.get("facet") is None:
        names = [key.name for key in table.keys]
        chosen["color"] = [name for name in names if name == "model"]
        chosen["facet"] = [name for name in names if name in ("split", "label")]
    return chosen
