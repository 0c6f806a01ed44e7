"""Sums in bins of the score, on which calibration rests.

A table of *bin sums* has the keys, `bucket` and the `AMOUNTS`: the number of rows, each class's
weight and sum of squared weights, and the weighted sum of the scores. No bin of it is weightless.
"""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from math import log as ln
from typing import Literal, TypeAlias

import polars as pl

from polars_eval._errors import EvalError, check_whole
from polars_eval._inputs.log import Log
from polars_eval._plans import look_up, over, ratio, share
from polars_eval._tables.against_rest import (
    blocks_of_classes,
    each_against_rest,
    in_class_order,
    positive_against_rest,
)
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._tables.sweep import group_values, spilled_sweep, sweep

# The positive class against the rest; each class against the rest, under the key `class`; all of
# those as one; or whether the class with the highest score is right.
Question: TypeAlias = Literal["positive", "classes", "pooled", "top_label"]

CLASS_WEIGHTS, CLASS_SQUARES = ("positives", "negatives"), ("positive_squares", "negative_squares")
AMOUNTS = ("n", *CLASS_WEIGHTS, *CLASS_SQUARES, "scores")
WEIGHT = pl.col("positives") + pl.col("negatives")

MOST_BINS = 1_000_000
LOGIT_STEP = 0.01
# Scores are clipped as for log loss. Only 0 and 1 lie further out, so that a fit can tell them.
FARTHEST_LOGIT = -ln(sys.float_info.epsilon)

_SCORE, _IS_POSITIVE = pl.col("score").cast(pl.Float64), pl.col("is_positive")


def check_bins(bins: int) -> None:
    check_whole("bins", bins, at_least=1)
    if bins > MOST_BINS:
        raise EvalError(f"bins={bins} is above the limit of {MOST_BINS:,}. Use fewer.")


def uniform_bucket(score: pl.Expr, bins: int) -> pl.Expr:
    """For a Float64. A score on an edge opens its bin, as does Float32's 0.7, which lies below."""
    nearest = (score * bins).round()
    edge = share(nearest, bins)
    is_below = (score < edge) & (score != edge.cast(pl.Float32).cast(pl.Float64))
    return (nearest - is_below.cast(pl.Float64)).clip(0, bins - 1)


def quantile_bucket(from_top: pl.Expr, total: pl.Expr, bins: int) -> pl.Expr:
    """A score's bin follows from the share of the weight that lies below it."""
    return ((1 - from_top / total) * bins).round(9).floor().clip(0, bins - 1)


def cluster_of(log: Log) -> list[str]:
    return ["cluster"] * log.has("cluster")


def keys_of(reading: Reading, question: Question) -> list[str]:
    return [*reading.keys, *["class"] * (question == "classes")]


