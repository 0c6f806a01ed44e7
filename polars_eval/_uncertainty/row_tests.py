"""Picks the test for each pair of models and group of a matched table, and runs it."""

from collections.abc import Sequence

import polars as pl

from polars_eval._engine.reweighting import Evaluator
from polars_eval._kinds.metric import Metric
from polars_eval._resampling.influence import is_smooth
from polars_eval._resampling.settings import Settings
from polars_eval._uncertainty import significance
from polars_eval._uncertainty.bootstrap_test import bootstrap_test
from polars_eval._uncertainty.methods import closed_test, no_unequal_weights, require_closed_test
from polars_eval._uncertainty.panel import Panel, sharing_rows
from polars_eval._uncertainty.skew import allowing_for_skew

_TESTS = {
    "mcnemar": significance.mcnemar,
    "delong": significance.delong,
    "z": significance.z_test,
    "influence": significance.influence_test,
}


def judge_pairs(
    evaluator: Evaluator,
    metrics: Sequence[Metric],
    matched: pl.DataFrame,
    n_groups: int,
    pairs: Sequence[tuple[int, int]],
    *,
    paired: bool,
    method: str,
    settings: Settings,
) -> pl.DataFrame:
    """By `group`, `pair` (its place in `pairs`) and `metric`: `diff`, its test, and the counts."""
    # A named bootstrap draws for each pair alone, so that no third model changes its result.
    together = paired and method != "bootstrap"
    place, parts = {pair: index for index, pair in enumerate(pairs)}, []
    for some in sharing_rows(matched, pairs) if together else ([pair] for pair in pairs):
        panel = Panel(evaluator, matched, n_groups, some, paired)
        _warn_of_no_shared_rows(panel)
        row = pl.int_range(pl.len(), dtype=pl.UInt32)
        pair = pl.lit(pl.Series([place[pair] for pair in some])).gather(row // n_groups)
        for metric in metrics:
            table = _judge(panel, metric, method, settings).hstack(panel.tally)
            parts.append(
                table.with_columns(group=row % n_groups, pair=pair, metric=pl.lit(metric.name))
            )
    return pl.concat(parts).sort("group", "pair", maintain_order=True)


def _warn_of_no_shared_rows(panel: Panel) -> None:
    is_empty = panel.paired and not panel.tally["n"].sum()
    if is_empty and all(len(panel.rows_of([model])) for model in panel.models):
        panel.evaluator.log.warn(
            "Two of the models share no row, so their paired comparison is null",
            "If each was scored on rows of its own, as in an A/B test, pass paired=False.",
        )


def _judge(panel: Panel, metric: Metric, asked: str, settings: Settings) -> pl.DataFrame:
    methods, diff = _methods(panel, metric, asked), panel.estimates(metric)["diff"]
    nulls = (pl.lit(None, pl.Float64).alias(name) for name in significance.VERDICT)
    table = pl.DataFrame({"diff": diff, "method": methods}).with_columns(nulls)
    for method in methods.filter(diff.is_not_null()).unique():
        wanted = methods == method
        if method == "bootstrap":
            verdict = bootstrap_test(panel, metric, wanted, settings, beyond_draws=asked == "auto")
        else:
            verdict = _TESTS[method](panel, metric, settings.level)
        table = table.with_columns(own.zip_with(wanted, table[own.name]) for own in verdict)
    return allowing_for_skew(panel, metric, table, settings.tail) if asked == "auto" else table


def _methods(panel: Panel, metric: Metric, asked: str) -> pl.Series:
    evaluator, average = panel.evaluator, panel.evaluator.how.average
    table = panel.estimates(metric)
    if asked != "auto":
        if asked != "bootstrap":
            require_closed_test(asked, metric, average, paired=panel.paired)
            if panel.has_unequal_weights.any():
                raise no_unequal_weights(asked)
        return pl.repeat(asked, len(table), eager=True)
    method = pl.lit("bootstrap")
    if is_smooth(metric, evaluator) and not metric.own_interval(evaluator.log, average):
        is_infinite = pl.col("a").is_infinite() | pl.col("b").is_infinite()
        method = pl.when(is_infinite).then(method).otherwise(pl.lit("influence"))
    if not evaluator.log.has("cluster") and (closed := closed_test(metric, average, paired=True)):
        method = pl.when(panel.has_unequal_weights).then(method).otherwise(pl.lit(closed))
    return table.with_columns(method=method)["method"]
