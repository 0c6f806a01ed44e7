"""What an interval counts as one piece of evidence: a row, an item, or a cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Inputs, Needs
from polars_eval._inputs.checks import Check
from polars_eval._inputs.columns import Column, fields_of, one_or_more, resolve_column
from polars_eval._inputs.log import Log
from polars_eval._inputs.resolve import resolve_log


def resolve_units(
    schema: pl.Schema,
    inputs: Inputs,
    needs: Needs,
    extra: Mapping[str, Column] | None = None,
    *,
    within: Sequence[Column] = (),
    consumed: Sequence[str] = (),
    extra_checks: Sequence[Check] = (),
    roles: Mapping[str, str | None] | None = None,
) -> Log:
    """The log with `cluster` where the call names one, and with `item` where there is an id.

    Without a cluster, the read makes the item one if it finds that items repeat.
    """
    item = "row" if inputs.id is None and "row" in schema else inputs.id
    columns, found = dict(extra or {}), list(extra_checks)
    for name, argument, value in (("cluster", "cluster", inputs.cluster), ("item", "id", item)):
        if value is None:
            continue
        parts = [resolve_column(schema, argument, part) for part in one_or_more(value)]
        if not parts:
            raise EvalError(f"{argument}= is empty. Name the columns that tell them apart.")
        columns[name], own = _combined(parts), [pl.col(name)]
        if len(parts) > 1:
            own = fields_of(pl.col(name), len(parts))
        for part, expr in zip(parts, own, strict=True):
            found += checks.no_nan(replace(part, expr=expr))
    return resolve_log(
        schema,
        inputs,
        needs,
        within=within,
        extra=columns,
        extra_checks=found,
        roles={**(roles or {}), "item": None},
        consumed=consumed,
    )


def _combined(parts: Sequence[Column]) -> Column:
    """Several columns as one, which is null where any is."""
    if len(parts) == 1:
        return parts[0]
    fields = {str(index): part for index, part in enumerate(parts)}
    is_whole = pl.all_horizontal(part.expr.is_not_null() for part in parts)
    return Column(
        parts[0].argument,
        ", ".join(part.name for part in parts),
        pl.when(is_whole).then(pl.struct(part.expr.alias(n) for n, part in fields.items())),
        pl.Struct({name: part.dtype for name, part in fields.items()}),
    )
