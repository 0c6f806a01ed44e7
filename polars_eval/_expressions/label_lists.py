"""The metrics of the predicted class, as expressions over Lists of labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import polars as pl
import polars.selectors as cs

from polars_eval._expressions import guards
from polars_eval._expressions.binding import field, record, with_records, with_table
from polars_eval._expressions.call import Call
from polars_eval._expressions.guards import NUMBER, TEXT, as_float, has_dtype, label_text, refuse
from polars_eval._expressions.labels import refuse_fractions, refuse_slips
from polars_eval._inputs.columns import Column
from polars_eval._inputs.labels import text_of
from polars_eval._results import COUNTS
from polars_eval._tables.counts import Counts, rest_of

Formula: TypeAlias = Callable[[Counts], pl.Expr]

_TRUTH, _PRED, _WEIGHT, _LABEL = map(field, ("truth", "pred", "weight", "label"))
_COUNTS = Counts(*map(field, COUNTS))
_ITEM = pl.element()


@dataclass(frozen=True, eq=False)
class LabelLists:
    """A call whose truth and prediction are Lists."""

    call: Call

    def of_rows(self, mean: Callable[[Counts, pl.Expr], pl.Expr]) -> pl.Expr:
        """Aggregate each row's own counts and its weight."""
        truth, pred = map(self._chosen, (_TRUTH, _PRED))
        tp, actual, flagged = (
            as_float(lists.list.len()) for lists in (truth.list.set_intersection(pred), truth, pred)
        )
        tn = self._n_labels - actual - flagged + tp
        counts = pl.struct(_WEIGHT, tp=tp, fp=flagged - tp, fn=actual - tp, tn=tn)
        return self._with_rows(with_table(counts, mean(_COUNTS, _WEIGHT)))

    def of_pool(self, formula: Formula) -> pl.Expr:
        """Of the counts of all pairs of a row and a label."""

        def of_totals(rows: Counts, weight: pl.Expr) -> pl.Expr:
            totals = {name: (getattr(rows, name) * weight).sum() for name in COUNTS}
            return with_records([totals], formula(_COUNTS).first())

        return self.of_rows(of_totals)

    def of_labels(self, averaged: Formula) -> pl.Expr:
        """Aggregate the counts of the labels that occur."""
        truth, pred = map(self._chosen, (_TRUTH, _PRED))
        outcomes = {
            "tp": truth.list.set_intersection(pred),
            "fp": pred.list.set_difference(truth),
            "fn": truth.list.set_difference(pred),
        }
        tp, fp, fn = (_pairs(field(name), name) for name in outcomes)
        sums = [field(name).sum().over(_LABEL) for name in outcomes]
        labels = pl.struct(*sums, field("total")).filter(_LABEL.is_first_distinct())
        c = _COUNTS
        counts = pl.struct(c.tp, c.fp, c.fn, tn=rest_of(field("total"), c.tp + c.fp + c.fn))
        value = with_table(counts, pl.when(c.tp.len() > 0).then(averaged(c)))
        by_label = with_table(tp.append(fp).append(fn), with_table(labels, value))
        return self._with_rows(with_table(record({**outcomes, "weight": _WEIGHT}), by_label))

    @property
    def _n_labels(self) -> pl.Expr:
        classes = self.call.classes
        listed = classes.chosen or classes.declared
        return pl.lit(float(len(listed))) if listed else field("n_labels")

    def _chosen(self, lists: pl.Expr) -> pl.Expr:
        if (chosen := self.call.classes.chosen) is None:
            return lists
        return lists.list.eval(_ITEM.filter(_ITEM.is_in([text_of(label) for label in chosen])))

    def _with_rows(self, body: pl.Expr) -> pl.Expr:
        """Aggregate the rows with weight, whose labels are distinct texts, after the checks."""
        call, classes = self.call, self.call.classes
        weight = pl.lit(1.0, pl.Float64) if call.weight is None else call.weight
        given = record({"truth": call.truth.expr, "pred": call.pred.expr, "weight": weight})
        texts = [side.list.eval(_whole_as_text(_ITEM)).list.unique() for side in (_TRUTH, _PRED)]
        seen = _items(_TRUTH).append(_items(_PRED)).unique()
        where = f"the {call.truth} or the {call.pred}"
        slips = with_table(seen, refuse_slips(_ITEM, where, classes, classes.chosen or ()))
        weighty = pl.struct(_TRUTH, _PRED, _WEIGHT, n_labels=as_float(seen.len()))
        value = with_table(weighty.filter(_WEIGHT > 0), pl.when(_WEIGHT.len() > 0).then(body))
        value = with_table(pl.struct(*texts, _WEIGHT), guards.guarded(value, [slips]))
        refusals = [*self._refusals(call.truth, _TRUTH), *self._refusals(call.pred, _PRED)]
        return with_table(given.filter(call.complete), guards.guarded(value, refusals))

    def _refusals(self, column: Column, lists: pl.Expr) -> list[pl.Expr]:
        fix = f"If that is no label, pass {column.code}.list.drop_nulls()."
        labels, length = _items(lists).unique(), lists.list.len()
        found = [
            refuse(labels.has_nulls(), f"The {column} has a null inside a list. {fix}"),
            with_table(labels, refuse_fractions(_ITEM, f"the {column}")),
        ]
        if self.call.classes.listed:
            return found
        are_marks = has_dtype(_ITEM, NUMBER) & label_text(_ITEM).is_in(["0", "1"]).all()
        least = 1 if column.argument == "truth" else 3
        return [
            *found,
            refuse(
                (length.min() == length.max())
                & (length.min() >= least)
                & with_table(labels, are_marks),
                f"The {column} holds lists of only 0/1 or Booleans, which looks multi-hot. Pass "
                f"{column.code}.list.to_array(K) to group_metrics for that, or classes= if they "
                "are labels.",
            ),
        ]


def _whole_as_text(labels: pl.Expr) -> pl.Expr:
    """`label_text` for many labels, which are known to have no fractions."""
    whole = labels.to_physical().cast(pl.Int128, strict=False).cast(pl.String)
    is_plain = has_dtype(labels, TEXT | cs.integer())
    return pl.when(is_plain).then(labels.cast(pl.String)).otherwise(whole)


def _items(lists: pl.Expr) -> pl.Expr:
    return lists.explode(empty_as_null=False)


def _pairs(lists: pl.Expr, outcome: str) -> pl.Expr:
    """A struct for each label of each row, with the row's weight under this outcome."""
    weight = _items(_WEIGHT.repeat_by(lists.list.len()))
    amounts = {name: weight * (name == outcome) for name in ("tp", "fp", "fn")}
    return record({"label": _items(lists), **amounts, "total": weight * 0 + _WEIGHT.sum()})
