"""Plans for the metrics that read the rows themselves: of scores, and of numbers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

import polars as pl

from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log, Model
from polars_eval._metrics.metric import (
    Average,
    Metric,
    ProbabilityMetric,
    RankingMetric,
    RegressionMetric,
)
from polars_eval._metrics.regression import centre
from polars_eval._plans import aggregate, look_up, own_pass
from polars_eval._tables.sweep import Sweep, summarise
from polars_eval._tables.views import Rows


@dataclass(frozen=True)
class Scope:
    """What the values in a table are of.

    Attributes:
        kind: One class against the rest; the same with every class of equal weight; all pairs of a
            row and a class pooled; or all classes at once.
        label: The class. None is the negative class of a single score.
    """

    kind: Literal["class", "balanced", "micro", "overall"]
    label: Label | None = None


def score_values(
    log: Log, metrics: Mapping[str, Metric], averages: Sequence[Average]
) -> Iterator[tuple[Scope, pl.LazyFrame]]:
    """The tables that these averages need. Each has the keys and some of the metrics' columns."""
    if log.classes is None:
        yield Scope("overall"), log.per_model(partial(_sum_errors, log, metrics))
        return

    wanted: dict[Scope, dict[str, Metric]] = {}
    for name, metric in metrics.items():
        if isinstance(metric, RankingMetric | ProbabilityMetric):
            for average in averages:
                for scope in scopes_of(log, metric, average):
                    wanted.setdefault(scope, {})[name] = metric
    for scope, chosen in wanted.items():
        ranking = {n: m.formula for n, m in chosen.items() if isinstance(m, RankingMetric)}
        if ranking:
            yield scope, log.per_model(partial(_summarise, log, scope, ranking))
        if means := {n: m for n, m in chosen.items() if isinstance(m, ProbabilityMetric)}:
            yield scope, log.per_model(partial(_average_rows, log, scope, means))


def scopes_of(log: Log, metric: Metric, average: Average) -> list[Scope]:
    """Where a score metric's value under this average comes from."""
    single = None in log.scores
    labels = [None, log.positive] if single else list(log.scores)
    if average == "auto":
        average = "macro" if log.positive is None else "binary"
    if average == "none":
        return [Scope("class", label) for label in labels] if metric.per_class else []
    if (average == "binary" and metric.per_class) or (single and metric.overall):
        return [Scope("class", log.positive)]
    if metric.overall and isinstance(metric, RankingMetric):
        return [Scope("balanced", label) for label in labels]
    if metric.overall:
        return [Scope("overall")]
    return [Scope("micro")] if average == "micro" else [Scope("class", label) for label in labels]


def scored_rows(log: Log, scope: Scope, model: Model, *, probabilities: bool) -> pl.LazyFrame:
    """The rows of a scope, as the sweep reads them."""
    if scope.kind == "micro":
        labels = [None, log.positive] if None in log.scores else list(log.scores)
        parts = [scored_rows(log, Scope("class", x), model, probabilities=True) for x in labels]
        return pl.concat(parts, how="vertical_relaxed")
    rows = log.scored(model, scope.label)
    if scope.kind == "balanced":
        weight = (
            pl.col("weight") if log.weighted else pl.col("truth").is_not_null().cast(pl.Float64)
        )
        rows = rows.with_columns(
            weight=(weight / weight.sum().over(*log.row_keys, "truth")).fill_nan(0)
        )
    elif scope.label is None:
        score = pl.col("score")
        # 1 - score would merge scores near 0, so it is used only where the scale matters.
        reverse = ~score if rows.collect_schema()["score"].is_integer() else -score
        rows = rows.with_columns(
            ~pl.col("is_positive"), score=1 - score.cast(pl.Float64) if probabilities else reverse
        )
    weighted = log.weighted or scope.kind == "balanced"
    return rows.select(*log.row_keys, "is_positive", "score", *(["weight"] if weighted else []))


def _summarise(
    log: Log, scope: Scope, formulas: Mapping[str, Callable[[Sweep], pl.Expr]], model: Model
) -> pl.LazyFrame:
    rows = scored_rows(log, scope, model, probabilities=False)
    return summarise(rows, log.row_keys, formulas, low_memory=log.low_memory)


def _sum_errors(log: Log, metrics: Mapping[str, Metric], model: Model) -> pl.LazyFrame:
    view = Rows(pl.col("truth"), pl.col("pred"), log.weight, pl.col("centre"))
    values = [
        m.formula(view).alias(n) for n, m in metrics.items() if isinstance(m, RegressionMetric)
    ]
    rows, keys = model.complete, log.row_keys
    if any("centre" in value.meta.root_names() for value in values):
        rows = look_up(rows, own_pass(aggregate(rows, keys, [centre(view).alias("centre")])), keys)
    return own_pass(aggregate(rows, keys, values))


def _average_rows(
    log: Log, scope: Scope, metrics: Mapping[str, ProbabilityMetric], model: Model
) -> pl.LazyFrame:
    def view(outcome: pl.Expr, score: str) -> Rows:
        return Rows(outcome.cast(pl.Float64), pl.col(score).cast(pl.Float64), log.weight)

    if scope.kind == "overall":
        classes = [
            view(log.is_class(label), name)
            for label, name in log.scores.items()
            if label is not None
        ]
        values = [m.all_classes(classes).alias(n) for n, m in metrics.items() if m.all_classes]
        return own_pass(aggregate(model.complete, log.row_keys, values))
    rows = view(pl.col("is_positive"), "score")
    values = [m.formula(rows).alias(n) for n, m in metrics.items() if m.formula]
    scored = scored_rows(log, scope, model, probabilities=True)
    return own_pass(aggregate(scored, log.row_keys, values))
