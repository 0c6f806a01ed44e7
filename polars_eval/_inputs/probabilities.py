"""From logits to probabilities."""

import polars as pl

from polars_eval._errors import EvalError
from polars_eval._inputs.columns import IntoColumn, named


def softmax(logits: IntoColumn) -> pl.Expr:
    """Probabilities from logits, to pass as `score=`.

    An Array, List or Struct of logits keeps its shape, and sums to 1. A single number gets the
    sigmoid. The result is Float64, in which high logits stay apart.
    """
    if not isinstance(logits, str | pl.Expr):
        raise EvalError(
            f"softmax takes a column name or an expression, not {type(logits).__name__}. Gather "
            "a column per class with pl.struct(), whose fields name the classes."
        )
    from polars_eval._inputs.class_scores import exponentiate

    # Unlike a cast, a product widens every form without knowing which it is.
    floats = (named(logits) if isinstance(logits, str) else logits) * pl.lit(1.0, pl.Float64)
    return floats.map_batches(exponentiate, pl.self_dtype(), is_elementwise=True)
