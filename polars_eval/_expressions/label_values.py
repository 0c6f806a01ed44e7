"""The metrics of the predicted class, as expressions."""

from collections.abc import Mapping
from dataclasses import replace

import polars as pl
import polars.selectors as cs

from polars_eval._errors import EvalError, listing
from polars_eval._expressions import guards
from polars_eval._expressions.binding import field, record, with_records, with_table
from polars_eval._expressions.guards import as_float
from polars_eval._expressions.labels import (
    label_text,
    refuse_fractions,
    refuse_slips,
    refuse_unnamed,
    text_of,
)
from polars_eval._expressions.question import Question
from polars_eval._inputs.labels import Label
from polars_eval._metrics.averaging import average_counts
from polars_eval._metrics.metric import ConfusionMetric, PairMetric
from polars_eval._tables.counts import COUNTS, Counts
from polars_eval._tables.views import Pairs

_CORNERS = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
_TRUTH, _PRED, _WEIGHT = field("truth"), field("pred"), field("weight")


def label_value(
    question: Question, metric: ConfusionMetric | PairMetric, *, skip_undefined: bool
) -> pl.Expr:
    declared = question.classes.declared
    if declared and (unknown := [x for x in dict.fromkeys(question.named) if x not in declared]):
        raise EvalError(
            f"{metric.name} names {listing(unknown)}, but the classes are {listing(declared)}. "
            "Correct it, or add the class."
        )
    decision = question.log.decision
    if decision == "given":
        question.refusals += guards.refuse_mixed_kinds(question.truth, question.pred)
    if decision == "threshold" or (decision == "given" and question.classes.two_only):
        return _of_two_classes(question, metric, skip_undefined)
    return _of_any_classes(question, metric, skip_undefined)


def _of_two_classes(
    question: Question, metric: ConfusionMetric | PairMetric, skip_undefined: bool
) -> pl.Expr:
    """From four sums, so that it streams."""
    positive, given = question.classes.positive, question.log.decision == "given"
    read = [question.truth, question.pred] if given else [question.truth]
    question.refusals += refuse_unnamed(question, read)
    actual = question.is_class(question.truth, positive)
    flagged = question.is_class(question.pred, positive) if given else question.reaches_threshold()
    sums = {
        name: question.total((actual if truth else ~actual) & (flagged if pred else ~flagged))
        for name, (truth, pred) in _CORNERS.items()
    }
    if isinstance(metric, PairMetric):
        cells = [
            {"truth": pl.lit(truth), "pred": pl.lit(pred), "weight": sums[name]}
            for name, (truth, pred) in _CORNERS.items()
        ]
        pairs = Pairs(
            _TRUTH.cast(pl.Float64),
            _PRED.cast(pl.Float64),
            _WEIGHT,
            lambda truth, pred: _TRUTH.eq(truth == positive) & _PRED.eq(pred == positive),
        )
        return with_records(cells, _of_weighty_cells(metric.formula(pairs)))
    c = Counts(*map(field, COUNTS))
    if question.average == "binary":
        return with_records([sums], pl.when(c.total > 0).then(metric.of(c)).first())
    negative = dict(zip(COUNTS, reversed(sums.values()), strict=True))
    present = pl.element().filter(c.tp + c.fp + c.fn > 0)
    return with_records(
        [negative, sums], with_table(present, _of_classes(question, metric, skip_undefined))
    )


def _of_any_classes(
    question: Question, metric: ConfusionMetric | PairMetric, skip_undefined: bool
) -> pl.Expr:
    """From the cells, whose few labels can be compared as text whatever their dtypes."""
    truth, classes = question.truth, question.classes
    if question.log.decision == "given":
        pred, where = question.pred, f"the {truth} or the {question.pred}"
    else:
        highest = pl.concat_arr(list(map(as_float, question.scores.values()))).arr.arg_max()
        labels = pl.lit(classes.series(question.scores))
        pred, where = replace(truth, expr=labels.gather(highest)), f"the {truth}"
    if classes.declared or question.named:
        question.refusals.append(guards.refuse_other_kind(truth, classes))

    columns = {"truth": label_text(_TRUTH), "pred": label_text(_PRED)}
    columns["weight"] = _WEIGHT
    seen = refuse_slips(pl.element(), where, classes, question.named)
    slips = [with_table(_TRUTH.append(_PRED).unique(), seen)]
    if isinstance(metric, PairMetric):
        if metric.ordered:
            columns |= _places(question)
            unplaced = (field("truth_place") + field("pred_place")).is_null().any()
            fix = "List the classes in order in classes=, or use an Enum that has every label."
            slips.append(
                guards.refuse(unplaced, f"{metric.name} needs an order for {where}. {fix}")
            )
        places = field("truth_place"), field("pred_place")
        value = metric.formula(Pairs(*places, _WEIGHT, _matches))
    else:
        value = _with_class_counts(_of_classes(question, metric, skip_undefined))
    body = guards.guarded(_of_weighty_cells(value), slips)
    fractions = [refuse_fractions(_TRUTH, f"the {truth}"), refuse_fractions(_PRED, f"the {pred}")]
    body = guards.guarded(with_table(record(columns), body), fractions)
    return _with_cells(question, pred.expr, body)


