"""Splitting data, fitting models on the splits, and choosing one."""

from polars_eval._protocols.assignments import bootstrap_samples, folds, split
from polars_eval._protocols.bootstrap_632 import bootstrap_632
from polars_eval._protocols.cross_predict import cross_predict
from polars_eval._protocols.learning_curve import learning_curve

__all__ = [
    "bootstrap_632",
    "bootstrap_samples",
    "cross_predict",
    "folds",
    "learning_curve",
    "split",
]
