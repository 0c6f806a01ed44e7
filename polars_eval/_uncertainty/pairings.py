"""Which models are compared with which, and what every comparison reports."""

from collections.abc import Sequence
from itertools import combinations

import polars as pl

from polars_eval._errors import EvalError, listing, suggestion
from polars_eval._inputs.columns import Column
from polars_eval._plans import over
from polars_eval._results import COMPARE

COMPARISON = COMPARE.schema()


def require_names(models: Column) -> None:
    """The result names its models in text."""
    if models.dtype.is_nested() or models.dtype in (pl.Object, pl.Duration):
        raise EvalError(f"The {models} is {models.dtype}. Give each model a name or a number.")


def model_names(models: Column, values: pl.Series) -> pl.Series:
    """Each once, in the order of their own dtype."""
    if values.has_nulls():
        raise EvalError(f"The {models} holds nulls. Name each row's model, or drop the row.")
    return values.unique().sort()


def pair_up(models: Sequence[str], baseline: str | None) -> list[tuple[str, str]]:
    """Every (a, b) in the order given, or each model with the baseline as b."""
    if len(models) == 1:
        raise EvalError(
            f"A comparison needs two or more models, and there is only {listing(models)}."
        )
    if baseline is None or not models:
        return list(combinations(models, 2))
    if baseline not in models:
        raise EvalError(f"baseline={baseline!r} is not a model. {suggestion(baseline, models)}")
    return [(model, baseline) for model in models if model != baseline]


def holm(p_value: pl.Expr, keys: Sequence[str]) -> pl.Expr:
    """Holm's adjustment among each group's p-values. A null is no test."""
    remaining = p_value.count() - pl.int_range(pl.len())
    stepped = (p_value.sort(nulls_last=True) * remaining).cum_max().clip(upper_bound=1)
    return over(stepped.gather(p_value.rank("ordinal") - 1), keys)
