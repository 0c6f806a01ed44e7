"""Metrics by group, fold means, intervals, differences, best thresholds and the .632 estimates."""

from __future__ import annotations

from dataclasses import replace
from typing import Unpack

import polars as pl

from polars_eval._errors import check_fraction
from polars_eval._metrics.registry import IntoMetrics
from polars_eval._results import COUNTS
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._dots import Dots, figures
from polars_eval.charts._figure import SIZES
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._pair_grid import pair_grid
from polars_eval.charts._table import Table
from polars_eval.charts._text import in_sentence, p_text, shortened, threshold_text
from polars_eval.charts._theme import INK, Chart, alt, guide_line

_MOST_PAIRS = 28  # of eight models, each on a row of its own
_ERRORS = {
    "apparent": "Apparent",
    "error_632": ".632 estimate",
    "error_632_plus": ".632+ estimate",
    "out_of_bag": "Out of bag",
    "no_information": "No information",
}


def group_metrics(
    result: Frame, *, metrics: IntoMetrics = None, **options: Unpack[Options]
) -> Chart:
    """A dot for each group, fold or class in the order of the rows, with a panel per metric.

    Args:
        result: From `group_metrics`.
        metrics: Which of the result's metrics to draw. Default: all.
    """
    rows = to_lazy(result)
    if "backtest_start" in rows.collect_schema():  # it tells the same folds apart, and says more
        rows = rows.drop("fold", strict=False)
    table = read_for(rows, "group_metrics", options)
    table.check_one_row_per()
    figure = Dots(table.long(table.choose(metrics)), options)
    groups = [in_sentence(key.title) for key in figure.groups]
    title = f"Metrics by {' and '.join(groups)}" if groups else "Metrics"
    return figure.draw(title, SIZES | {"support": "Support"})


def cv_metrics(result: Frame, *, metrics: IntoMetrics = None, **options: Unpack[Options]) -> Chart:
    """Each metric's mean over the folds with its interval, and a tick at its pooled value.

    Args:
        result: From `cv_metrics`.
        metrics: Which of the result's metrics to draw. Default: all.
    """
    figure = Dots(_estimates(read_for(result, "cv_metrics", options), "mean", metrics), options)
    figure.notes.append("Mean over folds, with its confidence interval")
    ticks = []
    if "pooled" in figure.rows:
        figure.notes[-1] += ". Tick: all folds pooled."
        tick = figure.layer("tick", color=INK, size=13, thickness=1, aria=False)
        ticks.append(tick.encode(x="pooled:Q"))
    tips = {"std": "Standard deviation", "pooled": "Pooled", "n_folds": "Folds"}
    tips |= {"n_undefined": "Folds left out"}
    return figure.draw("Cross-validated metrics", tips | SIZES, under=ticks)


def intervals(result: Frame, *, metrics: IntoMetrics = None, **options: Unpack[Options]) -> Chart:
    """Estimates with their confidence intervals.

    Args:
        result: From `intervals`.
        metrics: Which of the result's metrics to draw. Default: all.
    """
    figure = Dots(_estimates(read_for(result, "intervals", options), "estimate", metrics), options)
    return figure.draw("Metrics with confidence intervals", {"method": "Method", **SIZES})


def compare(result: Frame, *, alpha: float = 0.05, **options: Unpack[Options]) -> Chart:
    """The difference of each pair of models against zero, with its interval and p-value.

    All pairs of nine models or more are drawn as a grid instead, with the best model first,
    unless `color` names a key.

    Args:
        result: From `compare` or `compare_folds`.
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
        return pair_grid(table, options, p, alpha, note)
    figure = Dots(_pairs(table), options)
    if p:
        figure.notes.append(f"Filled {note}")
    metric = figure.metric.values
    return figure.draw(
        "Differences between models",
        {"model_a": "Model", "model_b": "Minus model", "method": "Method", "n": "Compared on"},
        x_title=f"{shortened(metric[0])}: difference" if len(metric) == 1 else "Difference",
        under=[guide_line(x=alt.datum(0))],
        zero=True,
        over=[figure.holes(p, alpha)] if p else [],
    )


def best_threshold(
    result: Frame, *, metrics: IntoMetrics = None, **options: Unpack[Options]
) -> Chart:
    """The threshold chosen for each group, and the metrics that it gives.

    Args:
        result: From `best_threshold`.
        metrics: Which of the result's metrics to draw. Default: all but the four counts.
    """
    table = read_for(result, "best_threshold", options)
    table.check_one_row_per()
    names = table.choose(metrics, [name for name in table.metrics if name not in COUNTS])
    rows = table.rows.with_columns(threshold_text(), chosen="threshold")
    table = replace(table, rows=rows, metrics={"threshold": "chosen", **table.metrics})
    figure = Dots(table.long(["threshold", *names]), options)
    texts = pl.when(pl.col("feasible") == 1).then(figures(figure.rows))
    figure.rows = figure.rows.with_columns(figure=texts.otherwise(pl.lit("not feasible")))
    tips = {"threshold": "Threshold", **{name: name.upper() for name in COUNTS}}
    return figure.draw("Best threshold", tips)


def bootstrap_632(result: Frame, **options: Unpack[Options]) -> Chart:
    """The .632 estimates of the error, between the apparent and the out-of-bag error.

    Args:
        result: From `bootstrap_632`.
    """
    table = read_for(result, "bootstrap_632", options)
    table.check_one_row_per()
    errors = {title: name for name, title in _ERRORS.items() if name in table.rows}
    figure = Dots(replace(table, metrics=errors).long(list(errors)), options, one_scale=True)
    tips = {"n_replicates": "Replicates", **SIZES}
    return figure.draw("Bootstrap estimates of the error", tips, x_title="Error rate", zero=True)


def _estimates(table: Table, value: str, metrics: IntoMetrics) -> Table:
    table.check_one_row_per("metric")
    return table.with_rows(table.rows.rename({value: "value"})).only(metrics)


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
    if table.keys or rows["metric"].n_unique() > 1:
        return table
    # A lone pair of one metric labels its row rather than the subtitle.
    return replace(table, keys=table.fixed[-1:], fixed=table.fixed[:-1])
