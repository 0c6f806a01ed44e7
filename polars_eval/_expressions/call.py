"""The value of a metric as a plain Polars aggregation, for one score or one predicted number."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import polars as pl

from polars_eval._inputs.columns import Column, is_text
from polars_eval._inputs.labels import distinct_labels
from polars_eval._inputs.log import Log
from polars_eval._results import COUNTS
from polars_eval._tables.counts import Counts, corners
from polars_eval._tables.row_sums import Rows
from polars_eval._tables.sweep import Sweep
from polars_eval._tables.tally_checks import judge_checks

_ITEM = pl.element().struct
# A sweep with an entry per positive row: where its score stands among the sorted scores of the
# positives (0) or of the negatives (1) says how many lie beyond.
SEARCHES: Mapping[str, tuple[int, Literal["left", "right"]]] = {
    "tp": (0, "left"),
    "fp": (1, "left"),
    "tp_above": (0, "right"),
    "fp_above": (1, "right"),
}


@dataclass(frozen=True, eq=False)
class Call:
    """One model of a log that was resolved `inline`, whose columns are the user's expressions."""

    log: Log

    def column(self, name: str) -> pl.Expr:
        return {**self.log.source.selected, **self.log.source.derived}[name]

    @cached_property
    def complete(self) -> pl.Expr:
        required = self.log.source.flags[0]["missing"]
        return pl.all_horizontal(self.column(name).is_not_null() for name in sorted(required))

    @property
    def weight(self) -> pl.Expr | None:
        return self._masked(self.column("weight")) if self.log.weighted else None

    @property
    def is_positive(self) -> pl.Expr:
        """Without a truth, no row is."""
        assert self.log.classes is not None
        if not self.log.has_truth:
            return pl.repeat(False, pl.len())
        return self._is_positive(self.log.classes.truth)

    def of_rows(self, formula: Callable[[Rows], pl.Expr], truth: pl.Expr, pred: pl.Expr) -> pl.Expr:
        """A formula over two numbers of each row. It streams."""
        truth, pred = (self._masked(values.cast(pl.Float64)) for values in (truth, pred))
        rows = Rows(truth, pred, weight=self.weight)
        return pl.when(rows.total > 0).then(formula(rows))

    def of_counts(self, formula: Callable[[Counts], pl.Expr]) -> pl.Expr:
        """A formula over TP, FP, FN and TN. It streams."""
        pred, actual = self.log.models[0].pred, self.is_positive
        flagged = (
            self.column("pred") if pred is None else self._is_positive(pred).fill_null(~actual)
        )
        amounts = (
            self.complete & corner if self.weight is None else self.weight * corner
            for corner in corners(actual, flagged)
        )
        sums = {name: x.sum().cast(pl.Float64) for name, x in zip(COUNTS, amounts, strict=True)}
        counts = Counts(*map(_ITEM.field, COUNTS), weighted=self.log.weighted)
        value = pl.when(counts.total > 0).then(formula(counts).cast(pl.Float64))
        return _with_scalars(sums, value.first())

    def of_sweep(self, formula: Callable[[Sweep], pl.Expr], empty: float | None) -> pl.Expr | None:
        """A formula over the sweep, or `empty` for negatives only. It holds the scores."""
        formula = partial(_or_else, formula, empty)
        actual, score, weight = self._masked(self.is_positive), self.column("score"), self.weight
        if weight is None:
            # Sorting each class's scores as values is much faster than sorting rows.
            sides = {"positives": actual, "negatives": ~actual}
            ordered = {name: score.filter(side).sort().implode() for name, side in sides.items()}
            return _with_scalars(ordered, formula(_sweep_of_lists()))
        rows = pl.struct(score=score, tp=weight * actual, fp=weight * ~actual).filter(weight > 0)
        score, tp, fp = map(_ITEM.field, ("score", "tp", "fp"))
        entries = pl.struct(tp.cum_sum(), fp.cum_sum()).filter(score.ne_missing(score.shift(-1)))
        tp_above, fp_above = tp.shift(fill_value=0.0), fp.shift(fill_value=0.0)
        value = formula(Sweep(tp - tp_above, tp, fp, tp_above, fp_above, tp.max(), fp.max()))
        for table in (entries, pl.element().sort_by(score, descending=True), rows):
            value = table.implode().list.agg(value)
        return value

    def _masked(self, values: pl.Expr) -> pl.Expr:
        """Null on the rows that are left out. Unlike a filter, this streams."""
        return pl.when(self.complete).then(values)

    def _is_positive(self, labels: Column) -> pl.Expr:
        assert self.log.classes is not None
        return self.log.classes.is_positive(labels)


