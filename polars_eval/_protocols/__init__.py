"""Splitting data, fitting models on the splits, and choosing one."""

from polars_eval._protocols.assignments import bootstrap_samples, folds, split
from polars_eval._protocols.bootstrap_632 import bootstrap_632
from polars_eval._protocols.cross_predict import cross_predict
from polars_eval._protocols.learning_curve import learning_curve
from polars_eval._protocols.select_model import select_model
from polars_eval._protocols.selection import Selection

__all__ = [
    "Selection",
    "bootstrap_632",
    "bootstrap_samples",
    "cross_predict",
    "folds",
    "learning_curve",
    "select_model",
    "split",
]
