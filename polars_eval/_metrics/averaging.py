"""From each class's value to one."""

from collections.abc import Sequence
from typing import Any, get_args

import polars as pl

from polars_eval._errors import EvalError, check_option
from polars_eval._metrics.metric import Average, ConfusionMetric
from polars_eval._plans import ratio
from polars_eval._tables.counts import Counts


def resolve_averages(value: Average | Sequence[Average]) -> list[Average]:
    averages: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not averages:
        raise EvalError('average= is empty. Name at least one, or leave it out for "auto".')
    for average in averages:
        check_option("average", average, get_args(Average))
    return list(dict.fromkeys(averages))


def mean_of_classes(values: pl.Expr, support: pl.Expr, average: Average) -> pl.Expr:
    """The macro or the weighted mean of the values that are not null."""
    if average == "macro":
        return values.mean()
    counted = pl.when(values.is_not_null() & (support > 0)).then(support)
    return ratio((values * counted).sum(), counted.sum())


def average_counts(
    metric: ConfusionMetric, classes: Counts, average: Average, *, skip_undefined: bool
) -> pl.Expr:
    """Aggregate the counts of the classes that are present in a group."""
    if metric.all_classes is not None:
        return metric.all_classes(classes)
    if average == "micro":
        return metric.of(
            Counts(classes.tp.sum(), classes.fp.sum(), classes.fn.sum(), classes.tn.sum())
        )
    values = metric.of(classes)
    if metric.undefined_as is not None and not skip_undefined:
        values = values.fill_null(metric.undefined_as)
    return mean_of_classes(values, classes.tp + classes.fn, average)