def _with_scalars(values: Mapping[str, pl.Expr], body: pl.Expr) -> pl.Expr:
    """In an aggregation Polars evaluates a part anew wherever it appears, but not a list."""
    return pl.concat_list(pl.struct(v.alias(name) for name, v in values.items())).list.agg(body)


def _or_else(formula: Callable[[Sweep], pl.Expr], empty: float | None, s: Sweep) -> pl.Expr:
    value = pl.when(s.positives > 0).then(formula(s))
    return value if empty is None else value.when(s.negatives > 0).then(pl.lit(empty, pl.Float64))


def _sweep_of_lists() -> Sweep:
    lists = _ITEM.field("positives"), _ITEM.field("negatives")
    sides = [scores.explode(empty_as_null=False) for scores in lists]
    sizes = [scores.list.len().first().cast(pl.Float64) for scores in lists]
    tp, fp, tp_above, fp_above = (
        sizes[side] - sides[side].search_sorted(sides[0], edge) for side, edge in SEARCHES.values()
    )
    weight = sides[0].is_not_null().cast(pl.Float64)
    return Sweep(weight, tp, fp, tp_above, fp_above, sizes[0], sizes[1], weighted=False)


def checked(call: Call, value: pl.Expr) -> pl.Expr:
    log, model = call.log, call.log.models[0]
    totals = {name: one.reduced(one.values) for name, one in model.aggregates.items()}
    for column in _label_columns(log):
        totals |= {f"{column.argument}_{i}": x for i, x in enumerate(_some_labels(call, column))}
    if not totals:
        return value
    found = pl.struct(
        value.cast(pl.Float64).alias("value"),
        call.complete.sum().alias("n"),
        *(t.alias(n) for n, t in totals.items()),
    )
    return found.map_batches(partial(_judge, log), pl.Float64, is_elementwise=True).first()


def _label_columns(log: Log) -> list[Column]:
    if log.classes is None:
        return []
    columns = [log.classes.truth if log.has_truth else None, log.models[0].pred]
    are_boolean = log.classes.truth.dtype == pl.Boolean
    return [c for c in columns if c is not None and not (are_boolean and c.dtype == pl.Boolean)]


def _some_labels(call: Call, column: Column) -> list[pl.Expr]:
    """The positive class, and the least and greatest other label. A third class is one of them."""
    assert call.log.classes is not None
    labels = column.expr.cast(pl.String) if is_text(column.dtype) else column.expr
    is_positive = call.log.classes.is_positive(column)
    own, others = (pl.when(call.complete & s).then(labels) for s in (is_positive, ~is_positive))
    return [own.max(), others.min(), others.nan_max() if column.dtype.is_float() else others.max()]


def _judge(log: Log, groups: pl.Series) -> pl.Series:
    table = groups.struct.unnest()
    judge_checks(log, log.models[0], table)
    seen = {
        column: distinct_labels(
            column, pl.concat(table[f"{column.argument}_{i}"] for i in range(3))
        )
        for column in _label_columns(log)
    }
    if seen and log.classes is not None:
        log.classes.settle(seen)
    return table["value"]
