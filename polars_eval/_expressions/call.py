"""The arguments of a called metric, resolved without a schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import polars.selectors as cs

from polars_eval._errors import as_number
from polars_eval._expressions import forms, guards, nested
from polars_eval._expressions.binding import field, record, with_table
from polars_eval._expressions.guards import as_float
from polars_eval._expressions.stand_ins import column_of, prices_by_column, stand_ins
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.averages import Average, Averaging
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import Label, text_of
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.thresholds import resolve_table

_EXACT_IN_FLOAT = 2**53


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
        assumed = stand_ins(
            inputs, named_classes, per_class=per_class, unlisted=self._unlisted, lists=lists
        )
        numbers = dict.fromkeys(needs.values, ("value", pl.lit(None, pl.Float64)))
        self.log = log = resolve_log(
            pl.Schema(), assumed, replace(needs, values=numbers, prices={})
        )
        settled: Average = "macro" if log.positive is None else "binary"
        self.how = replace(how, average=settled) if how.average == "auto" else how
        self.refusals: list[pl.Expr] = []
        self._misfits: list[pl.Expr] = []
        self._bound: dict[str, pl.Expr] = {}
        self.one_of_many: bool | pl.Expr = log.classes is None or not log.classes.two_only

        self.truth = self._read(column_of("truth", inputs.truth))
        read = [self.truth]
        if log.decision == "given":
            self.pred = self._read(column_of("pred", inputs.pred))
            read.append(self.pred)
        if lists:
            self._misfits.append(guards.refuse_other_lists(*read))
            self.truth, self.pred = read = [forms.as_lists(column, applies) for column in read]
        if needs.numbers:
            self.truth, self.pred = (self._finite(column) for column in read)
        for domain in needs.domains:
            self.refusals += map(guards.refuse_failed, domain(self.truth, self.pred))
        given = {name: self._read(column_of(*value), name) for name, value in needs.values.items()}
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
        for name, price in prices_by_column(needs).items():
            amount = self._finite(self._read(column_of("cost", price.amount), name))
            self.values[name] = amount.expr
            present.append(amount.expr.is_not_null() | ~self.is_among(self.truth, [price.truth]))
        factors = [
            self._number(self._read(column_of(argument, value)), valid).expr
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
            return self._number(self._read(column_of("threshold", value)), checks.no_nan).expr
        if not isinstance(value, pl.DataFrame | pl.LazyFrame):
            return 0.5 if value is None else value
        table = resolve_table(value)
        if "label" in table.keys and self.inputs.positive is not None:
            table = table.only("label", self.classes.positive)
        keys = (self._read(column_of("threshold", k), f"key_{i}") for i, k in enumerate(table.keys))
        return table.look_up(self.score, [key.expr for key in keys])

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
            column = self._read(column_of("score", value[self.classes.positive]))
        else:
            column = self._picked(column_of("score", value), needs)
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
            parts = [column_of("score", value[label]) for label in declared or ()]
            matrix, misfits = nested.matrix_of_columns(parts)
        else:
            may_be_single = self._applies is not None
            matrix, misfits = nested.matrix(column_of("score", value), declared, may_be_single)
        self._misfits += misfits
        matrix = self._read(matrix, "scores")
        self.refusals += nested.refuse_bad_scores(matrix, needs)
        return matrix.expr
