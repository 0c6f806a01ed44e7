"""The arguments of a called metric, resolved without a schema."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_eval._errors import EvalError, as_number, bounded_list
from polars_eval._expressions import forms, guards, nested
from polars_eval._expressions.binding import field, record, with_table
from polars_eval._expressions.guards import as_float
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs, Price
from polars_eval._inputs.averages import Average, Averaging, resolve_averages
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, named
from polars_eval._inputs.labels import Label, text_of
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import resolve_table
from polars_eval._plans import nan_to_null

_EXACT_IN_FLOAT = 2**53


def called(
    build: Callable[["Call"], pl.Expr],
    inputs: Inputs,
    needs: Needs,
    how: Averaging,
    named_classes: Sequence[Label],
) -> pl.Expr:
    """The value that `build` makes of a call, with the checks on its inputs."""
    inputs = _with_defaults(inputs, needs)
    names = ("truth", "pred", "score", "weight", "count", "threshold")
    given = {name: getattr(inputs, name) for name in names}
    columns = {n: _column(n, v) for n, v in given.items() if isinstance(v, str | pl.Expr)}
    inputs = replace(inputs, **guards.of_one_length(columns))  # type: ignore[arg-type]
    parts = inputs.score.values() if isinstance(inputs.score, Mapping) else ()
    read = [*columns.values(), *(_column("score", part) for part in parts)]
    read += [_column(*value) for value in needs.values.values()]
    read += [_column("cost", price.amount) for price in _by_column(needs).values()]
    return guards.folded(_answer(build, inputs, needs, how, named_classes), read)


def _answer(
    build: Callable[["Call"], pl.Expr],
    inputs: Inputs,
    needs: Needs,
    how: Averaging,
    named_classes: Sequence[Label],
) -> pl.Expr:
    answer = partial(_of_single_labels, build, needs, how, named_classes)
    if needs.numbers or needs.without_truth:
        return answer(inputs)
    sides = ["truth"] if inputs.pred is None else ["truth", "pred"]
    columns = [_column(side, getattr(inputs, side)) for side in sides]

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
    build: Callable[["Call"], pl.Expr],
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
    is_matrix = guards.has_dtype(_column("score", inputs.score).expr, dtypes)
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


class Call:
    """What one call of a metric asks.

    The verbs' own rules settle the classes, the average and the source of the prediction, on
    stand-ins for the columns. Whether the real dtypes fit is left to `refusals`.

    Args:
        per_class: Whether to read the score as one for each class.
        applies: Whether the columns have the form that is assumed, where that is not certain.
        lists: Whether to read the truth and the prediction as Lists of labels.

    Attributes:
        score: The positive class's score in its own dtype, if there is a single one.
        scores: A List of Float64 with a score per class, if there is one.
        values: The further numbers that the metric reads, as Float64.
        complete: Whether a row has all its inputs.
        weight: Null where the row is not complete. None where every row counts once.
        refusals: The checks so far.
    """

    def __init__(
        self,
        inputs: Inputs,
        needs: Needs,
        how: Averaging,
        named_classes: Sequence[Label],
        *,
        per_class: bool,
        applies: pl.Expr | None,
        lists: bool = False,
    ) -> None:
        self.inputs, self.named, self._applies = inputs, named_classes, applies
        self._unlisted = (
            per_class and inputs.classes is None and not isinstance(inputs.score, Mapping)
        )
        stand_ins = self._stand_ins(per_class, lists)
        numbers = dict.fromkeys(needs.values, ("value", pl.lit(None, pl.Float64)))
        self.log = log = resolve_log(
            pl.Schema(), stand_ins, replace(needs, values=numbers, prices={})
        )
        settled: Average = "macro" if log.positive is None else "binary"
        self.how = replace(how, average=settled) if how.average == "auto" else how
        self.refusals: list[pl.Expr] = []
        self._misfits: list[pl.Expr] = []
        self._bound: dict[str, pl.Expr] = {}
        self.one_of_many: bool | pl.Expr = log.classes is None or not log.classes.two_only

        self.truth = self._read(_column("truth", inputs.truth))
        read = [self.truth]
        if log.decision == "given":
            self.pred = self._read(_column("pred", inputs.pred))
            read.append(self.pred)
        if lists:
            self._misfits.append(guards.refuse_other_lists(*read))
            self.truth, self.pred = read = [forms.as_lists(column, applies) for column in read]
        if needs.numbers:
            self.truth, self.pred = (self._finite(column) for column in read)
        for domain in needs.domains:
            self.refusals += map(guards.refuse_failed, domain(self.truth, self.pred))
        given = {name: self._read(_column(*value), name) for name, value in needs.values.items()}
        self.values = {name: self._finite(c).expr for name, c in given.items()}
        read += given.values()
        present = [column.expr.is_not_null() for column in read]
        if log.scoring == "single" or log.decision == "threshold":
            self.score = self._single_score(needs)
            present.append(self.score.is_not_null())
        if log.decision == "threshold":
            self._limit = self._threshold()
            present += [self._limit.is_not_null()] if isinstance(self._limit, pl.Expr) else []
        if log.scoring == "matrix":
            self.scores = self._matrix(needs)
            present.append(self.scores.list.eval(pl.element().is_not_null()).list.all())
        for name, price in _by_column(needs).items():
            amount = self._finite(self._read(_column("cost", price.amount), name))
            self.values[name] = amount.expr
            present.append(amount.expr.is_not_null() | ~self.is_among(self.truth, [price.truth]))
        factors = [
            self._number(self._read(_column(argument, value)), valid).expr
            for argument, value, valid in (
                ("weight", inputs.weight, checks.valid_weight),
                ("count", inputs.count, checks.valid_count),
            )
            if value is not None
        ]
        self.complete = pl.all_horizontal(*present, *(factor.is_not_null() for factor in factors))
        self.weight = None
        if factors:
            self.weight = self.masked(factors[0] if len(factors) == 1 else factors[0] * factors[1])
        if self._unlisted:
            self.refusals.append(nested.refuse_unscored(self.truth, self.position, self.complete))

    @property
    def classes(self) -> Classes:
        classes = self.log.classes
        assert classes is not None
        if not self._unlisted:
            return classes
        chosen = self.inputs.labels
        return replace(classes, declared=None, chosen=None if chosen is None else tuple(chosen))

    @property
    def position(self) -> pl.Expr:
        """Where the actual class is among `scores`. Null for any other label."""
        declared = self.classes.declared
        if declared is None:
            number = self.labels(self.truth)
            is_scored = (number % 1 == 0) & (number >= 0) & (number < self.scores.list.len())
            return pl.when(is_scored).then(number).cast(pl.Int64)
        labels, listed = self._comparable(self.truth, declared)
        places = pl.int_range(len(listed), eager=True)
        return labels.replace_strict(listed, places, default=None, return_dtype=pl.Int64)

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

    def is_among(self, column: Column, classes: Sequence[Any]) -> pl.Expr:
        labels, listed = self._comparable(column, classes)
        if len(listed) > 2:
            return labels.is_in(listed.implode())
        return pl.any_horizontal(labels == label for label in listed)

    def reaches_threshold(self) -> pl.Expr:
        if isinstance(self._limit, pl.Expr):
            limit = self._limit
        elif abs(self._limit) >= _EXACT_IN_FLOAT:
            return self.score >= (
                self._limit if abs(self._limit) < 2**64 else as_number(self._limit)
            )
        else:
            limit = pl.lit(self._limit, pl.Float64)
        own = as_float(limit.cast(pl.dtype_of(self.score), strict=False))
        is_float = guards.has_dtype(self.score, cs.float())
        return as_float(self.score) >= pl.when(is_float).then(own).otherwise(limit)

    def guarded(self, value: pl.Expr) -> pl.Expr:
        """The value, or a failure that says what is wrong with the input."""
        if not self._bound:
            return guards.guarded(value, self._misfits + self.refusals, self._applies)
        rows = record(self._bound)
        if self._applies is not None:
            rows = rows.filter(self._applies)
            self.refusals = [pl.when(field("truth").len() > 0).then(pl.coalesce(self.refusals))]
        value = with_table(rows, guards.guarded(value, self.refusals))
        return guards.guarded(value, self._misfits, self._applies)

    def _comparable(self, column: Column, classes: Sequence[Label]) -> tuple[pl.Expr, pl.Series]:
        if any(isinstance(x, str) or abs(x) >= _EXACT_IN_FLOAT for x in classes):
            return column.expr.cast(pl.String), pl.Series(map(text_of, classes), dtype=pl.String)
        return self.labels(column), pl.Series(map(float, classes), dtype=pl.Float64)

    def _threshold(self) -> float | pl.Expr:
        value = self.inputs.threshold
        if isinstance(value, str | pl.Expr):
            return self._number(self._read(_column("threshold", value)), checks.no_nan).expr
        if not isinstance(value, pl.DataFrame | pl.LazyFrame):
            return 0.5 if value is None else value
        table = resolve_table(value)
        if "label" in table.keys and self.inputs.positive is not None:
            table = table.only("label", self.classes.positive)
        keys = (self._read(_column("threshold", k), f"key_{i}") for i, k in enumerate(table.keys))
        return table.look_up(self.score, [key.expr for key in keys])

    def _stand_ins(self, per_class: bool, lists: bool) -> Inputs:
        inputs, score = self.inputs, self.inputs.score
        named = [inputs.positive, *self.named]
        for given in (inputs.classes, inputs.labels, score):
            named += list(given) if isinstance(given, list | Mapping) else []
        label = pl.String() if any(isinstance(label, str) for label in named) else pl.Int64()
        dtype = pl.List(label) if lists else label
        is_per_row = isinstance(inputs.threshold, str | pl.Expr | pl.DataFrame | pl.LazyFrame)

        def stand_in(argument: str, value: object, dtype: pl.DataType) -> pl.Expr:
            return pl.lit(None, dtype).alias(_column(argument, value).name)

        if isinstance(score, Mapping):
            score = {c: stand_in("score", value, pl.Float64()) for c, value in score.items()}
        elif score is not None:
            # Without classes=, an Array has some number of them, which the rules do not depend on.
            matrix = pl.Array(pl.Float64, 3) if self._unlisted else pl.List(pl.Float64)
            score = stand_in("score", score, matrix if per_class else pl.Float64())
        return replace(
            inputs,
            truth=stand_in("truth", inputs.truth, dtype),
            pred=None if inputs.pred is None else stand_in("pred", inputs.pred, dtype),
            score=score,
            threshold=0.5 if is_per_row else inputs.threshold,
            labels=None if self._unlisted else inputs.labels,
            weight=None,
            count=None,
        )

    def _read(self, column: Column, name: str | None = None) -> Column:
        """With a matrix, the inputs are packed once, lest every use of it repeat K columns."""
        if self.log.scoring != "matrix":
            return column
        self._bound[name or column.argument] = column.expr
        return replace(column, expr=field(name or column.argument))

    def _finite(self, column: Column) -> Column:
        number = self._number(column, checks.no_nan)
        self.refusals.append(guards.refuse_too_large(column))
        return number

    def _number(self, column: Column, valid: Callable[[Column], list[checks.Check]]) -> Column:
        self.refusals.append(guards.refuse_text(column))
        column = replace(column, expr=as_float(column.expr))
        self.refusals += map(guards.refuse_failed, valid(column))
        return column

    def _single_score(self, needs: Needs) -> pl.Expr:
        value = self.inputs.score
        if isinstance(value, Mapping):
            column = self._read(_column("score", value[self.classes.positive]))
        else:
            column = self._picked(_column("score", value), needs)
        checked = self._number(column, checks.no_nan)
        complement = None if isinstance(value, Mapping) else needs.complement
        if needed_by := needs.probabilities or complement:
            self.refusals += map(guards.refuse_failed, checks.probabilities(checked, needed_by))
        if self.log.decision == "threshold" and self.inputs.threshold is None:
            self.refusals += map(guards.refuse_failed, checks.fit_default_threshold(checked))
        return pl.coalesce(column.expr, nested.NO_SCORE)

    def _picked(self, column: Column, needs: Needs) -> Column:
        """The positive class's score, from a column that may hold one for each class."""
        inputs, label = self.inputs, self.classes.positive
        if inputs.classes is None and inputs.positive is None:
            fix = "An expression cannot see which classes it holds. Pass classes= or positive=, "
            fix += 'or for an Array of the classes 0 to K − 1, average="macro".'
            self._misfits.append(guards.refuse_dtype(column, ~nested.NESTED, fix))
            label = None
        score, misfits = nested.score_of_class(column, label, self.classes.declared)
        self._misfits += misfits
        if label is not None:
            self.one_of_many = guards.has_dtype(column.expr, nested.NESTED)
        picks_one = inputs.positive is not None or inputs.threshold is not None
        if needs.all_classes or (needs.labels and not picks_one):
            fix = "Pass a mapping, score={class: expression}."
            self._misfits.append(guards.refuse_dtype(column, ~nested.NESTED, fix))
        return replace(column, expr=score)

    def _matrix(self, needs: Needs) -> pl.Expr:
        value, declared = self.inputs.score, self.classes.declared
        if isinstance(value, Mapping):
            parts = [_column("score", value[label]) for label in declared or ()]
            matrix, misfits = nested.matrix_of_columns(parts)
        else:
            may_be_single = self._applies is not None
            matrix, misfits = nested.matrix(_column("score", value), declared, may_be_single)
        self._misfits += misfits
        matrix = self._read(matrix, "scores")
        self.refusals += nested.refuse_bad_scores(matrix, needs)
        return matrix.expr


