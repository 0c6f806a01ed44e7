"""The kind of metric that is a formula over the sweep, and so reads only the scores' order."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Self

import polars as pl

from polars_eval._expressions.call import Call
from polars_eval._inputs.arguments import ONE_CLASS, Average, Averaging, Needs
from polars_eval._inputs.log import Log
from polars_eval._metrics.kinds.scored import Scope, ScoreMetric
from polars_eval._metrics.metric import Rebuilt, Scarcity
from polars_eval._plans import aggregate, deferred, join, nan_to_null, ratio, run
from polars_eval._tables.against_rest import (
    blocks_of_classes,
    each_against_rest,
    in_class_order,
    positive_against_rest,
)
from polars_eval._tables.counts import class_support, mean_of_classes
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._tables.sweep import Formulas, Sweep, summarise

_SUPPORT = pl.col("support")


@dataclass(frozen=True, eq=False, repr=False)
class RankingMetric(ScoreMetric):
    """A formula over the sweep.

    Attributes:
        without_positives: Its value for a group with negatives only.
        pairwise: Whether it is a mean over pairs of classes. A class's mean over its pairs is its
            value against the rest, once each other class weighs as much as that pair does.
    """

    formula: Callable[[Sweep], pl.Expr]
    _: KW_ONLY
    without_positives: float | None = None
    pairwise: bool = False

    @property
    def overall(self) -> bool:
        return self.pairwise

    @classmethod
    def wanted(cls, log: Log, metrics: Mapping[str, Self], averages: Sequence[Average]) -> Wanted:
        sums = {" ".join(metrics): _by_row(log, metrics)} if "samples" in averages else {}
        return Wanted(sums, rows=set(averages) != {"samples"})

    def needs(self, averages: Sequence[Average]) -> Needs:
        return super().needs(averages) | Needs(one_label=self.name if self.pairwise else None)

    def _scope_of_samples(self) -> Scope:
        return "rows"

    @classmethod
    def add_values(
        cls, table: pl.LazyFrame, reading: Reading, metrics: Mapping[str, Self], how: Averaging
    ) -> pl.LazyFrame:
        values = (
            pl.when(_SUPPORT > 0).then(name).otherwise(m.without_positives)
            for name, m in metrics.items()
        )
        return super().add_values(table, reading, metrics, how).with_columns(values)

    @classmethod
    def values(
        cls, reading: Reading, metrics: Mapping[str, Self], scope: Scope, average: Average
    ) -> pl.LazyFrame:
        formulas = {name: metric.formula for name, metric in metrics.items()}
        if scope == "rows":
            means = (ratio(pl.sum(n), pl.sum(f"weight_{n}")).alias(n) for n in metrics)
            return aggregate(reading.sums[" ".join(metrics)], reading.keys, means)
        if scope == "overall":
            return _over_pairs(reading, formulas, average)
        reduce = {"positive": _of_positive, "pooled": _of_pool, "classes": _of_classes}[scope]
        table = reading.per_model(partial(reduce, reading, formulas)).lazy()
        return in_class_order(reading, table) if scope == "classes" else table

    def expression(self, call: Call) -> pl.Expr | None:
        return call.of_sweep(self.formula, self.without_positives)

    def rebuilt_from(self, average: Average) -> Rebuilt:
        return "sweep" if average == "binary" else "rows"

    def rests_on(self, actual: pl.Expr, flagged: pl.Expr) -> list[pl.Expr]:
        return [actual, ~actual]

    def scarcity(self, average: Average) -> Scarcity | None:
        if average in ONE_CLASS:
            return None
        if self.pairwise or average == "macro":
            return "rarest_classes"
        return "outside_the_largest_class" if average == "weighted" else None


def _by_row(log: Log, metrics: Mapping[str, RankingMetric]) -> Sums:
    """The sum of each row's value over its own labels, and the weight of the rows that have one."""
    totals = {}
    for name in metrics:
        totals[name] = Total("sum", log.weighed(pl.col(name)))
        totals[f"weight_{name}"] = Total("sum", log.weighed(pl.col(name).is_not_null()))
    return Sums(totals, prepare=partial(_with_row_values, log, metrics), width=log.n_scored)


def _with_row_values(
    log: Log, metrics: Mapping[str, RankingMetric], rows: pl.LazyFrame, keys: Sequence[str]
) -> pl.LazyFrame:
    kept = rows.select(*keys, *log.weight_columns, "actual", "scores")
    schema = dict(kept.collect_schema()) | dict.fromkeys(metrics, pl.Float64())
    return deferred(partial(row_values, log, metrics), kept, schema=schema)


