"""The difference of two independent estimates, from the interval of each.

It leans as they do, so a small sample is judged by what it could have been, not by its own luck.
"""

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from polars_eval._arrays import Array
from polars_eval._tables.reading import Reading
from polars_eval._uncertainty.bounds import Intervals
from polars_eval._uncertainty.ends import difference_ends
from polars_eval._uncertainty.panel import with_diff

# The p-value is the level at which the interval reaches 0. It is interpolated between these tails.
TAILS = (0.25, 0.1, 0.05, 0.025, 0.005, 5e-4, 5e-5, 1e-6, 1e-9)


def unpaired_tests(intervals: Intervals, reading: Reading, pairs: pl.DataFrame) -> pl.DataFrame:
    """As `Differences.table`."""
    table, metrics = intervals.table(reading, TAILS), intervals.measures.metrics
    names = pl.DataFrame({"metric": [metric.name for metric in metrics]}).with_row_index()
    cases = pairs.join(names, how="cross", maintain_order="left_right")
    a, b = (
        table.select(pl.all().gather(cases[side] * len(metrics) + cases["index"])) for side in "ab"
    )
    return cases.with_columns(
        *independent_difference(a, b),
        *(a[name].fill_null(0) + b[name].fill_null(0) for name in ("n", "n_missing")),
        method=pl.lit("mover"),
    )


def independent_difference(a: pl.DataFrame, b: pl.DataFrame) -> pl.DataFrame:
    """`diff`, its ends, `statistic` and `p_value`, from rows of `Intervals.table` with `TAILS`."""
    diff = with_diff(a["estimate"], b["estimate"])["diff"]
    with np.errstate(all="ignore"):
        lower, upper = difference_ends(*_with_ends(a), *_with_ends(b))
        gap = diff.to_numpy()
        z = _reaching(np.abs(gap), np.where(gap > 0, gap - lower[1:], upper[1:] - gap))
    verdict = {"lower": lower[0], "upper": upper[0], "statistic": np.sign(gap) * z}
    found = pl.DataFrame(verdict | {"p_value": 2 * ndtr(-z)}, nan_to_null=True)
    return found.with_columns(diff=diff)


def _with_ends(rows: pl.DataFrame) -> tuple[Array, Array]:
    """The estimates, and their ends at the level asked for and then at `TAILS`."""
    ends = [np.c_[rows[end].to_numpy(), rows[f"{end}s"].to_numpy()].T for end in ("lower", "upper")]
    return rows["estimate"].to_numpy(), np.array(ends)


def _reaching(distance: Array, margins: Array) -> Array:
    """The normal score at which the margin, given for each of `TAILS`, equals the distance."""
    scores = np.append(0, -ndtri(TAILS))
    margins = np.maximum.accumulate(np.insert(margins, 0, 0, axis=0), axis=0)
    below = (margins[1:-1] < distance).sum(axis=0)
    near, far = (np.take_along_axis(margins, below[None] + step, axis=0)[0] for step in (0, 1))
    between = scores[below] + np.diff(scores)[below] * (distance - near) / (far - near)
    found = np.where(distance > far, scores[-1] * distance / far, between)
    return np.where((distance == 0) & ~np.isnan(far), 0, found)
