"""Costs that differ from row to row, which become one more column of each model's rows."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from polars_eval._inputs import checks
from polars_eval._inputs.arguments import Price
from polars_eval._inputs.classes import Classes
from polars_eval._inputs.columns import Column, resolve_column
from polars_eval._inputs.labels import Label, as_label
from polars_eval._inputs.predictions import Predictions
from polars_eval._inputs.row_builder import RowBuilder
from polars_eval._inputs.scores import as_float


def add_cost(
    rows: RowBuilder,
    schema: pl.Schema,
    given: Predictions,
    model: int,
    name: str,
    prices: Sequence[Price],
) -> None:
    """Add the column `name`. A row needs only the amounts that its truth can incur."""
    classes, parts = given.classes, []
    assert classes is not None
    truth = replace(given.truth, expr=rows.own("truth"))
    for index, price in enumerate(prices):
        actual, predicted = (as_label(truth, x, "the costs") for x in (price.truth, price.pred))
        if isinstance(price.amount, float):
            amount = pl.lit(price.amount, pl.Float64)
        else:
            column = as_float(resolve_column(schema, "cost", price.amount))
            owed = pl.when(_holds(classes, given.truth, actual)).then(column.expr).otherwise(0.0)
            owed_column = rows.add(f"{name}_{index}", replace(column, expr=owed), name)
            rows.checks += checks.finite(owed_column)
            amount = rows.own(f"{name}_{index}")
        is_predicted = _predicts(rows, given, model, predicted).fill_null(predicted != actual)
        is_pair = _holds(classes, truth, actual) & is_predicted
        parts.append(pl.when(is_pair).then(amount).otherwise(0.0))
    rows.derive(name, pl.sum_horizontal(parts))


def _holds(classes: Classes, column: Column, label: Label) -> pl.Expr:
    return replace(classes, positive=label).is_positive(column)


def _predicts(rows: RowBuilder, given: Predictions, model: int, label: Label) -> pl.Expr:
    classes = given.classes
    assert classes is not None
    pred = rows.derived.get(rows.names["pred"], rows.own("pred"))
    if given.decision == "given":
        return _holds(classes, replace(given.preds[model], expr=pred), label)
    if given.decision == "threshold":
        return pred == (label == classes.positive)
    declared = classes.declared or ()
    return pred == declared.index(label) if label in declared else pl.lit(False)
