"""The metrics of scores and of numbers, as expressions."""

from collections.abc import Callable

import polars as pl

from polars_eval._evaluate.score_values import Scope, scopes_of
from polars_eval._expressions.binding import field, with_records, with_table
from polars_eval._expressions.guards import as_float
from polars_eval._expressions.labels import refuse_unnamed
from polars_eval._expressions.question import Question
from polars_eval._metrics.averaging import mean_of_classes
from polars_eval._metrics.metric import Metric, ProbabilityMetric, RankingMetric
from polars_eval._tables.sweep import Sweep
from polars_eval._tables.views import Rows


def row_value(
    question: Question, formula: Callable[[Rows], pl.Expr], truth: pl.Expr, pred: pl.Expr
) -> pl.Expr:
    rows = Rows(question.masked(truth), question.masked(pred), question.weight)
    return pl.when(rows.total > 0).then(formula(rows))


def score_value(question: Question, metric: Metric) -> pl.Expr:
    assert isinstance(metric, RankingMetric | ProbabilityMetric)
    question.refusals += refuse_unnamed(question, [question.truth])
    scopes = scopes_of(question.log, metric, question.average)
    if scopes[0].kind == "overall":
        assert isinstance(metric, ProbabilityMetric)
        return _of_all_classes(question, metric)
    if scopes[0].kind == "micro":
        return _of_pooled_classes(question, metric)
    values = [_of_one_class(question, metric, scope) for scope in scopes]
    if len(scopes) == 1:
        return values[0]
    classes = [
        {"value": value, "support": question.total(_against_rest(question, scope)[0])}
        for value, scope in zip(values, scopes, strict=True)
    ]
    present = pl.when(field("support") > 0).then(field("value"))
    average = "macro" if metric.overall else question.average
    return with_records(classes, mean_of_classes(present, field("support"), average))


def _against_rest(question: Question, scope: Scope) -> tuple[pl.Expr, pl.Expr]:
    """Whether each row is of the scope's class, and its score for that class."""
    if scope.label is None:
        actual = ~question.is_class(question.truth, question.classes.positive)
        return actual, 1 - as_float(question.scores[None])
    score = question.scores.get(scope.label, question.scores.get(None))
    assert score is not None
    return question.is_class(question.truth, scope.label), score


def _of_one_class(
    question: Question, metric: RankingMetric | ProbabilityMetric, scope: Scope
) -> pl.Expr:
    actual, score = _against_rest(question, scope)
    if isinstance(metric, ProbabilityMetric):
        assert metric.formula is not None
        return row_value(question, metric.formula, as_float(actual), as_float(score))
    if scope.label is None:  # 1 - score would merge scores near 0
        score = question.scores[None].rank("dense", descending=True)
    weight = question.weight
    if scope.kind == "balanced":
        weight = question.masked(pl.lit(1.0)) if weight is None else weight
        weight = (weight / weight.sum().over(question.truth.expr)).fill_nan(0)
    return _of_sweep(metric, question.masked(actual), score, weight)


def _of_pooled_classes(question: Question, metric: RankingMetric | ProbabilityMetric) -> pl.Expr:
    labels = [None, question.log.positive] if None in question.scores else question.scores
    weight = pl.lit(1, pl.Float64) if question.weight is None else question.weight
    per_class = (_against_rest(question, Scope("class", label)) for label in labels)
    rows = pl.concat_list(
        pl.struct(actual=actual, score=as_float(score), weight=weight)
        for actual, score in per_class
    )
    actual, score, weight = field("actual"), field("score"), field("weight")
    if isinstance(metric, RankingMetric):
        body = _of_sweep(metric, actual, score, weight)
    else:
        assert metric.formula is not None
        body = metric.formula(Rows(as_float(actual), score, weight))
    return with_table(rows.filter(question.complete).explode(empty_as_null=False), body)


def _of_all_classes(question: Question, metric: ProbabilityMetric) -> pl.Expr:
    assert metric.all_classes is not None
    # Formulas add across classes, which would turn a left-out row's nulls into 0. A null weight
    # keeps it out.
    weight = question.masked(pl.lit(1.0)) if question.weight is None else question.weight
    classes = [
        Rows(as_float(question.is_class(question.truth, label)), as_float(score), weight)
        for label, score in question.scores.items()
    ]
    return metric.all_classes(classes)


def _of_sweep(
    metric: RankingMetric, actual: pl.Expr, score: pl.Expr, weight: pl.Expr | None
) -> pl.Expr:
    """`actual` is null on the rows to leave out."""

    def value(s: Sweep) -> pl.Expr:
        fallback = pl.when(s.negatives > 0).then(pl.lit(metric.without_positives, pl.Float64))
        return pl.when(s.positives > 0).then(metric.formula(s)).otherwise(fallback)

    if weight is None:
        # Sorting each class's scores as values is much faster than sorting rows.
        sides = {"positives": actual, "negatives": ~actual}
        ordered = {name: score.filter(side).sort().implode() for name, side in sides.items()}
        return with_records([ordered], value(_sweep_of_sorted()))
    rows = pl.struct(score=score, tp=weight * actual, fp=weight * ~actual).filter(weight > 0)
    ordered_rows = pl.element().sort_by(field("score"), descending=True)
    tp, fp = field("tp"), field("fp")
    is_last = field("score").ne_missing(field("score").shift(-1))
    entries = pl.struct(tp.cum_sum(), fp.cum_sum()).filter(is_last)
    tp_above, fp_above = tp.shift(fill_value=0.0), fp.shift(fill_value=0.0)
    sweep = Sweep(tp - tp_above, tp, fp, tp_above, fp_above, tp.max(), fp.max())
    return with_table(rows, with_table(ordered_rows, with_table(entries, value(sweep))))


def _sweep_of_sorted() -> Sweep:
    """An entry per positive row."""
    lists = field("positives"), field("negatives")
    positives, negatives = (scores.explode(empty_as_null=False) for scores in lists)
    n_positives, n_negatives = (scores.list.len().first().cast(pl.Float64) for scores in lists)
    return Sweep(
        weight=positives.is_not_null().cast(pl.Float64),
        tp=n_positives - positives.search_sorted(positives, "left"),
        fp=n_negatives - negatives.search_sorted(positives, "left"),
        tp_above=n_positives - positives.search_sorted(positives, "right"),
        fp_above=n_negatives - negatives.search_sorted(positives, "right"),
        positives=n_positives,
        negatives=n_negatives,
    )
