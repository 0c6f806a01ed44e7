"""The metrics of the predicted class, as expressions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_eval._expressions import guards
from polars_eval._expressions.binding import field, record, with_records, with_table
from polars_eval._expressions.call import Call
from polars_eval._expressions.guards import as_float, label_text
from polars_eval._expressions.labels import (
    refuse_fractions,
    refuse_header,
    refuse_slips,
    refuse_unnamed,
)
from polars_eval._inputs.labels import Label, text_of
from polars_eval._results import COUNTS
from polars_eval._tables.counts import Counts, Mistakes, corners

Formula: TypeAlias = Callable[[Counts], pl.Expr]

_CORNERS = {"tp": (True, True), "fp": (False, True), "fn": (True, False), "tn": (False, False)}
_TRUTH, _PRED, _WEIGHT = field("truth"), field("pred"), field("weight")
_COUNTS = Counts(*map(field, COUNTS))


def of_counts(call: Call, of_one: Formula, averaged: Formula) -> pl.Expr:
    """From a formula of one class's counts, and one that aggregates those of several."""
    c = replace(_COUNTS, weighted=call.weight is not None)
    chosen, positive = call.classes.chosen, call.classes.positive
    of_present = pl.when(c.tp.len() > 0).then(averaged(c))
    if _has_two_classes(call):
        sums = _corner_sums(call)
        if call.how.average == "binary":
            return with_records([sums], pl.when(c.total > 0).then(of_one(c)).first())
        sides = {False: dict(zip(COUNTS, reversed(sums.values()), strict=True)), True: sums}
        kept = [sides[side] for side in sorted({x == positive for x in chosen or ()} or sides)]
        return with_records(
            kept, with_table(pl.element().filter(c.tp + c.fp + c.fn > 0), of_present)
        )
    value: pl.Expr = of_present
    if call.how.average == "binary":
        is_positive = field("label") == str(positive)
        tp, fp, fn = ((count * is_positive).sum() for count in (c.tp, c.fp, c.fn))
        tn = c.tn.filter(is_positive).first().fill_null((c.tp + c.fn).sum())
        value = of_one(Counts(tp, fp, fn, tn))
    elif chosen:
        is_chosen = field("label").is_in([text_of(label) for label in chosen])
        value = with_table(pl.element().filter(is_chosen), of_present)
    return _of_cells(call, _with_class_counts(value, weighted=c.weighted))


def of_mistakes(call: Call, formula: Callable[[Mistakes], pl.Expr], ordered: str | None) -> pl.Expr:
    """`ordered` is the name of a metric that reads the classes' places on a scale."""
    if _has_two_classes(call):
        sums, positive = _corner_sums(call), call.classes.positive
        cells = [
            {"truth": pl.lit(truth), "pred": pl.lit(pred), "weight": sums[name]}
            for name, (truth, pred) in _CORNERS.items()
        ]
        mistakes = Mistakes(
            _TRUTH.cast(pl.Float64),
            _PRED.cast(pl.Float64),
            _WEIGHT,
            lambda truth, pred: _TRUTH.eq(truth == positive) & _PRED.eq(pred == positive),
        )
        return with_records(cells, _of_weighty_cells(formula(mistakes)))
    places = field("truth_place"), field("pred_place")
    value = formula(Mistakes(*places, _WEIGHT, _matches))
    if ordered is None:
        return _of_cells(call, value)
    fix = "List the classes in order in classes=, or use an Enum that has every label."
    unplaced = (places[0] + places[1]).is_null().any()
    refusal = guards.refuse(unplaced, f"{ordered} needs an order for {_where(call)}. {fix}")
    return _of_cells(call, value, _places(call), [refusal])


def _has_two_classes(call: Call) -> bool:
    decision = call.log.decision
    if decision == "given":
        call.refusals += guards.refuse_mixed_kinds(call.truth, call.pred)
    return decision == "threshold" or (decision == "given" and call.classes.two_only)


def _corner_sums(call: Call) -> dict[str, pl.Expr]:
    """Four sums, which stream."""
    positive, given = [call.classes.positive], call.log.decision == "given"
    call.refusals += refuse_unnamed(call, [call.truth, call.pred] if given else [call.truth])
    flagged = call.is_among(call.pred, positive) if given else call.reaches_threshold()
    sums = map(call.total, corners(call.is_among(call.truth, positive), flagged))
    return dict(zip(COUNTS, sums, strict=True))


def _where(call: Call) -> str:
    given = call.log.decision == "given"
    return f"the {call.truth} or the {call.pred}" if given else f"the {call.truth}"


