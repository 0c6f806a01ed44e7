"""How the scores of each true class are spread."""

from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from math import ceil, floor, log10

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log
from polars_eval._plans import Schema, run, share
from polars_eval._results import SCORE_DISTRIBUTION
from polars_eval._tables.bins import check_bins, uniform_bucket
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._tables.reductions import Sums, Total
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import read_curves

_BINS = 50
_CELLS = 10_000  # probabilities are counted so finely, and merged once the highest is known


@verb
def score_distribution(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    bins: int | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Count each true class's scores in bins of equal width, which all groups share.

    Probabilities stream. Other scores are read a second time, and held. With a score per class and
    no positive class, each row counts with its score for its own class.

    Args:
        bins: How many bins to make from 0 to 1 or, if a score lies outside, from the lowest to the
            highest. Default: about 50 at most, of a round width that suits the scores.

    Returns:
        A row per class and bin that has rows: the keys, `truth`, `is_positive` (whether the score
        is for that class), `bin_lower`, `bin_upper`, `n`, and the `share` of the class's weight;
        then the group's `n_missing`. A bin is [lower, upper), and the last includes its end. The
        outer ones take infinite scores.
    """
    inputs = Inputs.among(locals())
    if bins is not None:
        check_bins(bins)
    needs = Needs(scores="score_distribution", one_label="score_distribution")
    log = resolve_log(frame.collect_schema(), inputs, needs)
    assert log.classes is not None
    columns = SCORE_DISTRIBUTION.schema(log.classes.truth.dtype)
    histogram = _Histogram(frame, bins and int(bins), log.keys.schema | columns)
    return read_curves(frame, log, histogram.of_cells, histogram.wanted, columns)


@dataclass(frozen=True, eq=False)
class _Histogram:
    frame: pl.LazyFrame
    bins: int | None
    schema: Schema

    def wanted(self, log: Log) -> Wanted:
        score = _score(log)
        cell = pl.when(score.is_between(0, 1)).then(uniform_bucket(score, self.bins or _CELLS))
        prepare = partial(_with_cell, cell.cast(pl.Int32, strict=False))
        return Wanted({"cells": Sums({"n": Total("sum", _n(log))}, ["truth", "cell"], prepare)})

    def of_cells(self, reading: Reading) -> pl.DataFrame:
        cells, count = run(reading.sums["cells"]), self.bins or _CELLS
        if cells["cell"].has_nulls():
            step = partial(self._of_rows, int(reading.groups["n"].sum()))
            again = read(self.frame, reading.log, step, Wanted(rows=True), schema=self.schema)
            return again.collect()
        end = Fraction(cells.select(pl.col("cell").max()).item() or 0, count) + Fraction(1, count)
        edges = self._edges(Fraction(0), Fraction(1) if self.bins else end, Fraction(1, count))
        cells = cells.with_columns(score=share(pl.col("cell").cast(pl.Float64), count))
        return self._table(reading, cells, edges)

    def _of_rows(self, size: int, reading: Reading) -> pl.DataFrame:
        if reading.groups["n"].sum() != size:
            raise EvalError(
                "The frame had to be read a second time, since its scores are not probabilities, "
                "and it gave other rows. Write it with sink_parquet() and scan that file."
            )
        log, score = reading.log, pl.col("score")
        read = {"score": _score(log), "n": _n(log), "weight": log.weighed(pl.lit(1))}
        rows = reading.per_model(lambda own: run(own.select(*reading.row_keys, "truth", **read)))
        finite = score.filter(score.is_finite())
        ends = rows.select(a=finite.min(), b=finite.max()).fill_null(0).row(0)
        lowest, highest = (Fraction(str(end)) for end in ends)
        edges = self._edges(lowest, highest if highest > lowest else lowest + 1, Fraction(0))
        return self._table(reading, rows, edges)

    def _edges(self, start: Fraction, end: Fraction, narrowest: Fraction) -> pl.Series:
        """In exact arithmetic, so that an edge is the float that people would type."""
        width = (end - start) / (self.bins or _BINS)
        if self.bins is None:
            power = Fraction(10) ** floor(log10(width.numerator) - log10(width.denominator))
            width = max(narrowest, next(n * power for n in (1, 2, 5, 10) if n * power >= width))
            start = floor(start / width) * width
        return pl.Series([float(start + n * width) for n in range(ceil((end - start) / width) + 1)])

    def _table(self, reading: Reading, rows: pl.DataFrame, edges: pl.Series) -> pl.DataFrame:
        log, keys, weight = reading.log, [*reading.keys, "truth"], pl.col("weight")
        place = edges[1:-1].search_sorted(rows["score"], side="right")
        sums = rows.lazy().group_by(*keys, bin=place).agg(pl.col("n", "weight").sum())
        sums = sums.filter(weight > 0).sort(*keys, "bin", nulls_last=True)
        sums = sums.with_columns(
            is_positive=True if log.positive is None else log.is_positive,
            bin_lower=pl.lit(edges).gather("bin"),
            bin_upper=pl.lit(edges).gather(pl.col("bin") + 1),
            share=weight / weight.sum().over(keys),
        )
        return run(sums.select(pl.col(name).cast(dtype) for name, dtype in self.schema.items()))


def _score(log: Log) -> pl.Expr:
    own = pl.col("scores").arr.get(pl.col("actual"), null_on_oob=True)
    return (own if log.positive is None else log.positive_score).cast(pl.Float64)


def _n(log: Log) -> pl.Expr:
    return (pl.col("count") if log.counted else ~pl.col("missing")).cast(pl.Float64)


def _with_cell(cell: pl.Expr, rows: pl.LazyFrame, keys: object) -> pl.LazyFrame:
    return rows.with_columns(cell=cell)
