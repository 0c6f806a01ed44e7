"""The arguments of a called metric, resolved without a schema."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_eval._errors import EvalError
from polars_eval._evaluate.metric_table import needs_of, require_fit
from polars_eval._expressions import guards
from polars_eval._expressions.guards import as_float
from polars_eval._expressions.nested import NESTED, NO_SCORE, score_of_class
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, named
from polars_eval._inputs.labels import Label
from polars_eval._inputs.resolve import resolve_log
from polars_eval._metrics.averaging import resolve_averages
from polars_eval._metrics.metric import Average, Metric, PairMetric

_EXACT_IN_FLOAT = 2**53


class Question:
    """What one call of a metric asks.

    The verbs' own rules settle the classes, the average and the source of the prediction, on
    stand-ins for the columns. Whether the real dtypes fit is left to `refusals`.

    Attributes:
        scores: Each class's score in its own dtype. A single score is there under None.
        complete: Whether a row has all its inputs.
        weight: Null where the row is not complete. None where every row counts once.
        refusals: The checks so far.
    """

    def __init__(self, metric: Metric, inputs: Inputs, average: Average | None) -> None:
        asked = _one_average(average)
        needs = needs_of([metric], [asked])
        if asked == "auto" and not metric.overall:
            needs = replace(needs, binary=True)
        self.inputs = inputs = _with_defaults(inputs, needs)
        self.named = metric.labels if isinstance(metric, PairMetric) else ()
        self.truth = _column("truth", inputs.truth)
        self.log = log = resolve_log(pl.LazyFrame(), self._stand_ins(), needs)
        require_fit(log, metric)
        self.average = asked if asked != "auto" else "macro" if log.positive is None else "binary"
        self.refusals: list[pl.Expr] = []
        self.one_of_many = pl.lit(log.classes is None or not log.classes.two_only)

        read = [self.truth]
        if log.decision == "given":
            self.pred = _column("pred", inputs.pred)
            read.append(self.pred)
        if needs.numbers:
            self.truth, self.pred = (self._number(column, checks.finite) for column in read)
        self.scores = {label: self._score(label, needs) for label in log.scores}
        factors = [
            self._number(_column(argument, value), valid).expr
            for argument, value, valid in (
                ("weight", inputs.weight, checks.valid_weight),
                ("count", inputs.count, checks.valid_count),
            )
            if value is not None
        ]
        values = [*(column.expr for column in read), *self.scores.values(), *factors]
        self.complete = pl.all_horizontal(value.is_not_null() for value in values)
        self.weight = None
        if factors:
            self.weight = self.masked(factors[0] if len(factors) == 1 else factors[0] * factors[1])

    @property
    def classes(self) -> Classes:
        assert self.log.classes is not None
        return self.log.classes

    def masked(self, values: pl.Expr) -> pl.Expr:
        """Null on the rows that are left out. Unlike a filter, this streams."""
        return pl.when(self.complete).then(values)

    def total(self, chosen: pl.Expr) -> pl.Expr:
        """The weight of the chosen rows."""
        amounts = self.complete & chosen if self.weight is None else self.weight * chosen
        return amounts.sum().cast(pl.Float64)

    def labels(self, column: Column) -> pl.Expr:
        """Labels as text or as floats, whichever the arguments' classes compare with."""
        if self.classes.truth.dtype == pl.String:
            return column.expr.cast(pl.String)
        return as_float(column.expr.to_physical())  # casting an Enum would fail before our check

    def is_class(self, column: Column, label: Any) -> pl.Expr:
        exact = not isinstance(label, str) and abs(label) >= _EXACT_IN_FLOAT
        return (column.expr if exact else self.labels(column)).eq(label)

    def reaches_threshold(self) -> pl.Expr:
        score = self.scores.get(None, self.scores.get(self.classes.positive))
        assert score is not None
        threshold = 0.5 if self.inputs.threshold is None else self.inputs.threshold
        if abs(threshold) >= _EXACT_IN_FLOAT:
            return score >= threshold
        limit = pl.lit(threshold, pl.Float64)
        own = as_float(limit.cast(pl.dtype_of(score), strict=False))
        is_float = guards.has_dtype(score, cs.float())
        return as_float(score) >= pl.when(is_float).then(own).otherwise(limit)

    def _stand_ins(self) -> Inputs:
        inputs, score = self.inputs, self.inputs.score
        listed: list[Any] = list(inputs.classes) if isinstance(inputs.classes, list) else []
        named = [inputs.positive, *listed, *self.named]
        named += list(score) if isinstance(score, Mapping) else []
        dtype = pl.String() if any(isinstance(label, str) for label in named) else pl.Int64()

        def stand_in(argument: str, value: object, dtype: pl.DataType) -> pl.Expr:
            return pl.lit(None, dtype).alias(_column(argument, value).name)

        if isinstance(score, Mapping):
            score = {c: stand_in("score", value, pl.Float64()) for c, value in score.items()}
        elif score is not None:
            per_class = _has_score_per_class(inputs)
            score = stand_in("score", score, pl.List(pl.Float64) if per_class else pl.Float64())
        return replace(
            inputs,
            truth=stand_in("truth", inputs.truth, dtype),
            pred=None if inputs.pred is None else stand_in("pred", inputs.pred, dtype),
            score=score,
            weight=None,
            count=None,
        )

    def _number(self, column: Column, valid: Callable[[Column], list[checks.Check]]) -> Column:
        self.refusals.append(guards.refuse_text(column))
        column = replace(column, expr=as_float(column.expr))
        self.refusals += map(guards.refuse_failed, valid(column))
        return column

    def _score(self, label: Label | None, needs: Needs) -> pl.Expr:
        value, wanted = self.inputs.score, self.classes.positive if label is None else label
        if isinstance(value, Mapping):
            column = _column("score", value[wanted])
        else:
            column = self._part(_column("score", value), wanted, needs)
        checked = self._number(column, checks.no_nan)
        single = label is None and not isinstance(value, Mapping)
        if needed_by := needs.probabilities or (needs.complement if single else None):
            self.refusals += map(guards.refuse_failed, checks.probabilities(checked, needed_by))
        if self.log.decision == "threshold" and self.inputs.threshold is None:
            self.refusals += map(guards.refuse_failed, checks.fit_default_threshold(checked))
        return pl.coalesce(column.expr, NO_SCORE)

    def _part(self, column: Column, label: Label | None, needs: Needs) -> Column:
        """The score of a class, from an argument that is not a mapping."""
        inputs, spell_out = self.inputs, "Pass a mapping, score={class: expression}."
        if not column.expr.meta.is_column():
            if _has_score_per_class(inputs):
                raise EvalError(f"With these classes=, score= takes a column's name. {spell_out}")
            return column
        if inputs.classes is None and inputs.positive is None:
            fix = "An expression cannot see which classes it holds. Pass classes= or positive=."
            self.refusals.append(guards.refuse_dtype(column, ~NESTED, fix))
            label = None
        score, misfits = score_of_class(column, label, self.classes.declared)
        self.refusals += misfits
        if _has_score_per_class(inputs):
            fix = "A single score needs two classes and positive=. Else give a score per class."
            self.refusals.append(guards.refuse_dtype(column, NESTED, fix))
        else:
            self.one_of_many = guards.has_dtype(column.expr, NESTED)
            picks_one = inputs.positive is not None or inputs.threshold is not None
            if needs.all_classes or (needs.labels and not picks_one):
                self.refusals.append(guards.refuse_dtype(column, ~NESTED, spell_out))
        return replace(column, expr=score)


