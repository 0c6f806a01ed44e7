"""A guard for the paired interval of a difference where the models' errors are few.

DeLong's interval and the t interval are symmetric. A sample that happens to lack the few rows on
which a model fails shows both a small difference and a small variance, so one end is too near.
Each model's own interval is lopsided in just that case. Zou and Donner's MOVER combines the two,
given their correlation, which is here the one that the paired interval's width implies.
"""

import numpy as np
import polars as pl

from polars_eval._arrays import Array
from polars_eval._inputs.averages import ONE_CLASS
from polars_eval._kinds.metric import SHARE, Metric
from polars_eval._resampling.design import Design
from polars_eval._resampling.influence import RANKED, Influences, is_plain_mean
from polars_eval._uncertainty.analytic import influence_ends, ranking_ends
from polars_eval._uncertainty.cell_draws import Cells, cell_ends
from polars_eval._uncertainty.panel import Panel

_SYMMETRIC = ("delong", "influence")
_FEW_ERRORS = 5
_LEAST_WIDENING = 1.1  # less than this is left alone


@np.errstate(all="ignore")
def allowing_for_skew(
    panel: Panel, metric: Metric, tests: pl.DataFrame, tail: float
) -> pl.DataFrame:
    """`tests` has `diff`, `lower`, `upper` and `method` for each row of a paired panel's result."""
    diff, *ends = tests.select("diff", "lower", "upper").to_numpy().T
    is_symmetric = tests["method"].is_in(_SYMMETRIC).to_numpy() & np.isfinite(diff)
    if not is_symmetric.any():
        return tests
    design = Design(panel.sides[panel.models[0]], panel.n_groups)
    rows = {model: Influences(panel.evaluator, design, side) for model, side in panel.sides.items()}
    values = {model: own.to_numpy() for model, own in panel.values(metric).items()}
    are_few = {m: _errors(metric, rows[m], values[m]) < _FEW_ERRORS for m in rows}
    # Models that agree on every row have no paired interval, and get the lopsidedness alone.
    agree = (diff == 0) & np.isnan(ends[0])
    is_open = is_symmetric & (agree | np.hstack([are_few[a] | are_few[b] for a, b in panel.pairs]))
    if not is_open.any():
        return tests

    arms = {m: np.abs(_own_ends(metric, rows[m], values[m], tail) - values[m]) for m in rows}
    a, b = (np.hstack([arms[model] for model in side]) for side in zip(*panel.pairs, strict=True))
    reach, of_a, of_b = np.where(agree, 0, (ends[1] - ends[0]) / 2), a.mean(0), b.mean(0)
    correlation = ((of_a**2 + of_b**2 - reach**2) / (2 * of_a * of_b)).clip(-1, 1)
    combined = np.sqrt((a - b[::-1]) ** 2 + 2 * (1 - correlation) * a * b[::-1])
    wider = np.array([diff - combined[0], diff + combined[1]])
    # The test holds its level where the models are equal, so its verdict on 0 stands.
    keeps_verdict = agree | (np.sign(wider) == np.sign(ends))
    is_wider = is_open & keeps_verdict & (combined > _LEAST_WIDENING * reach)
    lower, upper = (pl.Series(end, nan_to_null=True) for end in np.where(is_wider, wider, ends))
    return tests.with_columns(lower=lower, upper=upper)


def _errors(metric: Metric, rows: Influences, value: Array) -> Array:
    """About how many rows keep a rate from the nearer end of its range. NaN if it is no rate."""
    design, evaluator = rows.design, rows.evaluator
    is_mean = is_plain_mean(metric, evaluator.how.average)
    if is_mean and metric.range is None:  # a mean of zeros and ones is a rate too
        is_other = ~np.isin(evaluator.row_values(metric, rows.rows).to_numpy(), (0, 1))
        value = np.where(design.sum(is_other.astype(float)) == 0, value, np.nan)
    elif not metric.is_rate:
        return np.full(len(value), np.nan)
    least, most = metric.range or SHARE
    share = np.minimum(value - least, most - value) / (most - least)
    if is_mean or evaluator.log.classes is None:
        return np.asarray(share * design.size)
    sizes = rows.class_sizes()
    rarest = np.where(sizes > 0, sizes, np.inf).min(axis=1, initial=np.inf)
    if evaluator.how.average not in ONE_CLASS:  # each class adds errors of its own
        rarest *= (sizes > 0).sum(axis=1)
    return np.asarray(share * np.minimum(rarest, design.size))


def _own_ends(metric: Metric, rows: Influences, value: Array, tail: float) -> Array:
    """One model's lower and upper end in each group."""
    design, evaluator, tails = rows.design, rows.evaluator, np.array([tail])
    average = evaluator.how.average
    is_over_rows = evaluator.log.multilabel and metric.is_over_rows(average)
    if metric in RANKED and not is_over_rows:
        [ends] = ranking_ends([metric], rows, tails)
    elif average == "binary" and metric.per_class and metric.rebuilt_from(average) == "cells":
        sides = rows.rows.select(evaluator.sides(evaluator.reading.positive))
        cells = Cells.of_design(design, *(side.to_numpy() for side in sides))
        [ends] = cell_ends([metric], cells, np.isfinite(value), tails)
    else:
        ends = influence_ends(metric, rows, value, tails)
    return np.array([np.minimum(ends[0, 0], value), np.maximum(ends[1, 0], value)])
