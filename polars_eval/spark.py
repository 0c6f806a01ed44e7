"""`compact` for a Spark DataFrame. Needs the `spark` extra, on the executors too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import polars as pl
import pyarrow as pa
from pyspark.sql import DataFrame, functions
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, IntoClasses
from polars_eval._inputs.columns import require_column
from polars_eval._inputs.labels import Label
from polars_eval._inputs.projection import columns_read
from polars_eval._measure.compactor import resolve_compactors

__all__ = ["compact"]


def compact(
    frame: DataFrame,
    /,
    truth: str = "y_true",
    pred: str | Sequence[str] | None = None,
    *,
    score: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    bits: int | None = 10,
    threshold: float | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: str | None = None,
    count: str | None = None,
) -> pl.DataFrame:
    """The frame that `polars_eval.compact` gives, computed on the executors.

    Inputs are column names. Only the merged sums, a row for each row of the result, reach the
    driver. Each model in a list is one Spark job.
    """
    frame = _project(frame, truth=truth, pred=pred, score=score, by=by, weight=weight, count=count)
    inputs = Inputs.among(locals())
    no_rows = pl.DataFrame(to_arrow_schema(frame.schema).empty_table())
    compactors = resolve_compactors(no_rows.schema, inputs, bits)
    log = compactors[0].log
    assert log.classes is not None
    inputs = replace(inputs, classes=log.classes.declared)  # a tuple, which can be pickled
    # mapInArrow would read a dot in a name as a path.
    numbered = frame.toDF(*map(str, range(len(frame.columns))))
    parts = []
    for index, compactor in enumerate(compactors):
        reduction = compactor.reduction
        schema = from_arrow_schema(
            reduction.plan(log.source(no_rows.lazy())).collect().to_arrow().schema
        )
        reduce = partial(
            _reduce_batches, frame.columns, inputs, bits, index, to_arrow_schema(schema)
        )
        merges = [
            getattr(functions, how)(name).alias(name) for name, how in reduction.merges.items()
        ]
        merged = numbered.mapInArrow(reduce, schema).groupBy(compactor.cell).agg(*merges)
        parts.append(compactor.finish(pl.DataFrame(merged.toArrow())))
    return log.keys.restore(pl.concat(parts).lazy()).collect()


def _project(frame: DataFrame, **arguments: object) -> DataFrame:
    """Only the columns that are read, since Spark cannot see into the executors' function."""
    schema = pl.Schema(dict.fromkeys(frame.columns, pl.Null))
    for argument, value in arguments.items():
        for name in [] if value is None else value if isinstance(value, list | tuple) else [value]:
            if not isinstance(name, str):
                raise EvalError(
                    f"On Spark, {argument}= takes column names, not {type(name).__name__}. "
                    "Compute the column with withColumn() first."
                )
            require_column(schema, argument, name)
    names = columns_read(schema, *arguments.values())
    return frame.select(*("`" + name.replace("`", "``") + "`" for name in sorted(names)))


def _reduce_batches(
    names: list[str],
    inputs: Inputs,
    bits: int | None,
    model: int,
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows = pl.DataFrame(batch.rename_columns(names))
        compactor = resolve_compactors(rows.schema, inputs, bits)[model]
        sums = compactor.reduction.plan(compactor.log.source(rows.lazy())).collect()
        yield from sums.to_arrow().cast(schema).to_batches()
