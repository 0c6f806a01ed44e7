"""How far each feature's distribution has moved from that of the reference rows."""

from collections.abc import Mapping
from functools import partial

import polars as pl

from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.columns import IntoColumn
from polars_eval._inputs.keys import IntoKeys
from polars_eval._inputs.resolve import resolve_log
from polars_eval._inputs.roles import IntoFeatures
from polars_eval._plans import Schema
from polars_eval._results import DRIFT
from polars_eval._statistics.basics import quietly
from polars_eval._tables.read import read
from polars_eval._tables.reader import Wanted
from polars_eval._tables.reading import Reading
from polars_eval._verb import verb
from polars_eval._verbs.diagnose.reference import keys_read, require_both_periods, resolve_reference
from polars_eval._verbs.diagnose.segments.features import is_ordered, resolve_features


@verb
def drift(
    frame: pl.LazyFrame,
    *,
    reference: IntoColumn,
    features: IntoFeatures,
    by: IntoKeys = None,
    weight: IntoColumn | None = None,
    count: IntoColumn | None = None,
) -> pl.LazyFrame:
    """Measure how far each feature has moved. It needs no truth or prediction.

    A feature that moved need not matter to the model: `explain_change` says which do. The features
    are held in memory.

    Args:
        reference: A Boolean expression or column that selects the rows to compare the others with.
        features: Names, selectors, or expressions with a new name.

    Returns:
        A row per group and feature, most moved first: the keys, `feature`, `drift`, and the shares
        of null and NaN, `reference_missing` and `missing`, and the group's `n` and `n_missing`.
        `drift` runs from 0 to 1: half the summed absolute change of the shares of its bins, of
        which the missing values are one.
    """
    inputs, schema = Inputs.among(locals()), frame.collect_schema()
    marked, needs = resolve_reference(schema, reference), Needs(without_truth="all")
    log = resolve_log(schema, inputs, needs, within=[marked], consumed=keys_read(marked))
    log, names = resolve_features(schema, features, log)
    keys = log.keys.without_last(1)
    columns = keys.schema | DRIFT.schema()
    step = partial(_moved, names, columns)
    return keys.restore(read(frame, log, step, Wanted(rows=True), schema=columns))


@quietly
def _moved(names: Mapping[str, str], columns: Schema, split: Reading) -> pl.DataFrame:
    import numpy as np

    from polars_eval._verbs.diagnose.segments import groups, holdout

    require_both_periods(split)
    reading, found = split.regrouped(split.keys[:-1]), {}
    subjects = groups.subjects_of(reading, names)
    for group, rows in groups.rows_by_group(reading):
        weight, is_current = holdout.Subset.of(rows).weight, ~rows[split.keys[-1]].to_numpy()
        each = []
        for feature in groups.features_of(rows, subjects):
            bins = feature.binned()
            codes = bins.coarse_codes + 1
            if not is_ordered(feature.values.dtype):
                rare = np.flatnonzero(codes == bins.coarse_size - 1)
                values = pl.DataFrame(
                    {"value": feature.values, "n": feature.counts, "new": is_current}
                )
                codes[rare[values[rare].select(_is_unknown()).to_series().to_numpy()]] = 0
            weights = np.bincount(2 * codes + is_current, weight, 2 * bins.coarse_size + 2).reshape(
                -1, 2
            )
            shares = weights / weights.sum(axis=0)
            each.append((bins.subject.name, np.abs(np.diff(shares)).sum() / 2, *shares[-1]))
        table = pl.DataFrame(each, list(DRIFT.schema().items())[:4], orient="row").fill_nan(None)
        found[group] = table.sort("drift", descending=True, maintain_order=True)
    return groups.with_keys(reading, found, columns)


def _is_unknown() -> pl.Expr:
    """Whether no other reference row has the value. Without drift, that is as common in either."""
    is_reference = ~pl.col("new")
    return (pl.col("n") * is_reference).sum().over("value") <= is_reference.cast(pl.Int64)
