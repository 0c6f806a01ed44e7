"""Comparing models from tables of their results."""

from polars_eval._comparison.compare_folds import compare_folds
from polars_eval._comparison.rank_models import rank_models

__all__ = ["compare_folds", "rank_models"]