def _by_column(needs: Needs) -> dict[str, Price]:
    """The prices that come from the rows, by their name in `Call.values`."""
    return {
        f"{name}_{index}": price
        for name, prices in needs.prices.items()
        for index, price in enumerate(prices)
        if not isinstance(price.amount, float)
    }


def _rules_out_single_score(inputs: Inputs) -> bool:
    classes = inputs.classes if isinstance(inputs.classes, list) else []
    has_positive = inputs.positive is not None or set(classes) in ({0, 1}, {-1, 1})
    return len(classes) > 2 or (len(classes) == 2 and not has_positive)


def _with_defaults(inputs: Inputs, needs: Needs) -> Inputs:
    classes, labels = _listed("classes", inputs.classes), _listed("labels", inputs.labels)
    inputs = replace(inputs, classes=classes, labels=labels)
    if inputs.pred is not None and inputs.score is not None and inputs.threshold is None:
        return replace(inputs, score=None)
    pred, score = inputs.predictions(pl.Schema({"y_pred": pl.Null}), needs)
    return replace(inputs, pred=pred, score=score)


def _listed(argument: str, classes: Any) -> Any:
    """A list of an iterable that may run only once. What is no list of classes fails later."""
    is_sequence = isinstance(classes, Iterable) and not isinstance(classes, str | set)
    return bounded_list(argument, classes) if is_sequence else classes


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
