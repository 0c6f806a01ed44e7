"""From a called metric to its expression, with a branch for each form that the columns may have."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_eval._errors import EvalError
from polars_eval._expressions import forms, guards, nested
from polars_eval._expressions.call import Call
from polars_eval._expressions.stand_ins import column_of, prices_by_column
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.averages import Average, Averaging, resolve_averages
from polars_eval._inputs.labels import Label
from polars_eval._plans import nan_to_null


def called(
    build: Callable[[Call], pl.Expr],
    inputs: Inputs,
    needs: Needs,
    how: Averaging,
    named_classes: Sequence[Label],
) -> pl.Expr:
    """The value that `build` makes of a call, with the checks on its inputs."""
    inputs = _with_defaults(inputs, needs)
    names = ("truth", "pred", "score", "weight", "count", "threshold")
    given = {name: getattr(inputs, name) for name in names}
    columns = {n: column_of(n, v) for n, v in given.items() if isinstance(v, str | pl.Expr)}
    inputs = replace(inputs, **guards.of_one_length(columns))  # type: ignore[arg-type]
    parts = inputs.score.values() if isinstance(inputs.score, Mapping) else ()
    read = [*columns.values(), *(column_of("score", part) for part in parts)]
    read += [column_of(*value) for value in needs.values.values()]
    read += [column_of("cost", price.amount) for price in prices_by_column(needs).values()]
    answer = _answer(build, inputs, needs, how, named_classes)
    for column in read:
        is_label = column.argument in ("truth", "pred") and not needs.numbers
        if not is_label and column is not columns.get("score"):  # which may be nested
            answer = forms.of_numbers(answer, column)
    return guards.folded(answer, read)


def _answer(
    build: Callable[[Call], pl.Expr],
    inputs: Inputs,
    needs: Needs,
    how: Averaging,
    named_classes: Sequence[Label],
) -> pl.Expr:
    answer = partial(_of_single_labels, build, needs, how, named_classes)
    if needs.without_truth and inputs.pred is not None:
        fix = 'For several labels a row, use group_metrics with average="none".'
        return forms.by_form([column_of("pred", inputs.pred)], lambda _: answer(inputs), None, fix)
    if needs.numbers or needs.without_truth:
        return answer(inputs)
    sides = ["truth"] if inputs.pred is None else ["truth", "pred"]
    columns = [column_of(side, getattr(inputs, side)) for side in sides]

    def of_single(applies: pl.Expr | None) -> pl.Expr:
        if applies is None:
            return answer(inputs)
        single: dict[str, Any] = {c.argument: forms.as_single(c, applies) for c in columns}
        return answer(replace(inputs, **single))

    def of_lists(applies: pl.Expr | None) -> pl.Expr:
        call = Call(inputs, needs, how, named_classes, per_class=False, applies=applies, lists=True)
        return call.guarded(nan_to_null(build(call)))

    fits_lists = inputs.pred is not None and inputs.positive is None and not needs.one_label
    if needs.label_sets and fits_lists:
        return of_lists(None)
    if needs.label_sets:
        raise EvalError(
            'In an expression, average="samples" is for metrics of Lists in truth= and pred=. '
            "Use group_metrics for scores."
        )
    return forms.by_form(columns, of_single, of_lists if fits_lists and not needs.binary else None)


def _of_single_labels(
    build: Callable[[Call], pl.Expr],
    needs: Needs,
    how: Averaging,
    named_classes: Sequence[Label],
    inputs: Inputs,
) -> pl.Expr:
    def answer(*, per_class: bool, applies: pl.Expr | None = None) -> pl.Expr:
        call = Call(inputs, needs, how, named_classes, per_class=per_class, applies=applies)
        return call.guarded(nan_to_null(build(call)))

    if inputs.score is None or isinstance(inputs.score, Mapping):
        return answer(per_class=inputs.score is not None)
    named_labels = [*named_classes, *(inputs.labels or ())]
    may_be_matrix = inputs.classes is not None or not any(isinstance(x, str) for x in named_labels)
    if _rules_out_single_score(inputs) or (needs.matrix and inputs.positive is None):
        return answer(per_class=True)
    picks_one = inputs.positive is not None or inputs.threshold is not None
    if needs.binary or picks_one or not may_be_matrix:
        return answer(per_class=False)
    # Only the dtype can tell, so the expression has a branch for each.
    dtypes = cs.array() if inputs.classes is None else nested.NESTED
    is_matrix = guards.has_dtype(column_of("score", inputs.score).expr, dtypes)
    matrix = answer(per_class=True, applies=is_matrix)
    return pl.when(is_matrix).then(matrix).otherwise(answer(per_class=False, applies=~is_matrix))


def one_average(average: Average | None, labels: object) -> Average:
    averages = resolve_averages("auto" if average is None else average, labels)
    if len(averages) > 1 or averages[0] == "none":
        raise EvalError(
            f"An expression gives one value, and average={average!r} asks for several. "
            "Use group_metrics, which gives a row for each."
        )
    return averages[0]


def _rules_out_single_score(inputs: Inputs) -> bool:
    classes = list(inputs.classes or ())
    has_positive = inputs.positive is not None or set(classes) in ({0, 1}, {-1, 1})
    return len(classes) > 2 or (len(classes) == 2 and not has_positive)


def _with_defaults(inputs: Inputs, needs: Needs) -> Inputs:
    if needs.without_truth and isinstance(inputs.pred, pl.Expr) and _is_constant(inputs.pred):
        # No truth gives it the length of the frame.
        inputs = replace(inputs, pred=pl.repeat(inputs.pred, pl.len()))
    if inputs.pred is not None and inputs.score is not None and inputs.threshold is None:
        return replace(inputs, score=None)
    pred, score = inputs.predictions(pl.Schema({"y_pred": pl.Null}), needs)
    return replace(inputs, pred=pred, score=score)


def _is_constant(value: pl.Expr) -> bool:
    return value.meta.is_literal(allow_aliasing=True) and not str(value).startswith("Series")
