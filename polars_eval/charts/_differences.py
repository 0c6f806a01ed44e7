"""Differences against zero: of pairs of models, and of groups to their baseline."""

from typing import Literal, Unpack

import polars as pl

from polars_eval._errors import EvalError, check_fraction, check_option
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._verb import Frame
from polars_eval.charts._dots import Dots
from polars_eval.charts._figure import Figure
from polars_eval.charts._marks import Chart, categories, datum, field, mark
from polars_eval.charts._options import Options, all_in_panels, read_for
from polars_eval.charts._table import Table, direction
from polars_eval.charts._text import distinct, figures, in_sentence, number, p_text, shortened
from polars_eval.charts._theme import GRID, PALETTE, PAPER, axis, guide_line, legend

_NO_GROUPS = ("model", "split", "average", "label")
_RATIOS = {"ratio": "value", "ratio_lower": "lower", "ratio_upper": "upper"}
_MOST_PAIRS = 28  # of eight models, each on a row of its own
_PAIR = {"model_a": "Model", "model_b": "Minus model"}
_A, _B, _LEAD = pl.col("model_a"), pl.col("model_b"), pl.col("lead")


def compare(result: Frame, *, alpha: float = 0.05, **options: Unpack[Options]) -> Chart:
    """The difference of each pair of models against zero, with its interval and p-value.

    All pairs of nine models or more are drawn as a grid instead, with the best model first,
    unless `color` names a key.

    Args:
        alpha: A dot is filled where the adjusted p-value is below this.
    """
    check_fraction("alpha", alpha, example=0.05)
    table = read_for(result, "compare", options)
    rows = table.rows.rename({"diff": "value"})
    p = next((name for name in ("p_adjusted", "p_value") if name in rows), None)
    evidence = pl.Series(f", {p_text(value)}" for value in rows[p]) if p else ""
    rows = rows.with_columns(figure=figures(rows, "+") + evidence)
    table = table.with_rows(rows if "metric" in rows else rows.with_columns(metric=pl.lit("value")))
    table.check_one_row_per("metric", "model_a", "model_b")
    pairs = rows.n_unique(["model_a", "model_b"])
    note = f"where p < {alpha:g}{_adjustment(table, p == 'p_adjusted' and pairs > 1)}"
    models = pl.concat([rows["model_a"], rows["model_b"]]).n_unique()
    if p and pairs > max(_MOST_PAIRS, models) and not options.get("color"):
        return _pair_grid(table, options, p, alpha, note)
    figure = Dots(_pairs(table), options)
    if p:
        figure.notes.append(f"Filled {note}")
    metric = figure.metric.values
    return figure.draw(
        "Differences between models",
        _PAIR | {"method": "Method", "n": "Compared on"},
        x_title=f"{shortened(metric[0])}: difference" if len(metric) == 1 else "Difference",
        under=[guide_line(x=datum(0))],
        zero=True,
        over=[figure.holes(p, alpha)] if p else [],
    )


def _adjustment(table: Table, is_adjusted: bool) -> str:
    """Holm's adjustment runs over the pairs of one group and metric, not over all that is drawn."""
    apart = [in_sentence(key.title) for key in table.keys]
    apart += ["metric"] * (table.rows["metric"].n_unique() > 1)
    holm = ", after Holm's adjustment over the pairs" if is_adjusted else ""
    each = shortened(" and ".join(apart), 60)
    return f"{holm}. Each {each} is tested alone, with no adjustment across them" if apart else holm


def _pairs(table: Table) -> Table:
    """With a key `pair`, which reads "a − b"."""
    rows = table.rows
    pairs = rows.select("model_a", "model_b").unique(maintain_order=True)
    texts = [" − ".join(shortened(str(model), 24) for model in pair) for pair in pairs.iter_rows()]
    numbered = pairs.with_row_index("pair").cast({"pair": pl.String})
    table = table.with_rows(rows.join(numbered, on=pairs.columns, maintain_order="left"))
    table = table.with_key("pair", numbered["pair"].to_list(), texts)
    is_lone = not table.keys and rows["metric"].n_unique() == 1
    return table.showing(table.keys_named("pair") if is_lone else [])


def _pair_grid(table: Table, options: Options, p: str, alpha: float, note: str) -> Chart:
    """`table` has the difference in `value`, its text in `figure`, and the p-value in `p`."""
    directions = {name: direction(name) for name in table.rows["metric"].unique()}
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
    table = table.with_rows(rows.select(*keys, *drawn, "^n(_missing)?$")).with_metric_key()
    figure = Figure(table, options, [], all_in_panels(table, options))
    figure.notes += [f"Coloured {note}", "Deeper for a larger difference"]
    cell = max(12, min(26, 480 // len(models)))
    font = {"labelFontSize": 11 if cell >= 14 else 10, "grid": False}
    x = categories("column", names[:-1], axis=axis(None, labelAngle=-90, **font))
    y = categories("row", names[1:], axis=axis(None, **font))
    guide = legend(None, orient="right" if table.keys else "top-right")
    color = categories("verdict", verdicts, {"range": [*PALETTE[:2], GRID]}, legend=guide)
    depth, tips = field("depth:Q", scale=None), figure.tooltip(_PAIR | {"figure": "Value"})
    cells = mark("rect", x=x, y=y, color=color, opacity=depth, tooltip=tips, stroke=PAPER)
    side = cell * (len(models) - 1)
    metric = [key.values[0] for key in table.fixed if key.field == "metric"]
    title = f"{shortened(metric[0], 40)}: which models differ" if metric else "Which models differ"
    return figure.finish([cells], title, figure.size(side, side), columns=max(1, 1000 // side))


def _ranked(rows: pl.DataFrame) -> list[str]:
    """By their mean lead in the first metric, falling."""
    lead = pl.when(pl.col("metric") == pl.col("metric").first()).then(_LEAD)
    sides = [rows.select(model=_A, lead=lead), rows.select(model=_B, lead=-lead)]
    leads = pl.concat(sides).group_by("model", maintain_order=True).agg(_LEAD.mean())
    ranked = leads.sort("lead", descending=True, nulls_last=True, maintain_order=True)
    return ranked["model"].to_list()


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
        show: Whether the gap is the difference or the ratio.
        alpha: A dot is filled where the adjusted p-value is below this.
    """
    check_option("show", show, ("diff", "ratio"))
    check_fraction("alpha", alpha, example=0.05)
    table = read_for(result, "gaps", options, per=["metric"])
    rows = table.only(metrics).rows
    table = table.with_rows(_described(rows, show))
    # A combination of columns is one group, so none of them takes the colour or the panels.
    if options.get("color") is None and options.get("facet") is None:
        options["color"] = [key.name for key in table.keys_named("model")]
        options["facet"] = [key.name for key in table.keys_named("split", "label")]
    # A lone group labels its row rather than the subtitle.
    groups = [key for key in (*table.fixed, *table.keys) if key.name not in _NO_GROUPS]
    figure = Dots(table.showing(groups[-1:]), options)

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
    tips = {"gap": "Gap", "baseline": "Baseline", "evidence": "After Holm's adjustment"}
    return figure.draw(
        f"Gaps to the baseline group{named}",
        tips | {"method": "Method", "n": "Rows"},
        x_title="Group − baseline" if show == "diff" else "Group ÷ baseline",
        under=[guide_line(x=datum(int(show == "ratio")))],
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