def row_values(log: Log, metrics: Mapping[str, RankingMetric], rows: pl.DataFrame) -> pl.DataFrame:
    """Add each row's metrics of how its scores rank its chosen labels."""
    assert log.classes is not None
    place = {label: index for index, label in enumerate(log.classes.declared or ())}
    chosen = [place[label] for label in log.classes.chosen or place]
    numbered = rows.lazy().with_row_index("row")
    formulas = {name: metric.formula for name, metric in metrics.items()}
    found = summarise(each_against_rest(log, numbered, chosen, ["row"]), ["row"], formulas)
    has_positives = pl.col("actual").list.eval(pl.element().is_in(chosen)).list.any()
    values = (
        pl.when(has_positives).then(nan_to_null(pl.col(n))).otherwise(m.without_positives).alias(n)
        for n, m in metrics.items()
    )
    return run(join(numbered, found.lazy(), ["row"]).select(*rows.columns, *values))


def _of_positive(reading: Reading, formulas: Formulas, rows: pl.LazyFrame) -> pl.DataFrame:
    scored = positive_against_rest(reading.log, rows)
    return summarise(scored, reading.row_keys, formulas, low_memory=reading.log.low_memory)


def _of_pool(reading: Reading, formulas: Formulas, rows: pl.LazyFrame) -> pl.DataFrame:
    log, keys = reading.log, reading.row_keys
    classes = [position for block in blocks_of_classes(reading) for position in block]
    scored = each_against_rest(log, rows, classes, [*keys, *log.weight_columns])
    return summarise(scored, keys, formulas, low_memory=log.low_memory)


def _of_classes(
    reading: Reading,
    formulas: Formulas,
    rows: pl.LazyFrame,
    pairs: Average | None = None,
) -> pl.DataFrame:
    """With `pairs`, each class is against the others as that average weighs their pairs."""
    log, keys, kept = reading.log, [*reading.row_keys, "class"], reading.log.weight_columns
    if pairs is not None:
        rows = rows if log.weighted else rows.with_columns(weight=1.0)
        rows = rows.with_columns(of_own_class=pl.col("weight").sum().over(*keys[:-1], "actual"))
        kept = ["weight", "of_own_class"]
    tables = []
    for block in blocks_of_classes(reading):
        scored = each_against_rest(log, rows, block, [*keys[:-1], *kept], on_scale=False)
        if pairs is not None:
            weight = _pair_weight(pairs)
            scored = scored.with_columns(weight.over(keys) if pairs == "weighted" else weight)
        tables.append(summarise(scored, keys, formulas, low_memory=log.low_memory))
    return pl.concat(tables)


def _over_pairs(reading: Reading, formulas: Formulas, average: Average) -> pl.LazyFrame:
    by_class = reading.per_model(partial(_of_classes, reading, formulas, pairs=average))
    present = join(class_support(reading), by_class.lazy(), [*reading.keys, "class"])
    means = (_mean_of_pairs(pl.col(name), _SUPPORT, average).alias(name) for name in formulas)
    return aggregate(present, reading.keys, means)


def _pair_weight(average: Average) -> pl.Expr:
    """Within one class's rows: a pair of classes weighs 1, or if "weighted", what both do."""
    of_own_class = pl.col("of_own_class")
    share = (pl.col("weight") / of_own_class).fill_nan(0)
    if average != "weighted":
        return share
    return share * (of_own_class + (of_own_class * pl.col("is_positive")).max())


def _mean_of_pairs(values: pl.Expr, support: pl.Expr, average: Average) -> pl.Expr:
    """From the values of the classes that are present."""
    of_its_pairs = (support.count().cast(pl.Float64) - 2) * support + support.sum()
    return mean_of_classes(values, of_its_pairs, "weighted" if average == "weighted" else "macro")


def _moment(power: int, of_positives: bool, s: Sweep) -> pl.Expr:
    """A central moment of the placements: the shares of the other class that a row beats."""
    e = s.per_entry
    outranked = 1 - (e.fp + e.fp_above) / (2 * e.negatives)
    auc = ratio((s.weight * outranked).sum(), s.positives)
    if of_positives:
        return ratio((s.weight * (outranked - auc) ** power).sum(), s.positives)
    # A negative's placement rises with each score of positives above it, and halfway with a tie.
    before, tie, after = (
        (x / e.positives - auc) ** power for x in (e.tp_above, (e.tp_above + e.tp) / 2, e.tp)
    )
    rises = (e.negatives - e.fp) * (after - before) + (e.fp - e.fp_above) * (tie - before)
    return auc**power + ratio((ratio(s.weight, e.tp - e.tp_above) * rises).sum(), s.negatives)


# Declared as metrics, so that the AUC's variance comes from the sort that its estimate needs.
PLACEMENT_MOMENTS = [
    RankingMetric(f"moment {power} of {side}", partial(_moment, power, side == "positives"))
    for power in (2, 4)
    for side in ("negatives", "positives")
]
