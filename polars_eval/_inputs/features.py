"""The `features=` argument, which must never give the answer away."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import Column, IntoColumn, sources_of

IntoFeatures: TypeAlias = IntoColumn | Iterable[IntoColumn]


def feature_items(features: IntoFeatures) -> list[IntoColumn]:
    """Names also come as a NumPy array or a pandas Index."""
    if isinstance(features, set):
        raise EvalError("features= is a set, whose order changes between runs. Pass a list.")
    if isinstance(features, str | pl.Expr) or not isinstance(features, Iterable):
        return [features]
    return list(features)


def require_no_truth(schema: pl.Schema, feature: Column, truth: Collection[str]) -> None:
    """`truth` names the frame's columns that the truth is made of."""
    if shared := sorted(sources_of(schema, feature.expr).intersection(truth)):
        raise EvalError(
            f"The {feature} reads {shared[0]!r}, which is the truth or a part of it, and no model "
            "knows the answer. Leave it out of features=. If it is known beforehand, make it a "
            "column under a new name with with_columns() first."
        )


def require_features(names: Sequence[str]) -> None:
    if not names:
        raise EvalError(
            "features= selects no column besides the truth and those that the call reads. Name "
            "the columns that describe the rows, such as the device or the customer's age."
        )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise EvalError(
            f"features= has {listing(twice)} more than once. Drop one, or rename it with alias()."
        )
