"""Whether scores can be read as probabilities."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from polars_eval._errors import check_fraction, check_option
from polars_eval._inputs.arguments import Inputs, IntoClasses, IntoScores, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.labels import Label
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_units
from polars_eval._plans import in_order, run, share
from polars_eval._results import CALIBRATION
from polars_eval._tables.bins import (
    LOGIT_BINS,
    WEIGHT,
    Bins,
    FixedBins,
    QuantileBins,
    Question,
    check_bins,
    cluster_of,
    keys_of,
    summed,
)
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.curves.along_sweep import label_column, read_curves, with_labels

_BINS, _GRID_POINTS = 10, 100
# The smooth curve's rows are counted in bins that are so much finer, and merged once the highest
# score is known. That way the grid suits rare events too.
_REFINEMENTS = (1, 2, 5, 10, 20, 50, 100)
_BUCKET = pl.col("bucket")


@verb
def calibration(
    frame: pl.LazyFrame,
    truth: IntoColumn = "y_true",
    score: IntoScores = None,
    *,
    by: IntoKeys = None,
    bins: int | None = None,
    strategy: Literal["uniform", "quantile", "smooth"] = "uniform",
    top_label: bool = False,
    level: float = 0.95,
    id: IntoKeys = None,
    cluster: IntoKeys = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
    low_memory: bool = False,
) -> pl.LazyFrame:
    """Compare the predicted probability with the observed rate, in bins or as a smooth curve.

    Quantile bins hold the scores in memory, and the others stream. A score per class gives a table
    for each `label`, against the rest.

    Args:
        bins: How many bins to make. Empty ones are left out. Default: 10, or for the smooth curve
            up to 100 over the scores' range.
        strategy: "uniform" for bins of equal width, each [lower, upper) and the last with 1.
            "quantile" for bins of equal weight, bounded by their lowest and highest score. Equal
            scores share a bin, so there may be fewer. "smooth" fits a spline by logistic
            regression, and reads it at the mean score of each of many uniform bins.
        top_label: Judge each row's highest score by whether that class is right, in one table.
        id: What names an item, of which there may be several rows. Default: `row`.

    Returns:
        A row per bin, rising: the keys, `bin_lower`, `bin_upper`, `n`, `mean_score`, the `observed`
        share of positives, and its interval, `lower` and `upper`: Wilson's for a bin, and the
        pointwise band of the smooth curve. The group's `n_missing` comes last.
    """
    inputs = Inputs.among(locals())
    check_option("strategy", strategy, ("uniform", "quantile", "smooth"))
    check_fraction("level", level, example=0.95)
    refines = bins is None and strategy == "smooth"
    if bins is None:
        bins = _GRID_POINTS * _REFINEMENTS[-1] if refines else _BINS
    check_bins(bins)
    needs = Needs(scores="calibration", probabilities="calibration")
    if top_label:
        needs |= Needs(all_classes=True, one_label="top_label=True")
    log = resolve_units(frame.collect_schema(), inputs, needs)
    question: Question = "classes" if log.positive is None else "positive"
    diagram = _Diagram("top_label" if top_label else question, strategy, int(bins), refines, level)
    columns = {**({} if top_label else label_column(log)), **CALIBRATION.schema()}
    return read_curves(frame, log, diagram.table, diagram.wanted, columns)


@dataclass(frozen=True, eq=False)
class _Diagram:
    question: Question
    strategy: str
    count: int
    refines: bool
    level: float

    @property
    def bins(self) -> Bins:
        return (QuantileBins if self.strategy == "quantile" else FixedBins.uniform)(self.count)

    def wanted(self, log: Log) -> Wanted:
        if self.strategy != "smooth":
            return self.bins.wanted(log, self.question, cluster_of(log))
        for_the_band = LOGIT_BINS.wanted(log, self.question, cluster_of(log))
        return (
            self.bins.wanted(log, self.question)
            | LOGIT_BINS.wanted(log, self.question)
            | for_the_band
        )

    def table(self, reading: Reading) -> pl.DataFrame:
        from polars_eval._verbs.curves.bin_rates import counted_rates, smooth_rates

        keys, is_smooth = keys_of(reading, self.question), self.strategy == "smooth"
        parts = run(
            self.bins.sums(reading, self.question, [] if is_smooth else cluster_of(reading.log))
        )
        bins = in_order(self._with_edges(parts, keys), [*keys, "bucket"]).cast({"n": pl.Int64})
        table = run(bins.with_columns(mean_score=pl.col("scores") / WEIGHT))
        if is_smooth:
            rates = smooth_rates(table, reading, self.question, self.level)
        else:
            rates = counted_rates(table, keys, parts, self.level)
        found = pl.DataFrame(rates.T, ["observed", "lower", "upper"], orient="row").fill_nan(None)
        table = table.hstack(found).select(*keys, *CALIBRATION.columns)
        return table if self.question == "top_label" else with_labels(reading, table)

    def _with_edges(self, parts: pl.DataFrame, keys: list[str]) -> pl.LazyFrame:
        if self.strategy == "quantile":
            edges = {"bin_lower": pl.col("lowest").min(), "bin_upper": pl.col("highest").max()}
            return summed(parts.lazy(), keys, *(end.alias(name) for name, end in edges.items()))
        merged = 1
        if self.refines:
            highest = parts.select(_BUCKET.max()).item() or 0
            merged = next(times for times in _REFINEMENTS if highest < times * _GRID_POINTS)
        lower, count = _BUCKET.cast(pl.Float64), self.count // merged
        sums = summed(parts.lazy().with_columns(_BUCKET // merged), keys)
        return sums.with_columns(bin_lower=share(lower, count), bin_upper=share(lower + 1, count))