@dataclass(frozen=True, eq=False)
class FixedBins:
    """Bins that a row falls in whatever the other rows are, so that their sums stream.

    Attributes:
        name: What tells its table from those of other bins.
        bucket: A whole number, from the scored rows and their `extra` columns.
        extra: Further values to sum with the weights.
    """

    name: str
    bucket: pl.Expr
    extra: Mapping[str, pl.Expr] = field(default_factory=dict)

    @classmethod
    def uniform(cls, bins: int) -> "FixedBins":
        return cls(f"{bins} bins", uniform_bucket(_SCORE, bins))

    def wanted(self, log: Log, question: Question, by: Sequence[str] = ()) -> Wanted:
        """`by` are columns of the rows, such as the cluster, whose values get sums of their own."""
        amounts = {"scores": log.weighed(_SCORE)}
        amounts |= {name: log.weighed(pl.col(name)) for name in self.extra}
        amounts |= {name: pl.col(name) for name in ("n", "squares") if log.weighted}
        by_class = question in ("classes", "pooled")
        sums = Sums(
            {name: Total("sum", amount) for name, amount in amounts.items()},
            [*["class"] * by_class, *by, "cell"],
            partial(self._in_cells, log, question, by),
            log.n_scored if by_class else 1,
        )
        return Wanted({self._table(question, by): sums})

    def sums(self, reading: Reading, question: Question, by: Sequence[str] = ()) -> pl.LazyFrame:
        cells, cell = reading.sums[self._table(question, by)], pl.col("cell")
        if question in ("classes", "pooled"):
            cells = reading.among_chosen(in_class_order(reading, cells))
        cells = cells.with_columns(bucket=cell // 2, is_positive=cell % 2 == 1)
        keys = [*keys_of(reading, question), *by]
        return summed(cells.with_columns(**_by_class(reading.log)), keys, pl.col(self.extra).sum())

    def _table(self, question: Question, by: Sequence[str]) -> str:
        return " ".join([self.name, "classes" if question == "pooled" else question, *by])

    def _in_cells(
        self,
        log: Log,
        question: Question,
        by: Sequence[str],
        rows: pl.LazyFrame,
        keys: Sequence[str],
    ) -> pl.LazyFrame:
        scored = _scored(log, question, rows, [*keys, *by], range(log.n_scored))
        # One key is grouped faster than two. Bad scores are for the checks to report.
        cell = 2 * self.bucket.cast(pl.Int32, strict=False) + _IS_POSITIVE.cast(pl.Int32)
        return scored.with_columns(**self.extra).with_columns(cell=cell)


_REACH = FARTHEST_LOGIT + ((_SCORE == 0) | (_SCORE == 1)).cast(pl.Float64)
# Each holds one class, and they are so narrow that a fit to their means is the fit to the rows.
LOGIT_BINS = FixedBins(
    "logits",
    2 * (pl.col("logits") / LOGIT_STEP).floor() + _IS_POSITIVE.cast(pl.Float64),
    {"logits": (_SCORE / (1 - _SCORE)).log().clip(-_REACH, _REACH)},
)


@dataclass(frozen=True)
class QuantileBins:
    """Bins of equal weight. Their sums have the `lowest` and the `highest` score too."""

    count: int

    def wanted(self, log: Log, question: Question, by: Sequence[str] = ()) -> Wanted:
        return Wanted(rows=True)

    def sums(self, reading: Reading, question: Question, by: Sequence[str] = ()) -> pl.LazyFrame:
        table = reading.per_model(partial(self._of_model, reading, question, by)).lazy()
        return in_class_order(reading, table) if question == "classes" else table

    def _of_model(
        self, reading: Reading, question: Question, by: Sequence[str], rows: pl.LazyFrame
    ) -> pl.DataFrame:
        log, keys = reading.log, list(reading.row_keys)
        blocks = list(blocks_of_classes(reading)) if question in ("classes", "pooled") else [[]]
        if question == "pooled":
            blocks = [[position for block in blocks for position in block]]
        parts = (_scored(log, question, rows, [*keys, *by], block) for block in blocks)
        within = [*keys, *["class"] * (question == "classes")]
        return pl.concat(self._binned(log, scored, within, by) for scored in parts)

    def _binned(
        self, log: Log, scored: pl.LazyFrame, keys: Sequence[str], by: Sequence[str]
    ) -> pl.DataFrame:
        if by:  # the sweep only says which bin each score is in
            places = self._entries(log, scored, keys).select(*keys, "score", "bucket")
            rows = scored if log.weighted else scored.with_columns(weight=1.0)
            rows = rows.filter(pl.col("weight") > 0).with_columns(**_by_class(log))
            parts = look_up(rows, places, [*keys, "score"])
        else:
            sizes = {
                "n": WEIGHT,
                "positive_squares": pl.col("tp"),
                "negative_squares": pl.col("fp"),
            }
            swept = list(sizes) if log.weighted else []
            rows = scored.with_columns(**_by_class(log)) if swept else scored
            running = pl.col("tp", "fp", *swept)
            parts = (
                self._entries(log, rows, keys, swept)
                .with_columns(over(running - running.shift(fill_value=0.0), keys))
                .with_columns(positives="tp", negatives="fp")
            )
            parts = parts if swept else parts.with_columns(**sizes)
        ends = _SCORE.min().alias("lowest"), _SCORE.max().alias("highest")
        binned = summed(parts.with_columns(scores=WEIGHT * _SCORE), [*keys, *by], *ends)
        return binned.collect(engine="streaming")

    def _entries(
        self, log: Log, scored: pl.LazyFrame, keys: Sequence[str], sums: Sequence[str] = ()
    ) -> pl.LazyFrame:
        """The sweep, with each `score` and its `bucket`."""
        if log.low_memory:
            entries = spilled_sweep(scored, keys, sums, group_values(scored, keys, {}).lazy())
        else:
            entries = sweep(scored, keys, sums).lazy()
        bucket = quantile_bucket(pl.col("tp") + pl.col("fp"), WEIGHT, self.count)
        return entries.with_columns(bucket=bucket.cast(pl.Int32), score="threshold")


Bins: TypeAlias = FixedBins | QuantileBins


def _scored(
    log: Log, question: Question, rows: pl.LazyFrame, keep: Sequence[str], classes: Sequence[int]
) -> pl.LazyFrame:
    """Scored rows with `keep`, and if they are weighted, with `n` and `squares`."""
    if log.weighted:
        weight = pl.col("weight")
        # The rows of a resample have no counts.
        count = pl.col("count") if "count" in rows.collect_schema() else weight.is_not_null()
        count = count.cast(pl.Float64)
        rows = rows.with_columns(n=count, squares=weight * ratio(weight, count).fill_null(0))
        keep = [*keep, "weight", "n", "squares"]
    if question == "positive":
        return positive_against_rest(log, rows)
    if question != "top_label":
        return each_against_rest(log, rows, classes, keep)
    if log.scoring == "single":
        return rows.with_columns(
            is_positive=log.is_positive == (_SCORE >= 0.5), score=0.5 + (_SCORE - 0.5).abs()
        )
    scores = pl.col("scores").arr
    return rows.with_columns(is_positive=scores.arg_max() == pl.col("actual"), score=scores.max())


def _by_class(log: Log) -> dict[str, pl.Expr]:
    """The amounts but `scores`, of rows that each hold one class."""
    weight = pl.col("weight")
    n, squares = (pl.col("n"), pl.col("squares")) if log.weighted else (weight, weight)
    amounts = {"n": n}
    for name, side in (("positive", _IS_POSITIVE), ("negative", ~_IS_POSITIVE)):
        amounts |= {f"{name}s": weight * side, f"{name}_squares": squares * side}
    return amounts


def summed(parts: pl.LazyFrame, keys: Sequence[str], *more: pl.Expr) -> pl.LazyFrame:
    return parts.group_by(*keys, "bucket").agg(pl.col(AMOUNTS).sum(), *more).filter(WEIGHT > 0)
