"""Every pair of many models as a cell of a triangle, coloured where one clearly leads."""

from __future__ import annotations

import polars as pl

from polars_eval._metrics.registry import metric_named
from polars_eval.charts._figure import Figure
from polars_eval.charts._options import Options, all_in_panels
from polars_eval.charts._table import Table
from polars_eval.charts._text import distinct, shortened
from polars_eval.charts._theme import GRID, PALETTE, PAPER, Chart, alt, axis, categories, legend

_A, _B, _LEAD = pl.col("model_a"), pl.col("model_b"), pl.col("lead")


def pair_grid(table: Table, options: Options, p: str, alpha: float, note: str) -> Chart:
    """`table` has the difference in `value`, its text in `figure`, and the p-value in `p`."""
    directions = {name: _direction(name) for name in table.rows["metric"].unique()}
    more = "higher" if None in directions.values() else "better"
    signs = {name: -1 if more == "better" and not up else 1 for name, up in directions.items()}
    rows = table.rows.with_columns(
        pl.col("model_a", "model_b").cast(pl.String),
        lead=pl.col("value") * pl.col("metric").replace_strict(signs),
    )
    models = _ranked(rows)
    names = distinct(shortened(model, 24) for model in models)
    a, b = (side.replace_strict(models, range(len(models))) for side in (_A, _B))
    verdicts = [f"Column is {more}", f"Row is {more}", "Not clear"]
    is_clear = (pl.col(p) < alpha).fill_null(False)
    size = pl.when(_LEAD.is_finite()).then(_LEAD.abs())
    verdict = pl.when(is_clear).then((_LEAD > 0) != (a < b)).cast(pl.UInt32).fill_null(2)
    rows = rows.with_columns(
        column=pl.lit(pl.Series(names)).gather(pl.min_horizontal(a, b)),
        row=pl.lit(pl.Series(names)).gather(pl.max_horizontal(a, b)),
        verdict=pl.lit(pl.Series(verdicts)).gather(verdict),
        depth=pl.when(is_clear).then(0.35 + 0.65 * size / size.max().over("metric")).fill_null(1),
    )
    keys = [key.field for key in (*table.keys, *table.fixed)]
    drawn = ["metric", "model_a", "model_b", "column", "row", "verdict", "depth", "figure"]
    table = table.with_rows(rows.select(*keys, *drawn)).with_metric_key()
    figure = Figure(table, options, [], all_in_panels(table, options))
    figure.notes += [f"Coloured {note}", "Deeper for a larger difference"]
    cell = max(12, min(26, 480 // len(models)))
    font = {"labelFontSize": 11 if cell >= 14 else 10, "grid": False}
    cells = alt.Chart().mark_rect(stroke=PAPER, strokeWidth=1)
    cells = cells.encode(
        x=alt.X("column:N", scale=categories(names[:-1]), axis=axis(None, labelAngle=-90, **font)),
        y=alt.Y("row:N", scale=categories(names[1:]), axis=axis(None, **font)),
        color=alt.Color(
            "verdict:N",
            scale=categories(verdicts, range=[*PALETTE[:2], GRID]),
            legend=legend(None, orient="right" if table.keys else "top-right"),
        ),
        opacity=alt.Opacity("depth:Q", scale=None),
        tooltip=figure.tooltip({"model_a": "Model", "model_b": "Minus model", "figure": "Value"}),
    )
    side = cell * (len(models) - 1)
    metric = [key.values[0] for key in table.fixed if key.field == "metric"]
    title = f"{shortened(metric[0], 40)}: which models differ" if metric else "Which models differ"
    return figure.finish([cells], title, figure.size(side, side), columns=max(1, 1000 // side))


def _direction(name: str) -> bool | None:
    metric = metric_named(name)
    return None if metric is None else metric.higher_is_better


def _ranked(rows: pl.DataFrame) -> list[str]:
    """By their mean lead in the first metric, falling."""
    lead = pl.when(pl.col("metric") == pl.col("metric").first()).then(_LEAD)
    sides = [rows.select(model=_A, lead=lead), rows.select(model=_B, lead=-lead)]
    leads = pl.concat(sides).group_by("model", maintain_order=True).agg(_LEAD.mean())
    ranked = leads.sort("lead", descending=True, nulls_last=True, maintain_order=True)
    return ranked["model"].to_list()
