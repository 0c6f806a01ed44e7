"""The interval of a calibration error in bins, which noise alone keeps above 0."""

from functools import partial

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inputs.arguments import Average
from polars_eval._metrics.calibration_fits.by_case import for_each_row
from polars_eval._plans import run
from polars_eval._statistics.basics import CLEAR_GAP, MEAN_NOISE, SHARE
from polars_eval._statistics.blocks import add_up
from polars_eval._statistics.design import Design
from polars_eval._statistics.estimate import Estimate, t_reach
from polars_eval._statistics.families import unknown
from polars_eval._tables.bins import AMOUNTS, WEIGHT, Bins, Question, cluster_of, keys_of
from polars_eval._tables.groups import with_group
from polars_eval._tables.reading import Reading


def binned_estimate(
    bins: Bins, question: Question, average: Average, reading: Reading, value: Array
) -> Estimate:
    keys = keys_of(reading, question)
    parts = (
        run(bins.sums(reading, question, cluster_of(reading.log)))
        .with_columns(weight=WEIGHT)
        .filter(WEIGHT > 0)
    )
    if parts.is_empty():
        return unknown(value, "noise")
    table = run(
        parts.lazy()
        .group_by(*keys, "bucket")
        .agg(pl.col("weight", *AMOUNTS).sum())
        .sort(*keys, "bucket")
    )
    cases = table.select(keys).unique(maintain_order=True) if keys else pl.DataFrame()
    case = with_group(table, cases)["group"].to_numpy()
    return for_each_row(reading, average, cases, _estimate(table, case, parts, keys), value)


def _estimate(table: pl.DataFrame, case: Array, parts: pl.DataFrame, keys: list[str]) -> Estimate:
    """`table` has the sums of each bin, and `parts` the same by cluster if there are any."""
    names = "weight", "scores", "positives", "positive_squares", "negative_squares"
    weight, scores, hits, positives, negatives = table.select(names).to_numpy().T
    summed = partial(add_up, case, int(case.max()) + 1)
    score, rate, total = scores / weight, hits / weight, summed(weight)[case]
    squares = (positives + negatives) / total**2
    seen = (positives * (1 - rate) ** 2 + negatives * rate**2) / total**2
    gap, variance = (hits - scores) / total, np.maximum(seen, squares * score * (1 - score))
    error = summed(np.abs(gap))
    jointly, degrees = 0 * error, np.full(len(error), np.inf)
    if "cluster" in parts:
        place = with_group(parts, table.select(*keys, "bucket"))["group"].to_numpy()
        own, weights = (parts["positives"] - parts["scores"]).to_numpy(), parts["weight"].to_numpy()
        slopes = (own / weights - (rate - score)[place]) / total[place]
        rows = parts.select("cluster", n="weight")
        in_bins = Design.of(rows.with_columns(group=place), len(table))
        between = in_bins.spread(in_bins.influence(slopes)).variance
        variance = np.fmax(variance, between)
        design = Design.of(rows.with_columns(group=case[place]), len(error))
        # The signs of the true gaps are unknown. Try those seen, and one sign throughout.
        each = (design.influence(slopes * signs) for signs in (np.sign(gap)[place], 1))
        jointly, degrees = np.maximum(*(design.spread(u).variance for u in each)), design.degrees
    is_blurred = np.abs(gap) <= CLEAR_GAP * np.sqrt(variance)
    # Which bins the rows fall in varies too.
    of_shares = summed(squares, (np.abs(rate - score) - error[case]) ** 2)
    below, above = (
        np.maximum(summed(variance, own) + of_shares, jointly)
        for own in (1 - MEAN_NOISE**2 * is_blurred, None)
    )
    centre = error - MEAN_NOISE * summed(np.sqrt(variance), is_blurred)

    def rule(z: Array, at: Array) -> Array:
        reach = t_reach(z, degrees[at])
        return np.array(
            [centre[at] - reach * np.sqrt(below[at]), error[at] + reach * np.sqrt(above[at])]
        )

    return Estimate(error, above, rule, "noise").within(SHARE)