def _has_score_per_class(inputs: Inputs) -> bool:
    """Whether the classes rule out a single score."""
    classes = list(inputs.classes) if isinstance(inputs.classes, list) else []
    has_positive = inputs.positive is not None or set(classes) in ({0, 1}, {-1, 1})
    return len(classes) > 2 or (len(classes) == 2 and not has_positive)


def _one_average(average: Average | None) -> Average:
    averages = resolve_averages("auto" if average is None else average)
    if len(averages) > 1 or averages[0] == "none":
        raise EvalError(
            f"An expression gives one value, and average={average!r} asks for several. "
            "Use group_metrics, which gives a row for each."
        )
    return averages[0]


def _with_defaults(inputs: Inputs, needs: Needs) -> Inputs:
    if inputs.pred is not None and inputs.score is not None and inputs.threshold is None:
        return replace(inputs, score=None, classes=_listed(inputs.classes))
    pred, score = inputs.predictions(pl.Schema({"y_pred": pl.Null}), needs)
    return replace(inputs, pred=pred, score=score, classes=_listed(inputs.classes))


def _listed(classes: Any) -> Any:
    """A list of an iterable that may run only once. What is no list of classes fails later."""
    is_sequence = hasattr(classes, "__iter__") and not isinstance(classes, str | set)
    return list(classes) if is_sequence else classes


def _column(argument: str, value: object) -> Column:
    """The dtype is a guess that turns on every check."""
    if isinstance(value, str):
        return Column(argument, value, named(value), pl.Float64())
    if not isinstance(value, pl.Expr) or value.meta.has_multiple_outputs():
        raise EvalError(
            f"In an expression, {argument}= takes one column, by name or as an expression. For "
            "several models use group_metrics, or call the metric once for each."
        )
    name = value.meta.output_name(raise_if_undetermined=False) or argument
    return Column(argument, name, value, pl.Float64())
