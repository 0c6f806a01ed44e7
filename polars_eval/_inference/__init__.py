"""How sure a number is, and which model is better."""

from polars_eval._inference.compare import compare
from polars_eval._inference.intervals import intervals

__all__ = ["compare", "intervals"]