def _with_cells(question: Question, pred: pl.Expr, body: pl.Expr) -> pl.Expr:
    pair = {"truth": question.truth.expr, "pred": pred}
    if question.weight is None:
        counted = record(pair).filter(question.complete).value_counts()
        label = pl.element().struct[0].struct.field
        cells = pl.struct(label("truth"), label("pred"), weight=field("count").cast(pl.Float64))
        return with_table(counted, with_table(cells, body))
    rows = record(pair | {"weight": question.weight}).filter(question.complete)
    cells = pl.struct(_TRUTH, _PRED, _WEIGHT.sum().over(_TRUTH, _PRED))
    return with_table(
        rows, with_table(cells.filter(pl.struct(_TRUTH, _PRED).is_first_distinct()), body)
    )


def _of_weighty_cells(value: pl.Expr) -> pl.Expr:
    return with_table(pl.element().filter(_WEIGHT > 0), pl.when(_WEIGHT.len() > 0).then(value))


def _with_class_counts(body: pl.Expr) -> pl.Expr:
    """From the cells to a struct of the `label` and the counts for each class."""
    hit = _TRUTH == _PRED
    as_truth = pl.struct(label=_TRUTH, tp=_WEIGHT * hit, fp=0.0, fn=_WEIGHT * ~hit, own=True)
    as_pred = pl.struct(label=_PRED, tp=0.0, fp=_WEIGHT, fn=0.0, own=False).filter(~hit)
    label, own = field("label"), field("own")
    sums = [field(name).sum().over(label) for name in ("tp", "fp", "fn", "own")]
    classes = pl.struct(label, *sums, touched=own.len().over(label))
    tp, fp, fn = field("tp"), field("fp"), field("fn")
    # Where a class touches every cell, the subtraction must not leave a rounding error for TN.
    tn = ((tp + fn).sum() - tp - fn - fp).clip(0) * (field("touched") < own.sum())
    counts = with_table(pl.struct(label, tp, fp, fn, tn=tn), body)
    by_class = with_table(classes.filter(label.is_first_distinct()), counts)
    return with_table(as_truth.append(as_pred), by_class)


def _of_classes(question: Question, metric: ConfusionMetric, skip_undefined: bool) -> pl.Expr:
    c = Counts(*map(field, COUNTS))
    if question.average != "binary":
        value = average_counts(metric, c, question.average, skip_undefined=skip_undefined)
        return pl.when(c.tp.len() > 0).then(value)
    is_positive = field("label") == str(question.classes.positive)
    tp, fp, fn = ((count * is_positive).sum() for count in (c.tp, c.fp, c.fn))
    tn = c.tn.filter(is_positive).first().fill_null((c.tp + c.fn).sum())
    return metric.of(Counts(tp, fp, fn, tn))


def _matches(truth: Label, pred: Label) -> pl.Expr:
    return _TRUTH.eq(text_of(truth)) & _PRED.eq(text_of(pred))


def _places(question: Question) -> Mapping[str, pl.Expr]:
    """Each label's place in `classes=`, else in the truth's Enum. An integer is its own place."""

    def place(labels: pl.Expr) -> pl.Expr:
        text = label_text(labels)
        if declared := question.classes.declared:
            places = {text_of(label): index for index, label in enumerate(declared)}
            return text.replace_strict(places, default=None, return_dtype=pl.Float64)
        in_enum = as_float(labels.cast(pl.dtype_of(_TRUTH), strict=False).to_physical())
        is_enum, is_number = (guards.has_dtype(_TRUTH, s) for s in (cs.enum(), guards.NUMBER))
        return pl.when(is_enum).then(in_enum).when(is_number).then(as_float(text))

    return {"truth_place": place(_TRUTH), "pred_place": place(_PRED)}
