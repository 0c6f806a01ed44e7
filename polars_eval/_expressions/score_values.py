"""The metrics of scores and of numbers, as expressions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from polars_eval._expressions.binding import field, record, with_records, with_table
from polars_eval._expressions.call import Call
from polars_eval._expressions.guards import as_float
from polars_eval._expressions.labels import refuse_unnamed
from polars_eval._tables.bins import top_label_of_two
from polars_eval._tables.row_sums import ClassScores, Rows
from polars_eval._tables.sweep import Sweep

_CLASS = field("class")


@dataclass(frozen=True, eq=False)
class Scored:
    """Rows as one class against the rest. `is_positive` and `weight` are null on those left out.

    Attributes:
        weight: None where every row counts once.
        of_own_class: The weight of all rows of the same actual class.
    """

    is_positive: pl.Expr
    score: pl.Expr
    weight: pl.Expr | None
    of_own_class: pl.Expr

    def weighing(self, weight: pl.Expr) -> "Scored":
        return replace(self, weight=weight)


Value: TypeAlias = Callable[[Scored], pl.Expr]


def of_rows(
    call: Call, formula: Callable[[Rows], pl.Expr], truth: pl.Expr, pred: pl.Expr
) -> pl.Expr:
    return _of_weighty(formula, Rows(call.masked(truth), call.masked(pred), call.weight))


def of_positive(call: Call, value: Value) -> pl.Expr:
    _check_truth(call)
    positive, declared = call.classes.positive, call.classes.declared or ()
    if call.log.scoring == "single":
        score = call.score
    else:
        score = call.scores.list.get(declared.index(positive), null_on_oob=True)
    is_positive = call.masked(call.is_among(call.truth, [positive]))
    return value(Scored(is_positive, score, call.weight, pl.lit(None)))


def of_pool(call: Call, value: Value) -> pl.Expr:
    """Of all pairs of a row and a class, as one binary question."""
    return _with_each_class(call, value, on_scale=True)


def of_classes(
    call: Call, value: Value, mean: Callable[[pl.Expr, pl.Expr], pl.Expr], *, on_scale: bool = True
) -> pl.Expr:
    """The `mean` of each present class's value and its weight in the truth."""

    def averaged(rows: Scored) -> pl.Expr:
        support = as_float(rows.is_positive) * (1.0 if rows.weight is None else rows.weight)
        classes = pl.struct(value=value(rows).over(_CLASS), support=support.sum().over(_CLASS))
        present = pl.element().filter(field("support") > 0)
        body = with_table(present, mean(field("value"), field("support")))
        return with_table(classes.filter(_CLASS.is_first_distinct()), body)

    return _with_each_class(call, averaged, on_scale=on_scale)


def of_top_label(call: Call, value: Value) -> pl.Expr:
    """Of each row's highest score, against whether that class is right."""
    if call.log.scoring == "single":
        return of_positive(
            call, lambda r: value(replace(r, **top_label_of_two(r.is_positive, as_float(r.score))))
        )
    _check_truth(call)
    is_right = call.masked(call.scores.list.arg_max() == call.position)
    return value(Scored(is_right, call.scores.list.max(), call.weight, pl.lit(None)))


def of_all_classes(call: Call, formula: Callable[[ClassScores], pl.Expr]) -> pl.Expr:
    """The mean of what each row's scores say of its actual class."""
    _check_truth(call)
    scores, item = call.scores, pl.element()
    own = scores.list.get(call.position, null_on_oob=True)
    leads = (scores - own).list.eval(item.fill_nan(0))  # equal infinities tie
    above, tied = (as_float(leads.list.eval(test).list.sum()) for test in (item > 0, item == 0))
    squared_error = (scores * scores).list.sum() - own**2 + (1 - own) ** 2
    values = formula(ClassScores(own, above, tied, squared_error, scores.list.len()))
    return of_rows(call, lambda rows: rows.mean(rows.pred), own, values)


def of_sums(formula: Callable[[Rows], pl.Expr], rows: Scored) -> pl.Expr:
    score = pl.when(rows.is_positive.is_not_null()).then(as_float(rows.score))
    return _of_weighty(formula, Rows(as_float(rows.is_positive), score, rows.weight))


def of_sweep(formula: Callable[[Sweep], pl.Expr], rows: Scored) -> pl.Expr:
    actual, score, weight = rows.is_positive, rows.score, rows.weight
    if weight is None:
        # Sorting each class's scores as values is much faster than sorting rows.
        sides = {"positives": actual, "negatives": ~actual}
        ordered = {name: score.filter(side).sort().implode() for name, side in sides.items()}
        return with_records([ordered], formula(_sweep_of_sorted()))
    weighty = pl.struct(score=score, tp=weight * actual, fp=weight * ~actual).filter(weight > 0)
    ordered_rows = pl.element().sort_by(field("score"), descending=True)
    tp, fp = field("tp"), field("fp")
    is_last = field("score").ne_missing(field("score").shift(-1))
    entries = pl.struct(tp.cum_sum(), fp.cum_sum()).filter(is_last)
    tp_above, fp_above = tp.shift(fill_value=0.0), fp.shift(fill_value=0.0)
    sweep = Sweep(tp - tp_above, tp, fp, tp_above, fp_above, tp.max(), fp.max())
    return with_table(weighty, with_table(ordered_rows, with_table(entries, formula(sweep))))


def _of_weighty(formula: Callable[[Rows], pl.Expr], rows: Rows) -> pl.Expr:
    return pl.when(rows.total > 0).then(formula(rows))


def _check_truth(call: Call) -> None:
    if call.log.scoring == "single" or call.classes.declared is not None:
        call.refusals += refuse_unnamed(call, [call.truth])


def _with_each_class(call: Call, body: Value, *, on_scale: bool) -> pl.Expr:
    """Aggregate the rows, each taken once for every chosen `class`."""
    _check_truth(call)
    classes = call.classes
    if call.log.scoring == "single":
        # 1 - score would merge scores near 0, so it is used only where the scale matters.
        score = as_float(call.score if on_scale else call.score.rank("dense"))
        scores = pl.concat_list(1 - score, score)
        actual = call.is_among(call.truth, [classes.positive]).cast(pl.Int64)
        chosen = [int(label == classes.positive) for label in classes.chosen or ()]
    else:
        scores, actual = call.scores, call.position
        place = {label: index for index, label in enumerate(classes.declared or ())}
        chosen = [place[x] if place else int(x) for x in classes.chosen or ()]
    weight = pl.lit(1.0, pl.Float64) if call.weight is None else call.weight
    rows = record({"scores": scores, "actual": actual, "weight": weight}).filter(call.complete)

    size = field("scores").list.len()
    shared = {name: field(name) for name in ("actual", "weight")}
    shared["of_own_class"] = field("weight").sum().over(field("actual"))
    lists = {name: values.repeat_by(size) for name, values in shared.items()}
    lists |= {"class": pl.int_ranges(size), "score": field("scores")}
    long = record({name: values.explode(empty_as_null=False) for name, values in lists.items()})
    weights = None if call.weight is None else field("weight")
    value = body(Scored(_CLASS.eq(field("actual")), field("score"), weights, field("of_own_class")))
    if chosen:
        value = with_table(pl.element().filter(_CLASS.is_in(chosen)), value)
    return with_table(rows, with_table(long, value))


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
        weighted=False,
    )
