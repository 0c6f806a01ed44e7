"""Tables with many rows per group, for each model and each class that has a score."""

from collections.abc import Callable

import polars as pl

from polars_eval._inputs.log import Log, Model
from polars_eval._tables.cells import checked


def per_class(
    log: Log, build: Callable[[pl.LazyFrame], pl.LazyFrame], *, dropped_keys: int = 0
) -> pl.LazyFrame:
    """The checked result of a verb that asks one class against the rest.

    That class is the positive one. Without one, it is each class in turn, under the key `label`.

    Args:
        build: From scored rows to a table that has `log.row_keys` and is sorted by them.
        dropped_keys: How many of the last keys `build` aggregates away.
    """
    classes, keys = log.classes, log.keys.without_last(dropped_keys)
    assert classes is not None
    row_keys = keys.ids[log.side_by_side :]

    def of_model(model: Model) -> pl.LazyFrame:
        if log.positive is not None:
            return build(log.scored(model))
        table = pl.concat(
            build(log.scored(model, label)).select(classes.literal(label).alias("label"), pl.all())
            for label in classes.declared or ()
        )
        return table.sort(row_keys, nulls_last=True, maintain_order=True) if row_keys else table

    return keys.restore(checked(log, log.per_model(of_model)))
