"""Metrics by group, fold means, intervals, best thresholds and the .632 estimates."""

from dataclasses import replace
from typing import Unpack

import polars as pl

from polars_eval._metrics.registry import IntoMetrics
from polars_eval._results import COUNTS
from polars_eval._verb import Frame, to_lazy
from polars_eval.charts._dots import Dots
from polars_eval.charts._figure import SIZES
from polars_eval.charts._marks import Chart
from polars_eval.charts._options import Options, read_for
from polars_eval.charts._text import in_sentence, threshold_text
from polars_eval.charts._theme import INK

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
    """A dot for each group, fold or class in the order of the rows, with a panel per metric."""
    rows = to_lazy(result)
    if "backtest_start" in rows.collect_schema():  # it tells the same folds apart, and says more
        rows = rows.drop("fold", strict=False)
    table = read_for(rows, "group_metrics", options, per=[])
    figure = Dots(table.long(table.choose(metrics)), options)
    groups = [in_sentence(key.title) for key in figure.groups]
    title = f"Metrics by {' and '.join(groups)}" if groups else "Metrics"
    return figure.draw(title, SIZES | {"support": "Support"})


def cv_metrics(result: Frame, *, metrics: IntoMetrics = None, **options: Unpack[Options]) -> Chart:
    """Each metric's mean over the folds with its interval, and a tick at its pooled value."""
    table = read_for(result, "cv_metrics", options, per=["metric"])
    figure = Dots(table.renamed(mean="value").only(metrics), options)
    figure.notes.append("Mean over folds, with its confidence interval")
    ticks = []
    if "pooled" in figure.rows:
        figure.notes[-1] += ". Tick: all folds pooled."
        ticks.append(figure.layer("tick", x="pooled:Q", color=INK, size=13, thickness=1))
    tips = {"std": "Standard deviation", "pooled": "Pooled", "n_folds": "Folds"}
    tips |= {"n_undefined": "Folds left out"}
    return figure.draw("Cross-validated metrics", tips | SIZES, under=ticks)


def intervals(
    result: Frame, *, metrics: IntoMetrics = None, sizes: bool = False, **options: Unpack[Options]
) -> Chart:
    """Estimates with their confidence intervals. With `sizes`, each group's label gives its `n`."""
    table = read_for(result, "intervals", options, per=["metric"])
    figure = Dots(table.renamed(estimate="value").only(metrics), options)
    if sizes and "n" in figure.rows:
        figure.add_sizes()
    return figure.draw("Metrics with confidence intervals", {"method": "Method", **SIZES})


def best_threshold(
    result: Frame, *, metrics: IntoMetrics = None, **options: Unpack[Options]
) -> Chart:
    """Each group's threshold and the metrics that it gives: by default all but the counts."""
    table = read_for(result, "best_threshold", options, per=[])
    names = table.choose(metrics, [name for name in table.metrics if name not in COUNTS])
    rows = table.rows.with_columns(threshold_text(), chosen="threshold")
    table = replace(table, rows=rows, metrics={"threshold": "chosen", **table.metrics})
    figure = Dots(table.long(["threshold", *names]), options)
    figure.add(figure=pl.when(feasible=1).then("figure").otherwise(pl.lit("not feasible")))
    tips = {"threshold": "Threshold", **{name: name.upper() for name in COUNTS}}
    return figure.draw("Best threshold", tips | {"held_out": "Aim on held-out rows"} | SIZES)


def bootstrap_632(result: Frame, **options: Unpack[Options]) -> Chart:
    """The .632 estimates of the error, between the apparent and the out-of-bag error."""
    table = read_for(result, "bootstrap_632", options, per=[])
    errors = {title: name for name, title in _ERRORS.items() if name in table.rows}
    figure = Dots(replace(table, metrics=errors).long(list(errors)), options, one_scale=True)
    tips = {"n_replicates": "Replicates", **SIZES}
    return figure.draw("Bootstrap estimates of the error", tips, x_title="Error rate", zero=True)
