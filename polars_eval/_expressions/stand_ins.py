"""What stands for the columns of a called metric, whose dtypes an expression cannot see."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.arguments import Inputs, Needs, Price
from polars_eval._inputs.columns import Column, named
from polars_eval._inputs.labels import Label


def column_of(argument: str, value: object) -> Column:
    """The dtype is a guess that turns on every check."""
    if isinstance(value, str):
        return Column(argument, value, named(value), pl.Float64())
    if not isinstance(value, pl.Expr) or value.meta.has_multiple_outputs():
        raise EvalError(
            f"In an expression, {argument}= takes one column, by name or as an expression. For "
            "several models use group_metrics, or call the metric once for each."
        )
    name = value.meta.output_name(raise_if_undetermined=False) or argument
    return Column(argument, name, value, pl.Float64())


def prices_by_column(needs: Needs) -> dict[str, Price]:
    """The prices that come from the rows, by their name in `Call.values`."""
    return {
        f"{name}_{index}": price
        for name, prices in needs.prices.items()
        for index, price in enumerate(prices)
        if not isinstance(price.amount, float)
    }


def stand_ins(
    inputs: Inputs, named_classes: Sequence[Label], *, per_class: bool, unlisted: bool, lists: bool
) -> Inputs:
    """The inputs with a null of a fitting dtype for each column, on which the verbs' rules run."""
    score = inputs.score
    mentioned = [inputs.positive, *named_classes]
    for given in (inputs.classes, inputs.labels, score):
        mentioned += list(given) if isinstance(given, list | Mapping) else []
    label = pl.String() if any(isinstance(label, str) for label in mentioned) else pl.Int64()
    dtype = pl.List(label) if lists else label
    is_per_row = isinstance(inputs.threshold, str | pl.Expr | pl.DataFrame | pl.LazyFrame)

    def stand_in(argument: str, value: object, dtype: pl.DataType) -> pl.Expr:
        return pl.lit(None, dtype).alias(column_of(argument, value).name)

    if isinstance(score, Mapping):
        score = {c: stand_in("score", value, pl.Float64()) for c, value in score.items()}
    elif score is not None:
        # Without classes=, an Array has some number of them, which the rules do not depend on.
        matrix = pl.Array(pl.Float64, 3) if unlisted else pl.List(pl.Float64)
        score = stand_in("score", score, matrix if per_class else pl.Float64())
    return replace(
        inputs,
        truth=stand_in("truth", inputs.truth, dtype),
        pred=None if inputs.pred is None else stand_in("pred", inputs.pred, dtype),
        score=score,
        threshold=0.5 if is_per_row else inputs.threshold,
        labels=None if unlisted else inputs.labels,
        weight=None,
        count=None,
    )