def _of_cells(
    call: Call,
    value: pl.Expr,
    columns: Mapping[str, pl.Expr] | None = None,
    refusals: Sequence[pl.Expr] = (),
) -> pl.Expr:
    """From the cells, whose few labels can be compared as text whatever their dtypes."""
    truth, classes = call.truth, call.classes
    if call.log.decision == "given":
        pred = call.pred
    else:
        highest = call.scores.list.arg_max()
        if classes.declared:
            highest = pl.lit(classes.series(classes.declared)).gather(highest)
        pred = replace(truth, expr=highest)
    named = [*call.named, *(classes.chosen or ())]
    if classes.declared or named:
        call.refusals.append(guards.refuse_other_kind(truth, classes))

    cells = {"truth": label_text(_TRUTH), "pred": label_text(_PRED), "weight": _WEIGHT}
    seen = refuse_slips(pl.element(), _where(call), classes, named)
    if not classes.listed:
        seen = pl.coalesce(seen, refuse_header(pl.element(), _where(call), [truth, pred]))
    slips = [with_table(_TRUTH.append(_PRED).unique(), seen), *refusals]
    body = guards.guarded(_of_weighty_cells(value), slips)
    fractions = [refuse_fractions(_TRUTH, f"the {truth}"), refuse_fractions(_PRED, f"the {pred}")]
    body = guards.guarded(with_table(record({**cells, **(columns or {})}), body), fractions)
    return _with_cells(call, pred.expr, body)


def _with_cells(call: Call, pred: pl.Expr, body: pl.Expr) -> pl.Expr:
    pair = {"truth": call.truth.expr, "pred": pred}
    if call.weight is None:
        counted = record(pair).filter(call.complete).value_counts()
        label = pl.element().struct[0].struct.field
        cells = pl.struct(label("truth"), label("pred"), weight=field("count").cast(pl.Float64))
        return with_table(counted, with_table(cells, body))
    rows = record(pair | {"weight": call.weight}).filter(call.complete)
    cells = pl.struct(_TRUTH, _PRED, _WEIGHT.sum().over(_TRUTH, _PRED))
    return with_table(
        rows, with_table(cells.filter(pl.struct(_TRUTH, _PRED).is_first_distinct()), body)
    )


def _of_weighty_cells(value: pl.Expr) -> pl.Expr:
    return with_table(pl.element().filter(_WEIGHT > 0), pl.when(_WEIGHT.len() > 0).then(value))


def _with_class_counts(body: pl.Expr, *, weighted: bool) -> pl.Expr:
    """From the cells to a struct of the `label` and the counts for each class."""
    hit = _TRUTH == _PRED
    # TN is the rest. For the classes of the heaviest cell, subtracting would leave only rounding.
    rest = [_untouched(side) if weighted else pl.lit(None, pl.Float64) for side in (_TRUTH, _PRED)]
    as_truth = pl.struct(label=_TRUTH, tp=_WEIGHT * hit, fp=0.0, fn=_WEIGHT * ~hit, tn=rest[0])
    as_pred = pl.struct(label=_PRED, tp=0.0, fp=_WEIGHT, fn=0.0, tn=rest[1]).filter(~hit)
    label, tp, fp, fn = map(field, ("label", "tp", "fp", "fn"))
    sums = [count.sum().over(label) for count in (tp, fp, fn)]
    classes = pl.struct(label, *sums, field("tn").max().over(label))
    tn = field("tn").fill_null((tp + fn).sum() - tp - fn - fp)
    counts = with_table(pl.struct(label, tp, fp, fn, tn=tn), body)
    by_class = with_table(classes.filter(label.is_first_distinct()), counts)
    return with_table(as_truth.append(as_pred), by_class)


def _untouched(side: pl.Expr) -> pl.Expr:
    """Where this side is the heaviest cell's class: the weight of the cells without that class."""
    heaviest = side.sort_by(_WEIGHT).last()
    return pl.when(side == heaviest).then(
        (_WEIGHT * (_TRUTH.ne(heaviest) & _PRED.ne(heaviest))).sum()
    )


def _matches(truth: Label, pred: Label) -> pl.Expr:
    return _TRUTH.eq(text_of(truth)) & _PRED.eq(text_of(pred))


def _places(call: Call) -> Mapping[str, pl.Expr]:
    """Each label's place in `classes=`, else in the truth's Enum. An integer is its own place."""

    def place(labels: pl.Expr) -> pl.Expr:
        text = label_text(labels)
        if declared := call.classes.declared:
            places = {text_of(label): index for index, label in enumerate(declared)}
            return text.replace_strict(places, default=None, return_dtype=pl.Float64)
        in_enum = as_float(labels.cast(pl.dtype_of(_TRUTH), strict=False).to_physical())
        is_enum, is_number = (guards.has_dtype(_TRUTH, s) for s in (cs.enum(), guards.NUMBER))
        return pl.when(is_enum).then(in_enum).when(is_number).then(as_float(text))

    return {"truth_place": place(_TRUTH), "pred_place": place(_PRED)}
