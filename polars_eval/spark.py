"""`compact` for a Spark DataFrame. Needs the `spark` extra, on the executors too."""

from collections.abc import Iterator, Sequence
from functools import partial
from numbers import Real

import polars as pl
import pyarrow as pa
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame, functions

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, IntoClasses
from polars_eval._inputs.columns import one_or_more, require_column
from polars_eval._inputs.labels import Label
from polars_eval._inputs.source import columns_read
from polars_eval._verbs.measure.compact import Compactor, resolve_compactors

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
    threshold: float | str | None = None,
    positive: Label | None = None,
    classes: IntoClasses = None,
    weight: str | None = None,
    count: str | None = None,
) -> pl.DataFrame:
    """The frame that `polars_eval.compact` gives, computed on the executors.

    Inputs are column names. Only the merged sums, a row for each row of the result, reach the
    driver. Each model in a list is one Spark job. A score may be MLlib's vector of two classes,
    which are 0 and 1 unless `classes` names them.
    """
    frame = _project(
        frame,
        truth=truth,
        pred=pred,
        score=score,
        by=by,
        threshold=None if isinstance(threshold, Real) else threshold,
        weight=weight,
        count=count,
    )
    inputs = Inputs.among(locals())
    scores = one_or_more(score or "y_score")
    for name in [name for name, kind in frame.dtypes if kind == "vector" and name in scores]:
        frame = frame.withColumn(name, _positive_score(frame, name, inputs.classes, positive))
    no_batches = frame.limit(0).toArrow()
    no_rows = pl.DataFrame(no_batches)
    compactors = resolve_compactors(no_rows.schema, inputs, bits)
    log = compactors[0].log
    # mapInArrow would read a dot in a name as a path.
    numbered = frame.toDF(*map(str, range(len(frame.columns))))
    parts = []
    for index, compactor in enumerate(compactors):
        sums = _no_sums(frame, compactor, no_rows)
        reduce = partial(
            _reduce_batches, no_batches.schema, inputs, bits, index, sums.toArrow().schema
        )
        merges = compactor.reduction.merges.items()
        merged = (
            numbered.mapInArrow(reduce, sums.schema)
            .groupBy(compactor.cell)
            .agg(*(getattr(functions, how)(name).alias(name) for name, how in merges))
        )
        parts.append(compactor.finish(pl.DataFrame(merged.toArrow())))
    return log.keys.restore(pl.concat(parts).lazy()).collect()


def _project(frame: DataFrame, **arguments: object) -> DataFrame:
    """Only the columns that are read, since Spark cannot see into the executors' function."""
    schema = pl.Schema(dict.fromkeys(frame.columns, pl.Null))
    for argument, value in arguments.items():
        for name in one_or_more(value):
            if not isinstance(name, str):
                raise EvalError(
                    f"On Spark, {argument}= takes column names, not {type(name).__name__}. "
                    "Compute the column with withColumn() first."
                )
            require_column(schema, argument, name)
    names = columns_read(schema, *arguments.values())
    return frame.select(*map(_column, sorted(names)))


def _column(name: str) -> Column:
    return functions.col("`" + name.replace("`", "``") + "`")


def _positive_score(
    frame: DataFrame, name: str, classes: IntoClasses, positive: Label | None
) -> Column:
    """The positive class's entry in MLlib's vector."""
    vector = _column(name)
    first = frame.select(vector).where(vector.isNotNull()).first()
    if first is not None and len(first[0]) != 2:
        raise EvalError(
            f"The score column {name!r} is a vector of {len(first[0]):,} classes, and compact "
            "keeps one score a row. Compact the labels alone with pred=, or one class against the "
            "rest with its entry in vector_to_array()."
        )
    order: list[Label] = [0, 1] if classes is None else list(classes)
    label = 1 if positive is None else positive
    if label not in order or len(order) != 2:
        raise EvalError(
            f"It is not known which entry of the vector {name!r} is the positive class's. Pass "
            "both classes in the vector's order in classes=, and one of them in positive=."
        )
    return functions.when(vector.isNotNull(), vector_to_array(vector)[order.index(label)])


def _no_sums(frame: DataFrame, compactor: Compactor, no_rows: pl.DataFrame) -> DataFrame:
    """The executors' result, without rows. Keys keep their own types, which Arrow would blur."""
    log = compactor.log
    sums = compactor.reduction.plan(log.source(no_rows.lazy())).collect().drop(log.row_keys)
    fields = frame.sparkSession.createDataFrame(sums.to_arrow()).schema.fields
    types = {field.name: field.dataType for field in fields}
    keys = dict(zip(log.keys.ids, log.keys.names, strict=True))
    types |= {id_: frame.schema[keys[id_]].dataType for id_ in log.row_keys}
    return frame.limit(0).select(*(functions.lit(None).cast(t).alias(n) for n, t in types.items()))


def _reduce_batches(
    given: pa.Schema,
    inputs: Inputs,
    bits: int | None,
    model: int,
    schema: pa.Schema,
    batches: Iterator[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        # Timestamps come in the session's zone, which may be one that only Java knows.
        rows = pl.DataFrame(batch.rename_columns(given.names).cast(given))
        compactor = resolve_compactors(rows.schema, inputs, bits)[model]
        sums = compactor.reduction.plan(compactor.log.source(rows.lazy())).collect()
        yield from sums.to_arrow().select(schema.names).cast(schema).to_batches()
