"""The `reference=` argument: the rows that the others are judged against."""

from typing import Any

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import Column, named, resolve_column
from polars_eval._tables.reading import Reading


def resolve_reference(schema: pl.Schema, reference: Any, time: str = "pl.col('date')") -> Column:
    """A row for which it is null is not in the reference. One without its time is in no period."""
    example = f"reference={time} < date(2025, 1, 1)"
    if not isinstance(reference, str | pl.Expr):
        raise EvalError(
            f"reference= selects rows of the log, so it takes a Boolean expression, not "
            f"{type(reference).__name__}. Keep the reference rows in the same frame: {example}."
        )
    column = resolve_column(schema, "reference", reference)
    if column.dtype != pl.Boolean:
        raise EvalError(
            f"The {column} must be Boolean, but is {column.dtype}. Compare it, as in {example}."
        )
    # Its own name could be that of a key.
    name = f"reference by {column.name}"
    marks = column.expr.fill_null(False)
    if times := [
        n for n in column.expr.meta.root_names() if n in schema and schema[n].is_temporal()
    ]:
        marks = pl.when(named(time).is_not_null() for time in times).then(marks)
    return Column("reference", name, marks, column.dtype)


def keys_read(reference: Column) -> list[str]:
    """As keys, these would part the reference from the rows that are to be judged against it."""
    return [name for name in reference.expr.meta.root_names() if name in ("split", "model")]


def require_both_periods(reading: Reading) -> None:
    """The reading's last key is the reference."""
    marks = reading.groups[reading.keys[-1]].drop_nulls()
    if marks.n_unique() == 1:
        raise EvalError(
            f"reference= selects {'every' if marks[0] else 'no'} row, so there is nothing to "
            "compare. Keep the rows from before and after the change in one frame, and select "
            "the earlier ones."
        )
    require_reference_for_models(reading, reading.keys[-1])


def require_reference_for_models(reading: Reading, is_reference: str) -> None:
    """A new model would otherwise never be judged, just when it most needs to be."""
    if (model := reading.log.keys.id_of("model")) is None:
        return
    models = reading.groups.filter(pl.col("n") > 0).group_by(model).agg(pl.any(is_reference))
    if len(new := models.filter(~pl.col(is_reference))[model].sort()) and len(new) < len(models):
        fix = 'drop the column with drop("model")'
        if reading.log.side_by_side:
            fix = "make one column of both with pl.coalesce()"
        raise EvalError(
            f"The model {listing(new)} has no reference rows, so it cannot be judged. To judge it "
            f"against its predecessor, {fix}. Or extend reference= to its first rows."
        )
