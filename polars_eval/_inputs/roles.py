"""What a column is taken for unasked, and which columns may serve as features."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

import polars as pl

from polars_eval._errors import EvalError, listing
from polars_eval._inputs.columns import DEFAULT_NAMES, Column, IntoColumn, sources_of

IntoFeatures: TypeAlias = IntoColumn | Iterable[IntoColumn]

# Pooling over any of these is almost always a mistake, so they are keys without being asked for.
IMPLICIT_KEYS = ("model", "split", "repeat")
ROW_ID = "row"
READ_UNASKED = (*DEFAULT_NAMES[1:], ROW_ID, "in_bag", *IMPLICIT_KEYS)
# A frame with one of these holds several copies of each row.
STACKED = ("repeat", "replicate", "in_bag", "backtest_start")
ASSIGNED = ("split", "fold", *STACKED)
PARTS = ("train", "validation", "test")


def parts_of(table: pl.DataFrame) -> pl.Series:
    """The checked `split` column. A frame without one is all for training."""
    if "split" not in table.columns:
        return pl.repeat("train", len(table), dtype=pl.String, eager=True)
    parts = table["split"].cast(pl.String)
    if unknown := [part for part in parts.unique().sort() if part not in PARTS]:
        raise EvalError(
            f"The column 'split' holds {listing(unknown)}, so it is not clear which rows are for "
            f"testing. Make each value one of {listing(PARTS)}, or rename the column."
        )
    return parts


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
