"""From an estimate for each group or class that has rows to one for each row of a result."""

from dataclasses import replace

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from polars_eval._arrays import Array
from polars_eval._inputs.arguments import Average
from polars_eval._plans import join, run
from polars_eval._statistics.estimate import Estimate
from polars_eval._statistics.families import unknown
from polars_eval._tables.counts import class_support, group_table
from polars_eval._tables.reading import Reading


def for_each_row(
    reading: Reading, average: Average, cases: pl.DataFrame, estimate: Estimate, value: Array
) -> Estimate:
    """`cases` has the estimate's keys, and `class` if it is of each. Those may be averaged."""
    if not len(estimate.value):
        return unknown(value, str(estimate.method))
    keys, numbered = cases.columns, pl.LazyFrame([*cases, pl.Series("case", estimate.cases)])
    if "class" not in keys or average == "none":
        found = run(join(group_table(reading, average), numbered, keys))["case"]
        own = estimate.take(found.fill_null(-1).to_numpy())
        return replace(own, value=value, method=estimate.method)
    classes = join(class_support(reading), numbered, keys).drop_nulls("case")
    table = run(join(classes, reading.groups.lazy().with_row_index("group"), reading.keys))
    weights = np.ones(len(table)) if average == "macro" else table["support"].to_numpy()
    places = table["group"].to_numpy(), table["case"].to_numpy()
    return estimate.averaged(csr_array((weights, places), (len(value), len(estimate.value))), value)
